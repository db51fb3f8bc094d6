"""A tree over a summary's clusters, which can be cut at any level."""

from typing import Literal, get_args

import numpy as np

from flink_isca.analysis.partition import check_count, clusters_of, regrouped
from flink_isca.compiled.layout import Array
from flink_isca.errors import InputError
from flink_isca.extras import require
from flink_isca.model.summary import Summary

Method = Literal["single", "complete", "average", "ward"]
MOST_CLUSTERS = 5000  # Every pair's distance is held.


class Hierarchy:
    """`linkage` is SciPy's matrix for the clusters in their order, so `dendrogram` can draw it.

    A height is a distance between centres. For Ward it is the root of the mean squared error that
    the merge adds. Average and Ward count each cluster by its weight.
    """

    def __init__(self, summary: Summary, method: Method = "ward") -> None:
        if method not in get_args(Method):
            raise InputError(f"Expected one of the methods {get_args(Method)}, got {method!r}")
        if len(summary.clusters) > MOST_CLUSTERS:
            raise InputError(
                f"A hierarchy takes at most {MOST_CLUSTERS:,} clusters, got "
                f"{len(summary.clusters):,}. Use k-means, or a lower max_clusters."
            )
        self.summary, self._clusters = summary, clusters_of(summary)
        spatial = require("scipy.spatial.distance", "analysis")
        points, weights = self._clusters.points, self._clusters.shares
        is_square = method == "ward" or self._clusters.space.cosine
        gaps = spatial.pdist(points, "sqeuclidean" if is_square else "euclidean")
        if not len(gaps):
            self.linkage = np.empty((0, 4))
        elif method in ("single", "complete"):
            self.linkage = require("scipy.cluster.hierarchy", "analysis").linkage(gaps, method)
        else:
            merges = _weighted_merges(spatial.squareform(gaps), weights.copy(), method == "ward")
            self.linkage = _as_linkage(merges)

    def cut(self, k: int | None = None, *, height: float | None = None) -> Summary:
        """A copy of the summary with `k` segments, or with those that have formed by `height`."""
        count = len(self._clusters.ids)
        if k is None and height is not None:
            k = count - int(np.count_nonzero(self.linkage[:, 2] <= height))
        elif k is None or height is not None:
            raise InputError("Expected either a number of segments or a height to cut at")
        check_count(k, count)
        return regrouped(self.summary, self._clusters, self.groups(k))

    def groups(self, k: int) -> Array:
        """For each cluster, the node above it once `k` are left."""
        count = len(self._clusters.ids)
        tops = np.arange(2 * count - k)
        for node in reversed(range(count, len(tops))):
            tops[self.linkage[node - count, :2].astype(int)] = tops[node]
        return tops[:count]


def _weighted_merges(costs: Array, weights: Array, ward: bool) -> list[tuple[float, int, int]]:
    """(height, row, row) for each merge, by a nearest-neighbour chain. SciPy takes no weights."""
    if ward:
        costs /= np.add.outer(1 / weights, 1 / weights)
    np.fill_diagonal(costs, np.inf)
    merges: list[tuple[float, int, int]] = []
    chain, floors = [0], np.zeros(len(weights))
    while len(merges) < len(weights) - 1:
        last = chain[-1]
        nearest = int(costs[last].argmin())
        if len(chain) == 1 or costs[last, nearest] < costs[last, chain[-2]]:
            chain.append(nearest)
            continue
        gone, kept = chain.pop(), chain.pop()
        cost, both = costs[kept, gone], weights[kept] + weights[gone]
        # The rule of Lance and Williams gives the new group's costs from the old ones.
        others = weights if ward else 0
        merged = (weights[kept] + others) * costs[kept] + (weights[gone] + others) * costs[gone]
        costs[kept] = costs[:, kept] = np.maximum((merged - others * cost) / (both + others), 0)
        costs[gone] = costs[:, gone] = np.inf
        # Rounding must not put a merge below those that it is made of.
        weights[kept], floors[kept] = both, max(cost, floors[kept], floors[gone])
        merges.append((floors[kept] ** 0.5 if ward else floors[kept], kept, gone))
        chain = chain or [kept]
    return merges


def _as_linkage(merges: list[tuple[float, int, int]]) -> Array:
    count = len(merges) + 1
    nodes, sizes, rows = list(range(count)), [1] * count, []
    for node, (height, kept, gone) in enumerate(sorted(merges, key=lambda merge: merge[0]), count):
        sizes[kept] += sizes[gone]
        rows.append([*sorted((nodes[kept], nodes[gone])), height, sizes[kept]])
        nodes[kept] = node
    return np.array(rows, float)
