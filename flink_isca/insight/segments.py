"""Group the spheres into segments that keep their ids from one message to the next."""

import itertools
from typing import NamedTuple, Self

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.insight.grouping import group
from flink_isca.insight.kmeans import refine
from flink_isca.insight.labels import labels
from flink_isca.insight.spheres import Spheres
from flink_isca.model.summary import EXEMPLARS, SEGMENT_TRAITS, Segment, Summary

# A fresh grouping replaces the old one of the same number if its error is under this share.
_BETTER = 0.9
_WORSE = 1.05
_MOST_UNEXAMINED = 16


class Grouping(NamedTuple):
    segments: Spheres  # in order of id
    groups: Array  # each sphere's row in `segments`
    reshaped: list[int]  # the segments that were given other ground


class Segmenter(msgspec.Struct, omit_defaults=True):
    """Remembers where the last message's segments were."""

    ids: list[int] = []
    seeds: bytes = b""  # float64, in input units. A sphere belongs to the nearest.
    next_id: int = 0
    error: float = 0  # when better borders were last looked for
    unexamined: int = 0  # messages since then

    @classmethod
    def after(cls, summary: Summary) -> Self:
        ids = [segment.id for segment in summary.segments]
        centers = np.array([segment.center for segment in summary.segments], float)
        return cls(ids, centers.tobytes(), max(ids, default=-1) + 1)

    def regroup(self, spheres: Spheres, wanted: int | None, in_haste: bool = False) -> Grouping:
        """Old borders stay while they serve, so that a segment changes only as its events do.

        `in_haste`, it seldom looks for better ones unless the old ones have begun to fit worse.
        """
        if not self.ids:
            return self._adopt(spheres, group(spheres, wanted)[0], {}, [])
        known = spheres.locate(np.frombuffer(self.seeds).reshape(len(self.ids), -1).copy())
        held, held_error = refine(spheres.points, spheres.weights, known, 1)
        is_whole = _count(held) == len(known)
        self.unexamined += 1
        is_calm = is_whole and wanted in (None, len(known)) and held_error <= _WORSE * self.error
        if not (in_haste and is_calm and self.unexamined < _MOST_UNEXAMINED):
            groups, error = group(spheres, wanted, len(known))
            self.unexamined, self.error = 0, held_error
            if not is_whole or _count(groups) != len(known) or error < _BETTER * held_error:
                self.error = float(error)
                return self._adopt(spheres, groups, *self._inherit(spheres, known, held, groups))
        segments = spheres.pooled(held, np.array(self.ids))
        # The seeds follow the centres where that takes no sphere across a border.
        if (refine(spheres.points, spheres.weights, segments.points, 1)[0] == held).all():
            self.seeds = segments.centers.tobytes()
        return Grouping(segments, held, [])

    def _adopt(
        self, spheres: Spheres, groups: Array, heirs: dict[int, int], reshaped: list[int]
    ) -> Grouping:
        # New ids go in the order of the oldest members, so they seldom differ between two reads.
        present = list(dict.fromkeys(groups.tolist()))
        for number in present:
            if number not in heirs:
                heirs[number] = self.next_id
                self.next_id += 1
        present.sort(key=heirs.__getitem__)
        rows = np.zeros(max(present) + 1, np.int64)
        rows[present] = range(len(present))
        groups, self.ids = rows[groups], [heirs[number] for number in present]
        segments = spheres.pooled(groups, np.array(self.ids))
        self.seeds = segments.centers.tobytes()
        return Grouping(segments, groups, reshaped)

    def _inherit(
        self, spheres: Spheres, known: Array, old: Array, new: Array
    ) -> tuple[dict[int, int], list[int]]:
        """Pass each old id to a new group that shares its spheres, the nearest pairs first."""
        overlaps = np.zeros((len(known), new.max() + 1))
        np.add.at(overlaps, (old, new), spheres.weights)
        gaps = [((spheres.points - center) ** 2).sum(axis=1) for center in known]
        masses = overlaps.sum(axis=0)
        remoteness = np.array([np.bincount(new, spheres.weights * gap) for gap in gaps])
        pairs = np.argwhere(overlaps > 0.25 * masses).tolist()
        pairs.sort(key=lambda pair: remoteness[pair[0], pair[1]] / masses[pair[1]])
        heirs: dict[int, int] = {}
        reshaped = []
        for before, now in pairs:
            if now not in heirs and self.ids[before] not in heirs.values():
                heirs[now] = self.ids[before]
                if overlaps[before, now] < 0.9 * max(masses[now], overlaps[before].sum()):
                    reshaped.append(self.ids[before])
        return heirs, reshaped


def _count(groups: Array) -> int:
    return np.count_nonzero(np.bincount(groups))


def build_segments(
    summary: Summary, spheres: Spheres, segments: Spheres, groups: Array, spread: Array
) -> list[Segment]:
    """`segments` as the message shows them, but for what takes earlier messages to know."""
    heaviest_first = np.lexsort((-spheres.weights, groups)).tolist()
    ordered = (summary.clusters[row] for row in heaviest_first)
    built = []
    for number, count, label, center, radius, size in zip(
        segments.ids.tolist(),
        np.bincount(groups).tolist(),
        labels(segments, spread, summary.features, SEGMENT_TRAITS),
        segments.centers.tolist(),
        segments.radii.tolist(),
        segments.sizes.tolist(),
        strict=True,
    ):
        members = list(itertools.islice(ordered, count))
        exemplars = (
            member.exemplars[rank]
            for rank in range(EXEMPLARS if members[0].exemplars else 0)
            for member in members
            if rank < len(member.exemplars)
        )
        segment = Segment(
            id=number,
            label=label,
            share=round(sum([member.share for member in members]), 7),
            size=int(size),
            center=center,
            radius=float(f"{radius:.6g}"),
            members=sorted([member.id for member in members]),
            exemplars=tuple(dict.fromkeys(itertools.islice(exemplars, EXEMPLARS))),
            anchor=members[0].anchor,
        )
        built.append(segment)
    return built
