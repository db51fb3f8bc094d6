"""How far a lane has been given each partition's records, and the watermark that follows.

Flink's own watermark is a running maximum, which one stray record would move for good. And Flink
calls a partition idle when nothing has come from it for a while, which is also what a slow start, a
busy machine or a broker's restart looks like. Set against where the partitions really end, the
frontier tells silence from delay.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from flink_isca.decode.events import Events
from flink_isca.order.batches import LaneBatch
from flink_isca.order.clock import Clock
from flink_isca.order.record_clock import RecordClock
from flink_isca.order.settings import OrderSettings
from flink_isca.stored import Format

_PATIENCE = 3.0  # seconds that a jump waits for all its votes, unless more are on their way


@dataclass(frozen=True)
class Bounds:
    """What the broker says of a topic, by partition."""

    asked_at: float  # wall time
    topic_id: str
    starts: dict[int, int]
    ends: dict[int, int]
    blank: dict[int, range]  # offsets just ahead of the reader that hold no record to read


class Place(msgspec.Struct, omit_defaults=True):
    offsets: dict[int, int]  # of each partition's next record
    clock: RecordClock = msgspec.field(default_factory=RecordClock)
    moved_at: float | None = None  # the wall time at which the clock last moved
    topic_id: str | None = None

    def to_bytes(self) -> bytes:
        return _FORMAT.encode(self)

    @staticmethod
    def from_bytes(data: bytes) -> "Place":
        return _FORMAT.decode(data)


def _from_version_1(reached: dict[int, list[int]]) -> dict[str, Any]:
    clocks = {partition: {"time": time or None} for partition, (_, time) in reached.items()}
    offsets = {partition: offset for partition, (offset, _) in reached.items()}
    return {"offsets": offsets, "clock": {"partitions": clocks}}


_FORMAT = Format("place in the topic", Place, _from_version_1)


@dataclass
class _Wait:
    """A partition's wait for the votes on a jump."""

    since: float
    end: int | None = None  # where the partition ended when patience ran out


class Frontier:
    """Its methods return the bytes of any `Events` that have found their place in the order."""

    def __init__(self, place: Place, settings: OrderSettings, now: float) -> None:
        self.place, self._settings = place, settings
        self.clock = place.clock.start(settings.delay)
        self.changed = True  # since it was last stored
        self._time = self.clock.time
        self._heard = dict.fromkeys(place.offsets, now)  # when each partition last gave a record
        self._waits = {partition: _Wait(now) for partition in self.clock.waiting()}
        if place.moved_at is None:
            place.moved_at = now

    @property
    def placed_offsets(self) -> dict[int, int]:
        """Every event before these has been handed on."""
        waiting = {n: self.clock.partitions[n].waiting_from for n in self._waits}
        return self.place.offsets | waiting

    def on_batch(self, batch: LaneBatch, now: float) -> bytes:
        progress, data = batch.progress, batch.events
        if uneven := self.clock.skim(progress):
            events = Events.from_bytes(data) if data else None
            rows = np.frombuffer(batch.rows, np.uint32).astype(np.int64)
            waited = {n: self.clock.partitions[n].count for n in self._waits}
            placed = self.clock.place(progress, uneven, events, rows)
            for run in uneven:
                clock = self.clock.partitions[run.partition]
                if (wait := self._waits.get(run.partition)) and (
                    self._is_over(run.partition, wait)
                    or clock.count < waited[run.partition] + run.stop - run.start
                ):
                    del self._waits[run.partition]
                # On a live topic, a pause that the wall clock saw too needs no vote.
                live = abs(now - run.newest / 1000) <= _PATIENCE
                if live and clock.times and clock.time is not None:
                    pause = now - self._heard.get(run.partition, now) + self._settings.delay
                    trusted = clock.time + int(1000 * (pause + _PATIENCE))
                    placed += self.clock.trust(run.partition, trusted)
            data = self._hand_on(placed, now)
        for run in progress.runs:
            self.place.offsets[run.partition], self._heard[run.partition] = run.end, now
        self.changed = True
        return data

    def skip(self, partition: int, offset: int) -> None:
        """There is no record before this offset that has not been given."""
        self.place.offsets[partition], self.changed = offset, True

    def on_time(self, clock: Clock, ends: Mapping[int, int] | None) -> tuple[Clock, bytes]:
        """Also returns the lane's own clock. Without `ends`, any partition may have more."""
        now, offsets = clock.now, self.place.offsets
        behind = set(offsets) if ends is None else {n for n in ends if offsets.get(n, 0) < ends[n]}
        if behind or ends is None:
            clock = clock._replace(silence=0)
        data = self.flush(now) if clock.is_idle(self._settings) else self._hurry(now, ends)
        for partition in behind:
            self._heard.setdefault(partition, now)
        awaited = behind.union(n for n, at in self._heard.items() if now - at < self._settings.idle)
        clocks = self.clock.partitions
        times = ((n in clocks and clocks[n].time) or 0 for n in awaited)
        slowest = min(times, default=self._time or 0)
        return clock._replace(watermark=slowest - self.clock.tolerance - 1), data

    def flush(self, now: float) -> bytes:
        """Let no event wait for records that are not coming."""
        if not self._waits:
            return b""
        return self._hand_on(self.clock.flush(self._expected(now)), now)

    def _hurry(self, now: float, ends: Mapping[int, int] | None) -> bytes:
        """A partition too slow to bring all the votes on a jump makes do with fewer."""
        expected, patience = self._expected(now), min(_PATIENCE, self._settings.idle)
        for partition, wait in self._waits.items():
            if ends and wait.end is None and now - wait.since >= patience:
                wait.end = ends.get(partition)
        slow = sorted(n for n, wait in self._waits.items() if self._is_over(n, wait))
        return self._hand_on(self.clock.hurry(slow, expected), now) if slow else b""

    def _is_over(self, partition: int, wait: _Wait) -> bool:
        return wait.end is not None and self.place.offsets.get(partition, 0) >= wait.end

    def _expected(self, now: float) -> int:
        """The clock, and the time that has passed since it last moved."""
        if (time := self.clock.time) != self._time:
            self._time, self.place.moved_at = time, now
        return (time or 0) + int(1000 * (now - (self.place.moved_at or now)))

    def _hand_on(self, placed: list[Events], now: float) -> bytes:
        self._waits = {n: self._waits.get(n) or _Wait(now) for n in self.clock.waiting()}
        self.changed = True
        self._expected(now)
        return Events.join(placed).to_bytes() if placed else b""
