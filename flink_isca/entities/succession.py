"""Segments that keep their ids through a run of unrelated models of the same entities.

The usual grouping finds the groups that stand apart. But customers are mostly one mass, which that
would cut in another way at every step. So a mass is cut by k-means, from its last borders.
"""

import dataclasses
from collections.abc import Mapping

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.entities.units import Chance
from flink_isca.insight.annotation import Scene, loyalty_to
from flink_isca.insight.grouping import group
from flink_isca.insight.kmeans import refine, renumbered, spread_out
from flink_isca.insight.lineage import Lineage, Overlap, Persona, Told
from flink_isca.insight.separation import Spread
from flink_isca.insight.settings import InsightSettings
from flink_isca.insight.tables import padded
from flink_isca.model.summary import MOST_SEGMENTS, Summary
from flink_isca.model.view import Clusters, average

_APART, _WELL_APART = 1.85, 2.1  # separations, which the halves of no mass reach
_MINOR, _FAR_APART = 0.02, 2.5  # A group of under this share needs that separation.
_BLUR = 1 / 8  # of the variance of chance. It closes the gaps between 0, 1 and 2 purchases.
_LEAST_DIVIDED = 0.15
_MASS, _STILL_MASS = 0.75, 0.6  # the share of a group that is cut
_MOST_CUTS, _MEMBERS_PER_CUT = 6, 25
_TELLING, _ONLY_LUCK = 2.0, 1.3  # levels
_BETTER = 0.1  # by this share of the error, new cuts replace the old
_STARTS, _ROUNDS, _WARM_ROUNDS = 8, 30, 2


class Succession(msgspec.Struct, omit_defaults=True):
    lineage: Lineage = msgspec.field(default_factory=Lineage)
    told: Told = msgspec.field(default_factory=Told)
    features: list[str] = []
    events: int = 0

    def annotate(
        self,
        summary: Summary,
        settings: InsightSettings,
        members: Mapping[int, Array],
        chance: Chance,
        is_young: bool,
    ) -> None:
        """Fill in the next model's summary, whose features may differ from the last one's.

        `members` has, for each of the last segments, how many of its members each cluster holds.
        Only a step and the end of the input draw new borders.
        """
        if summary.clusters:
            scene = Scene(Clusters.of(summary), summary.features)
            clusters, overlap = scene.clusters, Overlap.by_members(members, scene.clusters)
            if overlap is None or summary.reason in ("step", "end"):
                self._realign(summary.features)
                loyalty, self.events = loyalty_to(self.events, summary.events), summary.events
                cutter = _Cutter(clusters, chance, overlap and overlap.held, loyalty)
                # The first few events of each entity would found personas of luck, and use up ids.
                is_early = is_young and summary.reason != "end" and not cutter.is_telling
                groups = cutter.groups(1 if is_early else settings.wanted)
                grouping = scene.named(self.lineage, self.lineage.adopt(clusters, groups, overlap))
            else:
                grouping = scene.held(overlap)
            scene.annotate(summary, settings, grouping, self.lineage)
        ids = [segment.id for segment in summary.segments]
        summary.segment_changes = self.told.tell(ids, self.lineage.changes)
        self.lineage.changes = []

    def _realign(self, features: list[str]) -> None:
        if features == self.features:
            return
        known = {feature: column for column, feature in enumerate(self.features)}
        columns = [known.get(feature, -1) for feature in features]
        for number, persona in self.lineage.personas.items():
            home = padded(np.frombuffer(persona.home), len(known) + 1)[columns]
            self.lineage.personas[number] = Persona(home.tobytes(), persona.events, persona.name)
        self.features = list(features)


class _Cutter:
    def __init__(
        self, clusters: Clusters, chance: Chance, held: Array | None, loyalty: float
    ) -> None:
        self._clusters, self._chance, self._loyalty = clusters, chance, loyalty
        self._held = None if held is None else renumbered(held)

    @property
    def is_telling(self) -> bool:
        return self._levels(np.arange(len(self._clusters))) >= _TELLING

    def groups(self, wanted: int | None) -> Array:
        clusters = self._clusters
        if wanted == 1 or len(clusters) == 1:
            return np.zeros(len(clusters), np.int64)
        groups = self._apart(np.arange(len(clusters)))
        parts = [np.flatnonzero(groups == number) for number in range(groups.max() + 1)]
        if len(parts) > (wanted or MOST_SEGMENTS - _MOST_CUTS):
            return group(clusters, wanted, self._held, self._loyalty)
        counts = self._shared_out(parts, wanted) if wanted else list(map(self._cuts_of, parts))
        for rows, count in zip(parts, counts, strict=True):
            if count > 1:
                groups[rows] = groups.max() + 1 + self._cut(rows, count)
        return renumbered(groups)

    def _apart(self, rows: Array) -> Array:
        """The groups among these clusters that have a gap between them."""
        own = _taken(self._clusters, rows)
        held = None if self._held is None else renumbered(self._held[rows])
        spread = Spread.of(own)
        spread = spread._replace(variances=spread.variances + _BLUR * self._chance.along_a_line)

        def joined(found: Array, bar: float) -> Array:
            everyone = np.zeros(found.max() + 1, np.int64)
            found = renumbered(spread.join(found, everyone, everyone == 0, bar))
            is_minor = np.bincount(found, self._clusters.shares[rows]) < _MINOR
            return renumbered(spread.join(found, 0 * is_minor, is_minor, _FAR_APART))

        groups = joined(group(own, None, held, self._loyalty), _APART)
        if held is not None:  # The old cuts of a mass may run across gaps that have opened since.
            groups = max(groups, joined(group(own), _WELL_APART), key=np.max)
        if len(rows) == len(self._clusters) and groups.any():  # A coarse cut may hide finer ones.
            for part in [np.flatnonzero(groups == number) for number in range(groups.max() + 1)]:
                if self._clusters.shares[part].sum() >= _LEAST_DIVIDED:
                    groups[part] = groups.max() + 1 + self._apart(part)
        return renumbered(groups)

    def _cuts_of(self, rows: Array) -> int:
        """A mass has as many segments as can be told apart in it, up to a few."""
        before = len(self._held_in(rows))
        if self._clusters.shares[rows].sum() < (_STILL_MASS if before > 1 else _MASS):
            return 1
        most = min(_MOST_CUTS, self._clusters.sizes[rows].sum() / _MEMBERS_PER_CUT)
        due = min(most, self._levels(rows))
        stays = before and abs(before - due) < 1 + self._loyalty and due >= _ONLY_LUCK
        return before if stays else round(due)

    def _shared_out(self, parts: list[Array], wanted: int) -> list[int]:
        errors = [self._variance(rows) * self._clusters.shares[rows].sum() for rows in parts]
        counts, rooms = np.ones(len(parts), np.int64), np.array(list(map(len, parts)))
        for _ in range(min(wanted, rooms.sum()) - len(parts)):
            counts[np.where(counts < rooms, errors / counts**2, -1).argmax()] += 1
        return counts.tolist()

    def _cut(self, rows: Array, count: int) -> Array:
        points, shares = self._clusters.points[rows], self._clusters.shares[rows]
        count, random = min(count, len(rows)), np.random.default_rng(0)
        starts = [points[spread_out(points, shares, count)]]
        for _ in range(_STARTS):
            starts.append(random.choice(points, count, replace=False, p=shares / shares.sum()))
        tried = [refine(points, shares, start, _ROUNDS) for start in starts]
        best, error = min(tried, key=lambda found: (-found[0].max(), found[1]))
        if self._held is not None and len(before := self._held_in(rows)):
            centers = average(points, shares, self._held[rows], self._held.max() + 1)[0]
            start = centers[before[:count]]
            while len(start) < count:  # A new segment begins where the old ones serve worst.
                gaps = ((points[:, None] - start) ** 2).sum(axis=2).min(axis=1)
                start = np.vstack([start, points[(gaps * shares).argmax()]])
            rounds = _WARM_ROUNDS if len(before) == count else _ROUNDS
            kept, kept_error = refine(points, shares, start, rounds)
            if kept.max() == best.max() and error >= (1 - _BETTER * self._loyalty) * kept_error:
                return kept
        return best

    def _held_in(self, rows: Array) -> Array:
        """The last segments that lie mostly in these clusters, the largest first."""
        if self._held is None:
            return np.empty(0, np.int64)
        whole = np.bincount(self._held, shares := self._clusters.shares)
        inside = np.bincount(self._held[rows], shares[rows], len(whole))
        order = np.argsort(-inside, kind="stable")
        return order[inside[order] > whole[order] / 2]

    def _levels(self, rows: Array) -> float:
        """1 if the entities differ only by luck, and 1 more for each variance of luck beyond it."""
        real = max(self._variance(rows) - self._chance.total, 0)
        return 1 + real / (self._chance.largest or 1e-300)

    def _variance(self, rows: Array) -> float:
        points, shares = self._clusters.points[rows], self._clusters.shares[rows]
        gaps = ((points - np.average(points, 0, shares)) ** 2).sum(axis=1)
        return float(np.average(gaps + self._clusters.scatters[rows], weights=shares))


def _taken(clusters: Clusters, rows: Array) -> Clusters:
    names = ("ids", "centers", "weights", "radii", "sizes", "present")
    columns = {name: own[rows] for name in names if (own := getattr(clusters, name)) is not None}
    return dataclasses.replace(clusters, **columns)
