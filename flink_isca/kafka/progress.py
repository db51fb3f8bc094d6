"""Tell from a job's committed offsets when it has read up to a topic's present end."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaError

from flink_isca.errors import InputError
from flink_isca.kafka import client
from flink_isca.kafka.end_offsets import open_probe
from flink_isca.kafka.reader import Offsets
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic

CaughtUp = Callable[[Callable[[], Offsets]], bool]

# Asking the job costs it time, so it is asked only near the end, or when the commits have paused.
_NEAR_END, _PAUSE = 1_500_000, 2.0  # records, and seconds


def committed_offsets(admin: Any, topic: Topic, group: str) -> Offsets:
    found = client.group_offsets(admin, group)
    return {part.partition: at.offset for part, at in found.items() if part.topic == topic.name}


@contextlib.contextmanager
def catching_up(topic: Topic, group: str, settings: KafkaSettings) -> Iterator[CaughtUp]:
    """Enter this before the job starts. Yields the question "has it caught up?".

    Flink commits up to ten seconds late once a topic is quiet, so the question takes a source
    of offsets that are known sooner.
    """
    with open_probe(topic, settings) as probe:
        admin = probe.admin
        starts, ends = probe.reader.starts(), probe.reader.ends()
        # An earlier run's offsets would pass for this one's.
        if stale := committed_offsets(admin, topic, group):
            admin.delete_group_offsets(group, [TopicPartition(topic.name, n) for n in stale])

        committed, moved = starts, time.monotonic()

        def caught_up(known: Callable[[], Offsets]) -> bool:
            nonlocal committed, moved
            with contextlib.suppress(KafkaError, InputError):  # the job waits out an outage too
                reached = starts | committed_offsets(admin, topic, group)
                if reached != committed:
                    committed, moved = dict(reached), time.monotonic()
                if _left(reached, ends) > _NEAR_END and time.monotonic() - moved < _PAUSE:
                    return False
                reached |= {n: max(at, reached.get(n, 0)) for n, at in known().items()}
                blanks = probe.bounds(reached, ends).blank
                return not _left(reached | {n: blank.stop for n, blank in blanks.items()}, ends)
            return False

        yield caught_up


def _left(reached: Offsets, ends: Offsets) -> int:
    return sum(max(end - reached[partition], 0) for partition, end in ends.items())
