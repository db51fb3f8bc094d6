"""The job's three stages without Flink, driven by a clock that the test holds."""

import json

import numpy as np

from flink_isca.decode.json_columns import JsonColumns
from flink_isca.decode.origin import Origin
from flink_isca.model.summary import Summary
from flink_isca.order.batches import pack, unpack
from flink_isca.order.clock import Clock, Commits
from flink_isca.order.delivery import InputAlert, steps_of
from flink_isca.order.sequencer import Sequencer, Upstream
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
        self.stored, self.states = ({}, {}), {}  # what the lane and the watch lane store; the keys
        self.messages = {output: [] for output in OUTPUTS}
        self.restart(overrides, shadow)

    def restart(self, overrides=None, shadow=None, after=0, **commits):
        """Begin again from the stored bytes alone."""
        self.now += after
        self.settings = load(overrides=ROLES | (overrides or {}))
        candidate = None if shadow is None else load(overrides=ROLES | (overrides or {}) | shadow)
        self.operator = KeyOperator(self.settings, candidate)
        self.operator.states = InDict(self.states)
        upstream = Upstream("events", True, Commits(900, **commits))
        self.lanes = [
            Sequencer(self.settings, upstream, number, stored.get, list(stored), self.now)
            for number, stored in enumerate(self.stored)
        ]

    def give(self, events, record_times, partition=0):
        variants, rows = self.operator.variants, np.arange(len(events))
        columns = JsonColumns.of([json.dumps(event).encode() for event in events], variants.fields)
        times = EPOCH + np.broadcast_to(record_times, len(events))
        origin = Origin.in_topic("events", 4e9, times, rows * 0 + partition, rows, None)
        batches = map(unpack, pack(variants.decode(columns, origin), origin, 1, 0))
        for lane, batch in zip(self.lanes, batches, strict=False):
            lane.on_batch(batch, self.now)
        self._deliver([])

    def tick(self, watermark=None, silence=0, seconds=1, full=False):
        self.now += seconds
        self.watermark = self.watermark if watermark is None else EPOCH + watermark
        clock = Clock(self.now, self.watermark, silence, full=full)
        self._deliver([due for lane in self.lanes for due in lane.on_time(clock, None)])

    def end(self):
        self._deliver([due for lane in self.lanes for due in lane.on_end(self.now, None)])

    @property
    def held(self):
        return [number for stored in self.stored for number in stored if number > 0]

    @property
    def summaries(self):
        return [message for message in self.messages["summaries"] if isinstance(message, Summary)]

    def latest(self, output="summaries"):
        return {message.key: message for message in self.messages[output]}

    def _deliver(self, deliveries):
        for key, contents in deliveries:
            if isinstance(contents, InputAlert):
                self.messages["alerts"].append(contents.alert)
                continue
            assert getattr(contents, "is_new", False) <= (key not in self.states)
            for given in steps_of(contents):
                for output, message in self.operator.deliver(key, given):
                    self.messages[output].append(message)
        for lane, stored in zip(self.lanes, self.stored, strict=True):
            store(lane.take_changes(self.now), stored)


def store(changes, stored):
    for number, data in changes.items():
        stored[number] = data
        if data is None:
            del stored[number]
