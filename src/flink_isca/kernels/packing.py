"""Copy what a state cannot work out again to or from a run of bytes, and check what was read."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from flink_isca.kernels.compiler import kernel
from flink_isca.kernels.lanes import intrinsic
from flink_isca.kernels.layout import Array
from flink_isca.kernels.parts import parts_of, plot
from flink_isca.kernels.spheres import set_weight
from flink_isca.kernels.state import (
    ANCHOR,
    FREE,
    LARGEST_VALUE,
    NONE,
    PARTS,
    PENDING,
    SETTLED,
    Progress,
    State,
    open_state,
)
from flink_isca.kernels.steps import inlined, step

PROGRESS_BYTES = 8 * len(Progress.__annotations__)
MEASURE, SAVE, RESTORE = range(3)

_NO_BODY = np.frombuffer(b"", np.uint8)


def progress_of(state: State) -> memoryview:
    return state.memory.data[:PROGRESS_BYTES]


def body_of(state: State) -> memoryview:
    """The stored arrays, end to end."""
    body = np.empty(transfer(state.memory, _NO_BODY, MEASURE), np.uint8)
    # `transfer` writes despite the flag. With one type of array both ways it is compiled once.
    body.setflags(write=False)
    transfer(state.memory, body, SAVE)
    return body.data


def restore(blank: State, progress: memoryview, body: memoryview) -> bool:
    """Fill a state that has room for what `progress` counts, and say whether all was sound."""
    blank.memory.data[:PROGRESS_BYTES] = progress
    return transfer(blank.memory, np.frombuffer(body.toreadonly(), np.uint8), RESTORE) == len(body)


@intrinsic
def _copy_bytes(_: Any, target: Any, source: Any, length: Any) -> Any:
    """Copy from the start of one array to the start of another, whatever their types."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        starts = [
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:2], values, strict=False)
        ]
        cgutils.raw_memcpy(builder, starts[0], starts[1], values[2], 1)

    return types.void(target, source, types.intp), generate


@inlined
def _pass(array: Array, items: int, body: Array, cursor: int, mode: int) -> int:
    """Save or restore the first items of an array, if `body` is long enough."""
    length = items * array.itemsize
    if cursor + length <= len(body):
        if mode == SAVE:
            _copy_bytes(body[cursor:], array, length)
        elif mode == RESTORE:
            _copy_bytes(array, body[cursor:], length)
    return cursor + length


@inlined
def _pass_rows(rows: Array, items: int, body: Array, cursor: int, mode: int) -> int:
    """The same for the first items of each row, which leaves out the padding."""
    if items == rows.shape[1]:
        return _pass(rows, rows.size, body, cursor, mode)
    for row in range(len(rows)):
        cursor = _pass(rows[row], items, body, cursor, mode)
    return cursor


@kernel
def transfer(memory: Array, body: Array, mode: int) -> int:
    """Go through the stored arrays in order. Returns their length, or `NONE` if unsound."""
    state = open_state(memory)
    features, cursor = state.features, 0
    if state.has_moments:
        cursor = _pass(state.origin, features, body, cursor, mode)
        cursor = _pass(state.scale, features, body, cursor, mode)
        cursor = _pass_rows(state.moments, features, body, cursor, mode)
    cursor = _pass(state.log, state.logged, body, cursor, mode)
    cursor = _pass(state.archive, state.archived, body, cursor, mode)
    cursor = _pass_rows(state.archive_centers[: state.archived], features, body, cursor, mode)
    cursor = _pass(state.spheres, state.slots, body, cursor, mode)
    cursor = _pass(state.merge_costs, state.slots, body, cursor, mode)
    cursor = _pass_rows(state.centers, state.slots, body, cursor, mode)
    for sphere in range(state.slots):
        first, count = sphere * PARTS, int(state.spheres[sphere].count)
        if not 0 <= count <= PARTS:
            return NONE
        last = first + count
        cursor = _pass(state.parts[first:], count, body, cursor, mode)
        cursor = _pass(state.weights[first:], count, body, cursor, mode)
        cursor = _pass_rows(state.means[first:last], features, body, cursor, mode)
        if state.has_gaps:
            cursor = _pass_rows(state.absence[first:last], features, body, cursor, mode)
        if state.longest_id:
            cursor = _pass_rows(state.exemplars[first:last], state.longest_id, body, cursor, mode)
        if _has_grain(state, sphere):
            cursor = _pass(state.grain[sphere], features, body, cursor, mode)
    if mode == RESTORE and not (_is_sound(state) and _rebuild(state)):
        return NONE
    return cursor


@inlined
def _has_grain(state: State, sphere: int) -> bool:
    count = state.spheres[sphere].count
    return count > 1 or (count == 1 and state.parts[sphere * PARTS].size > 1)


@step
def _is_sound(state: State) -> bool:
    """Whether the kernels can trust every count and index, as they do without checking."""
    published = pending = anchors = settled = 0
    for sphere in range(state.slots):
        record = state.spheres[sphere]
        if record.role == ANCHOR:
            if not 0 <= record.anchor < state.anchor_count:
                return False
            state.anchor_spheres[record.anchor] = sphere
            anchors += 1
        elif not FREE <= record.role < ANCHOR or (record.role == FREE) != (record.count == 0):
            return False
        pending += record.role == PENDING
        published += record.role > PENDING
        settled += record.role == SETTLED
    return (
        anchors == state.anchor_count
        and pending == state.pending <= state.spare
        and published == state.published <= state.budget
        and 0 <= state.recent < max(state.slots, 1)
        and (settled > 0 or pending == 0)
    )


@step
def _rebuild(state: State) -> bool:
    """Work out the arrays that are not stored, and say whether all numbers are in range."""
    for feature in range(state.features):
        state.zoom[feature] = state.normaliser / state.scale[feature]
    is_in_range = True
    for sphere in range(state.slots):
        set_weight(state, sphere, state.spheres[sphere].weight)
        for part in parts_of(state, sphere):
            is_in_range &= 0.0 < state.weights[part] < LARGEST_VALUE and state.parts[part].size > 0
            plot(state, part)
    return is_in_range
