"""Find what is nearest to `state.point`. Where it is NaN, any usual value is as near."""

from collections.abc import Callable
from typing import Any

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined, step
from flink_isca.compiled.vectors import (
    VECTOR,
    Vector,
    add_square,
    every,
    first_true,
    least,
    load,
    load_run,
    narrow,
    pick,
    ramp,
    section,
    spread,
    store,
    total,
    where,
    widen,
    zeros,
)
from flink_isca.model.kernels.moments import usual_range
from flink_isca.model.kernels.state import LONG_RUN, MOST_MOVED, NONE, PARTS, SHORT_RUN, State

# Scaled coordinates stop here, so that float32 can sum their squares.
FURTHEST = 1e15
# What a centre is charged in a missing feature: this many times its distance beyond the usual
# values, and, to settle ties, this share of its distance from their middle.
BEYOND_USUAL, FROM_MIDDLE = 4.0, 1 / 256
# In numba, `float` would leave a float32 as it is.
as_double: Callable[[float], float] = np.float64  # type: ignore[assignment]
ZERO, INFINITY = np.float32(0), np.float32(np.inf)


@inlined
def scaled(state: State, offsets: Vector, at: int) -> Vector:
    """Differences in input units, for the features from `at` on, as scaled ones."""
    vector = offsets * load(state.inverse_scale, at)
    vector = where(vector > FURTHEST, FURTHEST, vector)
    return where(vector < -FURTHEST, -FURTHEST, vector)


@inlined
def coordinate(state: State, feature: int, value: float) -> float:
    """One value in input units, as `aim` would put it."""
    offset = (value - state.origin[feature]) * state.inverse_scale[feature]
    return min(max(offset, -FURTHEST), FURTHEST)


@inlined
def aim(state: State, values: Array) -> None:
    """Put `point` at these values in input units."""
    for at in range(0, state.width, VECTOR):
        offsets = load(values, at) - load(state.origin, at)
        store(state.point, at, narrow(scaled(state, offsets, at)))


@inlined
def note_move(state: State, sphere: int) -> None:
    """A centre has changed, which the searches that were made ahead must hear of."""
    count = state.moved_count
    if state.has_answers and count <= MOST_MOVED:
        for at in range(count):
            if state.moved[at] == sphere:
                return
        if count < MOST_MOVED:
            state.moved[count] = sphere
        state.moved_count += 1


@inlined
def keep_least(best: Vector, places: Vector, costs: Vector, place: Vector) -> tuple[Vector, Vector]:
    """Carry each lane's least cost, and where it was, through a search. NaN never wins."""
    better = costs < best
    return where(better, costs, best), where(better, place, places)


@inlined
def winner(best: Vector, places: Vector) -> tuple[int, float]:
    """End a search that began with infinite costs and places of `NONE`."""
    cost = least(best)
    return int(pick(places, first_true(best == cost))), as_double(cost)


@inlined
def least_of(costs: Array, count: int) -> tuple[Vector, Vector]:
    """For each lane, the least of these costs and its place."""
    costs_found = load_run(costs, 0, SHORT_RUN)
    best, starts = where(costs_found < np.inf, costs_found, np.inf), zeros(SHORT_RUN)
    for first in range(SHORT_RUN, count, SHORT_RUN):
        best, starts = keep_least(best, starts, load_run(costs, first, SHORT_RUN), first)
    return _folded(best, starts)


@inlined
def _folded(best: Vector, starts: Vector) -> tuple[Vector, Vector]:
    """From the least in each lane of a run, and where that run began, to those of eight lanes."""
    low, low_places = keep_least(
        section(best, 0), section(starts, 0), section(best, 1), section(starts, 1) + VECTOR
    )
    high, high_places = keep_least(
        section(best, 2), section(starts, 2), section(best, 3), section(starts, 3) + VECTOR
    )
    best, places = keep_least(low, low_places, high, high_places + 2 * VECTOR)
    return best, where(best < np.inf, places + ramp(), NONE)


def _run_measurer(length: int) -> Callable[[State, int], None]:
    @inlined
    def measure_run(state: State, first: int) -> None:
        """The sums for a whole run of centres stay in registers while the features go by."""
        sums, centers = zeros(length), state.centers
        for feature in range(state.features):
            run = load_run(centers, (feature, first), length)
            value = state.point[feature]
            if not (state.has_gaps and np.isnan(value)):
                sums = add_square(sums, value - run)
        store(state.distances, first, sums)

    measure_run.__qualname__ += str(length)
    return measure_run


_measure_short_run, _measure_long_run = _run_measurer(SHORT_RUN), _run_measurer(LONG_RUN)


@inlined
def measure_spheres(state: State) -> None:
    """Fill `distances`. It is NaN for anchors and free rows."""
    for first in range(0, max(state.slots, 1), LONG_RUN):
        if state.slots - first <= SHORT_RUN:
            _measure_short_run(state, first)
        else:
            _measure_long_run(state, first)
    if state.has_gaps and _has_gap(state):
        _charge_for_gaps(state)


@inlined
def _has_gap(state: State) -> bool:
    is_whole = True
    for at in range(0, state.width, VECTOR):
        is_whole &= every(load(state.point, at) == load(state.point, at))
    return not is_whole


@step
def _charge_for_gaps(state: State) -> None:
    """Keep events that lack a feature out of the spheres that are extreme in it."""
    pull = np.float32(0.0 if state.radius or state.merge_distance else FROM_MIDDLE)
    distances = state.distances
    for feature in range(state.features):
        if not np.isnan(state.point[feature]):
            continue
        mean, reach = usual_range(state, feature)
        middle, centers = np.float32(coordinate(state, feature, mean)), state.centers[feature]
        usual = np.float32(reach * state.inverse_scale[feature])
        # Whole runs, so that the loop vectorises with nothing left over.
        for sphere in range(state.slots + -state.slots % SHORT_RUN if usual < FURTHEST else 0):
            offset = abs(centers[sphere] - middle)
            beyond = offset - usual if offset > usual else ZERO
            distances[sphere] += offset * offset * pull + beyond * beyond * np.float32(BEYOND_USUAL)


@inlined
def squared_length(state: State, sphere: int) -> float:
    squares = 0.0
    for feature in range(state.features):
        squares += state.centers[feature, sphere] ** 2
    return squares


@step
def cosine_distance(state: State, own: float, sphere: int, distance: float) -> float:
    """From a point of squared length `own`. A centre is a mean of directions, and so is shorter."""
    squares = squared_length(state, sphere)
    if own * squares == 0.0 or distance == 0.0:
        return distance
    return max(0.0, 1.0 - (own + squares - distance) / (2.0 * np.sqrt(own * squares)))


@step
def nearest_sphere(state: State) -> tuple[int, float]:
    """The nearest sphere that is not an anchor, and its distance."""
    measure_spheres(state)
    best, places = least_of(state.distances, state.slots)
    return winner(best, places)


@step
def cheapest_host(state: State, weight: float, excluded: int) -> tuple[int, float]:
    """The settled sphere whose error grows least by taking this weight, and the growth per weight.

    That is Ward's cost, distance * W / (W + weight). For no weight it is the distance. It leaves
    the cheapest of each lane in `neighbours`.
    """
    measure_spheres(state)
    state.distances[excluded] = np.nan
    best, starts = zeros(SHORT_RUN) + np.inf, zeros(SHORT_RUN)
    for first in range(0, state.slots, SHORT_RUN):
        dilutions = narrow(load_run(state.inverse_weights, first, SHORT_RUN) * weight + 1.0)
        costs = load_run(state.distances, first, SHORT_RUN) / dilutions
        best, starts = keep_least(best, starts, costs, first)
    lanes, places = _folded(best, starts)
    store(state.neighbours, 0, places)
    return winner(lanes, places)


@inlined
def _add_feature(state: State, sphere: int, feature: int, sums: Vector) -> Vector:
    return add_square(sums, state.point[feature] - load(state.part_points, (sphere, feature, 0)))


@inlined
def part_distances(state: State, sphere: int) -> Vector:
    """The distance to each of a sphere's parts. Lanes beyond its `count` mean nothing."""
    # Several sums keep the CPU busy while each waits for its last addition.
    sum0 = sum1 = sum2 = sum3 = spread(ZERO)
    in_fours = 0 if state.has_gaps else state.features & ~3
    for feature in range(0, in_fours, 4):
        sum0 = _add_feature(state, sphere, feature, sum0)
        sum1 = _add_feature(state, sphere, feature + 1, sum1)
        sum2 = _add_feature(state, sphere, feature + 2, sum2)
        sum3 = _add_feature(state, sphere, feature + 3, sum3)
    for feature in range(in_fours, state.features):
        if not (state.has_gaps and np.isnan(state.point[feature])):
            sum0 = _add_feature(state, sphere, feature, sum0)
    return (sum0 + sum1) + (sum2 + sum3)


@inlined
def nearest_part(state: State, sphere: int) -> tuple[int, float]:
    """The nearest part of a sphere, and its distance, which is infinite if there is none."""
    used = ramp() < state.spheres[sphere].count
    distances = where(used, part_distances(state, sphere), INFINITY)
    distance = least(distances)
    return sphere * PARTS + first_true(distances == distance), as_double(distance)


@inlined
def center_distance(state: State, sphere: int) -> float:
    """To one centre, from a point that lacks no feature."""
    distance: Any = ZERO
    for feature in range(state.features):
        offset = state.point[feature] - state.centers[feature, sphere]
        distance += offset * offset
    return as_double(distance)


@step
def anchor_distance(state: State, anchor: int) -> float:
    sums = spread(0.0)
    for at in range(0, state.width, VECTOR):
        place = scaled(state, load(state.anchors, (anchor, at)) - load(state.origin, at), at)
        gaps = widen(load(state.point, at) - narrow(place))
        sums = add_square(sums, where(gaps == gaps, gaps, 0.0))
    apart = total(sums)
    for feature in range(state.features if state.has_gaps else 0):
        if np.isnan(state.point[feature]):
            middle, reach = usual_range(state, feature)
            beyond = max(abs(state.anchors[anchor, feature] - middle) - reach, 0.0)
            apart += BEYOND_USUAL * min(beyond * state.inverse_scale[feature], FURTHEST) ** 2
    return apart


@step
def nearest_anchor(state: State) -> tuple[int, float, float]:
    """The anchor that is fewest of its own radii away: its sphere, distance and radius."""
    sphere, distance, radius = NONE, np.inf, 1.0
    for anchor in range(state.anchor_count):
        apart = anchor_distance(state, anchor)
        if apart / state.anchor_radii[anchor] < distance / radius:
            sphere, distance = state.anchor_spheres[anchor], apart
            radius = state.anchor_radii[anchor]
    return sphere, distance, radius
