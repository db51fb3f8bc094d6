"""Where a topic's records start and end, as a reader at given offsets sees it."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from flink_isca.errors import InputError
from flink_isca.kafka import client
from flink_isca.kafka.reader import Offsets, TopicReader, open_topic
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic
from flink_isca.order.frontier import Bounds

log = logging.getLogger(__name__)

_POLL_SECONDS, _FRESH_SECONDS, _STALLED_SECONDS, _LAST_WORD_SECONDS = 0.5, 2.5, 2.0, 20.0
_FAR_BEHIND = 2_000_000  # records
# For a consumer that only probes, and must soon notice a new partition or a restarted broker.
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
    blank_until: int = 0
    record_at: int | None = None  # the offset of a record that waits for the reader


class Probe:
    """A partition's last offsets may be deleted, or hold only markers and aborted records.

    A reader never gets past those, so where one stands still, this checks what lies ahead of it.
    """

    def __init__(self, reader: TopicReader, admin: Any) -> None:
        self.reader, self.admin = reader, admin
        self._stalls: dict[int, _Stall] = {}

    def bounds(self, reached: Offsets, ends: Offsets | None = None, hasty: bool = False) -> Bounds:
        """For a reader at `reached`, up to `ends` or else to the topic's own."""
        asked_at, ends = time.time(), ends or self.reader.ends()
        patience = 0 if hasty else _STALLED_SECONDS
        while True:
            blank = {n: self._blank(n, reached.get(n, 0), end, patience) for n, end in ends.items()}
            starts = self.reader.starts()
            if not self._forget_deleted(starts):
                break
        blank = {partition: offsets for partition, offsets in blank.items() if offsets}
        # Last, so that no offsets of a topic made anew can come with the old one's id.
        (described,) = self.admin.describe_topics([self.reader.topic.name])
        if described["error_code"] or not ends:
            raise InputError(f"{self.reader.topic} is not there at present.")
        return Bounds(asked_at, str(described["topic_id"]), starts, ends, blank)

    def _blank(self, partition: int, at: int, end: int, patience: float) -> range:
        stall, now = self._stalls.get(partition), time.monotonic()
        if stall is None or stall.offset != at or at >= end:
            stall = self._stalls[partition] = _Stall(at, now, at)
        if stall.record_at is None and stall.blank_until < end and now - stall.since >= patience:
            if records := self.reader.first({partition: stall.blank_until}, {partition: end}):
                stall.record_at = records[0].offset
            else:
                stall.blank_until = end
        return range(at, stall.blank_until)

    def _forget_deleted(self, starts: Offsets) -> bool:
        """Whether a record that waited has gone, so that its partition needs another look."""
        gone = [
            stall
            for partition, stall in self._stalls.items()
            if stall.record_at is not None and stall.record_at < starts.get(partition, 0)
        ]
        for stall in gone:
            stall.record_at = None
        return bool(gone)


@contextlib.contextmanager
def open_probe(topic: Topic, settings: KafkaSettings, **options: Any) -> Iterator[Probe]:
    with (
        open_topic(topic, settings, **_PROBING | options) as reader,
        client.admin(topic, settings) as admin,
    ):
        yield Probe(reader, admin)


class EndOffsets:
    """Keeps knowing a topic's bounds, from a thread of its own."""

    def __init__(self, topic: Topic, settings: KafkaSettings) -> None:
        self._topic, self._settings = topic, settings
        self._known: Bounds | None = None
        self._reached: Offsets = {}
        self._closed = self._hasty = False

    def start(self) -> None:
        self._asked = threading.Event()  # only now, since it cannot be pickled
        threading.Thread(target=self._follow, daemon=True).start()

    def close(self) -> None:
        self._closed = True

    def seen_from(self, reached: Offsets) -> Bounds | None:
        """For a reader at `reached`. None while the broker does not say."""
        self._reached, known = reached, self._known
        return known if known and 0 <= time.time() - known.asked_at < _FRESH_SECONDS else None

    def at_end(self, reached: Offsets) -> Bounds | None:
        """Wait for an answer that is newer than all that the reader has read."""
        self._reached, self._hasty, since = reached, True, time.time()
        self._asked.set()
        while time.time() - since < _LAST_WORD_SECONDS:
            if (known := self._known) and known.asked_at > since:
                return known
            time.sleep(_POLL_SECONDS / 25)
        return None

    def _pause(self, bounds: Bounds) -> float:
        """A reader that is far behind has no need of the latest ends."""
        lag = sum(end - self._reached.get(n, 0) for n, end in bounds.ends.items())
        return _POLL_SECONDS * (3 if lag > _FAR_BEHIND else 1)

    def _follow(self) -> None:
        while not self._closed:
            try:
                with open_probe(self._topic, self._settings) as probe:
                    while not self._closed:
                        self._known = probe.bounds(dict(self._reached), hasty=self._hasty)
                        if self._asked.wait(self._pause(self._known)):
                            self._asked.clear()
            except Exception as error:  # if this thread ended, events would be held for ever
                log.warning("Holding events until the topic's ends are known again. %s", error)
                time.sleep(_POLL_SECONDS)
