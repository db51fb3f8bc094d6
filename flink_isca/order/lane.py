"""A lane puts the events of a group of keys in order, and decides when each key is given them.

Access to a key's state costs as much as learning thousands of events, so with many keys a lane
gathers for longer. It changes when events are learned, and never their order or what they do.
"""

import collections
import math
from collections.abc import Iterable, Iterator

import numpy as np

from flink_isca.alerts import AlertRecord
from flink_isca.decode.events import TIME, WEIGHT, last_position_at, record_time_at
from flink_isca.order.clock import END_OF_TIME, Clock, Commits
from flink_isca.order.delivery import Deliveries, Delivery, InputAlert, joined
from flink_isca.order.held import HeldBlock, HeldBlocks, Release, Room
from flink_isca.order.key_table import Changes, Fetch, KeyTable
from flink_isca.order.key_timers import KeyTimers
from flink_isca.order.watch import SilenceWatch
from flink_isca.settings import Settings

# What a lane stores, by number. Blocks of events are above zero, and the table's entries run down
# from `_TABLE`.
_HEAD, _TABLE = -1, -16

_SHORTEST_GATHER = 0.5  # seconds
_ACCESSES_PER_SECOND = 250  # over all lanes, while memory lasts
_WORTH_AN_ACCESS = 1 << 20  # bytes of events
_WORTH_SAVING = 128 << 10  # More cost as much to store as an access does.
_FEW_EVENTS = 16  # for each key
_BEHIND, _PATIENCE_BEHIND = 15.0, 10
GATHERED_BYTES = 48 << 20  # by a lane, which on average holds half of it
MEMORY_BYTES = 384 << 20  # over all lanes; further events wait in state alone
_WATCH_ROOM = Room(memory=24 << 20, release=24 << 20)
# Keys that are served in one bundle, over all lanes and for each subtask that learns. A checkpoint
# waits until they have been.
RATION = 12_000
_CROWD = 8  # rations
_LAST_POSITION = last_position_at(END_OF_TIME)


class _Holder:
    """What both kinds of lane store."""

    def __init__(
        self, settings: Settings, table: KeyTable, room: Room, fetch: Fetch, stored: list[int]
    ) -> None:
        self.settings, self._table = settings, table
        self.held = HeldBlocks(table, room, fetch, (n for n in stored if n > 0))

    @property
    def block_range(self) -> tuple[int, int]:
        """The numbers of the oldest block that is held, and of the newest that ever was."""
        return next(iter(self.held.blocks), self.held.newest + 1), self.held.newest

    def on_events(self, data: bytes) -> None:
        if data:
            self.held.add(data)

    def _changes(self, head: bytes | None) -> Changes:
        changes = self.held.take_changes() | ({_HEAD: head} if head else {})
        return changes | {_TABLE - n: data for n, data in self._table.take_changes().items()}


class Lane(_Holder):
    def __init__(
        self,
        settings: Settings,
        number: int,
        source: str,
        commits: Commits,
        fetch: Fetch,
        stored: list[int],
        now: float,
        subtasks: int = 1,
    ) -> None:
        """`fetch` gives what is stored under a number, and `stored` are those that there are."""
        self.key_timers = KeyTimers(settings, source, commits, _table_entries(fetch, stored))
        if head := fetch(_HEAD):
            self.key_timers.restore(head, now)
        room = Room(MEMORY_BYTES // settings.order.lanes, release=GATHERED_BYTES * 3 // 2)
        super().__init__(settings, self.key_timers.table, room, fetch, stored)
        # Each lane cuts its first gathering short by a different amount, so that they take turns.
        # Otherwise all would be full at once, and the next stage idle and swamped by turns.
        self._share = (number + 1) / settings.order.lanes
        self._ration = math.ceil(RATION * subtasks / settings.order.lanes)
        self._last_release = now
        self._queue: collections.deque[int] = collections.deque()  # blocks that are due, by key
        self._queued_from = 0  # the oldest block that their events were in
        self._served = 0  # keys, since the changes were last taken

    @property
    def block_range(self) -> tuple[int, int]:
        oldest, newest = super().block_range
        return self._queued_from if self._queue else oldest, newest

    @property
    def queued_keys(self) -> int:
        """Those that the end of the input would have to serve, if they are a crowd."""
        keys = self.held.keys + self.key_timers.owed
        return keys if self._queue or keys > _CROWD * self._ration else 0

    def take_changes(self, now: float) -> Changes:
        self._served = 0
        timers = self.key_timers
        return self._changes(timers.to_bytes(now) if timers.changed else None)

    def on_time(self, clock: Clock) -> Deliveries:
        if clock.full or self._served >= self._ration:
            return []
        idle = clock.is_idle(self.settings.order)
        due = list(self._events_due(clock, idle))
        record_time = self._record_time(clock, idle)
        due += self.key_timers.timers(clock.now, record_time, idle, self._ration)
        due = joined(due)
        self._served += len(due)
        return due

    def on_end(self, now: float) -> Deliveries:
        due: Deliveries = []
        self._queue.clear()
        while ready := self.held.ready(_LAST_POSITION):
            due += self._hand_on(*self.held.release(ready, _LAST_POSITION).by_key(), now)
        due += self.key_timers.finish(_CROWD * self._ration)
        return joined(due)

    def _events_due(self, clock: Clock, idle: bool) -> Iterator[tuple[str, Delivery]]:
        held, now = self.held, clock.now
        if not self._queue:
            limit = _LAST_POSITION if idle else last_position_at(clock.watermark)
            if not (ready := self._gathered(clock, limit, idle)):
                return
            self._last_release, self._share = now, 1.0
            self._queued_from = self.block_range[0]
            release, ends = held.release(ready, limit).by_key()
            if len(ends) <= self._ration:
                yield from self._hand_on(release, ends, now)
                return
            self._queue += held.add_again(release, ends[:: -self._ration][::-1])
        release, ends = held.release([held.blocks[self._queue.popleft()]], _LAST_POSITION).by_key()
        # Among so many keys, one that came and went would wait long for a timer of its own.
        quiet_since = clock.watermark - 1000 * self.settings.order.idle
        yield from self._hand_on(release, ends, now, quiet_since)

    def _gathered(self, clock: Clock, limit: int, idle: bool) -> list[HeldBlock]:
        """The blocks to release, if it is time."""
        lanes, keys, size = self.settings.order.lanes, self.held.keys, self.held.size / self._share
        waited = (clock.now - self._last_release) / self._share
        patience = keys * lanes / _ACCESSES_PER_SECOND
        if not clock.saving:
            patience = max(patience, _SHORTEST_GATHER)
        if clock.now - clock.watermark / 1000 > _BEHIND + 2 * patience:
            patience *= _PATIENCE_BEHIND  # freshness is lost already, and only speed wins it back
        if idle or waited >= patience:
            return self.held.ready(limit)
        enough: float = GATHERED_BYTES
        if clock.saving:
            enough = min(enough, keys * _WORTH_SAVING)
        elif waited >= _SHORTEST_GATHER:
            enough = min(enough, keys * _WORTH_AN_ACCESS)
        ready = self.held.ready(limit) if size >= enough else []
        if sum(block.rows for block in ready) < _FEW_EVENTS * keys:
            enough = GATHERED_BYTES / self._share
        return ready if sum(block.size for block in ready) / self._share >= enough else []

    def _hand_on(
        self, release: Release, ends: np.ndarray, now: float, quiet_since: float = -math.inf
    ) -> Iterator[tuple[str, Delivery]]:
        last = release.order[ends - 1]
        slots, heard = release.slots[last], record_time_at(release.merged.positions[last])
        is_new = self.key_timers.note(slots, np.diff(ends, prepend=0), heard, now)
        yield from release.deliveries(ends, is_new, self._table)
        yield from self.key_timers.flush(slots[is_new & (heard <= quiet_since)].tolist())

    def _record_time(self, clock: Clock, idle: bool) -> int:
        """Up to which each key has been given all its events."""
        record_time = clock.watermark
        if idle:  # While nothing comes, no watermark does either, but record time still passes.
            record_time = max(record_time, self.key_timers.newest) + int(clock.silence * 1000)
        first = min((block.first for block in self.held.blocks.values()), default=None)
        return record_time if first is None else min(record_time, record_time_at(first))


class WatchLane(_Holder):
    """One more lane, which is given every event's key and time, and tells which keys are silent."""

    queued_keys = 0

    def __init__(self, settings: Settings, fetch: Fetch, stored: list[int]) -> None:
        self._watch = SilenceWatch(settings, fetch(_HEAD), _table_entries(fetch, stored))
        super().__init__(settings, self._watch.table, _WATCH_ROOM, fetch, stored)

    def take_changes(self, now: float) -> Changes:
        return self._changes(self._watch.to_bytes() if self._watch.changed else None)

    def on_time(self, clock: Clock) -> Deliveries:
        if clock.is_idle(self.settings.order):
            return alert_deliveries(self._hear(_LAST_POSITION) + self._watch.sweep(clock.silence))
        return alert_deliveries(self._hear(last_position_at(clock.watermark)))

    def on_end(self, now: float) -> Deliveries:
        return alert_deliveries(self._hear(_LAST_POSITION) + self._watch.sweep())

    def _hear(self, limit: int) -> list[AlertRecord]:
        alerts = []
        while ready := self.held.ready(limit):
            merged, slots, order = self.held.release(ready, limit)
            times, weights = merged.column(TIME), merged.column(WEIGHT)
            alerts += self._watch.hear(slots, merged.positions, times, weights, order)
            self._table.touch(np.concatenate([block.slots for block in ready]))
            self._watch.drop_forgotten()
        return alerts


def alert_deliveries(alerts: Iterable[AlertRecord]) -> Deliveries:
    return [(alert.key, InputAlert(alert)) for alert in alerts]


def _table_entries(fetch: Fetch, stored: list[int]) -> Iterator[tuple[int, bytes]]:
    return ((_TABLE - number, fetch(number) or b"") for number in stored if number <= _TABLE)
