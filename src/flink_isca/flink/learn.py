"""The third stage, keyed by the stream key: each key's model lives in a `ValueState`."""

from collections.abc import Iterable, Iterator

from pyflink.common import Row, Types
from pyflink.datastream import KeyedProcessFunction, OutputTag, RuntimeContext
from pyflink.datastream.state import ValueStateDescriptor

import flink_isca.flink.worker  # noqa: F401  # isort: split
from flink_isca.flink.metrics import Metrics
from flink_isca.stream import delivery
from flink_isca.stream.delivery import Block, Rejects
from flink_isca.stream.events import Events
from flink_isca.stream.messages import Message, Output, Tombstone, output_of
from flink_isca.stream.settings import StreamSettings
from flink_isca.stream.summarizer import Summarizer


def message_type() -> Types:
    """A key, and JSON: null for a tombstone, and a line for each event in assignments."""
    return Types.ROW_NAMED(["key", "message"], [Types.STRING(), Types.STRING()])


def side_output(output: Output) -> OutputTag:
    return OutputTag(output, message_type())


class Learn(KeyedProcessFunction):
    """Takes deliveries and gives summaries. Rejected records and assignments are side outputs."""

    def __init__(self, settings: StreamSettings, null_tombstones: bool) -> None:
        self.settings, self.null_tombstones = settings, null_tombstones

    def open(self, context: RuntimeContext) -> None:
        data = Types.PRIMITIVE_ARRAY(Types.BYTE())
        self._state = context.get_state(ValueStateDescriptor("model", data))
        self._metrics = Metrics(context.get_metrics_group())
        self._tags = {output: side_output(output) for output in ("rejected", "assignments")}

    def process_element(
        self, data: bytes, context: KeyedProcessFunction.Context
    ) -> Iterator[object]:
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

    def _emit(self, key: str, messages: Iterable[Message]) -> Iterator[object]:
        for message in messages:
            self._metrics.count(message)
            empty = self.null_tombstones and isinstance(message, Tombstone)
            row = Row(key or None, None if empty else message.to_json())
            tag = self._tags.get(output_of(message))
            yield (tag, row) if tag else row
