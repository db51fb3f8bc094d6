"""Turn a batch of records into a few parcels, one for each lane."""

import zlib

import msgspec
import numpy as np

from flink_isca.stream.batch import Decoded
from flink_isca.stream.delivery import Rejects, encode, rejects_of
from flink_isca.stream.frontier import Reach


class Parcel(msgspec.Struct, tag=True, array_like=True):
    """A lane's part of a batch: the bytes of its `Events`, if any, and how far the batch went."""

    events: bytes
    reach: dict[int, Reach]


unpack = msgspec.msgpack.Decoder(Parcel | Rejects).decode


def pack(decoded: Decoded, reach: dict[int, Reach], lanes: int) -> list[bytes]:
    """Item `i` is for lane `i % lanes`: first a parcel for each, then the rejects."""
    events = decoded.events
    lane_of_key = np.array([zlib.crc32(key.encode()) for key in events.keys], np.int64) % lanes
    blocks = {lane: own.to_bytes() for lane, own in events.by_group(lane_of_key, lanes)}
    parcels = [Parcel(blocks.get(lane, b""), reach) for lane in range(lanes)]
    return list(map(encode, [*parcels, *rejects_of(decoded.rejected)]))
