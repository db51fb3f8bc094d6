"""A graph of neighbouring clusters, and the ladder of ever fewer groups that it gives.

The two groups with the greatest link, over the product of their degrees, join again and again.
That ratio is a modularity resolution, and it falls as groups join.
"""

from typing import NamedTuple, Self

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import step
from flink_isca.insight.neighbours import MOST_NEIGHBOURS, Neighbours

_STRICTNESS = 1.0
_FAINTEST = 1e-9  # the link across a gulf, which only says what is nearest
_ROW = np.uint32  # An index with no sign is spared the test for counting from the end.


class Ladder(NamedTuple):
    """Row `k` has `k` groups. Row 0 is unused."""

    groups: Array  # each cluster's group, named by a number below the count of clusters
    resolutions: Array  # that of the join which made the row
    largest: Array  # the share of the largest group
    joined: Array  # the share of the lighter of the two groups that had just joined
    modularities: Array  # with the links between groups counting `_STRICTNESS` times
    finest: int  # the last row in which every group is large enough
    fenced: int  # the first row in which no join has crossed a fence


class Graph(NamedTuple):
    """The links of cluster `i` are those from `firsts[i]` to `firsts[i + 1]`. They sum to 1."""

    firsts: Array
    ends: Array
    strengths: Array
    degrees: Array
    shares: Array

    @classmethod
    def of(cls, neighbours: Neighbours, shares: Array) -> Self:
        links = _link(*neighbours, shares)
        _connect(links, neighbours.gaps)
        firsts, ends, strengths, degrees = _compact(links)
        return cls(firsts, ends, strengths, degrees, shares)

    def ladder(self, most: int, least_share: float, fences: Array) -> Ladder:
        """From `most` groups down to one. Those under `least_share` join first.

        Clusters with the same number in `fences` join one another before any others.
        """
        return Ladder(*_descend(*self, fences, least_share, most))


@jit
def _link(gaps: Array, nearest: Array, reach: Array, shares: Array) -> Array:
    """Each distance counts against those around its two ends, so thin ground holds together too."""
    links = np.zeros(gaps.shape)
    for row in range(len(gaps)):
        for other in nearest[row]:
            if not links[row, other]:
                remoteness = min(gaps[row, other] / (reach[row] * reach[other] + 1e-300), 1e30)
                closeness = np.exp(-remoteness) + _FAINTEST / (1 + remoteness)
                strength = np.sqrt(shares[row] * shares[other]) * closeness
                links[row, other] = links[other, row] = strength
    return links


@jit
def _connect(links: Array, gaps: Array) -> None:
    """Add the least spanning tree, faintly, so that the ladder comes down to one group."""
    count = len(gaps)
    hosts, least, barred = np.zeros(count, np.int64), np.full(count, np.inf), np.zeros(count)
    row, unit = 0, 0.0
    for _ in range(count - 1):
        barred[row] = least[row] = np.inf
        for other in range(count):  # with no branch, which vectorises
            gap = gaps[row, other] + barred[other]
            hosts[other] = row if gap < least[other] else hosts[other]
            least[other] = gap if gap < least[other] else least[other]
        best, shortest = 0, np.inf
        for other in range(count):
            if least[other] < shortest:
                best, shortest = other, least[other]
        row, unit = best, unit or least[best]
        if not links[row, hosts[row]]:
            faint = _FAINTEST**2 / (1 + min(least[row] / (unit + 1e-300), 1e30))
            links[row, hosts[row]] = links[hosts[row], row] = faint


@jit
def _compact(links: Array) -> tuple[Array, Array, Array, Array]:
    count, length, total = len(links), 0, 0.0
    room = 2 * (MOST_NEIGHBOURS + 1) * count
    firsts, ends = np.zeros(count + 1, _ROW), np.zeros(room, _ROW)
    strengths, degrees = np.zeros(room), np.zeros(count)
    for row in range(count):
        for other in range(count):
            if links[row, other]:
                ends[length], strengths[length] = other, links[row, other]
                length, total = length + 1, total + links[row, other]
        firsts[row + 1] = length
    for row in range(count):
        for edge in range(firsts[row], firsts[row + 1]):
            strengths[edge] /= total
            degrees[row] += strengths[edge]
    return firsts, ends, strengths, degrees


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
    count = len(shares)
    rows = min(most, count) + 1
    ladder, figures = np.zeros((rows, count), np.int64), np.zeros((4, rows))
    groups, volumes, masses = np.arange(count).astype(_ROW), degrees.copy(), shares.copy()
    between, sums = np.zeros((count, count), _ROW), np.zeros(count)
    pairs, powers, length = np.zeros((len(ends), 2), _ROW), np.zeros(len(ends)), 0
    for row in range(count):
        for edge in range(firsts[row], firsts[row + 1]):
            if row < ends[edge]:
                pairs[length, 0], pairs[length, 1] = row, ends[edge]
                powers[length], length = strengths[edge], length + 1
    crossing, totals, live = np.zeros((length, 2), _ROW), np.zeros(length), 0
    is_inside = np.zeros(count, np.bool_)
    resolution, joined, finest, fenced = np.inf, 0.0, 1, 1
    kept, gone, lightest, places = 0, 0, 0, np.zeros(count, _ROW)
    for left in range(count, 0, -1):
        # Once no group is too light, none becomes so again.
        scanned, lightest, least = count if lightest >= 0 else 0, -1, least_share
        for group in range(scanned):
            if masses[group] < least:
                lightest, least = group, masses[group]
        is_stale = left == count
        if left < rows:
            if lightest < 0:
                finest, pull = max(finest, left), min(resolution, 1.0)
                graph = firsts, ends, strengths, degrees, shares
                standing = groups, volumes, masses, is_inside
                is_stale |= _move(*graph, fences, *standing, sums, pull, least_share)
            largest, modularity = 0.0, 0.0
            for row in range(count):
                ladder[left, row], mass = groups[row], masses[groups[row]]
                largest, modularity = max(largest, mass), modularity + shares[row] * (1 - mass)
            figures[0, left], figures[1, left] = resolution, largest
            figures[2, left], figures[3, left] = joined, modularity
        if is_stale:
            live = _gather(pairs, powers, length, groups, between, crossing, totals)
        else:  # No cluster has moved, so only the links of the two that joined have changed.
            live = _unite(kept, gone, crossing, totals, live, places)
        for place in range(live if left < rows else 0):
            figures[3, left] -= 2 * _STRICTNESS * totals[place]
        kept, gone, resolution, crosses = _best_join(
            crossing, totals, live, volumes, fences, lightest
        )
        if crosses and lightest < 0:
            fenced = max(fenced, left)
        if masses[gone] > masses[kept]:  # A group is on the side of the fence of its name.
            kept, gone = gone, kept
        joined = masses[gone]
        volumes[kept], masses[kept] = volumes[kept] + volumes[gone], masses[kept] + masses[gone]
        masses[gone] = np.inf
        for row in range(count):
            groups[row] = kept if groups[row] == gone else groups[row]
    return ladder, figures[0], figures[1], figures[2], figures[3], finest, fenced


@step
def _gather(
    pairs: Array,
    strengths: Array,
    length: int,
    groups: Array,
    between: Array,
    crossing: Array,
    totals: Array,
) -> int:
    """Write each two linked groups to `crossing` and their link to `totals`, and count them.

    `between` is a table of zeros to work in.
    """
    found = 0
    for edge in range(length):
        first, second = groups[pairs[edge, 0]], groups[pairs[edge, 1]]
        if first != second:
            first, second = min(first, second), max(first, second)
            strength, place = strengths[edge], between[first, second]
            if place:
                totals[place - 1] += strength
            else:
                crossing[found, 0], crossing[found, 1], totals[found] = first, second, strength
                found = between[first, second] = found + 1
    for place in range(found):
        between[crossing[place, 0], crossing[place, 1]] = 0
    return found


@step
def _unite(kept: int, gone: int, crossing: Array, totals: Array, length: int, places: Array) -> int:
    """Pass the links of `gone` to `kept`, and count all that are left. `places` is of zeros."""
    found = 0
    for edge in range(length):
        first, second, total = crossing[edge, 0], crossing[edge, 1], totals[edge]
        is_first, is_second = (first == kept) | (first == gone), (second == kept) | (second == gone)
        if is_first | is_second:
            if is_first and is_second:
                continue
            other = second if is_first else first
            if places[other]:
                totals[places[other] - 1] += total
                continue
            first, second, places[other] = min(_ROW(kept), other), max(_ROW(kept), other), found + 1
        crossing[found, 0], crossing[found, 1], totals[found] = first, second, total
        found += 1
    for group in range(len(places)):
        places[group] = 0
    return found


@step
def _best_join(
    crossing: Array, totals: Array, length: int, volumes: Array, fences: Array, lightest: int
) -> tuple[int, int, float, bool]:
    """Two groups, their resolution, and whether a fence is between them.

    One of them is `lightest`, unless that is -1.
    """
    kept, gone, resolution, crosses = 0, 0, -1.0, True
    for place in range(length):
        first, second = crossing[place, 0], crossing[place, 1]
        if (lightest < 0) | (lightest == first) | (lightest == second):
            product = volumes[first] * volumes[second]
            is_better, across = (
                totals[place] > resolution * product,
                fences[first] != fences[second],
            )
            if (is_better & (across == crosses)) | (crosses & (not across)):
                kept, gone, resolution, crosses = first, second, totals[place] / product, across
    return kept, gone, resolution, crosses


@jit(_nrt=False)
def _move(
    firsts: Array,
    ends: Array,
    strengths: Array,
    degrees: Array,
    shares: Array,
    fences: Array,
    groups: Array,
    volumes: Array,
    masses: Array,
    is_inside: Array,
    sums: Array,
    resolution: float,
    least_share: float,
) -> bool:
    """Move each cluster to the neighbouring group in which it adds most to the modularity.

    `is_inside` marks those known to have no neighbour in another group. Returns whether any moved.
    """
    has_moved = False
    for row in range(len(groups)):
        if is_inside[row]:
            continue
        home, is_alike = groups[row], True
        for edge in range(firsts[row], firsts[row + 1]):
            is_alike &= groups[ends[edge]] == home
        is_inside[row] = is_alike
        if is_alike or masses[home] - shares[row] < least_share:
            continue
        for edge in range(firsts[row], firsts[row + 1]):
            sums[groups[ends[edge]]] += strengths[edge]
        pull = resolution * degrees[row]
        best, most = home, sums[home] - pull * (volumes[home] - degrees[row])
        for edge in range(firsts[row], firsts[row + 1]):
            group = groups[ends[edge]]
            is_open = group != home and sums[group] and fences[group] == fences[row]
            if is_open and sums[group] - pull * volumes[group] > most:
                best, most = group, sums[group] - pull * volumes[group]
            sums[group] = 0.0
        if best != home:
            groups[row], has_moved = best, True
            for edge in range(firsts[row], firsts[row + 1]):
                is_inside[ends[edge]] = False
            volumes[home], masses[home] = volumes[home] - degrees[row], masses[home] - shares[row]
            volumes[best], masses[best] = volumes[best] + degrees[row], masses[best] + shares[row]
    return has_moved
