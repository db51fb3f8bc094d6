"""Turn a batch of records into a few parcels, one for each lane."""

import zlib

import numpy as np

from flink_isca.stream.decoder import Decoded
from flink_isca.stream.delivery import Block, encode, rejects_of


def pack(decoded: Decoded, lanes: int) -> list[bytes | None]:
    """Parcel `i` is for lane `i % lanes`: first each lane's events, if any, then the rejects."""
    events = decoded.events
    lane_of_key = np.array([zlib.crc32(key.encode()) for key in events.keys], np.int64) % lanes
    parcels: list[bytes | None] = [None] * lanes
    for lane, own in events.by_group(lane_of_key, lanes):
        parcels[lane] = encode(Block(memoryview(own.to_bytes())))
    return [*parcels, *map(encode, rejects_of(decoded.rejected))]
