"""What one key knows of record time: which records are late, and when it has been silent."""

import itertools
import math
from typing import Literal

import msgspec
import numpy as np

from flink_isca.decode.events import last_position_at, record_time_at
from flink_isca.settings import Settings

Silence = Literal["expired", "forgotten"]


class KeyClock(msgspec.Struct, omit_defaults=True):
    late: int = 0
    position: int = -1  # a record that sorts before this is late
    heard: int | None = None  # the newest record time, in ms

    def runs(self, positions: np.ndarray, settings: Settings) -> list[slice]:
        """These sorted positions, cut at each silence that is long enough to matter."""
        limit = 1000 * min(settings.model.expiring_silence, settings.order.forget_after)
        cuts = []
        if record_time_at(int(positions[-1])) - record_time_at(int(positions[0])) >= limit:
            cuts = (np.flatnonzero(np.diff(record_time_at(positions)) >= limit) + 1).tolist()
        return list(itertools.starmap(slice, itertools.pairwise([0, *cuts, len(positions)])))

    def note(self, positions: np.ndarray) -> None:
        """The key is given a run of records."""
        self.late += int(positions.searchsorted(self.position))
        self.position = max(self.position, int(positions[-1]))
        self.heard = max(self.heard or 0, record_time_at(int(positions[-1])))

    def silence_until(self, record_time: int, settings: Settings) -> Silence | None:
        """A timer and the key's next record both ask this, so they do the same."""
        if self.heard is None:
            return None
        seconds = (record_time - self.heard) / 1000
        if seconds >= settings.order.forget_after:
            return "forgotten"
        return "expired" if seconds >= settings.model.expiring_silence else None

    def confirm_expiry(self, settings: Settings) -> None:
        """A record from inside the silence would have saved the clusters, so it is now late."""
        age = math.ceil(settings.model.expiring_silence * 1000)
        self.position = last_position_at((self.heard or 0) + age - 1)
