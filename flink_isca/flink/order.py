"""The second stage, keyed by lane: hold events in state until their turn has come."""

import logging
import time
from typing import Any

from pyflink.datastream import KeyedProcessFunction, RuntimeContext

from flink_isca.flink.keyed_state import NumberedState, at_bundle_end
from flink_isca.flink.shuffle import shuffle_keys
from flink_isca.flink.wire import Wire, text_rows
from flink_isca.flink.worker import settle_worker
from flink_isca.kafka.end_offsets import EndOffsets
from flink_isca.order import delivery
from flink_isca.order.batches import unpack
from flink_isca.order.clock import END_OF_TIME, Listener
from flink_isca.order.delivery import Deliveries, InputAlert
from flink_isca.order.lane import Lane
from flink_isca.order.sequencer import Sequencer, TopicSequencer, Upstream
from flink_isca.settings import Settings

log = logging.getLogger(__name__)

_ROWS_TOGETHER = 1000
_BETWEEN_CHECKS = 0.25  # seconds, within a bundle
# What a bundle gives may have to wait on the JVM's heap. Half is kept for the fullest lanes, which
# go first as the bundle ends.
_BUNDLE_BYTES = 128 << 20


class Order(KeyedProcessFunction):
    """Takes a batch, or nothing for a tick, and gives (key, delivery) rows.

    Lanes live in the worker, and their changes are stored as each bundle ends, which it does before
    any checkpoint. Flink starts a new worker whenever it restores, so the two cannot drift apart.
    """

    def __init__(
        self, settings: Settings, upstream: Upstream, ends: EndOffsets | None = None
    ) -> None:
        """`ends` are a topic's."""
        self.settings, self.upstream, self.ends = settings, upstream, ends
        # Each lane's key in the shuffle and in state. The last is the watch lane's.
        self.shuffle_keys = shuffle_keys(settings.order.lanes, upstream.spread)

    def open(self, context: RuntimeContext) -> None:
        settle_worker("order")
        self._state, self._wire = NumberedState(context, "lane"), Wire(on_end=lambda: None)
        self._lanes: dict[int, Sequencer] = {}
        self._numbers = {key: number for number, key in enumerate(self.shuffle_keys)}
        self._subtasks = context.get_number_of_parallel_subtasks()
        self._touched: dict[int, Any] = {}  # the backend's key for each lane of this bundle
        self._listener, self._ended = Listener(time.time()), set[int]()
        self._watermark, self._checked = 0, dict[int, float]()
        self._given = 0  # bytes, in this bundle
        self._backend = context._keyed_state_backend
        at_bundle_end(context, self._store)
        metrics = context.get_metrics_group().add_group("isca")
        metrics.gauge("held_bytes", self._held_bytes)
        metrics.gauge("queued_keys", self._queued_keys)
        # A counter that is also touched as a bundle ends loses all that the bundle had added.
        metrics.gauge("stray_record_times", self._strays)
        if self.ends:
            self.ends.start()

    def close(self) -> None:
        self._state.close()
        if self.ends:
            self.ends.close()

    def process_element(self, data: bytes, context: KeyedProcessFunction.Context) -> None:
        lane = self._lane(context)
        if data:
            self._send(lane, lane.on_batch(unpack(data), time.time()))
        self._watermark = context.timer_service().current_watermark()
        if self._watermark == END_OF_TIME:
            self._end(lane)
        else:
            self._check(lane, heard_records=bool(data))

    def on_timer(self, _: int, context: KeyedProcessFunction.OnTimerContext) -> tuple[()]:
        lane = self._lane(context)
        if self._given < _BUNDLE_BYTES / 2:
            self._end(lane)
        else:  # It fires again in the next bundle.
            context.timer_service().register_event_time_timer(END_OF_TIME - 1)
        return ()  # PyFlink wants rows here, and they have gone by the wire.

    def _check(self, lane: Sequencer, heard_records: bool = False, saving: bool = False) -> None:
        now, watermarked = time.time(), self.upstream.timed and not self.ends
        clock = self._listener.observe(now, self._watermark if watermarked else 0, heard_records)
        if not saving and 0 <= now - self._checked.get(lane.number, 0) < _BETWEEN_CHECKS:
            return
        self._checked[lane.number] = now
        if not self.upstream.timed:
            clock = clock._replace(watermark=int((now - max(clock.silence, 0)) * 1000))
        bounds = self.ends.seen_from(self._foremost.frontier.place.offsets) if self.ends else None
        full = self._given >= (_BUNDLE_BYTES if saving else _BUNDLE_BYTES / 2)
        self._send(lane, lane.on_time(clock._replace(saving=saving, full=full), bounds))

    def _end(self, lane: Sequencer) -> None:
        bounds = None
        if self.ends and isinstance(lane, TopicSequencer) and lane.number not in self._ended:
            bounds = self.ends.at_end(lane.frontier.place.offsets) if lane.number == 0 else None
        self._ended.add(lane.number)
        self._send(lane, lane.on_end(time.time(), bounds))

    def _lane(self, context: KeyedProcessFunction.Context) -> Sequencer:
        number = self._numbers[context.get_current_key()]
        self._touched[number] = self._backend.get_current_key()
        if number in self._lanes:
            return self._lanes[number]
        kind = TopicSequencer if self.ends else Sequencer
        stored = self._state.get, list(self._state.numbers())
        lane = kind(self.settings, self.upstream, number, *stored, time.time(), self._subtasks)
        if isinstance(lane, TopicSequencer) and number <= min(self._lanes, default=number):
            self._foremost = lane  # The watch lane may not know where it is in each partition.
        if isinstance(lane.lane, Lane) and (doubted := len(lane.lane.key_timers.in_doubt)):
            log.warning(
                "The last summaries of %d keys may be lost. Publishing them again.", doubted
            )
        # The only timer: it fires when the input ends.
        context.timer_service().register_event_time_timer(END_OF_TIME - 1)
        return self._lanes.setdefault(number, lane)

    def _send(self, lane: Sequencer, due: Deliveries) -> None:
        for key, contents in due:
            if not key and isinstance(contents, InputAlert):
                log.warning("%s", contents.alert.text)
        for start in range(0, len(due), _ROWS_TOGETHER):
            keys, deliveries = zip(*due[start : start + _ROWS_TOGETHER], strict=True)
            self._wire.write(rows := text_rows(keys, list(map(delivery.encode, deliveries))))
            self._given += len(rows)

    def _store(self) -> None:
        touched, self._touched = self._touched, {}
        for number in sorted(touched, key=lambda number: -self._lanes[number].lane.held.size):
            self._backend.set_current_key(touched[number])
            lane = self._lanes[number]
            if number not in self._ended:
                self._check(lane, saving=True)
            self._state.store(lane.take_changes(time.time()))
        self._given = 0

    def _held_bytes(self) -> int:
        return sum(each.lane.held.size for each in self._lanes.values())

    def _strays(self) -> int:
        """Every lane sees them all, so only the first one's count."""
        first = self._lanes.get(0)
        return first.frontier.clock.strays if isinstance(first, TopicSequencer) else 0

    def _queued_keys(self) -> int:
        return sum(each.lane.queued_keys for each in self._lanes.values())
