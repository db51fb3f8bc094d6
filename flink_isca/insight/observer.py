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
from flink_isca.insight.drift import CenterHistory, Steps
from flink_isca.insight.landmarks import Landmarks, Ties, rows_of
from flink_isca.insight.lineage import Grouping, Lineage, Overlap, Told
from flink_isca.insight.names import TellingWords
from flink_isca.insight.settings import InsightSettings
from flink_isca.insight.traffic import Flow, Traffic
from flink_isca.model.core import Model
from flink_isca.model.reading import moments
from flink_isca.model.summary import Summary
from flink_isca.model.view import Clusters, average

CHECK_EVENTS = 512
_FIRST_REVIEW = 16
_JUDGED_EVENTS = 1000
_EVENTS_PER_CLUSTER, _LEAST_REVIEW_GAP = 50, 2000  # between the reviews of a settled key
_MOST_CREDIT = 3.0  # early reviews in a row
_TRADED = 0.1  # A cluster whose size is this far from what its events explain has traded some.


class Observer(msgspec.Struct, omit_defaults=True):
    """It only ever reads the model. Counts of events are the model's."""

    check_at: int = _FIRST_REVIEW
    review_at: int = _FIRST_REVIEW
    credit: float = _MOST_CREDIT
    # At the last review:
    events: int = 0
    time: float = -math.inf
    newcomers: int = 0
    # When arrivals were last judged:
    judged_events: int = 0
    judged_time: float = -math.inf
    halvings: float = math.inf

    landmarks: Landmarks = msgspec.field(default_factory=Landmarks)
    lineage: Lineage = msgspec.field(default_factory=Lineage)
    traffic: Traffic = msgspec.field(default_factory=Traffic)
    cluster_history: CenterHistory = msgspec.field(default_factory=CenterHistory)
    segment_history: CenterHistory = msgspec.field(default_factory=CenterHistory)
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
        self.landmarks, self.traffic, self.alerts = Landmarks(), Traffic(), Alerts()
        self.cluster_history = self.segment_history = CenterHistory()
        self.check_at = self.review_at = model.events + _FIRST_REVIEW

    def check(
        self,
        model: Model,
        settings: InsightSettings,
        key: str,
        seq: int,
        words: TellingWords | None,
    ) -> Literal["newcomer", "shift"] | None:
        """Call it when the model's events reach `check_at`. `seq` is that of the next message.

        Returns a reason to publish at once, if an alert was raised or has ended.
        """
        events, before = model.events, self.alerts.in_force
        time = moments(np.array([model.clock]))[0] if model.clock > -math.inf else None
        now, waited = Moment(seq, time, events), abs(model.clock - self.judged_time)
        if (
            events - self.judged_events >= min(_JUDGED_EVENTS, events / 8)
            or waited >= settings.window
        ):
            self._judge(model, settings.names_for(key), now)
        groups = self.alerts.new_groups
        self.alerts.new_groups = [each for each in groups if each.is_new(now, settings.window)]
        if events >= self.review_at:
            self.credit = min(self.credit + 1, _MOST_CREDIT)
            self._review(model, settings, now, words)
        elif self.credit >= 1 and self._is_outdated(model):
            known = self.lineage.next_id, self.alerts.in_force
            self._review(model, settings, now, words)
            # One that came to something must not keep the next new group waiting.
            self.credit -= 1 if known == (self.lineage.next_id, self.alerts.in_force) else 0.25
        self.check_at = min(self.review_at, events + CHECK_EVENTS - events % CHECK_EVENTS)
        after = self.alerts.in_force
        if any(alert.type == "new_group" and alert not in before for alert in after):
            return "newcomer"
        falls = [
            [each for each in alerts if each.type != "new_group"] for alerts in (before, after)
        ]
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
            overlap = flow = drifts = None
            if self.landmarks.rows:
                ties = self.landmarks.ties(scene.clusters)
                overlap = Overlap.by_position(self.landmarks, ties, scene.clusters)
                flow = self.traffic.carried(ties, scene.clusters)
            if overlap is None or (is_final and self.is_behind(model)):
                grouping = scene.regroup(lineage, settings.wanted, overlap, self._loyalty(scene))
            else:
                grouping = scene.held(overlap)
                if not self.landmarks.scale:
                    scene.named(lineage, grouping)
            if overlap is not None and flow and (span := self._span(model, settings)):
                steps = self._steps(scene.clusters, ties, overlap, flow)
                drifts = self._follow(scene.clusters, grouping, steps, span)[0]
            scene.annotate(summary, settings, grouping, lineage, model.freshness, flow, drifts)
        ids = [segment.id for segment in summary.segments]
        summary.segment_changes, self.lineage.changes = self.told.tell(ids, lineage.changes), []
        summary.alerts = list(map(msgspec.structs.replace, self.alerts.in_force))

    def _judge(self, model: Model, given: dict[int, str], now: Moment) -> None:
        if self.landmarks.scale:
            personas, present = self.lineage.personas, set(self.landmarks.table["segment"].tolist())
            names = {each: given.get(each) or personas[each].name.text for each in present}
            self.alerts.judge(self.landmarks, self.traffic.flow, names, now)
            self.traffic.age(0.5 ** max(model.halvings - self.halvings, 0))
        self.judged_events, self.judged_time, self.halvings = (
            now.events,
            model.clock,
            model.halvings,
        )

    def _is_outdated(self, model: Model) -> bool:
        """Whether a new group has come, or most events go to clusters that are no landmarks."""
        if model.newcomers > self.newcomers:
            return True
        since = model.events - self.events
        return (
            since >= _JUDGED_EVENTS
            and bool(self.landmarks.rows)
            and self.traffic.strays > since / 2
        )

    def _review(
        self, model: Model, settings: InsightSettings, now: Moment, words: TellingWords | None
    ) -> None:
        shown = model.published
        if len(shown):
            self._regroup(model, Scene(shown, model.features, words), settings, now)
        # A young or sparse key is reviewed as often as its events are replaced or doubled.
        soonest = max(int(shown.sizes.sum()), min(now.events // 8, 128), _FIRST_REVIEW)
        latest = max(_EVENTS_PER_CLUSTER * len(shown), _LEAST_REVIEW_GAP)
        self.review_at = now.events + min(soonest, latest)
        self.events, self.time, self.newcomers = now.events, model.clock, model.newcomers

    def _regroup(self, model: Model, scene: Scene, settings: InsightSettings, now: Moment) -> None:
        clusters, reshaped = scene.clusters, []
        if self.landmarks.rows:
            ties = self.landmarks.ties(clusters)
            overlap = Overlap.by_position(self.landmarks, ties, clusters)
            flow = self.traffic.carried(ties, clusters)
            if self.landmarks.scale:
                grouping = scene.regroup(
                    self.lineage, settings.wanted, overlap, self._loyalty(scene)
                )
            else:
                grouping = scene.named(self.lineage, scene.held(overlap))
            reshaped = _reshaped(clusters, overlap, grouping)
            steps = self._steps(clusters, ties, overlap, flow)
        else:
            grouping = scene.regroup(self.lineage, settings.wanted, None)
            flow = Flow(*np.outer([0, 1, 0, 1], clusters.sizes).astype(float))
            steps = (Steps(clusters.ids[:0], clusters.points[:0], np.empty(0, bool)),) * 2
        if model.clock > -math.inf:
            span = self._span(model, settings) or (0.0, 0.0)
            moves = self._follow(clusters, grouping, steps, span)[1]
            self.cluster_history = CenterHistory.of(clusters, moves[0])
            self.segment_history = CenterHistory.of(grouping.segments, moves[1])
        listed = model.summary().clusters if model.settings.anchors else []
        anchors = {cluster.id: cluster.anchor for cluster in listed if cluster.anchor}
        self.alerts.follow(grouping.segments.ids.tolist(), reshaped, anchors)
        if model.newcomers > self.newcomers:
            auto = None if settings.wanted else grouping
            self.alerts.find_newcomer(scene, auto, flow.unreviewed, model.settings, now)
        self.alerts.newest_ids = self.alerts.newest_ids[1], int(clusters.ids[-1])
        self.landmarks = Landmarks.of(clusters, grouping.segments.ids[grouping.groups])
        self.traffic = Traffic.of(flow)

    def _loyalty(self, scene: Scene) -> float:
        return loyalty_to(int(self.landmarks.table["size"].sum()), int(scene.clusters.sizes.sum()))

    def _span(self, model: Model, settings: InsightSettings) -> tuple[float, float] | None:
        """The last review and now, counted in windows."""
        if self.time == -math.inf or model.clock == -math.inf:
            return None
        return self.time / settings.window, model.clock / settings.window

    def _steps(
        self, clusters: Clusters, ties: Ties, overlap: Overlap, flow: Flow
    ) -> tuple[Steps, Steps]:
        """Of the clusters, and of the segments within their old borders."""
        table, count = self.landmarks.table, len(overlap.ids)
        same = rows_of(table["id"], clusters.ids)
        traded = np.abs(clusters.sizes - table["size"][same] - flow.unreviewed)
        is_own = (same >= 0) & (traded <= _TRADED * clusters.sizes)
        rows = overlap.ids.searchsorted(table["segment"])
        then = average(ties.points, table["share"].astype(float), rows, count)[0]
        now, shares = average(clusters.points, clusters.shares, overlap.held, count)
        return (
            Steps(clusters.ids, clusters.points - ties.points[same], is_own),
            Steps(overlap.ids, now - then, shares > 0),
        )

    def _follow(
        self,
        clusters: Clusters,
        grouping: Grouping,
        steps: tuple[Steps, ...],
        span: tuple[float, float],
    ) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        """The drifts, and the moves behind them. Each pair is of the clusters and the segments."""
        # A cluster of identical events has no radius, and any move would be endless against it.
        typical = clusters.shares @ clusters.scatters
        overall = typical + clusters.shares @ (clusters.points**2).sum(axis=1)
        least = max(typical, overall / 100**2) ** 0.5
        own = self.cluster_history.followed(clusters, steps[0], least, *span)
        pooled = self.segment_history.followed(grouping.segments, steps[1], least, *span)
        return (own[0], pooled[0]), (own[1], pooled[1])


def _reshaped(clusters: Clusters, overlap: Overlap, grouping: Grouping) -> list[int]:
    """The segments that have gained or lost more than a tenth of their ground."""
    before, after = overlap.ids[overlap.held], grouping.segments.ids[grouping.groups]
    moved = clusters.shares * (before != after)
    return (
        [
            number
            for number, share in zip(
                grouping.segments.ids.tolist(), grouping.segments.shares, strict=True
            )
            if moved[(before == number) | (after == number)].sum() > 0.1 * share
        ]
        if moved.any()
        else []
    )
