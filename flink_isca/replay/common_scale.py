"""The one scale in which every variant's error is measured."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from flink_isca.fields import ClusteredField, Field
from flink_isca.limits import LARGEST_VALUE
from flink_isca.model.space import Space
from flink_isca.model.view import Clusters
from flink_isca.replay.scores import centered, quantile
from flink_isca.settings import Settings

_HEAVY = 6  # a kurtosis
_OUTERMOST = 0.001  # of the events at each end, which do not widen a deviation


class CommonScale:
    """Each field's deviation over a key's events, with heavy tails compressed if any variant does.

    It belongs to no variant, so none can lower its error by choosing its own units. Where all
    variants have the same fixed scale, it is that one. A category or an array counts as one number.

    It covers the fields that all variants have. A sample has events as the live variant reads them.
    """

    def __init__(self, variants: Sequence[Settings], fields: Sequence[Field]) -> None:
        self._places = {field.name: place for place, field in enumerate(fields)}
        live = variants[0].input.clustered
        starts = dict(
            zip(live, itertools.accumulate((f.length for f in live), initial=0), strict=False)
        )
        self._live = [ClusteredField(f.name, f.kind, f.length, column=starts[f]) for f in fields]
        self._firsts = np.array([field.column for field in self._live])
        self._is_number = np.array([field.kind == "number" for field in fields])
        self._directions = any(own.model.scale == "cosine" for own in variants)
        scales = {_fixed_scale(own, fields) for own in variants}
        fixed = scales.pop() if len(scales) == 1 and not self._directions else None
        self._is_measured = not (fixed or self._directions)
        self._compresses = self._is_measured and any(own.model.scale == "auto" for own in variants)
        self.units, self.knees = np.array(fixed or np.ones(len(fields))), np.zeros(len(fields))

    def __str__(self) -> str:
        if self._directions:
            return "differences between unit vectors"
        return "deviations of each feature" if self._is_measured else "the configured scale"

    def count_values(self, events: np.ndarray) -> int:
        """Those that are not missing, among events as the live variant reads them."""
        present = ~np.isnan(events[:, self._firsts])
        return int(np.count_nonzero(present))

    def squares(
        self,
        own: Sequence[ClusteredField],
        rows: np.ndarray,
        centers: np.ndarray,
        places: np.ndarray,
    ) -> np.ndarray:
        """Each field's sum of squared gaps between rows and their centres, before `units`."""
        columns, fields = self._shared(own)
        points, targets = (self._points(each, columns, fields) for each in (rows, centers))
        squares = np.fmax((points - targets[places]) ** 2, 0).sum(axis=0)
        return np.bincount(fields, squares, len(self.units))

    def standardised(self, rows: np.ndarray, fields: Sequence[ClusteredField]) -> np.ndarray:
        """Rows in the columns of these fields, where a fault code cannot outweigh the rest."""
        columns, places = self._shared(fields)
        return _winsorised(self._points(rows, columns, places) / self.units[places])

    def space_for(self, clusters: Clusters) -> Space:
        """For all their columns. Those that another variant lacks keep their own units."""
        own, (columns, fields) = clusters.space, self._shared(clusters.fields)
        scale, knees = own.scale.copy(), np.zeros(len(own.scale))
        knees[:] = 0 if own.compression is None else own.compression
        scale[columns], knees[columns] = self.units[fields], self.knees[fields]
        return Space(scale, own.cosine, knees)

    def knees_for(self, sample: np.ndarray) -> np.ndarray:
        """For each heavy-tailed number, a power of two near the lower quartile of its sizes."""
        knees = np.zeros(len(self.knees))
        if not self._compresses:
            return knees
        values = sample[:, self._firsts]
        gaps, present = centered(np.where(np.abs(values) <= LARGEST_VALUE, values, np.nan))
        squares = (gaps / np.abs(gaps).max(axis=0).clip(1e-300)) ** 2
        is_heavy = present.sum(axis=0) * (squares**2).sum(axis=0) > _HEAVY * squares.sum(0) ** 2
        for place in np.flatnonzero(is_heavy & self._is_number):
            sizes = np.abs(values[present[:, place], place])
            quartile = quantile(sizes[sizes > 0], 0.25)
            knees[place] = 2.0 ** round(math.log2(max(quartile, 1 / LARGEST_VALUE)))
        return knees

    def measure(self, sample: np.ndarray) -> None:
        """Take the deviations. That of a constant field is infinite: it counts for nothing."""
        if not self._is_measured:
            return
        columns, fields = self._shared(self._live)
        points = _winsorised(self._points(sample, columns, fields))
        gaps, present = centered(points)
        counts, values = present.sum(axis=0).clip(1), np.where(present, points, 0)
        variances = np.bincount(fields, (gaps**2).sum(axis=0) / counts)
        squares = np.bincount(fields, (values.sum(axis=0) / counts) ** 2)
        for place, field in enumerate(self._live):
            if field.kind == "category":
                codes = sample[:, field.column]
                counts = np.unique(codes[~np.isnan(codes)], return_counts=True)[1]
                variances[place], squares[place] = 1 - counts @ counts / (counts.sum() or 1) ** 2, 1
        self.units = np.where(variances > 1e-26 * squares, np.sqrt(variances), np.inf)

    def _shared(self, own: Sequence[ClusteredField]) -> tuple[np.ndarray, np.ndarray]:
        """The columns that it covers, and the place of each one's field."""
        pairs = [
            (column, self._places[field.name])
            for field in own
            if field.name in self._places
            for column in field.columns
        ]
        columns, places = np.array(pairs, np.int64).reshape(-1, 2).T
        return columns, places

    def _points(self, rows: np.ndarray, columns: np.ndarray, fields: np.ndarray) -> np.ndarray:
        points = rows[:, columns].clip(-LARGEST_VALUE, LARGEST_VALUE)
        if self._directions:
            points /= np.sqrt(np.nansum(points**2, axis=1, keepdims=True)).clip(1e-300)
        if not self.knees.any():
            return points
        return Space(self.units[fields], compression=self.knees[fields]).compressed(points)


def _winsorised(points: np.ndarray) -> np.ndarray:
    """With each column's outermost values drawn in, unless they are all that varies."""
    if _OUTERMOST * len(points) < 1:
        return points
    ordered, counts = np.sort(points, axis=0), (~np.isnan(points)).sum(axis=0)  # NaN sorts last
    outermost, columns = (_OUTERMOST * counts).astype(int), np.arange(points.shape[1])
    low, high = ordered[outermost, columns], ordered[counts - 1 - outermost, columns]
    return np.where(low < high, points.clip(low, high), points)


def _fixed_scale(variant: Settings, fields: Sequence[Field]) -> tuple[float, ...] | None:
    scale, features = variant.model.scale, variant.input.features
    if isinstance(scale, str):
        return (1.0,) * len(fields) if scale == "none" else None
    if len(scale) != len(features):  # it has a unit for each item of an array
        return None
    return tuple(scale[features.index(field.name)] for field in fields)
