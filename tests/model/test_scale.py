"""Units, wild values and constant features."""

import numpy as np
import pytest
from model.streams import START, THREE, blobs, error, normal

from flink_isca import ISCA


@pytest.mark.parametrize("settings", [{"max_clusters": 50}, {"max_radius": 0.4}])
@pytest.mark.parametrize(
    ("shift", "factors"), [(1e8, 1), (0, [1e-3, 1, 1, 1]), (0, [1, 1e3, 1, 1e-3])]
)
def test_shifting_or_stretching_a_column_changes_no_cluster(settings, shift, factors):
    rows = blobs(normal(12, 4) * 3, 5000, spread=1)
    plain, moved = ISCA(**settings).fit(rows), ISCA(**settings).fit(rows * factors + shift)
    np.testing.assert_array_equal(moved.cluster_ids_, plain.cluster_ids_)
    np.testing.assert_allclose(
        (moved.cluster_centers_ - shift) / factors, plain.cluster_centers_, atol=1e-5
    )


def test_a_shift_changes_no_cluster_without_scaling_either():
    rows = normal(5000, 4)
    plain, moved = (ISCA(max_clusters=50, scale="none").fit(rows + shift) for shift in (0, 1e8))
    np.testing.assert_allclose(moved.cluster_centers_ - 1e8, plain.cluster_centers_, atol=1e-5)


@pytest.mark.parametrize("wild", [np.nan, np.inf, -np.inf, 1e300, 1e99, -1e30, 1e6])
@pytest.mark.parametrize("at", [[0], [1], [2], [700], [300, 301, 900]])
@pytest.mark.parametrize("scale", ["std", "none"])
def test_a_wild_value_harms_neither_the_scale_nor_the_centres(wild, at, scale):
    rows = blobs(THREE, 3000)
    rows[at, 0] = wild
    summary = ISCA(max_radius=0.5, scale=scale).fit(rows).summary()
    centers = np.array([cluster.center for cluster in summary.clusters if cluster.size > 3])
    assert len(centers) == 3
    assert error(THREE, centers) < 0.05**2
    assert summary.scale == pytest.approx([4.7, 4.7] if scale == "std" else [1, 1], rel=0.3)


@pytest.mark.parametrize("wild", [1e300, 1e99, 1e6])
@pytest.mark.parametrize("at", [0, 3000])
@pytest.mark.parametrize("scale", ["std", "none"])
def test_a_wild_value_costs_an_adaptive_model_at_most_a_sphere(wild, at, scale):
    rows = normal(10_000, 3)
    clean = ISCA(scale=scale).fit(rows).cluster_centers_
    spoiled = ISCA(scale=scale).fit(np.insert(rows, at, [0, wild, 0], axis=0)).cluster_centers_
    assert error(rows, spoiled) < 1.03 * error(rows, clean)


def test_the_scale_is_the_weighted_deviation():
    rows, weights = normal(5000, 3) * [1, 50, 1e-4], np.repeat([1.0, 5.0], 2500)
    rows[2500:] *= 2
    expected = np.sqrt(np.cov(rows.T, aweights=weights).diagonal())
    assert ISCA().fit(rows, sample_weight=weights).summary().scale == pytest.approx(
        expected, rel=0.05
    )


def test_a_constant_feature_that_starts_to_vary_does_not_blow_up_the_distances():
    rows = np.column_stack([blobs(THREE, 20_100), np.full(20_100, 0.1)])
    rows[20_000:, 2] += normal(100, 1)[:, 0] * 1e-3
    model = ISCA(max_radius=2).fit(rows[:20_000])
    before = len(model.cluster_centers_)
    assert (model.cluster_centers_[:, 2] == 0.1).all()
    summary = model.partial_fit(rows[20_000:]).summary()
    assert summary.scale[2] > 0.4e-3
    assert len(summary.clusters) < before + 15
    assert model.nearest(rows[20_000:])[1].max() < 3


@pytest.mark.parametrize("scale", ["std", "none"])
def test_a_lasting_jump_is_followed(scale):
    rows = np.vstack([blobs(THREE, 5000), blobs(THREE + 1e9, 20_000)])
    model = ISCA(scale=scale, half_life=100, max_cluster_age=1000, max_clusters=3)
    model.fit(rows, timestamps=START + np.arange(len(rows)))
    assert error(THREE + 1e9, model.cluster_centers_) < 0.1**2


def test_each_deviation_may_have_its_own_half_life():
    rows = normal(6000, 2) * np.repeat([1, 10], [5000, 1000])[:, None]
    model = ISCA(scale="std", half_life="off", scale_half_life={"x0": 100})
    scale = model.fit(rows, timestamps=START + np.arange(6000)).summary().scale
    assert scale == pytest.approx([10, rows[:, 1].std()], rel=0.12)


def test_a_fixed_scale_divides_each_feature():
    rows = blobs(THREE, 300)
    assert len(ISCA(max_radius=1, scale=[1, 100]).fit(rows).cluster_centers_) == 2


def test_cosine_compares_directions():
    model = ISCA(scale="cosine", max_radius=0.1).fit([[1, 0], [500, 0], [0, 2], [0, 0]])
    assert model.cluster_centers_ == pytest.approx(np.eye(2))
    assert model.summary().hidden_size == 1
    assert model.nearest([[30, 40]]) == (model.cluster_ids_[1], pytest.approx(1 - 0.8))
