"""The one scale in which every variant's error is measured."""

from collections.abc import Sequence

import numpy as np

from flink_isca.settings import Settings

_LARGEST = 1e100  # so that sums of squares stay finite


class CommonScale:
    """Each feature's deviation over all of a key's events, unless the variants share a fixed scale.

    It belongs to no variant, so none can lower its error by choosing its own units.
    """

    def __init__(self, variants: Sequence[Settings], features: Sequence[str]) -> None:
        self._columns = [
            [variant.input.features.index(f) for f in features] for variant in variants
        ]
        self._directions = any(variant.model.scale == "cosine" for variant in variants)
        scales = {_fixed_scale(*own) for own in zip(variants, self._columns, strict=True)}
        self._fixed = scales.pop() if len(scales) == 1 else None
        self._counts, self.mean, self._squares = np.zeros((3, len(features)))

    def __str__(self) -> str:
        if self._directions:
            return "differences between unit vectors"
        return "the configured scale" if self._fixed else "deviations of each feature"

    def points(self, variant: int, values: np.ndarray) -> np.ndarray:
        """A variant's events or centres, in the features that all variants have."""
        points = values[:, self._columns[variant]].clip(-_LARGEST, _LARGEST)
        if self._directions:
            points /= np.sqrt(np.nansum(points**2, axis=1, keepdims=True)).clip(1e-300)
        return points

    def add(self, points: np.ndarray) -> np.ndarray:
        """Returns how many values each feature had."""
        present = ~np.isnan(points)
        counts = present.sum(axis=0)
        mean = points.sum(axis=0, where=present) / counts.clip(1)
        self._counts += counts
        gap, part = mean - self.mean, counts / self._counts.clip(1)
        self._squares += ((points - mean) ** 2).sum(axis=0, where=present)
        self._squares += gap**2 * part * (self._counts - counts)
        self.mean += gap * part
        return counts

    @property
    def units(self) -> np.ndarray:
        """Infinite for a constant feature, which then counts for nothing."""
        if self._directions or self._fixed:
            return np.ones(len(self.mean)) if self._directions else np.array(self._fixed)
        deviations = np.sqrt(self._squares / self._counts.clip(1))
        return np.where(deviations > 1e-13 * np.abs(self.mean), deviations, np.inf)


def _fixed_scale(variant: Settings, columns: Sequence[int]) -> tuple[float, ...] | None:
    scale = variant.model.scale
    if isinstance(scale, str):
        return (1.0,) * len(columns) if scale == "none" else None
    return tuple(scale[column] for column in columns)
