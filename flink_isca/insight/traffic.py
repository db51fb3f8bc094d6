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
def _counted(table: Array, rows: Array) -> Array:
    """With these events among those that have arrived, and those that are unreviewed."""
    counts, table = np.zeros(table.shape[1]), table.copy()
    for row in rows:
        if row >= 0:
            counts[row] += 1
    for row, count in enumerate(counts):
        table[0, row] += count
        table[-1, row] += count
    return table


class Traffic(msgspec.Struct, omit_defaults=True):
    # float32: a `Flow`, with an entry for each landmark and then one for the strays near each
    counts: bytes = b""

    @classmethod
    def of(cls, flow: Flow) -> Self:
        """For new landmarks."""
        counts = np.zeros((len(flow), 2, len(flow.arrived)), np.float32)
        counts[:3, 0] = flow[:3]
        return cls(counts.tobytes())

    @property
    def flow(self) -> Flow:
        table = self._table().astype(float).reshape(len(Flow._fields), 2, -1)
        return Flow(*(table[:, 0] + table[:, 1]))

    @property
    def strays(self) -> float:
        """How many events since the last review joined a cluster that is no landmark."""
        return float(self._table()[-1].reshape(2, -1)[1].sum())

    def note(self, rows: Array) -> None:
        """Count events at the rows that `Landmarks.place` gave them."""
        self.counts = _counted(self._table(), rows).tobytes()

    def age(self, fade: float) -> None:
        """What is usual has faded to `fade` since the last time."""
        flow = Flow(*self._table())
        earlier = float(flow.recent.sum() + flow.usual.sum())
        fade = max(fade, LEAST_USUAL_EVENTS / max(earlier, LEAST_USUAL_EVENTS))
        self.counts = np.array(flow.aged(fade), np.float32).tobytes()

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
