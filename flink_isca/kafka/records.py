"""kafka-python's records as columns."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from flink_isca.decode.columns import Columns
from flink_isca.decode.origin import Origin
from flink_isca.decode.records import RecordReader
from flink_isca.decode.settings import InputSettings
from flink_isca.kafka.reader import TopicReader

_SAMPLE = 1000


def columns_of(
    reader: TopicReader, batch: Sequence[Any], fields: Sequence[str], records: RecordReader
) -> tuple[Columns, Origin]:
    places = [(record.timestamp, record.partition, record.offset) for record in batch]
    times, partitions, offsets = np.array(places, np.int64).reshape(-1, 3).T
    keys = [record.key for record in batch]
    origin = Origin.in_topic(reader.topic.name, time.time(), times, partitions, offsets, keys)
    return records.read([record.value for record in batch], origin, fields)


def sample_of(
    reader: TopicReader, settings: InputSettings, fields: Sequence[str] | None = None
) -> tuple[Columns, Origin]:
    """The first records, with these fields or else all that they have."""
    records = RecordReader(settings)
    batch = reader.first(reader.starts(), reader.ends(), _SAMPLE)
    fields = fields or records.field_names([record.value for record in batch])
    return columns_of(reader, batch, fields, records)
