"""Check a replay against what the live job published, message by message."""

import collections
import itertools
from datetime import datetime
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from flink_isca.consumer import Consumer
from flink_isca.decode.events import Events
from flink_isca.errors import InputError
from flink_isca.model.summary import Summary
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.publish.messages import Tombstone
from flink_isca.replay.result import Cause, Difference, Verification
from flink_isca.settings import Settings

_COMPARED = ("id", "size", "center", "radius", "weight")


class _Expected(msgspec.Struct, gc=False):
    """A published message, in few bytes."""

    number: int  # among all the summaries
    records: int  # that the key had been given
    time: datetime | None
    digest: int


class _KeyCheck:
    def __init__(self, key: str, operator: KeyOperator) -> None:
        self._key, self._operator = key, operator
        self.expected: collections.deque[_Expected | None] = collections.deque()  # None: forgotten
        self.last: _Expected | None = None
        self.records = self.matched = self.late = 0
        self.mismatch: tuple[int, Summary] | None = None

    def summary(self) -> Summary:
        return self._operator.summarizer(self._key).model.summary()

    def on_events(self, events: Events) -> None:
        while self._check_due() and events:
            # Ahead of a tombstone, the very next record may start the key afresh.
            due = self.expected[0].records - self.records if self.expected[0] else 1
            self._learn(events.cut(slice(due)))
            events = events.cut(slice(due, None))
        if events:
            self._learn(events)

    def _check_due(self) -> bool:
        """Returns whether there is more to check."""
        while self.expected and (due := self.expected[0]) and due.records <= self.records:
            self.expected.popleft()
            summary = self.summary()
            if _digest(summary) == due.digest:
                self.matched += 1
            else:
                self.mismatch = due.number, summary
                self.expected.clear()
        return bool(self.expected)

    def _learn(self, events: Events) -> None:
        self.records += len(events)
        if [m for _, m in self._operator.deliver(self._key, events) if isinstance(m, Tombstone)]:
            self.records = _records(self.summary())
            while self.expected and self.expected.popleft():
                pass


class _EntityCheck(_KeyCheck):
    """Only the messages of steps are fixed by the events, so only they are expected."""

    _last = Summary(events=0, features=[], scale=[], rmse=0, clusters=[])

    def summary(self) -> Summary:
        return self._last

    def on_events(self, events: Events) -> None:
        for _, message in self._operator.deliver(self._key, events):
            if isinstance(message, Summary):
                self._last, self.records = message, _records(message)
                self._check_due()
            elif isinstance(message, Tombstone):
                while self.expected and self.expected.popleft():
                    pass


class Verifier:
    def __init__(self, published: Consumer, settings: Settings) -> None:
        """Create it before fixing where the replay ends, or the job may be ahead of that."""
        self._published, self._settings = published, settings
        self._keys: dict[str, _KeyCheck] = {}
        self._count = 0
        numbers, operator = itertools.count(), KeyOperator(settings)
        check_of = _EntityCheck if settings.entity.field else _KeyCheck
        expired: dict[str, int] = {}
        for message in filter(None, published.updates()):
            if message.key not in self._keys:
                self._keys[message.key] = check_of(message.key, operator)
            key = self._keys[message.key]
            if isinstance(message, Tombstone):
                key.expected.append(None)
                expired.pop(message.key, None)
                continue
            number, key.late = next(numbers), max(key.late, message.late)
            if message.entity and message.reason != "step":
                continue
            if message.reason == "expired":
                expired[message.key] = _records(message)
            if expired.get(message.key) != _records(message):  # a timer's work, and no event's
                key.last = _Expected(number, _records(message), message.time, _digest(message))
                key.expected.append(key.last)
                self._count += 1
        if not self._count:
            raise InputError(f"{published.place} has no summaries to verify.")

    def on_events(self, key: str, events: Events) -> None:
        if key in self._keys:
            self._keys[key].on_events(events)

    def finish(self, read_to_end: bool) -> Verification:
        keys = self._keys.values()
        matched = sum(key.matched for key in keys)
        if read_to_end or not (matched or any(key.mismatch for key in keys)):
            for key in keys:  # the job has had events that the replay has not
                if beyond := next(filter(None, key.expected), None):
                    key.mismatch = beyond.number, key.summary()
        differing = {key.mismatch[0]: (key, key.mismatch[1]) for key in keys if key.mismatch}
        result = Verification(matched=matched, unchecked=self._count - matched - len(differing))
        if differing:
            key, replayed = differing[min(differing)]
            theirs = next(itertools.islice(self._published.summaries(), min(differing), None))
            cause, evidence = self._cause(key, theirs, replayed)
            result.difference = Difference(
                key=theirs.key,
                seq=theirs.seq,
                events=theirs.events,
                what=_first_difference(theirs, replayed),
                cause=cause,
                evidence=evidence,
            )
        return result

    def _cause(self, key: _KeyCheck, theirs: Summary, ours: Summary) -> tuple[Cause, str]:
        if not any(other.records for other in self._keys.values()):
            return "other settings", "The replay met none of the job's keys. Check --key and --to."
        if theirs.features != ours.features:
            return "other settings", f"The job's features are {', '.join(theirs.features)}."
        # A record that was overtaken is missing first, and counts as late only once it comes.
        if theirs.late or (key.late and (key.matched or theirs.time != ours.time)):
            return "late records", (
                f"The job learned {key.late:,} of the key's records out of order. "
                "A longer order.delay or order.idle waits for them."
            )
        if key.matched and theirs.time == ours.time:
            return "other settings", (
                f"The key's {key.matched:,} earlier messages match, so a limit took effect here, "
                "or the job was resumed with new settings."
            )
        if len(theirs.clusters) > self._settings.model.max_clusters:
            return "other settings", "The job has more clusters than model.max_clusters allows."
        if not key.matched and (evidence := _later_start(key, theirs, ours)):
            return "a later start", evidence
        if theirs.time != ours.time:
            return "other settings", "The events differ, so check [input] and the rules."
        return "other settings", "Both had the same events in the same order, so check [model]."


def _later_start(key: _KeyCheck, theirs: Summary, ours: Summary) -> str | None:
    """At the same count of events, the variant that started later has come further."""
    assert key.last
    final = key.summary()
    lead = key.records - key.last.records
    if lead < 0 or (lead > 0 and final.time == key.last.time):
        later = "job" if lead > 0 else "replay"
        return f"The {later} had {abs(lead):,} fewer of the key's events. Check --from."
    if lead and theirs.time and ours.time and theirs.time != ours.time:
        later = "job" if theirs.time > ours.time else "replay"
        gap = abs(theirs.time - ours.time)
        return f"After as many events, the {later} was {gap} further on. Check --from."
    return None


def _first_difference(theirs: Summary, ours: Summary) -> str:
    facts: list[tuple[str, Any, Any]] = [
        ("the number of events", theirs.events, ours.events),
        ("the number of clusters", len(theirs.clusters), len(ours.clusters)),
        *(
            (f"the {name} of cluster {job.id}", getattr(job, name), getattr(own, name))
            for job, own in zip(theirs.clusters, ours.clusters, strict=False)
            for name in _COMPARED
        ),
    ]
    name, job, own = next((fact for fact in facts if fact[1] != fact[2]), facts[0])
    if isinstance(job, list) and theirs.features == ours.features:
        values = zip(theirs.features, job, own, strict=True)
        feature, job, own = next(value for value in values if value[1] != value[2])
        name = f"{name} in {feature}"
    return f"{name} is {job} in the job and {own} in the replay"


def _records(summary: Summary) -> int:
    return summary.events + summary.outliers


def _digest(summary: Summary) -> int:
    clusters = [[getattr(cluster, name) for name in _COMPARED] for cluster in summary.clusters]
    return xxh3_64_intdigest(msgspec.msgpack.encode(clusters))
