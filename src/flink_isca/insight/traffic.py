"""Where events have gone lately, and where they usually go.

Sizes cannot tell, since spheres trade their parts, so arrivals are counted as they are learned.
Everything is a share of events and never a rate, so an even fall in traffic changes nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from flink_isca.insight.spheres import Spheres, row_of
from flink_isca.kernels import jit
from flink_isca.kernels.layout import Array
from flink_isca.model.summary import Change, Summary

RECENT_EVENTS = 1000  # the half-life of what counts as recent
# What is usual fades as the model's weights do, but never to fewer events than this.
LEAST_USUAL_EVENTS = 2000
# A `surprise` that chance reaches less than once in a million looks.
SIGNIFICANT = 14.0
BURST = 3.0  # times the usual share
_MOST_UNCOUNTED_BYTES = 4096
_GUESSES = 1024
_NO_IDS = np.empty(0, np.int64)


class Flow(NamedTuple):
    """Numbers of events, for each sphere and for the whole key."""

    arrived: Array  # since the last message
    recent: Array  # with those
    usual: Array  # before the recent ones
    earlier: Array  # recent or usual, before those that just arrived
    all_arrived: float
    all_recent: float
    all_usual: float
    all_earlier: float

    def pooled(self, groups: Array) -> Self:
        arrived, recent, usual, earlier = (np.bincount(groups, counts) for counts in self[:4])
        return self._replace(arrived=arrived, recent=recent, usual=usual, earlier=earlier)

    def bursting(self) -> Array:
        """Whether each has lately taken several times its usual share."""
        if not self.all_usual:
            return np.zeros(len(self.recent), bool)
        basis = self.usual + 1
        expected = basis * (self.all_recent / self.all_usual)
        if (is_high := self.recent >= BURST * expected).any():
            is_high &= surprise(self.recent, expected, basis) >= SIGNIFICANT
        return is_high


def surprise(observed: Array | float, expected: Array | float, basis: Array | float) -> Array:
    """The log of the odds against one rate behind both counts, `observed` and `basis`.

    `expected` is what the events of the basis would come to in the span that was observed.
    """
    pooled = (observed + basis) / (expected + basis)
    return observed * np.log(observed / (expected * pooled) + 1e-300) - basis * np.log(pooled)


class Traffic(msgspec.Struct, array_like=True):
    uncounted: bytes = b""  # int64: the cluster of each event, until there are enough to count
    ids: bytes = b""  # int64
    counts: bytes = b""  # float64: for each id, the events arrived, recent and usual
    all_arrived: float = 0
    all_recent: float = 0
    all_usual: float = 0

    def note(self, clusters: Array) -> None:
        """Take in the clusters that some events joined. Most calls only append."""
        self.uncounted += clusters.tobytes()
        if len(self.uncounted) > _MOST_UNCOUNTED_BYTES:
            self._store(*self._counted())

    def settle(self, summary: Summary, spheres: Spheres, fade: float) -> Flow:
        """Close the count at a message. What is usual has faded to `fade` since the last one."""
        ids, counts = self._counted(spheres.ids)
        if summary.changes:
            _pass_on(ids, counts, summary.changes, spheres)
        arrived, recent, usual = counts[ids.searchsorted(spheres.ids)].T
        all_arrived, all_earlier = self.all_arrived, self.all_recent + self.all_usual
        if not (earlier := recent + usual).all():
            # A sphere that was hidden so far has a past that only its size tells.
            past = np.where(earlier, 0, np.maximum(spheres.sizes - arrived, 0))
            past /= max(summary.events - all_arrived, 1)
            recent, usual = recent + past * self.all_recent, usual + past * self.all_usual
            earlier = recent + usual

        staying = 0.5 ** (all_arrived / RECENT_EVENTS)
        fade = max(fade, LEAST_USUAL_EVENTS / max(all_earlier, LEAST_USUAL_EVENTS))
        usual, recent = fade * (usual + (1 - staying) * recent), staying * recent + arrived
        self.all_usual = fade * (self.all_usual + (1 - staying) * self.all_recent)
        self.all_recent = staying * self.all_recent + all_arrived
        self.all_arrived = 0
        self._store(spheres.ids, np.column_stack([np.zeros(len(usual)), recent, usual]))
        totals = all_arrived, self.all_recent, self.all_usual, all_earlier
        return Flow(arrived, recent, usual, earlier, *totals)

    def _counted(self, published: Array = _NO_IDS) -> tuple[Array, Array]:
        """The ids and counts with all arrivals added, and with a row for each of `published`."""
        ids, counts = np.frombuffer(self.ids, np.int64), np.frombuffer(self.counts).reshape(-1, 3)
        arrivals, strangers = _tally(ids, np.frombuffer(self.uncounted, np.int64))
        counts = counts.copy()
        counts[:, 0] += arrivals
        self.all_arrived += float(arrivals.sum()) + len(strangers)
        if len(strangers) or (len(published) and published.tobytes() != self.ids):
            known, old = ids, counts
            ids = np.unique(np.concatenate([known, strangers, published]))
            counts = np.zeros((len(ids), 3))
            counts[ids.searchsorted(known)] = old
            np.add.at(counts[:, 0], ids.searchsorted(strangers), 1)
        return ids, counts

    def _store(self, ids: Array, counts: Array) -> None:
        self.uncounted, self.ids, self.counts = b"", ids.tobytes(), counts.tobytes()


@jit
def _tally(ids: Array, joined: Array) -> tuple[Array, Array]:
    """How often each of `ids` was joined, and the joinings of any other cluster."""
    arrivals, strangers, count = np.zeros(len(ids)), np.empty(len(joined), np.int64), 0
    guesses = np.zeros(_GUESSES, np.int64)  # the row last found for an id with these low bits
    for number in joined:
        row = guesses[number % _GUESSES]
        if not 0 <= row < len(ids) or ids[row] != number:
            row = guesses[number % _GUESSES] = row_of(ids, number)
        if row >= 0:
            arrivals[row] += 1
        elif number >= 0:
            strangers[count] = number
            count += 1
    return arrivals, strangers[:count]


def _pass_on(ids: Array, counts: Array, changes: Sequence[Change], spheres: Spheres) -> None:
    """Let the counts follow merges, and share them out at splits."""
    rows = {number: row for row, number in enumerate(ids.tolist())}
    sizes = dict(zip(spheres.ids.tolist(), spheres.sizes.tolist(), strict=True))
    for change in changes:
        if change.type == "merged":
            (heir, source), part = change.ids, 1.0
        elif change.type == "split" and change.into:
            source, heir = change.into
            halves = sizes.get(heir), sizes.get(source)
            part = halves[0] / (halves[0] + halves[1]) if halves[0] and halves[1] else 0.5
        else:
            continue
        if heir in rows and source in rows:
            passed = part * counts[rows[source]]
            counts[rows[heir]] += passed
            counts[rows[source]] -= passed
