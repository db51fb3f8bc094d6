"""CSV and TSV, as Arrow reads them."""

import collections
import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import csv

from flink_isca.errors import InputError
from flink_isca.files.header import HEAD_ROWS, find_header
from flink_isca.files.settings import FileSettings
from flink_isca.files.source import Text
from flink_isca.files.table import Fault, TableRows, TextTable

_BLOCK_CHARACTERS = 2 << 20  # and so the longest row
_HEAD_CHARACTERS = 1 << 20
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 60, 16 << 10
_SEPARATORS = [",", ";", "\t", "|"]


class Delimited(TextTable):
    def __init__(self, path: Path, settings: FileSettings) -> None:
        super().__init__(path, settings)
        head = _decoded(Text(path, settings)).read(_HEAD_CHARACTERS)
        if len(head) == _HEAD_CHARACTERS:
            head = head[: head.rfind("\n") + 1]
        lines = head.split("\n", 10 * HEAD_ROWS)[: 10 * HEAD_ROWS]
        self.separator = settings.separator or _sniff(lines)
        rows = self._split(self._tidy("\n".join(lines)))[:HEAD_ROWS]
        # R quotes the name of each row, and no number.
        as_in_r = rf'"[^"]*".*{re.escape(self.separator)}[^"]|$'
        first_is_quoted = all(re.match(as_in_r, line) for line in lines[1:HEAD_ROWS])
        self.header = find_header(rows, settings.header_row, first_is_quoted)
        self.names = self.header.names

    def rows_below_header(self) -> Iterator[TableRows]:
        text = Text(self.path, self.settings)
        stream, rest, line, above = _decoded(text), "", 1, self.header.row
        is_last = False
        while not is_last:
            characters = stream.read(_BLOCK_CHARACTERS)
            is_last = len(characters) < _BLOCK_CHARACTERS
            block = self._tidy(rest + characters).encode()
            if not block:
                return
            rows = self._rows(block, line, text.done)
            dropped = list(range(min(above, len(rows.frame) - (not is_last))))
            above -= len(dropped)
            if not is_last:
                # The last row may go on in the next block, so it is read again there.
                dropped.append(len(rows.frame) - 1)
                rest, line = _from_line(block, rows.places[-1] - line), rows.places[-1]
                if len(rest) > _BLOCK_CHARACTERS:
                    raise InputError(
                        f"The row in line {line} is longer than {_BLOCK_CHARACTERS >> 20} MiB. "
                        "Is a quote never closed?"
                    )
            yield rows.without(np.array(dropped))

    def _rows(self, block: bytes, first_line: int, done: float) -> TableRows:
        """A place is a line, so the line breaks inside quoted cells count too."""
        frame, uneven = self._parse(block, self.labels)
        breaks = self._line_breaks(frame, b'"' in block)
        faults: dict[int, Fault] = {}
        swallowed = self._swallowed_rows(frame, breaks)
        if uneven:
            mended, faults = self._mended(uneven)
            own = np.array([row.number - 1 for row in uneven])
            even = np.delete(np.arange(len(frame) + len(own)), own)
            order = np.argsort(np.concatenate([even, own]))
            frame = frame.vstack(mended)[order]
            breaks = np.concatenate([breaks, [row.text.count("\n") for row in uneven]])[order]
            swallowed = [*even[swallowed], *own[[self._holds_rows(row.text) for row in uneven]]]
        lines = first_line + np.arange(len(frame)) + np.cumsum(breaks) - breaks
        if swallowed:
            line = lines[min(swallowed)]
            raise InputError(f"A quote that opens in line {line} is not closed there.")
        return TableRows(
            frame, lines, {int(lines[row]): fault for row, fault in faults.items()}, done
        )

    def _mended(self, uneven: list[csv.InvalidRow]) -> tuple[pl.DataFrame, dict[int, Fault]]:
        """A row may lack or add empty cells at its end, if they are under no name."""
        width = len(self.labels)
        named = max((n for n, cell in enumerate(self.header.cells, 1) if cell), default=width)
        mended, faults = [], {}
        for row, cells in zip(uneven, self._cells(uneven), strict=True):
            if "".join(cells).strip() and (len(cells) < named or "".join(cells[width:]).strip()):
                reason = f"the row has {len(cells)} cells, and the table has {named} columns"
                faults[row.number - 1], cells = Fault(reason, row.text), [row.text]
            mended.append((cells + [""] * width)[:width])
        return pl.DataFrame(mended, dict.fromkeys(self.labels, pl.String), orient="row"), faults

    def _line_breaks(self, frame: pl.DataFrame, has_quotes: bool) -> np.ndarray:
        breaks = np.zeros(len(frame), np.int64)
        for column in frame if has_quotes else ():
            if column.str.contains("\n", literal=True).any():
                breaks += column.str.count_matches("\n", literal=True).fill_null(0).to_numpy()
        return breaks

    def _swallowed_rows(self, frame: pl.DataFrame, breaks: np.ndarray) -> list[int]:
        rows = np.flatnonzero(breaks).tolist()
        return [
            row
            for row, cells in zip(rows, frame[rows].iter_rows(), strict=True)
            if any(map(self._holds_rows, filter(None, cells)))
        ]

    def _holds_rows(self, cell: str) -> bool:
        """A cell that has swallowed whole rows stops the reading, or they would be lost."""
        lines = cell.splitlines()[1:]
        counts = {line.count(self.separator) for line in lines}
        return counts == {len(self.labels) - 1} and len(self.labels) * len(lines) > 4

    def _split(self, text: str) -> list[list[str]]:
        """The cells of rows of any width."""
        if not text:
            return []
        frame, wider = self._parse(text.encode(), ["only"])
        rows = [[cell or ""] for cell in frame["only"]]
        for row, cells in zip(wider, self._cells(wider), strict=True):
            rows.insert(row.number - 1, cells)
        return rows

    def _cells(self, rows: list[csv.InvalidRow]) -> list[list[str]]:
        """Arrow reads one width at a time."""
        by_width = collections.defaultdict(list)
        cells: dict[int, list[str]] = {}
        for row in rows:
            by_width[row.actual_columns].append(row)
        for width, own in by_width.items():
            text = "\n".join(row.text for row in own).encode()
            frame, _ = self._parse(text, [str(place) for place in range(width)])
            found = map(list, frame.fill_null("").iter_rows())
            cells |= zip((row.number for row in own), found, strict=True)
        return [cells[row.number] for row in rows]

    def _tidy(self, text: str) -> str:
        """Arrow sees a quote only at the very start of a cell.

        Spaces may stand before it, or the byte order mark of a file that was joined to another.
        """
        text = text.replace("\ufeff", "")
        if self.separator == " " or ' "' not in text:
            return text
        return re.sub(rf'{re.escape(self.separator)} +"(?!")', lambda _: f'{self.separator}"', text)

    def _parse(self, data: bytes, names: list[str]) -> tuple[pl.DataFrame, list[csv.InvalidRow]]:
        """The rows that have a cell for each name, and the others."""
        uneven = []

        def set_aside(row: csv.InvalidRow) -> str:
            uneven.append(row)
            return "skip"

        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        return pl.DataFrame(table), uneven


def _decoded(text: Text) -> io.TextIOWrapper:
    """It refuses what is not UTF-8, and turns every line end into a newline."""
    return io.TextIOWrapper(text.stream, "utf-8")


def _from_line(block: bytes, line: int) -> str:
    """From the start of a line near the end, counting from 0."""
    start = len(block)
    for _ in range(block.count(b"\n") - line + 1):
        start = block.rfind(b"\n", 0, start)
    return block[start + 1 :].decode()


def _sniff(lines: list[str]) -> str:
    sample = "\n".join(lines[:_SNIFFED_LINES])[:_SNIFFED_CHARACTERS].replace("\0", "")
    commonest = max(_SEPARATORS, key=sample.count)
    if sum(separator in sample for separator in _SEPARATORS) < 2:
        return commonest

    import clevercsv  # it takes longer to import than a small file takes to read

    dialect = clevercsv.Sniffer().sniff(sample, _SEPARATORS)
    return (dialect and dialect.delimiter) or commonest
