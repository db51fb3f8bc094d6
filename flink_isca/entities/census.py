"""One step's work: learn each live profile once, and then find each entity's cluster.

Only one block's sums are in memory at a time.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from flink_isca.compiled.layout import Array
from flink_isca.entities.blocks import Roll, Sums
from flink_isca.entities.ledger import ACTIVITY, Ledger
from flink_isca.entities.profiles import Profiler
from flink_isca.entities.records import moment_of
from flink_isca.entities.settings import SILENT_WINDOWS
from flink_isca.entities.sums import LAST
from flink_isca.entities.timing import Timing
from flink_isca.entities.units import Units
from flink_isca.model import Model
from flink_isca.model.compact import rounded
from flink_isca.model.summary import EXEMPLARS, Summary
from flink_isca.model.view import Clusters
from flink_isca.settings import Settings

_SAMPLE, _SAMPLE_VALUES = 8192, 1 << 22  # the most of either, from which the units are chosen
_KEPT_BYTES = 256 << 20
_EARLY = 2048  # The first entities are scored again at the end, since few came before them.
_STAYING = 1.2  # times the distance to the nearest cluster


class Live(NamedTuple):
    """A block's live entities."""

    start: int
    roll: Roll  # of all its entities
    rows: Array  # those that are live
    sums: Sums  # of those


class Profiles(NamedTuple):
    """A block's live entities, as the model sees them."""

    start: int
    rows: Array  # in the block's roll
    ids: Array
    values: Array
    before: Array  # their segments at the last step, or -1


class Census:
    """`summary` has the clusters, whose sizes count entities, and as yet no segments."""

    def __init__(self, settings: Settings, ledger: Ledger, timing: Timing) -> None:
        ledger.settle()
        self._settings, self._ledger, self.now = settings, ledger, timing.now
        self._oldest = self.now - SILENT_WINDOWS * settings.entity.window
        age = max(self.now - timing.since, 0)
        self.profiler = Profiler(settings, ledger.index.vocabularies, self.now, age)
        self.units = Units(self.profiler, self._sample(), settings.model)
        self._kept: list[Profiles] | None = None
        self.scores: dict[int, Array] = {}  # of each block's live entities, by its start
        self.summary = self._learn()
        # By each block's start: its live rows, and their places among the summary's clusters.
        self.places: dict[int, tuple[Array, Array]] = {}
        # By each segment of the last step: how many of its entities are now in each cluster.
        self.overlaps: dict[int, Array] = {}
        self._assign()

    @property
    def segments(self) -> Array:
        """The segment of each place, once the summary has them. Place -1 has none."""
        owners = {number: own.id for own in self.summary.segments for number in own.members}
        return np.array([*(owners[cluster.id] for cluster in self.summary.clusters), -1])

    @property
    def labels(self) -> dict[int, str]:
        """A segment's name has no figures, and so its entities need no record as those move."""
        return {segment.id: segment.name or segment.label for segment in self.summary.segments}

    def blocks(self) -> Iterator[Live]:
        for start, roll in self._ledger.rolls():
            sums = self._ledger.sums(start, roll)
            is_live = ~roll.marks["forgotten"] & (sums.tables[ACTIVITY][:, LAST] > self._oldest)
            if len(rows := np.flatnonzero(is_live)):
                yield Live(start, roll, rows, sums if is_live.all() else sums.take(rows))

    def profiles(self) -> Iterator[Profiles]:
        """Reading state costs more than the rest, so they are kept if there is room."""
        if self._kept is not None:
            yield from self._kept
            return
        kept, size = [], 0
        for block in self.blocks():
            before = block.roll.marks["segment"][block.rows] - 1
            ids, rows = block.roll.ids[block.rows], self.units.rows(block.sums.tables)
            yield (found := Profiles(block.start, block.rows.astype(np.int32), ids, rows, before))
            if (size := size + rows.nbytes + ids.nbytes) <= _KEPT_BYTES:
                kept.append(found)
        self._kept = kept if size <= _KEPT_BYTES else None

    def hold_borders(self) -> None:
        """Once there are segments: an entity stays in its last one while that is nearly as near.

        Each step has new clusters, and so those near a border would otherwise cross it by chance.
        """
        clusters, segments = Clusters.of(self.summary), self.segments
        lasting = sorted(self.overlaps.keys() & self.labels.keys())
        named = [name.encode() for own in self.summary.clusters for name in own.exemplars]
        for block in self.profiles() if len(lasting) > 1 else ():
            places, before = self.places[block.start][1], block.before
            now = segments[places]
            is_moved = (now != before) & np.isin(now, lasting) & np.isin(before, lasting)
            moved = np.flatnonzero(is_moved)
            moved = moved[~np.isin(block.ids[moved], np.array(named, "S"))]
            rows = block.values[moved]
            least = clusters.nearest(rows)[1]
            for segment in np.unique(before[moved]):
                own, were = np.flatnonzero(segments == segment), before[moved] == segment
                found, distances = clusters.space.nearest(rows[were], clusters.centers[own])
                stays = distances <= _STAYING * least[were]
                places[moved[were][stays]] = own[found[stays]]
        self._recount()
        self._kept = None

    def _sample(self) -> dict[str, Array]:
        """The first entities are a fair sample, since they are in the order of a hash."""
        parts, count, most = [], 0, 0
        for block in self.blocks():
            parts.append(tables := block.sums.tables)
            most = min(_SAMPLE, _SAMPLE_VALUES // sum(own.shape[1] for own in tables.values()))
            if (count := count + len(block.rows)) >= most:
                break
        names = parts[0] if parts else ()
        return {name: np.concatenate([part[name] for part in parts])[:most] for name in names}

    def _learn(self) -> Summary:
        profiler, space = self.profiler, self.units.space
        settings = replace(
            self._settings.model,
            scale="cosine" if space.cosine else "none",
            scale_half_life=None,
            decay_factor=1.0,
            outlier_deviations=None,
            max_missing_rate=1.0,
        )
        model = Model(settings, profiler.features)
        early = []
        for block in self.profiles():
            rows = space.compressed(block.values) / space.scale
            scores = self.scores[block.start] = np.empty(len(rows))
            if (count := _EARLY - model.events) > 0:
                early.append((rows[:count], scores[:count]))
            model.learn(rows, scores=scores)
        for rows, scores in early:
            scores[:] = model.anomaly_scores(rows)
        summary = model.summary()
        summary.scale, summary.fields, summary.changes = space.scale.tolist(), profiler.fields, []
        summary.described = list(self._settings.input.described)
        summary.changes_dropped = summary.skipped = 0
        if space.compression is not None and space.compression.any():
            summary.compression = space.compression.tolist()
        summary.time = moment_of(self.now)
        centers = rounded(space.expanded(model.published.centers * space.scale), profiler.fields)
        for cluster, center in zip(summary.clusters, centers.tolist(), strict=True):
            cluster.center, cluster.last_update = center, summary.time
        return summary

    def _assign(self) -> None:
        summary, clusters = self.summary, Clusters.of(self.summary)
        lacking = np.array([EXEMPLARS] * len(clusters) + [0])
        reach = np.append(clusters.radii, 0) + 1e-6
        for block in self.profiles():
            (places, distances), before = clusters.nearest(block.values), block.before
            self.places[block.start] = block.rows, places.astype(np.int32)
            for segment in np.unique(before[before >= 0]).tolist():
                found = np.bincount(1 + places[before == segment], minlength=1 + len(clusters))
                self.overlaps[segment] = self.overlaps.get(segment, 0) + found[1:]
            typical = np.flatnonzero((lacking[places] > 0) & (distances <= reach[places]))
            for place, name in zip(places[typical], block.ids[typical], strict=True):
                if lacking[place]:
                    lacking[place] -= 1
                    summary.clusters[place].exemplars += (name.decode(),)
        self._drop_empty()

    def _drop_empty(self) -> None:
        summary, kept = self.summary, self._recount() > 0
        summary.clusters = [cluster for cluster in summary.clusters if cluster.size]
        renumbered = np.append(kept.cumsum() - 1, -1).astype(np.int32)
        self.places = {at: (rows, renumbered[own]) for at, (rows, own) in self.places.items()}
        self.overlaps = {segment: own[kept] for segment, own in sorted(self.overlaps.items())}

    def _recount(self) -> Array:
        """A size is the number of the entities that point at the cluster or segment."""
        summary = self.summary
        counts = np.zeros(1 + len(summary.clusters), np.int64)
        for _, places in self.places.values():
            counts += np.bincount(1 + places, minlength=len(counts))
        summary.entities, summary.hidden_size = int(counts.sum()), int(counts[0])
        for cluster, size in zip(summary.clusters, counts[1:].tolist(), strict=True):
            cluster.size, cluster.weight = size, float(size)
        sizes = {cluster.id: cluster.size for cluster in summary.clusters}
        for segment in summary.segments:
            segment.size = sum(map(sizes.__getitem__, segment.members))
        for own in summary.clusters + summary.segments:
            own.share = round(own.size / max(summary.entities, 1), 7)
        return counts[1:]
