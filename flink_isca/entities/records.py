"""The records of the entities output: each entity's current segment."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import msgspec
import numpy as np

from flink_isca.errors import InputError
from flink_isca.limits import EARLIEST_TIME, LATEST_TIME


class EntityRecord(msgspec.Struct, gc=False):
    """`time` is when the segment or its label last changed. No segment means: forgotten."""

    entity: str
    key: str
    segment: int | None = None
    label: str | None = None
    score: float | None = None
    time: datetime | None = None

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, line: bytes) -> Self:
        try:
            return msgspec.json.decode(line, type=cls)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise InputError(f"Expected an entity's record, got {line[:60]!r}: {error}") from None


@dataclass(frozen=True)
class EntityUpdates:
    """Some entities' new records. Below zero is no segment."""

    key: str
    ids: np.ndarray
    segments: np.ndarray
    times: np.ndarray  # epoch seconds, or minus infinity
    labels: Mapping[int, str]

    @classmethod
    def forgetting(cls, key: str, ids: np.ndarray, time: float = -np.inf) -> Self:
        return cls(key, ids, np.full(len(ids), -1), np.full(len(ids), time), {})

    def to_json(self) -> str:
        """A line for each entity. The job's sink cuts Kafka's key from what precedes `segment`."""
        import polars as pl  # a consumer has no need of it

        # There are few kinds of ending, so each is written once.
        segments, of_segment = np.unique(self.segments, return_inverse=True)
        times, of_time = np.unique(self.times, return_inverse=True)
        kinds, of_kind = np.unique(of_segment * len(times) + of_time, return_inverse=True)
        endings = [
            self._ending(int(segments[kind // len(times)]), times[kind % len(times)])
            for kind in kinds.tolist()
        ]
        ids = pl.Series(self.ids.tolist()).cast(pl.String)  # They have no control characters.
        escaped = ids.str.replace_many(["\\", '"'], ["\\\\", '\\"'])
        return ('{"entity":"' + escaped + pl.Series(endings).gather(of_kind)).str.join("\n").item()

    def _ending(self, segment: int, time: float) -> str:
        record = EntityRecord("", self.key, time=moment_of(time))
        if segment >= 0:
            record.segment, record.label = segment, self.labels[segment]
        return record.to_json().removeprefix('{"entity":"')


def moment_of(seconds: float) -> datetime | None:
    if seconds == -np.inf:
        return None
    return datetime.fromtimestamp(min(max(seconds, EARLIEST_TIME), LATEST_TIME), UTC)
