"""What has become of the landmarks: their segments, their traffic and their places."""

from functools import cached_property

import numpy as np

from flink_isca.insight.annotation import Scene
from flink_isca.insight.drift import Steps
from flink_isca.insight.landmarks import Landmarks
from flink_isca.insight.lineage import Grouping, Overlap
from flink_isca.insight.traffic import Traffic
from flink_isca.model.view import Clusters, average

_TRADED = 0.1  # A cluster whose size is this far from what its events explain has traded some.
_GROWN = 0.5
_CALM_SHARE, _CALM_RADII = 0.02, 0.1


class Descent:
    """From the last review to today's clusters. Making one changes nothing."""

    def __init__(self, landmarks: Landmarks, traffic: Traffic, clusters: Clusters) -> None:
        self._table, self._clusters = landmarks.table, clusters
        self._ties = landmarks.ties(clusters)
        self.overlap = Overlap.by_position(landmarks, self._ties, clusters)
        self.flow = traffic.carried(self._ties, clusters)
        # The events that the model held then, and holds now.
        self.sizes = sum(self._table["size"].tolist()), clusters.events

    @property
    def _is_grown(self) -> bool:
        """Or else the landmarks rest on few of today's events, and a move is only settling in."""
        then, now = self.sizes
        return then >= _GROWN * now

    @cached_property
    def steps(self) -> tuple[Steps, Steps]:
        """Of the clusters, and of the segments within their old borders."""
        table, clusters, overlap, ties = self._table, self._clusters, self.overlap, self._ties
        before, same = ties.points, ties.same
        traded = np.abs(clusters.sizes - table["size"][same] - self.flow.unreviewed)
        is_own = (same >= 0) & (traded <= _TRADED * clusters.sizes)
        rows, count = overlap.ids.searchsorted(table["segment"]), len(overlap.ids)
        then = average(before, table["share"].astype(float), rows, count)[0]
        now, shares = average(clusters.points, clusters.shares, overlap.held, count)
        return (
            Steps(clusters.ids, clusters.points - before.take(same, axis=0), is_own),
            Steps(overlap.ids, now - then, (shares > 0) & self._is_grown),
        )

    def held_if_calm(self, scene: Scene) -> Grouping | None:
        """The segments within their old borders, if they are much as they were."""
        if not self._is_grown:
            return None
        held = scene.held(self.overlap)
        return held if self._is_calm(held) else None

    def _is_calm(self, held: Grouping) -> bool:
        if len(held.segments) < len(self.overlap.ids):
            return False
        shifted = np.abs(held.segments.shares - self.overlap.then.sum(axis=1)).sum() / 2
        moved = (self.steps[1].steps ** 2).sum(axis=1)
        return shifted < _CALM_SHARE and (moved <= _CALM_RADII**2 * held.segments.scatters).all()
