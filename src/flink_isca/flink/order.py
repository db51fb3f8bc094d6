"""The second stage, keyed by lane: hold events in state until their turn has come."""

import logging
import time
from collections.abc import Iterable, Iterator

from pyflink.common import Row, Types
from pyflink.datastream import KeyedProcessFunction, RuntimeContext
from pyflink.datastream.state import MapStateDescriptor, ValueStateDescriptor

from flink_isca.flink.worker import name_worker
from flink_isca.stream import delivery
from flink_isca.stream.clock import END_OF_TIME, Listener
from flink_isca.stream.delivery import NO_KEY, Block, Delivery
from flink_isca.stream.lane import Lane
from flink_isca.stream.roster import Roster
from flink_isca.stream.settings import StreamSettings

log = logging.getLogger(__name__)


class Order(KeyedProcessFunction):
    """Takes a parcel, or nothing for a tick, and gives (key, delivery) rows.

    Lanes live in the worker, and each change is written through to state. Flink starts a new worker
    whenever it restores, so the two cannot drift apart.
    """

    def __init__(self, settings: StreamSettings, source: str, timed: bool, outage: float) -> None:
        self.settings, self.source, self.timed, self.outage = settings, source, timed, outage

    def open(self, context: RuntimeContext) -> None:
        name_worker("order")
        data = Types.PRIMITIVE_ARRAY(Types.BYTE())
        self._held = context.get_map_state(MapStateDescriptor("held", Types.LONG(), data))
        self._roster = context.get_state(ValueStateDescriptor("roster", data))
        self._lanes: dict[int, Lane] = {}
        self._listener = Listener(time.time(), context.get_number_of_parallel_subtasks() > 1)
        context.get_metrics_group().add_group("isca").gauge("held_bytes", self._held_bytes)

    def process_element(
        self, parcel: bytes, context: KeyedProcessFunction.Context
    ) -> Iterator[Row]:
        lane, now = self._lane(context), time.time()
        if parcel:
            contents = delivery.decode(parcel)
            if isinstance(contents, Block):
                lane.on_events(bytes(contents.data))
            else:
                yield Row(NO_KEY, parcel)
        watermark = context.timer_service().current_watermark()
        if watermark == END_OF_TIME:
            yield from self._send(context, lane.on_end(now))
        else:
            clock = self._listener.observe(now, watermark if self.timed else 0, bool(parcel))
            if not self.timed:
                clock = clock._replace(watermark=int((now - max(clock.silence, 0)) * 1000))
            yield from self._send(context, lane.on_time(clock))

    def on_timer(self, _: int, context: KeyedProcessFunction.OnTimerContext) -> Iterator[Row]:
        yield from self._send(context, self._lane(context).on_end(time.time()))

    def _lane(self, context: KeyedProcessFunction.Context) -> Lane:
        number = context.get_current_key()
        if number not in self._lanes:
            roster = Roster(self.settings, self.source)
            if saved := self._roster.value():
                roster.restore(saved, time.time(), self.outage)
            if roster.in_doubt:
                log.warning(
                    "The job was down for longer than the transaction timeout, so the last "
                    "summaries of %d keys may be lost. Publishing those keys again.",
                    len(roster.in_doubt),
                )
            self._lanes[number] = Lane(self.settings, roster, dict(self._held.items()), time.time())
            # The only timer: it fires when the input ends.
            context.timer_service().register_event_time_timer(END_OF_TIME - 1)
        return self._lanes[number]

    def _send(
        self, context: KeyedProcessFunction.Context, due: Iterable[tuple[str, Delivery]]
    ) -> Iterator[Row]:
        yield from (Row(key, delivery.encode(contents)) for key, contents in due)
        lane = self._lanes[context.get_current_key()]
        for number, data in lane.take_changes().items():
            if data is None:
                self._held.remove(number)
            else:
                self._held.put(number, data)
        if lane.roster.changed:
            self._roster.update(lane.roster.to_bytes(time.time()))

    def _held_bytes(self) -> int:
        return sum(lane.held_bytes for lane in self._lanes.values())
