"""What a state shows to a reader: its published spheres as arrays, and as a summary."""

from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.model.kernels import reading
from flink_isca.model.kernels.state import BORN, MERGED, State
from flink_isca.model.spec import Spec
from flink_isca.model.summary import EXEMPLARS, Change, Cluster, Summary

# The first and last second that a datetime can hold.
_EARLIEST, _LATEST = -62135596800.0, 253402300799.0


class Published(NamedTuple):
    """The spheres that a summary would show, in order of id."""

    ids: Array
    centers: Array
    weights: Array
    radii: Array


class Snapshot:
    """A reading of a state. It folds the pending spheres away in place, so give it a copy."""

    def __init__(self, state: State) -> None:
        slots, width = state.slots, max(state.longest_id, 1)
        counts, measures = np.empty((3, slots), np.int64), np.empty((3, slots))
        centers = np.empty((slots, state.features))
        rows = slots if state.longest_id else 0
        exemplars = np.zeros((rows, EXEMPLARS, width), np.uint8)
        order = state.spheres["id"][:slots].argsort()
        shown, self.hidden_size, self.weight, self.rmse, self.max_radius = reading.describe(
            state.memory, order, counts, measures, centers, exemplars
        )
        self.forced_merges = state.forced_merges
        ids, self.sizes, self.anchors = counts[:, :shown]
        weights, radii, self.lasts = measures[:, :shown]
        self.published = Published(ids, centers[:shown], weights, radii)
        self.exemplars = exemplars[:shown].view(f"S{width}")[..., 0]


def folded(state: State) -> State:
    """A copy with no pending spheres."""
    Snapshot(copy := state.copy())
    return copy


def summarise(spec: Spec, state: State, snapshot: Snapshot) -> Summary:
    return Summary(
        time=_moments(np.array([state.clock]))[0] if state.timed else None,
        events=state.events,
        features=list(spec.features),
        scale=state.scale[: state.features].tolist(),
        metric="cosine" if spec.cosine else "rms",
        rmse=float(f"{snapshot.rmse:.6g}"),
        max_radius=float(f"{snapshot.max_radius:.6g}") or None,
        forced_merges=snapshot.forced_merges,
        hidden_size=snapshot.hidden_size,
        expired_size=state.expired_size,
        outliers=state.outliers,
        skipped=state.skipped,
        degraded=bool(state.degraded),
        clusters=_clusters(spec, snapshot, bool(state.timed)),
        changes=_changes(state),
        changes_dropped=state.changes_dropped,
    )


def _clusters(spec: Spec, snapshot: Snapshot, timed: bool) -> list[Cluster]:
    ids, centers, weights, radii = snapshot.published
    if not len(ids):
        return []
    clusters = [
        Cluster(
            id=number,
            center=center,
            radius=radius,
            size=size,
            weight=weight,
            share=share,
            ldr=ldr,
            last_update=last if size else None,
        )
        for number, center, radius, size, weight, share, ldr, last in zip(
            ids.tolist(),
            centers.tolist(),
            _rounded(radii, 6),
            snapshot.sizes.tolist(),
            _rounded(weights, 10),
            _rounded(weights / (snapshot.weight or 1.0), 7),
            _rounded(density_ratios(weights, radii), 3),
            _moments(snapshot.lasts) if timed else [None] * len(ids),
            strict=True,
        )
    ]
    for cluster, texts in zip(clusters, snapshot.exemplars.tolist(), strict=False):
        cluster.exemplars = tuple({text.decode(errors="ignore"): 0 for text in texts if text})
    for row in np.flatnonzero(snapshot.anchors >= 0):
        clusters[row].anchor = spec.settings.anchors[snapshot.anchors[row]].name
    return clusters


def density_ratios(weights: Array, radii: Array) -> Array:
    """`ldr`: weight per unit of radius, over that of the sphere which holds the median event.

    Each radius is blended with the typical one, since a sphere of one event has none.
    """
    extents = np.hypot(radii, _weighted_median(radii, weights) or radii.mean() or 1.0)
    densities = weights / extents
    return densities / (_weighted_median(densities, weights) or 1.0)


def _weighted_median(values: Array, weights: Array) -> float:
    order = values.argsort()
    below = weights[order].cumsum()
    return float(values[order[below.searchsorted(below[-1] / 2)]])


def _changes(state: State) -> list[Change]:
    changes = [
        Change(type="born", ids=[subject])
        if kind == BORN
        else Change(type="merged", ids=[other, subject], into=[other])
        if kind == MERGED
        else Change(type="split", ids=[other], into=[other, subject])
        for subject, other, kind, _ in state.log[: state.logged].tolist()
    ]
    archive = state.archive[: state.archived].tolist()
    centers = state.archive_centers[: state.archived, : state.features].tolist()
    return changes + [
        Change(type="expired", ids=[subject], center=center, size=size)
        for (subject, size), center in zip(archive, centers, strict=True)
    ]


def _rounded(values: Array, digits: int) -> list[float]:
    """To so many significant digits, which keeps a message short."""
    magnitudes = np.floor(np.log10(np.maximum(values, 1e-200)))
    factors = 10.0 ** np.maximum(digits - 1 - magnitudes, 0)
    return (np.rint(values * factors) / factors).tolist()


def _moments(seconds: Array) -> list[datetime]:
    return [datetime.fromtimestamp(time, UTC) for time in seconds.clip(_EARLIEST, _LATEST).tolist()]
