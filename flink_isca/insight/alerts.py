"""Alerts: a segment's share halves, an anchor goes quiet, a new group appears."""

import math
from collections.abc import Collection, Iterator, Mapping

import msgspec
import numpy as np

from flink_isca.compiled.distance import nearest
from flink_isca.compiled.layout import Array
from flink_isca.insight.alert_log import Moment
from flink_isca.insight.annotation import Scene
from flink_isca.insight.grouping import group
from flink_isca.insight.landmarks import Landmarks, rows_of
from flink_isca.insight.lineage import Grouping
from flink_isca.insight.tables import padded
from flink_isca.insight.traffic import SIGNIFICANT, Flow, log_likelihood_ratio
from flink_isca.model.settings import ModelSettings
from flink_isca.model.summary import CLUSTER_TRAITS, MOST_NEW_GROUPS, Alert
from flink_isca.model.view import Clusters

# Parts of the usual share. A share that has just halved measures above 0.5 half of the time.
HALVED, QUIET = 0.6, 0.1
RECOVERY = 0.15  # A fall is over this far above its limit.
ENOUGH_EVENTS = 400  # A fall is judged on about its last so many expected events.
_DISPERSION_CHECKS = 30


class Fall(msgspec.Struct, omit_defaults=True):
    """A run of checks at which a segment or an anchor had got far fewer events than usual."""

    usual_share: float
    basis: float  # the events behind `usual_share`
    observed: float = 0
    expected: float = 0
    alert: Alert | None = None
    dispersion: float = 1.0  # as it was before the fall

    def extend(self, usual_share: float, arrived: float, all_arrived: float) -> None:
        if self.alert:
            # From now on what is usual may catch up, so that a lasting change stops alerting.
            self.usual_share = usual_share
        coming = self.usual_share * all_arrived
        kept = min(max(ENOUGH_EVENTS * self.dispersion - coming, 0) / (self.expected or 1), 1)
        self.observed = kept * self.observed + arrived
        self.expected = kept * self.expected + coming

    def is_news(self, limit: float) -> bool:
        if self.alert or self.observed > limit * self.expected:
            return False
        evidence = log_likelihood_ratio(self.observed, self.expected, self.basis)
        return evidence >= SIGNIFICANT * self.dispersion

    def __str__(self) -> str:
        share = self.usual_share * self.observed / self.expected
        return f"from {self.usual_share:.1%} to {share:.1%} of events"


class Dispersion(msgspec.Struct):
    """How many times as much a share varies from check to check as chance alone would make it.

    Real events come in runs, such as the lines of one basket, and so are less evidence than their
    number. A lasting change is a single difference, and hardly counts.
    """

    share: float
    events: float
    factor: float = 1.0

    def note(self, arrived: float, events: float) -> None:
        pooled = (self.share * self.events + arrived + 0.5) / (self.events + events + 1)
        by_chance = pooled * (1 - pooled) * (1 / self.events + 1 / events)
        seen = min((arrived / events - self.share) ** 2 / by_chance, 6 * max(self.factor, 1))
        self.share, self.events = arrived / events, events
        self.factor += (seen - self.factor) / _DISPERSION_CHECKS


class NewGroup(msgspec.Struct):
    alert: Alert
    center: bytes  # float64, in input units
    gap: float  # its squared distance from all that was known

    def holds(self, clusters: Clusters) -> Array:
        """Which clusters are much nearer to it than it was to anything."""
        center = padded(np.frombuffer(self.center), clusters.centers.shape[1])
        return ((clusters.points - clusters.locate(center[None])) ** 2).sum(axis=1) < self.gap / 2

    def is_new(self, now: Moment, window: float) -> bool:
        """Without times, a group is new until the key's events have doubled."""
        if now.clock > -math.inf and self.alert.time:
            return abs(now.clock - self.alert.time.timestamp()) < window
        return now.events < 2 * self.alert.events


class Alerts(msgspec.Struct, omit_defaults=True):
    """The alerts in force, and the falls that may become one."""

    segments: dict[int, Fall] = {}
    anchors: dict[int, Fall] = {}  # by cluster id
    dispersions: dict[int, Dispersion] = {}  # by segment id
    anchor_names: dict[int, str] = {}
    new_groups: list[NewGroup] = []
    newest_ids: tuple[int, int] = (-1, -1)  # of clusters, at the last two reviews

    @property
    def in_force(self) -> list[Alert]:
        falls = (*self.segments.values(), *self.anchors.values())
        alerts = [fall.alert for fall in falls if fall.alert]
        alerts += [each.alert for each in self.new_groups]
        return sorted(alerts, key=lambda alert: alert.events)

    def judge(
        self, landmarks: Landmarks, flow: Flow, names: Mapping[int, str], now: Moment
    ) -> None:
        """Begin, extend or end falls, by the events that have arrived at each landmark."""
        table, earlier = landmarks.table, flow.recent + flow.usual
        totals = float(earlier.sum()), float(flow.arrived.sum())
        if not all(totals):
            return
        sizes = table["size"] / max(table["size"].sum(), 1)
        figures = np.array([earlier, flow.arrived, table["share"], sizes])
        ids = np.array(sorted(names))
        rows = ids.searchsorted(table["segment"])
        pooled = np.array([np.bincount(rows, figure, len(ids)) for figure in figures])
        before, known = self.segments, self.dispersions
        self.segments = dict(_falls(before, ids.tolist(), pooled, *totals, HALVED))
        for number, fall in self.segments.items():
            if fall is not before.get(number) and number in known:
                fall.dispersion = max(known[number].factor, 1.0)
            if fall.is_news(HALVED):
                text = f"Segment {number} fell {fall}: {names[number]}"
                fall.alert = now.alert("share_halved", text, segment=number, label=names[number])
        if totals[1] >= ENOUGH_EVENTS:
            self.dispersions = {}
            for number, arrived in zip(ids.tolist(), pooled[1].tolist(), strict=True):
                dispersion = known.get(number) or Dispersion(arrived / totals[1], totals[1])
                dispersion.note(arrived, totals[1])
                self.dispersions[number] = dispersion
        if self.anchor_names:
            own = figures[:, rows_of(table["id"], np.array(list(self.anchor_names)))]
            self.anchors = dict(_falls(self.anchors, list(self.anchor_names), own, *totals, QUIET))
        for number, fall in self.anchors.items():
            if fall.is_news(QUIET):
                text = f"An anchor went quiet, {fall}: {self.anchor_names[number]}"
                fall.alert = now.alert("anchor_quiet", text, cluster=number)

    def follow(
        self, segments: Collection[int], reshaped: Collection[int], anchors: dict[int, str]
    ) -> None:
        """After a review. A fall that is no alert yet ends when its segment gets other borders."""
        self.segments = {
            number: fall
            for number, fall in self.segments.items()
            if number in segments and (fall.alert or number not in reshaped)
        }
        self.anchor_names = anchors
        self.anchors = {number: fall for number, fall in self.anchors.items() if number in anchors}

    def forget_new_groups(self, now: Moment, window: float) -> None:
        self.new_groups = [each for each in self.new_groups if each.is_new(now, window)]

    def find_newcomer(
        self, scene: Scene, auto: Grouping | None, arrived: Array, model: ModelSettings, now: Moment
    ) -> None:
        """The model has seen a distant group take hold. `arrived` is since the last review."""
        clusters = scene.shown
        is_new = clusters.sizes <= 2 * arrived + model.newcomer_size
        is_new &= clusters.ids > self.newest_ids[0]
        # The group may have been split already, and its other half is no old cluster.
        is_old = ~is_new & (clusters.ids <= self.newest_ids[1])
        for known in self.new_groups:
            is_known = known.holds(clusters)
            is_new, is_old = is_new & ~is_known, is_old | is_known
        new = np.flatnonzero(is_new & (clusters.sizes >= min(3, model.newcomer_size)))
        if not len(new) or not len(old := np.flatnonzero(is_old)):
            return
        # A set number of segments would not do, since it may be anything.
        segments, groups = auto or Grouping.by_id(scene.clusters, group(scene.clusters))
        points = clusters.points
        hosts, gaps = nearest(points[new], points[old], np.ones(points.shape[1]))
        fringes = np.maximum(
            segments.scatters[groups], model.newcomer_distance**2 * clusters.scatters
        )
        striking = (gaps > fringes[old[hosts]]) * gaps * clusters.sizes[new]
        if striking.any():
            row = new[best := striking.argmax()]
            text = f"A new group appeared: {scene.labeller.labels(clusters, CLUSTER_TRAITS)[row]}"
            alert = now.alert("new_group", text, cluster=int(clusters.ids[row]))
            found = NewGroup(alert, clusters.centers[row].tobytes(), float(gaps[best]))
            self.new_groups = [*self.new_groups, found][-MOST_NEW_GROUPS:]


def _falls(
    falls: dict[int, Fall],
    ids: list[int],
    figures: Array,
    all_earlier: float,
    all_arrived: float,
    limit: float,
) -> Iterator[tuple[int, Fall]]:
    """Those that begin or go on at this check."""
    for number, (earlier, arrived, by_weight, by_size) in zip(ids, figures.T.tolist(), strict=True):
        # Counts that came with new ground may have been another's, which weight and size show.
        if basis := min(earlier, max(by_weight, by_size) * all_earlier):
            fall, share = falls.get(number), basis / all_earlier
            if not fall and arrived >= (limit + RECOVERY) * (share * all_arrived):
                continue
            # A usual share that rests on a key's first few events may have been chance.
            if not fall or (not fall.alert and fall.basis < basis / 3):
                fall = Fall(share, basis)
            fall.extend(share, arrived, all_arrived)
            if fall.observed < (limit + RECOVERY) * fall.expected:
                yield number, fall
