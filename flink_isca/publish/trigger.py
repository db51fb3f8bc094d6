"""The adaptive trigger: publish when the picture has changed, at points that the data fix."""

import math
from typing import Literal

import msgspec
import numpy as np

from flink_isca.alerts import AlertRecord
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
        centers, weights = published.centers, published.weights
        self.events, self.newcomers, self.clusters = model.events, model.newcomers, len(centers)
        self.time, self.was_final, self.urgent = model.clock, is_final, None
        self.has_raised = False
        self.center_bytes = _bytes_for(centers, published.space.scale)
        self.centers = _leading_bytes(centers, self.center_bytes)
        self.shares = _shares(weights).tobytes()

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
        centers = _from_leading_bytes(self.centers, self.center_bytes)
        heirs, travel = now.nearest(padded(centers.reshape(len(shares), -1), len(model.features)))
        travel[travel <= _ROUNDING * (self.center_bytes < 8)] = 0
        reach = np.maximum(now.radii[heirs], travel)
        strayed = np.divide(
            travel, reach, out=np.zeros(len(heirs)), where=(travel > 0) & (reach < np.inf)
        )
        strayed[travel == np.inf] = 1
        inherited = np.bincount(heirs, shares * (1 - strayed**2), len(now.ids))
        return 1 - float(np.minimum(inherited, _shares(now.weights)).sum())


def _bytes_for(centers: np.ndarray, scale: np.ndarray) -> int:
    """A float64's first two bytes have four bits of its digits, and each other has eight."""
    if len(centers) > _FEW_CENTERS:
        size = (np.abs(centers).max(axis=0) / scale).max()
        for count in 3, 4:
            if size <= _ROUNDING * 2 ** (8 * count - 12):
                return count
    return 8


def _leading_bytes(values: np.ndarray, count: int) -> bytes:
    return np.ascontiguousarray(values).view(np.uint8).reshape(-1, 8)[:, 8 - count :].tobytes()


def _from_leading_bytes(data: bytes, count: int) -> np.ndarray:
    whole = np.zeros((len(data) // count, 8), np.uint8)
    whole[:, 8 - count :] = np.frombuffer(data, np.uint8).reshape(-1, count)
    return whole.view(float)


def _shares(weights: np.ndarray) -> np.ndarray:
    return (weights / (sum(weights.tolist()) or 1)).astype(np.float32)
