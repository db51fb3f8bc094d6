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

# Asking costs the job time, so it is not asked again before it could have read what is left.
_FASTEST_RATE, _LONGEST_PAUSE = 3e6, 10.0  # records a second, and seconds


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

        not_before = 0.0

        def caught_up(known: Callable[[], Offsets]) -> bool:
            nonlocal not_before
            if time.monotonic() < not_before:
                return False
            with contextlib.suppress(KafkaError, InputError):  # the job waits out an outage too
                reached = starts | committed_offsets(admin, topic, group) | known()
                bounds = probe.bounds(reached, ends)
                reached |= {partition: blank.stop for partition, blank in bounds.blank.items()}
                left = sum(max(end - reached[partition], 0) for partition, end in ends.items())
                not_before = time.monotonic() + min(left / _FASTEST_RATE, _LONGEST_PAUSE)
                return not left
            return False

        yield caught_up
