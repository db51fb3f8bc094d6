"""Times as people and spreadsheets write them in a file."""

from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from flink_isca.decode.columns import TEXT, Columns
from flink_isca.decode.times import read_iso, read_times
from flink_isca.errors import InputError, SettingsError
from flink_isca.files.settings import FileSettings

_DAY = 86400.0
_SERIAL_EPOCH = 25569  # 1970-01-01, as a spreadsheet counts
_LIKELY_SERIALS = 32874, 54789  # 1990 to 2050
_COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:([0-2]\d)([0-5]\d)([0-5]\d))?$"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_MONTH = rf"(?<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_YEAR = r"(?<year>\d{4}|\d\d)"
_DATES = (
    r"(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)",
    rf"{_YEAR}_(?<month>\d\d?)_(?<day>\d\d?)",  # as `_year_first` leaves it
    rf"(?<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}[-/, ]*{_YEAR}",
    rf"{_MONTH}[-/ ](?<day>\d\d?)(?:st|nd|rd|th)?[-/, ]+{_YEAR}",
)
# 24-01-15 is left out: its year may be at either end.
_EITHER_ORDER = r"^(\d\d?)(?:[/.](\d\d?)[/.](\d{4}|\d\d)|-(\d\d?)-(\d{4}))\b"
_CLOCK = (
    r"(?:[ t:,]+(?:at )?(?<hour>\d\d?)[:.](?<minute>\d\d)(?:[:.](?<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?<half>[ap]m)? ?(?:z|utc|gmt)? ?(?<zone>[+-]\d\d(?::?\d\d)?)?)?"
)


class Calendar:
    """Reads the times of one input, which all put the day and the month in the same order."""

    def __init__(
        self, settings: FileSettings, unit: str, every_date: Callable[[], Iterable[pl.Series]]
    ) -> None:
        self._settings, self._unit, self._every_date = settings, unit, every_date
        self._examples: dict[bool, str] = {}  # of the day coming first, and of it not
        self._is_compact: bool | None = None

    def read(self, columns: Columns, date: int, clock: int | None) -> np.ndarray:
        """Epoch seconds, or NaN."""
        seconds = self._dates(columns, date)
        if clock is not None:
            # A workbook gives a time of day the date at which its own count begins.
            text = columns.text(clock).str.replace(r"^\d{4}-\d\d-\d\d[ T]", "")
            seconds += _read_spelled("1970-01-01 " + _lowered(text).fill_null("?"))
        return seconds

    def _dates(self, columns: Columns, field: int) -> np.ndarray:
        pattern = None if columns.is_date(field) else self._settings.time_format
        if pattern == "serial":
            return np.round((columns.numbers(field) - _SERIAL_EPOCH) * _DAY, 3)
        if pattern:
            return _read_pattern(columns.text(field), pattern)
        if self._is_compact is None:
            self._is_compact = self._has_compact_dates(columns, field)
        if self._is_compact:
            text = columns.text(field).str.replace(_COMPACT, "$1-$2-$3 $4:$5:$6")
            return read_iso(text.str.strip_suffix(" ::"))
        seconds = read_times(columns, field, self._unit)
        rest = np.flatnonzero(np.isnan(seconds) & (columns.kinds[:, field] == TEXT))
        if len(rest):
            seconds[rest] = _read_spelled(self._year_first(_lowered(columns.text(field)[rest])))
        return seconds

    def _has_compact_dates(self, columns: Columns, field: int) -> bool:
        """Some numbers are dates but no count of seconds: 20240131, or a spreadsheet's 45322."""
        numbers = columns.numbers(field)
        rows = np.flatnonzero(~np.isnan(numbers))
        if self._unit != "auto" or columns.is_date(field) or not len(rows):
            return False
        if _LIKELY_SERIALS[0] <= numbers[rows].min() and numbers[rows].max() <= _LIKELY_SERIALS[1]:
            raise InputError(
                f"The time {numbers[rows[0]]:.10g} may be a spreadsheet's serial date or a count "
                "of seconds. Use --set file.time_format=serial or --set input.time_unit=s"
            )
        return 2 * columns.text(field)[rows].str.contains(_COMPACT).sum() > len(rows)

    def _year_first(self, text: pl.Series) -> pl.Series:
        day_first = self._settings.day_first
        if day_first is None and text.str.contains(_EITHER_ORDER).any():
            day_first = self._settle_order(text)
        order = "$3${5}_$2${4}_$1" if day_first else "$3${5}_${1}_$2$4"
        return text.str.replace(_EITHER_ORDER, order)

    def _settle_order(self, text: pl.Series) -> bool:
        """Only a day above 12 tells, so the whole input may have to be searched for one."""
        self._note_examples(text)
        if not self._examples:
            for dates in self._every_date():
                self._note_examples(_lowered(dates))
                if self._examples:
                    break
        if len(self._examples) == 1:
            return next(iter(self._examples))
        example = text.filter(text.str.contains(_EITHER_ORDER))[0]
        problem = f"{example!r} may have the day or the month first, and no other date tells"
        if self._examples:
            day, month = self._examples[True], self._examples[False]
            problem = f"{day!r} has the day first, but {month!r} the month"
        raise InputError(f"The date {problem}. Use --set file.day_first=true or false")

    def _note_examples(self, text: pl.Series) -> None:
        first, second = (
            text.str.extract(rf"^{start}(\d\d?)[-/.]\d").cast(pl.Int32, strict=False)
            for start in ("", r"\d\d?[-/.]")
        )
        in_doubt = text.str.contains(_EITHER_ORDER)
        for day_first, day, month in ((True, first, second), (False, second, first)):
            if len(telling := text.filter(in_doubt & day.is_between(13, 31) & (month <= 12))):
                self._examples.setdefault(day_first, telling[0])


def _lowered(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()


def _read_pattern(text: pl.Series, pattern: str) -> np.ndarray:
    try:
        moments = text.str.to_datetime(pattern, time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        raise SettingsError(
            f"file.time_format: {pattern!r} is no usable pattern: {error}"
        ) from None
    return moments.dt.epoch("us").to_numpy() / 1e6


def _read_spelled(text: pl.Series) -> np.ndarray:
    """By way of ISO 8601, whose reader then refuses 31 February and 25 o'clock."""
    seconds, rows = np.full(len(text), np.nan), np.arange(len(text))
    for date in _DATES:
        parts = text[rows].str.extract_groups(f"^{_WEEKDAY}{date}{_CLOCK}$").struct.unnest()
        seconds[rows] = read_iso(parts.select(_iso()).to_series())
        rows = rows[parts["year"].is_null().to_numpy()]
    return seconds


def _iso() -> pl.Expr:
    year, hour = pl.col("year"), pl.col("hour").fill_null("0")
    year, hour, half = year.cast(int, strict=False), hour.cast(int, strict=False), pl.col("half")
    return pl.format(
        "{}-{}-{}T{}:{}:{}{}",
        pl.when(year < 100).then((year + 31) % 100 + 1969).otherwise(year),
        pl.col("month").replace({name: str(n) for n, name in enumerate(_MONTHS, 1)}).str.zfill(2),
        pl.col("day").str.zfill(2),
        pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm")),
        pl.col("minute").fill_null("00"),
        pl.col("second").fill_null("00").str.replace(",", "."),
        pl.col("zone").fill_null("Z"),
    )
