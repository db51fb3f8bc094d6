"""The third stage, keyed by the stream key: each key's model lives in a `ValueState`.

Its entities, if it has any, are on the pages of a `MapState`.
"""

from collections.abc import Mapping

from pyflink.common import Types
from pyflink.datastream import KeyedProcessFunction, RuntimeContext
from pyflink.datastream.state import MapState, MapStateDescriptor, ValueState, ValueStateDescriptor

from flink_isca.decode.events import Events
from flink_isca.entities.blocks import Pages
from flink_isca.flink.metrics import Metrics
from flink_isca.flink.output import MessageWriter
from flink_isca.flink.worker import settle_worker
from flink_isca.order import delivery
from flink_isca.order.delivery import InputAlert, Rejects, Timer
from flink_isca.publish.key_operator import AnySummarizer, InBytes, KeyOperator, counts_of
from flink_isca.publish.messages import Message, Output
from flink_isca.settings import Settings


class Learn(KeyedProcessFunction):
    """Takes deliveries and gives messages. Side outputs would each cost a further worker."""

    def __init__(
        self, operator: KeyOperator, null_tombstones: bool, topics: Mapping[Output, str]
    ) -> None:
        self.operator, self.null_tombstones, self.topics = operator, null_tombstones, topics

    def open(self, context: RuntimeContext) -> None:
        settle_worker("learn")
        self._out = MessageWriter(self.topics, self.null_tombstones)
        data = Types.PRIMITIVE_ARRAY(Types.BYTE())
        self._metrics = Metrics(context.get_metrics_group())
        state = context.get_state(ValueStateDescriptor("model", data))
        names = ("entities", "shadow-entities") if self.operator.live.entity.field else ()
        pages = [context.get_map_state(MapStateDescriptor(n, Types.STRING(), data)) for n in names]
        self.operator.states = _InKeyedState(state, pages, self._metrics)

    def process_element(self, data: bytes, context: KeyedProcessFunction.Context) -> None:
        key, contents = context.get_current_key(), delivery.decode(data)
        if isinstance(contents, Rejects):
            for record in contents.records:
                self._write("rejected", key, record)
        elif isinstance(contents, InputAlert):
            self._write("alerts", key, contents.alert)
        else:
            given = contents if isinstance(contents, Timer) else Events.from_bytes(contents.data)
            for output, message in self.operator.deliver(key, given):
                self._write(output, key, message)

    def _write(self, output: Output, key: str, message: Message) -> None:
        if output != "shadow":
            self._metrics.count(message)
        self._out.write(output, key, message)


class _InKeyedState(InBytes):
    """Flink has chosen the key already."""

    def __init__(self, state: ValueState, pages: list[MapState], metrics: Metrics) -> None:
        self._state, self._variants, self._metrics = state, pages, metrics
        self._data: bytes | None = None

    def read(self, key: str) -> bytes | None:
        self._data = self._state.value()
        return self._data

    def write(self, key: str, data: bytes) -> None:
        if not data:
            self._state.clear()
        elif data != self._data:
            self._state.update(data)
        self._data = data

    def pages(self, key: str, variant: int) -> Pages:
        return self._variants[variant]

    def load(self, key: str, settings: Settings) -> AnySummarizer:
        summarizer = super().load(key, settings)
        self._before = counts_of(summarizer)
        return summarizer

    def store(self, summarizer: AnySummarizer) -> None:
        super().store(summarizer)
        size = len(self._data or b"")
        self._metrics.note(summarizer.key, self._before, counts_of(summarizer), size)
