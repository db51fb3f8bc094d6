"""A fault code among the readings must not move a segment's centre, or change a label."""

from dataclasses import replace

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined
from flink_isca.model.view import Clusters

_FEW_EVENTS, _FEW_SHARE, _MOST_SHARE = 2, 0.0005, 0.02
_RANGES = 3.0  # A wild value is this many times the range of the others away from them.
# What devices send for a fault: the ends of integer types, and rows of nines. These may recur.
_CODES = np.array([*2.0 ** np.array([15, 16, 31, 32, 53, 63, 64]), *10.0 ** np.arange(5, 20) - 1])
_MOST_CODES = 0.05


def winsorised(clusters: Clusters) -> Clusters:
    """The same clusters, but that a wild value is that of the cluster which is otherwise nearest.

    With no other feature to go by, it is at the edge of the others.
    """
    events = clusters.events
    most = min(max(_FEW_EVENTS, _FEW_SHARE * events), _MOST_SHARE * events)
    if most < 1 or clusters.space.cosine:
        return clusters
    wild, edges = _find(
        clusters.centers, clusters.sizes, clusters.shares, most, _MOST_CODES * events
    )
    if not len(wild):
        return clusters
    centers, radii = clusters.centers.copy(), clusters.radii.copy()
    (rows, columns), is_tame = wild.T, np.ones(len(centers), bool)
    centers[rows, columns], radii[rows], is_tame[rows] = np.nan, 0.0, False
    hosts, _ = clusters.space.nearest(centers[rows], others := centers[is_tame])
    has_host = hosts >= 0
    edges[has_host] = others[hosts[has_host], columns[has_host]]
    centers[rows, columns] = edges
    return replace(clusters, centers=centers, radii=radii)


@jit
def _find(
    centers: Array, sizes: Array, shares: Array, most: float, most_codes: float
) -> tuple[Array, Array]:
    """The row and column of each wild value, and the value that stands in for it."""
    width, room = centers.shape[1], len(centers) + centers.shape[1]
    lows, highs = np.full(width, np.inf), np.full(width, -np.inf)
    for row in range(len(centers)):
        is_light = sizes[row] <= most and shares[row] <= _MOST_SHARE
        for column in range(0 if is_light else width):
            if not _is_code(centers[row, column]):
                lows[column] = min(lows[column], centers[row, column])
                highs[column] = max(highs[column], centers[row, column])
    wild, edges, found = np.zeros((room, 2), np.int64), np.zeros(room), 0
    for column in range(width):
        # The range of the heavier clusters grows until it holds all that are within reach of it.
        low, high, before, events, codes = lows[column], highs[column], -1.0, 0, 0
        while high - low > before:
            before, events, codes = high - low, 0, 0
            for row in range(len(centers)):
                value = centers[row, column]
                if max(low - value, value - high) <= _RANGES * before:
                    low, high = min(low, value), max(high, value)
                elif _is_code(value):
                    codes += sizes[row]
                else:
                    events += max(sizes[row], 1)
        for row in range(len(centers) if events or codes else 0):
            are_few = codes <= most_codes if _is_code(centers[row, column]) else events <= most
            if are_few and not low <= centers[row, column] <= high and sizes[row] and found < room:
                wild[found, 0], wild[found, 1] = row, column
                edges[found], found = min(max(centers[row, column], low), high), found + 1
    return wild[:found], edges[:found]


@inlined
def _is_code(value: float) -> bool:
    size = abs(value)
    for code in range(len(_CODES) if size > _CODES[0] - 2 else 0):
        if min(abs(size - _CODES[code]), abs(size + 1 - _CODES[code])) <= 1e-9 * size:
            return True
    return False
