"""Weighted k-means. `points` has a row for each cluster, and `groups` numbers each one's from 0."""

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.distance import nearest, squared_distance
from flink_isca.compiled.layout import Array
from flink_isca.model.view import average


def refine(points: Array, weights: Array, centers: Array, rounds: int) -> tuple[Array, float]:
    """Lloyd's rounds from these centres. Returns the groups, none of them empty, and the error."""
    groups, factors = np.full(len(points), -1), np.ones(points.shape[1])
    for _ in range(rounds):
        places, squares = nearest(points, centers, factors)
        if (places == groups).all():
            break
        groups = renumbered(places)
        centers = average(points, weights, groups, groups.max() + 1)[0]
    return groups, float(weights @ squares)


@jit
def renumbered(groups: Array) -> Array:
    """The same groups in the same order, with no number left out."""
    numbers, renamed = np.zeros(groups.max() + 1, np.int64), np.empty(len(groups), np.int64)
    for group in groups:
        numbers[group] = 1
    for group in range(1, len(numbers)):
        numbers[group] += numbers[group - 1]
    for row, group in enumerate(groups):
        renamed[row] = numbers[group] - 1
    return renamed


@jit
def spread_out(points: Array, weights: Array, count: int) -> Array:
    """The rows of first centres, with no chance in it: each is the costliest to leave out."""
    rows, least = np.zeros(count, np.int64), np.full(len(points), np.inf)
    for place in range(1, count):
        most = -1.0
        for row in range(len(points)):
            least[row] = min(least[row], squared_distance(points, row, points, rows[place - 1]))
            if weights[row] * least[row] > most:
                rows[place], most = row, weights[row] * least[row]
    return rows
