"""Sums over a stretch of events. They add up, over time and over keys, and then give figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from flink_isca.replay.result import Estimate

Z = 1.96
_NO_ERROR = 1e-6
_NEGLIGIBLE = 0.01  # of the live side's usual error


@dataclass(frozen=True)
class Scores:
    """Each array has an entry for each side."""

    events: int
    values: int  # those that were not missing
    squares: np.ndarray  # of the distances, and for each feature until they are `scaled`
    covered: np.ndarray
    pairs: int  # of events that were scored together
    together: np.ndarray  # pairs in one cluster
    agreed: np.ndarray  # pairs in one cluster on the live side too

    @classmethod
    def of(cls, values: int, squares: np.ndarray, covered: np.ndarray, places: np.ndarray) -> Self:
        """`places` are each event's cluster on each side, counting from -1."""
        count, labels = places.shape[1], places + 1
        together = np.array([_pairs(np.bincount(own)) for own in labels])
        joint = labels[0] * (labels.max() + 1) + labels[1:]
        agreed = [together[0], *(_pairs(np.unique(own, return_counts=True)[1]) for own in joint)]
        pairs = count * (count - 1) // 2
        return cls(count, values, squares, covered, pairs, together, np.array(agreed))

    def __add__(self, other: Self) -> Self:
        return type(self)(*(own + vars(other)[name] for name, own in vars(self).items()))

    def scaled(self, units: np.ndarray) -> Self:
        return type(self)(**vars(self) | {"squares": (self.squares / units / units).sum(axis=1)})

    def error(self, side: int) -> float:
        return float(np.sqrt(self.squares[side] / max(self.values, 1)))

    def coverage(self, side: int) -> float:
        return float(self.covered[side] / self.events)

    def agreement(self, side: int) -> float | None:
        """The adjusted Rand index with the live side: 1 is the same grouping, and 0 is chance."""
        if not side:
            return None
        live, own = float(self.together[0]), float(self.together[side])
        chance = live * own / max(self.pairs, 1)
        room = (live + own) / 2 - chance
        return float(self.agreed[side] - chance) / room if room else 1.0


def total(periods: Sequence[Scores]) -> Scores | None:
    return sum(periods[1:], periods[0]) if periods else None


def typical_error(periods: Sequence[Scores], side: int) -> float:
    """A geometric mean, or the one period in which a far group first came would decide it."""
    return float(np.exp(_weights(periods) @ _log_errors(periods, side)))


def error_change(periods: Sequence[Scores], side: int) -> Estimate:
    """The ratio of the typical errors, less 1, with periods as the units of evidence."""
    logs, weights = _log_errors(periods, side) - _log_errors(periods, 0), _weights(periods)
    mean, freedom = weights @ logs, max(1 / (weights @ weights) - 1, 0.5)
    student = Z + 2.4 / freedom + 3 / freedom**2  # within 3% of Student's t from 3 degrees on
    margin = student * np.sqrt(weights @ (logs - mean) ** 2 / freedom)
    return Estimate(*np.expm1([mean, mean - margin, mean + margin]).tolist())


def _log_errors(periods: Sequence[Scores], side: int) -> np.ndarray:
    """With a floor, since in a run of repeated events any ratio can arise and none matters."""
    floor = _NEGLIGIBLE * float(np.quantile([period.error(0) for period in periods], 0.75))
    return np.log(np.clip([period.error(side) for period in periods], max(floor, _NO_ERROR), None))


def _weights(periods: Sequence[Scores]) -> np.ndarray:
    events = np.array([period.events for period in periods])
    return events / events.sum()


def _pairs(sizes: np.ndarray) -> int:
    return int(sizes @ (sizes - 1)) // 2
