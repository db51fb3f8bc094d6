"""The `[order]` settings."""

from typing import Annotated

from msgspec import Meta

from flink_isca.declare import Duration, Section


class OrderSettings(Section, frozen=True):
    """How long a topic's events wait so that they are learned in one fixed order."""

    delay: Annotated[
        Duration,
        Meta(description="How far record times may run backwards in a partition and still count."),
    ] = Duration.parse("500ms")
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
    ] = Duration.parse("100d")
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
