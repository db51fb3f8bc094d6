"""Judge a window: begin, extend and end each share's excursion from what is usual.

An excursion is news when it is both large and too long for chance.
"""

from typing import Any

import numpy as np

from flink_isca.compiled.compiler import jit
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined, step
from flink_isca.insight import usual_shares
from flink_isca.insight.rhythm import CLOCK, DAY, HOUR, HOURS, LEAST_WINDOW, SLOT, WAITING
from flink_isca.insight.traffic import SIGNIFICANT, log_likelihood_ratio
from flink_isca.insight.usual_shares import ACCEPTED, COLUMN, HEAD, RECOVERED, UNUSUAL, angle

FALL, SURGE = -1, 1

# Parts of the usual share. A share that has just halved measures above 0.5 half of the time.
_HALVED, _QUIET = 0.6, 0.1
_SURGED_ODDS, _SURGED_SHARE = 2.5, 1.5  # times the usual
_UNUSUAL_ODDS, _LEAST_UNUSUAL = 10.0, 3e-4
_OPENS = 0.55  # An excursion begins, and ends, at this part of the way to an alert.
_LEAST_CHANGE, _LEAST_FURTHER_CHANGE = 0.01, 0.1  # of all events
_LEAST_UNUSUAL_EVENTS = _LULL_EVENTS = 8
_ENOUGH_EVENTS, _ENOUGH_TO_END = 400.0, 60.0  # of the column's own, by which it is judged
_NEARLY_ALL, _MINOR = 0.9, 1 / 3
_LEAST_RUN, _BUSY_WINDOW, _RUN_HALF_LIFE = 900.0, 100.0, 50_000.0  # events
_SLOW_BONUS = 3.0  # in evidence. A key that is judged hourly gives chance fewer tries.
LEAST_WINDOWS = 6
_LASTING, _LASTING_EVENTS = 3 * DAY, 20_000  # A weekend must not count as a lasting change.


@jit
def judge(
    head_bytes: bytearray,
    column_bytes: bytearray,
    slot_bytes: bytearray,
    cell_bytes: bytearray,
    clock_bytes: bytearray,
    hour_has_turned: bool,
    is_troubled: bool,
    reach: int,
    sensitivity: float,
) -> tuple[int, bool]:
    """Returns the column that is news, or -1, and whether some column's trouble has ended."""
    head, clock = np.frombuffer(head_bytes, HEAD)[0], np.frombuffer(clock_bytes, CLOCK)[0]
    columns, slots = np.frombuffer(column_bytes, COLUMN), np.frombuffer(slot_bytes, SLOT)
    shape = HOURS + WAITING if len(slots) else 0, len(columns), 3
    cells = np.frombuffer(cell_bytes, np.float32).reshape(shape)
    events, seconds = float(head.events - head.judged_events), clock.age - head.window_age
    if events < LEAST_WINDOW:
        return -1, False
    seconds = max(seconds, 1e-3) if clock.age else 0.0
    head.windows += 1
    head.last_hour = clock.last_hour if hour_has_turned else clock.hour
    usual_shares.expect(head, columns, slots, cells, reach)
    has_ended = _advance(head, columns, cells, clock, events, seconds, sensitivity)
    found = _takeover(head, columns, events, sensitivity)
    if head.windows >= LEAST_WINDOWS and found < 0:
        found = _news(head, columns, seconds, sensitivity)
    if found >= 0:
        _raise(columns, found)
    for column in columns:
        is_troubled |= column.is_raised != 0
    usual_shares.learn(head, columns, slots, cells, seconds, is_troubled)
    for column in columns:
        _clear(column)
    head.top_score = head.top_score if columns[0].side else 0.0
    head.judged_events, head.first_hour = head.events, clock.hour
    head.window_began, head.window_age = clock.now, clock.age
    return found, has_ended


@inlined
def _clear(column: Any) -> None:
    """What the next window does not need would only take room in the stored state."""
    column.count = column.middle = column.exact = column.low = column.high = column.support = 0.0
    if not column.side:
        column.events = column.observed = column.expected = column.typical = column.unusual = 0.0
        column.all_events = column.all_typical = column.old_dispersion = column.old_wander = 0.0
        column.began = column.began_age = 0.0


@step
def _advance(
    head: Any,
    columns: Array,
    cells: Array,
    clock: Any,
    events: float,
    seconds: float,
    sensitivity: float,
) -> bool:
    counted = lows = middle = highs = exact = wander = 0.0
    is_calm, has_ended = _is_calm(columns), False
    for column in columns:
        if column.is_peer:
            counted, middle, exact = (
                counted + column.count,
                middle + column.middle,
                exact + column.exact,
            )
            lows, highs = lows + column.low, highs + column.high
            wander += column.middle * max(column.wander, 0.0)
    head.wander = wander / middle if middle else head.wander
    for index in range(len(columns)):
        column = columns[index]
        among, whole = (counted, middle + 1e-30) if column.is_peer else (events, 1.0)
        least = _LEAST_UNUSUAL if column.id == UNUSUAL else 0.5 / (column.support + 1.0)
        low, high = column.low / whole, max(column.high, least) / whole
        if column.is_peer and not is_calm:  # Without the others, any peer may be at its own bound.
            low = min(low, column.low / (column.low + highs - column.high + 1e-30))
            high = max(high, column.high / (column.high + lows - column.low + 1e-30))
        if among >= LEAST_WINDOW / 2:
            usual = min(low, 1.0), min(column.middle / whole, 1.0), min(high, 1.0)
            is_alone = is_calm or column.is_peer or column.is_raised or column.id == UNUSUAL
            if column.is_judged and is_alone:
                has_ended |= _extend(head, column, among, usual, events, columns[0], sensitivity)
            if column.basis and not column.is_raised:
                share, now = (
                    column.count / among,
                    column.exact / (exact + 1e-30 if column.is_peer else 1.0),
                )
                residual, slack = angle(share) - angle(now), 2.5 / np.sqrt(among)
                is_within = angle(low) - slack <= angle(share) <= angle(high) + slack
                usual_shares.note_noise(head, column, residual, is_within, among, seconds)
        if column.is_raised and column.events and _has_lasted(head, column, clock):
            usual_shares.accept(head, columns, cells, index)
            for other in columns:
                other.side = other.side * other.is_raised
            column.is_raised, column.side, column.ending, has_ended = 0, 0, ACCEPTED, True
    return has_ended


@inlined
def _is_calm(columns: Array) -> bool:
    is_calm = True
    for column in columns:
        is_calm &= column.id < 0 or not column.is_raised
    return is_calm


@inlined
def _has_lasted(head: Any, column: Any, clock: Any) -> bool:
    """A key that knows no hours yet accepts what has lasted as long as all before it."""
    if not clock.age:
        return head.events - column.began_events >= _LASTING_EVENTS
    enough = _LASTING if head.has_week else min(max(column.began_age, HOUR), _LASTING)
    return clock.age - column.began_age >= enough


@step
def _way(column: Any, side: int, share: float, usual: float, sensitivity: float) -> float:
    """How far a share has gone from the usual one, where 1 is far enough for an alert."""
    if side == FALL:
        limit = _HALVED if column.id >= 0 else _QUIET
        return (1.0 - share / usual) / (1.0 - limit ** (1 / sensitivity)) if usual > 0.0 else 0.0
    odds = share * (1.0 - usual) / (usual * (1.0 - share) + 1e-30)
    by_odds = np.log(odds) / np.log(_SURGED_ODDS if column.id >= 0 else _UNUSUAL_ODDS)
    return sensitivity * min(by_odds, np.log(share / usual) / np.log(_SURGED_SHARE))


@step
def _extend(
    head: Any,
    column: Any,
    among: float,
    band: tuple[float, float, float],
    events: float,
    unusual: Any,
    sensitivity: float,
) -> bool:
    """The column had its `count` of `among` events, of which its share is usually within `band`.

    Returns whether that has ended its trouble.
    """
    share, (low, middle, high) = column.count / among, band
    if not column.side:
        if column.id != UNUSUAL and _way(column, FALL, share, low, sensitivity) >= _OPENS:
            column.side = FALL
        elif column.id >= UNUSUAL and _way(column, SURGE, share, high, sensitivity) >= _OPENS:
            column.side = SURGE
        else:
            return False
        _begin(head, column)
        column.old_dispersion = max(column.dispersion, 1.0)
        column.old_wander = max(column.wander, head.wander / 2, 0.0)
    usual = low if column.side == FALL else high
    if column.events and not column.is_raised:
        # One that chance began must not water down the real change that follows.
        both = column.events + among
        apart = angle((column.observed + column.count) / both)
        apart -= angle((column.expected + usual * among) / both)
        own = column.side * (angle(share) - angle(usual))
        if own > 0.0 and among * own**2 > both * apart**2:
            _begin(head, column)
    # Older windows give way, so that the sums are of about enough events.
    enough = (_ENOUGH_TO_END if column.is_raised else _ENOUGH_EVENTS) * column.old_dispersion
    held = max(column.expected, column.observed)
    coming = among * (usual if column.side == FALL else held / (column.events + 1e-30))
    kept = min(max(enough - coming, 0.0) / (held + 1e-30), 1.0) if column.events else 0.0
    if column.side == SURGE and column.is_raised:
        # A rare kind's surge would take very long to leave the sums, so a clear lull ends it.
        rate = column.observed / column.events
        column.lull = column.lull + among if share < rate / 8 else 0.0
        kept = 0.0 if column.lull * rate >= _LULL_EVENTS else kept
    column.windows = min(column.windows + 1, 1000)
    column.events = kept * column.events + among
    column.observed = kept * column.observed + column.count
    column.expected = kept * column.expected + usual * among
    column.typical = kept * column.typical + middle * among
    column.unusual = kept * column.unusual + unusual.count
    column.all_events = kept * column.all_events + events
    column.all_typical = kept * column.all_typical + column.middle * events
    share, usual = column.observed / column.events, column.expected / column.events
    if _way(column, column.side, share, usual, sensitivity) >= _OPENS:
        return False
    has_ended = column.is_raised != 0
    if has_ended:
        has_stayed = _way(column, column.side, share, column.bar, sensitivity) >= 0.8
        has_stayed &= head.window_age - column.began_age >= DAY / 1.2  # The week has learned of it.
        column.ending = ACCEPTED if has_stayed else RECOVERED
    column.is_raised, column.side = 0, 0
    return has_ended


@inlined
def _begin(head: Any, column: Any) -> None:
    column.windows, column.events, column.began_events = 0, 0.0, head.judged_events
    column.began, column.began_age, column.lull = head.window_began, head.window_age, 0.0


@step
def _evidence(head: Any, column: Any) -> float:
    """The log of the odds against chance, with runs of events and a wandering share allowed for."""
    share, usual = column.observed / column.events, column.expected / column.events
    support = column.support + head.has_week * column.events  # Each hour has a past of its own.
    own, rest = usual * support + 0.5, (1.0 - usual) * support + 0.5
    others = max(column.events - column.observed, 0.0)
    ratio = log_likelihood_ratio(column.observed, column.expected, own)
    ratio += log_likelihood_ratio(others, max(column.events - column.expected, 0.0) + 1e-3, rest)
    apart = (angle(share) - angle(usual)) ** 2
    return 1.0 / (
        column.old_dispersion / max(ratio, 1e-9) + 2.0 * column.old_wander / (apart + 1e-9)
    )


@step
def _is_large(column: Any, least: float, sensitivity: float) -> bool:
    """Both among its peers and among all events. A persona must change by `least` of those."""
    usual = column.typical if column.side == FALL else column.expected
    among_peers = column.observed / column.events, usual / column.events
    share, overall = column.observed / column.all_events, column.all_typical / column.all_events
    if _way(column, column.side, among_peers[0], among_peers[1], sensitivity) < 1.0:
        return False
    if column.id < 0:
        return column.side == FALL or sensitivity * column.observed >= _LEAST_UNUSUAL_EVENTS
    is_plain = _way(column, column.side, share, overall + 1e-9, sensitivity) >= _OPENS
    return is_plain and sensitivity * abs(share - overall) >= least


@step
def _news(head: Any, columns: Array, seconds: float, sensitivity: float) -> int:
    """Of several shares that have changed, the one that best explains the others."""
    found, best, is_news, head.is_shifting = -1, 0.0, False, False
    least = _LEAST_CHANGE
    for column in columns:
        if (
            column.is_raised and column.id >= 0 and column.events
        ):  # What it lost has to go somewhere.
            lost = (column.all_typical - column.observed) / column.all_events
            least = max(least, _LEAST_FURTHER_CHANGE, 0.9 * lost if lost > 0.5 else 0.0)
    for index in range(len(columns)):
        column = columns[index]
        if not column.side or column.is_raised:
            continue
        evidence = sensitivity * _evidence(head, column) + _SLOW_BONUS * min(seconds / HOUR, 1.0)
        head.is_shifting |= column.id >= 0 and evidence >= SIGNIFICANT / 2.5
        if evidence < SIGNIFICANT / 2 or not _is_large(column, least, sensitivity):
            continue
        is_news |= evidence >= SIGNIFICANT
        share, usual = column.observed / column.events, column.expected / column.events
        strength = (angle(share) - angle(usual)) ** 2
        if column.id < 0 and evidence >= SIGNIFICANT:
            strength += 20.0  # more than any angle gives
        elif column.side == SURGE:  # A large persona rises whenever another falls.
            strength *= 1.3 if usual < 0.25 else 0.6
        if strength > best:
            found, best = index, strength
    return found if is_news and not _should_wait(columns, found) else -1


@step
def _takeover(head: Any, columns: Array, events: float, sensitivity: float) -> int:
    """A minor persona that has had nearly all events, for longer than any has without an alert.

    This finds a flood on a key whose shares wander too much for any evidence.
    """
    found, enough = -1, max(_LEAST_RUN, 1.5 * head.longest_run) / sensitivity
    head.longest_run *= 0.5 ** (events / _RUN_HALF_LIFE)
    for index in range(len(columns)):
        column = columns[index]
        if column.id < 0 or column.is_raised:
            column.run = 0.0
        elif column.count < _NEARLY_ALL * events or (column.high > _MINOR and not column.run):
            head.longest_run, column.run = max(head.longest_run, min(column.run, enough)), 0.0
        elif events >= _BUSY_WINDOW or column.run:
            if not column.run:
                column.run_usual, column.run_count = column.middle, 0.0
                column.run_began, column.run_age = head.window_began, head.window_age
            column.run, column.run_count = column.run + events, column.run_count + column.count
            is_known = head.windows >= LEAST_WINDOWS and (column.support or not head.has_week)
            if column.run >= enough and column.high <= 2 * _MINOR and is_known:
                found = index
    if found >= 0:
        column = columns[found]
        column.side, column.observed, column.unusual = SURGE, column.run_count, 0.0
        column.events = column.all_events = column.run
        column.expected = column.typical = column.all_typical = column.run * column.run_usual
        column.began, column.began_age = column.run_began, column.run_age
        column.began_events, column.old_dispersion = head.events - column.run, 1.0
    return found


@step
def _raise(columns: Array, found: int) -> None:
    """The other excursions start again, without this one's part in them."""
    column = columns[found]
    column.is_raised, column.bar = 1, column.expected / column.events
    # A share that is often in trouble is one that wanders.
    column.wander += (angle(column.observed / column.events) - angle(column.bar)) ** 2 / 30
    for other in columns:
        if other.id == column.persona and column.id < UNUSUAL and other.side == FALL:
            other.is_raised, other.bar = 1, other.expected / other.events
        other.side = other.side * other.is_raised


@inlined
def _should_wait(columns: Array, found: int) -> bool:
    """The next window may show a better cause: a new group, or a persona's anchor gone quiet."""
    column = columns[found]
    if column.id == UNUSUAL:
        return column.windows < 2 and column.observed < column.events / 2
    has_anchor = False
    for other in columns:
        has_anchor |= other.id < UNUSUAL and other.persona == column.id
    return has_anchor and column.windows < 3
