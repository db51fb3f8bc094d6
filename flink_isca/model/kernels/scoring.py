"""Score an event, from what the search for its place has found."""

import numpy as np

from flink_isca.compiled.compiler import kernel
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined, step
from flink_isca.compiled.vectors import pick
from flink_isca.model.kernels.calibration import (
    LEVELS,
    UNUSUAL,
    count,
    note_unusual,
    review_calibration,
    score_of,
    start_calibration,
)
from flink_isca.model.kernels.compression import compress_hand
from flink_isca.model.kernels.intake import GOLDEN_RATIO, read_row, stretch_of
from flink_isca.model.kernels.parts import parts_of
from flink_isca.model.kernels.placing import Found, find_again
from flink_isca.model.kernels.remoteness import gauge, novelty, remoteness_at, tail_factor
from flink_isca.model.kernels.search import (
    aim,
    center_distance,
    cheapest_host,
    measure_spheres,
    nearest_anchor,
    part_distances,
)
from flink_isca.model.kernels.spheres import aim_at_sphere, locate, size_of
from flink_isca.model.kernels.state import ANCHOR, BOUNDS, NONE, PARTS, State, open_state

# Events are scored once the model has this many to go by.
FIRST_SCORE = 32
# A first guess at the quantiles errs wide, by this factor.
CAUTION = 1.5


@kernel
def score_rows(memory: Array, rows: Array, scores: Array) -> None:
    """What each row would score if it came next. It changes the state, so pass a copy."""
    state = open_state(memory)
    if not state.calibrated:
        guess_calibration(state)
    for row in range(len(rows)):
        present = read_row(rows[row], state.means[state.hand], state.cosine)
        compress_hand(state)
        scores[row] = _score_alone(state, present)


@kernel
def prepare_row(memory: Array, row: Array, values: Array, novel: Array) -> None:
    """Give a row's values as they would be learned, and the `novelty` of each."""
    state = open_state(memory)
    present = read_row(row, state.means[state.hand], state.cosine)
    compress_hand(state)
    for feature in range(state.features):
        values[feature] = state.means[state.hand, feature] if present else np.nan
        novel[feature] = novelty(state, feature) if state.adapts_scale else 0.0


@step
def score_aside(state: State, present: int) -> float:
    """For an event that is held or diverted. Asking for its score must leave no trace."""
    for sphere in range(state.slots):
        state.sample[0, sphere] = state.remoteness[sphere]
    score = _score_alone(state, present)
    for sphere in range(state.slots):
        state.remoteness[sphere] = state.sample[0, sphere]
    return score


@step
def _score_alone(state: State, present: int) -> float:
    if not (present and state.calibrated):
        return np.nan
    stretch = stretch_of(state, present)
    found = find_again(state, stretch)
    if found[0] == NONE and not state.anchor_count:
        return np.nan
    return max(score_of(state, _remoteness(state, found, stretch)), _inherited(state, found))


@inlined
def score_event(state: State, found: Found, stretch: float, is_wanted: bool) -> float:
    """Score the event in hand, and count it. Unless it `is_wanted`, a usual score is left out."""
    if not state.calibrated or (found[0] == NONE and not state.anchor_count):
        return np.nan
    remoteness = _remoteness(state, found, stretch)
    count(state, remoteness)
    if state.episode_until or remoteness > state.calibration[BOUNDS, UNUSUAL]:
        return _score_suspect(state, remoteness, found)
    return score_of(state, remoteness) if is_wanted else np.nan


@step
def _score_suspect(state: State, remoteness: float, found: Found) -> float:
    score = max(score_of(state, remoteness), _inherited(state, found))
    if score >= LEVELS[UNUSUAL]:
        note_unusual(state)
    return score


@inlined
def _inherited(state: State, found: Found) -> float:
    """An event is as unusual as those of the present episode among which it falls."""
    suspicion = state.suspicion[found[1]] if state.episode_until and found[1] != NONE else 0.0
    return suspicion if suspicion >= LEVELS[UNUSUAL] else 0.0


@inlined
def suspect(state: State, score: float) -> None:
    """Give the part in hand the score that it is to keep."""
    if state.episode_until:
        state.suspicion[state.hand] = score if score >= LEVELS[UNUSUAL] else 0.0


@inlined
def _remoteness(state: State, found: Found, stretch: float) -> float:
    sphere, _, distance, _, is_streak = found
    if is_streak:
        distance = center_distance(state, state.point, sphere)
    if state.anchor_count:  # One that does not claim the event may still be nearest.
        anchor, apart, _ = nearest_anchor(state)
        if sphere == NONE or apart * stretch < distance:
            sphere, distance = anchor, apart * stretch
    if not state.remoteness[sphere]:
        _gauge_from_afar(state, sphere)
        aim(state, state.means[state.hand])
    return remoteness_at(state, sphere, distance)


@step
def _gauge_from_afar(state: State, sphere: int) -> None:
    if state.spheres[sphere].role == ANCHOR:
        locate(state, sphere)
    else:
        aim_at_sphere(state, sphere)
    measure_spheres(state)
    gauge(state, sphere)


@inlined
def review_scores(state: State) -> None:
    if state.calibrated:
        review_calibration(state)
        # Weight shifts around spheres that get no events, so each is gauged again in its turn.
        state.remoteness[int(state.events * GOLDEN_RATIO % 1.0 * state.slots)] = 0.0


@inlined
def calibrate_if_due(state: State) -> None:
    if state.events - state.expired_size - state.unplaced - state.skipped > FIRST_SCORE:
        guess_calibration(state)


@step
def guess_calibration(state: State) -> None:
    """The parts serve as a sample of the events, until some have been scored."""
    weight = sums = squares = blur = 0.0
    for sphere in range(state.slots):
        if not state.spheres[sphere].count:
            continue
        _gauge_from_afar(state, sphere)
        reaches = part_distances(state, state.point, sphere)
        # A new event is not at a centre, as those of a young model are.
        neighbour, apart = cheapest_host(state, 0.0, sphere)
        least = apart / size_of(state, sphere) if neighbour != NONE else 0.0
        for part in parts_of(state, sphere):
            own = state.weights[part]
            distance = pick(reaches, part & (PARTS - 1)) + state.parts[part].scatter / own
            distance = max(distance, least)
            aim(state, state.means[part])
            remoteness = (distance + state.remoteness[sphere]) * tail_factor(state)
            weight, sums = weight + own, sums + own * np.log(remoteness)
            squares += own * np.log(remoteness) ** 2
            blur += own * (distance / remoteness) ** 2
    if weight:
        mean = sums / weight
        variance = max(squares / weight - mean * mean, 0.0) + 2.0 * blur / weight / state.fields
        start_calibration(state, mean, CAUTION * np.sqrt(variance))
