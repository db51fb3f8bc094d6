"""The third stage, keyed by the stream key: each key's model lives in a `ValueState`."""

from collections.abc import Iterable, Iterator, Sequence

from pyflink.common import Row, Types
from pyflink.common.typeinfo import TypeInformation
from pyflink.datastream import KeyedProcessFunction, RuntimeContext
from pyflink.datastream.state import ValueStateDescriptor

import flink_isca.flink.worker  # noqa: F401  # isort: split
from flink_isca.flink.metrics import Metrics
from flink_isca.stream import delivery
from flink_isca.stream.delivery import Block, Rejects
from flink_isca.stream.events import Events
from flink_isca.stream.messages import Message, Tombstone, output_of
from flink_isca.stream.settings import StreamSettings
from flink_isca.stream.summarizer import Summarizer


def message_type() -> TypeInformation:
    """An output, a key, and lines of JSON: one, but for assignments. A tombstone's is null."""
    return Types.ROW_NAMED(
        ["destination", "key", "messages"],
        [Types.STRING(), Types.STRING(), Types.BASIC_ARRAY(Types.STRING())],
    )


class Learn(KeyedProcessFunction):
    """Takes deliveries and gives messages. Side outputs would each cost a further worker."""

    def __init__(self, settings: StreamSettings, null_tombstones: bool) -> None:
        self.settings, self.null_tombstones = settings, null_tombstones

    def open(self, context: RuntimeContext) -> None:
        data = Types.PRIMITIVE_ARRAY(Types.BYTE())
        self._state = context.get_state(ValueStateDescriptor("model", data))
        self._metrics = Metrics(context.get_metrics_group())

    def process_element(self, data: bytes, context: KeyedProcessFunction.Context) -> Iterator[Row]:
        key, contents = context.get_current_key(), delivery.decode(data)
        if isinstance(contents, Rejects):
            yield from self._emit(key, contents.records)
            return
        if stored := self._state.value():
            summarizer = Summarizer.from_bytes(key, stored, self.settings)
        else:
            summarizer = Summarizer(key, self.settings)
        before = self._metrics.before(summarizer)
        if isinstance(contents, Block):
            events = Events.from_bytes(contents.data)
            self._metrics.accepted.inc(len(events))
            yield from self._emit(key, summarizer.on_events(events))
        else:
            yield from self._emit(key, summarizer.on_prompt(contents))
        state = b"" if summarizer.is_blank else summarizer.to_bytes()
        if not state:
            self._state.clear()
        elif state != stored:
            self._state.update(state)
        self._metrics.after(summarizer, before, len(state))

    def _emit(self, key: str, messages: Iterable[Message]) -> Iterator[Row]:
        for message in messages:
            self._metrics.count(message)
            lines: Sequence[str | None] = [None]
            if not (self.null_tombstones and isinstance(message, Tombstone)):
                lines = message.to_json().split("\n")
            yield Row(output_of(message), key or None, lines)
