"""Merge two states, or carry one over to other settings."""

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.errors import StateError
from flink_isca.model import codec, columns
from flink_isca.model.kernels.merging import merge_states
from flink_isca.model.kernels.state import NONE, State
from flink_isca.model.reading import folded, halvings_of
from flink_isca.model.settings import AUTO_HALF_LIFE, ModelSettings
from flink_isca.model.spec import Spec, place_anchor

# What a merged model counts for both, and a successor goes on counting.
TOTALS = (
    "events",
    "unplaced",
    "skipped",
    "outliers",
    "expired_size",
    "newcomers",
    "merges",
    "forced_merges",
    "stray_times",
)
_CLOCK = ("usual_gap", "longest_pause", "former_clock", "jumped_at", "expects_jump")
_COUNTERS = (*TOTALS, *_CLOCK, "next_id", "first_new_id", "changes_dropped", "sweep_at")
_INHERITED = (*_COUNTERS, "has_gaps", "longest_id", "degraded", "missing_rate", "faded_events")


def merged(spec: Spec, state: State, theirs: Spec, source: State) -> State:
    if theirs.features != spec.features and sorted(theirs.features) == sorted(spec.features):
        theirs, source = columns.reordered(theirs, source, spec.features)
    _require_same_space(spec, theirs)
    state, source = folded(state) if state.held else state, folded(source)
    room = spec.full_capacity + source.slots
    state = codec.resized(spec, state, room, bool(source.has_gaps), source.longest_id)
    state.longest_id = max(state.longest_id, source.longest_id)
    for name in TOTALS:
        setattr(state, name, getattr(state, name) + getattr(source, name))
    state.calibrated = 0  # What is usual now includes the other's events.
    merge_states(state.memory, source.memory, _matching_anchors(spec, theirs), False)
    return codec.resized(spec, state, spec.full_capacity)


def carried_over(spec: Spec, old: Spec, source: State) -> State:
    _require_same_space(spec, old)
    if _changes_only_what_follows(spec.settings, old.settings):
        return codec.resized(spec, source, source.capacity)
    source = folded(source)
    state = spec.blank(spec.full_capacity + source.slots, bool(source.has_gaps), source.longest_id)
    for name in _INHERITED:
        setattr(state, name, getattr(source, name))
    state.halvings, state.aged_at = halvings_of(source), source.events
    state.keeps_std = source.keeps_std if spec.settings.scale == "std" else 0
    state.tails_at = source.tails_at if old.settings.scale == "auto" else 0
    anchors = _matching_anchors(spec, old)
    _inherit_history(state, source)
    known = dict(zip(anchors, source.spheres["id"][source.anchor_spheres].tolist(), strict=True))
    for anchor in range(len(spec.anchors)):
        place_anchor(state, anchor, known.get(anchor))
    merge_states(state.memory, source.memory, anchors, True)
    return codec.resized(spec, state, spec.full_capacity)


def emptied(spec: Spec, source: State) -> State:
    """The counters, clock and history of a state that has no spheres left, and nothing else."""
    state = spec.blank(spec.capacity_for(max(source.logged, source.archived)))
    for name in (*_COUNTERS, "timed", "clock", "keeps_std"):
        setattr(state, name, getattr(source, name))
    state.landmark = state.faded_at = state.oldest = source.clock
    state.halvings = halvings_of(source)
    _inherit_history(state, source)
    return state


def _changes_only_what_follows(new: ModelSettings, old: ModelSettings) -> bool:
    """Whether a state is right as it is, so that its clusters need not be disturbed."""
    free = {"max_missing_rate", "degraded_sample"}
    if new.max_cluster_age == "auto":
        free.add("max_cluster_age")
    if new.half_life == "auto" and old.half_life == AUTO_HALF_LIFE:
        free.add("half_life")
    return all(
        getattr(new, name) == getattr(old, name) for name in set(new.__struct_fields__) - free
    )


def _require_same_space(spec: Spec, other: Spec) -> None:
    if spec.features != other.features:
        raise StateError(
            f"Expected a model of the features {list(spec.features)}, "
            f"got one of {list(other.features)}"
        )
    if (spec.first_columns != other.first_columns).any():
        raise StateError("Expected a model whose categories and arrays are the same columns")
    if spec.cosine != other.cosine:
        raise StateError(
            f"Clusters with scale {other.settings.scale!r} mean nothing with scale "
            f"{spec.settings.scale!r}: a cosine model holds only directions. "
            "Keep the scale, or start a new model."
        )


def _matching_anchors(spec: Spec, other: Spec) -> Array:
    """For each of the other's anchors, ours with the same name and centre."""

    def identities(plan: Spec) -> list[tuple[str, bytes]]:
        pairs = zip(plan.settings.anchors, plan.anchors, strict=True)
        return [(anchor.name, center.tobytes()) for anchor, center in pairs]

    ours = {identity: row for row, identity in enumerate(identities(spec))}
    return np.array([ours.get(identity, NONE) for identity in identities(other)], np.int64)


def _inherit_history(state: State, source: State) -> None:
    """A smaller budget has a shorter log, which may not hold all of the old one."""
    log, room = source.log[: source.logged], state.most_changes - state.anchor_count
    if len(log) > room:
        log = log[log["transient"] == 0][:room]
    state.logged, state.archived = len(log), min(source.archived, state.budget)
    state.changes_dropped += source.logged - state.logged + source.archived - state.archived
    state.log[: state.logged] = log
    state.archive[: state.archived] = source.archive[: state.archived]
    state.archive_centers[: state.archived] = source.archive_centers[: state.archived]
