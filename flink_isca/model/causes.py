"""Name the fields that make an event's score high, against the nearest usual events."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array, frozen
from flink_isca.fields import ClusteredField
from flink_isca.model.kernels.calibration import LEVELS, UNUSUAL
from flink_isca.model.kernels.remoteness import NEAREST_SHARE
from flink_isca.model.kernels.scoring import prepare_row
from flink_isca.model.kernels.state import PARTS, State

MOST_CAUSES = 3
# A field is named if it counts at least this share as much as the strongest.
LEAST_SHARE = 0.3
# The usual range leaves out this share of the weight at each end.
_TAIL = 0.025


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


def causes_of(
    state: State, fields: Sequence[ClusteredField], row: Array, texts: Mapping[str, str | None]
) -> list[Cause]:
    """The strongest first. `row` is in the clusters' columns, and `texts` has its categories."""
    features, values, novel = state.features, *np.empty((2, state.features))
    prepare_row(state.memory, frozen(row), values, novel)
    parts = _usual_parts(state)
    if not len(parts) or np.isnan(values).all():
        return []
    means, weights = state.means[parts, :features], state.weights[parts]
    with np.errstate(over="ignore"):
        offsets = np.abs(means - values) * state.inverse_scale[:features]
    squares = np.nan_to_num(offsets.clip(max=1e100)) ** 2
    order = squares.sum(axis=1).argsort(kind="stable")
    nearer = weights[order].cumsum() - weights[order]
    counted = np.minimum(NEAREST_SHARE * weights.sum() - nearer, weights[order])
    nearest, counted = order[counted > 0], counted[counted > 0]
    by_column = np.average(squares[nearest], axis=0, weights=counted) + novel
    by_field = np.array([by_column[field.columns].sum() for field in fields])

    causes = []
    for place in (-by_field).argsort(kind="stable")[:MOST_CAUSES]:
        if by_field[place] <= LEAST_SHARE * by_field.max():
            break
        field, share = fields[place], round(float(by_field[place] / by_field.sum()), 3)
        if field.kind == "array":
            causes.append(Cause(field.name, share))
        elif field.kind == "category":
            common = counted @ means[nearest][:, field.columns]
            usual = [None, *field.values][common.argmax()]
            causes.append(Cause(field.name, share, texts[field.name], usual))
        else:
            column, knee = field.column, state.knees[field.column]
            found = _range(means[:, column], weights)
            if found[1] <= values[column] <= found[2]:
                found = _range(means[nearest, column], counted)
            found = knee * np.sinh(found / knee) if knee else found
            causes.append(Cause(field.name, share, float(row[column]), *found.tolist()))
    return causes


def _range(values: Array, weights: Array) -> Array:
    return np.quantile(values, [0.5, _TAIL, 1 - _TAIL], weights=weights, method="inverted_cdf")


def _usual_parts(state: State) -> Array:
    """All but those that are mostly made of the present episode's events."""
    counts = state.spheres["count"][: state.slots]
    parts = np.flatnonzero(np.arange(PARTS) < counts[:, None])
    return parts[state.suspicion[parts] < LEVELS[UNUSUAL] / 2]
