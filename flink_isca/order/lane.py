"""A lane puts the events of a group of keys in order, and decides when each key is visited.

A visit to a key's state costs as much as learning thousands of events, so with many keys a lane
gathers for longer. It changes when events are learned, and never their order or what they do.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from flink_isca.decode.events import Events, StoredBlock, last_position_at, record_time_at
from flink_isca.order.clock import END_OF_TIME, Clock
from flink_isca.order.delivery import Delivery, Timer, blocks_of
from flink_isca.order.key_timers import KeyTimers
from flink_isca.settings import Settings

_BETWEEN_LOOKS, _SHORTEST_GATHER = 0.2, 0.5  # seconds
_VISITS_PER_SECOND = 250  # over all lanes, while memory lasts
_WORTH_A_VISIT = 1 << 20  # bytes of events
_BEHIND, _PATIENCE_BEHIND = 15.0, 10
_GATHERED_BYTES = 192 << 20  # over all lanes, which on average hold half of it
# The source gives up on a silent partition first, in case others are paused behind it.
_IDLE_MARGIN = 1.5


@dataclass
class _Held:
    data: bytes
    first: int  # the least position in it


class Lane:
    def __init__(
        self,
        settings: Settings,
        place: int,
        key_timers: KeyTimers,
        held: Mapping[int, bytes],
        now: float,
    ) -> None:
        self.settings, self.key_timers = settings, key_timers
        # Each lane cuts its first gathering short by a different amount, so that they take turns.
        # Otherwise all would be full at once, and the next stage idle and swamped by turns.
        self._share = (place + 1) / settings.order.lanes
        self._held: dict[int, _Held] = {}
        self._keys: set[str] = set()  # those with held events
        self._changes: dict[int, bytes | None] = {}
        self._last_release = self._last_look = now
        for number in sorted(held):
            self._hold(number, held[number])
        self._changes.clear()

    @property
    def held_bytes(self) -> int:
        return sum(len(block.data) for block in self._held.values())

    def take_changes(self) -> dict[int, bytes | None]:
        """The blocks to store, by numbers that give their order, and None for those that left."""
        changes, self._changes = self._changes, {}
        return changes

    def on_events(self, data: bytes) -> None:
        self._hold(next(reversed(self._held), 0) + 1, data)

    def on_time(self, clock: Clock) -> list[tuple[str, Delivery]]:
        """A key's deliveries come together, so that its state is fetched and stored only once."""
        return sorted(self._due(clock), key=itemgetter(0))

    def on_end(self, now: float) -> list[tuple[str, Delivery]]:
        due = list(self._release(list(self._held), last_position_at(END_OF_TIME), now))
        due += ((key, Timer("resumed")) for key in self.key_timers.in_doubt)
        due += ((key, Timer("end")) for key in self.key_timers.finish())
        return sorted(due, key=itemgetter(0))

    def _due(self, clock: Clock) -> Iterator[tuple[str, Delivery]]:
        if 0 <= clock.now - self._last_look < _BETWEEN_LOOKS:
            return
        self._last_look = clock.now
        idle = clock.silence >= self.settings.order.idle + _IDLE_MARGIN
        limit = last_position_at(END_OF_TIME if idle else clock.watermark)
        ready = [number for number, block in self._held.items() if block.first <= limit]
        if idle or self._has_gathered(ready, clock):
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
        outline = StoredBlock.of(data)
        self._held[number] = _Held(data, outline.first)
        self._changes[number] = data
        self._keys.update(outline.keys)

    def _has_gathered(self, ready: list[int], clock: Clock) -> bool:
        lanes, keys = self.settings.order.lanes, len(self._keys)
        patience = max(_SHORTEST_GATHER, keys * lanes / _VISITS_PER_SECOND)
        if clock.now - clock.watermark / 1000 > _BEHIND + 2 * patience:
            patience *= _PATIENCE_BEHIND  # freshness is lost already, and only speed wins it back
        waited = (clock.now - self._last_release) / self._share
        gathered = sum(len(self._held[number].data) for number in ready) / self._share
        worthwhile = waited >= _SHORTEST_GATHER and gathered >= keys * _WORTH_A_VISIT
        return worthwhile or waited >= patience or gathered * lanes >= _GATHERED_BYTES

    def _release(self, ready: list[int], limit: int, now: float) -> Iterator[tuple[str, Delivery]]:
        if not ready:
            return
        batches = []
        for number in ready:
            events = Events.from_bytes(self._held[number].data)
            due = events.positions <= limit
            if due.all():
                del self._held[number]
                self._changes[number] = None
                batches.append(events)
            else:
                self._hold(number, events.take(np.flatnonzero(~due)).to_bytes())
                batches.append(events.take(np.flatnonzero(due)))
        self._keys = set().union(
            *(StoredBlock.of(block.data).keys for block in self._held.values())
        )
        self._last_release, self._share = now, 1.0
        events = Events.join(batches)
        heard = {}
        for key, own in events.by_key(np.argsort(events.positions, kind="stable")):
            heard[key] = record_time_at(int(own.positions[-1]))
            yield from ((key, block) for block in blocks_of(own))
        self.key_timers.note(heard, now)
