"""Compile, or load, the kernels that only entities use."""

import msgspec
import numpy as np

from flink_isca.decode.json_columns import JsonColumns
from flink_isca.decode.origin import Origin
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.settings import load


def warm_up_entities() -> None:
    """Only a call tells numba which types to compile for. The times are out of order on purpose."""
    fields = {"features": "spend,page", "describe": "item", "categories": "page,item", "time": "at"}
    operator = KeyOperator(load(overrides={"input": fields, "entity.field": "user"}))
    days = np.random.default_rng(0).integers(30, size=400).tolist()
    events = (
        {"user": row % 80, "at": 1.7e9 + 86400 * day, "spend": row % 80, "page": "a", "item": "b"}
        for row, day in enumerate(days)
    )
    columns = JsonColumns.of(list(map(msgspec.json.encode, events)), operator.variants.fields)
    decoded = operator.variants.decode(columns, Origin(lambda _: {}, now=2e9))
    list(operator.on_events(decoded.events))
    list(operator.on_end())
