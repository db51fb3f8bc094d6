"""A key's clock, which moves far only when several events agree, and returns if most object.

An event far ahead of the clock is held back until the next ones confirm or refute its time. One far
behind is learned at once. A stray, whose time is not believed, is learned as of the clock.
"""

import numpy as np

from flink_isca.compiled.steps import inlined, step
from flink_isca.limits import EARLIEST_TIME, LATEST_TIME
from flink_isca.model.kernels.ageing import advance, shift_clock, start_clock, turn_clock_back
from flink_isca.model.kernels.state import CONFIRMING_EVENTS, TIME, State

# An event agrees with the clock within this many usual gaps between events.
USUAL_GAPS = 8.0
# The usual gap is an average over about this many events.
GAP_EVENTS = 8.0
# A pause this many times as long as an earlier one is no surprise.
LIKE_PAUSE = 1.5
# What an event that agrees with the clock takes from the votes against it, and one in 1970.
OBJECTION, UNSET_OBJECTION = 2, 0.25
# A clock that has been right for long is turned back by this many events, or by this share of all.
OUTVOTING_EVENTS, OUTVOTING_SHARE = 1024, 0.02
# A device that has not been told the time starts in 1970. No such clock runs on until 2000.
UNSET_BEFORE, SET_AFTER = 366 * 86400.0, 946684800.0


@inlined
def in_range(time: float) -> float:
    return min(max(time, EARLIEST_TIME), LATEST_TIME)


@inlined
def keep_time(state: State, time: float) -> float:
    """Hear an event's time, and return that as of which to learn it, or NaN to hold it back."""
    if not is_timely(state, time):
        return _hear_unusual(state, time)
    if state.votes_ahead or state.votes_behind:
        _object(state)
    _accept(state, time)
    return time


@inlined
def is_timely(state: State, time: float) -> bool:
    """Whether the clock believes this time at once."""
    return state.timed >= CONFIRMING_EVENTS and _agrees(state, time)


@step
def _object(state: State) -> None:
    objection = UNSET_OBJECTION if abs(state.clock) < UNSET_BEFORE else OBJECTION
    state.votes_ahead = max(state.votes_ahead - objection, 0.0)
    state.votes_behind = max(state.votes_behind - OBJECTION, 0)


@inlined
def _tolerance(state: State) -> float:
    return max(state.least_tolerance, USUAL_GAPS * state.usual_gap)


@inlined
def _agrees(state: State, time: float) -> bool:
    tolerance = _tolerance(state)
    return -min(tolerance, state.lateness) <= time - state.clock <= tolerance


@inlined
def _accept(state: State, time: float) -> None:
    gap = min(abs(time - state.clock + state.lag), _tolerance(state))
    state.usual_gap += (gap - state.usual_gap) / GAP_EVENTS
    advance(state, time)
    state.lag, state.expects_jump = state.clock - time, 0


@step
def _believe(state: State, time: float) -> float:
    """`_accept` as a call, so that only the path of a usual event holds a copy of its code."""
    _accept(state, time)
    return time


@step
def _disbelieve(state: State) -> float:
    state.stray_times += 1
    advance(state, state.clock)
    return state.clock


@inlined
def _is_being_set(before: float, after: float) -> bool:
    return abs(before) < UNSET_BEFORE and after > SET_AFTER


@step
def _hear_unusual(state: State, time: float) -> float:
    if not state.timed or (
        state.timed < CONFIRMING_EVENTS and not _is_being_set(time, state.clock)
    ):
        return _hear_early(state, time)
    if time < state.clock:
        return _hear_behind(state, time)
    if state.expects_jump:
        state.former_clock, state.jumped_at = state.clock, state.events
        return _believe(state, time)
    state.votes_ahead = _votes_ahead(state, time)
    return np.nan


@step
def _hear_early(state: State, time: float) -> float:
    """Nothing tells which of the first times is wrong, so the clock follows each, at no cost."""
    if not state.timed:
        start_clock(state, time)
        return time
    jump, usual_gap = time - state.clock, state.usual_gap if state.timed > 1 else np.inf
    if jump < -state.lateness:
        state.stray_times += 1
        turn_clock_back(state, time)
    elif _is_being_set(state.clock, time):
        state.stray_times += state.events - state.jumped_at
        shift_clock(state, time)
    elif jump > state.harmless_jump:
        shift_clock(state, time)
    if abs(jump) > state.lateness:
        state.jumped_at = state.events
    _believe(state, time)
    state.timed, state.usual_gap = state.timed + 1, min(usual_gap, abs(jump))
    return time


@step
def _hear_behind(state: State, time: float) -> float:
    """It is late, or a stray, unless more events are behind the clock than were ever on it."""
    state.votes_behind += 1
    undoes_last_jump = time >= state.former_clock - state.lateness
    since = state.jumped_at if undoes_last_jump else 0
    supporters = max(state.events + 1 - since - state.votes_behind, 0)
    is_late = state.clock - time <= state.lateness
    enough = min(supporters + 1, max(OUTVOTING_EVENTS, int(OUTVOTING_SHARE * state.events)))
    if state.votes_behind < max(enough, 2):
        return _believe(state, time) if is_late else _disbelieve(state)
    # Further behind, the voters were counted in place of the supporters, and were as many.
    if is_late and state.votes_behind > supporters:
        state.stray_times += supporters
    turn_clock_back(state, time)
    state.former_clock, state.jumped_at = time, state.events
    state.votes_behind, state.longest_pause = 0, 0.0
    return _believe(state, time)


@step
def _votes_ahead(state: State, time: float) -> float:
    """The votes for a jump with this event's. Times that only rise count half: chance does that."""
    gap = time - state.held_events[state.held - 1, TIME] if state.held else 0.0
    if abs(gap) <= _tolerance(state):
        return state.votes_ahead + 1.0
    return state.votes_ahead + 0.5 if gap > 0.0 else max(state.votes_ahead - OBJECTION, 0.0)


@step
def _longest_burst(state: State) -> int:
    """The most wrong times to expect in a row. 1% of a stream is 3% of its first third."""
    at_stake = min(state.events - state.held - state.expired_size, 32.0 * state.faded_events)
    return int(min(at_stake / 32.0, state.most_held - 3))


@step
def ends_hold(state: State, time: float) -> bool:
    """Whether this time decides about the held events. If so they are to be released before it."""
    if not _agrees(state, time):
        if not (time > state.clock and _confirms_jump(state, time)):
            return False
        _jump(state, time)
    state.releasing, state.believed_until = state.held, max(time, state.clock) + _tolerance(state)
    return True


@step
def _confirms_jump(state: State, time: float) -> bool:
    burst, needed = _longest_burst(state), CONFIRMING_EVENTS
    if state.held + 1 >= min(2 * burst + 4 * CONFIRMING_EVENTS, state.most_held):
        return True  # They do not agree with each other, but all say that the clock is behind.
    is_usual = time - state.clock <= max(state.harmless_jump, LIKE_PAUSE * state.longest_pause)
    if not is_usual and not _is_being_set(state.clock, time):
        needed = max(needed, burst + 1)
    votes = _votes_ahead(state, time)
    # An event that lies far from the one before may be a stray among true ones.
    return votes >= needed + (0 if votes >= state.votes_ahead + 1.0 else 1)


@step
def _jump(state: State, time: float) -> None:
    """Move to the earliest of this time and the held ones. From a wrong clock, no time passes."""
    for row in range(state.held):
        time = min(time, state.held_events[row, TIME])
    supporters = max(state.events - state.held - state.jumped_at, 0)
    if _is_being_set(state.clock, time):
        state.stray_times += supporters
        shift_clock(state, time)
    elif supporters <= 1 and time - state.clock > state.harmless_jump:
        shift_clock(state, time)
    state.longest_pause = max(state.longest_pause, time - state.clock)
    # While the last far jump may yet be a burst of strays, the way back from it stays open.
    if supporters > _longest_burst(state) or state.clock - state.former_clock <= state.lateness:
        state.former_clock, state.jumped_at = state.clock, max(state.events - state.held, 0)
    state.votes_ahead, state.votes_behind = 0.0, 0
    _believe(state, max(time, state.clock))


@step
def released_time(state: State, time: float) -> float:
    """The time as of which to learn an event that was held."""
    if state.clock - state.lateness <= time <= state.believed_until:
        return _believe(state, time)
    return _disbelieve(state)


@inlined
def looks_stray(state: State, time: float) -> bool:
    """Whether a read should count an event that is still held."""
    return time - state.clock > max(state.lateness, LIKE_PAUSE * state.longest_pause)
