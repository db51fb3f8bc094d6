"""kafka-python's records as cells."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from flink_isca.decode.columns import Columns
from flink_isca.decode.inference import field_names
from flink_isca.decode.json_columns import JsonColumns
from flink_isca.decode.origin import Origin
from flink_isca.kafka.reader import TopicReader

_SAMPLE = 1000


def cells_of(
    reader: TopicReader, records: Sequence[Any], fields: Sequence[str]
) -> tuple[Columns, Origin]:
    cells = JsonColumns.of([record.value for record in records], fields)
    places = [(record.timestamp, record.partition, record.offset) for record in records]
    times, partitions, offsets = np.array(places, np.int64).reshape(-1, 3).T
    keys = [record.key for record in records]
    return cells, Origin.in_topic(reader.topic.name, time.time(), times, partitions, offsets, keys)


def sample_of(reader: TopicReader, fields: Sequence[str] | None = None) -> tuple[Columns, Origin]:
    """The first records, with these fields or else all that they have."""
    records = reader.first(reader.starts(), reader.ends(), _SAMPLE)
    return cells_of(reader, records, fields or field_names(r.value or b"" for r in records))
