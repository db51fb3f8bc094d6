"""Sample a graph's rings, triangles, stars and chains.

A subgraph is an array of nodes: a ring's or a chain's in order, and a star's with its hub first.
"""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.motifs.network import NOWHERE, Arcs, Network

Kind = Literal["ring", "fan-in", "chain", "triangle", "star", "fan-out"]
Random = np.random.Generator

SAMPLE = 3000  # of each kind
LONGEST_RING = 8
_CHAIN = 4
_FEWEST_SPOKES = 3
_LOPSIDED = 3  # a fan has this many times more edges one way than the other
_WALKS_AT_ONCE, _BATCHES = 50_000, 20
_WALKS_PER_NODE = 10  # in a batch, so that a small graph is quick


def sample(network: Network, directed: bool, random: Random) -> dict[Kind, list[Array]]:
    """The kinds that the graph has, with those that matter most for a small `k` first."""
    _, outward, inward, either = network
    if not directed:
        outward = inward = either
    fans_in = inward.degrees >= _LOPSIDED * outward.degrees
    fans_out = outward.degrees >= _LOPSIDED * inward.degrees

    def triangles(paths: Array) -> Array:
        cycles = _cycles(either, paths)
        if directed:
            cycles = cycles[~_is_ring(outward, cycles) & ~_is_ring(inward, cycles)]
        return np.sort(cycles)

    def chains(paths: Array) -> Array:
        if paths.shape[1] < _CHAIN:
            return paths[:0]
        paths = paths[~outward.has(paths[:, -1], paths[:, 0])]
        return paths if directed else np.where(paths[:, :1] < paths[:, -1:], paths, paths[:, ::-1])

    def rings(paths: Array) -> Array:
        return _cycles(outward, paths)

    found: dict[Kind, list[Array]] = {
        "ring": _walked(outward, LONGEST_RING, rings, random) if directed else [],
        "fan-in": _stars(inward, fans_in, random),
        "chain": _walked(outward, _CHAIN, chains, random),
        "triangle": _walked(either, 3, triangles, random),
        "star": _stars(either, ~fans_in & ~fans_out, random),
        "fan-out": _stars(outward, fans_out, random),
    }
    return {kind: subgraphs for kind, subgraphs in found.items() if subgraphs}


def edges_of(kind: Kind, nodes: Array, network: Network) -> Array:
    """(edges, 2): those of the graph that make the subgraph what it is."""
    if kind in ("fan-in", "fan-out", "star"):
        pairs = np.column_stack([np.full(len(nodes) - 1, nodes[0]), nodes[1:]])
    else:
        pairs = np.column_stack([nodes, np.roll(nodes, -1)])[: -1 if kind == "chain" else None]
    if kind in ("ring", "fan-out"):
        return pairs
    if kind == "fan-in":
        return pairs[:, ::-1]
    pairs = np.vstack([pairs, pairs[:, ::-1]])
    return pairs[network.outward.has(*pairs.T)]


def _walked(arcs: Arcs, length: int, pick: Callable[[Array], Array], random: Random) -> list[Array]:
    """The first distinct subgraphs that `pick` finds in random walks, which favour heavy edges."""
    found: dict[bytes, Array] = {}
    for _ in range(_BATCHES):
        # Sorted starts make the look-ups quicker.
        starts = random.integers(arcs.count, size=min(_WALKS_AT_ONCE, _WALKS_PER_NODE * arcs.count))
        met = [
            row for paths in _paths(arcs, np.sort(starts), length, random) for row in pick(paths)
        ]
        for place in random.permutation(len(met)):
            found.setdefault(met[place].tobytes(), met[place])
            if len(found) == SAMPLE:
                return list(found.values())
    return list(found.values())


def _paths(arcs: Arcs, starts: Array, length: int, random: Random) -> Iterator[Array]:
    """After each step from the second on, the walks that have met no node twice."""
    paths = starts[:, None]
    while paths.shape[1] < length:
        following = arcs.step(paths[:, -1], random)[:, None]
        is_new = (following[:, 0] != NOWHERE) & (paths != following).all(axis=1)
        paths = np.hstack([paths, following])[is_new]
        if paths.shape[1] > 2:
            yield paths


def _cycles(arcs: Arcs, paths: Array) -> Array:
    """The paths that one more arc would close, each turned to begin at its lowest node."""
    cycles, length = paths[arcs.has(paths[:, -1], paths[:, 0])], paths.shape[1]
    turned = (cycles.argmin(axis=1)[:, None] + np.arange(length)) % length
    return np.take_along_axis(cycles, turned, axis=1)


def _is_ring(arcs: Arcs, cycles: Array) -> Array:
    return arcs.has(cycles, np.roll(cycles, -1, axis=1)).all(axis=1)


def _stars(arcs: Arcs, eligible: Array, random: Random) -> list[Array]:
    """Hubs with all their spokes. A hub's odds grow as its number of three-spoke stars does."""
    hubs = np.flatnonzero(eligible & (arcs.degrees >= _FEWEST_SPOKES))
    arrivals = random.exponential(size=len(hubs)) / arcs.degrees[hubs].astype(float) ** 3
    return [np.append(hub, arcs.neighbours(hub)) for hub in hubs[arrivals.argsort()[:SAMPLE]]]
