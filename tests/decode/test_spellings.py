"""A time, a number or a key means the same on a topic as in a file."""

import json
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import polars as pl
import pytest

from flink_isca.decode.decoder import Decoder
from flink_isca.decode.json_columns import JsonColumns
from flink_isca.decode.origin import Origin
from flink_isca.decode.settings import InputSettings
from flink_isca.decode.times import parse_time, parse_times
from flink_isca.files.reader import FileInput
from flink_isca.files.settings import FileSettings

DAY = datetime(2026, 5, 28, tzinfo=UTC).timestamp()
MINUTE, SECOND = DAY + 20 * 3600 + 27 * 60, DAY + 20 * 3600 + 27 * 60 + 9


def on_a_topic(events, **roles):
    decoder = Decoder(InputSettings(features=("a",), **roles))
    columns = JsonColumns.of([json.dumps(event).encode() for event in events], decoder.fields)
    return decoder.decode(columns, Origin(lambda row: {"offset": row}, 1.8e9))


@pytest.fixture(params=["topic", "jsonl", "csv"])
def decode(request, tmp_path):
    def from_a_file(events, **roles):
        path, decoder = tmp_path / "events", Decoder(InputSettings(features=("a",), **roles))
        if request.param == "csv":
            rows = [list(events[0]), *(map(str, event.values()) for event in events)]
            path.write_text("".join("\t".join(row) + "\n" for row in rows))
        else:
            path.write_text("".join(f"{json.dumps(event)}\n" for event in events))
        file = FileInput(path, FileSettings(order="as_written", separator="\t"), decoder.settings)
        return decoder.decode(*next(file.batches(decoder.fields)))

    return on_a_topic if request.param == "topic" else from_a_file


def test_each_spelling_of_a_time_gives_its_moment_whatever_its_neighbours(decode):
    spellings = {
        20260528: DAY,
        "20260528": DAY,
        202605282027: MINUTE,
        20260528202709: SECOND,
        20260528202709120: SECOND + 0.12,
        int(SECOND): SECOND,
        "2026-05-28 20:27:09 UTC": SECOND,
        "2026-05-28 20:27:09,123": SECOND + 0.123,
        "2026-05-28T22:27:09.5+02:00[Europe/Paris]": SECOND + 0.5,  # Java
        "2026-05-28T20:27Z[UTC]": MINUTE,
        "Thu May 28 13:27:09 PDT 2026": SECOND,
        "May 28, 2026, 8:27:09\u202fPM": SECOND,
        "2026-05-28 22:27:09.123456789 +0200 CEST m=+0.000012": SECOND + 0.123456,  # Go
        "2026-05-29 01:57:09 +0530 IST": SECOND,
        "2026-05-28 17:27:09 -0300 -03": SECOND,
        "Thu May 28 20:27:09 2026": SECOND,
        "Thu May 28 20:27:09 +0000 2026": SECOND,
        "Thu May 28 2026 22:27:09 GMT+0200 (Central European Summer Time)": SECOND,
    }
    events = decode([{"at": time, "a": 1} for time in spellings], time="at").events
    assert events.times.tolist() == pytest.approx(list(spellings.values()), abs=1e-6, rel=0)


@pytest.mark.parametrize(
    ("time", "reason"),
    [
        (20601, "input.time_unit"),
        (46170.5, "input.time_unit"),
        (20260231, "expected ISO 8601"),
        ("Thu May 28 20:27:09 CST 2026", "expected ISO 8601"),
        ("01/02/2026", "input.day_first"),
    ],
)
def test_a_time_that_is_in_doubt_is_rejected_alone(decode, time, reason):
    records = [{"at": at, "a": 1} for at in (SECOND, time, SECOND, SECOND)]
    events, (rejected,), _ = decode(records, time="at")
    assert events.times.tolist() == [SECOND] * 3
    assert reason in rejected.reason


@pytest.mark.parametrize(
    ("time", "setting"),
    [
        (20601, {"time_unit": "d"}),
        (46170, {"time_format": "serial"}),
        ("28/05/2026", {"day_first": True}),
        ("26|148", {"time_format": "%y|%j"}),
    ],
)
def test_a_setting_ends_the_doubt(decode, time, setting):
    assert decode([{"at": time, "a": 1}], time="at", **setting).events.times.tolist() == [DAY]


@pytest.mark.parametrize("seed", range(4))
def test_iso_times_have_the_same_bits_in_a_clean_batch_and_beside_a_bad_one(seed):
    random = np.random.default_rng(seed)
    for _ in range(10):
        zone = random.choice([None, UTC, timezone(timedelta(minutes=-570))])
        precision = random.choice(["hours", "minutes", "seconds", "milliseconds", "microseconds"])
        first = datetime(random.choice([1, 1960, 2026, 2026, 9990]), 1, 2, tzinfo=zone)
        moments = [first + timedelta(seconds=own) for own in random.uniform(0, 1e8, 20)]
        text = [moment.isoformat(random.choice([" ", "T"]), precision) for moment in moments]
        expected = [datetime.fromisoformat(time) for time in text]
        expected = [time.replace(tzinfo=time.tzinfo or UTC).timestamp() for time in expected]
        if precision == "microseconds":
            text = [f"{time[:26]}987{time[26:]}" for time in text]
        clean = parse_times(pl.Series(text))
        assert clean.tolist() == parse_times(pl.Series([*text, "soon"]))[:-1].tolist()
        assert clean.tolist() == pytest.approx(expected, abs=1e-4, rel=0)


def test_one_time_is_read_as_a_column_is():
    assert [parse_time(text) for text in ("28 May 2026", "soon", "")] == [DAY, None, None]


def test_each_spelling_of_a_number_gives_its_value(decode):
    spellings = {"2.5": 2.5, "1,200.5": 1200.5, "(7)": -7, "\u22127": -7, "yes": 1, "1e3": 1000}
    events = decode([{"a": text} for text in spellings]).events
    assert events.values[:, 0].tolist() == list(spellings.values())


@pytest.mark.parametrize("text", ["NaN", "", " ", "null", "N/A"])
def test_text_that_stands_for_no_value_is_missing(decode, text):
    records = [{"a": 1, "w": text}, {"a": text, "w": 2}, {"a": 3, "w": 2}]
    events, (rejected,), _ = decode(records, weight="w")
    assert events.weights.tolist() == [1, 2]
    assert "none of the features" in rejected.reason
    filled = decode(records, weight="w", absent_as_zero=("a",)).events
    assert filled.values.tolist() == [[1], [0], [3]]


def test_a_number_whose_comma_could_be_either_mark_is_rejected():
    assert "'1,234'" in on_a_topic([{"a": "1,234"}]).rejected[0].reason


def test_a_whole_number_is_one_key_with_or_without_its_point(decode):
    spellings = [7, 7.0, "7.00", 1e16, "1.0E7", "007", "7.10", "2E10", "1.25E1"]
    events = decode([{"k": key, "a": 1} for key in spellings], key="k").events
    expected = ["7", "7", "7", str(10**16), "10000000", "007", "7.10", "2E10", "1.25E1"]
    assert [events.keys[code] for code in events.codes] == expected
    assert len(events.keys) == len(set(expected))


def test_a_damaged_time_or_number_never_costs_its_neighbours():
    random = np.random.default_rng(0)
    whole = ["2026-05-28T20:27:09.5+02:00", "Thu May 28 20:27:09 CEST 2026", "28/05/26 8:27 PM"]
    whole += ["2026-05-28 22:27:09.1 +0200 CEST m=+0.1", "20260528202709", "1,200.50", "1.0E7"]
    pieces = [*"0123456789-+:.,/ TZe()[]\0\u0663\uff11é", "", "99999"]
    damaged = []
    for _ in range(6000):
        text = list(whole[random.integers(len(whole))])
        for at in random.integers(len(text), size=random.integers(1, 4)):
            text[at] = pieces[random.integers(len(pieces))]
        damaged.append("".join(text))
    good = {"k": 7, "at": SECOND, "a": 1}
    for role in good:
        records = [*(good | {role: text} for text in damaged), good]
        events, rejected, _ = on_a_topic(records, key="k", time="at", day_first=True)
        assert len(events) + len(rejected) == len(records)
        assert np.isfinite(events.times).all()
        assert (events.keys[events.codes[-1]], events.times[-1]) == ("7", SECOND)
