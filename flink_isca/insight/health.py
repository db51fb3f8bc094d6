"""The health of a cluster or a segment, its colour, and the reason for that."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.insight.settings import InsightSettings
from flink_isca.model.summary import Health, Status, Summary
from flink_isca.model.view import Clusters, as_array

_ACTIVITIES = np.array(["steady", "bursting"], object)
_THIN, _HANDFUL, _TRACE = 0.3, 3, 0.001  # an `ldr`, a size and a share
_MOST_NOISE = 0.05  # A segment with a greater share is no noise, however thinly it is spread.


class Signs(NamedTuple):
    """What health goes by, with an entry for each cluster or each segment."""

    drifts: Array
    freshness: Array
    needs_review: Array
    bursting: Array


def is_scattered(
    summary: Summary, clusters: Clusters, groups: Array, settings: InsightSettings
) -> Array:
    """Whether each cluster needs review."""
    densities = as_array([cluster.ldr for cluster in summary.clusters])
    if settings.min_ldr != "auto":
        return densities < settings.min_ldr
    # Real data thin out towards their edges, so a thin cluster is nothing to look into by itself.
    is_stray = (densities < _THIN) & (clusters.sizes <= _HANDFUL) & (clusters.shares < _TRACE)
    # Where such clusters make up a segment, they are a rare kind of event, and no noise.
    events = np.bincount(groups, clusters.sizes)
    is_rare = (np.bincount(groups, clusters.sizes * is_stray) > events / 2) & (
        events > 2 * _HANDFUL
    )
    return is_stray & ~is_rare[groups]


def pooled(signs: Signs, shares: Array, groups: Array) -> tuple[Array, Array]:
    """A segment is as fresh as its freshest cluster, and needs review if nearly all of it does."""
    totals = np.bincount(groups, shares)
    freshest = np.zeros(len(totals))
    np.maximum.at(freshest, groups, signs.freshness)
    is_scattered = np.bincount(groups, shares * signs.needs_review) > 0.9 * totals
    return freshest, is_scattered & (totals < _MOST_NOISE)


def assess(
    settings: InsightSettings, features: Sequence[str], centers: Array, signs: Signs
) -> list[Health]:
    # The colour goes by the rounded figures, which are the ones that a reader sees.
    drifts, fresh = signs.drifts.round(2), signs.freshness.round(3)
    known = [drift if drift == drift else None for drift in drifts.tolist()]
    activities = _ACTIVITIES[signs.bursting.view(np.int8)].tolist()
    figures = known, fresh.tolist(), signs.needs_review.tolist(), activities
    greens: list[Status] = ["green"] * len(known)
    healths = list(map(Health, greens, *figures))
    is_amiss = (drifts > settings.max_drift) | (fresh < settings.min_freshness) | signs.needs_review
    if settings.rules:
        best, fits = _best_rules(settings, features, centers)
        is_amiss |= fits < settings.min_fit
        for health, rule, fit in zip(healths, best.tolist(), fits.tolist(), strict=True):
            health.rule, health.fit = settings.rules[rule].name, fit
    for row in np.flatnonzero(is_amiss).tolist():
        colours, reasons = zip(*_concerns(healths[row], settings), strict=True)
        healths[row].status, healths[row].reason = colours[0], "; ".join(reasons)
    return healths


def _concerns(health: Health, settings: InsightSettings) -> Iterator[tuple[Status, str]]:
    """The worst first."""
    if health.drift is not None and health.drift > settings.max_drift:
        yield "red", f"its centre moved {health.drift:g} radii within {settings.window}"
    if health.fit is not None and health.fit < settings.min_fit:
        yield "red", f"it meets only {health.fit:.0%} of the business rule that fits best"
    if health.freshness < settings.min_freshness:
        yield "yellow", f"no events lately: it is {1 - health.freshness:.0%} of the way to expiry"
    if health.needs_review:
        yield "yellow", "its events are few and scattered, and may be noise"


def _best_rules(
    settings: InsightSettings, features: Sequence[str], centers: Array
) -> tuple[Array, Array]:
    """The rule that each centre fits best, and the share of its conditions that are met."""
    settings.check_rules(features)
    fits = np.zeros((len(settings.rules), len(centers)))
    columns = dict(zip(features, centers.T, strict=True))
    for fit, rule in zip(fits, settings.rules, strict=True):
        for name, bound in rule.above.items():
            fit += columns.get(name, 0) > bound
        for name, bound in rule.below.items():
            fit += columns.get(name, 0) < bound
        fit /= len(rule.above) + len(rule.below)
    return fits.argmax(axis=0), fits.max(axis=0).round(3)
