"""k-means under banded dynamic time warping, with barycentre averages as its centres."""

import math
from functools import partial

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.extras import require

_SPARE_CANDIDATES = 8
_AVERAGING_STEPS = 2
_MOST_ROUNDS = 20
_SETTLED = 0.02  # a round that removes less than this share of the error is the last


class Warping:
    """Series are the rows of a C-ordered float64 matrix, which the C code takes on trust."""

    def __init__(self, length: int, band: float) -> None:
        self.window = 1 + round(band * length)  # dtaidistance counts the diagonal too
        self._distance = partial(
            require("dtaidistance.dtw_cc", "motifs").distance, window=self.window
        )
        self._average = partial(
            require("dtaidistance.dtw_barycenter", "motifs").dba_loop,
            window=self.window,
            max_it=_AVERAGING_STEPS,
            thr=None,
            use_c=True,
        )

    def nearest(self, series: Array, shapes: Array) -> tuple[Array, Array]:
        """Each series' nearest shape, and the root of the squared differences along their path."""
        labels, distances = np.zeros(len(series), np.int64), np.zeros(len(series))
        # Warping gives up at the best distance so far, so the likeliest shape goes first.
        orders = ((shapes**2).sum(axis=1) - 2 * series @ shapes.T).argsort(axis=1)
        for row, (values, (best, *others)) in enumerate(zip(series, orders, strict=True)):
            least = self._distance(values, shapes[best])
            for label in others:
                if (distance := self._distance(values, shapes[label], max_dist=least)) < least:
                    best, least = label, distance
            labels[row], distances[row] = best, least
        return labels, distances

    def typical_shapes(self, series: Array, k: int, random: np.random.Generator) -> Array:
        """`k` shapes, or fewer if those fit perfectly."""
        labels, shapes = self._medoids(series, k, random)
        error = math.inf
        for _ in range(_MOST_ROUNDS):
            used = np.unique(labels)
            shapes = np.array([self._average(series[labels == n], shapes[n]) for n in used])
            labels, distances = self.nearest(series, shapes)
            before, error = error, float(distances @ distances)
            if error >= (1 - _SETTLED) * before:
                break
        return shapes

    def _medoids(self, series: Array, k: int, random: np.random.Generator) -> tuple[Array, Array]:
        """Labels for the best `k` of some real series that lie well apart, and those series.

        Once the candidates' costs are known, trying another choice among them takes no more
        warping, so this does the work of many restarts.
        """
        candidates: list[Array] = []
        costs, odds = np.empty((0, len(series))), np.ones(len(series))
        while len(candidates) < 2 * k + _SPARE_CANDIDATES and odds.any():
            candidates.append(random.choice(series, p=odds / odds.sum()))
            costs = np.vstack([costs, [self._distance(row, candidates[-1]) ** 2 for row in series]])
            odds = costs.min(axis=0)
        chosen = _cheapest(costs, min(k, len(candidates)))
        return costs[chosen].argmin(axis=0), np.array(candidates)[chosen]


def _cheapest(costs: Array, k: int) -> list[int]:
    """Swap each of `k` rows for the best other, until the columns' minima sum to no less."""
    chosen, before, total = list(range(k)), math.inf, costs[:k].min(axis=0).sum()
    while total < before:
        for place in range(k):
            others = costs[np.delete(chosen, place)].min(axis=0, initial=math.inf)
            chosen[place] = int(np.minimum(costs, others).sum(axis=1).argmin())
        before, total = total, costs[chosen].min(axis=0).sum()
    return chosen
