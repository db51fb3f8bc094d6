"""How a distant event becomes a sphere, and how a small new group is kept from being merged."""

import numpy as np

from flink_isca.compiled.steps import inlined, step
from flink_isca.model.kernels.maintenance import can_afford, enforce_budget
from flink_isca.model.kernels.parts import append_part, sphere_of
from flink_isca.model.kernels.spheres import (
    dissolve,
    move_part,
    open_sphere,
    refresh,
    retire,
    set_role,
    settle,
    size_of,
    update_merge_cost,
)
from flink_isca.model.kernels.state import NONE, PARTS, PENDING, SETTLED, SHIELDED, State

# A group is new, rather than rare, if it gathered within this share of the stream before it,
# of which the model remembers a few half-lives.
SUDDEN, REMEMBERED = 1 / 8, 3.0
# A group's sphere holds at most this many events for each that is close.
PURITY = 1.5


@step
def start_sphere(state: State, gap: float, seed: int) -> int:
    """Start a sphere from the part in hand, which lies `gap` from all that is known.

    Unless `seed` is `NONE`, that part comes along. Its events are of the same group, and old.
    """
    if state.radius and state.min_size > 1 and state.published == state.budget:
        _retire_one_off(state)
    sphere = open_sphere(state)
    append_part(state, sphere, state.hand)
    state.started += 1
    record = state.spheres[sphere]
    record.countdown, record.maintain_weight = 1, np.inf
    record.id, record.since, record.gap, record.hits = state.started, state.events, gap, 1
    if seed != NONE:
        record.since, record.hits = 0, 1 + state.parts[seed].size
        move_part(state, seed, sphere)
        refresh(state, sphere_of(seed))
    refresh(state, sphere)
    if state.published < state.budget:
        settle(state, sphere, SETTLED, NONE)
    return sphere


@step
def _retire_one_off(state: State) -> None:
    """Drop the oldest lone event. Merging lone events would publish groups that do not exist."""
    oldest, lowest = NONE, state.next_id
    for sphere in range(state.slots):
        record = state.spheres[sphere]
        is_lone = record.count == 1 and state.parts[sphere * PARTS].size == 1
        if is_lone and record.role == SETTLED and record.id < lowest:
            oldest, lowest = sphere, record.id
    if oldest != NONE:
        retire(state, oldest)


@step
def _weakest(state: State, role: int, spared_from: int, spared_to: int) -> tuple[int, int]:
    """The least remarkable sphere of a role, outside a range of ids, and how many have the role."""
    weakest, lowest, count = NONE, np.inf, 0
    for sphere in range(state.slots):
        record = state.spheres[sphere]
        if record.role == role:
            count += 1
            # Distance counts and weight does not, unless decay has left less than one event's.
            worth = record.gap * min(record.weight, state.weights[state.hand])
            if spared_from <= record.id <= spared_to:
                worth = np.inf
            if worth < lowest or weakest == NONE:
                weakest, lowest = sphere, worth
    return weakest, count


@step
def _shield(state: State, sphere: int) -> None:
    record = state.spheres[sphere]
    if record.role == PENDING:
        settle(state, sphere, SHIELDED, NONE)
    else:
        set_role(state, sphere, SHIELDED)
    weakest, count = _weakest(state, SHIELDED, record.id, record.id)
    if count > state.most_shielded:
        set_role(state, weakest, SETTLED)


@step
def _make_room(state: State) -> None:
    """Half the spare room is for the newest, so that any new group has time to gather."""
    newest = state.started - state.spare // 2
    dissolve(state, _weakest(state, PENDING, newest + 1, state.started)[0])


@step
def _earns_place(state: State, sphere: int) -> bool:
    """Whether a pending sphere saves more error than the cheapest merge would add."""
    record = state.spheres[sphere]
    if 2.0 * record.weight * record.gap <= state.least_merge_cost:
        return False
    return can_afford(state, update_merge_cost(state, sphere)[1])


@inlined
def awaits_judgement(state: State, sphere: int) -> bool:
    record = state.spheres[sphere]
    return record.hits >= state.newcomer_size or record.role == PENDING


@step
def judge(state: State, sphere: int) -> None:
    """Decide about a young sphere that has just been started, or has taken an event."""
    record = state.spheres[sphere]
    if record.hits >= state.newcomer_size:
        # One that has taken much else has wandered in from the fringe of a known group.
        is_pure = size_of(state, sphere) <= PURITY * record.hits
        is_distant = is_pure and record.gap > state.distant
        history = min(record.since, REMEMBERED * state.faded_events)
        if is_distant and state.events - record.since < SUDDEN * history:
            state.newcomers += 1
        if is_distant and (record.role == PENDING or state.published == state.budget):
            _shield(state, sphere)
        record.hits = 0
    if record.role == PENDING:
        if state.published < state.budget or _earns_place(state, sphere):
            settle(state, sphere, SETTLED, NONE)
        elif state.pending > state.spare:
            _make_room(state)
    enforce_budget(state)
