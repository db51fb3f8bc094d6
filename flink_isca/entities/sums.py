"""The decayed sums behind a profile, and how events add to them.

Each entity has a row in one table for its activity, and in one for each field. Its sums are as of
its own last event, and every event is added by itself. So the bits do not depend on which events
are added together.
"""

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.model.vocabulary import ABSENT, OTHER

# The activity: the time of the last event, the visits, and the events' weights and their squares.
LAST, VISITS, EVENTS, SQUARED_WEIGHTS = range(4)
ACTIVITY_WIDTH = 4
# A number has these three, and an array has them for each item in turn.
WEIGHT, SUM, SQUARES = range(3)
NUMBER_WIDTH = 3
# A mix has the `WEIGHT` of all its values, and then that of each place in its vocabulary.
# A sample has the codes of its values in its first half, and their weights in the second.


@jit
def add_activity(
    table: Array, rows: Array, events: Array, rate: float, gap: float, limit: float
) -> tuple[Array, Array]:
    """Returns, for each event, the factor by which it fades its entity's sums, and its weight.

    An event has its time, its weight, the part of it that is added, and whether it came in order.
    `rate` is that of the decay, and `gap` ends a visit. In an input that is in order, no event is
    `limit` before another of its entity, unless the clock was wrong and has come back.
    """
    fades, gains = np.ones(len(rows)), np.empty(len(rows))
    for event, row in enumerate(rows):
        time, weight, part, is_ordered = events[event]
        pause = time - table[row, LAST]
        is_first = table[row, VISITS] == 0
        if is_first or (is_ordered and pause < -limit):
            table[row, LAST] = time
        elif pause >= 0:
            table[row, LAST], fades[event] = time, np.exp(-rate * pause)
        else:
            part *= np.exp(rate * pause)
        fade, gain = fades[event], weight * part
        visit = part if is_first or abs(pause) >= gap else 0.0
        table[row, VISITS] = table[row, VISITS] * fade + visit
        table[row, EVENTS] = table[row, EVENTS] * fade + gain
        table[row, SQUARED_WEIGHTS] = table[row, SQUARED_WEIGHTS] * fade * fade + gain * gain
        gains[event] = gain
    return fades, gains


@jit
def add_numbers(table: Array, rows: Array, fades: Array, gains: Array, values: Array) -> None:
    for event, row in enumerate(rows):
        fade = fades[event]
        for item in range(values.shape[1]):
            value, gain, at = values[event, item], gains[event], NUMBER_WIDTH * item
            if np.isnan(value):
                value = gain = 0.0
            table[row, at + WEIGHT] = table[row, at + WEIGHT] * fade + gain
            table[row, at + SUM] = table[row, at + SUM] * fade + gain * value
            table[row, at + SQUARES] = table[row, at + SQUARES] * fade + gain * value * value


@jit
def add_mix(table: Array, rows: Array, fades: Array, gains: Array, places: Array) -> None:
    """The other values have no sum of their own, so a place is vacated just by clearing it."""
    for event, row in enumerate(rows):
        for column in range(table.shape[1]):
            table[row, column] *= fades[event]
        if places[event] != ABSENT:
            table[row, WEIGHT] += gains[event]
            if places[event] != OTHER:
                table[row, places[event]] += gains[event]


@jit
def add_sample(
    table: Array, rows: Array, fades: Array, gains: Array, codes: Array, numbers: Array
) -> None:
    """Unbiased Space-Saving (Ting, 2018). It is exact while an entity's values fit.

    A further value adds its weight to the lightest slot, and takes that slot with its share of the
    sum as its chance. The lot is drawn from `numbers`, which count the key's events.
    """
    slots = table.shape[1] // 2
    for event, row in enumerate(rows):
        code, gain, chosen, is_held = codes[event], gains[event], 0, False
        for slot in range(slots):
            table[row, slots + slot] *= fades[event]
            if table[row, slot] == code:
                chosen, is_held = slot, True
            elif not is_held and table[row, slots + slot] < table[row, slots + chosen]:
                chosen = slot
        if not np.isnan(code):
            table[row, slots + chosen] += gain
            lot = _mixed(np.uint64(numbers[event])) / 2.0**32
            if lot * table[row, slots + chosen] <= gain:
                table[row, chosen] = code


@jit
def hashes(ids: Array) -> Array:
    """32 bits for each row of bytes, whatever its padding. They only order and spread entities."""
    found = np.empty(len(ids), np.uint32)
    for row in range(len(ids)):
        state = np.uint64(0xCBF29CE484222325)  # FNV-1a
        for column in range(ids.shape[1]):
            if ids[row, column]:
                state = (state ^ np.uint64(ids[row, column])) * np.uint64(0x100000001B3)
        found[row] = _mixed(state)
    return found


@jit
def _mixed(bits: np.uint64) -> np.uint64:
    """The top 32 bits of SplitMix64's finaliser."""
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits >> np.uint64(32)
