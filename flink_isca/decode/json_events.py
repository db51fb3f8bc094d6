"""The events in JSON records. A record is one event, an array of them, or either in a string."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from flink_isca.decode import json_scan, json_split
from flink_isca.decode.envelopes import unwrapped, with_envelopes
from flink_isca.decode.json_columns import JsonColumns
from flink_isca.decode.layered import Rows
from flink_isca.decode.raw import MAX_RECORD_BYTES, RawRecords

MAX_EVENTS = 100_000  # in one record


def read_json(records: RawRecords, fields: Sequence[str]) -> Rows:
    columns, sources = _scanned(records, with_envelopes(tuple(fields)))
    return Rows(unwrapped(columns, fields), sources)


def json_events(records: RawRecords) -> Iterator[Any]:
    """The sound events as Python's objects, which is slow, and only for a sample."""
    columns, _ = _scanned(records, ())
    for row in np.flatnonzero(columns.verdicts == json_scan.SOUND).tolist():
        with contextlib.suppress(ValueError):  # Python refuses a number of thousands of digits
            yield json.loads(columns.bodies[row])


def _scanned(records: RawRecords, fields: Sequence[str]) -> tuple[JsonColumns, np.ndarray]:
    columns, sources = JsonColumns(records, fields), np.arange(len(records))
    if not columns.unreadable:
        return columns, sources
    if unquoted := dict(_unquoted(columns)):
        records = RawRecords.of([unquoted.get(row) or records[row] for row in sources.tolist()])
        columns = JsonColumns(records, fields)
    arrays = np.flatnonzero(columns.verdicts == json_scan.ARRAY)
    if not len(arrays):
        return columns, sources
    bodies = columns.bodies.take(arrays)
    owners, starts, ends = json_split.split(bodies.data, bodies.starts, bodies.ends, False)[0].T
    has_events = np.zeros(len(arrays), bool)
    has_events[owners[records.data[starts] == json_scan.OPEN_OBJECT]] = True
    too_long = has_events & (np.bincount(owners, minlength=len(arrays)) > MAX_EVENTS)
    taken = (has_events & ~too_long)[owners]
    whole = np.setdiff1d(sources, arrays[owners[taken]])
    sources = np.concatenate([whole, arrays[owners[taken]]])
    order = sources.argsort(kind="stable")
    starts = np.concatenate([records.starts[whole], starts[taken]])[order]
    ends = np.concatenate([records.ends[whole], ends[taken]])[order]
    columns, sources = JsonColumns(RawRecords(records.data, starts, ends), fields), sources[order]
    for row in sources.searchsorted(arrays[too_long]).tolist():
        columns.unreadable[row] = f"the record holds more than the limit of {MAX_EVENTS:,} events"
    return columns, sources


def _unquoted(columns: JsonColumns) -> Iterator[tuple[int, bytes]]:
    """The JSON of each record that a producer has encoded twice."""
    bodies = columns.bodies
    quoted = (bodies.byte(0) == json_scan.QUOTE) & (bodies.sizes <= MAX_RECORD_BYTES)
    for row in np.flatnonzero(quoted).tolist():
        with contextlib.suppress(ValueError):
            if (text := json.loads(bodies[row].decode())).lstrip().startswith(("{", "[")):
                yield row, text.encode()
