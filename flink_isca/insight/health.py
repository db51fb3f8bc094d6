"""The health of a cluster or a segment, its colour, and the reason for that."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.insight.lineage import Grouping
from flink_isca.insight.settings import InsightSettings
from flink_isca.model.summary import Health, Status, Summary
from flink_isca.model.view import Clusters

_GREEN: Iterator[Status] = itertools.repeat("green")
_STEADY: Iterator[Literal["steady"]] = itertools.repeat("steady")
_THIN, _HANDFUL, _TRACE = 0.3, 3, 0.001  # an `ldr`, a size and a share
_MOST_NOISE = 0.05  # A segment with a greater share is no noise, however thinly it is spread.


def assess(
    summary: Summary,
    settings: InsightSettings,
    shown: Clusters,
    grouping: Grouping,
    freshness: Array,
    drifts: Array | None,
    bursting: Array | None,
) -> list[Health]:
    """That of each cluster, and then of each segment. `drifts` and `bursting` are of both."""
    segments, groups = grouping
    densities = np.array([cluster.ldr for cluster in summary.clusters], float)
    least = math.nan if settings.min_ldr == "auto" else float(settings.min_ldr)
    own = densities, shown.sizes, shown.shares, freshness
    fresh, needs_review = _signs(*own, groups, len(segments), least)
    # The colour goes by the rounded figures, which are the ones that a reader sees.
    known = [None] * len(fresh)
    if drifts is not None:
        known = [drift if drift == drift else None for drift in drifts.round(2).tolist()]
    figures = known, fresh.tolist(), needs_review.tolist()
    healths = list(map(Health, _GREEN, *figures, _STEADY))
    for row in () if bursting is None else bursting.nonzero()[0].tolist():
        healths[row].activity = "bursting"
    if rules := settings.rules:
        centers = np.concatenate([shown.centers, segments.centers])
        best, fits = _best_rules(settings, summary.features, centers)
        for health, rule, fit in zip(healths, best.tolist(), fits.tolist(), strict=True):
            health.rule, health.fit = rules[rule].name, fit
    most_drift, least_fresh = settings.max_drift, settings.min_freshness
    for health in healths:
        may_be_amiss = rules or health.needs_review or health.freshness < least_fresh
        if may_be_amiss or (health.drift and health.drift > most_drift):
            for colour, reason in _concerns(health, settings):
                if health.reason:
                    health.reason += f"; {reason}"
                else:
                    health.status, health.reason = colour, reason
    return healths


@jit
def _signs(
    densities: Array,
    sizes: Array,
    shares: Array,
    freshness: Array,
    groups: Array,
    count: int,
    least_density: float,
) -> tuple[Array, Array]:
    """The freshness of each cluster and then each segment, and whether it needs review.

    A segment is as fresh as its freshest cluster, and needs review if nearly all of it does.
    """
    clusters, is_auto = len(groups), np.isnan(least_density)
    fresh, needs_review = np.zeros(clusters + count), np.zeros(clusters + count, np.bool_)
    events, strays, totals, scattered = np.zeros((4, count))
    for row, group in enumerate(groups):
        fresh[row] = np.rint(1000 * freshness[row]) / 1000
        fresh[clusters + group] = max(fresh[clusters + group], fresh[row])
        # Real data thin out towards their edges, so a thin cluster is nothing to look into itself.
        is_stray = densities[row] < _THIN and sizes[row] <= _HANDFUL and shares[row] < _TRACE
        needs_review[row] = is_stray if is_auto else densities[row] < least_density
        events[group] += sizes[row]
        strays[group] += sizes[row] * is_stray
    for row, group in enumerate(groups):
        # Where such clusters make up a segment, they are a rare kind of event, and no noise.
        if is_auto and strays[group] > events[group] / 2 > _HANDFUL:
            needs_review[row] = False
        totals[group] += shares[row]
        scattered[group] += shares[row] * needs_review[row]
    for group, total in enumerate(totals):
        needs_review[clusters + group] = scattered[group] > 0.9 * total and total < _MOST_NOISE
    return fresh, needs_review


def _concerns(health: Health, settings: InsightSettings) -> Iterator[tuple[Status, str]]:
    """The worst first."""
    if health.drift is not None and health.drift > settings.max_drift:
        shift = f"{health.drift:.0%} of its own spread"
        yield "red", f"its typical event shifted by {shift} within {settings.window}"
    if health.fit is not None and health.fit < settings.min_fit:
        yield "red", f"it meets only {health.fit:.0%} of the business rule that fits best"
    if health.freshness < settings.min_freshness:
        way = f"{1 - health.freshness:.0%} of the way"
        yield "yellow", f"it has had no events lately, and is {way} to being dropped"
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
