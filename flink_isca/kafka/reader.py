"""Read a topic's committed records without joining a group."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher

from flink_isca.decode.times import parse_time
from flink_isca.errors import InputError, SettingsError
from flink_isca.kafka import client
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic

Offsets = dict[int, int]  # by partition


def _is_abort_marker(_: Any, batch: Any) -> bool:
    return batch.is_control_batch and getattr(next(batch, None), "abort", False)


# Compaction may leave a control batch empty, and kafka-python's own method then raises for ever.
Fetcher.PartitionRecords._contains_abort_marker = _is_abort_marker


class TopicReader:
    def __init__(self, topic: Topic, consumer: Any) -> None:
        self.topic, self._consumer = topic, consumer
        if not self.partitions():
            others = sorted(consumer.topics())
            known = f" It has: {', '.join(others[:20])}." if others else ""
            raise InputError(f"The broker at {topic.servers} has no topic {topic.name!r}.{known}")

    def partitions(self) -> list[TopicPartition]:
        numbers = self._consumer.partitions_for_topic(self.topic.name) or ()
        return [TopicPartition(self.topic.name, number) for number in sorted(numbers)]

    def starts(self) -> Offsets:
        return _by_number(self._consumer.beginning_offsets(self.partitions()))

    def ends(self) -> Offsets:
        """Where each partition's committed records end now."""
        return _by_number(self._consumer.end_offsets(self.partitions()))

    def offsets_at(self, place: str) -> Offsets:
        """`earliest`, `latest`, an ISO 8601 record time, an offset, or `partition:offset,...`."""
        if place in ("earliest", "latest"):
            return self.starts() if place == "earliest" else self.ends()
        if re.fullmatch(r"\d{1,18}|\d+:\d{1,18}(,\d+:\d{1,18})*", place):
            starts, ends = self.starts(), self.ends()
            pairs = (pair.split(":") for pair in place.split(","))
            given = (
                dict.fromkeys(ends, int(place))
                if place.isdigit()
                else {int(number): int(offset) for number, offset in pairs}
            )
            if unknown := given.keys() - ends.keys():
                raise SettingsError(f"{self.topic} has no partition {min(unknown)}.")
            return {n: min(max(given.get(n, 0), starts[n]), ends[n]) for n in ends}
        if (seconds := parse_time(place)) is None:
            raise SettingsError(
                f"Expected earliest, latest, an ISO 8601 time or partition:offset, got {place!r}"
            )
        record_time = max(0, int(seconds * 1000))
        found = self._consumer.offsets_for_times(dict.fromkeys(self.partitions(), record_time))
        return self.ends() | {part.partition: at.offset for part, at in found.items() if at}

    def batches(self, starts: Offsets, ends: Offsets | None) -> Iterator[list[Any]]:
        """Runs of kafka-python records, each from one partition. No `ends` means for ever.

        An empty run says that nothing came for a moment.
        """
        consumer = self._consumer
        unfinished = self._seek(starts, ends)
        while unfinished:
            polled = consumer.poll(timeout_ms=200)
            for part, records in polled.items():
                if ends is not None and records[-1].offset >= ends[part.partition]:
                    records = [record for record in records if record.offset < ends[part.partition]]
                yield records
            if not polled:
                yield []
            if ends is not None:
                done = {p for p in unfinished if consumer.position(p) >= ends[p.partition]}
                consumer.pause(*done)
                unfinished -= done
            elif added := set(self.partitions()) - unfinished:
                here = {part.partition: consumer.position(part) for part in unfinished}
                unfinished = self._seek(here | {part.partition: 0 for part in added}, None)

    def first(self, starts: Offsets, ends: Offsets, most: int = 1) -> list[Any]:
        records = itertools.chain.from_iterable(self.batches(starts, ends))
        return list(itertools.islice(records, most))

    def _seek(self, starts: Offsets, ends: Offsets | None) -> set[TopicPartition]:
        wanted = {
            TopicPartition(self.topic.name, number): offset
            for number, offset in starts.items()
            if ends is None or offset < ends.get(number, 0)
        }
        if wanted:
            self._consumer.assign(list(wanted))
            self._consumer.resume(*wanted)
        for part, offset in wanted.items():
            self._consumer.seek(part, offset)
        return set(wanted)


@contextlib.contextmanager
def open_topic(topic: Topic, settings: KafkaSettings, **options: Any) -> Iterator[TopicReader]:
    with client.consumer(topic, settings, **options) as consumer:
        yield TopicReader(topic, consumer)


def _by_number(offsets: Mapping[TopicPartition, int]) -> Offsets:
    return {part.partition: offset for part, offset in offsets.items()}
