"""Values that a format sends as something plainer: decimals as bytes, and times as counts."""

import decimal
from collections.abc import Callable

import numpy as np
import polars as pl

from flink_isca.compiled.compiler import jit
from flink_isca.decode.raw import RawRecords
from flink_isca.limits import EARLIEST_TIME, LATEST_TIME

_EXACT_WHOLE, _EXACT_SCALE = 2.0**53, 22  # up to these, one division rounds correctly
_LONGEST_DECIMAL, _LARGEST_SCALE = 128, 400  # bytes and places; more would not fit a float
_MICROSECONDS = 1_000_000

# From a column as it was sent to its values. Where these differ in type, each type has a column.
Reading = Callable[[pl.Series], list[pl.Series]]


def decimals(unscaled: pl.Series, scales: pl.Series | int) -> list[pl.Series]:
    """Big-endian whole numbers over powers of ten. Those too long for a float are text."""
    if isinstance(scales, int):
        scales = pl.repeat(
            np.clip(scales, -(2**31), 2**31), len(unscaled), dtype=pl.Int64, eager=True
        )
    known = (unscaled.is_not_null() & scales.is_not_null()).to_numpy()
    places, digits = scales.fill_null(0).to_numpy(), RawRecords.of(unscaled.to_arrow())
    wholes = _wholes(digits.data, digits.starts, digits.ends)
    short = known & (np.abs(wholes) < _EXACT_WHOLE) & (places >= 0) & (places <= _EXACT_SCALE)
    numbers = pl.Series(
        np.where(short, wholes / 10.0 ** (places * short), np.nan), nan_to_null=True
    )
    if not (rows := np.flatnonzero(known & ~short).tolist()):
        return [numbers]
    spelled = [_spelled(digits[row], int(places[row])) for row in rows]
    return [
        numbers,
        pl.repeat(None, len(known), dtype=pl.String, eager=True).scatter(rows, spelled),
    ]


def scaled_decimals(column: pl.Series) -> list[pl.Series]:
    """Structs of a `value` and its own `scale`."""
    return decimals(column.struct.field("value"), column.struct.field("scale"))


def times(counts: pl.Series, per_second: float) -> list[pl.Series]:
    """Counts since 1970 as dates. Those outside the years 1 to 9999 are text that says so."""
    limits = EARLIEST_TIME * per_second, (LATEST_TIME + 1) * per_second
    within = counts.cast(pl.Float64).is_between(*limits, closed="left")
    counts = counts.cast(pl.Int64)
    if per_second > _MICROSECONDS:
        micros = counts // round(per_second / _MICROSECONDS)
    else:
        micros = counts * round(_MICROSECONDS / per_second)
    dates = micros.cast(pl.Datetime("us"))
    if within.all():
        return [dates]
    spelled = counts.cast(pl.String) + ", which is outside the years 1 to 9999"
    return [dates.set(~within, None), spelled.set(within, None)]


def days(counts: pl.Series) -> list[pl.Series]:
    return times(counts, 1 / 86_400)


def seconds(counts: pl.Series, per_second: float) -> list[pl.Series]:
    # By NumPy, since Polars multiplies by the reciprocal, which rounds twice.
    return [pl.Series(counts.cast(pl.Float64).to_numpy() / per_second, nan_to_null=True)]


def as_base64(data: pl.Series) -> list[pl.Series]:
    """Bytes, as JSON has them."""
    return [data.bin.encode("base64")]


def _spelled(digits: bytes, places: int) -> str:
    if len(digits) > _LONGEST_DECIMAL or abs(places) > _LARGEST_SCALE:
        return f"a decimal of {len(digits):,} bytes and {places:,} places"
    text = format(decimal.Decimal(f"{int.from_bytes(digits, signed=True)}e{-places}"), "f")
    return text.rstrip("0").rstrip(".") if places > 0 else text


@jit(nogil=True)
def _wholes(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    wholes = np.zeros(len(starts))
    for row in range(len(starts)):
        if starts[row] < ends[row] and data[starts[row]] > 127:
            wholes[row] = -1
        for at in range(starts[row], ends[row]):
            wholes[row] = wholes[row] * 256 + data[at]
    return wholes
