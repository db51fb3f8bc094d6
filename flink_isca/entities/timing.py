"""The times at which a key's events count in its profiles.

The model's clock tells the time, so that stray times age nothing. Two things are added here. An
input that is not in order of time, such as a file sorted by customer, keeps its times. And the
events that confirm a jump of the clock get their own times afterwards.
"""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array, frozen
from flink_isca.entities.settings import SILENT_WINDOWS
from flink_isca.model.event_clock import EventClock
from flink_isca.model.kernels.clock import UNSET_BEFORE

LATE_WINDOWS = 2  # An event that is further behind is a stray.
_HARMLESS_WINDOWS = 1 / 30  # A few events confirm a jump of this length.
# An input is out of order while so many events, and such a share, were well behind the clock.
_LEAST_BEHIND, _SHARE_BEHIND = 16, 0.1
_LONGEST_WINDOW = 1e9  # seconds, in place of none


class Times(NamedTuple):
    """An entry for each event."""

    given: Array
    counted: Array
    clocks: Array  # the key's time after it
    ordered: Array  # whether the input was in order of time

    @classmethod
    def absent(cls, count: int) -> "Times":
        zeros = np.zeros(count)
        return cls(zeros, zeros, np.full(count, -math.inf), np.zeros(count, bool))

    def cut(self, rows: slice) -> "Times":
        return Times(*(column[rows] for column in self))


class Timing(msgspec.Struct, omit_defaults=True):
    clock: EventClock = msgspec.field(default_factory=EventClock)
    behind: int = 0  # events
    # As of the last `advance`:
    now: float = -math.inf
    since: float = math.inf  # the time from which the profiles have been kept

    def read(self, times: Array, events: int, window: float) -> Times:
        """For the events that follow so many others. Call `advance` with all that this gives."""
        window = min(float(window), _LONGEST_WINDOW)
        counted, clocks = self.clock.read(times, _HARMLESS_WINDOWS * window)
        is_set = (np.abs(times) >= UNSET_BEFORE) | (clocks < 2 * UNSET_BEFORE)
        lateness = clocks - times
        counted = np.where((lateness >= 0) & (lateness <= LATE_WINDOWS * window), times, counted)
        behind = self.behind + np.cumsum(is_set & (lateness > 2 * _HARMLESS_WINDOWS * window))
        self.behind, seen = int(behind[-1]), events + 1 + np.arange(len(times))
        ordered = behind < np.maximum(_LEAST_BEHIND, _SHARE_BEHIND * seen)
        if not ordered.all():
            _keep_latest(clocks, frozen(ordered), self.now)
            own = np.where(is_set & (times <= clocks + window), times, clocks)
            counted = np.where(ordered, counted, own)
        return Times(times, counted, clocks, ordered)

    def advance(self, times: Times, window: float) -> None:
        if (clocks := times.clocks)[-1] == -math.inf:
            return
        # After a jump that leaves no profile, they are kept anew.
        leaps = times.ordered & (np.diff(clocks, prepend=self.now) >= SILENT_WINDOWS * window)
        first = 0
        if leaps.any():
            first, self.since = int(np.flatnonzero(leaps)[-1]), math.inf
        starts = np.where(times.ordered, clocks, times.counted)[first:]
        self.now, self.since = float(clocks[-1]), min(self.since, float(starts.min()))


@jit
def _keep_latest(clocks: Array, ordered: Array, before: float) -> None:
    """While the input is out of order, its time is the latest that the clock has believed."""
    for row in range(len(clocks)):
        before = clocks[row] = clocks[row] if ordered[row] else max(clocks[row], before)
