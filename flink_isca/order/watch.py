"""The `silent` alert, for each key and for the whole input."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

import numpy as np

from flink_isca.alerts import AlertRecord
from flink_isca.decode.events import Events, record_time_at
from flink_isca.limits import EARLIEST_TIME, LATEST_TIME
from flink_isca.order import pulse
from flink_isca.order.agreed_time import CLOCK, sort_ties
from flink_isca.order.delivery import NO_KEY
from flink_isca.order.key_table import KeyTable
from flink_isca.settings import Settings
from flink_isca.stored import Format

_BETWEEN_SWEEPS, _BETWEEN_CLEARINGS = 60.0, 86400.0  # seconds of event time
_BRIEF = 7200.0  # seconds. A key whose gaps are always longer has no busy hours to speak of.
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))

_FORMAT = Format("agreed time", dict[str, int | float | list[float]])


class SilenceWatch:
    """Takes the events of all keys in their order. The alerts do not depend on the batches."""

    def __init__(
        self, settings: Settings, clock: bytes | None = None, rows: Iterable[tuple[int, bytes]] = ()
    ) -> None:
        """`clock` and `rows` are what was stored."""
        self._field, self._forget_after = settings.input.key, float(settings.order.forget_after)
        sensitivity = settings.insight.sensitivity
        self._factor = 1 + 3 / sensitivity if sensitivity else np.inf
        self.table = KeyTable(pulse.PULSE, rows)
        self._whole = self.table.slots([NO_KEY])
        self._clock = np.zeros(1, CLOCK)
        for name, value in _FORMAT.decode(clock).items() if clock else ():
            self._clock[name] = value
        self.changed = False  # since it was last stored
        self._listed = np.zeros(0, np.int32)
        self._swept = self._cleared = -np.inf
        self._last: list[tuple[np.ndarray, ...]] = []  # events of the newest record time

    def on_events(self, events: Events) -> list[AlertRecord]:
        """A topic's events are sorted by position. The last of them wait for the next call."""
        if events.times is None or not len(events):
            return []
        slots = self.table.slots(events.keys)[events.codes]
        columns = slots, events.positions, events.times, events.weights
        newest, alerts = record_time_at(int(events.positions[-1])), []
        cut = int(record_time_at(events.positions).searchsorted(newest)) if newest else len(events)
        if cut or (self._last and record_time_at(self._last[0][1][0]) != newest):
            self._last.append(tuple(column[:cut] for column in columns))
            alerts = self._hear_last()
        if cut < len(events):
            self._last.append(tuple(column[cut:].copy() for column in columns))
        return alerts

    def on_end(self) -> list[AlertRecord]:
        alerts = self._hear_last() if self._last else []
        return alerts + self.sweep()

    def hear(
        self,
        slots: np.ndarray,
        positions: np.ndarray,
        times: np.ndarray,
        weights: np.ndarray,
        order: np.ndarray,
    ) -> list[AlertRecord]:
        """All events up to some record time. `order` has their rows, sorted by position."""
        ignored = np.isnan(times + weights)  # Only a shadow accepts those with no weight.
        if ignored.any():
            order = order[~ignored[order]]
        times = np.clip(times, EARLIEST_TIME, LATEST_TIME)
        if positions.any():  # A file's events keep the order that they have.
            sort_ties(order, record_time_at(positions), times, np.empty((3, len(order)), np.int64))
        watched, clock = self._watched(len(order)), self._clock
        pulse.hear(watched, slots, times, order)
        if abs(clock["now"][0] - self._swept) >= _BETWEEN_SWEEPS:
            self._swept = clock["now"][0]
            pulse.sweep(watched, 0.0)
        self.table.touch(self._whole)
        self.changed = True
        return self._alerts(watched.changes)

    def sweep(self, stopped: float = 0.0) -> list[AlertRecord]:
        """Judge every key now. No record has come for `stopped` seconds of the wall clock."""
        watched = self._watched(0)
        pulse.sweep(watched, float(stopped))
        return self._alerts(watched.changes)

    def drop_forgotten(self) -> None:
        """This only makes room: a key that returns after so long is new anyway."""
        now, pulses = self._clock["now"][0], self.table.used
        if abs(now - self._cleared) >= _BETWEEN_CLEARINGS:
            self._cleared = now
            old = (now - pulses["heard"] >= self._forget_after) & (pulses["gaps"] > 0)
            self.table.remove(np.flatnonzero((old & ~pulses["established"])[1:]) + 1)
            self._listed = self._listed[:0]

    def to_bytes(self) -> bytes:
        """The clock alone. The table stores its own rows."""
        self.changed = False
        return _FORMAT.encode({name: self._clock[name][0].tolist() for name in CLOCK.names or ()})

    def _hear_last(self) -> list[AlertRecord]:
        last, self._last = self._last, []
        slots, positions, times, weights = map(np.concatenate, zip(*last, strict=True))
        self.table.touched.clear()  # Only a lane stores the table.
        return self.hear(slots, positions, times, weights, np.arange(len(slots)))

    def _watched(self, events: int) -> pulse.Watched:
        pulses = self.table.rows
        if len(self._listed) != len(pulses):
            slots = np.flatnonzero(pulses["listed"])
            self._listed = np.zeros(len(pulses), np.int32)
            self._listed[: len(slots) + 1] = np.append(len(slots), slots)
        # Each listed key, and each event's key and the input, may have one raised and one resolved.
        changes = np.empty(3 + 2 * self._listed[0] + 4 * events, pulse.CHANGE)
        changes["slot"][0] = 0
        limits = self._factor, self._forget_after
        return pulse.Watched(self._clock, pulses, self._listed, changes, *limits)

    def _alerts(self, changes: np.ndarray) -> list[AlertRecord]:
        changes = changes[1 : changes["slot"][0] + 1]
        self.table.touch(changes["slot"].copy())
        return [self._alert(*row) for row in changes.tolist()]

    def _alert(
        self,
        slot: int,
        change: int,
        alerts: int,
        longest: float,
        longest_busy: float,
        last: float,
        time: float,
    ) -> AlertRecord:
        key, began = self.table.keys[slot] or NO_KEY, _date(last)
        who, since = f"{self._field} {key}" if key else "The input", f"{began:%Y-%m-%d %H:%M} UTC"
        text = f"{who} has had no events since {since}; "
        text += f"usually it pauses for {_spelled(longest)} at most"
        if longest_busy < min(longest / 2, _BRIEF):
            text += f", or {_spelled(longest_busy)} in its busy hours"
        if change != pulse.RAISED:
            ending = "has events again" if change == pulse.RETURNED else "is no longer watched"
            text = f"{who} {ending}, after {_spelled(time - last)} without any since {since}"
        return AlertRecord(
            id=f"silent/{key}/{last * 1000:.0f}/{alerts}",
            key=key,
            type="silent",
            state="raised" if change == pulse.RAISED else "resolved",
            time=_date(time),
            text=f"{text}.",
            began=began,
            ended=(None, "recovered", "forgotten")[change],
            details={"longest_gap_s": round(longest)},
        )


def _date(time: float) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(seconds=min(time, LATEST_TIME))


def _spelled(seconds: float) -> str:
    unit, size = next((each for each in _UNITS if seconds >= 2 * each[1]), _UNITS[-1])
    return f"{max(seconds, 0) / size:.0f} {unit}s"
