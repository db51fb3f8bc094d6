"""Tell from a job's committed offsets when it has read up to a topic's present end."""

import contextlib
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

_NEAR_END = 1_000_000  # records. Asking the job costs it time, so until then only the broker is.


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

        def caught_up(known: Callable[[], Offsets]) -> bool:
            with contextlib.suppress(KafkaError, InputError):  # the job waits out an outage too
                reached = starts | committed_offsets(admin, topic, group)
                if _left(reached, ends) < _NEAR_END:
                    reached |= {n: max(at, reached.get(n, 0)) for n, at in known().items()}
                blanks = probe.bounds(reached, ends).blank
                return not _left(reached | {n: blank.stop for n, blank in blanks.items()}, ends)
            return False

        yield caught_up


def _left(reached: Offsets, ends: Offsets) -> int:
    return sum(max(end - reached[partition], 0) for partition, end in ends.items())
