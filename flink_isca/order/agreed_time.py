"""The event time on which all keys agree, and the pauses that the whole input has made.

A key votes when its own time enters a new step, so a busy key weighs no more than any other. One
vote moves the clock a little. A jump, or a way back, takes many.
"""

from typing import Any

import numpy as np

from flink_isca.compiled.compiler import kernel
from flink_isca.compiled.steps import inlined, step

STEP = 10.0  # seconds, to which the clock is exact
STOOD, ADVANCED, JUMPS, TURNS_BACK = range(4)

_MINUTE, _HOUR, _WEEK = 60.0, 3600.0, 7 * 86400.0
_USUAL_ADVANCES = 3.0  # One vote moves the clock this far, or a minute.
_LEAST_LEAD, _MOST_LEAD = 3.0, 256.0  # of the votes for a jump, or for the way back
_LONE_VOTES = 64  # in a row, after which a key needs no second one to make the clock jump
_REPEATED_VOTE = 1 / 16  # A device that sends its backlog should not turn the clock back.
_PAUSES = 32

CLOCK = np.dtype(
    [
        ("now", "f8"),
        ("began", "f8"),
        ("advance", "f8"),  # the usual one
        ("last_advance", "f8"),
        ("votes", "f8"),
        ("recent_votes", "f8"),  # of about the last minute
        ("voter", "i8"),  # the last one
        ("lone_votes", "i8"),
        # The votes for a jump: their lead, their number, and their earliest unbroken run of times.
        ("ahead", "f8"),
        ("ahead_votes", "i8"),
        ("least", "f8"),
        ("reach", "f8"),
        ("behind", "f8"),  # the lead of the votes for the way back
        ("landed", "f8"),  # after the last jump of over a week
        ("covered", "f8"),  # The clock has run up to here before, as in a file sorted by key.
        # The pauses that no later one has matched, oldest first.
        ("pauses", "i8"),
        ("pause_lengths", "f8", _PAUSES),
        ("pause_ends", "f8", _PAUSES),
    ]
)


@inlined
def step_of(time: float) -> Any:
    return np.floor(time / STEP) * STEP


@kernel
def sort_ties(order: np.ndarray, stamps: np.ndarray, times: np.ndarray, room: np.ndarray) -> None:
    """Put the events of each record time in order of their own times, and not of partition.

    `stamps` are record times, and `room` has three rows as long as `order`.
    """
    start = 0
    while start < len(order):
        end = start
        while end < len(order) and stamps[order[end]] == stamps[order[start]]:
            room[0, end] = np.floor(times[order[end]] / STEP)
            end += 1
        while _end_of_run(room[0], start, end) < end:
            _merge_runs(order, room, start, end)
        start = end


@inlined
def _merge_runs(order: np.ndarray, room: np.ndarray, first: int, last: int) -> None:
    """Merge each rising run with the next. There are about as many as partitions."""
    steps, start = room[0], first
    while start < last:
        middle = _end_of_run(steps, start, last)
        left, right, end = start, middle, _end_of_run(steps, middle, last)
        for at in range(start, end):
            is_left = right == end or (left < middle and steps[left] <= steps[right])
            source = left if is_left else right
            room[1, at], room[2, at] = steps[source], order[source]
            left, right = left + is_left, right + 1 - is_left
        start = end
    for at in range(first, last):
        steps[at], order[at] = room[1, at], room[2, at]


@inlined
def _end_of_run(steps: np.ndarray, start: int, last: int) -> int:
    end = min(start + 1, last)
    while end < last and steps[end] >= steps[end - 1]:
        end += 1
    return end


@step
def vote(clock: Any, time: float, voter: int, mean_gap: float) -> int:
    """`mean_gap` is the voter's, if known. On JUMPS call `jump`, and on TURNS_BACK `turn_back`."""
    if not clock.votes:
        clock.now = clock.began = clock.landed = clock.covered = time
    clock.votes += 1
    clock.lone_votes = clock.lone_votes + 1 if voter == clock.voter else 1
    clock.voter = voter
    tolerance = max(_MINUTE, _USUAL_ADVANCES * clock.advance)
    if time > clock.now + tolerance:
        stride = _USUAL_ADVANCES * mean_gap
        return JUMPS if _confirms_jump(clock, time, tolerance, stride) else STOOD
    clock.ahead = max(clock.ahead - 1, 0.0)
    clock.recent_votes += 1
    if time < clock.now - max(_HOUR, tolerance):
        clock.behind += 1.0 if clock.lone_votes == 1 else _REPEATED_VOTE
        outvoted = clock.behind >= min(_MOST_LEAD, _LEAST_LEAD + clock.votes / 2)
        return TURNS_BACK if outvoted else STOOD
    clock.behind = max(clock.behind - 1, 0.0)
    if time <= clock.now:
        return STOOD
    clock.ahead = 0.0
    return ADVANCED


@step
def _confirms_jump(clock: Any, time: float, tolerance: float, stride: float) -> bool:
    if not clock.ahead:
        clock.ahead_votes, clock.least, clock.reach = 0, time, time
    clock.ahead += 1
    clock.ahead_votes += 1
    if time < clock.least - tolerance:
        clock.reach = time
    clock.least = min(clock.least, time)
    if time <= clock.reach + max(tolerance, stride):
        clock.reach = max(clock.reach, time)
    # The busy keys have gone, and slow ones go on at their own pace.
    if clock.ahead == clock.ahead_votes >= _LEAST_LEAD and clock.least - clock.now <= stride:
        return True
    if clock.lone_votes >= clock.ahead_votes and clock.lone_votes < min(_LONE_VOTES, clock.votes):
        return False
    lead = min(max(clock.recent_votes, _LEAST_LEAD), _MOST_LEAD)
    return bool(clock.ahead >= lead + np.log2((clock.least - clock.now) / tolerance))


@step
def advance(clock: Any, time: float) -> None:
    seconds, tolerance = time - clock.now, max(_MINUTE, _USUAL_ADVANCES * clock.advance)
    clock.advance += (min(seconds, 2 * tolerance) - clock.advance) / 8
    clock.recent_votes *= _MINUTE / (_MINUTE + seconds)
    # One long step after another is the pace of slow keys, and no pause.
    if seconds > max(_MINUTE, 2 * clock.last_advance):
        count = clock.pauses
        while count and (count == _PAUSES or clock.pause_lengths[count - 1] <= seconds):
            count -= 1
        clock.pause_lengths[count], clock.pause_ends[count] = seconds, time
        clock.pauses = count + 1
    clock.now, clock.last_advance = time, seconds


@step
def jump(clock: Any) -> None:
    """The pause lasts until the jump is confirmed, since only then do keys count as heard."""
    if clock.least - clock.now > _WEEK:
        clock.landed = clock.least
    advance(clock, clock.reach)
    clock.ahead = 0.0


@step
def turn_back(clock: Any, time: float) -> None:
    if 2 * (clock.now - clock.landed) >= clock.now - time:  # It was no mere burst of wrong times.
        clock.covered = max(clock.covered, clock.now)
    else:
        clock.covered = min(clock.covered, time)
    clock.now, clock.ahead, clock.behind = time, 0.0, 0.0
    clock.began, clock.landed = min(clock.began, time), min(clock.landed, time)
    while clock.pauses and clock.pause_ends[clock.pauses - 1] > time:
        clock.pauses -= 1


@inlined
def resumed_at(clock: Any, since: float, length: float) -> Any:
    """The end of the input's last pause that was longer than this, or `since` if that is later."""
    for pause in range(clock.pauses - 1, -1, -1):
        if clock.pause_ends[pause] <= since:
            break
        if clock.pause_lengths[pause] > length:
            return clock.pause_ends[pause]
    return since
