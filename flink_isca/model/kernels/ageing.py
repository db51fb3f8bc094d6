"""The passing of time: weights decay, and spheres without events expire.

With a duration of "auto", forgetting waits for evidence: time counts only as fast as events come.
"""

import numpy as np

from flink_isca.compiled.steps import inlined, step
from flink_isca.model.kernels.moments import fade_moments
from flink_isca.model.kernels.parts import parts_of
from flink_isca.model.kernels.spheres import dissolve, retire, set_weight, settle_pending
from flink_isca.model.kernels.state import ANCHOR, FREE, LIGHTEST, PENDING, State
from flink_isca.model.settings import AUTO_AGE, AUTO_HALF_LIFE

# Once new events weigh this many doublings more than at the landmark, the landmark moves.
MOST_DOUBLINGS = 16
# The moments decay in steps of this many halvings.
FADE_STEP = 1 / 32

# A halving takes this many events for each sphere, and spheres count as at least so many.
HALVING_EVENTS, FEWEST_SPHERES = 50, 10
# Decay may run ahead of the events by the first, and catches up on at most the second.
MOST_CREDIT, MOST_OVERDUE = AUTO_HALF_LIFE / 4, 4 * AUTO_HALF_LIFE
# A sphere expires once it has missed this many events, and the key has had a number in this range.
MISSED_EVENTS, FEWEST_EVENTS, MOST_EVENTS = 30.0, 2000.0, 20_000.0
# However long a key pauses, its spheres age by no more than this.
LONGEST_PAUSE = AUTO_AGE / 4
# Spheres age in steps of at least this time and this many events.
AGEING_STEP, AGEING_EVENTS = AUTO_AGE / 96, 64
# The staleness of a sphere whose last event came just before a step.
JUST_SEEN = 1e-9


@inlined
def forward_weight(state: State, time: float) -> float:
    """The stored weight of an event of weight 1 at this time."""
    if state.overdue:  # Decay is held up, so a late event has lost nothing.
        time = state.clock
    if state.decay_rate == 0.0 or time == state.landmark:
        return state.event_factor
    return state.event_factor * np.exp2((time - state.landmark) * state.decay_rate)


@inlined
def advance(state: State, time: float) -> None:
    """Let an event pass, and move the clock to `time` if that is later."""
    elapsed = max(time - state.clock, 0.0)
    if elapsed == 0.0 and state.overdue == 0.0 and state.borrowed == 0.0:
        return
    state.clock = max(time, state.clock)
    if state.auto_decay:
        _hold_up_decay(state, elapsed)
    if (state.clock - state.faded_at - min(state.spared, 0.0)) * state.fastest_fade > FADE_STEP:
        fade_moments(state)
    if (state.clock - state.landmark) * state.decay_rate > MOST_DOUBLINGS:
        rebase(state)
    if state.auto_age:
        state.unaged += min(elapsed, LONGEST_PAUSE)
        if state.unaged >= AGEING_STEP and state.events - state.aged_at >= AGEING_EVENTS:
            _age(state)
    expire_if_due(state)


@inlined
def _hold_up_decay(state: State, elapsed: float) -> None:
    """Each event pays for some seconds of decay. The rest is spared, or caught up on later."""
    owed = state.overdue + elapsed
    passed = min(owed, MOST_CREDIT - state.borrowed)
    paid = AUTO_HALF_LIFE / (HALVING_EVENTS * max(state.published, FEWEST_SPHERES))
    state.borrowed = max(state.borrowed + passed - paid, 0.0)
    state.overdue = min(owed - passed, MOST_OVERDUE)
    state.landmark += elapsed - passed
    state.spared += elapsed - passed


@step
def _age(state: State) -> None:
    """Make each sphere that has had no event staler, by the lesser of what time and events say."""
    by_time, events = state.unaged / AUTO_AGE, state.events - state.aged_at
    state.unaged, state.aged_at = 0.0, state.events
    weight, is_due = LIGHTEST, False
    for sphere in range(state.slots):
        weight += state.spheres[sphere].weight
    for sphere in range(state.slots):
        record = state.spheres[sphere]
        if record.role == FREE:
            continue
        rate = min(max(record.weight / weight / MISSED_EVENTS, 1 / MOST_EVENTS), 1 / FEWEST_EVENTS)
        before = state.staleness[sphere]
        state.staleness[sphere] = before + min(by_time, events * rate) if before else JUST_SEEN
        is_due |= state.staleness[sphere] >= 1.0 and record.role != ANCHOR
    if is_due:
        expire(state, np.inf)


@inlined
def decay_by_event(state: State) -> None:
    if state.event_growth > 1.0:
        state.event_factor *= state.event_growth
        if state.event_factor > state.faded_factor * 2.0**FADE_STEP:
            fade_moments(state)
        if state.event_factor > 2.0**MOST_DOUBLINGS:
            rebase(state)


@step
def start_clock(state: State, time: float) -> None:
    """Events that came without a time count as having come now."""
    shift_clock(state, time)
    state.timed = 1


@step
def shift_clock(state: State, time: float) -> None:
    """Set the clock with no time passing: all that has happened moves along."""
    now = state.clock
    state.clock, state.lag = time, 0.0
    state.landmark = time - (now - state.landmark)
    state.faded_at = time - (now - state.faded_at)
    state.oldest = time - (now - state.oldest)
    for sphere in range(state.slots):
        if state.spheres[sphere].count:
            state.spheres[sphere].last = time - (now - state.spheres[sphere].last)
        for part in parts_of(state, sphere):
            state.parts[part].last = time - (now - state.parts[part].last)


@step
def turn_clock_back(state: State, time: float) -> None:
    """Whatever was dated later counts as having come now."""
    fade_moments(state)
    if state.clock - time > state.lateness:  # Since the error, events were weighed as of the clock.
        state.landmark = time - (state.clock - state.landmark)
    state.clock = state.faded_at = time
    state.oldest, state.lag, state.overdue = min(state.oldest, time), 0.0, 0.0
    for sphere in range(state.slots):
        if state.spheres[sphere].count:
            state.spheres[sphere].last = min(state.spheres[sphere].last, time)
        for part in parts_of(state, sphere):
            state.parts[part].last = min(state.parts[part].last, time)


@step
def rebase(state: State) -> None:
    """Apply the decay so far to every weight, so that `forward_weight` is 1 again."""
    factor = max(1.0 / forward_weight(state, state.clock), LIGHTEST)
    fade_moments(state)
    by_time = (state.clock - state.landmark) * state.decay_rate
    state.halvings += by_time + np.log2(state.event_factor)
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
def is_expiry_due(state: State) -> bool:
    return state.clock - state.oldest >= state.max_age


@inlined
def expire_if_due(state: State) -> None:
    if is_expiry_due(state):
        expire(state, state.max_age)


@step
def expire(state: State, age: float) -> None:
    """Archive the spheres that have had no event for this long, or have gone stale."""
    for sphere in range(state.slots if state.pending else 0):
        record = state.spheres[sphere]
        is_old = state.clock - record.last >= age or state.staleness[sphere] >= 1.0
        if record.role == PENDING and is_old:
            dissolve(state, sphere)
    # In a sparse stream this runs at every event, so the loop keeps to local numbers.
    oldest = now = state.clock
    for sphere in range(state.slots):
        record = state.spheres[sphere]
        if record.role in (FREE, ANCHOR):
            continue
        if record.role == PENDING or (now - record.last < age and state.staleness[sphere] < 1.0):
            oldest = min(oldest, record.last)
        else:
            retire(state, sphere)
    state.oldest = oldest
    settle_pending(state)
