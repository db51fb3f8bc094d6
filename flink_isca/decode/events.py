"""A batch of decoded events, as it travels between the stages and waits in state."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import msgspec
import numpy as np

from flink_isca.decode.block_encoding import decode_block, encode_block
from flink_isca.decode.words import Words, code_of
from flink_isca.stored import Format, named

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


# The width of each span of a table's columns, by name and in order. Events may wait over an upgrade
# that adds or removes some, such as a shadow's. With no layout, they are as their reader expects.
Layout = dict[str, int]


class StoredBlock(msgspec.Struct, omit_defaults=True, gc=False):
    """The bytes of `Events`. Its `keys` and `first` can be had without expanding the table."""

    keys: list[str]  # those that have events
    first: int  # the least position
    rows: int
    columns: int
    table: memoryview  # in the block encoding
    codes: bytes = b""  # each row's key, unless there is only one
    ids: bytes | None = None
    layout: Layout = {}
    word_columns: tuple[int, ...] = ()
    texts: list[str] = []

    @staticmethod
    def of(data: bytes | memoryview) -> "StoredBlock":
        return BLOCK_FORMAT.decode(data)


def _from_version_1(block: list[Any]) -> dict[str, Any]:
    (keys, (rows, columns), first), *rest = block
    head = {"keys": keys, "first": first, "rows": rows, "columns": columns}
    return head | named(rest, "codes table ids")


BLOCK_FORMAT = Format("block of events", StoredBlock, _from_version_1)


@dataclass(frozen=True, slots=True)
class Events:
    keys: Sequence[str]  # distinct
    codes: np.ndarray  # int32 for each event: an index into `keys`
    table: np.ndarray  # float64, a row for each event, so that moving one is a single copy
    ids: np.ndarray | None  # fixed-width UTF-8
    layout: Layout = field(default_factory=dict)
    words: Words = Words()  # noqa: RUF009 - it is immutable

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

    def arranged(self, layout: Layout, width: int) -> Self:
        """With the first `width` columns of this layout, and NaN in those that it lacks."""
        if list(self.layout.items()) in ([], list(layout.items())) or not layout:
            if (lacking := width - self.table.shape[1]) <= 0:
                return self
            table = np.pad(self.table, ((0, 0), (0, lacking)), constant_values=np.nan)
            return replace(self, table=table)
        spans = spans_of(self.layout)
        sources = np.full(max(width, sum(layout.values())), -1)
        for name, span in spans_of(layout).items():
            if self.layout.get(name) == layout[name]:
                sources[span] = range(spans[name].start, spans[name].stop)
        table = np.where(sources >= 0, self.table[:, sources], np.nan)
        columns = tuple(np.flatnonzero(np.isin(sources, self.words.columns)).tolist())
        return replace(self, table=table, layout=layout, words=Words(columns, self.words.texts))

    def take(self, rows: np.ndarray) -> Self:
        return self._of_rows(rows, self.table.take(rows, axis=0))

    def cut(self, rows: slice) -> Self:
        return self._of_rows(rows, self.table[rows])

    def _of_rows(self, rows: np.ndarray | slice, table: np.ndarray) -> Self:
        ids = None if self.ids is None else self.ids[rows]
        return type(self)(self.keys, self.codes[rows], table, ids, self.layout, self.words)

    def by_key(self, rows: np.ndarray | None = None) -> Iterator[tuple[str, Self]]:
        """Each key's events, in the order in which they stand here or in `rows`."""
        if len(self.keys) == 1 and rows is None and len(self):
            yield self.keys[0], self
            return
        for code, events in self._split(self.codes, len(self.keys), rows):
            key = self.keys[code]
            rest = events.table, events.ids, self.layout, self.words
            yield key, type(self)([key], events.codes - code, *rest)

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
        layout = {name: width for batch in batches for name, width in batch.layout.items()}
        width = max(sum(layout.values()), *(batch.table.shape[1] for batch in batches))
        batches = [batch.arranged(layout, width) for batch in batches]
        table = np.concatenate([batch.table for batch in batches])
        words = Words.join(batch.words for batch in batches)
        return cls(list(known), np.concatenate(codes), table, ids, layout, words)

    def to_bytes(self) -> bytes:
        """Bytes cost more to move and store than to encode. There must be at least one event."""
        keys, codes = list(self.keys[:1]), b""
        if len(self.keys) > 1:
            present = np.bincount(self.codes) > 0
            keys = [self.keys[code] for code in np.flatnonzero(present).tolist()]
            renumbered = (np.cumsum(present) - 1).astype(np.min_scalar_type(len(keys)))
            codes = renumbered[self.codes].tobytes() if len(keys) > 1 else b""
        block = StoredBlock(
            keys=keys,
            first=int(self.positions.min()),
            rows=len(self),
            columns=self.table.shape[1],
            table=encode_block(self.table).data,
            codes=codes,
            ids=None if self.ids is None else self.ids.tobytes(),
            layout=self.layout,
            word_columns=self.words.columns,
            texts=self.words.used_in(self.table),
        )
        return BLOCK_FORMAT.encode(block)

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> Self:
        block = StoredBlock.of(data)
        codes, table = np.zeros(block.rows, np.int32), np.empty((block.rows, block.columns))
        if block.codes:
            codes[:] = np.frombuffer(block.codes, np.min_scalar_type(len(block.keys)))
        decode_block(np.frombuffer(block.table, np.uint8), table)
        ids = np.frombuffer(block.ids, f"S{len(block.ids) // block.rows}") if block.ids else None
        words = Words(block.word_columns, {code_of(text): text for text in block.texts})
        return cls(block.keys, codes, table, ids, block.layout, words)


def spans_of(layout: Layout) -> dict[str, slice]:
    ends = itertools.accumulate(layout.values())
    return {name: slice(end - layout[name], end) for name, end in zip(layout, ends, strict=True)}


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
