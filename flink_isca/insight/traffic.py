"""Where events have gone lately, and where they usually go.

Sizes cannot tell, since spheres trade their parts, so arrivals are counted as they are learned.
Everything is a share of events and never a rate, so an even fall in traffic changes nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.insight.spheres import Spheres, as_array, row_of
from flink_isca.model.summary import Change, Summary

RECENT_EVENTS = 1000  # the half-life of what counts as recent
# What is usual fades as the model's weights do, but never to fewer events than this.
LEAST_USUAL_EVENTS = 2000
# A `surprise` that chance reaches less than once in a million looks.
SIGNIFICANT = 14.0
BURST = 3.0  # times the usual share
_MOST_UNCOUNTED_BYTES = 4096
_GUESSES = 1024
_TRACE = 0.01  # An unpublished sphere with fewer recent events is no longer counted.
_NO_IDS = np.empty(0, np.int64)


class Flow(NamedTuple):
    """Numbers of events, for each sphere and for the whole key."""

    arrived: Array  # since the last message
    recent: Array  # with those
    usual: Array  # before the recent ones
    earlier: Array  # recent or usual, before those that just arrived
    inherited: Array  # the same, for the ground that the sphere has now
    all_arrived: float
    all_recent: float
    all_usual: float
    all_earlier: float

    def pooled(self, groups: Array) -> Self:
        arrived, recent, usual, earlier, inherited = (np.bincount(groups, row) for row in self[:5])
        return type(self)(arrived, recent, usual, earlier, inherited, *self[5:])

    def basis(self, row: int) -> float:
        """The earlier events that are surely this row's, whichever way its borders have moved."""
        return float(min(self.earlier[row], self.inherited[row]))

    def bursting(self) -> Array:
        """Whether each has lately taken several times its usual share."""
        return _bursting(self.recent, self.usual, self.all_recent / (self.all_usual or np.nan))


@jit
def _bursting(recent: Array, usual: Array, factor: float) -> Array:
    found = np.zeros(len(recent), np.bool_)
    for row in range(len(recent)):
        basis = usual[row] + 1
        if recent[row] >= BURST * basis * factor > 0:
            found[row] = surprise(recent[row], basis * factor, basis) >= SIGNIFICANT
    return found


@jit
def surprise(observed: float, expected: float, basis: float) -> float:
    """The log of the odds against one rate behind both counts, `observed` and `basis`.

    `expected` is what the events of the basis would come to in the span that was observed.
    """
    pooled = (observed + basis) / (expected + basis)
    return observed * np.log(observed / (expected * pooled) + 1e-300) - basis * np.log(pooled)


class Traffic(msgspec.Struct, omit_defaults=True):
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

    def count_ids(self) -> int:
        """How many clusters have a count."""
        ids, counts = self._counted()
        self._store(ids, counts)
        return len(ids)

    def keep_only(self, clusters: Array) -> None:
        ids, counts = self._counted()
        is_kept = np.isin(ids, clusters)
        self._store(ids[is_kept], counts[is_kept])

    def glance(self, clusters: Array, groups: Array) -> Flow:
        """The flow so far to groups of the last message's clusters. Newer ones are left out."""
        ids, counts = self._counted()
        self._store(ids, counts)
        arrived, recent, usual = counts[ids.searchsorted(clusters)].T
        earlier, all_earlier = recent + usual, self.all_recent + self.all_usual
        all_arrived = float(counts[counts[:, 1] + counts[:, 2] > 0, 0].sum())
        totals = all_arrived, self.all_recent, self.all_usual, all_earlier
        return Flow(arrived, recent, usual, earlier, earlier, *totals).pooled(groups)

    def move_on(self) -> None:
        """Let what has arrived become the past, between two messages."""
        ids, counts = self._counted()
        self._store(ids, self._aged(counts, 1))

    def settle(self, summary: Summary, spheres: Spheres, fade: float) -> Flow:
        """Close the count at a message. What is usual has faded to `fade` since the last one."""
        ids, counts = self._counted(spheres.ids)
        _pass_on(ids, counts, _handovers(summary.changes), spheres.ids, spheres.sizes)
        rows = ids.searchsorted(spheres.ids)
        arrived, recent, usual = counts[rows].T
        all_arrived, all_earlier = self.all_arrived, self.all_recent + self.all_usual
        earlier, before = recent + usual, (all_arrived, self.all_recent, self.all_usual)
        shares = as_array([cluster.share for cluster in summary.clusters])
        by_size = spheres.sizes / (spheres.sizes.sum() + summary.hidden_size or 1)
        inherited = _reconcile(counts, rows, shares, by_size, *map(float, before))
        fade = max(fade, LEAST_USUAL_EVENTS / max(all_earlier, LEAST_USUAL_EVENTS))
        counts = self._aged(counts, fade)
        # If nothing is hidden, a sphere that is not published is gone.
        is_alive = counts[:, 1] > (_TRACE if summary.hidden_size else np.inf)
        is_alive[rows] = True
        self._store(ids[is_alive], counts[is_alive])
        _, recent, usual = counts[rows].T.copy()
        totals = all_arrived, self.all_recent, self.all_usual, all_earlier
        return Flow(arrived, recent, usual, earlier, inherited, *totals)

    def _aged(self, counts: Array, fade: float) -> Array:
        """Arrivals become recent, and push as much of what was recent into what is usual."""
        staying = 0.5 ** (self.all_arrived / RECENT_EVENTS)
        aged = np.zeros(counts.shape)
        aged[:, 1] = staying * counts[:, 1] + counts[:, 0]
        aged[:, 2] = fade * (counts[:, 2] + (1 - staying) * counts[:, 1])
        self.all_usual = fade * (self.all_usual + (1 - staying) * self.all_recent)
        self.all_recent = staying * self.all_recent + self.all_arrived
        self.all_arrived = 0
        return aged

    def _counted(self, published: Array = _NO_IDS) -> tuple[Array, Array]:
        """The ids and counts with all arrivals added, and with a row for each of `published`."""
        ids, counts, arrived = _tally(
            np.frombuffer(self.ids, np.int64),
            np.frombuffer(self.counts).reshape(-1, 3),
            np.frombuffer(self.uncounted, np.int64),
            published,
        )
        self.all_arrived += arrived
        return ids, counts

    def _store(self, ids: Array, counts: Array) -> None:
        self.uncounted, self.ids, self.counts = b"", ids.tobytes(), counts.tobytes()


@jit
def _tally(known: Array, old: Array, joined: Array, wanted: Array) -> tuple[Array, Array, int]:
    """New ids and counts, after the events that `joined` clusters, and how many of those did."""
    room, length, arrived = len(known) + len(joined) + len(wanted), len(known), 0
    ids, counts = np.empty(room, np.int64), np.empty((room, 3))
    for row in range(length):
        ids[row] = known[row]
        for column in range(3):
            counts[row, column] = old[row, column]
    for number in wanted:
        _, length = _row_for(ids, counts, length, number)
    guesses = np.full(_GUESSES, -1)  # the row last found for an id with these low bits
    for number in joined:
        if number >= 0:
            row = guesses[number % _GUESSES]
            if row < 0 or ids[row] != number:
                row, length = _row_for(ids, counts, length, number)
                guesses[number % _GUESSES] = row
            counts[row, 0] += 1
            arrived += 1
    return ids[:length], counts[:length], arrived


@jit
def _row_for(ids: Array, counts: Array, length: int, number: int) -> tuple[int, int]:
    """An id's row among the first `length`, made if need be, and the new length."""
    row = row_of(ids[:length], number)
    if row >= 0:
        return row, length
    row = length  # Ids only rise, so a new one belongs near the end.
    while row and ids[row - 1] > number:
        ids[row] = ids[row - 1]
        for column in range(3):
            counts[row, column] = counts[row - 1, column]
        row -= 1
    ids[row], counts[row] = number, 0.0
    return row, length + 1


@jit
def _reconcile(
    counts: Array,
    rows: Array,
    by_weight: Array,
    by_size: Array,
    all_arrived: float,
    all_recent: float,
    all_usual: float,
) -> Array:
    """Hold each published sphere's count between what its weight and its size imply.

    That follows the parts that spheres trade. Returns their new counts of earlier events.
    """
    inherited, all_earlier = np.zeros(len(rows)), all_recent + all_usual
    for place, row in enumerate(rows):
        earlier, total = counts[row, 1] + counts[row, 2], all_earlier + all_arrived
        least = min(by_weight[place], by_size[place]) * total - counts[row, 0]
        most = max(by_weight[place], by_size[place]) * total - counts[row, 0]
        inherited[place] = max(min(max(earlier, least), most), 0.0)
        if inherited[place] < earlier:
            counts[row, 1] *= inherited[place] / earlier
            counts[row, 2] *= inherited[place] / earlier
        elif all_earlier:
            counts[row, 1] += (inherited[place] - earlier) * all_recent / all_earlier
            counts[row, 2] += (inherited[place] - earlier) * all_usual / all_earlier
    return inherited


def _handovers(changes: Sequence[Change]) -> Array:
    """A row for each merge and split: the id that gave, the one that took, and 1 for a split."""
    numbers: list[int] = []
    for change in changes:
        if change.type == "merged":
            numbers += change.ids[1], change.ids[0], 0
        elif change.type == "split" and change.into:
            numbers += change.ids[0], change.into[1], 1
    return np.array(numbers, np.int64).reshape(-1, 3)


@jit
def _pass_on(ids: Array, counts: Array, handovers: Array, published: Array, sizes: Array) -> None:
    """Let the counts follow merges, and share them out at splits."""
    for source, heir, is_split in handovers:
        giver, taker = row_of(ids, source), row_of(ids, heir)
        if giver < 0 or taker < 0:
            continue
        part = 1.0
        if is_split:
            kept, left = row_of(published, source), row_of(published, heir)
            are_known = kept >= 0 and left >= 0 and sizes[kept] > 0 and sizes[left] > 0
            part = sizes[left] / (sizes[left] + sizes[kept]) if are_known else 0.5
        for column in range(counts.shape[1]):
            passed = part * counts[giver, column]
            counts[taker, column] += passed
            counts[giver, column] -= passed
