"""The settings of the stream logic: reading events, ordering them, and when to publish."""

from typing import Annotated, Literal

from msgspec import Meta

from flink_isca.declare import Duration, Section
from flink_isca.insight.settings import InsightSettings
from flink_isca.model.settings import ModelSettings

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


class OrderSettings(Section, frozen=True):
    """How long a topic's events wait so that they are learned in one fixed order."""

    delay: Annotated[
        Duration,
        Meta(description="How far record times may run backwards in a partition, yet not be late."),
    ] = Duration.parse("2s")
    idle: Annotated[
        Duration,
        Meta(
            description="After this much silence a partition is no longer waited for, and a key's "
            "unpublished events are published."
        ),
    ] = Duration.parse("5s")
    max_lead: Annotated[
        Duration,
        Meta(
            description="In a backlog, pause a partition that is this much record time ahead of "
            "the slowest. It bounds what is held for ordering."
        ),
    ] = Duration.parse("5m")
    forget_after: Annotated[
        Duration,
        Meta(description="Drop a key that has had no record for this long, with a tombstone."),
    ] = Duration.parse("30d")
    lanes: Annotated[
        int,
        Meta(
            ge=1,
            le=1024,
            description="The number of groups in which keys are ordered, and so the most subtasks "
            "that share this light work. It is fixed at the first start.",
        ),
    ] = 16

    def __post_init__(self) -> None:
        if self.delay > 86400 or not 1 <= self.idle <= 86400:
            raise ValueError("delay must be at most 1d, and idle between 1s and 1d")
        if not self.max_lead or not self.forget_after:
            raise ValueError('max_lead and forget_after must be above zero, or "off"')


class TriggerSettings(Section, frozen=True):
    """When a key's summary is published."""

    moved_share: Annotated[
        float,
        Meta(gt=0, le=1, description="Publish when this share of the weight has moved."),
    ] = 0.05
    min_interval: Annotated[
        Duration, Meta(description="The least event time between two messages of a busy key.")
    ] = Duration.parse("1s")
    refresh_interval: Annotated[
        Duration,
        Meta(
            description="Publish without a change once this much event time and `refresh_events` "
            "have both passed."
        ),
    ] = Duration.parse("10s")
    refresh_events: Annotated[
        int, Meta(ge=1, description="The events that a refresh waits for.")
    ] = 1000
    events_per_cluster: Annotated[
        float,
        Meta(
            ge=0,
            description="Drift and refresh also wait for this many events for each cluster, which "
            "keeps the output small beside the input. Up to three new groups in a row do not wait.",
        ),
    ] = 50.0
    max_prompts: Annotated[
        float,
        Meta(
            gt=0,
            description="On a busy topic, how many keys a second are published because they fell "
            "silent, or checked for drift because they are slow.",
        ),
    ] = 32.0


class OutputSettings(Section, frozen=True):
    """What is written beside the summaries and the rejected records."""

    assignments: Annotated[
        bool,
        Meta(description="Write each event's id, cluster and distance as it is learned."),
    ] = False


class StreamSettings(Section, frozen=True):
    """All that decides which messages a stream of records gives."""

    input: InputSettings = InputSettings()
    rules: tuple[Rule, ...] = ()
    model: ModelSettings = ModelSettings()
    insight: InsightSettings = InsightSettings()
    order: OrderSettings = OrderSettings()
    trigger: TriggerSettings = TriggerSettings()
    output: OutputSettings = OutputSettings()

    def __post_init__(self) -> None:
        if self.output.assignments and self.input.id is None:
            raise ValueError("output.assignments names each event by its id, so give --id too")
        if self.input.features:
            self.insight.check_rules(self.input.features)
