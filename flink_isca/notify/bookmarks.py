"""How far `notify` has come in a topic or a folder, kept across restarts."""

import contextlib
import hashlib
import itertools
import logging
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import filelock
import msgspec
import platformdirs
from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from flink_isca.alerts import AlertRecord
from flink_isca.consumer import in_force
from flink_isca.errors import InputError, SetupError
from flink_isca.files import folder
from flink_isca.kafka import client
from flink_isca.kafka.reader import TopicReader
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic
from flink_isca.publish.messages import read_alert
from flink_isca.stored import Format

log = logging.getLogger(__name__)

_COMMIT_MS = 10_000
_RENEWAL_SECONDS = 60  # a broker drops the offsets of a group that has committed none for a week


class Bookmark(Protocol):
    def pending(self, follow: bool) -> Iterator[AlertRecord]:
        """The records after the bookmark. To ask for the next says that the last is dealt with."""

    def save(self) -> None:
        """Move the bookmark past the record that `pending` gave last."""


@contextlib.contextmanager
def open_bookmark(
    place: Topic | Path, kafka: KafkaSettings, name: str, follow: bool
) -> Iterator[Bookmark]:
    if isinstance(place, Topic):
        topic, group = place.beside("alerts"), f"flink-isca.{place.name}.notify.{name}"
        with client.consumer(topic, kafka, group_id=group) as consumer:
            if is_new := follow and not consumer.partitions_for_topic(topic.name):
                log.warning("There is no %s yet. Waiting for the job to make it.", topic)
                while not consumer.partitions_for_topic(topic.name):
                    time.sleep(1)
            yield _InGroup(TopicReader(topic, consumer), consumer, is_new)
        return
    if not any((place / output).is_dir() for output in ("summaries", "alerts")):
        raise InputError(
            f"Expected a folder that `run` or `summarize` wrote, or kafka://host:port/topic, "
            f"got {place}"
        )
    digest = hashlib.sha256(os.fsencode(place.resolve())).hexdigest()[:16]
    file = platformdirs.user_state_path("flink-isca") / "notify" / f"{digest}-{name}"
    try:
        with filelock.FileLock(f"{file}.lock", timeout=0):
            yield _InFile(place, file)
    except filelock.Timeout:
        raise SetupError(f"Another `notify` is posting the same alerts of {place}.") from None


class _InGroup:
    """A consumer group's offsets, which outlive the machine that `notify` runs on.

    Each one's metadata is where its partition ended at the very first start. Of the records
    before that, only the alerts that were then in force are due.
    """

    def __init__(self, reader: TopicReader, consumer: Any, is_new: bool) -> None:
        """Of a topic that was made while `notify` waited, every record is due."""
        self._reader, self._consumer = reader, consumer
        self._next, self._first_ends = reader.starts(), {} if is_new else reader.ends()
        stored = {part.partition: consumer.committed(part, True) for part in reader.partitions()}
        if any(stored.values()):
            for number, place in stored.items():
                if place and place.offset < self._next[number]:
                    log.warning("%s lost records before they were posted.", reader.topic)
                self._next[number] = max(self._next[number], place.offset if place else 0)
                self._first_ends[number] = int((place and place.metadata) or 0)
        self._commit()

    def pending(self, follow: bool) -> Iterator[AlertRecord]:
        reader, first_ends, due = self._reader, self._first_ends, {}
        if any(self._next[number] < end for number, end in first_ends.items()):
            history = itertools.chain.from_iterable(reader.batches(reader.starts(), first_ends))
            due = in_force(filter(None, (_alert(record.value) for record in history)))
        for records in reader.batches(dict(self._next), None if follow else reader.ends()):
            for record in records:
                self._next[record.partition] = record.offset + 1
                is_new = record.offset >= first_ends.get(record.partition, 0)
                if (alert := _alert(record.value)) and (is_new or due.pop(alert.id, None)):
                    yield alert
            if records or time.monotonic() > self._renew_at:
                self.save()

    def save(self) -> None:
        try:
            self._commit()
        except KafkaError as error:
            if not error.retriable:
                raise
            log.warning("Cannot save the place in %s yet: %s", self._reader.topic, error)

    def _commit(self) -> None:
        self._renew_at = time.monotonic() + _RENEWAL_SECONDS
        places = {
            TopicPartition(self._reader.topic.name, number): OffsetAndMetadata(
                offset, str(self._first_ends.get(number, 0)), -1
            )
            for number, offset in self._next.items()
        }
        self._consumer.commit(places, timeout_ms=_COMMIT_MS)


class _SavedBookmark(msgspec.Struct):
    lines: dict[str, int] = {}  # that have been dealt with, by the name of their part


_FORMAT = Format("bookmark of `notify`", _SavedBookmark)


class _InFile:
    """Outside the folder, which may be read-only."""

    def __init__(self, place: Path, file: Path) -> None:
        self._place, self._file = place, file
        self._saved = _FORMAT.decode(file.read_bytes()) if file.exists() else _SavedBookmark()
        self.save()  # a disk that takes nothing should fail before the first post

    def pending(self, follow: bool) -> Iterator[AlertRecord]:
        done = self._saved.lines
        for part in folder.parts(self._place, "alerts"):
            for line in itertools.islice(folder.lines_of([part]), done.get(part.name, 0), None):
                done[part.name] = done.get(part.name, 0) + 1
                if alert := _alert(line):
                    yield alert
        self.save()

    def save(self) -> None:
        draft = self._file.with_name(f"{self._file.name}.draft")
        with draft.open("wb") as file:
            file.write(_FORMAT.encode(self._saved))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._file)


def _alert(line: bytes | None) -> AlertRecord | None:
    """A foreign record must not hold back the alerts behind it."""
    try:
        return read_alert(line) if line else None
    except InputError as error:
        log.warning("Passed over: %s", error)
        return None
