"""Keep knowing where a topic's partitions end, from a thread of its own."""

import logging
import math
import threading
import time

from flink_isca.errors import IscaError
from flink_isca.kafka.reader import Offsets, TopicReader, open_topic
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic

log = logging.getLogger(__name__)

_POLL_SECONDS, _FRESH_SECONDS, _STALLED_SECONDS = 0.5, 2.0, 2.0
# For a consumer that only looks, and must soon notice a new partition or a restarted broker.
PROBING = {
    "max_poll_records": 1,
    "max_partition_fetch_bytes": 1024,
    "metadata_max_age_ms": 1000,
    "reconnect_backoff_max_ms": 1000,
}


class Ends:
    def __init__(self, topic: Topic, settings: KafkaSettings) -> None:
        self._topic, self._settings = topic, settings
        self._known: tuple[float, Offsets] = -_FRESH_SECONDS, {}
        self._reached: Offsets = {}
        self._closed = False

    def start(self) -> None:
        threading.Thread(target=self._follow, daemon=True).start()

    def close(self) -> None:
        self._closed = True

    def seen_from(self, reached: Offsets) -> Offsets | None:
        """Where the records end, for a reader at `reached`. None while the broker does not say."""
        self._reached = reached
        asked_at, ends = self._known
        return ends if time.monotonic() - asked_at < _FRESH_SECONDS else None

    def _follow(self) -> None:
        while not self._closed:
            try:
                with open_topic(self._topic, self._settings, **PROBING) as reader:
                    self._poll(reader)
            except IscaError as error:
                log.warning("Holding events until the topic's ends are known again. %s", error)
                time.sleep(_POLL_SECONDS)

    def _poll(self, reader: TopicReader) -> None:
        moved: dict[int, tuple[int, float]] = {}  # each partition's reach, and since when
        blank: dict[int, tuple[int, int]] = {}  # offsets between which there is no record
        while not self._closed:
            now, ends = time.monotonic(), reader.ends()
            for partition, end in ends.items():
                at = self._reached.get(partition, 0)
                if moved.setdefault(partition, (at, now))[0] != at:
                    moved[partition] = at, now
                # The last offsets may hold only transaction markers or aborted records.
                stalled = at < end and now - moved[partition][1] > _STALLED_SECONDS
                if stalled and blank.get(partition) != (at, end):
                    if reader.first({partition: at}, ends):
                        moved[partition] = at, math.inf  # that stays so until the reader moves
                    else:
                        blank[partition] = at, end
                if blank.get(partition) == (at, end):
                    ends[partition] = at
            self._known = now, ends
            time.sleep(_POLL_SECONDS)
