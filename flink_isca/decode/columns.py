"""The wanted fields of a batch of records, before any meaning is given to them.

JSON records and table rows both become `Columns`, so that one decoder serves every input.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from flink_isca.decode.json_scan import ABSENT, NESTED, NUMBER, TEXT
from flink_isca.decode.numbers import read_lists, read_numbers, with_whole_numbers

__all__ = ["ABSENT", "NESTED", "NUMBER", "TEXT", "Columns", "FrameColumns", "leaf_names"]

_LISTS = pl.List(pl.Float64)
# "NA" and "None" are not among the missing: they may well be a region and a plan.
_CATEGORIES = dict.fromkeys(("", "NaN", "nan", "null", "NULL", "\\N", "<NA>", "#N/A")) | {
    spelling: flag for flag in ("true", "false") for spelling in (flag.title(), flag.upper())
}


class Columns(ABC):
    fields: Sequence[str]
    kinds: np.ndarray  # (records, fields): ABSENT, NUMBER, TEXT or NESTED
    plain_numbers: np.ndarray  # (records, fields): NaN where the kind is not NUMBER
    unreadable: dict[int, str]  # the records that have no fields, and why

    def __len__(self) -> int:
        return len(self.kinds)

    @abstractmethod
    def text(self, field: int) -> pl.Series:
        """A field as it was written, with null where it is absent or nested."""

    @abstractmethod
    def record(self, row: int) -> bytes:
        """A record as it came."""

    def arrow_text(self, field: int) -> pa.Array:
        """`text`, for work that Arrow does."""
        return self.text(field).to_arrow()

    def records(self, rows: list[int]) -> list[bytes]:
        return list(map(self.record, rows))

    def lists(self, field: int) -> pl.Series:
        """A field as lists of numbers, with null where it is no array."""
        return read_lists(self.text(field))

    def categories(self, field: int) -> pl.Series:
        """A field as text with one spelling for each value, and null where it is missing."""
        return with_whole_numbers(self.text(field)).replace(_CATEGORIES)

    def is_date(self, field: int) -> bool:
        """Whether the field's numbers are dates in epoch seconds, whatever unit was set."""
        return False

    @cached_property
    def _has_text(self) -> np.ndarray:
        """For each field, whether it has text that may still be a number."""
        return (self.kinds == TEXT).any(axis=0)

    def numbers(self, field: int) -> np.ndarray:
        """A field as numbers, reading those in text. NaN where it is missing or no number."""
        plain = self.plain_numbers[:, field]
        if not self._has_text[field]:
            return plain
        spelled = read_numbers(self.text(field)).to_numpy()
        return np.where(self.kinds[:, field] == TEXT, spelled, plain)

    def has_value(self, field: int) -> np.ndarray:
        """Where a field is neither absent nor text that stands for no value, such as "NaN"."""
        present = self.kinds[:, field] != ABSENT
        if self._has_text[field]:
            present &= ~read_numbers(self.text(field)).is_nan().fill_null(False).to_numpy()
        return present

    def matrix(self, fields: list[int]) -> np.ndarray:
        """`numbers` of several fields."""
        leading = fields == list(range(len(fields)))  # as a rule, and then nothing is copied
        matrix = self.plain_numbers[:, slice(len(fields)) if leading else fields]
        for column in np.flatnonzero(self._has_text[fields]):
            matrix[:, column] = self.numbers(fields[column])
        return matrix


class FrameColumns(Columns):
    """Typed columns. A field with no column is absent, and a date is epoch seconds.

    As in JSON, a struct's fields and a list's items have dotted names.
    """

    def __init__(self, frame: pl.DataFrame, fields: Sequence[str]) -> None:
        self._frame, self.fields, self.unreadable = frame, fields, {}
        self._columns = [_column(frame, name) for name in fields]
        self.kinds = np.zeros((len(frame), len(fields)), np.uint8, order="F")
        self.plain_numbers = np.empty(self.kinds.shape, order="F")
        for field, column in enumerate(self._columns):
            if self.is_date(field):
                column = pl.Series(column.dt.epoch("us").to_numpy() / 1e6)
            elif column.dtype == pl.Duration:
                column = column.dt.total_seconds(fractional=True)
            if _is_number(column.dtype):
                self.plain_numbers[:, field] = column.cast(pl.Float64).to_numpy()
                self.kinds[:, field] = ~np.isnan(self.plain_numbers[:, field])
            else:
                self.plain_numbers[:, field] = np.nan
                kind = NESTED if _is_opaque(column) else TEXT
                self.kinds[:, field] = column.is_not_null().to_numpy() * kind

    def text(self, field: int) -> pl.Series:
        column = self._columns[field]
        if _is_opaque(column):
            column = pl.repeat(None, len(column), eager=True)
        elif column.dtype == pl.Duration:
            column = column.dt.to_string()
        elif column.dtype.is_float():
            # Tables turn whole numbers into floats as soon as one is missing.
            return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        return column.cast(pl.String)

    def lists(self, field: int) -> pl.Series:
        column = self._columns[field]
        if isinstance(column.dtype, pl.List | pl.Array) and _is_number(column.dtype.inner):
            return column.cast(_LISTS)
        return super().lists(field)

    def record(self, row: int) -> bytes:
        return self._shown.slice(row, 1).write_ndjson().rstrip().encode()

    @cached_property
    def _shown(self) -> pl.DataFrame:
        return pl.DataFrame([column for column in self._frame if not _holds_bytes(column.dtype)])

    def is_date(self, field: int) -> bool:
        return self._columns[field].dtype in (pl.Date, pl.Datetime)


def leaf_names(schema: Mapping[str, Any]) -> list[str]:
    """The dotted name of each field of a frame. A list is one field."""
    names = []
    for name, kind in schema.items():
        inner = leaf_names(kind.to_schema()) if isinstance(kind, pl.Struct) else None
        names += [name] if inner is None else [f"{name}.{leaf}" for leaf in inner]
    return names


def _column(frame: pl.DataFrame, name: str) -> pl.Series:
    if (column := frame.get_column(name, default=None)) is not None:
        return column
    found = (_within(frame[top], name) for top in frame.columns if name.startswith(f"{top}."))
    column = next((column for column in found if column is not None), None)
    return pl.repeat(None, len(frame), eager=True) if column is None else column


def _within(column: pl.Series, name: str) -> pl.Series | None:
    """The part of a column that a dotted name means, which begins with the column's own."""
    if name == column.name:
        return column
    rest = name.removeprefix(f"{column.name}.")
    if column.dtype == pl.Struct:
        steps = [step for step in column.struct.fields if f"{rest}.".startswith(f"{step}.")]
        parts = [column.struct.unnest()[step].alias(f"{column.name}.{step}") for step in steps]
        found = (_within(part, name) for part in parts)
        return next((part for part in found if part is not None), None)
    step = rest.partition(".")[0]
    if column.dtype not in (pl.List, pl.Array) or not (step.isdecimal() and len(step) < 9):
        return None
    items = column.list if column.dtype == pl.List else column.arr
    return _within(items.get(int(step), null_on_oob=True).alias(f"{column.name}.{step}"), name)


def _holds_bytes(kind: Any) -> bool:
    """JSON has no way to show them."""
    if isinstance(kind, pl.Struct):
        return any(map(_holds_bytes, kind.to_schema().values()))
    return _holds_bytes(kind.inner) if isinstance(kind, pl.List | pl.Array) else kind == pl.Binary


def _is_number(kind: Any) -> bool:
    return kind.is_numeric() or kind == pl.Boolean


def _is_opaque(column: pl.Series) -> bool:
    return column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object)
