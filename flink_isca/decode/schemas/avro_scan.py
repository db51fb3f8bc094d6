"""Check Avro records, and copy out the wanted fields of the sound ones.

Avro's bytes mean nothing without their schema, so the schema is turned into a small program.
Each row of it is an operation, two operands, and whether what it reads is kept.
"""

import numpy as np

from flink_isca.compiled.compiler import kernel
from flink_isca.compiled.steps import inlined
from flink_isca.decode.json_scan import MAX_DEPTH
from flink_isca.decode.raw import byte_at, is_utf8
from flink_isca.decode.schemas import wire
from flink_isca.decode.schemas.wire import read_varint

(
    WHOLE,  # a whole number, with at most `a` bits
    FIXED,  # `a` bytes
    DOUBLE,  # for row `a` of the doubles
    OPTIONAL,  # a union of null, which is branch `a`, and one type. If it is null, go to `b`
    STRING,
    BYTES,
    ENUM,  # one of `a` symbols
    BOOLEAN,
    UNION,  # one of `a` branches. A JUMP to each follows
    BLOCK,  # the next items of an array, of `a` bytes each if that is fixed. At its end, go to `b`
    NEXT,  # the end of an item of the BLOCK at `a`
    JUMP,  # to `a`
    CALL,  # the record at `a`
    RETURN,
    WRITE,  # the byte `a`, `b` times
) = range(15)
NULL, NOT_NULL = 0, 2  # how a kept value that may be null begins
NO_ROOM = -1

_LONGEST_VARINT = 10
# Nulls and empty records take no bytes, so a few bytes could claim endless work.
_TURNS, _TURNS_A_BYTE = 1024, 8


@kernel
def scan(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    in_a_row: bool,  # the records follow the first one's start, and their spans are to be found
    program: np.ndarray,
    stack: np.ndarray,  # MAX_DEPTH places: where to return to, or how many items are left
    kept: np.ndarray,  # out
    doubles: np.ndarray,  # out (fields, records), as their bits
    verdicts: np.ndarray,  # out (records, 2): the damage, and the operation that met it
) -> int:
    """Returns how many bytes were kept, or NO_ROOM."""
    used, at = 0, 0
    for record in range(len(starts)):
        if in_a_row and record:
            starts[record] = at
        at, end, used_before = starts[record], ends[record], used
        verdict, place, depth, turns = wire.SOUND, 0, 0, _TURNS + _TURNS_A_BYTE * (end - at)
        while True:
            row = np.uint64(place)
            operation, a, b, keep = (
                program[row, 0],
                program[row, 1],
                program[row, 2],
                program[row, 3],
            )
            first, following = at, place + 1
            if keep and used + _LONGEST_VARINT + (b if operation == WRITE else 0) > len(kept):
                return NO_ROOM
            if operation == WHOLE:
                at, value = read_varint(data, at, end)
                if a < 64 and value >> a:
                    verdict = wire.IMPOSSIBLE
            elif operation == FIXED:
                at += a
            elif operation == DOUBLE:
                if at + 8 <= end:
                    doubles[np.uint64(a), np.uint64(record)] = _read_word(data, at)
                at += 8
            elif operation == OPTIONAL:
                at, value = read_varint(data, at, end)
                if value & ~2:
                    verdict = wire.IMPOSSIBLE
                first, is_null = at, value == 2 * a
                following = b if is_null else following
                if keep:
                    kept[np.uint64(used)], used = NULL if is_null else NOT_NULL, used + 1
            elif operation <= BYTES:
                at, size = read_varint(data, at, end)
                if size < 0 or size & 1:
                    verdict = wire.IMPOSSIBLE
                else:
                    at += size >> 1
                    if (
                        operation == STRING
                        and at <= end
                        and not is_utf8(data, at - (size >> 1), at)
                    ):
                        verdict = wire.NOT_UTF8
            elif operation == BOOLEAN:
                if at < end and byte_at(data, at) > 1:
                    verdict = wire.IMPOSSIBLE
                at += 1
            elif operation <= UNION:
                at, value = read_varint(data, at, end)
                if value & 1 or not 0 <= value < 2 * a:
                    verdict = wire.IMPOSSIBLE
                elif operation == UNION:
                    following += value >> 1
            elif operation == BLOCK:
                at, count = _read_count(data, at, end)
                first, turns = at, turns - count
                if keep:
                    used = _write_varint(kept, used, 2 * count)
                if turns < 0:
                    verdict = wire.IMPOSSIBLE
                elif not count:
                    following = b
                elif a:
                    at, following = at + a * count, place
                elif depth == MAX_DEPTH:
                    verdict = wire.TOO_DEEP
                else:
                    stack[depth], depth = count, depth + 1
            elif operation == NEXT:
                stack[depth - 1] -= 1
                following = a + 1
                if not stack[depth - 1]:
                    following, depth = a, depth - 1
            elif operation == JUMP:
                following = a
            elif operation == CALL:
                turns -= 1
                if depth == MAX_DEPTH or turns < 0:
                    verdict = wire.TOO_DEEP
                else:
                    stack[depth], depth, following = following, depth + 1, a
            elif operation == WRITE:
                for _ in range(b):
                    kept[used], used = a, used + 1
            elif depth:
                following, depth = stack[depth - 1], depth - 1
            else:
                verdict = wire.SOUND if at == end or in_a_row else wire.TOO_LONG
                break
            if at > end:
                verdict = wire.CUT_SHORT
            if verdict:
                break
            if keep:
                if used + at - first > len(kept):
                    return NO_ROOM
                for byte in range(np.uint64(at - first)):
                    kept[np.uint64(used) + byte] = data[np.uint64(first) + byte]
                used += at - first
            place = following
        if verdict:
            verdicts[record, 0], verdicts[record, 1], used = verdict, place, used_before
            if in_a_row:
                break
        elif in_a_row:
            ends[record] = at
    return used


@inlined
def _read_word(data: np.ndarray, at: int) -> int:
    word = 0
    for place in range(8):
        word |= byte_at(data, at + place) << 8 * place
    return word


@inlined
def _read_count(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """A negative count is followed by the size of the items."""
    at, coded = read_varint(data, at, end)
    if coded & 1:
        at, _ = read_varint(data, at, end)
    return at, (coded >> 1) + (coded & 1) if 0 <= coded < 1 << 40 else 1 << 40


@inlined
def _write_varint(kept: np.ndarray, used: int, value: int) -> int:
    while value >= 0x80:
        kept[used], used, value = value & 0x7F | 0x80, used + 1, value >> 7
    kept[used] = value
    return used + 1
