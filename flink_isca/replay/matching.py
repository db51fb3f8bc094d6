"""Match one variant's clusters to another's, by the events that they share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from flink_isca.model.space import Space
from flink_isca.model.summary import Summary
from flink_isca.model.view import Clusters

GONE = -1
_NEAR_RADII = 3.0
# A cluster that has taken in a small group lies far from it, but its radius shows that it has.
_STRETCHED_RADII, _ACCOUNTED = 6.0, 1.1


class Placement(NamedTuple):
    """Where some events fall among one variant's clusters."""

    places: np.ndarray  # the row of the nearest cluster, or -1
    reaches: np.ndarray  # the distance to it, in its radii

    @classmethod
    def of(cls, clusters: Clusters, values: np.ndarray) -> Self:
        if not len(clusters):
            return cls(np.full(len(values), -1), np.full(len(values), np.inf))
        places, distances = clusters.nearest(values)
        lengths = np.sqrt(clusters.space.squares(distances).clip(0))
        return cls(places, np.where(places < 0, np.inf, lengths / extents(clusters)[places]))


@dataclass(frozen=True)
class Matching:
    """The same events, or clusters that stand for them, among two variants' clusters."""

    own: Placement
    other: Placement
    weights: np.ndarray

    @classmethod
    def of_events(cls, first: Placement, second: Placement) -> tuple[Self, Self]:
        """As each of the two variants sees it."""
        ones = np.ones(len(first.places))
        return cls(first, second, ones), cls(second, first, ones)

    @property
    def inside(self) -> np.ndarray:
        """Whether each event belongs to its own cluster, and is not merely nearest to it."""
        return self.own.reaches <= _NEAR_RADII

    @property
    def held(self) -> np.ndarray:
        """Whether each event belongs to a cluster of the other variant."""
        slots, reaches = self.other.places + 1, self.other.reaches
        spread = np.bincount(slots, self.weights * reaches.clip(0, 1e9) ** 2)
        accounted = spread <= _ACCOUNTED**2 * np.bincount(slots, self.weights)
        return reaches <= np.where(accounted[slots], _STRETCHED_RADII, _NEAR_RADII)

    def hosts(self) -> dict[int, int]:
        """For each own cluster, the other variant's that has most of its events, or `GONE`.

        One whose events are spread over several has no entry.
        """
        inside, fates = self.inside, np.where(self.held, self.other.places + 1, 0)
        places, fates, weights = self.own.places[inside], fates[inside], self.weights[inside]
        _, rows, pairs = np.unique(places << 32 | fates, return_index=True, return_inverse=True)
        most = rows[2 * np.bincount(pairs, weights) > np.bincount(places, weights)[places[rows]]]
        return dict(zip(places[most].tolist(), (fates[most] - 1).tolist(), strict=True))


class Final:
    """One variant's last summary of a key. Without one, it has no clusters."""

    def __init__(self, summary: Summary | None) -> None:
        self.summary = summary or Summary(events=0, features=[], scale=[], rmse=0, clusters=[])
        self.features, self.clusters = self.summary.features, Clusters.of(self.summary)
        self.shares = np.array([cluster.share for cluster in self.summary.clusters], float)
        self.given, self.segments = summary, self.summary.segments
        places = {id: at for at, segment in enumerate(self.segments) for id in segment.members}
        # Each cluster's segment, and that of -1.
        self.owners = np.array([*(places.get(own.id, -1) for own in self.summary.clusters), -1])

    @property
    def field_names(self) -> set[str]:
        return {field.name for field in self.summary.fields} or set(self.features)

    def centers_in(self, other: "Final") -> np.ndarray:
        """In the other's columns, with NaN in those of the fields that these lack."""
        centers = in_features(self.clusters.centers, self.features, other.features)
        categories = {field.name for field in self.summary.fields if field.kind == "category"}
        for field in other.summary.fields:
            if field.kind == "category" and field.name in categories:
                # Each has places for its own choice of values, and one column for the rest.
                values = list(field.values.values())
                centers[:, values] = np.nan_to_num(centers[:, values])
                centers[:, field.column] = (1 - centers[:, values].sum(axis=1)).clip(0)
        return centers

    def space_like(self, other: "Final") -> Space:
        """For these columns, with the other's units in those that it has too."""
        theirs = in_features(_units(other.clusters.space), other.features, self.features)
        scale, knees = np.where(np.isnan(theirs), _units(self.clusters.space), theirs)
        return replace(self.clusters.space, scale=scale, compression=knees)


def extents(clusters: Clusters) -> np.ndarray:
    """Radii as lengths among `points`. One event has none, so each has at least the typical one."""
    scatters = clusters.scatters.clip(0)
    return np.sqrt(scatters.clip(max(clusters.within, 1e-12)))


def in_features(rows: np.ndarray, own: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
    padded = np.column_stack([rows, np.full(len(rows), np.nan)])
    columns = {name: column for column, name in enumerate(own)}
    return padded[:, [columns.get(name, -1) for name in wanted]]


def _units(space: Space) -> np.ndarray:
    knees = np.zeros(len(space.scale)) if space.compression is None else space.compression
    return np.array([space.scale, knees])
