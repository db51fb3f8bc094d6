"""Compare what two jobs published. With no events at hand, each cluster stands for its own."""

from collections.abc import Mapping, Sequence

import numpy as np

from flink_isca.analysis.assignment import nearest
from flink_isca.model.summary import Summary
from flink_isca.replay.findings import Clusters, findings
from flink_isca.replay.matching import Placement, hosts, in_features
from flink_isca.replay.result import (
    Comparison,
    Estimate,
    Finding,
    KeyResult,
    Measures,
    VariantResult,
)
from flink_isca.replay.verdict import conclude, judge, judge_variant

_SAME_SCALE = 0.1  # running deviations this close are one scale


def compare(live: Mapping[str, Summary], own: Mapping[str, Summary], name: str) -> Comparison:
    """Each variant has its keys' newest summaries."""
    keys = sorted(live.keys() | own.keys())
    both = [(live[key], own[key]) for key in keys if key in live and key in own]
    before = [
        KeyResult(key=key, measures=_measures(live, [key]), summary=live.get(key)) for key in keys
    ]
    after = [
        KeyResult(key=key, measures=_measures(own, [key]), summary=own.get(key)) for key in keys
    ]
    found: dict[str, list[Finding]] = {key: [] for key in keys}
    for old, new in zip(before, after, strict=True):
        caveat = "Only one variant has the key."
        if old.summary and new.summary:
            found[new.key] = _findings(old.summary, new.summary, name)
            new.measures.error_change = _error_change([(old.summary, new.summary)])
            caveat = _incomparable([(old.summary, new.summary)])
        new.verdict, _ = judge(old.measures, new.measures, found[new.key], caveat)
    first = VariantResult(name="live", measures=_measures(live, keys), keys=before)
    measures = _measures(own, keys)
    measures.error_change = _error_change(both)
    second = judge_variant(name, first, measures, after, found, _incomparable(both))
    events = sum(summary.events for summary in live.values())
    return conclude(first, [second], events=events, scale="each summary's own scale")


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


def _findings(live: Summary, own: Summary, name: str) -> list[Finding]:
    old, new = Clusters(live), Clusters(own)
    old.hosts = _hosts(old, new, own.metric == "cosine")
    new.hosts = _hosts(new, old, live.metric == "cosine")
    units = dict(zip(live.features, live.scale, strict=True))
    return findings(live.key, name, old, new, units, min(live.rmse, own.rmse))


def _hosts(variant: Clusters, other: Clusters, cosine: bool) -> dict[int, int]:
    count = len(variant.ids)
    places, distances = np.full(count, -1), np.zeros(count)
    if len(other.ids):
        centers, origin = (
            in_features(variant.centers, variant.features, other.features),
            other.centers[0],
        )
        places, squares = nearest(
            *((own - origin) / other.scale for own in (centers, other.centers))
        )
        places[np.isnan(squares)] = -1
        distances = squares / 2 if cosine else np.sqrt(squares / len(other.features))
    among = Placement.among(other.radii, other.shares, places, distances, cosine)
    return hosts(Placement(np.arange(count), np.zeros(count)), among, variant.shares.clip(1e-300))
