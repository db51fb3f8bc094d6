"""Compare what two jobs published. With no events at hand, each cluster stands for its own."""

from collections.abc import Mapping, Sequence

import numpy as np

from flink_isca.model.summary import Summary
from flink_isca.replay.evidence import REDRAWS, Evidence, regrouped
from flink_isca.replay.findings import findings
from flink_isca.replay.matching import Final, Matching, Placement
from flink_isca.replay.result import (
    Comparison,
    Estimate,
    KeyResult,
    Measures,
    VariantResult,
)
from flink_isca.replay.sample import sampled_keys
from flink_isca.replay.verdict import Case, conclude, judge_variant, pooled

OWN_SCALE = "each summary's own scale"
_SAME_SCALE = 0.1  # running deviations this close are one scale


def compare(live: Mapping[str, Summary], own: Mapping[str, Summary], name: str) -> Comparison:
    """Each variant has its keys' newest summaries."""
    cases, both = [], []
    stands_for = sampled_keys({key: live[key].events for key in live.keys() & own.keys()})
    for key in sorted(live.keys() | own.keys()):
        finals, caveat = (
            (Final(live.get(key)), Final(own.get(key))),
            "Only one variant has the key.",
        )
        if key in live and key in own:
            both.append(finals)
            caveat = _incomparable([finals])
        case = case_of(key, _evidence(name, *finals, stands_for.get(key) == 0), caveat)
        cases.append(case._replace(stands_for=stands_for.get(key)))
    first, second = variants_of(name, cases)
    add_error_changes(second, [case for case in cases if not case.incomparable])
    if caveat := _incomparable(both):
        second.measures.error_change = None
    judge_variant(first, second, personas := pooled(cases), cases, caveat)
    events = sum(summary.events for summary in live.values())
    return conclude([first, second], personas, events=events, scale=OWN_SCALE)


def case_of(key: str, evidence: Evidence, incomparable: str) -> Case:
    """With the figures that the two summaries give."""
    old, new = evidence.finals
    before, after = (
        KeyResult(
            key=key, measures=_measures([final.given]), personas=personas, summary=final.given
        )
        for final, personas in zip(evidence.finals, evidence.personas, strict=True)
    )
    found = []
    # Entities get new clusters at every step.
    if evidence.matchings and not (old.summary.entity or evidence.is_brief):
        spaces, error = (
            (old.clusters.space, new.space_like(old)),
            min(old.summary.rmse, new.summary.rmse),
        )
        found = findings(evidence.name, evidence.finals, evidence.matchings, spaces, error)
    return Case(before, after, evidence, found, incomparable)


def _evidence(name: str, live: Final, own: Final, is_brief: bool) -> Evidence:
    if not live.given or not own.given:
        return Evidence(name, (live, own), None)
    matchings = _matching(live, own), _matching(own, live)
    if is_brief:
        return Evidence(name, (live, own), matchings, is_brief=True)
    counts = _fixed_count(live), _fixed_count(own)
    if np.array_equal(live.clusters.centers, own.clusters.centers):  # only the grouping differs
        counts = len(live.segments), len(own.segments)
    return Evidence(name, (live, own), matchings, counts)


def _fixed_count(final: Final) -> int | None:
    """A message has no settings. But a count that its clusters never suggest must have been set."""
    count, seeds = len(final.segments), range(REDRAWS if final.segments else 0)
    suggested = [len(regrouped(final, None, seed).segments) for seed in seeds]
    return count if len(set(suggested)) == 1 and count not in suggested else None


def variants_of(name: str, cases: Sequence[Case]) -> tuple[VariantResult, VariantResult]:
    """The live one and the candidate, over all keys."""
    first, second = (
        VariantResult(name=title, measures=_measures([key.summary for key in keys]), keys=keys)
        for title, keys in (("live", [c.live for c in cases]), (name, [c.own for c in cases]))
    )
    return first, second


def add_error_changes(variant: VariantResult, cases: Sequence[Case]) -> None:
    """From the summaries' own errors, for these keys and for them together."""
    logs, events = [], []
    for case in cases:
        if (live := case.live.summary) and (own := case.own.summary):
            logs.append(np.log(max(own.rmse, 1e-6) / max(live.rmse, 1e-6)))
            events.append(live.events or 1)
            case.own.measures.error_change = _exactly(logs[-1])
    variant.measures.error_change = _exactly(np.average(logs, weights=events)) if logs else None


def _exactly(log_ratio: float) -> Estimate:
    return Estimate(*[float(np.expm1(log_ratio))] * 3)


def _measures(given: Sequence[Summary | None]) -> Measures:
    summaries = list(filter(None, given))
    if not summaries:
        return Measures(clusters=0)
    weights = [summary.events or 1 for summary in summaries]
    shown = [sum(cluster.share for cluster in summary.clusters) for summary in summaries]
    return Measures(
        clusters=sum(len(summary.clusters) for summary in summaries),
        error=float(np.sqrt(np.average([s.rmse**2 for s in summaries], weights=weights))),
        coverage=min(1.0, float(np.average(shown, weights=weights))),
    )


def _incomparable(pairs: Sequence[tuple[Final, Final]]) -> str:
    if not pairs:
        return "The two have no key in common."
    if any(
        (a.field_names, a.summary.metric) != (b.field_names, b.summary.metric) for a, b in pairs
    ):
        return "The features or the metric differ, so the errors do not rank."
    gaps = [_scale_gap(live, own) for live, own in pairs]
    if np.average(gaps, weights=[live.summary.events or 1 for live, _ in pairs]) > _SAME_SCALE:
        return "The scales differ, so the errors do not rank. `replay` measures both in one."
    return ""


def _scale_gap(live: Final, own: Final) -> float:
    """The mean log of the ratio of their units, where the live clusters lie."""
    clusters, logs = live.clusters, []
    for space in (clusters.space, live.space_like(own)):
        # Where a tail is compressed, the unit grows with the value.
        knees = (
            np.inf
            if space.compression is None
            else np.where(space.compression, space.compression, np.inf)
        )
        logs.append(np.log(space.scale * np.hypot(1, clusters.centers / knees)))
    return float((clusters.shares @ np.abs(logs[0] - logs[1])).mean())


def _matching(own: Final, other: Final) -> Matching:
    count = len(own.clusters)
    among = Placement.of(other.clusters, own.centers_in(other))
    events = own.shares * own.clusters.sizes.sum()
    return Matching(Placement(np.arange(count), np.zeros(count)), among, events.clip(1e-300))
