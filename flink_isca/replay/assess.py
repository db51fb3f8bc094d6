"""Turn finished trials into each variant's figures, series and findings."""

from collections.abc import Mapping, Sequence

import numpy as np

from flink_isca.replay.candidates import changes
from flink_isca.replay.feed import Feed
from flink_isca.replay.findings import Clusters, findings
from flink_isca.replay.matching import Placement, hosts, in_features
from flink_isca.replay.result import Finding, KeyResult, Measures, Point, VariantResult
from flink_isca.replay.scores import Scores, Separation, error_change, total, typical_error
from flink_isca.replay.trial import Trial
from flink_isca.replay.verdict import judge, judge_variant
from flink_isca.settings import Settings

_CENTER_WEIGHT = 1e-3  # of an event's


def assess(feed: Feed, names: Sequence[str], trials: Mapping[str, Trial]) -> list[VariantResult]:
    """The live variant, and then each candidate."""
    keys = [_KeyAssessment(key, trials[key], feed) for key in sorted(trials)]
    periods = [scores for key in keys for scores in key.periods]
    separation = Separation.pooled([key.trial.separation for key in keys])
    variants: list[VariantResult] = []
    for variant, name in enumerate(names):
        results = [key.result(variant) for key in keys]
        measures = _measures(variant, periods, separation)
        measures.clusters = sum(result.measures.clusters for result in results)
        measures.state_bytes = sum(result.measures.state_bytes or 0 for result in results)
        if not variant:
            variants.append(VariantResult(name=name, measures=measures, keys=results))
            continue
        caveat = _incomparable(feed.variants[0], feed.variants[variant])
        found = {key.name: key.findings(variant, name) for key in keys}
        for live, own in zip(variants[0].keys, results, strict=True):
            own.verdict, _ = judge(live.measures, own.measures, found[own.key], caveat)
        variants.append(judge_variant(name, variants[0], measures, results, found, caveat))
        variants[-1].changes = changes(feed.variants[0], feed.variants[variant])
        variants[0].changes |= changes(feed.variants[variant], feed.variants[0])
    return variants


class _KeyAssessment:
    def __init__(self, name: str, trial: Trial, feed: Feed) -> None:
        self.name, self.trial, self._feed = name, trial, feed
        units = trial.scale.units
        self._units = dict(zip(feed.shared_features, units.tolist(), strict=True))
        self.periods = [period.scores.scaled(units) for period in trial.periods]
        self._state_bytes = trial.state_bytes()

    def result(self, variant: int) -> KeyResult:
        summary = self.trial.summaries[variant]
        measures = _measures(variant, self.periods, self.trial.separation)
        measures.clusters = len(summary.clusters) if summary else 0
        measures.state_bytes = self._state_bytes[variant]
        series = [
            Point(
                events=period.events,
                time=period.time,
                clusters=period.clusters[variant],
                error=scores.error(variant),
                coverage=scores.coverage(variant),
                agreement=scores.agreement(variant),
                state_bytes=period.state_bytes[variant],
            )
            for period, scores in zip(self.trial.periods, self.periods, strict=True)
        ]
        return KeyResult(key=self.name, measures=measures, series=series, summary=summary)

    def findings(self, variant: int, name: str) -> list[Finding]:
        live, own = (Clusters(self.trial.summaries[at]) for at in (0, variant))
        live.hosts, own.hosts = self._hosts(0, variant), self._hosts(variant, 0)
        errors = [min(scores.error(0), scores.error(variant)) for scores in self.periods]
        error = float(np.median(errors)) if errors else 1.0
        return findings(self.name, name, live, own, self._units, error)

    def _hosts(self, variant: int, other: int) -> dict[int, int]:
        """A cluster's own centre stands in for its events where the sample has none."""
        models, rows = self.trial.models, self.trial.sample.rows
        centers = models[variant].published.centers
        placements = []
        for at in (variant, other):
            values = in_features(centers, models[variant].features, models[at].features)
            if rows is not None:
                values = np.vstack([values, self._feed.values_of(at, rows)])
            placements.append(Placement.of(models[at], models[at].published, values))
        weights = np.ones(len(values))
        weights[: len(centers)] = _CENTER_WEIGHT
        return hosts(placements[0], placements[1], weights)


def _measures(variant: int, periods: Sequence[Scores], separation: Separation) -> Measures:
    measures = Measures(clusters=0, outcome=separation.share(variant))
    if scores := total(periods):
        measures.error, measures.coverage = (
            typical_error(periods, variant),
            scores.coverage(variant),
        )
        measures.agreement = scores.agreement(variant)
        measures.error_change = error_change(periods, variant) if variant else None
    if variant:
        measures.outcome_change = separation.share(variant, less=0)
    return measures


def _incomparable(live: Settings, own: Settings) -> str:
    if set(live.input.features) != set(own.input.features):
        return "The features differ, so a lower error is not a better one. --outcome can decide."
    if (live.model.scale == "cosine") != (own.model.scale == "cosine"):
        return "Only one variant compares directions, so errors do not rank. --outcome can decide."
    return ""
