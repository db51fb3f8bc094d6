"""CSV and TSV."""

import codecs
import contextlib
import csv
import io
import itertools
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv

from flink_isca.errors import InputError
from flink_isca.files.header import HEAD_ROWS, find_header
from flink_isca.files.settings import FileSettings
from flink_isca.files.source import Text, wrong_encoding
from flink_isca.files.table import Fault, Rows, TextTable

_BLOCK_BYTES = 2 << 20  # and so the longest row
_HEAD_BYTES = 1 << 20
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 60, 16 << 10
_SEPARATORS = [",", ";", "\t", "|"]


class Delimited(TextTable):
    def __init__(self, path: Path, settings: FileSettings) -> None:
        super().__init__(path, settings)
        start = Text(path, settings).stream.read(_HEAD_BYTES)
        head = codecs.getincrementaldecoder("utf-8-sig")().decode(start)
        lines = io.StringIO(head, newline="").readlines()
        if len(start) == _HEAD_BYTES:
            lines.pop()  # cut short
        self.separator = settings.separator or _sniff(lines)
        rows = list(itertools.islice(self._split(lines), HEAD_ROWS))
        self.header = find_header(rows, settings.header_row)
        self.names = self.header.names

    def rows_below_header(self) -> Iterator[Rows]:
        breaks_so_far = 0
        for rows in self._numbered_rows():
            # A place is a line, so the line breaks inside quoted cells count too.
            breaks = self._line_breaks(rows, breaks_so_far)
            lines = rows.places + breaks_so_far + np.cumsum(breaks) - breaks
            breaks_so_far += int(breaks.sum())
            faults = {
                int(lines[rows.places.searchsorted(number)]): fault
                for number, fault in rows.faults.items()
                if number > self.header.row
            }
            above = np.flatnonzero(rows.places <= self.header.row)
            yield Rows(rows.frame, lines, faults, rows.done).without(above)

    def _numbered_rows(self) -> Iterator[Rows]:
        """Arrow sets aside the rows that have another width, and here they rejoin the others."""
        uneven: deque[arrow_csv.InvalidRow] = deque()

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            uneven.append(row)
            return "skip"

        number = 1
        for frame, done in self._frames(set_aside):
            own: list[arrow_csv.InvalidRow] = []
            while uneven and uneven[0].number <= number + len(frame) + len(own):
                own.append(uneven.popleft())
            places = np.arange(number, number := number + len(frame) + len(own))
            rows = Rows(frame, places, {}, done)
            yield self._rejoined(rows, own) if own else rows

    def _frames(self, set_aside: object) -> Iterator[tuple[pl.DataFrame, float]]:
        options = (
            arrow_csv.ReadOptions(
                use_threads=False, block_size=_BLOCK_BYTES, column_names=self.labels
            ),
            arrow_csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(self.labels, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        try:
            text = Text(self._in_utf_8, FileSettings())
            with _no_decoding_trace():
                batches = arrow_csv.open_csv(text.stream, *options)
            while True:
                with _no_decoding_trace():
                    if (batch := next(batches, None)) is None:
                        break
                yield pl.DataFrame(batch), text.done
        except pa.ArrowInvalid as error:
            if "UTF8" in str(error) or "columns, got" in str(error):
                raise wrong_encoding(self.settings) from None
            if "straddl" in str(error):
                raise InputError(
                    f"A row is longer than {_BLOCK_BYTES >> 20} MiB. Is a quote never closed?"
                ) from None
            raise
        yield pl.DataFrame(schema=dict.fromkeys(self.labels, pl.String)), 1.0

    @cached_property
    def _in_utf_8(self) -> Path:
        """Arrow reads ahead on its own threads, where a Python codec can abort the exit."""
        if codecs.lookup(self.settings.encoding).name == "utf-8":
            return self.path
        self._scratch = tempfile.TemporaryDirectory(prefix="flink-isca-")
        with (copy := Path(self._scratch.name, "utf-8")).open("wb") as file:
            shutil.copyfileobj(Text(self.path, self.settings).stream, file)
        return copy

    def _rejoined(self, rows: Rows, uneven: list[arrow_csv.InvalidRow]) -> Rows:
        """A row may lack or add empty cells at its end, if they are under no name."""
        width = len(self.labels)
        named = max((n for n, cell in enumerate(self.header.cells, 1) if cell), default=width)
        mended, faults = [], {}
        for row in uneven:
            cells = next(self._split([row.text]), [])
            if "".join(cells).strip() and (len(cells) < named or "".join(cells[width:]).strip()):
                reason = f"the row has {len(cells)} cells, and the table has {named} columns"
                faults[row.number], cells = Fault(reason, row.text), [row.text]
            mended.append((cells + [""] * width)[:width])
        numbers = np.array([row.number for row in uneven])
        order = np.argsort(np.concatenate([np.setdiff1d(rows.places, numbers, True), numbers]))
        frame = rows.frame.vstack(pl.DataFrame(mended, rows.frame.schema, orient="row"))
        return rows._replace(frame=frame[order], faults=faults)

    def _line_breaks(self, rows: Rows, breaks_so_far: int) -> np.ndarray:
        """A cell that has swallowed whole rows stops the reading, or they would be lost."""
        breaks = np.zeros(len(rows.frame), np.int64)
        for column in rows.frame:
            if not column.str.contains("\n", literal=True).any():
                continue
            own = column.str.count_matches("\n", literal=True).fill_null(0).to_numpy()
            breaks += own
            for row in np.flatnonzero(own).tolist():
                lines = column[row].splitlines()[1:]
                counts = {line.count(self.separator) for line in lines}
                if counts == {len(self.labels) - 1} and len(self.labels) * len(lines) > 4:
                    line = rows.places[row] + breaks_so_far + breaks[:row].sum()
                    raise InputError(f"A quote that opens in line {line} is not closed there.")
        return breaks

    def _split(self, lines: list[str]) -> Iterator[list[str]]:
        csv.field_size_limit(max(csv.field_size_limit(), 2 * _BLOCK_BYTES))
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=self.separator != " ")


@contextlib.contextmanager
def _no_decoding_trace() -> Iterator[None]:
    """Arrow cannot set aside an uneven row that is not UTF-8. It prints a trace, and then fails."""
    usual = sys.unraisablehook
    sys.unraisablehook = lambda fault: fault.exc_type is UnicodeDecodeError or usual(fault)
    try:
        yield
    finally:
        sys.unraisablehook = usual


def _sniff(lines: list[str]) -> str:
    sample = "\n".join(line.rstrip("\r\n") for line in lines[:_SNIFFED_LINES])
    sample = sample[:_SNIFFED_CHARACTERS].replace("\0", "")
    commonest = max(_SEPARATORS, key=sample.count)
    if sum(separator in sample for separator in _SEPARATORS) < 2:
        return commonest

    import clevercsv  # it takes longer to import than a small file takes to read

    dialect = clevercsv.Sniffer().sniff(sample, _SEPARATORS)
    return (dialect and dialect.delimiter) or commonest
