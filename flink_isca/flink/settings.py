"""The `[job]` settings."""

from typing import Annotated

from msgspec import Meta

from flink_isca.declare import Duration, Section

MAX_PARALLELISM = 720  # fixed for the life of a savepoint; it divides evenly in many ways


class JobSettings(Section, frozen=True):
    """How the Flink job runs."""

    parallelism: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_PARALLELISM)] | None,
        Meta(
            description="Subtasks for each stage. Unset: the cluster's default. An embedded job "
            "then has one to read, and one for each core, up to four, to learn."
        ),
    ] = None
    checkpoint_interval: Annotated[
        Duration,
        Meta(description="How often state is saved. Output becomes visible at each checkpoint."),
    ] = Duration.parse("1s")

    def __post_init__(self) -> None:
        if not 0.1 <= self.checkpoint_interval <= 3600:
            raise ValueError("checkpoint_interval must lie between 100ms and 1h")
