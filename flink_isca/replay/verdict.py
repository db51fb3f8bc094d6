"""From figures to one word, with its reason. The personas come first, and then the clusters."""

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from flink_isca.analysis.report.words import percent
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

# Smaller changes than these are not worth a verdict, however certain they are.
_ERROR, _COVERAGE, _IMPORTANCE = 0.03, 0.05, 0.05
_OUTCOME, _OUTCOME_RATIO = 0.001, 0.25
_SHARPNESS = 0.1
_COUNT_RATIO = 1.5
_MOVED = 0.5
_OUTWEIGHS = 2
_KEY_SHARE = 0.05  # of the events, for some keys to count against the rest
_MOST_CHANGES = 100
_WORST_FIRST: tuple[Verdict, ...] = ("worse", "different", "better", "same")

Judgement = tuple[Verdict, str]


class Case(NamedTuple):
    """One key under the live settings and under a candidate."""

    live: KeyResult
    own: KeyResult
    personas: tuple[Personas, Personas]  # of the two, on the same events
    findings: Sequence[Finding]
    incomparable: str  # why the errors do not rank, if they do not

    @property
    def events(self) -> int:
        return max(_events(self.live), _events(self.own))


def judge_variant(
    live: VariantResult,
    own: VariantResult,
    personas: Sequence[Personas],
    cases: Sequence[Case],
    incomparable: str,
) -> None:
    """Give a candidate and each of its keys a verdict. Each key counts by its events."""
    events = {case.own.key: case.events for case in cases}
    changed, growths = [], []
    for case in cases:
        before, after = case.live, case.own
        growths.append(_cluster_growth(before, after))
        after.verdict, reason = _judge(
            (before.measures, after.measures),
            case.personas,
            growths[-1],
            case.incomparable,
            case.findings,
        )
        measures = before.measures, after.measures
        if after.verdict != "same" or _by_clusters(*measures, 0, case.findings):
            changed.append(case)

    def enough(keys: Sequence[str]) -> bool:
        return bool(keys) and sum(map(events.__getitem__, keys)) >= _KEY_SHARE * sum(
            events.values()
        )

    def dissent(*verdicts: Verdict) -> list[str]:
        keys = [key.key for key in own.keys if key.verdict in verdicts]
        return sorted(keys, key=lambda key: -events[key]) if enough(keys) else []

    if len(cases) == 1:
        own.verdict, own.reason = cases[0].own.verdict, reason
    else:
        growth = statistics.fmean(growths, [case.events or 1 for case in cases])
        measures = live.measures, own.measures
        # Among many keys, some small one nearly always loses or finds a persona.
        whole = replace(
            personas[1],
            lost=personas[1].lost if dissent("worse") else 0,
            found=personas[1].found if dissent("better") else 0,
        )
        own.verdict, own.reason = _judge(measures, (personas[0], whole), growth, incomparable, [])
    if own.verdict == "better" and (worse := dissent("worse")):
        own.verdict, own.reason = "different", f"{own.reason} But it is worse for {_named(worse)}."
    elif own.verdict == "same" and (others := dissent("worse", "better", "different")):
        own.verdict = "different"
        own.reason = f"It is about the same on the whole, but not for {_named(others)}."
    if own.verdict != "same" or enough([case.own.key for case in changed]):
        found = itertools.chain.from_iterable(case.findings for case in changed)
        own.findings = sorted(found, key=lambda f: -f.importance * events[f.key])[:MOST_FINDINGS]


def _judge(
    measures: tuple[Measures, Measures],
    personas: Sequence[Personas],
    growth: float,
    incomparable: str,
    findings: Sequence[Finding],
) -> Judgement:
    """The first rule that applies. `growth` is the log of the ratio of the numbers of clusters."""
    if judgement := _by_outcome(*personas) or _by_gaps(personas[1]):
        return judgement
    if incomparable:
        return "different", incomparable
    if judgement := _by_sharpness(*personas):
        return judgement
    if judgement := _by_clusters(*measures, growth, findings):
        return judgement
    if sign := _sign(change := measures[1].error_change, _ERROR):
        cause = f"With {'fewer' if sign > 0 else 'more'} clusters, the error is {_moved(change)}."
        return "same", f"The personas are as good. {cause}"
    return "same", "Nothing that matters has changed."


def _by_outcome(live: Personas, own: Personas) -> Judgement | None:
    if not live.outcome or not own.outcome:
        return None
    before, after = live.outcome.value, own.outcome.value
    if sign := _sign(own.outcome_change, max(_OUTCOME, _OUTCOME_RATIO * max(before, after))):
        shares = f"{max(after, 0):.1%} of its variance, against {max(before, 0):.1%}"
        return "better" if sign > 0 else "worse", f"Of the outcome, the personas explain {shares}."
    return None


def _by_gaps(own: Personas) -> Judgement | None:
    lost, found = own.lost or 0, own.found or 0
    if lost > _OUTWEIGHS * found:
        return "worse", f"It loses distinct personas, with {percent(lost)} of the {_members(own)}."
    if found > _OUTWEIGHS * lost:
        return (
            "better",
            f"It finds distinct personas, with {percent(found)} of the {_members(own)}.",
        )
    return None


def _by_sharpness(live: Personas, own: Personas) -> Judgement | None:
    """More personas are always sharper, so that alone is no gain."""
    before, after = live.sharpness or 0, own.sharpness or 0
    shares = f"they explain {after:.0%} of the features' variance, against {before:.0%}"
    if after <= before - _SHARPNESS:
        return "worse", f"The personas are blurred: {shares}."
    if after >= before + _SHARPNESS and own.count <= live.count:
        return "better", f"The personas are sharper: {shares}."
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
    if change and (sign := _sign(change, _ERROR)):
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
        return math.log(max(own.measures.clusters, 1) / max(live.measures.clusters, 1))
    ends = [0, *(point.events for point in live.series)]
    pairs = zip(live.series, own.series, strict=True)
    logs = [math.log(max(new.clusters, 1) / max(old.clusters, 1)) for old, new in pairs]
    return statistics.fmean(logs, [end - start for start, end in itertools.pairwise(ends)])


def pooled(cases: Sequence[Case]) -> tuple[Personas, Personas]:
    """The personas of both variants over all keys, but for the outcome."""
    live, own = ([(case.personas[at], case.events or 1) for case in cases] for at in (0, 1))
    return _pooled(live), _pooled(own)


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
