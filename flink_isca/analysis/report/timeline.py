"""Charts of one key over time, with its alerts marked. Every time is in UTC."""

import itertools
from collections.abc import Mapping, Sequence
from datetime import UTC

import numpy as np

from flink_isca.analysis.report import plot, words
from flink_isca.analysis.report.episodes import Episode
from flink_isca.analysis.report.history import History, Life, Stamp
from flink_isca.analysis.report.plot import Figure

_MOST_FEATURES, _FIRST_EVENTS = 6, 2000


class Timeline:
    """`meta` is a trace's persona, by which the page's script picks out one of them."""

    def __init__(
        self, history: History, personas: Mapping[int, Life], alerts: Sequence[Episode]
    ) -> None:
        self._readings, self._names = history.readings(), history.numbers
        self._personas = personas
        times = {each.stamp.time for each in self._readings}
        self._is_timed = None not in times and len(times) > 1
        self._alerts = [alert for alert in alerts if self._place(alert.start) is not None]
        self._places = [self._place(each.stamp) for each in self._readings]
        self._when = "%{x|%Y-%m-%d %H:%M} UTC" if self._is_timed else "event %{x:,}"
        self.has_length = len(set(self._places)) > 1
        self.has_own_scale = len({tuple(each.scales) for each in self._readings}) > 1

    def shares(self) -> Figure | None:
        """A line for each persona, with a gap where it was away."""
        series: dict[int, dict[int, float]] = {}
        for at, reading in enumerate(self._readings):
            for persona, share in reading.shares.items():
                series.setdefault(persona, {})[at] = share
        traces = []
        for life in reversed([*self._personas.values()]):
            own = series.get(life.id, {})
            points = [at for at in range(len(self._places)) if at in own or at - 1 in own]
            places = [self._places[at] for at in points]
            shares = [own.get(at, np.nan) for at in points]
            if not own:  # it came and went between two of the readings that were kept
                places, shares = [self._place(life.last)], [life.peak]
            trace = plot.line(places, shares, life.name, life.colour, meta=life.id)
            trace["hovertemplate"] = plot.hint(life.name, f"%{{y:.3~p}} at {self._when}")
            # A line cannot show a single point, and dots on every point would hide the lines.
            if len(self._places) > 30:
                alone = [4 * (at - 1 not in own and at + 1 not in own) for at in points] or [4]
                trace["mode"] = "lines+markers" if any(alone) else "lines"
                trace["marker"] |= {"size": alone if any(alone) else 0, "opacity": 1}
            if not life.is_present:
                trace["line"] |= {"width": 1.3, "dash": "dot"}
                trace["marker"]["symbol"] = "circle-open"
            traces.append(trace)
        yaxis = {"tickformat": ".3~p", "rangemode": "tozero"}
        return self._figure(traces, 340, yaxis) if traces else None

    def cluster_count(self) -> Figure | None:
        if len(set(counts := [each.clusters for each in self._readings])) < 2:
            return None
        trace = plot.line(self._places, counts, "clusters", plot.INK)
        trace["hovertemplate"] = f"%{{y:,}} clusters at {self._when}<extra></extra>"
        return self._figure([trace], 280, {"range": [0, 1.08 * max(counts)], "tickformat": ",d"})

    def deviations(self) -> tuple[Figure, dict[str, str]] | None:
        """Over each feature's median, so that all units share an axis, and the lines' colours.

        A fixed scale says nothing of the events, so then it is the spread of the segments.
        """
        rows = [each.scales if self.has_own_scale else each.spreads for each in self._readings]
        usual = np.median(spreads := np.array(rows), axis=0)
        ratios = spreads / np.where(usual, usual, np.inf)
        if not (changes := np.ptp(ratios, axis=0)).any():
            return None
        shown = sorted((-changes).argsort(kind="stable")[:_MOST_FEATURES])
        colours = dict(zip(shown, (plot.INK, *plot.COLOURS), strict=False))
        traces = [
            plot.line(self._places, ratios[:, at], self._names[at], colour)
            | {"hovertemplate": plot.hint(self._names[at], f"%{{y:.2f}} times at {self._when}")}
            for at, colour in colours.items()
        ]
        legend = {self._names[at]: colour for at, colour in colours.items()}
        # A key's first few events say little, and would otherwise set the scale.
        events = np.array([each.stamp.events for each in self._readings])
        settled = ratios[events >= min(_FIRST_EVENTS, events[-2])][:, shown]
        margin = 0.06 * np.ptp(settled) or 0.1
        span = plot.rounded([settled.min() - margin, settled.max() + margin])
        return self._figure(traces, 280, {"ticksuffix": "&#215;", "range": span}), legend

    def _figure(self, traces: list[Figure], height: int, yaxis: Figure) -> Figure:
        xaxis: Figure = {"title": {"text": "time in UTC" if self._is_timed else "events so far"}}
        xaxis |= {"type": "date" if self._is_timed else "linear", "tickangle": 0}
        return plot.figure(
            [*traces, *self._marks()],
            height,
            dragmode="zoom",
            xaxis=xaxis,
            yaxis=yaxis | {"fixedrange": True, "domain": [0, 0.92 if self._alerts else 1]},
            yaxis2={"domain": [0.93, 1], "range": [-1, 1], "visible": False, "fixedrange": True},
        )

    def _marks(self) -> list[Figure]:
        """Above the lines: a mark where each alert was raised, and a bar for as long as it held."""
        if not self._alerts:
            return []
        spans, hints = [], []
        for alert in self._alerts:
            end = self._place(alert.end or self._readings[-1].stamp) or self._places[-1]
            spans.append([self._place(alert.start), end, None])
            until = f"to {words.moment(alert.end)}" if alert.end else "and still in force"
            told = plot.wrapped(alert.told(self._personas))
            hints.append(f"{told}<br>From {words.moment(alert.start)}<br>{until}")
        ends = list(itertools.chain.from_iterable(spans))
        bars = {"x": ends, "y": [0] * len(ends), "mode": "lines", "hoverinfo": "skip"}
        bars["line"] = {"color": plot.faded(plot.RED, 0.45), "width": 5}
        marks = {"x": ends[::3], "y": [0] * len(spans), "mode": "markers", "cliponaxis": False}
        marks |= {"hoverinfo": "text", "hovertext": hints}
        marks["marker"] = {"symbol": "triangle-down", "size": 10, "color": plot.RED}
        marks["customdata"] = [
            {"alert": alert.id, "end": end}
            for alert, end in zip(self._alerts, ends[1::3], strict=True)
        ]
        return [bars | {"yaxis": "y2"}, marks | {"yaxis": "y2"}]

    def _place(self, stamp: Stamp) -> str | int | None:
        """Plotly shows a number of milliseconds in the viewer's zone, and text as it stands."""
        if self._is_timed and stamp.time:
            return stamp.time.astimezone(UTC).isoformat(" ", "milliseconds")[:-6]
        return None if self._is_timed else stamp.events
