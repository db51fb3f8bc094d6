"""kafka-python's records as cells."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from flink_isca.kafka.reader import TopicReader
from flink_isca.stream.batch import Origin
from flink_isca.stream.cells import Cells
from flink_isca.stream.inference import field_names
from flink_isca.stream.json_cells import JsonCells

_SAMPLE = 1000


def cells_of(
    reader: TopicReader, records: Sequence[Any], fields: Sequence[str]
) -> tuple[Cells, Origin]:
    cells = JsonCells.of([record.value for record in records], fields)
    places = [(record.timestamp, record.partition, record.offset) for record in records]
    times, partitions, offsets = np.array(places, np.int64).reshape(-1, 3).T
    keys = [record.key for record in records]
    return cells, Origin.in_topic(reader.topic.name, time.time(), times, partitions, offsets, keys)


def sample_of(reader: TopicReader, fields: Sequence[str] | None = None) -> tuple[Cells, Origin]:
    """The first records, with these fields or else all that they have."""
    records = reader.first(reader.starts(), reader.ends(), _SAMPLE)
    return cells_of(reader, records, fields or field_names(r.value or b"" for r in records))
