"""Write labels, health and segments into a summary."""

import itertools
import math
from collections.abc import Mapping, Sequence
from operator import attrgetter

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.errors import InputError
from flink_isca.insight import health
from flink_isca.insight.absent import imputed
from flink_isca.insight.labels import Labeller
from flink_isca.insight.landmarks import Landmarks
from flink_isca.insight.lineage import Grouping, Lineage, Overlap, Persona, Told
from flink_isca.insight.names import Name, TellingWords, shown_names
from flink_isca.insight.settings import InsightSettings
from flink_isca.insight.traffic import Flow
from flink_isca.insight.wild import winsorised
from flink_isca.model.summary import (
    CLUSTER_TRAITS,
    EXEMPLARS,
    SEGMENT_TRAITS,
    Cluster,
    Segment,
    Summary,
)
from flink_isca.model.view import Clusters

_LABEL_WORDS = 5
_WEIGHT, _SHARE = attrgetter("weight"), attrgetter("share")
_GROWN_EVENTS, _GROWN_LOYALTY = 4000, 0.4


def tidied(clusters: Clusters) -> Clusters:
    """As they are grouped: with stand-ins for wild and absent values."""
    return imputed(winsorised(clusters))


class Scene:
    """A key's clusters at one moment, ready to be grouped and described."""

    def __init__(
        self, shown: Clusters, features: Sequence[str], words: TellingWords | None = None
    ) -> None:
        self.shown, self.clusters = shown, tidied(shown)
        self.features, self.words = features, words
        self.labeller = Labeller(self.clusters, features)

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
        grouped: list[list[Cluster]] = [[] for _ in range(len(segments))]
        for cluster, group in zip(summary.clusters, groups.tolist(), strict=True):
            grouped[group].append(cluster)
        labels, built = self.labeller.labels(segments, SEGMENT_TRAITS), []
        numbers, sizes, radii = segments.ids, segments.sizes, segments.radii
        for row, (members, center) in enumerate(
            zip(grouped, segments.centers.tolist(), strict=True)
        ):
            number, ids = numbers.item(row), [member.id for member in members]
            words, heaviest = self.words(ids) if self.words else [], max(members, key=_WEIGHT)
            segment = Segment(
                id=number,
                name=lineage.personas[number].name.text,
                label=", ".join(words[:_LABEL_WORDS])
                or self.labeller.told_apart(labels[row], number),
                share=round(sum(map(_SHARE, members)), 7),
                size=sizes.item(row),
                center=center,
                radius=float(f"{radii.item(row):.6g}"),
                members=ids,
                exemplars=_exemplars(members) if heaviest.exemplars else (),
                anchor=heaviest.anchor,
            )
            built.append(segment)
        if segments.present is not None:
            for segment, present in zip(built, segments.present.round(3).tolist(), strict=True):
                segment.present = present
        chosen = {each.id: each.anchor for each in built if each.anchor} | dict(given)
        if chosen or len(built) > 1:
            names = shown_names({each.id: each.name for each in built}, chosen)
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
        drifts: Array | None = None,
    ) -> None:
        """`freshness` and `flow` are of the clusters, and `drifts` of those and the segments."""
        given, bursting = settings.names_for(summary.key) if settings.names else {}, None
        summary.segments = self.segments(summary, grouping, lineage, given)
        if flow:
            bursting, shares = flow.lately(grouping.groups, len(summary.segments))
            for segment, share in zip(summary.segments, shares.tolist(), strict=True):
                segment.recent_share = None if math.isnan(share) else share
        freshness = np.ones(len(self.shown)) if freshness is None else freshness
        signs = freshness, drifts, bursting
        healths = iter(health.assess(summary, settings, self.shown, grouping, *signs))
        labels = self.labeller.labels(self.shown, CLUSTER_TRAITS)
        for cluster, label in zip(summary.clusters, labels, strict=True):
            cluster.label, cluster.health = label, next(healths)
        for segment in summary.segments:
            segment.health = next(healths)


def _exemplars(members: list[Cluster]) -> tuple[str, ...]:
    """The first of each cluster before the second of any, and the heaviest clusters first."""
    members = sorted(members, key=_WEIGHT, reverse=True)
    every = (
        member.exemplars[rank]
        for rank in range(EXEMPLARS)
        for member in members
        if rank < len(member.exemplars)
    )
    return tuple(dict.fromkeys(itertools.islice(every, EXEMPLARS)))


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
