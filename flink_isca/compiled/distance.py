"""The distance between rows of numbers, and the search for the nearest, for all that read a model.

Learning has a search of its own, over float32 copies inside the model's state.
"""

import numpy as np

from flink_isca.compiled.compiler import jit
from flink_isca.compiled.layout import Array, frozen
from flink_isca.compiled.steps import inlined
from flink_isca.compiled.vectors import VECTOR, Vector, add_square, load, pick, spread, where


@jit(fastmath={"reassoc"})  # so that the sum vectorises
def squared_distance(first: Array, row: int, second: Array, other: int) -> float:
    """Between two finite points. It takes whole tables, as a view of a row costs more than this."""
    total = 0.0
    for feature in range(first.shape[1]):
        gap = first[row, feature] - second[other, feature]
        total += gap * gap
    return total


def nearest(rows: Array, centers: Array, factors: Array) -> tuple[Array, Array]:
    """Each row's nearest centre and the squared distance, with each difference times its factor.

    NaN is a missing value, for which the others stand in. With no values, or no centres, the
    answer is -1 and NaN.
    """
    return _nearest(frozen(rows), frozen(centers), frozen(factors))


@inlined
def whole_vectors(count: int) -> int:
    return count + -count % VECTOR


@jit(nogil=True)
def _nearest(rows: Array, centers: Array, factors: Array) -> tuple[Array, Array]:
    """With a row in each lane of a vector, each centre is read once for all of them."""
    count, width = len(rows), len(factors)
    places, squares = np.empty(count, np.int64), np.empty(count)
    lanes = np.zeros((width, VECTOR))
    for first in range(0, count, VECTOR):
        for row in range(first, min(first + VECTOR, count)):
            for feature in range(width):
                lanes[feature, row - first] = rows[row, feature]
        found, best, present = _search(lanes, centers, factors)
        for row in range(first, min(first + VECTOR, count)):
            own = pick(present, row - first)
            places[row] = pick(found, row - first) if own else -1
            squares[row] = pick(best, row - first) * width / own if places[row] >= 0 else np.nan
    return places, squares


@inlined
def _search(lanes: Array, centers: Array, factors: Array) -> tuple[Vector, Vector, Vector]:
    """For each lane: the nearest centre, the sum of squares, and the number of values."""
    found, best, present, last = spread(-1.0), spread(np.inf), spread(0.0), len(centers) - 1
    for feature in range(len(factors)):
        values = load(lanes, (feature, 0))
        present = where(values == values, present + 1.0, present)
    # Four at a time, so that no sum waits for its own last step.
    for first in range(0, len(centers), 4):
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        sum0 = sum1 = sum2 = sum3 = spread(0.0)
        for feature in range(len(factors)):
            values, factor = load(lanes, (feature, 0)), factors[feature]
            sum0 = _add_gap(sum0, values, centers[first, feature], factor)
            sum1 = _add_gap(sum1, values, centers[second, feature], factor)
            sum2 = _add_gap(sum2, values, centers[third, feature], factor)
            sum3 = _add_gap(sum3, values, centers[fourth, feature], factor)
        for place, sums in enumerate((sum0, sum1, sum2, sum3)):
            finite = where(sums == np.inf, 1e308, sums)
            found = where(finite < best, first + place, found)
            best = where(finite < best, finite, best)
    return found, best, present


@inlined
def _add_gap(sums: Vector, values: Vector, center: float, factor: float) -> Vector:
    return add_square(sums, where(values == values, (values - center) * factor, 0.0))
