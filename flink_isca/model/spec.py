"""Settings and feature names, turned into what the kernels need. Many models share one."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.compiled.vectors import VECTOR
from flink_isca.declare import plain, validate
from flink_isca.errors import SettingsError
from flink_isca.model.kernels.state import ANCHOR, BORN, LONG_RUN, NONE, PARTS, SHORT_RUN, State
from flink_isca.model.settings import ModelSettings
from flink_isca.model.summary import most_changes

ANCHOR_RADIUS = 0.5
MERGE_SHARE = 0.4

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


class Description(msgspec.Struct, omit_defaults=True):
    """What a spec is made from. It is stored as JSON."""

    settings: dict[str, Any]
    features: tuple[str, ...]


class Spec:
    """Makes states of any capacity for one pair of settings and features."""

    def __init__(self, settings: ModelSettings, features: tuple[str, ...]) -> None:
        if not features:
            raise SettingsError("Expected at least one feature, got none")
        self.settings, self.features = settings, features
        self.description = _description(settings, features)
        self.cosine = settings.scale == "cosine"
        self._scale = self._per_feature(
            "scale", 1.0 if isinstance(settings.scale, str) else settings.scale, 1.0
        )
        half_lives = settings.scale_half_life
        self._fade_rates = 1 / self._per_feature(
            "scale_half_life",
            settings.half_life if half_lives is None else half_lives,
            settings.half_life,
        )
        self.anchors = self._anchor_centers()
        self._rules = self._kernel_rules()
        self.full_capacity = settings.max_clusters + int(self._rules["spare"]) + 2
        self._templates = functools.lru_cache(maxsize=32)(self._template)

    def capacity_for(self, needed: int) -> int:
        return min(max(VECTOR, 1 << (needed - 1).bit_length()), self.full_capacity)

    def blank(self, capacity: int, has_gaps: bool = False, id_width: int = 0) -> State:
        """A state with no spheres, not even anchors."""
        return State.allocate(*self._templates(capacity, bool(has_gaps), id_width))

    def new(self) -> State:
        state = self.blank(self.capacity_for(len(self.anchors) + 4))
        for anchor in range(len(self.anchors)):
            place_anchor(state, anchor)
        return state

    def _template(self, capacity: int, has_gaps: bool, id_width: int) -> tuple[Array, int]:
        """The bytes with which a blank state begins, and its size. The rest is zero."""
        features = len(self.features)
        padded = capacity + -capacity % (SHORT_RUN if capacity <= SHORT_RUN else LONG_RUN)
        part_rows = (capacity + 1) * PARTS
        shape = {
            "features": features,
            "width": features + -features % VECTOR,
            "anchor_count": len(self.anchors),
            "capacity": capacity,
            "full_capacity": self.full_capacity,
            "padded_capacity": padded,
            "part_blocks": capacity + 1,
            "part_rows": part_rows,
            "hand": capacity * PARTS,
            "absence_rows": part_rows if has_gaps else 0,
            "id_width": id_width,
            "log_rows": min(4 * capacity, most_changes(self.settings.max_clusters)),
            "archive_rows": min(2 * capacity, self.settings.max_clusters),
        }
        head, size = State.plan(shape | self._rules | FIRST_NUMBERS)
        state = State.allocate(head, size)
        state.fade_rates[:features] = self._fade_rates
        state.anchors[:, :features] = self.anchors
        state.anchor_radii[:] = [
            self._squared(anchor.radius or self.settings.radius_limit or ANCHOR_RADIUS)
            for anchor in self.settings.anchors
        ]
        state.scale[:features] = self._scale
        state.inverse_scale[:features] = state.normaliser / self._scale
        state.centers[:] = state.inverse_weights[:] = state.merge_costs[:] = np.nan
        return state.memory[: state.offset_of("grain")].copy(), size

    def _squared(self, distance: float) -> float:
        """A cosine distance is a square already: half that of the chord."""
        return distance if self.cosine else distance**2

    def _kernel_rules(self) -> dict[str, float]:
        settings = self.settings
        budget, radius = settings.max_clusters, settings.radius_limit or 0.0
        threshold = settings.merge_threshold
        return {
            "budget": budget,
            "spare": settings.newcomer_room or min(max(budget // 10, 4), 20),
            "most_shielded": min(max(budget // 32, 2), budget - len(self.anchors) - 1),
            "most_changes": most_changes(budget),
            "min_size": settings.min_cluster_size,
            "newcomer_size": settings.newcomer_size,
            "cosine": self.cosine,
            "adapts_scale": settings.scale == "std",
            "radius": self._squared(radius),
            "most_widening": self._squared(settings.radius_widening),
            "merge_distance": self._squared(
                MERGE_SHARE * radius if threshold is None else threshold
            ),
            "newcomer_distance": settings.newcomer_distance**2,
            # The fewer events make a group, the tighter they must be to rule out chance.
            "closeness": min(settings.newcomer_size / 24, 1 / 3),
            "anchor_reach": self._squared(settings.anchor_reach),
            "decay_rate": 1 / settings.half_life,
            "fastest_fade": max(
                *self._fade_rates, 1 / settings.half_life, 1 / settings.max_cluster_age
            ),
            "event_growth": min(1 / settings.decay_factor, 1e50),
            "max_age": settings.max_cluster_age,
            "outlier_deviations": settings.outlier_deviations or 0.0,
            "max_missing_rate": settings.max_missing_rate,
            "degraded_sample": settings.degraded_sample,
            "normaliser": (2 if self.cosine else len(self.features)) ** -0.5,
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
        """One number for each feature, from one for all, a list in order, or a table by name."""
        features = self.features
        if isinstance(given, Mapping):
            if unknown := sorted(set(given) - set(features)):
                raise SettingsError(f"`{name}` names {unknown}. Expected some of {list(features)}")
            if default is None and (absent := [key for key in features if key not in given]):
                raise SettingsError(f"`{name}` needs a value for every feature, and lacks {absent}")
            given = [given.get(feature, default) for feature in features]
        if isinstance(given, Sequence) and len(given) != len(features):
            raise SettingsError(
                f"Expected a value in `{name}` for each of the {len(features)} features, "
                f"got {len(given)}"
            )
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


def _description(settings: ModelSettings, features: Sequence[str]) -> bytes:
    given = plain(settings)
    stated = {name: given[name] for name in sorted(given) if given[name] != _UNSTATED.get(name)}
    return msgspec.json.encode(Description(stated, tuple(features)))


def spec_for(settings: ModelSettings, features: Sequence[str]) -> Spec:
    # Settings may hold tables, which cannot be hashed, so their text is the key.
    return described(_description(settings, features))


@functools.lru_cache(maxsize=256)
def described(text: bytes) -> Spec:
    """The spec with this `description`."""
    description = msgspec.json.decode(text, type=Description)
    return Spec(validate(ModelSettings, _UNSTATED | description.settings), description.features)
