"""Take the cells that lie far from everything else out of an xlsx file.

A sheet is loaded as one rectangle, so a note in its last row would take gigabytes.
"""

import io
import logging
import re
import zipfile
from collections.abc import Iterator
from typing import IO

import numpy as np
import polars as pl

from flink_isca.errors import InputError

log = logging.getLogger(__name__)

_CHUNK_BYTES = 8 << 20
_FILLED_CELL = r"<(?:\w+:)?c\s[^>]*[^>/]>\s*<[^/]"
_FAR_ROWS, _FAR_COLUMNS = 1000, 50  # so many empty ones end a table
_MOST_STRAYS = 20
_SMALL_AREA, _LARGE_AREA = 20_000, 10_000_000  # in cells, of 32 bytes each


def without_stray_cells(file: IO[bytes]) -> IO[bytes]:
    """The same workbook, or a copy that has none."""
    if not zipfile.is_zipfile(file):
        return file
    with zipfile.ZipFile(file) as book:
        sheets = [name for name in book.namelist() if re.search(r"(?i)sheets/.*\.xml$", name)]
        sparse = [name for name in sheets if not _is_dense(book.open(name))]
        strays = {name: _strays(_cells_in(book.open(name))) for name in sparse}
        if not (names := [name for own in strays.values() for name in own]):
            return file
        log.warning("Not read, since they lie far from the table: the cells %s", ", ".join(names))
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as cleaned:
            for name in dict.fromkeys(book.namelist()):
                data = book.read(name)
                if own := "|".join(strays.get(name, ())):
                    cell = rf"(?s)<((?:\w+:)?c)\s[^>]*\br=.(?:{own})\b.*?</\1>"
                    data = re.sub(cell.encode(), b"", data)
                cleaned.writestr(name, data)
    return copy


def _chunks(sheet: IO[bytes]) -> Iterator[pl.Series]:
    """Each is one string, which ends between two tags."""
    rest = b""
    while chunk := sheet.read(_CHUNK_BYTES):
        whole, mark, rest = (rest[-_CHUNK_BYTES:] + chunk).rpartition(b"</")
        rest = mark + rest
        yield pl.Series([whole.decode(errors="replace")])


def _is_dense(sheet: IO[bytes]) -> bool:
    """A rough test that spares the usual sheet a look at each of its cells."""
    filled, rows, letters = 0, 0, 1
    for text in _chunks(sheet):
        filled += text.str.count_matches("</(v|is)>").item()
        last = re.match(r'(?s).*<row r="([0-9]{1,9})"', text.item())
        rows = int(last[1]) if last else rows
        while letters < 3 and text.str.contains(rf"\sr=.[A-Z]{{{letters + 1}}}").item():
            letters += 1
    return 0 < rows * 26 ** (letters - 1) <= filled / 2


def _cells_in(sheet: IO[bytes]) -> pl.DataFrame:
    """The `letters` and the `row` of each cell that holds something."""
    found = [pl.DataFrame(schema={"letters": pl.Categorical, "row": pl.Int32})]
    for text in _chunks(sheet):
        tags = text.str.extract_all(_FILLED_CELL).explode()
        places = tags.str.extract_groups(r"\sr=.(?<letters>[A-Z]{1,3})(?<row>[0-9]{1,9})")
        found.append(places.struct.unnest().drop_nulls().cast(found[0].schema))
    return pl.concat(found)


def _strays(cells: pl.DataFrame) -> list[str]:
    if cells.is_empty():
        return []
    letters = cells["letters"].cast(pl.String)
    numbers = {name: _column_number(name) for name in letters.unique()}
    rows, columns = cells["row"].to_numpy(), letters.replace_strict(numbers).to_numpy()

    def area(kept: np.ndarray | slice) -> int:
        return (int(np.ptp(rows[kept])) + 1) * (int(np.ptp(columns[kept])) + 1)

    if area(slice(None)) <= _SMALL_AREA + 2 * len(cells):
        return []
    is_alone = cells["row"].is_unique().to_numpy()  # a row of several cells may be an event
    stray = _beyond_gap(columns, _FAR_COLUMNS) | _beyond_gap(rows, _FAR_ROWS) & is_alone
    if stray.sum() > min(_MOST_STRAYS, len(cells) - 1):
        stray[:] = False
    if area(~stray) > _LARGE_AREA + 10 * len(cells):
        far = int((~stray * (rows / np.median(rows) + columns / np.median(columns))).argmax())
        raise InputError(
            f"The cell {letters[far]}{rows[far]} lies far from the table, and the empty cells "
            "between would not fit in memory. Delete it, or move it next to the table."
        )
    return [f"{letters[cell]}{rows[cell]}" for cell in np.flatnonzero(stray).tolist()]


def _beyond_gap(places: np.ndarray, gap: int) -> np.ndarray:
    """Which cells so wide a gap parts from most others."""
    distinct = np.unique(places)
    groups = np.cumsum(np.diff(distinct, prepend=distinct[0]) > gap)[distinct.searchsorted(places)]
    return groups != np.bincount(groups).argmax()


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters)))
