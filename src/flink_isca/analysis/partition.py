"""Other segments for a summary, and weighted k-means to find them."""

import msgspec
import numpy as np

from flink_isca.errors import InputError
from flink_isca.extras import require
from flink_isca.insight.labels import deviations
from flink_isca.insight.segments import build_segments
from flink_isca.insight.spheres import Spheres
from flink_isca.kernels.layout import Array
from flink_isca.model.summary import Summary


def kmeans(summary: Summary, k: int, seed: int = 0) -> Summary:
    """A copy with `k` segments, by weighted k-means from the best of ten k-means++ starts."""
    spheres = spheres_of(summary)
    return regrouped(summary, spheres, kmeans_groups(spheres, k, seed))


def kmeans_groups(spheres: Spheres, k: int, seed: int = 0) -> Array:
    check_count(k, distinct_points(spheres))
    search = require("sklearn.cluster", "analysis").KMeans(k, n_init=10, random_state=seed)
    return search.fit_predict(spheres.points, sample_weight=spheres.weights).astype(np.int64)


def spheres_of(summary: Summary) -> Spheres:
    if not summary.clusters:
        raise InputError(
            f"The summary has no clusters: of its {summary.events:,} events, "
            f"{summary.expired_size:,} have expired and {summary.hidden_size:,} are hidden."
        )
    return Spheres.of(summary)


def distinct_points(spheres: Spheres) -> int:
    return len({point.tobytes() for point in spheres.points})


def check_count(k: int, most: int) -> None:
    if not 1 <= k <= most:
        raise InputError(f"Expected from 1 to {most} segments, one a cluster at most, got {k}")


def regrouped(summary: Summary, spheres: Spheres, groups: Array) -> Summary:
    """Segments are numbered from the heaviest. They have no past, and so no health or alerts."""
    _, groups = np.unique(groups, return_inverse=True)
    ranks = (-np.bincount(groups, spheres.weights)).argsort(kind="stable").argsort()
    groups = ranks[groups]
    pooled = spheres.pooled(groups, np.arange(len(ranks)))
    return msgspec.structs.replace(
        summary,
        segments=build_segments(summary, spheres, pooled, groups, deviations(spheres)),
        alerts=[alert for alert in summary.alerts if alert.segment is None],
    )
