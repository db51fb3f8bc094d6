"""Clusters as arrays, whether they come from a model or from a message."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.distance import squared_distance
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import step
from flink_isca.fields import ClusteredField
from flink_isca.limits import LARGEST_VALUE
from flink_isca.model.space import Space, bend
from flink_isca.model.summary import Summary

_ORIGIN, _FACTOR, _KNEE = range(3)  # the rows of a frame, which turns centres into points
_ALL_PRESENT = np.ones((0, 0))
# The shares, scatters and points, the compressed centres, the frame, `within` and `variance`.
_Measures = tuple[Array, Array, Array, Array, Array, float, float]


@dataclass(eq=False)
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
    def events(self) -> int:
        """Those that the clusters hold."""
        return sum(self.sizes.tolist())

    @cached_property
    def shares(self) -> Array:
        """They sum to 1, and none is 0: an anchor with no weight must be able to stand alone."""
        return self._measures[0]

    @property
    def scatters(self) -> Array:
        """The radii, in the terms of squared distances between `points`."""
        return self._measures[1]

    @property
    def points(self) -> Array:
        """The centres around their mean, scaled so that plain distances are the model's."""
        return self._measures[2]

    @property
    def within(self) -> float:
        """The events' mean squared distance to their own centre, among `points`."""
        return self._measures[5]

    @property
    def variance(self) -> float:
        """And that to the mean of all."""
        return self._measures[6]

    @property
    def presence(self) -> Array:
        """For kernels: `present`, which has no rows if all had all."""
        return _ALL_PRESENT if self.present is None else self.present

    @cached_property
    def _measures(self) -> _Measures:
        space = self.space
        return _measure(
            self.centers, self.weights, self.radii, space.knees, space.inverse_scale, space.cosine
        )

    def locate(self, centers: Array) -> Array:
        """Other rows in input units, among `points`."""
        return _locate(np.ascontiguousarray(centers, float), self._measures[4])

    def pooled(self, groups: Array, ids: Array) -> Self:
        """One cluster for each of `ids`. `groups` gives each row's place among them."""
        own = *self._measures[:5], self.weights, self.sizes, self.presence, self.space.cosine
        centers, weights, radii, sizes, had, shares = _pool(*own, groups, len(ids))
        present = None if self.present is None else had
        pooled = type(self)(ids, centers, weights, radii, sizes, self.space, present, self.fields)
        pooled.shares = shares
        return pooled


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
def _measure(
    centers: Array, weights: Array, radii: Array, knees: Array, inverse_scale: Array, cosine: bool
) -> _Measures:
    (count, width), values = centers.shape, centers.copy()
    bend(values, knees, False)
    shares, scatters, frame, total = np.empty(count), np.empty(count), np.zeros((3, width)), 0.0
    for weight in weights:
        total += weight
    least = 1e-12 * total or 1.0
    for row in range(count):
        shares[row] = (weights[row] + least) / (total + count * least)
        scatters[row] = radii[row] if cosine else radii[row] ** 2
        for feature in range(width):
            frame[_ORIGIN, feature] += shares[row] * values[row, feature]
    for feature in range(width):
        frame[_FACTOR, feature] = inverse_scale[feature]
        frame[_KNEE, feature] = knees[feature] if len(knees) else 0.0
    points = values.copy()
    _move_into(frame, points)
    within = between = 0.0
    for row in range(count):
        square = 0.0
        for feature in range(width):
            square += points[row, feature] ** 2
        within, between = within + shares[row] * scatters[row], between + shares[row] * square
    return shares, scatters, points, values, frame, within, within + between


@jit
def _locate(centers: Array, frame: Array) -> Array:
    points = centers.copy()
    bend(points, frame[_KNEE], False)
    _move_into(frame, points)
    return points


@step
def _move_into(frame: Array, values: Array) -> None:
    for row in range(len(values)):
        for feature in range(values.shape[1]):
            point = (values[row, feature] - frame[_ORIGIN, feature]) * frame[_FACTOR, feature]
            is_far = abs(point) > LARGEST_VALUE
            values[row, feature] = np.copysign(LARGEST_VALUE, point) if is_far else point


@jit
def _pool(
    shares: Array,
    scatters: Array,
    points: Array,
    values: Array,
    frame: Array,
    weights: Array,
    sizes: Array,
    present: Array,
    cosine: bool,
    groups: Array,
    count: int,
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """The centres, weights, radii, sizes, presence and shares of the groups."""
    width, masses, radii = values.shape[1], np.zeros(count), np.zeros(count)
    centers, totals, events = np.zeros((count, width)), np.zeros(count), np.zeros(count, np.int64)
    had = np.zeros((count if len(present) else 0, width))
    sums = np.zeros(had.shape)
    for row, group in enumerate(groups):
        masses[group] += shares[row]
        totals[group] += weights[row]
        events[group] += sizes[row]
    for row, group in enumerate(groups):
        # The mean of a cluster's directions is shorter than its centre, by its radius.
        part, length = shares[row] / masses[group], 1 - scatters[row] if cosine else 1.0
        for feature in range(width):
            centers[group, feature] += part * length * values[row, feature]
        for feature in range(width if len(had) else 0):
            had[group, feature] += part * present[row, feature]
            sums[group, feature] += part * present[row, feature] * length * values[row, feature]
    for group in range(len(had)):
        for feature in range(width):
            if had[group, feature] > 0:  # A mean comes only from the events that had the feature.
                centers[group, feature] = sums[group, feature] / had[group, feature]
    if cosine:
        for group in range(count):
            length = 0.0
            for feature in range(width):
                length += centers[group, feature] ** 2
            for feature in range(width if length else 0):
                centers[group, feature] /= np.sqrt(length)
            radii[group] = max(1 - np.sqrt(length), 0.0)
    else:
        places = centers.copy()
        _move_into(frame, places)
        for row, group in enumerate(groups):
            gap = squared_distance(points, row, places, group)
            radii[group] += shares[row] * (scatters[row] + gap)
        for group in range(count):
            radii[group] = np.sqrt(radii[group] / masses[group])
        bend(centers, frame[_KNEE], True)
    return centers, totals, radii, events, had, masses
