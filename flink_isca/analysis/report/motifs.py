"""The page for motifs: a card for each, with its shape or a real subgraph."""

import itertools

import numpy as np

from flink_isca.analysis.report import plot
from flink_isca.analysis.report.page import plain_page
from flink_isca.motifs import GraphMotif, GraphMotifs, SeriesMotif, SeriesMotifs

_HEIGHT = 220
_MOST_NODES = 25  # that are drawn of a star
_MOST_NAMED = 9  # nodes; any more have their names only on hover


def motifs_page(found: SeriesMotifs | GraphMotifs, title: str) -> str:
    colours = itertools.cycle(plot.COLOURS)
    if isinstance(found, SeriesMotifs):
        shapes = [(motif, _shape(motif, next(colours))) for motif in found.motifs]
        return plain_page(title, "series_motifs.html", cards=shapes)
    kinds = {
        kind: [(motif, _subgraph(motif, colour)) for motif in motifs]
        for (kind, motifs), colour in zip(
            itertools.groupby(found.motifs, lambda motif: motif.kind), colours, strict=False
        )
    }
    return plain_page(title, "graph_motifs.html", kinds=kinds)


def _shape(motif: SeriesMotif, colour: str) -> plot.Figure:
    points = list(range(len(motif.shape)))
    faint = plot.faded(plot.GREY, 0.55)
    lines = [plot.line(points, real.values, str(real), faint) for real in motif.exemplars]
    lines.append(plot.line(points, motif.shape, f"motif {motif.id}", colour))
    return plot.figure([line | {"mode": "lines"} for line in lines], _HEIGHT)


def _subgraph(motif: GraphMotif, colour: str) -> plot.Figure:
    example = motif.examples[0]
    nodes = example.nodes[:_MOST_NODES]
    places = dict(zip(nodes, _layout(motif.kind, len(nodes)).tolist(), strict=True))
    arrow = {"axref": "x", "ayref": "y", "text": "", "standoff": 8, "startstandoff": 8}
    arrow |= {"arrowhead": 2, "arrowwidth": 1.3, "arrowcolor": plot.GREY}
    arrows = [
        dict(zip(("ax", "ay", "x", "y"), places[source] + places[target], strict=True)) | arrow
        for source, target in example.edges
        if source in places and target in places
    ]
    x, y = map(list, zip(*places.values(), strict=True))
    dots = {
        "x": x,
        "y": y,
        "mode": "markers+text" if len(nodes) <= _MOST_NAMED else "markers",
        "text": [plot.name(str(node)) for node in nodes],
        "textposition": ["bottom center" if height < 0 else "top center" for height in y],
        "textfont": {"size": 11},
        "hoverinfo": "text",
        "cliponaxis": False,
        "marker": {"size": 13, "color": colour},
    }
    axes = {
        "xaxis": {"visible": False, "range": [-1.8, 1.8], "fixedrange": True},
        "yaxis": {"visible": False, "range": [-1.3, 1.3], "fixedrange": True},
    }
    return plot.figure([dots], _HEIGHT, annotations=arrows, **axes)


def _layout(kind: str, count: int) -> np.ndarray:
    """A chain zigzags, so that its names have room. All else lies on a circle, round any hub."""
    if kind == "chain":
        return np.column_stack([np.linspace(-1.2, 1.2, count), np.resize([0.4, -0.4], count)])
    has_hub = kind not in ("ring", "triangle")
    angles = np.linspace(0, 2 * np.pi, count - has_hub, endpoint=False)
    return np.vstack(
        [np.zeros((int(has_hub), 2)), np.column_stack([np.sin(angles), np.cos(angles)])]
    )
