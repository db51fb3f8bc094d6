"""The wanted fields of a batch of records, before any meaning is given to them.

JSON records and table rows both become `Columns`, so that one decoder serves every input.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from flink_isca.decode.json_scan import ABSENT, NESTED, NUMBER, TEXT

__all__ = ["ABSENT", "NESTED", "NUMBER", "TEXT", "Columns", "FrameColumns"]


class Columns(ABC):
    fields: Sequence[str]
    kinds: np.ndarray  # (records, fields): ABSENT, NUMBER, TEXT or NESTED
    plain_numbers: np.ndarray  # (records, fields): NaN where the kind is not NUMBER
    unreadable: dict[int, str]  # the records that have no columns, and why

    def __len__(self) -> int:
        return len(self.kinds)

    @abstractmethod
    def text(self, field: int) -> pl.Series:
        """A field as it was written, with null where it is absent or nested."""

    @abstractmethod
    def record(self, row: int) -> bytes:
        """A record as it came."""

    def is_date(self, field: int) -> bool:
        """Whether the field's numbers are dates in epoch seconds, whatever unit was set."""
        return False

    @cached_property
    def _has_text(self) -> np.ndarray:
        return (self.kinds == TEXT).any(axis=0)

    def numbers(self, field: int) -> np.ndarray:
        """A field as numbers, reading those in text. NaN where it is absent or no number."""
        plain = self.plain_numbers[:, field]
        if not self._has_text[field]:
            return plain
        return np.where(self.kinds[:, field] == TEXT, _read_numbers(self.text(field)), plain)

    def matrix(self, fields: list[int]) -> np.ndarray:
        """`numbers` of several fields."""
        leading = fields == list(range(len(fields)))  # as a rule, and then nothing is copied
        matrix = self.plain_numbers[:, slice(len(fields)) if leading else fields]
        for column in np.flatnonzero(self._has_text[fields]):
            matrix[:, column] = self.numbers(fields[column])
        return matrix


def _read_numbers(text: pl.Series) -> np.ndarray:
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count():
        rest = (numbers.is_null() & text.is_not_null()).arg_true()
        words = text.gather(rest).str.strip_chars().str.to_lowercase()
        words = words.replace({"true": "1", "false": "0"})
        numbers.scatter(rest, words.cast(pl.Float64, strict=False))
    return numbers.to_numpy()


class FrameColumns(Columns):
    """Columns from typed columns. A field with no column is absent; a date is epoch seconds."""

    def __init__(self, frame: pl.DataFrame, fields: Sequence[str]) -> None:
        self._frame, self.fields, self.unreadable = frame, fields, {}
        self.kinds = np.zeros((len(frame), len(fields)), np.uint8, order="F")
        self.plain_numbers = np.empty(self.kinds.shape, order="F")
        for field in range(len(fields)):
            column = self._column(field)
            if self.is_date(field):
                column = pl.Series(column.dt.epoch("us").to_numpy() / 1e6)
            elif column.dtype == pl.Duration:
                column = column.dt.total_seconds(fractional=True)
            if column.dtype.is_numeric() or column.dtype == pl.Boolean:
                self.plain_numbers[:, field] = column.cast(pl.Float64).to_numpy()
                self.kinds[:, field] = ~np.isnan(self.plain_numbers[:, field])
            else:
                self.plain_numbers[:, field] = np.nan
                kind = NESTED if _is_opaque(column) else TEXT
                self.kinds[:, field] = column.is_not_null().to_numpy() * kind

    def text(self, field: int) -> pl.Series:
        column = self._column(field)
        if _is_opaque(column):
            column = pl.repeat(None, len(column), eager=True)
        elif column.dtype == pl.Duration:
            column = column.dt.to_string()
        elif column.dtype.is_float():
            # Tables turn whole numbers into floats as soon as one is missing.
            return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        return column.cast(pl.String)

    def record(self, row: int) -> bytes:
        shown = self._frame[row].drop(pl.selectors.binary())
        return shown.write_ndjson().rstrip().encode()

    def is_date(self, field: int) -> bool:
        return self._column(field).dtype in (pl.Date, pl.Datetime)

    def _column(self, field: int) -> pl.Series:
        column = self._frame.get_column(self.fields[field], default=None)
        return pl.repeat(None, len(self._frame), eager=True) if column is None else column


def _is_opaque(column: pl.Series) -> bool:
    return column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object)
