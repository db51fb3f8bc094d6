"""Learn events, one after another. All that happens is fixed by the events, never by the batch."""

import numpy as np

from flink_isca.kernels.ageing import advance, boost, decay_by_event, expire_if_due
from flink_isca.kernels.compiler import kernel
from flink_isca.kernels.intake import divert_outlier, read_id, read_row, sampling_weight
from flink_isca.kernels.lanes import LANES
from flink_isca.kernels.layout import Array
from flink_isca.kernels.maintenance import radius_limit, sweep, tidy
from flink_isca.kernels.newcomers import CLOSE, judge, start_sphere
from flink_isca.kernels.parts import aim_at_part, append_part, fuse
from flink_isca.kernels.scaling import is_scale_stale, rescale, track
from flink_isca.kernels.search import (
    aim,
    cheapest_host,
    nearest_anchor,
    nearest_part,
    nearest_sphere,
)
from flink_isca.kernels.spheres import set_weight, settle_pending
from flink_isca.kernels.state import (
    FREE,
    HEAVIEST,
    LIGHTEST,
    NONE,
    PARTS,
    PENDING,
    State,
    open_state,
)
from flink_isca.kernels.steps import inlined, step

# An event takes a free slot if it is further than this many typical distances from every part.
NEW_PART = 0.5
# The scale and the typical distance are reviewed at least once in this many events.
REVIEW_EVENTS = 64
# All spheres are swept whenever the stream has grown by this factor.
SWEEP_GROWTH = 2.0
FIRST_SWEEP = 64
# The distances that widen `max_radius` are averages over about this many events.
RECENT_EVENTS, USUAL_EVENTS = 50, 5000


@kernel
def learn(
    memory: Array,
    rows: Array,
    times: Array,
    weights: Array,
    ids: Array,
    clusters: Array,
    distances: Array,
    start: int,
) -> int:
    """Learn the rows from `start` on. Any array but `rows` may be empty.

    Returns the number of the first row that was not learned, because it needs a larger state.
    """
    state = open_state(memory)
    for row in range(start, len(rows)):
        if state.capacity < state.full_capacity and needed_capacity(state) > state.capacity:
            return row
        present = read_row(rows[row], state.means[state.hand], state.cosine)
        if 0 < present < state.features and not state.has_gaps:
            state.has_gaps = 1
            return row
        time = state.clock
        if len(times) and np.isfinite(times[row]):
            time = times[row]
            advance(state, time)
        if state.id_width:
            read_id(state, ids[row] if len(ids) else state.exemplars[state.hand, :0])
        weight = min(weights[row], HEAVIEST) if len(weights) else 1.0
        cluster, distance = NONE, np.nan
        weight = _admit(state, present, weight)
        if weight:
            _take_in_hand(state, present, weight, time)
            sphere, distance = _place(state, state.features / present)
            if len(clusters):
                cluster, distance = _assignment(state, sphere, distance, state.features / present)
            _maintain(state, sphere)
        if len(clusters):
            clusters[row], distances[row] = cluster, distance
    return len(rows)


@inlined
def needed_capacity(state: State) -> int:
    """Room for all that the next event could cause. A sweep may split every sphere."""
    sweeps = state.events + 1 >= max(state.sweep_at, FIRST_SWEEP)
    return max(state.slots * (2 if sweeps else 1) + 4, state.logged, state.archived)


@inlined
def _admit(state: State, present: int, weight: float) -> float:
    """Count the event, and return the weight with which it is to be learned, if at all."""
    sampling = sampling_weight(state, state.features - present)
    is_usable = weight > 0.0 and present > 0
    weight = max(weight * sampling, LIGHTEST)
    if is_usable and sampling and state.outlier_deviations and divert_outlier(state, weight):
        return 0.0
    state.events += 1
    decay_by_event(state)
    if not sampling:
        state.skipped += 1
    elif not is_usable:
        state.unplaced += 1
    return weight if is_usable and sampling else 0.0


@inlined
def _take_in_hand(state: State, present: int, weight: float, time: float) -> None:
    """Make the event a part, and put `point` on it in a scale that allows for it."""
    values, is_due = state.means[state.hand], state.events >= state.review_at
    # With a fixed scale the moments only place the origin, and a sample will do.
    if is_due or state.adapts_scale or state.outlier_deviations:
        is_due |= track(state, values, weight)
    if is_due:
        review(state)
    part = state.parts[state.hand]
    part.size, part.scatter, part.last = 1, 0.0, time
    state.weights[state.hand] = max(weight * boost(state, time), LIGHTEST)
    aim(state, values)
    if state.has_gaps:
        for feature in range(state.features):
            is_missing = np.isnan(values[feature])
            state.absence[state.hand, feature] = is_missing
            if is_missing:
                values[feature] = state.origin[feature]


@step
def review(state: State) -> None:
    if is_scale_stale(state):
        rescale(state)
    weight = error = 0.0
    for sphere in range(state.slots):
        weight += state.spheres[sphere].weight
        error += state.spheres[sphere].error
    state.typical = error / weight if weight else 0.0
    state.review_at = state.events + min(1 + (state.events >> 4), REVIEW_EVENTS)


@inlined
def _place(state: State, stretch: float) -> tuple[int, float]:
    """Give the event in hand to a sphere, and return that and its distance.

    `stretch` turns a sum over the features present into one over all.
    """
    sphere, distance = nearest_sphere(state)
    distance *= stretch
    is_anchored = False
    if state.anchor_count:
        anchor, apart, radius = nearest_anchor(state)
        apart *= stretch
        if apart <= radius or (apart <= radius * state.anchor_reach and apart <= distance):
            sphere, distance, is_anchored = anchor, apart, True
    if sphere == NONE:
        return start_sphere(state, 0.0), 0.0
    part, gap = nearest_part(state, sphere)
    gap *= stretch
    record = state.spheres[sphere]
    if state.cosine and not is_anchored:
        distance = _cosine_distance(state, sphere, distance)
    if state.most_widening > 1.0:
        _track_volatility(state, distance)
    is_close = record.hits > 0 and distance < CLOSE * record.gap
    if not is_anchored and _starts_sphere(state, distance, gap, is_close):
        if stretch > 1.0:
            _complete_from(state, part)
        return start_sphere(state, min(distance, gap)), 0.0
    record.hits += is_close
    _pull_center(state, sphere, distance)
    if record.count < PARTS and gap > NEW_PART * state.typical:
        if stretch > 1.0:
            _complete_from(state, part)
        append_part(state, sphere, state.hand)
    else:
        fuse(state, part, state.hand)
    return sphere, distance


@inlined
def _starts_sphere(state: State, distance: float, gap: float, is_close: bool) -> bool:
    has_budget = state.published < state.budget
    if state.radius:
        if distance > radius_limit(state):
            return True
        if has_budget:
            return False
    if distance <= state.merge_distance or is_close:
        return False
    return has_budget or min(distance, gap) > state.newcomer_distance * state.typical


@step
def _complete_from(state: State, part: int) -> None:
    """Until it has values of its own there, the event in hand borrows them from a neighbour."""
    for feature in range(state.features):
        if state.absence[state.hand, feature] and state.spheres[part >> 3].count:
            state.means[state.hand, feature] = state.means[part, feature]


@inlined
def _pull_center(state: State, sphere: int, distance: float) -> None:
    record, weight = state.spheres[sphere], state.weights[state.hand]
    share = weight / (record.weight + weight)
    record.error += distance * record.weight * share
    record.last = max(record.last, state.parts[state.hand].last)
    record.countdown -= 1
    set_weight(state, sphere, record.weight + weight)
    block, lane, pull = sphere >> 3, sphere & (LANES - 1), np.float32(share)
    for feature in range(state.features):
        value, center = state.point[feature], state.centers[block, feature, lane]
        if not np.isnan(value):
            state.centers[block, feature, lane] = center + pull * (value - center)


@step
def _cosine_distance(state: State, sphere: int, distance: float) -> float:
    """A centre is a mean of directions, and so shorter than they are."""
    squares = 0.0
    for feature in range(state.features):
        squares += state.centers[sphere >> 3, feature, sphere & (LANES - 1)] ** 2
    if squares == 0.0 or distance == 0.0:
        return distance
    return max(0.0, 1.0 - (0.5 + squares - distance) / np.sqrt(2.0 * squares))


@step
def _track_volatility(state: State, distance: float) -> None:
    distance = min(distance, state.radius * state.most_widening)
    state.recent_distance += (distance - state.recent_distance) / min(state.events, RECENT_EVENTS)
    state.usual_distance += (distance - state.usual_distance) / min(state.events, USUAL_EVENTS)


@step
def _assignment(state: State, sphere: int, distance: float, stretch: float) -> tuple[int, float]:
    """The id and the distance to report. A pending sphere has no id, so its host stands in."""
    if state.spheres[sphere].role == PENDING:
        if state.published < state.budget:
            return state.next_id, 0.0
        aim_at_part(state, state.hand)
        sphere, distance = cheapest_host(state, 0.0, sphere)
        distance *= stretch
    return state.spheres[sphere].id, distance if state.cosine else np.sqrt(distance)


@inlined
def _maintain(state: State, sphere: int) -> None:
    record = state.spheres[sphere]
    if record.hits >= state.newcomer_size or record.role == PENDING:
        judge(state, sphere)
    is_due = record.weight >= record.tidy_weight or record.countdown <= 0
    if is_due and record.role != FREE:
        tidy(state, sphere)
    if state.events >= max(state.sweep_at, FIRST_SWEEP):
        state.sweep_at = SWEEP_GROWTH * state.events
        sweep(state)
    if state.pending and state.published < state.budget:
        settle_pending(state)
    expire_if_due(state)
