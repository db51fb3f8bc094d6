"""A model as bytes. Numbers are little-endian.

| Bytes | Content |
|---|---|
| 4 | `ISCA` |
| 8 | XXH3 checksum of all that follows |
| 2 | format version |
| 2 | if the payload is compressed with LZ4, its full length; else 0 |
| 4 | length of the description |
| | payload: the description (settings and feature names, as JSON), the numbers of `Progress`, and |
| | the arrays in the order of `packing.transfer` |
"""

import math
import struct
from typing import Any

import lz4.block
import msgspec
import xxhash

from flink_isca.errors import SettingsError, StateError
from flink_isca.limits import LONGEST_ID
from flink_isca.model.kernels.state import Progress, State
from flink_isca.model.packing import PROGRESS_BYTES, body_of, progress_of, restore
from flink_isca.model.spec import Spec, described
from flink_isca.model.summary import most_changes

MAGIC, VERSION = b"ISCA", 1
# Small states are mostly text, zeros and repeats. Large ones are mostly means, which never shrink.
COMPRESS_BELOW = 8192

_SEAL = struct.Struct("<4sQ")
_FRAME = struct.Struct("<HHI")
_START = _SEAL.size + _FRAME.size
_PROGRESS = struct.Struct(
    "<" + "".join("q" if kind is int else "d" for kind in Progress.__annotations__.values())
)


def encode(spec: Spec, state: State) -> bytes:
    payload: list[Any] = [spec.description, progress_of(state), body_of(state)]
    if (length := sum(map(len, payload))) < COMPRESS_BELOW:
        payload = [lz4.block.compress(b"".join(payload), store_size=False)]
    else:
        length = 0
    return seal(_FRAME.pack(VERSION, length, len(spec.description)), *payload)


def seal(*pieces: Any) -> bytes:
    """Join the pieces behind the magic and their checksum."""
    checksum = xxhash.xxh3_64()
    for piece in pieces:
        checksum.update(piece)
    return b"".join([_SEAL.pack(MAGIC, checksum.intdigest()), *pieces])


def decode(data: bytes) -> tuple[Spec, State]:
    description, progress, body = _unwrap(memoryview(data))
    try:
        spec = described(description)
    except (msgspec.DecodeError, SettingsError, UnicodeError, RecursionError) as error:
        raise StateError(f"The stored model's settings cannot be used: {error}") from None
    numbers = dict(zip(Progress.__annotations__, _PROGRESS.unpack(progress), strict=True))
    _check(numbers, spec, len(body))
    needed = max(numbers["slots"] + 4, numbers["logged"], numbers["archived"])
    state = spec.blank(spec.capacity_for(needed), numbers["has_gaps"], numbers["longest_id"])
    if not restore(state, progress, body):
        raise _damaged("its spheres do not match its counts")
    return spec, state


def _unwrap(data: memoryview) -> tuple[bytes, memoryview, memoryview]:
    if len(data) < _START or data[: len(MAGIC)] != MAGIC:
        raise StateError(f"Expected the bytes of an ISCA model, got {bytes(data[:16])!r}")
    version, full_length, described_length = _FRAME.unpack_from(data, _SEAL.size)
    if _SEAL.unpack_from(data)[1] != xxhash.xxh3_64_intdigest(data[_SEAL.size :]):
        raise _damaged("its checksum does not match")
    if version != VERSION:
        raise StateError(
            f"Expected a model of format {VERSION}, got format {version}. Upgrade flink-isca."
        )
    payload = data[_START:]
    if full_length:
        try:
            payload = memoryview(lz4.block.decompress(payload, uncompressed_size=full_length))
        except lz4.block.LZ4BlockError:
            raise _damaged("it cannot be decompressed") from None
    end = described_length + PROGRESS_BYTES
    if len(payload) < end:
        raise _damaged("it ends early")
    return bytes(payload[:described_length]), payload[described_length:end], payload[end:]


def _check(numbers: dict[str, int], spec: Spec, length: int) -> None:
    """Refuse counts that would make a kernel reach outside its arrays."""
    budget, rows = spec.settings.max_clusters, length // len(spec.features)
    limits = {
        "slots": min(spec.full_capacity, rows),
        "logged": min(most_changes(budget), length),
        "archived": min(budget, rows),
        "longest_id": LONGEST_ID,
        "has_gaps": 1,
    }
    for name, value in numbers.items():
        if not (0 <= value <= limits.get(name, 2**62) if type(value) is int else value == value):
            raise _damaged(f"its {name} is {value}")
    if not 0 < numbers["event_boost"] < math.inf or not math.isfinite(numbers["clock"]):
        raise _damaged("its clock is out of range")


def _damaged(reason: str) -> StateError:
    return StateError(f"The stored model is damaged: {reason}. Restore it from an older copy.")
