"""Weighted k-means with no chance in it, quick enough to run for every message.

`points` has a row for each sphere, and `groups` numbers the group of each from 0.
"""

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array

_BISECTION_ROUNDS = 6

# Sums may be reordered, so that they vectorise. Every input is finite.
summing = jit(fastmath={"reassoc"})


@summing
def distance(first: Array, row: int, second: Array, other: int) -> float:
    """Squared. It takes whole tables, since a view of a row would cost more than the sum."""
    total = 0.0
    for feature in range(first.shape[1]):
        gap = first[row, feature] - second[other, feature]
        total += gap * gap
    return total


@jit
def average(points: Array, weights: Array, groups: Array, count: int) -> tuple[Array, Array]:
    """The centre and the weight of each group."""
    centers, masses = np.zeros((count, points.shape[1])), np.zeros(count)
    for row in range(len(points)):
        masses[groups[row]] += weights[row]
    for row in range(len(points)):
        group = groups[row]
        part = weights[row] / masses[group]
        for feature in range(points.shape[1]):
            centers[group, feature] += part * points[row, feature]
    return centers, masses


@jit
def refine(points: Array, weights: Array, centers: Array, rounds: int) -> tuple[Array, float]:
    """Lloyd's rounds from these centres. Returns the groups, some perhaps empty, and the error."""
    count, groups = len(centers), np.zeros(len(points), np.int64)
    masses = np.ones(count)
    for turn in range(rounds):
        moved = turn == 0
        for row in range(len(points)):
            nearest, least = 0, np.inf
            for group in range(count):
                gap = distance(points, row, centers, group)
                if gap < least and masses[group]:
                    nearest, least = group, gap
            moved |= groups[row] != nearest
            groups[row] = nearest
        if not moved:
            break
        centers, masses = average(points, weights, groups, count)
    error = 0.0
    for row in range(len(points)):
        error += weights[row] * distance(points, row, centers, groups[row])
    return groups, error


@jit
def bisect(points: Array, weights: Array, groups: Array, count: int) -> Array:
    """The centres after splitting the one group that gains most by it."""
    centers, _ = average(points, weights, groups, count)
    split, most = np.zeros((count + 1, points.shape[1])), -1.0
    # A far sphere leads to a small group, and a heavy one to a large group.
    for by_distance in (True, False):
        halves = _first_halves(points, weights, groups, centers, by_distance)
        halves, masses = _settle_halves(points, weights, groups, halves)
        for near in range(count):
            far = near + count
            gain = distance(halves, near, halves, far) * masses[near] * masses[far]
            if gain > most * (masses[near] + masses[far]):
                most = gain / (masses[near] + masses[far])
                for feature in range(points.shape[1]):
                    for group in range(count):
                        split[group, feature] = centers[group, feature]
                    split[near, feature] = halves[near, feature]
                    split[count, feature] = halves[far, feature]
    return split


@jit
def _first_halves(
    points: Array, weights: Array, groups: Array, centers: Array, by_distance: bool
) -> Array:
    """Each centre, and after those a point half way to its group's heaviest or costliest sphere."""
    count = len(centers)
    halves, highest = np.zeros((2 * count, points.shape[1])), np.zeros(count)
    for row, group in enumerate(groups):
        rank = weights[row] * (distance(points, row, centers, group) if by_distance else 1.0)
        if rank >= highest[group]:
            highest[group] = rank
            for feature in range(points.shape[1]):
                middle = centers[group, feature]
                halves[group, feature] = middle
                halves[group + count, feature] = (points[row, feature] + middle) / 2
    return halves


@jit
def _settle_halves(
    points: Array, weights: Array, groups: Array, halves: Array
) -> tuple[Array, Array]:
    """Two-means within every group at once. Returns the halves' centres and weights."""
    sides, masses = np.full(len(points), -1), np.zeros(len(halves))
    for _ in range(_BISECTION_ROUNDS):
        moved = False
        for row, near in enumerate(groups):
            far = near + len(halves) // 2
            is_far = distance(points, row, halves, far) < distance(points, row, halves, near)
            moved |= sides[row] != (far if is_far else near)
            sides[row] = far if is_far else near
        if not moved:
            break
        halves, masses = average(points, weights, sides, len(halves))
    return halves, masses
