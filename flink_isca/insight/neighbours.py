"""Each cluster's nearest others, by a distance that suits the grouping.

Neighbours are nearly always of one group, so the directions in which they differ are those that
matter least. Features that go together, such as a basket's size and its value, are one such
direction. The distance is whitened against them.
"""

from typing import NamedTuple, Self

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.distance import squared_distance, whole_vectors
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined
from flink_isca.compiled.vectors import VECTOR, least, load, load_first, ramp, spread, store, where

MOST_NEIGHBOURS = 6
_NARROW = 16  # Over more features, it is quicker to measure one pair at a time.
_SHRINKAGE = 0.15  # added to the variance in every direction, as a share of the mean one
_WIDEST = 160  # With more features, a few hundred clusters say too little of their directions.


class Neighbours(NamedTuple):
    gaps: Array  # the squared distance between each two clusters
    nearest: Array  # a row for each cluster
    reach: Array  # the root mean square distance to those

    @classmethod
    def of(cls, points: Array, gaps: Array) -> Self:
        """`gaps` are those of `points`."""
        count = min(MOST_NEIGHBOURS, 1 + len(points) // 5)
        nearest, reach = _nearest(gaps, count)
        if 1 < points.shape[1] <= _WIDEST and count == MOST_NEIGHBOURS:
            gaps = pair_gaps(_whitened(points, _covariance(points, nearest, reach)))
            nearest, reach = _nearest(gaps, count)
        return cls(gaps, nearest, reach)


@jit
def pair_gaps(points: Array) -> Array:
    if points.shape[1] <= _NARROW:
        return gaps_between(points, points)
    gaps = np.zeros((len(points), len(points)))
    for row in range(len(points)):
        for other in range(row):
            gaps[row, other] = gaps[other, row] = squared_distance(points, row, points, other)
    return gaps


@jit
def gaps_between(points: Array, others: Array) -> Array:
    count, columns = len(others), transposed(others)
    gaps = np.empty(len(points) * count + VECTOR)  # Each row's padding lands on the next.
    for row in range(len(points)):
        fill_gaps(gaps, row * count, points, row, columns)
    return gaps[:-VECTOR].reshape(len(points), count)


@jit
def transposed(points: Array) -> Array:
    """A column for each point, padded to whole vectors with points at infinity."""
    columns = np.full((points.shape[1], whole_vectors(len(points))), np.inf)
    for row in range(len(points)):
        for feature in range(len(columns)):
            columns[feature, row] = points[row, feature]
    return columns


@inlined
def fill_gaps(gaps: Array, start: int, points: Array, row: int, columns: Array) -> None:
    """From one point to all that `columns` has."""
    for first in range(0, columns.shape[1], VECTOR):
        sums = spread(0.0)
        for feature in range(len(columns)):
            gap = load(columns, (feature, first)) - points[row, feature]
            sums += gap * gap
        store(gaps, start + first, sums)


@inlined
def first_least(values: Array) -> int:
    """As `argmin`, of whole vectors."""
    best, places = spread(np.inf), ramp()
    for first in range(0, len(values), VECTOR):
        own = load(values, first)
        best, places = where(own < best, own, best), where(own < best, ramp() + first, places)
    return int(least(where(best == least(best), places, np.inf)))


@jit
def _nearest(gaps: Array, neighbours: int) -> tuple[Array, Array]:
    """An insertion sort for a vector of clusters at a time, which the gaps' symmetry allows."""
    count = len(gaps)
    nearest, reach = np.empty((count, neighbours), np.int64), np.zeros(count)
    found, places = np.empty((MOST_NEIGHBOURS, VECTOR)), np.empty((MOST_NEIGHBOURS, VECTOR))
    for first in range(0, count, VECTOR):
        found[:], places[:] = np.inf, 0.0
        for other in range(count):
            gap = load_first(gaps, (other, first), count - first)
            gap = where(ramp() == other - first, np.inf, gap)
            passed, place = gap, spread(float(other))
            for rank in range(MOST_NEIGHBOURS):
                held, held_place = load(found, (rank, 0)), load(places, (rank, 0))
                store(found, (rank, 0), where(gap < held, passed, held))
                store(places, (rank, 0), where(gap < held, place, held_place))
                passed, place = where(gap < held, held, gap), where(gap < held, held_place, place)
        for row in range(first, min(first + VECTOR, count)):
            for rank in range(neighbours):
                nearest[row, rank] = places[rank, row - first]
                reach[row] += found[rank, row - first]
            reach[row] = np.sqrt(reach[row] / neighbours)
    return nearest, reach


@jit
def _covariance(points: Array, nearest: Array, reach: Array) -> Array:
    """Of the differences between neighbours, with each cluster's counting alike."""
    width = points.shape[1]
    covariance, difference = np.zeros((width, width)), np.zeros(width)
    for row in range(len(points)):
        # Not all of them, since the further ones of a small group belong to another.
        for other in nearest[row, : MOST_NEIGHBOURS // 2]:
            for feature in range(width):
                gap = points[row, feature] - points[other, feature]
                difference[feature] = gap / (reach[row] + 1e-150)
            for first in range(width):
                for second in range(first + 1):
                    covariance[first, second] += difference[first] * difference[second]
    total = 1e-9
    for feature in range(width):
        total += covariance[feature, feature]
    for feature in range(width):
        covariance[feature, feature] += _SHRINKAGE * total / width
    return covariance


@jit(fastmath={"reassoc"})
def _whitened(points: Array, factor: Array) -> Array:
    """`factor` comes as the lower half of a covariance, and is made its Cholesky factor.

    LAPACK would do, but its bits depend on how many threads it has.
    """
    width, whitened = points.shape[1], np.zeros(points.shape)
    for first in range(width):
        for second in range(first + 1):
            rest = factor[first, second]
            for earlier in range(second):
                rest -= factor[first, earlier] * factor[second, earlier]
            factor[first, second] = rest / factor[second, second] if second < first else rest**0.5
    for row in range(len(points)):
        for feature in range(width):
            rest = points[row, feature]
            for earlier in range(feature):
                rest -= factor[feature, earlier] * whitened[row, earlier]
            whitened[row, feature] = rest / factor[feature, feature]
    return whitened
