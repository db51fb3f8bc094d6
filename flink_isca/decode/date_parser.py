"""Settle what one input's times leave open: which of day and month is first, and a count's unit."""

import contextlib
import logging
from collections.abc import Callable, Iterable

import numpy as np
import polars as pl
from msgspec.structs import replace

from flink_isca.decode.columns import TEXT, Columns
from flink_isca.decode.settings import InputSettings
from flink_isca.decode.spelled_times import EITHER_ORDER, read_spelled
from flink_isca.decode.times import DAY_COUNTS, parse_times, read_times
from flink_isca.errors import InputError

log = logging.getLogger(__name__)

_NEARLY_ALL = 0.9
_MARCH_1973 = 1e8


class DateParser:
    """Reads the times of one input, and asks for a setting where they could be read two ways."""

    def __init__(
        self,
        settings: InputSettings,
        section: str,
        every_date: Callable[[], Iterable[pl.Series]] | None = None,
    ) -> None:
        """`section` is that of the settings which an error should name."""
        self._settings, self._section, self._every_date = settings, section, every_date
        self._examples: dict[bool, str] = {}  # of the day coming first, and of it not
        self._has_searched = False
        self._unit_is_open = settings.time_unit == "auto" and not settings.time_format

    @property
    def settings(self) -> InputSettings:
        """With what has been settled so far."""
        return replace(
            self._settings, day_first=next(iter(self._examples), self._settings.day_first)
        )

    def read(self, columns: Columns, field: int, clock: int | None = None) -> np.ndarray:
        """Epoch seconds, or NaN. The field `clock` has the time of day."""
        if self._unit_is_open and not columns.is_date(field):
            self._settle_unit(columns, field)
        seconds = read_times(columns, field, self._settings)
        rest = np.flatnonzero(np.isnan(seconds) & (columns.kinds[:, field] == TEXT))
        if len(rest) and self._settings.day_first is None and not self._settings.time_format:
            text = columns.text(field).gather(rest)
            in_doubt = text.str.contains(EITHER_ORDER).sum()
            if 2 * in_doubt > np.count_nonzero(columns.kinds[:, field]):
                seconds[rest] = read_spelled(text, self._settle_order(text))
            elif in_doubt and self._every_date:
                with contextlib.suppress(InputError):  # a few odd records are rejected alone
                    seconds[rest] = read_spelled(text, self._settle_order(text))
        if clock is not None:
            # A workbook gives a time of day the date at which its own count begins.
            text = columns.text(clock).str.replace(r"^\d{4}-\d\d-\d\d[ T]", "")
            seconds += parse_times("1970-01-01 " + text.set(text == "", None).fill_null("?"))
        return seconds

    def _settle_unit(self, columns: Columns, field: int) -> None:
        """Counts that are far too small for dates are seconds from some start, or else days."""
        counts = columns.plain_numbers[:, field]
        if (columns.kinds[:, field] == TEXT).any():
            counts = columns.text(field).cast(pl.Float64, strict=False).to_numpy()
        self._unit_is_open = not columns.kinds[:, field].any()
        if not (counted := counts > 0).any():
            return
        days = (counts >= DAY_COUNTS[0]) & (counts <= DAY_COUNTS[1])
        if days.sum() > _NEARLY_ALL * counted.sum():
            raise InputError(
                f"The time {counts[days][0]:.10g} may count days since 1970, a spreadsheet's days "
                "or seconds. Use --set input.time_unit=d, --set "
                f"{self._section}.time_format=serial or --set input.time_unit=s"
            )
        small = counted & (days | (read_times(columns, field, self._settings) < _MARCH_1973))
        if small.sum() > _NEARLY_ALL * np.count_nonzero(columns.kinds[:, field]):
            log.info(
                "Times such as %.10g are read as seconds. For days, add --set input.time_unit=d",
                counts[small][-1],
            )
            self._settings = replace(self._settings, time_unit="s")

    def _settle_order(self, text: pl.Series) -> bool:
        """Only a day above 12 tells, so the whole input may have to be searched for one."""
        self._note_examples(text)
        if not self._examples and self._every_date and not self._has_searched:
            self._has_searched = True
            for dates in self._every_date():
                self._note_examples(dates)
                if self._examples:
                    break
        if len(self._examples) == 1:
            return next(iter(self._examples))
        example = text.filter(text.str.contains(EITHER_ORDER))[0]
        problem = f"{example!r} may have the day or the month first, and no other date tells"
        if self._examples:
            day, month = self._examples[True], self._examples[False]
            problem = f"{day!r} has the day first, but {month!r} the month"
        raise InputError(f"The date {problem}. Use --set {self._section}.day_first=true or false")

    def _note_examples(self, text: pl.Series) -> None:
        first, second = (
            text.str.extract(rf"^\s*{start}(\d\d?)[-/.]\d").cast(pl.Int32, strict=False)
            for start in ("", r"\d\d?[-/.]")
        )
        in_doubt = text.str.contains(EITHER_ORDER)
        for day_first, day, month in ((True, first, second), (False, second, first)):
            if len(telling := text.filter(in_doubt & day.is_between(13, 31) & (month <= 12))):
                self._examples.setdefault(day_first, telling[0])
