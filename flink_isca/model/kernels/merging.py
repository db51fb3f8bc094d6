"""Merge one state into another: to merge two models, or to carry one over to new settings."""

from flink_isca.compiled.compiler import kernel
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import step
from flink_isca.model.kernels.ageing import (
    advance,
    expire_if_due,
    forward_weight,
    rebase,
    start_clock,
)
from flink_isca.model.kernels.history import record_expiry
from flink_isca.model.kernels.maintenance import enforce_budget, sweep
from flink_isca.model.kernels.moments import winsorise
from flink_isca.model.kernels.parts import parts_of
from flink_isca.model.kernels.scaling import rescale, restate
from flink_isca.model.kernels.spheres import (
    adopt,
    close_sphere,
    move_part,
    open_sphere,
    refresh,
    set_role,
    settle,
    settle_pending,
)
from flink_isca.model.kernels.state import (
    ANCHOR,
    CONSTANT,
    FREE,
    HIGH,
    LIGHTEST,
    LOW,
    MEAN,
    NONE,
    PARTS,
    PENDING,
    SETTLED,
    SQUARES,
    WEIGHT,
    State,
    open_state,
)
from flink_isca.model.kernels.tails import set_knee

# Sweeps after a merge of two models, each a round of k-means on the parts.
POLISHING_SWEEPS = 6


@kernel
def merge_states(memory: Array, source_memory: Array, anchors: Array, is_successor: bool) -> None:
    """Add the source's spheres, of which none may be pending, to a state with room for them.

    It changes the source. `anchors` gives the state's anchor for each of the source's, or
    `NONE`. A successor is new but for the source's counters and log, and keeps its ids.
    """
    state, source = open_state(memory), open_state(source_memory)
    if source.timed and not state.timed:
        start_clock(state, source.clock)
    elif source.timed:
        advance(state, source.clock)
    state.timed = max(state.timed, source.timed)
    rebase(state)
    factor = 1.0 / forward_weight(source, source.clock)
    if source.timed and not state.auto_decay:
        factor *= forward_weight(state, source.clock)
    _share_knees(state, source)
    _pool_moments(state, source)
    rescale(state)
    for sphere in range(source.slots):
        record = source.spheres[sphere]
        if record.role == ANCHOR and anchors[record.anchor] != NONE:
            _copy_parts(state, state.anchor_spheres[anchors[record.anchor]], source, sphere, factor)
        elif record.count:
            target = open_sphere(state)
            _copy_parts(state, target, source, sphere, factor)
            state.staleness[target] = source.staleness[sphere] if state.auto_age else 0.0
            if is_successor:
                state.spheres[target].id = record.id
                set_role(state, target, SETTLED)
            else:
                settle(state, target, SETTLED, NONE)
        elif record.role != FREE and is_successor:
            for feature in range(state.features):
                state.center[feature] = source.given_anchors[record.anchor, feature]
            record_expiry(state, record.id, 0)
    rescale(state)
    enforce_budget(state)
    for _ in range(0 if is_successor else POLISHING_SWEEPS):
        sweep(state)
    settle_pending(state)
    expire_if_due(state)
    _close_ranks(state)


@step
def _share_knees(state: State, source: State) -> None:
    """Bring both into one unit: the state's, unless only the source has found a heavy tail."""
    for feature in range(state.features):
        if state.auto_scale and source.knees[feature] and not state.knees[feature]:
            set_knee(state, feature, source.knees[feature])
        elif source.knees[feature] != state.knees[feature]:
            set_knee(source, feature, state.knees[feature])


@step
def _close_ranks(state: State) -> None:
    """Move spheres into the rows that merges have freed, until all fit the usual capacity."""
    while state.slots > state.budget + state.spare:
        last = state.slots - 1
        target = open_sphere(state)
        while state.spheres[last].count:
            move_part(state, last * PARTS + state.spheres[last].count - 1, target)
        refresh(state, target)
        state.spheres[target].id = state.spheres[last].id
        role = int(state.spheres[last].role)
        close_sphere(state, last)
        if role != PENDING:
            set_role(state, target, role)


@step
def _copy_parts(state: State, target: int, source: State, sphere: int, factor: float) -> None:
    hand = state.hand
    for feature in range(state.features):
        state.grain[target, feature] += source.grain[sphere, feature] * factor
    for part in parts_of(source, sphere):
        state.parts[hand] = source.parts[part]
        state.parts[hand].scatter *= factor
        if not source.timed:
            state.parts[hand].last = state.clock
        state.weights[hand] = max(source.weights[part] * factor, LIGHTEST)
        for feature in range(state.features):
            state.means[hand, feature] = source.means[part, feature]
            if state.has_gaps:
                state.absence[hand, feature] = source.has_gaps and source.absence[part, feature]
        for at in range(state.longest_id):
            state.exemplars[hand, at] = source.exemplars[part, at] if at < source.longest_id else 0
        state.suspicion[hand] = source.suspicion[part]
        adopt(state, target, hand)
    restate(state, target)


@step
def _pool_moments(state: State, source: State) -> None:
    state.has_moments |= source.has_moments
    theirs = source.moments
    for feature in range(state.features):
        state.moments[CONSTANT, feature] += theirs[CONSTANT, feature]
        state.moments[SQUARES, feature] += theirs[SQUARES, feature]
        _pool(state, feature, theirs[MEAN, feature], theirs[WEIGHT, feature])
        for row in (HIGH, LOW):
            if theirs[row + 1, feature]:
                value, weight = winsorise(
                    state, feature, theirs[row, feature], theirs[row + 1, feature]
                )
                _pool(state, feature, value, weight)


@step
def _pool(state: State, feature: int, value: float, added: float) -> None:
    moments = state.moments
    if added:
        weight, offset = moments[WEIGHT, feature], value - moments[MEAN, feature]
        moments[WEIGHT, feature] = weight + added
        moments[MEAN, feature] += offset * (added / (weight + added))
        moments[SQUARES, feature] += offset * offset * (weight * added / (weight + added))
