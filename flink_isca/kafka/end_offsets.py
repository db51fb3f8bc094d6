"""Where a topic's records end, as a reader at given offsets sees it."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from flink_isca.errors import IscaError
from flink_isca.kafka.reader import Offsets, TopicReader, open_topic
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic

log = logging.getLogger(__name__)

_POLL_SECONDS, _FRESH_SECONDS, _STALLED_SECONDS = 0.5, 2.0, 2.0
# For a consumer that only looks, and must soon notice a new partition or a restarted broker.
_PROBING = {
    "max_poll_records": 1,
    "max_partition_fetch_bytes": 1024,
    "metadata_max_age_ms": 1000,
    "reconnect_backoff_max_ms": 1000,
}


@dataclass
class _Stall:
    offset: int
    since: float
    blank_until: int = 0  # there is no record from `offset` up to here
    record_waits: bool = False


class Tails:
    """A partition's last offsets may hold only transaction markers or aborted records.

    A reader never gets past those, so where one stands still, this looks at what lies ahead of it.
    """

    def __init__(self, reader: TopicReader) -> None:
        self.reader = reader
        self._stalls: dict[int, _Stall] = {}

    def trim(self, ends: Offsets, reached: Offsets) -> Offsets:
        """`ends`, less each tail in which a reader at `reached` would find no record."""
        return {n: self._end(n, end, reached.get(n, 0)) for n, end in ends.items()}

    def _end(self, partition: int, end: int, at: int) -> int:
        if at >= end:
            self._stalls.pop(partition, None)
            return end
        stall, now = self._stalls.get(partition), time.monotonic()
        if stall is None or stall.offset != at:
            stall = self._stalls[partition] = _Stall(at, now)
        unknown = not stall.record_waits and stall.blank_until < end
        if unknown and now - stall.since > _STALLED_SECONDS:
            if self.reader.first({partition: max(at, stall.blank_until)}, {partition: end}):
                stall.record_waits = True
            else:
                stall.blank_until = end
        return at if stall.blank_until >= end else end


@contextlib.contextmanager
def open_tails(topic: Topic, settings: KafkaSettings) -> Iterator[Tails]:
    with open_topic(topic, settings, **_PROBING) as reader:
        yield Tails(reader)


class EndOffsets:
    """Keeps knowing where the records end, from a thread of its own."""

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
                with open_tails(self._topic, self._settings) as tails:
                    while not self._closed:
                        asked_at, ends = time.monotonic(), tails.reader.ends()
                        self._known = asked_at, tails.trim(ends, self._reached)
                        time.sleep(_POLL_SECONDS)
            except IscaError as error:
                log.warning("Holding events until the topic's ends are known again. %s", error)
                time.sleep(_POLL_SECONDS)
