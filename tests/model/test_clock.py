"""Wrong times, real jumps, slow streams, and durations of "auto"."""

import numpy as np
import pytest
from model.streams import START, THREE, blobs, error, model_of, normal

from flink_isca.model import Model
from flink_isca.model.event_clock import EventClock

HOUR, DAY = 3600.0, 86_400.0
AUTO = {"half_life": "auto", "max_cluster_age": "auto"}
FIXED = {"half_life": "7h", "max_cluster_age": "24h"}
both_durations = pytest.mark.parametrize("durations", [AUTO, FIXED], ids=["auto", "fixed"])


def learned(rows, times, **settings):
    model = model_of(rows.shape[1], **settings)
    model.learn(rows, times)
    return model


def three_groups(times, **settings):
    return learned(blobs(THREE, len(times)), times, scale="none", max_radius=1, **settings)


WRONG_ROWS = {
    "first": [0],
    "second": [1],
    "fourth": [3],
    "last": [2999],
    "scattered": np.random.default_rng(0).choice(np.arange(10, 2990), 30, replace=False),
    "burst": np.arange(1500, 1530),
    "late burst": np.arange(2900, 2930),
}


@both_durations
@pytest.mark.parametrize("amount", [2 * DAY, -2 * DAY, 3e9, -START, 1e300, "random"])
@pytest.mark.parametrize("wrong", WRONG_ROWS)
def test_stray_times_leave_the_clean_streams_clusters_and_are_counted(durations, amount, wrong):
    times, rows = START + np.arange(3000.0), WRONG_ROWS[wrong]
    clean = three_groups(times, **durations).published
    if amount == "random":
        rng = np.random.default_rng(1)
        amount = rng.choice([-1, 1], len(rows)) * rng.uniform(2 * DAY, 1e9, len(rows))
    times[rows] += amount
    model = three_groups(times, **durations)
    np.testing.assert_array_equal(model.published.ids, clean.ids)
    np.testing.assert_array_equal(model.published.sizes, clean.sizes)
    assert model.published.shares == pytest.approx(clean.shares, abs=0.005)
    assert model.clock == pytest.approx(START + 2999, abs=1)
    # A first row that is too early cannot be told from one before a pause.
    least = 0 if wrong == "first" and times[0] < START else len(rows)
    assert least <= model.summary().stray_times <= len(rows) + 1


@both_durations
@pytest.mark.parametrize("seed", range(10))
def test_any_hundredth_of_times_may_be_wrong_by_any_amount(durations, seed):
    rng = np.random.default_rng(seed)
    times = START + rng.exponential(rng.choice([0.01, 1, 30]), 5000).cumsum()
    clean, wrong = three_groups(times, **durations).published, rng.random(5000) < 0.01
    times[wrong] += rng.choice([-1, 1], wrong.sum()) * 10 ** rng.uniform(0, 10, wrong.sum())
    spoiled = three_groups(times, **durations).published
    np.testing.assert_array_equal(spoiled.sizes, clean.sizes)
    assert spoiled.shares == pytest.approx(clean.shares, abs=0.01)


@both_durations
@pytest.mark.parametrize(
    "unset", [slice(0, 2), slice(0, 300), slice(1000, 1300), slice(0, None, 3)], ids=str
)
def test_a_clock_that_starts_in_1970_is_learned_as_of_the_true_one(durations, unset):
    times = START + np.arange(2000.0)
    times[unset] -= START
    summary = (model := three_groups(times, **durations)).summary()
    assert (len(summary.clusters), summary.expired_size) == (3, 0)
    assert summary.stray_times == pytest.approx(len(times[unset]), abs=2)
    assert model.clock == START + 1999


@both_durations
def test_a_clock_that_began_wrong_comes_back(durations):
    times = START + np.arange(3000.0)
    times[:30] += 400 * DAY
    model = three_groups(times, **durations)
    assert (model.clock, model.summary().expired_size) == (START + 2999, 0)
    assert model.stray_times == 30
    assert (
        max(cluster.last_update for cluster in model.summary().clusters).timestamp() == model.clock
    )


@both_durations
@pytest.mark.parametrize("pause_at", [2999, 3000, 3015, 3030, 3031])
@pytest.mark.parametrize("days", [3, 400])
def test_a_true_pause_beside_a_burst_of_strays_does_not_confirm_them(durations, pause_at, days):
    times = START + 60 * np.arange(4000.0)
    times[pause_at:] += 2 * HOUR
    times[3000:3030] += days * DAY
    summary = (model := three_groups(times, **durations)).summary()
    assert (model.clock, summary.expired_size) == (times[-1], 0)
    assert summary.stray_times == pytest.approx(30, abs=2)


def test_a_burst_of_one_percent_in_the_middle_expires_nothing():
    times = START + 3 * np.arange(20_000.0)
    times[9000:9200] += 3 * DAY
    summary = three_groups(times, **FIXED).summary()
    assert (summary.expired_size, summary.stray_times) == (0, 200)


def test_the_events_that_confirm_a_jump_count_at_their_own_times():
    model = three_groups(START + np.arange(1000.0), **FIXED)
    times = START + 3 * DAY + 60 * np.arange(100.0)
    spoiled = np.where(np.arange(100) == 10, 0.0, times)
    model.learn(blobs(THREE + 50, 2), spoiled[:2])
    assert (model.clock, model.summary().expired_size) == (START + 999, 0)
    model.learn(blobs(THREE + 50, 98), spoiled[2:])
    assert (model.clock, model.stray_times) == (times[-1], 1)
    assert model.published.sizes.sum() == 99
    weight = (0.5 ** ((times[-1] - np.delete(times, 10)) / (7 * HOUR))).sum()
    assert model.published.weights.sum() == pytest.approx(weight)


def test_one_slow_device_does_not_hold_the_clock_back():
    times = START + np.arange(20_000.0)
    times[10_000:][np.arange(10_000) % 50 > 0] += 3 * DAY
    assert three_groups(times, **FIXED).clock == times[-1]


@both_durations
@pytest.mark.parametrize("gap", [HOUR, 7 * DAY])
@pytest.mark.parametrize("rhythm", ["regular", "random", "after a busy start", "in threes"])
def test_a_sparse_stream_has_no_strays(durations, gap, rhythm):
    steps = {
        "regular": np.full(300, gap),
        "random": np.random.default_rng(0).exponential(gap, 300),
        "after a busy start": np.repeat([1.0, gap], 150),
        "in threes": np.resize([gap, 0.0, 0.0], 300),
    }[rhythm]
    times = START + steps.cumsum()
    model = three_groups(times, **durations)
    assert model.summary().stray_times == 0
    assert model.clock >= times[-4]


def test_a_weekend_keeps_the_clusters_their_ids_and_most_of_their_weight():
    model = learned(blobs(THREE, 600), START + 10 * np.arange(600.0), **AUTO)
    before, monday = model.published, START + 62 * HOUR + np.arange(5.0)
    model.learn(blobs(THREE, 5), monday)
    assert (model.clock, model.summary().stray_times, model.summary().expired_size) == (
        monday[-1],
        0,
        0,
    )
    assert np.isin(before.ids, model.published.ids).mean() > 0.95
    assert model.published.weights.sum() > 0.8 * before.weights.sum()


def test_a_pause_does_not_age_a_busy_keys_clusters():
    model = three_groups(START + np.arange(30_000.0), **AUTO)
    model.learn(blobs(THREE[:1], 30_000), START + 10 * DAY + np.arange(30_000.0))
    assert model.published.ids.tolist() == [0, 1, 2]
    assert np.sort(model.freshness) == pytest.approx([1 - 30_000 / DAY] * 2 + [1], abs=0.03)


def test_a_slow_stream_halves_in_fifty_events_a_cluster():
    rows, times = normal(10_000, 2), START + HOUR * np.arange(10_000)
    model = learned(rows[:5000], times[:5000], max_clusters=20, **AUTO)
    before = model.halvings
    model.learn(rows[5000:], times[5000:])
    assert model.halvings - before == pytest.approx(5)
    assert model.published.weights.sum() == pytest.approx(1000 / np.log(2), rel=0.01)


def test_a_busy_stream_forgets_as_with_seven_hours_and_a_day():
    rows = np.vstack([blobs(THREE, 20_000), blobs(THREE + 100, 90_000)])
    times, first = START + np.arange(len(rows), dtype=float), slice(100_000)
    auto, fixed = (
        learned(rows[first], times[first], scale="none", max_radius=1, **each)
        for each in (AUTO, FIXED)
    )
    np.testing.assert_array_equal(auto.published.weights, fixed.published.weights)
    assert auto.freshness == pytest.approx(fixed.freshness, abs=0.02)
    auto.learn(rows[first.stop :], times[first.stop :])
    assert auto.summary().expired_size == 20_000
    assert error(auto.published.centers, THREE + 100) < 0.01**2


def test_held_events_outlast_storing_with_their_ids():
    model = three_groups(START + np.arange(5000.0), **FIXED)
    rows, times, ids = (
        blobs(THREE, 200),
        START + 9 * DAY + np.arange(200.0),
        np.arange(200).astype("S"),
    )
    model.learn(rows[:30], times[:30], ids=ids[:30])
    restored = Model.from_bytes(model.to_bytes())
    for twin in (model, restored):
        assert twin.published.sizes.sum() == 5030
        twin.learn(rows[30:], times[30:], ids=ids[30:])
    assert restored.to_bytes() == model.to_bytes()
    assert model.published.sizes.sum() == 200


def test_the_clock_alone_tells_the_same_in_any_batches():
    times = START + np.arange(3000.0) + np.repeat([0, 90 * DAY], 1500)
    times[[0, 700, 2000]] += [1e9, 1e9, -1e9]
    whole, cut = EventClock(), EventClock()
    counted, clocks = whole.read(times, 30 * DAY)
    pieces = [cut.read(piece, 30 * DAY) for piece in np.array_split(times, 301)]
    np.testing.assert_array_equal(np.hstack(pieces), [counted, clocks])
    assert (cut, whole.now, whole.stray_times) == (whole, times[-1], 3)
    assert counted[[700, 2000]].tolist() == times[[699, 1999]].tolist()


def test_the_first_event_after_a_known_silence_is_believed():
    model = three_groups(START + np.arange(1000.0), **FIXED)
    model.expire_all()
    model.learn(THREE[:1], np.array([START + 2 * DAY]))
    assert (model.clock, model.published.sizes.tolist()) == (START + 2 * DAY, [1])
