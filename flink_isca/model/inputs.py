"""Turn what people pass to the library into checked arrays."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.errors import InputError, InputTypeError
from flink_isca.limits import LATEST_TIME, LONGEST_ID


def column_names(table: Any) -> list[str] | None:
    """The names of a data frame's columns, if they are text."""
    columns = getattr(table, "column_names", None) or getattr(table, "columns", None)
    if columns is None or not all(isinstance(name, str) for name in columns):
        return None
    return list(columns)


def as_rows(table: Any, features: Sequence[str] | None, by_name: bool) -> Array:
    """float64 rows. A data frame's columns are put in the order of `features`."""
    if type(table) is not np.ndarray or table.dtype != np.float64:
        names = column_names(table)
        table = _as_floats(table, names)
        if by_name and features and names and names != list(features):
            if sorted(names) != sorted(features):
                raise InputError(f"Expected the columns {list(features)}, got {names}")
            table = table[:, [names.index(feature) for feature in features]]
    if table.ndim == 2 and not table.shape[1]:
        raise InputError(
            f"X has 0 feature(s) (shape={table.shape}) while a minimum of 1 is required."
        )
    if table.ndim != 2:
        raise InputError(
            f"Expected X with a row for each event and a column for each feature, got shape "
            f"{table.shape}. Reshape your data: one event is X.reshape(1, -1), and one feature "
            "X.reshape(-1, 1)."
        )
    if features and table.shape[1] != len(features):
        raise InputError(f"Expected X with {len(features)} features, got {table.shape[1]}")
    return table


def _as_floats(table: Any, names: list[str] | None) -> Array:
    if hasattr(table, "toarray"):
        raise InputError("Expected a dense X, got a sparse one. Pass X.toarray().")
    if names is None:
        return as_numbers(table, "X")
    return np.column_stack([as_numbers(table[name], f"column {name!r}") for name in names])


def as_numbers(given: Any, what: str) -> Array:
    try:
        if hasattr(given, "filled"):
            return given.astype(np.float64).filled(np.nan)
        array = np.asarray(given)
        if array.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        if array.dtype.kind in "mM":
            raise TypeError(f"its type is {array.dtype}")
        if array.dtype == object and hasattr(given, "isna"):
            array = np.where(given.isna(), np.nan, array)
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        kind = InputTypeError if isinstance(error, TypeError) else InputError
        raise kind(f"Expected numbers in {what}: {error}") from None


def _per_row(array: Array, count: int, what: str) -> Array:
    if array.ndim == 0:
        return np.full(count, array)
    if array.shape != (count,):
        raise InputError(f"Expected {what} for each of the {count} rows, got shape {array.shape}")
    return array


def _require_range(array: Array, low: float, high: float, expected: str) -> Array:
    extremes = array.tolist() if len(array) < 8 else (array.min(), array.max())
    for value in extremes:
        if not low <= value <= high:
            raise InputError(f"Expected {expected}, got {value}")
    return array


def as_times(given: Any, count: int) -> Array:
    """Epoch seconds, from seconds, datetimes or text. One with no time zone is taken as UTC."""
    if getattr(getattr(given, "dtype", None), "tz", None):
        given = np.asarray(given, "datetime64[ns]")
    array = np.asarray(given)
    if array.dtype.kind == "M":
        array = np.asarray((array - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    elif array.size and isinstance(array.flat[0], str):
        array = _parsed(array)
    elif array.dtype == object:
        array = np.reshape([_seconds(time) for time in array.flat], array.shape)
    return _require_range(
        _per_row(as_numbers(array, "timestamps"), count, "a timestamp"),
        -LATEST_TIME,
        LATEST_TIME,  # Milliseconds since 1970 are beyond it from 1978 on.
        "timestamps as datetimes or seconds (divide milliseconds by 1000)",
    )


def _parsed(texts: Array) -> Array:
    import polars as pl  # Numbers should not wait for it.

    from flink_isca.decode.times import parse_times

    return parse_times(pl.Series(texts.astype(str).ravel())).reshape(texts.shape)


def _seconds(time: Any) -> Any:
    if not isinstance(time, datetime):
        return time
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() if time == time else np.nan


def as_weights(given: Any, count: int) -> Array:
    array = _per_row(as_numbers(given, "sample_weight"), count, "a sample_weight")
    return _require_range(array, 0.0, 1e30, "each sample_weight to be from 0 to 1e30")


def as_ids(given: Any, count: int) -> Array:
    array = _per_row(np.asarray(given), count, "an id")
    if array.dtype.kind != "S":
        array = np.array([str(text).encode(errors="replace") for text in array.tolist()], "S")
    if array.itemsize > LONGEST_ID:
        raise InputError(f"Expected ids of at most {LONGEST_ID} bytes, got {array.itemsize}")
    return array
