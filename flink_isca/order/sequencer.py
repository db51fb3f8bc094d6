"""One lane with all that it stores: batches and ticks in, deliveries out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from flink_isca.alerts import AlertRecord
from flink_isca.errors import StateError
from flink_isca.order.batches import LaneBatch
from flink_isca.order.clock import Clock, Commits
from flink_isca.order.delivery import NO_KEY, Deliveries, EventBlock, Rejects
from flink_isca.order.frontier import Bounds, Frontier, Place
from flink_isca.order.key_table import Changes, Fetch
from flink_isca.order.lane import Lane, WatchLane, alert_deliveries
from flink_isca.order.losses import Losses
from flink_isca.settings import Settings

# Each state costs a lane an exchange with the JVM in every bundle, so one map holds everything.
# The lane itself takes the other numbers.
_PLACE, _LOSSES = -2, -3


@dataclass(frozen=True)
class Upstream:
    """What the lanes know of where their events come from, and where their messages go."""

    name: str
    timed: bool = True  # it has record times
    commits: Commits = field(default_factory=Commits)
    bounds: Bounds | None = None  # a topic's, at the launch
    start: Mapping[int, int] = field(default_factory=dict)  # a topic's first offsets
    spread: bool = False  # False for a job that release 0.1.0 may have begun


class Sequencer:
    """For an input that brings its own watermark."""

    def __init__(
        self,
        settings: Settings,
        upstream: Upstream,
        number: int,
        fetch: Fetch,
        stored: list[int],
        now: float,
        subtasks: int = 1,
    ) -> None:
        """`fetch` gives what is stored under a number, and `stored` are those that there are."""
        self.settings, self.upstream, self.number = settings, upstream, number
        self.lane: Lane | WatchLane
        if number == settings.order.lanes:
            self.lane = WatchLane(settings, fetch, stored)
        else:
            source = upstream.name, upstream.commits
            self.lane = Lane(settings, number, *source, fetch, stored, now, subtasks)

    def on_batch(self, batch: LaneBatch | Rejects, now: float) -> Deliveries:
        if isinstance(batch, Rejects):
            return [(NO_KEY, batch)]
        self.lane.on_events(batch.events)
        return []

    def on_time(self, clock: Clock, bounds: Bounds | None) -> Deliveries:
        return self.lane.on_time(clock)

    def on_end(self, now: float, bounds: Bounds | None) -> Deliveries:
        return self.lane.on_end(now)

    def take_changes(self, now: float) -> Changes:
        return self.lane.take_changes(now)


class TopicSequencer(Sequencer):
    """For a topic. All lanes see the same offsets, so only the first speaks of the input."""

    def __init__(
        self,
        settings: Settings,
        upstream: Upstream,
        number: int,
        fetch: Fetch,
        stored: list[int],
        now: float,
        subtasks: int = 1,
    ) -> None:
        super().__init__(settings, upstream, number, fetch, stored, now, subtasks)
        start = upstream.start
        if isinstance(self.lane, WatchLane) and upstream.bounds and not upstream.spread:
            start = upstream.bounds.ends  # It joins late, and must not wait for what has been read.
        saved = fetch(_PLACE)
        place = Place.from_bytes(saved) if saved else Place(dict(start))
        self.frontier = Frontier(place, settings.order, now)
        self._losses = Losses(upstream.name, upstream.commits, fetch(_LOSSES), place.offsets)
        self._has_event_output = settings.output.assignments or settings.model.outlier_deviations
        if bounds := upstream.bounds:
            self._check_topic(bounds)

    def on_batch(self, batch: LaneBatch | Rejects, now: float) -> Deliveries:
        offsets = self.frontier.place.offsets
        due = alert_deliveries(self._losses.lost_output(offsets, now))
        if isinstance(batch, Rejects):
            self._losses.note_output(now, batch.offsets)
            return [*due, (NO_KEY, batch)]
        for run in batch.progress.runs if self.number == 0 else ():
            self._losses.note_gap(run.partition, offsets.get(run.partition, 0), run.offset, now)
            self._losses.note_gap(run.partition, *run.gap, now)
        self.lane.on_events(self.frontier.on_batch(batch, now))
        return due

    def on_time(self, clock: Clock, bounds: Bounds | None) -> Deliveries:
        due = alert_deliveries(self._check(clock.now, bounds))
        clock, placed = self.frontier.on_time(clock, bounds.ends if bounds else None)
        self.lane.on_events(placed)
        due += self._noted(self.lane.on_time(clock), clock.now)
        if self._losses.wants_mark(clock.now):
            self._losses.mark(self.frontier.placed_offsets, *self.lane.block_range, clock.now)
        return due

    def on_end(self, now: float, bounds: Bounds | None) -> Deliveries:
        due = alert_deliveries(self._check(now, bounds))
        self.lane.on_events(self.frontier.flush(now))
        return due + self._noted(self.lane.on_end(now), now)

    def take_changes(self, now: float) -> Changes:
        changes = super().take_changes(now)
        if self.frontier.changed:
            changes[_PLACE], self.frontier.changed = self.frontier.place.to_bytes(), False
        if self._losses.changed:
            changes[_LOSSES] = self._losses.to_bytes()
        return changes

    def _check(self, now: float, bounds: Bounds | None) -> Iterator[AlertRecord]:
        offsets = self.frontier.place.offsets
        yield from self._losses.lost_output(offsets, now)
        if bounds is None:
            return
        self._check_topic(bounds)
        for partition, blank in bounds.blank.items():
            if (offset := offsets.get(partition, 0)) in blank:
                if self.number == 0:
                    self._losses.note_gap(partition, offset, blank.stop, bounds.asked_at)
                self.frontier.skip(partition, blank.stop)
        yield from self._losses.lost_input(bounds.starts, bounds.asked_at)

    def _check_topic(self, bounds: Bounds) -> None:
        place = self.frontier.place
        # State without an id shows another topic only by offsets that this one has not reached.
        if place.topic_id is None and all(
            offset <= bounds.ends.get(partition, -1) for partition, offset in place.offsets.items()
        ):
            place.topic_id = bounds.topic_id
        if place.topic_id != bounds.topic_id:
            raise StateError(
                f"The topic {self.upstream.name} is not the one that the job's state has read: it "
                "was deleted and made anew, or is on another cluster. The stored offsets would "
                "skip its first records. To read it from its start with fresh state, give a new "
                "--output, or a new --checkpoints and --force."
            )

    def _noted(self, due: Deliveries, now: float) -> Deliveries:
        if self._has_event_output and any(isinstance(each, EventBlock) for _, each in due):
            self._losses.note_output(now)
        return due
