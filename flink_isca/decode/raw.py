"""A batch of records as they came: spans of one run of bytes."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from flink_isca.compiled.compiler import jit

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
        source, target = np.uint64(starts[span]), np.uint64(bounds[span])
        for at in range(np.uint64(ends[span] - starts[span])):
            joined[target + at] = data[source + at]
    return bounds, joined
