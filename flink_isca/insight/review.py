"""A key's segments over time, and how a message shows them.

At a review the clusters are grouped again, and become the landmarks by which events and clusters
are placed until the next one. A message reads the last review and changes nothing of it.
"""

from typing import NamedTuple

import msgspec

from flink_isca.insight.annotation import Scene, loyalty_to
from flink_isca.insight.descent import Descent
from flink_isca.insight.drift import Drift, Steps
from flink_isca.insight.landmarks import Landmarks
from flink_isca.insight.lineage import Grouping, Lineage, Told
from flink_isca.insight.names import TellingWords
from flink_isca.insight.settings import InsightSettings
from flink_isca.insight.traffic import Flow, Traffic
from flink_isca.limits import FIRST_GROUPING
from flink_isca.model.core import Model
from flink_isca.model.summary import Summary

_GROWTH = 3  # A young key is reviewed each time that it has grown by so much.
_EVENTS_PER_CLUSTER, _LEAST_REVIEW_GAP = 50, 2000  # between the reviews of a grown one
_REVIEWED_SHARE = 0.8  # of the events, from which calm borders stay at the end of the input
# A calm key keeps its borders, and looks for better ones only at one review in so many.
_REGROUP_EVERY = 8
_CALM_STEP, _LONGEST_WAIT = 5, 4  # After each so many calm reviews it waits one more usual gap.


class Review(NamedTuple):
    """What one review found."""

    scene: Scene
    grouping: Grouping
    flow: Flow  # of the clusters, which are now the landmarks
    descent: Descent | None  # from the landmarks before
    has_newcomer: bool  # The model has seen a distant group take hold since those.


class Reviews(msgspec.Struct, omit_defaults=True):
    """It only ever reads the model. Counts of events are the model's."""

    review_at: int = FIRST_GROUPING
    calm: int = 0  # reviews in a row
    # At the last review:
    events: int = 0
    newcomers: int = 0
    wanted: int | None = None

    landmarks: Landmarks = msgspec.field(default_factory=Landmarks)
    lineage: Lineage = msgspec.field(default_factory=Lineage)
    drift: Drift = msgspec.field(default_factory=Drift)
    told: Told = msgspec.field(default_factory=Told)

    def restart(self, model: Model) -> None:
        """All clusters have expired. The ids stay, for the kinds of event that return."""
        self.landmarks, self.drift = Landmarks(), Drift()
        self.review_at = model.events + FIRST_GROUPING

    def is_overruled(self, settings: InsightSettings) -> bool:
        """Whether the segments were drawn under another setting."""
        return settings.wanted != self.wanted and bool(self.landmarks.scale)

    def is_behind(self, model: Model) -> bool:
        """Whether many of the key's events have come since the segments were drawn."""
        return bool(self.landmarks.scale) and model.events - self.events > model.events / 16

    def run(
        self, model: Model, traffic: Traffic, settings: InsightSettings, words: TellingWords | None
    ) -> Review | None:
        """Review the clusters now. With none, there is nothing to find."""
        shown, events, review = model.published, model.events, None
        if len(shown):
            scene = Scene(shown, model.features, words)
            review = self._move_landmarks(model, scene, traffic, settings)
        else:
            self.landmarks = Landmarks()
        # In a sparse key the events that the model holds are few, and soon replaced.
        held = shown.events
        soonest = held * (_GROWTH if held > events / 2 else 1)
        soonest = max(soonest, min(events // 8, 128), FIRST_GROUPING)
        latest = max(_EVENTS_PER_CLUSTER * len(shown), _LEAST_REVIEW_GAP)
        latest *= min(1 + self.calm // _CALM_STEP, _LONGEST_WAIT)
        self.review_at = events + min(soonest, latest)
        self.events, self.newcomers, self.wanted = events, model.newcomers, settings.wanted
        return review

    def annotate(
        self,
        summary: Summary,
        model: Model,
        traffic: Traffic,
        settings: InsightSettings,
        words: TellingWords | None,
        is_final: bool,
    ) -> None:
        """Fill in the segments, labels and health of the key's next message.

        With no landmarks yet, or at the end of a short input, it shows what a review would find.
        """
        lineage = self.lineage.copy()
        if summary.clusters:
            scene = Scene(model.published, model.features, words)
            descent = self._descent(scene, traffic)
            grouping = None
            is_stale = is_final and self.is_behind(model)
            is_outgrown = is_stale and self.events < _REVIEWED_SHARE * model.events
            if descent and not is_outgrown and not self.is_overruled(settings):
                grouping = descent.held_if_calm(scene) if is_stale else scene.held(descent.overlap)
                if grouping and (is_stale or not self.landmarks.scale):
                    scene.named(lineage, grouping)
            grouping = grouping or _regroup(scene, lineage, settings, descent)
            flow, views = descent.flow if descent else None, (scene.clusters, grouping.segments)
            drifts = self.drift.read(views, self._steps(descent), model.clock, settings.window)
            scene.annotate(summary, settings, grouping, lineage, model.freshness, flow, drifts)
        ids = [segment.id for segment in summary.segments]
        summary.segment_changes, self.lineage.changes = self.told.tell(ids, lineage.changes), []

    def _descent(self, scene: Scene, traffic: Traffic) -> Descent | None:
        return Descent(self.landmarks, traffic, scene.clusters) if self.landmarks else None

    def _steps(self, descent: Descent | None) -> tuple[Steps, Steps] | None:
        return descent.steps if descent and self.drift.has_history else None

    def _move_landmarks(
        self, model: Model, scene: Scene, traffic: Traffic, settings: InsightSettings
    ) -> Review:
        clusters, descent = scene.clusters, self._descent(scene, traffic)
        has_newcomer = model.newcomers > self.newcomers
        held = None
        if descent and not self.landmarks.scale:
            held = scene.held(descent.overlap)
        elif descent and not has_newcomer and not self.is_overruled(settings):
            held = descent.held_if_calm(scene)
        self.calm = self.calm + 1 if held else 0
        if held and self.calm % _REGROUP_EVERY:
            grouping = scene.named(self.lineage, held)
        else:
            grouping = _regroup(scene, self.lineage, settings, descent)
            if held and grouping.segments.ids.tolist() != held.segments.ids.tolist():
                self.calm = 0
        flow = descent.flow if descent else Flow.first(clusters.sizes)
        views = clusters, grouping.segments
        self.drift.advance(views, self._steps(descent), model.clock, settings.window)
        self.landmarks = Landmarks.of(clusters, grouping.segments.ids[grouping.groups])
        return Review(scene, grouping, flow, descent, has_newcomer)


def _regroup(
    scene: Scene, lineage: Lineage, settings: InsightSettings, descent: Descent | None
) -> Grouping:
    if not descent:
        return scene.regroup(lineage, settings.wanted, None)
    return scene.regroup(lineage, settings.wanted, descent.overlap, loyalty_to(*descent.sizes))
