"""Summaries as tables for a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from flink_isca.analysis.report.words import counted, description, number
from flink_isca.model.summary import Alert, Cluster, Segment, Summary

if TYPE_CHECKING:
    from flink_isca.analysis import Choice

_LINES_AROUND_ROWS = 5  # a key's heading, its segments' header, and the footer
_FEWEST_ROWS = 5
_CLUSTERS = 8
_TABLED_KEYS = 20
_BARS = "▁▂▃▄▅▆▇█"

Point = TypeVar("Point", Cluster, Segment)


def overview(summaries: Mapping[str, Summary], width: int, height: int | None) -> RenderableType:
    """The busiest keys, as far as they fit `height`. Without one, the others get a line each."""
    if not summaries:
        return Text("No summaries yet.")
    busiest = sorted(summaries.values(), key=lambda summary: -summary.events)
    count, rows = _TABLED_KEYS, None
    if height is not None:
        count = min(len(busiest), max(1, (height - 1) // (_LINES_AROUND_ROWS + _FEWEST_ROWS)))
        rows = max(_FEWEST_ROWS, (height - 1) // count - _LINES_AROUND_ROWS)
    tabled, others = (
        sorted(part, key=lambda summary: summary.key) for part in (busiest[:count], busiest[count:])
    )
    parts = [_key_table(summary, width, rows) for summary in tabled]
    if others and height is None:
        note = f"{counted(len(others), 'quieter key')}, whose segments `export` lists:"
        parts += [Text(note, "dim"), *map(_key_line, others)]
    elif others:
        parts.append(Text(f"Not shown: {counted(len(others), 'quieter key')}.", "dim"))
    return Group(*parts)


def _key_line(summary: Summary) -> RenderableType:
    return Group(heading(summary), *map(_alert, summary.alerts))


def _key_table(summary: Summary, width: int, rows: int | None) -> RenderableType:
    """Alerts, then segments, then as many of the heaviest clusters as `rows` leaves room for."""
    rows = rows or len(summary.alerts) + len(summary.segments) + _CLUSTERS + 3
    alerts = summary.alerts[-(rows // 2) :]
    segments = _heaviest(summary.segments)[: rows - len(alerts)]
    spare = rows - len(alerts) - len(segments) - 3
    clusters = _heaviest(summary.clusters)[: min(max(spare, 0), _CLUSTERS)]
    parts: list[RenderableType] = [heading(summary)]
    parts += map(_alert, alerts)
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
        table.add_row(*figures, *health, plain_text(description(segment)))
    return table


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
    facts = [counted(summary.events, "event"), counted(len(summary.clusters), "cluster")]
    facts.append(f"rmse {summary.rmse:.2f}")
    if summary.late:
        facts.append(f"{summary.late:,} late")
    if summary.degraded:
        facts.append("degraded")
    when = f" at {summary.time:%Y-%m-%d %H:%M:%S}" if summary.time else ""
    facts.append(f"#{summary.seq} ({summary.reason}){when}")
    return Text.assemble(plain_text(summary.key, "bold"), "  ", plain_text(", ".join(facts)))


def _features_that_fit(summary: Summary, width: int) -> Sequence[int]:
    fitting = []
    for feature, name in enumerate(summary.features):
        width -= max(len(name), 7) + 2
        if width < 0:
            break
        fitting.append(feature)
    return fitting
