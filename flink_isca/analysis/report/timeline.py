"""Charts of one key over time, with its alerts marked."""

import numpy as np

from flink_isca.analysis.report import plot
from flink_isca.analysis.report.history import MOST_ALERTS, History, Sketch
from flink_isca.analysis.report.personas import PersonaView
from flink_isca.analysis.report.plot import Figure
from flink_isca.model.summary import Alert

# Not the personas' colours, which would suggest a link.
_FEATURE_COLOURS = ("#172036", "#00a3d9", "#c79a00", "#6f7a8c", "#b5446e", "#5aa845", "#7b61ff")


class Timeline:
    def __init__(self, history: History, view: PersonaView | None) -> None:
        self.sketches, self.view = history.sketches, view
        self.alerts = list(history.alerts.values())[-MOST_ALERTS:]
        moments = {each.time for each in self.sketches} | {each.time for each in self.alerts}
        self.is_timed = None not in moments and len(moments) > 1
        self.places = list(map(self._place, self.sketches))
        fields, scale = history.newest.fields, history.newest.scale
        # Numbers keep their columns, while a category gains some.
        numbers = [field.column for field in fields if field.kind == "number"]
        self.numbers = numbers if fields else list(range(len(scale)))
        scales = {tuple(each.scale[at] for at in self.numbers) for each in self.sketches}
        self.has_own_scale = len(scales) > 1

    def shares(self) -> Figure:
        """Segments that are gone by now are grey, and all in one trace."""
        series: dict[int, dict[int, float]] = {}
        for at, sketch in enumerate(self.sketches):
            for segment in sketch.segments:
                share = segment.share if segment.recent_share is None else segment.recent_share
                series.setdefault(segment.id, {})[at] = share
        traces = []
        for persona in self.view.personas if self.view else ():
            own = series.pop(persona.segment.id)
            places = [self.places[at] for at in own]
            traces.append(plot.line(places, list(own.values()), persona.title, persona.colour))
        if series:
            places = [self.places[at] for own in series.values() for at in (*own, max(own))]
            shares = [share for own in series.values() for share in (*own.values(), np.nan)]
            gone = plot.line(places, shares, "earlier segments", "#c9ced8", mode="lines")
            traces.insert(0, gone | {"legendrank": 2000})
        return self._figure(traces, 340, {"tickformat": ".0%", "rangemode": "tozero"})

    def cluster_count(self) -> Figure:
        counts = [len(sketch.clusters) for sketch in self.sketches]
        trace = plot.line(self.places, counts, "clusters", plot.INK, showlegend=False)
        return self._figure([trace], 260, {"rangemode": "tozero"})

    def deviations(self) -> Figure:
        """Over each feature's median, so that all units share an axis. Those that changed most."""
        spreads = np.array([self._spread(sketch)[self.numbers] for sketch in self.sketches])
        usual = np.median(spreads, axis=0)
        ratios = spreads / np.where(usual, usual, np.inf)
        shown = sorted((-np.ptp(ratios, axis=0)).argsort(kind="stable")[: len(_FEATURE_COLOURS)])
        names = [self.sketches[-1].features[at] for at in self.numbers]
        traces = [
            plot.line(self.places, ratios[:, feature], names[feature][:40], colour)
            for feature, colour in zip(shown, _FEATURE_COLOURS, strict=False)
        ]
        return self._figure(traces, 300, {"ticksuffix": "&#215;"})

    def _spread(self, sketch: Sketch) -> np.ndarray:
        """A fixed scale says nothing of the events, so then it is the segments' spread."""
        if self.has_own_scale:
            return np.array(sketch.scale)
        centers = np.array([each.center for each in sketch.segments]).reshape(-1, len(sketch.scale))
        shares = np.array([each.share for each in sketch.segments])
        shares /= shares.sum() or 1
        return np.sqrt(shares @ (centers - shares @ centers) ** 2)

    def _figure(self, traces: list[Figure], height: int, yaxis: Figure) -> Figure:
        places = list(map(self._place, self.alerts))
        marks = {"x": places, "y": [0.97] * len(places), "yaxis": "y2", "showlegend": False}
        marks |= {"mode": "markers", "hoverinfo": "text"}
        marks["hovertext"] = [plot.text(alert.text) for alert in self.alerts]
        marks["marker"] = {"symbol": "triangle-down", "size": 11, "color": plot.RED}
        stem = {"type": "data", "symmetric": False, "width": 0, "thickness": 1}
        stem |= {"array": [0] * len(places), "arrayminus": [1] * len(places)}
        marks["error_y"] = stem | {"color": plot.faded(plot.RED, 0.35 if len(places) < 20 else 0.1)}
        return plot.figure(
            [*traces, marks],
            height,
            showlegend=True,
            xaxis={"type": "date"} if self.is_timed else {"title": {"text": "events"}},
            yaxis=yaxis,
            yaxis2={"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
        )

    def _place(self, moment: Sketch | Alert) -> int:
        """Milliseconds since 1970, or else events."""
        return (
            round(1000 * moment.time.timestamp())
            if self.is_timed and moment.time
            else moment.events
        )
