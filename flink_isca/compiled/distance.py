"""The distance between rows of numbers, and the search for the nearest, for all that read a model.

Learning has a search of its own, over float32 copies inside the model's state.
"""

import numpy as np

from flink_isca.compiled.compiler import jit
from flink_isca.compiled.layout import Array, frozen
from flink_isca.compiled.steps import inlined, step
from flink_isca.compiled.vectors import (
    VECTOR,
    add_square,
    first_true,
    least,
    load,
    pick,
    ramp,
    spread,
    where,
)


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
    columns = np.full((len(factors), whole_vectors(len(centers))), np.nan)
    for center in range(len(centers)):
        for feature in range(len(factors)):
            columns[feature, center] = centers[center, feature]
    places, squares = np.empty(len(rows), np.int64), np.empty(len(rows))
    _search(rows, columns, factors, places, squares)
    return places, squares


@step
def _search(rows: Array, columns: Array, factors: Array, places: Array, squares: Array) -> None:
    for row in range(len(rows)):
        present = 0
        for value in rows[row]:
            present += not np.isnan(value)
        best, found = spread(np.inf), spread(np.float32(-1))
        for first in range(0, columns.shape[1] if present else 0, VECTOR):
            sums = spread(0.0)
            for feature in range(len(factors)):
                if not np.isnan(rows[row, feature]):
                    gaps = load(columns, (feature, first)) - rows[row, feature]
                    sums = add_square(sums, gaps * factors[feature])
            sums = where(sums == np.inf, 1e308, sums)
            best, found = where(sums < best, sums, best), where(sums < best, ramp() + first, found)
        places[row] = int(pick(found, first_true(best == least(best))))
        squares[row] = least(best) * len(factors) / present if places[row] >= 0 else np.nan
