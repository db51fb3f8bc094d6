"""Compare what two jobs published. With no events at hand, each cluster stands for its own."""

from collections.abc import Mapping, Sequence

import numpy as np

from flink_isca.model.summary import Summary
from flink_isca.replay.findings import findings
from flink_isca.replay.matching import Final, Overlap, Placement
from flink_isca.replay.personas import add_changes, counted
from flink_isca.replay.result import (
    Comparison,
    Estimate,
    KeyResult,
    Measures,
    VariantResult,
)
from flink_isca.replay.verdict import Case, conclude, judge_variant, pooled

OWN_SCALE = "each summary's own scale"
_SAME_SCALE = 0.1  # running deviations this close are one scale


def compare(live: Mapping[str, Summary], own: Mapping[str, Summary], name: str) -> Comparison:
    """Each variant has its keys' newest summaries."""
    cases = []
    for key in sorted(live.keys() | own.keys()):
        caveat = "Only one variant has the key."
        if key in live and key in own:
            caveat = _incomparable([(live[key], own[key])])
        cases.append(case_of(key, name, live.get(key), own.get(key))._replace(incomparable=caveat))
    first, second = variants_of(name, cases)
    add_error_changes(second, [case for case in cases if not case.incomparable])
    if caveat := _incomparable([(live[key], own[key]) for key in sorted(live.keys() & own.keys())]):
        second.measures.error_change = None
    judge_variant(first, second, personas := pooled(cases), cases, caveat)
    events = sum(summary.events for summary in live.values())
    return conclude([first, second], personas, events=events, scale=OWN_SCALE)


def case_of(
    key: str,
    name: str,
    live: Summary | None,
    own: Summary | None,
    overlaps: tuple[Overlap, Overlap] | None = None,
) -> Case:
    """Without `overlaps`, the clusters are matched by their centres."""
    old, new = finals = Final(live), Final(own)
    pair = counted("live", old), counted(name, new)
    pair[0].sharpness, pair[1].sharpness = _sharpness(old), _sharpness(new)
    before, after = (
        KeyResult(key=key, measures=_measures([summary]), personas=personas, summary=summary)
        for summary, personas in zip((live, own), pair, strict=True)
    )
    if not live or not own:
        return Case(before, after, pair, [], "")
    overlaps = overlaps or (_overlap(old, new), _overlap(new, old))
    add_changes(pair[1], *finals, *overlaps)
    spaces = old.clusters.space, new.space_like(old.clusters.space, old.features)
    found = findings(name, finals, overlaps, spaces, min(live.rmse, own.rmse))
    return Case(before, after, pair, found, "")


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


def _sharpness(final: Final) -> float | None:
    if not final.summary.segments:
        return None
    ids, groups = np.unique(final.owners[:-1], return_inverse=True)
    parts, whole = final.clusters.pooled(groups, ids), final.clusters.pooled(0 * groups, ids[:1])
    within, total = parts.shares @ parts.scatters, whole.scatters[0]
    return max(float(1 - within / total), 0.0) if total else 0.0


def _incomparable(pairs: Sequence[tuple[Summary, Summary]]) -> str:
    if not pairs:
        return "The two have no key in common."
    if any((a.features, a.metric) != (b.features, b.metric) for a, b in pairs):
        return "The features or the metric differ, so the errors do not rank."
    gaps = [np.abs(np.log(np.divide(live.scale, own.scale))).mean() for live, own in pairs]
    if np.average(gaps, weights=[live.events or 1 for live, _ in pairs]) > _SAME_SCALE:
        return "The scales differ, so the errors do not rank. `replay` measures both in one."
    return ""


def _overlap(own: Final, other: Final) -> Overlap:
    count = len(own.clusters)
    among = Placement.of(other.clusters, own.centers_in(other.features))
    events = own.shares * own.clusters.sizes.sum()
    return Overlap(Placement(np.arange(count), np.zeros(count)), among, events.clip(1e-300))
