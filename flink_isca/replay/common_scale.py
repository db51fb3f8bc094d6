"""The one scale in which every variant's error is measured."""

from collections.abc import Sequence

import numpy as np

from flink_isca.limits import LARGEST_VALUE
from flink_isca.model import Model
from flink_isca.model.settings import ModelSettings
from flink_isca.model.space import Space
from flink_isca.settings import Settings

_OUTERMOST = 0.001  # of the events at each end, which do not widen a deviation


class CommonScale:
    """Each feature's deviation over a key's events, with heavy tails compressed as by default.

    It belongs to no variant, so none can lower its error by choosing its own units. Where all
    variants have the same fixed scale, it is that one.
    """

    def __init__(self, variants: Sequence[Settings], features: Sequence[str]) -> None:
        self.features = features
        self._columns = [[own.input.features.index(f) for f in features] for own in variants]
        self._directions = any(own.model.scale == "cosine" for own in variants)
        scales = {_fixed_scale(*own) for own in zip(variants, self._columns, strict=True)}
        self._fixed = scales.pop() if len(scales) == 1 else None
        self.space = Space(np.array(self._fixed or np.ones(len(features))))

    def __str__(self) -> str:
        if self._directions:
            return "differences between unit vectors"
        return "the configured scale" if self._fixed else "deviations of each feature"

    def points(self, variant: int, values: np.ndarray) -> np.ndarray:
        """A variant's events or centres, in the features that all have, before `space.scale`."""
        points = self._shared(variant, values)
        if self._directions:
            points /= np.sqrt(np.nansum(points**2, axis=1, keepdims=True)).clip(1e-300)
        return self.space.compressed(points)

    def standardised(self, values: np.ndarray) -> np.ndarray:
        """The live variant's events in this scale, where a fault code cannot outweigh the rest."""
        return _winsorised(self.points(0, values) / self.space.scale)

    def knees_for(self, sample: np.ndarray) -> np.ndarray | None:
        """The compression that a model with default settings gives the live variant's events."""
        if self._directions or self._fixed:
            return None
        model = Model(ModelSettings(max_clusters=1), self.features)
        model.learn(self._shared(0, sample))
        return model.published.space.compression

    def measure(self, sample: np.ndarray) -> None:
        """Take the deviations. That of a constant feature is infinite: it counts for nothing."""
        if self._directions or self._fixed:
            return
        points = np.ma.masked_invalid(_winsorised(self.points(0, sample)))
        deviations, sizes = points.std(axis=0).filled(0), np.abs(points.mean(axis=0).filled(0))
        units = np.where(deviations > 1e-13 * sizes, deviations, np.inf)
        self.space = Space(units, compression=self.space.compression)

    def compress(self, knees: np.ndarray | None) -> None:
        self.space = Space(self.space.scale, compression=knees)

    def _shared(self, variant: int, values: np.ndarray) -> np.ndarray:
        return values[:, self._columns[variant]].clip(-LARGEST_VALUE, LARGEST_VALUE)


def _winsorised(points: np.ndarray) -> np.ndarray:
    """With each column's outermost values drawn in, unless they are all that varies."""
    ordered, counts = np.sort(points, axis=0), (~np.isnan(points)).sum(axis=0)  # NaN sorts last
    outermost, columns = (_OUTERMOST * counts).astype(int), np.arange(points.shape[1])
    low, high = ordered[outermost, columns], ordered[counts - 1 - outermost, columns]
    return np.where(low < high, points.clip(low, high), points)


def _fixed_scale(variant: Settings, columns: Sequence[int]) -> tuple[float, ...] | None:
    scale = variant.model.scale
    if isinstance(scale, str):
        return (1.0,) * len(columns) if scale == "none" else None
    return tuple(scale[column] for column in columns)
