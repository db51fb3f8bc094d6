"""Distances and pooled clusters, against plain NumPy."""

import numpy as np
import pytest

from flink_isca.model.space import Space
from flink_isca.model.view import Clusters


@pytest.mark.parametrize("knee", [0.0, 0.3])
def test_the_nearest_centre_is_by_the_root_mean_square_of_the_features_present(knee):
    random = np.random.default_rng(0)
    rows, centers = random.normal(size=(200, 3)), random.normal(size=(21, 3))
    rows[random.random(rows.shape) < 0.2] = np.nan
    rows = rows[~np.isnan(rows).all(axis=1)]
    scale = np.array([1, 2, 0.5])
    bent = [table.copy() for table in (rows, centers)]
    for table in bent if knee else ():
        table[:, 1] = knee * np.arcsinh(table[:, 1] / knee)
    expected = np.sqrt(np.nanmean(((bent[0][:, None] - bent[1]) / scale) ** 2, axis=2))
    places, distances = Space(scale, False, np.array([0, knee, 0])).nearest(rows, centers)
    assert places.tolist() == expected.argmin(axis=1).tolist()
    np.testing.assert_allclose(distances, expected.min(axis=1))


@pytest.mark.parametrize("count", [1, 7, 9, 21])
def test_of_centres_that_are_equally_near_the_first_is_found(count):
    centers = np.repeat([[9.0, 9.0], [1.0, 0.0]], [count, 12], axis=0)
    places, _ = Space(np.ones(2), cosine=False).nearest(np.zeros((count, 2)), centers)
    assert places.tolist() == [count] * count


def test_an_event_with_no_usable_value_has_no_nearest_centre():
    rows = np.array([[np.nan, 1e300], [0, 0]])
    places, distances = Space(np.ones(2), cosine=True).nearest(rows, np.eye(2))
    assert places.tolist() == [-1, -1]
    assert np.isnan(distances).all()


def test_a_pooled_mean_comes_only_from_the_events_that_had_the_feature():
    centers, present = np.array([[0, 10], [4, 99.0]]), np.array([[1, 1], [1, 0.0]])
    ones = np.ones(2)
    clusters = Clusters(np.arange(2), centers, ones, 0 * ones, ones, Space(ones), present)
    pooled = clusters.pooled(np.zeros(2, int), np.arange(1))
    np.testing.assert_allclose([pooled.centers[0], pooled.present[0]], [[2, 10], [1, 0.5]])
