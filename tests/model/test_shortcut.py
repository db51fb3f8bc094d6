"""Usual events take a short way through the kernels, which must leave no trace."""

import numpy as np
import pytest
from model.streams import START, blobs, model_of


def mature_case(seed):
    """A stream that fills its budget and then has runs, a fault, pauses and a group that ends."""
    rng, count = np.random.default_rng(seed), 12_000

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    values = blobs(rng.normal(0, 3, (20, one_of(1, 3, 8, 9, 20))), count, 1, seed)
    values = values[np.maximum.accumulate(np.arange(count) * (rng.random(count) < 0.7))]
    values[:, 0] = one_of(values[:, 0], np.exp(values[:, 0]), values[:, 0].round())
    values[:1000:20] += 30
    values[7000:7300:2] -= 15
    values[rng.integers(count, size=5)] = np.nan
    steps = rng.exponential(one_of(0.1, 30), count) + 5000 * (rng.random(count) < 0.001)
    times = START + steps.cumsum() + one_of(0, rng.normal(0, 9, count))
    times[rng.integers(count, size=9)] = one_of(np.nan, 0, 2 * START)
    weights = rng.choice([0, 1e-200, 0.5, 3], count, p=[0.01, 0.01, 0.49, 0.49])
    ids = np.where(rng.random(count) < 0.2, b"", np.arange(count).astype("S"))
    settings = {
        "max_clusters": one_of(5, 40, 70),
        "scale": one_of("none", "std", "auto"),
        "half_life": one_of("auto", "off", 2000),
        "max_cluster_age": one_of("auto", 300, 20_000),
    }
    columns = one_of((None,) * 3, (times, None, None), (None, weights, ids), (times, weights, ids))
    return settings, (values, *columns)


@pytest.mark.parametrize("seed", range(40))
def test_a_mature_model_learns_the_same_by_the_short_and_the_long_way(seed):
    settings, columns = mature_case(seed)
    count, features = columns[0].shape
    long, short, bare = (model_of(features, **settings) for _ in range(3))
    clusters, scores = np.empty((2, count), np.int64), np.empty((2, count))
    # Only the long way gives distances.
    long.learn(*columns, assigned=(clusters[0], np.empty(count)), scores=scores[0])
    short.learn(*columns, assigned=(clusters[1], None), scores=scores[1])
    bare.learn(*columns)
    assert long.to_bytes() == short.to_bytes() == bare.to_bytes()
    np.testing.assert_array_equal(*clusters)
    np.testing.assert_array_equal(*scores)
