"""What a state shows to a reader: its published spheres as arrays, and as a summary."""

import math
from datetime import datetime
from itertools import repeat

import msgspec
import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import step
from flink_isca.limits import EARLIEST_TIME, LATEST_TIME
from flink_isca.model.kernels.reading import (
    ANCHORS,
    FRESHNESS,
    IDS,
    LASTS,
    RADII,
    SIZES,
    WEIGHTS,
    describe,
)
from flink_isca.model.kernels.state import BORN, MERGED, State
from flink_isca.model.space import Space
from flink_isca.model.spec import Spec
from flink_isca.model.summary import EXEMPLARS, Change, Cluster, Summary
from flink_isca.model.view import Clusters

_STRIDE = 1_000_003  # a prime above any number of clusters
_MOMENTS = list[datetime]
_NO_PRESENCE, _NO_EXEMPLARS = np.empty((0, 0)), np.empty((0, 0, 0), np.uint8)


class Reading:
    """A reading of a state. It folds the pending spheres away in place, so give it a copy."""

    def __init__(self, state: State) -> None:
        slots, features, width = state.slots, state.features, state.longest_id
        counts, measures = np.empty((3, slots), np.int64), np.empty((4, slots))
        centers = np.empty((slots, features))
        present = np.empty((slots, features)) if state.has_gaps else _NO_PRESENCE
        exemplars = np.zeros((slots, EXEMPLARS, width), np.uint8) if width else _NO_EXEMPLARS
        order = state.spheres["id"][:slots].argsort()
        shown, self.hidden_size, self.weight, self.rmse, self.max_radius = describe(
            state.memory, order, counts, measures, centers, present, exemplars
        )
        self.forced_merges, self.stray_times = state.forced_merges, state.stray_times
        self.anchors, self.measures = counts[ANCHORS, :shown], measures
        self.freshness = measures[FRESHNESS, :shown]
        knees = state.knees[:features].copy() if state.compressed_features else None
        self.published = Clusters(
            counts[IDS, :shown],
            centers[:shown],
            measures[WEIGHTS, :shown],
            measures[RADII, :shown],
            counts[SIZES, :shown],
            Space(scale_of(state), bool(state.cosine), knees),
            present[:shown] if len(present) else None,
        )
        self.exemplars = exemplars[:shown].view(f"S{width}")[..., 0] if width else None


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
        time=moment(state.clock) if state.timed else None,
        events=state.events,
        stray_times=reading.stray_times,
        features=list(spec.features),
        scale=space.scale.tolist(),
        compression=[] if space.compression is None else space.compression.tolist(),
        metric="cosine" if spec.cosine else "rms",
        rmse=float(f"{reading.rmse:.6g}"),
        max_radius=float(f"{reading.max_radius:.6g}") if reading.max_radius else None,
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
    figures = _figures(reading.measures, len(shown), reading.weight or 1.0)
    (radii, weights, shares, ldrs, lasts), sizes = figures.tolist(), shown.sizes.tolist()
    times = msgspec.convert(lasts, _MOMENTS, strict=False) if timed else repeat(None)
    columns = shown.ids.tolist(), shown.centers.tolist(), radii, sizes, weights, shares, ldrs
    clusters = list(map(Cluster, *columns, times))
    if reading.exemplars is not None:
        for cluster, texts in zip(clusters, reading.exemplars.tolist(), strict=True):
            cluster.exemplars = tuple({text.decode(errors="ignore"): 0 for text in texts if text})
    if shown.present is not None:
        rows = np.flatnonzero((shown.present < 1).any(axis=1))
        for row, shares in zip(rows, _shares(shown.present[rows]).tolist(), strict=True):
            clusters[row].present = shares
    if anchors := spec.settings.anchors:
        for row in np.flatnonzero(reading.anchors >= 0):
            clusters[row].anchor = anchors[reading.anchors[row]].name
            clusters[row].last_update = clusters[row].last_update if sizes[row] else None
    return clusters


@jit
def _figures(measures: Array, count: int, total: float) -> Array:
    """The radii, weights, shares, `ldr` and last times, as a message gives them.

    `ldr` is weight per unit of radius, over that of the sphere which holds the median event. Each
    radius is blended with the typical one, since a sphere of one event has none.
    """
    weights, radii = measures[WEIGHTS, :count], measures[RADII, :count]
    figures, mean = np.empty((5, count)), 0.0
    for radius in radii:
        mean += radius / count
    typical, densities = _weighted_median(radii, weights) or mean or 1.0, figures[3]
    for row in range(count):
        densities[row] = weights[row] / np.hypot(radii[row], typical)
    usual = _weighted_median(densities, weights) or 1.0
    for row in range(count):
        figures[0, row], figures[1, row] = _rounded(radii[row], 6), _rounded(weights[row], 10)
        figures[2, row] = _rounded(weights[row] / total, 7)
        figures[3, row] = _rounded(densities[row] / usual, 3)
        figures[4, row] = min(max(measures[LASTS, row], EARLIEST_TIME), LATEST_TIME)
    return figures


@jit
def _shares(present: Array) -> Array:
    """Rounded, in place."""
    for row in range(len(present)):
        for feature in range(present.shape[1]):
            present[row, feature] = _rounded(present[row, feature], 3)
    return present


@step
def _weighted_median(values: Array, weights: Array) -> float:
    """Each value that is tried narrows the range. The stride keeps sorted ones from being slow."""
    low, high, half = -np.inf, np.inf, 0.0
    for weight in weights:
        half += weight / 2
    for turn in range(len(values)):
        value = values[turn * _STRIDE % len(values)]
        if low < value < high:
            below = 0.0
            for row in range(len(values)):
                below += weights[row] if values[row] <= value else 0.0
            low, high = (low, value) if below >= half else (value, high)
    return high


@step
def _rounded(value: float, digits: int) -> float:
    """To so many significant digits, which keeps a message short."""
    least, factor = 10.0 ** (digits - 1), 1.0
    while 0 < value * factor < least and factor < 1e200:
        factor *= 10
    return np.rint(value * factor) / factor


def _changes(state: State) -> list[Change]:
    log = state.log[: state.logged]
    columns = log["kind"].tolist(), log["id"].tolist(), log["other"].tolist()
    changes = [
        Change("born", [subject])
        if kind == BORN
        else Change("merged", [other, subject], [other])
        if kind == MERGED
        else Change("split", [other], [other, subject])
        for kind, subject, other in zip(*columns, strict=True)
    ]
    if archived := state.archived:
        centers = state.archive_centers[:archived, : state.features].tolist()
        for (subject, size), center in zip(state.archive[:archived].tolist(), centers, strict=True):
            changes.append(Change(type="expired", ids=[subject], center=center, size=size))
    return changes


def moment(seconds: float) -> datetime:
    return msgspec.convert(min(max(seconds, EARLIEST_TIME), LATEST_TIME), datetime, strict=False)
