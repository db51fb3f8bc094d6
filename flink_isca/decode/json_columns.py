"""JSON records as columns, and the reason when a record is not a JSON object."""

import codecs
import functools
import json
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow as pa

from flink_isca.decode import json_scan
from flink_isca.decode.columns import NESTED, NUMBER, TEXT, Columns
from flink_isca.decode.numbers import read_lists
from flink_isca.decode.raw import EMPTY, HEADER_BYTES, MAX_RECORD_BYTES, TOO_LARGE, RawRecords

_parse = json.JSONDecoder(parse_int=float).decode
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r"))


class JsonColumns(Columns):
    def __init__(self, records: RawRecords, fields: Sequence[str]) -> None:
        self.raw, self.fields = records, fields
        self.bodies = bodies = _without_preambles(records)
        self._scanned = np.empty(len(records.data) + json_scan.PADDING, np.uint8)
        shape = (len(records), len(fields))
        self.kinds = np.zeros(shape, np.uint8)
        self.plain_numbers = np.full(shape, np.nan)
        self._spans = np.empty((*shape, 2), np.int32)
        self.verdicts = verdicts = json_scan.scan(
            records.data,
            self._scanned,
            np.where(records.sizes > MAX_RECORD_BYTES, bodies.ends, bodies.starts),
            bodies.ends,
            *_index(tuple(fields)),
            self.kinds,
            self.plain_numbers,
            self._spans,
        )
        unsound = np.flatnonzero(verdicts)
        self.kinds[unsound], self.plain_numbers[unsound] = 0, np.nan
        preambles = (bodies.starts[unsound] - records.starts[unsound]).tolist()
        reasons = map(_why, records.take(unsound).to_list(), preambles, verdicts[unsound].tolist())
        self.unreadable = dict(zip(unsound.tolist(), reasons, strict=True))

    @classmethod
    def of(cls, records: Any, fields: Sequence[str]) -> Self:
        """From a sequence or an Arrow column of bytes, with None for a record that has no value."""
        return cls(RawRecords.of(records), fields)

    def text(self, field: int) -> pl.Series:
        return pl.Series(self.arrow_text(field))

    def arrow_text(self, field: int) -> pa.Array:
        written = (self.kinds[:, field] == NUMBER) | (self.kinds[:, field] == TEXT)
        return _as_text(self._parts(self._scanned, field, written), written)

    def lists(self, field: int) -> pl.Series:
        arrays = self.nested(field)
        bounds, items, plain = json_scan.read_arrays(self._scanned, arrays.starts, arrays.ends)
        lists = pl.Series(pa.LargeListArray.from_arrays(bounds, items, mask=pa.array(~plain)))
        others = (arrays.byte(0) == json_scan.OPEN_ARRAY) & ~plain
        if not others.any() and not (self.kinds[:, field] == TEXT).any():
            return lists
        spelled = pl.Series(_as_text(self._parts(self.raw.data, field, others), others))
        return lists.zip_with(pl.Series(plain), read_lists(spelled.fill_null(self.text(field))))

    def nested(self, field: int) -> RawRecords:
        """The JSON of a field where it is an object or an array. Elsewhere it is empty."""
        return self._parts(self.raw.data, field, self.kinds[:, field] == NESTED)

    def record(self, row: int) -> bytes:
        return self.raw[row]

    def records(self, rows: list[int]) -> list[bytes]:
        return self.raw.take(np.array(rows, np.int64)).to_list()

    def _parts(self, data: np.ndarray, field: int, chosen: np.ndarray) -> RawRecords:
        starts, ends = (self._spans[:, field, side] * chosen.astype(np.int64) for side in (0, 1))
        return RawRecords.within(data, starts, ends)


def _as_text(parts: RawRecords, valid: np.ndarray) -> pa.Array:
    validity = pa.py_buffer(np.packbits(valid, bitorder="little"))
    buffers = [validity, *parts.to_arrow().buffers()[1:]]
    return pa.Array.from_buffers(pa.large_string(), len(parts), buffers)


def _without_preambles(records: RawRecords) -> RawRecords:
    """A byte order mark or a registry's header may come before a record's JSON."""
    first = records.byte(0)
    lengths = np.where(first == 0, HEADER_BYTES, 0)
    for row in np.flatnonzero(first == codecs.BOM_UTF8[0]).tolist():
        lengths[row] = len(codecs.BOM_UTF8) * records[row].startswith(codecs.BOM_UTF8)
    return records.without_first(lengths)


@functools.lru_cache(maxsize=16)
def _index(fields: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray, bool]:
    paths = [field.encode() for field in fields]
    joined = np.frombuffer(bytearray().join(paths), np.uint8)
    names_items = any(step.isdigit() for path in paths for step in path.split(b".")[1:])
    hashes, places = json_scan.index_paths(joined, np.cumsum([0, *map(len, paths)]))
    return hashes, places, names_items


def _is_utf8(data: Any) -> bool:
    try:
        str(data, "utf-8")
    except UnicodeDecodeError:
        return False
    return True


def _why(record: bytes, preamble: int, verdict: int) -> str:
    body = record[preamble:]
    if verdict == json_scan.ARRAY:
        return "the record is an array with no object in it; send a JSON object for each event"
    if len(record) > MAX_RECORD_BYTES:
        return TOO_LARGE
    if not record.strip():
        return EMPTY
    if verdict == json_scan.TOO_DEEP:
        return f"the record nests deeper than the limit of {json_scan.MAX_DEPTH} levels"
    if body.startswith(b'{"') and b"}" not in body:
        return "the record is not valid JSON: it has no closing brace, so it may be cut short"
    if record.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"{\0", b"\0{")):
        return "the record is UTF-16 or UTF-32; send UTF-8"
    if record.startswith(b"Obj\x01"):
        return "the record is a whole Avro file; send each of its events as a record"
    if not body.lstrip().startswith((b'{"', b"[{", b"{\n", b"{ ", b"{\r")):
        if record[0] == 0 and len(record) >= HEADER_BYTES:
            return (
                "the record is Avro or Protobuf behind a schema registry's header, with schema id "
                f"{int.from_bytes(record[1:HEADER_BYTES])}; set input.registry to its URL"
            )
        if len(record.translate(None, _CONTROLS)) < len(record) or not _is_utf8(record):
            return (
                "the record is binary, like Avro or Protobuf, and has no schema registry's header; "
                "set input.schema to its .avsc or .proto file"
            )
    try:
        if verdict == json_scan.BROKEN:
            _parse(body.decode())
    except UnicodeDecodeError as error:
        return f"the record is not UTF-8, at byte {error.start}"
    except json.JSONDecodeError as error:
        return f"the record is not valid JSON: {error}"
    except RecursionError:
        pass
    return "the record is not a JSON object"
