"""Numbers as few bytes, with nothing lost.

Each `pass_` function saves or restores, as `saving` says, so that a format is written down once.
It takes a cursor into `body` and returns the next one. A cursor that has run past the end stays
there, and nothing is read or written.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe import numbers

from flink_isca.compiled.decimals import NOT_DECIMAL, SCALES, bits_of, lost_bits, value_of, whole_of
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined, step
from flink_isca.compiled.vectors import intrinsic

# Numbers move as whole words, so a body has this many bytes after its last one.
SLACK = 9

# numba's annotations show these with an argument that a call does not have.
_leading_zeros: Any = numbers.leading_zeros
_trailing_zeros: Any = numbers.trailing_zeros

_FEWEST_LETTERS = 64  # that repay an alphabet


@intrinsic
def _copy_bytes(_: Any, target: Any, source: Any, length: Any) -> Any:
    """Copy from the start of one array to the start of another, whatever their types."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        starts = [
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:2], values, strict=False)
        ]
        cgutils.raw_memcpy(builder, starts[0], starts[1], values[2], 1)

    return types.void(target, source, types.intp), generate


def _word_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(start, [values[1]]), ir.IntType(64).as_pointer())


@intrinsic
def _read_word(_: Any, body: Any, cursor: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_word_at(context, builder, signature, values), align=1)

    return types.int64(body, types.intp), generate


@intrinsic
def _write_word(_: Any, body: Any, cursor: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _word_at(context, builder, signature, values), align=1)

    return types.void(body, types.intp, types.int64), generate


@inlined
def _float(bits: int) -> Any:
    return np.int64(bits).view(np.float64)


@inlined
def _pass_word(word: int, body: Array, cursor: int, saving: bool) -> tuple[int, int]:
    if cursor + 8 <= len(body):
        if saving:
            _write_word(body, cursor, word)
        else:
            word = _read_word(body, cursor)
    return word, cursor + 8


@inlined
def pass_integer(value: int, body: Array, cursor: int, saving: bool) -> tuple[int, int]:
    """A byte for each seven bits. The lowest set bit of the first byte says how many there are.

    Beyond eight bytes, the first is zero and the plain number follows.
    """
    number: Any = np.int64(value)
    if cursor + SLACK > len(body):
        return number, cursor + SLACK
    if saving:
        folded = number << 1 ^ number >> 63  # The sign goes to the lowest bit.
        length = (70 - _leading_zeros(folded | 1)) // 7
        _write_word(body, cursor, (folded << 1 | 1) << length - 1 if length <= 8 else 0)
    else:
        word = _read_word(body, cursor)
        length = _trailing_zeros(word | 256) + 1
        folded = word >> length & (1 << 7 * length) - 1
        number = folded >> 1 ^ -(folded & 1)
    if length > 8:
        return _pass_word(number, body, cursor + 1, saving)
    return number, cursor + length


@inlined
def pass_float(value: float, body: Array, cursor: int, saving: bool) -> tuple[float, int]:
    bits, cursor = _pass_word(bits_of(value), body, cursor, saving)
    return _float(bits), cursor


@inlined
def pass_near(
    value: float, known: float, body: Array, cursor: int, saving: bool
) -> tuple[float, int]:
    """A float that is likely to be a `known` one or close to it, as the steps between the two."""
    steps, cursor = pass_integer(bits_of(value) - bits_of(known), body, cursor, saving)
    return _float(bits_of(known) + steps), cursor


@inlined
def pass_plain(array: Array, items: int, body: Array, cursor: int, saving: bool) -> int:
    """The first items of an array, as they are."""
    length = items * array.itemsize
    if cursor + length <= len(body):
        if saving:
            _copy_bytes(body[cursor:], array, length)
        else:
            _copy_bytes(array, body[cursor:], length)
    return cursor + length


@step
def pass_decimals(row: Array, items: int, body: Array, cursor: int, saving: bool) -> int:
    """The first items of a row that may be short decimals."""
    places = _decimal_places(row, items) if saving else 0
    places, cursor = pass_integer(places, body, cursor, saving)
    if not 0 <= places < NOT_DECIMAL:
        return pass_plain(row, items, body, cursor, saving)
    scale = SCALES[places]
    for at in range(items):
        whole, cursor = pass_integer(whole_of(row[at], scale), body, cursor, saving)
        if not saving:
            row[at] = value_of(whole, scale)
    return cursor


@inlined
def _decimal_places(row: Array, items: int) -> int:
    """The fewest from which every item comes back bit for bit."""
    for places in range(NOT_DECIMAL):
        at = 0
        while at < items and not lost_bits(row[at], SCALES[places]):
            at += 1
        if at == items:
            return places
    return NOT_DECIMAL


@step
def pass_letters(text: Array, scratch: Array, body: Array, cursor: int, saving: bool) -> int:
    """Bytes of few kinds: their alphabet, then the place of each in it, in as few bits as will do.

    `scratch` has two rows of 256 bytes.
    """
    if len(text) < _FEWEST_LETTERS:
        return pass_plain(text, len(text), body, cursor, saving)
    alphabet, places = scratch[0], scratch[1]
    last = _list_letters(text, alphabet, places) - 1 if saving else 0
    last, cursor = pass_integer(last, body, cursor, saving)
    last &= 255  # whatever was read
    cursor = pass_plain(alphabet, last + 1, body, cursor, saving)
    width = 64 - _leading_zeros(last)
    per_word, mask = 56 // max(width, 1), (1 << width) - 1
    for first in range(0, len(text), per_word):
        run, word = text[first : first + per_word], 0
        for at in range(len(run) if saving else 0):
            word |= np.int64(places[run[at]]) << at * width
        word, _ = _pass_word(word, body, cursor, saving)
        for at in range(0 if saving else len(run)):
            run[at] = alphabet[word >> at * width & mask]
        cursor += (len(run) * width + 7) // 8
    return cursor


@inlined
def _list_letters(text: Array, alphabet: Array, places: Array) -> int:
    """Fill `alphabet`, and `places` with where each letter is in it. Returns its length."""
    for letter in range(256):
        places[letter] = 0
    for letter in text:
        places[letter] = 1
    count = 0
    for letter in range(256):
        if places[letter]:
            alphabet[count], places[letter] = letter, count
            count += 1
    return count
