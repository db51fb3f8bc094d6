"""A verdict for each key, for each candidate over all keys, and for the whole comparison."""

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from flink_isca.replay.evidence import Evidence, Pair, add_outcome
from flink_isca.replay.findings import MOST_FINDINGS
from flink_isca.replay.result import (
    Comparison,
    Finding,
    KeyResult,
    Personas,
    VariantResult,
    Verdict,
    Verification,
)
from flink_isca.replay.rules import (
    Rule,
    VerdictRules,
    by_clusters,
    by_gaps,
    firmness,
    judge_briefly,
)
from flink_isca.replay.scores import Separation

_KEY_SHARE = 0.05  # of the events, for some keys to count against the rest
_MANY_KEYS = 10  # equally busy ones, among which luck evens out
_MOST_CHANGES = 100
_WORST_FIRST: tuple[Verdict, ...] = ("worse", "different", "better", "same")


class Case(NamedTuple):
    """One key under the live settings and under a candidate."""

    live: KeyResult
    own: KeyResult
    evidence: Evidence
    findings: Sequence[Finding]
    incomparable: str  # why the errors do not rank, if they do not
    stands_for: float | None = None  # the events of the small keys for which it votes

    @property
    def votes(self) -> float:
        return self.events or 1 if self.stands_for is None else self.stands_for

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
    votes = {case.own.key: case.votes / total for case in cases}
    changed, growth = [], 0.0
    other = any(case.evidence.has_other_features for case in cases)
    for case in cases:
        measures = case.live.measures, case.own.measures
        grown = _cluster_growth(case.live, case.own)
        growth += shares[case.own.key] * grown
        if case.evidence.is_brief:
            case.own.verdict, case.own.reason = judge_briefly(*case.evidence.personas)
            continue
        rules = VerdictRules(
            measures, case.evidence.personas, grown, case.incomparable, case.findings, other
        )
        case.own.verdict, case.own.reason = rules.judge(firmness(case.evidence))
        if case.own.verdict != "same" or by_clusters(*measures, 0, case.findings):
            changed.append(case)

    def enough(keys: Sequence[str]) -> bool:
        return sum(votes[key] for key in keys) >= _KEY_SHARE

    def dissent(*verdicts: Verdict) -> list[str]:
        keys = [key.key for key in own.keys if key.verdict in verdicts and votes[key.key]]
        return sorted(keys, key=lambda key: -shares[key]) if enough(keys) else []

    def is_firm(rule: Rule, verdict: Verdict, _: float) -> bool:
        is_even = sum(share**2 for share in shares.values()) <= 1 / _MANY_KEYS
        return (is_even and rule is not by_gaps) or bool(dissent(verdict))

    own.verdict, own.reason = cases[0].own.verdict, cases[0].own.reason
    if len(cases) > 1:
        rules = VerdictRules(
            (live.measures, own.measures), personas, growth, incomparable, [], other
        )
        own.verdict, own.reason = rules.judge(is_firm)
    if own.verdict == "better" and (worse := dissent("worse")):
        own.verdict, own.reason = "different", f"{own.reason} But it is worse for {_named(worse)}."
    elif own.verdict == "same" and (others := dissent("worse", "better", "different")):
        own.verdict = "different"
        own.reason = f"It is about the same on the whole, but not for {_named(others)}."
    if own.verdict != "same" or enough([case.own.key for case in changed]):
        found = itertools.chain.from_iterable(case.findings for case in changed)
        own.findings = sorted(found, key=lambda f: -f.importance * shares[f.key])[:MOST_FINDINGS]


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
    pair = _pooled(cases, 0), _pooled(cases, 1)
    add_outcome(pair, Separation.pooled([case.evidence.separation for case in cases]))
    return pair


def _pooled(cases: Sequence[Case], variant: int) -> Personas:
    keys = [(case.evidence.personas[variant], case.events or 1) for case in cases]
    voters = [(case.evidence.personas[variant], case.votes) for case in cases]

    def mean(name: str, keys: Sequence[tuple[Personas, float]] = keys) -> float | None:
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
        lost=mean("lost", voters),
        found=mean("found", voters),
        changes=[change for change, _ in changes[:_MOST_CHANGES]],
    )


def conclude(
    variants: Sequence[VariantResult],
    personas: Sequence[Personas],
    verification: Verification | None = None,
    **facts: Any,
) -> Comparison:
    live, *candidates = variants
    ranked = sorted(candidates, key=lambda variant: _WORST_FIRST.index(variant.verdict or "same"))
    verdict: Verdict = "same"
    reason = "The replay gives what was published." if verification else "There is no candidate."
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


def _events(key: KeyResult) -> int:
    return key.summary.events if key.summary else 0


def _named(keys: Sequence[str]) -> str:
    return f"the key {keys[0]!r}" + (f" and {len(keys) - 1:,} more" if len(keys) > 1 else "")
