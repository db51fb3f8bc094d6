"""A key's event time."""

import math

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array


class EventClock(msgspec.Struct, omit_defaults=True):
    now: float = -math.inf
    strays: int = 0

    def read(self, times: Array) -> tuple[Array, Array]:
        clocks = np.maximum(np.maximum.accumulate(times), self.now)
        self.now = float(clocks[-1])
        return times, clocks
