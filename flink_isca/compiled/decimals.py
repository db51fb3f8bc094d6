"""Short decimals, which most numbers in events are, as whole numbers that take fewer bytes."""

from typing import Any

import numpy as np

from flink_isca.compiled.steps import inlined

SCALES = 10.0 ** np.arange(8)  # for each number of decimal places
NOT_DECIMAL = len(SCALES)  # in place of a number of places

_LARGEST = 2.0**52
_MISSING = -1  # below it come -0.0 and the negative numbers


@inlined
def bits_of(value: float) -> Any:
    return np.float64(value).view(np.int64)


@inlined
def whole_of(value: float, scale: float) -> int:
    size = np.rint(abs(value) * scale)
    whole = int(size if size < _LARGEST else 0.0)
    return _MISSING if np.isnan(value) else -2 - whole if bits_of(value) < 0 else whole


@inlined
def value_of(whole: int, scale: float) -> float:
    size = (-2 - whole if whole < 0 else whole) / scale
    return np.nan if whole == _MISSING else -size if whole < 0 else size


@inlined
def lost_bits(value: float, scale: float) -> int:
    """Zero if the value comes back exactly."""
    return bits_of(value_of(whole_of(value, scale), scale)) ^ bits_of(value)
