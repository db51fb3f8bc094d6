"""The ladder of ever fewer groups that a graph gives.

The two groups with the greatest link, over the product of their degrees, join again and again.
That ratio is a modularity resolution, and it falls as groups join. Each group remembers its best
join, so a step works out only those that the last one has changed.
"""

from typing import NamedTuple, Self

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.distance import whole_vectors
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined, step
from flink_isca.insight.graph import ROW, Graph
from flink_isca.insight.neighbours import first_least

_STRICTNESS = 1.0
_ACROSS = 2.0**-500  # A join across a fence counts for so little that it comes after all others.
_TIE_BREAK = 1e-9  # All groups that hang on one other alone are tied. The stronger link wins.
_UNKNOWN = _END = -1


class Ladder(NamedTuple):
    """Row `k` has `k` groups. Row 0 is unused."""

    groups: Array  # each cluster's group, named by a number below the count of clusters
    resolutions: Array  # that of the join which made the row
    largest: Array  # the share of the largest group
    joined: Array  # the share of the lighter of the two groups that had just joined
    modularities: Array  # with the links between groups counting `_STRICTNESS` times
    finest: int  # the last row in which every group is large enough
    fenced: int  # the first row in which no join has crossed a fence

    @classmethod
    def of(cls, graph: Graph, most: int, least_share: float, fences: Array) -> Self:
        """From `most` groups down to one. Those under `least_share` join first.

        Clusters with the same number in `fences` join one another before any others.
        """
        return cls(*_descend(*graph, fences, least_share, most))


class _Groups(NamedTuple):
    """The groups on the way down the ladder. Each is named by the row of some cluster."""

    of: Array  # each cluster's group
    heads: Array  # each group's first cluster
    nexts: Array  # each cluster's next in its group
    volumes: Array  # sums of degrees
    masses: Array  # sums of shares
    partners: Array  # the other group of each one's best join, if that is known
    costs: Array  # minus that join's resolution. While the partner is not known, a lower bound.
    margins: Array  # at least how much more a cluster is linked to its group than to any other
    sums: Array  # zeros, in which to add up the links to each group
    linked: Array  # room to list those groups


@jit
def _descend(
    firsts: Array,
    ends: Array,
    strengths: Array,
    degrees: Array,
    shares: Array,
    fences: Array,
    least_share: float,
    most: int,
) -> tuple[Array, Array, Array, Array, Array, int, int]:
    graph, groups = Graph(firsts, ends, strengths, degrees, shares), _singletons(degrees, shares)
    count, masses = len(shares), groups.masses
    rows = min(most, count) + 1
    ladder, figures = np.zeros((rows, count), np.int64), np.zeros((4, rows))
    resolution, joined, crossing, finest, fenced, has_light = np.inf, 0.0, 1.0, 1, 1, True
    for left in range(count, 0, -1):
        if has_light:  # Once no group is too light, none becomes so again.
            lightest = first_least(masses)
            has_light = masses[lightest] < least_share
        if left < rows:
            if not has_light:
                finest = max(finest, left)
                crossing -= 2 * _move(graph, groups, fences, min(resolution, 1.0), least_share)
            largest, modularity = 0.0, -_STRICTNESS * crossing
            for row in range(count):
                ladder[left, row], mass = groups.of[row], masses[groups.of[row]]
                largest, modularity = max(largest, mass), modularity + shares[row] * (1 - mass)
            figures[0, left], figures[1, left] = resolution, largest
            figures[2, left], figures[3, left] = joined, modularity
        if left == 1:
            break
        first = lightest if has_light else first_least(groups.costs)
        while groups.partners[first] == _UNKNOWN:
            _find_partner(graph, groups, fences, first)
            first = lightest if has_light else first_least(groups.costs)
        kept, gone = min(first, groups.partners[first]), max(first, groups.partners[first])
        resolution = -groups.costs[first]
        if fences[kept] != fences[gone]:
            resolution, fenced = resolution / _ACROSS, fenced if has_light else max(fenced, left)
        if masses[gone] > masses[kept]:  # A group is on the side of the fence of its name.
            kept, gone = gone, kept
        joined = masses[gone]
        crossing -= 2 * resolution * groups.volumes[kept] * groups.volumes[gone]
        _join(graph, groups, kept, gone)
    return ladder, figures[0], figures[1], figures[2], figures[3], finest, fenced


@jit
def _singletons(degrees: Array, shares: Array) -> _Groups:
    count = len(shares)
    masses, costs = np.full(whole_vectors(count), np.inf), np.full(whole_vectors(count), np.inf)
    for row in range(count):
        masses[row], costs[row] = shares[row], -np.inf
    return _Groups(
        of=np.arange(count).astype(ROW),
        heads=np.arange(count),
        nexts=np.full(count, _END),
        volumes=degrees.copy(),
        masses=masses,
        partners=np.full(count, _UNKNOWN, np.int32),
        costs=costs,
        margins=np.full(count, -np.inf),
        sums=np.zeros(count),
        linked=np.empty(count + 1, ROW),
    )


@inlined
def _find_partner(graph: Graph, groups: _Groups, fences: Array, group: int) -> None:
    row, sums, found = groups.heads[group], groups.sums, 0
    while row != _END:
        for edge in range(graph.firsts[row], graph.firsts[row + 1]):
            other = groups.linked[found] = groups.of[graph.ends[ROW(edge)]]
            found += (sums[other] == 0) & (graph.strengths[ROW(edge)] > 0)
            sums[other] += graph.strengths[ROW(edge)]
        row = groups.nexts[row]
    partner, most, sums[group] = ROW(group), 0.0, 0.0
    for other in groups.linked[:found]:
        resolution = sums[other] / (groups.volumes[group] * groups.volumes[other])
        resolution *= 1 + _TIE_BREAK * sums[other]
        resolution *= 1.0 if fences[other] == fences[group] else _ACROSS
        if resolution > most:
            partner, most = other, resolution
        sums[other] = 0.0
    groups.partners[group], groups.costs[group] = partner, -most


@inlined
def _note_change(groups: _Groups, group: int) -> None:
    """Its joins must be worked out again. That covers all which may have become better."""
    partners = groups.partners
    partners[group], groups.costs[group] = _UNKNOWN, -np.inf
    for other in range(len(partners)):
        partners[other] = _UNKNOWN if partners[other] == group else partners[other]


@inlined
def _join(graph: Graph, groups: _Groups, kept: int, gone: int) -> None:
    row, groups.heads[gone] = groups.heads[gone], _END
    while row != _END:
        following = groups.nexts[row]
        _enter(graph, groups, row, kept)
        row = following
    groups.volumes[kept] += groups.volumes[gone]
    groups.masses[kept] += groups.masses[gone]
    _note_change(groups, kept)
    _note_change(groups, gone)
    groups.masses[gone] = groups.costs[gone] = np.inf


@inlined
def _enter(graph: Graph, groups: _Groups, row: int, group: int) -> None:
    groups.of[row], groups.nexts[row], groups.heads[group] = group, groups.heads[group], row
    for edge in range(graph.firsts[row], graph.firsts[row + 1]):
        groups.margins[graph.ends[ROW(edge)]] = -np.inf


@inlined
def _leave(groups: _Groups, row: int, group: int) -> None:
    earlier = groups.heads[group]
    if earlier == row:
        groups.heads[group] = groups.nexts[row]
        return
    while groups.nexts[earlier] != row:
        earlier = groups.nexts[earlier]
    groups.nexts[earlier] = groups.nexts[row]


@step
def _move(
    graph: Graph, groups: _Groups, fences: Array, resolution: float, least_share: float
) -> float:
    """Move each cluster to the neighbouring group in which it adds most to the modularity.

    Returns by how much the links inside groups have grown.
    """
    (firsts, ends, strengths, degrees, shares), gained = graph, 0.0
    volumes, masses, sums = groups.volumes, groups.masses, groups.sums
    for row in range(len(shares)):
        home, pull = groups.of[row], resolution * degrees[row]
        cost = pull * (volumes[home] - degrees[row])
        if groups.margins[row] > cost or masses[home] - shares[row] < least_share:
            continue
        for edge in range(firsts[row], firsts[row + 1]):
            sums[groups.of[ends[ROW(edge)]]] += strengths[ROW(edge)]
        own, sums[home] = sums[home], 0.0
        best, most, taken, rival = home, own - cost, own, 0.0
        for edge in range(firsts[row], firsts[row + 1]):
            group = groups.of[ends[ROW(edge)]]
            link, sums[group] = sums[group], 0.0
            worth, rival = link - pull * volumes[group], max(rival, link)
            if (worth > most) & (link > 0) & (fences[group] == fences[row]):
                best, most, taken = group, worth, link
        if best == home:
            groups.margins[row] = own - rival if rival else np.inf
        else:
            groups.margins[row] = -np.inf
            _leave(groups, row, home)
            _enter(graph, groups, row, best)
            volumes[home], masses[home] = volumes[home] - degrees[row], masses[home] - shares[row]
            volumes[best], masses[best] = volumes[best] + degrees[row], masses[best] + shares[row]
            _note_change(groups, home)
            _note_change(groups, best)
            gained += taken - own
    return gained
