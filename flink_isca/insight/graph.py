"""A graph of neighbouring clusters, with links by how near and how heavy they are."""

from typing import NamedTuple, Self

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.distance import whole_vectors
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined
from flink_isca.insight.neighbours import Neighbours, first_least

ROW = np.uint32  # An index with no sign is spared the test for counting from the end.
_FAINTEST = 1e-9  # the link across a gulf, which only says what is nearest


class Graph(NamedTuple):
    """The links of cluster `i` are those from `firsts[i]` to `firsts[i + 1]`. They sum to 1."""

    firsts: Array
    ends: Array
    strengths: Array
    degrees: Array
    shares: Array

    @classmethod
    def of(cls, neighbours: Neighbours, shares: Array) -> Self:
        firsts, ends, strengths, degrees = _link(*neighbours, shares)
        return cls(firsts, ends, strengths, degrees, shares)


@jit
def _link(
    gaps: Array, nearest: Array, reach: Array, shares: Array
) -> tuple[Array, Array, Array, Array]:
    """Each distance counts against those around its two ends, so thin ground holds together too.

    The least spanning tree is added faintly, so that the ladder comes down to one group.
    """
    count, length = len(gaps), 0
    pairs, powers = np.empty((nearest.size + count, 2), ROW), np.empty(nearest.size + count)
    for row in range(count):
        for rank in range(nearest.shape[1]):
            other = nearest[row, rank]
            if other > row or not _is_among(nearest, other, row):
                remoteness = min(gaps[row, other] / (reach[row] * reach[other] + 1e-300), 1e30)
                closeness = np.exp(-remoteness) + _FAINTEST / (1 + remoteness)
                pairs[length, 0], pairs[length, 1] = row, other
                powers[length] = np.sqrt(shares[row] * shares[other]) * closeness
                length += 1
    hosts, unit = _spanning_tree(gaps)
    for row in range(1, count):
        if not _is_among(nearest, row, hosts[row]) and not _is_among(nearest, hosts[row], row):
            faint = _FAINTEST**2 / (1 + min(gaps[row, hosts[row]] / (unit + 1e-300), 1e30))
            pairs[length, 0], pairs[length, 1] = row, hosts[row]
            powers[length], length = faint, length + 1
    return _by_cluster(pairs[:length], powers[:length], count)


@inlined
def _is_among(nearest: Array, row: int, other: int) -> bool:
    is_among = False
    for rank in range(nearest.shape[1]):
        is_among |= nearest[row, rank] == other
    return is_among


@jit
def _spanning_tree(gaps: Array) -> tuple[Array, float]:
    """The cluster from which each but the first hangs, and the first gap in the tree."""
    count, row, unit = len(gaps), 0, 0.0
    hosts, barred = np.zeros(count, np.int64), np.zeros(count)
    least = np.full(whole_vectors(count), np.inf)
    for _ in range(count - 1):
        barred[row] = least[row] = np.inf
        for other in range(count):  # with no branch, which vectorises
            gap = gaps[row, other] + barred[other]
            hosts[other] = row if gap < least[other] else hosts[other]
            least[other] = gap if gap < least[other] else least[other]
        row = first_least(least)
        unit = unit or least[row]
    return hosts, unit


@jit
def _by_cluster(pairs: Array, powers: Array, count: int) -> tuple[Array, Array, Array, Array]:
    """The arrays of a `Graph`, in which each pair is a link of both its clusters."""
    firsts, degrees, total = np.zeros(count + 1, ROW), np.zeros(count), 2 * powers.sum()
    ends, strengths = np.empty(pairs.size, ROW), np.empty(pairs.size)
    for row in pairs.flat:
        firsts[row] += 1
    for row in range(count):
        firsts[row + 1] += firsts[row]
    for pair in range(len(pairs)):
        for side in range(2):
            row = pairs[pair, side]
            firsts[row] -= 1
            ends[firsts[row]], strengths[firsts[row]] = pairs[pair, 1 - side], powers[pair] / total
            degrees[row] += powers[pair] / total
    return firsts, ends, strengths, degrees
