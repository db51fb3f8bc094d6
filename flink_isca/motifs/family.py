"""Describe the subgraphs of one kind by a few figures, and summarise those with the model."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from flink_isca.analysis import assign, choose_k, kmeans
from flink_isca.compiled.layout import Array
from flink_isca.estimator import ISCA
from flink_isca.model.summary import Summary
from flink_isca.motifs.network import Network
from flink_isca.motifs.subgraphs import Kind, edges_of

# A subgraph's description: these figures, and then the mean of its nodes' vectors.
_FIGURES = ("variance", "diameter", "nodes", "strength")
_AMOUNTS, _MEAN = slice(2, 4), slice(4, None)
_AMOUNTS_COUNT = 1.5  # times as much: variance and diameter say nearly the same thing twice
_MOST_COMPARED = 100  # nodes of a large star, for its diameter
_ROUNDING = 1e-9  # of a figure's size: a spread below this is no spread


class Family(NamedTuple):
    kind: Kind
    subgraphs: list[Array]
    descriptions: Array
    points: Array  # the descriptions in comparable units
    summary: Summary

    @classmethod
    def of(cls, kind: Kind, subgraphs: list[Array], network: Network, vectors: Array) -> Self:
        descriptions = np.array([_describe(kind, nodes, network, vectors) for nodes in subgraphs])
        points = _standardised(descriptions)
        # The unusual weigh more, so that a rare pattern can win a motif of its own.
        oddness = 1 + (points**2).sum(axis=1)
        summary = ISCA(scale="none").fit(points, sample_weight=oddness).summary()
        return cls(kind, subgraphs, descriptions, points, summary)

    def groups(self, count: int, seed: int) -> Iterator[Array]:
        """The rows of each group, from the largest group and the most typical row."""
        segments = assign(kmeans(self.summary, count, seed), self.points)["segment"].to_numpy()
        groups = [np.flatnonzero(segments == segment) for segment in np.unique(segments)]
        for rows in sorted(groups, key=len, reverse=True):
            offsets = self.points[rows] - self.points[rows].mean(axis=0)
            yield rows[(offsets**2).sum(axis=1).argsort(kind="stable")]

    def means(self, rows: Array) -> dict[str, float]:
        return dict(zip(_FIGURES, self.descriptions[rows].mean(axis=0).tolist(), strict=False))


def apportion(families: list[Family], k: int) -> list[int]:
    """Each kind gets a motif, and each further one goes where it removes the most error."""
    spare, bids = k - len(families), []
    for place, family in enumerate(families):
        errors = [step.error for step in choose_k(family.summary, 1 + spare, method="ward").steps]
        # A handful of subgraphs is easily explained, and says little.
        bids += [(gain * np.log(len(family.points)), place) for gain in -np.diff(errors)]
    winners = [place for _, place in sorted(bids, reverse=True)[:spare]]
    return [1 + winners.count(place) for place in range(len(families))]


def _describe(kind: Kind, nodes: Array, network: Network, vectors: Array) -> Array:
    """For unit vectors, the variance follows from the mean, and distances from dot products."""
    mean, compared = vectors[nodes].mean(axis=0), vectors[nodes[:_MOST_COMPARED]]
    diameter = np.sqrt(max(2 - 2 * (compared @ compared.T).min(), 0))
    strength = network.outward.weights(*edges_of(kind, nodes, network).T).min()
    return np.append([1 - mean @ mean, diameter, len(nodes), strength], mean)


def _standardised(descriptions: Array) -> Array:
    """Each figure in its own deviations, with the whole mean vector counting as one figure."""
    points = descriptions.copy()
    points[:, _AMOUNTS] **= 0.5  # their tails are long
    spreads, levels = points.std(axis=0), points.mean(axis=0)
    spreads[_MEAN] = np.linalg.norm(spreads[_MEAN])
    spreads[_AMOUNTS] /= _AMOUNTS_COUNT
    return (points - levels) / np.where(spreads > _ROUNDING * np.abs(levels), spreads, np.inf)
