"""The rows that leave the job: a key, one line of JSON, and where it goes."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from flink_isca.entities.records import EntityUpdates
from flink_isca.flink.wire import Wire, text_rows
from flink_isca.model.summary import Summary
from flink_isca.publish.messages import Message, Output, Tombstone

COLUMNS = "key", "message", "destination"

_GATHERED_BYTES = 1 << 20


class MessageWriter:
    """Make it in a function's `open`."""

    def __init__(self, topics: Mapping[Output, str], as_records: bool) -> None:
        """With no `topics`, a row's destination is the name of its output.

        `as_records` gives summaries as Kafka has them, where a tombstone has no value.
        """
        self._topics, self._as_records = topics, as_records
        self._wire = Wire(on_end=self._flush)
        self._clear()

    def write(self, output: Output, key: str, message: Message) -> None:
        if self._as_records and isinstance(message, Tombstone):
            self._add(output, [key], [None], len(key))
        elif self._as_records and isinstance(message, Summary):
            self._add(output, [key], [record := message.to_record()], len(record))
        elif self._topics and isinstance(message, EntityUpdates):
            keys, values = message.to_records()
            self._add(output, keys, values, sum(map(len, filter(None, values))))
        else:
            lines = (text := message.to_json()).split("\n")
            self._add(output, [key or None] * len(lines), [*lines], len(text))

    def write_rejected(self, lines: bytes) -> None:
        """They come by the thousand, so none is made a Python object."""
        values = pc.split_pattern(pa.array([lines], pa.large_binary()), b"\n").values
        destination = pa.scalar(self._topics.get("rejected", "rejected"), values.type)
        keys, destinations = pa.nulls(len(values), values.type), pa.repeat(destination, len(values))
        self._wire.write(text_rows(keys, values, destinations))

    def _add(
        self, output: Output, keys: list[str | None], values: list[str | None], size: int
    ) -> None:
        self._keys += keys
        self._values += values
        self._destinations += [self._topics.get(output, output)] * len(values)
        self._size += size
        if self._size > _GATHERED_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._values:
            self._wire.write(text_rows(self._keys, self._values, self._destinations))
            self._clear()

    def _clear(self) -> None:
        self._keys: list[str | None] = []
        self._values: list[str | None] = []
        self._destinations: list[str] = []
        self._size = 0
