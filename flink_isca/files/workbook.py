"""Spreadsheets: xlsx, and the xls and ods that the same library reads."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from flink_isca.errors import InputError
from flink_isca.files.header import HEAD_ROWS, find_header, has_values
from flink_isca.files.settings import FileSettings
from flink_isca.files.table import Rows, TextTable

_BATCH_CELLS = 1 << 18


class Workbook(TextTable):
    place = "row"

    def __init__(self, path: Path, settings: FileSettings) -> None:
        super().__init__(path, settings)
        try:
            with path.open("rb") as file:
                self._sheet = _choose_sheet(CalamineWorkbook.from_filelike(file), settings.sheet)
        except CalamineError as error:
            raise InputError(f"Expected a workbook that needs no password: {error}") from None
        self.header = find_header(_head(self._sheet), settings.header_row)
        self.names = self.header.names

    def rows_below_header(self) -> Iterator[Rows]:
        schema = dict.fromkeys(self.labels, pl.String)
        done = self.header.row
        rows = itertools.islice(_rows(self._sheet), done, None)
        while batch := list(itertools.islice(rows, _BATCH_CELLS // len(schema))):
            places = np.arange(done + 1, (done := done + len(batch)) + 1)
            frame = pl.DataFrame(batch, schema, orient="row").select(pl.all().replace("", None))
            yield Rows(frame, places, {}, done / (self._sheet.total_height + 1))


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
    return list(itertools.islice(_rows(sheet), HEAD_ROWS))


def _rows(sheet: CalamineSheet) -> Iterator[list[str]]:
    return ([_text(cell) for cell in row] for row in (sheet.iter_rows() if sheet.height else ()))


def _text(cell: object) -> str:
    """Exactly the cell's value, however the sheet shows it."""
    if not isinstance(cell, float):
        return str(cell.total_seconds() if hasattr(cell, "total_seconds") else cell)
    text = repr(cell).removesuffix(".0")
    return f"{text}0" if text[-4:-3] == "." else text  # so that 1.234 cannot be taken for 1234
