"""The `[insight]` settings."""

from collections.abc import Sequence
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta

from flink_isca.declare import Duration, Section, by_identity
from flink_isca.errors import SettingsError
from flink_isca.model.settings import Finite
from flink_isca.model.summary import LONGEST_NAME, LONGEST_RULE_NAME, MOST_SEGMENTS, Limits


class BusinessRule(Section, frozen=True, kw_only=True):
    """A kind of event that you expect. Each bound is one condition on a centre."""

    name: Annotated[
        str,
        Meta(description="Shown where it fits best.", min_length=1, max_length=LONGEST_RULE_NAME),
    ]
    above: Annotated[
        dict[str, Finite], Meta(description="Features that are greater than these values.")
    ] = {}  # noqa: RUF012 - msgspec copies it
    below: Annotated[
        dict[str, Finite], Meta(description="Features that are less than these values.")
    ] = {}  # noqa: RUF012

    def __post_init__(self) -> None:
        if not self.above and not self.below:
            raise ValueError(f"the business rule {self.name!r} needs `above` or `below`")


class SegmentName(Section, frozen=True, kw_only=True):
    """Your own name for a segment. It lasts as long as the id, which keeps its meaning."""

    segment: Annotated[int, Meta(ge=0, description="The segment's id.")]
    name: Annotated[
        str, Meta(description="Shown as its `name`.", min_length=1, max_length=LONGEST_NAME)
    ]
    key: Annotated[
        str | None, Meta(description="The key that it is of. Unset: the segment of each key.")
    ] = None


class InsightSettings(Section, frozen=True, kw_only=True):
    """The labels, health, segments and alerts of a message. None of them affects the clusters."""

    segments: Annotated[
        Annotated[int, Meta(ge=1, le=MOST_SEGMENTS)] | Literal["auto"],
        Meta(description="How many personas the clusters form. `auto` chooses from the data."),
    ] = "auto"
    window: Annotated[
        Duration,
        Meta(description="The event time over which drift is measured, and a group counts as new."),
    ] = Duration.parse("1h")
    max_drift: Annotated[
        float, Meta(gt=0, description="A centre that moved more radii than this is red.")
    ] = 0.3
    min_freshness: Annotated[
        float, Meta(ge=0, le=1, description="A lower freshness is yellow.")
    ] = 0.7
    min_fit: Annotated[
        float, Meta(ge=0, le=1, description="A lower fit to the best business rule is red.")
    ] = 0.8
    min_ldr: Annotated[
        Annotated[float, Meta(ge=0)] | Literal["auto"],
        Meta(
            description="A lower `ldr` needs review. `auto`: one under 0.3, in a cluster of at "
            "most three events."
        ),
    ] = "auto"
    sensitivity: Annotated[
        float,
        Meta(
            ge=0,
            le=10,
            description="How readily alerts are raised. 2 halves every margin, 0.5 doubles it, and "
            "0 raises none.",
        ),
    ] = 1.0
    time_zone: Annotated[
        str | None,
        Meta(
            description="The zone of daily and weekly rhythms, such as `Europe/Paris`. Unset: "
            "UTC, and a shift of an hour is tolerated."
        ),
    ] = None
    rules: Annotated[
        tuple[BusinessRule, ...],
        Meta(description="The kinds of event that you expect, for `health.fit`."),
    ] = ()
    names: Annotated[tuple[SegmentName, ...], Meta(description="Your own names for segments.")] = ()

    def __post_init__(self) -> None:
        named = [(each.key, each.segment) for each in self.names]
        if len(set(named)) < len(named):
            twice = next(each for each in named if named.count(each) > 1)
            raise ValueError(f"Expected one name for each segment, got two for {twice[1]}")
        if not 0.001 <= self.window <= 1e9:
            raise ValueError(f"Expected `window` from 1ms to 30 years, got {self.window}")
        if self.time_zone is not None:
            try:
                ZoneInfo(self.time_zone)
            except (LookupError, OSError, ValueError):
                raise ValueError(
                    f"Expected a `time_zone` such as 'Europe/Paris', got {self.time_zone!r}"
                ) from None

    @property
    def wanted(self) -> int | None:
        return None if self.segments == "auto" else self.segments

    @property
    @by_identity
    def limits(self) -> Limits:
        return Limits(str(self.window), self.max_drift, self.min_freshness, self.min_fit)

    def names_for(self, key: str) -> dict[int, str]:
        general = {each.segment: each.name for each in self.names if each.key is None}
        return general | {each.segment: each.name for each in self.names if each.key == key}

    def check_rules(self, features: Sequence[str], are_fields: bool = False) -> None:
        """A rule may name a category's value that has not come yet.

        A field of which the kind is not yet known may turn out to be a category or an array.
        """
        heads = [name.removesuffix("*") for name in features if name.endswith("=*")]
        heads += [name + mark for name in features if are_fields for mark in "=."]
        for rule in self.rules:
            named = {*rule.above, *rule.below}.difference(features)
            if unknown := sorted(name for name in named if not name.startswith(tuple(heads))):
                raise SettingsError(
                    f"The business rule {rule.name!r} names {unknown}. Expected some of "
                    f"{list(features)}"
                )
