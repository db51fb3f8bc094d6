"""A model as bytes: the one declaration of what is stored.

To store a new number, declare it in `Running`. To store a new array, list it in `_ARRAYS`. Either
is zero in a model that was stored without it. Renaming one, or changing `packing`, takes a
migration.
"""

import math
import operator
import struct
from collections.abc import Callable
from typing import Any

import lz4.block
import msgspec
import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.errors import SettingsError, StateError
from flink_isca.limits import LONGEST_ID
from flink_isca.model import migration
from flink_isca.model.kernels.state import PARTS, Running, State
from flink_isca.model.packing import packed, unpack
from flink_isca.model.spec import FIRST_NUMBERS, Spec, described
from flink_isca.model.summary import most_changes
from flink_isca.stored import Format

# Small states are mostly zeros and repeats. Large ones are mostly means, which never shrink.
COMPRESS_BELOW = 8192


class StoredModel(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    description: bytes  # the settings and features: see `spec.StoredSpec`
    numbers: dict[str, int | float]  # those of `Running` that differ from a new model's
    packed: memoryview  # the spheres, their parts, the moments and the log: see `packing`
    full_length: int = 0  # of `packed`, if it is compressed with LZ4
    arrays: dict[str, bytes] = {}  # those of `_ARRAYS` that are not all zero
    vocabulary: bytes = b""


FORMAT = Format("model", StoredModel, migration.to_version_2)

# For each array, a number that is 0 while it is empty, and the part in use. It is little-endian.
_ARRAYS: dict[str, tuple[str, Callable[[State], Array]]] = {
    "knees": ("compressed_features", lambda state: state.knees[: state.features]),
    "staleness": ("aged_at", lambda state: state.staleness[: state.slots]),
    "calibration": ("calibrated", lambda state: state.calibration),
    "remoteness": ("calibrated", lambda state: state.remoteness[: state.slots]),
    "suspicion": ("episode_until", lambda state: state.suspicion[: PARTS * state.slots]),
    "held_events": ("held", lambda state: state.held_events[: state.held]),
    "held_ids": ("held", lambda state: state.held_ids[: state.held, : state.longest_id]),
}

_NEW: dict[str, Any] = dict.fromkeys(Running.__annotations__, 0) | FIRST_NUMBERS
_NAMES = sorted(_NEW)
_BY_NAME = operator.itemgetter(*map(list(_NEW).index, _NAMES))
_HEAD = struct.Struct(
    "<" + "".join("q" if kind is int else "d" for kind in Running.__annotations__.values())
)


def encode(spec: Spec, state: State, vocabulary: bytes) -> bytes:
    stored = _stored(spec, state)
    stored.vocabulary = vocabulary
    if len(stored.packed) < COMPRESS_BELOW:
        stored.full_length = len(stored.packed)
        stored.packed = memoryview(lz4.block.compress(stored.packed, store_size=False))
    return FORMAT.encode(stored)


def decode(data: bytes | memoryview) -> tuple[Spec, State, bytes]:
    stored = FORMAT.decode(migration.enveloped(data))
    try:
        spec = described(stored.description)
    except (msgspec.DecodeError, SettingsError, UnicodeError, RecursionError) as error:
        raise StateError(f"The stored model's settings cannot be used: {error}") from None
    try:
        if length := min(stored.full_length, COMPRESS_BELOW):
            stored.packed = memoryview(lz4.block.decompress(stored.packed, length))
        numbers: dict[str, Any] = _NEW | stored.numbers
        head = _HEAD.pack(*numbers.values())
        _check(numbers, spec, len(stored.packed))
        needed = max(numbers["slots"] + 4, numbers["logged"], numbers["archived"])
        shape = numbers["has_gaps"], numbers["longest_id"], numbers["held"]
        state = spec.blank(spec.capacity_for(needed), *shape)
        state.memory.data[: len(head)] = head
        _restore(state, stored)
    except (lz4.block.LZ4BlockError, struct.error, KeyError, ValueError) as error:
        raise FORMAT.damaged(str(error)) from None
    return spec, state, stored.vocabulary


def resized(
    spec: Spec, old: State, capacity: int, has_gaps: bool = False, id_width: int = 0
) -> State:
    """A copy with other room."""
    has_gaps = has_gaps or bool(old.has_gaps)
    state = spec.blank(capacity, has_gaps, max(id_width, old.id_width), old.held)
    copy_numbers(old, state)
    _restore(state, _stored(spec, old))
    state.has_gaps = has_gaps
    return state


def copy_numbers(source: State, target: State) -> None:
    target.memory[: _HEAD.size] = source.memory[: _HEAD.size]


def _stored(spec: Spec, state: State) -> StoredModel:
    numbers = zip(_NAMES, _BY_NAME(_HEAD.unpack_from(state.memory.data)), strict=True)
    arrays = {
        name: used(state).tobytes()
        for name, (count, used) in _ARRAYS.items()
        if getattr(state, count)
    }
    return StoredModel(
        description=spec.description,
        numbers={name: value for name, value in numbers if value != _NEW[name]},
        packed=packed(state),
        arrays={name: data for name, data in arrays.items() if data.count(0) < len(data)},
    )


def _restore(blank: State, stored: StoredModel) -> None:
    for name, data in stored.arrays.items():
        used = _ARRAYS[name][1](blank)
        used[...] = np.frombuffer(data, used.dtype).reshape(used.shape)
    if not unpack(blank, stored.packed):
        raise ValueError("its clusters do not match its counts")


def _check(numbers: dict[str, int], spec: Spec, length: int) -> None:
    """Refuse counts that would make a kernel reach outside its arrays."""
    budget, rows = spec.settings.max_clusters, length // len(spec.features)
    limits = {
        "slots": min(spec.full_capacity, rows),
        "logged": min(most_changes(budget), length),
        "archived": min(budget, rows),
        "longest_id": LONGEST_ID,
        "has_gaps": 1,
        "held": spec.most_held - 1,
        "releasing": 0,
        "compressed_features": len(spec.features),
    }
    for name, value in numbers.items():
        if not (0 <= value <= limits.get(name, 2**62) if type(value) is int else value == value):
            raise ValueError(f"its {name} is {value}")
    if not 0 < numbers["event_factor"] < math.inf or not math.isfinite(numbers["clock"]):
        raise ValueError("its clock is out of range")
