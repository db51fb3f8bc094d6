"""Summaries as tables for a terminal."""

import bisect
import heapq
import itertools
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, TypeVar

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from flink_isca.analysis.report.words import counted, description, joined, number
from flink_isca.model.summary import Alert, Cluster, Segment, Summary

if TYPE_CHECKING:
    from flink_isca.analysis import Choice

_LINES_AROUND_ROWS = 5  # a key's heading, its segments' header, and the footer
_FEWEST_ROWS = 5
_CLUSTERS = 8
TABLED_KEYS, _LISTED_KEYS = 20, 1000
_BARS = "▁▂▃▄▅▆▇█"

Point = TypeVar("Point", Cluster, Segment)


def overview(summaries: Mapping[str, Summary], width: int, height: int | None) -> RenderableType:
    return Busiest(summaries.values()).overview(width, height)


class Busiest:
    """As many of the keys with most events as can be shown. The others are only counted."""

    def __init__(self, summaries: Iterable[Summary]) -> None:
        numbers = itertools.count()
        passing = (summary for summary, _ in zip(summaries, numbers, strict=False))
        self._kept = heapq.nlargest(_LISTED_KEYS, passing, attrgetter("events"))
        self._keys = next(numbers)

    def overview(self, width: int, height: int | None) -> RenderableType:
        """As far as they fit `height`. Without one, those that get no table get a line each."""
        if not (busiest := self._kept):
            return Text("No summaries yet.")
        count, rows = TABLED_KEYS, None
        if height is not None:
            count = min(len(busiest), max(1, (height - 1) // (_LINES_AROUND_ROWS + _FEWEST_ROWS)))
            rows = max(_FEWEST_ROWS, (height - 1) // count - _LINES_AROUND_ROWS)
        tabled = sorted(busiest[:count], key=attrgetter("key"))
        listed = sorted(busiest[count:], key=attrgetter("key")) if height is None else []
        parts = [_key_table(summary, width, rows) for summary in tabled]
        if listed:
            note = f"{counted(len(listed), 'quieter key')}, whose segments `export` lists:"
            parts += [Text(note, "dim"), *map(_key_line, listed)]
        if unseen := self._keys - len(tabled) - len(listed):
            parts.append(Text(f"Not shown: {counted(unseen, 'quieter key')}.", "dim"))
        return Group(*parts)


def _key_line(summary: Summary) -> RenderableType:
    return Group(heading(summary), *map(_alert, summary.alerts))


def _key_table(summary: Summary, width: int, rows: int | None) -> RenderableType:
    """Alerts, then segments, then as many of the heaviest clusters as `rows` leaves room for."""
    changes, segments = _changes(summary), _heaviest(summary.segments)
    heights = list(itertools.accumulate((1 + len(_notes(each)) for each in segments), initial=0))
    rows = rows or len(summary.alerts) + len(changes) + heights[-1] + _CLUSTERS + 3
    alerts = summary.alerts[-(rows // 2) :]
    spare = rows - len(alerts) - len(changes)
    segments = segments[: max(bisect.bisect(heights, spare) - 1, 1)]
    spare -= heights[len(segments)] + 3
    clusters = _heaviest(summary.clusters)[: min(max(spare, 0), _CLUSTERS)]
    parts: list[RenderableType] = [heading(summary)]
    parts += [*map(_alert, alerts), *changes]
    parts.append(segment_table(segments))
    if clusters:
        parts += ["", _cluster_table(summary, clusters, width)]
    unseen = {
        "older alert": len(summary.alerts) - len(alerts),
        "lighter segment": len(summary.segments) - len(segments),
        "lighter cluster" if clusters else "cluster": len(summary.clusters) - len(clusters),
    }
    more = ", ".join(counted(count, what) for what, count in unseen.items() if count)
    return Group(*parts, Text(f"Not shown: {more}.\n" if more else "", style="dim"))


def segment_table(segments: Sequence[Segment]) -> Table:
    table = table_of("segment", "share", "size")
    if any(segment.health for segment in segments):
        table.add_column("health", no_wrap=True)
    table.add_column("persona")
    for segment in _heaviest(segments):
        health = [_health(segment)] if segment.health else []
        figures = str(segment.id), f"{segment.share:.1%}", f"{segment.size:,}"
        lines = [_persona(segment), *(plain_text(f"  {note}", "dim") for note in _notes(segment))]
        table.add_row(*figures, *health, Text("\n").join(lines))
    return table


def _persona(segment: Segment) -> Text:
    """The label, with the name in bold: inside it if it is there, and else before it."""
    parts = [part for part in segment.name.split(", ") if part]
    line = plain_text(segment.label if parts else description(segment))
    if not set(parts) <= {part.split(" (")[0] for part in segment.label.split(", ")}:
        return Text.assemble(plain_text(segment.name, "bold"), ": ", line)
    line.highlight_words(parts, "bold")
    return line


def _notes(segment: Segment) -> list[str]:
    """What its events had in the described fields, and why it is not green."""
    notes = [each.text for each in segment.describe.values()]
    if segment.health and segment.health.reason:
        notes.append(f"{segment.health.status}: {segment.health.reason}")
    return notes


def _changes(summary: Summary) -> list[Text]:
    """One line, or none. In a key's first message every segment is new, which is no news."""

    def listed(ids: Iterable[int]) -> str:
        return joined([str(number) for number in ids])

    said = [
        f"{listed(change.ids)} {change.type} into {listed(change.into)}"
        if change.into
        else f"{listed(change.ids)} {'returned' if change.returned else change.type}"
        for change in summary.segment_changes
    ]
    line = Text(f"Segments since the last message: {'; '.join(said)}.", "dim")
    line.no_wrap, line.overflow = True, "ellipsis"
    return [line] if said and summary.seq > 1 else []


def choice_table(choice: "Choice") -> Table:
    has_values = choice.steps[0].net_value is not None
    table = table_of("k", "error", "explained", "gain", *["net value"] * has_values, "")
    for step in choice.steps:
        cells = [str(step.k), number(step.error), f"{step.explained:.1%}"]
        cells.append(f"{step.marginal_gain:+.1%}" if step.k > 1 else "")
        if step.net_value is not None:
            cells.append(number(step.net_value))
        is_chosen = step.k == choice.k
        table.add_row(*cells, "chosen" * is_chosen, style="bold" if is_chosen else None)
    return table


def _cluster_table(summary: Summary, clusters: Sequence[Cluster], width: int) -> Table:
    """With the centres' features that fit beside the labels."""
    labels = [plain_text(description(cluster)) for cluster in clusters]
    for cluster, label in zip(clusters, labels, strict=True):
        if cluster.health and cluster.health.reason:
            label.append(plain_text(f": {cluster.health.reason}", "dim"))
    features = _features_that_fit(summary, width - 46 - max(map(len, labels)))
    table = table_of("cluster", "share", "size", "radius")
    table.add_column("health", no_wrap=True)
    table.add_column("label")
    for feature in features:
        name = plain_text(summary.features[feature])
        table.add_column(name, justify="right", style="cyan", no_wrap=True)
    for cluster, label in zip(clusters, labels, strict=True):
        table.add_row(
            str(cluster.id),
            f"{cluster.share:.1%}",
            f"{cluster.size:,}",
            f"{cluster.radius:.2f}",
            _health(cluster),
            label,
            *(number(cluster.center[feature]) for feature in features),
        )
    return table


def table_of(*figures: str) -> Table:
    """A table that begins with these columns of figures."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in figures:
        table.add_column(name, justify="right", no_wrap=True)
    return table


def unwrapped(table: Table) -> str:
    """Its text in columns, with no colour and no regard to the width. That is 50 times as quick."""
    columns = []
    for column in table.columns:
        cells = [str(column.header), *map(str, column.cells)]
        pad = str.rjust if column.justify == "right" else str.ljust
        width = 0 if column is table.columns[-1] else max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    indent = "\n" + " " * sum(len(cells[0]) + 2 for cells in columns[:-1])
    return "\n".join(
        "  ".join(row).replace("\n", indent).rstrip() for row in zip(*columns, strict=True)
    )


def sparkline(heights: Iterable[float]) -> str:
    """A bar for each height, from 0 to 1."""
    return "".join(_BARS[round(min(height, 1) * (len(_BARS) - 1))] for height in heights)


def _heaviest(points: Sequence[Point]) -> list[Point]:
    return sorted(points, key=lambda point: -point.share)


def _health(point: Cluster | Segment) -> Text:
    if not point.health:
        return Text()
    status = point.health.status
    return Text.assemble((status, status), " burst" * (point.health.activity == "bursting"))


def _alert(alert: Alert) -> Text:
    line = plain_text(f"! {alert.text}", "bold red")
    line.no_wrap, line.overflow = True, "ellipsis"
    return line


def plain_text(text: str, style: str = "") -> Text:
    """A user's text, in which nothing is markup or a terminal's control code."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return Text(text, style)


def heading(summary: Summary) -> Text:
    facts = [counted(summary.events, "event")]
    if summary.entity:
        facts.append(f"{summary.entities:,} entities by {summary.entity}")
    facts += [counted(len(summary.clusters), "cluster"), f"rmse {summary.rmse:.2f}"]
    if summary.late:
        facts.append(f"{summary.late:,} late")
    if summary.degraded:
        facts.append("degraded")
    when = f" at {summary.time:%Y-%m-%d %H:%M:%S}" if summary.time else ""
    facts.append(f"#{summary.seq} ({summary.reason}){when}")
    return Text.assemble(plain_text(summary.key, "bold"), "  ", plain_text(", ".join(facts)))


def _features_that_fit(summary: Summary, width: int) -> Sequence[int]:
    """Of the numbers and flags. A category's values and an array's items would say nothing."""
    wide = (field for field in summary.fields if field.kind in ("category", "array"))
    fitting, left_out = [], {column for field in wide for column in field.columns}
    for feature, name in enumerate(summary.features):
        if feature in left_out:
            continue
        width -= max(len(name), 7) + 2
        if width < 0:
            break
        fitting.append(feature)
    return fitting
