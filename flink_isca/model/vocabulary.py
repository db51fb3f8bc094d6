"""Which values of a category have a place of their own, as the key's own events decide.

The first values take the places. After that, the others are counted as Misra and Gries do, and
one that is clearly commoner than the rarest holder takes its place.
"""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array, frozen
from flink_isca.decode.words import code_of
from flink_isca.limits import MOST_VALUES

ABSENT, OTHER = -1, 0  # The places of values are from 1 to `MOST_VALUES`.

_CHALLENGERS = 64  # So any value with over 1/64 of the other events is noticed.
_HALVING_EVENTS = 4096  # All counts halve this often.
_LEAST_COUNT, _MARGIN = 16, 2  # of a challenger: outright, and times that of the rarest holder
_CODES, _COUNTS = range(2)


class Arrival(NamedTuple):
    """From this row on, the place is this value's. It is the next new one, or was another's."""

    row: int
    place: int
    value: str


class Vocabulary(msgspec.Struct, omit_defaults=True):
    values: list[str] = []  # the one at index i has the place i + 1
    counts: list[float] = []
    challengers: bytes = b""  # float64: a row of codes, and one of their counts
    events: int = 0

    def place(self, codes: Array, texts: Mapping[float, str]) -> tuple[Array, list[Arrival]]:
        """Count the next events, and give each one's place. Batches play no part."""
        holders, held = np.zeros((2, MOST_VALUES)), len(self.values)
        holders[:, :held] = list(map(code_of, self.values)), self.counts
        challengers = np.zeros((2, _CHALLENGERS))
        if self.challengers:
            challengers.flat[:] = np.frombuffer(self.challengers)
        codes, places, arrivals = frozen(codes), np.empty(len(codes), np.int64), []
        row = 0
        while (row := _count(codes, row, self.events, holders, held, challengers, places)) >= 0:
            arrivals.append(arrival := Arrival(row, int(places[row]), texts[codes[row]]))
            self.values[arrival.place - 1 : arrival.place] = [arrival.value]
            row, held = row + 1, len(self.values)
        self.events += len(codes)
        self.counts = holders[_COUNTS, :held].tolist()
        self.challengers = challengers.tobytes() if challengers.any() else b""
        return places, arrivals


@jit
def _count(
    codes: Array,
    start: int,
    events: int,
    holders: Array,
    held: int,
    challengers: Array,
    places: Array,
) -> int:
    """Fill `places` from `start` on. It stops after a row whose value gained a place, or at -1."""
    for row in range(start, len(codes)):
        if (events + row) % _HALVING_EVENTS == 0:
            _halve(holders[_COUNTS])
            _halve(challengers[_COUNTS])
        code, holder = codes[row], 0
        places[row] = ABSENT if np.isnan(code) else OTHER
        if np.isnan(code):
            continue
        while holder < held and holders[_CODES, holder] != code:
            holder += 1
        if holder < held:
            places[row] = holder + 1
            holders[_COUNTS, holder] += 1
            continue
        count = 1.0
        if held == MOST_VALUES:
            challenger = _challenge(challengers, code)
            count = challengers[_COUNTS, challenger] if challenger >= 0 else 0.0
            if count < _LEAST_COUNT:
                continue
            holder = 0
            for other in range(held):
                holder = other if holders[_COUNTS, other] < holders[_COUNTS, holder] else holder
            if count <= _MARGIN * holders[_COUNTS, holder]:
                continue
            challengers[_COUNTS, challenger] = 0.0
        holders[_CODES, holder], holders[_COUNTS, holder], places[row] = code, count, holder + 1
        return row
    return -1


@jit
def _challenge(challengers: Array, code: float) -> int:
    """Count a value that has no place. Returns its column, or -1 if there was no room."""
    free = -1
    for column in range(_CHALLENGERS):
        if challengers[_COUNTS, column] == 0:
            free = column
        elif challengers[_CODES, column] == code:
            challengers[_COUNTS, column] += 1
            return column
    if free >= 0:
        challengers[_CODES, free], challengers[_COUNTS, free] = code, 1.0
        return free
    for column in range(_CHALLENGERS):
        challengers[_COUNTS, column] -= 1
    return -1


@jit
def _halve(counts: Array) -> None:
    for at in range(len(counts)):
        counts[at] //= 2
