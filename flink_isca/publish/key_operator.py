"""A visit to one key: stored bytes and a delivery in, messages and new bytes out.

A shadow's candidate lives inside the live key's state, so that it costs no visit of its own and can
be added or removed across a savepoint.
"""

import contextlib
import hashlib
from collections.abc import Iterator

import msgspec

from flink_isca.declare import plain
from flink_isca.decode.events import Events
from flink_isca.decode.variants import Variants
from flink_isca.errors import SettingsError, StateError
from flink_isca.model.summary import Summary
from flink_isca.order.delivery import Block, Timer
from flink_isca.publish.messages import Message, Output, Tombstone, output_of, outputs_of
from flink_isca.publish.summarizer import Shadow, Summarizer
from flink_isca.settings import Settings

_LIVE, _CANDIDATE = 0, 1
_SHARED = ("key", "time", "id", "time_unit", "max_future")
_WARM_EVENTS_PER_CLUSTER = 100


class KeyOperator:
    def __init__(self, live: Settings, candidate: Settings | None = None) -> None:
        self.live = live
        self.candidate = candidate and _beside(live, candidate)
        self.variants = Variants([live, self.candidate] if self.candidate else [live])
        described = msgspec.json.encode(self.candidate and plain(self.candidate))
        self._digest = hashlib.sha256(described).digest()[:8]

    @property
    def outputs(self) -> dict[Output, Settings]:
        """Each output in use, with the settings that shape its messages."""
        outputs = dict.fromkeys(outputs_of(self.live), self.live)
        return outputs | {"shadow": self.candidate} if self.candidate else outputs

    def load(self, key: str, stored: bytes | None) -> Summarizer:
        return (
            Summarizer.from_bytes(key, stored, self.live) if stored else Summarizer(key, self.live)
        )

    def visit(self, live: Summarizer, contents: Block | Timer) -> Iterator[tuple[Output, Message]]:
        given = Events.from_bytes(contents.data) if isinstance(contents, Block) else contents
        shadow = live.progress.shadow
        live.progress.shadow = Shadow(shadow.seq)
        # Before the live one learns, so that a copy of it does not get these events twice.
        candidate, warm_at = self._candidate_of(live, shadow)
        yield from ((output_of(message), message) for message in self._hand(_LIVE, live, given))
        if candidate is None:
            return
        for message in self._hand(_CANDIDATE, candidate, given):
            if isinstance(message, Summary):
                message.warming_up = message.events < warm_at
            if isinstance(message, Summary | Tombstone):
                yield "shadow", message
        state = candidate.to_bytes()
        live.progress.shadow = Shadow(candidate.progress.seq, self._digest, warm_at, state)

    def _hand(self, side: int, summarizer: Summarizer, given: Events | Timer) -> Iterator[Message]:
        if isinstance(given, Timer):
            return summarizer.on_timer(given)
        events = self.variants.events_of(side, given)
        return summarizer.on_events(events) if len(events) else iter(())

    def _candidate_of(self, live: Summarizer, shadow: Shadow) -> tuple[Summarizer | None, int]:
        if self.candidate is None:
            return None, 0
        if shadow.digest == self._digest:
            return Summarizer.from_bytes(live.key, shadow.state, self.candidate), shadow.warm_at
        candidate = Summarizer(live.key, self.candidate)
        enough = _WARM_EVENTS_PER_CLUSTER * self.candidate.model.max_clusters
        warm_at = min(live.model.events, enough)
        if self.candidate.input.features == self.live.input.features:
            with contextlib.suppress(StateError):  # the live model means nothing to the candidate
                candidate = Summarizer.from_bytes(live.key, live.to_bytes(), self.candidate)
                warm_at = 0
        candidate.progress.seq = shadow.seq
        return candidate, warm_at


def _beside(live: Settings, candidate: Settings) -> Settings:
    for name in _SHARED:
        if getattr(candidate.input, name) != getattr(live.input, name):
            raise SettingsError(f"A shadow shares the job's events, so it cannot set input.{name}.")
    features = candidate.input.features or live.input.features
    return Settings(
        input=msgspec.structs.replace(candidate.input, features=features),
        rules=candidate.rules,
        model=candidate.model,
        insight=candidate.insight,
        order=live.order,
        trigger=candidate.trigger,
    )
