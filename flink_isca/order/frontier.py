"""How far into each partition a lane has been given records.

Flink calls a partition idle when nothing has come from it for a while, which is also what a slow
start, a busy machine or a broker's restart looks like. Set against where the partitions really end,
the frontier tells silence from delay.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from flink_isca.decode.origin import Origin
from flink_isca.order.clock import Clock
from flink_isca.stored import Format


class PartitionProgress(NamedTuple):
    offset: int  # of the next record
    record_time: int = 0  # the newest so far, in ms


_FORMAT = Format("place in the topic", dict[int, PartitionProgress])


def progress_in(origin: Origin, max_future: float) -> dict[int, PartitionProgress]:
    """How far a batch goes in each of its partitions."""
    times, partitions, offsets = origin.record_times, origin.partitions, origin.offsets
    if times is None or partitions is None or offsets is None:
        return {}
    times = np.where(times > (origin.now + max_future) * 1000, 0, times)
    # Kafka hands over long runs from one partition.
    firsts = np.flatnonzero(np.diff(partitions, prepend=-1))
    runs = zip(
        partitions[firsts].tolist(),
        np.maximum.reduceat(offsets, firsts).tolist(),
        np.maximum.reduceat(times, firsts).tolist(),
        strict=True,
    )
    frontier = Frontier({})
    for partition, offset, record_time in runs:
        frontier.advance({partition: PartitionProgress(offset + 1, record_time)})
    return frontier.reached


class Frontier:
    def __init__(self, reached: dict[int, PartitionProgress]) -> None:
        self.reached = reached

    @property
    def offsets(self) -> dict[int, int]:
        return {partition: reach.offset for partition, reach in self.reached.items()}

    def advance(self, further: Mapping[int, PartitionProgress]) -> None:
        for partition, reach in further.items():
            earlier = self.reached.get(partition, reach).record_time
            self.reached[partition] = PartitionProgress(
                reach.offset, max(reach.record_time, earlier)
            )

    def restrain(self, clock: Clock, ends: Mapping[int, int] | None, delay: float) -> Clock:
        """Hold the clock back to each partition with more to give. Without `ends`, any may."""
        behind = list(self.reached.values())
        if ends is not None:
            reaches = (
                (self.reached.get(number, PartitionProgress(0)), end)
                for number, end in ends.items()
            )
            behind = [reach for reach, end in reaches if reach.offset < end]
        if not behind:
            return clock
        slowest = min(reach.record_time for reach in behind) - int(delay * 1000)
        return Clock(clock.now, min(clock.watermark, slowest))

    def to_bytes(self) -> bytes:
        return _FORMAT.encode(self.reached)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Frontier":
        return cls(_FORMAT.decode(data))
