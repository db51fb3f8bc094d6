"""Find the row of column names among titles, notes, group names and units."""

import collections
import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from flink_isca.decode.numbers import is_missing, looks_like_value
from flink_isca.errors import InputError

HEAD_ROWS = 200  # those that are looked at

_COUNTER = re.compile(r"(?i)(id|index|idx|no|nr|number|row|seq|step|time|day|#|\b[int])\.?$")


class Header(NamedTuple):
    row: int  # counting from 1, or 0 if there is none
    cells: list[str]  # as wide as the table

    @property
    def names(self) -> list[str]:
        names = (" ".join(unicodedata.normalize("NFC", cell).split()) for cell in self.cells)
        # Polars would take these for patterns that select other columns.
        names = (f"({name})" if re.fullmatch(r"\*|\^.*\$", name) else name for name in names)
        return [name or f"column_{place}" for place, name in enumerate(names, 1)]


def find_header(
    head: Sequence[Sequence[str]], given: int | None, first_is_quoted: bool = False
) -> Header:
    rows = [[cell.strip() for cell in row] for row in head]
    if not any(map(any, rows)):
        return Header(0, [])
    row = _row_of_names(rows) if given is None else given
    if row > len(rows):
        raise InputError(f"file.header_row is {row}, but there are only {len(rows)} rows.")
    cells = rows[row - 1] if row else []
    widths = collections.Counter(len(below) for below in rows[row:] if any(below))
    width = max(len(cells), *(width for width, _ in widths.most_common(1)), 0)
    wider = [below for below in rows[row:] if len(below) == width > len(cells)]
    if row and any(any(below[len(cells) :]) for below in wider):
        if width == len(cells) + 1 and _has_row_names(cells, wider, first_is_quoted):
            return Header(row, ["", *cells])
        raise InputError(
            f"The header in row {row} has {len(cells)} cells, and most rows have {width}. Name "
            "every column, one of row names too, or give the separator, as in "
            "--set 'file.separator=;'"
        )
    return Header(row, cells + [""] * (width - len(cells)))


def has_values(head: Sequence[Sequence[str]]) -> bool:
    """Whether these rows hold a table of numbers, and not only notes."""
    return sum(any(looks_like_value(cell.strip()) for cell in row) for row in head) > 2


def _has_row_names(header: list[str], rows: list[list[str]], first_is_quoted: bool) -> bool:
    """R writes each row's name or number first, and leaves that column out of the header."""
    names = [row[0] for row in rows]
    if first_is_quoted:
        return len(set(names)) == len(names)
    is_counted = names == [str(number) for number in range(1, len(names) + 1)]
    return is_counted and len(header) > 1 and not _COUNTER.search(header[0])


def _row_of_names(rows: list[list[str]]) -> int:
    """Of the rows above the values, the one that names the most columns."""
    filled = [number for number, row in enumerate(rows) if any(row)]
    numeric = _numeric_columns([rows[number] for number in filled])
    if not numeric:
        return max(filled, key=lambda number: sum(map(bool, rows[number]))) + 1
    above = list(itertools.takewhile(lambda n: not _is_data(rows[n], numeric), filled))
    counts = {
        number: len({cell for cell in rows[number] if cell})
        for number in above
        if any(_is_word(cell) for cell in _cells_in(rows[number], numeric))
    }
    best = [number for number, count in counts.items() if count == max(counts.values())]
    # A title may be as wide as a narrow table, but then an empty row sets it apart.
    gap = max((n for n in range(best[-1] if best else 0) if not any(rows[n])), default=0)
    best = [number for number in best if number >= gap]
    if best and len({tuple(rows[number]) for number in best}) == 1:
        return best[0] + 1
    if best:
        raise InputError(
            f"Row {best[0] + 1} or row {best[-1] + 1} could hold the column names. Say which, "
            f"as in --set file.header_row={best[0] + 1}"
        )
    first = filled[min(len(above), len(filled) - 1)]
    raise InputError(
        f"Found no column names: row {first + 1} has values already. If those are the names, use "
        f"--set file.header_row={first + 1}; if there are none, --set file.header_row=0"
    )


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    lower_half = itertools.zip_longest(*rows[len(rows) // 2 :], fillvalue="")
    return [
        place
        for place, cells in enumerate(lower_half)
        if sum(looks_like_value(cell) for cell in cells) > sum(map(_is_word, cells))
    ]


def _is_data(row: list[str], numeric: list[int]) -> bool:
    values = sum(looks_like_value(cell) for cell in _cells_in(row, numeric))
    return 2 * values > len(numeric)


def _cells_in(row: list[str], columns: list[int]) -> list[str]:
    return [row[place] for place in columns if place < len(row)]


def _is_word(cell: str) -> bool:
    return not is_missing(cell) and not looks_like_value(cell)
