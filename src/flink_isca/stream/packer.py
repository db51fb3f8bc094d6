"""Turn a batch of records into a few parcels, one for each lane."""

import zlib
from collections.abc import Iterator

import numpy as np

from flink_isca.stream.decoder import Decoded
from flink_isca.stream.delivery import Delivery, blocks_of, rejects_of


def pack(decoded: Decoded, lanes: int) -> Iterator[tuple[int, Delivery]]:
    events = decoded.events
    lane_of_key = np.array([zlib.crc32(key.encode()) for key in events.keys], np.int64) % lanes
    for lane, own in events.by_group(lane_of_key, lanes):
        yield from ((lane, block) for block in blocks_of(own))
    yield from ((0, rejects) for rejects in rejects_of(decoded.rejected))
