"""What share of a key's events is usual for each persona, and how much it varies anyway.

Each persona has a column. So has each anchor, and so have the events of unusual score. A window is
the events between two judgements.
"""

from typing import Any

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined, step
from flink_isca.insight import rhythm
from flink_isca.insight.rhythm import DAY, HIGH, HOUR, HOURS, LOW, MEAN
from flink_isca.insight.tables import record_type

UNUSUAL = -1  # the id of the first column. A persona has its own, and an anchor one below this.
RECOVERED, ACCEPTED, REGROUPED = range(1, 4)
LEAST_BASIS = 1000.0  # events

HEAD = record_type(
    i8="events judged_events windows first_hour last_hour "
    "has_week has_hours is_shifting unusual_at",
    f8="window_began window_age top_score wander longest_run",
)
COLUMN = record_type(
    i8="id persona began_events",  # An anchor is in `persona`.
    f8="began began_age run_began run_age",
    f4="count usual basis lately "  # at any hour: the share, the events behind it, and that of late
    "middle exact low high support "  # for this window: near its hours, in them, at least, at most
    "residual residual_variance dispersion wander "
    "run run_count run_usual "  # the latest windows in which it had nearly all events
    "events observed expected typical unusual all_events all_typical "  # sums over an excursion
    "lull "  # the latest events, among which a surge did not show
    "old_dispersion old_wander bar",  # as they were before the excursion
    i2="windows",
    i1="is_present is_awaited is_raised is_judged is_peer side ending",
)

_HALF_LIFE, _HALF_LIFE_EVENTS = 7 * HOUR, 10_000  # Both must pass.
_LATELY_EVENTS = 1000
_LONGEST_SPAN = 48  # hours in a window, beyond which they say nothing
_CONFIDENCE = 2.0  # deviations by which one window's share may have been chance
_WARM_WINDOWS, _NOISE_WINDOWS = 16, 30
_WIDEST_STEP = 2.5  # deviations that a residual counts for


@inlined
def angle(share: float) -> float:
    """On this scale, chance varies every share of n events by 1 / sqrt(n)."""
    return 2.0 * np.arcsin(np.sqrt(min(max(share, 0.0), 1.0)))


@inlined
def _share(angle: float) -> float:
    return np.sin(min(max(angle, 0.0), np.pi) / 2) ** 2


@step
def expect(head: Any, columns: Array, slots: Array, cells: Array, reach: int) -> None:
    """Fill in what is usual for this window: by its hours of the week, or of the day, or at all.

    Peers are the personas that are compared with each other. One that is in trouble, or whose past
    is not known, is left out, so that its change does not show again in all the others.
    """
    first, last = head.first_hour, head.last_hour
    head.has_hours = len(slots) > 0 and 0 <= last - first < _LONGEST_SPAN
    head.has_week = head.has_hours and rhythm.daily_bound(cells, 0, HIGH, last, last) > -np.inf
    visits = slots[last % HOURS].visits if head.has_week else 0
    for index in range(len(columns)):
        column = columns[index]
        column.middle = column.exact = column.low = column.high = column.usual
        column.support, is_alike = column.basis, True
        if head.has_week:
            is_weekly = cells[last % HOURS, index, HIGH] > -np.inf
            days, is_alike = 1 if is_weekly else 7, is_weekly or not visits
            column.exact, support = _mean(slots, cells, index, first, last, days)
            start, end = first - reach, last + reach
            column.middle, column.support = _mean(slots, cells, index, start, end, days)
            # Other days would mislead for a persona that is younger than the key's week.
            column.support = column.support if support and (is_alike or column.is_raised) else 0.0
            if is_weekly:
                low = rhythm.weekly_bound(cells, index, LOW, start, end)
            else:
                low = rhythm.daily_bound(cells, index, LOW, start, end)
            # One earlier week may have been the odd one.
            if is_weekly and visits >= 2:
                high = rhythm.weekly_bound(cells, index, HIGH, start, end)
            else:
                high = rhythm.daily_bound(cells, index, HIGH, start, end)
            column.low, column.high = min(column.middle, -low), max(column.middle, high)
        is_counted = column.is_present or column.is_awaited
        is_known = column.basis >= LEAST_BASIS and column.support > 0.0 and is_counted
        column.is_judged = is_known or (column.is_raised and column.support > 0.0)
        column.is_peer = is_known and column.id >= 0 and not column.is_raised


@step
def _mean(
    slots: Array, cells: Array, index: int, first: int, last: int, days: int
) -> tuple[float, float]:
    """A column's share at these hours of so many days, and the events behind it."""
    total = weight = 0.0
    for day in range(days):
        for hour in range(first - 24 * day, last - 24 * day + 1):
            if cells[hour % HOURS, index, HIGH] > -np.inf:
                total += slots[hour % HOURS].weight * cells[hour % HOURS, index, MEAN]
                weight += slots[hour % HOURS].weight
    return total / (weight + 1e-30), weight


@step
def note_noise(
    head: Any, column: Any, residual: float, is_within: bool, events: float, seconds: float
) -> None:
    """Real shares vary more than chance would make them, in two ways.

    Events come in runs, such as the lines of one basket. That is the `dispersion`, a factor that
    shows between one window and the next. A share also strays for long, as that of a sensor's
    state does. That is the `wander`, a variance that two windows have in common, and that no number
    of events averages away.
    """
    rate = 1 / _NOISE_WINDOWS if not seconds else min(1 / _NOISE_WINDOWS, seconds / DAY)
    rate = max(rate, 1 / head.windows)
    if head.windows > _WARM_WINDOWS:
        most = _WIDEST_STEP * np.sqrt(
            max(column.dispersion, 1.0) / events + max(column.wander, 0.0)
        )
        is_wide = angle(column.high) - angle(column.low) > _WIDEST_STEP / np.sqrt(events)
        if is_within and is_wide:
            return  # The share always turns at about this hour.
        residual = min(max(residual, -most), most)
    change = (residual - column.residual) ** 2 / (1 / events + column.residual_variance)
    column.dispersion += (change - column.dispersion) * rate
    column.wander += (residual * column.residual - column.wander) * rate
    column.residual, column.residual_variance = residual, 1 / events


@step
def learn(
    head: Any, columns: Array, slots: Array, cells: Array, seconds: float, is_troubled: bool
) -> None:
    """Take in the window. The week learns from trouble too, since a habit is trouble at first."""
    events = head.events - head.judged_events
    halvings = events / _HALF_LIFE_EVENTS
    fade = 0.5 ** (min(halvings, seconds / _HALF_LIFE) if seconds else halvings)
    for column in columns:
        share = column.count / events
        column.lately += (share - column.lately) * events / (events + _LATELY_EVENTS)
        if not is_troubled and (column.basis or column.is_present):
            column.basis = fade * column.basis + events
            column.usual += (share - column.usual) * events / column.basis
    _fit_together(columns)
    hours, slack = head.last_hour - head.first_hour + 1, _CONFIDENCE / np.sqrt(events)
    for hour in range(head.first_hour, head.first_hour + hours * head.has_hours):
        row = rhythm.waiting_row(slots, cells, hour)
        slots[row].weight += events / hours
        for index in range(len(columns)):
            column, cell = columns[index], cells[row, index]
            if column.basis or column.is_present:
                share = column.count / events
                mean = cell[MEAN] if cell[HIGH] > -np.inf else share
                cell[MEAN] = mean + (share - mean) * events / hours / slots[row].weight
                cell[LOW] = max(cell[LOW], -_share(angle(share) + slack))
                cell[HIGH] = max(cell[HIGH], _share(angle(share) - slack))


@inlined
def _fit_together(columns: Array) -> None:
    """A new persona's share is soon learned. The old ones make room for it as soon."""
    old = young = 0.0
    for column in columns:
        if column.id >= 0 and column.basis >= 2 * LEAST_BASIS:
            old += column.usual
        elif column.id >= 0:
            young += column.usual
    for column in columns:
        if column.id >= 0 and column.basis >= 2 * LEAST_BASIS and old > 0.0:
            column.usual *= max(1.0 - young, 0.01) / old


@step
def accept(head: Any, columns: Array, cells: Array, changed: int) -> None:
    """A column's change has lasted. The week allows for it until it has learned the new shares."""
    column = columns[changed]
    share, usual = column.observed / column.all_events, column.all_typical / column.all_events
    for index in range(len(columns)):
        other = columns[index]
        other.usual = other.lately
        other.basis = max(other.basis, 2 * LEAST_BASIS) if other.is_present else other.basis
        factor = (share / (usual + 1e-9)) if index == changed else (1 - share) / (1.001 - usual)
        is_moved = head.has_week and (index == changed or min(column.id, other.id) >= 0)
        for row in range(len(cells) * is_moved):
            cell = cells[row, index]
            if cell[HIGH] > -np.inf:
                moved = share if index == changed and share > usual else min(cell[MEAN] * factor, 1)
                cell[LOW], cell[HIGH] = max(cell[LOW], -moved), max(cell[HIGH], moved)
