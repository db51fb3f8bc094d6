"""A lane's list of keys: when each was last heard, and which are owed a message."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

from flink_isca.errors import StateError
from flink_isca.limits import FIRST_GROUPING
from flink_isca.order.clock import Commits
from flink_isca.order.delivery import Timer
from flink_isca.order.key_table import KeyTable
from flink_isca.settings import Settings
from flink_isca.stored import Format

_SAVED_TIMERS = 10.0  # seconds' worth

_ROW = np.dtype(
    [
        ("heard", "i8"),  # the record time of its last event
        ("events", "u1"),  # that it has been given, up to `FIRST_GROUPING`
        ("unended", "?"),  # It has had some since it last heard of the input's end.
        ("known", "?"),  # It has been given events, and so has state.
        ("expired", "?"),
        ("unsettled", "?"),  # It is owed a message, or its last may not be committed yet.
    ]
)


class _KeyList(msgspec.Struct, omit_defaults=True):
    identity: dict[str, object]
    saved_at: float
    # Keys that have yet to enter the table:
    heard: dict[str, int] = {}
    expired: list[str] = []
    unsettled: list[str] = []


def _from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    return {
        "identity": saved["identity"] | {"entity.field": None},
        "saved_at": saved["time"],
        "heard": (heard := saved["expired"] | saved["active"]),
        "expired": list(saved["expired"]),
        "unsettled": [key for key in saved["unsettled"] if key in heard],
    }


_FORMAT = Format("list of keys", _KeyList, _from_version_1)

Timers = Iterator[tuple[str, Timer]]


class KeyTimers:
    """The dicts hold only keys that were active of late, by slot, from the oldest to the newest."""

    def __init__(
        self, settings: Settings, source: str, commits: Commits, rows: Iterable[tuple[int, bytes]]
    ) -> None:
        """`rows` are the stored entries of the table."""
        self.settings, self._commits, self.table = settings, commits, KeyTable(_ROW, rows)
        self._last_check = math.inf
        # What gives stored state its meaning.
        self._identity: dict[str, object] = {
            "the input": source,
            "input.key": settings.input.key,
            "input.time": settings.input.time,
            "input.features": list(settings.input.features),
            "order.lanes": settings.order.lanes,
            "entity.field": settings.entity.field,
        }
        self.changed = True  # since it was last stored
        self.in_doubt: list[int] = []  # keys whose last messages may have been lost
        self.newest = 0  # the record time of the last event
        # No key that has its clusters, and no key at all, was last heard before these:
        self._oldest_active = self._oldest = -math.inf
        # Wall time:
        self._unflushed: dict[int, float] = {}  # of the last events
        self._unchecked: dict[int, float] = {}  # of the first events since a timer
        self._unsettled: dict[int, float] = {}  # of the last delivery
        self._allowance, self._allowed_at = 0.0, 0.0

    @property
    def owed(self) -> int:
        """So many keys may have events that no message has shown."""
        return len(self._unflushed)

    def note(
        self, slots: np.ndarray, counts: np.ndarray, heard: np.ndarray, now: float
    ) -> np.ndarray:
        """These keys were given so many events, up to these record times. Returns the new ones."""
        rows = self.table.rows
        is_new = ~rows["known"][slots]
        rows["heard"][slots] = np.maximum(rows["heard"][slots], heard)
        rows["events"][slots] = np.minimum(rows["events"][slots] + counts, FIRST_GROUPING)
        rows["known"][slots], rows["unended"][slots], rows["expired"][slots] = True, True, False
        self.newest, oldest = max(self.newest, int(heard.max())), int(heard.min())
        self._oldest_active = min(self._oldest_active, oldest)
        self._oldest = min(self._oldest, oldest)
        by_time = slots[np.argsort(heard, kind="stable")].tolist()
        for slot in by_time:
            self._unchecked.setdefault(slot, now)
            self._unflushed.pop(slot, None)
            self._unflushed[slot] = now
        self._unsettle(by_time, now)
        return is_new

    def timers(self, now: float, record_time: int, idle: bool, most: int) -> Timers:
        """What is due. About `most` keys are flushed, and as many told of a silence."""
        if self._commits.frozen(self._last_check, now):
            self.in_doubt = list(dict.fromkeys([*self.in_doubt, *self._unsettled]))
        self._last_check = now
        doubted, self.in_doubt = self.in_doubt, []
        quiet, slow = self._prompts(now, idle, most)
        self._unsettle([*doubted, *quiet, *slow], now)
        yield from self._each(doubted, Timer("resumed"))
        yield from self.flush(quiet)
        yield from self._each(slow, Timer("check"))
        yield from self._silences(record_time, now, most)
        if settled := list(_older(self._unsettled, now - self._commits.settling)):
            for slot in settled:
                del self._unsettled[slot]
            self._mark([slot for slot in settled if slot not in self._unflushed], False)

    def flush(self, slots: list[int]) -> Timers:
        for slot in slots:
            del self._unflushed[slot]
            self._unchecked.pop(slot, None)
        return self._each(slots, Timer("idle"))

    def finish(self, most: int) -> Timers:
        """The input has ended. For the keys that may have something left to publish.

        The end may group a key anew, which a message for idleness does not. So it also goes to
        keys that have had that message, but to `most` of them, since a savepoint waits for it.
        """
        rows = self.table.used
        if self.settings.entity.field:
            slots = np.flatnonzero(rows["known"]).tolist()
        else:
            grouped = np.flatnonzero(rows["unended"] & (rows["events"] == FIRST_GROUPING)).tolist()
            flushed = [slot for slot in grouped if slot not in self._unflushed]
            slots = [*self._unflushed, *flushed[:most]]
        self.table.touch(ended := np.array(slots, np.int32))
        rows["unended"][ended] = False
        timers = self._each(self.in_doubt, Timer("resumed")), self._each(slots, Timer("end"))
        self._mark(list(self._unflushed | self._unsettled), False)
        self._unflushed, self._unchecked, self._unsettled, self.in_doubt = {}, {}, {}, []
        self.changed = True
        return itertools.chain(*timers)

    def to_bytes(self, now: float) -> bytes:
        """All but the table, which stores its own rows."""
        self.changed = False
        return _FORMAT.encode(_KeyList(self._identity, now))

    def restore(self, data: bytes, now: float) -> None:
        saved, table = _FORMAT.decode(data), self.table
        for name, value in self._identity.items():
            if saved.identity[name] != value:
                raise StateError(
                    f"The stored state was built with {name} = {saved.identity[name]!r}, and means "
                    f"nothing with {value!r}. Change it back, or start afresh with a new output."
                )
        self.changed = bool(saved.heard)
        table.touch(slots := table.slots(list(saved.heard)))
        rows = table.used
        rows["heard"][slots], rows["known"][slots] = list(saved.heard.values()), True
        rows["events"][slots] = FIRST_GROUPING
        rows["expired"][table.slots(saved.expired)] = True
        rows["unsettled"][table.slots(saved.unsettled)] = True
        self.newest = int(rows["heard"].max(initial=0))
        unsettled = np.flatnonzero(rows["unsettled"]).tolist()
        self._unflushed = dict.fromkeys(unsettled, now)
        self._unsettled = dict.fromkeys(unsettled, now)
        if saved.saved_at < self._commits.republish_before:
            self.in_doubt = np.flatnonzero(rows["known"]).tolist()
        elif self._commits.doubted(saved.saved_at, now):
            self.in_doubt = unsettled

    def _prompts(self, now: float, idle: bool, most: int) -> tuple[list[int], list[int]]:
        """The keys to flush and to check.

        They are rationed while the input flows, since each may cost a message for very few events.
        """
        rate = self.settings.trigger.max_prompts / self.settings.order.lanes
        earned = self._allowance + (now - self._allowed_at) * rate
        self._allowance, self._allowed_at = min(earned, max(1, _SAVED_TIMERS * rate)), now
        deadline, waiting = now - self.settings.order.idle, self.table.pins
        if idle:  # The newest were given events just now, so their state is at hand.
            return list(itertools.islice(reversed(self._unflushed), most)), []
        # With many keys nearly all have events waiting, and the search must end somewhere.
        oldest = itertools.islice(_older(self._unflushed, deadline), most)
        allowed = int(self._allowance)
        quiet = list(itertools.islice((slot for slot in oldest if not waiting[slot]), allowed))
        for slot in quiet:
            self._unchecked.pop(slot, None)
        slow = list(itertools.islice(_older(self._unchecked, deadline), allowed - len(quiet)))
        for slot in slow:
            del self._unchecked[slot]
        self._allowance -= len(quiet) + len(slow)
        return quiet, slow

    def _silences(self, record_time: int, now: float, most: int) -> Timers:
        forget_after = self.settings.order.forget_after
        expire_before = record_time - 1000 * min(self.settings.model.expiring_silence, forget_after)
        forget_before = record_time - 1000 * forget_after
        if expire_before < self._oldest_active and forget_before < self._oldest:
            return
        rows = self.table.used
        heard, known, expired = rows["heard"], rows["known"], rows["expired"]
        due = known & (heard <= np.where(expired, forget_before, expire_before))
        slots = np.flatnonzero(due)[:most]
        yield from self._each(slots.tolist(), Timer("silence", record_time))
        expired[slots] = True
        self._unsettle(slots.tolist(), now)
        forgotten = slots[heard[slots] <= forget_before]
        for slot in forgotten.tolist():
            for times in (self._unflushed, self._unchecked, self._unsettled):
                times.pop(slot, None)
        self.table.remove(forgotten)
        self._oldest = int(heard.min(where=known, initial=record_time))
        self._oldest_active = int(heard.min(where=known & ~expired, initial=record_time))

    def _unsettle(self, slots: list[int], now: float) -> None:
        for slot in slots:
            self._unsettled.pop(slot, None)
            self._unsettled[slot] = now
        self._mark(slots, True)

    def _mark(self, slots: list[int], unsettled: bool) -> None:
        if slots:
            self.table.touch(own := np.array(slots, np.int32))
            self.table.rows["unsettled"][own] = unsettled
            self.changed = True

    def _each(self, slots: list[int], timer: Timer) -> Timers:
        keys = self.table.keys
        return ((keys[slot] or "", timer) for slot in slots)


def _older(times: Mapping[int, float], limit: float) -> Iterator[int]:
    return itertools.takewhile(lambda slot: times[slot] <= limit, times)
