"""Assign the events of a file, each by the summary of its key."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import replace

from flink_isca.analysis.assignment import assign
from flink_isca.analysis.frames import alike
from flink_isca.decode.decoder import Decoder
from flink_isca.decode.events import Events
from flink_isca.errors import InputError
from flink_isca.files.ahead import read_ahead
from flink_isca.files.reader import FileInput
from flink_isca.inputs import Tally, settle_file
from flink_isca.model.summary import Summary
from flink_isca.settings import Settings

log = logging.getLogger(__name__)

_FOUND = {"row": pl.Int64, "cluster": pl.Int64, "segment": pl.Int64, "distance": pl.Float64}


def assign_file(
    summaries: Mapping[str, Summary], path: Path, settings: Settings
) -> Iterator[pl.DataFrame]:
    """A row for every record, in order. One that is rejected, or has no summary, has nulls."""
    if settings.input.key is None and len(summaries) > 1:
        raise InputError(
            f"There are summaries of {len(summaries):,} keys. Name a field with --key."
        )
    # A time or a weight moves no event to another cluster, so the file need not have them.
    roles = replace(settings.input, features=tuple(alike(summaries)[1]), time=None, weight=None)
    reading = Settings(input=roles, file=replace(settings.file, time_of_day=None))
    file = FileInput(path, reading.file, roles)
    settle_file(file, reading)
    decoder, tally, done, unknown = Decoder(roles), Tally(), 0, 0
    for cells, origin in read_ahead(file.batches(decoder.fields)):
        tally.add(decoded := decoder.decode(cells, origin))
        found = _by_key(summaries, decoded.events, done + 1 + decoded.rows, roles.key is not None)
        unknown += len(decoded.rows) - len(found)
        named = {"key": roles.key, "id": roles.id}
        records = pl.DataFrame(
            {"row": np.arange(done + 1, (done := done + len(cells)) + 1)}
            | {role: cells.text(cells.fields.index(name)) for role, name in named.items() if name}
        )
        yield records.join(found, "row", "left", maintain_order="left")
    log.info("%s", tally)
    if unknown:
        log.warning("%s events have a key with no summary or no clusters.", f"{unknown:,}")


def _by_key(
    summaries: Mapping[str, Summary], events: Events, rows: np.ndarray, is_keyed: bool
) -> pl.DataFrame:
    parts = [pl.DataFrame(schema=_FOUND)]
    order = events.codes.argsort(kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(events.codes[order])) + 1):
        if not len(own):
            continue
        key = events.keys[events.codes[own[0]]] if is_keyed else next(iter(summaries))
        if key in summaries and summaries[key].clusters:
            found = assign(summaries[key], events.values[own])
            parts.append(found.insert_column(0, pl.Series("row", rows[own])))
    return pl.concat(parts)
