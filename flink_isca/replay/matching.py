"""Match one variant's clusters to the other's, by the events that they share."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from flink_isca.model import Model
from flink_isca.model.snapshot import Published

GONE = -1
_NEAR_RADII = 3.0
# A cluster that has taken in a small group lies far from it, but its radius shows that it has.
_STRETCHED_RADII, _ACCOUNTED = 6.0, 1.1


class Placement(NamedTuple):
    """Where some events fall among one variant's clusters."""

    places: np.ndarray  # of the nearest cluster in the variant's list, or -1
    reaches: np.ndarray  # the distance to it, in its radii

    @classmethod
    def of(cls, model: Model, published: Published, values: np.ndarray) -> Self:
        ids, distances = model.nearest(values)
        places = np.where(ids < 0, -1, published.ids.searchsorted(ids))
        cosine = model.settings.scale == "cosine"
        return cls.among(published.radii, published.weights, places, distances, cosine)

    @classmethod
    def among(
        cls,
        radii: np.ndarray,
        weights: np.ndarray,
        places: np.ndarray,
        distances: np.ndarray,
        cosine: bool,
    ) -> Self:
        if cosine:  # a cosine distance grows like the square of a length
            radii, distances = np.sqrt(radii.clip(0)), np.sqrt(distances.clip(0))
        # A cluster of one event has no radius, so each has at least the typical one.
        typical = np.sqrt(weights @ radii**2 / (weights.sum() or 1))
        extents = np.append(radii.clip(max(typical, 1e-6)), 1.0)
        return cls(places, np.where(places < 0, np.inf, distances / extents[places]))


def hosts(own: Placement, other: Placement, weights: np.ndarray) -> dict[int, int]:
    """For each own cluster, the other variant's that has most of its events, or `GONE`.

    One whose events are spread over several has no entry.
    """
    slots = other.places + 1
    spread = np.bincount(slots, weights * other.reaches.clip(0, 1e9) ** 2)
    accounted = spread <= _ACCOUNTED**2 * np.bincount(slots, weights)
    held = other.reaches <= np.where(accounted[slots], _STRETCHED_RADII, _NEAR_RADII)
    inside = own.reaches <= _NEAR_RADII
    places, fates, weights = own.places[inside], np.where(held, slots, 0)[inside], weights[inside]
    _, rows, pairs = np.unique(places << 32 | fates, return_index=True, return_inverse=True)
    most = rows[2 * np.bincount(pairs, weights) > np.bincount(places, weights)[places[rows]]]
    return dict(zip(places[most].tolist(), (fates[most] - 1).tolist(), strict=True))


def in_features(centers: np.ndarray, own: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
    """Centres with the columns of another list of features, and NaN in those they lack."""
    padded = np.column_stack([centers, np.full(len(centers), np.nan)])
    columns = {name: column for column, name in enumerate(own)}
    return padded[:, [columns.get(name, -1) for name in wanted]]
