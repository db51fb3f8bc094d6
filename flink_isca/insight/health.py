"""The health of a cluster or a segment, and its colour."""

from collections.abc import Sequence

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.insight.settings import InsightSettings
from flink_isca.insight.spheres import as_array
from flink_isca.model.summary import Health, Summary

_STATUSES = np.array(["green", "yellow", "red"], object)
_ACTIVITIES = np.array(["steady", "bursting"], object)
_GREEN, _YELLOW, _RED = range(3)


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
    drifts, fresh, levels = _grade(
        drifts, fresh, needs_review, settings.max_drift, settings.min_freshness
    )
    if settings.rules:
        best, fits = _best_rules(settings, features, centers)
        levels[fits < settings.min_fit] = _RED
    known = [drift if drift == drift else None for drift in drifts.tolist()]
    statuses, activities = _STATUSES[levels].tolist(), _ACTIVITIES[bursting.view(np.int8)].tolist()
    healths = list(map(Health, statuses, known, fresh.tolist(), needs_review.tolist(), activities))
    if settings.rules:
        for health, rule, fit in zip(healths, best.tolist(), fits.tolist(), strict=True):
            health.rule, health.fit = settings.rules[rule].name, fit
    return healths


@jit
def _grade(
    drifts: Array, fresh: Array, needs_review: Array, max_drift: float, min_freshness: float
) -> tuple[Array, Array, Array]:
    """The colour goes by the rounded figures, which are the ones that a reader sees."""
    drifts, fresh, levels = drifts.copy(), fresh.copy(), np.full(len(fresh), _GREEN)
    for row in range(len(levels)):
        drifts[row], fresh[row] = np.rint(100 * drifts[row]) / 100, np.rint(1e3 * fresh[row]) / 1e3
        if drifts[row] > max_drift:
            levels[row] = _RED
        elif needs_review[row] or fresh[row] < min_freshness:
            levels[row] = _YELLOW
    return drifts, fresh, levels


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
