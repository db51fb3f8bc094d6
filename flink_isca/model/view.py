"""Clusters as arrays, whether they come from a model or from a message."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.distance import squared_distance
from flink_isca.compiled.layout import Array
from flink_isca.fields import ClusteredField
from flink_isca.limits import LARGEST_VALUE
from flink_isca.model.space import Space
from flink_isca.model.summary import Summary


@dataclass(frozen=True, eq=False)
class Clusters:
    """A row for each cluster, in order of id. Nothing may write to the arrays."""

    ids: Array
    centers: Array  # in input units
    weights: Array
    radii: Array
    sizes: Array
    space: Space
    present: Array | None = None  # each feature's share of the weight that had it; None is all
    fields: Sequence[ClusteredField] = ()  # without them, every column is a number

    @classmethod
    def of(cls, summary: Summary) -> Self:
        clusters, width = summary.clusters, len(summary.features)
        values: list[float] = []
        for cluster in clusters:
            values += cluster.center
        present = None
        if any(cluster.present for cluster in clusters):
            present = np.array([cluster.present or [1.0] * width for cluster in clusters])
        knees = as_array(summary.compression) if summary.compression else None
        return cls(
            ids=np.array([cluster.id for cluster in clusters], np.int64),
            centers=as_array(values).reshape(len(clusters), width),
            weights=as_array([cluster.weight for cluster in clusters]),
            radii=as_array([cluster.radius for cluster in clusters]),
            sizes=np.array([cluster.size for cluster in clusters], np.int64),
            space=Space(as_array(summary.scale), summary.metric == "cosine", knees),
            present=present,
            fields=summary.fields,
        )

    def __len__(self) -> int:
        return len(self.ids)

    def nearest(self, rows: Array) -> tuple[Array, Array]:
        """For each event, the row of its nearest cluster and the distance, or -1 and NaN."""
        return self.space.nearest(rows, self.centers)

    @cached_property
    def shares(self) -> Array:
        """They sum to 1, and none is 0: an anchor with no weight must be able to stand alone."""
        weights = self.weights + (1e-12 * self.weights.sum() or 1.0)
        return weights / weights.sum()

    @cached_property
    def scatters(self) -> Array:
        """The radii, in the terms of squared distances between `points`."""
        return self.space.squares(self.radii)

    @cached_property
    def origin(self) -> Array:
        """The mean of all, in the unit of the scale."""
        everything = np.zeros(len(self), np.int64)
        return average(self.space.compressed(self.centers), self.shares, everything, 1)[0][0]

    @cached_property
    def points(self) -> Array:
        """The centres around their mean, scaled so that plain distances are the model's."""
        return self.locate(self.centers)

    def locate(self, centers: Array) -> Array:
        """Other rows in input units, among `points`."""
        points = (self.space.compressed(centers) - self.origin) * self.space.inverse_scale
        return np.minimum(np.maximum(points, -LARGEST_VALUE, out=points), LARGEST_VALUE, out=points)

    def pooled(self, groups: Array, ids: Array) -> Self:
        """One cluster for each of `ids`. `groups` gives each row's place among them."""
        space, count, present = self.space, len(ids), None
        # The mean of a cluster's directions is shorter than its centre, by its radius.
        lengths = (1 - self.radii)[:, None] if space.cosine else 1.0
        values = space.compressed(self.centers) * lengths
        means, shares = average(values, self.shares, groups, count)
        if self.present is not None:  # a mean comes only from the events that had the feature
            present = average(self.present, self.shares, groups, count)[0]
            sums = average(values * self.present, self.shares, groups, count)[0]
            means = np.divide(sums, present, out=means, where=present > 0)
        if space.cosine:
            lengths = np.linalg.norm(means, axis=1)
            centers = means / np.where(lengths, lengths, 1)[:, None]
            radii = np.maximum(1 - lengths, 0)
        else:
            centers = space.expanded(means)
            errors = event_errors(
                self.points, self.shares, self.scatters, groups, self.locate(centers)
            )
            radii = np.sqrt(errors / shares)
        return replace(
            self,
            ids=ids,
            centers=centers,
            weights=np.bincount(groups, self.weights, count),
            radii=radii,
            sizes=np.bincount(groups, self.sizes, count).astype(np.int64),
            present=present,
        )


def as_array(numbers: Sequence[float]) -> Array:
    """Three times as quick as `np.array`, which first looks at every number's type."""
    array = np.empty(len(numbers))
    struct.pack_into(f"{len(numbers)}d", array.data, 0, *numbers)
    return array


@jit
def average(points: Array, weights: Array, groups: Array, count: int) -> tuple[Array, Array]:
    """The centre and the weight of each group."""
    centers, masses = np.zeros((count, points.shape[1])), np.zeros(count)
    for row in range(len(points)):
        masses[groups[row]] += weights[row]
    for row in range(len(points)):
        group = groups[row]
        part = weights[row] / masses[group]
        for feature in range(points.shape[1]):
            centers[group, feature] += part * points[row, feature]
    return centers, masses


@jit
def event_errors(
    points: Array, weights: Array, scatters: Array, groups: Array, centers: Array
) -> Array:
    """Each group's weighted sum of squared distances from its events to its centre."""
    sums = np.zeros(len(centers))
    for row, group in enumerate(groups):
        gap = squared_distance(points, row, centers, group)
        sums[group] += weights[row] * (scatters[row] + gap)
    return sums
