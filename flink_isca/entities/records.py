"""The records of the entities output: each entity's current segment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np

from flink_isca.errors import InputError
from flink_isca.limits import EARLIEST_TIME, LATEST_TIME

if TYPE_CHECKING:
    import polars as pl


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
    scores: np.ndarray  # NaN is none
    times: np.ndarray  # epoch seconds, or minus infinity
    labels: Mapping[int, str]

    @classmethod
    def forgetting(cls, key: str, ids: np.ndarray, time: float = -np.inf) -> Self:
        segments, scores, times = (np.full(len(ids), value) for value in (-1, np.nan, time))
        return cls(key, ids, segments, scores, times, {})

    def to_json(self) -> str:
        """A line for each entity."""
        return self._parts()["line"].str.join("\n").item()

    def to_records(self) -> tuple[list[str | None], list[str | None]]:
        """Kafka's keys and values. An entity with no segment has a tombstone."""
        keys, lines = self._parts()
        return keys.to_list(), lines.scatter(np.flatnonzero(self.segments < 0), None).to_list()

    def _parts(self) -> "pl.DataFrame":
        import polars as pl  # a consumer has no need of it

        def spelled(values: np.ndarray, spell: Callable[[Any], str]) -> pl.Series:
            """There are few different values, so each is written once."""
            distinct, places = np.unique(values, return_inverse=True)
            return pl.Series([spell(value) for value in distinct.tolist()], dtype=pl.String)[places]

        ids = pl.Series(self.ids.tolist()).cast(pl.String)  # They have no control characters.
        escaped = ids.str.replace_many(["\\", '"'], ["\\\\", '\\"'])
        start = pl.concat_str(pl.lit('{"entity":"'), escaped, pl.lit(f'","key":{_json(self.key)}'))
        line = pl.concat_str(
            start,
            spelled(self.segments, self._segment),
            spelled(self.scores, lambda score: f',"score":{_json(score)}'),
            spelled(self.times, lambda time: f',"time":{_json(moment_of(time))}}}'),
        )
        return pl.select(key=start + "}", line=line)

    def _segment(self, segment: int) -> str:
        number, label = (segment, self.labels[segment]) if segment >= 0 else (None, None)
        return f',"segment":{_json(number)},"label":{_json(label)}'


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def moment_of(seconds: float) -> datetime | None:
    if seconds == -np.inf:
        return None
    return datetime.fromtimestamp(min(max(seconds, EARLIEST_TIME), LATEST_TIME), UTC)
