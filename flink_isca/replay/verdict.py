"""From figures to one word, with its reason. The personas come first, and then the clusters."""

import functools
import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from flink_isca.analysis.report.words import percent
from flink_isca.replay.evidence import Evidence, Pair, add_outcome
from flink_isca.replay.findings import MOST_FINDINGS
from flink_isca.replay.result import (
    Comparison,
    Estimate,
    Finding,
    KeyResult,
    Measures,
    Personas,
    VariantResult,
    Verdict,
    Verification,
)
from flink_isca.replay.scores import Separation

# Smaller changes than these are not worth a verdict, however certain they are.
_ERROR, _COVERAGE, _IMPORTANCE = 0.03, 0.05, 0.05
_BARE_ERROR = 0.2  # of two summaries' own errors, which have no margin
_OUTCOME, _OUTCOME_RATIO = 0.001, 0.1
_SHARPNESS, _LEAST_SHARPNESS, _SHARPNESS_RATIO = 0.1, 0.02, 1 / 3
_COUNT_RATIO = 1.5
_MOVED, _NOTABLY_MOVED = 0.5, 0.05
_OUTWEIGHS = 2
_KEY_SHARE = 0.05  # of the events, for some keys to count against the rest
_FIRM, _FIRM_GAIN = 0.8, 0.9  # of the redraws, that must agree
_FAR_WORSE = 0.3  # a rise of the error, with which none need
_MANY_KEYS = 10  # equally busy ones, among which luck evens out
_MOST_CHANGES = 100
_WORST_FIRST: tuple[Verdict, ...] = ("worse", "different", "better", "same")

Judgement = tuple[Verdict, str]
Rule = Callable[[Personas, Personas], Judgement | None]
Firmness = Callable[[Rule, Verdict, float], bool]


class Case(NamedTuple):
    """One key under the live settings and under a candidate."""

    live: KeyResult
    own: KeyResult
    evidence: Evidence
    findings: Sequence[Finding]
    incomparable: str  # why the errors do not rank, if they do not

    @property
    def events(self) -> int:
        return max(_events(self.live), _events(self.own))


def judge_variant(
    live: VariantResult,
    own: VariantResult,
    personas: Pair,
    cases: Sequence[Case],
    incomparable: str,
) -> None:
    """Give a candidate and each of its keys a verdict. Each key counts by its events."""
    total = sum(case.events or 1 for case in cases)
    shares = {case.own.key: (case.events or 1) / total for case in cases}
    changed, growth = [], 0.0
    other = any(case.evidence.has_other_features for case in cases)
    for case in cases:
        measures, grown = (
            (case.live.measures, case.own.measures),
            _cluster_growth(case.live, case.own),
        )
        growth += shares[case.own.key] * grown
        rules = _Rules(
            measures, case.evidence.personas, grown, case.incomparable, case.findings, other
        )
        case.own.verdict, own.reason = rules.judge(_firmness(case.evidence))
        if case.own.verdict != "same" or _by_clusters(*measures, 0, case.findings):
            changed.append(case)

    def enough(keys: Sequence[str]) -> bool:
        return sum(shares[key] for key in keys) >= _KEY_SHARE

    def dissent(*verdicts: Verdict) -> list[str]:
        keys = [key.key for key in own.keys if key.verdict in verdicts]
        return sorted(keys, key=lambda key: -shares[key]) if enough(keys) else []

    def is_firm(rule: Rule, verdict: Verdict, _: float) -> bool:
        is_even = sum(share**2 for share in shares.values()) <= 1 / _MANY_KEYS
        return (is_even and rule is not _by_gaps) or bool(dissent(verdict))

    own.verdict = cases[0].own.verdict
    if len(cases) > 1:
        rules = _Rules((live.measures, own.measures), personas, growth, incomparable, [], other)
        own.verdict, own.reason = rules.judge(is_firm)
    if own.verdict == "better" and (worse := dissent("worse")):
        own.verdict, own.reason = "different", f"{own.reason} But it is worse for {_named(worse)}."
    elif own.verdict == "same" and (others := dissent("worse", "better", "different")):
        own.verdict = "different"
        own.reason = f"It is about the same on the whole, but not for {_named(others)}."
    if own.verdict != "same" or enough([case.own.key for case in changed]):
        found = itertools.chain.from_iterable(case.findings for case in changed)
        own.findings = sorted(found, key=lambda f: -f.importance * shares[f.key])[:MOST_FINDINGS]


class _Rules(NamedTuple):
    measures: tuple[Measures, Measures]
    personas: Pair
    growth: float  # the log of the ratio of the numbers of clusters
    incomparable: str
    findings: Sequence[Finding]
    other_features: bool

    def judge(self, is_firm: Firmness) -> Judgement:
        """By the first rule that applies. One on the personas must also be more than luck."""
        rules = (_by_outcome, _by_gaps, *(() if self.incomparable else (_by_sharpness, _by_cuts)))
        doubts = []
        for rule in rules:
            if not (judgement := rule(*self.personas)):
                continue
            if rule is _by_gaps and self.other_features and judgement[0] == "better":
                continue  # other features always give other personas
            if rule is _by_sharpness and judgement[0] == "better" and self._error >= _FAR_WORSE:
                continue  # a few coarse clusters cut even a ring into sharp pieces
            if is_firm(rule, judgement[0], self._bar(judgement[0])):
                return judgement
            doubts += [judgement[1]] * (judgement[0] == "worse")
        if self.incomparable:
            return "different", self.incomparable
        if judgement := _by_clusters(*self.measures, self.growth, self.findings):
            if judgement[0] == "better" and doubts:
                return "different", f"{judgement[1]} But the personas may be worse. {doubts[0]}"
            return judgement
        reasons = []
        if (own := self.personas[1]).changes or (own.moved or 0) >= _NOTABLY_MOVED:
            moved = f"{percent(own.moved or 0)} of the {_members(own)} change persona"
            reasons.append(f"The personas are no better and no worse, though {moved}.")
        if (
            sign := _sign(change := self.measures[1].error_change, _ERROR)
        ) and sign * self.growth < -_ERROR:
            count = "fewer" if sign > 0 else "more"
            reasons = reasons or ["The personas are as good."]
            reasons.append(f"With {count} clusters, the error is {_moved(change)}.")
        return "same", " ".join(reasons) or "Nothing that matters has changed."

    def _bar(self, verdict: Verdict) -> float:
        """The share of redraws that must agree. It is no luck if far worse clusters do worse."""
        if verdict != "worse":
            return _FIRM_GAIN
        if self.incomparable:
            return 0.5
        return _FIRM * (1 - min(max(self._error, 0) / _FAR_WORSE, 1))

    @property
    def _error(self) -> float:
        return change.value if (change := self.measures[1].error_change) else 0.0


def _firmness(evidence: Evidence) -> Firmness:
    redraws = functools.cache(lambda: list(evidence.redraws()))

    def is_firm(rule: Rule, verdict: Verdict, bar: float) -> bool:
        # No other grouping could bring back a persona whose clusters are gone.
        changes = evidence.personas[1].changes
        if (rule, verdict) == (_by_gaps, "worse") and not all(c.candidate_ids for c in changes):
            return True
        # A mass of entities is cut by k-means, whose sharpness and count are steady.
        if evidence.finals[0].summary.entity and rule in (_by_sharpness, _by_cuts):
            return True
        agreed = [(rule(*pair) or [None])[0] == verdict for pair in redraws()]
        return sum(agreed) >= bar * len(agreed)

    return is_firm


def _by_outcome(live: Personas, own: Personas) -> Judgement | None:
    if not live.outcome or not own.outcome:
        return None
    before, after = live.outcome.value, own.outcome.value
    if sign := _sign(own.outcome_change, max(_OUTCOME, _OUTCOME_RATIO * max(before, after))):
        shares = f"{max(after, 0):.1%} of its variance, against {max(before, 0):.1%}"
        return "better" if sign > 0 else "worse", f"Of the outcome, the personas explain {shares}."
    return None


def _by_gaps(_: Personas, own: Personas) -> Judgement | None:
    lost, found = own.lost or 0, own.found or 0
    if lost > _OUTWEIGHS * found:
        return "worse", f"It loses distinct personas, with {percent(lost)} of the {_members(own)}."
    # A find counts only if it is much of the change, and no side effect of other cuts.
    if found > _OUTWEIGHS * lost and _OUTWEIGHS * found >= (own.moved or 0):
        return (
            "better",
            f"It finds distinct personas, with {percent(found)} of the {_members(own)}.",
        )
    return None


def _by_sharpness(live: Personas, own: Personas) -> Judgement | None:
    """More personas are always sharper, so that alone is no gain."""
    before, after = live.sharpness or 0, own.sharpness or 0
    shares = f"they explain {after:.0%} of the features' variance, against {before:.0%}"
    # Among hundreds of features, even the best personas explain little.
    least = min(_SHARPNESS, max(_SHARPNESS_RATIO * max(before, after), _LEAST_SHARPNESS))
    if after <= before - least:
        return "worse", f"The personas are blurred: {shares}."
    if after >= before + least and own.count <= live.count:
        return "better", f"The personas are sharper: {shares}."
    return None


def _by_cuts(live: Personas, own: Personas) -> Judgement | None:
    fewer, more = sorted((live.count, own.count))
    if more >= _COUNT_RATIO * fewer and more > fewer:
        return (
            "different",
            f"The {_members(own)} are cut into {own.count:,} personas, against {live.count:,}.",
        )
    if (own.moved or 0) >= _MOVED:
        return (
            "different",
            f"The personas are as sharp, but {own.moved:.0%} of the {_members(own)} move.",
        )
    return None


def _by_clusters(
    live: Measures, own: Measures, growth: float, findings: Sequence[Finding]
) -> Judgement | None:
    """Twice the clusters can halve the error, along one feature. So much is not counted."""
    change, is_resized = own.error_change, abs(growth) > _ERROR
    least = _BARE_ERROR if change and change.low == change.high else _ERROR
    if change and (sign := _sign(change, least)):
        explained = max(-sign * growth, 0)
        if abs(math.log1p(change.value)) >= explained + math.log1p(_ERROR):
            return "worse" if sign > 0 else "better", f"The error is {_moved(change)}."
    if is_resized:
        findings = [finding for finding in findings if finding.type in ("lost", "new")]
    before, after = live.coverage, own.coverage
    if (
        before is not None
        and after is not None
        and not is_resized
        and abs(after - before) >= _COVERAGE
    ):
        reason = f"The clusters cover {after:.0%} of the events, against {before:.0%}."
        return "better" if after > before else "worse", reason
    if any(finding.importance >= _IMPORTANCE for finding in findings):
        return "different", "The personas are as good, but the clusters are not the same."
    return None


def _cluster_growth(live: KeyResult, own: KeyResult) -> float:
    """Over the whole replay, as the error is."""
    if not live.series:
        counts = max(live.measures.clusters, 1), max(own.measures.clusters, 1)
        # A summary's own error falls to nothing as its clusters come to be as many as its events.
        members = sum(cluster.size for cluster in live.summary.clusters) if live.summary else 0
        return math.log(counts[1] / counts[0]) / max(1 - max(counts) / max(members, 1), 0.05)
    ends = [0, *(point.events for point in live.series)]
    pairs = zip(live.series, own.series, strict=True)
    logs = [math.log(max(new.clusters, 1) / max(old.clusters, 1)) for old, new in pairs]
    return statistics.fmean(logs, [end - start for start, end in itertools.pairwise(ends)])


def pooled(cases: Sequence[Case]) -> Pair:
    """The personas of both variants over all keys."""
    live, own = (
        [(case.evidence.personas[at], case.events or 1) for case in cases] for at in (0, 1)
    )
    pair = _pooled(live), _pooled(own)
    add_outcome(pair, Separation.pooled([case.evidence.separation for case in cases]))
    return pair


def _pooled(keys: Sequence[tuple[Personas, int]]) -> Personas:
    def mean(name: str) -> float | None:
        known = [
            (value, events) for own, events in keys if (value := getattr(own, name)) is not None
        ]
        return statistics.fmean(*zip(*known, strict=True)) if known else None

    def total(name: str) -> int | None:
        known = [value for own, _ in keys if (value := getattr(own, name)) is not None]
        return sum(known) if known else None

    changes = [(change, events) for own, events in keys for change in own.changes]
    changes.sort(key=lambda pair: (not pair[0].distinct, -pair[0].share * pair[1]))
    return Personas(
        variant=keys[0][0].variant,
        count=total("count") or 0,
        sharpness=mean("sharpness"),
        moved=mean("moved"),
        moved_events=total("moved_events"),
        moved_entities=total("moved_entities"),
        lost=mean("lost"),
        found=mean("found"),
        changes=[change for change, _ in changes[:_MOST_CHANGES]],
    )


def _members(own: Personas) -> str:
    return "events" if own.moved_entities is None else "entities"


def _moved(change: Estimate | None) -> str:
    assert change
    return f"{abs(change.value):.0%} {'higher' if change.value > 0 else 'lower'}"


def conclude(
    variants: Sequence[VariantResult],
    personas: Sequence[Personas],
    verification: Verification | None = None,
    **facts: Any,
) -> Comparison:
    live, *candidates = variants
    ranked = sorted(candidates, key=lambda variant: _WORST_FIRST.index(variant.verdict or "same"))
    verdict: Verdict = "same"
    reason = "The replay gives what was published."
    if ranked:
        verdict, reason = ranked[0].verdict or "same", ranked[0].reason
        reason = f"{ranked[0].name}: {reason}" if len(ranked) > 1 else reason
    elif verification and verification.difference:
        verdict, reason = "different", "The replay does not give what was published."
    events = {key.key: _events(key) for key in live.keys}
    findings = [finding for variant in ranked for finding in variant.findings]
    findings.sort(key=lambda finding: -finding.importance * events[finding.key])
    return Comparison(
        verdict=verdict,
        reason=reason,
        personas=list(personas),
        findings=findings,
        verification=verification,
        live=live,
        candidates=candidates,
        **facts,
    )


def _sign(change: Estimate | None, least: float) -> int:
    """0 unless the change is both large enough and beyond chance."""
    if change is None or abs(change.value) < least:
        return 0
    return (change.low > 0) - (change.high < 0)


def _events(key: KeyResult) -> int:
    return key.summary.events if key.summary else 0


def _named(keys: Sequence[str]) -> str:
    return f"the key {keys[0]!r}" + (f" and {len(keys) - 1:,} more" if len(keys) > 1 else "")
