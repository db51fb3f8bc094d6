"""JSON's numbers, read by the scanner to the very float that Python gives."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from flink_isca.compiled.steps import inlined, step
from flink_isca.compiled.vectors import intrinsic
from flink_isca.decode.raw import byte_at
from flink_isca.decode.simd import trailing_zeros, word_at

DOT, MINUS, PLUS, ZERO, LOWER_E = b".-+0e"
LOWER_CASE = 0x20

_SHORT = 15  # digits, up to which one division rounds correctly
_MOST_DIGITS = 19  # that 64 bits hold
_LOWEST, _HIGHEST = -300, 288  # the powers of ten between which no such number over- or underflows
_EXACT_POWERS = 10.0 ** np.arange(_SHORT + 1)
_WHOLE_POWERS = 10 ** np.arange(9)
_ONE = np.uint64(1)
_ZEROS, _BEYOND_NINE, _HIGH_BITS = (np.uint64(0x0101010101010101 * n) for n in (ZERO, 0x76, 0x80))


def _wide_power(power: int) -> tuple[int, int, int]:
    """The leading 128 bits of a power of ten, as two words, and its exponent in a float's terms."""
    spare = 1200  # bits, so that even the lowest power has 128 before the point
    whole = (10**power << spare) if power >= 0 else (1 << spare) // 10**-power
    high, low = divmod(whole >> (whole.bit_length() - 128), 1 << 64)
    return high, low, whole.bit_length() - spare + 1074


_WIDE_POWERS = np.array([_wide_power(power) for power in range(_LOWEST, _HIGHEST + 1)], np.uint64)


@inlined
def is_digit(data: np.ndarray, at: int) -> bool:
    return ZERO <= byte_at(data, at) <= ZERO + 9


@inlined
def read_number(data: np.ndarray, at: int, wanted: bool) -> tuple[int, float]:
    """The position after a number, or -1, and its value if that is wanted.

    The value is NaN for the rare number that must be left to the library that reads text.
    """
    negative = byte_at(data, at) == MINUS
    first = at + negative
    point, digits = _read_digits(data, first, 0)
    if point == first or (point > first + 1 and byte_at(data, first) == ZERO):
        return -1, np.nan
    at, places = point, 0
    if byte_at(data, point) == DOT:
        at, digits = _read_digits(data, point + 1, digits)
        places = at - point - 1
        if not places:
            return -1, np.nan
    count, power = point - first + places, -places
    if byte_at(data, at) | LOWER_CASE == LOWER_E:
        at, power = _read_exponent(data, at + 1, power)
    elif count <= _SHORT:
        size = digits / _EXACT_POWERS[np.uint64(places)]
        return at, -size if negative else size
    if not wanted:
        return at, 0.0
    while count > _MOST_DIGITS and (byte_at(data, first) == ZERO or byte_at(data, first) == DOT):
        count, first = count - (byte_at(data, first) == ZERO), first + 1
    size = _rounded(np.uint64(digits), power) if count <= _MOST_DIGITS else np.nan
    return at, -size if negative else size


@step
def _read_exponent(data: np.ndarray, at: int, power: int) -> tuple[int, int]:
    sign = byte_at(data, at)
    first = at + (sign in (MINUS, PLUS))
    at, exponent = _read_digits(data, first, 0)
    if not 0 < at - first <= 9:
        return at if at > first else -1, _HIGHEST + 1
    return at, power + (-exponent if sign == MINUS else exponent)


@inlined
def _read_digits(data: np.ndarray, at: int, value: int) -> tuple[int, int]:
    """Eight at a time, since a loop that ends at a different digit each time is mispredicted."""
    while True:
        digits = word_at(data, at) ^ _ZEROS
        count = trailing_zeros(((digits + _BEYOND_NINE) | digits) & _HIGH_BITS) >> np.uint64(3)
        # In two steps, since a shift by all 64 bits is undefined.
        half = np.uint64(32) - np.uint64(4) * count
        value = value * _WHOLE_POWERS[count] + np.int64(_value_of(digits << half << half))
        at += int(np.int64(count))
        if count < 8:
            return at, value


@inlined
def _value_of(digits: np.uint64) -> np.uint64:
    """Join neighbours, then pairs, then fours."""
    pairs = (digits * np.uint64(10 << 8 | 1) >> np.uint64(8)) & np.uint64(0x00FF00FF00FF00FF)
    fours = (pairs * np.uint64(100 << 16 | 1) >> np.uint64(16)) & np.uint64(0x0000FFFF0000FFFF)
    return fours * np.uint64(10_000 << 32 | 1) >> np.uint64(32)


@step
def _rounded(digits: np.uint64, power: int) -> float:
    """Eisel and Lemire's method: 128 bits of the product settle the rounding, but at a tie."""
    if not _LOWEST <= power <= _HIGHEST:
        return np.nan
    if not digits:
        return 0.0
    zeros, row = _leading_zeros(digits), np.uint64(power - _LOWEST)
    digits <<= zeros
    high, low = _high_product(digits, _WIDE_POWERS[row, 0]), digits * _WIDE_POWERS[row, 0]
    carried = _high_product(digits, _WIDE_POWERS[row, 1])
    low += carried
    high += np.uint64(low < carried)
    spare = np.uint64(10) + (high >> np.uint64(63))  # the bits beyond a float's 53
    rest, half = high & ((_ONE << spare) - _ONE), _ONE << (spare - _ONE)
    if (rest == half and not low) or (rest + _ONE == half and ~low <= _ONE):
        return np.nan
    exponent = _WIDE_POWERS[row, 2] + spare - zeros
    bits = (exponent << np.uint64(52)) + (high >> spare) + np.uint64(rest >= half)
    return float(np.uint64(bits).view(np.float64))


@intrinsic
def _leading_zeros(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, words: Any) -> Any:
        return builder.ctlz(words[0], ir.IntType(1)(0))

    return types.uint64(types.uint64), generate


@intrinsic
def _high_product(_: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, words: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(word, wide) for word in words))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), generate
