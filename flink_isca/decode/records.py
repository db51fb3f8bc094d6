"""From a batch of raw records, in whatever format, to their columns."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from flink_isca.decode.columns import Columns
from flink_isca.decode.envelopes import field_names
from flink_isca.decode.json_events import json_events, read_json
from flink_isca.decode.layered import Layer, LayeredColumns, Rows
from flink_isca.decode.origin import Origin
from flink_isca.decode.raw import EMPTY, HEADER_BYTES, RawRecords, as_arrow, groups
from flink_isca.decode.schemas.schema import Schema
from flink_isca.decode.schemas.sources import (
    RegisteredSchemas,
    load_schema_file,
    registered_schemas,
)
from flink_isca.decode.settings import InputSettings

_UNFRAMED = -1  # in place of a schema id


class _Part(NamedTuple):
    """The records of a batch that are read in one way."""

    rows: np.ndarray
    schema: Schema | str | None  # or why they are rejected, or None for JSON
    header: int = 0


class RecordReader:
    """Make it where the settings' files are. It can then be pickled, and holds no secret."""

    def __init__(self, settings: InputSettings) -> None:
        self._settings = settings
        self._file = load_schema_file(settings) if settings.schema else None

    def __getstate__(self) -> dict[str, Any]:
        return {"_settings": self._settings, "_file": self._file}

    def read(self, records: Any, origin: Origin, fields: Sequence[str]) -> tuple[Columns, Origin]:
        """`records` is a sequence or an Arrow column of bytes, with None where one has no value.

        The columns have a row for each event, and the origin that comes back goes with those rows.
        This waits while a schema that it needs is in a registry that is down.
        """
        raw, parts = self._parts(records)
        read = [self._read(raw.take(part.rows), part, fields) for part in parts]
        columns, sources = read[0] if len(parts) == 1 else _merged(parts, read, fields)
        return columns, origin if len(sources) == len(raw) else _origin_of(sources, origin)

    def field_names(self, records: Any) -> list[str]:
        """Those of a sample, in the order first met."""
        return field_names(self._events(records))

    def _events(self, records: Any) -> Iterator[Any]:
        raw, parts = self._parts(records)
        for rows, schema, header in parts:
            if schema is None:
                yield from json_events(raw.take(rows))
            elif isinstance(schema, Schema):
                yield from schema.events(raw.take(rows).without_first(header))

    def _parts(self, records: Any) -> tuple[RawRecords, list[_Part]]:
        column = as_arrow(records)
        raw = RawRecords.of(column)
        if self._file and len(raw):
            # An empty Protobuf record is an event of defaults, so it differs from a null one.
            nulls = groups(column.is_null().to_numpy(zero_copy_only=False))
            return raw, [_Part(rows, EMPTY if null else self._bare) for null, rows in nulls]
        if not self._settings.registry or not len(raw):
            return raw, [_Part(np.arange(len(raw)), None)]
        parts, is_json = [], np.ones(len(raw), bool)
        for number, rows in groups(_schema_ids(raw)):
            if number != _UNFRAMED and (schema := self._registered.get(number)):
                parts.append(_Part(rows, schema, HEADER_BYTES))
                is_json[rows] = False
        return raw, [*parts, _Part(np.flatnonzero(is_json), None)] if is_json.any() else parts

    def _read(self, records: RawRecords, part: _Part, fields: Sequence[str]) -> Rows:
        if part.schema is None:
            return read_json(records, fields)
        if isinstance(part.schema, str):
            reasons = dict.fromkeys(range(len(records)), part.schema)
            columns = LayeredColumns(len(records), records.__getitem__, fields, [], reasons)
            return Rows(columns, np.arange(len(records)))
        rows = part.schema.read(records, part.header, fields)
        if self._file:
            for row in rows.columns.unreadable:
                rows.columns.unreadable[row] += _other_format(rows.columns.record(row))
        return rows

    @functools.cached_property
    def _bare(self) -> Schema | None:
        return self._file.parse() if self._file else None

    @functools.cached_property
    def _registered(self) -> RegisteredSchemas:
        return registered_schemas(self._settings)


def _schema_ids(records: RawRecords) -> np.ndarray:
    if len(records.data) < HEADER_BYTES:
        return np.full(len(records), _UNFRAMED)
    headers: np.ndarray = np.ndarray(
        len(records.data) - 4, [("mark", "u1"), ("id", ">u4")], records.data, 0, 1
    )
    found = headers[np.minimum(records.starts, len(headers) - 1)]
    is_framed = (found["mark"] == 0) & (records.sizes >= HEADER_BYTES)
    return np.where(is_framed, found["id"].astype(np.int64), _UNFRAMED)


def _other_format(record: bytes) -> str:
    if record.startswith(b"\0\0") and len(record) >= HEADER_BYTES:
        return ". It seems to have a schema registry's header; set input.registry, not input.schema"
    if record.startswith((b'{"', b'[{"')):
        return ". It seems to be JSON, which needs no input.schema"
    if record.startswith(b"\xc3\x01"):
        return ". It seems to have Avro's single-object header, which is not read; send it without"
    return ""


def _merged(parts: Sequence[_Part], read: Sequence[Rows], fields: Sequence[str]) -> Rows:
    """Back in the order of the batch."""
    sources = np.concatenate(
        [part.rows[rows.sources] for part, rows in zip(parts, read, strict=True)]
    )
    order = sources.argsort(kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    ends = np.cumsum([len(rows.sources) for rows in read])
    layers = list(map(Layer, (rows.columns for rows in read), np.split(places, ends[:-1])))

    def record(row: int) -> bytes:
        part = ends.searchsorted(order[row], "right")
        return layers[part].columns.record(order[row] - ends[part] + len(layers[part].rows))

    return Rows(LayeredColumns(len(order), record, fields, layers, {}), sources[order])


def _origin_of(sources: np.ndarray, origin: Origin) -> Origin:
    given = vars(origin).items()
    changes: dict[str, Any] = {name: a[sources] for name, a in given if isinstance(a, np.ndarray)}
    if origin.keys is not None:
        changes["keys"] = pa.array(origin.keys, pa.binary()).take(sources)
    return replace(origin, **changes, locate=lambda row: origin.locate(sources[row]))
