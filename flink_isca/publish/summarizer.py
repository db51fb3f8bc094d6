"""One key's life: learn its events, notice its silences, and publish its summaries."""

import itertools
from collections.abc import Iterator
from typing import Self

import msgspec
import numpy as np

from flink_isca.alerts import AlertRecord
from flink_isca.decode.events import Events
from flink_isca.decode.rejected import Rejected
from flink_isca.insight.alert_log import Moment
from flink_isca.insight.episodes import BEGAN, NO_NEWS
from flink_isca.insight.names import TellingWords
from flink_isca.limits import LATEST_TIME
from flink_isca.model.event_model import EventModel
from flink_isca.model.kernels.state import OUTLIER
from flink_isca.model.summary import Summary
from flink_isca.order.delivery import Timer
from flink_isca.publish import key_state
from flink_isca.publish.first_events import FirstEvents
from flink_isca.publish.key_logic import KeyLogic
from flink_isca.publish.key_state import KeyState
from flink_isca.publish.messages import Assignments, Message, Tombstone
from flink_isca.publish.trigger import Reason
from flink_isca.settings import Settings


class Summarizer(KeyLogic[KeyState]):
    def __init__(self, key: str, settings: Settings) -> None:
        self.key, self.settings = key, settings
        self._start()

    def on_events(self, events: Events) -> Iterator[Message]:
        return itertools.chain(self._adopt_alerts(), super().on_events(events))

    def on_timer(self, timer: Timer) -> Iterator[Message]:
        if self.is_blank:
            return
        yield from self._adopt_alerts()
        trigger = self.state.trigger
        unpublished = self.model.events > trigger.events
        match timer.occasion:
            case "idle" | "end" if unpublished:
                yield self._publish(timer.occasion)
            case "end" if not trigger.was_final and self.state.observer.reviews.is_behind(
                self.model
            ):
                yield self._publish("end")
            case "check" if unpublished:
                if reason := trigger.change(self.model, self.settings.trigger):
                    yield self._publish(reason)
            case "resumed":
                yield self._publish("resumed")
            case "silence":
                yield from self._pass_time(timer.record_time, announce=True)

    def to_bytes(self) -> bytes:
        return key_state.encode(self.state, self.model)

    @classmethod
    def from_bytes(cls, key: str, data: bytes, settings: Settings) -> Self:
        """Continue under `settings`, which need not be those that the bytes were written under."""
        summarizer = cls.__new__(cls)
        summarizer.key, summarizer.settings = key, settings
        summarizer.state, summarizer.model = key_state.decode(data, settings)
        summarizer.state.describer.follow(settings.input.described)
        return summarizer

    def _start(self) -> None:
        self.state = KeyState(first=FirstEvents.under(self.settings))
        self.model = EventModel(self.settings.model, self.settings.input.clustered)
        self.state.describer.follow(self.settings.input.described)

    def _pass_time(self, record_time: int, announce: bool = False) -> Iterator[Message]:
        match self.state.clock.silence_until(record_time, self.settings):
            case "forgotten":
                self.state.observer.alerts.clear("forgotten", self._now)
                yield from self.state.observer.alerts.log.take()
                self._start()
                yield Tombstone(self.key)
            case "expired":
                now = self._now
                self.model.expire_all()
                self.state.first = None
                self.state.observer.restart(self.model, now)
                yield from self.state.observer.alerts.log.take()
                if announce:
                    self.state.clock.confirm_expiry(self.settings)
                    yield self._publish("expired")

    def _add(self, events: Events) -> Iterator[Message]:
        state, model, texts = self.state, self.model, events.words.texts
        if state.first and not state.first.add(events, model):
            state.first = None
        width = model.input_width
        values, described = events.values[:, :width], events.values[:, width:]
        values, weights = np.ascontiguousarray(values), np.ascontiguousarray(events.weights)
        times = None if (times := events.times) is None else np.ascontiguousarray(times)
        count, observer, insight = len(events), state.observer, self.settings.insight
        clusters, scores = np.empty(count, np.int64), np.empty(count)
        distances = segments = None
        if self.settings.output.assignments:
            distances, segments = np.empty(count), np.full(count, -1)

        if observer.is_due(model, insight):  # as after an upgrade
            yield from self._check(NO_NEWS)
        start = 0
        while start < count:
            check_at = min(state.trigger.check_at_events, observer.check_at)
            stop = min(start + max(check_at - model.events, 1), count)
            stop, news = observer.scan(values, times, start, stop, insight)
            rows, start = slice(start, stop), stop
            own, joined, scored = values[rows], clusters[rows], scores[rows]
            model.learn(
                own,
                None if times is None else times[rows],
                weights[rows],
                None if events.ids is None else events.ids[rows],
                (joined, None if distances is None else distances[rows]),
                texts,
                scores=scored,
            )
            if state.describer.tallies:
                state.describer.note(own, described[rows], weights[rows], joined, texts)
            observer.note(
                model, own, joined, scored, texts, None if segments is None else segments[rows]
            )
            if news or model.events >= check_at:
                yield from self._check(news, own[-1], None if times is None else times[stop - 1])
        if distances is not None and segments is not None and events.ids is not None:
            yield Assignments(self.key, events.ids, clusters, distances, segments, times, scores)
        if self.settings.model.outlier_deviations:
            yield from self._outliers(events, clusters)

    def _check(
        self, news: int, event: np.ndarray | None = None, time: float | None = None
    ) -> Iterator[Message]:
        """The segments advance first, so that a message shows them as they now are.

        `news` is what the observer found in the last `event`, which is of this `time`.
        """
        state, model, settings = self.state, self.model, self.settings
        if news or state.observer.is_due(model, settings.insight):
            now, log = self._now, state.observer.alerts.log
            # The clock waits for a few events after a pause, and an alert must not.
            if news == BEGAN and time is not None and now.clock < time <= LATEST_TIME:
                now = now._replace(clock=float(time))
            state.describer.check(model)
            state.observer.check(model, settings.insight, now, self._words, news, event)
            if log.unsent:
                state.trigger.hear(records := log.take())
                yield from records
        if state.trigger.is_due(model, settings.trigger) and (
            reason := state.trigger.check(model, settings.trigger)
        ):
            yield self._publish(reason)

    def _adopt_alerts(self) -> list[AlertRecord]:
        log = self.state.observer.alerts.log
        if log.in_force:
            log.adopt(self.key)
        return log.take()

    @property
    def _now(self) -> Moment:
        return Moment(self.key, self.state.seq + 1, self.model.clock, self.model.events)

    @property
    def _words(self) -> TellingWords | None:
        """An array's items say nothing to a reader, so the words of a described text stand in."""
        if self.state.describer.tallies and any(
            field.kind == "array" for field in self.model.input_fields
        ):
            return lambda members: self.state.describer.telling_words(self.model, members)
        return None

    def _outliers(self, events: Events, clusters: np.ndarray) -> Iterator[Rejected]:
        limit = self.settings.model.outlier_deviations
        for row in np.flatnonzero(clusters == OUTLIER):
            # The record's own bytes stayed behind at the decoder.
            values = iter(events.values[row].tolist())
            fields = {
                field.name: field.read(values, events.words.texts)
                for field in self.model.input_fields
            }
            position: dict[str, str | int] = {"key": self.key}
            if events.ids is not None:
                position["id"] = events.ids[row].decode()
            reason = f"a feature is more than {limit:g} deviations from its mean"
            yield Rejected.of(msgspec.json.encode(fields), position, "outlier", reason)

    def _publish(self, reason: Reason) -> Summary:
        state = self.state
        state.seq += 1
        summary = self.model.summary()
        summary.key, summary.seq, summary.reason = self.key, state.seq, reason
        summary.late = state.clock.late
        unchanged = self.model.events == state.trigger.events
        is_final = reason == "end" or (state.trigger.was_final and unchanged)
        state.observer.annotate(summary, self.model, self.settings.insight, self._words, is_final)
        state.describer.annotate(summary, self.model)
        summary.described = list(self.settings.input.described)
        summary.weighted_by = self.settings.input.weight
        summary.limits = self.settings.insight.limits
        self.model.clear_changes()
        state.trigger.remember(self.model, is_final)
        return summary
