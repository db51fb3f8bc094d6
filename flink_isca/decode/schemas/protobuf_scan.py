"""Check Protobuf records against their schema, and read the message indexes before them."""

import numpy as np

from flink_isca.compiled.compiler import kernel
from flink_isca.compiled.steps import inlined
from flink_isca.decode.json_scan import MAX_DEPTH
from flink_isca.decode.raw import is_utf8
from flink_isca.decode.schemas import wire
from flink_isca.decode.schemas.wire import read_varint

VARINT, FIXED64, SIZED, GROUP, _, FIXED32 = range(6)  # Protobuf's wire types
NUMBER, WIRE_TYPE, HOLDS = range(3)  # the columns of the table of fields
BYTES, STRING, PACKED = -1, -2, -3  # what a field holds, unless it is a message's place
INDEX_BITS, MOST_INDEXES = 12, 5
NO_INDEXES = -1


@kernel
def read_indexes(
    data: np.ndarray,
    starts: np.ndarray,  # moved past the indexes
    ends: np.ndarray,
    indexes: np.ndarray,  # out: each index plus one, with the first in the lowest bits
) -> None:
    """A count and as many indexes say which of a file's messages a record is. None means [0]."""
    for record in range(len(starts)):
        at, count = read_varint(data, starts[record], ends[record])
        packed, is_sound = int(count == 0), 0 <= count <= 2 * MOST_INDEXES and not count & 1
        for place in range(count >> 1 if is_sound else 0):
            at, index = read_varint(data, at, ends[record])
            is_sound &= 0 <= index < (2 << INDEX_BITS) - 2 and not index & 1
            packed |= (index >> 1) + 1 << INDEX_BITS * place
        indexes[record] = packed if is_sound and at <= ends[record] else NO_INDEXES
        starts[record] = min(at, ends[record])


@kernel
def scan(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    fields: np.ndarray,  # each message's in order of number. The records are of the first message
    bounds: np.ndarray,  # where each message's fields begin
    stack: np.ndarray,  # (MAX_DEPTH, 2): the messages around the present one, and their ends
    verdicts: np.ndarray,  # out (records, 2): the damage, and the field that has it or -1
) -> None:
    for record in range(len(starts)):
        at, end, message, depth = starts[record], ends[record], 0, 0
        verdict, field, is_foreign = wire.SOUND, -1, at < end
        while not verdict and (at < end or depth):
            if at == end:
                depth -= 1
                message, end = stack[depth, 0], stack[depth, 1]
                continue
            at, tag = read_varint(data, at, end)
            field, sent = _find(fields, bounds[message], bounds[message + 1], tag >> 3), tag & 7
            first, size = at, 0
            if sent == VARINT:
                at, _ = read_varint(data, at, end)
            elif sent == SIZED:
                first, size = read_varint(data, at, end)
                at = first + size if 0 <= size <= end else end + 1
            else:
                at += 8 if sent == FIXED64 else 4 if sent == FIXED32 else 0
            if at > end:
                verdict = wire.CUT_SHORT
            elif not 8 <= tag < 1 << 32 or GROUP <= sent != FIXED32:
                is_group = field >= 0 and fields[field, WIRE_TYPE] == GROUP
                verdict = wire.GROUP if is_group else wire.IMPOSSIBLE
            elif field >= 0:
                row, is_foreign = np.uint64(field), False
                expected, holds = fields[row, WIRE_TYPE], fields[row, HOLDS]
                if sent != expected:
                    if sent != SIZED or holds != PACKED:
                        verdict = wire.OTHER_TYPE
                    elif not _is_packed(data, first, at, expected):
                        verdict = wire.CUT_SHORT
                elif holds == STRING:
                    verdict = wire.SOUND if is_utf8(data, first, at) else wire.NOT_UTF8
                elif holds >= 0 and depth == MAX_DEPTH:
                    verdict = wire.TOO_DEEP
                elif holds >= 0:
                    stack[depth, 0], stack[depth, 1] = message, end
                    message, end, at, depth = holds, at, first, depth + 1
        if verdict or is_foreign:
            verdicts[record, 0], verdicts[record, 1] = verdict if verdict else wire.FOREIGN, field


@inlined
def _find(fields: np.ndarray, low: int, high: int, number: int) -> int:
    guess = low + number - 1  # most messages number their fields from one
    if low <= guess < high and fields[np.uint64(guess), NUMBER] == number:
        return guess
    while low < high:
        middle = (low + high) >> 1
        if fields[middle, NUMBER] == number:
            return middle
        low, high = (middle + 1, high) if fields[middle, NUMBER] < number else (low, middle)
    return -1


@inlined
def _is_packed(data: np.ndarray, at: int, end: int, wire_type: int) -> bool:
    if wire_type != VARINT:
        return (end - at) % (8 if wire_type == FIXED64 else 4) == 0
    while at < end:
        at, _ = read_varint(data, at, end)
    return at == end
