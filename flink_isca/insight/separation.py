"""Which groups stand clear of one another, however small they are.

A graph goes by weight, so it overlooks a small group far away. This goes by distance alone. The
separation of two groups is their gap over the sum of their deviations along it. The halves of a
bell curve reach 1.3, those of an even spread 1.7, and two bells eight deviations apart 4.
"""

from typing import NamedTuple, Self

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined
from flink_isca.insight.neighbours import pair_gaps
from flink_isca.model.view import Clusters

# Real features go together, so a cluster's scatter lies in about this many directions at most.
_MOST_DIRECTIONS = 8
_MOST_EXACT_VALUES = 8


class Spread(NamedTuple):
    """How the clusters lie, without their coordinates."""

    gaps: Array  # the squared distance between each two
    variances: Array  # of each one's events, along any one line
    shares: Array
    sizes: Array

    @classmethod
    def of(cls, clusters: Clusters) -> Self:
        gaps, sizes = pair_gaps(clusters.points), clusters.sizes.astype(float)
        variances = _variances(gaps, clusters.scatters, sizes, clusters.points.shape[1])
        return cls(gaps, variances, clusters.shares, sizes)

    def separations(self, groups: Array) -> Array:
        """Between each two groups, which are numbered from 0."""
        everyone = np.zeros(groups.max() + 1, np.int64)
        apart = _join(*self, groups, everyone, everyone == 0, 0.0)[1]
        return np.minimum(apart, apart.T)

    def join(self, parts: Array, owners: Array, must_stand: Array, bar: float) -> Array:
        """Join parts of one owner, the least separated first, until all reach the bar.

        Two parts are left alone unless one of them `must_stand`. The result may skip numbers.
        """
        return _join(*self, parts, owners, must_stand, bar)[0]


@jit
def _variances(gaps: Array, scatters: Array, sizes: Array, width: int) -> Array:
    count = len(gaps)
    variances, least, closest = np.zeros(count), np.full(count, np.inf), np.zeros(count, np.int64)
    for other in range(count):
        own = least[other], closest[other]
        for row in range(count):  # The gaps are symmetric, and this order vectorises.
            is_closer = gaps[other, row] < least[row]
            least[row] = gaps[other, row] if is_closer else least[row]
            closest[row] = other if is_closer else closest[row]
        least[other], closest[other] = own
    for row in range(count):
        variances[row] = scatters[row] / min(width, _MOST_DIRECTIONS)
        # A lone event, or one of many rounded values, stands for the ground around it.
        if scatters[row] < 1e-6 * least[row] and (sizes[row] < 3 or count > _MOST_EXACT_VALUES):
            variances[row] = least[row if sizes[row] < 3 else closest[row]] / 12
    return variances


@jit
def _join(
    gaps: Array,
    variances: Array,
    shares: Array,
    sizes: Array,
    parts: Array,
    owners: Array,
    must_stand: Array,
    bar: float,
) -> tuple[Array, Array]:
    """The new parts, and above the diagonal their separations."""
    count, parts, must_stand = len(owners), parts.copy(), must_stand.copy()
    sums = np.zeros((count, len(parts)))  # a part's weighted squared distances to each cluster
    totals, heads, nexts = np.zeros((count, 2)), np.full(count, -1), np.full(len(parts), -1)
    for row in range(len(parts)):
        part = parts[row]
        nexts[row], heads[part] = heads[part], row
        totals[part, 0], totals[part, 1] = (
            totals[part, 0] + shares[row],
            totals[part, 1] + sizes[row],
        )
        share = shares[row]
        for other in range(len(parts)):
            sums[part, other] += share * gaps[row, other]
    apart, kept, gone = np.full((count, count), np.inf), -1, -1
    partners = np.zeros(count, np.int64)  # each part's least separated one among the later parts
    while True:
        least, best = bar, -1
        for first in range(count):
            if heads[first] < 0:
                continue
            if kept < 0 or owners[first] == owners[kept]:
                is_all_new = kept < 0 or first == kept
                start, stop = (first + 1, count) if is_all_new else (max(kept, first + 1), kept + 1)
                for second in range(start, stop):
                    is_pair = owners[first] == owners[second] and heads[second] >= 0
                    apart[first, second] = np.inf
                    if is_pair and (must_stand[first] or must_stand[second]):
                        apart[first, second] = _separation(
                            sums, totals, heads, nexts, shares, variances, first, second
                        )
                partner = partners[first]
                is_stale = is_all_new or partner in (kept, gone)
                if is_stale or apart[first, kept] <= apart[first, partner]:
                    partner = first
                    for second in range(first + 1, count):
                        partner = (
                            second if apart[first, second] < apart[first, partner] else partner
                        )
                    partners[first] = partner
            if apart[first, partners[first]] < least:
                least, best = apart[first, partners[first]], first
        if best < 0:
            return parts, apart
        kept, gone = best, partners[best]
        must_stand[kept] &= must_stand[gone]
        for column in range(2):
            totals[kept, column] += totals[gone, column]
        for row in range(len(parts)):
            sums[kept, row] += sums[gone, row]
        for row in range(len(parts)):
            if parts[row] == gone:
                parts[row], nexts[row], heads[kept] = kept, heads[kept], row
        heads[gone] = -1
        for first in range(gone):
            apart[first, gone] = np.inf


@inlined
def _separation(
    sums: Array,
    totals: Array,
    heads: Array,
    nexts: Array,
    shares: Array,
    variances: Array,
    first: int,
    second: int,
) -> float:
    """It is marked down where a part has so few events that chance could have made it.

    The difference of a cluster's mean squared distances to the two parts tells where it lies on
    the line between them.
    """
    to_first, to_second = 1 / totals[first, 0], 1 / totals[second, 0]
    near = far = (0.0, 0.0, 0.0)
    for part in (first, second):
        row, mean, square, within = heads[part], 0.0, 0.0, 0.0
        while row >= 0:
            place = sums[first, row] * to_first - sums[second, row] * to_second
            share = shares[row] * (to_first if part == first else to_second)
            mean, square = mean + share * place, square + share * place**2
            row, within = nexts[row], within + share * variances[row]
        near, far = far, (mean, max(square - mean**2, 0.0), within)
    gap = (far[0] - near[0]) / 2  # squared
    width = np.sqrt(near[1] / (4 * gap) + near[2]) + np.sqrt(far[1] / (4 * gap) + far[2])
    fewest = max(min(totals[first, 1], totals[second, 1]), 1.0)
    separation = np.sqrt(gap) / width / (1 + 2 / np.sqrt(fewest))
    return min(separation, 1e9) if separation > 0 else 0.0
