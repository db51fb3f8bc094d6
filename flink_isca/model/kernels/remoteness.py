"""How far an event is from the usual ones: its mean distance to the nearest tenth of the weight.

The nearest centre alone will not do, since anomalies get centres of their own. An event's
remoteness is taken as its distance to its sphere plus that sphere's, so it needs no second search.
"""

import numpy as np

from flink_isca.compiled.steps import inlined, step
from flink_isca.compiled.vectors import (
    VECTOR,
    add_square,
    every,
    load,
    load_run,
    magnitude,
    narrow,
    spread,
    store,
    total,
    where,
    widen,
    zeros,
)
from flink_isca.model.kernels.moments import ABSOLUTE_NOISE, SINGLE_NOISE
from flink_isca.model.kernels.search import ZERO, anchor_distance, as_double
from flink_isca.model.kernels.state import HIGH, LOW, MEAN, NONE, RUN, WEIGHT, State

NEAREST_SHARE = 0.1
# So much of the mean distance to all the weight is added, or events that repeat would have none.
FLOOR_SHARE = 1e-3
LEAST_REMOTENESS = 1e-30
# A category's value is rare below this share of the events.
RARE_SHARE = 0.01
# For the squared deviations, beyond the first, of a compressed feature.
TAIL_WEIGHT = 3.0
# With a greater factor, one heavy tail would hide the anomalies in all other features.
MOST_TAIL_FACTOR = 1.5
# The reach of the nearest tenth is bracketed in steps of the first factor, down to the second.
WIDE_STEP, CLOSE_ENOUGH = 2.0, 1.25


@step
def gauge(state: State, sphere: int) -> None:
    """Work out a sphere's remoteness. `point` is at its centre, and `distances` are from there."""
    _share_weights(state, state.spheres[sphere].weight or 1.0)
    for anchor in range(state.anchor_count):
        state.distances[state.anchor_spheres[anchor]] = anchor_distance(state, anchor)
    state.distances[sphere] = 0.0
    everything, mean = _within(state, np.inf)
    nearest = 0.0
    if state.shares[sphere] < NEAREST_SHARE < everything and mean > LEAST_REMOTENESS:
        nearest = _mean_of_nearest(state, everything, mean)
    state.remoteness[sphere] = max(nearest + FLOOR_SHARE * mean, LEAST_REMOTENESS)


@inlined
def _share_weights(state: State, unit: float) -> None:
    """Fill `shares`, by way of a unit that suits float32. Newcomers get none, being unusual."""
    sums = zeros(RUN)
    for first in range(0, state.slots, RUN):
        weights = 1.0 / narrow(load_run(state.inverse_weights, first, RUN) * unit + 1e-30)
        weights = where(weights == weights, weights, ZERO)
        store(state.shares, first, weights)
        sums += weights
    weight = as_double(total(sums))
    for sphere in state.anchor_spheres:
        state.shares[sphere] = min(state.spheres[sphere].weight / unit, 1e30)
        weight += state.shares[sphere]
    for first in range(0, state.slots, RUN):
        store(state.shares, first, load_run(state.shares, first, RUN) * (1 / (weight + 1e-30)))


@inlined
def _within(state: State, reach: float) -> tuple[float, float]:
    """The share of the weight that is nearer than this, and its sum of share times distance."""
    shares = sums = zeros(RUN)
    for first in range(0, state.slots, RUN):
        distances = load_run(state.distances, first, RUN)
        own = load_run(state.shares, first, RUN)
        shares += where(distances < reach, own, ZERO)
        sums += where(distances < reach, own * distances, ZERO)
    return as_double(total(shares)), as_double(total(sums))


@inlined
def _mean_of_nearest(state: State, everything: float, mean: float) -> float:
    """A few passes bracket the reach of the nearest tenth, which costs far less than a sort."""
    low, low_share, low_sum = 0.0, 0.0, 0.0
    high, high_share, high_sum = np.inf, everything, mean
    reach = 0.25 * mean
    while high > CLOSE_ENOUGH * low and high > FLOOR_SHARE * mean and reach < np.inf:
        share, summed = _within(state, reach)
        if share < NEAREST_SHARE:
            low, low_share, low_sum = reach, share, summed
        else:
            high, high_share, high_sum = reach, share, summed
        if high_share - low_share < NEAREST_SHARE:
            break
        if low and high < np.inf:
            reach = np.sqrt(low * high)
        else:
            reach = low * WIDE_STEP if low else high / WIDE_STEP
    between = (high_sum - low_sum) / (high_share - low_share)
    return (low_sum + (NEAREST_SHARE - low_share) * between) / NEAREST_SHARE


@step
def forget_remoteness(state: State) -> None:
    """Each sphere's is worked out again when an event next needs it."""
    for sphere in range(state.slots):
        state.remoteness[sphere] = 0.0


@inlined
def remoteness_at(state: State, sphere: int, distance: float) -> float:
    """That of the event in hand, which is so far from a sphere that has been gauged."""
    return (distance + state.remoteness[sphere] + _total_novelty(state)) * tail_factor(state)


@inlined
def tail_factor(state: State) -> float:
    """Compression brings a tail close, so a `point` that is far out in one counts for more."""
    if not state.compressed_features:
        return 1.0
    sums = spread(0.0)
    for at in range(0, state.width, VECTOR):
        beyond = widen(magnitude(load(state.point, at))) - state.normaliser
        is_in_tail = (beyond > 0.0) & (load(state.knees, at) > 0.0)
        sums = add_square(sums, where(is_in_tail, beyond, 0.0))
    return min(1.0 + TAIL_WEIGHT * total(sums), MOST_TAIL_FACTOR)


@inlined
def _total_novelty(state: State) -> float:
    """Few events have any, which shows for eight features at once."""
    moments, novel = state.moments, 0.0
    for at in range(0, state.width if state.adapts_scale else 0, VECTOR):
        values, high = load(state.means, (state.hand, at)), load(moments, (HIGH, at))
        offsets = where(load(moments, (LOW, at)) == high, values - high, 0.0)
        means = where(values == 1.0, load(moments, (MEAN, at)), 1.0)
        if not every((offsets == 0.0) & (means > RARE_SHARE)):
            for feature in range(at, min(at + VECTOR, state.features)):
                novel += novelty(state, feature)
    return novel


@step
def novelty(state: State, feature: int) -> float:
    """What a value of the event in hand adds to its remoteness, where distances cannot show it.

    A number that has never varied has no scale, so the deviation that the event would give it
    stands in. A category's values are all equally far apart, so a rare one counts by its rarity.
    """
    moments, value, first = state.moments, state.means[state.hand, feature], state.groups[feature]
    weight, constant = moments[WEIGHT, feature], moments[HIGH, feature]
    if first == NONE:
        is_new = abs(value - constant) > max(SINGLE_NOISE * abs(constant), ABSOLUTE_NOISE)
        return weight / state.fields if is_new and moments[LOW, feature] == constant else 0.0
    # A value that has just gained its column was among the others, which have the first.
    share = max(moments[MEAN, feature], moments[MEAN, first], 0.0) + 1.0 / weight
    if value != 1.0 or share >= RARE_SHARE:
        return 0.0
    for other in range(first, state.features):
        if state.groups[other] == first and other != feature and state.means[state.hand, other]:
            return 0.0  # It is an array.
    return (RARE_SHARE / share - 1.0) / state.fields
