"""A data frame or an array from the library's caller, as events: numbers, categories and arrays."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.declare import by_identity
from flink_isca.decode.words import encode_words
from flink_isca.errors import InputError
from flink_isca.fields import Field, Kind
from flink_isca.model.inputs import as_numbers, as_rows, column_names

MOST_SPARSE_COLUMNS = 16_384  # Clusters are dense, and at this width 200 of them take 400 MB.
_DENSE_VALUES = 1 << 21  # of a sparse matrix at a time


@dataclass(slots=True)
class EventTable:
    fields: tuple[Field, ...]
    values: Any  # float64, dense or sparse, with a code for each category
    texts: dict[float, str]

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        """The values as dense rows, in order."""
        if isinstance(self.values, np.ndarray):
            yield slice(None), self.values
            return
        step = _DENSE_VALUES // self.values.shape[1]
        for start in range(0, max(len(self), 1), step):
            yield (rows := slice(start, start + step)), self.values[rows].toarray()


@functools.lru_cache(maxsize=64)
def unnamed(count: int) -> tuple[Field, ...]:
    return tuple(Field(f"x{column}", "number") for column in range(count))


def read_table(table: Any, fields: tuple[Field, ...] | None = None) -> EventTable:
    """With `fields` the table must have just those, and without, its columns' types decide."""
    names = None if type(table) is np.ndarray else column_names(table)
    if not names:
        return _read_matrix(table, fields)
    if fields is not None:
        wanted = [field.name for field in fields]
        if fields == unnamed(len(fields)):
            _check_width(len(names), len(fields))
        elif sorted(names) == sorted(wanted):
            names = wanted
        else:
            raise InputError(f"Expected the columns {wanted}, got {names}")
    read = [
        _read_column(table[name], name, fields[place] if fields else None)
        for place, name in enumerate(names)
    ]
    texts = {code: text for column in read for code, text in column.texts.items()}
    values = np.column_stack([column.values for column in read])
    return EventTable(fields or tuple(column.fields[0] for column in read), values, texts)


def _read_matrix(table: Any, fields: tuple[Field, ...] | None) -> EventTable:
    if hasattr(table, "tocsr") and table.ndim == 2:
        if table.shape[1] > MOST_SPARSE_COLUMNS:
            raise InputError(
                f"Expected a sparse X of at most {MOST_SPARSE_COLUMNS:,} columns, got "
                f"{table.shape[1]:,}. Reduce it first, as with TruncatedSVD."
            )
        as_rows(table.tocsr()[:1].toarray(), None, by_name=False)
        values = table.tocsr().astype(np.float64, copy=False)
    else:
        values = as_rows(table, None, by_name=False)
    if fields is None:
        return EventTable(unnamed(values.shape[1]), values, {})
    _check_width(values.shape[1], _matrix_width(fields))
    return EventTable(fields, values, {})


@by_identity
def _matrix_width(fields: tuple[Field, ...]) -> int:
    """The columns of an array of these fields. An array cannot hold a category."""
    if categories := [field.name for field in fields if field.kind == "category"]:
        raise InputError(f"Expected a data frame with the categories {categories}, got an array")
    return sum(field.length for field in fields)


def _check_width(given: int, expected: int) -> None:
    if given != expected:  # in the words that scikit-learn's tools look for
        raise InputError(
            f"X has {given} features, but ISCA is expecting {expected} features as input."
        )


def _read_column(column: Any, name: str, known: Field | None) -> EventTable:
    kind = known.kind if known else _kind_of(column)
    if kind == "array":
        values = _read_arrays(column, name, known.length if known else None)
        return EventTable((Field(name, kind, values.shape[1]),), values, {})
    if kind == "category":
        codes, texts = encode_words(_columns_of(column).categories(0).to_arrow())
        return EventTable((Field(name, kind),), codes, texts)
    return EventTable((Field(name, kind),), as_numbers(column, f"column {name!r}"), {})


def _kind_of(column: Any) -> Kind:
    """Text is a category, unless most of it is numbers: then the rest is a fault, and is named."""
    declared = str(getattr(column, "dtype", None) or column.type).lower()
    if declared.startswith(("categor", "enum", "dictionary")):
        return "category"
    values = np.asarray(column)
    if values.ndim == 2:
        return "array"
    if values.dtype.kind not in "OUST":
        return "flag" if values.dtype == bool else "number"
    first = next((value for value in values if np.ndim(value) or isinstance(value, str)), None)
    if first is None:
        return "flag" if declared.startswith("bool") else "number"
    if np.ndim(first):
        return "array"
    columns = _columns_of(column)
    is_number = ~np.isnan(columns.numbers(0))
    return "number" if 2 * is_number.sum() > columns.has_value(0).sum() else "category"


def _columns_of(column: Any) -> Any:
    """The job's own reader, so that a value is spelled alike here and there."""
    import polars as pl  # An array of numbers should not wait for it.

    from flink_isca.decode.columns import FrameColumns

    if hasattr(column, "isna"):
        column = column.astype("string")
    return FrameColumns(pl.DataFrame({"column": pl.Series(column)}), ["column"])


def _read_arrays(column: Any, name: str, length: int | None) -> Array:
    items = np.asarray(column)
    given = [row for row, item in enumerate(items) if np.ndim(item) and len(item)]
    lengths = {len(items[row]) for row in given} | ({length} if length else set())
    if len(lengths) != 1:
        raise InputError(
            f"Expected arrays of one length in column {name!r}, got the lengths {sorted(lengths)}"
        )
    values = np.full((len(items), *lengths), np.nan)
    if given:
        values[given] = as_numbers([items[row] for row in given], f"column {name!r}")
    return values
