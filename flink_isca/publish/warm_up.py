"""Compile, or load, every kernel that the stream logic uses."""

import msgspec
import numpy as np

from flink_isca import model
from flink_isca.decode.decoder import Decoder
from flink_isca.decode.events import Events
from flink_isca.decode.json_columns import JsonColumns
from flink_isca.decode.origin import Origin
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
    values = np.random.default_rng(0).normal(size=(1500, 2)).tolist()
    records = [
        msgspec.json.encode({"key": "key", "at": at, "a": a + 9 * (at % 3), "b": b})
        for at, (a, b) in enumerate(values)
    ]
    decoder, stream = Decoder(settings.input), KeyOperator(settings)
    decoded = decoder.decode(JsonColumns.of(records, decoder.fields), Origin(lambda _: {}, now=0))
    list(stream.on_events(Events.from_bytes(decoded.events.to_bytes())))
    stream.summarizer("key").model.explain(np.zeros(2))  # only an alert calls for it
