"""How many segments are worth having."""

from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np

from flink_isca.analysis.hierarchy import Hierarchy, Method
from flink_isca.analysis.partition import check_count, distinct_points, kmeans_groups, spheres_of
from flink_isca.compiled.layout import Array
from flink_isca.errors import InputError
from flink_isca.insight.spheres import Spheres
from flink_isca.model.summary import Summary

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
    method: Literal["kmeans"] | Method = "kmeans",
    min_gain: float = 0.1,
    cost: Amounts | None = None,
    gain: Amounts | None = None,
) -> Choice:
    """The last k whose marginal gain is `min_gain` or more or, with `cost` and `gain`, the best.

    `cost` is that of one segment. `gain` is what it would be worth to tell all events apart, and
    k segments earn the share of it that they explain. Either may instead be a list of what the
    first, second and further segments each cost or earn.

    It tries up to `most` segments or, without that, 12 and then more while the last is the best.
    """
    if most is None:
        for limit in _TRIED:
            choice = choose_k(
                summary, limit, method=method, min_gain=min_gain, cost=cost, gain=gain
            )
            if choice.k < limit:
                break
        return choice
    if (cost is None) != (gain is None):
        raise InputError("A net value needs both a cost and a gain")
    spheres = spheres_of(summary)
    lengths = (len(amounts) for amounts in (cost, gain) if np.ndim(amounts))  # type: ignore[arg-type]
    most = min(most, distinct_points(spheres), *lengths)
    check_count(most, len(spheres.ids))
    counts = np.arange(1, most + 1)
    tree = None if method == "kmeans" else Hierarchy(summary, method)
    errors = np.array(
        [_error(spheres, tree.groups(k) if tree else kmeans_groups(spheres, k)) for k in counts]
    )
    explained = (errors[0] - errors) / (errors[0] or 1)
    marginal = np.diff(explained, prepend=0)
    if cost is None or gain is None:
        best, values = counts[marginal >= min_gain].max(initial=1), [None] * most
    else:
        net = _total(gain, explained) - _total(cost, counts)
        best, values = counts[net.argmax()], net.tolist()
    columns = (column.tolist() for column in (counts, errors, explained, marginal))
    return Choice(int(best), list(map(Step, *columns, values)))


def _error(spheres: Spheres, groups: Array) -> float:
    names, groups = np.unique(groups, return_inverse=True)
    segments = spheres.pooled(groups, names)
    return float(segments.weights @ segments.scatters)


def _total(amounts: Amounts, units: Array) -> Array:
    if not np.isfinite(given := np.asarray(amounts, float)).all():
        raise InputError(f"Expected finite costs and gains, got {amounts}")
    return given.cumsum()[: len(units)] if given.ndim else given * units
