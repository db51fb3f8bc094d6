"""How a distant event becomes a sphere, and how a small new group is kept from being merged."""

import numpy as np

from flink_isca.kernels.maintenance import can_afford, enforce_budget
from flink_isca.kernels.parts import append_part
from flink_isca.kernels.spheres import appraise, dissolve, open_sphere, refresh, set_role, settle
from flink_isca.kernels.state import NONE, PENDING, SETTLED, SHIELDED, State
from flink_isca.kernels.steps import step

# An event belongs to a young sphere's group if it is within this share of that sphere's gap.
CLOSE = 1 / 3
# A group is new, rather than rare, if it gathered within this share of the stream before it.
SUDDEN = 1 / 4


@step
def start_sphere(state: State, gap: float) -> int:
    """Start a pending sphere from the part in hand, which lies `gap` from all that is known."""
    sphere = open_sphere(state)
    append_part(state, sphere, state.hand)
    refresh(state, sphere)
    record = state.spheres[sphere]
    record.since, record.gap, record.hits = state.events, gap, 1
    return sphere


@step
def _oldest(state: State, role: int) -> tuple[int, int]:
    """The sphere of this role that has had it longest, and how many have it."""
    oldest, lowest, count = NONE, np.inf, 0
    for sphere in range(state.slots):
        record = state.spheres[sphere]
        if record.role == role:
            count += 1
            rank = record.since if role == PENDING else record.id
            if rank < lowest:
                oldest, lowest = sphere, rank
    return oldest, count


@step
def _shield(state: State, sphere: int) -> None:
    if state.spheres[sphere].role == PENDING:
        settle(state, sphere, SHIELDED, NONE)
    else:
        set_role(state, sphere, SHIELDED)
    oldest, count = _oldest(state, SHIELDED)
    if count > state.most_shielded:
        set_role(state, oldest, SETTLED)


@step
def judge(state: State, sphere: int) -> None:
    """Decide about a young sphere that has just been started, or has taken an event."""
    record = state.spheres[sphere]
    if record.hits >= state.newcomer_size:
        is_distant = record.gap > state.newcomer_distance * state.typical
        if is_distant and state.events - record.since < SUDDEN * record.since:
            state.newcomers += 1
        if is_distant and (record.role == PENDING or state.published == state.budget):
            _shield(state, sphere)
        record.hits = 0
    if record.role == PENDING:
        if state.published < state.budget or can_afford(state, appraise(state, sphere)[1]):
            settle(state, sphere, SETTLED, NONE)
        elif state.pending > state.spare:
            dissolve(state, _oldest(state, PENDING)[0])
    enforce_budget(state)
