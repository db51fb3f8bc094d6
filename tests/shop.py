"""Generated customers, and the per-key logic fed with their events through stored bytes."""

import numpy as np
import polars as pl
from rig import InDict

from flink_isca.decode.columns import FrameColumns
from flink_isca.decode.origin import Origin
from flink_isca.entities.records import EntityRecord, EntityUpdates
from flink_isca.model.summary import Summary
from flink_isca.order.delivery import Timer
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.settings import load

DAY, START = 86400.0, 1_700_000_000.0
ROLES = {"entity.field": "user", "input.time": "at", "input.features": "bought,dwell"}


def clicks(chances, each=60, days=30, first_day=0, prefix="u", seed=0):
    """User i buys with `chances[i]` at a click. Nothing else sets users apart."""
    random = np.random.default_rng(seed)
    users = random.integers(len(chances), size=int(each * len(chances)))
    return pl.DataFrame(
        {
            "user": [f"{prefix}{user}" for user in users],
            "at": START + DAY * (first_day + np.sort(random.uniform(0, days, len(users)))),
            "bought": (random.random(len(users)) < np.array(chances)[users]).astype(float),
            "dwell": random.exponential(30, len(users)),
            "page": random.choice(["home", "search", "item"], len(users)),
        }
    )


class Shop:
    def __init__(self, overrides=None, shadow=None):
        self.states = InDict({})
        self.summaries, self.shadowed, self.records = [], [], []
        self.restart(overrides, shadow)

    def restart(self, overrides=None, shadow=None):
        given = ROLES | (overrides or {})
        candidate = None if shadow is None else load(overrides=given | shadow)
        self.operator = KeyOperator(load(overrides=given), candidate)
        self.operator.states = self.states

    def give(self, frame, batch=10**9):
        variants = self.operator.variants
        for part in frame.iter_slices(batch):
            columns = FrameColumns(part, variants.fields)
            decoded = variants.decode(columns, Origin(lambda _: {}, now=4e9))
            assert not decoded.rejected
            self._take(self.operator.on_events(decoded.events))
        return self

    def timer(self, occasion, record_time=0):
        self._take(self.operator.deliver("all", Timer(occasion, record_time)))
        return self

    def end(self):
        return self.timer("end")

    def profiles(self):
        """Each user's features by name, at the end of the input."""
        features = self.end().summaries[-1].features
        return {
            name.decode(): dict(zip(features, row, strict=True))
            for block in self.operator.placed("all")
            for name, row in zip(block.ids, block.rows, strict=True)
        }

    @property
    def current(self):
        """What a compacted topic would hold."""
        newest = {record.entity: record for record in self.records}
        return {name: record for name, record in newest.items() if record.segment is not None}

    @property
    def pages(self):
        return self.states.pages("all", 0)

    def _take(self, messages):
        for output, message in messages:
            if isinstance(message, EntityUpdates):
                self.records += map(EntityRecord.from_json, message.to_json().split("\n"))
            elif isinstance(message, Summary):
                (self.shadowed if output == "shadow" else self.summaries).append(message)
