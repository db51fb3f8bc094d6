"""A table of text, as CSV files and worksheets both are: its rows of data, and their cells."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from flink_isca.decode.columns import ABSENT, NUMBER, TEXT, Columns
from flink_isca.files.header import Header
from flink_isca.files.number_format import NumberFormat
from flink_isca.files.source import Batch, Source

_TOTAL = r"(?i)^\s*((grand |sub-?)?totals?|sum|summe|gesamt|totale?|合计|итого)\s*:?\s*$"


class Fault(NamedTuple):
    reason: str
    record: str | None = None  # as it was written, where the table's cells cannot hold it


class TableRows(NamedTuple):
    frame: pl.DataFrame  # text, or null for an empty cell, under the header's `labels`
    places: np.ndarray
    faults: dict[int, Fault]  # by place
    done: float
    typed: pl.DataFrame | None = None  # a workbook's numbers or dates, and null in other cells

    def without(self, rows: np.ndarray) -> "TableRows":
        if not len(rows):
            return self
        kept = np.delete(np.arange(len(self.frame)), rows)
        gone = set(self.places[rows].tolist())
        faults = {place: fault for place, fault in self.faults.items() if place not in gone}
        typed = None if self.typed is None else self.typed[kept]
        return TableRows(self.frame[kept], self.places[kept], faults, self.done, typed)


class TextTable(Source):
    header: Header
    separator = ","

    @abstractmethod
    def rows_below_header(self) -> Iterator[TableRows]: ...

    @cached_property
    def labels(self) -> list[str]:
        """A name for each column. Unlike `names`, these never repeat."""
        names = self.names
        return [
            f"{name} (column {place + 1})" if name in names[:place] else name
            for place, name in enumerate(names)
        ]

    def sample(self) -> Columns | None:
        if self._first is None:
            return None
        return TableColumns(
            self._first, self.labels, self._number_format, self.separator, guess=True
        )

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        for rows in self._data():
            columns = TableColumns(rows, names, self._number_format, self.separator, guess=False)
            yield Batch(columns, rows.places, rows.done)

    @cached_property
    def _first(self) -> TableRows | None:
        return next(self._data(), None)

    @cached_property
    def _number_format(self) -> NumberFormat:
        assert self._first is not None
        return NumberFormat(
            self._first.frame,
            lambda: (rows.frame for rows in self._data()),
            self.settings.decimal,
            semicolons=self.separator == ";",
        )

    def _data(self) -> Iterator[TableRows]:
        """Without empty rows, or the header again where files were joined."""
        if not self.names:
            return
        blank = [""] * len(self.names)
        cleaned = (
            rows.without(_rows_like(rows.frame, blank, self.header.cells))
            for rows in self.rows_below_header()
        )
        filled = (rows for rows in cleaned if len(rows.frame))
        for rows, following in itertools.pairwise(itertools.chain(filled, [None])):
            assert rows is not None
            if following is None and _ends_in_totals(rows.frame):
                rows.faults[int(rows.places[-1])] = Fault("the last row holds totals")
            yield rows


def _rows_like(frame: pl.DataFrame, *patterns: Sequence[str]) -> np.ndarray:
    found = []
    for cells in patterns:
        rows = np.arange(len(frame))
        for column, cell in zip(frame, cells, strict=True):
            if not len(rows):
                break
            text = column if len(rows) == len(column) else column.gather(rows)
            rows = rows[(text.str.strip_chars(" \t\xa0").fill_null("") == cell).to_numpy()]
        found.append(rows)
    return np.concatenate(found)


def _ends_in_totals(frame: pl.DataFrame) -> bool:
    """A label that other rows have too is data."""
    labels = next((column for column in frame if column[-1]), frame.to_series())
    return labels.str.contains(_TOTAL).arg_true().to_list() == [len(frame) - 1]


class TableColumns(Columns):
    def __init__(
        self,
        rows: TableRows,
        fields: Sequence[str],
        number_format: NumberFormat,
        separator: str,
        guess: bool,
    ) -> None:
        self._rows, self.fields, self._separator = rows, fields, separator
        self.kinds = np.full((len(rows.frame), len(fields)), ABSENT, np.uint8, order="F")
        self.plain_numbers = np.full(self.kinds.shape, np.nan, order="F")
        for field, name in enumerate(fields):
            if (column := rows.frame.get_column(name, default=None)) is not None:
                numbers = self._read(field, column, number_format, guess)
                self.plain_numbers[:, field] = numbers.to_numpy()
                self.kinds[:, field] = ~np.isnan(self.plain_numbers[:, field]) * np.uint8(NUMBER)
                if numbers.has_nulls():
                    self.kinds[numbers.is_null().to_numpy(), field] = TEXT
        faulty = rows.places.searchsorted(list(rows.faults)).tolist()
        self.unreadable = {
            row: fault.reason for row, fault in zip(faulty, rows.faults.values(), strict=True)
        }
        self.kinds[faulty], self.plain_numbers[faulty] = ABSENT, np.nan

    def _read(self, field: int, text: pl.Series, form: NumberFormat, guess: bool) -> pl.Series:
        if self._rows.typed is None:
            return form.read(text, guess)
        typed = self._rows.typed[text.name]
        if self.is_date(field):
            seconds = pl.Series(typed.dt.epoch("us").to_numpy() / 1e6)
            return seconds.set(typed.is_null() & text.is_not_null(), None)
        return typed.fill_null(form.read(text.set(typed.is_not_null(), None), guess))

    def is_date(self, field: int) -> bool:
        typed = self._rows.typed
        return typed is not None and typed.schema.get(self.fields[field]) == pl.Datetime

    @cached_property
    def _has_text(self) -> np.ndarray:
        """What the table's own number format could not read is no number."""
        return np.zeros(len(self.fields), bool)

    def text(self, field: int) -> pl.Series:
        column = self._rows.frame.get_column(self.fields[field], default=None)
        if column is None:
            return pl.repeat(None, len(self), dtype=pl.String, eager=True)
        text = column.str.strip_chars()
        return text.str.normalize("NFC") if text.str.contains(r"[^\x00-\x7f]").any() else text

    def record(self, row: int) -> bytes:
        fault = self._rows.faults.get(int(self._rows.places[row]))
        if fault and fault.record:
            return fault.record.encode()
        cells = (self._quoted(cell or "") for cell in self._rows.frame.row(row))
        return self._separator.join(cells).encode()

    def _quoted(self, cell: str) -> str:
        is_plain = not any(special in cell for special in ('"', "\n", self._separator))
        return cell if is_plain else '"{}"'.format(cell.replace('"', '""'))
