"""Each number's usual range, and the episodes in which one leaves it.

Events form readings. A slow key's reading is one event, and a busy key's is the mean of some.
Four signals of each number keep a band: its values, the moving average of its readings, and how far
the readings are outside what is usual at this hour of the day, and of the week. The bands learn in
blocks and one block late, so that a fault cannot widen them as it grows.

It needs nothing of the model, so it runs ahead of the learning and stops that at an episode's edge.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.insight import episodes, rhythm
from flink_isca.insight.bands import (
    new_bands,
)
from flink_isca.insight.episodes import DORMANT, HEAD, NUMBER
from flink_isca.insight.rhythm import (
    CLOCK,
    HOUR,
    Week,
)

MOST_NUMBERS, MOST_WITH_RHYTHM = 64, 16
_NO_TIMES = np.empty(0)


class Departure(NamedTuple):
    """How an episode began."""

    column: int
    signal: int
    value: float
    low: float
    high: float
    events: int  # of which `value` is the mean
    began: float
    is_gauge: bool
    is_by_hour: bool


class Ranges(msgspec.Struct, omit_defaults=True):
    head: bytearray  # a `HEAD`
    clock: bytearray  # a `CLOCK`
    numbers: bytearray  # of `NUMBER`
    bands: bytearray  # of `BAND`, by number, signal and side
    week: Week = msgspec.field(default_factory=Week)

    @classmethod
    def of(cls, columns: Sequence[int]) -> Self:
        """For these columns of the events."""
        blank = np.zeros(1, NUMBER)
        blank["least"] = blank["ceiling"] = np.inf
        blank["most"] = blank["floor"] = blank["hourly"] = -np.inf
        blank["average"] = np.nan
        numbers = blank.repeat(len(columns := columns[:MOST_NUMBERS]))
        numbers["column"] = columns
        bands = new_bands(len(columns))
        return cls(bytearray(HEAD.itemsize), rhythm.new_clock(), bytearray(numbers), bands)

    def start_week(self) -> None:
        self.week = Week.unknown(min(len(self.numbers) // NUMBER.itemsize, MOST_WITH_RHYTHM), 2)
        self._head["hour_ends"] = 0

    def scan(
        self,
        values: Array,
        times: Array | None,
        start: int,
        stop: int,
        zone: str | None,
        sensitivity: float,
    ) -> tuple[int, int]:
        """Take in these rows, up to the first with news. Returns the row after it, and the news."""
        state = self.head, self.clock, self.numbers, self.bands, self.week.slots, self.week.cells
        given = values, _NO_TIMES if times is None else times, start, stop
        return episodes.scan(
            *state, *given, rhythm.offsets_of(zone), rhythm.reach_in(zone), sensitivity
        )

    @property
    def departure(self) -> Departure:
        head = self._head
        column = np.frombuffer(self.numbers, NUMBER)["column"][head["number"]].item()
        figures = {name: head[name].item() for name in ("signal", "value", "low", "high", "began")}
        flags = {"is_gauge": self.is_gauge, "is_by_hour": head["is_by_hour"] > 0}
        return Departure(column=column, events=head["span"].item(), **figures | flags)

    @property
    def could_fill_week(self) -> bool:
        """Whether the key has lived for an hour, with an event in most hours."""
        age = np.frombuffer(self.clock, CLOCK)["age"][0]
        return bool(HOUR <= age <= 2 * HOUR * self._head["events"])

    @property
    def is_gauge(self) -> bool:
        """Whether the events are slow and evenly spaced, as a sensor's readings are."""
        return bool(self._head["regularity"] > 0.5)

    @property
    def is_active(self) -> bool:
        """Whether a limit has been crossed in the last few readings."""
        head = self._head
        return bool(head["is_open"] and head["readings"] - head["hit_at"] < DORMANT)

    @property
    def has_stayed(self) -> bool:
        """Whether the episode ended because its band had grown, and not by a return."""
        head = self._head
        return bool(head["stayed_at"] > (head["hit_at"] + head["readings"]) / 2)

    @property
    def _head(self) -> Any:
        return np.frombuffer(self.head, HEAD)[0]
