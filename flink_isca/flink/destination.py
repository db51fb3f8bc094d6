"""A job's output, be it topics or a folder: what it holds, and what a run adds to it."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from flink_isca.files import folder
from flink_isca.kafka.reader import open_topic
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic
from flink_isca.publish.messages import Output


def has_summaries(place: Topic | Path, kafka: KafkaSettings, since: float = 0) -> bool:
    if isinstance(place, Path):
        return any(part.stat().st_mtime >= since for part in folder.parts(place, "summaries"))
    with open_topic(place, kafka) as reader:
        starts = reader.offsets_at(datetime.fromtimestamp(since, UTC).isoformat())
        return bool(reader.first(starts, reader.ends()))


def lines_from_now(
    place: Topic | Path, kafka: KafkaSettings, output: Output
) -> Callable[[], Iterator[bytes]]:
    """Returns a reader of the messages that have been committed since this call."""
    if isinstance(place, Path):
        known = set(folder.parts(place, output))
        return lambda: folder.lines_of(set(folder.parts(place, output)) - known)
    with open_topic(topic := place.beside(output), kafka) as reader:
        starts = reader.ends()

    def lines() -> Iterator[bytes]:
        with open_topic(topic, kafka) as reader:
            for records in reader.batches(starts, reader.ends()):
                yield from (record.value for record in records if record.value)

    return lines
