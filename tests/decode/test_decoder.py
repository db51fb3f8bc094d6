"""Events as people send them."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flink_isca.decode.decoder import Decoder
from flink_isca.decode.json_columns import JsonColumns
from flink_isca.decode.origin import Origin
from flink_isca.decode.raw import MAX_RECORD_BYTES
from flink_isca.decode.rejected import Rejected
from flink_isca.publish.messages import largest_message
from flink_isca.settings import load

NOW = 1_800_000_000
GOOD = b'{"key": "eu", "at": 1700000000, "a": 1, "b": 2}'
seeded = settings(derandomize=True, deadline=None, max_examples=300)


def decode(records, keys=None, rules=(), **roles):
    chosen = load(overrides={"input": {"features": ["a", "b"]} | roles, "rules": list(rules)})
    decoder = Decoder(chosen.input, chosen.rules)
    records = [r if isinstance(r, bytes) else json.dumps(r).encode() for r in records]
    rows = np.arange(len(records))
    origin = Origin.in_topic("events", NOW, rows * 0 + NOW * 1000, rows * 0, rows, keys)
    return decoder.decode(JsonColumns.of(records, decoder.fields), origin)


def keys_of(events):
    return [events.keys[code] for code in events.codes]


@pytest.mark.parametrize(
    "record",
    [
        b'{"a": 1.5, "b": 1}',
        b'{"a": "1.5", "b": true}',
        b'{"a": " 15e-1 ", "b": "TRUE"}',
        b'\xef\xbb\xbf{"a": 0.15E1, "b": 1.0000000000000000}',
        b'{\r\n\t"b": 1,\n "a": 1.5, "note": "two\\nlines \\" }", "list": [[], {}, null]\n}\n',
        b'{"a": 9, "\\u0061": 1.5, "b": 1, "inner": {"a": 7}}',
        b'\0\0\0\0\x07{"a": 1.5, "b": 1}',  # behind a schema registry's header
    ],
)
def test_each_spelling_of_an_event_gives_the_same_values(record):
    assert decode([record]).events.values.tolist() == [[1.5, 1]]


def test_dotted_names_reach_into_objects_and_arrays():
    records = [{"x": {"y": 1}, "v": list(range(12))}, {"x.y": 2, "v": {"11": 3}}]
    assert decode(records, features=["x.y", "v.11"]).events.values.tolist() == [[1, 11], [2, 3]]


@pytest.mark.parametrize("record", [b'{"b": 2}', b'{"a": null, "b": 2}', b'{"a": NaN, "b": 2}'])
def test_a_null_or_absent_feature_is_missing(record):
    np.testing.assert_array_equal(decode([record]).events.values, [[np.nan, 2]])


@pytest.mark.parametrize(
    "time",
    [
        *(1700000000.25, 1700000000250, 1700000000250000, "1700000000250", 1700000000250000000),
        *("2023-11-14T22:13:20.25Z", "2023-11-14 22:13:20.250", "2023-11-15T00:13:20.25+02:00"),
        *("2023-11-14T17:13:20.250000000-0500", "20231114T221320.25Z"),
    ],
)
def test_each_spelling_of_a_time_gives_the_same_moment(time):
    assert decode([{"at": time, "a": 1}], time="at").events.times == pytest.approx(
        1700000000.25, abs=1e-6
    )


def test_without_a_time_field_the_records_own_time_is_used():
    assert decode([GOOD]).events.times.tolist() == [NOW]


def test_a_unit_can_be_set_for_times_too_small_to_show_it():
    assert decode([{"at": 1500, "a": 1}], time="at", time_unit="ms").events.times.tolist() == [1.5]


@pytest.mark.parametrize(
    ("record", "cause", "reason"),
    [
        (GOOD[:-5], "format", "not valid JSON: it has no closing brace"),
        (b'{"in": {}, ' + GOOD[1:-5], "format", "not valid JSON"),
        (GOOD + GOOD, "format", "Extra data"),
        (GOOD + b"\n" + GOOD, "format", "Extra data"),
        (GOOD.replace(b"eu", b"e\nu"), "format", "control character"),
        (GOOD.replace(b"eu", b"\xe9u"), "format", "not UTF-8"),
        (GOOD.decode().encode("utf-16"), "format", "UTF-16"),
        (b"", "format", "null or empty"),
        (b"null", "format", "not a JSON object"),
        (b"[1, 2]", "format", "an array"),
        (b"Obj\x01\x04\x16avro.schema", "format", "Avro"),
        (b"\0\0\0\0\x01\x04eu\x02", "format", "Avro or Protobuf"),
        (b"\x0a\x02eu\x11\0\0\0\0\0\0\xf0?", "format", "Protobuf"),
        pytest.param(b'{"a":' * 100_000, "format", "nests deeper", id="deep"),
        pytest.param(GOOD + b" " * MAX_RECORD_BYTES, "format", "larger than", id="large"),
        (GOOD.replace(b'"key"', b'"other"'), "key", "'key' is null or absent"),
        (GOOD.replace(b'"eu"', b'["eu"]'), "key", "an object or array"),
        (GOOD.replace(b"eu", b"x" * 2000), "key", "1 to 1024 bytes"),
        (GOOD.replace(b"1700000000", b'"yesterday"'), "time", "is 'yesterday'"),
        (GOOD.replace(b"1700000000", b'"01/02/2024"'), "time", "expected ISO 8601"),
        (GOOD.replace(b"1700000000", b'"2099-01-01"'), "time", "ahead of the record's own time"),
        (GOOD.replace(b": 1,", b': "one",'), "feature", "'a' is 'one'"),
        (GOOD.replace(b": 1,", b": [1],"), "feature", "an object or array"),
        (GOOD.replace(b": 1,", b": -Infinity,"), "feature", "a number within"),
        (GOOD.replace(b": 1,", b": 1e999,"), "feature", "a number within"),
        (b'{"key": "eu", "at": 1700000000}', "feature", "none of the features"),
        (GOOD.replace(b"}", b', "w": -1}'), "weight", "'w' is '-1'"),
        (GOOD.replace(b"}", b', "id": {}}'), "id", "an object or array"),
    ],
)
def test_a_bad_record_is_rejected_with_its_reason_and_costs_its_neighbours_nothing(
    record, cause, reason
):
    roles = {"key": "key", "time": "at", "weight": "w", "id": "id"}
    events, (rejected,), _ = decode([GOOD, record, GOOD], **roles)
    assert events.table.tobytes() == decode([GOOD, GOOD], **roles).events.table.tobytes()
    assert keys_of(events) == ["eu", "eu"]
    assert (rejected.cause, rejected.size) == (cause, len(record))
    assert rejected.position == {"topic": "events", "partition": 0, "offset": 1}
    assert reason in rejected.reason


def test_a_rejected_record_keeps_its_bytes_and_always_fits_a_message():
    assert decode([b"\xff\xfe{"]).rejected[0].base64 == "//57"
    (worst,) = decode([b"\xff" + b"\x01" * 1_000_000]).rejected
    assert Rejected.from_json(worst.to_json()) == worst
    assert len(worst.to_json().encode()) < largest_message("rejected", load()) < 1 << 20


def test_names_and_keys_with_quotes_and_backticks_stay_text():
    name, key = 'a`b\'; "c" {0} é', "`'\"\\ 😀"
    events = decode([{name: 1, "k`": key}], features=[name], key="k`").events
    assert (keys_of(events), events.values.tolist()) == ([key], [[1]])


def test_a_number_and_its_text_are_one_key_and_kafkas_key_can_be_chosen():
    assert keys_of(decode([{"k": 7, "a": 1}, {"k": "7", "a": 1}], key="k").events) == ["7", "7"]
    events, (rejected,), _ = decode([GOOD] * 3, [b"x", None, b"\xff"], key="@key")
    assert (keys_of(events), rejected.cause) == (["x", "\\xff"], "key")


def test_the_weight_field_and_the_rules_multiply_and_a_rule_can_exclude():
    rules = [
        {"field": "plan", "one_of": ["paid"], "weight": 3},
        {"field": "a", "above": 10, "below": 20, "weight": 0},
        {"field": "test", "one_of": [True], "exclude": True},
    ]
    records = [{"a": 1}, {"a": 1, "plan": "paid", "w": 2}, {"a": 15}, {"a": 1, "test": True}]
    events, (rejected,), _ = decode(records, rules=rules, weight="w")
    assert events.weights.tolist() == [1, 6, 0]
    assert (rejected.cause, rejected.position["offset"]) == ("excluded", 3)


numbers = (
    st.floats(-1e100, 1e100)
    | st.integers(-(10**25), 10**25)
    | st.decimals(-999, 999, places=4).map(float)
)
anything = st.recursive(
    st.none() | st.booleans() | numbers | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text('xyz"\\é'), inner, max_size=3)
    ),
)


@seeded
@given(
    numbers, st.text(min_size=1, max_size=50), anything, st.booleans(), st.sampled_from([None, 1])
)
def test_values_and_keys_are_read_exactly_as_pythons_json_reads_them(a, key, other, ascii, indent):
    record = json.dumps({"z": other, "k": key, "a": a}, ensure_ascii=ascii, indent=indent).encode()
    events = decode([record], key="k").events
    assert (keys_of(events), events.values[0, 0]) == ([key], float(a))


def test_a_damaged_record_is_sound_exactly_when_pythons_json_says_so():
    random = np.random.default_rng(0)
    whole = (
        b'{"a": -1.5e+3, "s": "x\\u00e9\\ud83d\\ude00\\n\xc3\xa9", "l": [0, true, {"b": null}, []]}'
    )
    alphabet = [*b'{}[]",:\\ \n\t-+.eE0019utn', 0, 0x7F, 0x80, 0xC3, 0xFF]
    records = []
    for _ in range(30_000):
        record = bytearray(whole)
        for at in random.integers(1, len(whole), random.integers(1, 4)):
            record[at : at + random.integers(2)] = random.choice(
                alphabet, random.integers(2)
            ).tolist()
        records.append(bytes(record[: random.choice([len(record), random.integers(1, 99)])]))

    def is_sound(record):
        try:
            return isinstance(json.loads(record.decode()), dict)
        except ValueError:
            return False

    unreadable = JsonColumns.of(records, ["a", "s"]).unreadable
    assert [row not in unreadable for row in range(len(records))] == list(map(is_sound, records))
    events, rejected, _ = decode(records, key="s", time="l.0", id="l.1", weight="l.2.b")
    assert len(events) > 1000
    assert len(events) + len(rejected) == len(records)


@seeded
@given(
    st.lists(
        st.binary(max_size=30) | st.dictionaries(st.sampled_from("abktwi"), anything), max_size=6
    )
)
def test_whatever_comes_the_counts_add_up(records):
    events, rejected, _ = decode(
        [*records, {"k": 1, "t": 1, "a": 1}], key="k", time="t", weight="w", id="i"
    )
    assert len(events) + len(rejected) == len(records) + 1
    assert np.isfinite(events.table[:, 1:3]).all()
    assert all(record.to_json() for record in rejected)


def test_what_a_topic_rejects_does_not_depend_on_when_it_is_read():
    decoder = Decoder(load(overrides={"input": {"features": ["a"], "time": "at"}}).input)
    stamps, rows = np.array([NOW, NOW + 10**7, NOW]), np.arange(3)
    records = [json.dumps({"at": at, "a": 1}).encode() for at in (NOW, NOW + 10**7, NOW + 10**7)]
    for now in (0, NOW, 2 * NOW):
        origin = Origin.in_topic("events", now, stamps * 1000, rows * 0, rows, None)
        _, (rejected,), kept = decoder.decode(JsonColumns.of(records, decoder.fields), origin)
        assert kept.tolist() == [0, 1]
        assert "input.max_future" in rejected.reason
