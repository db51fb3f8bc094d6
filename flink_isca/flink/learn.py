"""The third stage, keyed by the stream key: each key's model lives in a `ValueState`."""

from collections.abc import Iterator

from pyflink.common import Row, Types
from pyflink.common.typeinfo import TypeInformation
from pyflink.datastream import KeyedProcessFunction, RuntimeContext
from pyflink.datastream.state import ValueStateDescriptor

from flink_isca.flink.metrics import Metrics
from flink_isca.flink.worker import settle_worker
from flink_isca.order import delivery
from flink_isca.order.delivery import Rejects
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.publish.messages import Message, Output, Tombstone


def message_type() -> TypeInformation:
    """An output, a key, and lines of JSON: one, but for assignments. A tombstone's is null."""
    return Types.ROW_NAMED(
        ["destination", "key", "messages"],
        [Types.STRING(), Types.STRING(), Types.BASIC_ARRAY(Types.STRING())],
    )


class Learn(KeyedProcessFunction):
    """Takes deliveries and gives messages. Side outputs would each cost a further worker."""

    def __init__(self, operator: KeyOperator, null_tombstones: bool) -> None:
        self.operator, self.null_tombstones = operator, null_tombstones

    def open(self, context: RuntimeContext) -> None:
        settle_worker("learn")
        data = Types.PRIMITIVE_ARRAY(Types.BYTE())
        self._state = context.get_state(ValueStateDescriptor("model", data))
        self._metrics = Metrics(context.get_metrics_group())

    def process_element(self, data: bytes, context: KeyedProcessFunction.Context) -> Iterator[Row]:
        key, contents = context.get_current_key(), delivery.decode(data)
        if isinstance(contents, Rejects):
            yield from (self._row(key, "rejected", record) for record in contents.records)
            return
        stored = self._state.value()
        summarizer = self.operator.load(key, stored)
        before = self._metrics.before(summarizer)
        for output, message in self.operator.visit(summarizer, contents):
            yield self._row(key, output, message)
        state = b"" if summarizer.is_blank else summarizer.to_bytes()
        if not state:
            self._state.clear()
        elif state != stored:
            self._state.update(state)
        self._metrics.after(summarizer, before, len(state))

    def _row(self, key: str, output: Output, message: Message) -> Row:
        if output != "shadow":
            self._metrics.count(message)
        if self.null_tombstones and isinstance(message, Tombstone):
            return Row(output, key, [None])
        return Row(output, key or None, message.to_json().split("\n"))
