"""Series, long tables and edges, from any file that the other commands can read."""

import collections
import logging
import re
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from flink_isca.compiled.layout import Array
from flink_isca.declare import Duration
from flink_isca.decode.events import Events
from flink_isca.decode.rejected import Rejected
from flink_isca.decode.settings import InputSettings
from flink_isca.decode.variants import Variants
from flink_isca.errors import InputError
from flink_isca.files.reader import FileInput
from flink_isca.inputs import Tally, checked_sample, decode_file, settle_file
from flink_isca.motifs.network import ends_among
from flink_isca.settings import Settings

log = logging.getLogger(__name__)

_FEWEST_NUMBERED = 3
_UNNAMED = "column_#"


def read_rows(path: Path, settings: Settings) -> tuple[Array, list[Any]]:
    """A series from each record, and its id, or else its number in the file."""
    file = FileInput(path, settings.file, settings.input)
    roles = InputSettings(id=settings.input.id, features=settings.input.features or _numbered(file))
    events, numbers = _decode(file, replace(settings, input=roles))
    if events.values.shape[1] < _FEWEST_NUMBERED:
        raise InputError(
            f"Expected a series in each row, but {file} has under {_FEWEST_NUMBERED} numeric "
            "columns. For a long table, give --time, --value and --window."
        )
    return events.values, (numbers if events.ids is None else np.char.decode(events.ids)).tolist()


def read_long_table(
    path: Path, settings: Settings, entity: str | None, time: str, value: str
) -> pl.DataFrame:
    """The columns `entity`, `time` and `value`."""
    # Nothing ages here, so neither the order nor a time in the future does any harm.
    roles = replace(settings.input, time=time, features=(value,), max_future=Duration("inf"))
    file = FileInput(path, replace(settings.file, order="as_written"), roles)
    if entity is None and "entity" in file.sample(["entity"]).fields:
        entity = "entity"
    events, _ = _decode(file, replace(settings, input=replace(roles, key=entity)))
    entities = pl.Series(events.keys).gather(events.codes)
    return pl.DataFrame({"entity": entities, "time": events.times, "value": events.values[:, 0]})


def read_edge_table(
    path: Path, settings: Settings, source: str | None, target: str | None, weight: str | None
) -> pl.DataFrame:
    """The columns `source`, `target` and `weight`."""
    file = FileInput(path, settings.file, InputSettings())
    sample = checked_sample(file, [name for name in (source, target, weight) if name])
    # An unnamed column beside named ones is a data frame's index.
    fields = sorted(sample.fields, key=lambda name: _pattern(name) == _UNNAMED)
    ends = ends_among(fields, source, target, weight)
    log.info("Edges go from %r to %r.", *ends)
    parts, faults, example = [], 0, None
    for columns, origin in file.batches([*ends, weight] if weight else ends):
        weights = columns.numbers(2) if weight else np.ones(len(columns))
        part = pl.DataFrame(
            {"source": columns.text(0), "target": columns.text(1), "weight": weights}
        )
        has_ends = ((part["source"] != "") & (part["target"] != "")).fill_null(False).to_numpy()
        usable = has_ends & np.isfinite(weights) & (weights >= 0)
        usable[list(columns.unreadable)] = False
        if example is None and not usable.all():
            row = int(usable.argmin())
            lack = "the weight is no number from 0 up" if has_ends[row] else "an end is missing"
            example = Rejected.of(
                b"", origin.locate(row), "format", columns.unreadable.get(row, lack)
            )
        parts.append(part.filter(usable))
        faults += np.count_nonzero(~usable)
    if example:
        log.warning(f"{faults:,} rejected, as in {example.where}: {example.reason}.")
    return pl.concat(parts).with_columns(_without_point("source"), _without_point("target"))


def _without_point(column: str) -> pl.Expr:
    """pandas writes 7 as 7.0 in a column with a gap, and that is still the other column's 7."""
    ids = pl.col(column)
    return pl.when(ids.str.contains(r"^-?\d+\.0$").all()).then(ids.str.head(-2)).otherwise(ids)


def _numbered(file: FileInput) -> tuple[str, ...]:
    """Where most columns are named alike, as `h0` to `h23`, a label beside them is no point."""
    fields = checked_sample(file, ()).fields
    usual, count = collections.Counter(map(_pattern, fields)).most_common(1)[0]
    if count < _FEWEST_NUMBERED or 2 * count <= len(fields) or usual == _UNNAMED:
        return ()
    names = tuple(name for name in fields if _pattern(name) == usual)
    numbers = [int(number) for name in names for number in re.findall(r"\d+", name)]
    if len(numbers) == count and numbers != sorted(numbers):
        if list(names) == sorted(names):  # some tool has put h10 before h2
            names = tuple(name for _, name in sorted(zip(numbers, names, strict=True)))
        else:
            log.warning("Points are read as they stand, not by number. --features reorders them.")
    log.info("Points: the %d columns from %r to %r.", count, names[0], names[-1])
    return names


def _pattern(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def _decode(file: FileInput, settings: Settings) -> tuple[Events, Array]:
    """The usable records, and their numbers from 1."""
    tally, batches, numbers, before = Tally(), [], [], 0
    settings = settle_file(file, settings, numbers_only=True)
    for decoded in decode_file(file, Variants([settings]), tally):
        batches.append(decoded.events)
        numbers.append(1 + before + decoded.rows)
        before += len(decoded.events) + len(decoded.rejected)
    if not tally.accepted:
        raise InputError(f"{file}: {tally}")
    if tally.causes:
        log.warning("%s", tally)
    return Events.join(batches), np.concatenate(numbers)
