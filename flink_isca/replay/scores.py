"""The statistics of a replay: sums over events, which add up over time and over keys."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from flink_isca.replay.result import Estimate

_Z = 1.96
_BLOCK_EVENTS = 4096
_NO_ERROR = 1e-6
_NEGLIGIBLE = 0.01  # of the live variant's usual error


@dataclass(frozen=True)
class Scores:
    """Each array has an entry for each variant."""

    events: int
    values: int  # those that were not missing
    squares: np.ndarray  # of the distances, and for each feature until they are `scaled`
    covered: np.ndarray
    pairs: int  # of events that were scored together
    together: np.ndarray  # pairs in one cluster
    agreed: np.ndarray  # pairs in one cluster on the live variant too

    @classmethod
    def of(cls, values: int, squares: np.ndarray, covered: np.ndarray, places: np.ndarray) -> Self:
        """`places` are each event's cluster on each variant, counting from -1."""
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

    def error(self, variant: int) -> float:
        return math.sqrt(self.squares[variant] / max(self.values, 1))

    def coverage(self, variant: int) -> float:
        return float(self.covered[variant] / self.events)

    def agreement(self, variant: int) -> float | None:
        """The adjusted Rand index with the live one: 1 is the same grouping, and 0 is chance."""
        if not variant:
            return None
        live, own = float(self.together[0]), float(self.together[variant])
        chance = live * own / max(self.pairs, 1)
        room = (live + own) / 2 - chance
        return float(self.agreed[variant] - chance) / room if room else 1.0


def quantile(values: Sequence[float] | np.ndarray, share: float) -> float:
    """As NumPy's, whose checks alone cost a small key more than its events do."""
    ordered = np.sort(values)
    low, part = divmod(share * (len(ordered) - 1), 1)
    return float((1 - part) * ordered[int(low)] + part * ordered[math.ceil(low + part)])


def centered(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value less its column's mean, or 0 if it is missing, and whether it is present."""
    present = ~np.isnan(points)
    values = np.where(present, points, 0)
    return (values - values.sum(axis=0) / present.sum(axis=0).clip(1)) * present, present


def total(periods: Sequence[Scores]) -> Scores | None:
    return sum(periods[1:], periods[0]) if periods else None


def typical_error(periods: Sequence[Scores], variant: int) -> float:
    """A geometric mean, or the one period in which a far group first came would decide it."""
    return float(np.exp(_weights(periods) @ _log_errors(periods, variant)))


def error_change(periods: Sequence[Scores], variant: int) -> Estimate:
    """The ratio of the typical errors, less 1, with periods as the units of evidence."""
    from scipy.special import stdtrit  # the quantile of Student's t

    logs, weights = _log_errors(periods, variant) - _log_errors(periods, 0), _weights(periods)
    mean, freedom = weights @ logs, max(1 / (weights @ weights) - 1, 0.5)
    margin = stdtrit(freedom, 0.975) * np.sqrt(weights @ (logs - mean) ** 2 / freedom)
    return Estimate(*np.expm1([mean, mean - margin, mean + margin]).tolist())


def _log_errors(periods: Sequence[Scores], variant: int) -> np.ndarray:
    """With a floor, since in a run of repeated events any ratio can arise and none matters."""
    floor = _NEGLIGIBLE * quantile([period.error(0) for period in periods], 0.75)
    return np.log([max(period.error(variant), floor, _NO_ERROR) for period in periods])


def _weights(periods: Sequence[Scores]) -> np.ndarray:
    events = np.array([period.events for period in periods])
    return events / events.sum()


def _pairs(sizes: np.ndarray) -> int:
    return int(sizes @ (sizes - 1)) // 2


class Separation:
    """How well each variant's groups separate an outcome that they never saw.

    The figure is the share of the outcome's variance that lies between groups. It is corrected for
    their number, so that meaningless groups score 0 however many there are. It is taken within
    blocks of a key's events, so that a trend over time earns nothing.

    It keeps the sums and products of each event's terms: 1, its variance, and what each variant
    explains of it.
    """

    def __init__(self, variants: int) -> None:
        self._sums, self._products = np.zeros(2 + variants), np.zeros((2 + variants, 2 + variants))
        self._held: list[tuple[np.ndarray, np.ndarray]] = []

    @classmethod
    def pooled(cls, parts: Sequence["Separation"]) -> "Separation":
        whole = cls(0)
        whole._sums = np.sum([part._sums for part in parts], axis=0)
        whole._products = np.sum([part._products for part in parts], axis=0)
        return whole

    def add(self, clusters: np.ndarray, outcomes: np.ndarray) -> None:
        """`clusters` are each event's cluster id on each variant."""
        self._hold(clusters, outcomes)
        if sum(len(outcomes) for _, outcomes in self._held) >= _BLOCK_EVENTS:
            self.close_block()

    def add_sample(self, groups: np.ndarray, outcomes: np.ndarray, events: int) -> None:
        """All at once, from a sample in order that stands for so many events."""
        for block in np.array_split(np.arange(len(outcomes)), len(outcomes) // _BLOCK_EVENTS + 1):
            self._hold(groups[:, block], outcomes[block])
            self.close_block(events / len(outcomes))

    def _hold(self, groups: np.ndarray, outcomes: np.ndarray) -> None:
        known = np.abs(outcomes) < 1e50
        self._held.append((groups[:, known], outcomes[known]))

    def close_block(self, weight: float = 1.0) -> None:
        if not self._held:
            return
        clusters, outcomes = (np.concatenate(own, -1) for own in zip(*self._held, strict=True))
        self._held = []
        if (count := len(outcomes)) < 2 or not np.ptp(outcomes):
            return
        variances = (outcomes - outcomes.mean()) ** 2 * count / (count - 1)
        explained = [variances - _within(own, outcomes, variances) for own in clusters]
        terms = np.array([np.ones(count), variances, *explained])
        self._sums += weight * terms.sum(axis=1)
        self._products += weight**2 * terms @ terms.T

    def share(self, variant: int, less: int | None = None) -> Estimate | None:
        """What a variant explains, or how much more than another. None if nothing varied."""
        if not self._sums[1]:
            return None
        sums, mix = self._sums, np.zeros(len(self._products))
        mix[2 + variant] = 1
        if less is not None:
            mix[2 + less] -= 1
        share = float(mix @ sums / sums[1])
        mix[1] = -share  # the delta method for a ratio of sums
        margin = _Z * float(np.sqrt(np.abs(mix @ self._products @ mix)) / sums[1])
        return Estimate(share, share - margin, share + margin)


def _within(clusters: np.ndarray, outcomes: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Each event's unbiased part of the variance inside its cluster. One alone explains nothing."""
    _, members, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    gaps = outcomes - (np.bincount(members, outcomes) / sizes)[members]
    peers = sizes[members] - 1
    return np.where(peers > 0, gaps**2 * (peers + 1) / peers.clip(1), variances)
