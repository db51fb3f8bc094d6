"""Event times, as people write them, in epoch seconds."""

import numpy as np
import polars as pl

from flink_isca.decode.columns import TEXT, Columns

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_LARGEST = np.array([1e11, 1e14, 1e17])  # of seconds, ms and us: the year 5138, or 1973 in the next
_EARLIEST, _LATEST = -62135596800, 253402300799  # the years 1 and 9999
_ISO_FORMATS = (
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%dT%H:%M%#z",
    "%Y-%m-%dT%H:%M",
    "%Y-%m-%d",
    "%Y%m%dT%H%M%S%.f%#z",
    "%Y%m%dT%H%M%S%.f",
)


def read_times(columns: Columns, field: int, unit: str) -> np.ndarray:
    """ISO 8601 (UTC where it names no zone) or a count since 1970. NaN where it is neither."""
    seconds = np.array(columns.plain_numbers[:, field])
    rows = np.flatnonzero(columns.kinds[:, field] == TEXT)
    if len(rows):
        text = columns.text(field).gather(rows)
        seconds[rows] = text.cast(pl.Float64, strict=False).to_numpy()
    if unit == "auto":
        seconds /= 1000.0 ** np.searchsorted(_LARGEST, np.abs(seconds))
    elif not columns.is_date(field):
        seconds /= _PER_SECOND[unit]
    if len(rows):
        spelled = np.isnan(seconds[rows])
        seconds[rows[spelled]] = read_iso(text.filter(spelled))
    seconds[(seconds < _EARLIEST) | (seconds > _LATEST)] = np.nan
    return seconds


def read_iso(text: pl.Series) -> np.ndarray:
    seconds = np.full(len(text), np.nan)
    # A year of four digits comes first, or 01-02-03 would pass for a date in the first century.
    rows = text.str.contains(r"^\s*\d{4}").arg_true().to_numpy()
    text = text.gather(rows).str.strip_chars().str.replace(" ", "T", literal=True)
    for layout in _ISO_FORMATS:
        if not len(rows):
            break
        moments = text.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
        seconds[rows] = moments.dt.epoch("us").to_numpy() / 1e6
        unread = moments.is_null()
        rows, text = rows[unread.to_numpy()], text.filter(unread)
    return seconds
