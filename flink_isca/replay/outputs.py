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

_SAME_SCALE = 0.1  # running deviations this close are one scale


def compare(live: Mapping[str, Summary], own: Mapping[str, Summary], name: str) -> Comparison:
    """Each variant has its keys' newest summaries."""
    keys = sorted(live.keys() | own.keys())
    both = [(live[key], own[key]) for key in keys if key in live and key in own]
    cases = [_case(key, live, own, name) for key in keys]
    before, after = [case.live for case in cases], [case.own for case in cases]
    first = VariantResult(name="live", measures=_measures(live, keys), keys=before)
    second = VariantResult(name=name, measures=_measures(own, keys), keys=after)
    second.measures.error_change = _error_change(both)
    personas = pooled(cases)
    judge_variant(first, second, personas, cases, _incomparable(both))
    events = sum(summary.events for summary in live.values())
    return conclude([first, second], personas, events=events, scale="each summary's own scale")


def _case(key: str, live: Mapping[str, Summary], own: Mapping[str, Summary], name: str) -> Case:
    old, new = finals = Final(live.get(key)), Final(own.get(key))
    pair = counted("live", old), counted(name, new)
    pair[0].sharpness, pair[1].sharpness = _sharpness(old), _sharpness(new)
    before, after = (
        KeyResult(
            key=key, measures=_measures(each, [key]), personas=personas, summary=each.get(key)
        )
        for each, personas in zip((live, own), pair, strict=True)
    )
    if key not in live or key not in own:
        return Case(before, after, pair, [], "Only one variant has the key.")
    after.measures.error_change = _error_change([(live[key], own[key])])
    overlaps, space = (_overlap(old, new), _overlap(new, old)), old.clusters.space
    add_changes(pair[1], *finals, *overlaps)
    spaces, error = (space, new.space_like(space, old.features)), min(live[key].rmse, own[key].rmse)
    found = findings(name, finals, overlaps, spaces, error)
    return Case(before, after, pair, found, _incomparable([(live[key], own[key])]))


def _measures(variant: Mapping[str, Summary], keys: Sequence[str]) -> Measures:
    summaries = [variant[key] for key in keys if key in variant]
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


def _error_change(pairs: Sequence[tuple[Summary, Summary]]) -> Estimate | None:
    if _incomparable(pairs):
        return None
    logs = [np.log(max(own.rmse, 1e-6) / max(live.rmse, 1e-6)) for live, own in pairs]
    change = float(np.expm1(np.average(logs, weights=[live.events or 1 for live, _ in pairs])))
    return Estimate(change, change, change)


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
