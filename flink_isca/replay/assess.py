"""Turn finished trials into each variant's figures, series, findings and personas."""

from collections.abc import Mapping, Sequence

import numpy as np

from flink_isca.replay.candidates import changes, incomparable
from flink_isca.replay.evidence import Evidence
from flink_isca.replay.feed import Feed
from flink_isca.replay.findings import findings
from flink_isca.replay.matching import Final, Matching, Placement
from flink_isca.replay.result import Finding, KeyResult, Measures, Personas, Point, VariantResult
from flink_isca.replay.sample import sampled_keys
from flink_isca.replay.scores import Scores, Separation, error_change, total, typical_error
from flink_isca.replay.trial import Trial
from flink_isca.replay.verdict import Case, judge_variant, pooled

_CENTER_WEIGHT = 1e-3  # of an event's
# Under decay, the last three times as many events as a model weighs hold 95% of its weight.
_REMEMBERED, _LEAST_REMEMBERED = 3, 200
_OTHER_MEMORY = 1.5


def assess(
    feed: Feed, names: Sequence[str], trials: Mapping[str, Trial]
) -> tuple[list[VariantResult], list[Personas]]:
    """The live variant, and then each candidate."""
    stands_for = sampled_keys({key: trial.received for key, trial in trials.items()})
    keys = [
        _KeyAssessment(key, trials[key], feed, names, stands_for.get(key)) for key in sorted(trials)
    ]
    periods = [period.scores for key in keys for period in key.trial.periods]
    by_clusters = Separation.pooled([key.trial.separation for key in keys])
    variants: list[VariantResult] = []
    personas = []
    for at, name in enumerate(names):
        results = [key.results[at] for key in keys]
        measures = _measures(at, periods, by_clusters)
        measures.clusters = sum(result.measures.clusters for result in results)
        measures.state_bytes = sum(result.measures.state_bytes or 0 for result in results)
        variants.append(VariantResult(name=name, measures=measures, keys=results))
        live, own = feed.variants[0], feed.variants[at]
        caveat = incomparable(live, own)
        cases = [key.case(at, caveat) for key in keys]
        pair = pooled(cases)
        personas.append(pair[bool(at)])
        if at:
            judge_variant(variants[0], variants[at], pair, cases, caveat)
            variants[at].changes = changes(live, own)
            variants[0].changes |= changes(own, live)
    return variants, personas


class _KeyAssessment:
    def __init__(
        self, key: str, trial: Trial, feed: Feed, names: Sequence[str], stands_for: float | None
    ) -> None:
        self.trial, self._feed, self._names = trial, feed, names
        self._stands_for, self._is_brief = stands_for, stands_for == 0
        trial.on_end(self._is_brief)
        live, *others = trial.summaries
        self._finals = [first := Final(live)]
        self._finals += [first if self._is_brief and own == live else Final(own) for own in others]
        self.results = [
            KeyResult(
                key=key,
                measures=self._measures(at, size),
                series=self._series(at),
                summary=trial.summaries[at],
            )
            for at, size in enumerate(trial.state_bytes)
        ]
        self._live: dict[int, tuple[np.ndarray, Placement, np.ndarray]] = {}

    def case(self, at: int, caveat: str) -> Case:
        """A variant against the live one, which may be itself."""
        evidence = self._evidence(at)
        self.results[at].personas = personas = evidence.personas[bool(at)]
        if at and self._finals[at] is self._finals[0]:
            personas.moved = personas.moved_events = 0
        found = self._findings(at, self._names[at]) if at and not self._is_brief else []
        return Case(self.results[0], self.results[at], evidence, found, caveat, self._stands_for)

    def _measures(self, at: int, state_bytes: int) -> Measures:
        scores = [period.scores for period in self.trial.periods]
        # A brief trial has one period, which would give a change of error no margin.
        measures = _measures(at, scores, self.trial.separation, not self._is_brief)
        measures.clusters, measures.state_bytes = len(self._finals[at].clusters), state_bytes
        return measures

    def _series(self, at: int) -> list[Point]:
        return [
            Point(
                events=period.events,
                time=period.time,
                clusters=period.clusters[at],
                error=period.scores.error(at),
                coverage=period.scores.coverage(at),
                agreement=period.scores.agreement(at),
                state_bytes=period.state_bytes[at],
            )
            for period in self.trial.periods
        ]

    def _evidence(self, at: int) -> Evidence:
        feed, trial, finals = self._feed, self.trial, (self._finals[0], self._finals[at])
        if not trial.sample.seen:
            return Evidence(self._names[at], finals, None)
        rows, live, points = self._live_on(self._relevant_events(at))
        return Evidence(
            self._names[at],
            finals,
            Matching.of_events(live, live if finals[0] is finals[1] else self._place(at, rows)),
            feed.segment_counts(at),
            points,
            feed.outcomes_of(rows) if feed.outcome else None,
            trial.sample.seen,
            self._is_brief,
        )

    def _live_on(self, events: int) -> tuple[np.ndarray, Placement, np.ndarray]:
        """A sample of so many of the last events: its rows, their live clusters and its points."""
        if events not in self._live:
            rows, live = self.trial.sample.latest(events), self._finals[0].clusters
            columns = self._feed.columns_of(0, rows, live)
            points = self.trial.scale.standardised(columns, live.fields)
            self._live = {events: (rows, Placement.of(live, columns), points)}
        return self._live[events]

    def _relevant_events(self, at: int) -> int:
        """How many of the last events the final personas should stand for.

        To forget a persona is a loss if its events come again, and right if they do not. The error
        tells which, so the variant with the lower one says how far back to look.
        """
        live, own = self._remembered(0), self._remembered(at)
        change = self.results[at].measures.error_change
        is_other = max(live, own) > _OTHER_MEMORY * min(live, own)
        return own if is_other and change and change.high < 0 else live

    def _remembered(self, at: int) -> int:
        final, trial = self._finals[at], self.trial
        if trial.sample.seen <= _LEAST_REMEMBERED or not final.shares.any():
            return trial.sample.seen
        left = final.clusters.weights.sum() / final.shares.sum() / (trial.weights[at] or 1)
        count = max(_REMEMBERED * left * trial.sample.seen, _LEAST_REMEMBERED)
        return int(min(count, trial.sample.seen))

    def _place(self, at: int, rows: np.ndarray) -> Placement:
        clusters = self._finals[at].clusters
        return Placement.of(clusters, self._feed.columns_of(at, rows, clusters))

    def _findings(self, at: int, name: str) -> list[Finding]:
        scores = [period.scores for period in self.trial.periods]
        errors = [min(own.error(0), own.error(at)) for own in scores]
        error, scale = float(np.median(errors)) if errors else 1.0, self.trial.scale
        matchings = self._matching(0, at), self._matching(at, 0)
        finals = self._finals[0], self._finals[at]
        spaces = [scale.space_for(final.clusters) for final in finals]
        return findings(name, finals, matchings, spaces, error)

    def _matching(self, own: int, other: int) -> Matching:
        """A cluster's own centre stands in for its events where the sample has none."""
        placements, finals = [], self._finals
        for at in (own, other):
            parts = [Placement.of(finals[at].clusters, finals[own].centers_in(finals[at]))]
            if self.trial.sample.seen:
                parts.append(self._place(at, self.trial.sample.rows))
            placements.append(Placement(*map(np.concatenate, zip(*parts, strict=True))))
        weights = np.ones(len(placements[0].places))
        weights[: len(finals[own].clusters)] = _CENTER_WEIGHT
        return Matching(placements[0], placements[1], weights)


def _measures(
    variant: int, periods: Sequence[Scores], separation: Separation, with_change: bool = True
) -> Measures:
    measures = Measures(clusters=0, outcome=separation.share(variant))
    if scores := total(periods):
        measures.error, measures.coverage = (
            typical_error(periods, variant),
            scores.coverage(variant),
        )
        measures.agreement = scores.agreement(variant)
        measures.error_change = error_change(periods, variant) if variant and with_change else None
    if variant:
        measures.outcome_change = separation.share(variant, less=0)
    return measures
