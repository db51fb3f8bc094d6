"""Parts: the small summaries of which a sphere is made. An event is a part of size 1."""

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined, step
from flink_isca.compiled.vectors import (
    TILE,
    VECTOR,
    Vector,
    add_square,
    as_columns,
    as_rows,
    load,
    load_run,
    narrow,
    ramp,
    spread,
    store,
    total,
    where,
    widen,
)
from flink_isca.model.kernels.search import ZERO, aim, coordinates, scaled, winner
from flink_isca.model.kernels.state import NONE, PARTS, State


@inlined
def sphere_of(part: int) -> int:
    return part >> 3


@inlined
def parts_of(state: State, sphere: int) -> range:
    return range(sphere * PARTS, sphere * PARTS + state.spheres[sphere].count)


@inlined
def ward(weight: float, other: float) -> float:
    """Pooling two weights adds this much error for each unit of distance between them."""
    return weight * other / (weight + other)


@inlined
def plot(state: State, part: int) -> None:
    """Bring a part's float32 copy up to date. It leaves `point` there."""
    aim(state, state.means[part])
    for feature in range(state.features):
        state.part_points[sphere_of(part), feature, part & (PARTS - 1)] = state.point[feature]


@inlined
def _set_means(state: State, part: int, at: int, means: Vector) -> None:
    """Set eight means, and their copies as a whole tile, which the next search can read at once."""
    tile, is_own = (sphere_of(part), at, 0), as_rows(ramp()) == part & (PARTS - 1)
    # In this order LLVM makes no masked store, which is very slow before AMD's Zen 4.
    points = load_run(state.part_points, tile, TILE)
    store(state.means, (part, at), means)
    store(state.part_points, tile, where(is_own, as_columns(coordinates(state, means, at)), points))


@inlined
def aim_at_part(state: State, part: int) -> None:
    aim(state, state.means[part])
    if state.has_gaps:
        for at in range(0, state.width, VECTOR):
            known = load(state.absence, (part, at)) < 1.0
            store(state.point, at, where(known, load(state.point, at), np.nan))


@inlined
def _copy_exemplar(state: State, part: int, source: int) -> None:
    for at in range(state.longest_id):
        state.exemplars[part, at] = state.exemplars[source, at]


@inlined
def take_exemplar(state: State, part: int, source: int) -> None:
    """A part keeps its own if `source` has none."""
    if state.longest_id and state.exemplars[source, 0]:
        _copy_exemplar(state, part, source)


@step
def copy_part(state: State, part: int, source: int) -> None:
    state.parts[part] = state.parts[source]
    state.weights[part] = state.weights[source]
    if state.episode_until:
        state.suspicion[part] = state.suspicion[source]
    for at in range(0, state.width, VECTOR):
        _set_means(state, part, at, load(state.means, (source, at)))
        if state.has_gaps:
            store(state.absence, (part, at), load(state.absence, (source, at)))
    _copy_exemplar(state, part, source)


@inlined
def append_part(state: State, sphere: int, source: int) -> None:
    """Copy a part into a sphere that has a free slot."""
    copy_part(state, sphere * PARTS + state.spheres[sphere].count, source)
    state.spheres[sphere].count += 1


@inlined
def remove_part(state: State, part: int) -> None:
    """Its sphere's last part takes its place."""
    sphere = sphere_of(part)
    state.spheres[sphere].count -= 1
    last = sphere * PARTS + state.spheres[sphere].count
    if part != last:
        copy_part(state, part, last)
    state.suspicion[last] = 0.0


@inlined
def append_event(state: State, sphere: int, values: Array, weight: float, time: float) -> int:
    """As `append_part`, for an event with no gaps that is not in hand. Returns its part."""
    part = sphere * PARTS + state.spheres[sphere].count
    state.spheres[sphere].count += 1
    record = state.parts[part]
    state.weights[part], record.size, record.scatter, record.last = weight, 1, 0.0, time
    for at in range(0, state.width, VECTOR):
        _set_means(state, part, at, load(values, at))
    for at in range(state.id_width):
        state.exemplars[part, at] = 0
    return part


@inlined
def add_weight(state: State, part: int, values: Array, added: float, source: int) -> float:
    """Add a weight at these values to a part, and return its share of the new weight.

    Each feature's mean is over the events that had it, as the `absence` of `source` tells.
    """
    weight = state.weights[part]
    sphere, share, sums = sphere_of(part), added / (weight + added), spread(-0.0)
    for at in range(0, state.width, VECTOR):
        known, pull = spread(weight), spread(share)
        if state.has_gaps:
            known = (1.0 - widen(load(state.absence, (part, at)))) * weight
            more = (1.0 - widen(load(state.absence, (source, at)))) * added
            pull = where(more > 0.0, more / (known + more), 0.0)
            store(state.absence, (part, at), narrow(1.0 - (known + more) / (weight + added)))
        mean = load(state.means, (part, at))
        offsets = load(values, at) - mean
        _set_means(state, part, at, mean + offsets * pull)
        grain, gaps = load(state.grain, (sphere, at)), scaled(state, offsets, at)
        store(state.grain, (sphere, at), grain + offsets * offsets * (known * pull))
        sums += gaps * gaps * (known * pull)
    state.weights[part] = weight + added
    state.parts[part].scatter += total(sums)
    return share


@inlined
def fuse(state: State, part: int, source: int) -> None:
    """Add `source` to `part`."""
    share = add_weight(state, part, state.means[source], state.weights[source], source)
    if state.episode_until:
        state.suspicion[part] += (state.suspicion[source] - state.suspicion[part]) * share
    take_exemplar(state, part, source)
    kept, other = state.parts[part], state.parts[source]
    kept.size += other.size
    kept.scatter += other.scatter
    kept.last = max(kept.last, other.last)


@step
def fuse_parts(state: State, part: int, source: int) -> None:
    """`fuse` as a call, so that only the path of an event holds a copy of its code."""
    fuse(state, part, source)


@step
def measure_pairs(state: State, sphere: int) -> None:
    """Fill `pair_distances` for a sphere's parts."""
    points = state.part_points
    for slot in range(0, state.spheres[sphere].count, 4):
        sum0 = sum1 = sum2 = sum3 = spread(ZERO)
        for feature in range(state.features):
            values = load(points, (sphere, feature, 0))
            sum0 = add_square(sum0, values - points[sphere, feature, slot])
            sum1 = add_square(sum1, values - points[sphere, feature, slot + 1])
            sum2 = add_square(sum2, values - points[sphere, feature, slot + 2])
            sum3 = add_square(sum3, values - points[sphere, feature, slot + 3])
        store(state.pair_distances, (slot, 0), sum0)
        store(state.pair_distances, (slot + 1, 0), sum1)
        store(state.pair_distances, (slot + 2, 0), sum2)
        store(state.pair_distances, (slot + 3, 0), sum3)


@step
def cheapest_pair(state: State, sphere: int) -> tuple[int, int, float]:
    """The two parts of a sphere whose fusion adds the least error, and that error."""
    measure_pairs(state, sphere)
    first = sphere * PARTS
    inverse_weights = 1.0 / load(state.weights, first)
    best, places = spread(np.inf), spread(np.float32(PARTS))
    for slot in range(1, state.spheres[sphere].count):
        distances = widen(load(state.pair_distances, (slot, 0)))
        costs = distances / (inverse_weights + 1.0 / state.weights[first + slot])
        better = (costs < best) & (ramp() < slot)
        best, places = where(better, costs, best), where(better, ramp() + slot * PARTS, places)
    place, cost = winner(best, places)
    return first + (place & (PARTS - 1)), first + (place >> 3), cost


@step
def compact(state: State, sphere: int, count: int) -> None:
    """Fuse a sphere's parts until it has at most `count`."""
    while state.spheres[sphere].count > count:
        part, other, _ = cheapest_pair(state, sphere)
        fuse_parts(state, part, other)
        remove_part(state, other)


@step
def best_bisection(state: State, sphere: int) -> tuple[int, float, float]:
    """Try every way to divide a sphere's parts in two.

    Returns one side as a bit for each slot, the error that is saved, and the distance between the
    two new centres. The error of a set of points is the sum of w * w' * distance over its pairs,
    divided by its weight, so no centre has to be computed.
    """
    measure_pairs(state, sphere)
    weights, pairs, links = state.subsets[0], state.subsets[1], state.subsets[2]
    weights[0] = pairs[0] = links[0] = 0.0
    first, count = sphere * PARTS, int(state.spheres[sphere].count)
    for slot in range(count):
        for other in range(slot):
            link = state.weights[first + other] * state.pair_distances[slot, other]
            for subset in range(1 << other):
                links[subset + (1 << other)] = links[subset] + link
        weight = state.weights[first + slot]
        for subset in range(1 << slot):
            weights[subset + (1 << slot)] = weights[subset] + weight
            pairs[subset + (1 << slot)] = pairs[subset] + weight * links[subset]
    whole = (1 << count) - 1
    side, error = NONE, np.inf
    for subset in range(1, (whole + 1) >> 1):
        left = pairs[subset] / weights[subset] + pairs[whole - subset] / weights[whole - subset]
        if left < error:
            side, error = subset, left
    if side == NONE:
        return side, 0.0, 0.0
    gain = pairs[whole] / weights[whole] - error
    # The lighter side leaves, so that the id stays with most of the weight.
    lighter = side if weights[side] <= weights[whole - side] else whole - side
    return lighter, gain, gain / ward(weights[side], weights[whole - side])
