"""The `[trigger]` and `[output]` settings."""

from typing import Annotated

from msgspec import Meta

from flink_isca.declare import Duration, Section


class TriggerSettings(Section, frozen=True):
    """When a key's summary is published."""

    moved_share: Annotated[
        float,
        Meta(gt=0, le=1, description="Publish when this share of the weight has moved."),
    ] = 0.05
    min_interval: Annotated[
        Duration, Meta(description="The least event time between two messages, but for an alert.")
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
    history_interval: Annotated[
        Duration,
        Meta(
            description="Publish once this much event time and 48 events have both passed, "
            "whatever the other settings say. It gives a slow key a history. The gap grows to a "
            "24th of the key's events, but to no more than 42 times this."
        ),
    ] = Duration.parse("4h")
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
