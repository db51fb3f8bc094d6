"""Where events have gone lately, and where they usually go.

Sizes cannot tell, since clusters trade their parts, so each event is counted at a landmark as it is
learned. Everything is a share of events and never a rate, so a quiet night changes nothing.
"""

from typing import NamedTuple, Self

import msgspec
import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.compiled.steps import inlined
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

    @classmethod
    def first(cls, sizes: Array) -> Self:
        """A key's first events count as recent."""
        none, events = np.zeros(len(sizes)), sizes.astype(float)
        return cls(none, events, none, events)

    def lately(self, groups: Array, count: int) -> tuple[Array, Array]:
        """Whether each cluster, and then each of their groups, takes several times its usual share.

        Also each group's share of the recent events, or NaN if there are none.
        """
        return _lately(self.arrived, self.recent, self.usual, groups, count)


@jit
def _lately(
    arrived: Array, earlier: Array, earliest: Array, groups: Array, count: int
) -> tuple[Array, Array]:
    clusters, staying = len(groups), 0.5 ** (arrived.sum() / RECENT_EVENTS)
    recent, usual = np.zeros(clusters + count), np.zeros(clusters + count)
    for row, group in enumerate(groups):
        recent[row], usual[row] = _aged(arrived[row], earlier[row], earliest[row], staying)
        recent[clusters + group] += recent[row]
        usual[clusters + group] += usual[row]
    total, bursting = recent[clusters:].sum(), np.zeros(len(recent), np.bool_)
    factor, shares = total / (usual[clusters:].sum() or np.nan), np.empty(count)
    for row in range(len(recent)):
        basis = usual[row] + 1
        if recent[row] >= BURST * basis * factor > 0:
            bursting[row] = log_likelihood_ratio(recent[row], basis * factor, basis) >= SIGNIFICANT
    for group in range(count):
        shares[group] = np.rint(recent[clusters + group] / total * 1e4) / 1e4
    return bursting, shares


@inlined
def _aged(arrived: float, recent: float, usual: float, staying: float) -> tuple[float, float]:
    """Arrivals become recent, and push as much of what was recent into what is usual."""
    return staying * recent + arrived, usual + (1 - staying) * recent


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
    """In place. Returns the unreviewed strays."""
    arrived, recent, usual, unreviewed = np.frombuffer(counts, np.float32).reshape((4, -1))
    coming = earlier = strays = 0.0
    for row in range(len(arrived)):
        coming, earlier = coming + arrived[row], earlier + recent[row] + usual[row]
        strays += unreviewed[row] if 2 * row >= len(arrived) else 0.0
    staying = 0.5 ** (coming / RECENT_EVENTS)
    fade = max(fade, LEAST_USUAL_EVENTS / max(earlier, LEAST_USUAL_EVENTS))
    for row in range(len(arrived)):
        recent[row], unfaded = _aged(arrived[row], recent[row], usual[row], staying)
        arrived[row], usual[row] = 0.0, fade * unfaded
    return strays


@jit
def _carry(
    counts: bytearray,
    sources: Array,
    gaps: Array,
    heirs: Array,
    shares: Array,
    scatters: Array,
    within: float,
) -> Array:
    """Share each landmark's counts among the clusters tied to it, or else give them to its heir."""
    table = np.frombuffer(counts, np.float32).reshape((4, 2, -1))
    carried, claims = np.zeros((4, len(sources))), np.empty(len(sources))
    for are_strays in range(2):
        totals = np.zeros(len(heirs))
        for row, source in enumerate(sources):
            remoteness = gaps[row] / (scatters[row] + within + 1e-300 + 1e-30 * gaps[row])
            claims[row] = shares[row] * (remoteness + 1e-6 if are_strays else 1 / (1 + remoteness))
            totals[source] += claims[row]
        for row, source in enumerate(sources):
            for kind in range(4 if totals[source] else 0):
                part = claims[row] / totals[source]
                carried[kind, row] += table[kind, are_strays, source] * part
        for landmark, heir in enumerate(heirs):
            for kind in range(0 if totals[landmark] else 4):
                carried[kind, heir] += table[kind, are_strays, landmark]
    return carried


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
        own = clusters.shares, clusters.scatters, clusters.within
        return Flow(*_carry(self.counts, ties.sources, ties.gaps, ties.heirs, *own))
