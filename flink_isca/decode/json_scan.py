"""Check JSON records and pick out the wanted fields in one pass, building no objects.

A field is known by the hash of its dotted path, so `{"a": {"b": 1}}` and `{"a.b": 1}` agree, and
the second item of `{"a": [1, 2]}` is `a.1`. A record is copied just before it is read, and the byte
behind it is made a newline, which ends any token. With `PADDING` behind the last, the loops need no
bounds checks.

Records mostly name the same fields in the same order. So the name that last followed this one is
tried first, by comparing bytes, and only a name that differs is read and hashed.
"""

from typing import Any

import numpy as np

from flink_isca.compiled.compiler import jit
from flink_isca.compiled.steps import inlined, step
from flink_isca.decode.json_numbers import (
    DOT,
    LOWER_CASE,
    ZERO,
    is_digit,
    read_number,
)
from flink_isca.decode.raw import byte_at, copy_bytes, is_utf8
from flink_isca.decode.simd import WIDTH, ascii_run, equal_run, plain_run

ABSENT, NUMBER, TEXT, NESTED = range(4)  # what a field holds
SOUND, BROKEN, NOT_OBJECT, TOO_DEEP, ARRAY = range(5)  # what a record is
MAX_DEPTH = 64
PADDING = 2 * WIDTH

QUOTE, BACKSLASH, COMMA, COLON, SPACE, NEWLINE = b'"\\,: \n'
OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY = b"{}[]"
LOWER_A, LOWER_U = b"au"

_ROOT = np.uint64(0xCBF29CE484222325)  # FNV-1a
_PRIME = np.uint64(0x100000001B3)
_UNNAMED = np.uint64(1)  # the path of what no field can name
_GUESSES = 1024
# A name as it once came, with its comma and colon: in which object, where, and what it means.
_GUESS = np.dtype(
    [("context", "u8"), ("start", "i8"), ("size", "i8"), ("path", "u8"), ("field", "i8")]
)
_ESCAPES = np.zeros(256, np.uint8)
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
# NaN and Infinity are not JSON, but Python writes them.
_WORDS = np.array([b"true", b"false", b"null", b"NaN", b"Infinity", b"-Infinity"], "S10")
_WORDS = _WORDS.view(np.uint8).reshape(-1, 10)
_WORD_VALUES = np.array([1, 0, np.nan, np.nan, np.inf, -np.inf])


@jit
def index_paths(paths: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An open-addressed table from the hash of `paths[bounds[i]:bounds[i + 1]]` to `i`."""
    size = 64
    while size < 8 * len(bounds):
        size *= 2
    hashes, fields = np.zeros(size, np.uint64), np.full(size, -1, np.int64)
    for field in range(len(bounds) - 1):
        path = _ROOT
        for at in range(bounds[field], bounds[field + 1]):
            path = _extend(path, paths[at])
        slot = _slot_of(path, hashes, fields)
        hashes[slot], fields[slot] = path, field
    return hashes, fields


@jit(nogil=True)
def scan(
    source: np.ndarray,
    data: np.ndarray,  # out, `PADDING` longer: the records, with their escapes resolved
    starts: np.ndarray,
    ends: np.ndarray,
    hashes: np.ndarray,
    fields: np.ndarray,
    names_items: bool,  # whether any field names an item of an array
    kinds: np.ndarray,  # out (records, fields), all ABSENT
    numbers: np.ndarray,  # out (records, fields), all NaN
    spans: np.ndarray,  # out (records, fields, 2): where a field's text lies in `data`
) -> np.ndarray:
    """Fill the columns, and return what each record is."""
    verdicts = np.full(len(starts), BROKEN, np.uint8)
    prefixes = np.empty(MAX_DEPTH + 1, np.uint64)  # for each open container, its path and a dot
    items = np.empty(MAX_DEPTH + 1, np.int64)  # the items seen in an array; -1 in an object
    owners = np.full(MAX_DEPTH + 1, -1, np.int64)  # the field that it is, if any
    guesses = np.zeros(_GUESSES, _GUESS)
    for record in range(np.uint64(len(starts))):
        end = ends[record]
        copy_bytes(source, starts[record], data, starts[record], end - starts[record])
        if not _is_ascii(data, starts[record], end) and not is_utf8(data, starts[record], end):
            continue
        behind, data[end] = data[end], NEWLINE
        at = _skip_space(data, starts[record], end)
        if byte_at(data, at) != OPEN_OBJECT and byte_at(data, at) != OPEN_ARRAY:
            verdicts[record], data[end] = NOT_OBJECT, behind
            continue
        depth, prefixes[1], items[1] = 1, _ROOT, -1 if byte_at(data, at) == OPEN_OBJECT else 0
        at, just_opened, path = at + 1, True, _ROOT
        while depth and 0 <= at < end:
            guess = guesses[(path * _PRIME >> np.uint64(32)) % np.uint64(_GUESSES)]
            context = prefixes[depth] + np.uint64(just_opened)
            if items[depth] < 0 and _is_at(data, at, end, guess, context):
                at, path, field = at + guess.size, guess.path, guess.field
            else:
                before, at = at, _skip_space(data, at, end)
                if byte_at(data, at) == (CLOSE_OBJECT if items[depth] < 0 else CLOSE_ARRAY):
                    if owners[depth] >= 0:
                        spans[record, owners[depth], 1] = at + 1
                    path = prefixes[depth] + _UNNAMED
                    at, depth, just_opened = at + 1, depth - 1, False
                    continue
                if not just_opened:
                    if byte_at(data, at) != COMMA:
                        break
                    at = _skip_space(data, at + 1, end)
                if items[depth] >= 0:
                    index, items[depth] = items[depth], items[depth] + 1
                    path = _extend_by_index(prefixes[depth], index) if names_items else _UNNAMED
                    field = fields[_slot_of(path, hashes, fields)]
                else:
                    at, path, is_intact = _read_name(data, at, end, prefixes[depth])
                    if at < 0:
                        break
                    field = fields[_slot_of(path, hashes, fields)]
                    if is_intact and at < end:
                        guess.context, guess.start, guess.size = context, before, at - before
                        guess.path, guess.field = path, field

            first, number = at, np.nan
            just_opened = byte_at(data, at) == OPEN_OBJECT or byte_at(data, at) == OPEN_ARRAY
            if just_opened:
                if depth == MAX_DEPTH:
                    verdicts[record] = TOO_DEEP
                    break
                depth += 1
                prefixes[depth], owners[depth] = _extend(path, np.uint8(DOT)), field
                items[depth] = -1 if byte_at(data, at) == OPEN_OBJECT else 0
                kind, at, last = NESTED, at + 1, at + 1
            elif byte_at(data, at) == QUOTE:
                kind, first = TEXT, at + 1
                at, last = _read_string(data, first)
            else:
                at, kind, number = _read_plain(data, first, field >= 0)
                last = at

            if field >= 0:
                place = np.uint64(field)
                kinds[record, place], numbers[record, place] = kind, number
                spans[record, place, 0], spans[record, place, 1] = first, last
        if depth == 0 and _skip_space(data, at, end) == end:
            verdicts[record] = SOUND if items[1] < 0 else ARRAY
        data[end] = behind
    return verdicts


@jit(nogil=True)
def read_arrays(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scanned arrays of plain numbers, as an Arrow column of lists: bounds, items and validity."""
    commas = 0
    for row in range(len(starts)):
        for at in range(starts[row], ends[row]):
            commas += byte_at(data, at) == COMMA
    bounds, items = np.zeros(len(starts) + 1, np.int64), np.empty(commas + len(starts))
    plain = np.zeros(len(starts), np.bool_)
    for row in range(len(starts)):
        at, end, count, kind = starts[row], ends[row], bounds[row], NUMBER
        if at < end and byte_at(data, at) == OPEN_ARRAY:
            while kind == NUMBER and byte_at(data, at) != CLOSE_ARRAY:
                at, kind, items[count] = _read_plain(data, _skip_space(data, at + 1, end), True)
                at, count = _skip_space(data, max(at, 0), end), count + 1
            plain[row] = kind == NUMBER
        bounds[row + 1] = count if plain[row] else bounds[row]
    return bounds, items[: bounds[-1]], plain


@inlined
def _extend(path: np.uint64, byte: np.uint8) -> np.uint64:
    return (path ^ np.uint64(byte)) * _PRIME


@step
def _extend_by_index(path: np.uint64, index: int) -> np.uint64:
    power = 1
    while power * 10 <= index:
        power *= 10
    while power:
        path = _extend(path, np.uint8(ZERO + index // power % 10))
        power //= 10
    return path


@inlined
def _slot_of(path: np.uint64, hashes: np.ndarray, fields: np.ndarray) -> np.uint64:
    mask = np.uint64(len(hashes) - 1)
    slot = path & mask
    while fields[slot] >= 0 and hashes[slot] != path:
        slot = (slot + np.uint64(1)) & mask
    return slot


@inlined
def _is_ascii(data: np.ndarray, at: int, end: int) -> bool:
    while at + WIDTH < end and ascii_run(data, at) == WIDTH:
        at += WIDTH
    return at + ascii_run(data, at) >= end


@inlined
def _skip_space(data: np.ndarray, at: int, end: int) -> int:
    while byte_at(data, at) <= SPACE and at < end:
        byte = byte_at(data, at)
        if byte != SPACE and byte != 9 and byte != 10 and byte != 13:
            break
        at += 1
    return at


@inlined
def _is_at(data: np.ndarray, at: int, end: int, guess: Any, context: np.uint64) -> bool:
    """Whether the guess's bytes come next, and then at once the value."""
    start, size, after = guess.start, guess.size, at + guess.size
    if guess.context != context or after >= end:
        return False
    while size > WIDTH and equal_run(data, start, at) == WIDTH:
        start, at, size = start + WIDTH, at + WIDTH, size - WIDTH
    return equal_run(data, start, at) >= size and byte_at(data, after) > SPACE


@inlined
def _read_name(data: np.ndarray, at: int, end: int, path: np.uint64) -> tuple[int, np.uint64, bool]:
    """Pass `"name":`. Returns where the value begins, or -1, and the path to it.

    Also returns whether the name's bytes are still as they came.
    """
    if byte_at(data, at) != QUOTE:
        return -1, path, False
    after, last = _read_string(data, at + 1)
    if after < 0:
        return -1, path, False
    for letter in range(at + 1, last):
        path = _extend(path, np.uint8(byte_at(data, letter)))
    colon = _skip_space(data, after, end)
    value = _skip_space(data, colon + 1, end) if byte_at(data, colon) == COLON else -1
    return value, path, last + 1 == after


@inlined
def _read_string(data: np.ndarray, at: int) -> tuple[int, int]:
    """Returns the position after the closing quote, or -1, and where the unescaped text ends."""
    run = WIDTH
    while run == WIDTH:
        run = plain_run(data, at)
        at += run
    return (at + 1, at) if byte_at(data, at) == QUOTE else _unescape(data, at)


@step
def _unescape(data: np.ndarray, at: int) -> tuple[int, int]:
    out = at  # never overtakes `at`, since an escape is longer than what it stands for
    while data[at] != QUOTE:
        if data[at] < SPACE:
            return -1, out
        if data[at] != BACKSLASH:
            data[out], at, out = data[at], at + 1, out + 1
        elif _ESCAPES[data[at + 1]]:
            data[out], at, out = _ESCAPES[data[at + 1]], at + 2, out + 1
        else:
            code, at = _read_code_unit(data, at), at + 6
            if code < 0:
                return -1, out
            if 0xD800 <= code < 0xDC00 and 0xDC00 <= _read_code_unit(data, at) < 0xE000:
                code = 0x10000 + ((code & 0x3FF) << 10) + (_read_code_unit(data, at) & 0x3FF)
                at += 6
            out = _write_utf8(data, out, 0xFFFD if 0xD800 <= code < 0xE000 else code)
    return at + 1, out


@step
def _read_code_unit(data: np.ndarray, at: int) -> int:
    if data[at] != BACKSLASH or data[at + 1] != LOWER_U:
        return -1
    code = 0
    for place in range(at + 2, at + 6):
        letter = (byte_at(data, place) | LOWER_CASE) - LOWER_A
        if is_digit(data, place):
            code = code * 16 + byte_at(data, place) - ZERO
        elif 0 <= letter < 6:
            code = code * 16 + 10 + letter
        else:
            return -1
    return code


@step
def _write_utf8(data: np.ndarray, out: int, code: int) -> int:
    more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    data[out] = (0, 0xC0, 0xE0, 0xF0)[more] | code >> 6 * more
    for place in range(1, more + 1):
        data[out + place] = 0x80 | code >> 6 * (more - place) & 0x3F
    return out + more + 1


@inlined
def _read_plain(data: np.ndarray, first: int, wanted: bool) -> tuple[int, int, float]:
    """Returns the position after a number or a word, or -1, with its kind and value.

    A number that `read_number` cannot settle is left as TEXT.
    """
    at, value = read_number(data, first, wanted)
    if at < 0:
        return _read_word(data, first)
    return at, TEXT if np.isnan(value) else NUMBER, value


@step
def _read_word(data: np.ndarray, at: int) -> tuple[int, int, float]:
    for word in range(len(_WORDS)):
        length = 0
        while _WORDS[word, length] and _WORDS[word, length] == data[at + length]:
            length += 1
        if not _WORDS[word, length]:
            value = _WORD_VALUES[word]
            return at + length, ABSENT if np.isnan(value) else NUMBER, value
    return -1, ABSENT, np.nan
