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
    transpose,
    where,
    zeros,
)
from flink_isca.model.kernels.compression import compress_ahead
from flink_isca.model.kernels.intake import read_row
from flink_isca.model.kernels.search import as_double, center_at, coordinates, nearest_sphere
from flink_isca.model.kernels.state import MOST_MOVED, NONE, READ_AHEAD, RUN, State

# The rows of `answers`: the nearest sphere, its distance, and a bound below that of any other.
PLACES, NEAREST, OTHERS = range(3)
# With fewer rows left, it is cheaper to search for each.
FEWEST_ROWS = 8

# Those three rows, while they are in registers.
Answers = tuple[Vector, Vector, Vector]


@step
def read_ahead(state: State, rows: Array, first: int) -> None:
    """Fill `ahead` and `ahead_points` with the rows from `first` on, as they are to be learned."""
    state.ahead_rows, state.has_answers = min(READ_AHEAD, len(rows) - first), 0
    for lane in range(state.ahead_rows):
        state.ahead_present[lane] = read_row(rows[first + lane], state.ahead[lane], state.cosine)
    if state.compressed_features:
        compress_ahead(state)
    # Both branches do the same, and LLVM compiles the first without its inner loop.
    if state.width == VECTOR:
        return _plot_ahead(state)
    return _plot_ahead(state)


@inlined
def _plot_ahead(state: State) -> None:
    for lane in range(state.ahead_rows):
        for at in range(0, state.width, VECTOR):
            point = coordinates(state, load(state.ahead, (lane, at)), at)
            store(state.ahead_points, (lane, at), point)


@inlined
def fetch_later_row(state: State, rows: Array, row: int) -> None:
    """While a row is learned, the one that will take its lane can come from memory."""
    for at in range(0, state.width, VECTOR):
        prefetch(rows, (row + READ_AHEAD, at))


@inlined
def take_ahead(state: State, lane: int) -> int:
    """Put a row in hand, and count the features that it has."""
    for at in range(0, state.width, VECTOR):
        store(state.means, (state.hand, at), load(state.ahead, (lane, at)))
    return state.ahead_present[lane]


@inlined
def prepare_answers(state: State, lane: int) -> None:
    """Bring `answers` up to date for the rows from this one on, if that is worth its cost."""
    if state.has_answers:
        if state.moved_count:
            _follow_moves(state)
        return
    # A small model that is still filling its budget gains a centre with each event.
    is_steady = state.slots > RUN or state.published == state.budget
    if is_steady and state.searches > 1 and state.ahead_rows - lane >= FEWEST_ROWS:
        _search_ahead(state)


@inlined
def nearest_ahead(state: State, lane: int) -> tuple[int, float]:
    """As `nearest_sphere`, for the row in this lane, or for an event that is in `NONE`."""
    if lane != NONE and is_sure(state, lane):
        return answer(state, lane)
    return nearest_sphere(state)


@inlined
def is_sure(state: State, lane: int) -> bool:
    """Whether a row's answer is that of a search. It never is for one that lacks a feature."""
    return state.has_answers > 0 and state.answers[NEAREST, lane] < state.answers[OTHERS, lane]


@inlined
def answer(state: State, lane: int) -> tuple[int, float]:
    return int(state.answers[PLACES, lane]), as_double(state.answers[NEAREST, lane])


@step
def _search_ahead(state: State) -> None:
    """Centres go by in fours. Each row keeps its nearest four, and picks from them at the end."""
    for at in range(0, state.width, VECTOR):
        for lane in range(0, READ_AHEAD, VECTOR):
            transpose(state.ahead_points, lane, at, state.ahead_by_feature)
    far = zeros(READ_AHEAD) + np.inf
    fours, kept = (zeros(READ_AHEAD), far, far), (far, far, far, far)
    for sphere in range(0, state.slots, 4):
        sums = _measure(state, sphere, sphere + 1, sphere + 2, sphere + 3)
        nearest = _lesser(sums[3], _lesser(sums[2], _lesser(sums[1], _lesser(sums[0], far))))
        is_nearer = nearest < fours[NEAREST]
        kept = (
            where(is_nearer, sums[0], kept[0]),
            where(is_nearer, sums[1], kept[1]),
            where(is_nearer, sums[2], kept[2]),
            where(is_nearer, sums[3], kept[3]),
        )
        fours = _keep_nearer(fours, nearest, sphere)
    answers = zeros(READ_AHEAD) + NONE, far, fours[OTHERS]
    for place, distances in enumerate(kept):
        answers = _keep_nearer(answers, distances, fours[PLACES] + place)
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
    for feature in range(state.features):
        values = load_run(state.ahead_by_feature, (feature, 0), READ_AHEAD)
        sum0 = add_square(sum0, values - state.centers[center_at(first, feature)])
        sum1 = add_square(sum1, values - state.centers[center_at(second, feature)])
        sum2 = add_square(sum2, values - state.centers[center_at(third, feature)])
        sum3 = add_square(sum3, values - state.centers[center_at(fourth, feature)])
    return sum0, sum1, sum2, sum3


@inlined
def _lesser(distances: Vector, others: Vector) -> Vector:
    """Where `distances` has NaN, the others count."""
    return where(distances < others, distances, others)


@inlined
def _keep_nearer(answers: Answers, distances: Vector, sphere: Vector) -> Answers:
    places, nearest, others = answers
    further = where(nearest > distances, nearest, distances)
    places = where(distances < nearest, sphere, places)
    return places, _lesser(distances, nearest), _lesser(further, others)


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
