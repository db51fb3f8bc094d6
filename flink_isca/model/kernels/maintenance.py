"""Keep the spheres a good k-means solution for their parts, one sphere at a time."""

import numpy as np

from flink_isca.compiled.steps import inlined, step
from flink_isca.model.kernels.parts import best_bisection, compact, parts_of, ward
from flink_isca.model.kernels.reassigning import reassign_parts
from flink_isca.model.kernels.remoteness import gauge
from flink_isca.model.kernels.search import (
    cheapest_host,
    cosine_distance,
    least_of,
    nearest_anchor,
    squared_length,
    winner,
)
from flink_isca.model.kernels.spheres import (
    aim_at_sphere,
    merge,
    radius_limit,
    refresh,
    set_role,
    size_of,
    split,
    update_merge_cost,
)
from flink_isca.model.kernels.state import FREE, NONE, PARTS, SETTLED, SHIELDED, State

# A sphere is maintained when its weight has grown by this factor. It is also maintained after this
# share of the events that it has, or that a usual sphere remembers, within the two limits.
MAINTAIN_GROWTH, MAINTAIN_SHARE = 1.5, 0.25
FEWEST_EVENTS, MOST_EVENTS = 32, 512
# From this share of all weight, a sphere's growth changes its remoteness.
HEAVY_SHARE = 1 / 400
# Parts that a maintained sphere keeps. The other slots are for what comes next.
KEPT_PARTS = 6
# A new sphere must save this many times the error that the merge which pays for it adds.
MARGIN = 1.02
# A split seldom saves more than this share of the error between a sphere's parts.
BISECTION_SHARE = 0.75


@step
def cheapest_merge(state: State, limit: float) -> tuple[int, int]:
    """The pair whose merge costs least, or `NONE` if that is not below `limit`.

    Costs mostly rise as spheres gain weight, so only the lowest on record needs a second look.
    """
    for _ in range(state.slots + 1):
        best, places = least_of(state.merge_costs, state.slots)
        sphere, state.least_merge_cost = winner(best, places)
        recorded = state.least_merge_cost
        if not recorded < limit:
            break
        partner, cost = update_merge_cost(state, sphere)
        if cost <= recorded:
            return sphere, partner
    return NONE, NONE


@inlined
def can_afford(state: State, gain: float) -> bool:
    """Whether one more sphere that saves this much error is worth the merge that it would take."""
    return (
        gain > MARGIN * state.least_merge_cost and cheapest_merge(state, gain / MARGIN)[0] != NONE
    )


@step
def enforce_budget(state: State) -> None:
    while state.published > state.budget:
        sphere, other = cheapest_merge(state, np.inf)
        if sphere == NONE:
            return
        weights = ward(state.spheres[sphere].weight, state.spheres[other].weight)
        if state.radius and state.merge_costs[sphere] > weights * radius_limit(state):
            state.forced_merges += 1
        reassign_parts(state, merge(state, sphere, other))


@step
def _extent(state: State, sphere: int) -> float:
    """About how far a sphere's events reach from its centre. This one is not squared."""
    refresh(state, sphere)
    extent = 0.0
    for part in parts_of(state, sphere):
        own = state.parts[part].scatter / state.weights[part]
        extent = max(extent, np.sqrt(state.reaches[part & (PARTS - 1)] + own))
    return extent


@step
def _apart(state: State, sphere: int, other: int, distance: float) -> float:
    """The distance between two centres as they are published."""
    if not state.cosine:
        return distance
    return cosine_distance(state, squared_length(state, sphere), other, distance)


@step
def _fit_together(state: State, sphere: int, other: int, distance: float) -> bool:
    """Whether one sphere of `max_radius` would hold both, and they are no further apart."""
    if not state.radius or _apart(state, sphere, other, distance) > state.radius:
        return False
    weight, more = state.spheres[sphere].weight, state.spheres[other].weight
    shift = np.sqrt(distance) / (weight + more)
    reach = max(_extent(state, sphere) + shift * more, _extent(state, other) + shift * weight)
    return reach * reach <= state.radius


@inlined
def _least_separation(state: State, is_hidden: bool) -> float:
    """A sphere too small to publish joins any that would admit its centre as an event."""
    return max(state.merge_distance, state.radius if is_hidden else 0.0)


@step
def merge_redundant(state: State, sphere: int) -> bool:
    """Merge a sphere with whatever makes it needless, and say whether anything did."""
    if state.anchor_count:
        aim_at_sphere(state, sphere)
        anchor, distance, radius = nearest_anchor(state)
        if distance <= radius:
            merge(state, anchor, sphere)
            return True
    merged = False
    while state.radius or state.merge_distance:
        aim_at_sphere(state, sphere)
        other, distance = cheapest_host(state, 0.0, sphere)
        if other == NONE:
            break
        is_hidden = min(size_of(state, sphere), size_of(state, other)) < state.min_size
        is_close = _apart(state, sphere, other, distance) < _least_separation(state, is_hidden)
        if not is_close and not _fit_together(state, sphere, other, distance):
            break
        sphere, merged = merge(state, sphere, other), True
    return merged


@step
def _split_if_worthwhile(state: State, sphere: int) -> None:
    has_budget, separation = (
        state.published < state.budget,
        _least_separation(state, state.min_size > 1),
    )
    if has_budget and state.radius:
        extent = _extent(state, sphere) ** 2
        if 4.0 * extent <= radius_limit(state):
            return
        if extent <= radius_limit(state):  # It fits, but it may hold two groups.
            separation = max(separation, radius_limit(state))
    elif not has_budget:
        between = state.spheres[sphere].error
        for part in parts_of(state, sphere):
            between -= state.parts[part].scatter
        if between * BISECTION_SHARE <= state.least_merge_cost:
            return
    side, gain, distance = best_bisection(state, sphere)
    if distance > separation and (has_budget or can_afford(state, gain)):
        for half in (split(state, sphere, side), sphere):
            if state.spheres[half].role == SETTLED:
                merge_redundant(state, half)
        enforce_budget(state)


@step
def _needs_shield(state: State, sphere: int) -> bool:
    """Whether a sphere is still far from the rest, and too light to hold its place by itself."""
    aim_at_sphere(state, sphere)
    _, distance = cheapest_host(state, 0.0, sphere)
    return (
        distance > state.distant
        and distance * state.spheres[sphere].weight < 2.0 * state.least_merge_cost
    )


@inlined
def _is_heavy(state: State, sphere: int) -> bool:
    """The weight of the last event gives the unit."""
    return (
        state.spheres[sphere].weight > HEAVY_SHARE * state.faded_events * state.weights[state.hand]
    )


@step
def maintain(state: State, sphere: int) -> None:
    record = state.spheres[sphere]
    refresh(state, sphere)
    if record.role == SHIELDED and not _needs_shield(state, sphere):
        set_role(state, sphere, SETTLED)
    if record.role == SETTLED:
        update_merge_cost(state, sphere)
        has_grown = record.weight >= record.maintain_weight
        if has_grown and state.remoteness[sphere] and _is_heavy(state, sphere):
            gauge(state, sphere)
        reassign_parts(state, sphere)
    compact(state, sphere, KEPT_PARTS)
    remembered = min(size_of(state, sphere), state.faded_events / max(state.published, 1))
    most = FEWEST_EVENTS if state.is_vigilant else MOST_EVENTS
    record.countdown = int(min(max(MAINTAIN_SHARE * remembered, FEWEST_EVENTS), most))
    record.maintain_weight = MAINTAIN_GROWTH * record.weight
    if record.role == SETTLED and not merge_redundant(state, sphere):
        _split_if_worthwhile(state, sphere)


@step
def sweep(state: State) -> None:
    """Maintain every sphere, since those that get no events still see their neighbours move."""
    for sphere in range(state.slots):
        if state.spheres[sphere].role != FREE:
            maintain(state, sphere)
