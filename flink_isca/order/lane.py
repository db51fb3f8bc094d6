"""A lane puts the events of a group of keys in order, and decides when each key is given them.

Access to a key's state costs as much as learning thousands of events, so with many keys a lane
gathers for longer. It changes when events are learned, and never their order or what they do.
"""

import collections
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter, itemgetter

import numpy as np

from flink_isca.decode.events import Events, StoredBlock, last_position_at, record_time_at
from flink_isca.errors import StateError
from flink_isca.order.clock import END_OF_TIME, Clock
from flink_isca.order.delivery import Delivery, Timer, blocks_of
from flink_isca.order.key_timers import KeyTimers
from flink_isca.settings import Settings

_BETWEEN_CHECKS, _SHORTEST_GATHER = 0.2, 0.5  # seconds
_ACCESSES_PER_SECOND = 250  # over all lanes, while memory lasts
_WORTH_AN_ACCESS = 1 << 20  # bytes of events
_BEHIND, _PATIENCE_BEHIND = 15.0, 10
_GATHERED_BYTES = 192 << 20  # over all lanes, which on average hold half of it
MEMORY_BYTES = 2 * _GATHERED_BYTES  # over all lanes; further events wait in state alone


@dataclass(slots=True)
class _Held:
    number: int
    first: int  # the least position in it
    keys: tuple[str, ...]
    size: int
    data: bytes | None  # None once it is only in state


class Lane:
    def __init__(
        self,
        settings: Settings,
        number: int,
        key_timers: KeyTimers,
        fetch: Callable[[int], bytes | None],
        blocks: Iterable[int],
        now: float,
    ) -> None:
        """`fetch` gives a stored block by its number, and `blocks` are those that are stored."""
        self.settings, self.key_timers, self._fetch = settings, key_timers, fetch
        # Each lane cuts its first gathering short by a different amount, so that they take turns.
        # Otherwise all would be full at once, and the next stage idle and swamped by turns.
        self._share = (number + 1) / settings.order.lanes
        self._memory = MEMORY_BYTES // settings.order.lanes
        self._held: dict[int, _Held] = {}
        self._keys: collections.Counter[str] = collections.Counter()  # the blocks that hold each
        self._changes: dict[int, bytes | None] = {}
        self._last_release, self._last_check = now, -math.inf
        self.held_bytes = self._last_block = 0
        self._released = 0  # bytes since the changes were last taken
        for block in sorted(blocks):
            self._hold(block, self._stored(block))
            self._changes.clear()
            self._last_block = block
            if self.held_bytes > self._memory:
                self._held[block].data = None

    @property
    def block_range(self) -> tuple[int, int]:
        """The numbers of the oldest block that is held, and of the newest that ever was."""
        return next(iter(self._held), self._last_block + 1), self._last_block

    def take_changes(self) -> dict[int, bytes | None]:
        """The blocks to store, by numbers that give their order, and None for those that left."""
        changes, self._changes, self._released = self._changes, {}, 0
        if self.held_bytes > self._memory:
            for block in self._beyond_memory(b for b in self._held.values() if b.data):
                block.data = None
        return changes

    def on_events(self, data: bytes) -> None:
        if data:
            self._last_block += 1
            self._hold(self._last_block, data)

    def on_time(self, clock: Clock) -> list[tuple[str, Delivery]]:
        """A key's deliveries come together, so that its state is fetched and stored only once."""
        return sorted(self._due(clock), key=itemgetter(0))

    def on_end(self, now: float) -> list[tuple[str, Delivery]]:
        due: list[tuple[str, Delivery]] = []
        while self._held:
            due += self._release(list(self._held.values()), last_position_at(END_OF_TIME), now)
        due += ((key, Timer("resumed")) for key in self.key_timers.in_doubt)
        due += ((key, Timer("end")) for key in self.key_timers.finish())
        return sorted(due, key=itemgetter(0))

    def _due(self, clock: Clock) -> Iterator[tuple[str, Delivery]]:
        if 0 <= clock.now - self._last_check < _BETWEEN_CHECKS:
            return
        self._last_check = clock.now
        idle = clock.is_idle(self.settings.order)
        limit = last_position_at(END_OF_TIME if idle else clock.watermark)
        ready = [block for block in self._held.values() if block.first <= limit]
        # What is released waits on the JVM's heap until the bundle ends.
        if self._released < self._memory / 2 and (idle or self._has_gathered(ready, clock)):
            yield from self._release(ready, limit, clock.now)
        # While nothing comes, no watermark does either, but record time still passes.
        record_time = clock.watermark
        if idle:
            record_time = max(record_time, self.key_timers.newest) + int(clock.silence * 1000)
        if self._held:
            first = min(block.first for block in self._held.values())
            record_time = min(record_time, record_time_at(first))
        yield from self.key_timers.timers(clock.now, record_time, self._keys, idle)

    def _hold(self, number: int, data: bytes) -> None:
        head = StoredBlock.of(data)
        keys = tuple(map(sys.intern, head.keys))
        self._held[number] = _Held(number, head.first, keys, len(data), data)
        self._changes[number] = data
        self._keys.update(keys)
        self.held_bytes += len(data)

    def _stored(self, number: int) -> bytes:
        if not (data := self._fetch(number)):
            raise StateError("Some waiting events are not in state. Go back to an older savepoint.")
        return data

    def _beyond_memory(self, blocks: Iterable[_Held]) -> list[_Held]:
        """Those that do not fit, when the first in the order go first."""
        blocks = sorted(blocks, key=attrgetter("first"))
        return blocks[np.cumsum([b.size for b in blocks]).searchsorted(self._memory, "right") :]

    def _has_gathered(self, ready: list[_Held], clock: Clock) -> bool:
        lanes, keys = self.settings.order.lanes, len(self._keys)
        patience = max(_SHORTEST_GATHER, keys * lanes / _ACCESSES_PER_SECOND)
        if clock.now - clock.watermark / 1000 > _BEHIND + 2 * patience:
            patience *= _PATIENCE_BEHIND  # freshness is lost already, and only speed wins it back
        waited = (clock.now - self._last_release) / self._share
        gathered = sum(block.size for block in ready) / self._share
        worthwhile = waited >= _SHORTEST_GATHER and gathered >= keys * _WORTH_AN_ACCESS
        return worthwhile or waited >= patience or gathered * lanes >= _GATHERED_BYTES

    def _release(
        self, ready: list[_Held], limit: int, now: float
    ) -> Iterator[tuple[str, Delivery]]:
        if not ready:
            return
        if later := self._beyond_memory(ready):
            limit = later[0].first
        batches, left = [], collections.Counter[str]()
        for block in (block for block in ready if block.first <= limit):
            events = Events.from_bytes(block.data or self._stored(block.number))
            left.update(block.keys)
            self.held_bytes -= block.size
            self._released += block.size
            due = events.positions <= limit
            if due.all():
                del self._held[block.number]
                self._changes[block.number] = None
                batches.append(events)
            else:
                self._hold(block.number, events.take(np.flatnonzero(~due)).to_bytes())
                batches.append(events.take(np.flatnonzero(due)))
        self._keys -= left
        self._last_release, self._share = now, 1.0
        events = Events.join(batches)
        heard = {}
        for key, own in events.by_key(np.argsort(events.positions, kind="stable")):
            heard[key] = record_time_at(int(own.positions[-1]))
            yield from ((key, block) for block in blocks_of(own))
        self.key_timers.note(heard, now)
