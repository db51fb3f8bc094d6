"""Summaries as tables for a terminal."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from flink_isca.model.summary import Cluster, Segment, Summary
from flink_isca.report.words import counted, description, number

if TYPE_CHECKING:
    from flink_isca.analysis import Choice

_LINES_AROUND_ROWS = 5  # a key's heading, its segments' header, and the footer
_FEWEST_ROWS = 5
_CLUSTERS = 8

Point = TypeVar("Point", Cluster, Segment)


def overview(summaries: Mapping[str, Summary], width: int, height: int | None) -> RenderableType:
    """The busiest keys, as far as they fit `height`. Without one, every key."""
    if not summaries:
        return Text("No summaries yet.")
    busiest = sorted(summaries.values(), key=lambda summary: -summary.events)
    rows = None
    if height is not None:
        busiest = busiest[: max(1, (height - 1) // (_LINES_AROUND_ROWS + _FEWEST_ROWS))]
        rows = max(_FEWEST_ROWS, (height - 1) // len(busiest) - _LINES_AROUND_ROWS)
    busiest.sort(key=lambda summary: summary.key)
    parts = [key_table(summary, width, rows) for summary in busiest]
    if unseen := len(summaries) - len(busiest):
        parts.append(Text(f"{unseen:,} quieter keys are not shown.", style="dim"))
    return Group(*parts)


def key_table(summary: Summary, width: int, rows: int | None) -> RenderableType:
    """Alerts, then segments, then as many of the heaviest clusters as `rows` leaves room for."""
    rows = rows or len(summary.alerts) + len(summary.segments) + _CLUSTERS + 3
    alerts = summary.alerts[-(rows // 2) :]
    segments = _heaviest(summary.segments)[: rows - len(alerts)]
    spare = rows - len(alerts) - len(segments) - 3
    clusters = _heaviest(summary.clusters)[: min(max(spare, 0), _CLUSTERS)]
    parts: list[RenderableType] = [heading(summary)]
    parts += [_line(f"! {alert.text}", "bold red") for alert in alerts]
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
    table = _table("segment", "share", "size")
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
    table = _table("k", "error", "explained", "gain", *["net value"] * has_values, "")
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
    table = _table("cluster", "share", "size", "radius")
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


def _table(*figures: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in figures:
        table.add_column(name, justify="right", no_wrap=True)
    return table


def _heaviest(points: Sequence[Point]) -> list[Point]:
    return sorted(points, key=lambda point: -point.share)


def _health(point: Cluster | Segment) -> Text:
    if not point.health:
        return Text()
    status = point.health.status
    return Text.assemble((status, status), " burst" * (point.health.activity == "bursting"))


def _line(text: str, style: str) -> Text:
    line = plain_text(text, style)
    line.no_wrap, line.overflow = True, "ellipsis"
    return line


def plain_text(text: str, style: str = "") -> Text:
    """A user's text, in which nothing is markup or a terminal's control code."""
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in text), style)


def heading(summary: Summary) -> Text:
    facts = [f"{summary.events:,} events", f"{len(summary.clusters):,} clusters"]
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
