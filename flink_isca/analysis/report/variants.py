"""A replay's live variant and one candidate, for one key."""

from collections.abc import Iterator
from typing import NamedTuple

from flink_isca.analysis.report import plot, shapes
from flink_isca.analysis.report.personas import PersonaView
from flink_isca.analysis.report.plot import Figure
from flink_isca.replay.result import Comparison, KeyResult, VariantResult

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


def pairs(comparison: Comparison, place: int) -> Iterator[Pair]:
    """For the key at this place among each variant's."""
    live = _column(comparison.live, place, None)
    for candidate in comparison.candidates:
        columns = live, _column(candidate, place, live.view)
        _share_ranges([column.overview for column in columns if column.overview])
        charts = {title: _series(columns, name) for name, title in _SERIES.items()}
        yield Pair(columns, charts if any(column.result.series for column in columns) else {})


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
        )
        for column, colour in zip(columns, (plot.GREY, plot.COLOURS[0]), strict=True)
    ]
    axes = {"xaxis": {"title": {"text": "events"}}, "yaxis": {"rangemode": "tozero"}}
    return plot.figure(traces, 260, showlegend=True, **axes)
