"""A replay's live variant beside each candidate."""

from collections.abc import Iterator
from typing import NamedTuple

from flink_isca.analysis.report import plot, shapes
from flink_isca.analysis.report.episodes import Episode
from flink_isca.analysis.report.personas import PersonaView
from flink_isca.analysis.report.plot import Figure
from flink_isca.replay.result import BEST_FIRST, Comparison, KeyResult, VariantResult

COLOURS = plot.GREY, plot.COLOURS[0]  # of the live variant, and of the candidate
_SERIES = {"error": "Error", "clusters": "Clusters"}


class Column(NamedTuple):
    name: str
    result: KeyResult
    view: PersonaView | None = None
    overview: Figure | None = None
    left_out: float = 0


class Pair(NamedTuple):
    columns: tuple[Column, Column]
    series: dict[str, Figure]


def places(comparison: Comparison) -> dict[str, int]:
    """Each key's place among a variant's. Those that a candidate does most harm come first."""

    def rank(place: int) -> tuple[int, int]:
        verdicts = {variant.keys[place].verdict for variant in comparison.candidates}
        summary = comparison.live.keys[place].summary
        harm = max((BEST_FIRST.index(each) + 1 for each in verdicts - {"same"} if each), default=0)
        return -harm, -(summary.events if summary else 0)

    keys = comparison.live.keys
    return {keys[place].key: place for place in sorted(range(len(keys)), key=rank)}


def episodes(variant: VariantResult) -> list[Episode]:
    """The alerts that it would have raised, the latest first."""
    found: dict[str, Episode] = {}
    for record in variant.alerts or ():
        found[record.id] = Episode.recorded(record, found.get(record.id))
    return list(reversed(found.values()))


def pairs(comparison: Comparison, place: int) -> Iterator[Pair]:
    """For the key at this place among each variant's."""
    live = _column(comparison.live, place, None)
    for candidate in comparison.ranked():
        columns = live, _column(candidate, place, live.view)
        _share_ranges([column.overview for column in columns if column.overview])
        charts = {title: _series(columns, name) for name, title in _SERIES.items()}
        yield Pair(columns, charts if any(column.result.series[1:] for column in columns) else {})


def _column(variant: VariantResult, place: int, frame: PersonaView | None) -> Column:
    result = variant.keys[place]
    if not result.summary or not result.summary.segments:
        return Column(variant.name, result)
    if frame and (frame.summary.features, frame.summary.metric) != (
        result.summary.features,
        result.summary.metric,
    ):
        frame = None
    view = PersonaView(result.summary)
    if frame:
        view.colour_like(frame)
    if not shapes.has_breadth(frame or view):
        return Column(variant.name, result, view)
    return Column(variant.name, result, view, *shapes.overview(view, frame))


def _share_ranges(figures: list[Figure]) -> None:
    for axis in "xy" if figures else "":
        values = [value for each in figures for trace in each["data"] for value in trace[axis]]
        margin = 0.1 * (max(values) - min(values)) or 1
        for each in figures:
            each["layout"][f"{axis}axis"]["range"] = [min(values) - margin, max(values) + margin]


def _series(columns: tuple[Column, Column], name: str) -> Figure:
    traces = [
        plot.line(
            [point.events for point in column.result.series],
            [getattr(point, name) for point in column.result.series],
            column.name,
            colour,
            hovertemplate=plot.hint(column.name, "%{y:,.4~g} after %{x:,} events"),
        )
        for column, colour in zip(columns, COLOURS, strict=True)
    ]
    axes = {"xaxis": {"title": {"text": "events"}}, "yaxis": {"rangemode": "tozero"}}
    return plot.figure(traces, 260, **axes)
