"""The blocks of events that wait in a lane: in its state, and in memory as far as they fit."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from flink_isca.decode.block_merge import MergedBlocks, bytes_of
from flink_isca.decode.events import StoredBlock, last_position_at, record_time_at
from flink_isca.errors import StateError
from flink_isca.order.delivery import EventBlock
from flink_isca.order.key_table import Changes, Fetch, KeyTable

_DELIVERY_BYTES = 4 << 20  # of a key's events, once they are expanded


class Room(NamedTuple):
    """The most bytes that stay in memory, and that are released at once."""

    memory: float = math.inf
    release: float = math.inf


@dataclass(slots=True)
class HeldBlock:
    number: int
    first: int  # the least position in it
    slots: np.ndarray  # of its keys
    rows: int
    size: int
    data: bytes | None  # None once it is only in state


class Release(NamedTuple):
    """Events whose turn has come."""

    merged: MergedBlocks
    slots: np.ndarray  # of each row's key
    order: np.ndarray  # the rows that are due

    def by_key(self) -> tuple["Release", np.ndarray]:
        """With each key's rows together, and where each key's end."""
        slots = self.slots[self.order]
        if (most := slots.max()) == slots.min():
            return self, np.array([len(slots)])
        # NumPy sorts by radix only when the type is narrow.
        grouped = np.argsort(slots.astype(np.min_scalar_type(most)), kind="stable")
        ends = np.append(np.flatnonzero(np.diff(slots[grouped])) + 1, len(slots))
        return self._replace(order=self.order[grouped]), ends

    def deliveries(
        self, ends: np.ndarray, is_new: np.ndarray, table: KeyTable
    ) -> Iterator[tuple[str, EventBlock]]:
        """Each key's events, as `by_key` has grouped them, in blocks of a bounded size."""
        most = max(1, _DELIVERY_BYTES // (8 * self.merged.columns))
        if np.diff(ends, prepend=0).max() > most:
            starts = np.append(0, ends[:-1])[is_new]
            ends = np.union1d(ends, np.arange(most, ends[-1], most))
            is_new = np.isin(np.append(0, ends[:-1]), starts)
        keys, blocks = (
            table.keys_at(self.slots[self.order[ends - 1]]),
            self.merged.cut(self.order, ends),
        )
        for key, block, new in zip(keys, blocks, is_new.tolist(), strict=True):
            yield key, EventBlock(memoryview(bytes_of(block, [key])), new)


class HeldBlocks:
    """A held block pins the rows of its keys in the table."""

    def __init__(self, table: KeyTable, room: Room, fetch: Fetch, stored: Iterable[int]) -> None:
        """`fetch` gives a block by its number, and `stored` are the numbers that there are."""
        self._table, self._room, self._fetch = table, room, fetch
        self.blocks: dict[int, HeldBlock] = {}
        self.size = self.keys = self.newest = 0  # in bytes; those that have events; a number
        self._changes: Changes = {}
        self._in_state = set(stored)
        for number in sorted(self._in_state):
            self._hold(number, self._stored(number))
            self._changes.clear()
            self.newest = number
            if self.size > room.memory:
                self.blocks[number].data = None

    def add(self, data: bytes) -> None:
        self.newest += 1
        self._hold(self.newest, data)

    def add_again(self, release: Release, ends: np.ndarray) -> range:
        """Hold each span of a release's rows as a new block. Returns their numbers."""
        first = self.newest + 1
        self.newest += len(ends)
        self._hold_rows(release, ends, numbers := range(first, self.newest + 1))
        return numbers

    def ready(self, limit: int) -> list[HeldBlock]:
        return [block for block in self.blocks.values() if block.first <= limit]

    def release(self, ready: list[HeldBlock], limit: int) -> Release:
        """The events of these blocks up to a position, or the first of them if they are many."""
        if later := self._beyond(self._room.release, ready):
            limit = min(limit, last_position_at(record_time_at(later[0].first)))
            ready = [block for block in ready if block.first <= limit]
        merged = MergedBlocks([block.data or self._stored(block.number) for block in ready])
        own = (block.slots.take(codes) for block, codes in zip(ready, merged.codes, strict=True))
        slots, order = np.concatenate(list(own)), np.argsort(merged.positions, kind="stable")
        is_late = merged.positions > limit
        rest = np.flatnonzero(is_late)
        counts = np.diff(rest.searchsorted(np.cumsum([block.rows for block in ready])), prepend=0)
        for block, count in zip(ready, counts.tolist(), strict=True):
            self._drop(block, for_good=not count)
        if len(rest):
            numbers = [block.number for block, count in zip(ready, counts, strict=True) if count]
            self._hold_rows(Release(merged, slots, rest), np.cumsum(counts[counts > 0]), numbers)
        return Release(merged, slots, order[: len(order) - len(rest)])

    def take_changes(self) -> Changes:
        """A block that came and went since the last time was never stored."""
        changes, self._changes = self._changes, {}
        self._in_state.update(changes)
        self._in_state.difference_update(number for number in changes if changes[number] is None)
        for block in self._beyond(self._room.memory, (b for b in self.blocks.values() if b.data)):
            block.data = None
        return changes

    def _hold_rows(self, release: Release, ends: np.ndarray, numbers: Iterable[int]) -> None:
        blocks, start = release.merged.cut(release.order, ends), 0
        for number, block, end in zip(numbers, blocks, ends.tolist(), strict=True):
            slots, codes = release.slots[release.order[start:end]], None
            if slots.min() == slots.max():
                slots = slots[:1]
            else:
                slots, codes = np.unique(slots, return_inverse=True)
            data, start = bytes_of(block, self._table.keys_at(slots), codes), end
            self._keep(HeldBlock(number, block.first, slots, block.rows, len(data), data))

    def _hold(self, number: int, data: bytes) -> None:
        head = StoredBlock.of(data)
        slots = self._table.slots(head.keys)
        self._keep(HeldBlock(number, head.first, slots, head.rows, len(data), data))

    def _keep(self, block: HeldBlock) -> None:
        self.blocks[block.number], self._changes[block.number] = block, block.data
        pins = self._table.pins.take(block.slots)
        self._table.pins.put(block.slots, pins + 1)
        self.keys += len(pins) - np.count_nonzero(pins)
        self.size += block.size

    def _drop(self, block: HeldBlock, for_good: bool) -> None:
        pins = self._table.pins.take(block.slots) - 1
        self._table.pins.put(block.slots, pins)
        self.keys -= len(pins) - np.count_nonzero(pins)
        self.size -= block.size
        if for_good:
            del self.blocks[block.number]
            self._changes[block.number] = None
            if block.number not in self._in_state:
                del self._changes[block.number]

    def _stored(self, number: int) -> bytes:
        if not (data := self._fetch(number)):
            raise StateError("Some waiting events are not in state. Go back to an older savepoint.")
        return data

    def _beyond(self, room: float, blocks: Iterable[HeldBlock]) -> list[HeldBlock]:
        """Those that do not fit, when the first in the order go first. One always fits."""
        if self.size <= room:
            return []
        blocks = sorted(blocks, key=attrgetter("first"))
        fitting = np.cumsum([block.size for block in blocks]).searchsorted(room, "right")
        return blocks[max(int(fitting), 1) :]
