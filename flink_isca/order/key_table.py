"""A row of numbers for each key, stored at a cost in step with the rows that changed.

Rows lie on pages. A save writes a few pages, and notes the changes to any others in a journal.
A journal entry is dropped once all of its pages have been written.
"""

import collections
from collections.abc import Callable, Iterable, Sequence

import lz4.block
import msgspec
import numpy as np

from flink_isca.stored import Format

_PAGE = 512  # rows

Fetch = Callable[[int], bytes | None]
Changes = dict[int, bytes | None]  # what to store by number, with None for what to remove


class _StoredRows(msgspec.Struct):
    """A page, or an entry of the journal. A free row has no key."""

    slots: list[int]
    keys: list[str | None]
    columns: dict[str, bytes]  # each compressed


_FORMAT = Format("table of keys", _StoredRows)


class _Slots(dict[str, int]):
    """Gives a new key a free row."""

    def __init__(self) -> None:
        self.names: list[str | None] = []
        self.free: list[int] = []

    def __missing__(self, key: str) -> int:
        slot = self[key] = self.free.pop() if self.free else len(self.names)
        self.names[slot : slot + 1] = [key]
        return slot


class KeyTable:
    """A new key's row is all zeros. Pages take even numbers, and the journal odd ones."""

    def __init__(self, row: np.dtype, stored: Iterable[tuple[int, bytes]] = ()) -> None:
        self._slots = _Slots()
        self.keys = self._slots.names  # by slot
        self.rows = np.zeros(0, row)  # Longer than `keys`, and replaced as it grows.
        self.pins = np.zeros(0, np.int32)  # A row keeps its key while others refer to its slot.
        self.touched: list[np.ndarray] = []
        self._journal: collections.deque[int] = collections.deque()
        self._stale: dict[int, int] = {}  # for each page, the first entry that is newer than it
        for number, data in sorted(stored, key=lambda entry: (entry[0] % 2, entry[0])):
            slots = self._read(data)
            if number % 2:
                self._journal.append(number)
                self._outdate(slots, number)
        self._slots.update((key, slot) for slot, key in enumerate(self.keys) if key is not None)
        self._slots.free += (slot for slot, key in enumerate(self.keys) if key is None)

    @property
    def used(self) -> np.ndarray:
        return self.rows[: len(self.keys)]

    def slots(self, keys: Sequence[str]) -> np.ndarray:
        slots = np.fromiter(map(self._slots.__getitem__, keys), np.int32, len(keys))
        self._grow()
        return slots

    def keys_at(self, slots: np.ndarray) -> list[str]:
        return list(map(self.keys.__getitem__, slots.tolist()))  # type: ignore[arg-type]

    def touch(self, slots: np.ndarray) -> None:
        """These rows have changed."""
        if len(slots):
            self.touched.append(slots)

    def remove(self, slots: np.ndarray) -> None:
        self.rows[slots] = 0
        self.touch(slots)
        unpinned = slots[self.pins[slots] == 0]
        for slot, key in zip(unpinned.tolist(), self.keys_at(unpinned), strict=True):
            del self._slots[key]
            self.keys[slot] = None
            self._slots.free.append(slot)

    def take_changes(self) -> Changes:
        if not self.touched:
            return {}
        slots, self.touched = np.unique(np.concatenate(self.touched)), []
        entry = self._journal[-1] + 2 if self._journal else 1
        self._outdate(slots, entry)
        changes: Changes = {}
        for page in list(self._stale)[: 1 + 2 * len(slots) // _PAGE]:
            del self._stale[page]
            end = min((page + 1) * _PAGE, len(self.keys))
            changes[2 * page] = self._written(np.arange(page * _PAGE, end))
        if self._stale:
            self._journal.append(entry)
            changes[entry] = self._written(slots)
        needed = next(iter(self._stale.values()), entry)
        while self._journal and self._journal[0] < needed:
            changes[self._journal.popleft()] = None
        return changes

    def _outdate(self, slots: np.ndarray, entry: int) -> None:
        for page in np.unique(slots // _PAGE).tolist():
            self._stale.setdefault(page, entry)

    def _grow(self) -> None:
        if len(self.keys) > len(self.rows):
            rows, pins, size = self.rows, self.pins, len(self.keys) * 3 // 2
            self.rows, self.pins = np.zeros(size, rows.dtype), np.zeros(size, pins.dtype)
            self.rows[: len(rows)], self.pins[: len(pins)] = rows, pins

    def _written(self, slots: np.ndarray) -> bytes:
        rows = self.rows.take(slots)
        names = rows.dtype.names or ()
        columns = {name: lz4.block.compress(rows[name].tobytes()) for name in names}
        return _FORMAT.encode(_StoredRows(slots.tolist(), [*self.keys_at(slots)], columns))

    def _read(self, data: bytes) -> np.ndarray:
        stored = _FORMAT.decode(data)
        self.keys += [None] * (stored.slots[-1] + 1 - len(self.keys))
        self._grow()
        for slot, key in zip(stored.slots, stored.keys, strict=True):
            self.keys[slot] = key
        slots = np.array(stored.slots)
        for name, column in stored.columns.items():
            self.rows[name][slots] = np.frombuffer(
                lz4.block.decompress(column), self.rows.dtype[name]
            )
        return slots
