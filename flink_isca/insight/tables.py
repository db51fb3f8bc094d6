"""Tables with a column for each feature, as a key's state holds them."""

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array

_WIDTH_BYTES = 8


def packed(table: Array, precision: type[np.floating], origin: Array | None = None) -> bytes:
    """Small numbers do for the offsets from `origin`, as each column has a unit of its own."""
    width, offsets = table.shape[1], np.array(table, float)
    head = _to_offsets(offsets, np.zeros(width) if origin is None else origin.astype(float))
    return (
        width.to_bytes(_WIDTH_BYTES, "little")
        + head.tobytes()
        + offsets.astype(precision).tobytes()
    )


def unpacked(data: bytes, precision: type[np.floating]) -> Array:
    width = int.from_bytes(data[:_WIDTH_BYTES], "little")
    head = np.frombuffer(data, float, 2 * width, _WIDTH_BYTES)
    offsets = np.frombuffer(data, precision, offset=_WIDTH_BYTES + head.nbytes)
    table = offsets.astype(float).reshape(-1, width)
    _from_offsets(table, head.copy())
    return table


@jit
def _to_offsets(table: Array, origin: Array) -> Array:
    """In place. Returns the origin, and then the units."""
    width = len(origin)
    head = np.full(2 * width, 1e-300)
    for column in range(width):
        head[column] = origin[column]
    for row in range(len(table)):
        for column in range(width):
            table[row, column] -= origin[column]
            head[width + column] = max(head[width + column], abs(table[row, column]))
    for row in range(len(table)):
        for column in range(width):
            table[row, column] /= head[width + column]
    return head


@jit
def _from_offsets(table: Array, head: Array) -> None:
    width = table.shape[1]
    for row in range(len(table)):
        for column in range(width):
            table[row, column] = table[row, column] * head[width + column] + head[column]


def padded(table: Array, width: int) -> Array:
    """A key gains a column, at the end, when a category shows a new value."""
    if table.shape[-1] == width:
        return table
    wider = np.zeros((*table.shape[:-1], width))
    wider[..., : table.shape[-1]] = table[..., :width]
    return wider


def record_type(**names: str) -> np.dtype[np.void]:
    """Little-endian fields, given by type: `record_type(i8="id size", f4="share")`."""
    return np.dtype([(name, f"<{kind}") for kind, own in names.items() for name in own.split()])
