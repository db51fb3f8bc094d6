"""Each feature's running mean and deviation, made so that a wild value cannot spoil them."""

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined, step
from flink_isca.compiled.vectors import VECTOR, Vector, every, load, spread, store, where
from flink_isca.limits import LARGEST_VALUE
from flink_isca.model.kernels.state import (
    CONSTANT,
    HIGH,
    HIGH_WEIGHT,
    LOW,
    LOW_WEIGHT,
    MEAN,
    NONE,
    SQUARES,
    WEIGHT,
    State,
)

# One value counts as if it were at most this many deviations out, unless it would add less than
# this share to the variance. A wild value does little, and a real shift wins within dozens.
WILD_DEVIATIONS, WILD_SHARE = 8.0, 0.25
# The time for which a feature was constant counts at most this many times the time since.
CONSTANT_RATIO = 3.0
# Differences below this share of a value are rounding.
RELATIVE_FLOOR = 1e-13
SMALLEST_SCALE = 1e-100
# A scale that is off by this factor is put right before the next event is placed.
URGENT_RATIO = 1.5
# The origin follows the mean once that is this many deviations away, to keep float32 precise.
ORIGIN_DEVIATIONS = 32.0
# A value further than this many deviations from the mean is extreme.
USUAL_DEVIATIONS = 2.0
# Under "auto", a wild highest or lowest value is a fault code while it has at most this share of
# the weight, and does not count at all.
FAULT_SHARE = 1 / 20
# Under "auto", a deviation is rounding below the first number, or the second as a share of the
# mean. So is float32's rounding of small numbers: the third as a share, up to the last.
ABSOLUTE_NOISE, RELATIVE_NOISE, SINGLE_NOISE, MOST_SINGLE_NOISE = 1e-12, 1e-12, 2e-7, 1e-4


@step
def _bounded_offset(state: State, feature: int, value: float, weight: float) -> float:
    """A value's offset from the mean, cut down if it is wild."""
    moments = state.moments
    offset, squares = value - moments[MEAN, feature], moments[SQUARES, feature]
    if squares == 0.0:
        return offset
    limit = np.sqrt(
        _squares(state, feature)
        * max(WILD_DEVIATIONS**2 / moments[WEIGHT, feature], WILD_SHARE / weight)
    )
    return max(-limit, min(offset, limit))


@inlined
def _squares(state: State, feature: int) -> float:
    moments = state.moments
    return moments[SQUARES, feature] * _undiluting(
        moments[WEIGHT, feature], moments[CONSTANT, feature]
    )


@inlined
def _undiluting(weight: float, constant: float) -> float:
    """The factor for a variance, of whose weight some came while nothing varied."""
    varying = max(weight - constant, 1e-12 * weight)
    return max(1.0, weight / ((1.0 + CONSTANT_RATIO) * varying))


@inlined
def _is_fault(state: State, feature: int, value: float, weight: float) -> bool:
    moments = state.moments
    if not state.auto_scale or weight > FAULT_SHARE * moments[WEIGHT, feature]:
        return False
    offset = (value - moments[MEAN, feature]) / WILD_DEVIATIONS
    return offset * offset * moments[WEIGHT, feature] > _squares(state, feature)


@inlined
def _has_middle(state: State, feature: int) -> bool:
    """Whether a feature is more than a flag, whose variance would equal this product."""
    moments, mean = state.moments, state.moments[MEAN, feature]
    product = (moments[HIGH, feature] - mean) * (mean - moments[LOW, feature])
    return 0.0 < 4.0 * moments[SQUARES, feature] < product * moments[WEIGHT, feature]


@step
def measure_groups(state: State) -> None:
    """Sum each group's variances, for `estimate`. It was constant while all its columns were."""
    moments, variances, constant = state.moments, state.group_moments[0], state.group_moments[1]
    for feature in range(state.features if state.has_groups else 0):
        first, weight = state.groups[feature], moments[WEIGHT, feature]
        if first == feature:
            variances[first], constant[first] = 0.0, 1.0
        if first != NONE and weight:
            variances[first] += moments[SQUARES, feature] / weight
            constant[first] = min(constant[first], moments[CONSTANT, feature] / weight)


@step
def estimate(state: State, feature: int) -> tuple[float, float]:
    """A feature's mean and deviation. The deviation of a constant feature is 0.

    A group's columns share one deviation, which must have been measured just before.
    """
    moments, first = state.moments, state.groups[feature]
    weight, mean = moments[WEIGHT, feature], moments[MEAN, feature]
    if first != NONE:
        variance = state.group_moments[0, first] * _undiluting(1.0, state.group_moments[1, first])
        return mean, np.sqrt(variance)
    squares = _squares(state, feature) if weight else 0.0
    shift = 0.0
    for row in (HIGH, LOW):
        value, added = moments[row, feature], moments[row + 1, feature]
        if weight == 0.0:
            weight, mean = added, value
        elif added and not _is_fault(state, feature, value, added):
            offset = value - mean
            if moments[SQUARES, feature]:
                offset = _bounded_offset(state, feature, value, added)
            offset -= shift
            squares += offset * offset * (weight * added / (weight + added))
            weight += added
            shift += offset * (added / weight)
    if squares == 0.0:
        return mean, 0.0
    return mean + shift, max(np.sqrt(squares / weight), RELATIVE_FLOOR * abs(mean))


@step
def usual_range(state: State, feature: int) -> tuple[float, float]:
    """Where a missing value is taken to lie: within the second number of the first."""
    if state.cosine or state.groups[feature] != NONE:
        return state.origin[feature], np.inf
    weight, squares = state.moments[WEIGHT, feature], state.moments[SQUARES, feature]
    mean, deviation = state.moments[MEAN, feature], np.sqrt(squares / weight) if squares else 0.0
    return mean, USUAL_DEVIATIONS * deviation if deviation else np.inf


@step
def wanted_scale(state: State, feature: int, mean: float, deviation: float) -> float:
    """The deviation, unless the feature is constant, or is so but for rounding."""
    single = min(SINGLE_NOISE * abs(mean), MOST_SINGLE_NOISE)
    noise = max(ABSOLUTE_NOISE, RELATIVE_NOISE * abs(mean), single)
    if state.auto_scale and deviation <= noise:
        is_number = state.groups[feature] == NONE
        return max(state.scale[feature], 1000.0 * noise if is_number else 0.0)
    is_usable = state.adapts_scale and deviation >= SMALLEST_SCALE
    return deviation if is_usable else state.scale[feature]


@step
def nearest_usual(state: State, feature: int, value: float) -> float:
    """What an event that lacks a feature may borrow from a neighbour with this value."""
    middle, reach = usual_range(state, feature)
    return min(max(value, middle - reach), middle + reach)


@step
def winsorise(state: State, feature: int, value: float, weight: float) -> tuple[float, float]:
    """The value and weight to count in place of an unusual one.

    The highest and lowest are held back until they are outdone, because at the start, or in a
    feature that has been constant, nothing yet shows whether they are wild.
    """
    moments = state.moments
    if np.isnan(value):
        return moments[MEAN, feature], 0.0
    if state.groups[feature] != NONE:
        return _bounded_item(state, feature, value, weight), weight
    for row in (HIGH, LOW):
        held = moments[row + 1, feature] + weight
        if (
            value == moments[row, feature]
            and _has_middle(state, feature)
            and _is_fault(state, feature, value, held)
        ):
            moments[row + 1, feature] = held
            return moments[MEAN, feature], 0.0
    if value > moments[HIGH, feature] or moments[HIGH_WEIGHT, feature] == 0.0:
        value, moments[HIGH, feature] = moments[HIGH, feature], value
        weight, moments[HIGH_WEIGHT, feature] = moments[HIGH_WEIGHT, feature], weight
    if weight and (value < moments[LOW, feature] or moments[LOW_WEIGHT, feature] == 0.0):
        value, moments[LOW, feature] = moments[LOW, feature], value
        weight, moments[LOW_WEIGHT, feature] = moments[LOW_WEIGHT, feature], weight
    if weight == 0.0:
        return moments[MEAN, feature], 0.0
    if moments[WEIGHT, feature] == 0.0:
        moments[MEAN, feature] = value
    return moments[MEAN, feature] + _bounded_offset(state, feature, value, weight), weight


@step
def _bounded_item(state: State, feature: int, value: float, weight: float) -> float:
    """A group's column has no extremes of its own. It is wild only by the group's scale."""
    moments = state.moments
    moments[LOW, feature], moments[HIGH, feature] = -LARGEST_VALUE, LARGEST_VALUE
    if not state.adapts_scale or weight > FAULT_SHARE * moments[WEIGHT, feature]:
        return value
    reach = max(WILD_DEVIATIONS, np.sqrt(WILD_SHARE * moments[WEIGHT, feature] / weight))
    limit = reach * state.scale[feature]
    return min(max(value, moments[MEAN, feature] - limit), moments[MEAN, feature] + limit)


@inlined
def track(state: State, values: Array, weight: float) -> bool:
    """Count an event in the moments, and say whether a feature needs a new scale at once."""
    moments, is_urgent = state.moments, False
    state.has_moments, state.saw_unusual = 1, 0
    for at in range(0, state.width, VECTOR):
        vector = load(values, at)
        weights = where(vector == vector, spread(weight), 0.0)
        vector = where(vector == vector, vector, load(moments, (MEAN, at)))
        if _are_usual(state, at, vector, weight):
            _add_values(state, at, vector, weights)
            continue
        state.saw_unusual = 1
        for lane in range(VECTOR):
            winsorised = winsorise(state, at + lane, values[at + lane], weight)
            state.winsorised[0, lane], state.winsorised[1, lane] = winsorised
        _add_values(state, at, load(state.winsorised, (0, 0)), load(state.winsorised, (1, 0)))
        for feature in range(at, 0 if state.cosine else min(at + VECTOR, state.features)):
            is_urgent |= state.groups[feature] == NONE and misfit(state, feature) > URGENT_RATIO
    return is_urgent


@inlined
def track_if_usual(state: State, values: Array, weight: float) -> bool:
    """As `track` after a usual event, if this one is usual too. Says whether it was."""
    for at in range(0, state.width, VECTOR):
        if not _are_usual(state, at, load(values, at), weight):
            return False
    for at in range(0, state.width, VECTOR):
        _add_values(state, at, load(values, at), spread(weight))
    return True


@inlined
def _are_usual(state: State, at: int, values: Vector, weight: float) -> bool:
    moments = state.moments
    offsets = values - load(moments, (MEAN, at))
    return every(
        (load(moments, (LOW, at)) <= values)
        & (values <= load(moments, (HIGH, at)))
        & (offsets * offsets * (weight / WILD_SHARE) <= load(moments, (SQUARES, at)))
    )


@inlined
def _add_values(state: State, at: int, values: Vector, weights: Vector) -> None:
    moments = state.moments
    offsets, before = values - load(moments, (MEAN, at)), load(moments, (WEIGHT, at))
    after = before + weights
    shifts = where(after == 0.0, 0.0, offsets * (weights / after))
    squares = load(moments, (SQUARES, at)) + offsets * shifts * before
    store(moments, (WEIGHT, at), after)
    store(moments, (MEAN, at), load(moments, (MEAN, at)) + shifts)
    store(moments, (SQUARES, at), squares)
    store(moments, (CONSTANT, at), where(squares == 0.0, after, load(moments, (CONSTANT, at))))


@step
def fade_moments(state: State) -> None:
    elapsed, by_events = state.clock - state.faded_at, state.faded_factor / state.event_factor
    state.faded_at, state.faded_factor = state.clock, state.event_factor
    passed, state.spared = max(elapsed - state.spared, 0.0), 0.0
    state.faded_events *= np.exp2(-passed * (state.decay_rate + state.age_rate)) * by_events
    for feature in range(state.features):
        rate = state.fade_rates[feature]
        halvings = passed * state.decay_rate if np.isnan(rate) else elapsed * rate
        # Something always remains, so that the scale outlasts a silence.
        factor = max(np.exp2(-halvings) * by_events, 1e-6)
        if state.moments[WEIGHT, feature] > 1e-60:
            for row in (WEIGHT, SQUARES, CONSTANT, LOW_WEIGHT, HIGH_WEIGHT):
                state.moments[row, feature] *= factor


@step
def misfit(state: State, feature: int) -> float:
    """By what factor a feature's scale is off. It is infinite if the origin is too far away."""
    moments = state.moments
    drift = (moments[MEAN, feature] - state.origin[feature]) / ORIGIN_DEVIATIONS
    is_near = drift * drift * moments[WEIGHT, feature] <= moments[SQUARES, feature]
    if is_near and moments[WEIGHT, feature] and not state.adapts_scale:
        return 1.0
    mean, deviation = estimate(state, feature)
    if abs(mean - state.origin[feature]) > ORIGIN_DEVIATIONS * deviation:
        return np.inf
    wanted = wanted_scale(state, feature, mean, deviation)
    return max(wanted / state.scale[feature], state.scale[feature] / wanted)
