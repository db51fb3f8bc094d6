"""What a key has been like at each hour of the week, and the clock that tells the hour.

A `Week` has a row for each hour of the week and a column for each thing that is watched. A cell
holds the lowest and the highest value of that hour, and may hold a mean. The last few hours wait
in rows of their own, so that a change is never compared with its own start.
"""

import functools
from datetime import datetime
from typing import Any, Self
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined, step

HOUR, DAY = 3600.0, 86400.0
HOURS, WAITING = 168, 8
LEAST_WINDOW = 24  # the fewest events by which an hour is judged
# A cell's entries. The lowest value is negated, so that both sides are maxima, and -inf is unknown.
LOW, HIGH, MEAN = range(3)
SLOT = np.dtype([("hour", "<i4"), ("visits", "<i4"), ("weight", "<f4")])
CLOCK = np.dtype(
    [
        ("now", "<f8"),  # NaN until an event has had a time
        ("age", "<f8"),  # seconds, without jumps of over a day
        ("gap", "<f8"),  # the usual one between events
        ("hour", "<i8"),  # local, since 1970
        ("last_hour", "<i8"),  # the one before that in which an event came
        ("dissent", "<i8"),  # events in a row that were far from `now`
    ]
)

_BOUND_FADE, _MEAN_FADE = 0.3, 0.7  # at each visit
_HABIT_DAYS = 3  # What came at an hour on so many days in a row is usual there on any day.
_CONFIRMING = 3
_ZONE_YEARS = 1970, 2100


class Week(msgspec.Struct, omit_defaults=True):
    """It is empty for a key that is young, sparse or without times."""

    slots: bytearray = msgspec.field(default_factory=bytearray)  # of `SLOT`
    cells: bytearray = msgspec.field(default_factory=bytearray)  # float32: row, column, entry

    @classmethod
    def unknown(cls, columns: int, entries: int) -> Self:
        cells = np.full((HOURS + WAITING, columns, entries), -np.inf, np.float32)
        return cls(bytearray((HOURS + WAITING) * SLOT.itemsize), bytearray(cells))


def new_clock() -> bytearray:
    clock = np.zeros(1, CLOCK)
    clock["now"] = np.nan
    return bytearray(clock)


@functools.cache
def offsets_of(zone: str | None) -> Array:
    """Two rows: the times at which the zone's offset changes, and the offset from each on."""
    changes = [(-np.inf, 0.0)]
    if zone:
        info = ZoneInfo(zone)

        def offset(time: int) -> float:
            return datetime.fromtimestamp(time, info).utcoffset().total_seconds()  # type: ignore[union-attr]

        week, quarter = 7 * int(DAY), int(HOUR) // 4
        first, last = (int((year - 1970) * 365.25 * DAY) // week * week for year in _ZONE_YEARS)
        changes = [(-np.inf, offset(first))]
        for end in range(first + week, last, week):
            if offset(end) != changes[-1][1]:
                early, late = end - week, end
                while late - early > quarter:
                    middle = early + (late - early) // quarter // 2 * quarter
                    is_before = offset(middle) == changes[-1][1]
                    early, late = (middle, late) if is_before else (early, middle)
                changes.append((late, offset(late)))
    return np.array(changes).T.copy()


def reach_in(zone: str | None) -> int:
    """How many hours early or late a habit may come. Daylight saving adds one."""
    return 1 if zone else 2


@inlined
def hear(clock: Any, time: float) -> bool:
    """Follow an event's time, and say whether it is that of the clock.

    The model's clock would not do, since it is known only after the event has been learned.
    """
    ahead = time - clock.now
    if -HOUR <= ahead <= max(2 * HOUR, 4 * clock.gap):
        clock.dissent = 0
        if ahead > 0.0:
            clock.now, clock.age = time, clock.age + ahead
            clock.gap += (ahead - clock.gap) / 8
        return True
    if np.isnan(time):
        return False
    clock.dissent += 1
    if clock.dissent < _CONFIRMING and not np.isnan(clock.now):
        return False
    if ahead > 0.0:
        clock.age += min(ahead, DAY)
        clock.gap += (min(ahead / _CONFIRMING, 8 * max(clock.gap, HOUR)) - clock.gap) / 8
    clock.now, clock.dissent = time, 0
    return True


@step
def local_hour(time: float, offsets: Array) -> tuple[int, float]:
    """The hour, and the time at which it ends."""
    low, high = 0, offsets.shape[1]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if offsets[0, middle] <= time else (low, middle)
    hour = int(np.floor((time + offsets[1, low]) / HOUR))
    return hour, (hour + 1) * HOUR - offsets[1, low]


@step
def waiting_row(slots: Array, cells: Array, hour: int) -> int:
    """The row in which to note this hour. Hours that have waited long enough join the week."""
    own = HOURS + hour % WAITING
    for row in range(HOURS, HOURS + WAITING):
        apart = abs(hour - slots[row].hour)
        if slots[row].weight and (apart >= WAITING or (row == own and apart)):
            _join_week(slots, cells, row)
    slots[own].hour = hour
    return own


@step
def _join_week(slots: Array, cells: Array, row: int) -> None:
    place = slots[row].hour % HOURS
    weight = _MEAN_FADE * slots[place].weight + slots[row].weight
    for column in range(cells.shape[1]):
        is_known, has_come = (
            cells[place, column, HIGH] > -np.inf,
            cells[row, column, HIGH] > -np.inf,
        )
        for entry in range(cells.shape[2] if has_come else 0):
            old, new = cells[place, column, entry], cells[row, column, entry]
            if is_known and entry == MEAN:
                new = old + (new - old) * slots[row].weight / weight
            elif new < old:
                new = old + (new - old) * _BOUND_FADE
            cells[place, column, entry], cells[row, column, entry] = new, -np.inf
    slots[place].weight, slots[row].weight = weight, 0.0
    slots[place].visits += 1


@step
def _highest(cells: Array, column: int, side: int, first: int, last: int) -> float:
    highest, row = -np.inf, first % HOURS
    for _ in range(last - first + 1):
        highest = max(highest, cells[np.uint64(row), np.uint64(column), np.uint64(side)])
        row = row + 1 if row + 1 < HOURS else 0
    return highest


@step
def weekly_bound(cells: Array, column: int, side: int, first: int, last: int) -> float:
    """The furthest that a column has gone at these hours of the week."""
    habit = np.inf
    for days in range(1, _HABIT_DAYS + 1):
        habit = min(habit, _highest(cells, column, side, first - 24 * days, last - 24 * days))
    return max(habit, _highest(cells, column, side, first, last))


@step
def daily_bound(cells: Array, column: int, side: int, first: int, last: int) -> float:
    """The furthest that it has gone at these hours of any day."""
    highest = -np.inf
    for days in range(7):
        highest = max(highest, _highest(cells, column, side, first - 24 * days, last - 24 * days))
    return highest
