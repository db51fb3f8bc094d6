"""Find what is nearest to `state.point`. Features in which it is NaN do not count."""

import numpy as np

from flink_isca.kernels.lanes import (
    LANES,
    Lanes,
    add_square,
    least,
    load,
    narrow,
    ramp,
    spread,
    store,
    total,
    where,
    widen,
)
from flink_isca.kernels.layout import Array
from flink_isca.kernels.state import NONE, PARTS, SCAN_GROUP, State
from flink_isca.kernels.steps import inlined, step

# Scaled coordinates stop here, so that float32 can sum their squares.
FURTHEST = 1e15
ZERO, INFINITY = np.float32(0), np.float32(np.inf)


@inlined
def scaled(state: State, offsets: Lanes, at: int) -> Lanes:
    """Differences in input units, for the features from `at` on, as scaled ones."""
    lanes = offsets * load(state.zoom, at)
    lanes = where(FURTHEST < lanes, FURTHEST, lanes)  # noqa: SIM300
    return where(lanes < -FURTHEST, -FURTHEST, lanes)


@inlined
def aim(state: State, values: Array) -> None:
    """Put `point` at these values in input units."""
    for at in range(0, state.width, LANES):
        offsets = load(values, at) - load(state.origin, at)
        store(state.point, at, narrow(scaled(state, offsets, at)))


@inlined
def keep_least(best: Lanes, places: Lanes, costs: Lanes, first: int) -> tuple[Lanes, Lanes]:
    """Carry each lane's least cost, and where it was, through a search. NaN never wins."""
    better = costs < best
    return where(better, costs, best), where(better, ramp() + first, places)


@inlined
def winner(best: Lanes, places: Lanes) -> tuple[int, float]:
    """End a search that began with infinite costs and places of `NONE`. The first place wins."""
    cost = least(best)
    return np.int64(least(where(best == cost, places, INFINITY))), np.float64(cost)


@inlined
def _group_distances(state: State, first: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Four sums side by side keep the CPU busy while each waits for its last addition."""
    centers, block = state.centers, first >> 3
    sum0 = sum1 = sum2 = sum3 = spread(ZERO)
    for feature in range(state.features):
        value = state.point[feature]
        if not np.isnan(value):
            sum0 = add_square(sum0, load(centers, (block, feature, 0)) - value)
            sum1 = add_square(sum1, load(centers, (block + 1, feature, 0)) - value)
            sum2 = add_square(sum2, load(centers, (block + 2, feature, 0)) - value)
            sum3 = add_square(sum3, load(centers, (block + 3, feature, 0)) - value)
    return sum0, sum1, sum2, sum3


@inlined
def nearest_sphere(state: State) -> tuple[int, float]:
    """The nearest sphere that is not an anchor, and its distance."""
    best, places = spread(INFINITY), spread(np.float32(NONE))
    for first in range(0, state.slots, SCAN_GROUP):
        sum0, sum1, sum2, sum3 = _group_distances(state, first)
        best, places = keep_least(best, places, sum0, first)
        best, places = keep_least(best, places, sum1, first + LANES)
        best, places = keep_least(best, places, sum2, first + 2 * LANES)
        best, places = keep_least(best, places, sum3, first + 3 * LANES)
    return winner(best, places)


@inlined
def _keep_cheapest(
    state: State, best: Lanes, places: Lanes, distances: Lanes, first: int, weight: float
) -> tuple[Lanes, Lanes]:
    costs = distances / narrow(load(state.lightness, first) * weight + 1.0)
    return keep_least(best, places, costs, first)


@step
def cheapest_host(state: State, weight: float, excluded: int) -> tuple[int, float]:
    """The settled sphere whose error grows least by taking this weight, and the growth per weight.

    That is Ward's cost, distance * W / (W + weight). For no weight it is the distance.
    """
    lightness, state.lightness[excluded] = state.lightness[excluded], np.nan
    best, places = spread(INFINITY), spread(np.float32(NONE))
    for first in range(0, state.slots, SCAN_GROUP):
        sum0, sum1, sum2, sum3 = _group_distances(state, first)
        best, places = _keep_cheapest(state, best, places, sum0, first, weight)
        best, places = _keep_cheapest(state, best, places, sum1, first + LANES, weight)
        best, places = _keep_cheapest(state, best, places, sum2, first + 2 * LANES, weight)
        best, places = _keep_cheapest(state, best, places, sum3, first + 3 * LANES, weight)
    state.lightness[excluded] = lightness
    return winner(best, places)


@inlined
def part_distances(state: State, sphere: int) -> Lanes:
    """The distance to each of a sphere's parts. Lanes beyond its `count` mean nothing."""
    sums = spread(ZERO)
    for feature in range(state.features):
        value = state.point[feature]
        if not np.isnan(value):
            sums = add_square(sums, load(state.part_points, (sphere, feature, 0)) - value)
    return sums


@inlined
def nearest_part(state: State, sphere: int) -> tuple[int, float]:
    """The nearest part of a sphere, and its distance, which is infinite if there is none."""
    used = ramp() < state.spheres[sphere].count
    slot, distance = winner(where(used, part_distances(state, sphere), INFINITY), ramp())
    return sphere * PARTS + slot, distance


@step
def nearest_anchor(state: State) -> tuple[int, float, float]:
    """The anchor that is fewest of its own radii away: its sphere, distance and radius."""
    sphere, distance, radius = NONE, np.inf, 1.0
    for anchor in range(state.anchor_count):
        sums = spread(0.0)
        for at in range(0, state.width, LANES):
            place = scaled(state, load(state.anchors, (anchor, at)) - load(state.origin, at), at)
            gaps = widen(load(state.point, at) - narrow(place))
            sums = add_square(sums, where(gaps == gaps, gaps, 0.0))
        if total(sums) / state.anchor_radii[anchor] < distance / radius:
            sphere, distance = state.anchor_spheres[anchor], total(sums)
            radius = state.anchor_radii[anchor]
    return sphere, distance, radius
