"""Each cluster's nearest others, by a distance that suits the grouping.

Neighbours are nearly always of one group, so the directions in which they differ are those that
matter least. Features that go together, such as a basket's size and its value, are one such
direction. The distance is whitened against them.
"""

from typing import NamedTuple, Self

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.distance import squared_distance
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined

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
    gaps, columns = np.empty((len(points), len(others))), transposed(others)
    for row in range(len(points)):
        fill_gaps(gaps[row], points, row, columns)
    return gaps


@jit
def transposed(points: Array) -> Array:
    columns = np.empty((points.shape[1], len(points)))
    for row in range(len(points)):
        for feature in range(len(columns)):
            columns[feature, row] = points[row, feature]
    return columns


@inlined
def fill_gaps(gaps: Array, points: Array, row: int, columns: Array) -> None:
    """From one point to all that `columns` has, a feature at a time, which vectorises."""
    for other in range(len(gaps)):
        gaps[other] = 0.0
    for feature in range(len(columns)):
        value = points[row, feature]
        for other in range(len(gaps)):
            gaps[other] += (value - columns[feature, other]) ** 2


@jit
def _nearest(gaps: Array, neighbours: int) -> tuple[Array, Array]:
    count = len(gaps)
    nearest, reach = np.zeros((count, neighbours), np.int64), np.zeros(count)
    found, near, bounds = np.empty(neighbours), np.empty(count, np.int64), _bounds(gaps, neighbours)
    for row in range(count):
        length = 0
        for other in range(count):  # with no branch to mispredict
            near[length] = other
            length += (gaps[row, other] <= bounds[row]) & (other != row)
        found[:] = np.inf
        for other in near[:length]:
            place, gap = neighbours - 1, gaps[row, other]
            if gap < found[place]:
                while place and gap < found[place - 1]:
                    found[place], nearest[row, place] = found[place - 1], nearest[row, place - 1]
                    place -= 1
                found[place], nearest[row, place] = gap, other
        reach[row] = np.sqrt(found.sum() / neighbours)
    return nearest, reach


@jit
def _bounds(gaps: Array, neighbours: int) -> Array:
    """For each cluster, a gap within which it has so many others, and not many more.

    The others are dealt into that many hands, and the bound is the largest of the hands' least.
    """
    count = len(gaps)
    bounds, least = np.zeros(count), np.empty(count)
    for hand in range(neighbours):
        least[:] = np.inf
        for other in range(hand, count, neighbours):
            own = least[other]
            for row in range(count):  # The gaps are symmetric, and this order vectorises.
                least[row] = gaps[other, row] if gaps[other, row] < least[row] else least[row]
            least[other] = own
        for row in range(count):
            bounds[row] = max(bounds[row], least[row])
    return bounds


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
