"""A lane's list of keys: when each was last heard, and which are owed a message."""

import itertools
import math
from collections.abc import Container, Iterator, Mapping
from operator import itemgetter
from typing import Any, TypeVar

import msgspec

from flink_isca.errors import StateError
from flink_isca.order.clock import Commits
from flink_isca.order.delivery import Timer
from flink_isca.settings import Settings
from flink_isca.stored import Format

_SAVED_TIMERS = 10.0  # seconds' worth

Moment = TypeVar("Moment", int, float)


class _KeyList(msgspec.Struct):
    identity: dict[str, object]
    saved_at: float
    active: dict[str, int]
    expired: dict[str, int]
    unsettled: list[str]


def _from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    saved["identity"]["entity.field"] = None
    return {"saved_at": saved.pop("time")} | saved


_FORMAT = Format("list of keys", _KeyList, _from_version_1)


class KeyTimers:
    """Each dict runs from its oldest entry to its newest, so only the front is ever read."""

    def __init__(self, settings: Settings, source: str, commits: Commits) -> None:
        self.settings, self._commits = settings, commits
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
        self.in_doubt: list[str] = []  # keys whose last messages may have been lost
        # Record time at which a key was last heard:
        self._active: dict[str, int] = {}
        self._expired: dict[str, int] = {}
        # Wall time:
        self._unflushed: dict[str, float] = {}  # of the last events
        self._unchecked: dict[str, float] = {}  # of the first events since a timer
        self._unsettled: dict[str, float] = {}  # of the last delivery
        self._allowance, self._allowed_at = 0.0, 0.0

    @property
    def newest(self) -> int:
        return next(reversed((self._active or self._expired).values()), 0)

    def note(self, heard: Mapping[str, int], now: float) -> None:
        """These keys were given events, up to these record times."""
        for key, record_time in sorted(heard.items(), key=itemgetter(1)):
            earlier = self._active.pop(key, 0) or self._expired.pop(key, 0)
            self._active[key] = max(record_time, earlier)
            self._unchecked.setdefault(key, now)
            _renew(self._unflushed, key, now)
            _renew(self._unsettled, key, now)
        self.changed = True

    def timers(
        self, now: float, record_time: int, waiting: Container[str], idle: bool
    ) -> Iterator[tuple[str, Timer]]:
        """What is due. `waiting` keys have events that they have not been given yet."""
        if self._commits.frozen(self._last_check, now):
            self.in_doubt = list(dict.fromkeys([*self.in_doubt, *self._unsettled]))
        self._last_check = now
        doubted, self.in_doubt = self.in_doubt, []
        for key, timer in itertools.chain(
            ((key, Timer("resumed")) for key in doubted),
            self._flushes(now, waiting, idle),
            self._silences(record_time),
        ):
            _renew(self._unsettled, key, now)
            self.changed |= timer.occasion == "resumed"
            yield key, timer
        for key in _older(self._unsettled, now - self._commits.settling):
            del self._unsettled[key]
            self.changed |= not self._unsettled

    def finish(self) -> list[str]:
        """The input has ended. Returns the keys that may have something left to publish."""
        # The end groups a key's entities anew, which a message for idleness does not.
        keys = list(self._active | self._expired if self.settings.entity.field else self._unflushed)
        self._unflushed, self._unchecked, self._unsettled, self.in_doubt = {}, {}, {}, []
        self.changed = True
        return keys

    def to_bytes(self, now: float) -> bytes:
        self.changed = False
        unsettled = list(self._unflushed | self._unsettled)
        saved = _KeyList(self._identity, now, self._active, self._expired, unsettled)
        return _FORMAT.encode(saved)

    def restore(self, data: bytes, now: float) -> None:
        saved = _FORMAT.decode(data)
        for name, value in self._identity.items():
            if saved.identity[name] != value:
                raise StateError(
                    f"The stored state was built with {name} = {saved.identity[name]!r}, and means "
                    f"nothing with {value!r}. Change it back, or start afresh with a new output."
                )
        self.changed = False
        self._active, self._expired = saved.active, saved.expired
        self._unflushed = dict.fromkeys(saved.unsettled, now)
        self._unsettled = dict.fromkeys(saved.unsettled, now)
        if saved.saved_at < self._commits.republish_before:
            self.in_doubt = [*self._expired, *self._active]
        elif self._commits.doubted(saved.saved_at, now):
            self.in_doubt = saved.unsettled

    def _flushes(
        self, now: float, waiting: Container[str], idle: bool
    ) -> Iterator[tuple[str, Timer]]:
        """Rationed while the input flows, since each may cost a message for very few events."""
        rate = self.settings.trigger.max_prompts / self.settings.order.lanes
        earned = self._allowance + (now - self._allowed_at) * rate
        self._allowance, self._allowed_at = min(earned, max(1, _SAVED_TIMERS * rate)), now
        deadline = now - self.settings.order.idle
        if idle:
            silent = list(self._unflushed)
        else:
            silent = _older(self._unflushed, deadline, int(self._allowance), waiting)
            self._allowance -= len(silent)
        for key in silent:
            del self._unflushed[key]
            self._unchecked.pop(key, None)
            yield key, Timer("idle")
        for key in _older(self._unchecked, deadline, int(self._allowance)):
            self._allowance -= 1
            del self._unchecked[key]
            yield key, Timer("check")

    def _silences(self, record_time: int) -> Iterator[tuple[str, Timer]]:
        forget_after = self.settings.order.forget_after
        expire_after = min(self.settings.model.expiring_silence, forget_after)
        expiring = _older(self._active, record_time - 1000 * expire_after)
        self._expired.update((key, self._active.pop(key)) for key in expiring)
        forgotten = _older(self._expired, record_time - 1000 * forget_after)
        for key in forgotten:
            del self._expired[key]
        for key in dict.fromkeys(expiring + forgotten):
            self.changed = True
            yield key, Timer("silence", record_time)


def _renew(times: dict[str, float], key: str, now: float) -> None:
    times.pop(key, None)
    times[key] = now


def _older(
    times: Mapping[str, Moment], limit: float, most: int | None = None, but: Container[str] = ()
) -> list[str]:
    old = itertools.takewhile(lambda key: times[key] <= limit, times)
    return list(itertools.islice((key for key in old if key not in but), most))
