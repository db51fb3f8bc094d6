"""Keep the spheres a good k-means solution for their parts, one sphere at a time."""

import numpy as np

from flink_isca.kernels.lanes import LANES, load, spread
from flink_isca.kernels.parts import aim_at_part, best_bisection, compact, parts_of, ward
from flink_isca.kernels.search import cheapest_host, keep_least, nearest_anchor, winner
from flink_isca.kernels.spheres import (
    aim_at_sphere,
    appraise,
    merge,
    move_part,
    refresh,
    set_role,
    split,
)
from flink_isca.kernels.state import FREE, NONE, PARTS, SETTLED, SHIELDED, State
from flink_isca.kernels.steps import inlined, step

# A sphere is tidied when its weight has grown by this factor, or after this many events.
TIDY_GROWTH, TIDY_EVENTS = 1.3, 128
# Parts that a tidy sphere keeps. The other slots are for what comes next.
KEPT_PARTS = np.int64(6)
# A new sphere must save this many times the error that the merge which pays for it adds.
MARGIN = 1.1


@inlined
def radius_limit(state: State) -> float:
    """`max_radius`, widened while recent events lie further from their centres than usual."""
    if state.recent_distance <= state.usual_distance:
        return state.radius
    return state.radius * min(state.recent_distance / state.usual_distance, state.most_widening)


@step
def cheapest_merge(state: State, limit: float) -> tuple[int, int]:
    """The pair whose merge costs least, or `NONE` if that is not below `limit`.

    Costs mostly rise as spheres gain weight, so only the lowest on record needs a second look.
    """
    for _ in range(state.slots + 1):
        best, places = spread(np.inf), spread(np.float32(NONE))
        for first in range(0, state.slots, LANES):
            best, places = keep_least(best, places, load(state.merge_costs, first), first)
        sphere, state.price = winner(best, places)
        recorded = state.price
        if not recorded < limit:
            break
        partner, cost = appraise(state, sphere)
        if cost <= recorded:
            return sphere, partner
    return NONE, NONE


@inlined
def can_afford(state: State, gain: float) -> bool:
    """Whether one more sphere that saves this much error is worth the merge that it would take."""
    return gain > MARGIN * state.price and cheapest_merge(state, gain / MARGIN)[0] != NONE


@step
def enforce_budget(state: State) -> None:
    while state.published > state.budget:
        sphere, other = cheapest_merge(state, np.inf)
        if sphere == NONE:
            return
        weights = ward(state.spheres[sphere].weight, state.spheres[other].weight)
        if state.radius and state.merge_costs[sphere] > weights * radius_limit(state):
            state.forced_merges += 1
        merge(state, sphere, other)


@step
def _rehome_parts(state: State, sphere: int) -> None:
    """Move each part to wherever it adds the least error: Hartigan's rule for k-means."""
    record = state.spheres[sphere]
    for slot in range(record.count - 1, -1, -1):
        part = sphere * PARTS + slot
        weight = state.weights[part]
        if record.count == 1 or weight > 0.5 * record.weight:
            continue
        staying = state.reaches[slot] * record.weight / (record.weight - weight)
        aim_at_part(state, part)
        host, leaving = cheapest_host(state, weight, sphere)
        if leaving < staying:
            distance = leaving * (1.0 + weight * state.lightness[host])
            if not state.radius or distance <= max(radius_limit(state), state.reaches[slot]):
                move_part(state, part, host)
                refresh(state, host)
                refresh(state, sphere)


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
def _fit_together(state: State, sphere: int, other: int, distance: float) -> bool:
    """Whether one sphere of `max_radius` would hold both."""
    if distance > 4.0 * state.radius:
        return False
    weight, more = state.spheres[sphere].weight, state.spheres[other].weight
    shift = np.sqrt(distance) / (weight + more)
    reach = max(_extent(state, sphere) + shift * more, _extent(state, other) + shift * weight)
    return reach * reach <= state.radius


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
        if distance >= state.merge_distance and not _fit_together(state, sphere, other, distance):
            break
        sphere, merged = merge(state, sphere, other), True
    return merged


@step
def _split_if_worthwhile(state: State, sphere: int) -> None:
    has_budget = state.published < state.budget
    if has_budget and state.radius:
        if _extent(state, sphere) ** 2 <= radius_limit(state):
            return
    elif not has_budget and state.spheres[sphere].error <= MARGIN * state.price:
        return
    side, gain, distance = best_bisection(state, sphere)
    if distance > state.merge_distance and (has_budget or can_afford(state, gain)):
        split(state, sphere, side)
        enforce_budget(state)


@step
def tidy(state: State, sphere: int) -> None:
    record = state.spheres[sphere]
    refresh(state, sphere)
    if record.role == SHIELDED and appraise(state, sphere)[1] > 2.0 * state.price:
        set_role(state, sphere, SETTLED)
    if record.role == SETTLED:
        _rehome_parts(state, sphere)
    compact(state, sphere, KEPT_PARTS)
    record.tidy_weight, record.countdown = TIDY_GROWTH * record.weight, TIDY_EVENTS
    if record.role == SETTLED and not merge_redundant(state, sphere):
        appraise(state, sphere)
        _split_if_worthwhile(state, sphere)


@step
def sweep(state: State) -> None:
    """Tidy every sphere, since those that get no events still see their neighbours move."""
    for sphere in range(state.slots):
        if state.spheres[sphere].role != FREE:
            tidy(state, sphere)
