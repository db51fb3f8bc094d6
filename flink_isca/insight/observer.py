"""A key's segments, traffic and alerts over time.

They advance only at checks, which the key's events fix. A message reads them and changes nothing,
so they are the same whenever messages are sent. At some checks the clusters are reviewed.
"""

import math
from typing import Literal

import msgspec
import numpy as np

from flink_isca.alerts import Ending
from flink_isca.compiled.layout import Array
from flink_isca.insight.alert_log import AlertLog, Moment
from flink_isca.insight.alerts import Alerts
from flink_isca.insight.names import TellingWords
from flink_isca.insight.review import FIRST_REVIEW, Reviews
from flink_isca.insight.settings import InsightSettings
from flink_isca.insight.traffic import Traffic
from flink_isca.model.core import Model
from flink_isca.model.summary import Summary

CHECK_EVENTS = 512
_JUDGED_EVENTS = 1000
_MOST_CREDIT = 3.0  # early reviews in a row


class Observer(msgspec.Struct, omit_defaults=True):
    """It only ever reads the model. Counts of events are the model's."""

    check_at: int = FIRST_REVIEW
    credit: float = _MOST_CREDIT
    # When arrivals were last judged:
    judged_events: int = 0
    judged_time: float = -math.inf
    halvings: float = math.inf

    reviews: Reviews = msgspec.field(default_factory=Reviews)
    traffic: Traffic = msgspec.field(default_factory=Traffic)
    alerts: Alerts = msgspec.field(default_factory=Alerts)
    log: AlertLog = msgspec.field(default_factory=AlertLog)

    def note(self, clusters: Array, values: Array) -> Array:
        """Count events that have just joined `clusters`. Returns their segments, or -1."""
        if not (landmarks := self.reviews.landmarks).scale:
            return np.full(len(clusters), -1)
        rows, owners = landmarks.place(clusters, values), landmarks.table["segment"]
        self.traffic.note(rows)
        return np.concatenate([owners, owners, [-1]])[rows]

    def restart(self, model: Model) -> None:
        """All clusters have expired. The ids stay, for the kinds of event that return."""
        self.reviews.restart(model)
        self.traffic, self.alerts, self.check_at = Traffic(), Alerts(), self.reviews.review_at

    def is_due(self, model: Model, settings: InsightSettings) -> bool:
        """Whether to check now: at `check_at`, or before the first event under a new setting."""
        return model.events >= self.check_at or self.reviews.is_overruled(settings)

    def check(
        self,
        model: Model,
        settings: InsightSettings,
        key: str,
        seq: int,
        words: TellingWords | None,
    ) -> Literal["newcomer", "shift"] | None:
        """Returns a reason to publish at once, if an alert was raised or has ended.

        `seq` is that of the key's next message.
        """
        now, before = Moment(key, seq, model.clock, events := model.events), self.alerts.in_force
        is_enough = events - self.judged_events >= min(_JUDGED_EVENTS, events / 8)
        is_outdated = model.newcomers > self.reviews.newcomers
        if is_enough or abs(now.clock - self.judged_time) >= settings.window:
            is_outdated |= self._judge(model, settings.names_for(key), now)
        self.alerts.forget_new_groups(now, settings.window)
        if events >= self.reviews.review_at or self.reviews.is_overruled(settings):
            self.credit = min(self.credit + 1, _MOST_CREDIT)
            self._review(model, settings, now, words)
        elif is_outdated and self.credit >= 1:
            known = self.reviews.lineage.next_id, self.alerts.in_force
            self._review(model, settings, now, words)
            # One that came to something must not keep the next new group waiting.
            self.credit -= (
                1 if known == (self.reviews.lineage.next_id, self.alerts.in_force) else 0.25
            )
        gap = min(CHECK_EVENTS - events % CHECK_EVENTS, max(events, FIRST_REVIEW))
        self.check_at = min(self.reviews.review_at, events + gap)
        after = self.alerts.in_force
        self.report(now, "recovered")
        if any(alert.type == "new_group" and alert not in before for alert in after):
            return "newcomer"
        falls = [[each for each in own if each.type != "new_group"] for own in (before, after)]
        return "shift" if falls[0] != falls[1] else None

    def report(self, now: Moment, ended: Ending) -> None:
        """Bring the log up to date."""
        logged = self.log.of_type("share_halved", "new_group", "anchor_quiet")
        held = {alert.id for alert in self.alerts.in_force}
        for alert in logged:
            if alert.id not in held:
                self.log.resolve(alert.id, ended, now)
        for alert in self.alerts.in_force:
            alert.id = alert.id or self.log.add(alert, now.key)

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
        summary.alerts = list(map(msgspec.structs.replace, self.log.in_force))

    def _judge(self, model: Model, given: dict[int, str], now: Moment) -> bool:
        """Returns whether most events go to clusters that are no landmarks."""
        fade = 0.5 ** max(model.halvings - self.halvings, 0)
        self.judged_events, self.judged_time, self.halvings = now.events, now.clock, model.halvings
        if not self.reviews.landmarks.scale:
            return False
        landmarks, personas = self.reviews.landmarks, self.reviews.lineage.personas
        present = set(landmarks.table["segment"].tolist())
        names = {each: given.get(each) or personas[each].name.text for each in present}
        self.alerts.judge(landmarks, self.traffic.flow, names, now)
        self.traffic.age(fade)
        return self.traffic.strays > max(now.events - self.reviews.events, _JUDGED_EVENTS) / 2

    def _review(
        self, model: Model, settings: InsightSettings, now: Moment, words: TellingWords | None
    ) -> None:
        if not (review := self.reviews.run(model, self.traffic, settings, words)):
            self.traffic = Traffic()
            return
        scene, grouping, flow, descent, has_newcomer = review
        listed = model.summary().clusters if model.settings.anchors else []
        anchors = {cluster.id: cluster.anchor for cluster in listed if cluster.anchor}
        reshaped = descent.reshaped(grouping) if descent and self.alerts.segments else []
        self.alerts.follow(grouping.segments.ids.tolist(), reshaped, anchors)
        if has_newcomer:
            auto = None if settings.wanted else grouping
            self.alerts.find_newcomer(scene, auto, flow.unreviewed, model.settings, now)
        self.alerts.newest_ids = self.alerts.newest_ids[1], int(scene.clusters.ids[-1])
        self.traffic = Traffic.of(flow)
