import collections

import numpy as np
import polars as pl
import pytest
from rig import Rig
from shop import START, Shop, clicks

from flink_isca.errors import SettingsError, StateError


def assert_agrees(shop):
    segments = shop.summaries[-1].segments
    counts = collections.Counter((own.segment, own.label) for own in shop.current.values())
    assert counts == {(own.id, own.name or own.label): own.size for own in segments}
    assert counts.total() == shop.summaries[-1].entities


def test_after_every_message_each_entity_points_at_a_segment_that_counts_it():
    shop = Shop({"entity.window": "4d"})
    kinds = [[0.0, 0.9] * 60, [0.5] * 50, [0.0, 0.5, 1.0] * 40]
    for number, chances in enumerate(kinds):
        for part in clicks(chances, 30, 8, 8 * number, "abc"[number]).iter_slices(700):
            assert_agrees(shop.give(part).timer("idle"))
    assert_agrees(shop.end())


def test_an_entity_counts_once_however_busy():
    bot = clicks([1.0], each=20_000, prefix="bot")
    shop = Shop().give(pl.concat([clicks([0.1] * 200), bot]).sort("at")).end()
    summary = shop.summaries[-1]
    assert (summary.events, summary.entities, summary.entity) == (32_000, 201, "user")
    assert sum(cluster.size for cluster in summary.clusters) == 201
    assert max(cluster.share for cluster in summary.clusters) < 0.1


def test_a_record_is_written_only_for_a_change():
    shop = Shop().give(clicks([0.02, 0.9] * 100, each=100)).end()
    last = {}
    for record in shop.records:
        assert last.get(record.entity) != (record.segment, record.label, record.score)
        last[record.entity] = record.segment, record.label, record.score


def test_an_entity_that_becomes_unusual_gets_a_record_with_a_high_score():
    shop = Shop({"entity.window": "4d"}).give(clicks([0.1, 0.3] * 300, days=8)).end()
    scores = np.array([record.score for record in shop.current.values()])
    assert 0.03 < (scores >= 1).mean() < 0.2
    assert scores.max() < 4
    odd = pl.col("user") == "u7"
    later = clicks([0.1, 0.3] * 300, days=8, first_day=8)
    shop.give(later.with_columns(dwell=pl.col("dwell") * pl.when(odd).then(30).otherwise(1))).end()
    assert max(shop.current.values(), key=lambda record: record.score).entity == "u7"
    assert shop.current["u7"].score > 3


def test_an_entity_is_forgotten_after_three_silent_windows_and_returns_as_new():
    shop = Shop({"entity.window": "2d"}).give(clicks([0.9] * 100, days=2, prefix="old"))
    shop.give(clicks([0.1] * 100, days=5, first_day=2)).end()
    assert "old1" in shop.current
    shop.give(clicks([0.1] * 100, days=4, first_day=7)).end()
    assert shop.current.keys() == {f"u{user}" for user in range(100)}
    tombstones = [record.entity for record in shop.records if record.segment is None]
    assert sorted(tombstones) == sorted(f"old{user}" for user in range(100))

    shop.give(clicks([0.0], each=1, days=0.01, first_day=11, prefix="old")).end()
    assert len(shop.current) == 101
    assert shop.profiles()["old0"]["events"] == pytest.approx(2, rel=0.02)


def test_a_forgotten_key_takes_its_entities_with_it():
    shop = Shop({"entity.window": "100d"}).give(clicks([0.5] * 50)).end()
    assert len(shop.timer("silence", 299 * 86_400_000).current) == 50
    shop.timer("silence", 301 * 86_400_000)
    assert (shop.current, shop.pages, shop.states.states) == ({}, {}, {})


def test_a_slow_key_is_shown_after_a_minute_of_checks():
    shop = Shop().give(clicks([0.5] * 3, each=4))
    for _ in range(12):
        assert not shop.current
        shop.timer("check")
    assert len(shop.current) == 3


def test_ids_are_kept_as_they_are():
    names = ['a"b', "a\\", 'é,"segment":null', " 7", "x" * 128, "=1+1"]
    frame = pl.DataFrame({"user": names, "at": START, "bought": 1.0, "dwell": range(6)})
    assert Shop().give(frame).end().current.keys() == set(names)


@pytest.mark.parametrize(
    ("before", "after", "complaint"),
    [
        ({"entity.field": None}, {}, "built without --entity"),
        ({}, {"entity.field": None}, "built with --entity"),
        ({}, {"entity.field": "page"}, "entity.field 'user'"),
        ({}, {"input.features": "dwell"}, "the features"),
    ],
)
def test_state_of_another_meaning_is_refused(before, after, complaint):
    shop = Shop(before).give(clicks([0.5] * 5))
    shop.restart(after)
    with pytest.raises(StateError, match=complaint):
        shop.give(clicks([0.5] * 5))


def test_describing_a_field_from_a_restart_on_changes_no_segment():
    first, second = clicks([0.03, 0.6] * 50), clicks([0.03, 0.6] * 50, 10, 5, 30)
    plain, described = (Shop().give(first) for _ in range(2))
    described.restart({"input.describe": "page", "input.categories": "page"})
    assert described.give(second).end().current == plain.give(second).end().current
    assert all(own.describe["page"].values for own in described.summaries[-1].segments)


def test_a_shadow_starts_from_the_live_profiles_and_leaves_nothing_behind():
    first, second = clicks([0.03, 0.6] * 50), clicks([0.03, 0.6] * 50, 10, 5, 30)
    alone, shop = Shop().give(first).give(second).end(), Shop().give(first)
    shop.restart(shadow={"model.max_clusters": 20})
    shop.give(second).end()
    assert shop.records == alone.records
    assert shop.summaries == alone.summaries
    shadow = shop.shadowed[-1]
    assert (shadow.events, shadow.entities, shadow.warming_up) == (7000, 100, False)
    assert len(shadow.clusters) <= 20

    shop.restart(shadow={"input.features": "dwell"})
    shop.give(clicks([0.5] * 30, 10, 1, 35)).end()
    assert (shop.shadowed[-1].entities, shop.shadowed[-1].warming_up) == (30, True)
    shop.restart()
    assert not shop.timer("idle").states.pages("all", 1)
    with pytest.raises(SettingsError, match=r"cannot set entity\.field"):
        shop.restart(shadow={"entity.field": "page"})


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.filterwarnings("error")
def test_sizes_and_records_agree_on_odd_numbers_times_and_settings(seed):
    random = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[random.integers(len(choices))]

    def numbers():
        values = one_of(1e-200, 0, 1, 1e100) * one_of(1, random.uniform(-1, 1, count)) + one_of(
            0, 9
        )
        return pl.Series(np.where(random.random(count) < one_of(0, 0.5), np.nan, values)).fill_nan(
            None
        )

    count = one_of(1, 5, 600)
    frame = pl.DataFrame(
        {
            "user": random.integers(one_of(1, 7, 5000), size=count),
            "at": START + one_of(np.zeros(count), random.uniform(0, 3e7, count)),
            "bought": numbers(),
            "dwell": numbers(),
            "weight": random.choice(one_of([1.0], [0, 1e-9, 1e6]), count),
        }
    )
    settings = {
        "input.weight": "weight",
        "entity.window": one_of("1s", "30d", "off"),
        "model.max_clusters": one_of(1, 200),
        "insight.segments": one_of("auto", 64),
    }
    assert_agrees(Shop(settings).give(frame, batch=97).end())


@pytest.mark.parametrize("fields", [(None, "b"), ("b", None)])
def test_a_job_is_refused_as_it_resumes_with_or_without_entities(fields):
    before, after = ({"entity.field": field, "input.features": "a"} for field in fields)
    rig = Rig(before)
    rig.give([{"key": "eu", "at": START, "a": 1, "b": 2}], 0)
    rig.end()
    with pytest.raises(StateError, match=r"entity\.field = .* Change it back"):
        rig.restart(after)
