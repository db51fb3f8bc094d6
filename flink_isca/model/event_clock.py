"""A model's clock alone, for those who must tell a key's time before they learn its events."""

import functools

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array, frozen
from flink_isca.declare import Duration
from flink_isca.model import codec
from flink_isca.model.kernels.holding import read_times
from flink_isca.model.settings import ModelSettings
from flink_isca.model.spec import Spec, spec_for


class EventClock(msgspec.Struct, omit_defaults=True):
    now: float = -np.inf
    stray_times: int = 0
    state: bytes = b""

    def read(self, times: Array, memory: float) -> tuple[Array, Array]:
        """For each event, the time at which it counts and the clock after it.

        Nothing is held back: the events that confirm a jump count as of the clock before it.
        `memory` is the seconds over which the caller forgets. A longer jump needs more events.
        """
        spec = _spec(memory)
        state = codec.resized(spec, codec.decode(self.state)[1], 1) if self.state else spec.new()
        counted, clocks, done = np.empty(len(times)), np.empty(len(times)), 0
        while (done := read_times(state.memory, done, frozen(times), counted, clocks)) < len(times):
            state = codec.resized(spec, state, state.capacity)
        self.now = state.clock if state.timed else -np.inf
        self.stray_times, self.state = state.stray_times, codec.encode(spec, state, b"")
        return counted, clocks


@functools.cache
def _spec(memory: float) -> Spec:
    settings = ModelSettings(half_life=Duration(memory), max_cluster_age=Duration(2 * memory))
    return spec_for(settings, ["time"])
