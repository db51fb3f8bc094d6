"""Series of any lengths, and with gaps, as the rows of one matrix."""

from typing import Any

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.errors import InputError
from flink_isca.limits import LARGEST_VALUE
from flink_isca.model.inputs import as_numbers, as_rows, column_names

MOST_POINTS = 2000  # the cost of warping grows with the square
_FLAT = 1e-12  # of a series' level: a spread below this is rounding


def each_series(given: Any) -> list[Array]:
    """The rows of an array or a data frame, or the items of a list, without trailing NaN."""
    if hasattr(given, "columns"):
        given = as_rows(given, None, by_name=False) if column_names(given) else given.to_numpy()
    if not np.iterable(given):
        raise InputError(f"Expected a table or a list of series, got {type(given).__name__}")
    series = []
    for number, item in enumerate(given):
        values = as_numbers(item, f"series {number}")
        if values.ndim == 0 or values.size != len(values):
            raise InputError(
                f"Expected series {number} as a flat list of numbers, got shape {values.shape}. "
                "To cut one long series into many, pass a table and a `window`."
            )
        known = np.flatnonzero(~np.isnan(values))
        values = values.ravel()[: known[-1] + 1] if len(known) > 1 else np.empty(0)
        if (wild := np.abs(values) > LARGEST_VALUE).any():
            raise InputError(f"Expected finite values in series {number}, got {values[wild][0]}")
        series.append(values)
    return series


def as_matrix(series: list[Array], normalize: bool) -> Array:
    """Each series is stretched to the median length, with straight lines across its gaps."""
    length = int(np.median([len(values) for values in series]))
    check_length(length)
    matrix, places = np.empty((len(series), length)), np.linspace(0, 1, length)
    for row, values in zip(matrix, series, strict=True):
        known = np.flatnonzero(~np.isnan(values))
        row[:] = np.interp(places, known / (len(values) - 1), values[known])
    if normalize:
        levels = matrix.mean(axis=1, keepdims=True)
        matrix -= levels
        spreads = matrix.std(axis=1, keepdims=True)
        matrix /= np.where(spreads > _FLAT * np.abs(levels), spreads, np.inf)
    return matrix


def check_length(points: int) -> None:
    if points > MOST_POINTS:
        raise InputError(
            f"Expected series of at most {MOST_POINTS:,} points, got {points:,}. Use a shorter "
            "window or a longer step, or average neighbouring points first."
        )
