"""How well each side's clusters separate an outcome that they never saw.

The figure is the share of the outcome's variance that lies between clusters. It is corrected for
their number, so that meaningless clusters score 0 however many there are, and it is taken within
blocks of a key's events, so that a trend over time earns nothing.
"""

from collections.abc import Sequence

import numpy as np

from flink_isca.replay.result import Estimate
from flink_isca.replay.scores import Z

_BLOCK_EVENTS = 4096


class Separation:
    """Keeps the sums and products of each event's terms: 1, its variance, and what each side
    explains of it."""

    def __init__(self, sides: int) -> None:
        self._products = np.zeros((2 + sides, 2 + sides))
        self._held: list[tuple[np.ndarray, np.ndarray]] = []

    @classmethod
    def pooled(cls, parts: Sequence["Separation"]) -> "Separation":
        whole = cls(0)
        whole._products = np.sum([part._products for part in parts], axis=0)
        return whole

    def add(self, clusters: np.ndarray, outcomes: np.ndarray) -> None:
        """`clusters` are each event's cluster id on each side."""
        known = np.abs(outcomes) < 1e50
        self._held.append((clusters[:, known], outcomes[known]))
        if sum(len(outcomes) for _, outcomes in self._held) >= _BLOCK_EVENTS:
            self.close_block()

    def close_block(self) -> None:
        if not self._held:
            return
        clusters, outcomes = (np.concatenate(own, -1) for own in zip(*self._held, strict=True))
        self._held = []
        if (count := len(outcomes)) < 2 or not np.ptp(outcomes):
            return
        variances = (outcomes - outcomes.mean()) ** 2 * count / (count - 1)
        explained = [variances - _within(own, outcomes, variances) for own in clusters]
        terms = np.array([np.ones(count), variances, *explained])
        self._products += terms @ terms.T

    def share(self, side: int, less: int | None = None) -> Estimate | None:
        """What a side explains, or how much more than another. None if nothing varied."""
        sums, mix = self._products[0], np.zeros(len(self._products))
        if not sums[1]:
            return None
        mix[2 + side] = 1
        if less is not None:
            mix[2 + less] -= 1
        share = float(mix @ sums / sums[1])
        mix[1] = -share  # the delta method for a ratio of sums
        margin = Z * float(np.sqrt(np.abs(mix @ self._products @ mix)) / sums[1])
        return Estimate(share, share - margin, share + margin)


def _within(clusters: np.ndarray, outcomes: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Each event's unbiased part of the variance inside its cluster. One alone explains nothing."""
    _, members, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    gaps = outcomes - (np.bincount(members, outcomes) / sizes)[members]
    peers = sizes[members] - 1
    return np.where(peers > 0, gaps**2 * (peers + 1) / peers.clip(1), variances)
