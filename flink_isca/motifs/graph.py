"""The typical small subgraphs of a graph."""

import logging
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
import polars as pl

from flink_isca.compiled.layout import Array
from flink_isca.errors import InputError
from flink_isca.model.summary import EXEMPLARS
from flink_isca.motifs.arguments import MOST_MOTIFS, check_range, seeded
from flink_isca.motifs.embedding import embed
from flink_isca.motifs.family import Family, apportion
from flink_isca.motifs.network import Network, read_edges
from flink_isca.motifs.subgraphs import Kind, edges_of, sample

log = logging.getLogger(__name__)

_SPOKES = {"fan-in": "←", "fan-out": "→", "star": "—"}
_NAMED = 3  # of a hub's spokes, in a line of text


class Subgraph(msgspec.Struct):
    """A ring's or a chain's nodes are in order, and a star's hub comes first."""

    kind: Kind
    nodes: list[Any]
    edges: list[tuple[Any, Any]]

    def __str__(self) -> str:
        first, *others = names = [str(node) for node in self.nodes]
        if self.kind not in _SPOKES:
            is_one_way = self.kind != "triangle" and set(pairwise(self.nodes)) <= set(self.edges)
            link = " → " if is_one_way else " — "
            return link.join(names if self.kind == "chain" else [*names, first])
        more = f" and {len(others) - _NAMED:,} more" if len(others) > _NAMED else ""
        return f"{first} {_SPOKES[self.kind]} {', '.join(others[:_NAMED])}{more}"


class GraphMotif(msgspec.Struct):
    """`size` sampled subgraphs of one kind. The last four figures are means over them."""

    id: int
    kind: Kind
    size: int
    weight: float
    examples: list[Subgraph]
    variance: float  # of the nodes' vectors
    diameter: float  # the greatest distance between those
    nodes: float
    strength: float  # the weight of the lightest edge


@dataclass(frozen=True, eq=False)
class GraphMotifs:
    """The motifs by kind, and every sampled subgraph with its motif, the most typical first."""

    motifs: list[GraphMotif]
    subgraphs: list[list[Any]] = field(repr=False)
    labels: Array = field(repr=False)
    nodes: list[Any] = field(repr=False)
    vectors: Array = field(repr=False)  # a row for each of `nodes`

    @property
    def weights(self) -> Array:
        return np.array([motif.weight for motif in self.motifs])

    def to_frame(self) -> pl.DataFrame:
        """A row for each node of each sampled subgraph."""
        subgraphs = np.repeat(np.arange(len(self.labels)), list(map(len, self.subgraphs)))
        motifs, kinds = self.labels[subgraphs], pl.Series([motif.kind for motif in self.motifs])
        nodes = [node for subgraph in self.subgraphs for node in subgraph]
        columns = {"motif": motifs, "kind": kinds[motifs], "subgraph": subgraphs, "node": nodes}
        return pl.DataFrame(columns, strict=False)

    def to_json(self) -> str:
        return msgspec.json.encode({"motifs": self.motifs}).decode()


def graph_motifs(
    edges: Any,
    k: int = 12,
    *,
    source: Any = None,
    target: Any = None,
    weight: Any = None,
    directed: bool = True,
    p: float = 1.0,
    q: float = 1.0,
    seed: int = 0,
) -> GraphMotifs:
    """`k` typical rings, fans, chains, triangles and stars, each with real examples.

    `edges` are (source, target) pairs, (source, target, weight) triples, or a data frame, whose
    ends are its first two columns unless named. `p` and `q` bias node2vec's walks.

    >>> found = graph_motifs([("a", "b"), ("b", "c"), ("c", "a")], k=1)
    >>> found.motifs[0].kind, found.motifs[0].examples[0].nodes
    ('ring', ['a', 'b', 'c'])
    """
    check_range("k", k, 1, MOST_MOTIFS)
    check_range("p", p, 0.25, 4.0)
    check_range("q", q, 0.25, 4.0)
    random, network = seeded(seed), read_edges(edges, source, target, weight)
    sampled = _first_kinds(sample(network, directed, random), k)
    vectors = embed(network.either, p, q, random)
    families = [Family.of(kind, sampled[kind], network, vectors) for kind in sampled]
    total = sum(map(len, sampled.values()))

    motifs: list[GraphMotif] = []
    subgraphs = []
    for family, count in zip(families, apportion(families, k), strict=True):
        for rows in family.groups(count, seed):
            motifs.append(_motif(len(motifs), family, rows, len(rows) / total, network))
            subgraphs += [_named(family.subgraphs[row], network) for row in rows]
    if len(motifs) < k:
        log.warning(f"The graph has only {len(motifs)} of the {k} distinct motifs asked for.")
    labels = np.repeat(np.arange(len(motifs)), [motif.size for motif in motifs])
    return GraphMotifs(motifs, subgraphs, labels, network.nodes, vectors)


def _first_kinds(sampled: dict[Kind, list[Array]], k: int) -> dict[Kind, list[Array]]:
    if not sampled:
        raise InputError(
            "Found no ring, triangle, star of three spokes or chain of four nodes. "
            "The graph is too small or too sparse for motifs."
        )
    if left_out := list(sampled)[k:]:
        log.warning(f"Left out for want of motifs: {', '.join(left_out)}. Use k={len(sampled)}.")
    return dict(list(sampled.items())[:k])


def _motif(number: int, family: Family, rows: Array, weight: float, network: Network) -> GraphMotif:
    examples = []
    for nodes in (family.subgraphs[row] for row in rows[:EXEMPLARS]):
        edges = [tuple(_named(ends, network)) for ends in edges_of(family.kind, nodes, network)]
        examples.append(Subgraph(family.kind, _named(nodes, network), edges))
    return GraphMotif(number, family.kind, len(rows), weight, examples, **family.means(rows))


def _named(nodes: Array, network: Network) -> list[Any]:
    return [network.nodes[node] for node in nodes.tolist()]
