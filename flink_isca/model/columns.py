"""Add, reuse and reorder a state's columns, as the values of a category come and go."""

from collections.abc import Sequence

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.model import codec
from flink_isca.model.kernels.scaling import restate_all
from flink_isca.model.kernels.state import CONSTANT, MEAN, NONE, SQUARES, VALUES, WEIGHT, State
from flink_isca.model.spec import Spec, spec_for

_WITHOUT_COLUMNS = (
    *("spheres", "staleness", "parts", "weights", "exemplars"),
    *("log", "archive", "calibration", "suspicion"),
)


def with_column(old: Spec, source: State, name: str, group: int) -> tuple[Spec, State]:
    """Events that had the field had 0 in the new column. Those that lacked it lack that too."""
    count = len(old.features)
    spec = spec_for(old.settings, (*old.features, name), (*old.groups, group))
    has_sibling = group != NONE and group in old.groups
    state = _copied(spec, source, [*range(count), old.groups.index(group) if has_sibling else 0])
    _zero(state, count)
    if not has_sibling:
        state.scale[count], state.knees[count], state.absence[:, count] = spec.scale[count], 0, 0
    return spec, _restated(spec, state)


def with_column_reused(
    old: Spec, source: State, column: int, into: int, name: str
) -> tuple[Spec, State]:
    if column == into or not NONE != old.groups[column] == old.groups[into]:
        raise ValueError(f"Expected two columns of one group, got {column} and {into}")
    features = list(old.features)
    features[column] = name
    spec = spec_for(old.settings, features, old.groups)
    state = _copied(spec, source, range(len(features)))
    # No event has both values, which gives their covariance.
    moments = state.moments
    overlap = 2 * moments[WEIGHT, into] * moments[MEAN, into] * moments[MEAN, column]
    squares = max(moments[SQUARES, into] + moments[SQUARES, column] - overlap, 0.0)
    moments[MEAN, into], moments[SQUARES, into] = moments[MEAN, [into, column]].sum(), squares
    for values in _summable(state):
        values[..., into] += values[..., column]
    _zero(state, column)
    return spec, _restated(spec, state)


def reordered(old: Spec, source: State, features: Sequence[str]) -> tuple[Spec, State]:
    """The same columns in another order. Settings that are lists keep theirs."""
    places = {name: place for place, name in enumerate(old.features)}
    order = [places[name] for name in features]
    spec = spec_for(old.settings, features, [old.groups[place] for place in order])
    state = _copied(spec, source, order)
    return spec, codec.resized(spec, state, state.capacity)


def _summable(state: State) -> list[Array]:
    held, centers = state.held_events[:, VALUES:], state.centers.swapaxes(1, 2)
    return [state.origin, state.means, state.grain, state.archive_centers, held, centers]


def _copied(spec: Spec, source: State, order: Sequence[int]) -> State:
    """A state whose columns are these of the source. It lacks what `packing` works out."""
    state = spec.blank(source.capacity, bool(source.has_gaps), source.id_width, source.held)
    codec.copy_numbers(source, state)
    for name in _WITHOUT_COLUMNS:
        getattr(state, name)[:] = getattr(source, name)
    rows = slice(source.held)
    state.held_ids[rows] = source.held_ids[rows]
    state.held_events[rows, :VALUES] = source.held_events[rows, :VALUES]
    state.held_events[rows, VALUES:] = source.held_events[rows, VALUES:][:, order]
    state.merge_costs[: source.slots] = source.merge_costs[: source.slots]
    state.centers[:] = source.centers[:, order]
    names = "scale", "origin", "knees", "moments", "grain", "means", "absence", "archive_centers"
    for name in names:
        getattr(state, name)[..., : len(order)] = getattr(source, name)[..., order]
    return state


def _zero(state: State, column: int) -> None:
    for values in _summable(state):
        # NaN marks a missing value or a hidden centre, and stays.
        values[..., column] = np.where(np.isnan(values[..., column]), np.nan, 0.0)
    moments = state.moments[:, column]
    moments[MEAN:] = 0.0
    moments[CONSTANT] = moments[WEIGHT]


def _restated(spec: Spec, state: State) -> State:
    state.compressed_features = int(np.count_nonzero(state.knees))
    state = codec.resized(spec, state, state.capacity)
    restate_all(state.memory)
    return state
