"""The `[input]` and `[[rules]]` settings."""

from typing import Annotated, Literal

from msgspec import Meta

from flink_isca.declare import Duration, Section

KAFKA_KEY = "@key"
MAX_FEATURES = 4096
MAX_KEY_BYTES = 1024


class InputSettings(Section, frozen=True):
    """Which fields of an event mean what. A nested field has a dotted name."""

    features: Annotated[
        tuple[str, ...],
        Meta(
            max_length=MAX_FEATURES,
            description="The numeric fields to cluster on. For a file the default is the numeric "
            "fields that have no other role.",
        ),
    ] = ()
    key: Annotated[
        str | None,
        Meta(
            description="The field whose values each get their own summary, or `@key` for Kafka's "
            "own key. Without it the whole stream is one key."
        ),
    ] = None
    time: Annotated[
        str | None,
        Meta(
            description="The field with the event's time. Without it a topic uses Kafka's record "
            "time, and in a file nothing decays or ages."
        ),
    ] = None
    id: Annotated[
        str | None,
        Meta(description="The field that names an event, for exemplars and assignments."),
    ] = None
    weight: Annotated[
        str | None,
        Meta(description="The field with the event's weight. An event without it weighs 1."),
    ] = None
    time_unit: Annotated[
        Literal["auto", "s", "ms", "us", "ns"],
        Meta(
            description="The unit of a numeric time. `auto` goes by its size, which is right for "
            "every time after March 1973."
        ),
    ] = "auto"
    max_future: Annotated[
        Duration,
        Meta(
            description="Reject an event that is further than this ahead of its record's time "
            "(for a file, of the time of reading), since it would age every cluster."
        ),
    ] = Duration.parse("1d")

    def __post_init__(self) -> None:
        if repeated := {name for name in self.features if self.features.count(name) > 1}:
            raise ValueError(f"features names {min(repeated)!r} twice")


class Rule(Section, frozen=True):
    """Weigh or exclude the events whose field meets every condition given."""

    field: Annotated[str, Meta(description="The field to test. It need not be a feature.")]
    one_of: Annotated[
        tuple[str | bool | float, ...], Meta(description="The field has one of these values.")
    ] = ()
    above: Annotated[float | None, Meta(description="The field is greater than this.")] = None
    below: Annotated[float | None, Meta(description="The field is less than this.")] = None
    weight: Annotated[
        float, Meta(ge=0, le=1e6, description="Multiply the event's weight by this.")
    ] = 1.0
    exclude: Annotated[
        bool, Meta(description="Send the event to the rejected output instead of learning it.")
    ] = False

    def __post_init__(self) -> None:
        if not self.one_of and self.above is None and self.below is None:
            raise ValueError(f"the rule on {self.field!r} needs one_of, above or below")
