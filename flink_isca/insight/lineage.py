"""Segment ids that keep their meaning from one grouping to the next.

An id passes to a group that has most of its weight and little else, and only while that group is
near the place where the id was born. An id that is not in use waits there for its kind to return.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from flink_isca.compiled.distance import nearest
from flink_isca.compiled.layout import Array
from flink_isca.insight.grouping import group
from flink_isca.insight.heirs import SETTLED_EVENTS, column_sums, heirs, numbered, passes, spread
from flink_isca.insight.labels import Labeller
from flink_isca.insight.landmarks import Landmarks, Ties
from flink_isca.insight.names import Name, TellingWords, renamed
from flink_isca.model.summary import MOST_SEGMENT_CHANGES, MOST_SEGMENTS, SegmentChange
from flink_isca.model.view import Clusters


class Persona(msgspec.Struct, frozen=True, omit_defaults=True):
    """What an id stands for."""

    home: bytes = b""  # float64: a centre, in input units
    events: int = 0  # behind `home`
    name: Name = Name()
    radius: float = 0.0  # around `home`


_UNBORN = Persona()


class Overlap(NamedTuple):
    """A row for each of the last segments and a column for each cluster, in shares of the whole."""

    ids: Array
    now: Array  # the cluster's weight, where it lies on that segment's ground
    then: Array  # the segment's former weight, where it has gone to that cluster
    held: Array  # each cluster's row
    is_exact: bool = False  # It was counted member by member, so homes have no say.

    @classmethod
    def by_position(cls, landmarks: Landmarks, ties: Ties, clusters: Clusters) -> Self:
        table = landmarks.table
        rows, ids = numbered(table["segment"].copy())
        then = table["share"].astype(float)
        return cls(ids, *spread(rows, len(ids), ties.sources, clusters.shares, ties.heirs, then))

    @classmethod
    def by_members(cls, members: Mapping[int, Array], clusters: Clusters) -> Self | None:
        """`members` has, for each segment, how many of its members each cluster holds."""
        then = np.array([members[number] for number in sorted(members)], float)
        if not then.any():
            return None
        known = np.flatnonzero(then.any(axis=0))
        factors = np.ones(clusters.points.shape[1])
        like = known[nearest(clusters.points, clusters.points[known], factors)[0]]
        like[known] = known
        now = np.ascontiguousarray(then[:, like] / then[:, like].sum(axis=0) * clusters.shares)
        return cls(np.array(sorted(members)), now, then / then.sum(), now.argmax(axis=0), True)

    def pooled(self, groups: Array, count: int) -> "Overlap":
        """With a column for each group of clusters."""
        now, then = (column_sums(each, groups, count) for each in (self.now, self.then))
        return Overlap(self.ids, now, then, now.argmax(axis=0), self.is_exact)


class Grouping(NamedTuple):
    segments: Clusters  # in order of id
    groups: Array  # each cluster's row in `segments`

    @classmethod
    def by_id(cls, clusters: Clusters, ids: Array) -> Self:
        """`ids` has that of each cluster's segment."""
        groups, present = numbered(ids)
        return cls(clusters.pooled(groups, present), groups)


class Lineage(msgspec.Struct, omit_defaults=True):
    personas: dict[int, Persona] = {}  # present or not, the longest absent first
    next_id: int = 0
    changes: list[SegmentChange] = []  # the merges and splits since the last message

    def copy(self) -> "Lineage":
        return Lineage(dict(self.personas), self.next_id, list(self.changes))

    def regroup(
        self, clusters: Clusters, wanted: int | None, overlap: Overlap | None, loyalty: float = 1.0
    ) -> Grouping:
        """Group the clusters afresh, though with `loyalty` to the old borders, and pass on ids."""
        held = None if overlap is None else overlap.held
        return self.adopt(clusters, group(clusters, wanted, held, loyalty), overlap)

    def adopt(self, clusters: Clusters, groups: Array, overlap: Overlap | None) -> Grouping:
        """Give each group, numbered from 0, the id that it inherits or a new one."""
        in_order = dict.fromkeys(groups.tolist())
        found = clusters.pooled(groups, np.arange(count := len(in_order)))
        overlap = overlap and overlap.pooled(groups, count)
        ids = self._inherit(found, overlap) if self.personas else [-1] * count
        # New ids go in the order of the oldest members, so they seldom differ between two reads.
        for new in in_order:
            if ids[new] < 0:
                ids[new], self.next_id = self.next_id, self.next_id + 1
        found.ids = np.array(ids)
        if overlap and sorted(ids) != overlap.ids.tolist():
            self._tell(overlap, found)
        self._settle(found, overlap is not None and overlap.is_exact)
        if ids == sorted(ids):
            return Grouping(found, groups)
        return Grouping.by_id(clusters, found.ids[groups])

    def name(
        self,
        clusters: Clusters,
        grouping: Grouping,
        labeller: Labeller,
        features: Sequence[str],
        words: TellingWords | None,
    ) -> None:
        segments, groups = grouping

        def words_of(number: int) -> list[str]:
            return words(clusters.ids[segments.ids[groups] == number].tolist()) if words else []

        names = {number: persona.name for number, persona in self.personas.items()}
        changed = renamed(names, segments, labeller, features, words_of if words else None)
        for number, name in changed.items():
            self.personas[number] = msgspec.structs.replace(self.personas[number], name=name)

    def _inherit(self, found: Clusters, overlap: Overlap | None) -> list[int]:
        """Each group's old id, or -1. Here `overlap` has a column for each group."""
        personas, size = self.personas.values(), found.centers[0].nbytes
        # A key gains a column, at the end, when a category shows a new value.
        homes = bytearray().join([each.home[:size].ljust(size, b"\0") for each in personas])
        places = found.locate(np.frombuffer(homes).reshape(len(personas), -1))
        known = np.array(list(self.personas))
        widths = np.array([each.radius * (each.events >= SETTLED_EVENTS) for each in personas])
        own = found.points, found.scatters, found.shares, found.sizes, found.radii
        if overlap is None:
            nothing = np.zeros((0, len(found)))
            overlap = Overlap(known[:0], nothing, nothing, known[:0])
        before, now, then, _, is_exact = overlap
        return heirs(known, places, widths, *own, before, now, then, is_exact).tolist()

    def _tell(self, overlap: Overlap, found: Clusters) -> None:
        """Note the merges and splits. Here `overlap` has a column for each group."""
        ids, before = found.ids.tolist(), overlap.ids
        takers: dict[int, set[int]] = {}
        givers: dict[int, set[int]] = {}
        for old, new in passes(before, found.ids, overlap.now, overlap.then, found.shares).tolist():
            takers.setdefault(old, set()).add(new)
            givers.setdefault(new, set()).add(old)
        lasting = set(ids).intersection(before.tolist())
        for old in sorted(takers, key=lambda old: len(takers[old]) == 1):
            if len(into := takers[old] | ({old} & lasting)) > 1:
                self.changes.append(SegmentChange(type="split", ids=[old], into=sorted(into)))
        for new in ids:
            if len(parts := givers.get(new, set()) | ({new} & lasting)) > 1:
                self.changes.append(SegmentChange(type="merged", ids=sorted(parts), into=[new]))
        del self.changes[:-MOST_SEGMENT_CHANGES]

    def _settle(self, found: Clusters, homes_follow: bool) -> None:
        sizes = found.sizes.tolist()
        for row, number in enumerate(found.ids.tolist()):
            persona = self.personas.pop(number, _UNBORN)
            if homes_follow or persona.events < min(SETTLED_EVENTS, sizes[row] + 1):
                home, radius = found.centers[row].tobytes(), found.radii.item(row)
                persona = Persona(home, sizes[row], persona.name, radius)
            self.personas[number] = persona
        while len(self.personas) > len(sizes) + MOST_SEGMENTS:
            del self.personas[next(iter(self.personas))]


class Told(msgspec.Struct, omit_defaults=True):
    """The segments of the last message. Only the next one's `segment_changes` rest on it."""

    ids: list[int] = []
    next_id: int = 0

    def tell(self, ids: list[int], merges_and_splits: list[SegmentChange]) -> list[SegmentChange]:
        """The changes that lead to `ids`. Each id that comes or goes is in one at least."""
        sources, results = set(ids), set(self.ids)
        for change in merges_and_splits:
            sources.update(change.ids)
            results.update(change.into or ())
        changes = [
            SegmentChange(type="born", ids=[number], returned=number < self.next_id)
            for number in sorted(sources - results)
        ]
        changes += merges_and_splits
        for number in sorted(results - sources):
            changes.append(SegmentChange(type="ended", ids=[number]))
        self.ids, self.next_id = ids, max(self.next_id - 1, -1, *ids) + 1
        return changes
