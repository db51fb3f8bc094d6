"""Keyed state, with as few exchanges with the JVM as will do, and each key's model in it.

An exchange costs as much as learning hundreds of events. PyFlink's own `ValueState` makes three for
each update of a key, and waits for two of them.
"""

import collections
import copy
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from pyflink.common import Types
from pyflink.datastream import RuntimeContext
from pyflink.datastream.state import MapStateDescriptor, ValueState, ValueStateDescriptor

from flink_isca.entities.blocks import Pages
from flink_isca.flink.metrics import Counts, Metrics
from flink_isca.order.key_table import Changes
from flink_isca.publish.key_operator import AnySummarizer, KeyStates, counts_of
from flink_isca.settings import Settings

_LENGTH = struct.Struct(">i")  # before a value, as PyFlink's coder writes it
# A change to a map: its kind, the length of its number, the number, and two lengths of any value.
_REMOVAL, _ENTRY = struct.Struct(">biq"), struct.Struct(">biqii")
_REMOVE, _PUT = 0, 2
_BYTES = Types.PRIMITIVE_ARRAY(Types.BYTE())
_MOST_WRITES, _MOST_BYTES = 256, 4 << 20  # that await their answers
_CACHED_BYTES = 128 << 20


def at_bundle_end(context: RuntimeContext, action: Callable[[], None]) -> None:
    """PyFlink tells a function of no bundle's end, and only its state backend hears of one.

    The action that was given last is taken first.
    """
    backend = context._keyed_state_backend
    commit = backend.commit

    def finish() -> None:
        action()
        commit()

    backend.commit = finish


class _Pipelined:
    """Stores just what PyFlink would. Writes are awaited when the bundle ends.

    The JVM takes requests in order, so a read sees every earlier write.
    """

    def __init__(self, context: RuntimeContext) -> None:
        from flink_isca.flink.state_stream import StateStream  # Only a worker should wait for Beam.

        self._backend = context._keyed_state_backend
        # On a cluster, a slot's functions may be threads of one worker, which has one handler.
        caching = self._backend._state_handler = copy.copy(self._backend._state_handler)
        self._channel = caching._underlying = copy.copy(caching._underlying)
        self._backend._map_state_handler._underlying = self._channel
        self._unanswered: list[Any] = []
        self._unanswered_bytes = 0
        self.close = StateStream(self._channel).close
        at_bundle_end(context, self._await_all)

    def _append(self, address: Any, data: bytes) -> None:
        self._sent(self._channel.append_raw(address, data), len(data))

    def _sent(self, answer: Any, size: int) -> None:
        self._unanswered.append(answer)
        self._unanswered_bytes += size
        if len(self._unanswered) > _MOST_WRITES or self._unanswered_bytes > _MOST_BYTES:
            self._await_all()

    def _await_all(self) -> None:
        answers, self._unanswered, self._unanswered_bytes = self._unanswered, [], 0
        for answer in answers:
            if error := answer.get().error:
                raise RuntimeError(error)


class PipelinedValueState(_Pipelined, ValueState):
    """Of bytes."""

    def __init__(self, context: RuntimeContext, descriptor: ValueStateDescriptor) -> None:
        super().__init__(context)
        self._address = self._backend.get_bag_state_key(descriptor.name, b"", b"", None)

    def value(self) -> bytes | None:
        data, _ = self._channel.get_raw(self._current())
        return data[_LENGTH.size :] or None

    def update(self, value: bytes) -> None:
        self.clear()
        self.create(value)

    def create(self, value: bytes) -> None:
        """`update`, for a key that has no value."""
        self._append(self._current(), _LENGTH.pack(len(value)) + value)

    def clear(self) -> None:
        self._sent(self._channel.clear(self._current()), 0)

    def _current(self) -> Any:
        self._address.bag_user_state.key = self._backend._encoded_current_key
        return self._address


class NumberedState(_Pipelined):
    """A `MapState` of bytes by number, whose changes go to the JVM together."""

    def __init__(self, context: RuntimeContext, name: str) -> None:
        super().__init__(context)
        self._map = context.get_map_state(MapStateDescriptor(name, Types.LONG(), _BYTES))
        self.get, self.numbers = self._map.get, self._map.keys

    def store(self, changes: Changes) -> None:
        parts = [_LENGTH.pack(len(changes))]
        for number, data in changes.items():
            if data is None:
                parts.append(_REMOVAL.pack(_REMOVE, 8, number))
            else:
                parts += _ENTRY.pack(_PUT, 8, number, _LENGTH.size + len(data), len(data)), data
        if changes:
            self._append(self._map.get_internal_state()._state_key, b"".join(parts))


class _Cached(NamedTuple):
    data: bytes
    summarizer: AnySummarizer | None

    @property
    def size(self) -> int:
        """About what it takes in memory."""
        return 4 * len(self.data) + (16 << 10)


class InKeyedState(KeyStates):
    """Flink has chosen the key already. Call `begin` before each delivery, and `end` after it.

    The keys that were served last stay in memory too. Flink starts a new worker whenever it
    restores, so they cannot drift from the state.
    """

    def __init__(self, context: RuntimeContext, settings: Settings, metrics: Metrics) -> None:
        self._state = PipelinedValueState(context, ValueStateDescriptor("model", _BYTES))
        self.close = self._state.close
        names = ("entities", "shadow-entities") if settings.entity.field else ()
        self._variants = [
            context.get_map_state(MapStateDescriptor(name, Types.STRING(), _BYTES))
            for name in names
        ]
        self._settings, self._metrics = settings, metrics
        self._cache: collections.OrderedDict[str, _Cached] = collections.OrderedDict()
        self._cached_bytes = 0
        self._before: Counts = {}

    def begin(self, key: str, is_new: bool) -> None:
        summarizer = None
        if cached := self._cache.pop(key, None):
            self._cached_bytes -= cached.size
            self._data, summarizer = cached
        else:
            self._data = b"" if is_new else self._state.value() or b""
        self._summarizer = summarizer or self.summarizer_of(key, self._data, self._settings)
        self._before = counts_of(self._summarizer)

    def end(self, keep: bool) -> None:
        """`keep` says that the key may well have more events soon."""
        own = self._summarizer
        data = b"" if own.is_blank else own.to_bytes()
        if data != self._data:
            if not data:
                self._state.clear()
            elif self._data:
                self._state.update(data)
            else:
                self._state.create(data)
        self._metrics.note(own.key, self._before, counts_of(own), len(data))
        if keep and data:
            # A key's entities may hold on to their whole census.
            cached = self._cache[own.key] = _Cached(data, None if self._variants else own)
            self._cached_bytes += cached.size
            while self._cached_bytes > _CACHED_BYTES:
                self._cached_bytes -= self._cache.popitem(last=False)[1].size

    def load(self, key: str, settings: Settings) -> AnySummarizer:
        return self._summarizer

    def store(self, summarizer: AnySummarizer) -> None:
        """`end` does it, once for all the steps of a delivery."""

    def pages(self, key: str, variant: int) -> Pages:
        return self._variants[variant]
