"""The `silent` alert."""

from datetime import UTC, datetime

import numpy as np
import pytest
from rig import Rig

from flink_isca.decode.events import Events
from flink_isca.order.watch import SilenceWatch
from flink_isca.settings import load

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86400, 7 * 86400
MONDAY = datetime(2023, 1, 2, tzinfo=UTC).timestamp()


def every(seconds, until, since=0, but=(0, 0)):
    times = np.arange(since, until, seconds, dtype=float)
    return times[(times < but[0]) | (times >= but[1])]


def at_random(seconds, until, seed=0):
    return np.sort(np.random.default_rng(seed).uniform(0, until, until // seconds))


def in_hours(times, first=9, last=18, days=7):
    hours = times % DAY / HOUR
    return times[(hours >= first) & (hours < last) & (times % WEEK < days * DAY)]


def merged(keys, errors=None):
    """Events in order of their true times. `errors` are added to the times that keys give."""
    codes = np.repeat(np.arange(len(keys), dtype=np.int32), [len(own) for own in keys.values()])
    true = np.concatenate(list(keys.values()))
    given = np.concatenate([own + (errors or {}).get(key, 0) for key, own in keys.items()])
    table = np.column_stack([0 * true, MONDAY + given, 1 + 0 * true])
    return Events(list(keys), codes, table, None).take(np.argsort(true, kind="stable"))


def alerts_of(events, batch=10**9, **settings):
    watch = SilenceWatch(load(overrides={"input.key": "host"} | settings))
    batches = (events.cut(slice(at, at + batch)) for at in range(0, len(events), batch))
    return [alert for own in batches for alert in watch.on_events(own)] + watch.on_end()


def told(alerts, since=0):
    rows = [(alert.key, alert.state, alert.time.timestamp() - MONDAY) for alert in alerts]
    return [
        row
        for alert, row in zip(alerts, rows, strict=True)
        if alert.began.timestamp() >= MONDAY + since
    ]


@pytest.mark.parametrize("seconds", [1, 60, 300, 3600])
@pytest.mark.parametrize("others", [1, 20])
def test_a_key_that_stops_is_dated_from_its_last_event_and_resolved_when_it_returns(
    seconds, others
):
    start, end = max(600 * seconds, HOUR), max(650 * seconds, 2 * HOUR)
    keys = {f"k{n}": every(seconds, 2 * end) for n in range(others)}
    keys["quiet"] = every(seconds, 2 * end, but=(start, end))
    keys["gone"] = every(seconds, end + start // 2)
    alerts = alerts_of(merged(keys))
    assert told(alerts) == [
        ("quiet", "raised", start - seconds),
        ("quiet", "resolved", end),
        ("gone", "raised", keys["gone"][-1]),
    ]
    assert alerts[0].id == alerts[1].id != alerts[2].id
    assert alerts[0].text.startswith("host quiet has had no events since 2023-01-")


def test_it_is_raised_within_minutes_for_a_key_that_is_always_there():
    def raised_by(end):
        return bool(alerts_of(merged({"a": every(10, 3 * DAY + end), "b": every(10, 3 * DAY)})))

    assert (raised_by(4 * MINUTE), raised_by(6 * MINUTE)) == (False, True)


def test_a_slow_key_keeps_the_clock_going_when_the_busy_one_stops():
    events = merged({"busy": every(60, 3 * DAY), "slow": every(HOUR, 3 * DAY + 12 * HOUR)})
    alerts = alerts_of(events)
    assert [row for row in told(alerts) if row[0]] == [("busy", "raised", 3 * DAY - 60)]
    assert sum(not alert.key and alert.state == "raised" for alert in alerts) <= 1


@pytest.mark.parametrize("pause", [4 * MINUTE, 7 * MINUTE, HOUR, 3 * DAY])
def test_an_input_that_pauses_gives_at_most_one_alert_and_none_for_its_keys(pause):
    gap, end = (3 * DAY, 3 * DAY + pause), 4 * DAY + pause
    keys = {f"k{n}": every(60 * (1 + n % 5), end, n, gap) for n in range(40)}
    assert [row[:2] for row in told(alerts_of(merged(keys)))] == [
        ("", "raised"),
        ("", "resolved"),
    ] * (pause > 5 * MINUTE)


@pytest.mark.parametrize("others_close", [False, True])
@pytest.mark.parametrize("shift", [-HOUR, 0, HOUR])
def test_nights_sundays_and_daylight_saving_are_no_silence_but_a_lost_day_is(others_close, shift):
    shop = in_hours(at_random(120, 6 * WEEK), days=6)
    shop += shift * (shop > 3 * WEEK)
    other = at_random(120, 5 * WEEK + 2 * DAY + 16 * HOUR, seed=1)
    keys = {"shop": shop[shop < 5 * WEEK + 2 * DAY + 11 * HOUR]}
    keys["other"] = in_hours(other, 8, 20) if others_close else other
    assert told(alerts_of(merged(keys)), WEEK) == [
        ("shop", "raised", pytest.approx(keys["shop"][-1]))
    ]


def test_keys_that_come_seldom_or_briefly_raise_next_to_nothing():
    random = np.random.default_rng(0)
    keys = {f"rare{n}": at_random(int(random.choice([HOUR, DAY])), 20 * WEEK, n) for n in range(60)}
    keys |= {f"visit{n}": every(20, n * DAY + HOUR, n * DAY) for n in range(7, 100)}
    assert len([row for row in told(alerts_of(merged(keys))) if row[1] == "raised"]) <= 2


@pytest.mark.parametrize("error", [-365 * DAY, -2 * HOUR, 2 * HOUR, 365 * DAY])
def test_a_busy_key_with_a_wrong_clock_silences_no_other_and_is_itself_watched(error):
    keys = {f"k{n}": every(20, DAY, n) for n in range(4)} | {"wrong": every(1, DAY // 2)}
    alerts = alerts_of(merged(keys, {"wrong": error}))
    assert told(alerts, -400 * DAY) == [("wrong", "raised", DAY // 2 - 1 + error)]


@pytest.mark.parametrize("count", [1, 50])
def test_stray_times_raise_nothing_and_hide_nothing(count):
    events = merged({"a": every(60, DAY), "b": every(60, DAY), "c": every(60, DAY // 2)})
    for start, error in ((0, 400 * DAY), (900, -400 * DAY), (1500, 2 * DAY), (3000, 9000 * DAY)):
        rows = start + np.flatnonzero(events.codes[start:] == 0)[:count]
        events.times[rows] += error
    assert told(alerts_of(events)) == [("c", "raised", DAY // 2 - 60)]


def test_a_file_that_is_sorted_by_key_raises_nothing():
    events = merged({f"k{n}": every(300, 3 * WEEK) for n in range(5)})
    assert not alerts_of(events.take(np.argsort(events.codes, kind="stable")))


def test_the_alert_of_a_key_that_never_returns_ends_when_it_is_forgotten():
    events = merged(
        {"a": every(HOUR, 40 * DAY), "b": every(HOUR, 40 * DAY, but=(5 * DAY, 30 * DAY))}
    )
    alerts = alerts_of(events, **{"order.forget_after": "10d"})
    assert told(alerts) == [("b", "raised", 5 * DAY - HOUR), ("b", "resolved", 15 * DAY - HOUR)]
    assert alerts[1].ended == "forgotten"


def eventful(seed):
    random, keys = np.random.default_rng(seed), {}
    for number in range(5):
        times = every(600, 4 * DAY, 11 * number + 1, (DAY, DAY + 5 * HOUR))
        for start in random.uniform(DAY // 2, 4 * DAY, 2):
            times = times[(times < start) | (times > start + random.uniform(HOUR, DAY))]
        keys[f"k{number}"] = times
    return merged(keys)


@pytest.mark.parametrize("seed", range(3))
def test_batches_partitions_and_restarts_change_no_alert(seed):
    events, random = eventful(seed), np.random.default_rng(seed)
    expected = sorted(alert.to_json() for alert in alerts_of(events, **{"input.key": "key"}))
    assert len(expected) >= 8
    assert sorted(a.to_json() for a in alerts_of(events, 7, **{"input.key": "key"})) == expected

    rig, record_times = Rig(), np.arange(len(events)) // 40
    for rows in np.array_split(np.arange(len(events)), 25):
        for partition in random.permutation(2).tolist():
            own = rows[events.codes[rows] % 2 == partition]
            pairs = zip(events.codes[own].tolist(), events.times[own].tolist(), strict=True)
            records = [{"key": f"k{code}", "at": at, "a": 1, "b": 2, "c": 3} for code, at in pairs]
            if records:
                rig.give(records, record_times[own], partition)
        rig.tick(record_times[rows[-1]] - 1)
        if random.random() < 0.4:
            rig.restart()
    rig.end()
    assert sorted(a.to_json() for a in rig.messages["alerts"] if a.type == "silent") == expected


def test_an_input_that_stops_is_told_once_by_the_wall_clock_even_over_a_restart():
    def give(times, record_time):
        events = [
            {"key": key, "at": MONDAY + at, "a": 1, "b": 2, "c": 3} for at in times for key in "abc"
        ]
        rig.give(events, record_time)
        rig.tick(record_time)

    rig = Rig()
    give(every(30, HOUR), 1)
    rig.tick(silence=4 * MINUTE)
    assert not rig.messages["alerts"]
    for minutes in (6, 60):
        rig.tick(silence=minutes * MINUTE)
        rig.restart()
    give(every(30, 3 * HOUR, 2 * HOUR), 2)
    assert told(rig.messages["alerts"]) == [("", "raised", HOUR - 30), ("", "resolved", 2 * HOUR)]
