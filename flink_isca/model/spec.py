"""Settings and feature names, turned into what the kernels need. Many models share one."""

import copy
import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.compiled.vectors import VECTOR
from flink_isca.declare import by_identity, plain, validate
from flink_isca.errors import SettingsError
from flink_isca.model.kernels.state import (
    ANCHOR,
    BORN,
    LINE,
    NONE,
    PARTS,
    RUN,
    VALUES,
    State,
)
from flink_isca.model.settings import AUTO_AGE, AUTO_HALF_LIFE, ModelSettings
from flink_isca.model.summary import most_changes

ANCHOR_RADIUS = 0.5
MERGE_SHARE = 0.4
USUAL_NEWCOMER_SIZE = 8
# A step of the clock of up to this many seconds is believed at once, unless durations are shorter.
TOLERATED_STEP = 600.0
# Under "auto" a wrong jump costs no cluster, but one longer than any holiday is still not likely.
HARMLESS_AUTO_JUMP = 45 * 86_400.0
# The room for held events: at first, and at most, as long as they have no more than so many values.
FEW_HELD, MOST_HELD, MOST_HELD_VALUES = 8, 1024, 32_768

FIRST_NUMBERS = {"event_factor": 1.0, "faded_factor": 1.0, "least_merge_cost": math.inf}


# Stored settings leave out these values. The table stays as it is when a default changes.
_UNSTATED = {
    "max_clusters": 200,
    "max_radius": "adaptive",
    "min_cluster_size": 1,
    "half_life": "auto",
    "decay_factor": 1.0,
    "max_cluster_age": "auto",
    "scale": "auto",
    "radius_widening": 1.0,
    "newcomer_size": 8,
    "newcomer_distance": 2.5,
    "anchors": (),
    "anchor_reach": 1.5,
    "max_missing_rate": 1.0,
    "degraded_sample": 0.25,
}


class StoredSpec(msgspec.Struct, omit_defaults=True):
    """What a spec is made from. It is stored as JSON."""

    settings: dict[str, Any]
    features: tuple[str, ...]
    groups: tuple[int, ...] = ()  # unless every column is a number


class Spec:
    """Makes states of any capacity for one pair of settings and features."""

    def __init__(
        self, settings: ModelSettings, features: tuple[str, ...], groups: tuple[int, ...]
    ) -> None:
        if not features:
            raise SettingsError("Expected at least one feature, got none")
        self.settings, self.features = settings, features
        self.groups = groups = groups or (NONE,) * len(features)
        if len(groups) != len(features):
            raise SettingsError(
                f"Expected a group for each of {len(features)} features, got {len(groups)}"
            )
        firsts = {group: column for column, group in reversed(list(enumerate(groups)))} | {
            NONE: NONE
        }
        self.first_columns = np.array([firsts[group] for group in groups])
        self.description = _description(settings, features, groups)
        self.cosine = settings.scale == "cosine"
        self.scale = self._per_feature(
            "scale", 1.0 if isinstance(settings.scale, str) else settings.scale, 1.0
        )
        half_lives = settings.scale_half_life
        self._fade_rates = 1 / self._per_feature(
            "scale_half_life", np.nan if half_lives is None else half_lives, np.nan
        )
        self.most_held = min(max(MOST_HELD_VALUES // len(features), 8 * FEW_HELD), MOST_HELD)
        self.anchors = self._anchor_centers()
        self._rules = self._kernel_rules() | self._time_rules()
        self.full_capacity = settings.max_clusters + int(self._rules["spare"]) + 2
        self._templates = functools.lru_cache(maxsize=32)(self._template)

    def capacity_for(self, needed: int) -> int:
        return min(max(VECTOR, 1 << (needed - 1).bit_length()), self.full_capacity)

    def blank(
        self, capacity: int, has_gaps: bool = False, id_width: int = 0, held: int = 0
    ) -> State:
        """A state with no spheres, not even anchors."""
        held_rows = FEW_HELD if held < FEW_HELD else self.most_held
        return State.allocate(*self._templates(capacity, bool(has_gaps), id_width, held_rows))

    def new(self) -> State:
        state = self.blank(self.capacity_for(len(self.anchors) + 4))
        for anchor in range(len(self.anchors)):
            place_anchor(state, anchor)
        return state

    def _template(
        self, capacity: int, has_gaps: bool, id_width: int, held_rows: int
    ) -> tuple[Array, int]:
        """The bytes with which a blank state begins, and its size. The rest is zero."""
        features = len(self.features)
        padded = capacity + -capacity % RUN
        part_rows = (capacity + 1) * PARTS
        shape = {
            "features": features,
            "width": features + -features % VECTOR,
            "anchor_count": len(self.anchors),
            "capacity": capacity,
            "full_capacity": self.full_capacity,
            "padded_capacity": padded,
            "center_blocks": padded // LINE,
            "part_blocks": capacity + 1,
            "part_rows": part_rows,
            "hand": capacity * PARTS,
            "absence_rows": part_rows if has_gaps else 0,
            "id_width": id_width,
            "held_rows": held_rows,
            "held_width": VALUES + features,
            "log_rows": min(4 * capacity, most_changes(self.settings.max_clusters)),
            "archive_rows": min(2 * capacity, self.settings.max_clusters),
        }
        head, size = State.plan(shape | self._rules | FIRST_NUMBERS)
        state = State.allocate(head, size)
        state.fade_rates[:features] = self._fade_rates
        state.anchors[:, :features] = state.given_anchors[:, :features] = self.anchors
        state.groups[:], state.groups[:features] = NONE, self.first_columns
        counts = Counter(self.groups)
        state.field_shares[:features] = [
            1 if group == NONE else 1 / counts[group] for group in self.groups
        ]
        state.anchor_radii[:] = [
            self._squared(anchor.radius or self.settings.radius_limit or ANCHOR_RADIUS)
            for anchor in self.settings.anchors
        ]
        state.scale[:features] = self.scale
        state.inverse_scale[:features] = state.normaliser / self.scale
        state.centers[:] = state.inverse_weights[:] = state.merge_costs[:] = np.nan
        return state.memory[: state.offset_of("grain")].copy(), size

    def _squared(self, distance: float) -> float:
        """A cosine distance is a square already: half that of the chord."""
        return distance if self.cosine else distance**2

    def _kernel_rules(self) -> dict[str, float]:
        settings = self.settings
        budget, radius = settings.max_clusters, settings.radius_limit or 0.0
        threshold, adapts_scale = settings.merge_threshold, settings.scale in ("auto", "std")
        fields = self.groups.count(NONE) + len(set(self.groups) - {NONE})
        terms = 2 if self.cosine else fields if adapts_scale else len(self.features)
        return {
            "budget": budget,
            "spare": settings.newcomer_room or min(max(budget // 10, 4), 20),
            "most_shielded": min(max(budget // 32, 2), budget - len(self.anchors) - 1),
            "most_changes": most_changes(budget),
            "min_size": settings.min_cluster_size,
            "newcomer_size": settings.newcomer_size,
            "is_vigilant": settings.newcomer_size < USUAL_NEWCOMER_SIZE,
            "cosine": self.cosine,
            "adapts_scale": adapts_scale,
            "auto_scale": settings.scale == "auto",
            "has_groups": max(self.groups) > NONE,
            "fields": fields,
            "radius": self._squared(radius),
            "most_widening": self._squared(settings.radius_widening),
            "merge_distance": self._squared(
                MERGE_SHARE * radius if threshold is None else threshold
            ),
            "newcomer_distance": settings.newcomer_distance**2,
            # The fewer events make a group, the tighter they must be to rule out chance.
            "closeness": min(settings.newcomer_size / 24, 1 / 3),
            "anchor_reach": self._squared(settings.anchor_reach),
            "event_growth": min(1 / settings.decay_factor, 1e50),
            "outlier_deviations": settings.outlier_deviations or 0.0,
            "max_missing_rate": settings.max_missing_rate,
            "degraded_sample": settings.degraded_sample,
            "normaliser": terms**-0.5,
        }

    def _time_rules(self) -> dict[str, float]:
        settings = self.settings
        auto_decay, auto_age = settings.half_life == "auto", settings.max_cluster_age == "auto"
        half_life = AUTO_HALF_LIFE if auto_decay else settings.half_life
        age = AUTO_AGE if auto_age else settings.max_cluster_age
        horizon = min(half_life, age / 2)  # Over less, time changes little.
        horizon = AUTO_HALF_LIFE if math.isinf(horizon) else horizon
        return {
            "auto_decay": auto_decay,
            "auto_age": auto_age,
            "decay_rate": 1 / half_life,
            "age_rate": 1 / age,
            "max_age": settings.expiring_silence,
            "fastest_fade": np.nanmax([*self._fade_rates, 1 / half_life, 1 / age]),
            "least_tolerance": min(TOLERATED_STEP, horizon),
            "harmless_jump": min(
                HARMLESS_AUTO_JUMP if auto_decay else half_life, settings.expiring_silence / 2
            ),
            "lateness": 2 * horizon,
            "most_held": self.most_held,
        }

    def _anchor_centers(self) -> Array:
        centers = np.zeros((len(self.settings.anchors), len(self.features)))
        for center, anchor in zip(centers, self.settings.anchors, strict=True):
            center[:] = self._per_feature(f"anchors.{anchor.name}.center", anchor.center, None)
            if self.cosine:
                if not (length := np.linalg.norm(center)):
                    raise SettingsError(f"Expected a direction for anchor {anchor.name!r}, got 0")
                center /= length
        return centers

    def _per_feature(self, name: str, given: Any, default: float | None) -> Array:
        """One number for each feature, from one for all, a list in order, or a table by name.

        A category's columns come and go, so those may be left out, or be named before they exist.
        Left out, they have the default or else 0, but after a list of units that of their group.
        """
        features, firsts = self.features, self.first_columns.tolist()
        fallback = 0.0 if default is None else default
        if isinstance(given, Mapping):
            if max(firsts) == NONE and (unknown := sorted(set(given) - set(features))):
                raise SettingsError(f"`{name}` names {unknown}. Expected some of {list(features)}")
            numbers = (key for key, first in zip(features, firsts, strict=True) if first == NONE)
            if default is None and (absent := [key for key in numbers if key not in given]):
                raise SettingsError(f"`{name}` needs a value for every feature, and lacks {absent}")
            given = [given.get(feature, fallback) for feature in features]
        elif isinstance(given, Sequence):
            count = len(given)
            if count > len(features) or NONE in firsts[count:]:
                raise SettingsError(
                    f"Expected a value in `{name}` for each of the {len(features)} features, "
                    f"got {count}"
                )
            known = 0 if default is None else count
            given = [*given, *(given[at] if at < known else fallback for at in firsts[count:])]
        return np.full(len(features), given, np.float64)


def place_anchor(state: State, anchor: int, known_id: int | None = None) -> None:
    """Make an anchor the next sphere. It is born, unless it has an id already."""
    if known_id is None:
        known_id = state.next_id
        state.next_id += 1
        state.log[state.logged] = (known_id, NONE, BORN, 0)
        state.logged += 1
    record = state.spheres[state.slots]
    record["id"], record["role"], record["anchor"] = known_id, ANCHOR, anchor
    state.anchor_spheres[anchor] = state.slots
    state.slots += 1
    state.published += 1


def _description(settings: ModelSettings, features: Sequence[str], groups: Sequence[int]) -> bytes:
    groups = tuple(map(int, groups)) if set(groups) - {NONE} else ()
    return msgspec.json.encode(StoredSpec(_stated(settings), tuple(features), groups))


@by_identity
def _stated(settings: ModelSettings) -> dict[str, Any]:
    given = plain(settings)
    return {name: given[name] for name in sorted(given) if given[name] != _UNSTATED.get(name)}


def spec_for(
    settings: ModelSettings, features: Sequence[str], groups: Sequence[int] | None = None
) -> Spec:
    # Settings may hold tables, which cannot be hashed, so their text is the key.
    return described(_description(settings, features, () if groups is None else groups))


@functools.lru_cache(maxsize=256)
def described(text: bytes) -> Spec:
    """The spec with this `description`."""
    settings, features, groups = msgspec.structs.astuple(msgspec.json.decode(text, type=StoredSpec))
    if any(isinstance(value, dict | list) for value in settings.values()):  # It may name features.
        return Spec(validate(ModelSettings, _UNSTATED | settings), features, groups)
    spec = copy.copy(_unnamed(msgspec.json.encode(settings), len(features), groups))
    spec.features, spec.description = features, _description(spec.settings, features, groups)
    return spec


@functools.lru_cache(maxsize=256)
def _unnamed(settings: bytes, count: int, groups: tuple[int, ...]) -> Spec:
    """Each key has its own values of a category, and so its own names. They share the rest."""
    given = validate(ModelSettings, _UNSTATED | msgspec.json.decode(settings))
    return Spec(given, ("",) * count, groups)
