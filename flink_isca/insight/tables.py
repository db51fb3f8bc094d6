"""Tables with a column for each feature, as a key's state holds them."""

import numpy as np

from flink_isca.compiled.layout import Array

_WIDTH = np.dtype("<i8")


def packed(table: Array, precision: type[np.floating], origin: Array | float = 0.0) -> bytes:
    """Small numbers do for the offsets from `origin`, as each column has a unit of its own."""
    offsets = table - origin
    units = np.abs(offsets).max(axis=0, initial=1e-300)
    head = np.array(len(units), _WIDTH).tobytes() + (origin + 0 * units).tobytes() + units.tobytes()
    return head + (offsets / units).astype(precision).tobytes()


def unpacked(data: bytes, precision: type[np.floating], width: int) -> Array:
    stored = int.from_bytes(data[: _WIDTH.itemsize], "little")
    origin, units = head = np.frombuffer(data, float, 2 * stored, _WIDTH.itemsize).reshape(2, -1)
    offsets = np.frombuffer(data, precision, offset=_WIDTH.itemsize + head.nbytes)
    return padded(offsets.reshape(-1, stored) * units + origin, width)


def padded(table: Array, width: int) -> Array:
    """A key gains a column, at the end, when a category shows a new value."""
    if table.shape[-1] == width:
        return table
    wider = np.zeros((*table.shape[:-1], width))
    wider[..., : table.shape[-1]] = table[..., :width]
    return wider
