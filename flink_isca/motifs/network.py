"""A graph's edges as sorted arrays, so that many random walks can advance at once."""

import logging
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.errors import InputError
from flink_isca.model.inputs import as_numbers
from flink_isca.motifs.arguments import column, column_list, plain_list

log = logging.getLogger(__name__)

MOST_NODES = 200_000
NOWHERE = -1  # where a walk goes from a node with no way out
_HEAVIEST = 1e30


class Arcs:
    """Directed edges between numbered nodes. Repeated ones become one, of their total weight."""

    def __init__(self, count: int, sources: Array, targets: Array, weights: Array) -> None:
        self.count = count
        self._keys, merged = np.unique(sources * count + targets, return_inverse=True)
        sources, self._targets = np.divmod(self._keys, count)
        self._weights = np.bincount(merged, weights)
        self._starts = sources.searchsorted(np.arange(count + 1))
        self.degrees = np.diff(self._starts)
        # Each node's arcs divide one unit of this scale by their weights.
        shares = self._weights / np.bincount(sources, self._weights)[sources]
        self._marks = np.append(0, shares.cumsum())

    def neighbours(self, node: int) -> Array:
        return self._targets[self._starts[node] : self._starts[node + 1]]

    def weights(self, sources: Array, targets: Array) -> Array:
        """0 where there is no arc."""
        keys = sources * self.count + targets
        places = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        return self._weights[places] * (self._keys[places] == keys)

    def has(self, sources: Array, targets: Array) -> Array:
        return self.weights(sources, targets) > 0

    def step(self, nodes: Array, random: np.random.Generator) -> Array:
        """A neighbour of each node, drawn by weight."""
        first, stop = self._starts[nodes], self._starts[nodes + 1]
        arcs = self._marks.searchsorted(self._marks[first] + random.random(len(nodes)), "right")
        return np.where(first < stop, self._targets[np.minimum(arcs, stop) - 1], NOWHERE)


class Network(NamedTuple):
    nodes: list[Any]  # the user's ids, by number
    outward: Arcs
    inward: Arcs
    either: Arcs

    @classmethod
    def of(cls, sources: list[Any], targets: list[Any], weights: Array) -> Self:
        kept = [row for row in np.flatnonzero(weights).tolist() if sources[row] != targets[row]]
        if not kept:
            raise InputError("Expected an edge between two different nodes, got none")
        if idle := len(sources) - len(kept):
            log.warning(f"Left out {idle:,} edges that are self-loops or weigh nothing.")
        ends = [side[row] for side in (sources, targets) for row in kept]
        # Sorted, so that the order of the edges makes no difference.
        nodes = sorted(dict.fromkeys(ends), key=str)
        if (count := len(nodes)) > MOST_NODES:
            raise InputError(
                f"Expected at most {MOST_NODES:,} nodes, got {count:,}. Take a part of the graph, "
                "such as a shorter period."
            )
        numbers = {node: number for number, node in enumerate(nodes)}
        pairs, weights = np.array([numbers[node] for node in ends]).reshape(2, -1), weights[kept]
        tails, heads = pairs
        return cls(
            nodes,
            Arcs(count, tails, heads, weights),
            Arcs(count, heads, tails, weights),
            Arcs(count, pairs.ravel(), pairs[::-1].ravel(), np.tile(weights, 2)),
        )


def read_edges(edges: Any, source: Any, target: Any, weight: Any) -> Network:
    """From a table, whose ends are its first two columns unless named, or from pairs."""
    if not column_list(edges):
        edges = _as_table(edges)
        weight = 2 if weight is None and 2 in edges else weight
    names = ends_among(column_list(edges), source, target, weight)
    sources, targets = (_ids(column(edges, name), name) for name in names)
    weights = np.ones(len(sources))
    if weight is not None:
        weights = as_numbers(column(edges, weight), "the weights")
    if not len(sources) == len(targets) == len(weights):
        raise InputError("Expected columns of one length")
    for row in np.flatnonzero(~((weights >= 0) & (weights <= _HEAVIEST)))[:1]:
        raise InputError(
            f"Expected weights from 0 to {_HEAVIEST:g}, got {weights[row]} from "
            f"{sources[row]!r} to {targets[row]!r}"
        )
    return Network.of(sources, targets, weights)


def ends_among(names: Iterable[Any], source: Any, target: Any, weight: Any) -> list[Any]:
    """The columns of the two ends: those given, or else the first that have no other role."""
    spare = (name for name in names if name not in (source, target, weight))
    ends = [next(spare, None) if name is None else name for name in (source, target)]
    if None in ends or ends[0] == ends[1]:
        raise InputError("Expected one column for the source of an edge and another for its target")
    return ends


def _as_table(edges: Any) -> dict[int, tuple[Any, ...]]:
    rows = list(edges) if np.iterable(edges) else [edges]
    widths = {len(row) if isinstance(row, tuple | list | np.ndarray) else 0 for row in rows}
    if widths not in ({2}, {3}):
        raise InputError(
            "Expected edges as a data frame, or all as (source, target) or all as (source, "
            f"target, weight), got {rows[:2]}"
        )
    return dict(enumerate(zip(*rows, strict=True)))


def _ids(given: Any, name: Any) -> list[Any]:
    ids = plain_list(given)
    for row, node in enumerate(ids):
        if not isinstance(node, str | int | float | tuple) or node != node:
            raise InputError(f"Expected a node id in row {row} of column {name!r}, got {node!r}")
    return ids
