"""A key's segments, traffic and alerts over time.

They advance only at checks, which the key's events fix. A message reads them and changes nothing,
so they are the same whenever messages are sent. At some checks the clusters are reviewed.
"""

import math
from collections.abc import Mapping

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.insight.alert_log import Moment
from flink_isca.insight.alerts import Alerts
from flink_isca.insight.episodes import NO_NEWS
from flink_isca.insight.names import TellingWords
from flink_isca.insight.review import Reviews
from flink_isca.insight.settings import InsightSettings
from flink_isca.insight.traffic import Traffic
from flink_isca.limits import FIRST_GROUPING
from flink_isca.model.core import Model
from flink_isca.model.event_model import EventModel
from flink_isca.model.summary import Summary

CHECK_EVENTS = 512
_AGED_EVENTS = 1000
_NONE_RETURNED = np.empty(0, np.int64)
_MOST_CREDIT = 3.0  # early reviews in a row


class Observer(msgspec.Struct, omit_defaults=True):
    """It only ever reads the model. Counts of events are the model's."""

    check_at: int = FIRST_GROUPING
    credit: float = _MOST_CREDIT
    # When the traffic last aged:
    aged_events: int = 0
    aged_time: float = -math.inf
    halvings: float = math.inf

    reviews: Reviews = msgspec.field(default_factory=Reviews)
    traffic: Traffic = msgspec.field(default_factory=Traffic)
    alerts: Alerts = msgspec.field(default_factory=Alerts)

    def scan(
        self, values: Array, times: Array | None, start: int, stop: int, settings: InsightSettings
    ) -> tuple[int, int]:
        """Before these rows are learned: where to stop, and any news that calls for a check."""
        if not (ranges := self.alerts.ranges) or not settings.sensitivity:
            return stop, NO_NEWS
        return ranges.scan(values, times, start, stop, settings.time_zone, settings.sensitivity)

    def note(
        self,
        model: EventModel,
        values: Array,
        clusters: Array,
        scores: Array,
        texts: Mapping[float, str],
        segments: Array | None,
    ) -> None:
        """Count events that have just joined `clusters`. `segments` receives theirs, if any."""
        if not (landmarks := self.reviews.landmarks).scale:
            return
        rows = landmarks.place(clusters, columns := model.columns(values))
        self.traffic.note(rows)
        homes = self.alerts.homes
        returned = homes.place(columns, landmarks.space) if homes else _NONE_RETURNED
        self.alerts.note(rows, scores, returned, values, texts)
        if segments is not None:
            owners = landmarks.table["segment"]
            segments[:] = np.concatenate([owners, owners, [-1]])[rows]

    def restart(self, model: Model, now: Moment) -> None:
        """All clusters have expired. The ids stay, for the kinds of event that return."""
        self.reviews.restart(model)
        self.alerts.clear("expired", now)
        self.traffic, self.check_at = Traffic(), self.reviews.review_at

    def is_due(self, model: Model, settings: InsightSettings) -> bool:
        """Whether to check now: at `check_at`, or before the first event under a new setting."""
        return model.events >= self.check_at or self.reviews.is_overruled(settings)

    def check(
        self,
        model: EventModel,
        settings: InsightSettings,
        now: Moment,
        words: TellingWords | None,
        news: int,
        event: Array | None,
    ) -> None:
        """The shares are judged within the borders by which they were counted."""
        reviews, alerts, events = self.reviews, self.alerts, now.events
        found = alerts.judge(news, now, model, reviews, settings)
        is_outdated = model.newcomers > reviews.newcomers
        is_enough = events - self.aged_events >= min(_AGED_EVENTS, events / 8)
        if is_enough or abs(now.clock - self.aged_time) >= settings.window:
            is_outdated |= self._age(model, now)
        if events >= reviews.review_at or reviews.is_overruled(settings):
            self.credit = min(self.credit + 1, _MOST_CREDIT)
            self._review(model, settings, now, words)
        elif is_outdated and self.credit >= 1:
            known = reviews.lineage.next_id, len(alerts.log.unsent)
            self._review(model, settings, now, words)
            # One that came to something must not keep the next new group waiting.
            self.credit -= 1 if known == (reviews.lineage.next_id, len(alerts.log.unsent)) else 0.25
        alerts.decide(news, found, now, event, model, reviews, settings)
        if events >= self.check_at or reviews.review_at < self.check_at:
            gap = min(CHECK_EVENTS - events % CHECK_EVENTS, max(events, FIRST_GROUPING))
            self.check_at = min(reviews.review_at, events + gap)

    def annotate(
        self,
        summary: Summary,
        model: Model,
        settings: InsightSettings,
        words: TellingWords | None,
        is_final: bool,
    ) -> None:
        """Fill in the key's next message."""
        self.reviews.annotate(summary, model, self.traffic, settings, words, is_final)
        summary.alerts = list(map(msgspec.structs.replace, self.alerts.log.in_force))

    def _age(self, model: Model, now: Moment) -> bool:
        """Returns whether most events go to clusters that are no landmarks."""
        fade = 0.5 ** max((halvings := model.halvings) - self.halvings, 0)
        self.aged_events, self.aged_time, self.halvings = now.events, now.clock, halvings
        if not self.reviews.landmarks.scale:
            return False
        return self.traffic.age(fade) > max(now.events - self.reviews.events, _AGED_EVENTS) / 2

    def _review(
        self, model: EventModel, settings: InsightSettings, now: Moment, words: TellingWords | None
    ) -> None:
        review = self.reviews.run(model, self.traffic, settings, words)
        self.traffic = Traffic.of(review.flow) if review else Traffic()
        if review:
            self.alerts.follow(review, now, model, self.reviews, settings)
