"""What a table settles for all its numbers: the decimal mark, and each column's unit."""

import itertools
from collections.abc import Callable, Iterable
from functools import cached_property

import polars as pl

from flink_isca.decode.numbers import EITHER_WAY, OTHER_MARK, read_with_mark, tidy
from flink_isca.errors import InputError

_UNIT = r"^[+-]?(\p{Sc}) ?[+-]?[\d.]|^[+-]?[\d.,' ]*\d( ?[%\p{Sc}]| [^\d\s]{1,6})$"
_FIRST_ROWS = 1000


class NumberFormat:
    """How one table writes its numbers. A column's habits are settled when they first matter."""

    def __init__(
        self,
        first: pl.DataFrame,
        frames: Callable[[], Iterable[pl.DataFrame]],
        decimal: str | None,
        semicolons: bool,
    ) -> None:
        self._first, self._frames = first.head(_FIRST_ROWS), frames
        self._decimal, self._semicolons = decimal, semicolons
        self._marks: dict[str, str] = {}
        self._units: dict[str, str] = {}
        self._texts: dict[str, bool] = {}

    def read(self, text: pl.Series, guess: bool = False) -> pl.Series:
        """NaN where a value is missing, and null where the text is no number.

        With `guess` a doubtful number is read somehow, for a caller that asks only if it is one.
        """
        numbers = text.cast(pl.Float64, strict=False)
        is_plain = numbers.null_count() == text.null_count() and not self._may_group_by_points
        if not is_plain and not self._is_text(text.name):
            numbers = self._read_spelled(text, numbers, guess)
        return numbers.set(text.is_null(), float("nan")) if text.has_nulls() else numbers

    def _read_spelled(self, text: pl.Series, numbers: pl.Series, guess: bool) -> pl.Series:
        mark = self._decimal or self._marks.get(text.name) or self._settle(text, guess)
        if mark == ",":
            # A point is spoiled, to leave its cell to the slower reading below.
            numbers = text.str.replace_many([",", "."], [".", "_"]).cast(pl.Float64, strict=False)
        rest = (numbers.is_null() & text.is_not_null()).arg_true()
        if not len(rest):
            return numbers
        spellings = text.gather(rest).unique()
        values = read_with_mark(self._bare(spellings), mark)
        return numbers.scatter(rest, text.gather(rest).replace_strict(spellings, values))

    def _is_text(self, name: str) -> bool:
        """Keys, ids and dates are spared the slow search for a number in every cell."""
        if name not in self._texts:
            first = self._bare(self._first[name].drop_nulls())
            self._texts[name] = len(first) > 0 and all(
                read_with_mark(first, mark).is_null().all() for mark in OTHER_MARK
            )
        return self._texts[name]

    @cached_property
    def _may_group_by_points(self) -> bool:
        if self._decimal:
            return self._decimal == ","
        return self._semicolons or _vote(_all_cells(self._first)) == ","

    def _settle(self, text: pl.Series, guess: bool) -> str:
        """The decimal mark: by the column's own numbers, or else by those around them."""
        if not text.str.contains("[.,]" if self._may_group_by_points else ",").any():
            return "."
        marked = self._bare(text.filter(text.str.contains("[.,]")).unique(maintain_order=True))
        doubtful = marked.filter(marked.str.contains(EITHER_WAY))
        mark = _vote(marked)
        if mark is None and (guess or doubtful.is_empty()):
            return "."
        evidence = map(_all_cells, itertools.chain([self._first], self._frames()))
        if not (mark := mark or next(filter(None, map(_vote, evidence)), None)):
            raise InputError(
                f"{doubtful[0]!r} in the column {text.name!r} may have a decimal mark or a "
                "thousands mark, and no other number tells. Use --set file.decimal=. or "
                "--set file.decimal=,"
            )
        self._marks[text.name] = mark
        return mark

    def _bare(self, text: pl.Series) -> pl.Series:
        """Without the unit or currency that most of the column has. Any other stays, and fails."""
        if text.name not in self._units:
            first = tidy(self._first[text.name])
            first = first.filter(first.str.contains(r"\d"))
            found = first.str.extract_groups(_UNIT).struct.unnest()
            units = found.select(pl.coalesce(pl.all())).to_series().str.strip_chars()
            commonest = units.drop_nulls().mode().sort().first()
            is_usual = commonest is not None and 2 * (units == commonest).sum() > len(first)
            self._units[text.name] = str(commonest) if is_usual else ""
        text, unit = tidy(text), self._units[text.name]
        if unit == "%":
            return text.str.replace(r" ?%$", "e-2")
        return text.str.replace(rf" ?{pl.escape_regex(unit)} ?", "") if unit else text


def _vote(text: pl.Series) -> str | None:
    """The decimal mark of most of the numbers that can be read only one way."""
    text = text.filter(~text.str.contains(EITHER_WAY))
    points, commas = (
        text.str.contains(
            rf"^[+-]?((\d+|\d{{1,3}}([{other} ']\d{{3}})+)[{mark}]\d+([eE][+-]?\d+)?"
            rf"|\d{{1,3}}([{other}]\d{{3}}){{2,}})$"
        ).sum()
        for mark, other in OTHER_MARK.items()
    )
    return None if not (points or commas) else "," if commas > points else "."


def _all_cells(frame: pl.DataFrame) -> pl.Series:
    return pl.concat(frame.get_columns()).str.strip_chars()
