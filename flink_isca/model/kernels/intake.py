"""Take an event in hand, and decide whether it is to be learned."""

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined, step
from flink_isca.compiled.vectors import (
    VECTOR,
    count_true,
    load,
    load_first,
    magnitude,
    pick,
    spread,
    store,
    where,
)
from flink_isca.limits import LARGEST_VALUE
from flink_isca.model.kernels.ageing import forward_weight
from flink_isca.model.kernels.moments import estimate, track
from flink_isca.model.kernels.state import LIGHTEST, MEAN, NONE, SQUARES, WEIGHT, State

# The missing rate is an average over about this many events, and stays put below the second number.
MISSING_WINDOW, NO_MISSING = 200, 1e-6
# A degraded model recovers when the rate falls below this share of `max_missing_rate`.
RECOVERY = 0.8
# Multiples of this number spread evenly over [0, 1), and fall in step with no period.
GOLDEN_RATIO = (5**0.5 - 1) / 2
# Deviations from fewer events are too uncertain to divert any.
OUTLIER_WARM_UP = 50
# An outlier counts in the moments as if it were this many deviations out, so that outliers do not
# hide each other, and yet a lasting shift is accepted in the end.
OUTLIER_PULL = 3.0


@inlined
def read_row(row: Array, values: Array, cosine: int) -> int:
    """Copy a row to `values`, with NaN for what is unusable, and count the features present."""
    present = len(row) - len(values)  # The padding is 0, and counts below.
    for at in range(0, len(values), VECTOR):
        vector = load_first(row, at, len(row) - at)
        is_usable = magnitude(vector) <= LARGEST_VALUE
        store(values, at, where(is_usable, vector, np.nan))
        present += count_true(is_usable)
    return present if not cosine or normalise(values) else 0


@step
def normalise(values: Array) -> bool:
    """Scale whole vectors to length 1, and say whether there was any length."""
    sums, squares = spread(0.0), 0.0
    for at in range(0, len(values), VECTOR):
        vector = load(values, at)
        sums += where(vector == vector, vector * vector, 0.0)
    for lane in range(VECTOR):
        squares += pick(sums, lane)
    if squares == 0.0:
        return False
    length = np.sqrt(squares)
    for at in range(0, len(values), VECTOR):
        store(values, at, load(values, at) / length)
    return True


@inlined
def read_id(state: State, text: Array) -> None:
    """An id with a control character is no exemplar: JSON would make it six times as long."""
    exemplar, length = state.exemplars[state.hand], 0
    while length < len(text) and text[length] >= 32:
        length += 1
    if length < len(text) and text[length] != 0:
        length = 0
    state.longest_id = max(state.longest_id, length)
    for at in range(state.longest_id):
        exemplar[at] = text[at] if at < length else 0


@inlined
def stretch_of(state: State, present: int) -> float:
    """What turns a sum over the features that the event in hand has into one over all of them."""
    if present == state.features:
        return 1.0
    if not (state.has_groups and state.adapts_scale):
        return state.features / present
    fields = 0.0
    for feature in range(state.features):
        fields += 0.0 if np.isnan(state.means[state.hand, feature]) else state.field_shares[feature]
    return state.fields / fields


@inlined
def stored_weight(state: State, weight: float, time: float) -> float:
    return max(weight * forward_weight(state, time), LIGHTEST)


@inlined
def make_part(state: State, weight: float, time: float) -> None:
    """Make the event in hand a part."""
    values, part = state.means[state.hand], state.parts[state.hand]
    part.size, part.scatter, part.last = 1, 0.0, time
    state.weights[state.hand] = stored_weight(state, weight, time)
    if state.has_gaps:
        for feature in range(state.features):
            is_missing = np.isnan(values[feature])
            state.absence[state.hand, feature] = is_missing
            if is_missing:
                values[feature] = state.origin[feature]


@inlined
def sampling_weight(state: State, missing: int) -> float:
    """1, or while too many values are missing, 0 for most events and more for the others."""
    if missing == 0 and state.missing_rate < NO_MISSING:
        return 1.0
    state.missing_rate += (missing / state.features - state.missing_rate) / MISSING_WINDOW
    limit = state.max_missing_rate * (RECOVERY if state.degraded else 1.0)
    state.degraded = state.missing_rate > limit
    if not state.degraded:
        return 1.0
    is_sampled = state.events * GOLDEN_RATIO % 1.0 < state.degraded_sample
    return 1.0 / state.degraded_sample if is_sampled else 0.0


@step
def divert_outlier(state: State, weight: float) -> bool:
    """Say whether the event in hand is an outlier, and count it if so."""
    if state.events < OUTLIER_WARM_UP:
        return False
    moments, values, pulled = state.moments, state.means[state.hand], state.center
    is_outlier = False
    for feature in range(state.width):
        pulled[feature] = values[feature]
        # Most values are well inside, which shows without a square root.
        rough = 1.5 * (values[feature] - moments[MEAN, feature]) / state.outlier_deviations
        if rough * rough * moments[WEIGHT, feature] <= moments[SQUARES, feature]:
            continue
        if state.groups[feature] != NONE:
            continue
        mean, deviation = estimate(state, feature)
        offset = values[feature] - mean
        if deviation and abs(offset) > state.outlier_deviations * deviation:
            pull = min(OUTLIER_PULL, state.outlier_deviations) * deviation
            pulled[feature] = mean + (pull if offset > 0.0 else -pull)
            is_outlier = True
    if is_outlier:
        state.outliers += 1
        track(state, pulled, weight)
    return is_outlier
