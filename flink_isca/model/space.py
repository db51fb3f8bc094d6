"""How a model measures distance, for those who read it or its messages."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.distance import nearest
from flink_isca.compiled.layout import Array, frozen
from flink_isca.limits import LARGEST_VALUE
from flink_isca.model.kernels.compression import compressed, expanded

_NO_KNEES = np.empty(0)


@dataclass(eq=False)
class Space:
    """A distance is the root mean square of the scaled differences, or else a cosine distance."""

    scale: Array
    cosine: bool = False
    compression: Array | None = None  # a feature with a knee k above 0 counts as k * asinh(x / k)

    @cached_property
    def inverse_scale(self) -> Array:
        """The factors that make a plain sum of squared differences the model's own."""
        return (2 if self.cosine else len(self.scale)) ** -0.5 / self.scale

    @cached_property
    def knees(self) -> Array:
        """For kernels: `compression`, which is empty if there is none."""
        return _NO_KNEES if self.compression is None else self.compression.astype(float)

    def compressed(self, rows: Array) -> Array:
        """Rows in input units, in the unit of `scale`."""
        return self._bent(rows, False)

    def expanded(self, rows: Array) -> Array:
        """The inverse of `compressed`."""
        return self._bent(rows, True)

    def as_learned(self, events: Array) -> Array:
        """With values out of range as missing, and as directions or compressed."""
        return _as_learned(frozen(np.asarray(events, float)), self.knees, self.cosine)

    def nearest(self, rows: Array, centers: Array) -> tuple[Array, Array]:
        """For events in input units, the row of the nearest centre and the distance to it.

        Missing values are left out. An event with no values gets -1 and NaN.
        """
        places, squares = nearest(
            self.as_learned(rows), self.compressed(centers), self.inverse_scale
        )
        return places, self.distances(squares)

    def distances(self, squares: Array) -> Array:
        """A cosine distance is a square already: half that of the chord."""
        return squares if self.cosine else np.sqrt(squares)

    def squares(self, distances: Array) -> Array:
        """The inverse of `distances`."""
        return distances if self.cosine else distances**2

    def _bent(self, rows: Array, back: bool) -> Array:
        if self.compression is None:
            return rows
        rows = np.array(rows, float, order="C")
        bend(rows.reshape(-1, len(self.compression)), self.knees, back)
        return rows


@jit
def bend(rows: Array, knees: Array, back: bool) -> None:
    """Compress the rows in place, or expand them."""
    column = np.empty(len(rows))  # A run of one feature's values vectorises.
    for feature, knee in enumerate(knees):
        if knee:
            for row in range(len(rows)):
                column[row] = rows[row, feature]
            for row in range(0 if back else len(rows)):
                column[row] = compressed(column[row], knee)
            for row in range(len(rows)):
                rows[row, feature] = expanded(column[row], knee) if back else column[row]


@jit
def _as_learned(events: Array, knees: Array, cosine: bool) -> Array:
    rows = np.empty(events.shape)
    for row in range(len(rows)):
        length = 0.0
        for feature in range(rows.shape[1]):
            value = events[row, feature]
            rows[row, feature] = value if abs(value) <= LARGEST_VALUE else np.nan
        for feature in range(rows.shape[1] if cosine else 0):
            length += 0.0 if np.isnan(rows[row, feature]) else rows[row, feature] ** 2
        for feature in range(rows.shape[1] if cosine else 0):
            rows[row, feature] /= np.sqrt(length) if length else np.nan
    bend(rows, knees, False)
    return rows
