"""Other segments for a summary: by the grouping that messages use, or by weighted k-means."""

import itertools
from collections.abc import Callable, Iterator

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.errors import InputError
from flink_isca.insight.annotation import Scene, tidied
from flink_isca.insight.grouping import group
from flink_isca.insight.kmeans import refine, renumbered
from flink_isca.insight.lineage import Grouping, Lineage, Persona
from flink_isca.model.summary import Summary
from flink_isca.model.view import Clusters

_STARTS, _ROUNDS = 10, 300
_TRIALS = 4  # candidates for each next centre of a start


def regroup(summary: Summary, k: int | None = None) -> Summary:
    """A copy with `k` segments, by the grouping that messages use.

    Without `k` the summary keeps the segments that it has, or else gets those that suit it.
    """
    if k is None and summary.segments:
        return msgspec.structs.replace(summary)
    clusters = clusters_of(summary)
    if k is not None:
        check_count(k, len(clusters))
    return regrouped(summary, clusters, group(tidied(clusters), k))


def kmeans(summary: Summary, k: int, seed: int = 0) -> Summary:
    """A copy with `k` segments, by weighted k-means from the best of ten k-means++ starts."""
    clusters = clusters_of(summary)
    return regrouped(summary, clusters, kmeans_groupings(clusters, seed)(k))


def kmeans_groupings(clusters: Clusters, seed: int = 0) -> Callable[[int], Array]:
    """Each cluster's group, for any k. The starts for one k begin with those for a smaller one."""
    points, weights, most = clusters.points, clusters.shares, distinct_points(clusters)
    further = _starts(points, weights, np.random.default_rng(seed))
    drawn: list[Array] = []

    def groups(k: int) -> Array:
        check_count(k, most)
        drawn.extend(itertools.islice(further, max(k - len(drawn), 0)))
        starts = np.column_stack(drawn[:k])
        results = (refine(points, weights, points[rows], _ROUNDS) for rows in starts)
        return min(results, key=lambda result: result[1])[0]

    return groups


def _starts(points: Array, weights: Array, random: np.random.Generator) -> Iterator[Array]:
    """The row of each start's next centre, by greedy k-means++ for all starts at once."""
    lengths, every = (points**2).sum(axis=1), np.arange(_STARTS)
    rows, least = random.choice(len(points), _STARTS, p=weights), np.full((1, 1), np.inf)
    while True:
        yield rows
        # Exactly this time, so that no centre can be drawn twice.
        least = np.minimum(least, ((points - points[rows, None]) ** 2).sum(axis=2))
        odds = (least * weights).cumsum(axis=1)
        lots = random.random((_STARTS, _TRIALS)) * odds[:, -1:]
        tried = (odds[:, None] < lots[..., None]).sum(axis=2)
        squares = lengths[tried, None] + lengths - 2 * points[tried] @ points.T
        best = (np.minimum(squares, least[:, None]) @ weights).argmin(axis=1)
        rows = tried[every, best]


def clusters_of(summary: Summary) -> Clusters:
    if not summary.clusters:
        raise InputError(
            f"The summary has no clusters: of its {summary.events:,} events, "
            f"{summary.expired_size:,} have expired and {summary.hidden_size:,} are hidden."
        )
    return Clusters.of(summary)


def distinct_points(clusters: Clusters) -> int:
    return len(set(map(tuple, clusters.points.tolist())))


def check_count(k: int, most: int) -> None:
    if not 1 <= k <= most:
        raise InputError(f"Expected from 1 to {most} segments, one a cluster at most, got {k}")


def regrouped(summary: Summary, clusters: Clusters, groups: Array) -> Summary:
    """Segments are numbered from the heaviest. They have no past, and so no health or alerts."""
    groups = renumbered(groups)
    ranks = (-np.bincount(groups, clusters.shares)).argsort(kind="stable").argsort()
    scene = Scene(clusters, summary.features)
    lineage = Lineage(dict.fromkeys(range(len(ranks)), Persona()))
    grouping = scene.named(lineage, Grouping.by_id(scene.clusters, ranks[groups]))
    return msgspec.structs.replace(
        summary,
        segments=scene.segments(summary, grouping, lineage, {}),
        segment_changes=[],
        alerts=[alert for alert in summary.alerts if alert.segment is None],
    )
