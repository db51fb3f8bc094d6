"""The scale follows the running deviations in steps, since each step measures everything again."""

import numpy as np

from flink_isca.compiled.compiler import kernel
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import step
from flink_isca.model.kernels.maintenance import merge_redundant
from flink_isca.model.kernels.moments import estimate, measure_groups, misfit, wanted_scale
from flink_isca.model.kernels.parts import parts_of, plot
from flink_isca.model.kernels.remoteness import forget_remoteness
from flink_isca.model.kernels.spheres import refresh, settle_pending, update_merge_cost
from flink_isca.model.kernels.state import FREE, SETTLED, State, open_state

# The scale follows the deviations when one in eight of them is off by this share. Among very many
# fields errors cancel out, so from the second number of them on, up to one in two may be off.
TOLERANCE, MANY_FIELDS = 0.05, 128
# After a step it tolerates more, until the stream has grown by a share, or by so many events for
# each sphere.
PAUSE_TOLERANCE, PAUSE_GROWTH, PAUSE_EVENTS = 0.2, 0.25, 4


@step
def is_scale_stale(state: State) -> bool:
    measure_groups(state)
    squares = 0.0
    for feature in range(0 if state.cosine else state.features):
        squares += (misfit(state, feature) - 1.0) ** 2 * state.field_shares[feature]
    tolerance = PAUSE_TOLERANCE if state.events < state.rescale_at else TOLERANCE
    share = min(max(state.fields / MANY_FIELDS, 1.0), 4.0) / 8
    return squares > tolerance**2 * max(1.0, share * state.fields)


@step
def scaled_grain(state: State, sphere: int) -> float:
    grain = 0.0
    for feature in range(state.features):
        grain += min(state.grain[sphere, feature] * state.inverse_scale[feature] ** 2, 1e200)
    return grain


@step
def restate(state: State, sphere: int) -> None:
    """Express a sphere's parts in the present scale."""
    scatter = 0.0
    for part in parts_of(state, sphere):
        scatter += state.parts[part].scatter
    grain = scaled_grain(state, sphere)
    for part in parts_of(state, sphere):
        if scatter:
            state.parts[part].scatter = state.parts[part].scatter / scatter * grain
        plot(state, part)
    refresh(state, sphere)


@step
def _restate_spheres(state: State) -> None:
    forget_remoteness(state)
    for sphere in range(state.slots):
        if state.spheres[sphere].role != FREE:
            restate(state, sphere)


@kernel
def restate_all(memory: Array) -> None:
    """Measure the spheres again after their columns have changed."""
    _restate_spheres(open_state(memory))


@step
def _move_unknowns(state: State, feature: int, origin: float) -> None:
    """Parts that lack a feature, and found no neighbour to borrow it from, stay at the origin."""
    for sphere in range(state.slots):
        for part in parts_of(state, sphere):
            is_unknown = state.absence[part, feature] >= 1.0
            if is_unknown and state.means[part, feature] == state.origin[feature]:
                state.means[part, feature] = origin


@step
def rescale(state: State) -> None:
    """Adopt the running means and deviations, and measure everything again."""
    measure_groups(state)
    for feature in range(0 if state.cosine else state.features):
        mean, deviation = estimate(state, feature)
        if state.has_gaps:
            _move_unknowns(state, feature, mean)
        state.origin[feature] = mean
        state.scale[feature] = wanted_scale(state, feature, mean, deviation)
        state.inverse_scale[feature] = state.normaliser / state.scale[feature]
    state.has_answers = state.ahead_rows = 0
    _restate_spheres(state)
    pause = min(PAUSE_GROWTH * state.events, PAUSE_EVENTS * state.published)
    state.rescale_at = state.events + int(pause)
    state.least_merge_cost = np.inf
    for sphere in range(state.slots):
        if state.spheres[sphere].role == SETTLED and not merge_redundant(state, sphere):
            update_merge_cost(state, sphere)
    settle_pending(state)
