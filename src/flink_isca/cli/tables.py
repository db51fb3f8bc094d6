"""Summaries as tables for a terminal."""

import math
from collections.abc import Mapping, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from flink_isca.model.summary import Summary

_LINES_AROUND_ROWS = 6
_FEWEST_ROWS = 3


def overview(summaries: Mapping[str, Summary], width: int, height: int | None) -> RenderableType:
    """The heaviest clusters of the busiest keys: what fits `height`, or ten for every key."""
    if not summaries:
        return Text("No summaries yet.")
    busiest = sorted(summaries.values(), key=lambda summary: -summary.events)
    rows = 10
    if height is not None:
        busiest = busiest[: max(1, (height - 1) // (_LINES_AROUND_ROWS + _FEWEST_ROWS))]
        rows = max(_FEWEST_ROWS, (height - 1) // len(busiest) - _LINES_AROUND_ROWS)
    busiest.sort(key=lambda summary: summary.key)
    parts = [key_table(summary, width, rows) for summary in busiest]
    if unseen := len(summaries) - len(busiest):
        parts.append(Text(f"{unseen:,} quieter keys are not shown.", style="dim"))
    return Group(*parts)


def key_table(summary: Summary, width: int, rows: int) -> RenderableType:
    features = _features_that_fit(summary, width - 46)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in ("id", "share", "size", "radius", "ldr"):
        table.add_column(name, justify="right", no_wrap=True)
    for feature in features:
        name = plain_text(summary.features[feature])
        table.add_column(name, justify="right", style="cyan", no_wrap=True)
    for cluster in sorted(summary.clusters, key=lambda cluster: -cluster.weight)[:rows]:
        table.add_row(
            str(cluster.id),
            f"{cluster.share:.1%}",
            f"{cluster.size:,}",
            f"{cluster.radius:.2f}",
            f"{cluster.ldr:.2f}",
            *(number(cluster.center[feature]) for feature in features),
        )
    unseen = {
        "lighter clusters": len(summary.clusters) - rows,
        "more features": len(summary.features) - len(features),
    }
    more = " and ".join(f"{count:,} {what}" for what, count in unseen.items() if count > 0)
    footer = Text(f"Not shown: {more}.\n" if more else "", style="dim")
    return Group(_heading(summary), table, footer)


def plain_text(text: str, style: str = "") -> Text:
    """A user's text, in which nothing is markup or a terminal's control code."""
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in text), style)


def number(value: float) -> str:
    """About four significant digits, with no exponent at everyday sizes."""
    if value and 1e-3 <= abs(value) < 1e9:
        return f"{value:,.{max(0, 3 - math.floor(math.log10(max(abs(value), 1))))}f}"
    return f"{value:.3g}"


def _heading(summary: Summary) -> Text:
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
        if width < 0 and fitting:
            break
        fitting.append(feature)
    return fitting
