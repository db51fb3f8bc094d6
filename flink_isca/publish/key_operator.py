"""The one driver of the per-key logic: fetch a key's state, hand it events or a timer, store it.

A shadow's candidate lives inside the live key's state, so that it costs no state access of its own
and can be added or removed across a savepoint.
"""

import collections
import contextlib
import functools
import hashlib
import logging
from collections.abc import Iterator
from typing import Any

import msgspec

from flink_isca.declare import plain
from flink_isca.decode.events import Events
from flink_isca.decode.variants import Variants
from flink_isca.entities.blocks import Pages, PagesInMemory
from flink_isca.entities.profiles import Profiler
from flink_isca.errors import SettingsError, StateError
from flink_isca.model.summary import Summary
from flink_isca.order.delivery import Timer
from flink_isca.order.watch import SilenceWatch
from flink_isca.publish import entity_summarizer
from flink_isca.publish.entity_summarizer import EntitySummarizer, Placed
from flink_isca.publish.key_state import Shadow
from flink_isca.publish.messages import Message, Output, Tombstone, output_of, outputs_of
from flink_isca.publish.summarizer import Summarizer
from flink_isca.settings import Settings

log = logging.getLogger(__name__)

LIVE, CANDIDATE = 0, 1
_SHARED = ("key", "time", "id", "time_unit", "time_format", "day_first", "max_future")
_CANDIDATES_OWN = ("input", "rules", "entity", "model", "insight", "trigger")
_WARM_EVENTS_PER_CLUSTER = 100
MOST_LIVE_KEYS = 1024


AnySummarizer = Summarizer | EntitySummarizer


class KeyStates:
    """Where the keys are kept between two deliveries."""

    def load(self, key: str, settings: Settings) -> AnySummarizer:
        raise NotImplementedError

    def store(self, summarizer: AnySummarizer) -> None:
        raise NotImplementedError

    def pages(self, key: str, variant: int) -> Pages:
        """For a key's entities."""
        return self._pages[key, variant]

    @functools.cached_property
    def _pages(self) -> dict[tuple[str, int], PagesInMemory]:
        return collections.defaultdict(PagesInMemory)

    def summarizer_of(
        self, key: str, data: bytes | None, settings: Settings, variant: int = LIVE
    ) -> AnySummarizer:
        """No bytes mean that the key is new or forgotten."""
        if data and data.startswith(entity_summarizer.MARK) != bool(settings.entity.field):
            built, given = ("without", "with") if settings.entity.field else ("with", "without")
            raise StateError(
                f"The stored state was built {built} --entity, and means nothing {given} it. "
                "Change that back, or start with a new output."
            )
        if not settings.entity.field:
            return Summarizer.from_bytes(key, data, settings) if data else Summarizer(key, settings)
        pages = self.pages(key, variant)
        if data:
            return EntitySummarizer.from_bytes(key, data, settings, pages)
        return EntitySummarizer(key, settings, pages)


class InMemory(KeyStates):
    """The first keys stay as they are. Any further ones wait as bytes, which take far less room."""

    def __init__(self) -> None:
        self._live: dict[str, AnySummarizer] = {}
        self._stored: dict[str, bytes] = {}

    def sorted_keys(self) -> list[str]:
        return sorted([*self._live, *self._stored])

    def load(self, key: str, settings: Settings) -> AnySummarizer:
        return self._live.get(key) or self.summarizer_of(key, self._stored.get(key), settings)

    def store(self, summarizer: AnySummarizer) -> None:
        key = summarizer.key
        if key in self._live or (len(self._live) < MOST_LIVE_KEYS and key not in self._stored):
            self._live[key] = summarizer
        else:
            self._stored[key] = summarizer.to_bytes()

    def hold(self, key: str, settings: Settings) -> None:
        """Keep a key as it is until `release`, which spares turning it into bytes."""
        self._live[key] = self.load(key, settings)

    def release(self, key: str) -> None:
        self._live.pop(key, None)
        self._stored.pop(key, None)
        self._pages.pop((key, LIVE), None)


class InBytes(KeyStates):
    """Subclasses say where the bytes are."""

    def read(self, key: str) -> bytes | None:
        raise NotImplementedError

    def write(self, key: str, data: bytes) -> None:
        raise NotImplementedError

    def load(self, key: str, settings: Settings) -> AnySummarizer:
        return self.summarizer_of(key, self.read(key), settings)

    def store(self, summarizer: AnySummarizer) -> None:
        self.write(summarizer.key, b"" if summarizer.is_blank else summarizer.to_bytes())


class KeyOperator:
    def __init__(self, live: Settings, candidate: Settings | None = None) -> None:
        self.live = live
        self.candidate = candidate and _beside(live, candidate)
        self.variants = Variants([live, self.candidate] if self.candidate else [live])
        if live.entity.field:
            for own in (live, self.candidate or live):
                own.insight.check_rules(Profiler(own, {}, 0, 0).features)
        elif self.candidate:  # Settings that make no model are refused now, and not at each key.
            Summarizer("", self.candidate)
        self.states: KeyStates = InMemory()
        changes = _changes(plain(live), plain(self.candidate or live))
        self._digest = hashlib.sha256(msgspec.json.encode(changes, order="sorted")).digest()[:8]

    @property
    def outputs(self) -> dict[Output, Settings]:
        """Each output in use, with the settings that shape its messages."""
        outputs = dict.fromkeys(outputs_of(self.live), self.live)
        return outputs | {"shadow": self.candidate} if self.candidate else outputs

    @functools.cached_property
    def _watch(self) -> SilenceWatch:
        """For `on_events`. The job, which delivers to each key itself, has its own."""
        return SilenceWatch(self.live)

    def summarizer(self, key: str) -> Summarizer:
        """The live variant of a key, to be read."""
        summarizer = self.states.load(key, self.live)
        assert isinstance(summarizer, Summarizer), "entities have no model between their steps"
        return summarizer

    def placed(self, key: str) -> Iterator[Placed]:
        """A key's entities, as the end of the input finds them."""
        summarizer = self.states.load(key, self.live)
        assert isinstance(summarizer, EntitySummarizer)
        return summarizer.placed()

    def on_events(self, events: Events) -> Iterator[tuple[Output, Message]]:
        """Events of any keys, in the order in which they are to be learned."""
        yield from (("alerts", alert) for alert in self._watch.on_events(events))
        for key, own in events.by_key():
            yield from self.deliver(key, own)

    def on_end(self) -> Iterator[tuple[Output, Message]]:
        """The last message of each key in memory, in order of key. Each is then let go."""
        states = self.states
        assert isinstance(states, InMemory)
        yield from (("alerts", alert) for alert in self._watch.on_end())
        del self._watch
        for key in states.sorted_keys():
            states.hold(key, self.live)
            yield from self.deliver(key, Timer("end"))
            states.release(key)

    def deliver(self, key: str, given: Events | Timer) -> Iterator[tuple[Output, Message]]:
        """The state is stored once all messages have been taken."""
        live = self.states.load(key, self.live)
        shadow = live.state.shadow
        live.state.shadow = kept = Shadow(shadow.seq)
        shadowed: list[Message] = []
        if self.candidate:  # first, so that a copy of the live one does not get these events twice
            try:
                shadowed, kept = self._run_shadow(live, shadow, self.candidate, given)
            except Exception:  # An experiment must not stop the live job.
                log.exception("The shadow of the key %r failed, and starts again.", key)
        for message in self._hand(LIVE, live, given):
            yield output_of(message), message
        live.state.shadow = kept
        if self.live.entity.field and (live.is_blank or (shadow.state and not kept.state)):
            self.states.pages(key, CANDIDATE).clear()
        for message in shadowed:
            yield "shadow", message
        self.states.store(live)

    def _run_shadow(
        self, live: AnySummarizer, shadow: Shadow, settings: Settings, given: Events | Timer
    ) -> tuple[list[Message], Shadow]:
        candidate, warm_at = self._candidate_of(live, shadow, settings)
        messages: list[Message] = []
        for message in self._hand(CANDIDATE, candidate, given):
            if isinstance(message, Summary):
                message.warming_up = message.events < warm_at or _is_younger(candidate, live)
            if isinstance(message, Summary | Tombstone):
                messages.append(message)
        return messages, Shadow(candidate.state.seq, self._digest, warm_at, candidate.to_bytes())

    def _hand(self, variant: int, own: AnySummarizer, given: Events | Timer) -> Iterator[Message]:
        if isinstance(given, Timer):
            return own.on_timer(given)
        events = self.variants.events_of(variant, given)
        return own.on_events(events) if len(events) else iter(())

    def _candidate_of(
        self, live: AnySummarizer, shadow: Shadow, settings: Settings
    ) -> tuple[AnySummarizer, int]:
        restore = functools.partial(
            self.states.summarizer_of, live.key, settings=settings, variant=CANDIDATE
        )
        if shadow.digest in (self._digest, None):
            with contextlib.suppress(StateError):  # it was a shadow of other features
                return restore(shadow.state), shadow.warm_at
        if isinstance(live, EntitySummarizer):
            self.states.pages(live.key, CANDIDATE).clear()
        try:
            candidate, warm_at = restore(live.to_bytes()), 0
        except StateError:  # the live model means nothing to the candidate
            enough = _WARM_EVENTS_PER_CLUSTER * settings.model.max_clusters
            candidate, warm_at = restore(None), min(counts_of(live)["accepted"], enough)
        else:
            if isinstance(live, EntitySummarizer):
                live.ledger.copy_to(self.states.pages(live.key, CANDIDATE))
        candidate.state.seq = shadow.seq
        return candidate, warm_at


def counts_of(summarizer: AnySummarizer) -> dict[str, int]:
    """For the job's metrics. All but `clusters` only rise."""
    counts = {"late": summarizer.state.clock.late}
    if isinstance(summarizer, EntitySummarizer):
        clusters = summarizer.state.message.clusters
        return counts | {"accepted": summarizer.events, "clusters": clusters}
    model = summarizer.model
    counts |= {"merges": model.merges, "forced_merges": model.forced_merges}
    counts["stray_times"] = model.stray_times
    return counts | {"accepted": model.events, "clusters": summarizer.state.trigger.clusters}


def _is_younger(candidate: AnySummarizer, live: AnySummarizer) -> bool:
    """Whether the candidate's profiles began later than the live ones, and within its window."""
    if not isinstance(candidate, EntitySummarizer) or not isinstance(live, EntitySummarizer):
        return False
    own, start = candidate.state.timing, live.state.timing.since
    return own.since > max(start, own.now - candidate.settings.entity.window)


def _beside(live: Settings, candidate: Settings) -> Settings:
    replace = msgspec.structs.replace
    for name in _SHARED:
        if getattr(candidate.input, name) != getattr(live.input, name):
            raise SettingsError(f"A shadow shares the job's events, so it cannot set input.{name}.")
    if candidate.entity.field != live.entity.field:
        raise SettingsError("A shadow shares the job's events, so it cannot set entity.field.")
    own = {section: getattr(candidate, section) for section in _CANDIDATES_OWN}
    own["input"] = replace(candidate.input, features=own["input"].features or live.input.features)
    return replace(live, **own, output=replace(live.output, assignments=False))


def _changes(live: Any, candidate: Any) -> Any:
    """The settings in which a candidate differs. A release that adds a setting adds none here."""
    if not isinstance(live, dict) or not isinstance(candidate, dict):
        return candidate
    return {
        name: _changes(live.get(name), value)
        for name, value in candidate.items()
        if name != "output" and value != live.get(name)
    }
