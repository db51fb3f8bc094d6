"""Times that are not ISO 8601: as people and spreadsheets write them, and Java, Go and browsers."""

import numpy as np
import polars as pl

# 24-01-15 is left out: its year may be at either end.
EITHER_ORDER = r"^\s*(\d\d?)(?:[/.](\d\d?)[/.](\d{4}|\d\d)|-(\d\d?)-(\d{4}))\b"

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Hours east of Greenwich. BST, CST and IST are left out, since each names several zones.
_ZONES = {
    "z": 0,
    "ut": 0,
    "utc": 0,
    "gmt": 0,
    "wet": 0,
    "west": 1,
    "cet": 1,
    "cest": 2,
    "eet": 2,
    "eest": 3,
    "msk": 3,
    "sgt": 8,
    "hkt": 8,
    "jst": 9,
    "kst": 9,
    "aest": 10,
    "aedt": 11,
    "nzst": 12,
    "nzdt": 13,
    "brt": -3,
    "edt": -4,
    "est": -5,
    "cdt": -5,
    "mdt": -6,
    "mst": -7,
    "pdt": -7,
    "pst": -8,
}

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_MONTH = rf"(?<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_YEAR = r"(?<year>\d{4}|\d\d)"
_CLOCK = (
    r"(?:[ t:,]+(?:at )?(?<hour>\d\d?)"
    r"(?:[:.](?<minute>\d\d)(?:[:.](?<second>\d\d)(?:[.,](?<fraction>\d+))?)?)?"
    r" ?(?<half>[ap]m)? ?(?<zone>[a-z]{1,4})?"
    r" ?(?:(?<sign>[+-])(?<east>\d\d)(?::?(?<east_minute>\d\d))?"
    r"(?: [a-z]{3,5}| [+-]\d+)?)?)?"  # Go names the zone after its offset
)
# The zone's name in Java and in a browser, and Go's reading of its monotonic clock.
_REMARK = r"(?:\[[\w/+:-]+\]| \([^)]*\)| m=[+-][\d.]+)?"
_SPELLINGS = (
    rf"(?<year>\d{{4}})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?){_CLOCK}",
    rf"{_YEAR}_(?<month>\d\d?)_(?<day>\d\d?){_CLOCK}",  # from `EITHER_ORDER`
    rf"(?<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}[-/, ]*{_YEAR}{_CLOCK}",
    rf"{_MONTH}[-/ ](?<day>\d\d?)(?:st|nd|rd|th)?[-/, ]+{_YEAR}{_CLOCK}",
    rf"{_MONTH} (?<day>\d\d?){_CLOCK} (?<year>\d{{4}})",
)


def read_spelled(text: pl.Series, day_first: bool | None) -> np.ndarray:
    """Epoch seconds, or NaN. So is 01/02/2024, unless `day_first` is known."""
    text = text.str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()
    if day_first is not None:
        order = "$3${5}_$2${4}_$1" if day_first else "$3${5}_${1}_$2$4"
        text = text.str.replace(EITHER_ORDER, order)
    seconds, rows = np.full(len(text), np.nan), np.arange(len(text))
    for spelling in _SPELLINGS:
        pattern = f"(?-u:^{_WEEKDAY}{spelling}){_REMARK}$"
        matches = text.gather(rows).str.contains(pattern).fill_null(False).to_numpy()
        if len(own := rows[matches]):
            seconds[own] = _seconds(text.gather(own).str.extract_groups(pattern).struct.unnest())
        if not len(rows := rows[~matches]):
            break
    return seconds


def _seconds(parts: pl.DataFrame) -> np.ndarray:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0)

    year, hour, minute, second = map(number, ("year", "hour", "minute", "second"))
    is_short = pl.col("year").str.len_bytes() == 2
    year = pl.when(is_short).then((year + 31) % 100 + 1969).otherwise(year)
    month = pl.col("month").replace({name: str(n) for n, name in enumerate(_MONTHS, 1)}).cast(int)
    first = pl.date(year, month.clip(1, 12), 1)
    is_real = month.is_between(1, 12) & number("day").is_between(1, first.dt.month_end().dt.day())
    is_real &= (hour < 24) & (minute < 60) & (second <= 60) & (number("east") < 24)

    half, sign = pl.col("half"), pl.col("sign")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    offset = (number("east") * 60 + number("east_minute")) * (1 - 2 * (sign == "-").cast(int))
    named = 60 * pl.col("zone").fill_null("z").replace_strict(_ZONES, default=None)
    minutes = (first.cast(pl.Int64) + number("day") - 1) * 1440 + hour * 60 + minute
    minutes -= offset.fill_null(named)
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    microseconds = (minutes * 60 + second) * 1_000_000 + fraction
    return parts.select(pl.when(is_real).then(microseconds)).to_series().to_numpy() / 1e6
