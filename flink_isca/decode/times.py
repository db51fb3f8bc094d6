"""Event times in epoch seconds, however they are written, for topics and files alike.

Each value is read by itself, so that it means the same whatever batch it comes in.
"""

import contextlib

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from flink_isca.decode.columns import TEXT, Columns
from flink_isca.decode.settings import InputSettings
from flink_isca.decode.spelled_times import read_spelled
from flink_isca.errors import SettingsError
from flink_isca.limits import EARLIEST_TIME, LATEST_TIME

DAY = 86400.0
# 1990 in days since 1970, and 2050 in a spreadsheet's days. As seconds, both are on 1 January 1970.
DAY_COUNTS = 7305, 54789

_TRIED = 16  # times of a batch, before the rest
_SERIAL_EPOCH = 25569  # 1970-01-01, as a spreadsheet counts
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_LARGEST = np.array([1e11, 1e14, 1e17])  # of seconds, ms and us: the year 5138, or 1973 in the next
_COMPACT_DIGITS = (8, 12, 14, 17)  # 20260528, to the minute, the second and the millisecond
_COMPACT_RANGES = np.array([[19 * 10 ** (n - 2), 21 * 10 ** (n - 2)] for n in _COMPACT_DIGITS])
_COMPACT = r"^\d{4}(0[1-9]|1[0-2])[0-3]\d([0-2]\d[0-5]\d([0-5]\d(\d{3})?)?)?$"
_ISO_FORMATS = (
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%dT%H:%M%#z",
    "%Y-%m-%dT%H:%M",
    "%Y-%m-%d",
    "%Y%m%dT%H%M%S%.f%#z",
    "%Y%m%dT%H%M%S%.f",
)


def read_times(columns: Columns, field: int, settings: InputSettings) -> np.ndarray:
    """NaN where a value is no time, or could be one of several."""
    seconds = np.array(columns.plain_numbers[:, field])
    is_date, is_text = columns.is_date(field), columns.kinds[:, field] == TEXT
    if settings.time_format == "serial" and not is_date:
        seconds = np.round((columns.numbers(field) - _SERIAL_EPOCH) * DAY, 3)
    elif settings.time_format and not is_date:
        seconds = _read_pattern(columns.text(field), settings.time_format)
    elif is_text.all():
        seconds = parse_times(columns.arrow_text(field), settings.time_unit, settings.day_first)
    else:
        if not is_date:
            seconds = _read_counts(seconds, settings.time_unit)
        if is_text.any():
            text = columns.arrow_text(field).filter(pa.array(is_text))
            seconds[is_text] = parse_times(text, settings.time_unit, settings.day_first)
    seconds[(seconds < EARLIEST_TIME) | (seconds > LATEST_TIME)] = np.nan
    return seconds


def parse_times(
    written: pl.Series | pa.Array, unit: str = "auto", day_first: bool | None = None
) -> np.ndarray:
    """Dates in any usual spelling, and counts since 1970. With no zone, a time is in UTC."""
    column = written.to_arrow() if isinstance(written, pl.Series) else written
    if (seconds := _read_uniform_iso(column)) is not None:
        return seconds
    text = pl.Series(written)
    counts = text.str.strip_chars().cast(pl.Float64, strict=False)
    seconds = _read_counts(counts.to_numpy(), unit)
    rows = np.flatnonzero((counts.is_null() & text.is_not_null()).to_numpy())
    seconds[rows] = _read_iso(text.gather(rows))
    if len(rows := rows[np.isnan(seconds[rows])]):
        seconds[rows] = read_spelled(text.gather(rows), day_first)
    return seconds


def parse_time(text: str) -> float | None:
    """One time, as `parse_times` reads it."""
    seconds = float(parse_times(pl.Series([text]))[0])
    return seconds if EARLIEST_TIME <= seconds <= LATEST_TIME else None


def _read_counts(counts: np.ndarray, unit: str) -> np.ndarray:
    if unit != "auto":
        return counts * DAY if unit == "d" else counts / _PER_SECOND[unit]
    seconds = counts / 1000.0 ** np.searchsorted(_LARGEST, np.abs(counts))
    seconds[(counts >= DAY_COUNTS[0]) & (counts <= DAY_COUNTS[1])] = np.nan
    rows = np.flatnonzero(np.searchsorted(_COMPACT_RANGES.ravel(), counts) % 2)
    if len(rows := rows[counts[rows] % 1 == 0]):
        digits = pl.Series(counts[rows].astype(np.int64)).cast(pl.String)
        is_compact = digits.str.contains(_COMPACT)
        padded = digits.filter(is_compact).str.pad_end(max(_COMPACT_DIGITS), "0")
        seconds[rows[is_compact.to_numpy()]] = _read_format(padded, "%Y%m%d%H%M%S%3f")
    return seconds


def _read_uniform_iso(text: pa.Array) -> np.ndarray | None:
    """The usual batch, which Arrow reads several times faster, but only whole or not at all."""
    if not len(text) or text.null_count:
        return None
    has_zone = any(mark in text[0].as_py()[len("2026-05-28") :] for mark in "Z+-")
    # Only nanoseconds take nine decimals, and they would overflow in other centuries.
    for unit, per_microsecond in (("us", 1), ("ns", 1000)):
        kind = pa.timestamp(unit, "UTC" if has_zone else None)
        with contextlib.suppress(pa.ArrowInvalid):
            text[:_TRIED].cast(kind)  # a whole batch of failures would be slow
            if unit == "us" or pc.all(pc.starts_with(text, "20")).as_py():
                return text.cast(kind).cast(pa.int64()).to_numpy() // per_microsecond / 1e6
    return None


def _read_iso(text: pl.Series) -> np.ndarray:
    seconds = np.full(len(text), np.nan)
    # A year of four digits comes first, or 01-02-03 would pass for a date in the first century.
    rows = text.str.contains(r"^\s*\d{4}").arg_true().to_numpy()
    text = text.gather(rows).str.strip_chars().str.replace(" ", "T", literal=True)
    for layout in _ISO_FORMATS:
        if not len(rows):
            break
        seconds[rows] = _read_format(text, layout)
        unread = np.isnan(seconds[rows])
        rows, text = rows[unread], text.filter(unread)
    return seconds


def _read_pattern(text: pl.Series, pattern: str) -> np.ndarray:
    try:
        return _read_format(text, pattern)
    except pl.exceptions.PolarsError as error:
        raise SettingsError(f"time_format: {pattern!r} is no usable pattern: {error}") from None


def _read_format(text: pl.Series, layout: str) -> np.ndarray:
    moments = text.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
    return moments.dt.epoch("us").to_numpy() / 1e6
