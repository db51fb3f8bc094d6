"""Where a key's entities are kept: in blocks by the hash of their ids, each on pages of its own."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol, Self

import lz4.block
import msgspec
import numpy as np
from numpy.typing import DTypeLike

from flink_isca.compiled.layout import Array, frozen
from flink_isca.entities.sums import EVENTS, hashes
from flink_isca.stored import Format

_BLOCK_BYTES = 1 << 20  # A block of twice this size is split.
# What is known of an entity beside its profile. All of it is zero for a new one.
_MARKS = {
    "segment": "<i4",  # 1 + its segment at the last step
    "since": "<f8",  # the time of the step that last changed its segment or label
    "forgotten": "?",
    "written": "<i4",  # 1 + the segment in its last record
    "score": "<u2",  # 1 + the tenths of its score, as of its record at the last step
    "written_score": "<u2",
    "ahead": "?",  # whether its last record was written since the last step
}


class Pages(Protocol):
    """One key's bytes by name. Flink's `MapState` is one."""

    def get(self, name: str, /) -> bytes | None: ...

    def put(self, name: str, data: bytes, /) -> None: ...

    def remove(self, name: str, /) -> None: ...

    def clear(self) -> None: ...


class PagesInMemory(dict[str, bytes]):
    put, remove = dict.__setitem__, dict.__delitem__


class _StoredColumns(msgspec.Struct):
    """A row for each entity of a block. Each column is the bytes of an array, compressed."""

    rows: int
    columns: dict[str, bytes]
    events: int = 0  # of the key, when it was written
    texts: list[str] = []


_FORMAT = Format("block of entities", _StoredColumns)


def sort_keys(ids: Array) -> tuple[Array, Array]:
    """Each id's hash, and the id behind that hash, which sorts as entities are kept."""
    text = frozen(ids).view(np.uint8).reshape(len(ids), ids.itemsize)
    found = hashes(text)
    keys = np.hstack([found.astype(">u4").view(np.uint8).reshape(-1, 4), text])
    return found, keys.view(f"S{keys.shape[1]}")[:, 0]


@dataclass
class Roll:
    """A block's entities, in order, and what has been said of each."""

    keys: Array  # as from `sort_keys`
    marks: dict[str, Array]

    @property
    def ids(self) -> Array:
        text = self.keys.view(np.uint8).reshape(len(self.keys), self.keys.itemsize)[:, 4:]
        return np.ascontiguousarray(text).view(f"S{text.shape[1]}")[:, 0]

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.keys[rows], {name: own[rows] for name, own in self.marks.items()})


@dataclass
class Sums:
    """A block's tables by name, the activity first, and the texts of their codes."""

    tables: dict[str, Array]
    events: int
    texts: list[str]

    def take(self, rows: Array | slice) -> Self:
        tables = {name: table[rows] for name, table in self.tables.items()}
        return type(self)(tables, self.events, self.texts)


class Blocks:
    def __init__(self, pages: Pages, starts: list[int]) -> None:
        """`starts` has each block's least hash, and is kept up to date."""
        self._pages, self.starts = pages, starts

    def roll(self, start: int) -> Roll:
        if not (stored := self._read(f"roll {start}")):
            return Roll(np.empty(0, "S5"), {name: np.empty(0, of) for name, of in _MARKS.items()})
        keys = _expanded(stored.columns["keys"], np.uint8)
        marks = {name: _expanded(stored.columns[name], of) for name, of in _MARKS.items()}
        return Roll(keys.view(f"S{len(keys) // stored.rows}"), marks)

    def sums(self, start: int, rows: int, widths: Mapping[str, int]) -> Sums:
        """With the tables of these names. One that is new, as for a field to describe, is zero."""
        stored = self._read(f"sums {start}") or _StoredColumns(0, {})
        tables, weights = {}, b""
        for name, width in widths.items():
            if name in stored.columns:
                columns = _expanded(stored.columns[name], "<f8", weights).reshape(width, rows)
                tables[name], weights = columns.T.copy(), weights or columns[EVENTS].tobytes()
            else:
                tables[name] = np.zeros((rows, width))
        return Sums(tables, stored.events, stored.texts)

    def put_roll(self, start: int, roll: Roll) -> None:
        arrays = roll.marks | {"keys": roll.keys}
        columns = {name: lz4.block.compress(own.tobytes()) for name, own in arrays.items()}
        self._write(f"roll {start}", _StoredColumns(len(roll.keys), columns))

    def put_sums(self, start: int, rows: int, sums: Sums) -> None:
        """A field's weights are mostly those of the events, so those serve as lz4's dictionary."""
        columns, weights = {}, b""
        for name, table in sums.tables.items():
            columns[name] = lz4.block.compress(table.T.tobytes(), dict=weights)
            weights = weights or table[:, EVENTS].tobytes()
        self._write(f"sums {start}", _StoredColumns(rows, columns, sums.events, sums.texts))

    def split(self, start: int, roll: Roll, sums: Sums) -> Iterator[tuple[int, slice]]:
        """The start and the rows of each block that this one is to be stored as."""
        size = roll.keys.nbytes + sum(table.nbytes for table in sums.tables.values())
        starts, bounds = [start], [0]
        if (count := size // _BLOCK_BYTES) > 1:
            found = sort_keys(roll.ids)[0]
            cuts = np.unique(found[np.arange(1, count) * len(found) // count])
            cuts = cuts[cuts > found[0]]
            starts, bounds = [start, *cuts.tolist()], [0, *found.searchsorted(cuts).tolist()]
            self.starts[:] = sorted({*self.starts, *starts})
        return zip(starts, map(slice, bounds, [*bounds[1:], len(roll.keys)]), strict=True)

    def names(self) -> list[str]:
        return [f"{kind} {start}" for start in self.starts for kind in ("roll", "sums")]

    def _read(self, name: str) -> _StoredColumns | None:
        data = self._pages.get(name)
        return _FORMAT.decode(data) if data else None

    def _write(self, name: str, stored: _StoredColumns) -> None:
        self._pages.put(name, _FORMAT.encode(stored) if stored.rows else b"")


def _expanded(data: bytes, dtype: DTypeLike, dictionary: bytes = b"") -> Array:
    return np.frombuffer(lz4.block.decompress(data, return_bytearray=True, dict=dictionary), dtype)
