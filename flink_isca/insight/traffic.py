"""Where events have gone lately, and where they usually go.

Sizes cannot tell, since clusters trade their parts, so each event is counted at a landmark as it is
learned. Everything is a share of events and never a rate, so a quiet night changes nothing.
"""

from typing import NamedTuple, Self

import msgspec
import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.insight.landmarks import Ties
from flink_isca.model.view import Clusters

RECENT_EVENTS = 500  # the half-life of what counts as recent
# What is usual fades as the model's weights do, but never to fewer events than this.
LEAST_USUAL_EVENTS = 2000
# A log-likelihood ratio that chance reaches less than once in a million checks.
SIGNIFICANT = 14.0
BURST = 3.0  # times the usual share


class Flow(NamedTuple):
    """Numbers of events, with an entry for each landmark, cluster or segment."""

    arrived: Array  # since they were last judged
    recent: Array  # before those
    usual: Array  # before the recent ones
    unreviewed: Array  # since the last review

    def pooled(self, groups: Array) -> Self:
        return type(self)(*(np.bincount(groups, column) for column in self))

    def aged(self, fade: float = 1.0) -> Self:
        """Arrivals become recent, and push as much of what was recent into what is usual."""
        staying = 0.5 ** (float(self.arrived.sum()) / RECENT_EVENTS)
        usual = fade * (self.usual + (1 - staying) * self.recent)
        return type(self)(0 * usual, staying * self.recent + self.arrived, usual, self.unreviewed)

    def bursting(self) -> Array:
        """Whether each has lately taken several times its usual share."""
        return _bursting(self.recent, self.usual, self.recent.sum() / (self.usual.sum() or np.nan))


@jit
def _bursting(recent: Array, usual: Array, factor: float) -> Array:
    found = np.zeros(len(recent), np.bool_)
    for row in range(len(recent)):
        basis = usual[row] + 1
        if recent[row] >= BURST * basis * factor > 0:
            found[row] = log_likelihood_ratio(recent[row], basis * factor, basis) >= SIGNIFICANT
    return found


@jit
def log_likelihood_ratio(observed: float, expected: float, basis: float) -> float:
    """The log of the odds against one rate behind both counts, `observed` and `basis`.

    `expected` is what the events of the basis would come to in the span that was observed.
    """
    pooled = (observed + basis) / (expected + basis)
    return observed * np.log(observed / (expected * pooled) + 1e-300) - basis * np.log(pooled)


@jit
def _count(counts: bytearray, rows: Array) -> None:
    """Add events to those that have arrived, and to those that are unreviewed."""
    table = np.frombuffer(counts, np.float32).reshape((4, -1))
    for row in rows:
        if row >= 0:
            table[0, row] += 1
            table[3, row] += 1


@jit
def _age(counts: bytearray, fade: float) -> float:
    """As `Flow.aged`, in place. Returns the unreviewed strays."""
    arrived, recent, usual, unreviewed = np.frombuffer(counts, np.float32).reshape((4, -1))
    coming = earlier = strays = 0.0
    for row in range(len(arrived)):
        coming, earlier = coming + arrived[row], earlier + recent[row] + usual[row]
        strays += unreviewed[row] if 2 * row >= len(arrived) else 0.0
    staying = 0.5 ** (coming / RECENT_EVENTS)
    fade = max(fade, LEAST_USUAL_EVENTS / max(earlier, LEAST_USUAL_EVENTS))
    for row in range(len(arrived)):
        usual[row] = fade * (usual[row] + (1 - staying) * recent[row])
        arrived[row], recent[row] = 0.0, staying * recent[row] + arrived[row]
    return strays


class Traffic(msgspec.Struct, omit_defaults=True):
    # float32: a `Flow`, with an entry for each landmark and then one for the strays near each
    counts: bytearray = msgspec.field(default_factory=bytearray)

    @classmethod
    def of(cls, flow: Flow) -> Self:
        """For new landmarks."""
        counts = np.zeros((len(flow), 2, len(flow.arrived)), np.float32)
        counts[:3, 0] = flow[:3]
        return cls(bytearray(counts))

    def note(self, rows: Array) -> None:
        """Count events at the rows that `Landmarks.place` gave them."""
        _count(self.counts, rows)

    def age(self, fade: float) -> float:
        """What is usual has faded to `fade` since the last time.

        Returns how many events since the last review joined a cluster that is no landmark.
        """
        return _age(self.counts, fade)

    def carried(self, ties: Ties, clusters: Clusters) -> Flow:
        """For today's clusters. Every event stays counted.

        A landmark's own events go to the clusters that are still near it, and the strays to those
        that are far from it.
        """
        own, strays = self._table().T.astype(float, order="C").reshape(2, len(ties.heirs), -1)
        shares, reach = clusters.shares, clusters.shares @ clusters.scatters + 1e-300
        remoteness = ties.gaps / (clusters.scatters + reach + 1e-30 * ties.gaps)
        counts = ties.carry(own, shares / (1 + remoteness))
        counts += ties.carry(strays, shares * (remoteness + 1e-6))
        return Flow(*counts.T.copy())

    def _table(self) -> Array:
        return np.frombuffer(self.counts, np.float32).reshape(len(Flow._fields), -1)
