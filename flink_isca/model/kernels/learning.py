"""Learn events, one after another. All that happens is fixed by the events, never by the batch."""

import numpy as np

from flink_isca.compiled.compiler import kernel
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined, step
from flink_isca.compiled.vectors import VECTOR
from flink_isca.model.kernels.ageing import decay_by_event, expire_if_due
from flink_isca.model.kernels.ahead import fetch_later_row, read_ahead, take_ahead
from flink_isca.model.kernels.clock import ends_hold, in_range, keep_time
from flink_isca.model.kernels.holding import hold, release, stand_in
from flink_isca.model.kernels.intake import (
    divert_outlier,
    make_part,
    read_id,
    sampling_weight,
    stretch_of,
)
from flink_isca.model.kernels.maintenance import maintain, sweep
from flink_isca.model.kernels.moments import track
from flink_isca.model.kernels.newcomers import awaits_judgement, judge
from flink_isca.model.kernels.placing import assigned_sphere, distance_from, find, find_again, place
from flink_isca.model.kernels.scaling import is_scale_stale, rescale
from flink_isca.model.kernels.scoring import (
    calibrate_if_due,
    review_scores,
    score_aside,
    score_event,
    suspect,
)
from flink_isca.model.kernels.shortcut import allows_shortcut, is_plain, learn_usual
from flink_isca.model.kernels.spheres import settle_pending
from flink_isca.model.kernels.state import (
    FREE,
    HEAVIEST,
    LIGHTEST,
    NONE,
    OUTLIER,
    SETTLED,
    State,
    open_state,
)
from flink_isca.model.kernels.tails import review_tails, tails_due_at

# The scale and the typical distance are reviewed at least once in this many events, or in one for
# each sphere. A model that `is_vigilant` has the second number.
REVIEW_EVENTS, VIGILANT_EVENTS = 128, 64
# One that remembers many events changes slowly. It may wait for this share of them, up to a limit.
REVIEW_SHARE, MOST_PATIENCE = 1 / 256, 512
# All spheres are swept when the stream has grown by this factor, and by this many events for each.
SWEEP_GROWTH, SWEEP_EVENTS = 1.4, 20
# The most by which the spacing of spheres may raise the bar for a distant group.
MOST_SPACING = 4.0


@kernel
def learn(
    memory: Array,
    start: int,
    rows: Array,
    times: Array,
    weights: Array,
    ids: Array,
    clusters: Array,
    distances: Array,
    scores: Array,
) -> int:
    """Learn the rows from `start` on. Any array but `rows` may be empty.

    Returns the number of the first row that was not learned, because it needs more room, or
    its complement `~row` if it needs a state that `has_gaps`.
    """
    state = open_state(memory)
    # Both branches do the same. LLVM compiles the first knowing all this, which makes it shorter.
    if state.width == VECTOR and is_plain(state):
        return _learn(state, start, rows, times, weights, ids, clusters, distances, scores)
    return _learn(state, start, rows, times, weights, ids, clusters, distances, scores)


@inlined
def _learn(
    state: State,
    row: int,
    rows: Array,
    times: Array,
    weights: Array,
    ids: Array,
    clusters: Array,
    distances: Array,
    scores: Array,
) -> int:
    first_ahead, state.ahead_rows = row, 0
    while row < len(rows):
        if _lacks_room(state):
            return row
        cluster, distance, is_released, is_held = NONE, np.nan, state.releasing > 0, False
        score, lane = np.nan, NONE
        if is_released:
            present, time, weight = release(state)
        else:
            if row - first_ahead >= state.ahead_rows:
                first_ahead = row
                read_ahead(state, rows, row)
            lane, is_heard = row - first_ahead, False
            if allows_shortcut(state) and not len(distances):
                columns = times, weights, ids, clusters, scores
                lane, is_heard = learn_usual(state, rows, first_ahead, lane, columns)
                row = first_ahead + lane
                if lane == state.ahead_rows:
                    continue
            fetch_later_row(state, rows, row)
            present = take_ahead(state, lane)
            if 0 < present < state.features and not state.has_gaps:
                return ~row
            time = given = state.clock
            if len(times) and np.isfinite(times[row]):
                given = in_range(times[row])
                if state.held and ends_hold(state, given):
                    continue
                time = given if is_heard else keep_time(state, given)
            if state.id_width:
                read_id(state, ids[row] if len(ids) else state.exemplars[state.hand, :0])
            outliers, is_held = state.outliers, np.isnan(time)
            weight = _admit(state, present, min(weights[row], HEAVIEST) if len(weights) else 1.0)
            if state.outliers > outliers:
                cluster = OUTLIER
            if len(scores) and (is_held or cluster == OUTLIER):
                score = score_aside(state, present)
            if is_held:
                hold(state, given, weight)
        if weight:
            stretch, sphere, host = stretch_of(state, present), NONE, NONE
            if not is_held:
                sphere, score = _place(state, lane, stretch, weight, time, len(scores) > 0)
            if len(clusters):
                host = (
                    stand_in(state, present, weight) if is_held else assigned_sphere(state, sphere)
                )
            if host != NONE:
                cluster = state.spheres[host].id
                if len(distances):
                    distance = distance_from(state, host, state.features / present)
            if not is_held:
                _maintain(state, sphere)
        if not is_released:
            if len(clusters):
                clusters[row] = cluster
            if len(distances):
                distances[row] = distance
            if len(scores):
                scores[row] = score
            row += 1
    return len(rows)


@inlined
def _lacks_room(state: State) -> bool:
    """For all that the next event could cause. A sweep may split every sphere."""
    if state.capacity >= state.full_capacity:
        return state.held == state.held_rows
    sweeps = state.events + 1 >= state.sweep_at
    needed = max(state.slots * (2 if sweeps else 1) + 4, state.logged, state.archived)
    return state.capacity < needed or state.held == state.held_rows


@inlined
def _admit(state: State, present: int, weight: float) -> float:
    """Count the event, and return the weight with which it is to be learned, if at all."""
    sampling = sampling_weight(state, state.features - present)
    is_usable = weight > 0.0 and present > 0
    weight = max(weight * sampling, LIGHTEST)
    if is_usable and sampling and state.outlier_deviations and divert_outlier(state, weight):
        return 0.0
    state.events += 1
    decay_by_event(state)
    if not sampling:
        state.skipped += 1
    elif not is_usable:
        state.unplaced += 1
    return weight if is_usable and sampling else 0.0


@inlined
def _place(
    state: State, lane: int, stretch: float, weight: float, time: float, wants_score: bool
) -> tuple[int, float]:
    """Score the event in hand, and give it to a sphere in a scale that allows for it."""
    if not state.calibrated:
        calibrate_if_due(state)
    found = find(state, stretch, lane)
    score = score_event(state, found, stretch, wants_score)
    values, is_due = state.means[state.hand], state.events >= state.review_at
    # With a fixed scale the moments only place the origin, and a sample will do.
    if is_due or state.adapts_scale or state.outlier_deviations or state.saw_unusual:
        is_urgent = track(state, values, weight)
        if (is_due or is_urgent) and review(state, is_urgent):
            found = find_again(state, stretch)
    state.faded_events += 1.0
    make_part(state, weight, time)
    suspect(state, score)
    sphere = place(state, found, stretch)
    if awaits_judgement(state, sphere):
        judge(state, sphere)
    return sphere, score


@step
def review(state: State, is_urgent: bool) -> bool:
    """Say whether it has moved `point` or any sphere."""
    has_moved = is_urgent or is_scale_stale(state)
    if has_moved:
        rescale(state)
    review_scores(state)
    weight = error = merge_costs = 0.0
    for sphere in range(state.slots):
        weight += state.spheres[sphere].weight
        error += state.spheres[sphere].error
        merge_costs += state.merge_costs[sphere] if state.spheres[sphere].role == SETTLED else 0.0
    state.typical = error / weight if weight else 0.0
    # In few dimensions even neighbouring spheres are several radii apart, and merging all of them
    # in pairs would cost several times their error.
    spacing = min(max(merge_costs / error, 1.0), MOST_SPACING) if error else 1.0
    state.distant = state.newcomer_distance * state.typical * spacing
    patience = min(int(REVIEW_SHARE * state.faded_events), MOST_PATIENCE)
    usual = max(REVIEW_EVENTS, state.slots, 0 if state.episode_until else patience)
    most = VIGILANT_EVENTS if state.is_vigilant else usual
    state.review_at = state.events + 1 + min(state.events // 16, most)
    return has_moved


@inlined
def _maintain(state: State, sphere: int) -> None:
    record = state.spheres[sphere]
    is_due = record.weight >= record.maintain_weight or record.countdown <= 0
    if is_due and record.role != FREE:
        maintain(state, sphere)
    if state.events >= tails_due_at(state) and review_tails(state):
        state.calibrated = 0  # It was in the unit that has changed.
        review(state, True)
    if state.events >= state.sweep_at:
        wait = max((SWEEP_GROWTH - 1.0) * state.events, SWEEP_EVENTS * state.published)
        state.sweep_at = state.events + int(wait)
        sweep(state)
    if state.pending and state.published < state.budget:
        settle_pending(state)
    expire_if_due(state)
