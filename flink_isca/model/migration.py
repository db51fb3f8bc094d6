"""Read a model of release 0.1.0, which had an envelope of its own. Numbers are little-endian.

| Bytes | Content |
|---|---|
| 4 | `ISCA` |
| 8 | XXH3 checksum of all that follows |
| 2 | the version, 1 |
| 2 | if the payload is compressed with LZ4, its full length; else 0 |
| 4 | length of the description |
| | payload: the description (settings and features, as JSON), the numbers, the packed arrays |
"""

import struct
from typing import Any

import lz4.block
import msgspec
from xxhash import xxh3_64_intdigest

from flink_isca.model.kernels.state import CONFIRMING_EVENTS
from flink_isca.stored import named, seal

_MAGIC = b"ISCA"
_SEAL, _FRAME, _NUMBERS = struct.Struct("<4sQ"), struct.Struct("<HHI"), struct.Struct("<28q13d")
_NAMES = """
    events unplaced skipped outliers expired_size newcomers merges forced_merges next_id started
    first_new_id changes_dropped logged archived slots published pending has_moments has_gaps
    longest_id timed degraded recent streak saw_unusual review_at rescale_at sweep_at
    clock oldest landmark event_factor faded_at faded_factor faded_events missing_rate typical
    distant least_merge_cost recent_distance usual_distance
"""


def enveloped(data: bytes | memoryview) -> bytes | memoryview:
    """Put a released model into the common envelope as version 1, and leave others as they are."""
    return seal(1, msgspec.msgpack.encode(data)) if data[: len(_MAGIC)] == _MAGIC else data


def to_version_2(data: bytes) -> dict[str, Any]:
    start = _SEAL.size + _FRAME.size
    if len(data) < start or _SEAL.unpack_from(data)[1] != xxh3_64_intdigest(data[_SEAL.size :]):
        raise ValueError("its checksum does not match")
    _, full_length, described = _FRAME.unpack_from(data, _SEAL.size)
    try:
        payload = lz4.block.decompress(data[start:], full_length) if full_length else data[start:]
        numbers = named(list(_NUMBERS.unpack_from(payload, described)), _NAMES)
    except (lz4.block.LZ4BlockError, struct.error) as error:
        raise ValueError(error) from None
    numbers["timed"] *= CONFIRMING_EVENTS  # Its clock is taken to be right.
    numbers["aged_at"] = numbers["events"]
    settings, features = msgspec.json.decode(payload[:described])
    numbers["keeps_std"] = int(settings["scale"] == "std")  # Its radii are in that unit.
    description = msgspec.json.encode({"settings": settings, "features": features})
    return {
        "description": description,
        "numbers": numbers,
        "packed": payload[described + _NUMBERS.size :],
    }
