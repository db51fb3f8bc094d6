"""How many segments are worth having."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import msgspec
import numpy as np

from flink_isca.analysis.hierarchy import Hierarchy, Method
from flink_isca.analysis.partition import (
    check_count,
    clusters_of,
    distinct_points,
    kmeans_groupings,
    regroup,
)
from flink_isca.compiled.layout import Array
from flink_isca.errors import InputError
from flink_isca.insight.annotation import tidied
from flink_isca.insight.grouping import groupings
from flink_isca.insight.lineage import Grouping
from flink_isca.model.summary import Segment, Summary
from flink_isca.model.view import Clusters

Amounts = float | Sequence[float]

_TRIED = 12, 25, 50, 100


class Step(msgspec.Struct):
    k: int
    error: float  # the events' mean squared distance to their segment's centre
    explained: float  # the share of one segment's error that is gone
    marginal_gain: float  # the part of that which the last segment added
    net_value: float | None


class Choice(msgspec.Struct):
    k: int
    steps: list[Step]


def choose_k(
    summary: Summary,
    most: int | None = None,
    *,
    method: Literal["graph", "kmeans"] | Method | None = None,
    min_gain: float | None = None,
    cost: Amounts | None = None,
    gain: Amounts | None = None,
) -> Choice:
    """A number of segments, and the error at each number that was tried.

    By default it is the summary's own number. With `min_gain`, or another `method` than the graph
    that messages use, it is the last k whose marginal gain is `min_gain` (0.1) or more. With `cost`
    and `gain` it is the k of the best net value. Those rules use k-means unless told otherwise.

    `cost` is that of one segment. `gain` is what it would be worth to tell all events apart, and
    k segments earn the share of it that they explain. Either may instead be a list of what the
    first, second and further segments each cost or earn.

    It tries up to `most` segments or, without that, 12 and then more while the last is the best.
    """
    if (cost is None) != (gain is None):
        raise InputError("A net value needs both a cost and a gain")
    clusters, has_rule = clusters_of(summary), min_gain is not None or cost is not None
    method = method or ("kmeans" if has_rule else "graph")
    own = (
        (summary.segments or regroup(summary).segments)
        if method == "graph" and not has_rule
        else []
    )
    groups_for = _grouper(summary, clusters, method)
    lengths = (len(amounts) for amounts in (cost, gain) if np.ndim(amounts))  # type: ignore[arg-type]
    possible = min([max(distinct_points(clusters), len(own)), *lengths])
    errors: list[float] = []
    for limit in _TRIED if most is None else [most]:
        check_count(count := min(limit, possible), len(clusters))
        for k in range(len(errors) + 1, count + 1):
            groups = _groups_of(own, clusters) if k == len(own) else groups_for(k)
            errors.append(_error(clusters, groups))
        choice = _choose(np.array(errors), 0.1 if min_gain is None else min_gain, cost, gain)
        choice.k = min(len(own), count) or choice.k
        if choice.k < limit:
            break
    return choice


def _grouper(summary: Summary, clusters: Clusters, method: Any) -> Callable[[int], Array]:
    if method == "graph":
        return groupings(tidied(clusters))
    if method == "kmeans":
        return kmeans_groupings(clusters)
    return Hierarchy(summary, method).groups


def _groups_of(segments: list[Segment], clusters: Clusters) -> Array:
    rows = {member: row for row, segment in enumerate(segments) for member in segment.members}
    return np.array([rows[number] for number in clusters.ids.tolist()])


def _choose(errors: Array, min_gain: float, cost: Amounts | None, gain: Amounts | None) -> Choice:
    counts = np.arange(1, len(errors) + 1)
    explained = (errors[0] - errors) / (errors[0] or 1)
    marginal = np.diff(explained, prepend=0)
    if cost is None or gain is None:
        best, values = counts[marginal >= min_gain].max(initial=1), [None] * len(errors)
    else:
        net = _total(gain, explained) - _total(cost, counts)
        best, values = counts[net.argmax()], net.tolist()
    columns = (column.tolist() for column in (counts, errors, explained, marginal))
    return Choice(int(best), list(map(Step, *columns, values)))


def _error(clusters: Clusters, groups: Array) -> float:
    return Grouping.by_id(clusters, groups).segments.within


def _total(amounts: Amounts, units: Array) -> Array:
    if not np.isfinite(given := np.asarray(amounts, float)).all():
        raise InputError(f"Expected finite costs and gains, got {amounts}")
    return given.cumsum()[: len(units)] if given.ndim else given * units
