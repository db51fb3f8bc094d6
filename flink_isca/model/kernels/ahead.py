"""Work on the next rows together: read them, and search the centres for all of them at once.

One event's search is a long chain of steps that wait for each other. With an event in each lane of
a vector nothing waits, and each centre is read once for all. An answer is used only if it is sure
to be that of a search made now, so no result depends on how the rows are batched.
"""

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined, step
from flink_isca.compiled.vectors import (
    VECTOR,
    Vector,
    add_square,
    load,
    load_run,
    prefetch,
    store,
    where,
    zeros,
)
from flink_isca.model.kernels.compression import compress_ahead
from flink_isca.model.kernels.intake import read_row
from flink_isca.model.kernels.search import aim, as_double, nearest_sphere
from flink_isca.model.kernels.state import MOST_MOVED, NONE, READ_AHEAD, SHORT_RUN, State

# The rows of `answers`: the nearest sphere, its distance, and a bound below that of any other.
PLACES, NEAREST, OTHERS = range(3)
# With fewer rows left, it is cheaper to search for each.
FEWEST_ROWS = 10

# Those three rows, while they are in registers.
Answers = tuple[Vector, Vector, Vector]


@step
def read_ahead(state: State, rows: Array, first: int) -> None:
    """Fill `ahead` with the rows from `first` on, as they are to be learned."""
    state.ahead_rows, state.has_answers = min(READ_AHEAD, len(rows) - first), 0
    for lane in range(state.ahead_rows):
        state.ahead_present[lane] = read_row(rows[first + lane], state.ahead[lane], state.cosine)
    if state.compressed_features:
        compress_ahead(state)


@inlined
def take_ahead(state: State, rows: Array, row: int, lane: int) -> int:
    """Put a row in hand, and count the features that it has."""
    for at in range(0, state.width, VECTOR):
        prefetch(rows, (row + READ_AHEAD, at))
        store(state.means, (state.hand, at), load(state.ahead, (lane, at)))
    return state.ahead_present[lane]


@inlined
def prepare_answers(state: State, lane: int) -> None:
    """Bring `answers` up to date for the rows from this one on, if that is worth its cost."""
    if state.has_answers:
        if state.moved_count:
            _follow_moves(state)
    elif state.searches > 1 and state.ahead_rows - lane >= FEWEST_ROWS and state.slots > SHORT_RUN:
        _search_ahead(state, lane)


@inlined
def nearest_ahead(state: State, lane: int) -> tuple[int, float]:
    """As `nearest_sphere`, for the row in this lane, or for an event that is in `NONE`."""
    answers = state.answers
    if lane != NONE and state.has_answers and answers[NEAREST, lane] < answers[OTHERS, lane]:
        return np.int32(answers[PLACES, lane]), as_double(answers[NEAREST, lane])  # type: ignore[return-value]
    return nearest_sphere(state)


@step
def _search_ahead(state: State, first: int) -> None:
    for lane in range(first, state.ahead_rows):
        aim(state, state.ahead[lane])
        for feature in range(state.features):
            state.ahead_points[feature, lane] = state.point[feature]
    far = zeros(READ_AHEAD) + np.inf
    answers = zeros(READ_AHEAD) + NONE, far, far
    for sphere in range(0, state.slots, 4):
        sums = _measure(state, sphere, sphere + 1, sphere + 2, sphere + 3)
        answers = _keep_nearer(answers, sums[0], sphere)
        answers = _keep_nearer(answers, sums[1], sphere + 1)
        answers = _keep_nearer(answers, sums[2], sphere + 2)
        answers = _keep_nearer(answers, sums[3], sphere + 3)
    _store(state, answers)
    state.has_answers, state.moved_count = 1, 0


@step
def _follow_moves(state: State) -> None:
    """Measure again the centres that have moved. One that is measured twice does no harm."""
    count, moved, table = state.moved_count, state.moved, state.answers
    state.moved_count = 0
    if count > MOST_MOVED:
        state.has_answers = 0
        return
    answers = (
        load_run(table, (PLACES, 0), READ_AHEAD),
        load_run(table, (NEAREST, 0), READ_AHEAD),
        load_run(table, (OTHERS, 0), READ_AHEAD),
    )
    for at in range(0, count, 2):
        first, second = moved[at], moved[min(at + 1, count - 1)]
        sums = _measure(state, first, second, first, second)
        answers = _keep_moved(_keep_moved(answers, sums[0], first), sums[1], second)
    _store(state, answers)


@inlined
def _measure(
    state: State, first: int, second: int, third: int, fourth: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """The distances from all the rows to four centres. A row that lacks a feature gets NaN."""
    sum0 = sum1 = sum2 = sum3 = zeros(READ_AHEAD)
    centers = state.centers
    for feature in range(state.features):
        values = load_run(state.ahead_points, (feature, 0), READ_AHEAD)
        sum0 = add_square(sum0, values - centers[feature, first])
        sum1 = add_square(sum1, values - centers[feature, second])
        sum2 = add_square(sum2, values - centers[feature, third])
        sum3 = add_square(sum3, values - centers[feature, fourth])
    return sum0, sum1, sum2, sum3


@inlined
def _keep_nearer(answers: Answers, distances: Vector, sphere: int) -> Answers:
    places, nearest, others = answers
    further = where(nearest > distances, nearest, distances)
    return (
        where(distances < nearest, sphere, places),
        where(distances < nearest, distances, nearest),
        where(further < others, further, others),
    )


@inlined
def _keep_moved(answers: Answers, distances: Vector, sphere: int) -> Answers:
    places, nearest, others = answers
    return _keep_nearer(
        (places, where(places == sphere, np.inf, nearest), others), distances, sphere
    )


@inlined
def _store(state: State, answers: Answers) -> None:
    store(state.answers, (PLACES, 0), answers[0])
    store(state.answers, (NEAREST, 0), answers[1])
    store(state.answers, (OTHERS, 0), answers[2])
