"""All that the stream logic emits, and the output that each kind goes to."""

from dataclasses import dataclass
from typing import Literal, Self, get_args

import msgspec
import numpy as np

from flink_isca.decode.rejected import KEPT_BYTES, Rejected
from flink_isca.decode.settings import MAX_KEY_BYTES
from flink_isca.model import summary
from flink_isca.model.summary import Summary
from flink_isca.settings import Settings

Output = Literal["summaries", "rejected", "assignments", "shadow"]
OUTPUTS: tuple[Output, ...] = get_args(Output)

_FRAME = 8 * MAX_KEY_BYTES + 4096  # the key, escaped and again as Kafka's, and Kafka's headers


@dataclass(frozen=True)
class Tombstone:
    """The key has been forgotten."""

    key: str

    def to_json(self) -> str:
        """For a folder. A topic gets a record with this key and no value."""
        return msgspec.json.encode({"forgotten": self.key}).decode()

    @classmethod
    def from_json(cls, line: bytes) -> Self | None:
        """None if the line is some other message."""
        is_one = line.startswith(b'{"forgotten":')
        return cls(msgspec.json.decode(line)["forgotten"]) if is_one else None


@dataclass(frozen=True)
class Assignments:
    """The cluster that each event joined as it was learned. Below zero is none."""

    key: str
    ids: np.ndarray
    clusters: np.ndarray
    distances: np.ndarray

    def to_json(self) -> str:
        """One line for each event."""
        import polars as pl  # a consumer has no need of it

        joined = pl.col("cluster") >= 0
        columns = {"id": self.ids, "cluster": self.clusters, "distance": self.distances}
        rows = pl.DataFrame(columns).select(
            key=pl.lit(self.key),
            id=pl.col("id").cast(pl.String),
            cluster=pl.when(joined).then("cluster"),
            distance=pl.when(joined).then(pl.col("distance").cast(pl.Float32)),
        )
        return rows.write_ndjson().rstrip()


Message = Summary | Tombstone | Rejected | Assignments


def output_of(message: Message) -> Output:
    if isinstance(message, Rejected):
        return "rejected"
    return "assignments" if isinstance(message, Assignments) else "summaries"


def outputs_of(settings: Settings) -> list[Output]:
    always: list[Output] = ["summaries", "rejected"]
    return [*always, "assignments"] if settings.output.assignments else always


def largest_message(output: Output, settings: Settings) -> int:
    """An upper bound on the bytes of one Kafka record."""
    if output in ("summaries", "shadow"):
        with_ids = settings.input.id is not None
        return _FRAME + summary.largest_message(settings.model, settings.input.features, with_ids)
    return _FRAME + (8 * KEPT_BYTES if output == "rejected" else 0)
