"""The distance between rows of numbers, and the search for the nearest, for all that read a model.

Learning has a search of its own, over float32 copies inside the model's state.
"""

import numpy as np

from flink_isca.compiled.compiler import jit, kernel
from flink_isca.compiled.layout import Array, frozen
from flink_isca.compiled.vectors import VECTOR, add_square, least, load_run, where

_RUN = 4 * VECTOR  # centres that are measured at once
_LANES = np.arange(float(_RUN))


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
    columns = np.full((len(factors), len(centers) + -len(centers) % _RUN), np.nan)
    columns[:, : len(centers)] = centers.T
    places, squares = np.empty(len(rows), np.int64), np.empty(len(rows))
    _search(frozen(rows), columns, frozen(factors), _LANES, places, squares)
    return places, squares


@kernel
def _search(
    rows: Array, columns: Array, factors: Array, lanes: Array, places: Array, squares: Array
) -> None:
    """A run of centres stays in the cache while the rows go by."""
    for row in range(len(rows)):
        places[row], squares[row] = -1, np.inf
    for first in range(0, columns.shape[1], _RUN):
        for row in range(len(rows)):
            sums = load_run(columns, (0, first), _RUN)
            sums = where(sums == sums, load_run(lanes, 0, _RUN) * 0.0, np.nan)
            for feature in range(len(factors)):
                if not np.isnan(rows[row, feature]):
                    gaps = load_run(columns, (feature, first), _RUN) - rows[row, feature]
                    sums = add_square(sums, gaps * factors[feature])
            sums = where(sums == sums, where(sums > 1e308, 1e308, sums), np.inf)
            square = least(sums)
            lane = least(where(sums == square, load_run(lanes, 0, _RUN), _RUN))
            places[row] = first + int(lane) if square < squares[row] else places[row]
            squares[row] = min(square, squares[row])
    for row in range(len(rows)):
        present = 0
        for value in rows[row]:
            present += not np.isnan(value)
        places[row] = places[row] if present else -1
        squares[row] = squares[row] * len(factors) / present if places[row] >= 0 else np.nan
