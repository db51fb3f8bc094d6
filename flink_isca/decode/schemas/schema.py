"""What Avro and Protobuf schemas have in common, and how a dotted name finds its column."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from flink_isca.decode.columns import FrameColumns
from flink_isca.decode.envelopes import unwrapped, with_envelopes
from flink_isca.decode.layered import Layer, LayeredColumns, Rows
from flink_isca.decode.logical import Reading
from flink_isca.decode.raw import MAX_RECORD_BYTES, TOO_LARGE, RawRecords
from flink_isca.errors import InputError

MAX_SCHEMA_BYTES = 2 << 20  # with all that it refers to
MAX_REFERENCES = 256
_MOST_WANTED_TYPES = 20_000
_DEEPEST_WANTED_TYPE = 28  # Arrow and Polars refuse a schema that nests much further
SCHEMA_TOO_LARGE = f"it is larger than the limit of {MAX_SCHEMA_BYTES >> 20} MiB"

Paths = frozenset[str]  # what is wanted of a value: dotted names within it, and "" for itself


class SchemaError(InputError):
    """A schema cannot be used. The message is a clause that says why."""


@dataclass(frozen=True)
class Shape:
    """What a decoded column means. A union is a struct with a field for each of its branches.

    A map is a list of structs of `key` and `value`. The only child of a list or a map is `item`.
    """

    kind: Literal["value", "record", "list", "map", "union"]
    children: dict[str, "Shape"] = field(default_factory=dict)
    read: Reading | None = None


class Decoding(NamedTuple):
    shape: Shape
    column: pl.Series  # a row for each sound record
    rows: np.ndarray  # which records those are
    ready: Mapping[str, pl.Series] = {}  # by name, further fields that needed no decoding


class Schema(ABC):
    name: str  # as a reason calls it

    def read(self, records: RawRecords, header: int, fields: Sequence[str]) -> Rows:
        """Each record's first `header` bytes are not its own."""
        wanted = with_envelopes(tuple(fields))
        large = records.sizes > MAX_RECORD_BYTES
        faults = dict.fromkeys(np.flatnonzero(large).tolist(), TOO_LARGE)
        try:
            decodings = self._decode(records.without_first(header), frozenset(wanted), faults)
        except SchemaError as error:
            reason = f"{self.name} cannot be used: {error}"
            decodings, faults = [], dict.fromkeys(range(len(records)), reason)
        sources = np.arange(len(records))
        if decodings and decodings[0].shape.kind == "list":
            decodings, sources, faults = _each_item(decodings[0], len(records), faults)
            records = records.take(sources)
        layers = [layer for decoding in decodings for layer in _layers(decoding, wanted)]
        columns = LayeredColumns(len(records), records.__getitem__, wanted, layers, faults)
        return Rows(unwrapped(columns, fields), sources)

    @abstractmethod
    def events(self, bodies: RawRecords) -> Iterator[Any]:
        """The sound events as Python's objects, which is slow, and only for a sample."""

    @abstractmethod
    def _decode(self, bodies: RawRecords, paths: Paths, faults: dict[int, str]) -> list[Decoding]:
        """Pass over the records in `faults`, and add those that are damaged."""


def check_wanted_types(count: int, depth: int) -> None:
    if depth > _DEEPEST_WANTED_TYPE:
        raise SchemaError(f"a wanted field lies over {_DEEPEST_WANTED_TYPE} types deep")
    if count > _MOST_WANTED_TYPES:
        raise SchemaError(f"the wanted fields lead through over {_MOST_WANTED_TYPES:,} types")


def rows_without(faults: dict[int, str], count: int) -> np.ndarray:
    return np.delete(np.arange(count), list(faults))


def by_field(paths: Paths) -> dict[str, Paths]:
    within: dict[str, set[str]] = {}
    for name, _, rest in (path.partition(".") for path in paths):
        within.setdefault(name, set()).add(rest)
    return {name: frozenset(rests) for name, rests in within.items()}


def in_items(paths: Paths) -> Paths:
    steps = (path.partition(".") for path in paths)
    return frozenset(rest for step, _, rest in steps if _is_index(step))


def in_values(paths: Paths) -> Paths:
    return frozenset(rest for path in paths for _, rest in _splits(path))


def _is_index(step: str) -> bool:
    return step.isdecimal() and len(step) < 9


def _splits(path: str) -> list[tuple[str, str]]:
    """Each way to take a path as a map's key, which may have dots in it, and the rest."""
    return [
        (path[:end], path[end + 1 :]) for end, mark in enumerate(f"{path}.") if end and mark == "."
    ]


def _each_item(
    arrays: Decoding, count: int, faults: dict[int, str]
) -> tuple[list[Decoding], np.ndarray, dict[int, str]]:
    """For records that are arrays of events."""
    items = arrays.column.to_arrow().flatten()
    lengths = arrays.column.list.len().fill_null(0).to_numpy()
    empty = arrays.rows[lengths == 0].tolist()
    faults = faults | dict.fromkeys(empty, "the record is an array with no event in it")
    sizes = np.ones(count, int)
    sizes[arrays.rows] = np.maximum(lengths, 1)
    sources = np.repeat(np.arange(count), sizes)
    faults = dict(zip(sources.searchsorted(list(faults)).tolist(), faults.values(), strict=True))
    rows = rows_without(faults, len(sources))
    return [Decoding(arrays.shape.children["item"], pl.Series(items), rows)], sources, faults


def _layers(decoding: Decoding, fields: Sequence[str]) -> Iterator[Layer]:
    """A field of several types has a layer for each."""
    frames: dict[int, dict[str, pl.Series]] = {}
    whole = _Value(decoding.shape, decoding.column)
    for name in fields:
        ready = [decoding.ready[name]] if name in decoding.ready else []
        for place, column in enumerate([*ready, *whole.find(name)]):
            frames.setdefault(place, {})[name] = column
    for frame in frames.values():
        yield Layer(FrameColumns(pl.DataFrame(frame), list(frame)), decoding.rows)


class _Value:
    """A decoded column, or a part of one."""

    def __init__(self, shape: Shape, column: pl.Series) -> None:
        self._shape, self._column = shape, column

    def find(self, path: str) -> Iterator[pl.Series]:
        """A column for each type that a dotted name has here."""
        shape, column = self._shape, self._column
        step, _, rest = path.partition(".")
        if shape.kind == "union":
            for branch in self._parts.values():
                yield from branch.find(path)
        elif not path:
            if shape.kind == "list" and (item := shape.children["item"]) != Shape("value"):
                column = _numbers_in(column, item)
            yield from shape.read(column) if shape.read else [column]
        elif shape.kind == "record" and step in shape.children:
            yield from self._parts[step].find(rest)
        elif shape.kind == "list" and _is_index(step):
            items = column.list.get(int(step), null_on_oob=True)
            yield from _Value(shape.children["item"], items).find(rest)
        elif shape.kind == "map":
            for key, rest in _splits(path):
                yield from _Value(shape.children["item"], _look_up(column, key)).find(rest)

    @cached_property
    def _parts(self) -> dict[str, "_Value"]:
        columns = self._column.struct.unnest()
        return {name: _Value(shape, columns[name]) for name, shape in self._shape.children.items()}


def _numbers_in(column: pl.Series, item: Shape) -> pl.Series:
    """A list of decimals, unions or the like as one of numbers, if its items can be numbers."""
    lists = column.to_arrow()
    found = _Value(item, pl.Series(lists.values)).find("")
    numbers = [items.cast(pl.Float64) for items in found if items.dtype.is_numeric()]
    if not numbers:
        return column
    items = pl.select(pl.coalesce(numbers)).to_series().to_arrow()
    offsets = lists.offsets.to_numpy()
    return pl.Series(pa.LargeListArray.from_arrays(offsets, items, mask=lists.is_null()))


def _look_up(column: pl.Series, key: str) -> pl.Series:
    entries = pl.Series(column.to_arrow().flatten())
    owners = np.repeat(np.arange(len(column)), column.list.len().fill_null(0).to_numpy())
    matches = (entries.struct.field("key").cast(pl.String) == key).arg_true().to_numpy()
    last = np.full(len(column), -1)
    last[owners[matches]] = matches
    return entries.struct.field("value").gather(pl.Series(last).set(pl.Series(last < 0), None))
