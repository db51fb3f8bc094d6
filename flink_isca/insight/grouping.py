"""How many groups the clusters form, and which: the one grouping behind every segment.

A graph of neighbours gives a ladder of groupings, and the one that lasts over the widest range of
resolutions wins. Small groups are then judged by distance: one that stands clear gets its own
number, and scattered outliers get none.
"""

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.insight.graph import Graph, Ladder
from flink_isca.insight.kmeans import refine, renumbered, spread_out
from flink_isca.insight.neighbours import Neighbours
from flink_isca.insight.separation import Spread
from flink_isca.model.summary import MOST_SEGMENTS
from flink_isca.model.view import Clusters

LEAST_SHARE = 0.002  # of a group
_LEAST_EVENTS = 2.5
_EVENTS_PER_CUT = 5
_MINOR = 0.02  # A group with a smaller share must stand clear of the others.
# The separation that a part needs to be cut out, a minor group to be chosen, and one to stay.
_TO_CUT_OUT, _TO_CHOOSE, _TO_STAY = 3.0, 1.7, 1.0
# As a share of the deviation of all events. Common prices stand clear, and yet are no personas.
_LEAST_DEVIATION = 0.05
_FEW = 16  # Among so few clusters, each is a kind of event and none a common price.
_NODES, _MOST_NODES = 200, 256  # More clusters are pooled first, which bounds the cost.

_RESOLUTION_FLOOR = 0.03  # Under this, groups are as good as unlinked.
# Where no grouping lasts much longer than the others, these costs lead to three or four groups.
_COST_OF_MANY, _COST_OF_FEW = 0.11, 0.3
_COST_OF_FEW_EVENTS, _ENOUGH_EVENTS = 0.08, 3000
_COST_OF_ONE_LARGE, _LARGE = 5.0, 0.75
_WORTH_OF_MODULARITY = 20.0
_PLAIN = 2.0  # a score that no other ladder would better
_LOYALTY = 2.5


def group(
    clusters: Clusters, wanted: int | None = None, held: Array | None = None, loyalty: float = 1.0
) -> Array:
    """Each cluster's group, numbered from 0. There are `wanted` groups, or a number that suits.

    The groups `held` stay until others are clearly better. `loyalty`, from 0 to 1, scales that.
    """
    if len(clusters) == 1 or wanted == 1:
        return np.zeros(len(clusters), np.int64)
    if len(clusters) <= max(_MOST_NODES, wanted or 0):
        return _Grouper(clusters).group(wanted, held, _LOYALTY * loyalty)
    points, shares = clusters.points, clusters.shares
    nodes = refine(points, shares, points[spread_out(points, shares, max(_NODES, wanted or 0))], 3)[
        0
    ]
    pooled = clusters.pooled(nodes, np.arange(nodes.max() + 1))
    if held is not None:
        tallies = np.zeros((len(pooled), held.max() + 1))
        np.add.at(tallies, (nodes, held), shares)
        held = tallies.argmax(axis=1)
    return group(pooled, wanted, held, loyalty)[nodes]


class _Grouper:
    def __init__(self, clusters: Clusters) -> None:
        self.shares, self.spread = clusters.shares, Spread.of(clusters)
        self.graph = Graph.of(Neighbours.of(clusters.points, self.spread.gaps), self.shares)
        # With many directions to differ in, the clusters themselves hold much of the variation.
        # Every group then has links to the others, and how long a grouping lasts says less.
        within = self.shares @ clusters.scatters
        between = self.shares @ (clusters.points**2).sum(axis=1)
        self.blur = within / (within + between + 1e-300)
        self.least_variance = _LEAST_DEVIATION**2 * (within + between) * (len(clusters) > _FEW)
        self.events = max(int(clusters.sizes.sum()), 1)
        self.least_share = max(LEAST_SHARE, _LEAST_EVENTS / self.events)

    def group(self, wanted: int | None, held: Array | None, loyalty: float) -> Array:
        most, best, kept = max(MOST_SEGMENTS, wanted or 0) + 1, -np.inf, None
        if held is not None:
            ladder = self.graph.ladder(most, self.least_share, held)
            # Rows that differ from the held groups only in minor ones count as those.
            joined = ladder.joined.cumsum()
            moved = np.abs(joined - joined[min(ladder.fenced, len(joined) - 1)])
            is_held = moved < 1.5 * _MINOR
            count, best = self._choose(ladder, wanted, loyalty * (1 + is_held[2:]) / 2)
            held = renumbered(held)
            if is_held[count] and ladder.fenced <= held.max() + 1 == (wanted or held.max() + 1):
                kept = held
        if best < _PLAIN + loyalty + _WORTH_OF_MODULARITY * self.blur:
            fresh = self.graph.ladder(most, self.least_share, np.zeros(len(self.shares), np.int64))
            fresh_count, score = self._choose(fresh, wanted, 0.0)
            if held is None or score > best:
                ladder, count, kept = fresh, fresh_count, None
        if kept is None:
            groups = self._finish(ladder, ladder.groups[count])
        else:
            groups = self._finish(ladder, kept, _TO_STAY)
        if not wanted or (found := groups.max() + 1) == count:
            return groups
        if 0 < 2 * count - found < count:  # Make room for the small groups that stand clear.
            groups = self._finish(ladder, ladder.groups[2 * count - found])
        return groups if groups.max() + 1 == count else renumbered(ladder.groups[count])

    def _choose(
        self, ladder: Ladder, wanted: int | None, bonus: Array | float
    ) -> tuple[int, float]:
        """The best row and its score."""
        resolutions = np.log(np.minimum(ladder.resolutions[1:], 100) + _RESOLUTION_FLOOR)
        # Moves may raise the next join's resolution again, which is no sign of a gap.
        settled = resolutions[: ladder.finest - 1][::-1]
        np.minimum.accumulate(settled, out=settled)
        counts = np.arange(2, len(ladder.groups))
        logs, scarcity = np.log(counts), np.log(max(_ENOUGH_EVENTS / self.events, 1))
        scores = resolutions[1:] - resolutions[:-1]
        scores -= logs * (_COST_OF_MANY * logs + _COST_OF_FEW_EVENTS * scarcity)
        scores -= _COST_OF_FEW / counts
        scores += _WORTH_OF_MODULARITY * self.blur * ladder.modularities[2:]
        scores -= _COST_OF_ONE_LARGE * np.maximum(ladder.largest[2:] - _LARGE, 0)
        scores += bonus
        if wanted:
            count = min(wanted, len(self.shares))
            return count, scores[count - 2]
        # A cluster alone has no links inside, so the graph cannot judge groups that small.
        most = min(ladder.finest, MOST_SEGMENTS, max(len(self.shares) // 2, 2))
        if (most := min(most, self.events // _EVENTS_PER_CUT)) < 2:
            return 1, 0.0
        row = int(scores[: most - 1].argmax())
        return row + 2, scores[row]

    def _finish(self, ladder: Ladder, groups: Array, bar: float = _TO_CHOOSE) -> Array:
        """Dissolve the minor groups that are not clear, and cut out the parts that are.

        Staying takes less than being cut out, so that a group on the edge does not come and go.
        """
        groups, spread = renumbered(groups), self.spread
        masses = np.bincount(groups, self.shares)
        if (is_faint := (masses < self.least_share / 2)[groups]).any() and not is_faint.all():
            others = np.flatnonzero(~is_faint)
            groups[is_faint] = groups[others[spread.gaps[is_faint][:, others].argmin(axis=1)]]
            masses = np.bincount(groups := renumbered(groups), self.shares)
        if (is_minor := masses < _MINOR).any():
            groups = renumbered(spread.join(groups, 0 * is_minor, is_minor, bar))
        parts = renumbered(groups * len(groups) + ladder.groups[ladder.finest])
        owners = np.zeros(parts.max() + 1, np.int64)
        owners[parts] = groups
        spread = spread._replace(variances=np.maximum(spread.variances, self.least_variance))
        parts = spread.join(parts, owners, owners >= 0, _TO_CUT_OUT)
        masses, numbers = np.bincount(parts, self.shares), owners.copy()
        seen, total = set(), groups.max() + 1
        for part in (-masses).argsort(kind="stable")[: np.count_nonzero(masses)].tolist():
            if owners[part] in seen and masses[part] >= self.least_share and total < MOST_SEGMENTS:
                numbers[part], total = total, total + 1
            seen.add(owners[part])
        return numbers[parts]
