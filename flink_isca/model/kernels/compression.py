"""A feature with a knee k is learned as k * asinh(x / k): as it is near 0, like a log beyond."""

import numpy as np

from flink_isca.compiled.decimals import bits_of
from flink_isca.compiled.steps import inlined, step
from flink_isca.compiled.vectors import VECTOR
from flink_isca.model.kernels.state import State

_ROOT_HALF = int(np.float64(0.5**0.5).view(np.int64))
_TWO_TO_52 = int(np.float64(2.0**52).view(np.int64))
_LOG_2 = float(np.log(2.0))


@inlined
def _log(value: float) -> float:
    """Of a number from 1 up. Unlike a call of the C library's, a loop over this vectorises."""
    exponent = (bits_of(value) - _ROOT_HALF) >> 52
    mantissa = np.int64(bits_of(value) - (exponent << 52)).view(np.float64)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    z3 = z * z * z
    low, middle = 1.0 + z * (1 / 3 + z * (1 / 5)), 1 / 7 + z * (1 / 9 + z * (1 / 11))
    series = low + z3 * (middle + z3 * (1 / 13 + z * (1 / 15 + z * (1 / 17 + z * (1 / 19)))))
    doublings = np.int64(exponent | _TWO_TO_52).view(np.float64) - 2.0**52
    return doublings * _LOG_2 + 2.0 * s * series  # type: ignore[return-value]


@inlined
def compressed(value: float, knee: float) -> float:
    size = abs(value) * (1.0 / knee)
    size = size if size < 1e150 else 1e150
    result = np.copysign(knee * _log(size + np.sqrt(size * size + 1.0)), value)
    return result if (knee > 0.0) & (value == value) else value


@inlined
def expanded(value: float, knee: float) -> float:
    return knee * np.sinh(value / knee) if knee else value


@step
def compress_ahead(state: State) -> None:
    """A feature at a time, which vectorises."""
    count, column = state.ahead_rows, state.ahead_column
    for feature in range(state.features):
        knee = state.knees[feature]
        if knee:
            for lane in range(count):
                column[lane] = state.ahead[lane, feature]
            for lane in range(count + -count % VECTOR):
                column[lane] = compressed(column[lane], knee)
            for lane in range(count):
                state.ahead[lane, feature] = column[lane]


@step
def compress_hand(state: State) -> None:
    values = state.means[state.hand]
    for feature in range(state.features if state.compressed_features else 0):
        values[feature] = compressed(values[feature], state.knees[feature])


@step
def place_anchors(state: State) -> None:
    """Bring the anchors' centres into the unit of the means."""
    for anchor in range(state.anchor_count):
        for feature in range(state.features):
            given = state.given_anchors[anchor, feature]
            state.anchors[anchor, feature] = compressed(given, state.knees[feature])


@step
def expand_center(state: State, sphere: int, is_anchor: bool) -> None:
    """Bring `state.center`, which is that of this sphere, into input units."""
    for feature in range(state.features if state.compressed_features else 0):
        if is_anchor:
            state.center[feature] = state.given_anchors[state.spheres[sphere].anchor, feature]
        else:
            state.center[feature] = expanded(state.center[feature], state.knees[feature])
