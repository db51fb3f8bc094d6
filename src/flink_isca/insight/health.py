"""The health of a cluster or a segment, and its colour."""

from collections.abc import Sequence

import numpy as np

from flink_isca.insight.settings import InsightSettings
from flink_isca.insight.spheres import as_array
from flink_isca.kernels.layout import Array
from flink_isca.model.summary import Health, Status, Summary

_STATUSES: tuple[Status, ...] = ("green", "yellow", "red")


def freshness(summary: Summary, max_age: float) -> Array:
    """1 - age / `max_cluster_age` for each cluster. An anchor that never had an event has 0."""
    if (now := summary.time) is None:
        return np.ones(len(summary.clusters))
    lasts = (cluster.last_update for cluster in summary.clusters)
    ages = as_array([(now - last).total_seconds() if last else np.nan for last in lasts])
    return np.fmax(1 - ages / max_age, 0)


def assess(
    settings: InsightSettings,
    features: Sequence[str],
    centers: Array,
    drifts: Array,
    fresh: Array,
    needs_review: Array,
    bursting: Array,
) -> list[Health]:
    # The colour goes by the rounded figures, which are the ones that a reader sees.
    drifts, fresh = drifts.round(2), fresh.round(3)
    is_red = drifts > settings.max_drift
    if settings.rules:
        best, fits = _best_rules(settings, features, centers)
        is_red |= fits < settings.min_fit
    levels = np.where(is_red, 2, needs_review | (fresh < settings.min_freshness))
    columns = (column.tolist() for column in (levels, drifts, fresh, needs_review, bursting))
    healths = [
        Health(
            _STATUSES[level],
            drift if drift == drift else None,
            freshness,
            review,
            "bursting" if burst else "steady",
        )
        for level, drift, freshness, review, burst in zip(*columns, strict=True)
    ]
    if settings.rules:
        for health, rule, fit in zip(healths, best.tolist(), fits.tolist(), strict=True):
            health.rule, health.fit = settings.rules[rule].name, fit
    return healths


def _best_rules(
    settings: InsightSettings, features: Sequence[str], centers: Array
) -> tuple[Array, Array]:
    """The rule that each centre fits best, and the share of its conditions that are met."""
    settings.check_rules(features)
    fits = np.zeros((len(settings.rules), len(centers)))
    for fit, rule in zip(fits, settings.rules, strict=True):
        for name, bound in rule.above.items():
            fit += centers[:, features.index(name)] > bound
        for name, bound in rule.below.items():
            fit += centers[:, features.index(name)] < bound
        fit /= len(rule.above) + len(rule.below)
    return fits.argmax(axis=0), fits.max(axis=0).round(3)
