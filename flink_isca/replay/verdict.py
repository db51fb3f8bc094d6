"""From figures to one word, with its reason."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from flink_isca.replay.findings import MOST_FINDINGS
from flink_isca.replay.result import (
    Comparison,
    Estimate,
    Finding,
    KeyResult,
    Measures,
    VariantResult,
    Verdict,
    Verification,
)

# Smaller changes than these are not worth a verdict, however certain they are.
_ERROR, _COVERAGE, _OUTCOME = 0.03, 0.05, 0.001
_IMPORTANCE = 0.05
_KEY_SHARE = 0.05  # of the events, for some keys to count against the rest
_WORST_FIRST: tuple[Verdict, ...] = ("worse", "different", "better", "same")


def judge(
    live: Measures, own: Measures, findings: Sequence[Finding], incomparable: str = ""
) -> tuple[Verdict, str]:
    """The outcome decides if it can, then the error, then the coverage."""
    if sign := _sign(own.outcome_change, _OUTCOME):
        assert live.outcome
        assert own.outcome
        shares = f"{own.outcome.value:.1%} of its variance, against {live.outcome.value:.1%}"
        return "better" if sign > 0 else "worse", f"Of the outcome, the clusters explain {shares}."
    if incomparable:
        return "different", incomparable
    if sign := _sign(own.error_change, _ERROR):
        assert own.error_change
        change = f"{abs(own.error_change.value):.0%} {'higher' if sign > 0 else 'lower'}"
        return "worse" if sign > 0 else "better", f"The error is {change}."
    before, after = live.coverage, own.coverage
    if before is not None and after is not None and abs(after - before) >= _COVERAGE:
        reason = f"The clusters cover {after:.0%} of the events, against {before:.0%}."
        return "better" if after > before else "worse", reason
    if any(finding.importance >= _IMPORTANCE for finding in findings):
        return "different", "The error is about the same, but the clusters are not."
    if own.error_change and abs(own.error_change.value) >= _ERROR:
        return (
            "different",
            f"The error changes by {own.error_change.value:+.0%}, perhaps by chance.",
        )
    return "same", "Nothing that matters has changed."


def judge_variant(
    name: str,
    live: VariantResult,
    measures: Measures,
    keys: Sequence[KeyResult],
    findings: Mapping[str, Sequence[Finding]],
    incomparable: str = "",
) -> VariantResult:
    """Over all keys, each counting by its events."""
    events = {
        key.key: max(_events(key), _events(own)) for key, own in zip(live.keys, keys, strict=True)
    }
    changed = (findings[key.key] for key in keys if key.verdict != "same")
    ranked = sorted(itertools.chain(*changed), key=lambda f: -f.importance * events[f.key])
    verdict, reason = judge(live.measures, measures, [], incomparable)

    def dissent(*verdicts: Verdict) -> list[str]:
        names = [key.key for key in keys if key.verdict in verdicts]
        counts = sum(events[name] for name in names) >= _KEY_SHARE * sum(events.values())
        return sorted(names, key=lambda name: -events[name]) if counts else []

    if verdict == "better" and (worse := dissent("worse")):
        verdict, reason = "different", f"{reason} But it is worse for {_named(worse)}."
    elif verdict == "same" and (others := dissent("worse", "better", "different")):
        verdict, reason = "different", "The error is about the same, but the clusters are not"
        reason += f", for {_named(others)}." if len(keys) > 1 else "."
    return VariantResult(
        name=name,
        verdict=verdict,
        reason=reason,
        measures=measures,
        findings=[] if verdict == "same" else ranked[:MOST_FINDINGS],
        keys=list(keys),
    )


def conclude(
    live: VariantResult,
    candidates: Sequence[VariantResult],
    verification: Verification | None = None,
    **facts: Any,
) -> Comparison:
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
        findings=findings,
        verification=verification,
        live=live,
        candidates=list(candidates),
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
