"""Turn finished trials into each side's figures, series and findings."""

from collections.abc import Mapping, Sequence

import numpy as np

from flink_isca.replay.candidates import changes
from flink_isca.replay.feed import Feed
from flink_isca.replay.findings import Clusters, findings
from flink_isca.replay.matching import Placement, hosts, in_features
from flink_isca.replay.outcome import Separation
from flink_isca.replay.result import Finding, KeyResult, Measures, Point, Side
from flink_isca.replay.scores import Scores, error_change, total, typical_error
from flink_isca.replay.trial import Trial
from flink_isca.replay.verdict import judge, judge_side
from flink_isca.settings import Settings

_CENTER_WEIGHT = 1e-3  # of an event's


def assess(feed: Feed, names: Sequence[str], trials: Mapping[str, Trial]) -> list[Side]:
    """The live side, and then each candidate."""
    keys = [_Key(key, trials[key], feed) for key in sorted(trials)]
    periods = [scores for key in keys for scores in key.periods]
    separation = Separation.pooled([key.trial.separation for key in keys])
    sides: list[Side] = []
    for side, name in enumerate(names):
        results = [key.result(side) for key in keys]
        measures = _measures(side, periods, separation)
        measures.clusters = sum(result.measures.clusters for result in results)
        measures.state_bytes = sum(result.measures.state_bytes or 0 for result in results)
        if not side:
            sides.append(Side(name=name, measures=measures, keys=results))
            continue
        caveat = _incomparable(feed.sides[0], feed.sides[side])
        found = {key.name: key.findings(side, name) for key in keys}
        for live, own in zip(sides[0].keys, results, strict=True):
            own.verdict, _ = judge(live.measures, own.measures, found[own.key], caveat)
        sides.append(judge_side(name, sides[0], measures, results, found, caveat))
        sides[-1].changes = changes(feed.sides[0], feed.sides[side])
        sides[0].changes |= changes(feed.sides[side], feed.sides[0])
    return sides


class _Key:
    def __init__(self, name: str, trial: Trial, feed: Feed) -> None:
        self.name, self.trial, self._feed = name, trial, feed
        units = trial.ruler.units
        self._units = dict(zip(feed.shared_features, units.tolist(), strict=True))
        self.periods = [period.scores.scaled(units) for period in trial.periods]
        self._state_bytes = trial.state_bytes()

    def result(self, side: int) -> KeyResult:
        summary = self.trial.summaries[side]
        measures = _measures(side, self.periods, self.trial.separation)
        measures.clusters = len(summary.clusters) if summary else 0
        measures.state_bytes = self._state_bytes[side]
        series = [
            Point(
                events=period.events,
                time=period.time,
                clusters=period.clusters[side],
                error=scores.error(side),
                coverage=scores.coverage(side),
                agreement=scores.agreement(side),
                state_bytes=period.state_bytes[side],
            )
            for period, scores in zip(self.trial.periods, self.periods, strict=True)
        ]
        return KeyResult(key=self.name, measures=measures, series=series, summary=summary)

    def findings(self, side: int, name: str) -> list[Finding]:
        live, own = (Clusters(self.trial.summaries[at]) for at in (0, side))
        live.hosts, own.hosts = self._hosts(0, side), self._hosts(side, 0)
        errors = [min(scores.error(0), scores.error(side)) for scores in self.periods]
        error = float(np.median(errors)) if errors else 1.0
        return findings(self.name, name, live, own, self._units, error)

    def _hosts(self, side: int, other: int) -> dict[int, int]:
        """A cluster's own centre stands in for its events where the sample has none."""
        models, rows = self.trial.models, self.trial.sample.rows
        centers = models[side].published.centers
        placements = []
        for at in (side, other):
            values = in_features(centers, models[side].features, models[at].features)
            if rows is not None:
                values = np.vstack([values, self._feed.values_of(at, rows)])
            placements.append(Placement.of(models[at], models[at].published, values))
        weights = np.ones(len(values))
        weights[: len(centers)] = _CENTER_WEIGHT
        return hosts(placements[0], placements[1], weights)


def _measures(side: int, periods: Sequence[Scores], separation: Separation) -> Measures:
    measures = Measures(clusters=0, outcome=separation.share(side))
    if scores := total(periods):
        measures.error, measures.coverage = typical_error(periods, side), scores.coverage(side)
        measures.agreement = scores.agreement(side)
        measures.error_change = error_change(periods, side) if side else None
    if side:
        measures.outcome_change = separation.share(side, less=0)
    return measures


def _incomparable(live: Settings, own: Settings) -> str:
    if set(live.input.features) != set(own.input.features):
        return "The features differ, so a lower error is not a better one. --outcome can decide."
    if (live.model.scale == "cosine") != (own.model.scale == "cosine"):
        return "Only one side compares directions, so errors do not rank. --outcome can decide."
    return ""
