"""The `[model]` settings and their presets."""

import contextlib
import functools
import math
import sys
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import force_setattr

from flink_isca.declare import Duration, Section
from flink_isca.limits import LARGEST_VALUE

Finite = Annotated[float, Meta(ge=-LARGEST_VALUE, le=LARGEST_VALUE)]
Positive = Annotated[float, Meta(ge=1e-100, le=LARGEST_VALUE)]

# The least that durations of "auto" take, in seconds.
AUTO_HALF_LIFE, AUTO_AGE = 7 * 3600.0, 24 * 3600.0

PRESETS: dict[str, dict[str, Any]] = {
    "ecommerce": {"max_radius": 0.6, "min_cluster_size": 1000},
    "iot": {"half_life": "1h", "newcomer_size": 3, "newcomer_distance": 1.6, "newcomer_room": 100},
    "news": {"scale": "cosine", "max_radius": 0.35, "min_cluster_size": 3, "half_life": "3h"},
}


class Anchor(Section, frozen=True, kw_only=True):
    """A named point that is always published, and never moves, merges or expires."""

    name: Annotated[str, Meta(description="Shown on its cluster.", min_length=1, max_length=200)]
    center: Annotated[
        dict[str, Finite] | tuple[Finite, ...],
        Meta(description="A value for every feature in input units, by name or in order."),
    ]
    radius: Annotated[
        Positive | None,
        Meta(description="Events this near always join it. Unset: `max_radius`, or else 0.5."),
    ] = None


class ModelSettings(Section, frozen=True, kw_only=True):
    """How events become clusters."""

    preset: Annotated[
        Literal["ecommerce", "iot", "news"] | None,
        Meta(description="Defaults for a kind of stream. Settings that you give override them."),
    ] = None
    max_clusters: Annotated[
        int,
        Meta(
            description="The most clusters published for a key. It bounds memory and message size.",
            ge=1,
            le=1_000_000,
        ),
    ] = 200
    max_radius: Annotated[
        Positive | Literal["adaptive"] | None,
        Meta(
            description="No event joins a cluster further away than this, and the model uses no "
            "more clusters than that needs. Adaptive: it spends `max_clusters` on the least error."
        ),
    ] = "adaptive"
    merge_threshold: Annotated[
        Annotated[float, Meta(ge=0, le=LARGEST_VALUE)] | None,
        Meta(description="Centres closer than this always merge. Unset: 0.4 x `max_radius`."),
    ] = None
    min_cluster_size: Annotated[
        int,
        Meta(
            description="Clusters with fewer events are kept but not published. The message gives "
            "their total as `hidden_size`.",
            ge=1,
            le=sys.maxsize,
        ),
    ] = 1
    half_life: Annotated[
        Any,
        Meta(
            description='Event time in which a weight halves, or "off". Auto: 7 hours, or as long '
            "as it takes for 50 events a cluster to come."
        ),
    ] = "auto"
    decay_factor: Annotated[
        float,
        Meta(
            description="A further multiplier of all weights at each event. 0.999 halves a weight "
            "in 693 events.",
            gt=0,
            le=1,
        ),
    ] = 1.0
    max_cluster_age: Annotated[
        Any,
        Meta(
            description='A cluster with no event for this long expires, or "off". Auto: a day, not '
            "counting pauses, once it has also missed many events."
        ),
    ] = "auto"
    scale: Annotated[
        Literal["auto", "std", "none", "cosine"] | tuple[Positive, ...],
        Meta(
            description='The unit of each feature in a distance: "std" (its running deviation), '
            '"auto" (the same, with heavy tails compressed), "none", "cosine" (compare '
            "directions), or one number per feature."
        ),
    ] = "auto"
    scale_half_life: Annotated[
        Any,
        Meta(
            description="The half-life of the running deviations: one duration, one per feature, "
            "or a table by feature name. Unset: `half_life`."
        ),
    ] = None
    radius_widening: Annotated[
        float,
        Meta(
            description="While events scatter more than usual, `max_radius` widens in proportion, "
            "by at most this factor.",
            ge=1,
            le=10,
        ),
    ] = 1.0
    newcomer_size: Annotated[
        int,
        Meta(
            description="A distant new group is published once it has this many events, however "
            "heavy the other clusters are.",
            ge=2,
            le=10**9,
        ),
    ] = 8
    newcomer_distance: Annotated[
        float,
        Meta(
            description="A group is distant at this many times `rmse` from every cluster.",
            ge=1,
            le=1000,
        ),
    ] = 2.5
    newcomer_room: Annotated[
        Annotated[int, Meta(ge=2, le=10_000)] | None,
        Meta(
            description="How many distant events are watched at once to see whether a group forms "
            "around them. Unset: a tenth of `max_clusters`, from 4 to 20."
        ),
    ] = None
    anchors: Annotated[
        tuple[Anchor, ...],
        Meta(description="Named points that never move, merge or expire. They use up budget."),
    ] = ()
    anchor_reach: Annotated[
        float,
        Meta(
            description="An anchor also takes events within this many times its radius, unless "
            "another cluster is nearer.",
            ge=1,
            le=100,
        ),
    ] = 1.5
    outlier_deviations: Annotated[
        Positive | None,
        Meta(
            description="Divert an event with a feature this many running deviations from its "
            "mean, and count it in `outliers`. Unset: divert nothing."
        ),
    ] = None
    max_missing_rate: Annotated[
        float,
        Meta(
            description="While a greater share of recent values is missing, the model learns from "
            "an even sample and says `degraded`. At 1 it learns every event.",
            gt=0,
            le=1,
        ),
    ] = 1.0
    degraded_sample: Annotated[
        float,
        Meta(description="The share of events that are learned while `degraded`.", ge=0.001, le=1),
    ] = 0.25

    def __post_init__(self) -> None:
        names = [anchor.name for anchor in self.anchors]
        if len(set(names)) < len(names):
            raise ValueError(f"Expected a different name for each anchor, got {names}")
        if len(names) >= self.max_clusters:
            raise ValueError(
                f"Expected `max_clusters` above the {len(names)} anchors, got {self.max_clusters}"
            )
        if self.radius_widening > 1 and self.radius_limit is None:
            raise ValueError("`radius_widening` widens `max_radius`, so set that too")
        force_setattr(self, "scale_half_life", _durations(self.scale_half_life))
        for name in ("half_life", "max_cluster_age"):
            if (given := getattr(self, name)) != "auto":
                force_setattr(self, name, _duration(given, f'`{name}` to be "auto" or a duration'))

    @property
    def expiring_silence(self) -> float:
        """The seconds without any event after which all of a key's clusters expire."""
        return math.inf if self.max_cluster_age == "auto" else self.max_cluster_age

    @property
    def radius_limit(self) -> float | None:
        """`max_radius`, or None where it is adaptive."""
        return None if isinstance(self.max_radius, str) else self.max_radius


def with_preset(given: Mapping[str, Any]) -> dict[str, Any]:
    """Fill in the defaults of the preset that `given` names, if any."""
    return PRESETS.get(str(given.get("preset")), {}) | dict(given)


def _duration(given: object, expected: str) -> Duration:
    """msgspec allows no union with a custom type such as Duration, so these are parsed here."""
    with contextlib.suppress(ValueError):
        if (duration := Duration.parse(given)) >= 1e-9:
            return duration
    raise ValueError(f'Expected {expected} above 0, such as "90s", "7h" or "off", got {given!r}')


def _durations(given: Any) -> Any:
    parse = functools.partial(_duration, expected="`scale_half_life` to hold durations")
    if isinstance(given, Mapping):
        return {name: parse(value) for name, value in given.items()}
    if isinstance(given, list | tuple):
        return tuple(map(parse, given))
    return None if given is None else parse(given)
