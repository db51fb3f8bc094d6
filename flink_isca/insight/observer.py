"""Add labels, health, segments and alerts to a summary."""

from typing import Literal

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.errors import InputError
from flink_isca.insight import health
from flink_isca.insight.alerts import Watch
from flink_isca.insight.drift import CenterHistory
from flink_isca.insight.labels import deviations, labels
from flink_isca.insight.segments import Grouping, Segmenter, build_segments
from flink_isca.insight.settings import InsightSettings
from flink_isca.insight.spheres import Spheres, as_array
from flink_isca.insight.traffic import Flow, Traffic
from flink_isca.model.core import Model
from flink_isca.model.settings import ModelSettings
from flink_isca.model.summary import CLUSTER_TRAITS, Summary

_WARM_UP_EVENTS = 10_000
_MOST_NOISE = 0.05  # A segment with a greater share is no noise, however thinly it is spread.
_EVENTS_BETWEEN_GLANCES = 1000
_MOST_IDS = 1000


class Observer(msgspec.Struct, omit_defaults=True):
    """What one key remembers of its earlier messages. It only ever reads the model's output."""

    time: float | None = None
    newcomers: int = 0
    glance_at: int = 0  # events
    segmenter: Segmenter = msgspec.field(default_factory=Segmenter)
    traffic: Traffic = msgspec.field(default_factory=Traffic)
    cluster_history: CenterHistory = msgspec.field(default_factory=CenterHistory)
    segment_history: CenterHistory = msgspec.field(default_factory=CenterHistory)
    watch: Watch = msgspec.field(default_factory=Watch)

    def note(self, clusters: Array) -> None:
        """Take in the cluster that each event joined as it was learned."""
        self.traffic.note(clusters)

    def look(self, model: Model) -> Literal["shift"] | None:
        """A reason to publish before the trigger would: a share has fallen far, or come back."""
        if model.events < self.glance_at:
            return None
        self.glance_at = model.events + _EVENTS_BETWEEN_GLANCES
        # In a sparse stream most events start a sphere, and thousands expire between two messages.
        if self.traffic.count_ids() > _MOST_IDS:
            self.traffic.keep_only(np.concatenate([model.known_ids, self.watch.watched]))
        return "shift" if self.watch.glance(self.traffic) else None

    def annotate(
        self, summary: Summary, settings: InsightSettings, model: ModelSettings, newcomers: int = 0
    ) -> Summary:
        """Fill in the key's next message, in place. `newcomers` is the model's count of them."""
        now = summary.time.timestamp() if summary.time else None
        then, self.time = now if self.time is None else self.time, now
        has_newcomer, self.newcomers = newcomers > self.newcomers, newcomers
        self.glance_at = summary.events + _EVENTS_BETWEEN_GLANCES
        if not summary.clusters:
            self.segmenter = Segmenter(next_id=self.segmenter.next_id)
            self.traffic, self.watch = Traffic(), Watch()
            return summary

        spheres = Spheres.of(summary)
        wanted = None if settings.segments == "auto" else settings.segments
        # Only a busy key sends these, and its next message is never far off.
        in_haste = summary.reason in ("drift", "refresh") and summary.events > _WARM_UP_EVENTS
        segments, groups, reshaped = grouping = self.segmenter.regroup(spheres, wanted, in_haste)
        fade, drifts = 1.0, (np.full(len(groups), np.nan), np.full(len(segments.ids), np.nan))
        if now is not None and then is not None:
            fade = 0.5 ** (max(now - then, 0) / model.half_life)
            span = then / settings.window, now / settings.window
            rebuilt = {number for change in summary.changes for number in change.into or ()}
            drifts = (
                self.cluster_history.follow(spheres, *span, rebuilt),
                self.segment_history.follow(segments, *span, reshaped),
            )
        flow = self.traffic.settle(summary, spheres, fade)
        flows = flow, flow.pooled(groups)
        _describe(summary, settings, model.max_cluster_age, spheres, grouping, drifts, flows)

        self.watch.forget_new_groups(summary, settings.window)
        self.watch.check_segments(summary, flows[1], reshaped)
        if model.anchors or self.watch.anchors:
            self.watch.check_anchors(summary, flow)
        if has_newcomer:
            self.watch.check_newcomer(summary, spheres, flow, model)
        self.watch.remember(summary, spheres, groups)
        summary.alerts = self.watch.alerts
        return summary


def _describe(
    summary: Summary,
    settings: InsightSettings,
    max_age: float,
    spheres: Spheres,
    grouping: Grouping,
    drifts: tuple[Array, Array],
    flows: tuple[Flow, Flow],
) -> None:
    """Write the clusters' labels and health, and the segments. Pairs hold those two in turn."""
    features, (segments, groups, _) = summary.features, grouping
    fresh = health.freshness(summary, max_age)
    sparse = as_array([cluster.ldr for cluster in summary.clusters]) < settings.min_ldr
    spread = deviations(spheres)
    for cluster, label, state in zip(
        summary.clusters,
        labels(spheres, spread, features, CLUSTER_TRAITS),
        health.assess(
            settings, features, spheres.centers, drifts[0], fresh, sparse, flows[0].bursting()
        ),
        strict=True,
    ):
        cluster.label, cluster.health = label, state

    # A segment is as fresh as its freshest sphere, and needs review if nearly all of it does.
    freshest = np.zeros(len(segments.ids))
    np.maximum.at(freshest, groups, fresh)
    mostly_sparse = np.bincount(groups, spheres.weights * sparse) > 0.9 * segments.weights
    mostly_sparse &= segments.weights < _MOST_NOISE
    states = health.assess(
        settings,
        features,
        segments.centers,
        drifts[1],
        freshest,
        mostly_sparse,
        flows[1].bursting(),
    )
    summary.segments = build_segments(summary, spheres, segments, groups, spread)
    for segment, state, recent in zip(summary.segments, states, flows[1].recent, strict=True):
        segment.health = state
        if flows[1].all_recent:
            segment.recent_share = round(float(recent) / flows[1].all_recent, 4)


def annotate_alone(
    summary: Summary, settings: InsightSettings, model: ModelSettings, previous: Summary | None
) -> Summary:
    """For a reading outside a stream: no drift and no alerts, and segment ids from `previous`."""
    if previous and previous.segments and previous.features != summary.features:
        raise InputError(
            f"Expected a previous summary of {summary.features}, got one of {previous.features}"
        )
    segmenter = Segmenter.after(previous) if previous else Segmenter()
    return Observer(segmenter=segmenter).annotate(summary, settings, model)
