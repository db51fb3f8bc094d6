"""Events that wait until the clock knows whether to believe their times."""

import numpy as np

from flink_isca.compiled.compiler import kernel
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import step
from flink_isca.model.kernels.clock import (
    ends_hold,
    in_range,
    keep_time,
    looks_stray,
    released_time,
)
from flink_isca.model.kernels.intake import make_part, read_row, stretch_of
from flink_isca.model.kernels.parts import aim_at_part
from flink_isca.model.kernels.search import cheapest_host, nearest_anchor
from flink_isca.model.kernels.spheres import adopt, radius_limit, refresh
from flink_isca.model.kernels.state import GIVEN_WEIGHT, NONE, TIME, VALUES, State, open_state

# A read hides a held event that is further than this many typical distances from every sphere.
FOLDED_WITHIN = 64.0


@step
def hold(state: State, time: float, weight: float) -> None:
    """Keep the event in hand. One of no weight is kept for its time alone."""
    held = state.held_events[state.held]
    held[TIME], held[GIVEN_WEIGHT] = time, weight
    for feature in range(state.features):
        held[VALUES + feature] = state.means[state.hand, feature]
    for at in range(state.id_width):
        is_used = at < state.longest_id
        state.held_ids[state.held, at] = state.exemplars[state.hand, at] if is_used else 0
    state.held += 1


@step
def _take_back(state: State, row: int) -> int:
    """Put a held event in hand, and count the features that it has."""
    for at in range(state.longest_id):
        state.exemplars[state.hand, at] = state.held_ids[row, at]
    values = state.held_events[row, VALUES : VALUES + state.features]
    return read_row(values, state.means[state.hand], False)


@step
def release(state: State) -> tuple[int, float, float]:
    """Put the oldest held event in hand. Returns its number of features, its time and weight."""
    row = state.held - state.releasing
    time = released_time(state, state.held_events[row, TIME])
    state.releasing -= 1
    if not state.releasing:
        state.held, state.believed_until = 0, 0.0
    return _take_back(state, row), time, state.held_events[row, GIVEN_WEIGHT]


@step
def stand_in(state: State, present: int, weight: float) -> int:
    """Make the held event in hand a part, and return the sphere that shows it meanwhile, if any."""
    stretch = stretch_of(state, present)
    make_part(state, weight, state.clock)
    state.suspicion[state.hand] = 0.0
    aim_at_part(state, state.hand)
    anchor, apart, radius = nearest_anchor(state)
    if apart * stretch <= radius:
        return anchor
    host, distance = cheapest_host(state, 0.0, state.capacity - 1)
    reach = max(FOLDED_WITHIN * state.typical, 1.0 if state.adapts_scale else 0.0)
    return host if distance * stretch <= (radius_limit(state) or reach) else NONE


@step
def fold_held(state: State) -> None:
    """Add the held events to the spheres that there are, as of the clock."""
    for row in range(state.held):
        state.stray_times += looks_stray(state, state.held_events[row, TIME])
        weight = state.held_events[row, GIVEN_WEIGHT]
        if weight > 0.0 and np.isfinite(weight):
            host = stand_in(state, _take_back(state, row), weight)
            if host == NONE:
                state.unplaced += 1
            else:
                adopt(state, host, state.hand)
                refresh(state, host)
    state.held, state.votes_ahead = 0, 0.0


@kernel
def read_times(memory: Array, start: int, times: Array, counted: Array, clocks: Array) -> int:
    """Run the clock without learning. Returns the first row for which there is no room."""
    state = open_state(memory)
    for row in range(start, len(times)):
        if state.held == state.held_rows:
            return row
        given = in_range(times[row])
        if state.held and ends_hold(state, given):
            while state.releasing:
                release(state)
        time = keep_time(state, given)
        if np.isnan(time):
            hold(state, given, 0.0)
        state.events, state.faded_events = state.events + 1, state.faded_events + 1.0
        counted[row], clocks[row] = state.clock if np.isnan(time) else time, state.clock
    return len(times)
