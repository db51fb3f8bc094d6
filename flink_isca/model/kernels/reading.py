"""Read the spheres out of a state."""

import numpy as np

from flink_isca.compiled.compiler import kernel
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import step
from flink_isca.model.kernels.ageing import expire, forward_weight
from flink_isca.model.kernels.compression import expand_center
from flink_isca.model.kernels.holding import fold_held
from flink_isca.model.kernels.intake import normalise
from flink_isca.model.kernels.parts import parts_of
from flink_isca.model.kernels.spheres import dissolve, radius_limit, refresh, size_of
from flink_isca.model.kernels.state import ANCHOR, FREE, NONE, PARTS, PENDING, State, open_state

# The rows of the two arrays that `describe` fills.
IDS, SIZES, ANCHORS = range(3)
WEIGHTS, RADII, LASTS, FRESHNESS = range(4)


@kernel
def describe(
    memory: Array,
    order: Array,
    counts: Array,
    measures: Array,
    centers: Array,
    present: Array,
    exemplars: Array,
) -> tuple[int, int, float, float, float]:
    """List the published spheres in this order of rows. It changes the state, so pass a copy.

    Pending spheres and held events are folded into the others first.

    Returns how many there are, the size of the others, the weight and the `rmse` of them all, and
    the present `max_radius`.
    """
    state = open_state(memory)
    for sphere in range(state.slots):
        if state.spheres[sphere].role == PENDING:
            dissolve(state, sphere)
    fold_held(state)
    now = forward_weight(state, state.clock)
    shown, hidden, weight, error = 0, state.unplaced, 0.0, 0.0
    for sphere in order:
        record = state.spheres[sphere]
        if record.role == FREE:
            continue
        refresh(state, sphere)
        size, radius = size_of(state, sphere), _radius(state, sphere)
        weight += record.weight
        error += record.weight * radius * radius
        if size < state.min_size and record.role != ANCHOR:
            hidden += size
            continue
        counts[IDS, shown], counts[SIZES, shown] = record.id, size
        counts[ANCHORS, shown] = record.anchor if record.role == ANCHOR else NONE
        measures[WEIGHTS, shown], measures[RADII, shown] = record.weight / now, radius
        measures[LASTS, shown], measures[FRESHNESS, shown] = record.last, _freshness(state, sphere)
        expand_center(state, sphere, record.role == ANCHOR)
        for feature in range(state.features):
            centers[shown, feature] = state.center[feature]
        if len(present):
            _presence(state, sphere, present[shown])
        if len(exemplars):
            _central_exemplars(state, sphere, exemplars[shown])
        shown += 1
    limit = radius_limit(state) if state.cosine else np.sqrt(radius_limit(state))
    return shown, hidden, weight / now, np.sqrt(error / weight) if weight else 0.0, limit


@kernel
def expire_all(memory: Array) -> None:
    """Let the spheres expire as a read would show them, since the key has fallen silent."""
    state = open_state(memory)
    fold_held(state)
    expire(state, 0.0)
    state.expects_jump = state.timed > 0


@step
def _freshness(state: State, sphere: int) -> float:
    record = state.spheres[sphere]
    if not record.count:
        return 0.0 if state.timed else 1.0
    return max(1.0 - (state.clock - record.last) / state.max_age - state.staleness[sphere], 0.0)


@step
def _presence(state: State, sphere: int, shares: Array) -> None:
    """For each feature, the share of a sphere's weight that had it."""
    for feature in range(state.features):
        absent = 0.0
        for part in parts_of(state, sphere):
            absent += state.weights[part] * state.absence[part, feature]
        shares[feature] = max(1.0 - absent / state.spheres[sphere].weight, 0.0) if absent else 1.0


@step
def _radius(state: State, sphere: int) -> float:
    record = state.spheres[sphere]
    distance = record.error / record.weight if record.weight else 0.0
    if not state.cosine:
        return np.sqrt(distance)
    if record.role == ANCHOR:
        return distance
    # The mean cosine to the direction of a mean of directions is the length of that mean.
    normalise(state.center)
    return 1.0 - np.sqrt(max(0.0, 1.0 - 2.0 * distance))


@step
def _central_exemplars(state: State, sphere: int, exemplars: Array) -> None:
    """Take an id from each of the parts that are nearest to the centre."""
    taken = 0
    for _ in range(state.spheres[sphere].count):
        slot = 0
        for other in range(state.spheres[sphere].count):
            if state.reaches[other] < state.reaches[slot]:
                slot = other
        state.reaches[slot] = np.inf
        if taken < len(exemplars) and state.exemplars[sphere * PARTS + slot, 0]:
            for at in range(state.longest_id):
                exemplars[taken, at] = state.exemplars[sphere * PARTS + slot, at]
            taken += 1
