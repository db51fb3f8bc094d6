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


def radar(view: PersonaView, persona: PersonaCard) -> Figure:
    features = [*view.features, view.features[0]]
    angles = [360 * place / len(view.features) for place in range(len(features))]
    names = [view.summary.features[feature] for feature in features]
    ring = {"type": "scatterpolar", "theta": angles, "mode": "lines"}
    own = {
        "r": rounded(persona.standing[features].clip(-_REACH, _REACH)),
        "mode": "lines+markers",
        "fill": "toself",
        "fillcolor": plot.faded(persona.colour, 0.2),
        "line": {"color": persona.colour},
        "hoverinfo": "text",
        "hoveron": "points",
        "hovertext": [
            plot.text(f"{name}: {number(persona.segment.center[feature])}")
            for name, feature in zip(names, features, strict=True)
        ],
    }
    dotted = {"color": plot.GREY, "dash": "dot", "width": 1.5}
    ticks = {"tickvals": angles[:-1], "ticktext": [plot.text(name, 18) for name in names[:-1]]}
    polar = {
        "bgcolor": "rgba(0,0,0,0)",
        "radialaxis": {"range": [-_REACH - 0.2, _REACH + 0.3], "visible": False},
        "angularaxis": {"rotation": 90, "direction": "clockwise", "ticks": "", **ticks}
        | {"tickfont": {"size": 10}, "gridcolor": "#eceef2", "linecolor": "#d5d9e0"},
    }
    average = ring | {"r": [0] * len(angles), "line": dotted, "hoverinfo": "skip"}
    side = min(30 + 5 * max(map(len, names)), 118)
    margin = {"l": side, "r": side, "t": 28, "b": 28}
    return figure([average, ring | own], 240, polar=polar, margin=margin, dragmode=False)


def parallel(view: PersonaView) -> Figure:
    """Drawn as plain lines, since Plotly's own kind needs WebGL."""
    features, clusters = view.features, view.clusters
    centers = clusters.centers[:, features]
    middles = np.array([persona.segment.center for persona in view.personas])[:, features]
    # A few far clusters would otherwise press all the others to the floor.
    bulk = np.quantile(centers, [0.01, 0.99], 0, weights=clusters.shares, method="inverted_cdf")
    lows, highs = np.vstack([bulk, middles]).min(axis=0), np.vstack([bulk, middles]).max(axis=0)
    spans, places = np.where(highs > lows, highs - lows, 1), list(range(len(features)))
    faint, bold = [], []
    for persona, middle in zip(view.personas, middles, strict=True):
        heights = ((centers[_drawn(view, persona)] - lows) / spans).clip(0, 1).round(3)
        faint.append(
            {
                "x": [*places, None] * len(heights),
                "y": rounded(np.column_stack([heights, np.full(len(heights), np.nan)])),
                "mode": "lines",
                "line": {"color": plot.faded(persona.colour, 0.18), "width": 1},
                "hoverinfo": "skip",
            }
        )
        hints = [plot.text(f"{persona.title}: {number(value)}") for value in middle]
        line = plot.line(places, (middle - lows) / spans, "", persona.colour, hovertext=hints)
        bold.append(line | {"hoverinfo": "text", "line": {"color": persona.colour, "width": 3.5}})
    ends = [
        {"x": place, "y": height, "text": short(value), "showarrow": False}
        for height, values in ((-0.05, lows), (1.05, highs))
        for place, value in enumerate(values)
    ]
    names = [plot.name(view.summary.features[feature]) for feature in features]
    xaxis = {"tickvals": places, "ticktext": names, "gridcolor": "#c9ced8", "side": "top"}
    xaxis |= {"range": [-0.4, len(places) - 0.6], "showline": False}
    yaxis = {"visible": False, "range": [-0.1, 1.1]}
    return figure(faint + bold, 360, annotations=ends, xaxis=xaxis, yaxis=yaxis)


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
                "marker": marker | {"line": {"color": "white", "width": 0.5}},
                "hoverinfo": "text",
                "hovertext": [
                    plot.text(f"{each.id}: {percent(each.share)}, {description(each)}")
                    for each in drawn
                ],
            }
        )
    xaxis, yaxis = (
        _BLANK | {"title": _meaning(frame, each), "showline": True} for each in directions
    )
    left_out = 1 - kept * between / (between + within) if between + within else 0.0
    return figure(traces, 380, xaxis=xaxis, yaxis=yaxis), max(left_out, 0.0)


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
    return {"text": f"{', '.join(words)} →" if strongest else "", "font": {"size": 12}}


def dendrogram(view: PersonaView) -> Figure | None:
    """The top of Ward's tree. A branch has its persona's colour while it lies within one."""
    count = len(view.groups)
    if not 2 <= count <= MOST_CLUSTERS:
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


def radius_histogram(view: PersonaView) -> Figure:
    radii = view.clusters.radii
    edges = np.linspace(0, radii.max() or 1, 25)
    traces = [
        {
            "type": "bar",
            "x": rounded((edges[:-1] + edges[1:]) / 2),
            "y": np.histogram(radii[persona.rows], edges)[0].tolist(),
            "name": plot.text(persona.title),
            "marker": {"color": persona.colour},
        }
        for persona in view.personas
    ]
    titles = {"xaxis": {"title": {"text": "radius"}}, "yaxis": {"title": {"text": "clusters"}}}
    return figure(traces, 260, barmode="stack", bargap=0.08, **titles)


def _drawn(view: PersonaView, persona: PersonaCard) -> Array:
    most = max(MOST_DRAWN * len(persona.rows) // len(view.groups), 1)
    return persona.rows[(-view.clusters.shares[persona.rows]).argsort()[:most]]
