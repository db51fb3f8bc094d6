"""What goes into the decoder beside the columns, and what comes out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from flink_isca.decode.events import Events
from flink_isca.decode.rejected import Position, Rejected


@dataclass(frozen=True)
class Origin:
    """What the transport knows about a batch of records."""

    locate: Callable[[int], Position]
    now: float  # when the batch was read, or its file last written, in epoch seconds
    record_times: np.ndarray | None = None  # int64 ms; a file has none
    partitions: np.ndarray | None = None
    offsets: np.ndarray | None = None
    keys: Sequence[bytes | None] | None = None

    @classmethod
    def in_topic(
        cls,
        topic: str,
        now: float,
        record_times: np.ndarray,
        partitions: np.ndarray,
        offsets: np.ndarray,
        keys: Sequence[bytes | None] | None,
    ) -> Self:
        def locate(row: int) -> Position:
            return {"topic": topic, "partition": partitions.item(row), "offset": offsets.item(row)}

        return cls(locate, now, record_times, partitions, offsets, keys)


class Decoded(NamedTuple):
    events: Events
    rejected: list[Rejected]
    rows: np.ndarray  # the record that each event came from
