"""Write a table of float64 in few bytes, and get every bit of it back.

A column of short decimals becomes whole numbers, and any other keeps its bits as whole numbers.
Each is then stored as its distance from the column's least, in just the bytes that the greatest
needs: all the low bytes, then all the next, and so on.
"""

import numpy as np

from flink_isca.compiled.compiler import jit
from flink_isca.compiled.decimals import NOT_DECIMAL, SCALES, lost_bits, value_of, whole_of
from flink_isca.compiled.steps import step

_SAMPLE = 8
COLUMN_HEADER = 10  # bytes before each column: its places, its width and its least number


@jit(nogil=True)
def encode_block(table: np.ndarray) -> np.ndarray:
    rows, columns = table.shape
    out, at = np.empty(columns * (COLUMN_HEADER + 8 * rows), np.uint8), 0
    values, wholes = np.empty(rows), np.empty(rows, np.int64)
    bits = values.view(np.int64)
    for column in range(columns):
        for row in range(rows):
            values[row] = table[row, column]
        places = to_decimals(values, wholes)
        numbers = bits if places == NOT_DECIMAL else wholes
        at += write_column(numbers, places, out[at:])
    return out[:at]


@jit(nogil=True)
def decode_block(data: np.ndarray, table: np.ndarray) -> None:
    """Fill `table`, which has the shape of the one that was encoded."""
    rows, columns = table.shape
    numbers, at = np.empty(rows, np.int64), 0
    as_floats = numbers.view(np.float64)
    for column in range(columns):
        places = data[at]
        at += read_column(data[at:], numbers)
        if places != NOT_DECIMAL:
            scale = SCALES[places]
            for row in range(rows):
                as_floats[row] = value_of(numbers[row], scale)
        for row in range(rows):
            table[row, column] = as_floats[row]


@step
def to_decimals(values: np.ndarray, wholes: np.ndarray) -> int:
    """The fewest places with which all values come back. A sample rules out most of the rest."""
    for places in range(NOT_DECIMAL):
        scale, lost = SCALES[places], 0
        for rows in (min(_SAMPLE, len(values)), len(values)):
            for row in range(0 if lost else rows):
                wholes[row] = whole_of(values[row], scale)
                lost |= lost_bits(values[row], scale)
        if not lost:
            return places
    return NOT_DECIMAL


@step
def write_column(numbers: np.ndarray, places: int, out: np.ndarray) -> int:
    rows, least, most = len(numbers), numbers[0], numbers[0]
    for row in range(rows):
        least, most = min(least, numbers[row]), max(most, numbers[row])
    # At least one byte, so that the size of the bytes bounds that of the table.
    width = 1
    while width < 8 and (most - least) >> 8 * width:
        width += 1
    out[0], out[1] = places, width
    for byte in range(8):
        out[2 + byte] = least >> 8 * byte
    for byte in range(width):
        plane = out[COLUMN_HEADER + byte * rows :]
        for row in range(rows):
            plane[row] = (numbers[row] - least) >> 8 * byte
    return COLUMN_HEADER + width * rows


@step
def read_column(data: np.ndarray, numbers: np.ndarray) -> int:
    rows, width, least = len(numbers), int(data[1]), 0
    for byte in range(8):
        least |= int(data[2 + byte]) << 8 * byte
    for row in range(rows):
        numbers[row] = least
    for byte in range(width):
        plane = data[COLUMN_HEADER + byte * rows :]
        for row in range(rows):
            numbers[row] += np.int64(plane[row]) << 8 * byte
    return COLUMN_HEADER + width * rows
