"""A key's segments, traffic and alerts over time.

They advance only at checks, which the key's events fix. A message reads them and changes nothing,
so they are the same whenever messages are sent. At some checks the clusters are reviewed: they are
grouped again, and become the landmarks by which events and clusters are placed until the next time.
"""

import math
from typing import Literal

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.insight.alerts import Alerts, Moment
from flink_isca.insight.annotation import Scene, loyalty_to
from flink_isca.insight.descent import Descent
from flink_isca.insight.drift import Drift, Steps
from flink_isca.insight.landmarks import Landmarks
from flink_isca.insight.lineage import Grouping, Lineage, Told
from flink_isca.insight.names import TellingWords
from flink_isca.insight.settings import InsightSettings
from flink_isca.insight.traffic import Flow, Traffic
from flink_isca.model.core import Model
from flink_isca.model.summary import Summary

CHECK_EVENTS = 512
_JUDGED_EVENTS = 1000
_FIRST_REVIEW, _GROWTH = 16, 3  # A young key is reviewed each time that it has grown by so much.
_EVENTS_PER_CLUSTER, _LEAST_REVIEW_GAP = 50, 2000  # between the reviews of a grown one
_MOST_CREDIT = 3.0  # early reviews in a row
_MOST_CALM = 7  # reviews in a row that keep the borders without looking for better ones


class Observer(msgspec.Struct, omit_defaults=True):
    """It only ever reads the model. Counts of events are the model's."""

    check_at: int = _FIRST_REVIEW
    review_at: int = _FIRST_REVIEW
    credit: float = _MOST_CREDIT
    calm: int = 0
    # At the last review:
    events: int = 0
    newcomers: int = 0
    wanted: int | None = None
    # When arrivals were last judged:
    judged_events: int = 0
    judged_time: float = -math.inf
    halvings: float = math.inf

    landmarks: Landmarks = msgspec.field(default_factory=Landmarks)
    lineage: Lineage = msgspec.field(default_factory=Lineage)
    traffic: Traffic = msgspec.field(default_factory=Traffic)
    drift: Drift = msgspec.field(default_factory=Drift)
    alerts: Alerts = msgspec.field(default_factory=Alerts)
    told: Told = msgspec.field(default_factory=Told)

    def note(self, clusters: Array, values: Array) -> Array:
        """Count events that have just joined `clusters`. Returns their segments, or -1."""
        if not self.landmarks.scale:
            return np.full(len(clusters), -1)
        rows, owners = self.landmarks.place(clusters, values), self.landmarks.table["segment"]
        self.traffic.note(rows)
        return np.concatenate([owners, owners, [-1]])[rows]

    def restart(self, model: Model) -> None:
        """All clusters have expired. The ids stay, for the kinds of event that return."""
        self.landmarks, self.traffic = Landmarks(), Traffic()
        self.drift, self.alerts = Drift(), Alerts()
        self.check_at = self.review_at = model.events + _FIRST_REVIEW

    def is_due(self, model: Model, settings: InsightSettings) -> bool:
        """Whether to check now: at `check_at`, or before the first event under a new setting."""
        return model.events >= self.check_at or self._is_overruled(settings)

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
        now, before = Moment(seq, model.clock, events := model.events), self.alerts.in_force
        is_enough = events - self.judged_events >= min(_JUDGED_EVENTS, events / 8)
        is_outdated = model.newcomers > self.newcomers
        if is_enough or abs(now.clock - self.judged_time) >= settings.window:
            is_outdated |= self._judge(model, settings.names_for(key), now)
        self.alerts.forget_new_groups(now, settings.window)
        if events >= self.review_at or self._is_overruled(settings):
            self.credit = min(self.credit + 1, _MOST_CREDIT)
            self._review(model, settings, now, words)
        elif is_outdated and self.credit >= 1:
            known = self.lineage.next_id, self.alerts.in_force
            self._review(model, settings, now, words)
            # One that came to something must not keep the next new group waiting.
            self.credit -= 1 if known == (self.lineage.next_id, self.alerts.in_force) else 0.25
        gap = min(CHECK_EVENTS - events % CHECK_EVENTS, max(events, _FIRST_REVIEW))
        self.check_at = min(self.review_at, events + gap)
        after = self.alerts.in_force
        if any(alert.type == "new_group" and alert not in before for alert in after):
            return "newcomer"
        falls = [[each for each in own if each.type != "new_group"] for own in (before, after)]
        return "shift" if falls[0] != falls[1] else None

    def is_behind(self, model: Model) -> bool:
        """Whether many of the key's events have come since the segments were drawn."""
        return bool(self.landmarks.scale) and model.events - self.events > model.events / 16

    def annotate(
        self,
        summary: Summary,
        model: Model,
        settings: InsightSettings,
        words: TellingWords | None,
        is_final: bool,
    ) -> None:
        """Fill in the key's next message.

        With no landmarks yet, or at the end of a short input, it shows what a review would find.
        """
        lineage = self.lineage.copy()
        if summary.clusters:
            scene = Scene(model.published, model.features, words)
            descent = self._descent(scene)
            is_stale = (is_final and self.is_behind(model)) or self._is_overruled(settings)
            if not descent or is_stale:
                grouping = _regroup(scene, lineage, settings, descent)
            else:
                grouping = scene.held(descent.overlap)
                if not self.landmarks.scale:
                    scene.named(lineage, grouping)
            flow, views = descent.flow if descent else None, (scene.clusters, grouping.segments)
            drifts = self.drift.read(views, self._steps(descent), model.clock, settings.window)
            scene.annotate(summary, settings, grouping, lineage, model.freshness, flow, drifts)
        ids = [segment.id for segment in summary.segments]
        summary.segment_changes, self.lineage.changes = self.told.tell(ids, lineage.changes), []
        summary.alerts = list(map(msgspec.structs.replace, self.alerts.in_force))

    def _is_overruled(self, settings: InsightSettings) -> bool:
        return settings.wanted != self.wanted and bool(self.landmarks.scale)

    def _descent(self, scene: Scene) -> Descent | None:
        return Descent(self.landmarks, self.traffic, scene.clusters) if self.landmarks else None

    def _steps(self, descent: Descent | None) -> tuple[Steps, Steps] | None:
        return descent.steps if descent and self.drift.has_history else None

    def _judge(self, model: Model, given: dict[int, str], now: Moment) -> bool:
        """Returns whether most events go to clusters that are no landmarks."""
        fade = 0.5 ** max(model.halvings - self.halvings, 0)
        self.judged_events, self.judged_time, self.halvings = now.events, now.clock, model.halvings
        if not self.landmarks.scale:
            return False
        personas, present = self.lineage.personas, set(self.landmarks.table["segment"].tolist())
        names = {each: given.get(each) or personas[each].name.text for each in present}
        self.alerts.judge(self.landmarks, self.traffic.flow, names, now)
        self.traffic.age(fade)
        return self.traffic.strays > max(now.events - self.events, _JUDGED_EVENTS) / 2

    def _review(
        self, model: Model, settings: InsightSettings, now: Moment, words: TellingWords | None
    ) -> None:
        shown = model.published
        if len(shown):
            self._move_landmarks(model, Scene(shown, model.features, words), settings, now)
        else:
            self.landmarks, self.traffic = Landmarks(), Traffic()
        # In a sparse key the events that the model holds are few, and soon replaced.
        held = int(shown.sizes.sum())
        soonest = held * (_GROWTH if held > now.events / 2 else 1)
        soonest = max(soonest, min(now.events // 8, 128), _FIRST_REVIEW)
        latest = max(_EVENTS_PER_CLUSTER * len(shown), _LEAST_REVIEW_GAP)
        self.review_at = now.events + min(soonest, latest)
        self.events, self.newcomers, self.wanted = now.events, model.newcomers, settings.wanted

    def _move_landmarks(
        self, model: Model, scene: Scene, settings: InsightSettings, now: Moment
    ) -> None:
        clusters, descent = scene.clusters, self._descent(scene)
        has_newcomer = model.newcomers > self.newcomers
        may_rest = self.calm < _MOST_CALM and not has_newcomer and not self._is_overruled(settings)
        held = None
        if descent and not self.landmarks.scale:
            held = scene.held(descent.overlap)
        elif descent and may_rest:
            held = descent.held_if_calm(scene)
        if held:
            grouping, self.calm = scene.named(self.lineage, held), self.calm + 1
        else:
            grouping, self.calm = _regroup(scene, self.lineage, settings, descent), 0
        # A key's first events count as recent.
        flow = descent.flow if descent else Flow(*np.outer([0.0, 1, 0, 1], clusters.sizes))
        views = clusters, grouping.segments
        self.drift.advance(views, self._steps(descent), now.clock, settings.window)
        listed = model.summary().clusters if model.settings.anchors else []
        anchors = {cluster.id: cluster.anchor for cluster in listed if cluster.anchor}
        reshaped = descent.reshaped(grouping) if descent and self.alerts.segments else []
        self.alerts.follow(grouping.segments.ids.tolist(), reshaped, anchors)
        if has_newcomer:
            auto = None if settings.wanted else grouping
            self.alerts.find_newcomer(scene, auto, flow.unreviewed, model.settings, now)
        self.alerts.newest_ids = self.alerts.newest_ids[1], int(clusters.ids[-1])
        self.landmarks = Landmarks.of(clusters, grouping.segments.ids[grouping.groups])
        self.traffic = Traffic.of(flow)


def _regroup(
    scene: Scene, lineage: Lineage, settings: InsightSettings, descent: Descent | None
) -> Grouping:
    if not descent:
        return scene.regroup(lineage, settings.wanted, None)
    return scene.regroup(lineage, settings.wanted, descent.overlap, loyalty_to(*descent.sizes))
