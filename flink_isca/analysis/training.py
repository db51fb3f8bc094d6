"""A few weighted points in place of many labelled rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from flink_isca.analysis.frames import features_of
from flink_isca.compiled.layout import Array
from flink_isca.errors import InputError
from flink_isca.estimator import ISCA
from flink_isca.model import inputs
from flink_isca.model.summary import Summary
from flink_isca.model.view import Clusters


class TrainingSet(NamedTuple):
    X: Array  # a centre in each row, in input units
    y: Array
    sample_weight: Array


def training_set(classes: Mapping[Any, Summary]) -> TrainingSet:
    """From a summary for each class, such as those of a stream that is keyed by its label."""
    summaries, features = list(classes.values()), features_of(classes)
    kinds = {tuple([f.name for f in own.fields] or own.features) for own in summaries}
    if len(kinds) != 1:
        raise InputError(f"Expected summaries with the same features, got {sorted(kinds)}")
    clusters = [cluster for summary in summaries for cluster in summary.clusters]
    return TrainingSet(
        np.vstack([_centers(summary, features) for summary in summaries]),
        np.repeat(list(classes), [len(summary.clusters) for summary in summaries]),
        np.array([cluster.weight for cluster in clusters]),
    )


def _centers(summary: Summary, features: list[str]) -> Array:
    """Each class has its own columns for a category's values. It never had those that it lacks."""
    centers = np.zeros((len(summary.clusters), len(features)))
    centers[:, list(map(features.index, summary.features))] = Clusters.of(summary).centers
    return centers


def summarize_classes(X: Any, y: Any, points: int = 500, **settings: Any) -> dict[Any, Summary]:
    """A summary for each class, with at most `points` clusters in all. It takes `[model]` settings.

    Classes share the points equally, since the weights keep their proportions. What a small class
    cannot use goes to the others.
    """
    rows, labels = inputs.as_rows(X, None, by_name=False), np.asarray(y)
    if labels.shape != (len(rows),) or (labels != labels).any() or None in labels:
        raise InputError(f"Expected a class in y for each of the {len(rows)} rows")
    classes, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if points < len(classes):
        raise InputError(f"Expected a point for each of the {len(classes)} classes, got {points}")
    if "scale" not in settings:
        # A class's own deviations would spend its points on features in which it hardly varies.
        spreads = np.ma.masked_invalid(rows).std(axis=0).filled(0)
        settings["scale"] = np.where(spreads > 1e-100, spreads, 1)
    names, summaries = inputs.column_names(X), {}
    for done, code in enumerate(counts.argsort(kind="stable")):
        own = rows[codes == code]
        model = ISCA(**settings | {"max_clusters": points // (len(classes) - done)})
        summary = model.fit(pl.DataFrame(own, names, orient="row") if names else own).summary()
        summaries[code], summary.key = summary, str(classes[code])
        points -= len(summary.clusters)
    return {name: summaries[code] for code, name in enumerate(classes.tolist())}
