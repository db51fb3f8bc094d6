"""Summaries as a table: a data frame, a CSV file or a workbook."""

import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import polars as pl

from flink_isca.errors import InputError
from flink_isca.extras import require
from flink_isca.files.source import folded
from flink_isca.model.event_model import value_name
from flink_isca.model.summary import Cluster, Segment, Summary

Level = Literal["segments", "clusters"]
Point = TypeVar("Point", bound=Segment | Cluster)
Summaries = Summary | Iterable[Summary] | Mapping[Any, Summary]

OWN_COLUMNS: dict[str, Any] = {
    "name": pl.String,
    "share": pl.Float64,
    "radius": pl.Float64,
    "size": pl.Int64,
    "weight": pl.Float64,
    "status": pl.String,
    "key": pl.String,
    "segment": pl.Int64,
    "cluster": pl.Int64,
    "label": pl.String,
    "exemplars": pl.String,
    "status_reason": pl.String,
}
FEATURE_PREFIX, DESCRIBE_PREFIX = "feature:", "describe:"
# A spreadsheet would run this as a formula, unless an apostrophe goes before it.
_FORMULA = r"^('*\s*[=+\-@]|'*[\t\r])"
_LONGEST_CELL = 32_767


def to_frame(summaries: Summaries, level: Level = "segments") -> pl.DataFrame:
    """A row for each segment or each cluster: its name, its centre, and the rest."""
    if level not in ("segments", "clusters"):
        raise InputError(f"Expected the level 'segments' or 'clusters', got {level!r}")
    own, centers = [], []
    names = features_of(every := listed(summaries))
    for summary in every:
        headings = list(map(column_for, summary.features))
        # A category's value that only other keys have had.
        values = tuple(value_name(f.name, "") for f in summary.fields if f.kind == "category")
        unseen = {column_for(name): 0.0 for name in names if name.startswith(values)}
        for facts, center in _rows(summary, level, len(every) > 1):
            own.append(facts)
            centers.append(unseen | dict(zip(headings, center, strict=True)))
    facts_table = pl.DataFrame(own, OWN_COLUMNS, orient="row")
    features = pl.DataFrame(centers, dict.fromkeys(map(column_for, names), pl.Float64))
    frame = facts_table.select("name").hstack(features).hstack(facts_table.drop("name"))
    if level == "clusters":
        return frame
    described = [
        _described(each) for summary in every for each in _heaviest_first(summary.segments)
    ]
    more = pl.DataFrame(described, infer_schema_length=None).get_columns() if any(described) else []
    return frame.drop("cluster").hstack(more)


def entity_table(entities: pl.DataFrame, summaries: Summaries) -> pl.DataFrame:
    """From `Consumer.entity_frame`: the entities of these keys, each with its persona."""
    every = listed(summaries)
    named = [
        (own.key, each.id, each.name or None, each.label) for own in every for each in own.segments
    ]
    names = pl.DataFrame(
        named, {n: OWN_COLUMNS[n] for n in ("key", "segment", "name", "label")}, orient="row"
    )
    return (
        entities.drop("label")
        .filter(pl.col("key").is_in([own.key for own in every]))
        .join(names, ["key", "segment"], "left", maintain_order="left")
        .select("entity", "key", "segment", "name", "label", pl.exclude("entity", *names.columns))
        .with_columns(pl.col("time").dt.to_string("%FT%TZ"))
    )


def listed(summaries: Summaries) -> list[Summary]:
    if isinstance(summaries, Summary):
        return [summaries]
    return list(summaries.values() if isinstance(summaries, Mapping) else summaries)


def features_of(summaries: Summaries) -> list[str]:
    """Those that any of them has. An output that has outlived a change has keys of both kinds."""
    return list(dict.fromkeys(name for summary in listed(summaries) for name in summary.features))


def is_own(column: str) -> bool:
    """Whether an exported table has this column for anything but a feature."""
    return folded(column) in map(folded, OWN_COLUMNS) or column.startswith(DESCRIBE_PREFIX)


def column_for(feature: str) -> str:
    """A feature keeps its name, unless the table needs that name itself."""
    is_taken = is_own(feature) or feature.startswith(FEATURE_PREFIX)
    return FEATURE_PREFIX + feature if is_taken else feature


def _heaviest_first(points: Sequence[Point]) -> list[Point]:
    return sorted(points, key=lambda point: -point.share)


def _described(segment: Segment) -> dict[str, str | float]:
    """Each described field in words and, where it is a number, as one too."""
    columns: dict[str, str | float] = {}
    for name, description in segment.describe.items():
        columns[DESCRIBE_PREFIX + name] = description.text
        if description.mean is not None:
            columns[f"{DESCRIBE_PREFIX}{name}:mean"] = description.mean
    return columns


def _rows(summary: Summary, level: Level, name_key: bool) -> Iterable[tuple[tuple, list[float]]]:
    weights = {cluster.id: cluster.weight for cluster in summary.clusters}
    owners = {member: segment.id for segment in summary.segments for member in segment.members}
    points: list[Segment | Cluster] = getattr(summary, level)
    ids: tuple[int | None, int | None]
    for point in _heaviest_first(points):
        if isinstance(point, Segment):
            weight, ids = sum(weights[member] for member in point.members), (point.id, None)
        else:
            weight, ids = point.weight, (owners.get(point.id), point.id)
        name = point.anchor or getattr(point, "name", "") or f"{level[:-1]} {point.id}"
        if name_key and not point.anchor:
            name = f"{summary.key} {name}"
        status, reason = (
            (point.health.status, point.health.reason) if point.health else (None, None)
        )
        figures = point.share, point.radius, point.size, weight, status
        yield (
            (name, *figures, summary.key, *ids, point.label, ", ".join(point.exemplars), reason),
            point.center,
        )


def export(summaries: Summaries, file: str | Path, level: Level = "segments") -> None:
    """Write `to_frame` to a .csv or .xlsx file, which `read_anchors` can read back."""
    write_table(to_frame(summaries, level), Path(file), level)


def write_table(frame: pl.DataFrame, file: Path, title: str) -> None:
    if file.suffix.lower() == ".xlsx":
        file.write_bytes(_workbook(frame, title))
    elif file.suffix.lower() == ".csv":
        file.write_bytes(to_csv(frame).encode("utf-8-sig"))  # Excel needs the mark to see UTF-8
    else:
        raise InputError(f"Expected a file name that ends in .csv or .xlsx, got {file}")


def to_csv(frame: pl.DataFrame, header: bool = True) -> str:
    safe = frame.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1"))
    return safe.rename(guarded).write_csv(include_header=header)


def guarded(text: str) -> str:
    return re.sub(_FORMULA, r"'\1", text)


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and re.match(_FORMULA, text) else text


def _workbook(frame: pl.DataFrame, title: str) -> bytes:
    if len(frame) >= 1 << 20:
        raise InputError(
            f"A worksheet holds a million rows, got {len(frame):,}. Write a .csv file."
        )
    content = io.BytesIO()
    with require("xlsxwriter", "analysis").Workbook(content, {"in_memory": True}) as book:
        sheet, bold = book.add_worksheet(title), book.add_format({"bold": True, "bottom": 1})
        as_text, percent = (book.add_format({"num_format": code}) for code in ("@", "0.0%"))
        for place, column in enumerate(frame):
            is_text = column.dtype == pl.String
            texts = [column.name, *column.drop_nulls()] if is_text else [column.name]
            style = as_text if is_text else percent if column.name == "share" else None
            sheet.set_column(place, place, min(max(12, *map(len, texts)) + 2, 60), style)
            sheet.write_string(0, place, column.name, bold)
            for row, value in enumerate(column, 1):
                if is_text and value:
                    sheet.write_string(row, place, value[:_LONGEST_CELL])
                elif not is_text and value is not None:
                    sheet.write_number(row, place, value)
        sheet.freeze_panes(1, 1)
    return content.getvalue()
