"""Anchors from a table that an analyst has edited."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import asdict

from flink_isca.analysis.frames import FEATURE_PREFIX, is_own, unguarded
from flink_isca.declare import validate
from flink_isca.decode.columns import ABSENT, Columns
from flink_isca.decode.settings import InputSettings
from flink_isca.errors import InputError, SettingsError
from flink_isca.files.reader import FileInput
from flink_isca.files.settings import FileSettings
from flink_isca.files.source import folded
from flink_isca.model.settings import Anchor


def read_anchors(
    file: str | Path, features: Sequence[str] = (), settings: FileSettings | None = None
) -> list[Anchor]:
    """An anchor for each row of an exported table, from its `name`, its features and `radius`.

    Without `features`, they are the columns with numbers that the export does not use itself.
    """
    table = FileInput(Path(file), settings or FileSettings(), InputSettings())
    sample = table.sample(["name", "radius"])
    if not len(sample) or "name" not in sample.fields:
        raise InputError(f"Expected a column 'name' with at least one row in {table}")
    headings = _feature_columns(sample, features, table)
    radius = "radius" if "radius" in sample.fields else None
    anchors: dict[str, Anchor] = {}
    for columns, origin in table.batches(["name", *headings.values(), *filter(None, [radius])]):
        names = columns.text(0)
        for row in range(len(columns)):
            try:
                if fault := columns.unreadable.get(row):
                    raise InputError(fault)
                anchor = _anchor(unguarded(names[row] or ""), columns, row, list(headings))
                if anchors.setdefault(anchor.name, anchor) is not anchor:
                    raise InputError(f"an earlier row is also named {anchor.name!r}. Rename one.")
            except (InputError, SettingsError) as error:
                *_, (unit, place) = origin.locate(row).items()
                raise InputError(f"{table}, {unit} {place}: {error}") from None
    return list(anchors.values())


def _feature_columns(sample: Columns, features: Sequence[str], table: FileInput) -> dict[str, str]:
    """The column that holds each feature."""
    others = {
        unguarded(column).removeprefix(FEATURE_PREFIX): (field, column)
        for field, column in enumerate(sample.fields)
        if not is_own(column)
    }
    if not features:
        features = [name for name, (field, _) in others.items() if _has_digits(sample, field)]
    else:
        features = [part for name in features for part in _parts(name, others)]
    spelled = {folded(name): found for name, found in others.items()}
    if absent := [name for name in features if folded(name) not in spelled] or not features:
        wanted = f"the columns {absent}" if features else "a column of numbers for each feature"
        raise InputError(f"Expected {wanted} in {table}. It has {list(sample.fields)}")
    return {name: (others.get(name) or spelled[folded(name)])[1] for name in features}


def _parts(feature: str, columns: Collection[str]) -> list[str]:
    """A category has a column for each value, and an array for each item."""
    is_part = re.compile(rf"{re.escape(feature)}(=.*|\.\d+)", re.DOTALL).fullmatch
    return [feature] if feature in columns else [*filter(is_part, columns)] or [feature]


def _has_digits(sample: Columns, field: int) -> bool:
    """Whether the column is meant for numbers, unlike one of notes."""
    is_number = ~np.isnan(sample.numbers(field))
    return bool(is_number.any() or sample.text(field).str.contains(r"^\W{0,2}\d[\d\W]*$").any())


def _anchor(name: str, columns: Columns, row: int, features: list[str]) -> Anchor:
    if not name:
        raise InputError("the point has no name. Name it, or delete the row.")
    values = list(_numbers(columns, row))
    center = dict(zip(features, values, strict=False))
    if empty := [feature for feature, value in center.items() if value is None]:
        raise InputError(f"{name!r} has no value for {empty}. An anchor needs every feature.")
    # A cluster of one event has a radius of 0, which here means the default.
    radius = values[-1] if len(values) > len(features) else None
    return validate(Anchor, {"name": name, "center": center, "radius": radius or None})


def _numbers(columns: Columns, row: int) -> Iterator[float | None]:
    for field, column in list(enumerate(columns.fields))[1:]:
        if columns.kinds[row, field] == ABSENT:
            yield None
        elif np.isfinite(value := columns.plain_numbers[row, field]):
            yield float(value)
        else:
            raise InputError(f"expected a number in {column!r}, got {columns.text(field)[row]!r}")


def anchors_toml(anchors: Sequence[Anchor]) -> str:
    """Tables that can be added to the end of any settings file."""
    import tomli_w

    # Written whole, short anchors would come as one array under a second `[model]`.
    tables = []
    for anchor in anchors:
        values = {name: value for name, value in asdict(anchor).items() if value is not None}
        by_name = values.pop("center") if isinstance(anchor.center, dict) else None
        tables.append(f"\n[[model.anchors]]\n{tomli_w.dumps(values)}")
        if by_name:
            tables.append(tomli_w.dumps({"model": {"anchors": {"center": by_name}}}))
    return "".join(tables)
