"""The look that all charts share. Figures are plain Plotly JSON, which is quick to build."""

import html
from typing import Any

import numpy as np

Figure = dict[str, Any]

COLOURS = (
    *("#3366d6", "#e8821e", "#17a398", "#9b59c7", "#d6568c", "#8a6d3b", "#56b4e9", "#7f9c2a"),
    *("#1d3a7a", "#a84a12", "#0b615a", "#5b2f7d", "#86284f", "#c4a35a", "#48708a", "#46571a"),
)
GREY, INK, RED = "#9aa3b2", "#394150", "#cf3434"
AXIS = {"gridcolor": "#eceef2", "linecolor": "#d5d9e0", "zeroline": False, "automargin": True}
_LONGEST_NAME = 26


def figure(traces: list[Figure], height: int, **layout: Any) -> Figure:
    defaults = {
        "height": height,
        "margin": {"l": 10, "r": 10, "t": 14, "b": 10},
        "font": {"family": "Inter, system-ui, sans-serif", "size": 12, "color": INK},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "showlegend": False,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "hovermode": "closest",
        "hoverlabel": {"namelength": -1},
    }
    axes = {name: AXIS | layout.get(name, {}) for name in ("xaxis", "yaxis")}
    return {"data": traces, "layout": defaults | layout | axes}


def line(x: Any, y: Any, name: str, colour: str, **more: Any) -> Figure:
    mode = "lines" if len(x) > 30 else "lines+markers"
    style = {"line": {"color": colour, "width": 2}, "marker": {"size": 5, "color": colour}}
    return {"x": x, "y": rounded(y), "name": text(name), "mode": mode, **style, **more}


def text(given: str, longest: int = 160) -> str:
    """Plotly reads tags and entities in its text, and a user's are neither."""
    clipped = given if len(given) <= longest else f"{given[: longest - 1]}…"
    return html.escape(clipped, quote=False).replace("%{", "%&#123;")


def name(given: str) -> str:
    return text(given, _LONGEST_NAME)


def rounded(values: Any) -> list[float | None]:
    """Four digits are all that a chart can show. NaN is a gap."""
    return [
        float(f"{value:.4g}") if value == value else None
        for value in np.asarray(values, float).ravel().tolist()
    ]


def faded(colour: str, opacity: float) -> str:
    return f"rgba({','.join(map(str, bytes.fromhex(colour[1:])))},{opacity})"
