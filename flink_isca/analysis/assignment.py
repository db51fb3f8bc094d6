"""Assign new events, given in Python or in a file, with nothing but summary messages."""

import functools
import logging
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from flink_isca.compiled.layout import Array
from flink_isca.decode.columns import FrameColumns
from flink_isca.decode.decoder import Decoder
from flink_isca.decode.events import Events, spans_of
from flink_isca.decode.kinds import changed
from flink_isca.errors import InputError
from flink_isca.fields import Field
from flink_isca.files.ahead import read_ahead
from flink_isca.files.reader import FileInput
from flink_isca.inputs import Tally, settle_file
from flink_isca.model.event_model import columns_of
from flink_isca.model.inputs import as_numbers, column_names
from flink_isca.model.summary import Summary
from flink_isca.model.tables import read_table
from flink_isca.model.view import Clusters
from flink_isca.settings import Settings

log = logging.getLogger(__name__)

_NONE = -1  # no cluster or segment has this id


def assign(summary: Summary, events: Any) -> pl.DataFrame:
    """Each event's nearest `cluster`, that cluster's `segment`, and the `distance` to it.

    `events` is an array, a data frame, a dict or a list of dicts. Other fields are ignored, missing
    values are left out of the distance, and an event with no values gets nulls.
    """
    _refuse_entities(summary)
    values = _values(events, _fields_of(summary))
    return _frame(*_Assigner(summary).assign(values))


class _Assigner:
    def __init__(self, summary: Summary) -> None:
        if not summary.clusters:
            raise InputError(
                f"The summary has no clusters to assign to: of its {summary.events:,} events, "
                f"{summary.expired_size:,} have expired and {summary.hidden_size:,} are hidden."
            )
        self.fields, self._summary = _fields_of(summary), summary
        self._clusters = Clusters.of(summary)
        owners = {member: segment.id for segment in summary.segments for member in segment.members}
        self._segments = np.array([owners.get(own, _NONE) for own in self._clusters.ids.tolist()])

    def assign(self, values: Array) -> tuple[Array, Array, Array]:
        """Clusters, segments and distances. `values` have a code for each category."""
        places, distances = self._clusters.nearest(columns_of(values, self._summary.fields))
        return self._clusters.ids[places], self._segments[places], distances


def _frame(clusters: Array, segments: Array, distances: Array) -> pl.DataFrame:
    found = pl.DataFrame({"cluster": clusters, "segment": segments, "distance": distances})
    found = found.with_columns(pl.col("segment").replace(_NONE, None))
    return found.select(pl.when(pl.col("distance").is_not_nan()).then(pl.all()))


def _refuse_entities(summary: Summary) -> None:
    if summary.entity:
        raise InputError(
            f"These are clusters of each {summary.entity}, and not of single events. "
            "`export --entities` gives each one's persona."
        )


def _fields_of(summary: Summary) -> tuple[Field, ...]:
    """A summary that lists none has only numbers."""
    listed = tuple(Field(field.name, field.kind, field.length) for field in summary.fields)
    return listed or tuple(Field(name, "number") for name in summary.features)


def _values(events: Any, fields: tuple[Field, ...]) -> Array:
    wanted = [field.name for field in fields]
    if isinstance(events, Mapping):
        events = [events]
    if isinstance(events, list) and all(isinstance(event, Mapping) for event in events):
        events = pl.DataFrame([_column(events, field) for field in fields])
    elif names := column_names(events):
        if absent := [name for name in wanted if name not in names]:
            raise InputError(f"Expected the columns {wanted}, but {absent} are not there")
        events = events.select(wanted) if hasattr(events, "select") else events[wanted]
    return np.concatenate([values for _, values in read_table(events, fields).blocks()])


def _column(events: list[Mapping], field: Field) -> pl.Series:
    values = [_field(event, field.name) for event in events]
    if field.kind == "category":  # spelled as in a record
        texts = [
            value if value is None or isinstance(value, str) else _spelled(value)
            for value in values
        ]
        return pl.Series(field.name, texts, pl.String)
    if field.kind == "array":
        return pl.Series(field.name, values, pl.Object)
    return pl.Series(field.name, as_numbers(values, f"the field {field.name!r}"))


def _spelled(value: object) -> str:
    return FrameColumns(pl.DataFrame({"value": [value]}), ["value"]).categories(0).item()


def _field(event: Any, name: str) -> Any:
    """A nested field has a dotted name."""
    if name in event:
        return event[name]
    for step in name.split("."):
        event = event.get(step) if isinstance(event, Mapping) else None
    return event


def assign_file(
    summaries: Mapping[str, Summary], path: Path, settings: Settings
) -> Iterator[pl.DataFrame]:
    """A row for every record, in order. One that is rejected, or has no summary, has nulls."""
    for summary in summaries.values():
        _refuse_entities(summary)
    if settings.input.key is None and len(summaries) > 1:
        raise InputError(
            f"There are summaries of {len(summaries):,} keys. Name a field with --key."
        )
    # A time or a weight moves no event to another cluster, so the file need not have them.
    fields = {field.name: field for own in summaries.values() for field in _fields_of(own)}
    roles = changed(settings.input, features=tuple(fields), time=None, weight=None, describe=())
    reading = Settings(input=roles, file=replace(settings.file, time_of_day=None))
    file = FileInput(path, reading.file, roles)
    roles = settle_file(file, reading, known=list(fields.values())).input
    spans = spans_of({field.name: field.length for field in roles.clustered})

    @functools.cache
    def assigner_of(key: str) -> _Assigner | None:
        summary = summaries.get(key) if roles.key else next(iter(summaries.values()))
        return _Assigner(summary) if summary and summary.clusters else None

    decoder, tally, done, unknown = Decoder(roles), Tally(), 0, 0
    for columns, origin in read_ahead(file.batches(decoder.fields)):
        tally.add(decoded := decoder.decode(columns, origin))
        found, without = _by_key(assigner_of, decoded.events, spans)
        found, unknown = found.with_columns(row=done + 1 + decoded.rows), unknown + without
        named = {"key": roles.key, "id": roles.id}
        records = pl.DataFrame(
            {"row": np.arange(done + 1, (done := done + len(columns)) + 1)}
            | {
                role: columns.text(columns.fields.index(name))
                for role, name in named.items()
                if name
            }
        )
        yield records.join(found, "row", "left", maintain_order="left")
    log.info("%s", tally)
    if unknown:
        log.warning("%s events have a key with no summary or no clusters.", f"{unknown:,}")


def _by_key(
    assigner_of: Callable[[str], _Assigner | None], events: Events, spans: Mapping[str, slice]
) -> tuple[pl.DataFrame, int]:
    """A row for each event, and the number of those whose key has no clusters."""
    clusters, segments = np.full((2, len(events)), _NONE)
    distances, unknown = np.full(len(events), np.nan), 0
    order = events.codes.argsort(kind="stable")
    for own in filter(len, np.split(order, np.flatnonzero(np.diff(events.codes[order])) + 1)):
        if assigner := assigner_of(events.keys[events.codes[own[0]]]):
            values = events.values[own]
            values = np.hstack([values[:, spans[field.name]] for field in assigner.fields])
            clusters[own], segments[own], distances[own] = assigner.assign(values)
        else:
            unknown += len(own)
    return _frame(clusters, segments, distances), unknown
