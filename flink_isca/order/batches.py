"""Turn a batch of records into a few batches, one for each lane."""

import zlib

import msgspec
import numpy as np

from flink_isca.decode.origin import Decoded
from flink_isca.order.delivery import Rejects, encode, rejects_of
from flink_isca.order.frontier import PartitionProgress


class Batch(msgspec.Struct, tag=True, array_like=True):
    """A lane's part of a batch: the bytes of its `Events`, if any, and how far the batch went."""

    events: bytes
    reach: dict[int, PartitionProgress]


unpack = msgspec.msgpack.Decoder(Batch | Rejects).decode


def pack(decoded: Decoded, reach: dict[int, PartitionProgress], lanes: int) -> list[bytes]:
    """Item `i` is for lane `i % lanes`: first a batch for each, then the rejects."""
    events = decoded.events
    lane_of_key = np.array([zlib.crc32(key.encode()) for key in events.keys], np.int64) % lanes
    blocks = {lane: own.to_bytes() for lane, own in events.by_group(lane_of_key, lanes)}
    batches = [Batch(blocks.get(lane, b""), reach) for lane in range(lanes)]
    return list(map(encode, [*batches, *rejects_of(decoded.rejected)]))
