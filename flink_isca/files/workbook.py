"""Spreadsheets: xlsx, and the xls and ods that the same library reads."""

import collections
import itertools
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from flink_isca.errors import InputError
from flink_isca.files.header import HEAD_ROWS, find_header, has_values
from flink_isca.files.settings import FileSettings
from flink_isca.files.stray_cells import without_stray_cells
from flink_isca.files.table import TableRows, TextTable

_BATCH_CELLS = 1 << 16
_FEWEST_ROWS = 250
_NUMBERS = {float, int}


class Workbook(TextTable):
    place = "row"

    def __init__(self, path: Path, settings: FileSettings) -> None:
        super().__init__(path, settings)
        try:
            with path.open("rb") as file:
                (cleaned := without_stray_cells(file)).seek(0)
                self._sheet = _choose_sheet(CalamineWorkbook.from_filelike(cleaned), settings.sheet)
        except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise InputError(f"Expected a workbook that needs no password: {error}") from None
        self.header = find_header(_head(self._sheet), settings.header_row)
        self.names = self.header.names

    def rows_below_header(self) -> Iterator[TableRows]:
        numbered = itertools.islice(enumerate(_rows(self._sheet), 1), self.header.row, None)
        filled = ((place, row) for place, row in numbered if row.count("") < len(row))
        while batch := list(
            itertools.islice(filled, max(_BATCH_CELLS // len(self.labels), _FEWEST_ROWS))
        ):
            places, rows = zip(*batch, strict=True)
            text, typed = zip(*map(_column, self.labels, zip(*rows, strict=True)), strict=True)
            done = places[-1] / (self._sheet.total_height + 1)
            yield TableRows(pl.DataFrame(text), np.array(places), {}, done, pl.DataFrame(typed))


def _column(name: str, cells: Sequence[Any]) -> tuple[pl.Series, pl.Series]:
    """As text, and as the exact numbers or the dates that most of its cells hold."""
    kinds = collections.Counter(map(type, cells))
    if kinds[timedelta]:
        return _column(name, [c.total_seconds() if type(c) is timedelta else c for c in cells])
    if kinds[date] + kinds[datetime] > kinds[float] + kinds[int]:
        moments = [_moment(cell) if isinstance(cell, date) else None for cell in cells]
        text = pl.Series(name, [_text(cell) or None for cell in cells], pl.String)
        return text, pl.Series(name, moments, pl.Datetime("us"))
    if kinds[str] == len(cells):
        text = pl.Series(name, cells, pl.String).replace("", None)
        return text, pl.repeat(None, len(cells), dtype=pl.Float64, eager=True).alias(name)
    numbers = pl.Series(name, [c if type(c) in _NUMBERS else None for c in cells], pl.Float64)
    text = numbers.cast(pl.String).str.strip_suffix(".0")
    if others := numbers.is_null().arg_true().to_list():
        text.scatter(
            others, pl.Series([str(cells[row]) or None for row in others], dtype=pl.String)
        )
    return text, numbers


def _moment(day: date) -> datetime:
    return day if isinstance(day, datetime) else datetime.combine(day, time())


def _choose_sheet(book: CalamineWorkbook, given: str | int | None) -> CalamineSheet:
    if given is not None:
        if str(given) not in book.sheet_names:
            raise InputError(f"There is no sheet {given!r}. The sheets are: {book.sheet_names}")
        return book.get_sheet_by_name(str(given), load_merged_cells=False)
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = [
        book.get_sheet_by_name(name, load_merged_cells=False)
        for name in visible or book.sheet_names
    ]
    tables = [sheet for sheet in sheets if has_values(_head(sheet))]
    if len(tables) > 1:
        raise InputError(
            f"Several sheets hold numbers: {[sheet.name for sheet in tables]}. Choose one, as in "
            f"--set file.sheet={tables[0].name!r}"
        )
    return tables[0] if tables else max(sheets, key=lambda sheet: sheet.height * sheet.width)


def _head(sheet: CalamineSheet) -> list[list[str]]:
    return [list(map(_text, row)) for row in itertools.islice(_rows(sheet), HEAD_ROWS)]


def _rows(sheet: CalamineSheet) -> Iterator[list[Any]]:
    return sheet.iter_rows() if sheet.height else iter(())


def _text(cell: object) -> str:
    cell = cell.total_seconds() if isinstance(cell, timedelta) else cell
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
