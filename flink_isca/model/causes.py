"""Name the fields that make an event's score high, against the nearest usual events."""

import heapq
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array, frozen
from flink_isca.compiled.steps import inlined
from flink_isca.fields import ClusteredField
from flink_isca.model.kernels.calibration import LEVELS, UNUSUAL
from flink_isca.model.kernels.remoteness import NEAREST_SHARE
from flink_isca.model.kernels.scoring import prepare_row
from flink_isca.model.kernels.state import PARTS, State

MOST_CAUSES = 3
# A field is named if it counts at least this share as much as the strongest.
LEAST_SHARE = 0.3
# The median, and the two ends of the usual range.
_QUANTILES = np.array([0.5, 0.025, 0.975])


class Cause(msgspec.Struct, frozen=True):
    """`share` is the field's part of the event's squared distance from the nearest usual events.

    A number has the median `usual`, and is mostly from `low` to `high`. If `value` is within that
    range of all events, the three are those of the nearest ones. For a category, `usual` is the
    commonest value among the nearest. An array has none of these, and no `value`.
    """

    field: str
    share: float
    value: float | str | None = None
    usual: float | str | None = None
    low: float | None = None
    high: float | None = None


class Explainer:
    """Of any number of events, for as long as the state does not change."""

    def __init__(self, state: State, fields: Sequence[ClusteredField]) -> None:
        self._state, self._fields, parts = state, fields, _usual_parts(state)
        self._means, self._weights = state.means[parts, : state.features], state.weights[parts]
        self._field_of = np.full(state.features, -1)  # each column
        for place, field in enumerate(fields):
            self._field_of[field.columns] = place
        self._ranges: dict[int, Array] = {}  # of all events, by column

    def causes(self, row: Array, event: Array, texts: Mapping[float, str]) -> list[Cause]:
        """The strongest first. `row` is the `event` in the clusters' columns."""
        state, means = self._state, self._means
        values, novel = np.empty((2, state.features))
        prepare_row(state.memory, frozen(row), values, novel)
        if not len(means) or np.isnan(values).all():
            return []
        nearest, counted, by_column = _compare(values, means, self._weights, state.inverse_scale)
        by_field = np.bincount(self._field_of, by_column + novel)
        least, total = LEAST_SHARE * by_field.max(), by_field.sum()

        causes = []
        for place in (-by_field).argsort(kind="stable")[:MOST_CAUSES]:
            if by_field[place] <= least:
                break
            field, share = self._fields[place], round(float(by_field[place] / total), 3)
            if field.kind == "array":
                causes.append(Cause(field.name, share))
            elif field.kind == "category":
                common = counted @ means[nearest][:, field.columns]
                usual = [None, *field.values][common.argmax()]
                causes.append(Cause(field.name, share, texts.get(event[field.column]), usual))
            else:
                column, knee = field.column, state.knees[field.column]
                found = self._overall_range(column)
                if found[1] <= values[column] <= found[2]:
                    found = _range(means[nearest, column], counted)
                found = knee * np.sinh(found / knee) if knee else found
                causes.append(Cause(field.name, share, float(row[column]), *found.tolist()))
        return causes

    def _overall_range(self, column: int) -> Array:
        if column not in self._ranges:
            self._ranges[column] = _range(self._means[:, column], self._weights)
        return self._ranges[column]


@jit(fastmath={"reassoc"})
def _compare(
    values: Array, means: Array, weights: Array, factors: Array
) -> tuple[Array, Array, Array]:
    """The nearest parts, the weight that counts of each, and each column's mean squared gap."""
    heap = [(0.0, part) for part in range(len(means))]
    for part in range(len(means)):
        distance = 0.0
        for column in range(len(values)):
            distance += _square((means[part, column] - values[column]) * factors[column])
        heap[part] = distance, part
    heapq.heapify(heap)
    nearest, counted, count = np.empty(len(means), np.int64), np.empty(len(means)), 0
    by_column = np.zeros(len(values))
    left = whole = NEAREST_SHARE * weights.sum()
    while left > 0.0:
        part = heapq.heappop(heap)[1]
        nearest[count], counted[count] = part, min(left, weights[part])
        for column in range(len(values)):
            gap = (means[part, column] - values[column]) * factors[column]
            by_column[column] += counted[count] / whole * _square(gap)
        left, count = left - weights[part], count + 1
    return nearest[:count], counted[:count], by_column


@inlined
def _square(gap: float) -> float:
    """A missing value counts for nothing."""
    return min(gap * gap, 1e200) if gap == gap else 0.0


def _range(values: Array, weights: Array) -> Array:
    """As `np.quantile` by the inverted distribution, which takes ten times as long on a few."""
    order = values.argsort()
    reached = weights[order].cumsum()
    return values[order[(reached / reached[-1]).searchsorted(_QUANTILES)]]


def _usual_parts(state: State) -> Array:
    """All but those that are mostly made of the present episode's events."""
    counts = state.spheres["count"][: state.slots]
    parts = np.flatnonzero(np.arange(PARTS) < counts[:, None])
    return parts[state.suspicion[parts] < LEVELS[UNUSUAL] / 2]
