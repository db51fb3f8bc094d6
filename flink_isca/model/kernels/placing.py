"""Where the event in hand goes: into a part, into a free slot, or into a sphere of its own.

`stretch` turns a sum over the features that the event has into one over all of them.
"""

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined, step
from flink_isca.model.kernels.ahead import nearest_ahead, prepare_answers
from flink_isca.model.kernels.intake import normalise
from flink_isca.model.kernels.moments import nearest_usual
from flink_isca.model.kernels.newcomers import start_sphere
from flink_isca.model.kernels.parts import aim_at_part, append_part, fuse, sphere_of
from flink_isca.model.kernels.search import (
    aim,
    center_at,
    cheapest_host,
    cosine_distance,
    nearest_anchor,
    nearest_part,
    note_move,
)
from flink_isca.model.kernels.spheres import locate, radius_limit, set_weight
from flink_isca.model.kernels.state import ANCHOR, FREE, NONE, PARTS, PENDING, SETTLED, State

# An event takes a free slot if it is further than this many typical distances from every part.
NEW_PART = 0.6
# During a streak, an event that is within this many typical distances of a part skips the search.
SAME_PART = 0.7
# The distances that widen `max_radius` are averages over about this many events.
RECENT_EVENTS, USUAL_EVENTS = 50, 5000


# A sphere or `NONE`, its nearest part, the distances to both, and whether no search was needed.
Found = tuple[int, int, float, float, bool]
NOWHERE = NONE, NONE, 0.0, 0.0, False


@inlined
def find(state: State, stretch: float, lane: int) -> Found:
    """Where the event in hand belongs. It changes only scratch, and leaves `point` on the event.

    `lane` is its place among the rows that were read ahead, or `NONE`.
    """
    if lane != NONE:
        prepare_answers(state, lane)
    aim(state, state.means[state.hand])
    if stretch == 1.0 and not (state.radius or state.anchor_count):
        found = follow_streak(state, state.point)
        if found[0] != NONE:
            return found
    sphere, distance = _choose_sphere(state, stretch, lane)
    if sphere == NONE:
        return NOWHERE
    part, gap = nearest_part(state, state.point, sphere)
    return sphere, part, distance, gap * stretch, False


@inlined
def follow_streak(state: State, point: Array) -> Found:
    """Events often come in runs. The sphere's mean distance then stands in for the event's."""
    record = state.spheres[state.recent]
    if state.streak and record.role == SETTLED:
        part, gap = nearest_part(state, point, state.recent)
        distance = record.error / record.weight
        if gap <= SAME_PART * min(distance, state.typical):
            return state.recent, part, distance, gap, True
    return NOWHERE


@inlined
def note_streak(state: State, sphere: int, is_streak: bool) -> None:
    state.searches = 0 if is_streak else state.searches + 1
    state.streak, state.recent = sphere == state.recent, max(sphere, 0)


@step
def find_again(state: State, stretch: float) -> Found:
    """`find` as a call, so that only the path of a usual event holds a copy of its code."""
    return find(state, stretch, NONE)


@inlined
def place(state: State, found: Found, stretch: float) -> int:
    """Give the part in hand to a sphere, and return that sphere."""
    sphere, part, distance, gap, is_streak = found
    note_streak(state, sphere, is_streak)
    if not is_streak:
        if sphere == NONE:
            return start_sphere(state, 0.0, NONE)
        is_anchor = state.spheres[sphere].role == ANCHOR
        if state.most_widening > 1.0 and not is_anchor:
            _track_volatility(state, distance)
        if stretch > 1.0:
            _complete_from(state, part)
        if not is_anchor and _has_lost_company(state, part, distance, gap):
            return start_sphere(state, distance, part)
        if not is_anchor and _starts_sphere(state, sphere, distance, gap):
            # A broad part may already hold events from here, and then the place is not new.
            breadth = state.parts[part].scatter / state.weights[part]
            sphere = start_sphere(state, min(distance, gap), NONE)
            if gap < state.newcomer_distance * breadth:
                state.spheres[sphere].since = 0
            return sphere
    _count_in(state, sphere, distance)
    if takes_slot(state, sphere, gap):
        append_part(state, sphere, state.hand)
    else:
        fuse(state, part, state.hand)
    return sphere


@inlined
def takes_slot(state: State, sphere: int, gap: float) -> bool:
    return (state.spheres[sphere].count < PARTS) & (gap > NEW_PART * state.typical)


@inlined
def _choose_sphere(state: State, stretch: float, lane: int) -> tuple[int, float]:
    """The nearest sphere, unless an anchor claims the event."""
    sphere, distance = nearest_ahead(state, lane)
    if sphere != NONE and _is_exclusive(state, sphere, distance * stretch):
        sphere, distance = cheapest_host(state, 0.0, sphere)
    distance *= stretch
    if state.cosine and sphere != NONE:
        distance = cosine_distance(state, 0.5, sphere, distance)
    if state.anchor_count:
        anchor, apart, radius = nearest_anchor(state)
        apart *= stretch
        if apart <= radius or apart <= min(radius * state.anchor_reach, distance):
            return anchor, apart
    return sphere, distance


@inlined
def _is_exclusive(state: State, sphere: int, distance: float) -> bool:
    """A newcomer takes only what is close, or else the fringe of its neighbours would dilute it."""
    record = state.spheres[sphere]
    is_newcomer = record.role != SETTLED and not state.radius
    return is_newcomer and distance > state.closeness * record.gap


@inlined
def _has_lost_company(state: State, part: int, distance: float, gap: float) -> bool:
    """Whether a distant event lies by a few like it, which were folded into a sphere before."""
    if state.radius or distance <= max(state.distant, state.merge_distance):
        return False
    record = state.spheres[sphere_of(part)]
    is_few = state.parts[part].size < state.newcomer_size and record.count > 1
    return is_few and gap < state.closeness * distance and record.role == SETTLED


@inlined
def _starts_sphere(state: State, sphere: int, distance: float, gap: float) -> bool:
    has_budget = state.published < state.budget
    if state.radius and (has_budget or distance > radius_limit(state)):
        return distance > radius_limit(state)
    if distance <= state.merge_distance or is_close(state, sphere, distance):
        return False
    return has_budget or min(distance, gap) > state.newcomer_distance * state.typical


@inlined
def is_close(state: State, sphere: int, distance: float) -> bool:
    """Whether the event belongs to the group that a young sphere may turn out to be."""
    record = state.spheres[sphere]
    return (record.hits > 0) & (distance < state.closeness * record.gap)


@inlined
def count_event(state: State, sphere: int, distance: float, weight: float, time: float) -> None:
    """Add an event at this distance to a sphere's totals."""
    record, before = state.spheres[sphere], state.spheres[sphere].weight
    record.last = max(record.last, time)
    record.countdown -= 1
    set_weight(state, sphere, before + weight)
    record.error += distance * weight * (before * (1.0 / (before + weight)))
    state.staleness[sphere] = 0.0


@inlined
def _count_in(state: State, sphere: int, distance: float) -> None:
    record, weight = state.spheres[sphere], state.weights[state.hand]
    record.hits += is_close(state, sphere, distance)
    count_event(state, sphere, distance, weight, state.parts[state.hand].last)
    # Searches do as well with the centre as last maintained, but a set distance is a promise.
    if state.radius or state.merge_distance:
        share = np.float32(weight / record.weight)
        for feature in range(state.features):
            offset = state.point[feature] - state.centers[center_at(sphere, feature)]
            if not np.isnan(offset):
                state.centers[center_at(sphere, feature)] += share * offset
        note_move(state, sphere)


@step
def _complete_from(state: State, part: int) -> None:
    """Until it has values of its own there, the event in hand borrows them from a neighbour."""
    for feature in range(state.features):
        if state.absence[state.hand, feature] and state.spheres[sphere_of(part)].count:
            state.means[state.hand, feature] = nearest_usual(
                state, feature, state.means[part, feature]
            )


@step
def _track_volatility(state: State, distance: float) -> None:
    distance = min(distance, state.radius * state.most_widening)
    state.recent_distance += (distance - state.recent_distance) / min(state.events, RECENT_EVENTS)
    state.usual_distance += (distance - state.usual_distance) / min(state.events, USUAL_EVENTS)


@inlined
def assigned_sphere(state: State, sphere: int) -> int:
    """The nearest settled sphere stands in for one that has no id, or has just been merged away."""
    if state.spheres[sphere].role in (PENDING, FREE):
        aim_at_part(state, state.hand)
        sphere, _ = cheapest_host(state, 0.0, sphere)
    return sphere


@step
def distance_from(state: State, sphere: int, stretch: float) -> float:
    """How far the event in hand is from a sphere's present centre. This one is not squared."""
    locate(state, sphere)
    if state.cosine:
        normalise(state.center)
    distance = 0.0
    for feature in range(state.features):
        if not (state.has_gaps and state.absence[state.hand, feature]):
            offset = state.means[state.hand, feature] - state.center[feature]
            distance += (offset * state.inverse_scale[feature]) ** 2
    distance *= stretch
    return distance if state.cosine else np.sqrt(distance)
