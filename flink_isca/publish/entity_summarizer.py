"""One key's life with `--entity`: keep its entities' profiles, and cluster them at each step.

Steps come at points that the events fix, and only they change the state that later steps build on.
A message for idleness or the end of the input does the same work on a copy.
"""

import copy
import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import msgspec
import numpy as np
from msgspec.structs import astuple

from flink_isca.compiled.layout import Array
from flink_isca.decode.events import Events
from flink_isca.entities.blocks import Pages
from flink_isca.entities.census import Census
from flink_isca.entities.changes import updates
from flink_isca.entities.describe import describe
from flink_isca.entities.ledger import Index, Ledger
from flink_isca.entities.records import EntityUpdates
from flink_isca.entities.succession import Succession
from flink_isca.entities.timing import Times, Timing
from flink_isca.errors import StateError
from flink_isca.fields import Field
from flink_isca.order.delivery import Timer
from flink_isca.order.silence import KeyClock
from flink_isca.publish.key_logic import KeyLogic
from flink_isca.publish.key_state import Shadow
from flink_isca.publish.messages import Message, Tombstone
from flink_isca.settings import Settings
from flink_isca.stored import Format

MARK = b"\0\0"  # begins the stored state, where that of a key without entities has its version

# A step's work grows with the entities, so it waits for so many events for each of them.
_EVENTS_PER_ENTITY, _LEAST_EVENTS = 3, 256
# Then it is due when the events have grown by this share or this number, or after this much time.
# After a whole window far fewer will do.
_GROWTH, _MOST_EVENTS, _SHARE_OF_WINDOW = 0.25, 200_000, 0.1
# While events keep coming, they are shown after so many seconds, and more for each entity.
_WAIT, _WAIT_PER_ENTITY = 60.0, 0.0002


class _LastStep(msgspec.Struct, omit_defaults=True):
    events: int = 0
    time: float = -math.inf
    entities: int = 0
    next_cluster: int = 0
    labels: dict[int, str] = {}  # by segment
    succession: Succession = msgspec.field(default_factory=Succession)

    def next_in(self, events: int, clocks: Array, window: float) -> int | None:
        """The row at which the next step is due, of the events that follow so many others."""
        least = max(_LEAST_EVENTS, _EVENTS_PER_ENTITY * self.entities)
        most = max(least, min(int(_GROWTH * self.events), _MOST_EVENTS))
        clocks = clocks[: max(self.events + most - events, 1)]
        new = events - self.events + 1 + np.arange(len(clocks))
        due = new >= most
        if self.time > -math.inf:
            due |= (new >= least) & (clocks >= self.time + _SHARE_OF_WINDOW * window)
            due |= (new >= self.entities / 4) & (clocks >= self.time + window)
        return int(due.argmax()) if due.any() else None


class _LastMessage(msgspec.Struct, omit_defaults=True):
    events: int = 0
    clusters: int = 0
    labels: dict[int, str] = {}
    is_final: bool = True  # whether the end of the input has nothing to add
    checks: int = 0  # since then


class EntityState(msgspec.Struct, omit_defaults=True):
    """All but the pages. It is small, since every delivery writes it."""

    entity: str | None
    features: tuple[Field, ...]
    seq: int = 0
    clock: KeyClock = msgspec.field(default_factory=KeyClock)
    timing: Timing = msgspec.field(default_factory=Timing)
    index: Index = msgspec.field(default_factory=Index)
    step: _LastStep = msgspec.field(default_factory=_LastStep)
    message: _LastMessage = msgspec.field(default_factory=_LastMessage)
    shadow: Shadow = msgspec.field(default_factory=Shadow)


_FORMAT = Format("state of a key's entities", EntityState)


class Placed(NamedTuple):
    """Some entities, with their profiles in the summary's `features`. Below zero is none."""

    ids: Array
    rows: Array
    clusters: Array
    segments: Array


class EntitySummarizer(KeyLogic[EntityState]):
    def __init__(self, key: str, settings: Settings, pages: Pages) -> None:
        self.key, self.settings, self.pages = key, settings, pages
        self.state = EntityState(settings.entity.field, settings.input.clustered)
        self._final: Census | None = None

    def on_timer(self, timer: Timer) -> Iterator[Message]:
        if self.is_blank:
            return
        last, unpublished = self.state.message, self.events > self.state.message.events
        match timer.occasion:
            case "idle" if unpublished:
                yield from self._publish("idle")
            case "end" if unpublished or not last.is_final:
                yield from self._publish("end")
            case "check" if unpublished:
                last.checks += 1
                wait = _WAIT + _WAIT_PER_ENTITY * self.state.step.entities
                if last.checks * self.settings.order.idle >= wait:
                    yield from self._publish("refresh")
            case "resumed":
                yield from self._publish("resumed")
            case "silence":
                yield from self._pass_time(timer.record_time)

    @property
    def events(self) -> int:
        return self.state.index.events

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.settings, self.state.index, self.pages)

    def placed(self) -> Iterator[Placed]:
        """Every live entity as the last message left it, if that was at the end of the input."""
        census = self._final or self._census("end")
        clusters = np.array([*(cluster.id for cluster in census.summary.clusters), -1])
        segments = census.segments
        for block in census.profiles():
            places = census.places[block.start][1]
            yield Placed(block.ids, block.values, clusters[places], segments[places])

    def to_bytes(self) -> bytes:
        return MARK + _FORMAT.encode(self.state)

    @classmethod
    def from_bytes(cls, key: str, data: bytes, settings: Settings, pages: Pages) -> Self:
        """Continue under `settings`, which need not be those that the bytes were written under."""
        summarizer = cls(key, settings, pages)
        wanted, stored = summarizer.state, _FORMAT.decode(data.removeprefix(MARK))
        for name, before, now in (
            ("entity.field", stored.entity, wanted.entity),
            ("the features", *(list(map(astuple, s.features)) for s in (stored, wanted))),
        ):
            if before != now:
                raise StateError(
                    f"The stored profiles were built with {name} {before!r}, and mean nothing with "
                    f"{now!r}. Change that back, or start with a new output."
                )
        summarizer.state = stored
        return summarizer

    def _pass_time(self, record_time: int) -> Iterator[Message]:
        if self.state.clock.silence_until(record_time, self.settings) != "forgotten":
            return
        for _, roll in self.ledger.rolls():
            if len(ids := roll.ids[roll.marks["written"] > 0]):
                yield EntityUpdates.forgetting(self.key, ids, self.state.timing.now)
        self.pages.clear()
        self.state = EntityState(self.state.entity, self.state.features)
        yield Tombstone(self.key)

    def _add(self, events: Events) -> Iterator[Message]:
        timing, window, self._final = self.state.timing, self.settings.entity.window, None
        times = Times.absent(len(events))
        if events.times is not None:
            times = timing.read(events.times, self.events, window)
        if not self.events:
            self.state.step.time = float(times.clocks[0])
        start = 0
        while start < len(events):
            due = self.state.step.next_in(self.events, times.clocks[start:], window)
            rows = slice(start, len(events) if due is None else start + due + 1)
            self.ledger.add(events.cut(rows), times.cut(rows), timing.now)
            timing.advance(times.cut(rows), window)
            if due is not None:
                yield from self._publish("step")
            start = rows.stop

    def _census(self, reason: str) -> Census:
        state, settings = self.state, self.settings
        census = Census(settings, self.ledger, state.timing)
        summary = census.summary
        summary.key, summary.reason, summary.entity = self.key, reason, state.entity
        summary.events, summary.late = self.events, state.clock.late
        summary.stray_times = state.index.strays
        summary.limits = self.settings.insight.limits
        for number, cluster in enumerate(summary.clusters, state.step.next_cluster):
            cluster.id = number
        is_young = state.timing.now - state.timing.since < settings.entity.window
        succession = state.step.succession
        if reason != "step":
            succession = copy.deepcopy(succession)
        succession.annotate(
            summary, settings.insight, census.overlaps, census.units.chance, is_young
        )
        census.hold_borders()
        return census

    def _publish(self, reason: str) -> Iterator[Message]:
        state, census = self.state, self._census(reason)
        summary, step = census.summary, state.step
        state.seq = summary.seq = state.seq + 1
        describe(census, self.settings.input.described)
        yield summary
        yield from updates(census, self.ledger, step.labels, state.message.labels)
        is_final = reason in ("step", "end")
        state.message = _LastMessage(self.events, len(summary.clusters), census.labels, is_final)
        self._final = census if is_final else None
        if reason == "step":
            step.events, step.time, step.labels = self.events, census.now, census.labels
            step.entities = summary.entities or 0
            step.next_cluster += len(summary.clusters)
