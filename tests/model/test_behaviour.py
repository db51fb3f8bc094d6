"""Time, weights, anchors, gaps, outliers, exemplars and the radius."""

import numpy as np
import pytest
from model.streams import START, THREE, accounted, blobs, cluster_near, error, model_of, normal

from flink_isca import ISCA
from flink_isca.model import Model
from flink_isca.model.kernels.state import OUTLIER
from flink_isca.model.settings import ModelSettings
from flink_isca.model.summary import Summary


def test_a_stale_sphere_expires_with_an_archive_and_its_id_is_not_used_again():
    model = ISCA(max_radius=1, scale="none", max_cluster_age="1h")
    model.partial_fit([[0.0], [1.0], [9.0]], timestamps=[0, 0, 1]).clear_changes()
    summary = (
        model.partial_fit([[9.0]] * 3 + [[0.5]], timestamps=[1, 1, 1, 3600])
        .partial_fit([[0.5]] * 3, timestamps=3600)
        .summary()
    )
    assert [(cluster.id, cluster.size) for cluster in summary.clusters] == [(1, 4), (2, 4)]
    expired = summary.changes[-1]
    assert (expired.type, expired.ids, expired.center, expired.size) == ("expired", [0], [0.5], 2)
    assert summary.expired_size == 2


@pytest.mark.parametrize("extreme", [1e300, -1e300, np.nan])
def test_an_extreme_time_or_weight_leaves_a_sound_model(extreme):
    rows, times, weights = normal(2000, 2), START + np.arange(2000.0), np.ones(2000)
    times[500], weights[1500] = extreme, abs(extreme)
    model = model_of(2)
    model.learn(rows, times, weights)
    summary = Summary.from_json(model.summary().to_json())
    assert accounted(summary) == 2000
    assert np.abs(model.published.centers).max() < 5


def test_without_timestamps_nothing_decays_or_ages():
    summary = ISCA(half_life=1, max_cluster_age=1).fit(normal(1000, 2)).summary()
    assert sum(cluster.weight for cluster in summary.clusters) == 1000
    assert summary.time is None


def test_a_quiet_key_shrinks_to_its_counters():
    model = model_of(8)
    model.learn(normal(5000, 8), START + np.arange(5000.0))
    ids = model.published.ids
    model.clear_changes()
    model.expire_all()
    assert sorted(change.ids[0] for change in model.summary().changes) == list(ids)
    model.clear_changes()
    assert len(model.to_bytes()) < 600
    model = Model.from_bytes(model.to_bytes())
    model.learn(normal(1, 8))
    assert (model.events, model.summary().expired_size) == (5001, 5000)
    assert model.published.ids[0] > ids.max()


def test_weights_multiply_with_decay_and_a_weightless_event_moves_nothing():
    model = ISCA(max_radius=99, scale="none", half_life=10)
    model.fit([[0.0], [4.0], [50.0]], timestamps=[0, 10, 10], sample_weight=[6, 1, 0])
    summary = model.summary()
    assert [(c.center, c.weight, c.size) for c in summary.clusters] == [([1.0], 4.0, 2)]
    assert (summary.events, summary.hidden_size) == (3, 1)


def test_an_anchor_takes_near_misses_and_never_moves_merges_or_expires():
    anchors = [
        {"name": "vip", "center": {"x0": 0, "x1": 0}},
        {"name": "idle", "center": [0, -0.1], "radius": 0.01},
    ]
    model = ISCA(anchors=anchors, max_radius=1, scale="none", half_life=1, max_cluster_age=10)
    model.partial_fit(blobs([[1.2, 1.2]], 500, spread=0.03), timestamps=0)
    vip, idle = model.summary().clusters
    assert (vip.anchor, vip.center, vip.size, idle.size) == ("vip", [0, 0], 500, 0)
    assert vip.radius == pytest.approx(1.2, rel=0.01)
    later = model.partial_fit([[1.6, 1.6]] * 50, timestamps=1e6).summary().clusters
    assert [(c.id, c.anchor, c.size) for c in later] == [
        (0, "vip", 500),
        (1, "idle", 0),
        (2, None, 50),
    ]


def test_an_anchor_keeps_its_group_under_a_full_adaptive_budget():
    model = ISCA(max_clusters=10, anchors=[{"name": "origin", "center": [0, 0]}])
    clusters = model.fit(blobs(THREE, 3000)).summary().clusters
    assert len(clusters) == 10
    assert clusters[0].size == pytest.approx(1000, rel=0.1)


def test_the_moments_use_the_features_that_are_present():
    model = ISCA(max_radius=9, scale="none").fit(
        [[1, np.nan], [3, 4], [np.nan, 6], [np.nan, np.nan]]
    )
    assert model.cluster_centers_ == pytest.approx(np.array([[2, 5]]))
    assert model.summary().hidden_size == 1


@pytest.mark.parametrize("shift", [0, 1e8])
def test_rows_with_gaps_find_their_groups(shift):
    centers = normal(5, 10) * 5 + shift
    rows = blobs(centers, 5000)
    rows[np.random.default_rng(1).random(rows.shape) < 0.25] = np.nan
    rows[:300, 0] = np.nan
    model = ISCA(max_radius=0.2).fit(rows)
    assert len(model.cluster_centers_) == 5
    assert error(centers, model.cluster_centers_) < 0.01**2


@pytest.mark.parametrize("settings", [{}, {"max_radius": 0.5}, {"max_clusters": 10}], ids=str)
@pytest.mark.parametrize("at", [0, 1500])
def test_events_that_lack_a_feature_do_not_swell_a_cluster_that_is_extreme_in_it(settings, at):
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.choice([0.0, 100], 3000), rng.normal(150, 20, 3000)])
    rows[rng.random(3000) < 0.3, 1] = np.nan
    rows[at] = 0, 400
    model = model_of(2, **settings)
    model.learn(rows)
    shown = model.published
    assert shown.sizes[shown.centers[:, 1] > 215].sum() < 15
    had = shown.weights * shown.present[:, 1]
    assert had.sum() == pytest.approx(np.isfinite(rows[:, 1]).sum(), rel=1e-4)
    assert np.average(shown.centers[:, 1], weights=had) == pytest.approx(
        np.nanmean(rows[:, 1]), rel=1e-3
    )


def test_a_cluster_says_how_often_each_feature_was_present():
    model = model_of(2, max_radius=1, scale="none")
    model.learn(np.array([[0, 1], [0, np.nan], [0, np.nan], [0, 1], [9, 1]]))
    assert [cluster.present for cluster in model.summary().clusters] == [[1, 0.5], None]


@pytest.mark.parametrize("apart", [0.38, 0.45, 0.6])
def test_topics_further_apart_than_the_radius_stay_apart(apart):
    topics = np.hstack([np.eye(6, 40) * apart**0.5, np.full((6, 1), (1 - apart) ** 0.5)])
    model = model_of(41, preset="news")
    model.learn(blobs(topics, 600, spread=0.02))
    assert len(model.published.ids) == 6


@pytest.mark.parametrize("apart", [1.1, 1.9])
def test_groups_further_apart_than_the_radius_stay_apart(apart):
    model = model_of(1, max_radius=1, scale="none")
    model.learn(blobs(apart * np.arange(5)[:, None], 2000, spread=0.03))
    assert np.sort(model.published.centers[:, 0]) == pytest.approx(apart * np.arange(5), abs=0.02)


def test_if_asked_too_many_gaps_mean_an_even_sample_until_they_stop():
    rows = blobs([[0] * 10, [10] * 10], 6000)
    rows[1000:5000][np.random.default_rng(1).random((4000, 10)) < 0.6] = np.nan
    assert not ISCA(max_radius=0.3).fit(rows[:5000]).summary().skipped
    model = ISCA(max_radius=0.3, max_missing_rate=0.4)
    assert not model.partial_fit(rows[:1000]).summary().degraded
    summary = model.partial_fit(rows[1000:5000]).summary()
    assert summary.degraded
    assert summary.skipped == pytest.approx(0.75 * 3800, rel=0.05)
    assert sum(cluster.weight for cluster in summary.clusters) == pytest.approx(5000, rel=0.02)
    summary = model.partial_fit(rows[5000:]).summary()
    assert not summary.degraded
    assert accounted(summary) == summary.events == 6000


def test_the_outlier_filter_diverts_and_counts_but_accepts_a_lasting_shift():
    rows = normal(5000, 3)
    rows[100::50, 1] = 30
    model, assigned = model_of(3, outlier_deviations=6), (np.empty(5000, np.int64), np.empty(5000))
    model.learn(rows, assigned=assigned)
    assert (model.summary().outliers, model.events) == (98, 4902)
    np.testing.assert_array_equal(assigned[0] == OUTLIER, rows[:, 1] == 30)
    assert np.abs(model.published.centers).max() < 5
    model.learn(normal(10_000, 3) + 30)
    assert cluster_near(model.summary(), [30] * 3).center == pytest.approx([30] * 3, abs=1)


def test_exemplars_are_up_to_three_of_a_clusters_own_events():
    rows = blobs(THREE, 600)
    model = ISCA(max_radius=0.3).fit(rows, ids=[f"é{n}" for n in range(600)])
    for cluster in model.summary().clusters:
        members = rows[[int(name[1:]) for name in cluster.exemplars]]
        assert list(model.predict(members)) == [cluster.id] * 3


def test_the_summary_says_when_the_budget_forced_a_merge_beyond_the_radius():
    rows = blobs(THREE, 300)
    assert ISCA(max_radius=0.5, scale="none", max_clusters=3).fit(rows).summary().forced_merges == 0
    assert ISCA(max_radius=0.5, scale="none", max_clusters=2).fit(rows).summary().forced_merges > 0


def test_the_radius_widens_with_volatility_within_its_bound_and_returns():
    model = ISCA(max_radius=0.5, radius_widening=2, scale="none")
    limits = [
        model.partial_fit(blobs(THREE, count, spread)).summary().max_radius
        for count, spread in [(5000, 0.1), (200, 0.6), (2000, 0.1)]
    ]
    assert limits == pytest.approx([0.5, 1, 0.5], rel=0.15)
    assert max(limits) == 1


def test_centres_closer_than_the_threshold_merge():
    centers = ISCA(merge_threshold=0.5, scale="none").fit(normal(20_000, 2)).cluster_centers_
    gaps = np.sqrt(((centers[:, None] - centers) ** 2).mean(axis=2))
    assert gaps[np.triu_indices(len(centers), 1)].min() > 0.48


CHANGED = {
    "preset": "news",
    "max_clusters": 29,
    "max_radius": 0.4,
    "merge_threshold": 0.45,
    "min_cluster_size": 50,
    "half_life": "10m",
    "decay_factor": 0.999,
    "max_cluster_age": "1m",
    "scale": "none",
    "scale_half_life": "1m",
    "radius_widening": 2,
    "newcomer_size": 2,
    "newcomer_distance": 1,
    "newcomer_room": 30,
    "anchors": [{"name": "other", "center": [1, 1, 1]}],
    "anchor_reach": 3,
    "outlier_deviations": 3,
    "max_missing_rate": 0.9,
    "degraded_sample": 0.5,
}


@pytest.mark.parametrize("name", ModelSettings.__struct_fields__)
def test_every_setting_changes_the_clusters(name):
    rows = np.random.default_rng(0).standard_t(3, (5000, 3)) * np.linspace(1, 3, 5000)[:, None]
    rows[2000:2600, 1:] = np.nan
    base = {"max_clusters": 30, "max_radius": 0.5, "anchors": [{"name": "a", "center": [1, 0, 0]}]}
    base["max_missing_rate"] = 0.4
    if name.startswith("newcomer"):
        del base["max_radius"]
    usual, changed = (
        ISCA(**settings).fit(rows, timestamps=np.arange(5000)).cluster_centers_
        for settings in (base, base | {name: CHANGED[name]})
    )
    assert not np.array_equal(usual, changed)
