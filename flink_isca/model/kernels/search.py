"""Find what is nearest to `state.point`. Where it is NaN, any usual value is as near."""

from collections.abc import Callable
from typing import Any

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined, step
from flink_isca.compiled.vectors import (
    TILE,
    VECTOR,
    Vector,
    add_square,
    as_columns,
    column_totals,
    every,
    first_true,
    least,
    load,
    load_run,
    magnitude,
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
from flink_isca.model.kernels.state import LINE, MOST_MOVED, NONE, PARTS, RUN, State

# Scaled coordinates stop here, so that float32 can sum their squares.
FURTHEST = 1e15
# What a centre is charged in a missing feature: this many times its distance beyond the usual
# values, and, to settle ties, this share of its distance from their middle.
BEYOND_USUAL, FROM_MIDDLE = 4.0, 1 / 256
# With more features, the usual number of centres is too much for the cache of one core.
WIDE = 512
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
def coordinates(state: State, values: Vector, at: int) -> Vector:
    """Values in input units, for the features from `at` on, as searches read them."""
    return narrow(scaled(state, values - load(state.origin, at), at))


@inlined
def aim(state: State, values: Array) -> None:
    """Put `point` at these values in input units."""
    for at in range(0, state.width, VECTOR):
        store(state.point, at, coordinates(state, load(values, at), at))


@inlined
def center_at(sphere: int, feature: int) -> tuple[int, int, int]:
    """The index in `centers` of one of a sphere's coordinates."""
    return sphere // LINE, feature, sphere & (LINE - 1)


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
    costs_found = load_run(costs, 0, RUN)
    best, starts = where(costs_found < np.inf, costs_found, np.inf), zeros(RUN)
    for first in range(RUN, count, RUN):
        best, starts = keep_least(best, starts, load_run(costs, first, RUN), first)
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


@inlined
def measure_spheres(state: State) -> None:
    """Fill `distances`, in whole runs. It is NaN for anchors and free rows."""
    blocks = (max(state.slots, 1) + RUN - 1) // RUN * (RUN // LINE)
    quarter = (blocks + 3) // 4
    # Wide centres overflow the CPU's cache, but those that were read last are still in it.
    state.is_backwards = state.features > WIDE and not state.is_backwards
    for done in range(quarter):
        first = quarter - 1 - done if state.is_backwards else done
        _measure_blocks(state, first, quarter, blocks - 1)
    if state.has_gaps and _has_gap(state):
        _charge_for_gaps(state)


@inlined
def _measure_blocks(state: State, first: int, apart: int, last: int) -> None:
    """Four blocks, so far apart, whose sums stay in registers while the features go by."""
    second, third, fourth = (
        first + apart,
        min(first + 2 * apart, last),
        min(first + 3 * apart, last),
    )
    sum0 = sum1 = sum2 = sum3 = zeros(LINE)
    centers = state.centers
    for feature in range(state.features):
        value = state.point[feature]
        if not (state.has_gaps and np.isnan(value)):
            sum0 = add_square(sum0, value - load_run(centers, (first, feature, 0), LINE))
            sum1 = add_square(sum1, value - load_run(centers, (second, feature, 0), LINE))
            sum2 = add_square(sum2, value - load_run(centers, (third, feature, 0), LINE))
            sum3 = add_square(sum3, value - load_run(centers, (fourth, feature, 0), LINE))
    store(state.distances, first * LINE, sum0)
    store(state.distances, second * LINE, sum1)
    store(state.distances, third * LINE, sum2)
    store(state.distances, fourth * LINE, sum3)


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
        middle = np.float32(coordinate(state, feature, mean))
        usual = np.float32(reach * state.inverse_scale[feature])
        for first in range(0, state.slots if usual < FURTHEST else 0, LINE):
            offsets = magnitude(load_run(state.centers, center_at(first, feature), LINE) - middle)
            beyond = where(offsets > usual, offsets - usual, ZERO)
            charges = offsets * offsets * pull + beyond * beyond * BEYOND_USUAL
            store(distances, first, load_run(distances, first, LINE) + charges)


@inlined
def squared_length(state: State, sphere: int) -> float:
    squares = 0.0
    for feature in range(state.features):
        squares += state.centers[center_at(sphere, feature)] ** 2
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
    best, starts = zeros(RUN) + np.inf, zeros(RUN)
    for first in range(0, state.slots, RUN):
        dilutions = narrow(load_run(state.inverse_weights, first, RUN) * weight + 1.0)
        costs = load_run(state.distances, first, RUN) / dilutions
        best, starts = keep_least(best, starts, costs, first)
    lanes, places = _folded(best, starts)
    store(state.neighbours, 0, places)
    return winner(lanes, places)


@inlined
def part_distances(state: State, point: Array, sphere: int) -> Vector:
    """The distance to each of a sphere's parts. Lanes beyond its `count` mean nothing."""
    sums = zeros(TILE)
    for at in range(0, state.width, VECTOR):
        places = load_run(state.part_points, (sphere, at, 0), TILE)
        offsets = as_columns(load(point, at)) - places
        if state.has_gaps:
            offsets = where(offsets == offsets, offsets, ZERO)
        sums = add_square(sums, offsets)
    return column_totals(sums)


@inlined
def nearest_part(state: State, point: Array, sphere: int) -> tuple[int, float]:
    """The nearest part of a sphere, and its distance, which is infinite if there is none."""
    used = ramp() < state.spheres[sphere].count
    distances = where(used, part_distances(state, point, sphere), INFINITY)
    distance = least(distances)
    return sphere * PARTS + first_true(distances == distance), as_double(distance)


@inlined
def center_distance(state: State, point: Array, sphere: int) -> float:
    """To one centre, from a point that lacks no feature."""
    distance: Any = ZERO
    for feature in range(state.features):
        offset = point[feature] - state.centers[center_at(sphere, feature)]
        distance += offset * offset
    return as_double(distance)


@step
def anchor_distance(state: State, anchor: int) -> float:
    sums = spread(0.0)
    for at in range(0, state.width, VECTOR):
        place = coordinates(state, load(state.anchors, (anchor, at)), at)
        gaps = widen(load(state.point, at) - place)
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
