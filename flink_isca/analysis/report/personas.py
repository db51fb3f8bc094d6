"""One summary, arranged for people: who the segments are and how they are doing."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from flink_isca.analysis.report.episodes import Episode
from flink_isca.analysis.report.history import Life, title_of
from flink_isca.analysis.report.plot import COLOURS, GREY
from flink_isca.analysis.report.words import percent, short
from flink_isca.compiled.layout import Array
from flink_isca.insight.annotation import Scene
from flink_isca.insight.labels import Trait
from flink_isca.model.summary import SEGMENT_TRAITS, Cluster, Segment, Summary
from flink_isca.model.view import Clusters

MOST_FEATURES = 10  # in one chart


class Fact(NamedTuple):
    subject: str
    value: str
    comparison: str


class PersonaCard(NamedTuple):
    segment: Segment
    title: str
    colour: str
    facts: list[Fact]
    rows: Array  # of its clusters
    standing: Array  # each feature's deviations from the average


class PersonaView:
    """Of a summary that has segments. `personas` has the heaviest first."""

    def __init__(self, summary: Summary, lives: Mapping[int, Life] | None = None) -> None:
        scene = Scene(Clusters.of(summary), summary.features)
        self.summary, self.clusters = summary, scene.clusters
        self.counted_as = _counted_as(summary)
        clusters, listed = self.clusters, sorted(summary.segments, key=lambda each: -each.share)
        self.groups = np.zeros(len(clusters.ids), np.int64)
        for place, segment in enumerate(listed):
            self.groups[np.isin(clusters.ids, segment.members)] = place
        segments = clusters.pooled(self.groups, np.arange(len(listed)))
        # The labeller measures against the other events, and a chart against all.
        standings = scene.labeller.standings(segments) * (1 - segments.shares).clip(0.05)[:, None]
        self._average = clusters.pooled(0 * self.groups, clusters.ids[:1]).centers[0]
        mixes = (field for field in summary.fields if field.family.endswith(" mix"))
        self._mixes = {at for field in mixes for at in field.columns}
        items = {at for field in summary.fields if field.kind == "array" for at in field.columns}
        rest = (field.column for field in summary.fields if field.kind == "category")
        unused = {at for at in rest if not clusters.centers[:, at].any()}
        hidden = items | unused  # an array's items mean nothing one by one
        self.named = [at for at in range(len(summary.features)) if at not in hidden]
        self.personas = [
            PersonaCard(
                segment,
                lives[segment.id].name if lives else title_of(segment),
                lives[segment.id].colour if lives else COLOURS[place % len(COLOURS)],
                [self._fact(trait, segment) for trait in self._with_named(traits, segment)],
                np.flatnonzero(self.groups == place),
                standings[place],
            )
            for place, (segment, traits) in enumerate(
                zip(listed, scene.labeller.traits(segments, SEGMENT_TRAITS), strict=True)
            )
        ]
        # The features that tell the personas apart best, in the user's order.
        telling = sorted(self.named, key=lambda at: -np.abs(standings[:, at]).max())
        self.features: list[int] = sorted(telling[:MOST_FEATURES])

    def _with_named(self, traits: list[Trait], segment: Segment) -> list[Trait]:
        """A name outlasts the traits that lead the label, and its figures belong under it."""
        phrases = re.sub(r"^(very|fairly) | #[\d.]+$", "", segment.name or "").split(", ")
        columns = {self.summary.features[at]: at for at in self.named}
        shown, named = {trait.column for trait in traits}, []
        for phrase in phrases:
            word, _, feature = phrase.partition(" ")
            if word not in ("high", "low"):
                word = "is not" if " is not " in phrase else "is"
                feature = phrase.replace(f" {word} ", "=", 1) if " is " in phrase else ""
            if feature in columns and columns[feature] not in shown:
                named.append(Trait(columns[feature], word, phrase, sign=0, strength=0))
        return [*traits, *named]

    def _fact(self, trait: Trait, segment: Segment) -> Fact:
        feature = trait.column
        value, average = segment.center[feature], self._average[feature]
        if trait.word == "no":
            return Fact(trait.phrase, "", "")
        if trait.word in ("is", "is not"):
            own, common = (value, average) if trait.word == "is" else (1 - value, 1 - average)
            return Fact(f"{trait.phrase} in", percent(own), f"against {percent(common)} of all")
        if feature in self._mixes:
            return Fact(
                f"{self.summary.features[feature]} in",
                percent(value),
                f"of its events, against {percent(average)} on average",
            )
        ratio = value / average if value >= 0 and average > 0 else 1
        # The centre of a compressed feature is far below its mean, which a few whales raise.
        is_compressed = self.summary.compression and self.summary.compression[feature]
        usual = "the typical" if is_compressed else "the average of"
        relation = f"against {usual}"
        if ratio >= 1.95:
            relation = f"{short(ratio, 2)} times {usual}"
        elif abs(ratio - 1) >= 0.05:
            side = "above" if ratio > 1 else "below"
            relation = f"{percent(abs(ratio - 1))} {side} {usual}"
        digits = 3 if abs(ratio - 1) >= 0.05 else 5
        comparison = f"{relation} {short(average, digits)}"
        return Fact(f"{self.summary.features[feature]} is about", short(value, digits), comparison)

    def noted(self) -> list[Cluster]:
        """The clusters that are not green, the heaviest first."""
        found = (
            each for each in self.summary.clusters if each.health and each.health.status != "green"
        )
        return sorted(found, key=lambda each: -each.share)

    def colour_like(self, other: "PersonaView") -> None:
        """Give each persona, the heaviest first, the colour of the nearest free one of `other`."""
        free = {persona.colour: persona.standing for persona in other.personas}
        spare = [colour for colour in COLOURS if colour not in free]
        for place, persona in enumerate(self.personas):
            gaps = {colour: np.linalg.norm(persona.standing - at) for colour, at in free.items()}
            colour = (
                min(gaps, key=lambda each: float(gaps[each])) if gaps else (spare or [GREY]).pop(0)
            )
            free.pop(colour, None)
            self.personas[place] = persona._replace(colour=colour)


def alerts_about(segment: Segment, alerts: Iterable[Episode]) -> list[Episode]:
    """Of those in force. A new group is a segment's concern only if it is mostly that group."""
    is_bursting = segment.health and segment.health.activity == "bursting"

    def is_about(alert: Episode) -> bool:
        is_within = alert.cluster in segment.members and (alert.type != "new_group" or is_bursting)
        return bool(is_within) if alert.segment is None else alert.segment == segment.id

    return [alert for alert in alerts if not alert.end and is_about(alert)]


def _counted_as(summary: Summary) -> str:
    """What a segment's `share` is a share of."""
    if summary.entity:
        return "of entities"
    if summary.weighted_by:
        return f"of the total {summary.weighted_by}" + ", recent events counting more" * bool(
            summary.time
        )
    total = sum(cluster.size for cluster in summary.clusters) or 1
    if any(abs(each.share - each.size / total) > 0.001 for each in summary.segments):
        return "of events, recent ones counting more"
    return "of all events" if total > 0.995 * summary.events else "of the events in clusters"
