"""Weighted k-means with no chance in it, quick enough to run for every message.

`points` has a row for each sphere, and `groups` numbers the group of each from 0.
"""

import numpy as np

from flink_isca.kernels import jit
from flink_isca.kernels.layout import Array

_BISECTION_ROUNDS = 3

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
    halves = _first_halves(points, weights, groups, centers)
    sides, masses = np.zeros(len(points), np.int64), np.zeros(2 * count)
    for _ in range(_BISECTION_ROUNDS):
        for row in range(len(points)):
            near, far = groups[row], groups[row] + count
            is_far = distance(points, row, halves, far) < distance(points, row, halves, near)
            sides[row] = far if is_far else near
        halves, masses = average(points, weights, sides, 2 * count)
    best, most = 0, -1.0
    for group in range(count):
        near_mass, far_mass = masses[group], masses[group + count]
        gain = distance(halves, group, halves, group + count) * near_mass * far_mass
        if gain > most * (near_mass + far_mass):
            best, most = group, gain / (near_mass + far_mass)
    split = np.empty((count + 1, points.shape[1]))
    for feature in range(points.shape[1]):
        for group in range(count):
            split[group, feature] = centers[group, feature]
        split[best, feature] = halves[best, feature]
        split[count, feature] = halves[best + count, feature]
    return split


@jit
def _first_halves(points: Array, weights: Array, groups: Array, centers: Array) -> Array:
    """Each centre, and after those a point half way to the sphere that adds most to its error."""
    count = len(centers)
    halves, worst = np.zeros((2 * count, points.shape[1])), np.zeros(count)
    for row in range(len(points)):
        group = groups[row]
        error = weights[row] * distance(points, row, centers, group)
        if error >= worst[group]:
            worst[group] = error
            for feature in range(points.shape[1]):
                halves[group, feature] = centers[group, feature]
                halves[group + count, feature] = (
                    points[row, feature] + centers[group, feature]
                ) / 2
    return halves
