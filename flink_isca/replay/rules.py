"""The rules that turn figures into a verdict with its reason: on personas, and then on clusters."""

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from flink_isca.analysis.report.words import percent
from flink_isca.replay.candidates import ASK_FOR_OUTCOME
from flink_isca.replay.evidence import REDRAWS, Evidence, Pair
from flink_isca.replay.result import (
    Estimate,
    Finding,
    Measures,
    Personas,
    Verdict,
)

# Smaller changes than these are not worth a verdict, however certain they are.
_ERROR, _COVERAGE, _IMPORTANCE = 0.03, 0.05, 0.05
_BARE_ERROR = 0.2  # of two summaries' own errors, which have no margin
_OUTCOME, _OUTCOME_RATIO = 0.001, 0.1
_SHARPNESS, _LEAST_SHARPNESS, _SHARPNESS_RATIO = 0.1, 0.02, 1 / 3
_COUNT_RATIO = 1.5
_MOVED, _NOTABLY_MOVED = 0.5, 0.05
_OUTWEIGHS = 2
_FIRM, _FIRM_GAIN = 0.8, 0.9  # of the redraws, that must agree
_FAR_WORSE = 0.3  # a rise of the error, with which none need

UNCHANGED = "Nothing that matters has changed."

Judgement = tuple[Verdict, str]
Rule = Callable[[Personas, Personas], Judgement | None]
Firmness = Callable[[Rule, Verdict, float], bool]


class VerdictRules(NamedTuple):
    measures: tuple[Measures, Measures]
    personas: Pair
    growth: float  # the log of the ratio of the numbers of clusters
    incomparable: str
    findings: Sequence[Finding]
    other_features: bool

    def judge(self, is_firm: Firmness) -> Judgement:
        """By the first rule that applies. One on the personas must also be more than luck."""
        rules = (by_outcome, by_gaps, *(() if self.incomparable else (by_sharpness, by_cuts)))
        doubts = []
        for rule in rules:
            if not (judgement := rule(*self.personas)):
                continue
            if rule is by_gaps and self.other_features and judgement[0] == "better":
                continue  # other features always give other personas
            if rule is by_sharpness and judgement[0] == "better" and self._error >= _FAR_WORSE:
                continue  # a few coarse clusters cut even a ring into sharp pieces
            if is_firm(rule, judgement[0], self._bar(judgement[0])):
                return judgement
            doubts += [judgement[1]] * (judgement[0] == "worse")
        if self.incomparable:
            if outcome := _undecided(*self.personas):
                return "different", f"{self.incomparable.removesuffix(ASK_FOR_OUTCOME)} {outcome}"
            return "different", self.incomparable
        if judgement := by_clusters(*self.measures, self.growth, self.findings):
            if judgement[0] == "better" and doubts:
                return "different", f"{judgement[1]} But the personas may be worse. {doubts[0]}"
            return judgement
        reasons = []
        if (own := self.personas[1]).changes or (own.moved or 0) >= _NOTABLY_MOVED:
            moved = f"{percent(own.moved or 0)} of the {_members(own)} change persona"
            reasons.append(f"The personas are no better and no worse, though {moved}.")
        sign = _sign(change := self.measures[1].error_change, _ERROR)
        if sign * self.growth < -_ERROR:
            count = "fewer" if sign > 0 else "more"
            reasons = reasons or ["The personas are as good."]
            reasons.append(f"With {count} clusters, the error is {_higher_or_lower(change)}.")
        if by_outcome(*self.personas):
            reasons.append(_undecided(*self.personas))
        return "same", " ".join(reasons) or UNCHANGED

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


def firmness(evidence: Evidence) -> Firmness:
    (redraws,) = itertools.tee(evidence.redraws(), 1)  # so that each is made once, and when needed

    def is_firm(rule: Rule, verdict: Verdict, bar: float) -> bool:
        # No other grouping could bring back a persona whose clusters are gone.
        changes = evidence.personas[1].changes
        if (rule, verdict) == (by_gaps, "worse") and not all(c.candidate_ids for c in changes):
            return True
        # A mass of entities is cut by k-means, whose sharpness and count are steady.
        if evidence.finals[0].summary.entity and rule in (by_sharpness, by_cuts):
            return True
        dissent = ((rule(*pair) or [None])[0] != verdict for pair in copy.copy(redraws))
        return not bar or all(
            count <= (1 - bar) * REDRAWS for count in itertools.accumulate(dissent)
        )

    return is_firm


def judge_briefly(live: Personas, own: Personas) -> Judgement:
    """For one of many small keys, whose own events could not tell better from luck."""
    if judgement := by_cuts(live, own):
        return judgement[0], f"{judgement[1]} They are too few to say which is better."
    if (own.moved or 0) >= _NOTABLY_MOVED:
        moved = f"{percent(own.moved or 0)} of the {_members(own)} change persona"
        return "same", f"{moved}, but they are too few to say which is better."
    return "same", UNCHANGED


def by_outcome(live: Personas, own: Personas) -> Judgement | None:
    if not live.outcome or not own.outcome:
        return None
    before, after = live.outcome.value, own.outcome.value
    if sign := _sign(own.outcome_change, max(_OUTCOME, _OUTCOME_RATIO * max(before, after))):
        shares = f"{max(after, 0):.1%} of its variance, against {max(before, 0):.1%}"
        return "better" if sign > 0 else "worse", f"Of the outcome, the personas explain {shares}."
    return None


def _undecided(live: Personas, own: Personas) -> str:
    """Why the outcome gave no verdict, if there is one."""
    if judgement := by_outcome(live, own):
        return f"{judgement[1]} That may be luck, since other cuts of the clusters disagree."
    return "The outcome shows no clear difference." if live.outcome and own.outcome else ""


def by_gaps(_: Personas, own: Personas) -> Judgement | None:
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


def by_sharpness(live: Personas, own: Personas) -> Judgement | None:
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


def by_cuts(live: Personas, own: Personas) -> Judgement | None:
    if min(own.lost or 0, own.found or 0) >= _NOTABLY_MOVED:
        return "different", "It loses some distinct personas, and finds others."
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


def by_clusters(
    live: Measures, own: Measures, growth: float, findings: Sequence[Finding]
) -> Judgement | None:
    """Twice the clusters can halve the error, along one feature. So much is not counted."""
    change, is_resized = own.error_change, abs(growth) > _ERROR
    least = _BARE_ERROR if change and change.low == change.high else _ERROR
    if change and (sign := _sign(change, least)):
        explained = max(-sign * growth, 0)
        if abs(math.log1p(change.value)) >= explained + math.log1p(_ERROR):
            return "worse" if sign > 0 else "better", f"The error is {_higher_or_lower(change)}."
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


def _members(own: Personas) -> str:
    return "events" if own.moved_entities is None else "entities"


def _higher_or_lower(change: Estimate | None) -> str:
    assert change
    return f"{abs(change.value):.0%} {'higher' if change.value > 0 else 'lower'}"


def _sign(change: Estimate | None, least: float) -> int:
    """0 unless the change is both large enough and beyond chance."""
    if change is None or abs(change.value) < least:
        return 0
    return (change.low > 0) - (change.high < 0)
