"""A fault code among the readings must not move a segment's centre, or change a label."""

from dataclasses import replace

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.model.view import Clusters

_FEW_EVENTS, _FEW_SHARE, _MOST_SHARE = 2, 0.0005, 0.02
_RANGES = 3.0  # A wild value is this many times the range of the others away from them.


def winsorised(clusters: Clusters) -> Clusters:
    """The same clusters, but that the few wild values are at the edge of the others."""
    events = int(clusters.sizes.sum())
    most = min(max(_FEW_EVENTS, _FEW_SHARE * events), _MOST_SHARE * events)
    if most < 1 or clusters.space.cosine:
        return clusters
    is_light = (clusters.sizes <= most) & (clusters.shares <= _MOST_SHARE)
    wild, edges = _find(clusters.centers, clusters.sizes, is_light, most)
    if not len(wild):
        return clusters
    centers, radii = clusters.centers.copy(), clusters.radii.copy()
    centers[wild[:, 0], wild[:, 1]], radii[wild[:, 0]] = edges, 0.0
    return replace(clusters, centers=centers, radii=radii)


@jit
def _find(centers: Array, sizes: Array, is_light: Array, most: float) -> tuple[Array, Array]:
    """The row and column of each wild value, and the value that stands in for it."""
    width, room = centers.shape[1], len(centers) + centers.shape[1]
    lows, highs = np.full(width, np.inf), np.full(width, -np.inf)
    for row in range(len(centers)):
        for column in range(0 if is_light[row] else width):
            lows[column] = min(lows[column], centers[row, column])
            highs[column] = max(highs[column], centers[row, column])
    wild, edges, found = np.zeros((room, 2), np.int64), np.zeros(room), 0
    for column in range(width):
        # The range of the heavier clusters grows until it holds all that are within reach of it.
        low, high, before, events = lows[column], highs[column], -1.0, 0
        while high - low > before:
            before, events = high - low, 0
            for row in range(len(centers)):
                value = centers[row, column]
                if max(low - value, value - high) > _RANGES * before:
                    events += max(sizes[row], 1)
                else:
                    low, high = min(low, value), max(high, value)
        for row in range(len(centers) if 0 < events <= most else 0):
            if not low <= centers[row, column] <= high and sizes[row] and found < room:
                wild[found, 0], wild[found, 1] = row, column
                edges[found], found = min(max(centers[row, column], low), high), found + 1
    return wild[:found], edges[:found]
