"""One summary, arranged for people: who the segments are and how they are doing."""

from typing import NamedTuple

import numpy as np

from flink_isca.analysis.report.plot import COLOURS, GREY
from flink_isca.analysis.report.words import percent, short
from flink_isca.compiled.layout import Array
from flink_isca.fields import Kind
from flink_isca.insight.labels import NOTABLE
from flink_isca.insight.settings import InsightSettings
from flink_isca.model.summary import SEGMENT_TRAITS, Alert, Cluster, Segment, Summary
from flink_isca.model.view import Clusters

MOST_FEATURES = 10  # in one chart
_SELDOM = 0.1  # of a persona's events: the mean of so few says nothing of it


class Fact(NamedTuple):
    subject: str
    value: str
    comparison: str


class Persona(NamedTuple):
    segment: Segment
    title: str
    colour: str
    facts: list[Fact]
    alert: Alert | None  # the newest one about it
    rows: Array  # of its clusters
    standing: Array  # each feature's deviations from the average


class PersonaView:
    """Of a summary that has segments. `personas` has the heaviest first."""

    def __init__(self, summary: Summary) -> None:
        self.summary, self.clusters = summary, Clusters.of(summary)
        clusters, listed = self.clusters, sorted(summary.segments, key=lambda each: -each.share)
        self.groups = np.zeros(len(clusters.ids), np.int64)
        for place, segment in enumerate(listed):
            self.groups[np.isin(clusters.ids, segment.members)] = place
        segments = clusters.pooled(self.groups, np.arange(len(listed)))
        within = clusters.shares @ clusters.scatters / len(summary.features)
        spread = np.sqrt(clusters.shares @ clusters.points**2 + within)
        standings = segments.points / np.where(spread, spread, 1)
        self._average = clusters.pooled(0 * self.groups, clusters.ids[:1]).centers[0]
        self._fields = {at: field for field in summary.fields for at in field.columns}
        # An array's items mean nothing one by one.
        self.named = [at for at in range(len(spread)) if self._kind(at) != "array"]
        self.personas = []
        for place, (segment, standing) in enumerate(zip(listed, standings, strict=True)):
            if segment.present:
                standing[np.array(segment.present) < _SELDOM] = 0
            traits = self._traits(standing, segments.shares[place])
            persona = Persona(
                segment,
                segment.name or segment.anchor or _title(summary.features, traits),
                COLOURS[place % len(COLOURS)],
                [self._fact(feature, segment) for feature, _ in traits],
                _alert_about(segment, summary),
                np.flatnonzero(self.groups == place),
                standing,
            )
            self.personas.append(persona)
        # The features that tell the personas apart best, in the user's order.
        telling = sorted(self.named, key=lambda at: -np.abs(standings[:, at]).max())
        self.features: list[int] = sorted(telling[:MOST_FEATURES])

    def _kind(self, column: int) -> Kind:
        return self._fields[column].kind if self._fields else "number"

    def _traits(self, standing: Array, share: float) -> list[tuple[int, str]]:
        """The few columns that set a persona apart, each with "high", "low" or "typical"."""
        # A persona that holds most events lies near the mean, however far it is from the rest.
        strengths = np.abs(standing) / max(1 - share, 0.05)
        # What a category is says more than what it is not.
        told = [at for at in self.named if self._kind(at) != "category" or standing[at] > 0]
        order = sorted(told, key=lambda at: -strengths[at])[:SEGMENT_TRAITS]
        notable = [at for at in order if strengths[at] >= NOTABLE]
        traits = [(at, "high" if standing[at] > 0 else "low") for at in notable]
        return traits or [(at, "typical") for at in order[:1]]

    def _fact(self, feature: int, segment: Segment) -> Fact:
        value, average = segment.center[feature], self._average[feature]
        if self._kind(feature) in ("category", "flag"):
            field, usual = self._fields[feature], f"against {percent(average)} of all"
            values = {column: text for text, column in field.values.items()}
            text = "true" if field.kind == "flag" else values.get(feature, "a rare value")
            return Fact(f"{field.name} is {text} in", percent(value), usual)
        ratio = value / average if value >= 0 and average > 0 else 1
        relation = "against an average of"
        if ratio >= 1.95:
            relation = f"{short(ratio, 2)} times the average of"
        elif abs(ratio - 1) >= 0.05:
            side = "above" if ratio > 1 else "below"
            relation = f"{percent(abs(ratio - 1))} {side} the average of"
        digits = 3 if abs(ratio - 1) >= 0.05 else 5
        comparison = f"{relation} {short(average, digits)}"
        return Fact(f"{self.summary.features[feature]} is about", short(value, digits), comparison)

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

    def with_status(self, status: str) -> tuple[int, float]:
        """How many clusters have it, and their share."""
        listed = self.summary.clusters
        shares = [each.share for each in listed if each.health and each.health.status == status]
        return len(shares), sum(shares)


def _alert_about(segment: Segment, summary: Summary) -> Alert | None:
    """A new group is a segment's concern only if the segment is mostly that group."""
    is_bursting = segment.health and segment.health.activity == "bursting"
    for alert in reversed(summary.alerts):
        is_within = alert.cluster in segment.members and (alert.type != "new_group" or is_bursting)
        if alert.segment == segment.id or is_within:
            return alert
    return None


def _title(features: list[str], found: list[tuple[int, str]]) -> str:
    """For a segment that has no name."""
    if not found or found[0][1] == "typical":
        return "Close to the average"
    (first, word), *others = found[:2]
    title = f"{word.capitalize()} {features[first]}"
    for feature, other in others:
        title += f" and {features[feature]}" if other == word else f", {other} {features[feature]}"
    return title


def concerns(point: Cluster | Segment, limits: InsightSettings) -> dict[str, str]:
    """The colour of each part of a point's health that is not green."""
    if not (health := point.health):
        return {}
    found = {
        "drift": "red" * ((health.drift or 0) > limits.max_drift),
        "fit": "red" * (health.fit is not None and health.fit < limits.min_fit),
        "freshness": "yellow" * (health.freshness < limits.min_freshness),
        "density": "yellow" * health.needs_review,
    }
    return {part: colour for part, colour in found.items() if colour}
