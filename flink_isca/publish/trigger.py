"""The adaptive trigger: publish when the picture has changed, at points that the data fix."""

import math
from typing import Literal

import msgspec
import numpy as np

from flink_isca.alerts import AlertRecord
from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.insight.observer import CHECK_EVENTS
from flink_isca.insight.tables import padded
from flink_isca.model import Model
from flink_isca.publish.settings import TriggerSettings

Reason = Literal[
    "first", "newcomer", "drift", "shift", "alert", "refresh", "idle", "end", "expired", "resumed"
]

_CLOSEST_CHECKS, _FURTHEST_UNPAID, _FURTHEST_CHECKS = 16, 512, 2048  # events
# More centres than these are stored short, if that moves none by this part of the scale.
_FEW_CENTERS, _ROUNDING = 32, 0.004
_CREDIT = 3  # messages
_HISTORY_EVENTS, _SPARSE = 48, 4 * 86400.0  # A sparse key needs so long for them.
_HISTORY_POINTS, _LONGEST_HISTORY_GAP = 24, 42  # the second in intervals: by default, a week
_REASONS: dict[str, Reason] = {"anomaly": "alert", "new_group": "newcomer"}  # any other: "shift"


class Trigger(msgspec.Struct, omit_defaults=True):
    """Remembers what the last message showed, and when to check the model next."""

    events: int = 0
    time: float = -math.inf
    newcomers: int = 0
    debt: float = 0.0  # events
    clusters: int = 0  # when last counted
    shares: bytes = b""  # float32
    centers: bytes = b""  # the leading `center_bytes` of each float64
    center_bytes: int = 8
    check_at_events: int = _CLOSEST_CHECKS
    check_at_time: float = -math.inf
    urgent: Reason | None = None  # An alert has changed, and no message has said so yet.
    has_raised: bool = False  # One of those was raised.
    was_final: bool = False  # The last message was for the end of the input.

    def hear(self, records: list[AlertRecord]) -> None:
        """A new group that is new no longer is not worth a message."""
        for record in records:
            is_raised = record.state == "raised"
            if is_raised or (record.type != "new_group" and not self.has_raised):
                self.urgent, self.has_raised = _REASONS.get(record.type, "shift"), is_raised

    def is_due(self, model: Model, settings: TriggerSettings) -> bool:
        """Ask at points that the events fix, `check_at_events` among them."""
        if self.has_raised or self._lacks_history(model, settings):
            return True
        has_news = self.urgent or model.newcomers > self.newcomers
        if model.events < self.check_at_events and not has_news:
            return False
        # A clock that was wrong may come back, and then there is nothing to wait for.
        if 0 < self.check_at_time - model.clock <= 2 * settings.min_interval:
            self._wait(model, 0)
            return False
        return True

    def check(self, model: Model, settings: TriggerSettings) -> Reason | None:
        """Decide at a point that `is_due`."""
        self.check_at_time = model.clock + settings.min_interval
        if self.time == -math.inf:
            self.time = model.clock
        if reason := self._reason(model, settings):
            self.debt = max(0, self._debt_after(model, settings))
        elif self._lacks_history(model, settings):
            reason = self.change(model, settings) or "refresh"
        # While the next message is not paid for, only a newcomer could come of a check.
        self._wait(model, 0 if reason else min(self._debt_after(model, settings), _FURTHEST_UNPAID))
        # The observer stops the learning every hour or so, but not that of a key so sparse.
        pace = (model.clock - self.time) / max(model.events - self.events, 1)
        if pace * _HISTORY_EVENTS >= max(settings.history_interval, _SPARSE):
            self.check_at_events = min(self.check_at_events, model.events + _HISTORY_EVENTS)
        return self.urgent if self.has_raised else reason or self.urgent

    def _lacks_history(self, model: Model, settings: TriggerSettings) -> bool:
        """A long history can be drawn with points further apart, and each point is a message."""
        new, waited = model.events - self.events, model.clock - self.time
        if new < _HISTORY_EVENTS or not math.inf > waited >= settings.history_interval:
            return False
        is_overdue = waited >= _LONGEST_HISTORY_GAP * settings.history_interval
        return is_overdue or new >= model.events / _HISTORY_POINTS

    def _wait(self, model: Model, unpaid: float) -> None:
        gap = min(max(model.events // 16, _CLOSEST_CHECKS, int(unpaid)), _FURTHEST_CHECKS)
        # The observer stops the learning at these multiples anyway, and each stop costs time.
        step = CHECK_EVENTS if gap >= CHECK_EVENTS else 1
        self.check_at_events = (model.events + gap) // step * step

    def _reason(self, model: Model, settings: TriggerSettings) -> Reason | None:
        news = model.newcomers > self.newcomers
        # Counting the clusters takes a reading, so the old count is tried first.
        if not self._can_afford(model, news, settings):
            return None
        self.clusters = len(model.published.ids)
        if not self._can_afford(model, news, settings):
            return None
        waited = not 0 <= model.clock - self.time < settings.refresh_interval
        stale = waited and model.events - self.events >= settings.refresh_events
        return self.change(model, settings) or ("refresh" if stale else None)

    def change(self, model: Model, settings: TriggerSettings) -> Reason | None:
        """The material change since the last message, if there is one."""
        if not self.events:
            return "first"
        if model.newcomers > self.newcomers:
            return "newcomer"
        return "drift" if self._moved_share(model) >= settings.moved_share else self.urgent

    def remember(self, model: Model, is_final: bool) -> None:
        published = model.published
        self.events, self.newcomers, self.clusters = model.events, model.newcomers, len(published)
        self.time, self.was_final, self.urgent = model.clock, is_final, None
        self.has_raised = False
        self.center_bytes, centers = _shortened(published.centers, published.space.scale)
        self.centers, self.shares = centers.tobytes(), _shares(published.weights).tobytes()

    def _can_afford(self, model: Model, news: bool, settings: TriggerSettings) -> bool:
        """Events pay for a message by its size. Only news may be published on credit."""
        credit = _CREDIT * settings.events_per_cluster * self.clusters if news else 0
        return self._debt_after(model, settings) <= credit

    def _debt_after(self, model: Model, settings: TriggerSettings) -> float:
        price = settings.events_per_cluster * self.clusters
        return self.debt + price - (model.events - self.events)

    def _moved_share(self, model: Model) -> float:
        """The share of the weight that is not where the last message put it.

        An old cluster's share stays put in so far as a cluster near its centre still has that much.
        """
        shares, now = np.frombuffer(self.shares, np.float32), model.published
        if not len(shares) or not len(now.ids):
            return float(len(shares) != len(now.ids))
        centers = _restored(self.centers, self.center_bytes).reshape(len(shares), -1)
        heirs, travel = now.nearest(padded(centers, len(model.features)))
        rounding = _ROUNDING * (self.center_bytes < 8)
        return 1 - _staying(shares, heirs, travel, rounding, now.radii, now.weights)


@jit
def _staying(
    shares: Array, heirs: Array, travel: Array, rounding: float, radii: Array, weights: Array
) -> float:
    """The first three are of the old clusters, and the last two of today's."""
    inherited, total = np.zeros(len(radii)), 0.0
    for old, heir in enumerate(heirs):
        strayed = 0.0
        if travel[old] > rounding:
            strayed = travel[old] / radii[heir] if travel[old] < radii[heir] else 1.0
        inherited[heir] += shares[old] * (1 - strayed**2)
    for row, share in enumerate(_shares(weights)):
        total += min(inherited[row], share)
    return total


@jit
def _shortened(centers: Array, scale: Array) -> tuple[int, Array]:
    """How many leading bytes of each number will do, and those bytes.

    A float64's first two bytes have four bits of its digits, and each other has eight.
    """
    size, count = 0.0, 8
    for row in range(len(centers)):
        for feature in range(len(scale)):
            size = max(size, abs(centers[row, feature]) / scale[feature])
    for fewer in (4, 3):
        if len(centers) > _FEW_CENTERS and size <= _ROUNDING * 2 ** (8 * fewer - 12):
            count = fewer
    whole, leading = centers.ravel().view(np.uint8), np.empty((centers.size, count), np.uint8)
    for number in range(centers.size):
        for place in range(count):
            leading[number, place] = whole[8 * number + 8 - count + place]
    return count, leading


@jit
def _restored(leading: bytes, count: int) -> Array:
    whole = np.zeros(len(leading) // count * 8, np.uint8)
    for number in range(len(whole) // 8):
        for place in range(count):
            whole[8 * number + 8 - count + place] = leading[count * number + place]
    return whole.view(np.float64)


@jit
def _shares(weights: Array) -> Array:
    shares, total = np.empty(len(weights), np.float32), weights.sum() or 1.0
    for row, weight in enumerate(weights):
        shares[row] = weight / total
    return shares
