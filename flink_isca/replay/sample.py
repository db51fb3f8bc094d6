"""What the final clusters and personas are compared on: some of a key's events, and some keys."""

import collections
from collections.abc import Mapping
from functools import cached_property

import numpy as np

FEW_EVENTS = 1000  # a key with fewer is small
_MANY_SMALL_KEYS, _SAMPLED_KEYS = 64, 32
_MOST_EVENTS, _MOST_VALUES = 16_384, 1 << 20
_SEED = np.random.SeedSequence(0)


def sampled_keys(events: Mapping[str, int]) -> dict[str, float]:
    """The events that each of many small keys stands for. Most stand for none.

    To find out whether a change of personas is luck costs ten times as much as a small key's
    events do. So only an even sample of them is compared in full, and it votes for the rest.
    """
    small = sorted((count or 1, key) for key, count in events.items() if count < FEW_EVENTS)
    if len(small) <= _MANY_SMALL_KEYS:
        return {}
    ends = np.cumsum([count for count, _ in small])
    stands_for, step = {key: 0.0 for _, key in small}, ends[-1] / _SAMPLED_KEYS
    for place in ends.searchsorted((np.arange(_SAMPLED_KEYS) + 0.5) * step):
        stands_for[small[place][1]] += float(step)
    return stands_for


class Sample:
    """Keeps an even sample, of the rows that drew the lowest lots, and the very last rows."""

    def __init__(self) -> None:
        self._parts: list[tuple[np.ndarray, ...]] = []  # rows, their lots and their numbers
        self._last: collections.deque[np.ndarray] = collections.deque()
        self._kept, self._in_last, self._bar = 0, 0, 1.0
        self.seen = 0

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.Generator(np.random.PCG64(_SEED))

    @property
    def rows(self) -> np.ndarray:
        """Evenly from all, in their order."""
        return np.concatenate([part[0] for part in self._parts])

    def latest(self, count: int) -> np.ndarray:
        """Evenly from the last `count` rows or, if those drawn are too few, the last of them."""
        if self._bar == 1:  # it still has all
            return self.rows[-count:]
        rows, _, numbers = map(np.concatenate, zip(*self._parts, strict=True))
        drawn, last = rows[numbers >= self.seen - count], np.concatenate(self._last)[-count:]
        return last if len(last) == count or len(last) > 4 * len(drawn) else drawn

    def add(self, rows: np.ndarray) -> None:
        most = min(_MOST_EVENTS, _MOST_VALUES // rows.shape[1])
        lots = self._random.random(len(rows))
        if len(drawn := np.flatnonzero(lots < self._bar)):
            self._parts.append((rows[drawn], lots[drawn], self.seen + drawn))
        self.seen, self._kept = self.seen + len(rows), self._kept + len(drawn)
        if self._kept > most:
            whole = list(map(np.concatenate, zip(*self._parts, strict=True)))
            self._bar *= 0.75
            kept = whole[1] < self._bar
            self._parts, self._kept = [tuple(each[kept] for each in whole)], int(kept.sum())
        # Until the first thinning, the sample has every row and can lend its copy.
        self._last.append(self._parts[-1][0] if self._bar == 1 else rows.copy())
        self._in_last += len(rows)
        while self._in_last - len(self._last[0]) >= most:
            self._in_last -= len(self._last.popleft())
