"""Where the clusters were at the last review, and how today's clusters descend from those.

It goes by position, so it needs neither the ids to last nor a log of merges and splits.
"""

from functools import cached_property
from typing import NamedTuple, Self

import msgspec
import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.distance import nearest, squared_distance
from flink_isca.compiled.layout import Array
from flink_isca.insight.neighbours import fill_gaps, first_least, transposed
from flink_isca.insight.tables import packed, padded, unpacked
from flink_isca.model.space import Space
from flink_isca.model.view import Clusters

_LANDMARK = np.dtype([("id", "<i8"), ("segment", "<i8"), ("size", "<i8"), ("share", "<f4")])
_GUESSES = 1024


class Ties(NamedTuple):
    """Between the landmarks and today's clusters."""

    points: Array  # the landmarks, among the clusters' `points`
    sources: Array  # each cluster's nearest landmark
    gaps: Array  # the squared distance to that
    heirs: Array  # each landmark's nearest cluster
    same: Array  # the landmark with each cluster's id, or -1


class Landmarks(msgspec.Struct, frozen=True, omit_defaults=True, dict=True):
    rows: bytes = b""  # of `_LANDMARK`, in order of id
    centers: bytes = b""  # packed as float32, in input units
    # How distance was measured then. Without a scale, a review is due before the next event.
    scale: bytes = b""
    compression: bytes = b""
    cosine: bool = False

    @classmethod
    def of(cls, clusters: Clusters, segments: Array) -> Self:
        """`segments` has the id of each cluster's segment."""
        space, rows = (
            clusters.space,
            landmark_rows(clusters.ids, segments, clusters.sizes, clusters.shares),
        )
        knees = b"" if space.compression is None else space.compression.tobytes()
        centers = packed(clusters.centers, np.float32, clusters.centers[clusters.shares.argmax()])
        return cls(rows, centers, space.scale.tobytes(), knees, space.cosine)

    def __len__(self) -> int:
        return len(self.rows) // _LANDMARK.itemsize

    @cached_property
    def table(self) -> Array:
        return np.frombuffer(self.rows, _LANDMARK)

    @cached_property
    def _ids(self) -> Array:
        return self.table["id"].copy()

    @cached_property
    def _centers(self) -> Array:
        return unpacked(self.centers, np.float32)

    @cached_property
    def _ground(self) -> tuple[Space, Array]:
        """How distance was measured, and the centres in the unit of that."""
        scale, knees = np.frombuffer(self.scale), np.frombuffer(self.compression)
        space = Space(scale, self.cosine, knees if len(knees) else None)
        return space, space.compressed(self._centers)

    @property
    def space(self) -> Space:
        return self._ground[0]

    def place(self, clusters: Array, values: Array) -> Array:
        """For each event, the row of the cluster that it joined, or -1 if it joined none.

        A stray event, whose cluster is no landmark, gets the row of the nearest plus their count.
        """
        rows, strays = _rows_of(self._ids, clusters)
        if len(strays):
            space, centers = self._ground
            own = space.as_learned(values.take(strays, axis=0)[:, : len(space.scale)])
            found = nearest(own, centers, space.inverse_scale)[0]
            rows[strays] = np.where(found < 0, found, found + len(centers))
        return rows

    def ties(self, clusters: Clusters) -> Ties:
        points = clusters.locate(padded(self._centers, clusters.centers.shape[1]))
        same = _rows_of(self._ids, clusters.ids)[0]
        sources, gaps, heirs = _tie(clusters.points, clusters.scatters, points, same)
        return Ties(points, sources, gaps, heirs, same)


def landmark_rows(ids: Array, segments: Array, sizes: Array, shares: Array) -> bytes:
    """The `rows` of some landmarks."""
    rows = np.empty(len(ids), _LANDMARK)
    rows["id"], rows["segment"], rows["size"], rows["share"] = ids, segments, sizes, shares
    return rows.tobytes()


def rows_of(known: Array, ids: Array) -> Array:
    """The place of each of `ids` among the sorted `known`, or -1."""
    return _rows_of(known.copy(), ids)[0]


@jit
def _rows_of(known: Array, ids: Array) -> tuple[Array, Array]:
    """Also the places of those that are not known, but for any below 0."""
    rows, unknown, count = np.full(len(ids), -1), np.empty(len(ids), np.int64), 0
    guesses = np.full(_GUESSES, -1)  # the row of some id with these low bits
    for row in range(len(known)):
        guesses[known[row] % _GUESSES] = row
    for place, wanted in enumerate(ids):
        row = guesses[wanted % _GUESSES]
        if row >= 0 and known[row] != wanted:
            high, row = row, 0
            while row < high:
                middle = (row + high) // 2
                row, high = (middle + 1, high) if known[middle] < wanted else (row, middle)
        if wanted >= 0 and row >= 0 and known[row] == wanted:
            rows[place] = row
        elif wanted >= 0:
            unknown[count], count = place, count + 1
    return rows, unknown[:count]


@jit
def _tie(points: Array, scatters: Array, old: Array, same: Array) -> tuple[Array, Array, Array]:
    """A cluster that has hardly left the landmark of its id is tied to it without a search."""
    sources, gaps, heirs = np.full(len(points), -1), np.zeros(len(points)), np.full(len(old), -1)
    for row, landmark in enumerate(same):
        if landmark >= 0:
            gaps[row] = squared_distance(points, row, old, landmark)
            if gaps[row] <= scatters[row] / 16:
                sources[row], heirs[landmark] = landmark, row
    _search(points, old, sources, gaps)
    _search(old, points, heirs, np.zeros(len(old)))
    return sources, gaps, heirs


@jit
def _search(points: Array, others: Array, places: Array, gaps: Array) -> None:
    """Give each point that has no place yet that of the nearest of the others, and the gap."""
    columns = transposed(others)
    squares = np.empty(columns.shape[1])
    for row in range(len(points)):
        if places[row] < 0:
            fill_gaps(squares, 0, points, row, columns)
            places[row] = first_least(squares)
            gaps[row] = squares[places[row]]
