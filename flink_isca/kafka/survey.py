"""A few of a topic's records, read before the job starts, which tell its source how to read."""

import itertools
import statistics
from dataclasses import dataclass
from typing import Any

from flink_isca.kafka.end_offsets import open_probe
from flink_isca.kafka.reader import Offsets, TopicReader
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic
from flink_isca.order.frontier import Bounds

SMALL_TOPIC = 100_000  # records, which the lanes can hold in any order
_STRETCHES, _MOST_STRETCHES = 16, 1024  # in a partition, and in all
_SAMPLE = 5  # records at each place, so that their median time is no stray's


@dataclass(frozen=True)
class Survey:
    bounds: Bounds
    largest_record: int  # of those sampled, in bytes
    # Each partition's record times at evenly spaced offsets, from its start to its end.
    # Empty for a small topic.
    times: list[list[int]]

    @property
    def span(self) -> float:
        """The seconds of record time that the topic holds, or 0 if it is small."""
        return (max(map(max, self.times)) - min(map(min, self.times))) / 1000 if self.times else 0


def survey(topic: Topic, settings: KafkaSettings) -> Survey:
    with open_probe(topic, settings, max_poll_records=_SAMPLE) as probe:
        bounds = probe.bounds({})
        starts, ends = bounds.starts, bounds.ends
        small = sum(ends.values()) - sum(starts.values()) < SMALL_TOPIC
        stretches = 0 if small else min(_STRETCHES, _MOST_STRETCHES // len(ends))
        times: dict[int, list[int | None]] = {partition: [] for partition in sorted(ends)}
        largest = 0
        for step in range(max(stretches, 1) + 1):
            share = step / max(stretches, 1)
            offsets = {
                n: start + int(share * max(ends[n] - _SAMPLE - start, 0))
                for n, start in starts.items()
            }
            found = _sample(probe.reader, offsets, ends)
            for partition, own in times.items():
                stamps = [record.timestamp for record in found.get(partition, ())]
                own.append(statistics.median_low(stamps) if stamps else None)
            sizes = (len(record.value or b"") for own in found.values() for record in own)
            largest = max([largest, *sizes])
    return Survey(bounds, largest, list(map(_rising, times.values())) if stretches else [])


def _rising(times: list[int | None]) -> list[int]:
    """A place that has no record, as after compaction, takes the time of the next that has."""
    known = [max(time, 0) for time in times if time is not None] or [0]
    before = itertools.accumulate((time is not None for time in times[:-1]), initial=0)
    return sorted(known[min(count, len(known) - 1)] for count in before)


def _sample(reader: TopicReader, offsets: Offsets, ends: Offsets) -> dict[int, list[Any]]:
    found: dict[int, list[Any]] = {}
    for records in reader.batches(offsets, {n: min(offsets[n] + _SAMPLE, ends[n]) for n in ends}):
        for record in records:
            found.setdefault(record.partition, []).append(record)
    return found
