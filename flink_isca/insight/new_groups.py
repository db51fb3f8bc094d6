"""Find the cluster in which a distant group has taken hold, unless that group is known."""

from collections.abc import Mapping

import msgspec
import numpy as np

from flink_isca.compiled.distance import nearest
from flink_isca.compiled.layout import Array
from flink_isca.insight.grouping import group
from flink_isca.insight.lineage import Grouping, Persona
from flink_isca.insight.review import Review
from flink_isca.insight.tables import padded
from flink_isca.model.settings import ModelSettings
from flink_isca.model.view import Clusters

_REMEMBERED, _HOME_RADII = 12, 2.0
_YOUNG_SIZE = 256  # events


class Sighting(msgspec.Struct):
    center: bytes  # float64, in input units
    gap: float  # its squared distance from all that was known

    def holds(self, clusters: Clusters) -> Array:
        """Which clusters are much nearer to it than it was to anything."""
        return _gaps(clusters, self.center) < self.gap / 2


class NewGroups(msgspec.Struct, omit_defaults=True):
    places: list[Sighting] = []  # of the last ones, so that none is announced twice
    # At the last two reviews:
    newest_clusters: tuple[int, int] = (-1, -1)
    newest_personas: tuple[int, int] = (-1, -1)

    def follow(self, review: Review) -> None:
        cluster, persona = review.scene.clusters.ids[-1], review.grouping.segments.ids[-1]
        self.newest_clusters = self.newest_clusters[1], int(cluster)
        self.newest_personas = self.newest_personas[1], max(self.newest_personas[1], int(persona))

    def find(
        self,
        review: Review,
        is_auto: bool,
        personas: Mapping[int, Persona],
        model: ModelSettings,
    ) -> int | None:
        """The row of a new group's cluster. `personas` has the absent ones too."""
        clusters = review.scene.shown
        is_new = clusters.sizes <= 2 * review.flow.unreviewed + model.newcomer_size
        is_new &= clusters.ids > self.newest_clusters[0]
        # Its first events may have been counted at an old cluster, from which it then split.
        is_new |= (clusters.ids > self.newest_clusters[1]) & (clusters.sizes <= _YOUNG_SIZE)
        # The group may have been split already, and its other half is no old cluster.
        is_old = ~is_new & (clusters.ids <= self.newest_clusters[1])
        for known in self.places:
            is_known = known.holds(clusters)
            is_new, is_old = is_new & ~is_known, is_old | is_known
        new = np.flatnonzero(is_new & (clusters.sizes >= min(3, model.newcomer_size)))
        if not len(new) or not len(old := np.flatnonzero(is_old)):
            return None
        # A set number of segments would not do, since it may be anything.
        seen = review.scene.clusters
        segments, groups = review.grouping if is_auto else Grouping.by_id(seen, group(seen))
        points = clusters.points
        hosts, gaps = nearest(points[new], points[old], np.ones(points.shape[1]))
        fringes = np.maximum(
            segments.scatters[groups], model.newcomer_distance**2 * clusters.scatters
        )
        striking = (gaps > fringes[old[hosts]]) * gaps * clusters.sizes[new]
        for number, persona in personas.items():
            if number <= self.newest_personas[0]:  # One that is back after a weekend is not new.
                own = clusters.space.squares(np.array(_HOME_RADII * persona.radius))
                striking *= _gaps(clusters, persona.home)[new] >= np.maximum(gaps / 2, own)
        if not striking.any():
            return None
        row = new[best := striking.argmax()]
        found = Sighting(clusters.centers[row].tobytes(), float(gaps[best]))
        self.places = [*self.places, found][-_REMEMBERED:]
        return int(row)


def _gaps(clusters: Clusters, center: bytes) -> Array:
    point = clusters.locate(padded(np.frombuffer(center).copy(), clusters.centers.shape[1])[None])
    return ((clusters.points - point) ** 2).sum(axis=1)
