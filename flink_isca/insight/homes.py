"""Recognise the events of a persona that has faded away, as one of working days does by Monday.

Its clusters have expired, so until a review finds it again its events would count for a neighbour.
"""

from collections.abc import Mapping
from typing import Self

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.insight.lineage import Persona
from flink_isca.insight.tables import padded
from flink_isca.model.space import Space
from flink_isca.model.view import Clusters

_REACH, _TAKEN = 3.0, 1.5  # radii: of its events, and of a persona that has taken its place


class Homes(msgspec.Struct):
    columns: list[int]  # each awaited persona's among the shares
    reaches: list[float]
    centers: bytes  # float64: theirs, and then those of the present personas

    @classmethod
    def of(
        cls, absent: Mapping[int, int], personas: Mapping[int, Persona], segments: Clusters
    ) -> Self | None:
        """`absent` has the columns by id."""
        space, width = segments.space, segments.centers.shape[1]
        columns, reaches, homes = [], [], []
        for number, column in absent.items():
            if persona := personas.get(number):
                home = padded(np.frombuffer(persona.home).copy(), width)
                if space.nearest(home[None], segments.centers)[1][0] > _TAKEN * persona.radius:
                    columns.append(column)
                    reaches.append(_REACH * float(persona.radius) + 1e-9)
                    homes.append(home)
        if not columns:
            return None
        return cls(columns, reaches, np.vstack([*homes, segments.centers]).tobytes())

    def place(self, values: Array, space: Space) -> Array:
        """For each event, the column of the awaited persona that it belongs to, or -1."""
        centers = np.frombuffer(self.centers).reshape(-1, width := len(space.scale)).copy()
        nearest, distances = space.nearest(values[:, :width], centers)
        nearest = np.minimum(nearest, len(self.columns))
        is_near = distances <= np.array([*self.reaches, -1.0])[nearest]
        return np.where(is_near, np.array([*self.columns, -1])[nearest], -1)
