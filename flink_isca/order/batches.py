"""Split a batch of records into a batch for each lane."""

import itertools
import zlib
from typing import Self

import lz4.block
import msgspec
import numpy as np

from flink_isca.decode.events import VALUES, Events, position_of, record_time_at
from flink_isca.decode.origin import Decoded, Origin
from flink_isca.order.delivery import Rejects, encode, rejects_of


class Run(msgspec.Struct, array_like=True, gc=False):
    """A batch's records from one partition."""

    partition: int
    start: int  # its rows in `Progress`
    stop: int
    offset: int  # of its first record
    end: int  # the offset after its last
    gap: tuple[int, int]  # the widest range of offsets that it passes over, which may be empty
    first_time: int  # record times, in ms
    oldest: int
    newest: int
    steady: bool  # each time is within `order.delay` of the newest before it


class Progress(msgspec.Struct, array_like=True):
    """How far a batch goes in a topic. Every lane gets this, and so keeps the same clock."""

    runs: list[Run] = []
    steps: bytes = b""  # from each record time to the next, run after run, compressed

    @classmethod
    def of(cls, origin: Origin, delay: float) -> tuple[Self, np.ndarray]:
        """Also returns the row here for each row of the origin."""
        partitions = origin.partitions
        if origin.record_times is None or partitions is None or origin.offsets is None:
            return cls(), np.zeros(0, np.int64)
        # NumPy sorts by radix only when the type is narrow.
        order = np.argsort(partitions.astype(np.min_scalar_type(partitions.max())), kind="stable")
        partitions, offsets = partitions[order], origin.offsets[order]
        # A record that holds several events still has one vote.
        new = (np.diff(offsets, prepend=-1) | np.diff(partitions, prepend=-1)) != 0
        rows = np.empty_like(order)
        rows[order] = new.cumsum() - 1
        if not new.all():
            order, partitions, offsets = order[new], partitions[new], offsets[new]
        times = record_time_at(position_of(origin.record_times[order], np.array(0)))
        starts = np.flatnonzero(np.diff(partitions, prepend=-1)).tolist()
        runs = [
            _run(int(partitions[start]), start, offsets[start:stop], times[start:stop], delay)
            for start, stop in itertools.pairwise([*starts, len(order)])
        ]
        # All the low bytes, then all the next, and so on, which leaves long runs of zeros.
        steps = np.diff(times, prepend=0).view(np.uint8).reshape(-1, 8).T.copy()
        return cls(runs, lz4.block.compress(steps)), rows

    def record_times(self) -> np.ndarray:
        steps = np.frombuffer(lz4.block.decompress(self.steps), np.uint8).reshape(8, -1)
        return np.ascontiguousarray(steps.T).view(np.int64).cumsum()


class LaneBatch(msgspec.Struct, tag=True, array_like=True):
    events: bytes  # of `Events`, if the lane has any
    progress: Progress
    rows: bytes  # each event's row in `progress`, as uint32


unpack = msgspec.msgpack.Decoder(LaneBatch | Rejects).decode


def pack(decoded: Decoded, origin: Origin, lanes: int, delay: float) -> list[bytes]:
    """A batch for each lane in turn, one for the watch lane, and then the rejected records."""
    events, (progress, rows) = decoded.events, Progress.of(origin, delay)
    lane_of_key = np.array([zlib.crc32(key.encode()) for key in events.keys], np.int64) % lanes
    batches = [LaneBatch(b"", progress, b"") for _ in range(lanes)]
    rows = rows[decoded.rows].astype(np.uint32) if progress.runs else rows
    timed = Events(events.keys, events.codes, events.table[:, : VALUES.start].copy(), None)
    batches.append(LaneBatch(timed.to_bytes() if len(events) else b"", progress, rows.tobytes()))
    if progress.runs:
        lane_of_event = lane_of_key.astype(np.min_scalar_type(lanes))[events.codes]
        rows = rows[np.argsort(lane_of_event, kind="stable")]
    for lane, own in events.by_group(lane_of_key, lanes):
        batches[lane] = LaneBatch(own.to_bytes(), progress, rows[: len(own)].tobytes())
        rows = rows[len(own) :]
    return list(map(encode, [*batches, *rejects_of(decoded.rejected)]))


def _run(partition: int, start: int, offsets: np.ndarray, times: np.ndarray, delay: float) -> Run:
    newest = np.maximum.accumulate(times)
    steps = np.diff(offsets, append=offsets[-1] + 1)
    widest = int(steps.argmax())
    return Run(
        partition=partition,
        start=start,
        stop=start + len(times),
        offset=int(offsets[0]),
        end=int(offsets[-1]) + 1,
        gap=(int(offsets[widest]) + 1, int(offsets[widest] + steps[widest])),
        first_time=int(times[0]),
        oldest=int(times.min()),
        newest=int(newest[-1]),
        steady=bool(np.abs(times[1:] - newest[:-1]).max(initial=0) <= int(delay * 1000)),
    )
