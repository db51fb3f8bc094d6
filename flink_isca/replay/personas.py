"""What a candidate did to the personas of one key.

Any grouping must cut one mass of events somewhere, and the least change moves those cuts. So every
change is told, but only one that crosses a real gap between events counts as a loss or a find.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from flink_isca.analysis.report.words import joined, percent, title
from flink_isca.insight.separation import Spread
from flink_isca.insight.wild import winsorised
from flink_isca.replay.matching import Final, Matching, extents
from flink_isca.replay.result import PersonaChange, PersonaChangeType, Personas

_LEAST_EVENTS = 5
_MOST = 0.6  # of a persona's events, for another to have taken them
_MIXED = 0.3  # of two personas' events that fall alike, for them to be no longer told apart
# The halves of an even mass have a separation of 1.7, and so many radii lie between its clusters.
_CLEAR, _APART_RADII = 2.25, 2.2
_MOST_CLUSTERS = 2000


class _Fates:
    """What the other variant makes of each of one variant's personas."""

    def __init__(self, own: Final, other: Final, matching: Matching) -> None:
        self.own, self.other, self.segments = own, other, own.segments
        rows, columns = own.owners[matching.own.places], other.owners[matching.other.places]
        shape = len(self.segments) + 1, len(other.segments) + 1
        table, far = np.zeros(shape), np.zeros(shape[0])
        weights = matching.weights * matching.inside
        np.add.at(table, (rows, columns), weights)
        np.add.at(far, rows, weights * ~matching.held)
        masses = table[:-1].sum(axis=1)
        # A persona with hardly an event to show is not judged.
        self.judged = np.flatnonzero(masses >= _LEAST_EVENTS)
        self.spread = table[:-1, :-1] / masses.clip(1e-300)[:, None]
        self.is_far = far[:-1] > masses / 2
        self.hosts = {
            row: int(self.spread[row].argmax())
            for row in self.judged.tolist()
            if not self.is_far[row] and self.spread[row].max(initial=0) >= _MOST
        }

    def blurred(self, theirs: "_Fates") -> set[int]:
        """Those that stand apart here from a heavier one, with which the other variant has them."""
        if not self.other.segments or not len(self.judged):
            return set(self.judged.tolist())
        masses = _masses(self.own)
        lightest_first = sorted(self.judged.tolist(), key=lambda row: self.segments[row].share)
        return {
            row
            for rank, row in enumerate(lightest_first)
            for heavier in lightest_first[rank + 1 :]
            if np.minimum(self.spread[row], self.spread[heavier]).sum() >= _MIXED
            and masses[row] != masses[heavier]
        } | {row for row in lightest_first if self.is_far[row] and row not in theirs.hosts.values()}

    def changes(self, theirs: "_Fates") -> Iterator[tuple[bool, list[int], list[int]]]:
        """Whether they were joined, some personas, and the other's that have their events."""
        for host in sorted(set(self.hosts.values())):
            if len(rows := [row for row, own in self.hosts.items() if own == host]) > 1:
                yield True, rows, [host]
        for row in self.judged.tolist():
            if row not in self.hosts and row not in theirs.hosts.values():
                heirs = np.flatnonzero((self.spread[row] >= 0.2) & ~self.is_far[row])
                yield False, [row], heirs.tolist()


def add_changes(
    personas: Personas, live: Final, own: Final, forward: Matching, backward: Matching
) -> None:
    """`forward` has the live variant's events as its own, and `backward` the candidate's."""
    before, after = _Fates(live, own, forward), _Fates(own, live, backward)
    changes, shares = [], []
    for fates, theirs in ((before, after), (after, before)):
        blurred = fates.blurred(theirs)
        shares.append(float(sum(fates.segments[row].share for row in blurred)))
        for is_joined, rows, heirs in fates.changes(theirs):
            is_live = fates is before
            kinds: tuple[PersonaChangeType, ...] = (
                ("vanished", "merged") if is_live else ("appeared", "split")
            )
            ids = [fates.segments[row].id for row in rows], [theirs.segments[at].id for at in heirs]
            change = PersonaChange(
                type=kinds[is_joined],
                key=live.summary.key or own.summary.key,
                text=_sentence(kinds[is_joined], _named(fates, rows), _named(theirs, heirs)),
                share=float(sum(fates.segments[row].share for row in rows)),
                distinct=not blurred.isdisjoint(rows),
                live_ids=ids[not is_live],
                candidate_ids=ids[is_live],
            )
            changes.append(change)
    personas.lost, personas.found = shares
    personas.changes = sorted(changes, key=lambda change: (not change.distinct, -change.share))


def add_moved(
    personas: Personas, live: Final, own: Final, forward: Matching, backward: Matching
) -> None:
    # Where clusters stand for events, those of the finer variant tell more.
    is_finer = len(live.clusters) >= len(own.clusters)
    moved = _moved(live, own, forward) if is_finer else _moved(own, live, backward)
    personas.moved = moved
    if live.summary.entity:
        personas.moved_entities = round(moved * (forward if is_finer else backward).weights.sum())
    else:
        personas.moved_events = round(moved * max(live.summary.events, own.summary.events))


def _masses(final: Final) -> np.ndarray:
    """For each persona, the unbroken mass of events that it is a part of, be it round or not."""
    from scipy.sparse.csgraph import connected_components

    clusters, groups = winsorised(final.clusters), final.owners[:-1]
    if len(clusters) > _MOST_CLUSTERS:  # every pair is held, so the light ones are pooled
        heavy = (-clusters.shares).argsort(kind="stable")[:_MOST_CLUSTERS]
        parts = heavy[clusters.space.nearest(clusters.centers, clusters.centers[heavy])[0]]
        kept, parts = np.unique(groups * len(groups) + parts, return_inverse=True)
        clusters, groups = clusters.pooled(parts, kept), kept // len(groups)
    spread, reaches = Spread.of(clusters), extents(clusters)
    first, second = np.nonzero(spread.gaps <= (_APART_RADII * np.add.outer(reaches, reaches)) ** 2)
    touching = np.zeros((groups.max() + 1,) * 2, bool)
    touching[groups[first], groups[second]] = True
    touching &= spread.separations(groups) < _CLEAR
    return connected_components(touching, directed=False)[1]


def _moved(own: Final, other: Final, matching: Matching) -> float:
    """The share of the events that are not in their persona's counterpart, paired one to one."""
    from scipy.optimize import linear_sum_assignment

    table = np.zeros((len(own.segments) + 1, len(other.segments) + 1))
    cells = own.owners[matching.own.places], other.owners[matching.other.places]
    np.add.at(table, cells, matching.weights)
    stayed = table[linear_sum_assignment(table[:-1, :-1], maximize=True)].sum() + table[-1, -1]
    return max(round(float(1 - stayed / table.sum()), 6), 0.0) if table.any() else 0.0


def _named(fates: _Fates, rows: Sequence[int]) -> str:
    segments = sorted((fates.segments[row] for row in rows), key=lambda segment: -segment.share)
    return joined([f'"{title(segment)}" ({percent(segment.share)})' for segment in segments])


def _sentence(kind: PersonaChangeType, personas: str, others: str) -> str:
    if kind == "merged":
        return f"{personas} merge into {others}."
    if kind == "split":
        return f"{others} splits into {personas}."
    if kind == "vanished":
        return f"{personas} vanishes" + (f" into {others}." if others else ".")
    return f"{personas} appears" + (f", out of {others}." if others else ".")
