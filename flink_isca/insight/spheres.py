"""A summary's clusters as arrays, in a space where plain distances are the model's."""

import struct
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.insight.kmeans import average, distance
from flink_isca.model.summary import Summary

_FURTHEST = 1e100  # so that squares can be summed


class Spheres(NamedTuple):
    """A row for each sphere.

    Squared distances between `points` are the model's distances squared or, where it compares
    directions, the cosine distances themselves. `scatters` are the radii in those same terms.
    """

    ids: Array
    centers: Array  # in input units
    sizes: Array
    weights: Array  # they sum to 1
    scatters: Array
    points: Array  # (centers - origin) * inverse_scale
    origin: Array
    inverse_scale: Array
    cosine: bool

    @classmethod
    def of(cls, summary: Summary) -> Self:
        clusters, cosine = summary.clusters, summary.metric == "cosine"
        values: list[float] = []
        for cluster in clusters:
            values += cluster.center
        centers = as_array(values).reshape(len(clusters), -1)
        # An anchor may have no weight, yet it must be able to stand alone in a group.
        weights = as_array([cluster.weight for cluster in clusters])
        weights = weights + (1e-12 * weights.sum() or 1.0)
        weights /= weights.sum()
        radii = as_array([cluster.radius for cluster in clusters])
        inverse_scale = (2 if cosine else len(summary.scale)) ** -0.5 / as_array(summary.scale)
        origin = average(centers, weights, np.zeros(len(clusters), np.int64), 1)[0][0]
        return cls(
            ids=np.array([cluster.id for cluster in clusters], np.int64),
            centers=centers,
            sizes=as_array([cluster.size for cluster in clusters]),
            weights=weights,
            scatters=radii if cosine else radii**2,
            points=_locate(centers, origin, inverse_scale),
            origin=origin,
            inverse_scale=inverse_scale,
            cosine=cosine,
        )

    @property
    def radii(self) -> Array:
        return self.scatters if self.cosine else np.sqrt(self.scatters)

    def locate(self, centers: Array) -> Array:
        """Rows in input units, as points."""
        return _locate(centers, self.origin, self.inverse_scale)

    def pooled(self, groups: Array, ids: Array) -> Self:
        """One sphere for each of `ids`. `groups` gives each row's place among them."""
        if self.cosine:
            # The mean of a sphere's directions is shorter than its centre, by its radius.
            means = self.centers * (1 - self.scatters)[:, None]
            centers, weights = average(means, self.weights, groups, len(ids))
            lengths = np.linalg.norm(centers, axis=1)
            centers /= np.where(lengths, lengths, 1)[:, None]
            points, scatters = self.locate(centers), np.maximum(1 - lengths, 0)
        else:
            centers, weights = average(self.centers, self.weights, groups, len(ids))
            points = self.locate(centers)
            scatters = (
                event_errors(self.points, self.weights, self.scatters, groups, points) / weights
            )
        sizes = np.bincount(groups, self.sizes, len(ids))
        return type(self)(ids, centers, sizes, weights, scatters, points, *self[-3:])


def as_array(numbers: Sequence[float]) -> Array:
    """Three times as quick as `np.array`, which first looks at every number's type."""
    array = np.empty(len(numbers))
    struct.pack_into(f"{len(numbers)}d", array.data, 0, *numbers)
    return array


@jit
def row_of(ids: Array, wanted: int) -> int:
    """Its place in sorted `ids`, or -1."""
    low, high = 0, len(ids)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ids[middle] < wanted else (low, middle)
    return low if low < len(ids) and ids[low] == wanted else -1


@jit
def _locate(centers: Array, origin: Array, inverse_scale: Array) -> Array:
    points = np.empty(centers.shape)
    for row in range(len(centers)):
        for feature in range(len(inverse_scale)):
            place = (centers[row, feature] - origin[feature]) * inverse_scale[feature]
            points[row, feature] = min(max(place, -_FURTHEST), _FURTHEST)
    return points


@jit
def event_errors(
    points: Array, weights: Array, scatters: Array, groups: Array, centers: Array
) -> Array:
    """Each group's weighted sum of squared distances from its events to its centre."""
    sums = np.zeros(len(centers))
    for row, group in enumerate(groups):
        sums[group] += weights[row] * (scatters[row] + distance(points, row, centers, group))
    return sums
