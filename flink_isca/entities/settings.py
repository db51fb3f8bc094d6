"""The `[entity]` settings."""

from typing import Annotated

from msgspec import Meta

from flink_isca.declare import Duration, Section

SILENT_WINDOWS = 3  # after which an entity is forgotten


class EntitySettings(Section, frozen=True):
    """Cluster the customers, devices or accounts, in place of their single events."""

    field: Annotated[
        Annotated[str, Meta(min_length=1)] | None,
        Meta(
            description="The field that names an event's customer, device or account. With it, "
            "these entities are clustered, by a profile of each one's events.",
        ),
    ] = None
    window: Annotated[
        Duration,
        Meta(
            description="A profile covers about this much event time. An entity is forgotten "
            "after three windows without an event."
        ),
    ] = Duration.parse("30d")
    visit_gap: Annotated[
        Duration,
        Meta(description="An entity's event after a pause of this length begins a new visit."),
    ] = Duration.parse("30m")

    def __post_init__(self) -> None:
        if self.window < 1:
            raise ValueError(f'Expected `window` of at least 1s, or "off", got {self.window}')

    @property
    def decay_rate(self) -> float:
        """Events then have the same mean age as those of the last window, and weigh 86% in it."""
        return 2 / self.window
