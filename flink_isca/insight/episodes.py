"""Pass events through the ranges, and find where an episode begins and ends."""

from typing import Any

import numpy as np

from flink_isca.compiled.compiler import jit
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined, step
from flink_isca.insight import rhythm
from flink_isca.insight.bands import (
    AVERAGE,
    BAND,
    DAILY,
    SIGNALS,
    VALUE,
    WEEKLY,
    close_block,
    is_block_over,
)
from flink_isca.insight.rhythm import (
    CLOCK,
    HIGH,
    HOUR,
    HOURS,
    LEAST_WINDOW,
    LOW,
    SLOT,
    WAITING,
)
from flink_isca.insight.tables import record_type
from flink_isca.limits import EARLIEST_TIME, LATEST_TIME

NO_NEWS, NEW_HOUR, BEGAN, ENDED = range(4)

_READING_EVENTS, _READING_SECONDS = 64, 50.0
_AVERAGED = 24  # readings
_PERSISTENT = 3  # readings in a row that are unusual only for their hour
_QUIET_READINGS, _LEAST_QUIET, _MOST_QUIET = 72, 600.0, 6 * HOUR
DORMANT = 12  # readings after which another number's trouble is another episode
_LARGEST = 1e37  # The bands are float32.

HEAD = record_type(
    i8="events readings blocks block_events reading_events stop_events streak "
    "row "  # the week's, for this hour
    "is_open number signal side span is_by_hour "  # the episode, and what began it
    "stayed_at hit_at",  # the readings at which its limit, and any limit, were last crossed
    f8="reading_age block_age hour_ends last_gap regularity "
    "outside "  # recent events beyond a limit
    "value low high limit began hit_age",
)
NUMBER = np.dtype(
    [
        *record_type(i4="column count run is_involved").descr,
        *record_type(f8="sum least most floor ceiling average left_at").descr,
        ("hourly", "<f4", (2, 2)),  # what is usual at this hour of the day and week, by side
    ]
)


@jit
def scan(
    head_bytes: bytearray,
    clock_bytes: bytearray,
    number_bytes: bytearray,
    band_bytes: bytearray,
    slot_bytes: bytearray,
    cell_bytes: bytearray,
    values: Array,
    times: Array,
    start: int,
    stop: int,
    offsets: Array,
    reach: int,
    sensitivity: float,
) -> tuple[int, int]:
    head, clock = np.frombuffer(head_bytes, HEAD)[0], np.frombuffer(clock_bytes, CLOCK)[0]
    numbers, slots = np.frombuffer(number_bytes, NUMBER), np.frombuffer(slot_bytes, SLOT)
    bands = np.frombuffer(band_bytes, BAND).reshape((len(numbers), SIGNALS, 2))
    width = len(cell_bytes) // (8 * (HOURS + WAITING))
    cells = np.frombuffer(cell_bytes, np.float32).reshape((HOURS + WAITING, width, 2))
    for row in range(start, stop):
        news, is_on_time = NO_NEWS, False
        if len(times) and EARLIEST_TIME <= times[row] <= LATEST_TIME:
            is_on_time = rhythm.hear(clock, times[row])
        head.events += 1
        if is_on_time and not 0.0 < head.hour_ends - clock.now <= HOUR:
            clock.last_hour = clock.hour
            clock.hour, head.hour_ends = rhythm.local_hour(clock.now, offsets)
            if len(slots):
                _enter_hour(head, numbers, slots, cells, clock.hour, reach)
                if head.events - head.stop_events >= LEAST_WINDOW:
                    news, head.stop_events = NEW_HOUR, head.events
        outside = _take(numbers, values, row, head.regularity > 0.5 or head.streak > 0)
        if outside < 0:
            head.streak = 0
        elif _ends_streak(head, clock, numbers, bands, outside, values[row]):
            news = BEGAN
        head.reading_events += 1
        if (
            head.reading_events >= _READING_EVENTS
            or clock.age - head.reading_age >= _READING_SECONDS
            or (clock.dissent and head.regularity > 0.5)
        ):
            found = _close_reading(head, clock, numbers, bands, slots, cells, is_on_time)
            news = news if news == BEGAN or not found else found
            if is_block_over(head, clock):
                close_block(head, clock, numbers, bands, sensitivity)
        if news:
            return row + 1, news
    return stop, NO_NEWS


@inlined
def _take(numbers: Array, values: Array, row: int, takes_all: bool) -> int:
    """Add an event to the reading. Returns the number that is furthest beyond a limit, or -1."""
    outside, furthest = -1, -1.0
    for index in range(len(numbers)):
        number = numbers[index]
        value = values[row, number.column]
        if abs(value) <= _LARGEST:
            number.least, number.most = min(number.least, value), max(number.most, value)
            if value > number.ceiling or value < number.floor:
                within = min(max(value, number.floor), number.ceiling)
                excess = abs(value - within) / (number.ceiling - number.floor + 1e-30)
                outside, furthest = (index, excess) if excess > furthest else (outside, furthest)
                value = value if takes_all else within  # so that one whale moves no average
            number.sum += value
            number.count += 1
    return outside


@step
def _ends_streak(
    head: Any, clock: Any, numbers: Array, bands: Array, index: int, event: Array
) -> bool:
    """Whether an event beyond a limit begins an episode.

    One reading of a gauge tells of the whole key, and one purchase does not. Odd events that come
    between usual ones are left to the scores, as they may be a new group.
    """
    head.streak += 1
    head.outside += 1.0
    number = numbers[index]
    if head.streak == 1:
        head.began = head.began if head.is_open else clock.now
    needed = 1 if head.regularity > 0.5 else 3 if clock.gap >= 5.0 else 6
    is_first = head.is_open or head.outside <= head.streak + 1.0
    if head.streak < (needed if is_first else 5 * needed):
        return False
    value = event[number.column]
    side = HIGH if value > number.ceiling else LOW
    return _hit(head, clock, numbers, bands, index, VALUE, side, value, 1)


@step
def _hit(
    head: Any,
    clock: Any,
    numbers: Array,
    bands: Array,
    index: int,
    signal: int,
    side: int,
    value: float,
    span: int,
) -> bool:
    """A signal is beyond its limit. Returns whether that begins an episode."""
    number = numbers[index]
    is_other = not number.is_involved and head.readings - head.hit_at >= DORMANT
    begins = is_other or not head.is_open
    if begins:
        for other in range(len(numbers)):
            numbers[other].is_involved = 0
        if signal >= DAILY:
            head.began = number.left_at
        elif signal == AVERAGE or head.is_open:
            head.began = clock.now
        head.is_open, head.number, head.signal, head.side = 1, index, signal, side
        head.value, head.span, head.limit = value, span, bands[index, signal, side].limit
        head.low, head.high = -bands[index, signal, LOW].bound, bands[index, signal, HIGH].bound
        usual = number.hourly[max(signal - DAILY, 0)]
        is_reading = signal >= DAILY or (signal == VALUE and head.regularity > 0.5)
        head.is_by_hour = is_reading and usual[HIGH] > -np.inf and not clock.dissent
        if head.is_by_hour:
            # An earlier fault at this hour is not what is usual.
            band = bands[index, VALUE]
            head.low = min(max(-usual[LOW], -band[LOW].bound), band[HIGH].bound)
            head.high = max(min(usual[HIGH], band[HIGH].bound), head.low)
    number.is_involved, head.hit_at, head.hit_age = 1, head.readings, clock.age
    return begins


@step
def _enter_hour(
    head: Any, numbers: Array, slots: Array, cells: Array, hour: int, reach: int
) -> None:
    head.row = rhythm.waiting_row(slots, cells, hour)
    first, last = hour - reach, hour + reach
    for index in range(cells.shape[1]):
        hourly = numbers[index].hourly
        is_seen = rhythm.daily_bound(cells, index, HIGH, hour, hour) > -np.inf
        is_seen_weekly = cells[hour % HOURS, index, HIGH] > -np.inf
        for side in range(2):
            daily = rhythm.daily_bound(cells, index, side, first, last)
            weekly = rhythm.weekly_bound(cells, index, side, first, last)
            hourly[0, side] = daily if is_seen else -np.inf
            hourly[1, side] = weekly if is_seen_weekly else -np.inf


@step
def _close_reading(
    head: Any,
    clock: Any,
    numbers: Array,
    bands: Array,
    slots: Array,
    cells: Array,
    is_on_time: bool,
) -> int:
    events, gap = head.reading_events, clock.age - head.reading_age
    is_regular = events == 1 and abs(gap - head.last_gap) <= head.last_gap / 4
    head.readings += 1
    head.regularity += (is_regular - head.regularity) / min(head.readings + 2, 32)
    head.outside *= 0.9
    head.reading_events, head.reading_age, head.last_gap = 0, clock.age, gap
    has_hour = is_on_time and len(slots) > 0
    if has_hour:
        slots[head.row].weight += 1.0
    # A week that has been seen once only shows how far the next may differ from it.
    signals = WEEKLY if has_hour and slots[clock.hour % HOURS].visits < 2 else SIGNALS
    news = NO_NEWS
    for index in range(len(numbers)):
        number = numbers[index]
        if not number.count:
            continue
        mean = number.sum / number.count
        has_rhythm = has_hour and index < cells.shape[1]
        signal, side = _follow(head, number, bands[index], index, mean, has_rhythm, signals)
        for each in range(2 * has_rhythm):
            cell = cells[head.row, index, each]
            cells[head.row, index, each] = max(cell, mean if each == HIGH else -mean)
        number.run = number.run + 1 if signal >= DAILY else 0
        if number.run == 1:
            number.left_at = clock.now
        if signal == AVERAGE or number.run >= _PERSISTENT:
            value, span = (mean, events) if number.run else (number.average, _AVERAGED * events)
            if _hit(head, clock, numbers, bands, index, signal, side, value, span):
                news = BEGAN
        number.sum, number.count, number.least, number.most = 0.0, 0, np.inf, -np.inf
    if head.is_open and _is_quiet(head, clock):
        head.is_open, news = 0, ENDED
    return news


@inlined
def _follow(
    head: Any, number: Any, bands: Array, index: int, mean: float, has_rhythm: bool, signals: int
) -> tuple[int, int]:
    """Note a number's signals. Returns a smooth one beyond its limit, or -1, and the side."""
    is_first = np.isnan(number.average)
    rate = 1.0 / min(head.readings, _AVERAGED)
    number.average = mean if is_first else number.average + (mean - number.average) * rate
    found, found_side = -1, LOW
    for signal in range(SIGNALS if has_rhythm else DAILY):
        for side in range(2):
            if signal == VALUE:
                level = number.most if side == HIGH else -number.least
            elif signal == AVERAGE:
                level = number.average if side == HIGH else -number.average
                level = level if head.readings >= _AVERAGED else -np.inf
            else:
                usual = number.hourly[signal - DAILY]
                level = (mean if side == HIGH else -mean) - usual[side]
                level = max(level - (usual[LOW] + usual[HIGH]) / 2, 0.0)
                level = level if usual[HIGH] > -np.inf else -np.inf
            band = bands[signal, side]
            band.current = max(band.current, level)
            if level > band.limit and VALUE < signal < signals and found < 0:
                found, found_side = signal, side
            is_watched = index == head.number and signal == head.signal and side == head.side
            if is_watched and level > head.limit:
                head.stayed_at = head.readings
    return found, found_side


@inlined
def _is_quiet(head: Any, clock: Any) -> bool:
    readings, seconds = head.readings - head.hit_at, clock.age - head.hit_age
    if readings >= _QUIET_READINGS:
        return seconds >= _LEAST_QUIET or readings >= 100 * _QUIET_READINGS or not clock.age
    return seconds >= _MOST_QUIET and readings > _PERSISTENT
