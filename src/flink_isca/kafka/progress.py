"""Tell from a job's committed offsets when it has read up to a topic's present end."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaError

from flink_isca.kafka import client
from flink_isca.kafka.ends import PROBING
from flink_isca.kafka.reader import Offsets, open_topic
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic

CaughtUp = Callable[[Offsets], bool]

_STALLED_SECONDS = 5.0
_COORDINATOR_SECONDS = 30.0


def committed_offsets(admin: Any, topic: Topic, group: str) -> Offsets:
    deadline = time.monotonic() + _COORDINATOR_SECONDS
    while True:
        try:
            found = admin.list_group_offsets(group)[group]
            return {
                part.partition: at.offset for part, at in found.items() if part.topic == topic.name
            }
        except KafkaError as error:  # a new broker makes its coordinator when first asked for it
            if not error.retriable or time.monotonic() > deadline:
                raise
            time.sleep(0.2)


@contextlib.contextmanager
def catching_up(topic: Topic, group: str, settings: KafkaSettings) -> Iterator[CaughtUp]:
    """Enter this before the job starts. Yields the question "has it caught up?".

    Flink commits up to ten seconds late once a topic is quiet, so the question takes any offsets
    that are known sooner.
    """
    with open_topic(topic, settings, **PROBING) as reader, client.admin(topic, settings) as admin:
        starts, ends = reader.starts(), reader.ends()
        # An earlier run's offsets would pass for this one's.
        if stale := committed_offsets(admin, topic, group):
            admin.delete_group_offsets(group, [TopicPartition(topic.name, n) for n in stale])
        seen: Offsets = {}
        seen_at = time.monotonic()

        def caught_up(known: Offsets) -> bool:
            nonlocal seen, seen_at
            with contextlib.suppress(KafkaError):  # the job waits out an outage, and so does this
                reached = starts | committed_offsets(admin, topic, group) | known
                if all(reached[partition] >= end for partition, end in ends.items()):
                    return True
                if reached != seen:
                    seen, seen_at = reached, time.monotonic()
                elif time.monotonic() - seen_at > _STALLED_SECONDS:
                    # The last offsets may hold only transaction markers or aborted records.
                    seen_at = time.monotonic()
                    return not reader.first(reached, ends)
            return False

        yield caught_up
