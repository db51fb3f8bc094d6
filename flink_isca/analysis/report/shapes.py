"""Charts of one summary."""

import numpy as np

from flink_isca.analysis.hierarchy import MOST_CLUSTERS, Hierarchy
from flink_isca.analysis.report import plot
from flink_isca.analysis.report.personas import PersonaCard, PersonaView
from flink_isca.analysis.report.plot import Figure, figure, rounded
from flink_isca.analysis.report.words import description, members, number, percent, short
from flink_isca.compiled.layout import Array
from flink_isca.extras import require

MOST_DRAWN = 400  # clusters in a chart, the heaviest
_LEAVES = 60
_REACH = 2.0  # deviations from a radar's middle ring to its rim
_BLANK = {"showticklabels": False, "showgrid": False}


def profile(view: PersonaView, persona: PersonaCard) -> Figure:
    """A radar needs three features to have a shape. Fewer are bars."""
    names = [view.summary.features[feature] for feature in view.features]
    heights = rounded(persona.standing[view.features].clip(-_REACH, _REACH))
    hints = [
        f"{plot.wrapped(name)}: {number(persona.segment.center[feature])}"
        for name, feature in zip(names, view.features, strict=True)
    ]
    if len(names) < 3:
        places = list(range(len(names)))
        bars = {"type": "bar", "orientation": "h", "x": heights, "y": places, "width": 0.5}
        bars |= {"marker": {"color": persona.colour}, "hoverinfo": "text", "hovertext": hints}
        xaxis: Figure = {"range": [-_REACH - 0.1, _REACH + 0.1], "tickvals": [-_REACH, 0, _REACH]}
        xaxis |= {"ticktext": ["low", "average", "high"], "gridcolor": plot.RULE, "tickangle": 0}
        yaxis = {"tickvals": places, "ticktext": [plot.wrapped(name, 14, 2) for name in names]}
        yaxis |= {"range": [len(names) - 0.5, -0.5], "showgrid": False}
        return figure([bars], 50 + 36 * len(names), xaxis=xaxis, yaxis=yaxis)
    angles = [360 * place / len(names) for place in range(len(names) + 1)]
    own = {
        "type": "scatterpolar",
        "theta": angles,
        "r": [*heights, heights[0]],
        "mode": "lines+markers",
        "fill": "toself",
        "fillcolor": plot.faded(persona.colour, 0.2),
        "line": {"color": persona.colour},
        "hoverinfo": "text",
        "hoveron": "points",
        "hovertext": [*hints, hints[0]],
    }
    ticks = {"tickvals": angles[:-1], "ticktext": [plot.wrapped(name, 14, 3) for name in names]}
    ring = {"range": [-_REACH - 0.2, _REACH + 0.3], "tickvals": [0], "showticklabels": False}
    ring |= {"gridcolor": plot.GREY, "griddash": "dot", "ticks": "", "showline": False}
    polar = {
        "bgcolor": "rgba(0,0,0,0)",
        "radialaxis": ring,
        "angularaxis": {"rotation": 90, "direction": "clockwise", "ticks": "", **ticks}
        | {"tickfont": {"size": 11}, "gridcolor": plot.GRID, "linecolor": plot.RULE},
    }
    side = 14 + 6 * min(max(map(len, names)), 14)
    return figure([own], 250, polar=polar, margin={"l": side, "r": side, "t": 36, "b": 44})


def parallel(view: PersonaView) -> Figure | None:
    """Drawn as plain lines, since Plotly's own kind needs WebGL.

    The axes lie one under another, so that every name has room on a phone too.
    """
    features, clusters, space = view.features, view.clusters, view.clusters.space
    if len(features) < 2 or len(clusters) < 2:
        return None
    middles = np.array([persona.segment.center for persona in view.personas])
    # A few far clusters would otherwise press all the others to one end.
    bulk = np.quantile(
        clusters.centers, [0.01, 0.99], 0, weights=clusters.shares, method="inverted_cdf"
    )
    ends = np.quantile(np.vstack([bulk, middles]), [0, 1], 0)
    lows, highs = space.compressed(ends)

    def along(centers: Array) -> Array:
        parts = (space.compressed(centers) - lows) / np.where(highs > lows, highs - lows, 1)
        return parts[:, features].clip(0, 1).round(3)

    places, faint, bold = list(range(len(features))), [], []
    for persona, middle, own in zip(view.personas, middles, along(middles), strict=True):
        lines = along(clusters.centers[_drawn(view, persona)]).tolist()
        faint.append(
            {
                "x": [part for each in lines for part in (*each, None)],
                "y": [*places, None] * len(lines),
                "mode": "lines",
                "line": {"color": plot.faded(persona.colour, 0.16), "width": 1},
                "hoverinfo": "skip",
                "meta": persona.segment.id,
            }
        )
        line = plot.line(own.tolist(), places, "", persona.colour, meta=persona.segment.id)
        line |= {"text": [number(value) for value in middle[features]]}
        line["hovertemplate"] = plot.hint(persona.title, "%{text}")
        bold.append(line | {"line": {"color": persona.colour, "width": 3}})
    note = {"showarrow": False, "yanchor": "bottom", "yshift": 3, "font": {"size": 11}}
    note["bgcolor"] = plot.faded(plot.CARD, 0.85)
    notes = [
        note | {"x": x, "y": place, "xanchor": side, "text": words}
        for place, feature in enumerate(features)
        for x, side, words in (
            (0, "left", short(ends[0, feature])),
            (0.5, "center", f"<b>{plot.name(view.summary.features[feature])}</b>"),
            (1, "right", short(ends[1, feature])),
        )
    ]
    xaxis = {"visible": False, "range": [-0.02, 1.02]}
    yaxis = {"tickvals": places, "showticklabels": False, "gridcolor": plot.GREY}
    yaxis["range"] = [len(places) - 0.85, -0.4]
    return figure(faint + bold, _height(view), annotations=notes, xaxis=xaxis, yaxis=yaxis)


def overview(view: PersonaView, frame: PersonaView | None = None) -> tuple[Figure, float]:
    """The two main directions, or those of `frame`, and the share of the variation left out."""
    frame = frame or view
    directions, weights = _directions(frame), view.clusters.shares
    points = frame.clusters.locate(view.clusters.centers)
    flat, around = points @ directions.T, points - weights @ points
    own = view.clusters
    kept = (
        weights
        @ ((around @ directions.T) ** 2).sum(axis=1)
        / (weights @ (around**2).sum(axis=1) or 1)
    )
    between, within = weights @ (own.points**2).sum(axis=1), weights @ own.scatters
    traces = []
    for persona in view.personas:
        rows = _drawn(view, persona)
        drawn = [view.summary.clusters[row] for row in rows]
        sizes = 5 + min(30, 400 / len(weights) ** 0.65) * np.sqrt(weights[rows] / weights.max())
        marker = {"color": plot.faded(persona.colour, 0.6), "size": rounded(sizes.round())}
        traces.append(
            {
                "x": rounded(flat[rows, 0]),
                "y": rounded(flat[rows, 1]),
                "mode": "markers",
                "marker": marker | {"line": {"color": plot.CARD, "width": 0.5}},
                "hovertext": [
                    f"Cluster {each.id}, {percent(each.share)}: {plot.wrapped(description(each))}"
                    for each in drawn
                ],
                "hovertemplate": plot.hint(persona.title, "%{hovertext}"),
                "meta": persona.segment.id,
            }
        )
    xaxis, yaxis = (
        _BLANK | {"title": _meaning(frame, each), "showline": True} for each in directions
    )
    left_out = 1 - kept * between / (between + within) if between + within else 0.0
    return figure(traces, _height(frame), xaxis=xaxis, yaxis=yaxis), max(left_out, 0.0)


def _height(view: PersonaView) -> int:
    """Of the parallel coordinates, and of the map beside them."""
    return max(380, 52 * len(view.features))


def has_breadth(view: PersonaView) -> bool:
    """Whether an overview has two directions to show."""
    return len(view.clusters) > 2 and len(view.summary.features) > 1


def _directions(view: PersonaView) -> Array:
    """The first two principal components. With one feature the second is nothing."""
    clusters = view.clusters
    weighed = clusters.points * np.sqrt(clusters.shares)[:, None]
    if len(weighed) < weighed.shape[1]:  # the smaller of two equivalent problems
        found = np.linalg.eigh(weighed @ weighed.T)[1].T[::-1][:2] @ weighed
    else:
        found = np.linalg.eigh(weighed.T @ weighed)[1].T[::-1][:2]
    directions = np.zeros((2, weighed.shape[1]))
    for direction, each in zip(directions, found, strict=False):
        if (length := np.linalg.norm(each)) > 1e-9 * np.linalg.norm(found[0]):
            direction[:] = each / np.copysign(length, each[np.abs(each).argmax()])
    return directions


def _meaning(view: PersonaView, direction: Array) -> Figure:
    strongest = sorted(view.named, key=lambda at: -abs(direction[at]))[:2]
    strongest = [at for at in strongest if abs(direction[at]) > 0.02]
    words = (
        f"{'more' if direction[at] > 0 else 'less'} {plot.name(view.summary.features[at])}"
        for at in strongest
    )
    return {"text": f"{',<br>'.join(words)} →" if strongest else "", "font": {"size": 12}}


def dendrogram(view: PersonaView) -> Figure | None:
    """The top of Ward's tree. A branch has its persona's colour while it lies within one."""
    count = len(view.groups)
    if not 3 <= count <= MOST_CLUSTERS:
        return None
    require("scipy.cluster.hierarchy", "report")
    linkage = Hierarchy(view.summary).linkage
    children, heights = linkage[:, :2].astype(int).tolist(), linkage[:, 2].tolist()
    masses = np.zeros((2 * count - 1, len(view.personas)))
    masses[np.arange(count), view.groups] = view.clusters.shares
    for node, (left, right) in enumerate(children, count):
        masses[node] = masses[left] + masses[right]
    branches: dict[str, list[tuple[float, float]]] = {}
    leaves: list[int] = []

    def colour(node: int, purity: float) -> str:
        is_pure = masses[node].max() >= purity * masses[node].sum()
        return view.personas[masses[node].argmax()].colour if is_pure else plot.GREY

    def draw(node: int) -> tuple[float, float]:
        if node < max(count, 2 * count - _LEAVES):
            leaves.append(node)
            return len(leaves), 0
        left, right = map(draw, children[node - count])
        top = heights[node - count]
        corners = [left, (left[0], top), (right[0], top), right, (np.nan, np.nan)]
        branches.setdefault(colour(node, 0.8), []).extend(corners)
        return (left[0] + right[0]) / 2, top

    draw(2 * count - 2)
    traces = [
        {"x": rounded(x), "y": rounded(y), "mode": "lines", "hoverinfo": "skip"}
        | {"line": {"color": shade, "width": 1.5}}
        for shade, corners in branches.items()
        for x, y in [zip(*corners, strict=True)]
    ]
    tips: Figure = {"x": list(range(1, len(leaves) + 1)), "y": [0] * len(leaves), "mode": "markers"}
    tips["marker"] = {"color": [colour(leaf, 0) for leaf in leaves], "size": 6}
    hints = [f"{percent(masses[leaf].sum())} of {members(view.summary)}" for leaf in leaves]
    traces.append(tips | {"hoverinfo": "text", "hovertext": list(map(plot.text, hints))})
    return figure(traces, 380, xaxis={"visible": False}, yaxis={"title": {"text": "merge height"}})


def radius_histogram(view: PersonaView) -> Figure | None:
    if len(radii := view.clusters.radii) < 10 or not radii.any():
        return None
    edges = np.linspace(0, radii.max(), 25)
    traces = [
        {
            "type": "bar",
            "x": rounded((edges[:-1] + edges[1:]) / 2),
            "y": np.histogram(radii[persona.rows], edges)[0].tolist(),
            "hovertemplate": plot.hint(persona.title, "%{y} clusters"),
            "meta": persona.segment.id,
            "marker": {"color": persona.colour},
        }
        for persona in view.personas
    ]
    titles = {"xaxis": {"title": {"text": "radius"}}, "yaxis": {"title": {"text": "clusters"}}}
    return figure(traces, 380, barmode="stack", bargap=0.08, **titles)


def _drawn(view: PersonaView, persona: PersonaCard) -> Array:
    most = max(MOST_DRAWN * len(persona.rows) // len(view.groups), 1)
    return persona.rows[(-view.clusters.shares[persona.rows]).argsort()[:most]]
