"""All that the stream logic emits, and the output that each kind goes to."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, Self, get_args

import msgspec
import numpy as np

from flink_isca.alerts import AlertRecord
from flink_isca.decode.rejected import KEPT_BYTES, Rejected
from flink_isca.decode.settings import MAX_KEY_BYTES
from flink_isca.entities.records import EntityUpdates
from flink_isca.errors import InputError
from flink_isca.model.summary import Part, Summary, read_summary
from flink_isca.settings import Settings

Output = Literal["summaries", "rejected", "assignments", "shadow", "alerts", "entities"]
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
    """The cluster and segment that each event joined as it was learned. Below zero is none."""

    key: str
    ids: np.ndarray
    clusters: np.ndarray
    distances: np.ndarray
    segments: np.ndarray
    times: np.ndarray | None  # epoch seconds
    scores: np.ndarray | None = None  # NaN is none

    def to_json(self) -> str:
        """One line for each event."""
        import polars as pl  # a consumer has no need of it

        joined, microseconds = pl.col("cluster") >= 0, (pl.col("time") * 1e6).round()
        columns = {"id": self.ids, "cluster": self.clusters, "distance": self.distances}
        times, scores = (
            pl.lit(None, pl.Float64) if own is None else pl.Series(values=own)
            for own in (self.times, self.scores)
        )
        rows = pl.DataFrame(columns | {"segment": self.segments})
        rows = rows.with_columns(time=times, score=scores)
        rows = rows.select(
            key=pl.lit(self.key),
            id=pl.col("id").cast(pl.String),
            cluster=pl.when(joined).then("cluster"),
            distance=pl.when(joined).then(pl.col("distance").cast(pl.Float32)),
            segment=pl.when(pl.col("segment") >= 0).then("segment"),
            score=pl.col("score").fill_nan(None).round(2),
            time=microseconds.cast(pl.Int64).cast(pl.Datetime("us")).dt.to_string("%FT%T%.fZ"),
        )
        return rows.write_ndjson().rstrip()


Message = Summary | Tombstone | Rejected | Assignments | AlertRecord | EntityUpdates
_OUTPUTS: dict[type, Output] = {
    Rejected: "rejected",
    Assignments: "assignments",
    AlertRecord: "alerts",
    EntityUpdates: "entities",
}


def read_update(line: bytes, part: type[Part]) -> Part | Tombstone:
    """The one reader of a line of the summaries output. `part` says how much of it to decode."""
    return Tombstone.from_json(line) or read_summary(line, part)


def read_alert(line: bytes) -> AlertRecord:
    try:
        return AlertRecord.from_json(line)
    except (msgspec.DecodeError, UnicodeError) as error:
        start = line[:60].decode(errors="replace")
        raise InputError(f"Expected a record of an alert, got {start!r}: {error}") from None


def output_of(message: Message) -> Output:
    return _OUTPUTS.get(type(message), "summaries")


def outputs_of(settings: Settings) -> list[Output]:
    outputs: list[Output] = ["summaries", "rejected", "alerts"]
    if settings.output.assignments:
        outputs.append("assignments")
    if settings.entity.field:
        outputs.append("entities")
    return outputs


def replacing(
    entities: Iterable[tuple[str, str]], write: Callable[[Message], object]
) -> Callable[[Message], None]:
    """A `write` for an output that has these (key, entity) from an earlier run.

    They point at that run's segments, so a key's first summary forgets them.
    """
    earlier: dict[str, list[bytes]] = {}
    for key, entity in entities:
        earlier.setdefault(key, []).append(entity.encode())

    def write_anew(message: Message) -> None:
        if isinstance(message, Summary) and (ids := earlier.pop(message.key, None)):
            write(EntityUpdates.forgetting(message.key, np.array(ids)))
        write(message)

    return write_anew


def largest_message(output: Output, settings: Settings) -> int:
    """An upper bound on the bytes of one Kafka record."""
    if output in ("summaries", "shadow"):
        # A consumer has no need of these.
        from flink_isca.entities.profiles import Profiler
        from flink_isca.publish.message_size import largest_summary

        if settings.entity.field:
            profile = Profiler(settings, {}, 0, 0).fields
            return _FRAME + largest_summary(settings, profile, ids=True)
        return _FRAME + largest_summary(settings, settings.input.clustered, bool(settings.input.id))
    return _FRAME + (8 * KEPT_BYTES if output == "rejected" else 0)
