"""Alerts: a segment's share halves, an anchor goes quiet, a new group appears."""

from collections.abc import Collection, Iterator
from typing import Any

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.insight.grouping import group
from flink_isca.insight.spheres import Spheres
from flink_isca.insight.traffic import SIGNIFICANT, Flow, Traffic, surprise
from flink_isca.model.settings import ModelSettings
from flink_isca.model.summary import MOST_NEW_GROUPS, Alert, Summary

# Parts of the usual share. A share that has just halved measures above 0.5 half of the time.
HALVED, QUIET = 0.6, 0.1
RECOVERY = 0.15  # A fall is over this far above its limit.
ENOUGH_EVENTS = 400  # A fall is judged on about its last so many expected events.
_LEAST_TO_GLANCE = 50  # events. No fall from fewer is certain, and small keys should stay small.


class Fall(msgspec.Struct, omit_defaults=True):
    """A run of messages in which a segment or an anchor got far fewer events than usual."""

    usual_share: float
    basis: float  # the events behind `usual_share`
    observed: float = 0
    expected: float = 0
    alert: Alert | None = None

    def extend(self, flow: Flow, row: int) -> None:
        if self.alert:
            # From now on what is usual may catch up, so that a lasting change stops alerting.
            self.usual_share = flow.basis(row) / flow.all_earlier
        coming = self.usual_share * flow.all_arrived
        kept = min(max(ENOUGH_EVENTS - coming, 0) / (self.expected or 1), 1)
        self.observed = kept * self.observed + float(flow.arrived[row])
        self.expected = kept * self.expected + coming

    def is_certain(self, limit: float) -> bool:
        is_deep = self.observed <= limit * self.expected
        return is_deep and surprise(self.observed, self.expected, self.basis) >= SIGNIFICANT

    @property
    def share(self) -> float:
        return self.usual_share * self.observed / self.expected

    def __str__(self) -> str:
        return f"from {self.usual_share:.1%} to {self.share:.1%} of events"


class NewGroup(msgspec.Struct, omit_defaults=True):
    alert: Alert
    center: bytes  # float64, in input units
    gap: float  # its squared distance from all that was known

    def holds(self, spheres: Spheres) -> Array:
        """Which spheres are much nearer to it than it was to anything."""
        point = spheres.locate(np.frombuffer(self.center)[None].copy())
        return ((spheres.points - point) ** 2).sum(axis=1) < self.gap / 2


class Watch(msgspec.Struct, omit_defaults=True):
    """The alerts in force, and the falls that may become one."""

    segments: dict[int, Fall] = {}
    anchors: dict[int, Fall] = {}  # by cluster id
    new_groups: list[NewGroup] = []
    newest_ids: tuple[int, int] = (-1, -1)  # of clusters, at the last two messages
    # What `glance` looks at: each segment and each anchor, as a group of clusters.
    clusters: bytes = b""  # int64
    groups: bytes = b""  # int64
    limits: list[tuple[float, bool]] = []  # for each group, and whether it has an alert

    @property
    def alerts(self) -> list[Alert]:
        falls = (*self.segments.values(), *self.anchors.values())
        alerts = [fall.alert for fall in falls if fall.alert]
        alerts += [each.alert for each in self.new_groups]
        return sorted(map(msgspec.structs.replace, alerts), key=lambda alert: alert.seq)

    @property
    def watched(self) -> Array:
        """The clusters that `glance` looks at."""
        return np.frombuffer(self.clusters, np.int64)

    def glance(self, traffic: Traffic) -> bool:
        """Whether the events since the last message would raise an alert, or end one."""
        if not self.limits:
            return False
        flow = traffic.glance(self.watched, np.frombuffer(self.groups, np.int64))
        factor = flow.all_arrived / (flow.all_earlier or 1)
        is_settled = all(fall.alert for fall in (*self.segments.values(), *self.anchors.values()))
        for (limit, has_alert), observed, basis in zip(
            self.limits, flow.arrived.tolist(), flow.earlier.tolist(), strict=True
        ):
            expected = basis * factor
            if (observed < (limit + RECOVERY) * expected) == has_alert:
                continue
            is_settled = False
            if has_alert and expected >= ENOUGH_EVENTS / 4:
                return True
            if not has_alert and Fall(0, basis, observed, expected).is_certain(limit):
                return True
        if is_settled:
            traffic.move_on()  # so that these events will not water down a later change
        return False

    def remember(self, summary: Summary, spheres: Spheres, groups: Array) -> None:
        self.newest_ids = self.newest_ids[1], summary.clusters[-1].id
        if summary.events < _LEAST_TO_GLANCE:
            return
        limits = [_limit(self.segments.get(segment.id), HALVED) for segment in summary.segments]
        anchors = [cluster.id for cluster in summary.clusters if cluster.anchor]
        self.limits = limits + [_limit(self.anchors.get(number), QUIET) for number in anchors]
        self.clusters = spheres.ids.tobytes() + np.array(anchors, np.int64).tobytes()
        self.groups = groups.tobytes() + np.arange(len(limits), len(self.limits)).tobytes()

    def check_segments(self, summary: Summary, flow: Flow, reshaped: Collection[int]) -> None:
        rows = {segment.id: row for row, segment in enumerate(summary.segments)}
        falls = {
            number: fall
            for number, fall in self.segments.items()
            if fall.alert or number not in reshaped
        }
        self.segments = dict(_falls(falls, rows, flow, HALVED))
        for number, fall in self.segments.items():
            segment = summary.segments[rows[number]]
            if not fall.alert and fall.is_certain(HALVED):
                text = f"Segment {number} fell {fall}: {segment.anchor or segment.label}"
                fall.alert = _alert(summary, type="share_halved", text=text, segment=number)
            if fall.alert:
                segment.recent_share = round(fall.share, 4)  # without the events before the fall

    def check_anchors(self, summary: Summary, flow: Flow) -> None:
        rows = {cluster.id: row for row, cluster in enumerate(summary.clusters) if cluster.anchor}
        self.anchors = dict(_falls(self.anchors, rows, flow, QUIET))
        for number, fall in self.anchors.items():
            if not fall.alert and fall.is_certain(QUIET):
                text = f"An anchor went quiet, {fall}: {summary.clusters[rows[number]].anchor}"
                fall.alert = _alert(summary, type="anchor_quiet", text=text, cluster=number)

    def check_newcomer(
        self, summary: Summary, spheres: Spheres, flow: Flow, settings: ModelSettings
    ) -> None:
        """The model has seen a distant group take hold."""
        is_new = spheres.sizes <= 2 * flow.arrived + settings.newcomer_size
        is_new &= spheres.ids > self.newest_ids[0]
        # The group may have been split already, and its other half is no old sphere.
        is_old = ~is_new & (spheres.ids <= self.newest_ids[1])
        for known in self.new_groups:
            is_known = known.holds(spheres)
            is_new, is_old = is_new & ~is_known, is_old | is_known
        if found := _find_newcomer(spheres, is_new, is_old, settings):
            row, gap = found
            cluster = summary.clusters[row]
            text = f"A new group appeared: {cluster.label}"
            alert = _alert(summary, type="new_group", text=text, cluster=cluster.id)
            self.new_groups.append(NewGroup(alert, spheres.centers[row].tobytes(), gap))
            del self.new_groups[:-MOST_NEW_GROUPS]

    def forget_new_groups(self, summary: Summary, window: float) -> None:
        self.new_groups = [each for each in self.new_groups if _is_new(each.alert, summary, window)]


def _is_new(alert: Alert, summary: Summary, window: float) -> bool:
    """Without times, a group is new until the key's events have doubled."""
    if summary.time and alert.time:
        return (summary.time - alert.time).total_seconds() < window
    return summary.events < 2 * alert.events


def _find_newcomer(
    spheres: Spheres, is_new: Array, is_old: Array, settings: ModelSettings
) -> tuple[int, float] | None:
    """The row and gap of the most striking new sphere that is no fringe of an old group."""
    old = np.flatnonzero(is_old)
    if not len(old):
        return None
    # The segments would not do: their number may have been set to anything.
    _, groups = np.unique(group(spheres)[0], return_inverse=True)
    extents = spheres.pooled(groups, np.unique(groups)).scatters[groups]
    fringes = np.maximum(extents, settings.newcomer_distance**2 * spheres.scatters)
    found, most, known = None, 0.0, spheres.points[old]
    for row in np.flatnonzero(is_new & (spheres.sizes >= min(3, settings.newcomer_size))).tolist():
        gaps = ((known - spheres.points[row]) ** 2).sum(axis=1)
        host, gap = old[gaps.argmin()], gaps.min()
        if gap > fringes[host] and gap * spheres.sizes[row] > most:
            found, most = (row, float(gap)), gap * spheres.sizes[row]
    return found


def _falls(
    falls: dict[int, Fall], rows: dict[int, int], flow: Flow, limit: float
) -> Iterator[tuple[int, Fall]]:
    """Those that begin or go on at this message."""
    for number, row in rows.items():
        if flow.all_earlier and (basis := flow.basis(row)):
            fall = falls.get(number) or Fall(basis / flow.all_earlier, basis)
            fall.extend(flow, row)
            if fall.observed < (limit + RECOVERY) * fall.expected:
                yield number, fall


def _limit(fall: Fall | None, limit: float) -> tuple[float, bool]:
    return limit, bool(fall and fall.alert)


def _alert(summary: Summary, **fields: Any) -> Alert:
    return Alert(seq=summary.seq, time=summary.time, events=summary.events, **fields)
