"""The job's three stages without Flink, driven by a clock that the test holds."""

import json

import numpy as np

from flink_isca.decode.events import Events
from flink_isca.decode.json_columns import JsonColumns
from flink_isca.decode.origin import Origin
from flink_isca.model.summary import Summary
from flink_isca.order.batches import pack, unpack
from flink_isca.order.clock import Clock, Commits
from flink_isca.order.delivery import Timer
from flink_isca.order.key_timers import KeyTimers
from flink_isca.order.lane import Lane
from flink_isca.publish.key_operator import InBytes, KeyOperator
from flink_isca.publish.messages import OUTPUTS
from flink_isca.settings import load

EPOCH = 1_700_000_000_000  # record times in tests count from here, in ms
ROLES = {"input.key": "key", "input.time": "at", "input.features": "a,b,c", "order.lanes": 1}


class InDict(InBytes):
    def __init__(self, states):
        self.states = states

    def read(self, key):
        return self.states.pop(key, None)

    def write(self, key, data):
        if data:
            self.states[key] = data


class Rig:
    def __init__(self, overrides=None, shadow=None):
        self.now, self.watermark = 1000.0, 0
        self.held, self.key_timers, self.states = {}, None, {}
        self.messages = {output: [] for output in OUTPUTS}
        self.restart(overrides, shadow)

    def restart(self, overrides=None, shadow=None, after=0, **commits):
        """Begin again from the stored bytes alone."""
        self.now += after
        self.settings = load(overrides=ROLES | (overrides or {}))
        candidate = None if shadow is None else load(overrides=ROLES | (overrides or {}) | shadow)
        self.operator = KeyOperator(self.settings, candidate)
        self.operator.states = InDict(self.states)
        key_timers = KeyTimers(self.settings, "events", Commits(900, **commits))
        if self.key_timers:
            key_timers.restore(self.key_timers, self.now)
        self.lane = Lane(self.settings, 0, key_timers, self._fetch, self.held, self.now)

    def give(self, events, record_times, partition=0):
        variants, rows = self.operator.variants, np.arange(len(events))
        columns = JsonColumns.of([json.dumps(event).encode() for event in events], variants.fields)
        times = EPOCH + np.broadcast_to(record_times, len(events))
        origin = Origin.in_topic("events", 4e9, times, rows * 0 + partition, rows, None)
        (batch, *_) = map(unpack, pack(variants.decode(columns, origin), origin, 1, 0))
        self.lane.on_events(batch.events)
        self._deliver([])

    def tick(self, watermark=None, silence=0, seconds=1):
        self.now += seconds
        self.watermark = self.watermark if watermark is None else EPOCH + watermark
        self._deliver(self.lane.on_time(Clock(self.now, self.watermark, silence)))

    def end(self):
        self._deliver(self.lane.on_end(self.now))

    @property
    def summaries(self):
        return [message for message in self.messages["summaries"] if isinstance(message, Summary)]

    def latest(self, output="summaries"):
        return {message.key: message for message in self.messages[output]}

    def _fetch(self, number):
        return self.held[number]

    def _deliver(self, deliveries):
        for key, contents in deliveries:
            given = contents if isinstance(contents, Timer) else Events.from_bytes(contents.data)
            for output, message in self.operator.deliver(key, given):
                self.messages[output].append(message)
        self.held = {n: data for n, data in (self.held | self.lane.take_changes()).items() if data}
        if self.lane.key_timers.changed:
            self.key_timers = self.lane.key_timers.to_bytes(self.now)
