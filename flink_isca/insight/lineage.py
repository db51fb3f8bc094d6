"""Segment ids that keep their meaning from one grouping to the next.

An id passes to a group that has most of its weight and little else, and only while that group is
near the place where the id was born. An id that is not in use waits there for its kind to return.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from flink_isca.compiled.distance import nearest
from flink_isca.compiled.layout import Array
from flink_isca.insight.grouping import LEAST_SHARE, group
from flink_isca.insight.kmeans import renumbered
from flink_isca.insight.labels import Labeller
from flink_isca.insight.landmarks import Landmarks, Ties
from flink_isca.insight.names import Name, TellingWords, renamed
from flink_isca.insight.neighbours import gaps_between, pair_gaps
from flink_isca.insight.tables import padded
from flink_isca.model.summary import MOST_SEGMENT_CHANGES, MOST_SEGMENTS, SegmentChange
from flink_isca.model.view import Clusters

_MOST_OF = 0.6
_PART_OF = 0.25
# A segment may be a radius from its home or, if that is more, this part of all events' deviation.
_OF_DEVIATION = 0.4
_TO_RETURN = 0.55  # the part of that distance within which an absent one returns
_SETTLED_EVENTS = 100  # A home follows its segment until it rests on this many.


class Persona(msgspec.Struct, frozen=True, omit_defaults=True):
    """What an id stands for."""

    home: bytes = b""  # float64: a centre, in input units
    events: int = 0  # behind `home`
    name: Name = Name()
    radius: float = 0.0  # around `home`

    def is_as_wide(self, found: Clusters, row: int) -> bool:
        """A small part of a segment may have its centre, and is not the same kind for that."""
        if min(self.events, found.sizes[row]) < _SETTLED_EVENTS or not self.radius:
            return True
        overall = found.shares @ found.radii
        return bool(
            max(self.radius, found.radii[row])
            <= 2 * min(self.radius, found.radii[row]) + overall / 10
        )


class Overlap(NamedTuple):
    """A row for each of the last segments and a column for each cluster, in shares of the whole."""

    ids: Array
    now: Array  # the cluster's weight, where it lies on that segment's ground
    then: Array  # the segment's former weight, where it has gone to that cluster
    is_exact: bool = False  # It was counted member by member, so homes have no say.

    @classmethod
    def by_position(cls, landmarks: Landmarks, ties: Ties, clusters: Clusters) -> Self:
        table, count = landmarks.table, len(clusters)
        ids = np.flatnonzero(np.bincount(table["segment"] - (low := table["segment"].min()))) + low
        rows, now = ids.searchsorted(table["segment"]), np.zeros((len(ids), count))
        now[rows[ties.sources], np.arange(count)] = clusters.shares
        then = np.bincount(rows * count + ties.heirs, table["share"], now.size)
        return cls(ids, now, then.reshape(now.shape))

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
        now = then[:, like] / then[:, like].sum(axis=0) * clusters.shares
        return cls(np.array(sorted(members)), now, then / then.sum(), True)

    @property
    def held(self) -> Array:
        """Each cluster's row."""
        return self.now.argmax(axis=0)


class Grouping(NamedTuple):
    segments: Clusters  # in order of id
    groups: Array  # each cluster's row in `segments`

    @classmethod
    def by_id(cls, clusters: Clusters, ids: Array) -> Self:
        """`ids` has that of each cluster's segment."""
        groups = renumbered(ids - ids.min())
        present = np.zeros(groups.max() + 1, np.int64)
        present[groups] = ids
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
        found = clusters.pooled(groups, np.arange(count := groups.max() + 1))
        if overlap is not None:
            members = np.eye(count)[groups]
            overlap = overlap._replace(now=overlap.now @ members, then=overlap.then @ members)
        ids = self._inherit(found, overlap) if self.personas else np.full(count, -1)
        # New ids go in the order of the oldest members, so they seldom differ between two reads.
        for new in dict.fromkeys(groups.tolist()):
            if ids[new] < 0:
                ids[new], self.next_id = self.next_id, self.next_id + 1
        if overlap is not None:
            self._tell(overlap.ids, ids, overlap.now, overlap.then, found.shares)
        self._settle(ids, found, overlap is not None and overlap.is_exact)
        order = ids.argsort()
        return Grouping(_in_order(found, ids, order), order.argsort()[groups])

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
        for number, name in renamed(names, segments, labeller, features, words_of).items():
            if name is not names[number]:
                self.personas[number] = msgspec.structs.replace(self.personas[number], name=name)

    def _inherit(self, found: Clusters, overlap: Overlap | None) -> Array:
        """Each group's old id, or -1. Here `overlap` has a column for each group."""
        ids, known = np.full(len(found), -1), list(self.personas)
        gaps = np.sqrt(gaps_between(self._homes(found), found.points))
        stays, returns = _reaches(found)
        if overlap is not None:
            before, now, then, is_exact = overlap
            is_heir = (now >= _MOST_OF * found.shares) & (then >= _MOST_OF * then.sum(1)[:, None])
            olds, news = (is_heir & (then > 0)).nonzero()
            for number, new in zip(before[olds].tolist(), news.tolist(), strict=True):
                if is_exact or gaps[known.index(number), new] <= stays[new]:
                    ids[new] = number
        # One that was there last time has changed too much, or it would have an heir.
        absent = set(known) - set([] if overlap is None else overlap.ids.tolist())
        near = zip(*((gaps <= returns) & (ids < 0)).nonzero(), strict=True)
        for _, number, new in sorted((gaps[row, new], known[row], new) for row, new in near):
            is_free = number in absent and ids[new] < 0 and number not in ids
            if is_free and self.personas[number].is_as_wide(found, new):
                ids[new] = number
        return ids

    def _homes(self, found: Clusters) -> Array:
        """That of each id, among the `points` of the groups."""
        width = found.centers.shape[1]
        homes = [padded(np.frombuffer(each.home), width) for each in self.personas.values()]
        return found.locate(np.array(homes))

    def _tell(self, before: Array, ids: Array, now: Array, then: Array, shares: Array) -> None:
        """Note the merges and splits. A segment that faded, or came from afar, is in neither."""
        if sorted(ids.tolist()) == before.tolist():
            return
        passed, former = np.minimum(now, 3 * then), then.sum(axis=1)[:, None]
        differ = before[:, None] != ids
        is_gone, is_new = differ.all(axis=1, keepdims=True), differ.all(axis=0)
        is_large = np.minimum(now, then) >= 1.5 * LEAST_SHARE
        went = is_large & (is_gone | is_new) & (passed >= _PART_OF * np.minimum(former, shares))
        olds, news = went.nonzero()
        takers: dict[int, set[int]] = {}
        givers: dict[int, set[int]] = {}
        for old, new in zip(before[olds].tolist(), ids[news].tolist(), strict=True):
            takers.setdefault(old, set()).add(new)
            givers.setdefault(new, set()).add(old)
        lasting = set(ids[~is_new].tolist())
        for old in sorted(takers, key=lambda old: len(takers[old]) == 1):
            if len(into := takers[old] | ({old} & lasting)) > 1:
                self.changes.append(SegmentChange(type="split", ids=[old], into=sorted(into)))
        for new in ids.tolist():
            if len(parts := givers.get(new, set()) | ({new} & lasting)) > 1:
                self.changes.append(SegmentChange(type="merged", ids=sorted(parts), into=[new]))
        del self.changes[:-MOST_SEGMENT_CHANGES]

    def _settle(self, ids: Array, found: Clusters, homes_follow: bool) -> None:
        for row, (number, size) in enumerate(zip(ids.tolist(), found.sizes.tolist(), strict=True)):
            persona = self.personas.pop(number, Persona())
            if homes_follow or persona.events < min(_SETTLED_EVENTS, size + 1):
                home, radius = found.centers[row].tobytes(), found.radii.item(row)
                persona = Persona(home, size, persona.name, radius)
            self.personas[number] = persona
        for number in list(self.personas)[: -len(ids) - MOST_SEGMENTS]:
            del self.personas[number]


def _reaches(found: Clusters) -> tuple[Array, Array]:
    """How far each group may be from the home of an id to keep it, and to take it up again."""
    radii, apart = np.sqrt(found.scatters), pair_gaps(found.points)
    deviation = np.sqrt(found.shares @ (found.scatters + (found.points**2).sum(axis=1)))
    np.fill_diagonal(apart, np.inf)
    # In many dimensions a radius reaches past other groups, so the nearest of those is a limit too.
    reach = np.minimum(
        np.maximum(radii, _OF_DEVIATION * deviation),
        np.maximum(apart.min(axis=1) ** 0.5, radii / 4),
    )
    chance = 2 * radii / np.sqrt(found.sizes + 1)
    return reach + chance, _TO_RETURN * reach + chance


def _in_order(found: Clusters, ids: Array, order: Array) -> Clusters:
    present = None if found.present is None else found.present[order]
    columns = {
        name: getattr(found, name)[order] for name in ("centers", "weights", "radii", "sizes")
    }
    return dataclasses.replace(found, ids=ids[order], present=present, **columns)


class Told(msgspec.Struct, omit_defaults=True):
    """The segments of the last message. Only the next one's `segment_changes` rest on it."""

    ids: list[int] = []
    next_id: int = 0

    def tell(self, ids: list[int], merges_and_splits: list[SegmentChange]) -> list[SegmentChange]:
        """The changes that lead to `ids`. Each id that comes or goes is in one at least."""
        sources = {number for change in merges_and_splits for number in change.ids}
        results = {number for change in merges_and_splits for number in change.into or ()}
        changes = [
            SegmentChange(type="born", ids=[number], returned=number < self.next_id)
            for number in sorted({*ids, *sources} - {*self.ids, *results})
        ]
        changes += merges_and_splits
        changes += [
            SegmentChange(type="ended", ids=[number])
            for number in sorted({*self.ids, *results} - {*ids, *sources})
        ]
        self.ids, self.next_id = ids, max(self.next_id, max(ids, default=-1) + 1)
        return changes
