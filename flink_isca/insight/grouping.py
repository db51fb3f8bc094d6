"""How many groups the spheres form, and which."""

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.insight.kmeans import average, bisect, distance, refine, summing
from flink_isca.insight.spheres import Spheres, event_errors

MOST_CLEAR_GROUPS = 10
MOST_CUTS = 5  # where the data are one mass
EVENTS_PER_CUT = 5
# Two groups are clear when their gap is this many times the sum of their deviations.
# The halves of a bell curve reach 1.3, and those of an even spread 1.7.
CLEAR = 2.0
LEAST_GAIN = 0.1
# The bar for as many groups as there were before, which keeps their number from flickering.
LENIENCE = 0.9
ROUNDS = 3


def group(spheres: Spheres, wanted: int | None = None, before: int = 0) -> tuple[Array, float]:
    """Each sphere's group and the error between spheres, for `wanted` groups or a chosen number."""
    most = min(wanted or MOST_CLEAR_GROUPS, len(spheres.ids))
    ladder, errors = _ladder(spheres.points, spheres.weights, most)
    rung = len(errors) - 1 if wanted else _choose(spheres, ladder, errors, before)
    return ladder[rung], errors[rung]


def _choose(spheres: Spheres, ladder: Array, errors: Array, before: int) -> int:
    """The most groups that are clear of one another or, failing that, a few cuts of the mass."""
    points, weights = spheres.points, spheres.weights
    totals = (errors + (weights * spheres.scatters).sum()).tolist()
    bars = [LENIENCE if rung + 1 == before else 1.0 for rung in range(len(errors))]
    clear = 0
    events = int(spheres.sizes.sum())
    for rung in range(min(len(errors), events // 2) - 1, 0, -1):  # Lone events are no groups.
        bar = CLEAR * bars[rung]
        if _are_clear(
            points, weights, spheres.scatters, spheres.sizes, ladder[rung], rung + 1, bar
        ):
            clear = rung
            break
    # A small group beside one great mass leaves most of the story untold.
    if totals[clear] < totals[0] / 2 or np.bincount(ladder[clear], weights).max() < 0.8:
        return clear
    gainful = (
        rung
        for rung in range(1, min(MOST_CUTS, len(errors), events // EVENTS_PER_CUT))
        if totals[rung - 1] - totals[rung] > LEAST_GAIN * bars[rung] ** 3 * totals[rung - 1]
    )
    return max(clear, max(gainful, default=0))


@jit
def _ladder(points: Array, weights: Array, most: int) -> tuple[Array, Array]:
    """The groups and the error for 1, 2, ... `most` groups, or until no split gains anything."""
    ladder, errors = np.zeros((most, len(points)), np.int64), np.zeros(most)
    centers, _ = average(points, weights, ladder[0], np.int64(1))
    for rung in range(most):
        if rung:
            centers = bisect(points, weights, ladder[rung - 1], rung)
        groups, errors[rung] = refine(points, weights, centers, np.int64(ROUNDS))
        if rung and errors[rung - 1] <= 1e-20 * errors[0]:
            return ladder[:rung], errors[:rung]
        for row in range(len(points)):
            ladder[rung, row] = groups[row]
    return ladder, errors


@jit
def _are_clear(
    points: Array,
    weights: Array,
    scatters: Array,
    sizes: Array,
    groups: Array,
    count: int,
    bar: float,
) -> bool:
    """Whether each group is clear of each other one, by more than chance would make it."""
    centers, masses = average(points, weights, groups, count)
    events, error = np.zeros(count), event_errors(points, weights, scatters, groups, centers).sum()
    for row in range(len(points)):
        events[groups[row]] += sizes[row]
    for first in range(count - 1, 0, -1):
        for second in range(first):
            fewest = max(min(events[first], events[second]), 1.0)
            gap = distance(centers, first, centers, second)
            if not gap or not masses[first] or not masses[second]:
                return False
            unknown = error / points.shape[1] / fewest  # A lone event has a spread too.
            width = np.sqrt(
                _variance(points, weights, scatters, groups, centers, first, second) + unknown
            ) + np.sqrt(
                _variance(points, weights, scatters, groups, centers, second, first) + unknown
            )
            beyond_chance = np.sqrt(max(gap - 2 * error / fewest, 0.0))
            if beyond_chance <= bar * (1 + 2 / np.sqrt(fewest)) * width:
                return False
    return True


@summing
def _variance(
    points: Array,
    weights: Array,
    scatters: Array,
    groups: Array,
    centers: Array,
    group: int,
    other: int,
) -> float:
    """That of a group's events along the line to another group. Spheres count as round."""
    length, total, mass = distance(centers, group, centers, other), 0.0, 0.0
    for row in range(len(points)):
        if groups[row] == group:
            along = 0.0
            for feature in range(points.shape[1]):
                origin = centers[group, feature]
                along += (points[row, feature] - origin) * (centers[other, feature] - origin)
            total += weights[row] * (along / length * along + scatters[row] / points.shape[1])
            mass += weights[row]
    return total / mass
