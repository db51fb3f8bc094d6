"""One step's work: learn each live profile once, and then find each entity's cluster.

Only one block's sums are in memory at a time.
"""

import math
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
from flink_isca.model import Model
from flink_isca.model.settings import ModelSettings
from flink_isca.model.space import Space
from flink_isca.model.summary import EXEMPLARS, Summary
from flink_isca.model.view import Clusters
from flink_isca.settings import Settings

_SAMPLE, _SAMPLE_VALUES = 8192, 1 << 22  # the most of either, from which the units are chosen


class Live(NamedTuple):
    """A block's live entities."""

    start: int
    roll: Roll  # of all its entities
    rows: Array  # those that are live
    sums: Sums  # of those


class Census:
    """`summary` has the clusters, whose sizes count entities, and as yet no segments."""

    def __init__(self, settings: Settings, ledger: Ledger, clock: float, since: float) -> None:
        """`since` is the time of the key's first event. Without times the clock is -infinity."""
        ledger.settle()
        self._settings, self._ledger = settings, ledger
        self.now, self._oldest = clock, -math.inf
        if clock > -math.inf:
            # In a file that is sorted by entity, the clock is only that of the last one.
            if len(lasts := self._sample().get(ACTIVITY, np.empty((0, 1)))[:, LAST]):
                self.now = max(clock, float(np.median(lasts)))
            self._oldest = self.now - SILENT_WINDOWS * settings.entity.window
        age = max(self.now - since, 0) if clock > -math.inf else 0
        self.profiler = Profiler(settings, ledger.index.vocabularies, self.now, age)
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

    def _space(self) -> Space:
        profiler, scale = self.profiler, self._settings.model.scale
        if scale in ("none", "cosine") or not (sample := self._sample()):
            return Space(np.ones(len(profiler.features)), cosine=scale == "cosine")
        pilot = Model(ModelSettings(max_clusters=2, scale=scale), profiler.features)
        pilot.learn(profiler.rows(sample))
        knees = pilot.published.space.compression
        return profiler.space(sample, np.zeros(len(profiler.features)) if knees is None else knees)

    def _learn(self) -> Summary:
        profiler, space = self.profiler, self._space()
        settings = replace(
            self._settings.model,
            scale="cosine" if space.cosine else "none",
            scale_half_life=None,
            decay_factor=1.0,
            outlier_deviations=None,
            max_missing_rate=1.0,
        )
        model = Model(settings, profiler.features)
        for block in self.blocks():
            model.learn(space.compressed(profiler.rows(block.sums.tables)) / space.scale)
        summary = model.summary()
        summary.scale, summary.fields, summary.changes = space.scale.tolist(), profiler.fields, []
        summary.changes_dropped = summary.skipped = 0
        if space.compression is not None and space.compression.any():
            summary.compression = space.compression.tolist()
        summary.time = moment_of(self.now)
        centers = space.expanded(model.published.centers * space.scale)
        for cluster, center in zip(summary.clusters, centers.tolist(), strict=True):
            cluster.center, cluster.last_update = center, summary.time
        return summary

    def _assign(self) -> None:
        summary, clusters = self.summary, Clusters.of(self.summary)
        width = len(clusters) + 1  # The last column is for entities that are in no cluster.
        counts, lacking = np.zeros(width, np.int64), np.array([EXEMPLARS] * len(clusters) + [0])
        reach = np.append(clusters.radii, 0) + 1e-6
        for block in self.blocks():
            places, distances = clusters.nearest(self.profiler.rows(block.sums.tables))
            self.places[block.start] = block.rows.astype(np.int32), places.astype(np.int32)
            counts += np.bincount(places % width, minlength=width)
            before = block.roll.marks["segment"][block.rows] - 1
            for segment in np.unique(before[before >= 0]).tolist():
                found = np.bincount(places[before == segment] % width, minlength=width)
                self.overlaps[segment] = self.overlaps.get(segment, 0) + found[:-1]
            typical = np.flatnonzero((lacking[places] > 0) & (distances <= reach[places]))
            for place, name in zip(
                places[typical], block.roll.ids[block.rows[typical]], strict=True
            ):
                if lacking[place]:
                    lacking[place] -= 1
                    summary.clusters[place].exemplars += (name.decode(),)
        self._resize(counts)

    def _resize(self, counts: Array) -> None:
        """A cluster's size is that of the entities that point at it, and one with none goes."""
        summary, kept = self.summary, counts[:-1] > 0
        summary.entities, summary.hidden_size = int(counts.sum()), int(counts[-1])
        for cluster, size in zip(summary.clusters, counts.tolist(), strict=False):
            cluster.size, cluster.weight = size, float(size)
            cluster.share = round(size / max(summary.entities, 1), 7)
        summary.clusters = [cluster for cluster in summary.clusters if cluster.size]
        renumbered = np.append(kept.cumsum() - 1, -1).astype(np.int32)
        self.places = {at: (rows, renumbered[own]) for at, (rows, own) in self.places.items()}
        self.overlaps = {segment: own[kept] for segment, own in sorted(self.overlaps.items())}
