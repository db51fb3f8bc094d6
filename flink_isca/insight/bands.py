"""How the usual range of a signal is learned, and how far beyond it the limit for an alert lies.

A band is one side of a range. The low side is of the negated signal, so each is a maximum.
"""

from typing import Any

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined, step
from flink_isca.insight.rhythm import DAY, HIGH, HOUR, LOW

VALUE, AVERAGE, DAILY, WEEKLY, SIGNALS = range(5)
BAND = np.dtype(
    [
        ("current", "<f4"),  # the maximum of this block
        ("previous", "<f4"),  # and of the one before, which is not yet learned
        ("bound", "<f4"),
        ("typical", "<f4"),  # a block's maximum
        ("once", "<f4"),  # the last maximum that was beyond the limit
        ("days", "<f4"),  # since a block came near the bound
        ("limit", "<f4"),
    ]
)

_MARGINS = (0.125, 0.15, 0.25, 0.25)  # parts of the range, by signal
# A few odd events move a busy key's average. So it must also move by this part of the whole range.
_LEAST_SHIFT = 0.05
_TAIL_MARGIN = 0.05  # of the way from a typical maximum to the bound
_BLOCK = 2 * HOUR
_UNTIMED_BLOCK = 4096  # events
_HELD_DAYS, _HALF_LIFE_DAYS = 14.0, 14.0  # A bound stays so long, and then fades.
_WARM_DAYS, _WARM_EVENTS = 2.0, 2000  # Either is enough for limits.
_YOUNG_DAYS, _MOST_YOUTH = 4.0, 9.0


def new_bands(numbers: int) -> bytearray:
    blank = np.array([(-np.inf, -np.inf, -np.inf, 0, -np.inf, 0, np.inf)], BAND)
    return bytearray(blank.tobytes() * (numbers * SIGNALS * 2))


@inlined
def is_block_over(head: Any, clock: Any) -> bool:
    """A young key has short blocks, but not in an episode, which would soon be taken for usual."""
    events = head.events - head.block_events
    if clock.age - head.block_age >= _BLOCK:
        return events >= 2
    if not clock.age and events >= _UNTIMED_BLOCK:
        return True
    return not head.is_open and events >= max(head.events // 8, 64)


@step
def close_block(head: Any, clock: Any, numbers: Array, bands: Array, sensitivity: float) -> None:
    span = (clock.age - head.block_age) / _BLOCK
    if not clock.age:
        span = (head.events - head.block_events) / _UNTIMED_BLOCK
    passed = min(span, 1.0) * _BLOCK / DAY
    head.blocks += 1
    head.block_events, head.block_age = head.events, clock.age
    days = clock.age / DAY if clock.age else head.events / _WARM_EVENTS
    is_warm = (days >= _WARM_DAYS and head.events >= 48) or head.events >= _WARM_EVENTS
    # A short past has shown less of what is usual, and more numbers have more chances to stray.
    youth = min((_YOUNG_DAYS / days) ** 3, _MOST_YOUTH)
    caution = (1.0 + np.log2(max(len(numbers), 1)) / 4) / sensitivity
    is_gauge = head.regularity > 0.5
    for index in range(len(numbers)):
        own = bands[index]
        for signal in range(SIGNALS):
            width = _width(own, signal, is_gauge)
            for side in range(2):
                _learn(own[signal, side], width, passed, head.blocks)
        for signal in range(SIGNALS if is_warm else 0):
            scarcity = 96 / head.events if signal == VALUE else 4 * 96 / head.readings
            factor = (
                caution
                * (1.0 + max(youth, scarcity**3))
                * (1 if is_gauge or signal == VALUE else 2)
            )
            margin = factor * _MARGINS[signal] * _width(own, signal, is_gauge)
            if not is_gauge:
                margin += caution * _LEAST_SHIFT * _width(own, VALUE, is_gauge)
            for side in range(2):
                band = own[signal, side]
                tail = caution * _TAIL_MARGIN * max(band.bound - band.typical, 0.0)
                is_known = band.bound > -np.inf and margin >= 0.0
                band.limit = band.bound + margin + tail if is_known else np.inf
        numbers[index].floor = -own[VALUE, LOW].limit
        numbers[index].ceiling = own[VALUE, HIGH].limit


@inlined
def _width(bands: Array, signal: int, is_gauge: bool) -> float:
    """The range by which a signal's margin is measured. A constant has a tenth of its size."""
    if signal >= DAILY:
        signal = VALUE if is_gauge else AVERAGE
    low, high = -float(bands[signal, LOW].bound), float(bands[signal, HIGH].bound)
    if high < low:
        return np.nan
    size = max(abs(low), abs(high))
    return max(high - low, 1e-5 * size) if high > low else size / 10


@inlined
def _learn(band: Any, width: float, days: float, blocks: int) -> None:
    """What was beyond the limit becomes usual by half, and wholly when it comes a second time."""
    highest, band.previous, band.current = band.previous, band.current, -np.inf
    if highest == -np.inf:
        return
    band.days = band.days + days if highest < band.bound - width / 20 else 0.0
    if band.bound == -np.inf:
        band.bound = band.typical = highest
    elif highest > band.limit:
        band.bound = max((band.bound + highest) / 2, min(band.once, highest))
        band.once = highest
    elif highest > band.bound:
        band.bound = highest
    elif band.days > _HELD_DAYS:
        band.bound += (highest - band.bound) * (1.0 - 0.5 ** (days / _HALF_LIFE_DAYS))
        band.once = -np.inf
    band.typical += (highest - band.typical) / min(blocks, 28)
