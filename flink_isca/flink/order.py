"""The second stage, keyed by lane: hold events in state until their turn has come."""

import logging
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from pyflink.common import Row, Types
from pyflink.datastream import KeyedProcessFunction, RuntimeContext
from pyflink.datastream.state import MapStateDescriptor

from flink_isca.flink.worker import settle_worker
from flink_isca.kafka.end_offsets import EndOffsets
from flink_isca.order import delivery
from flink_isca.order.batches import Batch, unpack
from flink_isca.order.clock import END_OF_TIME, Listener
from flink_isca.order.delivery import NO_KEY, Delivery
from flink_isca.order.frontier import Frontier, PartitionProgress
from flink_isca.order.key_timers import KeyTimers
from flink_isca.order.lane import Lane
from flink_isca.settings import Settings

log = logging.getLogger(__name__)

# Each state costs a lane an exchange with the JVM in every bundle, so one map holds everything.
# Blocks of events take the positive numbers.
_KEY_TIMERS, _FRONTIER = -1, -2


@dataclass(frozen=True)
class Upstream:
    """What the lanes know of where their events come from."""

    name: str
    timed: bool = True  # it has watermarks
    outage: float = math.inf  # after which the sink gives up on a commit, in seconds
    start: Mapping[int, int] = field(default_factory=dict)  # a topic's first offsets
    ends: EndOffsets | None = None
    interval: float = 0  # between the sink's commits, in seconds


class Order(KeyedProcessFunction):
    """Takes a batch, or nothing for a tick, and gives (key, delivery) rows.

    Lanes live in the worker, and each change is written through to state. Flink starts a new worker
    whenever it restores, so the two cannot drift apart.
    """

    def __init__(self, settings: Settings, upstream: Upstream) -> None:
        self.settings, self.upstream = settings, upstream

    def open(self, context: RuntimeContext) -> None:
        settle_worker("order")
        data = Types.PRIMITIVE_ARRAY(Types.BYTE())
        self._state = context.get_map_state(MapStateDescriptor("lane", Types.LONG(), data))
        self._lanes: dict[int, Lane] = {}
        self._frontiers: dict[int, Frontier] = {}
        self._listener = Listener(time.time())
        context.get_metrics_group().add_group("isca").gauge("held_bytes", self._held_bytes)
        if self.upstream.ends:
            self.upstream.ends.start()

    def close(self) -> None:
        if self.upstream.ends:
            self.upstream.ends.close()

    def process_element(self, data: bytes, context: KeyedProcessFunction.Context) -> Iterator[Row]:
        lane, frontier = self._lane(context), self._frontiers[context.get_current_key()]
        batch = unpack(data) if data else None
        if isinstance(batch, Batch):
            if batch.events:
                lane.on_events(batch.events)
            frontier.advance(batch.reach)
            self._state.put(_FRONTIER, frontier.to_bytes())
        elif batch:
            yield Row(NO_KEY, data)
        now, watermark = time.time(), context.timer_service().current_watermark()
        if watermark == END_OF_TIME:
            yield from self._send(context, lane.on_end(now))
            return
        clock = self._listener.observe(now, watermark if self.upstream.timed else 0, bool(data))
        if not self.upstream.timed:
            clock = clock._replace(watermark=int((now - max(clock.silence, 0)) * 1000))
        if self.upstream.ends:
            ends = self.upstream.ends.seen_from(frontier.offsets)
            clock = frontier.restrain(clock, ends, self.settings.order.delay)
        yield from self._send(context, lane.on_time(clock))

    def on_timer(self, _: int, context: KeyedProcessFunction.OnTimerContext) -> Iterator[Row]:
        yield from self._send(context, self._lane(context).on_end(time.time()))

    def _lane(self, context: KeyedProcessFunction.Context) -> Lane:
        number, now = context.get_current_key(), time.time()
        if number in self._lanes:
            return self._lanes[number]
        upstream, stored = self.upstream, dict(self._state.items())
        key_timers = KeyTimers(self.settings, upstream.name, upstream.outage, upstream.interval)
        if saved := stored.pop(_KEY_TIMERS, None):
            key_timers.restore(saved, now)
        if key_timers.in_doubt:
            log.warning(
                "The job was down for much of the transaction timeout, so the last "
                "summaries of %d keys may be lost. Publishing those keys again.",
                len(key_timers.in_doubt),
            )
        if not (reached := stored.pop(_FRONTIER, None)):
            start = {
                partition: PartitionProgress(at) for partition, at in self.upstream.start.items()
            }
            self._state.put(_FRONTIER, reached := Frontier(start).to_bytes())
        self._frontiers[number] = Frontier.from_bytes(reached)
        self._lanes[number] = Lane(self.settings, number, key_timers, stored, now)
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
                self._state.remove(number)
            else:
                self._state.put(number, data)
        if lane.key_timers.changed:
            self._state.put(_KEY_TIMERS, lane.key_timers.to_bytes(time.time()))

    def _held_bytes(self) -> int:
        return sum(lane.held_bytes for lane in self._lanes.values())
