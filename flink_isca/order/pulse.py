"""When a key usually has events, and whether its silence has outlasted that.

A key is overdue after several times its longest recent gap. Gaps are measured twice: in all hours,
and in only those in which the key is busy. The second finds a shop that has stopped by day, long
before its silence is as long as a few nights.

All times here are those of the agreed clock, so a key whose own clock is wrong is served too.
"""

from typing import Any, NamedTuple

import numpy as np

from flink_isca.compiled.compiler import kernel
from flink_isca.compiled.steps import inlined, step
from flink_isca.order import agreed_time
from flink_isca.order.agreed_time import ADVANCED, JUMPS, STEP, STOOD, resumed_at, step_of

RAISED, RETURNED, FORGOTTEN = range(3)

_HOUR, _DAY, _WEEK = 3600.0, 86400.0, 7 * 86400.0
_REMEMBERED_HOURS = 512  # three weeks, and a little more
_LEAST_GAP = 75.0  # Shorter ones count as this.
_LEAST_GAPS, _ESTABLISHED_AGE = 30, 2 * _DAY
# The longest gap halves in four weeks, but in no fewer than a hundred gaps.
_FADING, _MOST_FADING = np.log(2) / (4 * _WEEK), np.log(2) / 100
# Gaps in the busy hours may be few. But where events come by chance, some are this many times the
# mean. A night counts in that mean as two hours.
_CHANCE_GAP, _MOST_OF_A_NIGHT = 3.0, 2 * _HOUR
_UNUSUAL_PAUSE = 1.5  # times a key's longest gap. After such a pause of the input, it starts anew.

PULSE = np.dtype(
    [
        ("heard", "f8"),
        ("born", "f8"),
        ("last", "f8"),  # the own time of its last event
        ("not_before", "f8"),  # It cannot be overdue sooner, which spares it the judging.
        ("longest", "f4"),
        ("longest_busy", "f4"),
        ("mean_gap", "f4"),
        ("gaps", "i4"),  # 0 for a new key. It counts no further than is needed.
        ("alerts", "i4"),
        ("established", "?"),
        ("listed", "?"),  # among those that a sweep judges
        ("silent", "?"),
        ("hours", "u1", _REMEMBERED_HOURS // 8),  # a ring of bits: whether it had an event
    ],
    align=True,
)
# An alert that is raised or resolved, with what its key's pulse then was.
CHANGE = np.dtype(
    [(name, "i4") for name in ("slot", "change", "alerts")]
    + [(name, PULSE[name]) for name in ("longest", "longest_busy", "last")]
    + [("time", "f8")],
    align=True,
)


class Watched(NamedTuple):
    """The first item of `listed` and of `changes` counts those that follow it."""

    clock: np.ndarray  # one `CLOCK`
    pulses: np.ndarray  # by slot, where 0 is the whole input
    listed: np.ndarray  # the slots of established keys
    changes: np.ndarray
    factor: float  # So many longest gaps make a key overdue.
    forget_after: float


@kernel
def hear(watched: Watched, slots: np.ndarray, times: np.ndarray, order: np.ndarray) -> None:
    """Take the events in this order.

    A key is judged as it returns, and before a pause of the input would excuse it. So a sweep at
    any other time only finds sooner what would be found anyway.
    """
    clock, whole = watched.clock[0], watched.pulses[0]
    for row in order:
        slot, time = slots[row], times[row]
        pulse = watched.pulses[slot]
        is_last = not pulse.gaps or _is_later(pulse, time, clock.now)
        if is_last and (not pulse.gaps or step_of(time) != step_of(pulse.last)):
            mean_gap = pulse.mean_gap if pulse.established else 0.0
            moved = agreed_time.vote(clock, step_of(time), slot, mean_gap)
            if moved != STOOD:
                _move_clock(watched, moved, step_of(time))
        if pulse.heard != clock.now or not pulse.gaps:
            _hear_key(watched, slot, time)
        if is_last:
            pulse.last = time
        if time < clock.now + STEP:
            whole.last = max(whole.last, time)


@kernel
def sweep(watched: Watched, stopped: float) -> None:
    """Judge every key, and the input if it has `stopped` for some seconds by the wall clock."""
    _judge_keys(watched)
    if stopped:
        _judge_input(watched, watched.clock[0].now + stopped)


@inlined
def _is_later(pulse: Any, time: float, now: float) -> bool:
    """A late event leaves the key's last time as it is, unless that time is in doubt."""
    return bool(time > pulse.last or time < pulse.last - _DAY or pulse.last > now + _HOUR)


@inlined
def _hear_key(watched: Watched, slot: int, time: float) -> None:
    clock, pulse = watched.clock[0], watched.pulses[slot]
    if pulse.silent or clock.now - pulse.heard > 2 * _LEAST_GAP:
        _judge_key(watched, slot)
        _resolve(watched, slot, RETURNED, time)
    if clock.now - pulse.heard >= watched.forget_after:
        pulse.gaps = 0
    _learn(clock, pulse, clock.now, watched.factor, True)
    if pulse.established and not pulse.listed:
        pulse.listed = True
        watched.listed[0] += 1
        watched.listed[watched.listed[0]] = slot


@inlined
def _move_clock(watched: Watched, moved: int, time: float) -> None:
    clock, whole = watched.clock[0], watched.pulses[0]
    until = clock.least if moved == JUMPS else time
    if moved != ADVANCED or until - clock.now > _UNUSUAL_PAUSE * _LEAST_GAP:
        _judge_keys(watched)
        if clock.now >= clock.covered and until - clock.now > 2 * clock.last_advance:
            _judge_input(watched, until)
    _resolve(watched, 0, RETURNED, until)
    _learn(clock, whole, until, watched.factor, False)
    if moved == JUMPS:
        agreed_time.jump(clock)
        _note_event(whole, clock.now)
    elif moved == ADVANCED:
        agreed_time.advance(clock, until)
    else:
        agreed_time.turn_back(clock, until)
        for place in range(1, watched.listed[0] + 1):
            watched.pulses[watched.listed[place]].not_before = until
    whole.last = clock.now


@step
def _judge_keys(watched: Watched) -> None:
    for place in range(1, watched.listed[0] + 1):
        _judge_key(watched, watched.listed[place])


@inlined
def _judge_key(watched: Watched, slot: int) -> None:
    clock, pulse = watched.clock[0], watched.pulses[slot]
    if not pulse.established:
        return
    may_be_overdue = not pulse.silent and clock.now >= pulse.not_before
    if may_be_overdue and _is_overdue(clock, pulse, clock.now, watched.factor, True):
        _report(watched, slot, RAISED, pulse.last)
    if clock.now - pulse.heard >= watched.forget_after:
        _resolve(watched, slot, FORGOTTEN, pulse.last + watched.forget_after)
        pulse.established = False


@step
def _judge_input(watched: Watched, until: float) -> None:
    clock, whole = watched.clock[0], watched.pulses[0]
    if whole.established and not whole.silent:  # noqa: SIM102
        if _is_overdue(clock, whole, until, watched.factor, False):
            _report(watched, 0, RAISED, whole.last)


@inlined
def _resolve(watched: Watched, slot: int, change: int, time: float) -> None:
    if watched.pulses[slot].silent:
        _report(watched, slot, change, time)


@step
def _report(watched: Watched, slot: int, change: int, time: float) -> None:
    pulse, changes = watched.pulses[slot], watched.changes
    pulse.silent = change == RAISED
    pulse.alerts += pulse.silent
    changes[0].slot += 1
    own = changes[changes[0].slot]
    own.slot, own.change, own.time, own.alerts = slot, change, time, pulse.alerts
    own.last, own.longest, own.longest_busy = pulse.last, pulse.longest, _busy_gap(pulse)


@step
def _is_overdue(clock: Any, pulse: Any, now: float, factor: float, excused: bool) -> bool:
    """If `excused`, a silence counts only from the end of the input's last unusual pause."""
    longest, busy = max(pulse.longest, _LEAST_GAP), _busy_gap(pulse)
    if now - pulse.heard <= factor * min(longest, busy):
        return False
    since = busy_since = pulse.heard
    if excused:
        since = resumed_at(clock, since, _UNUSUAL_PAUSE * longest)
        busy_since = resumed_at(clock, busy_since, _UNUSUAL_PAUSE * busy)
    left = min(factor * longest - (now - since), factor * busy - _busy(pulse, busy_since, now))
    pulse.not_before = now + left - STEP
    return bool(left < 0)


@step
def _learn(clock: Any, pulse: Any, now: float, factor: float, is_key: bool) -> None:
    """The key has an event."""
    gap = now - pulse.heard
    if not pulse.gaps:
        pulse.longest = pulse.longest_busy = pulse.mean_gap = pulse.alerts = 0
        pulse.established = False
    elif gap > 0:
        fading, busy = 1 - min(gap * _FADING, _MOST_FADING), gap
        if gap > pulse.longest_busy:
            busy, usual = _busy(pulse, pulse.heard, now), _busy_gap(pulse)
            is_excused = is_key and resumed_at(clock, pulse.heard, 2 * usual) > pulse.heard
            # One outage should not hide the next. Gaps that recur are usual after a few times.
            if is_excused or busy > factor * usual:
                busy = min(busy, 2 * usual)
        pulse.mean_gap += (min(gap, _MOST_OF_A_NIGHT) - pulse.mean_gap) / pulse.gaps
        pulse.longest = max(pulse.longest * fading, gap)
        pulse.longest_busy = max(pulse.longest_busy * fading, busy)
    _note_event(pulse, now)
    pulse.gaps = min(pulse.gaps + 1, _LEAST_GAPS)
    if pulse.gaps == _LEAST_GAPS and not pulse.established:
        pulse.established = now - pulse.born >= min(_ESTABLISHED_AGE, (now - clock.began) / 2)


@inlined
def _busy_gap(pulse: Any) -> Any:
    """The longest gap to expect in the key's busy hours."""
    return max(pulse.longest_busy, _CHANCE_GAP * pulse.mean_gap, _LEAST_GAP)


@inlined
def _note_event(pulse: Any, now: float) -> None:
    hour, last_hour = _hour_of(now), _hour_of(pulse.heard)
    pulse.heard = pulse.not_before = now
    if not pulse.gaps or hour < last_hour:
        pulse.born = now
    elif hour == last_hour:
        return
    for passed in range(max(last_hour, hour - _REMEMBERED_HOURS) + 1, hour):
        pulse.hours[passed % _REMEMBERED_HOURS >> 3] &= ~(1 << (passed & 7))
    pulse.hours[hour % _REMEMBERED_HOURS >> 3] |= 1 << (hour & 7)


@inlined
def _hour_of(time: float) -> int:
    return int(np.floor(time / _HOUR))


@step
def _busy(pulse: Any, start: float, end: float) -> float:
    """The seconds of this time in which the key is usually busy.

    An hour counts only between two others that do, so that a shift of an hour changes nothing.
    """
    first, last = _hour_of(start), min(_hour_of(end), _hour_of(start) + _REMEMBERED_HOURS)
    seconds, before, within = 0.0, _is_active(pulse, first - 1), _is_active(pulse, first)
    for hour in range(first, last + 1):
        after = _is_active(pulse, hour + 1)
        if before and within and after:
            seconds += min(end, (hour + 1) * _HOUR) - max(start, hour * _HOUR)
        before, within = within, after
    return seconds


@step
def _is_active(pulse: Any, hour: int) -> bool:
    """Whether most earlier weeks had an event in this hour, or failing those, all earlier days."""
    newest = _hour_of(pulse.heard)
    oldest = max(_hour_of(pulse.born), newest - _REMEMBERED_HOURS + 1)
    for period in (168, 24):
        seen = active = 0
        earlier = hour - period * max((hour - newest + period - 1) // period, 1)
        while earlier >= oldest:
            active += pulse.hours[earlier % _REMEMBERED_HOURS >> 3] >> (earlier & 7) & 1
            seen, earlier = seen + 1, earlier - period
        if seen:
            return bool(2 * active > seen if period == 168 else active == seen)
    return True
