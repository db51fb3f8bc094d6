"""Assign new events, given in Python or in a file, with nothing but summary messages."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from flink_isca.analysis.frames import features_of
from flink_isca.compiled.layout import Array
from flink_isca.decode.decoder import Decoder
from flink_isca.decode.events import Events
from flink_isca.errors import InputError
from flink_isca.files.ahead import read_ahead
from flink_isca.files.reader import FileInput
from flink_isca.inputs import Tally, settle_file
from flink_isca.model.inputs import as_rows, column_names
from flink_isca.model.summary import Summary
from flink_isca.model.view import Clusters
from flink_isca.settings import Settings

log = logging.getLogger(__name__)

_FOUND = {"row": pl.Int64, "cluster": pl.Int64, "segment": pl.Int64, "distance": pl.Float64}


def assign(summary: Summary, events: Any) -> pl.DataFrame:
    """Each event's nearest `cluster`, that cluster's `segment`, and the `distance` to it.

    `events` is an array, a data frame, a dict or a list of dicts. Other fields are ignored, missing
    values are left out of the distance, and an event with no values gets nulls.
    """
    _refuse_entities(summary)
    if not summary.clusters:
        raise InputError(
            f"The summary has no clusters to assign to: of its {summary.events:,} events, "
            f"{summary.expired_size:,} have expired and {summary.hidden_size:,} are hidden."
        )
    clusters = Clusters.of(summary)
    places, distances = clusters.nearest(_rows(events, summary.features))
    owners = {member: segment.id for segment in summary.segments for member in segment.members}
    segments = pl.Series([owners.get(number) for number in clusters.ids.tolist()], dtype=pl.Int64)
    found = {
        "cluster": clusters.ids[places],
        "segment": segments.gather(places),
        "distance": distances,
    }
    return pl.DataFrame(found).select(pl.when(pl.col("distance").is_not_nan()).then(pl.all()))


def _refuse_entities(summary: Summary) -> None:
    if summary.entity:
        raise InputError(
            f"These are clusters of each {summary.entity}, and not of single events. "
            "`export --entities` gives each one's persona."
        )


def _rows(events: Any, features: list[str]) -> Array:
    if isinstance(events, Mapping):
        events = [events]
    if isinstance(events, list) and all(isinstance(event, Mapping) for event in events):
        values = [[_field(event, name) for name in features] for event in events]
        return as_rows(values or np.empty((0, len(features))), features, by_name=False)
    if names := column_names(events):
        if absent := [name for name in features if name not in names]:
            raise InputError(f"Expected the columns {features}, but {absent} are not there")
        events = events.select(features) if hasattr(events, "select") else events[features]
    return as_rows(events, features, by_name=False)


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
    features = features_of(summaries)
    roles = replace(settings.input, features=tuple(features), time=None, weight=None)
    reading = Settings(input=roles, file=replace(settings.file, time_of_day=None))
    file = FileInput(path, reading.file, roles)
    settle_file(file, reading)
    decoder, tally, done, unknown = Decoder(roles), Tally(), 0, 0
    for columns, origin in read_ahead(file.batches(decoder.fields)):
        tally.add(decoded := decoder.decode(columns, origin))
        rows = done + 1 + decoded.rows
        found = _by_key(summaries, decoded.events, features, rows, roles.key is not None)
        unknown += len(decoded.rows) - len(found)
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
    summaries: Mapping[str, Summary],
    events: Events,
    features: list[str],
    rows: np.ndarray,
    is_keyed: bool,
) -> pl.DataFrame:
    parts = [pl.DataFrame(schema=_FOUND)]
    order = events.codes.argsort(kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(events.codes[order])) + 1):
        if not len(own):
            continue
        key = events.keys[events.codes[own[0]]] if is_keyed else next(iter(summaries))
        if key in summaries and summaries[key].clusters:
            columns = list(map(features.index, summaries[key].features))
            found = assign(summaries[key], events.values[own][:, columns])
            parts.append(found.insert_column(0, pl.Series("row", rows[own])))
    return pl.concat(parts)
