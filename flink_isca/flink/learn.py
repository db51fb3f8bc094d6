"""The third stage, keyed by the stream key: each key's model lives in a `ValueState`.

Its entities, if it has any, are on the pages of a `MapState`.
"""

from collections.abc import Mapping

from pyflink.datastream import KeyedProcessFunction, RuntimeContext

from flink_isca.flink.keyed_state import InKeyedState
from flink_isca.flink.metrics import Metrics
from flink_isca.flink.output import MessageWriter
from flink_isca.flink.worker import settle_worker
from flink_isca.order import delivery
from flink_isca.order.delivery import EventBlock, InputAlert, Rejects, steps_of
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.publish.messages import Message, Output


class Learn(KeyedProcessFunction):
    """Takes deliveries and gives messages. Side outputs would each cost a further worker."""

    def __init__(
        self, operator: KeyOperator, topics: Mapping[Output, str], as_records: bool
    ) -> None:
        self.operator, self.topics, self.as_records = operator, topics, as_records

    def open(self, context: RuntimeContext) -> None:
        settle_worker("learn")
        self._out = MessageWriter(self.topics, self.as_records)
        self._metrics = Metrics(context.get_metrics_group())
        self._states = InKeyedState(context, self.operator.live, self._metrics)
        self.operator.states = self._states

    def close(self) -> None:
        self._states.close()

    def process_element(self, data: bytes, context: KeyedProcessFunction.Context) -> None:
        key, contents = context.get_current_key(), delivery.decode(data)
        if isinstance(contents, Rejects):
            self._metrics.count_rejected(contents.causes)
            self._out.write_rejected(contents.lines)
        elif isinstance(contents, InputAlert):
            # Both records of an alert go to one partition.
            self._write("alerts", key or contents.alert.id, contents.alert)
        else:
            self._states.begin(key, is_new=isinstance(contents, EventBlock) and contents.is_new)
            for given in (steps := steps_of(contents)):
                for output, message in self.operator.deliver(key, given):
                    self._write(output, key, message)
            self._states.end(keep=getattr(steps[-1], "occasion", "check") == "check")

    def _write(self, output: Output, key: str, message: Message) -> None:
        if output != "shadow":
            self._metrics.count(message)
        self._out.write(output, key, message)
