"""Compile, or load, every kernel that the stream logic uses."""

import numpy as np

from flink_isca import model
from flink_isca.decode.events import TIME, VALUES, WEIGHT, Events
from flink_isca.decode.json_columns import JsonColumns
from flink_isca.decode.settings import InputSettings
from flink_isca.insight.annotation import Scene
from flink_isca.insight.grouping import group
from flink_isca.model.settings import ModelSettings
from flink_isca.model.vocabulary import Vocabulary
from flink_isca.order.warm_up import warm_up_order
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.publish.settings import TriggerSettings
from flink_isca.settings import Settings


def warm_up() -> None:
    """Summarise a small stream, since only a call tells numba which types to compile for."""
    model.warm_up()
    warm_up_order()
    Vocabulary().place(np.zeros(1), {0.0: ""})
    rows = np.random.default_rng(0).normal(size=(400, 2))
    rows[::2, 0] = np.nan
    wide = model.Model(ModelSettings(max_clusters=300), "ab")  # more than are grouped directly
    wide.learn(rows)
    wide.summary()
    group(Scene(wide.published, "ab").clusters)
    settings = Settings(
        input=InputSettings(features=("a", "b"), key="key", time="at"),
        model=ModelSettings(max_clusters=12),
        trigger=TriggerSettings(events_per_cluster=25),
    )
    table, at = np.zeros((1500, 5)), np.arange(1500)
    table[:, WEIGHT] = 1
    table[:, TIME], table[:, VALUES] = at, np.random.default_rng(0).normal(size=(1500, 2))
    table[:, VALUES.start] += 9 * (at % 3)
    events, stream = Events(["key"], np.zeros(1500, np.int32), table, None), KeyOperator(settings)
    list(stream.on_events(Events.from_bytes(events.to_bytes())))
    JsonColumns.of([b"{}"], ["a"]).records([0])
    stream.summarizer("key").model.explain(np.zeros((1, 2)))  # only an alert calls for it
