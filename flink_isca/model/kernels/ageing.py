"""The passing of time: weights decay, and spheres without events expire."""

import numpy as np

from flink_isca.compiled.compiler import kernel
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined, step
from flink_isca.model.kernels.moments import fade_moments
from flink_isca.model.kernels.parts import parts_of
from flink_isca.model.kernels.spheres import dissolve, retire, set_weight, settle_pending
from flink_isca.model.kernels.state import ANCHOR, FREE, LIGHTEST, PENDING, State, open_state

# Once new events weigh this many doublings more than at the landmark, the landmark moves.
MOST_DOUBLINGS = 16
# The moments decay in steps of this many halvings.
FADE_STEP = 1 / 32


@inlined
def forward_weight(state: State, time: float) -> float:
    """The stored weight of an event of weight 1 at this time."""
    if state.decay_rate == 0.0 or time == state.landmark:
        return state.event_factor
    return state.event_factor * np.exp2((time - state.landmark) * state.decay_rate)


@inlined
def advance(state: State, time: float) -> None:
    """Move the clock to `time`, if that is later."""
    if not state.timed:
        _start_clock(state, time)
    elif time > state.clock:
        state.clock = time
        if (time - state.faded_at) * state.fastest_fade > FADE_STEP:
            fade_moments(state)
        if (time - state.landmark) * state.decay_rate > MOST_DOUBLINGS:
            rebase(state)
        expire_if_due(state)


@inlined
def decay_by_event(state: State) -> None:
    if state.event_growth > 1.0:
        state.event_factor *= state.event_growth
        if state.event_factor > state.faded_factor * 2.0**FADE_STEP:
            fade_moments(state)
        if state.event_factor > 2.0**MOST_DOUBLINGS:
            rebase(state)


@step
def _start_clock(state: State, time: float) -> None:
    """Events that came without a time count as having come now."""
    state.timed = 1
    state.clock = state.landmark = state.faded_at = state.oldest = time
    for sphere in range(state.slots):
        if state.spheres[sphere].count:
            state.spheres[sphere].last = time
        for part in parts_of(state, sphere):
            state.parts[part].last = time


@step
def rebase(state: State) -> None:
    """Apply the decay so far to every weight, so that `forward_weight` is 1 again."""
    factor = max(1.0 / forward_weight(state, state.clock), LIGHTEST)
    fade_moments(state)
    state.halvings += (state.clock - state.landmark) * state.decay_rate + np.log2(
        state.event_factor
    )
    state.landmark, state.event_factor, state.faded_factor = state.clock, 1.0, 1.0
    state.least_merge_cost *= factor
    for sphere in range(state.slots):
        record, weight = state.spheres[sphere], 0.0
        for part in parts_of(state, sphere):
            state.weights[part] = max(state.weights[part] * factor, LIGHTEST)
            state.parts[part].scatter *= factor
            weight += state.weights[part]
        set_weight(state, sphere, weight)
        record.error *= factor
        record.maintain_weight *= factor
        state.merge_costs[sphere] *= factor
        for feature in range(state.features):
            state.grain[sphere, feature] *= factor


@inlined
def expire_if_due(state: State) -> None:
    if state.clock - state.oldest >= state.max_age:
        expire(state, state.max_age)


@kernel
def expire_all(memory: Array) -> None:
    expire(open_state(memory), 0.0)


@step
def expire(state: State, age: float) -> None:
    """Archive the spheres that have had no event for this long."""
    for sphere in range(state.slots if state.pending else 0):
        record = state.spheres[sphere]
        if record.role == PENDING and state.clock - record.last >= age:
            dissolve(state, sphere)
    # In a sparse stream this runs at every event, so the loop keeps to local numbers.
    oldest = now = state.clock
    for sphere in range(state.slots):
        record = state.spheres[sphere]
        if record.role in (FREE, ANCHOR):
            continue
        if record.role == PENDING or now - record.last < age:
            oldest = min(oldest, record.last)
        else:
            retire(state, sphere)
    state.oldest = oldest
    settle_pending(state)
