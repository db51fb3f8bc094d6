"""The look that all charts share. Figures are plain Plotly JSON, which is quick to build."""

import html
import re
from typing import Any

import numpy as np

Figure = dict[str, Any]

# The style sheet gives each a value for the light page and for the dark one.
COLOURS = tuple(f"var(--c{number})" for number in range(12))
GREY, INK, RED, CARD = "var(--muted)", "var(--ink)", "var(--red)", "var(--card)"
GRID, RULE = "var(--grid)", "var(--rule)"
AXIS = {"gridcolor": GRID, "linecolor": RULE, "zeroline": False, "automargin": True}
_LONGEST_NAME = 26


def figure(traces: list[Figure], height: int, **layout: Any) -> Figure:
    defaults = {
        "height": height,
        "margin": {"l": 10, "r": 10, "t": 14, "b": 10},
        "font": {"family": "Inter, system-ui, sans-serif", "size": 12, "color": INK},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "showlegend": False,
        "dragmode": False,
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": CARD, "font": {"color": INK}, "align": "left"},
    }
    axes = {name: AXIS | layout.get(name, {}) for name in ("xaxis", "yaxis")}
    return {"data": traces, "layout": defaults | layout | axes}


def line(x: Any, y: Any, name: str, colour: str, **more: Any) -> Figure:
    mode = "lines" if len(x) > 30 else "lines+markers"
    style = {"line": {"color": colour, "width": 2}, "marker": {"size": 5, "color": colour}}
    return {"x": x, "y": rounded(y), "name": text(name), "mode": mode, **style, **more}


def hint(title: str, figures: str) -> str:
    """A hover template: a user's text in bold, and under it Plotly's own placeholders."""
    return f"<b>{wrapped(title)}</b><br>{figures}<extra></extra>"


def wrapped(given: str, width: int = 40, lines: int = 5) -> str:
    """Plotly breaks no lines. A feature's name may break where its words meet."""
    if len(given) <= width:
        return text(given)
    parts = [""]
    for word in re.split(r"(?<=[ _=.])(?!\d)|(?<=[a-z])(?=[A-Z])", given):
        if parts[-1] and len(parts[-1] + word.rstrip()) > width:
            parts.append("")
        parts[-1] += word
    parts[lines - 1 :] = ["".join(parts[lines - 1 :])] if len(parts) >= lines else []
    return "<br>".join(text(part.rstrip(), width + 2) for part in parts)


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
    """The page's script puts the colour's value in place, and this makes its alpha."""
    return f"{colour}{round(255 * opacity):02x}"
