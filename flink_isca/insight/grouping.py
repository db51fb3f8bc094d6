"""How many groups the clusters form, and which: the one grouping behind every segment.

A graph of neighbours gives a ladder of groupings, and the one that lasts over the widest range of
resolutions wins. Small groups are then judged by distance: one that stands clear gets its own
number, and scattered outliers get none.
"""

import functools
from collections.abc import Callable

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.insight.graph import Graph
from flink_isca.insight.kmeans import refine, renumbered, spread_out
from flink_isca.insight.ladder import Ladder
from flink_isca.insight.neighbours import Neighbours
from flink_isca.insight.separation import Spread
from flink_isca.model.summary import MOST_SEGMENTS
from flink_isca.model.view import Clusters

LEAST_SHARE, _LEAST_EVENTS = 0.002, 2.5  # of a group
_EVENTS_PER_CUT = 5
_NODES, _MOST_NODES = 200, 256  # More clusters are pooled first, which bounds the cost.

# A row's score is the log of the range of resolutions that it lasts over, and these terms. Where no
# row lasts much longer than the others, they lead to a few groups. benchmarks/personas.py shows
# what a change to them does.
_RESOLUTION_FLOOR = 0.03  # Under this, groups are as good as unlinked.
_COST_OF_FEW = 0.3
_COST_OF_MANY, _MANY = 0.1, 8  # Yet more cost no more, since chance makes none of those last.
_COST_OF_FEW_EVENTS, _ENOUGH_EVENTS = 0.04, 3000
_COST_OF_ONE_LARGE, _LARGE = 5.0, 0.75
_WORTH_OF_UNLINKED, _ONE_MASS = 1.0, 0.96  # in place of that cost, where the others stand clear
_WORTH_OF_MODULARITY = 20.0
_LOYALTY, _LEAST_LOYALTY = 2.5, 0.3  # Less is not worth a second ladder.
_PLAIN = 2.0  # a lifetime that no other ladder would better

_MINOR = 0.02  # A group with a smaller share is judged by its separation.
# The separation that a part needs to be cut out, a minor group to be chosen, and one to stay.
# They differ so that a group on the edge does not come and go.
_TO_CUT_OUT, _TO_CHOOSE, _TO_STAY = 3.0, 1.3, 1.0
_SCATTERED = 5.0  # Outliers have a radius this many times that of the larger groups.
# Common prices stand clear, and yet are no personas. So among more than a few clusters, a part
# counts as at least this wide, as a share of the deviation of all events.
_LEAST_DEVIATION, _FEW = 0.05, 16


def group(
    clusters: Clusters, wanted: int | None = None, held: Array | None = None, loyalty: float = 1.0
) -> Array:
    """Each cluster's group, numbered from 0. There are `wanted` groups, or a number that suits.

    The groups `held` stay until others are clearly better. `loyalty`, from 0 to 1, scales that.
    """
    if len(clusters) == 1 or wanted == 1 or (not wanted and clusters.events <= 2 * _LEAST_EVENTS):
        return np.zeros(len(clusters), np.int64)
    if len(clusters) <= max(_MOST_NODES, wanted or 0):
        return _Grouper(clusters).group(wanted, held, _LOYALTY * loyalty)
    points, shares = clusters.points, clusters.shares
    seeds = spread_out(points, shares, max(_NODES, wanted or 0))
    nodes = refine(points, shares, points[seeds], 3)[0]
    pooled = clusters.pooled(nodes, np.arange(nodes.max() + 1))
    if held is not None:
        tallies = np.zeros((len(pooled), held.max() + 1))
        np.add.at(tallies, (nodes, held), shares)
        held = tallies.argmax(axis=1)
    return group(pooled, wanted, held, loyalty)[nodes]


def groupings(clusters: Clusters) -> Callable[[int], Array]:
    """`group` for one number of groups after another, which share most of the work."""
    if not 1 < len(clusters) <= _MOST_NODES:
        return functools.partial(group, clusters)
    grouper = _Grouper(clusters)
    return lambda wanted: grouper.group(wanted, None, 0.0) if wanted > 1 else group(clusters, 1)


class _Grouper:
    def __init__(self, clusters: Clusters) -> None:
        self.clusters, self.shares, self.spread = clusters, clusters.shares, Spread.of(clusters)
        self.graph = Graph.of(Neighbours.of(clusters.points, self.spread.gaps), self.shares)
        self.events = max(clusters.events, 1)
        self.least_share = max(LEAST_SHARE, _LEAST_EVENTS / self.events)
        self.variance = clusters.variance
        # With many directions to differ in, the clusters themselves hold much of the variance.
        # Every group then has links to the others, and how long a row lasts says less.
        self.worth_of_modularity = _WORTH_OF_MODULARITY * clusters.within / (self.variance + 1e-300)
        self._fresh: dict[int, Ladder] = {}  # by the most groups in it

    def group(self, wanted: int | None, held: Array | None, loyalty: float) -> Array:
        most, best, kept = max(MOST_SEGMENTS, wanted or 0) + 1, -np.inf, None
        if loyalty < _LEAST_LOYALTY or (held is not None and held.min() == held.max()):
            held = None
        if held is not None:
            ladder = Ladder.of(self.graph, most, self.least_share, held := renumbered(held))
            # Rows that differ from the held groups only in minor ones count as those.
            joined = ladder.joined.cumsum()
            is_held = np.abs(joined - joined[min(ladder.fenced, len(joined) - 1)]) < 1.5 * _MINOR
            count, best = self._choose(ladder, wanted, loyalty * (1 + is_held[2:]) / 2)
            before = held.max() + 1
            if is_held[count] and ladder.fenced <= before and wanted in (None, before):
                kept = held
        if best < _PLAIN + loyalty + self.worth_of_modularity:
            if not (fresh := self._fresh.get(most)):
                no_fences = np.zeros(len(self.shares), np.int64)
                fresh = self._fresh[most] = Ladder.of(self.graph, most, self.least_share, no_fences)
            fresh_count, score = self._choose(fresh, wanted, 0.0, is_alone=held is None)
            if held is None or score > best:
                ladder, count, kept = fresh, fresh_count, None
        if kept is None:
            groups = self._finish(ladder, count)
        else:
            groups = self._cut_out(ladder, self._dissolve(kept, _TO_STAY))
        if not wanted or (found := groups.max() + 1) == count:
            return groups
        if kept is not None:
            return kept
        if 0 < 2 * count - found < count:  # Make room for the small groups that stand clear.
            groups = self._finish(ladder, 2 * count - found)
        return groups if groups.max() + 1 == count else renumbered(ladder.groups[count])

    def _choose(
        self, ladder: Ladder, wanted: int | None, bonus: Array | float, is_alone: bool = False
    ) -> tuple[int, float]:
        """The best row and its score. `bonus` is for the rows from that of two groups on."""
        if wanted and is_alone:
            return min(wanted, len(self.shares)), 0.0
        rows = ladder.resolutions, ladder.modularities, ladder.largest, ladder.finest
        scores, unlinked, cost = _scores(*rows, self.events, self.worth_of_modularity)
        if cost and self._says_enough(ladder, unlinked):
            scores[unlinked - 2] += cost + _WORTH_OF_UNLINKED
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

    def _says_enough(self, ladder: Ladder, count: int) -> bool:
        """Small groups beside a large one are the whole story if they hold most of the variance."""
        if ladder.largest[count] > _ONE_MASS:
            return False
        pooled = self.clusters.pooled(renumbered(ladder.groups[count]), np.arange(count))
        return pooled.within < self.variance / 2

    def _finish(self, ladder: Ladder, count: int) -> Array:
        groups = renumbered(ladder.groups[count])
        masses = np.bincount(groups, self.shares)
        if 0 < np.count_nonzero(is_minor := masses < _MINOR) < count:
            # Outliers on one side have a gap too, but are spread far wider than a real group.
            scatters = self.clusters.pooled(groups, np.arange(count)).scatters
            major = masses * ~is_minor
            is_scattered = is_minor & (scatters > _SCATTERED**2 * (scatters @ major / major.sum()))
            if np.count_nonzero(is_scattered):
                joined = self.spread.join(groups, 0 * is_minor, is_scattered, _TO_CUT_OUT)
                groups = renumbered(joined)
        return self._cut_out(ladder, self._dissolve(groups, _TO_CHOOSE))

    def _dissolve(self, groups: Array, bar: float) -> Array:
        """Without the groups that have all but faded, and the minor ones under the bar."""
        groups, masses = groups.copy(), np.bincount(groups, self.shares)
        if min(masses.tolist()) >= max(_MINOR, self.least_share / 2):
            return groups
        if (is_faint := (masses < self.least_share / 2)[groups]).any() and not is_faint.all():
            others = np.flatnonzero(~is_faint)
            groups[is_faint] = groups[others[self.spread.gaps[is_faint][:, others].argmin(axis=1)]]
            masses = np.bincount(groups := renumbered(groups), self.shares)
        if (is_minor := masses < _MINOR).any():
            groups = renumbered(self.spread.join(groups, 0 * is_minor, is_minor, bar))
        return groups

    def _cut_out(self, ladder: Ladder, groups: Array) -> Array:
        """With a new group for each part of one that stands clear of the rest of it."""
        parts = renumbered(groups * len(groups) + ladder.groups[ladder.finest])
        owners = _owners(parts, groups)
        parts = self._blurred.join(parts, owners, owners >= 0, _TO_CUT_OUT)
        return _standing(parts, owners, self.shares, self.least_share)

    @functools.cached_property
    def _blurred(self) -> Spread:
        least = _LEAST_DEVIATION**2 * self.variance if len(self.shares) > _FEW else 0.0
        return self.spread._replace(variances=np.maximum(self.spread.variances, least))


@jit
def _scores(
    resolutions: Array, modularities: Array, largest: Array, finest: int, events: int, worth: float
) -> tuple[Array, int, float]:
    """Those of the rows from two groups on. Then the last row of unlinked groups, and its cost."""
    logs, scores, unlinked = np.empty(len(largest)), np.empty(len(largest) - 2), 1
    for count in range(len(logs) - 1, 0, -1):
        logs[count] = np.log(min(resolutions[count], 100) + _RESOLUTION_FLOOR)
        # Moves may raise the next join's resolution again, which is no sign of a gap.
        if count < finest - 1:
            logs[count] = min(logs[count], logs[count + 1])
        unlinked += count < finest and logs[count] < np.log(1.1 * _RESOLUTION_FLOOR)
    scarcity, cost_of_unlinked = np.log(max(_ENOUGH_EVENTS / events, 1)), 0.0
    for count in range(2, len(logs)):
        cost = _COST_OF_ONE_LARGE * max(largest[count] - _LARGE, 0.0)
        cost_of_unlinked = cost if count == unlinked else cost_of_unlinked
        cost += _COST_OF_FEW / count + _COST_OF_MANY * np.log(min(count, _MANY)) ** 2
        cost += _COST_OF_FEW_EVENTS * scarcity * np.log(count)
        scores[count - 2] = logs[count] - logs[count - 1] + worth * modularities[count] - cost
    return scores, unlinked, cost_of_unlinked


@jit
def _owners(parts: Array, groups: Array) -> Array:
    """The group that each part is of."""
    owners, count = np.zeros(len(parts), np.int64), 0
    for row, part in enumerate(parts):
        owners[part], count = groups[row], max(count, part + 1)
    return owners[:count]


@jit
def _standing(parts: Array, owners: Array, shares: Array, least_share: float) -> Array:
    """Each cluster's group. A group's heaviest part keeps its number, and others get new ones."""
    masses, numbers, total = np.zeros(len(owners)), owners.copy(), 0
    is_seen, groups = np.zeros(len(owners), np.bool_), np.empty(len(parts), np.int64)
    for row, part in enumerate(parts):
        masses[part], total = masses[part] + shares[row], max(total, owners[part] + 1)
    while True:
        heaviest = 0
        for part in range(len(masses)):
            heaviest = part if masses[part] > masses[heaviest] else heaviest
        if masses[heaviest] < least_share or total >= MOST_SEGMENTS:
            break
        if is_seen[owners[heaviest]]:
            numbers[heaviest], total = total, total + 1
        is_seen[owners[heaviest]], masses[heaviest] = True, 0.0
    for row, part in enumerate(parts):
        groups[row] = numbers[part]
    return groups
