"""Write labels, health and segments into a summary."""

import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.errors import InputError
from flink_isca.insight import health
from flink_isca.insight.absent import imputed
from flink_isca.insight.health import Signs
from flink_isca.insight.labels import Labeller
from flink_isca.insight.landmarks import Landmarks
from flink_isca.insight.lineage import Grouping, Lineage, Overlap, Persona, Told
from flink_isca.insight.names import Name, TellingWords, shown_names
from flink_isca.insight.settings import InsightSettings
from flink_isca.insight.traffic import Flow
from flink_isca.insight.wild import winsorised
from flink_isca.model.summary import CLUSTER_TRAITS, EXEMPLARS, SEGMENT_TRAITS, Segment, Summary
from flink_isca.model.view import Clusters

_LABEL_WORDS = 5
_GROWN_EVENTS, _GROWN_LOYALTY = 4000, 0.4


class Scene:
    """A key's clusters at one moment, ready to be grouped and described."""

    def __init__(
        self, shown: Clusters, features: Sequence[str], words: TellingWords | None = None
    ) -> None:
        self.shown, self.clusters = shown, imputed(winsorised(shown))
        self.features, self.words = features, words

    @cached_property
    def labeller(self) -> Labeller:
        return Labeller(self.clusters, self.features)

    def regroup(
        self, lineage: Lineage, wanted: int | None, overlap: Overlap | None, loyalty: float = 1.0
    ) -> Grouping:
        return self.named(lineage, lineage.regroup(self.clusters, wanted, overlap, loyalty))

    def named(self, lineage: Lineage, grouping: Grouping) -> Grouping:
        lineage.name(self.clusters, grouping, self.labeller, self.features, self.words)
        return grouping

    def held(self, overlap: Overlap) -> Grouping:
        """The segments within their old borders."""
        return Grouping.by_id(self.clusters, overlap.ids[overlap.held])

    def segments(
        self, summary: Summary, grouping: Grouping, lineage: Lineage, given: Mapping[int, str]
    ) -> list[Segment]:
        """As a message shows them, but for health and traffic. `given` has the user's names."""
        segments, groups = grouping
        heaviest_first = np.lexsort((-self.clusters.shares, groups)).tolist()
        ordered = (summary.clusters[row] for row in heaviest_first)
        present = None if segments.present is None else segments.present.round(3).tolist()
        labels, built = self.labeller.labels(segments, SEGMENT_TRAITS), []
        for row, count in enumerate(np.bincount(groups).tolist()):
            members = list(itertools.islice(ordered, count))
            ids = sorted([member.id for member in members])
            exemplars = (
                member.exemplars[rank]
                for rank in range(EXEMPLARS if members[0].exemplars else 0)
                for member in members
                if rank < len(member.exemplars)
            )
            number, words = int(segments.ids[row]), self.words(ids) if self.words else []
            segment = Segment(
                id=number,
                label=", ".join(words[:_LABEL_WORDS])
                or self.labeller.told_apart(labels[row], number),
                share=round(sum([member.share for member in members]), 7),
                size=int(segments.sizes[row]),
                center=segments.centers[row].tolist(),
                radius=float(f"{segments.radii[row]:.6g}"),
                present=present[row] if present else None,
                members=ids,
                exemplars=tuple(dict.fromkeys(itertools.islice(exemplars, EXEMPLARS))),
                anchor=members[0].anchor,
            )
            built.append(segment)
        names = shown_names(
            {each.id: lineage.personas[each.id].name.text for each in built},
            {each.id: each.anchor for each in built if each.anchor} | dict(given),
        )
        for segment in built:
            segment.name = names[segment.id]
        return built

    def annotate(
        self,
        summary: Summary,
        settings: InsightSettings,
        grouping: Grouping,
        lineage: Lineage,
        freshness: Array | None = None,
        flow: Flow | None = None,
        drifts: tuple[Array, Array] | None = None,
    ) -> None:
        """`freshness` and `flow` are of the clusters, and `drifts` of those and of the segments."""
        (segments, groups), clusters = grouping, self.clusters
        drifts = drifts or (np.full(len(clusters), np.nan), np.full(len(segments), np.nan))
        flow = (flow or Flow(*np.zeros((len(Flow._fields), len(clusters))))).aged()
        signs = Signs(
            drifts[0],
            np.ones(len(clusters)) if freshness is None else freshness,
            health.is_scattered(summary, clusters, groups, settings),
            flow.bursting(),
        )
        healths = health.assess(settings, self.features, self.shown.centers, signs)
        labels = self.labeller.labels(self.shown, CLUSTER_TRAITS)
        for cluster, label, state in zip(summary.clusters, labels, healths, strict=True):
            cluster.label, cluster.health = label, state

        flow = flow.pooled(groups)
        signs = Signs(drifts[1], *health.pooled(signs, clusters.shares, groups), flow.bursting())
        healths = health.assess(settings, self.features, segments.centers, signs)
        shares = (flow.recent / (flow.recent.sum() or np.nan)).round(4).tolist()
        summary.segments = self.segments(
            summary, grouping, lineage, settings.names_for(summary.key)
        )
        for segment, state, share in zip(summary.segments, healths, shares, strict=True):
            segment.health, segment.recent_share = state, share if share == share else None


def annotate_alone(
    summary: Summary, settings: InsightSettings, freshness: Array, previous: Summary | None
) -> Summary:
    """For a reading outside a stream: no drift and no alerts, and ids and names from `previous`."""
    before = previous.segments if previous else []
    if previous and before and previous.features != summary.features[: len(previous.features)]:
        raise InputError(
            f"Expected a previous summary of {summary.features}, got one of {previous.features}"
        )
    told = Told(ids := [segment.id for segment in before], max(ids, default=-1) + 1)
    lineage, overlap = Lineage(next_id=told.next_id), None
    if summary.clusters:
        scene = Scene(Clusters.of(summary), summary.features)
        if previous and before:
            owners = {member: segment.id for segment in before for member in segment.members}
            then = Clusters.of(previous)
            landmarks = Landmarks.of(then, np.array([owners[each] for each in then.ids.tolist()]))
            overlap = Overlap.by_position(landmarks, landmarks.ties(scene.clusters), scene.clusters)
            for each in before:
                home, name = (
                    np.array(each.center).tobytes(),
                    Name(each.name, is_vague=not each.name),
                )
                lineage.personas[each.id] = Persona(home, each.size, name)
        loyalty = loyalty_to(previous.events if previous else 0, summary.events)
        grouping = scene.regroup(lineage, settings.wanted, overlap, loyalty)
        scene.annotate(summary, settings, grouping, lineage, freshness)
    if previous:
        summary.segment_changes = told.tell([each.id for each in summary.segments], lineage.changes)
    return summary


def loyalty_to(then: int, now: int) -> float:
    """Borders have little claim to stay if they rest on few events, and on few of today's."""
    return max(min(then / max(now, 1), 1.0) ** 3, _GROWN_LOYALTY * min(then / _GROWN_EVENTS, 1.0))
