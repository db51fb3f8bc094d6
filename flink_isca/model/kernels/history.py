"""The bounded record of what happened to ids since the log was cleared.

When it is full, it forgets spheres that came and went in that time. So a reader can always get
from the ids of one message to those of the next.
"""

from flink_isca.compiled.steps import step
from flink_isca.model.kernels.state import MERGED, State


@step
def record_change(state: State, kind: int, subject: int, other: int) -> None:
    if state.logged >= state.most_changes:
        prune_log(state, state.most_changes - 1)
    change = state.log[state.logged]
    change.kind, change.id, change.other, change.transient = kind, subject, other, 0
    state.logged += 1
    if kind == MERGED and subject >= state.first_new_id:
        change.transient = 1
        _mark_transient(state, subject, state.logged - 1)


@step
def _mark_transient(state: State, subject: int, before: int) -> None:
    for row in range(before - 1, -1, -1):
        if state.log[row].id == subject:
            state.log[row].transient = 1
            return


@step
def prune_log(state: State, length: int) -> None:
    """Drop transient changes, and any others that still do not fit in `length`."""
    kept = 0
    for row in range(state.logged):
        if kept < length and not state.log[row].transient:
            state.log[kept] = state.log[row]
            kept += 1
    state.changes_dropped += state.logged - kept
    state.logged = kept


@step
def record_expiry(state: State, subject: int, size: int) -> None:
    """Archive a sphere, whose centre is in `state.center`."""
    is_new = subject >= state.first_new_id
    if is_new:
        _mark_transient(state, subject, state.logged)
    row = state.archived
    if row < state.budget:
        state.archived += 1
    else:
        row = _oldest_transient_expiry(state)
        _forget(state, subject if row < 0 else state.archive[row].id)
        if row < 0:
            return
    state.archive[row].id, state.archive[row].size = subject, size
    for feature in range(state.features):
        state.archive_centers[row, feature] = state.center[feature]


@step
def _forget(state: State, subject: int) -> None:
    """Drop the arrival of a sphere whose expiry there is no room for."""
    kept = 0
    for row in range(state.logged):
        if state.log[row].id != subject:
            state.log[kept] = state.log[row]
            kept += 1
    state.changes_dropped += state.logged - kept + 1
    state.logged = kept


@step
def _oldest_transient_expiry(state: State) -> int:
    oldest, lowest = -1, state.next_id
    for row in range(state.archived):
        if state.first_new_id <= state.archive[row].id < lowest:
            oldest, lowest = row, state.archive[row].id
    return oldest
