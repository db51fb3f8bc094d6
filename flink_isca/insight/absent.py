"""Events that lack a feature must not form a segment of their own just for that."""

from dataclasses import replace

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.model.view import Clusters

_NEVER = 1e-3  # a `present`


def imputed(clusters: Clusters) -> Clusters:
    """The same clusters, but that one which never had a feature takes it from those around it.

    The model may have left it at the overall mean, which can lie far from every group.
    """
    if clusters.present is None or not (lacks := clusters.present < _NEVER).any():
        return clusters
    space, blur = clusters.space, clusters.within
    values = space.compressed(clusters.centers)
    filled = _borrow(values, clusters.points, clusters.shares, clusters.present, blur)
    return replace(clusters, centers=np.where(lacks, space.expanded(filled), clusters.centers))


@jit
def _borrow(values: Array, points: Array, shares: Array, present: Array, blur: float) -> Array:
    """A mean over the others, in which those nearest by the remaining features count most."""
    (count, width), filled = values.shape, values.copy()
    pulls, had = np.zeros(count), np.zeros(width)
    for row in range(count):
        least = 1.0
        for feature in range(width):
            least, had[feature] = min(least, present[row, feature]), present[row, feature] >= _NEVER
        for other in range(count if least < _NEVER else 0):
            gap = blur + 1e-30
            for feature in range(width):
                gap += had[feature] * (points[row, feature] - points[other, feature]) ** 2
            pulls[other] = shares[other] / gap / gap
        for feature in range(width):
            total = mass = 0.0
            for other in range(0 if had[feature] else count):
                pull = pulls[other] * present[other, feature]
                total, mass = total + pull * values[other, feature], mass + pull
            if mass:
                filled[row, feature] = total / mass
    return filled
