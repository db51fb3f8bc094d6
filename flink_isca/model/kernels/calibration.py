"""Turn an event's remoteness into its score: s means that one usual event in 10 ** s is as remote.

A few quantiles of remoteness are tracked by stochastic approximation. Between and beyond them, the
score is linear in the logarithm of remoteness.

A burst of high scores starts an *episode*. Its events teach the quantiles little, and the parts
that they form keep their scores, so that a fault does not make itself normal.
"""

import numpy as np

from flink_isca.compiled.steps import inlined, step
from flink_isca.compiled.vectors import VECTOR, load, spread, store, total, where
from flink_isca.model.kernels.remoteness import forget_remoteness
from flink_isca.model.kernels.state import BOUNDS, COUNTS, EVIDENCE, LOGS, PARTS, SLOPES, State

# The score at each quantile. All events pass the first, and the second is the median.
LEVELS = (0.0, float(np.log10(2)), 1.0, 2.0, 3.0, 4.0)
MEDIAN, UNUSUAL, TOP = 1, 4, len(LEVELS) - 1
# A quantile's evidence is the events that reached the one below. It begins with the first number,
# and may always keep the second. Until it has about the third, it moves along with the one below.
PRIOR_EVENTS, KEPT_EVENTS, OWN_EVENTS = 32.0, 256.0, 128.0
# The two lowest keep no more than this, so that they follow a drift of the scale.
AMPLE_EVENTS = 4096.0
# Above 1, since what the model measured when it was young should be forgotten.
GAIN = 2.0
# The quantiles move when the events counted are this share of their evidence.
BATCH_SHARE = 1 / 32
# A *rise* is what the logarithm of remoteness gains for a point of score. It is at least the first
# number, and without evidence the second, since remoteness may be off by so much.
LEAST_RISE, LEAST_GUESSED_RISE, MOST_RISE = 0.005, 0.06, 30.0
# The median moves as if the rise were at least this, so that it soon finds a new level.
MEDIAN_RISE = 0.5
LEAST_LOG, MOST_LOG = -70.0, 85.0

# High scores are counted with this half-life in events. An episode starts and ends at these counts.
BURST_EVENTS, BURST_START, BURST_END, MOST_BURST = 128.0, 4.5, 2.0, 8.0
# It cannot start on less evidence.
TRUSTED_EVENTS = 400.0
# It is the new normal after this share of the events that the model remembers, or so many seconds.
EPISODE_SHARE, EPISODE_SECONDS = 0.5, 86_400.0
# One that passes counts as this share of the high scores. So one that often recurs becomes usual.
EPISODE_WEIGHT = 0.1


@inlined
def score_of(state: State, remoteness: float) -> float:
    table, logarithm = state.calibration, np.log(remoteness)
    # Each span adds its slope for as much of it as lies below.
    starts, ends = load(table, (LOGS, 0)), load(table, (LOGS, 1))
    rises = where(ends < logarithm, ends, logarithm) - starts
    above = total(where(rises > 0.0, rises * load(table, (SLOPES, 0)), 0.0))
    below = 1.0 + max(table[LOGS, MEDIAN] - logarithm, 0.0) * table[SLOPES, MEDIAN] * 1.25
    return LEVELS[MEDIAN] / (below * below * below) + above


@inlined
def count(state: State, remoteness: float) -> None:
    passed = where(load(state.calibration, (BOUNDS, 0)) < remoteness, spread(1.0), 0.0)
    store(state.calibration, (COUNTS, 0), load(state.calibration, (COUNTS, 0)) + passed)


@step
def note_unusual(state: State) -> None:
    """The event in hand has a high score."""
    state.burst, state.burst_at = min(_burst(state) + 1.0, MOST_BURST), state.events
    is_trusted = state.calibration[EVIDENCE, MEDIAN] >= TRUSTED_EVENTS
    if state.burst >= BURST_START and is_trusted and not state.episode_until:
        state.episode_until = state.events + 1 + int(EPISODE_SHARE * state.faded_events)
        state.episode_since = state.clock
    elif state.episode_until:  # A slow key's next review may be many hours off.
        _review_episode(state)


@inlined
def _burst(state: State) -> float:
    return state.burst * np.exp2((state.burst_at - state.events) / BURST_EVENTS)


@step
def start_calibration(state: State, median: float, rise: float) -> None:
    """Begin from the logarithm of a median, and what that gains for each point of score."""
    table = state.calibration
    for level in range(VECTOR + 1):
        table[COUNTS, level] = table[EVIDENCE, level] = 0.0
        table[LOGS, level] = table[BOUNDS, level] = np.inf
    table[LOGS, 0] = table[BOUNDS, 0] = 0.0
    for level in range(MEDIAN, TOP + 1):
        table[LOGS, level] = median + rise * (LEVELS[level] - LEVELS[MEDIAN])
        _place_quantile(state, level, 1.0)
    state.calibrated = 1


@step
def _place_quantile(state: State, level: int, doubt: float) -> None:
    """Keep a quantile's logarithm in range, and work out what follows from it."""
    table, span = state.calibration, LEVELS[level] - LEVELS[level - 1]
    if level == MEDIAN:
        table[LOGS, level] = min(max(table[LOGS, level], LEAST_LOG), MOST_LOG)
    else:
        rise = (table[LOGS, level] - table[LOGS, level - 1]) / span
        rise = min(max(rise, LEAST_RISE, doubt * LEAST_GUESSED_RISE), MOST_RISE)
        table[LOGS, level] = table[LOGS, level - 1] + rise * span
        # The last slope goes on without end.
        table[SLOPES, level - 1] = 1.0 / rise
        table[SLOPES, TOP] = 1.0 / max(rise, LEAST_GUESSED_RISE)
    table[BOUNDS, level] = np.exp(table[LOGS, level])


@step
def review_calibration(state: State) -> None:
    table = state.calibration
    if state.episode_until:
        _review_episode(state)
    elif table[EVIDENCE, MEDIAN] < TRUSTED_EVENTS and _burst(state) > MOST_BURST - 1.0:
        state.calibrated, state.burst = 0, 0.0  # The guess was too narrow.
        forget_remoteness(state)
    elif table[COUNTS, 0] > BATCH_SHARE * table[EVIDENCE, MEDIAN]:
        _move_quantiles(state)


@step
def _move_quantiles(state: State) -> None:
    """Each rises if too many events have passed it, by less as its evidence grows."""
    table, events = state.calibration, state.calibration[COUNTS, 0]
    shift, stretch = 0.0, 1.0  # What has just happened to the quantile below, and to its rise.
    for level in range(MEDIAN, TOP + 1):
        span, reached = LEVELS[level] - LEVELS[level - 1], 10.0 ** -LEVELS[level - 1]
        remembered = max(state.faded_events * reached, KEPT_EVENTS)
        if level <= MEDIAN + 1:
            remembered = min(remembered, AMPLE_EVENTS)
        evidence = min(table[EVIDENCE, level] + events * reached, remembered)
        excess = table[COUNTS, level] * 10.0**span - events * reached
        points = GAIN * excess / (np.log(10.0) * (evidence + PRIOR_EVENTS))
        before, doubt = table[LOGS, level], OWN_EVENTS / (evidence + OWN_EVENTS)
        if level == MEDIAN:
            table[LOGS, level] += points * max(1.0 / table[SLOPES, level], MEDIAN_RISE)
            _place_quantile(state, level, doubt)
        else:
            slope = table[SLOPES, level - 1]
            borrowed = doubt * (shift + (stretch - 1.0) * span / slope)
            table[LOGS, level] += borrowed + min(points, span) / slope
            _place_quantile(state, level, doubt)
            stretch = min(max(slope / table[SLOPES, level - 1], 0.5), 2.0)
        table[EVIDENCE, level], shift = evidence, table[LOGS, level] - before
    for level in range(VECTOR):
        table[COUNTS, level] = 0.0


@step
def _review_episode(state: State) -> None:
    table = state.calibration
    is_old = abs(state.clock - state.episode_since) >= EPISODE_SECONDS
    has_passed = _burst(state) < BURST_END
    if not (is_old or state.events >= state.episode_until or has_passed):
        return
    state.episode_until, state.episode_since, state.burst = 0, 0.0, 0.0
    for part in range(state.slots * PARTS):
        state.suspicion[part] = 0.0
    forget_remoteness(state)
    if not has_passed and state.events - state.burst_at < BURST_EVENTS / 2:
        state.calibrated = 0  # It still goes on, so it is part of what is usual now.
        return
    most = max(EPISODE_WEIGHT * table[EVIDENCE, MEDIAN] * 10.0 ** -LEVELS[UNUSUAL], 1.0)
    factor = most / max(table[COUNTS, UNUSUAL], most)
    for level in range(VECTOR):
        table[COUNTS, level] *= factor
    _move_quantiles(state)
