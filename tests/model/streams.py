"""Generated streams, and the measures that the model's tests share."""

from itertools import pairwise

import numpy as np

from flink_isca.declare import validate
from flink_isca.model import Model
from flink_isca.model.settings import ModelSettings, with_preset

START = 1.7e9
THREE = np.array([[0.0, 0.0], [10.0, 0.0], [0.0, 10.0]])


def blobs(centers, count, spread=0.1, seed=0):
    rng = np.random.default_rng(seed)
    centers = np.asarray(centers, float)
    labels = rng.integers(len(centers), size=count)
    return centers[labels] + rng.normal(0, spread, (count, centers.shape[1]))


def normal(count, features, seed=0):
    return np.random.default_rng(seed).normal(size=(count, features))


def settings_of(**given):
    return validate(ModelSettings, with_preset(given))


def model_of(features, **given):
    return Model(settings_of(**given), [f"f{n}" for n in range(features)])


def distances(rows, centers):
    """Squared, from each row to each centre, as a mean over features."""
    return ((rows[:, None, :] - centers[None, :, :]) ** 2).mean(axis=2)


def error(rows, centers):
    chunks = np.array_split(rows, len(rows) // 1000 + 1)
    return np.concatenate([distances(chunk, centers).min(axis=1) for chunk in chunks]).mean()


def cluster_near(summary, point):
    centers = np.array([cluster.center for cluster in summary.clusters])
    return summary.clusters[distances(np.array([point], float), centers).argmin()]


def accounted(summary):
    sizes = sum(cluster.size for cluster in summary.clusters)
    return sizes + summary.hidden_size + summary.expired_size + summary.skipped


def rough_case(seed):
    """Random settings, and a stream with all that real ones have: (settings, columns)."""
    rng = np.random.default_rng(seed)
    count, features = int(rng.integers(50, 3000)), int(rng.choice([1, 2, 5, 8, 11, 20]))

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    values = blobs(rng.normal(0, 3, (one_of(2, 10, 100), features)), count, one_of(0, 0.1, 1), seed)
    values += one_of(0, 0, 0.3) * rng.normal(size=values.shape).cumsum(axis=0)
    values *= rng.lognormal(0, one_of(0, 0, 2), values.shape)
    values[rng.random(values.shape) < one_of(0, 0, 0.05, 0.5)] = np.nan
    values[rng.random(values.shape) < one_of(0, 0.002)] = one_of(1e9, -1e99, 1e300, np.inf)
    steps = rng.exponential(1, count) + 500 * (rng.random(count) < 0.003)
    times = one_of(None, START + steps.cumsum(), START + steps.cumsum() + rng.normal(0, 99, count))
    if times is not None:
        times = START + (times - START) * one_of(1, 1, 1000)
        wrong = np.repeat(rng.random(count) < one_of(0, 0.01, 0.1), one_of(1, 20))[:count]
        times[wrong] += one_of(1e6, -1e6, -START, rng.normal(0, 1e7, wrong.sum()))
    weights = one_of(None, rng.choice([0, 1, 3], count) * 1.0, rng.lognormal(0, 8, count))
    ids = one_of(None, np.arange(count).astype("S"))
    settings = {
        "max_clusters": one_of(1, 2, 3, 10, 40, 200),
        "max_radius": one_of("adaptive", "adaptive", 0.05, 0.5),
        "merge_threshold": one_of(None, None, 0.2),
        "min_cluster_size": one_of(1, 1, 5),
        "half_life": one_of("auto", "auto", "7h", 100, 0.5, "off"),
        "decay_factor": one_of(1, 1, 0.99, 1e-9),
        "max_cluster_age": one_of("auto", "24h", 200, 5),
        "scale": one_of("auto", "auto", "std", "none", "cosine"),
        "outlier_deviations": one_of(None, None, 3),
        "max_missing_rate": one_of(1, 0.4),
        "newcomer_size": one_of(8, 2),
    }
    if settings["max_radius"] != "adaptive":
        settings["radius_widening"] = one_of(1, 2)
    if settings["max_clusters"] > 1:
        settings["anchors"] = one_of([], [], [{"name": "home", "center": [1.0] * features}])
    return settings, (values, times, weights, ids)


def pieces(columns, seed, count=12):
    """The same columns, cut at random rows."""
    length = len(columns[0])
    edges = [0, *sorted(np.random.default_rng(seed).integers(length, size=count)), length]
    for start, end in pairwise(edges):
        yield tuple(None if column is None else column[start:end] for column in columns)
