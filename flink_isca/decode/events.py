"""A batch of decoded events, as it travels between the stages and waits in state."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

import numpy as np

from flink_isca.decode.block_encoding import encode_block, expand
from flink_isca.stored import Format

_PARTITION_BITS = 20
_LATEST_RECORD_TIME = (1 << 63 - _PARTITION_BITS) - 2
_EVENTS_PER_KEY = 2048  # at which fetching a key's state costs little beside its learning
_GATHERED_BYTES = 64 << 20
POSITION, TIME, WEIGHT, VALUES = 0, 1, 2, slice(3, None)

Positions = TypeVar("Positions", int, np.ndarray)


def position_of(record_times: np.ndarray, partitions: np.ndarray) -> np.ndarray:
    """(record time in ms, partition) as one number that sorts the same way.

    The offset needs no place in it: a partition's records arrive in order, and sorts are stable.
    """
    return np.clip(record_times, 0, _LATEST_RECORD_TIME) << _PARTITION_BITS | partitions


def last_position_at(record_time: int) -> int:
    return (min(max(record_time, -1), _LATEST_RECORD_TIME) + 1 << _PARTITION_BITS) - 1


def record_time_at(position: Positions) -> Positions:
    return position >> _PARTITION_BITS


class Outline(NamedTuple):
    """What can be told from the bytes of `Events` without expanding them."""

    keys: list[str]  # those that have events
    shape: tuple[int, int]  # of the table
    first: int  # the least position

    @classmethod
    def of(cls, data: bytes) -> "Outline":
        return _FORMAT.decode(data)[0]


_FORMAT = Format("block of events", tuple[Outline, memoryview, memoryview, bytes | None])


@dataclass(frozen=True, slots=True)
class Events:
    keys: Sequence[str]  # distinct
    codes: np.ndarray  # int32 for each event: an index into `keys`
    table: np.ndarray  # float64, a row for each event, so that moving one is a single copy
    ids: np.ndarray | None  # fixed-width UTF-8

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def positions(self) -> np.ndarray:
        """The order in which to learn. A file's events all have 0, and keep the order they have."""
        return self.table[:, POSITION].view(np.int64)

    @property
    def times(self) -> np.ndarray | None:
        """Event times in epoch seconds, unless the input has none."""
        times = self.table[:, TIME]
        return None if len(times) and np.isnan(times[0]) else times

    @property
    def weights(self) -> np.ndarray:
        return self.table[:, WEIGHT]

    @property
    def values(self) -> np.ndarray:
        """(events, features), with NaN for what is missing."""
        return self.table[:, VALUES]

    def padded(self, width: int) -> np.ndarray:
        """The table, with NaN in any columns that it lacks."""
        lacking = width - self.table.shape[1]
        if lacking <= 0:
            return self.table
        return np.pad(self.table, ((0, 0), (0, lacking)), constant_values=np.nan)

    def take(self, rows: np.ndarray) -> Self:
        ids = None if self.ids is None else self.ids[rows]
        return type(self)(self.keys, self.codes[rows], self.table.take(rows, axis=0), ids)

    def cut(self, rows: slice) -> Self:
        ids = None if self.ids is None else self.ids[rows]
        return type(self)(self.keys, self.codes[rows], self.table[rows], ids)

    def by_key(self, rows: np.ndarray | None = None) -> Iterator[tuple[str, Self]]:
        """Each key's events, in the order in which they stand here or in `rows`."""
        if len(self.keys) == 1 and rows is None and len(self):
            yield self.keys[0], self
            return
        for code, events in self._split(self.codes, len(self.keys), rows):
            key = self.keys[code]
            yield key, type(self)([key], events.codes - code, events.table, events.ids)

    def by_group(self, group_of_key: np.ndarray, groups: int) -> Iterator[tuple[int, Self]]:
        """The events of each group of keys."""
        return self._split(group_of_key[self.codes], groups, None)

    def _split(
        self, labels: np.ndarray, count: int, rows: np.ndarray | None
    ) -> Iterator[tuple[int, Self]]:
        labels = labels if rows is None else labels[rows]
        # NumPy sorts by radix only when the type is narrow.
        order = np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")
        grouped = self.take(order if rows is None else rows[order])
        start = 0
        for label, stop in enumerate(np.cumsum(np.bincount(labels)).tolist()):
            if stop > start:
                yield label, grouped.cut(slice(start, stop))
            start = stop

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        """Events that were held over an upgrade may lack the ids and columns of newer ones."""
        known: dict[str, int] = {}
        codes = []
        for batch in batches:
            renumbered = [known.setdefault(key, len(known)) for key in batch.keys]
            codes.append(np.array(renumbered, np.int32)[batch.codes])
        ids = None
        if any(batch.ids is not None for batch in batches):
            ids = np.concatenate(
                [
                    np.zeros(len(batch), "S1") if batch.ids is None else batch.ids
                    for batch in batches
                ]
            )
        width = max(batch.table.shape[1] for batch in batches)
        table = np.concatenate([batch.padded(width) for batch in batches])
        return cls(list(known), np.concatenate(codes), table, ids)

    def to_bytes(self) -> bytes:
        """Bytes cost more to move and store than to encode. There must be at least one event."""
        keys, codes = list(self.keys[:1]), b""
        if len(self.keys) > 1:
            present = np.bincount(self.codes) > 0
            keys = [self.keys[code] for code in np.flatnonzero(present).tolist()]
            renumbered = (np.cumsum(present) - 1).astype(np.min_scalar_type(len(keys)))
            codes = renumbered[self.codes].tobytes() if len(keys) > 1 else b""
        outline = Outline(keys, self.table.shape, int(self.positions.min()))
        ids = None if self.ids is None else self.ids.tobytes()
        return _FORMAT.encode((outline, memoryview(codes), encode_block(self.table).data, ids))

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> Self:
        (keys, shape, _), written_codes, squeezed, ids = _FORMAT.decode(data)
        codes, table = np.zeros(shape[0], np.int32), np.empty(shape)
        if written_codes:
            codes[:] = np.frombuffer(written_codes, np.min_scalar_type(len(keys)))
        expand(np.frombuffer(squeezed, np.uint8), table)
        named = None if ids is None else np.frombuffer(ids, f"S{len(ids) // len(codes)}")
        return cls(keys, codes, table, named)


def gathered(batches: Iterable[Events]) -> Iterator[Events]:
    """The same events, in batches that grow with the number of keys."""
    held: list[Events] = []
    count = 0
    for events in filter(len, batches):
        held.append(events)
        count += len(events)
        most = _GATHERED_BYTES // events.table[0].nbytes
        if count >= min(_EVENTS_PER_KEY * len(events.keys), most):
            events = Events.join(held) if len(held) > 1 else events
            held, count = [], 0
            yield events
    if held:
        yield Events.join(held)
