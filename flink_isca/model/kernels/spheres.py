"""What can be done to a sphere: open, measure, settle, merge, split and close it."""

import numpy as np

from flink_isca.compiled.steps import inlined, step
from flink_isca.compiled.vectors import VECTOR, every, load, spread, store, where, widen
from flink_isca.errors import StateError
from flink_isca.model.kernels.compression import expand_center
from flink_isca.model.kernels.history import record_change, record_expiry
from flink_isca.model.kernels.moments import nearest_usual
from flink_isca.model.kernels.parts import (
    aim_at_part,
    append_part,
    cheapest_pair,
    fuse_parts,
    parts_of,
    remove_part,
    sphere_of,
    ward,
)
from flink_isca.model.kernels.search import (
    aim,
    center_at,
    cheapest_host,
    coordinate,
    nearest_part,
    note_move,
    part_distances,
)
from flink_isca.model.kernels.state import (
    ANCHOR,
    BORN,
    FREE,
    MERGED,
    NONE,
    PARTS,
    PENDING,
    SETTLED,
    SPLIT,
    State,
)


@inlined
def radius_limit(state: State) -> float:
    """`max_radius`, widened while recent events lie further from their centres than usual."""
    if state.recent_distance <= state.usual_distance:
        return state.radius
    return state.radius * min(state.recent_distance / state.usual_distance, state.most_widening)


@step
def open_sphere(state: State) -> int:
    """An empty pending sphere, in the first free row."""
    sphere = state.first_free if state.published + state.pending < state.slots else state.slots
    while sphere < state.slots and state.spheres[sphere].role != FREE:
        sphere += 1
    if sphere == state.capacity:
        raise StateError("The model's spheres cannot be merged, so its stored bytes were unsound")
    state.slots, state.first_free = max(state.slots, sphere + 1), sphere + 1
    state.spheres[sphere].role = PENDING
    state.pending += 1
    return sphere


@step
def close_sphere(state: State, sphere: int) -> None:
    """Free a row, and leave it as if it had never been used."""
    if state.spheres[sphere].role == PENDING:
        state.pending -= 1
    else:
        state.published -= 1
    for part in parts_of(state, sphere):
        state.suspicion[part] = 0.0
    record = state.spheres[sphere]
    record.role, record.count, record.id, record.since, record.hits = FREE, 0, 0, 0, 0
    record.weight, record.error, record.last, record.gap = 0.0, 0.0, 0.0, 0.0
    record.maintain_weight, record.countdown, record.anchor = 0.0, 0, 0
    if state.recent == sphere:
        state.recent = state.streak = 0
    state.inverse_weights[sphere] = state.merge_costs[sphere] = np.nan
    state.staleness[sphere] = state.remoteness[sphere] = 0.0
    for feature in range(state.features):
        state.centers[center_at(sphere, feature)] = np.nan
        state.grain[sphere, feature] = 0.0
    state.first_free = min(state.first_free, sphere)
    note_move(state, sphere)
    while state.slots > 0 and state.spheres[state.slots - 1].role == FREE:
        state.slots -= 1


@step
def retire(state: State, sphere: int) -> None:
    """Let a sphere expire into the archive."""
    locate(state, sphere)
    expand_center(state, sphere, False)
    record_expiry(state, state.spheres[sphere].id, size_of(state, sphere))
    state.expired_size += size_of(state, sphere)
    close_sphere(state, sphere)


@inlined
def set_weight(state: State, sphere: int, weight: float) -> None:
    record = state.spheres[sphere]
    record.weight = weight
    state.inverse_weights[sphere] = 1.0 / weight if record.role == SETTLED else np.nan


@step
def size_of(state: State, sphere: int) -> int:
    size = 0
    for part in parts_of(state, sphere):
        size += state.parts[part].size
    return size


@step
def locate(state: State, sphere: int) -> None:
    """Put a sphere's exact centre in `state.center`, and `point` there."""
    for at in range(0, state.width, VECTOR):
        if state.spheres[sphere].role == ANCHOR:
            store(state.center, at, load(state.anchors, (state.spheres[sphere].anchor, at)))
            continue
        # Summing offsets from one of the means loses no digits to a large common value.
        base = load(state.means, (sphere * PARTS, at))
        weights = sums = spread(0.0)
        for part in parts_of(state, sphere):
            known = spread(state.weights[part])
            if state.has_gaps:
                known = known * (1.0 - widen(load(state.absence, (part, at))))
            weights += known
            sums += (load(state.means, (part, at)) - base) * known
        store(state.center, at, where(weights > 0.0, base + sums / weights, base))
    aim(state, state.center)


@step
def refresh(state: State, sphere: int) -> None:
    """Work out from a sphere's parts all that follows from them. `reaches` gets their distances."""
    locate(state, sphere)
    record = state.spheres[sphere]
    if record.role != ANCHOR:
        for feature in range(state.features):
            state.centers[center_at(sphere, feature)] = state.point[feature]
        note_move(state, sphere)
    if state.has_gaps:
        _fill_gaps(state, sphere)
    store(state.reaches, 0, part_distances(state, state.point, sphere))
    weight, error, last = 0.0, 0.0, -np.inf
    for part in parts_of(state, sphere):
        weight += state.weights[part]
        error += state.parts[part].scatter + state.weights[part] * state.reaches[part & (PARTS - 1)]
        last = max(last, state.parts[part].last)
    set_weight(state, sphere, weight)
    record.error, record.last = error, last
    if record.role != ANCHOR:
        state.oldest = min(state.oldest, last)


@step
def _fill_gaps(state: State, sphere: int) -> None:
    """In a feature that none of its events had, a part lies as near the centre as is usual."""
    for part in parts_of(state, sphere):
        for at in range(0, state.width, VECTOR):
            if every(load(state.absence, (part, at)) < 1.0):
                continue
            for feature in range(at, min(at + VECTOR, state.features)):
                if state.absence[part, feature] >= 1.0:
                    value = nearest_usual(state, feature, state.center[feature])
                    state.means[part, feature] = value
                    place = coordinate(state, feature, value)
                    state.part_points[sphere, feature, part & (PARTS - 1)] = place


@step
def aim_at_sphere(state: State, sphere: int) -> None:
    """Put `point` at a sphere's centre, in the features that any of its events had."""
    for feature in range(state.features):
        state.point[feature] = state.centers[center_at(sphere, feature)]
    if state.has_gaps:
        for at in range(0, state.width, VECTOR):
            present = spread(np.float32(0))
            for part in parts_of(state, sphere):
                present += 1.0 - load(state.absence, (part, at))
            store(state.point, at, where(present == 0.0, np.nan, load(state.point, at)))


@step
def update_merge_cost(state: State, sphere: int) -> tuple[int, float]:
    """The settled sphere with which this one would merge most cheaply, and the cost."""
    aim_at_sphere(state, sphere)
    weight = state.spheres[sphere].weight
    partner, cost = cheapest_host(state, weight, sphere)
    cost *= weight
    if state.spheres[sphere].role == SETTLED:
        state.merge_costs[sphere] = cost
        state.least_merge_cost = min(state.least_merge_cost, cost)
    return partner, cost


@step
def set_role(state: State, sphere: int, role: int) -> None:
    record = state.spheres[sphere]
    if record.role == PENDING:
        state.pending -= 1
        state.published += 1
    record.role = role
    set_weight(state, sphere, record.weight)
    state.merge_costs[sphere] = np.nan
    if role == SETTLED:
        update_merge_cost(state, sphere)


@step
def settle(state: State, sphere: int, role: int, parent: int) -> None:
    """Give a pending sphere an id. It was split from the id `parent`, unless that is `NONE`."""
    state.spheres[sphere].id = state.next_id
    record_change(state, BORN if parent == NONE else SPLIT, state.next_id, parent)
    state.next_id += 1
    set_role(state, sphere, role)


@step
def adopt(state: State, sphere: int, source: int) -> None:
    """Copy a part into a sphere. If that is full, the two parts that are most alike fuse."""
    if state.spheres[sphere].count == PARTS:
        aim_at_part(state, source)
        twin, distance = nearest_part(state, state.point, sphere)
        part, other, cost = cheapest_pair(state, sphere)
        if distance * ward(state.weights[twin], state.weights[source]) <= cost:
            fuse_parts(state, twin, source)
            return
        fuse_parts(state, part, other)
        remove_part(state, other)
    append_part(state, sphere, source)


@step
def move_part(state: State, part: int, target: int) -> None:
    """Hand a part, with its share of the grain, to another sphere. Both then need a `refresh`."""
    sphere = sphere_of(part)
    if state.parts[part].scatter > 0.0:
        scatter = 0.0
        for sibling in parts_of(state, sphere):
            scatter += state.parts[sibling].scatter
        share = state.parts[part].scatter / scatter
        for at in range(0, state.width, VECTOR):
            grain = load(state.grain, (sphere, at))
            store(state.grain, (target, at), load(state.grain, (target, at)) + grain * share)
            store(state.grain, (sphere, at), grain * (1.0 - share))
    if not state.spheres[target].count:
        state.staleness[target] = state.staleness[sphere]
    elif state.parts[part].last > state.spheres[target].last:
        state.staleness[target] = min(state.staleness[target], state.staleness[sphere])
    adopt(state, target, part)
    remove_part(state, part)


@step
def merge(state: State, sphere: int, other: int) -> int:
    """Merge two published spheres. An anchor, or else the heavier, is kept and returned."""
    kept, lost = state.spheres[sphere], state.spheres[other]
    if kept.role != ANCHOR and (kept.weight, lost.id) < (lost.weight, kept.id):
        sphere, other, kept, lost = other, sphere, lost, kept
    record_change(state, MERGED, lost.id, kept.id)
    state.merges += 1
    while lost.count:
        move_part(state, other * PARTS + lost.count - 1, sphere)
    close_sphere(state, other)
    state.remoteness[sphere] = 0.0
    refresh(state, sphere)
    if kept.role == SETTLED:
        update_merge_cost(state, sphere)
    return sphere


@step
def split(state: State, sphere: int, side: int) -> int:
    """Make a new sphere of the parts whose slots are the bits of `side`."""
    other = open_sphere(state)
    for slot in range(PARTS - 1, -1, -1):
        if side >> slot & 1:
            move_part(state, sphere * PARTS + slot, other)
    refresh(state, sphere)
    refresh(state, other)
    state.remoteness[sphere] = 0.0
    settle(state, other, SETTLED, state.spheres[sphere].id)
    update_merge_cost(state, sphere)
    return other


@step
def dissolve(state: State, sphere: int) -> None:
    """Share out a pending sphere's parts among the settled spheres, of which there must be one."""
    is_forced = False
    while state.spheres[sphere].count:
        part = sphere * PARTS + state.spheres[sphere].count - 1
        aim_at_part(state, part)
        host, cost = cheapest_host(state, state.weights[part], sphere)
        if host == NONE:
            return
        is_forced |= (
            0.0 < state.radius < cost * (1.0 + state.weights[part] * state.inverse_weights[host])
        )
        move_part(state, part, host)
        refresh(state, host)
    state.forced_merges += is_forced
    close_sphere(state, sphere)


@step
def settle_pending(state: State) -> None:
    """Let pending spheres use whatever budget has come free."""
    for sphere in range(state.slots if state.pending else 0):
        if state.spheres[sphere].role == PENDING and state.published < state.budget:
            settle(state, sphere, SETTLED, NONE)
