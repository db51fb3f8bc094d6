"""What a state shows to a reader: its published spheres as arrays, and as a summary."""

import math
from datetime import UTC, datetime
from typing import Any

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.limits import EARLIEST_TIME, LATEST_TIME
from flink_isca.model.kernels.reading import describe
from flink_isca.model.kernels.state import BORN, MERGED, State
from flink_isca.model.space import Space
from flink_isca.model.spec import Spec
from flink_isca.model.summary import EXEMPLARS, Change, Cluster, Summary
from flink_isca.model.view import Clusters


class Reading:
    """A reading of a state. It folds the pending spheres away in place, so give it a copy."""

    def __init__(self, state: State) -> None:
        slots, width = state.slots, max(state.longest_id, 1)
        counts, measures = np.empty((3, slots), np.int64), np.empty((4, slots))
        centers = np.empty((slots, state.features))
        present = np.empty((slots if state.has_gaps else 0, state.features))
        rows = slots if state.longest_id else 0
        exemplars = np.zeros((rows, EXEMPLARS, width), np.uint8)
        order = state.spheres["id"][:slots].argsort()
        shown, self.hidden_size, self.weight, self.rmse, self.max_radius = describe(
            state.memory, order, counts, measures, centers, present, exemplars
        )
        self.forced_merges, self.stray_times = state.forced_merges, state.stray_times
        ids, sizes, self.anchors = counts[:, :shown]
        weights, radii, self.lasts, self.freshness = measures[:, :shown]
        knees = state.knees[: state.features] if state.compressed_features else None
        space = Space(scale_of(state), bool(state.cosine), knees)
        self.published = Clusters(
            ids,
            centers[:shown],
            weights,
            radii,
            sizes,
            space,
            present[:shown] if len(present) else None,
        )
        self.exemplars = exemplars[:shown].view(f"S{width}")[..., 0]


def folded(state: State) -> State:
    """A copy with no pending spheres and no held events."""
    Reading(copy := state.copy())
    return copy


def scale_of(state: State) -> Array:
    """Readers take a mean over columns, where the kernels take one over fields."""
    share = state.fields / state.features if state.adapts_scale else 1.0
    return state.scale[: state.features] * math.sqrt(share)


def halvings_of(state: State) -> float:
    by_time = (state.clock - state.landmark) * state.decay_rate
    return state.halvings + by_time + math.log2(state.event_factor)


def summarise(spec: Spec, state: State, reading: Reading) -> Summary:
    space = reading.published.space
    return Summary(
        time=moments(np.array([state.clock]))[0] if state.timed else None,
        events=state.events,
        stray_times=reading.stray_times,
        features=list(spec.features),
        scale=space.scale.tolist(),
        compression=[] if space.compression is None else space.compression.tolist(),
        metric="cosine" if spec.cosine else "rms",
        rmse=float(f"{reading.rmse:.6g}"),
        max_radius=float(f"{reading.max_radius:.6g}") or None,
        forced_merges=reading.forced_merges,
        hidden_size=reading.hidden_size,
        expired_size=state.expired_size,
        outliers=state.outliers,
        skipped=state.skipped,
        degraded=bool(state.degraded),
        clusters=_clusters(spec, reading, bool(state.timed)),
        changes=_changes(state),
        changes_dropped=state.changes_dropped,
    )


def _clusters(spec: Spec, reading: Reading, timed: bool) -> list[Cluster]:
    shown = reading.published
    ids, centers, weights, radii = shown.ids, shown.centers, shown.weights, shown.radii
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
            shown.sizes.tolist(),
            _rounded(weights, 10),
            _rounded(weights / (reading.weight or 1.0), 7),
            _rounded(density_ratios(weights, radii), 3),
            moments(reading.lasts) if timed else [None] * len(ids),
            strict=True,
        )
    ]
    for cluster, texts in zip(clusters, reading.exemplars.tolist(), strict=False):
        cluster.exemplars = tuple({text.decode(errors="ignore"): 0 for text in texts if text})
    if shown.present is not None:
        rows = np.flatnonzero((shown.present < 1).any(axis=1))
        for row, shares in zip(rows, _rounded(shown.present[rows], 3), strict=True):
            clusters[row].present = shares
    for row in np.flatnonzero(reading.anchors >= 0):
        clusters[row].anchor = spec.settings.anchors[reading.anchors[row]].name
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


def _rounded(values: Array, digits: int) -> list[Any]:
    """To so many significant digits, which keeps a message short."""
    magnitudes = np.floor(np.log10(np.maximum(values, 1e-200)))
    factors = 10.0 ** np.maximum(digits - 1 - magnitudes, 0)
    return (np.rint(values * factors) / factors).tolist()


def moments(seconds: Array) -> list[datetime]:
    return [
        datetime.fromtimestamp(time, UTC)
        for time in seconds.clip(EARLIEST_TIME, LATEST_TIME).tolist()
    ]
