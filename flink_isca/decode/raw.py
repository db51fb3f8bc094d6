"""A batch of records as they came: spans of one run of bytes."""

import itertools
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numba import types
from numba.core import cgutils

from flink_isca.compiled.compiler import jit
from flink_isca.compiled.steps import inlined, step
from flink_isca.compiled.vectors import intrinsic

MAX_RECORD_BYTES = 8 << 20
HEADER_BYTES = 5  # a schema registry's zero byte and schema id
TOO_LARGE = f"the record is larger than the limit of {MAX_RECORD_BYTES >> 20} MiB"
EMPTY = "the record is null or empty"


@dataclass(frozen=True)
class RawRecords:
    """Record `i` is `data[starts[i]:ends[i]]`."""

    data: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, records: Any) -> Self:
        """From a sequence or an Arrow column of bytes or text. A null becomes an empty record."""
        column = as_arrow(records)
        _, offsets, data = column.buffers()
        bounds = np.frombuffer(offsets, np.int64)[column.offset :][: len(column) + 1].copy()
        return cls.within(data or b"", bounds[:-1], bounds[1:])

    @classmethod
    def within(cls, data: Any, starts: np.ndarray, ends: np.ndarray) -> Self:
        # Always read-only, or each kernel would be compiled for both kinds of array.
        return cls(np.frombuffer(memoryview(data).toreadonly(), np.uint8), starts, ends)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: int) -> bytes:
        return self.data[self.starts[row] : self.ends[row]].tobytes()

    @property
    def sizes(self) -> np.ndarray:
        return self.ends - self.starts

    def byte(self, place: int) -> np.ndarray:
        """Each record's byte at this place, or -1 where the record is shorter."""
        if not len(self.data):
            return np.full(len(self), -1)
        found = self.data.take(self.starts + place, mode="clip").astype(np.int64)
        return np.where(self.sizes > place, found, -1)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, starts=self.starts[rows], ends=self.ends[rows])

    def without_first(self, lengths: np.ndarray | int) -> Self:
        return replace(self, starts=np.minimum(self.starts + lengths, self.ends))

    def to_list(self) -> list[bytes]:
        bounds, joined = _gather(self.data, self.starts, self.ends)
        data = joined.tobytes()
        return [data[start:end] for start, end in itertools.pairwise(bounds.tolist())]

    def to_arrow(self) -> pa.LargeBinaryArray:
        buffers = map(pa.py_buffer, _gather(self.data, self.starts, self.ends))
        return pa.Array.from_buffers(pa.large_binary(), len(self), [None, *buffers])


def as_arrow(records: Any) -> pa.LargeBinaryArray:
    column = records if isinstance(records, pa.Array) else pa.array(records)
    return column.cast(pa.large_binary())


def groups(labels: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each label with its rows, in the order first met."""
    if len(labels) and (labels == labels[0]).all():
        return [(int(labels[0]), np.arange(len(labels)))]
    encoded = pa.array(labels.astype(np.int64)).dictionary_encode()
    codes = encoded.indices.to_numpy().astype(np.min_scalar_type(len(encoded.dictionary)))
    rows = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum())
    return list(zip(encoded.dictionary.to_pylist(), rows, strict=False))


@jit(nogil=True)
def _gather(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where each span begins, and the spans' bytes side by side."""
    bounds = np.zeros(len(starts) + 1, np.int64)
    for span in range(len(starts)):
        bounds[span + 1] = bounds[span] + ends[span] - starts[span]
    joined = np.empty(bounds[-1], np.uint8)
    for span in range(len(starts)):
        copy_bytes(data, starts[span], joined, bounds[span], ends[span] - starts[span])
    return bounds, joined


@inlined
def byte_at(data: np.ndarray, at: int) -> int:
    # An unsigned index spares numba's test for a negative one.
    return int(data[np.uint64(at)])


@inlined
def copy_bytes(source: np.ndarray, start: int, target: np.ndarray, at: int, size: int) -> None:
    _move(target.ctypes.data + np.uint64(at), source.ctypes.data + np.uint64(start), size)


@intrinsic
def _move(_: Any, target: Any, source: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        to, origin = (builder.inttoptr(address, cgutils.voidptr_t) for address in values[:2])
        cgutils.raw_memcpy(builder, to, origin, values[2], 1)

    return types.void(types.uint64, types.uint64, types.int64), generate


@inlined
def is_utf8(data: np.ndarray, at: int, end: int) -> bool:
    while at < end:
        if byte_at(data, at) < 0x80:
            at += 1
        else:
            at = _after_character(data, at, end)
    return at == end


@step
def _after_character(data: np.ndarray, at: int, end: int) -> int:
    first = byte_at(data, at)
    more = 1 + (first >= 0xE0) + (first >= 0xF0)
    if not 0xC2 <= first <= 0xF4 or at + more >= end:
        return end + 1
    code = first & 0x3F >> more
    for place in range(at + 1, at + more + 1):
        if byte_at(data, place) >> 6 != 2:
            return end + 1
        code = code << 6 | byte_at(data, place) & 0x3F
    is_shortest = code >= (0, 0x80, 0x800, 0x10000)[more]
    is_character = code <= 0x10FFFF and not 0xD800 <= code < 0xE000
    return at + more + 1 if is_shortest and is_character else end + 1
