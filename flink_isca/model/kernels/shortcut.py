"""A short way for usual events, which only add to a part of a settled sphere.

Most events of a mature model are usual. These loops learn a run of the rows that were read ahead,
and stop at the first that might cause anything more. They do to each event just what `learning`
would, so no result depends on which way it took.
"""

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined, step
from flink_isca.compiled.vectors import VECTOR
from flink_isca.model.kernels.ageing import is_expiry_due
from flink_isca.model.kernels.ahead import (
    answer,
    fetch_later_row,
    is_sure,
    prepare_answers,
    take_ahead,
)
from flink_isca.model.kernels.calibration import UNUSUAL, count, score_of
from flink_isca.model.kernels.clock import in_range, is_timely, keep_time
from flink_isca.model.kernels.intake import NO_MISSING, read_id, stored_weight
from flink_isca.model.kernels.moments import track_if_usual
from flink_isca.model.kernels.parts import add_weight, append_event, take_exemplar
from flink_isca.model.kernels.placing import (
    NOWHERE,
    Found,
    count_event,
    follow_streak,
    is_close,
    note_streak,
    takes_slot,
)
from flink_isca.model.kernels.remoteness import remoteness_at
from flink_isca.model.kernels.search import aim, center_distance, nearest_part
from flink_isca.model.kernels.state import BOUNDS, HEAVIEST, LIGHTEST, NONE, SETTLED, State
from flink_isca.model.kernels.tails import tails_due_at

# Below this share of the bound, no rounding can make a score unusual.
SURELY_USUAL = 0.999

# The rows' times, weights and ids, and the room for their clusters and scores. Any may be empty.
Columns = tuple[Array, Array, Array, Array, Array]


@inlined
def is_plain(state: State) -> bool:
    """Whether the model has none of the settings, and has met none of the gaps, that add work."""
    return not (
        state.has_gaps
        or state.cosine
        or state.anchor_count
        or state.outlier_deviations
        or state.radius
        or state.merge_distance
        or state.most_widening > 1.0
    )


@inlined
def allows_shortcut(state: State) -> bool:
    """What holds here can change only by an event that is not usual."""
    return (
        is_plain(state)
        and state.event_growth <= 1.0
        and state.published == state.budget
        and state.capacity >= state.full_capacity
        and state.calibrated > 0
        and state.missing_rate < NO_MISSING
        and not (state.held or state.saw_unusual or is_expiry_due(state))
    )


@inlined
def learn_usual(
    state: State, rows: Array, first: int, lane: int, columns: Columns
) -> tuple[int, bool]:
    """Learn the usual rows from this lane on. The row in lane 0 is the `first` of them all.

    Returns the next lane, and whether the clock has already heard the time of its row.
    """
    prepare_answers(state, lane)
    due_at = min(state.review_at, state.sweep_at, tails_due_at(state))
    end = min(state.ahead_rows, lane + due_at - state.events - 1)
    times, weights, _, clusters, scores = columns
    has_columns = len(times) or len(weights) or state.id_width or len(clusters) or len(scores)
    if has_columns or state.adapts_scale:
        return _learn_with_columns(state, rows, first, lane, end, columns)
    return _learn_bare(state, rows, first, lane, end), False


@step
def _learn_bare(state: State, rows: Array, first: int, lane: int, end: int) -> int:
    """For rows that are values alone, in a fixed scale."""
    if not is_plain(state):  # It is. This tells LLVM so, as the next lines tell it the width.
        return lane
    if state.width == VECTOR:
        return _run_bare(state, rows, first, lane, end)
    return _run_bare(state, rows, first, lane, end)


@inlined
def _run_bare(state: State, rows: Array, first: int, lane: int, end: int) -> int:
    time, weight = state.clock, stored_weight(state, 1.0, state.clock)
    while lane < end:
        fetch_later_row(state, rows, first + lane)
        found, apart = _find(state, lane)
        if found[0] == NONE:
            break
        remoteness = apart + state.remoteness[found[0]]
        if not _is_usual(state, found, remoteness, weight):
            break
        _join(state, lane, found, remoteness, weight, time)
        lane += 1
    return lane


@inlined
def _learn_with_columns(
    state: State, rows: Array, first: int, lane: int, end: int, columns: Columns
) -> tuple[int, bool]:
    times, weights, ids, clusters, scores = columns
    while lane < end and take_ahead(state, lane) == state.features:
        row, values = first + lane, state.means[state.hand]
        fetch_later_row(state, rows, row)
        time, given = state.clock, weights[row] if len(weights) else 1.0
        if not LIGHTEST <= given <= HEAVIEST:
            break
        if len(times):
            time, spheres = in_range(times[row]), state.published + state.pending
            if not (np.isfinite(times[row]) and is_timely(state, time)):
                break
            keep_time(state, time)
            if state.published + state.pending < spheres:  # A sphere has expired.
                return lane, True
        found, apart = _find(state, lane)
        if found[0] == NONE:
            return lane, True
        if state.compressed_features:
            aim(state, values)
        remoteness = remoteness_at(state, found[0], apart)
        weight = stored_weight(state, given, time)
        if not _is_usual(state, found, remoteness, weight):
            return lane, True
        if state.adapts_scale and not track_if_usual(state, values, given):
            return lane, True
        part = _join(state, lane, found, remoteness, weight, time)
        if len(ids):
            read_id(state, ids[row])
            take_exemplar(state, part, state.hand)
        if len(clusters):
            clusters[row] = state.spheres[found[0]].id
        if len(scores):
            scores[row] = score_of(state, remoteness)
        lane += 1
    return lane, False


@inlined
def _find(state: State, lane: int) -> tuple[Found, float]:
    """A row's place, unless that takes a search, and the row's own distance to that centre."""
    point = state.ahead_points[lane]
    found = follow_streak(state, point)
    if found[0] != NONE:
        return found, center_distance(state, point, found[0])
    if not is_sure(state, lane):
        return NOWHERE, 0.0
    sphere, distance = answer(state, lane)
    part, gap = nearest_part(state, point, sphere)
    return (sphere, part, distance, gap, False), distance


@inlined
def _is_usual(state: State, found: Found, remoteness: float, weight: float) -> bool:
    """Whether an event starts no sphere, has a low score, and calls for no maintenance."""
    sphere, part, distance, _, is_streak = found
    record = state.spheres[sphere]
    return (
        record.role == SETTLED
        and record.countdown > 1
        and record.weight + weight < record.maintain_weight
        and (distance <= min(state.distant, state.newcomer_distance * state.typical) or is_streak)
        and not is_close(state, sphere, distance)
        and state.remoteness[sphere] > 0.0
        and remoteness < SURELY_USUAL * state.calibration[BOUNDS, UNUSUAL]
        and not (state.episode_until and state.suspicion[part])
    )


@inlined
def _join(
    state: State, lane: int, found: Found, remoteness: float, weight: float, time: float
) -> int:
    """Learn a usual event, and return its part."""
    sphere, part, distance, gap, is_streak = found
    state.events += 1
    state.faded_events += 1.0
    count(state, remoteness)
    note_streak(state, sphere, is_streak)
    count_event(state, sphere, distance, weight, time)
    if takes_slot(state, sphere, gap):
        return append_event(state, sphere, state.ahead[lane], weight, time)
    record = state.parts[part]
    record.size, record.last = record.size + 1, max(record.last, time)
    add_weight(state, part, state.ahead[lane], weight, NONE)
    return part
