"""One key's life: learn its events, notice its silences, and publish its summaries."""

import itertools
import math
from collections.abc import Iterator
from typing import Self

import lz4.block
import msgspec
import numpy as np

from flink_isca.decode.events import Events, last_position_at, record_time_at
from flink_isca.decode.rejected import Rejected
from flink_isca.insight.observer import Observer
from flink_isca.model import Model
from flink_isca.model.kernels.state import OUTLIER
from flink_isca.model.summary import Summary
from flink_isca.order.delivery import Timer
from flink_isca.publish.messages import Assignments, Message, Tombstone
from flink_isca.publish.trigger import Reason, Trigger
from flink_isca.settings import Settings
from flink_isca.stored import Format


class Shadow(msgspec.Struct, omit_defaults=True):
    """A candidate's summarizer. Its `seq` outlasts it, so that the next one's goes on rising."""

    seq: int = 0
    digest: bytes = b""  # of its settings
    warm_at: int = 0  # the events from which it is no longer warming up
    state: bytes = b""


class Progress(msgspec.Struct, array_like=True):
    """All that a key keeps beside its model."""

    seq: int = 0
    late: int = 0
    position: int = -1  # a record that sorts before this is late
    heard: int | None = None  # the newest record time, in ms
    clock: float | None = None  # the newest event time
    trigger: Trigger = msgspec.field(default_factory=Trigger)
    observer: Observer = msgspec.field(default_factory=Observer)
    shadow: Shadow = msgspec.field(default_factory=Shadow)


# The progress is compressed: it holds many small numbers, and the last message's centres twice.
# A tiny model holds those centres too, so the start of its bytes is the dictionary.
_FORMAT = Format("key state", tuple[bytes, bytes])
_DICTIONARY = slice(2048)
_PROGRESS = msgspec.msgpack.Decoder(Progress)


class Summarizer:
    def __init__(self, key: str, settings: Settings) -> None:
        self.key, self.settings = key, settings
        self._start()

    def on_events(self, events: Events) -> Iterator[Message]:
        """Learn this key's next events, which are sorted by position."""
        positions = events.positions
        self.progress.late += int(positions.searchsorted(self.progress.position))
        for start, stop in itertools.pairwise([0, *self._silences(positions), len(events)]):
            yield from self._pass_time(record_time_at(int(positions[start])))
            newest = int(positions[stop - 1])
            self.progress.position = max(self.progress.position, newest)
            self.progress.heard = max(self.progress.heard or 0, record_time_at(newest))
            yield from self._learn(events.cut(slice(start, stop)))

    def on_timer(self, timer: Timer) -> Iterator[Message]:
        if self.is_blank:
            return
        trigger = self.progress.trigger
        unpublished = self.model.events > trigger.events
        match timer.occasion:
            case "idle" | "end" if unpublished:
                yield self._publish(timer.occasion)
            case "check" if unpublished:
                if reason := trigger.change(self.model, self.settings.trigger):
                    yield self._publish(reason)
            case "resumed":
                yield self._publish("resumed")
            case "silence":
                yield from self._pass_time(timer.record_time, announce=True)

    @property
    def is_blank(self) -> bool:
        """Whether there is nothing to store: the key is new, or has been forgotten."""
        return self.progress.heard is None

    def to_bytes(self) -> bytes:
        progress, model = msgspec.msgpack.encode(self.progress), self.model.to_bytes()
        return _FORMAT.encode((lz4.block.compress(progress, dict=model[_DICTIONARY]), model))

    @classmethod
    def from_bytes(cls, key: str, data: bytes, settings: Settings) -> Self:
        """Continue under `settings`, which need not be those that the bytes were written under."""
        summarizer = cls.__new__(cls)
        summarizer.key, summarizer.settings = key, settings
        progress, model = _FORMAT.decode(data)
        summarizer.progress = _PROGRESS.decode(
            lz4.block.decompress(progress, dict=model[_DICTIONARY])
        )
        summarizer.model = Model.from_bytes(model, settings.model)
        return summarizer

    def _start(self) -> None:
        self.progress = Progress()
        self.model = Model(self.settings.model, self.settings.input.features)

    def _silences(self, positions: np.ndarray) -> list[int]:
        """The events that end a silence long enough to matter."""
        limit = 1000 * min(self.settings.model.max_cluster_age, self.settings.order.forget_after)
        if record_time_at(int(positions[-1])) - record_time_at(int(positions[0])) < limit:
            return []
        return (np.flatnonzero(np.diff(record_time_at(positions)) >= limit) + 1).tolist()

    def _pass_time(self, record_time: int, announce: bool = False) -> Iterator[Message]:
        """A timer and the key's next record both come through here, so they do the same."""
        if (heard := self.progress.heard) is None:
            return
        silence, age = (record_time - heard) / 1000, self.settings.model.max_cluster_age
        if silence >= self.settings.order.forget_after:
            self._start()
            yield Tombstone(self.key)
        elif silence >= age:
            self.model.expire_all()
            if announce:
                # A record from inside the silence would have saved the clusters, so it is late.
                self.progress.position = last_position_at(heard + math.ceil(age * 1000) - 1)
                yield self._publish("expired")

    def _learn(self, events: Events) -> Iterator[Message]:
        progress, model = self.progress, self.model
        values, weights = np.ascontiguousarray(events.values), np.ascontiguousarray(events.weights)
        times = clocks = None
        if events.times is not None:
            times = np.ascontiguousarray(events.times)
            clocks = np.maximum.accumulate(times)
            if progress.clock is not None:
                np.maximum(clocks, progress.clock, out=clocks)
        clusters = np.empty(len(events), np.int64)
        distances = np.empty(len(events)) if self.settings.output.assignments else None

        start = 0
        while start < len(events):
            coming = None if clocks is None else clocks[start:]
            ahead = progress.trigger.next_look(model, coming, len(events) - start)
            rows = slice(start, len(events) if ahead is None else start + ahead)
            model.learn(
                values[rows],
                None if times is None else times[rows],
                weights[rows],
                None if events.ids is None else events.ids[rows],
                (clusters[rows], None if distances is None else distances[rows]),
            )
            progress.observer.note(clusters[rows])
            start = rows.stop
            if clocks is not None:
                progress.clock = float(clocks[start - 1])
            if ahead and (
                reason := progress.trigger.look(model, progress.clock, self.settings.trigger)
                or progress.observer.look(model)
            ):
                yield self._publish(reason)
        if distances is not None and events.ids is not None:
            yield Assignments(self.key, events.ids, clusters, distances)
        if self.settings.model.outlier_deviations:
            yield from self._outliers(events, clusters)

    def _outliers(self, events: Events, clusters: np.ndarray) -> Iterator[Rejected]:
        limit = self.settings.model.outlier_deviations
        for row in np.flatnonzero(clusters == OUTLIER):
            # The record's own bytes stayed behind at the decoder.
            fields = dict(zip(self.model.features, events.values[row].tolist(), strict=True))
            position: dict[str, str | int] = {"key": self.key}
            if events.ids is not None:
                position["id"] = events.ids[row].decode()
            reason = f"a feature is more than {limit:g} deviations from its mean"
            yield Rejected.of(msgspec.json.encode(fields), position, "outlier", reason)

    def _publish(self, reason: Reason) -> Summary:
        progress = self.progress
        progress.seq += 1
        summary = msgspec.structs.replace(
            self.model.summary(), key=self.key, seq=progress.seq, reason=reason, late=progress.late
        )
        progress.observer.annotate(
            summary, self.settings.insight, self.settings.model, self.model.newcomers
        )
        self.model.clear_changes()
        progress.trigger.remember(self.model, progress.clock)
        return summary
