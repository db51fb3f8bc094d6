"""How a model measures distance, for those who read it or its messages."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flink_isca.compiled.distance import nearest
from flink_isca.compiled.layout import Array
from flink_isca.limits import LARGEST_VALUE


@dataclass(frozen=True, eq=False)
class Space:
    """A distance is the root mean square of the scaled differences, or else a cosine distance."""

    scale: Array
    cosine: bool = False
    compression: Array | None = None  # a feature with a knee k above 0 counts as k * asinh(x / k)

    @cached_property
    def inverse_scale(self) -> Array:
        """The factors that make a plain sum of squared differences the model's own."""
        return (2 if self.cosine else len(self.scale)) ** -0.5 / self.scale

    def compressed(self, rows: Array) -> Array:
        """Rows in input units, in the unit of `scale`."""
        return self._bent(rows, np.arcsinh)

    def expanded(self, rows: Array) -> Array:
        """The inverse of `compressed`."""
        return self._bent(rows, np.sinh)

    def nearest(self, rows: Array, centers: Array) -> tuple[Array, Array]:
        """For events in input units, the row of the nearest centre and the distance to it.

        Missing values are left out. An event with no values gets -1 and NaN.
        """
        if rows.size and not (rows.min() >= -LARGEST_VALUE and rows.max() <= LARGEST_VALUE):
            rows = np.where(np.abs(rows) <= LARGEST_VALUE, rows, np.nan)
        if self.cosine:
            lengths = np.sqrt(np.nansum(rows**2, axis=1, keepdims=True))
            rows = rows / np.where(lengths, lengths, np.nan)
        rows, centers = self.compressed(rows), self.compressed(centers)
        places, squares = nearest(rows, centers, self.inverse_scale)
        return places, self.distances(squares)

    def distances(self, squares: Array) -> Array:
        """A cosine distance is a square already: half that of the chord."""
        return squares if self.cosine else np.sqrt(squares)

    def squares(self, distances: Array) -> Array:
        """The inverse of `distances`."""
        return distances if self.cosine else distances**2

    def _bent(self, rows: Array, curve: np.ufunc) -> Array:
        if self.compression is None or not len(bent := np.flatnonzero(self.compression)):
            return rows
        rows, knees = rows.copy(), self.compression[bent]
        rows[..., bent] = knees * curve(rows[..., bent] / knees)
        return rows
