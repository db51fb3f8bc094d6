"""Copy what a state cannot work out again to or from a run of bytes, and check what was read.

The job moves a key's bytes in and out of Flink's state at every access, and there a byte costs
more than it does to pack it.
"""

import numpy as np

from flink_isca.compiled.compiler import kernel
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import step
from flink_isca.limits import LARGEST_VALUE
from flink_isca.model.coding import (
    SLACK,
    pass_decimals,
    pass_float,
    pass_integer,
    pass_letters,
    pass_near,
    pass_plain,
)
from flink_isca.model.kernels.compression import place_anchors
from flink_isca.model.kernels.parts import parts_of, plot
from flink_isca.model.kernels.spheres import set_weight
from flink_isca.model.kernels.state import (
    ANCHOR,
    FREE,
    LINE,
    NONE,
    PARTS,
    PENDING,
    SETTLED,
    State,
    open_state,
)


def packed(state: State) -> memoryview:
    """The arrays, end to end."""
    room = np.empty(2 * len(state.memory), np.uint8)  # Packing doubles nothing.
    # `transfer` writes despite the flag. With one type of array both ways it is compiled once.
    body = np.frombuffer(room.data.toreadonly(), np.uint8)
    length = transfer(state.memory, body, True)
    room[length - SLACK : length] = 0
    return body.data[:length]


def unpack(blank: State, body: memoryview) -> bool:
    """Fill a state that has its `Running` numbers already, and say whether all was sound."""
    return transfer(blank.memory, np.frombuffer(body.toreadonly(), np.uint8), False) == len(body)


@kernel
def transfer(memory: Array, body: Array, saving: bool) -> int:
    """Go through the stored arrays in order. Returns their length, or `NONE` if unsound."""
    state = open_state(memory)
    features, cursor = state.features, 0
    if state.has_moments:
        cursor = pass_plain(state.origin, features, body, cursor, saving)
        cursor = pass_plain(state.scale, features, body, cursor, saving)
        for row in range(len(state.moments)):
            cursor = pass_decimals(state.moments[row], features, body, cursor, saving)
    cursor = _pass_history(state, body, cursor, saving)
    cursor = pass_plain(state.merge_costs, state.slots, body, cursor, saving)
    for feature in range(features):
        for first in range(0, state.slots, LINE):
            line, count = state.centers[first // LINE, feature], min(state.slots - first, LINE)
            cursor = pass_plain(line, count, body, cursor, saving)
    for sphere in range(state.slots):
        cursor = _pass_sphere(state, sphere, body, cursor, saving)
        if not 0 <= state.spheres[sphere].count <= PARTS:
            return NONE
        cursor = _pass_parts(state, sphere, body, cursor, saving)
    for at in range(state.longest_id):
        cursor = _pass_column(state, state.exemplars[:, at], body, cursor, saving)
    if not saving and not (_is_sound(state) and _rebuild(state)):
        return NONE
    return cursor + SLACK


@step
def _pass_history(state: State, body: Array, cursor: int, saving: bool) -> int:
    for row in range(state.logged):
        change = state.log[row]
        change.id, cursor = pass_integer(change.id, body, cursor, saving)
        change.other, cursor = pass_integer(change.other, body, cursor, saving)
        flags, cursor = pass_integer(2 * change.kind + change.transient, body, cursor, saving)
        change.kind, change.transient = flags >> 1, flags & 1
    for row in range(state.archived):
        expiry = state.archive[row]
        expiry.id, cursor = pass_integer(expiry.id, body, cursor, saving)
        expiry.size, cursor = pass_integer(expiry.size, body, cursor, saving)
        cursor = pass_decimals(state.archive_centers[row], state.features, body, cursor, saving)
    return cursor


@step
def _pass_sphere(state: State, sphere: int, body: Array, cursor: int, saving: bool) -> int:
    record = state.spheres[sphere]
    record.id, cursor = pass_integer(record.id, body, cursor, saving)
    record.since, cursor = pass_integer(record.since, body, cursor, saving)
    record.hits, cursor = pass_integer(record.hits, body, cursor, saving)
    record.anchor, cursor = pass_integer(record.anchor, body, cursor, saving)
    record.countdown, cursor = pass_integer(record.countdown, body, cursor, saving)
    record.count, cursor = pass_integer(record.count, body, cursor, saving)
    record.role, cursor = pass_integer(record.role, body, cursor, saving)
    record.weight, cursor = pass_float(record.weight, body, cursor, saving)
    record.maintain_weight, cursor = pass_float(record.maintain_weight, body, cursor, saving)
    record.error, cursor = pass_near(record.error, 0.0, body, cursor, saving)
    record.gap, cursor = pass_near(record.gap, 0.0, body, cursor, saving)
    record.last, cursor = pass_near(record.last, state.clock, body, cursor, saving)
    return pass_decimals(state.grain[sphere], state.features, body, cursor, saving)


@step
def _pass_parts(state: State, sphere: int, body: Array, cursor: int, saving: bool) -> int:
    features, newest, weight = state.features, state.spheres[sphere].last, 1.0
    for part in parts_of(state, sphere):
        record = state.parts[part]
        record.size, cursor = pass_integer(record.size, body, cursor, saving)
        record.last, cursor = pass_near(record.last, newest, body, cursor, saving)
        weight, cursor = pass_near(state.weights[part], weight, body, cursor, saving)
        state.weights[part] = weight
        if record.size == 1:  # It is an event as it came, like most parts of a young model.
            record.scatter, cursor = pass_near(record.scatter, 0.0, body, cursor, saving)
            cursor = pass_decimals(state.means[part], features, body, cursor, saving)
        else:
            record.scatter, cursor = pass_float(record.scatter, body, cursor, saving)
            cursor = pass_plain(state.means[part], features, body, cursor, saving)
        if state.has_gaps:
            cursor = pass_decimals(state.absence[part], features, body, cursor, saving)
    return cursor


@step
def _pass_column(state: State, column: Array, body: Array, cursor: int, saving: bool) -> int:
    """A byte of each part. In one place, ids have few letters: hexadecimal digits, or a prefix."""
    # All of a sphere's slots are copied, which takes no branch. The unused ones mean nothing.
    text, count = state.column, 0
    for sphere in range(state.slots):
        for slot in range(PARTS if saving else 0):
            text[count + slot] = column[sphere * PARTS + slot]
        count += state.spheres[sphere].count
    cursor, count = pass_letters(text[:count], state.alphabet, body, cursor, saving), 0
    for sphere in range(0 if saving else state.slots):
        for slot in range(PARTS):
            column[sphere * PARTS + slot] = text[count + slot]
        count += state.spheres[sphere].count
    return cursor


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
        state.inverse_scale[feature] = state.normaliser / state.scale[feature]
    place_anchors(state)
    is_in_range = True
    for sphere in range(state.slots):
        set_weight(state, sphere, state.spheres[sphere].weight)
        for part in parts_of(state, sphere):
            is_in_range &= 0.0 < state.weights[part] < LARGEST_VALUE and state.parts[part].size > 0
            plot(state, part)
    return is_in_range
