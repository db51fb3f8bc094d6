"""Find where each value lies in JSON that holds many: an array, or one value after another."""

import numpy as np

from flink_isca.compiled.compiler import jit
from flink_isca.compiled.steps import step
from flink_isca.decode.json_scan import (
    BACKSLASH,
    CLOSE_ARRAY,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    NEWLINE,
    OPEN_ARRAY,
    OPEN_OBJECT,
    QUOTE,
    SPACE,
)
from flink_isca.decode.raw import byte_at


@jit(nogil=True)
def split(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, in_array: bool
) -> tuple[np.ndarray, int, bool]:
    """A row of (span, start, end) for each whole value. An outermost array gives its items.

    Also returns how far the last span was read, and whether that is inside such an array.
    """
    found, count, at = np.empty((1024, 3), np.int64), 0, 0
    for span in range(len(starts)):
        at, end = starts[span], ends[span]
        while at < end:
            if data[at] == (CLOSE_ARRAY if in_array else OPEN_ARRAY):
                at, in_array = at + 1, not in_array
            elif data[at] <= SPACE or data[at] == COMMA:
                at += 1
            else:
                after = _end_of_value(data, at, end)
                if after < 0:
                    break
                if count == len(found):
                    found = np.concatenate((found, found))
                found[count, 0], found[count, 1], found[count, 2] = span, at, after
                count, at = count + 1, after
    return found[:count], at, in_array


@step
def _end_of_value(data: np.ndarray, start: int, end: int) -> int:
    """Or -1 if it goes on. It need not be sound, which is for the scanner to say."""
    depth, before, at = 0, COMMA, start
    while at < end:
        byte = byte_at(data, at)
        if at > start and not depth and (byte <= SPACE or byte in (COMMA, CLOSE_ARRAY)):
            return at
        if byte in (OPEN_OBJECT, OPEN_ARRAY):
            is_due = before in (COMMA, COLON, OPEN_ARRAY)
            if not is_due and data[at - 1] == NEWLINE:
                return at  # this value was cut short, and the next begins
            depth += 1
        elif byte in (CLOSE_OBJECT, CLOSE_ARRAY):
            depth -= 1
            if depth <= 0:
                return at + 1
        elif byte == QUOTE:
            at += 1
            while at < end and data[at] != QUOTE and data[at] != NEWLINE:
                at += 1 + (data[at] == BACKSLASH)
        before, at = byte if byte > SPACE else before, at + 1
    return -1
