"""JSON records as cells, and the reason when a record is not a JSON object."""

import codecs
import functools
import json
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow as pa

from flink_isca.decode import json_scan
from flink_isca.decode.columns import NUMBER, TEXT, Columns

MAX_RECORD_BYTES = 8 << 20
_REGISTRY_HEADER = 5  # a schema registry's zero byte and schema id


class JsonColumns(Columns):
    def __init__(
        self,
        data: bytes | memoryview,
        starts: np.ndarray,
        ends: np.ndarray,
        fields: Sequence[str],
    ) -> None:
        """Record `i` is `data[starts[i]:ends[i]]`."""
        self._data, self._starts, self._ends, self.fields = data, starts, ends, fields
        self._scanned = _scannable(data)
        shape = (len(starts), len(fields))
        self.kinds = np.zeros(shape, np.uint8)
        self.plain_numbers = np.full(shape, np.nan)
        self._spans = np.empty((*shape, 2), np.int32)
        bodies = np.where(ends - starts > MAX_RECORD_BYTES, ends, starts + self._preambles())
        verdicts = json_scan.scan(
            self._scanned,
            np.minimum(bodies, ends),
            ends,
            *_index(tuple(fields)),
            self.kinds,
            self.plain_numbers,
            self._spans,
        )
        if self._scanned.max() > 127 and not _is_utf8(data):
            pairs = zip(bodies.tolist(), ends.tolist(), strict=True)
            verdicts[[not _is_utf8(data[start:end]) for start, end in pairs]] = json_scan.BROKEN
        unsound = np.flatnonzero(verdicts)
        self.kinds[unsound], self.plain_numbers[unsound] = 0, np.nan
        self.unreadable = {row: _why(self.record(row), verdicts[row]) for row in unsound.tolist()}

    @classmethod
    def of(cls, records: Any, fields: Sequence[str]) -> Self:
        """From a sequence or an Arrow column of bytes, with None for a record that has no value."""
        column = pa.array(records).cast(pa.large_binary())
        _, offsets, data = column.buffers()
        bounds = np.frombuffer(offsets, np.int64)[column.offset :][: len(column) + 1].copy()
        return cls(memoryview(data or b"").cast("B"), bounds[:-1], bounds[1:], fields)

    def text(self, field: int) -> pl.Series:
        written = (self.kinds[:, field] == NUMBER) | (self.kinds[:, field] == TEXT)
        text, bounds = json_scan.gather(self._scanned, self._spans[:, field] * written[:, None])
        validity = np.packbits(written, bitorder="little")
        buffers = [pa.py_buffer(part) for part in (validity, bounds, text)]
        return pl.Series(pa.Array.from_buffers(pa.large_string(), len(self), buffers))

    def record(self, row: int) -> bytes:
        return bytes(self._data[self._starts[row] : self._ends[row]])

    def _preambles(self) -> np.ndarray:
        """The length of a byte order mark or a registry's header before each record's JSON."""
        first = self._scanned[self._starts]
        lengths = np.where(first == 0, _REGISTRY_HEADER, 0)
        for row in np.flatnonzero(first == codecs.BOM_UTF8[0]):
            lengths[row] = len(codecs.BOM_UTF8) * self.record(row).startswith(codecs.BOM_UTF8)
        return lengths


def _scannable(data: bytes | memoryview) -> np.ndarray:
    """A copy that the scanner may write to, with the padding that it needs."""
    copy = np.empty(len(data) + json_scan.PADDING, np.uint8)
    copy[: len(data)], copy[len(data) :] = np.frombuffer(data, np.uint8), ord("\n")
    return copy


@functools.lru_cache(maxsize=16)
def _index(fields: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    paths = [field.encode() for field in fields]
    joined = np.frombuffer(bytearray().join(paths), np.uint8)
    return json_scan.index_paths(joined, np.cumsum([0, *map(len, paths)]))


def _is_utf8(data: bytes | memoryview) -> bool:
    try:
        str(data, "utf-8")
    except UnicodeDecodeError:
        return False
    return True


def _why(record: bytes, verdict: int) -> str:
    if len(record) > MAX_RECORD_BYTES:
        return f"the record is larger than the limit of {MAX_RECORD_BYTES >> 20} MiB"
    if not record.strip():
        return "the record is null or empty"
    if verdict == json_scan.TOO_DEEP:
        return f"the record nests deeper than the limit of {json_scan.MAX_DEPTH} levels"
    if record.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"{\0", b"\0{")):
        return "the record is UTF-16 or UTF-32; send UTF-8"
    if record.startswith((b"Obj\x01", b"\xc3\x01")):
        return "the record is Avro, which is not supported; send JSON"
    opening = record.lstrip()[:1]
    if opening not in b"{[" and (
        min(record.translate(None, b"\t\n\r")) < 32 or not _is_utf8(record)
    ):
        return "the record is binary, like Avro or Protobuf, which are not supported; send JSON"
    if opening == b"[":
        return "the record is an array; send one JSON object for each event"
    try:
        if verdict == json_scan.BROKEN:
            json.loads(record.decode("utf-8-sig"), parse_int=float)
    except UnicodeDecodeError as error:
        return f"the record is not UTF-8, at byte {error.start}"
    except json.JSONDecodeError as error:
        return f"the record is not valid JSON: {error}"
    except RecursionError:
        pass
    return "the record is not a JSON object"
