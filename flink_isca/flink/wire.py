"""The bytes between the JVM and a Python worker, read and written many rows at a time.

PyFlink makes Python objects of each row that passes, which costs several times as much as parsing
it. A function that takes a `Wire` gets and gives Flink's own serialised rows instead.

A row on the wire is its length as a varint, a byte of null flags, a timestamp (and on the way in a
watermark), and then its fields behind their own byte of null flags. Numbers are big-endian, bytes
and text follow their length, and a null takes no room.
"""

import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from flink_isca.compiled.compiler import jit
from flink_isca.compiled.steps import inlined
from flink_isca.decode.raw import RawRecords, byte_at, copy_bytes
from flink_isca.decode.schemas.wire import read_varint

_FIRST_IS_NULL = 0x20  # The two highest bits are the row's kind.
_LEAST_RECORD = 31  # bytes on the wire, of a record with no value
_MOST_OVERHEAD = 27  # bytes around the three texts of a row that goes out


class Wire:
    """Make it in a function's `open`. It touches no other function that the worker runs."""

    def __init__(
        self, on_end: Callable[[], None], on_rows: Callable[[bytes], None] | None = None
    ) -> None:
        """`on_end` is called as each bundle ends, which it does before any checkpoint.

        `on_rows` takes the place of the function's `process_element`.
        """
        from apache_beam.runners.worker.bundle_processor import BundleProcessor

        owners = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
        self._processor: Any = next(own for own in owners if isinstance(own, BundleProcessor))
        self._on_end, self._on_rows = on_end, on_rows
        vars(self._processor)["process_bundle"] = self._first_bundle

    def write(self, rows: bytes) -> None:
        """The function must yield nothing itself."""
        self._output.output_stream.write(rows)
        self._output.output_stream.flush()

    def _first_bundle(self, *arguments: Any) -> Any:
        """Beam joins a function to its input only after opening it."""
        from apache_beam.runners.worker import bundle_processor as beam

        steps = {type(step): step for step in self._processor.ops.values()}
        source, self._output = steps[beam.DataInputOperation], steps[beam.DataOutputOperation]
        close = self._output.finish

        def finish() -> None:
            self._on_end()
            close()

        self._output.finish = finish
        if self._on_rows:
            source.process_encoded = self._on_rows
        del self._processor.process_bundle
        return self._processor.process_bundle(*arguments)


class KafkaRecords(NamedTuple):
    values: pa.Array
    keys: pa.Array | None
    times: np.ndarray
    partitions: np.ndarray
    offsets: np.ndarray


def read_records(chunks: Sequence[bytes], with_key: bool) -> KafkaRecords:
    """Rows that begin with a value, perhaps a key, a partition and an offset."""
    size, fields, count = sum(map(len, chunks)), 1 + with_key, 0
    most = size // _LEAST_RECORD
    data, places = np.empty((fields, size), np.uint8), np.empty((3, most), np.int64)
    bounds, present = np.empty((fields, most + 1), np.int64), np.empty((fields, most), np.bool_)
    bounds[:, 0] = 0
    for chunk in chunks:
        count = _read_records(np.frombuffer(chunk, np.uint8), count, data, bounds, present, places)

    def column(field: int) -> pa.Array:
        valid = np.packbits(present[field, :count], bitorder="little")
        parts = valid, bounds[field, : count + 1], data[field, : bounds[field, count]]
        return pa.Array.from_buffers(pa.large_binary(), count, list(map(pa.py_buffer, parts)))

    return KafkaRecords(column(0), column(1) if with_key else None, *places[:, :count])


def keyed_row(key: int, data: bytes) -> bytes:
    """A row of (whole number, bytes)."""
    return _write_keyed(key, np.frombuffer(data, np.uint8)).tobytes()


def text_rows(*columns: Sequence[str | bytes | None] | pa.Array) -> bytes:
    """Rows of up to three texts, or bytes, which are written the same way."""
    arrays = [pa.array(column, pa.large_binary()) for column in columns]
    texts = RawRecords.of(pa.concat_arrays(arrays))
    nulls = np.stack([array.is_null().to_numpy(zero_copy_only=False) for array in arrays])
    return _write_texts(texts.data, texts.starts, texts.ends, nulls).tobytes()


def warm_up() -> None:
    read_records([b""], with_key=False)
    keyed_row(0, b"")
    text_rows([""])


@jit(nogil=True)
def _read_records(
    chunk: np.ndarray,
    row: int,
    data: np.ndarray,
    bounds: np.ndarray,
    present: np.ndarray,
    places: np.ndarray,
) -> int:
    end = 0
    while end < len(chunk):
        at, size = read_varint(chunk, end, len(chunk))
        end = at + size
        places[0, row] = _read_number(chunk, at + 1, 8)
        nulls, at = byte_at(chunk, at + 17), at + 18
        for field in range(len(data)):
            size, present[field, row] = 0, not nulls & _FIRST_IS_NULL >> field
            if present[field, row]:
                size, at = _read_number(chunk, at, 4), at + 4
                copy_bytes(chunk, at, data[field], bounds[field, row], size)
            bounds[field, row + 1], at = bounds[field, row] + size, at + size
        places[1, row], places[2, row] = _read_number(chunk, at, 4), _read_number(chunk, at + 4, 8)
        row += 1
    return row


@jit
def _write_keyed(key: int, data: np.ndarray) -> np.ndarray:
    out = np.empty(_MOST_OVERHEAD + len(data), np.uint8)
    at = _write_number(out, _begin_row(out, 0, 8 + len(data), 0), key, 4)
    return out[: _write_bytes(out, at, data, 0, len(data))]


@jit(nogil=True)
def _write_texts(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, nulls: np.ndarray
) -> np.ndarray:
    fields, rows = nulls.shape
    out, at = np.empty(len(data) + _MOST_OVERHEAD * rows, np.uint8), 0
    for row in range(rows):
        size = flags = 0
        for field in range(fields):
            flags |= nulls[field, row] * _FIRST_IS_NULL >> field
            text = field * rows + row
            size += 0 if nulls[field, row] else 4 + ends[text] - starts[text]
        at = _begin_row(out, at, size, flags)
        for field in range(fields):
            if not nulls[field, row]:
                text = field * rows + row
                at = _write_bytes(out, at, data, starts[text], ends[text] - starts[text])
    return out[:at]


@inlined
def _begin_row(out: np.ndarray, at: int, size: int, nulls: int) -> int:
    """All that comes before fields of this size. The least timestamp stands for none."""
    size += 10
    while size > 127:
        out[at], at, size = size & 127 | 128, at + 1, size >> 7
    out[at], out[at + 1] = size, 0
    at = _write_number(out, at + 2, -(1 << 63), 8)
    out[at] = nulls
    return at + 1


@inlined
def _write_bytes(out: np.ndarray, at: int, data: np.ndarray, start: int, size: int) -> int:
    at = _write_number(out, at, size, 4)
    copy_bytes(data, start, out, at, size)
    return at + size


@inlined
def _read_number(data: np.ndarray, at: int, size: int) -> int:
    number = 0
    for place in range(size):
        number = number << 8 | byte_at(data, at + place)
    return number


@inlined
def _write_number(out: np.ndarray, at: int, number: int, size: int) -> int:
    for place in range(size):
        out[np.uint64(at + place)] = number >> 8 * (size - 1 - place)
    return at + size
