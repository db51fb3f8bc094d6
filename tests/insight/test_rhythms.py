"""Slow keys, and keys whose days and weeks have a rhythm."""

import itertools
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest
from generated import CENTERS, SPREAD, START, events_of, everything, records, settings_of

from flink_isca.errors import SettingsError
from flink_isca.insight.rhythm import offsets_of
from flink_isca.model.summary import Summary
from flink_isca.order.delivery import Timer
from flink_isca.publish.summarizer import Summarizer

DAY = 86400
QUIET = {"history_interval": "off", "events_per_cluster": 1e6}


def cpu(days, seed=0):
    """A reading every five minutes: 80 by day and 20 by night."""
    times = np.arange(0, days * DAY, 300.0)
    is_day = (times % DAY >= 8 * 3600) & (times % DAY < 20 * 3600)
    return 20 + 60 * is_day + np.random.default_rng(seed).normal(0, 2, len(times)), times


def of_host(values, times, **sections):
    return everything(
        values[:, None], times, key="host-7", features=["cpu"], trigger=QUIET, **sections
    )


def started(sent):
    """The day on which each alert was raised."""
    starts = (record for record in records(sent) if record.state == "raised")
    return [(record.time.timestamp() - START) / DAY for record in starts]


@pytest.mark.parametrize("seed", range(3))
def test_a_fault_is_one_alert_which_is_published_at_its_first_reading(seed):
    values, times = cpu(12, seed)
    values[3000:3020] = 160
    sent = of_host(values, times)
    start, end = records(sent)
    assert (start.type, start.events, end.ended) == ("anomaly", 3001, "recovered")
    low, high = start.details["low"], start.details["high"]
    assert start.text == f"cpu is 160 on host-7; usually {low:g} to {high:g} at this hour"
    assert low < 80 < high < 90
    summary = sent[sent.index(start) + 1]
    assert (summary.reason, summary.events, summary.alerts[0].id) == ("alert", 3001, start.id)


def test_a_value_of_the_night_is_unusual_at_noon():
    values, times = cpu(12)
    values[3024:3044] -= 60
    start, _ = records(of_host(values, times))
    assert start.events == 3027
    assert start.began.timestamp() == START + times[3024]
    assert start.details["low"] > 70


def test_a_slow_shift_that_no_single_reading_shows_is_found():
    values, times = np.random.default_rng(0).normal(50, 5, 3000), 300.0 * np.arange(3000)
    values[2800:] += 6
    start = records(of_host(values, times))[0]
    assert " averages " in start.text
    assert 2800 < start.events < 2900


def test_a_lasting_change_is_accepted_after_hours_and_a_repeated_fault_is_raised_again():
    values, times = cpu(16)
    values[2400:2405] = values[3000:3005] = -60
    values[3600:] += 200
    sent = records(of_host(values, times))
    assert [record.events for record in sent[::2]] == [2401, 3001, 3601]
    assert [record.ended for record in sent[1::2]] == ["recovered", "recovered", "accepted"]
    assert 6 * 3600 < (sent[-1].time - sent[-2].time).total_seconds() < 3 * DAY


def test_wrong_times_and_missing_or_huge_values_do_not_blind_a_key():
    values, times = cpu(12)
    times[[500, 1200]], times[1800], times[2000] = 3e8, -START, np.nan
    values[::50], values[100], values[3001:3010] = np.nan, 1e90, 160
    assert 3002 in [record.events for record in records(of_host(values, times))]


def test_a_fault_after_a_pause_has_its_own_time():
    values, times = cpu(8)
    values[2000:2010], times[2000:] = 160, times[2000:] + 3 * DAY
    assert started(of_host(values, times)) == [times[2000] / DAY]


def shop(per_day, days, seed=0, gone=(0, 0), shift=17):
    """Three groups: one of working hours, one of all hours, and one of weekends."""
    random = np.random.default_rng(seed)
    at = np.sort(random.uniform(0, days, days * per_day))
    local = at + (at > shift) / 24
    is_weekend, is_gone = local % 7 >= 5, (gone[0] < at) & (at < gone[1])
    is_work = (local % 1 > 8.5 / 24) & (local % 1 < 19 / 24) & ~is_weekend
    odds = np.cumsum([5 + 0 * at, 4 * (is_work & ~is_gone), 3 * is_weekend], axis=0)
    centers = CENTERS[(random.random(len(at)) > odds / odds[-1]).sum(axis=0)]
    return centers + SPREAD * random.normal(size=centers.shape), at * DAY


@pytest.mark.parametrize(("per_day", "hours"), [(288, 7), (3000, 2.1)])
def test_weeks_and_daylight_saving_raise_nothing_and_a_group_that_vanishes_does(per_day, hours):
    sent = everything(*shop(per_day, 35, gone=(30.45, 31)), trigger=QUIET)
    (day,) = (day for day in started(sent) if day > 14)
    assert 0 < 24 * (day - 30.45) < hours
    assert records(sent)[-1].type == "share_halved"


def test_a_halved_share_is_found_at_5000_events_a_day():
    random = np.random.default_rng(0)
    times = np.sort(random.uniform(0, 7 * DAY, 35_000))
    draws = random.random(len(times))
    kinds = (draws < np.where(times > 5 * DAY, 0.15, 0.3)) + 2 * (draws > 0.8)
    sent = everything(
        CENTERS[kinds] + SPREAD * random.normal(size=(len(times), 3)), times, trigger=QUIET
    )
    (day,) = started(sent)
    assert records(sent)[0].type == "share_halved"
    assert 5 < day < 5.25


def test_a_time_zone_follows_its_clocks():
    times, offsets = offsets_of("Europe/Paris")
    spring = times.searchsorted(datetime(2027, 1, 1, tzinfo=UTC).timestamp())
    assert datetime.fromtimestamp(times[spring], UTC) == datetime(2027, 3, 28, 1, tzinfo=UTC)
    assert offsets[spring - 1 : spring + 1].tolist() == [3600, 7200]


def test_with_a_time_zone_a_day_that_starts_late_is_found_sooner():
    times = datetime(2027, 3, 10, tzinfo=UTC).timestamp() + np.arange(0, 25 * DAY, 300.0)
    changes, offsets = offsets_of("Europe/Paris")
    local = times + offsets[changes.searchsorted(times, "right") - 1]
    is_late = (times > times[0] + 23 * DAY) & (local % DAY < 10 * 3600)
    is_day = (local % DAY >= 8 * 3600) & (local % DAY < 20 * 3600) & ~is_late
    values = 20 + 60 * is_day + np.random.default_rng(0).normal(0, 2, len(times))
    days = [
        started(of_host(values, times - START, insight={"time_zone": zone}))
        for zone in ("Europe/Paris", None)
    ]
    assert [int(day - (times[0] - START) / DAY) for day in days[0][:1]] == [23]
    assert days[1] == []


def test_an_unknown_time_zone_is_refused():
    with pytest.raises(SettingsError, match="Europe/Paris"):
        settings_of(insight={"time_zone": "Mars/Olympus"})


@pytest.mark.parametrize("seed", range(2))
def test_records_are_the_same_whatever_the_batches_restores_and_timers(seed):
    random = np.random.default_rng(seed)
    values, times = shop((288, 1500)[seed], 12, seed, gone=(10.4, 11))
    values[len(values) * 2 // 3 :][:10, 0] = 5000
    events, chosen = events_of(values, times), settings_of(trigger=QUIET)
    whole = records(Summarizer("shop", chosen).on_events(events))
    cuts = np.unique([0, *random.integers(1, len(values), 80), len(values)])
    state, sent = Summarizer("shop", chosen).to_bytes(), []
    for start, stop in itertools.pairwise(cuts):
        summarizer = Summarizer.from_bytes("shop", state, chosen)
        sent += summarizer.on_events(events.cut(slice(start, stop)))
        sent += summarizer.on_timer(Timer(random.choice(["idle", "check", "resumed"])))
        state = summarizer.to_bytes()
    assert len(whole) >= 3
    assert records(sent) == whole
    in_force = set()
    for message in sent:
        if isinstance(message, Summary):
            assert {alert.id for alert in message.alerts} == in_force
        else:
            in_force ^= {message.id}


def test_the_detectors_keep_nothing_for_a_tiny_key_and_stop_growing():
    def size(values, times):
        summarizer = Summarizer("shop", settings_of(trigger=QUIET))
        list(summarizer.on_events(events_of(values, times)))
        return len(msgspec.msgpack.encode(summarizer.state.observer.alerts))

    values, times = shop(288, 60)
    assert size(values[:3], times[:3]) < 32
    assert size(values, times) < 1.2 * size(values[:4000], times[:4000]) < 25_000


@pytest.mark.parametrize("seed", range(6))
def test_daylight_saving_raises_nothing_for_a_sensor_that_passes_through_its_states(seed):
    times = np.arange(0, 35 * DAY, 300.0)
    days = times / DAY + (times > 19 * DAY) / 24
    values = 50 + np.where(days % 7 >= 5, 12, 30) * np.sin(2 * np.pi * days)
    values += np.random.default_rng(seed).normal(0, 3, len(times))
    assert [day for day in started(of_host(values, times)) if day > 14] == []


def test_a_fault_of_a_fast_sensor_is_raised_within_a_few_readings():
    values = np.random.default_rng(0).normal(50, 5, 8000)
    values[6000:6020] = 160
    (start,) = records(of_host(values, np.arange(8000.0)))
    assert (start.type, start.events) == ("anomaly", 6006)
