"""Other segments for a summary, and weighted k-means to find them."""

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.errors import InputError
from flink_isca.insight.kmeans import refine
from flink_isca.insight.labels import deviations
from flink_isca.insight.segments import build_segments
from flink_isca.insight.spheres import Spheres
from flink_isca.model.summary import Summary

_STARTS, _ROUNDS = 10, 300
_TRIALS = 4  # candidates for each next centre of a start


def kmeans(summary: Summary, k: int, seed: int = 0) -> Summary:
    """A copy with `k` segments, by weighted k-means from the best of ten k-means++ starts."""
    spheres = spheres_of(summary)
    return regrouped(summary, spheres, kmeans_groups(spheres, k, seed))


def kmeans_groups(spheres: Spheres, k: int, seed: int = 0) -> Array:
    check_count(k, distinct_points(spheres))
    points, weights = spheres.points, spheres.weights
    starts = _starts(points, weights, k, np.random.default_rng(seed))
    results = (refine(points, weights, points[rows], _ROUNDS) for rows in starts)
    return min(results, key=lambda result: result[1])[0]


def _starts(points: Array, weights: Array, k: int, random: np.random.Generator) -> Array:
    """(starts, k): the rows of the first centres, by greedy k-means++ for all starts at once."""
    lengths, every = (points**2).sum(axis=1), np.arange(_STARTS)
    rows = [random.choice(len(points), _STARTS, p=weights)]
    least = ((points - points[rows[0], None]) ** 2).sum(axis=2)
    while len(rows) < k:
        odds = (least * weights).cumsum(axis=1)
        lots = random.random((_STARTS, _TRIALS)) * odds[:, -1:]
        tried = (odds[:, None] < lots[..., None]).sum(axis=2)
        squares = lengths[tried, None] + lengths - 2 * points[tried] @ points.T
        best = (np.minimum(squares, least[:, None]) @ weights).argmin(axis=1)
        rows.append(tried[every, best])
        # Exactly this time, so that no centre can be drawn twice.
        least = np.minimum(least, ((points - points[rows[-1], None]) ** 2).sum(axis=2))
    return np.column_stack(rows)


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
