"""The arithmetic of `lineage`: how groups overlap the last segments, and which id each inherits."""

import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.insight.grouping import LEAST_SHARE
from flink_isca.insight.neighbours import gaps_between

SETTLED_EVENTS = 100  # A home follows its segment until it rests on this many.
_MOST_OF, _PART_OF = 0.6, 0.25
# A segment may be a radius from its home or, if that is more, this part of all events' deviation.
_OF_DEVIATION = 0.4
_TO_RETURN = 0.55  # the part of that distance within which an absent one returns


@jit
def numbered(ids: Array) -> tuple[Array, Array]:
    """Each id's place among the distinct ones, and those in order."""
    low, high = ids[0], ids[0]
    for number in ids:
        low, high = min(low, number), max(high, number)
    places, rows = np.zeros(high - low + 1, np.int64), np.empty(len(ids), np.int64)
    distinct, count = np.empty(len(ids), np.int64), 0
    for number in ids:
        places[number - low] = 1
    for offset in range(len(places)):
        if places[offset]:
            places[offset], distinct[count] = count, low + offset
            count += 1
    for row, number in enumerate(ids):
        rows[row] = places[number - low]
    return rows, distinct[:count]


@jit
def spread(
    rows: Array, count: int, sources: Array, shares: Array, heirs: Array, former: Array
) -> tuple[Array, Array, Array]:
    """The `now`, `then` and `held` of an overlap. `rows` and `former` are of the landmarks."""
    now, then = np.zeros((count, len(shares))), np.zeros((count, len(shares)))
    held = np.empty(len(shares), np.int64)
    for cluster, landmark in enumerate(sources):
        now[rows[landmark], cluster], held[cluster] = shares[cluster], rows[landmark]
    for landmark, cluster in enumerate(heirs):
        then[rows[landmark], cluster] += former[landmark]
    return now, then, held


@jit
def column_sums(table: Array, groups: Array, count: int) -> Array:
    sums = np.zeros((len(table), count))
    for column, group in enumerate(groups):
        for row in range(len(table)):
            sums[row, group] += table[row, column]
    return sums


@jit
def heirs(
    known: Array,
    homes: Array,
    widths: Array,
    points: Array,
    scatters: Array,
    shares: Array,
    sizes: Array,
    radii: Array,
    before: Array,
    now: Array,
    then: Array,
    is_exact: bool,
) -> Array:
    """Each group's id among the `known`, or -1. The last four are its overlap with those `before`.

    `widths` has the radius around each home, or 0 while that rests on few events.
    """
    ids, is_free = np.full(len(points), -1), np.ones(len(known), np.bool_)
    gaps, (reach, chance) = gaps_between(homes, points), _reaches(points, scatters, shares, sizes)
    for old, number in enumerate(before):
        former = then[old].sum()
        for row in range(len(known)):
            for new in range(len(points) if known[row] == number else 0):
                # One that was there last time and has no heir has changed too much to return.
                is_free[row] = False
                has_most = now[old, new] >= _MOST_OF * shares[new]
                is_near = is_exact or np.sqrt(gaps[row, new]) <= reach[new] + chance[new]
                if has_most and is_near and then[old, new] >= _MOST_OF * former > 0:
                    ids[new] = number
    overall = 0.0
    for new in range(len(points)):
        overall += shares[new] * radii[new]
    while True:  # Absent ids return, the nearest first.
        least, best, taker = np.inf, -1, -1
        for row in range(len(known)):
            for new in range(len(points) if is_free[row] else 0):
                gap = np.sqrt(gaps[row, new])
                if ids[new] >= 0 or not gap <= _TO_RETURN * reach[new] + chance[new]:
                    continue
                # A small part of a segment may have its centre, and is not the same kind for that.
                # Parts that have met again are wider than they were, until their paths have faded.
                own, slack = radii[new], overall / 10
                is_unlike = widths[row] > 2 * own + slack or own > 3 * widths[row] + slack
                if widths[row] and sizes[new] >= SETTLED_EVENTS and is_unlike:
                    continue
                if gap < least or (gap == least and known[row] < known[best]):
                    least, best, taker = gap, row, new
        if best < 0:
            return ids
        ids[taker], is_free[best] = known[best], False


@jit
def passes(before: Array, ids: Array, now: Array, then: Array, shares: Array) -> Array:
    """Each old and new id between which weight has passed, where one of the two comes or goes.

    A segment that faded, or came from afar, is in no pair.
    """
    pairs, count = np.empty((now.size, 2), np.int64), 0
    for old in range(len(before)):
        former = then[old].sum()
        for new in range(len(ids)):
            is_large = min(now[old, new], then[old, new]) >= 1.5 * LEAST_SHARE
            is_part = min(now[old, new], 3 * then[old, new]) >= _PART_OF * min(former, shares[new])
            if is_large and is_part and not (before[old] in ids and ids[new] in before):
                pairs[count, 0], pairs[count, 1], count = before[old], ids[new], count + 1
    return pairs[:count]


@jit
def _reaches(points: Array, scatters: Array, shares: Array, sizes: Array) -> tuple[Array, Array]:
    """How far each group may be from the home of an id, and what chance adds to that."""
    count, apart, variance = len(points), gaps_between(points, points), 0.0
    reach, chance = np.empty(count), np.empty(count)
    for row in range(count):
        variance += shares[row] * scatters[row]
        for feature in range(points.shape[1]):
            variance += shares[row] * points[row, feature] ** 2
    for row in range(count):
        radius, nearest = np.sqrt(scatters[row]), np.inf
        for other in range(count):
            nearest = min(nearest, apart[row, other] if other != row else np.inf)
        # In many dimensions a radius reaches past other groups, so the nearest is a limit too.
        own = max(radius, _OF_DEVIATION * np.sqrt(variance))
        reach[row] = min(own, max(np.sqrt(nearest), radius / 4))
        chance[row] = 2 * radius / np.sqrt(sizes[row] + 1)
    return reach, chance
