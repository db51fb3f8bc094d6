"""Choose which features to compress. The parts serve as the sample, so that nothing is kept."""

import numpy as np

from flink_isca.compiled.decimals import bits_of
from flink_isca.compiled.steps import inlined, step
from flink_isca.compiled.vectors import VECTOR, load, spread, store, widen
from flink_isca.model.kernels.compression import compressed, expanded, place_anchors
from flink_isca.model.kernels.moments import ABSOLUTE_NOISE, FAULT_SHARE
from flink_isca.model.kernels.parts import parts_of
from flink_isca.model.kernels.search import scaled
from flink_isca.model.kernels.state import (
    CONSTANT,
    HIGH,
    LOW,
    MEAN,
    NONE,
    OCTAVES,
    SQUARES,
    VALUES,
    WEIGHT,
    State,
)

# Tails are judged after the first number of events, then whenever the stream has doubled, or has
# grown by as many as the model remembers, within the other two.
FIRST_REVIEW, SHORT_WAIT, LONG_WAIT = 64, 16_384, 131_072
NEVER = 2**62
# A tail is heavy from the first kurtosis, until it falls below the second. A normal one has 3.
HEAVY, STILL_HEAVY = 6.0, 3.5
WORTH_A_LOOK = 0.75 * HEAVY
# The knee is the lower quartile of the sizes that are not 0. With this share on each side of 0 it
# is the upper one, since a low knee would cut the middle in two.
SIGNED_SHARE = 0.1
# A knee moves only by this factor or more, and is of no use unless sizes reach twice that.
KNEE_STEP = 4.0


@inlined
def tails_due_at(state: State) -> int:
    """The number of events at which `review_tails` is due."""
    return max(state.tails_at, FIRST_REVIEW) if state.auto_scale else NEVER


@step
def review_tails(state: State) -> bool:
    """Say whether any knee has changed, which calls for a `rescale`."""
    wait = int(min(max(state.faded_events, SHORT_WAIT), LONG_WAIT))
    state.tails_at = state.events + min(max(state.events - state.expired_size, FIRST_REVIEW), wait)
    has_changed = False
    _sum_powers(state)
    for feature in range(state.features):
        if state.groups[feature] == NONE and (
            state.knees[feature] or _may_be_heavy(state, feature)
        ):
            old, new = state.knees[feature], _wanted_knee(state, feature)
            if max(old, new) > 0.0 and max(old, new) >= KNEE_STEP * min(old, new):
                set_knee(state, feature, new)
                has_changed = True
    return has_changed


@step
def _sum_powers(state: State) -> None:
    """For each feature, the weighted sums of the parts' coordinates to the powers 0 to 4."""
    powers = state.powers
    for at in range(0, state.width, VECTOR):
        for row in range(len(powers)):
            store(powers, (row, at), spread(0.0))
    for sphere in range(state.slots):
        for at in range(0, state.width, VECTOR):
            for part in parts_of(state, sphere):
                terms = spread(state.weights[part])
                if state.has_gaps:
                    terms = terms * (1.0 - widen(load(state.absence, (part, at))))
                offsets = scaled(state, load(state.means, (part, at)) - load(state.origin, at), at)
                for row in range(len(powers)):
                    store(powers, (row, at), load(powers, (row, at)) + terms)
                    terms = terms * offsets


@step
def _may_be_heavy(state: State, feature: int) -> bool:
    """A quick look at the kurtosis, which spares most features the exact one."""
    sums = state.powers[:, feature]
    weight, mean = sums[0], sums[1] / sums[0]
    second = sums[2] - mean * sums[1]
    fourth = sums[4] - mean * (4.0 * sums[3] - mean * (6.0 * sums[2] - 3.0 * mean * sums[1]))
    kurtosis = fourth / second * (weight / second)
    if not kurtosis > WORTH_A_LOOK:
        return False
    # Among very many features, the parts' means show little of each, and the few lone events among
    # them look like a tail. The scatter within the parts then counts too, as if it were normal.
    within = 0.0
    for sphere in range(state.slots):
        within += state.grain[sphere, feature] * state.inverse_scale[feature] ** 2
    shown = second / (second + within)
    return shown > 0.5 or 3.0 + (kurtosis - 3.0) * shown * shown > WORTH_A_LOOK


@step
def _take_sample(state: State, feature: int) -> int:
    """List the parts' means, weights and spheres' variances. Returns how many there are.

    The highest and the lowest value get no weight if they are rare: they may be fault codes.
    """
    values, weights, variances = state.sample[0], state.sample[1], state.sample[2]
    count, low, high, total = 0, np.inf, -np.inf, 0.0
    for sphere in range(state.slots):
        variance = state.grain[sphere, feature] / state.spheres[sphere].weight
        for part in parts_of(state, sphere):
            known = 1.0 - state.absence[part, feature] if state.has_gaps else 1.0
            if known > 0.0:
                values[count] = value = state.means[part, feature]
                weights[count] = known * state.weights[part]
                variances[count] = variance if state.parts[part].size > 1 else 0.0
                low, high, total = min(low, value), max(high, value), total + weights[count]
                count += 1
    at_low = at_high = 0.0
    for at in range(count):
        at_low += weights[at] if values[at] == low else 0.0
        at_high += weights[at] if values[at] == high else 0.0
    low = low if at_low <= FAULT_SHARE * total else np.nan
    high = high if at_high <= FAULT_SHARE * total else np.nan
    for at in range(count):
        weights[at] = 0.0 if (values[at] == low) | (values[at] == high) else weights[at]
    return count


@step
def _wanted_knee(state: State, feature: int) -> float:
    """A power of two, or 0 for a feature that has no heavy tail."""
    count, knee = _take_sample(state, feature), state.knees[feature]
    values, weights, sizes = state.sample[0], state.sample[1], state.sample[3]
    largest = total = mean = 0.0
    for at in range(count):
        sizes[at] = expanded(values[at], knee) if weights[at] else 0.0
        largest = max(largest, abs(sizes[at]))
        total, mean = total + weights[at], mean + weights[at] * sizes[at]
    if largest <= ABSOLUTE_NOISE:
        return 0.0
    mean, unit, second, fourth = mean / total, 1.0 / largest, 0.0, 0.0
    for at in range(count):
        square = ((sizes[at] - mean) * unit) ** 2
        second, fourth = second + weights[at] * square, fourth + weights[at] * square * square
    if not fourth / second * (total / second) > (STILL_HEAVY if knee else HEAVY):
        return 0.0
    quartile = _quartile(state, count, knee, largest)
    return quartile if largest >= (1 if knee else 2) * KNEE_STEP * quartile else 0.0


@inlined
def _octave(size: float) -> int:
    return (bits_of(size) >> 52) - 1023


@step
def _quartile(state: State, count: int, knee: float, largest: float) -> float:
    values, weights, variances = state.sample[0], state.sample[1], state.sample[2]
    sizes = state.sample[3]
    top, octaves, total, negative = _octave(largest), state.octaves, 0.0, 0.0
    for octave in range(OCTAVES):
        octaves[octave] = 0.0
    for at in range(count):
        # A small mean may be of many zeros and a few great values, which the variance reveals.
        dilution = 1.0 + variances[at] / (values[at] * values[at])
        if weights[at] and values[at] and dilution < 1e100:
            size = abs(sizes[at] if dilution < 1.1 else expanded(values[at] * dilution, knee))
            below = top - _octave(min(size, largest))
            if 0 <= below < OCTAVES:  # Smaller ones are zeros but for rounding.
                weight = weights[at] / dilution
                octaves[below] += weight
                total, negative = total + weight, negative + weight * (values[at] < 0.0)
    is_signed = min(negative, total - negative) > SIGNED_SHARE * total
    above = (0.25 if is_signed else 0.75) * total
    for octave in range(OCTAVES):
        above -= octaves[octave]
        if above <= 0.0:
            return np.exp2(top - octave + is_signed)
    return 0.0


@step
def _converted(value: float, old: float, new: float) -> float:
    return compressed(expanded(value, old), new)


@step
def set_knee(state: State, feature: int, knee: float) -> None:
    """Restate a feature under another knee. Means convert as points, and scatter by the slope."""
    old = state.knees[feature]
    state.knees[feature] = knee
    state.compressed_features += int(knee > 0.0) - int(old > 0.0)
    for sphere in range(state.slots):
        squares = state.grain[sphere, feature]
        for part in parts_of(state, sphere):
            squares += state.weights[part] * state.means[part, feature] ** 2
            state.means[part, feature] = _converted(state.means[part, feature], old, knee)
        if state.grain[sphere, feature]:
            size = min(expanded(np.sqrt(squares / state.spheres[sphere].weight), old), 1e100)
            slope = (np.hypot(1.0, size / old) if old else 1.0) / (
                np.hypot(1.0, size / knee) if knee else 1.0
            )
            state.grain[sphere, feature] = min(state.grain[sphere, feature] * slope**2, 1e250)
    for row in range(state.held):
        held = state.held_events[row]
        held[VALUES + feature] = _converted(held[VALUES + feature], old, knee)
    state.origin[feature] = _converted(state.origin[feature], old, knee)
    for row in (MEAN, LOW, HIGH):
        state.moments[row, feature] = _converted(state.moments[row, feature], old, knee)
    _measure_moments(state, feature)
    place_anchors(state)


@step
def _measure_moments(state: State, feature: int) -> None:
    """A deviation cannot be converted, so it is taken from the parts."""
    count, total, mean, squares = _take_sample(state, feature), 0.0, 0.0, 0.0
    values, weights, variances = state.sample[0], state.sample[1], state.sample[2]
    for at in range(count):
        if weights[at]:
            offset, share = values[at] - mean, weights[at] / (total + weights[at])
            squares += offset * offset * (total * share) + weights[at] * variances[at]
            total, mean = total + weights[at], mean + offset * share
    if total:
        state.moments[MEAN, feature], state.moments[CONSTANT, feature] = mean, 0.0
        state.moments[SQUARES, feature] = squares / total * state.moments[WEIGHT, feature]
