"""Read what a job published, from a topic or a folder, as typed objects."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flink_isca.files import folder
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic, locate
from flink_isca.model.summary import Summary
from flink_isca.stream.messages import Output, Tombstone
from flink_isca.stream.rejected import Rejected

Update = Summary | Tombstone | None


class Consumer:
    """Sees committed messages only. It joins no group, so any number can read side by side."""

    def __init__(self, address: str | Path | Topic, kafka: KafkaSettings | None = None) -> None:
        self.place = locate(address)
        self._kafka = kafka or KafkaSettings()

    def summaries(self, follow: bool = False) -> Iterator[Summary]:
        """Every summary up to the present end or, with `follow`, for ever."""
        return (message for message in self.updates(follow) if isinstance(message, Summary))

    def latest(self) -> dict[str, Summary]:
        """Each key's newest summary, without the keys that have been forgotten."""
        return newest(self.updates())

    def rejected(self, follow: bool = False) -> Iterator[Rejected]:
        return (Rejected.from_json(line) for line in self.lines("rejected", follow) if line)

    def updates(self, follow: bool = False) -> Iterator[Update]:
        """Summaries and tombstones, and None each time the reader has caught up."""
        for line in self.lines("summaries", follow):
            yield None if line is None else Tombstone.from_json(line) or Summary.from_json(line)

    def lines(self, output: Output, follow: bool = False) -> Iterator[bytes | None]:
        """An output's messages as JSON, and None each time the reader has caught up."""
        if isinstance(self.place, Topic):
            return _topic_lines(self.place.beside(output), self._kafka, follow)
        return folder.read_lines(self.place, output, follow)


def newest(
    updates: Iterator[Update], known: dict[str, Summary] | None = None
) -> dict[str, Summary]:
    """Apply updates to each key's newest summary, until the reader has caught up."""
    known = {} if known is None else known
    for message in iter(lambda: next(updates, None), None):
        if isinstance(message, Summary):
            known[message.key] = message
        else:
            known.pop(message.key, None)
    return known


def _topic_lines(topic: Topic, settings: KafkaSettings, follow: bool) -> Iterator[bytes | None]:
    from flink_isca.kafka.reader import open_topic  # a folder's reader should not wait for it

    with open_topic(topic, settings) as reader:
        ends = reader.ends()
        for records in reader.batches(reader.starts(), ends):
            yield from map(_line, records)
        yield None
        if follow:
            for records in reader.batches(ends, None):
                yield from map(_line, records)
                yield None


def _line(record: Any) -> bytes:
    return (
        record.value or Tombstone((record.key or b"").decode(errors="replace")).to_json().encode()
    )
