"""A topic's lane: stray record times, the watermark, and what is said of losses."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest
from rig import EPOCH, ROLES, store

from flink_isca.decode.events import POSITION, Events, position_of, record_time_at
from flink_isca.decode.origin import Decoded, Origin
from flink_isca.decode.rejected import Rejected
from flink_isca.errors import StateError
from flink_isca.order import lane
from flink_isca.order.batches import pack, unpack
from flink_isca.order.clock import Commits, Listener
from flink_isca.order.delivery import EventBlock, InputAlert, Timer
from flink_isca.order.frontier import Bounds, Place
from flink_isca.order.record_clock import QUORUM, by_record_clock
from flink_isca.order.sequencer import TopicSequencer, Upstream
from flink_isca.settings import load

DAY = 86_400_000
YEAR = 365 * DAY


def batch_of(partitions, offsets, times, key="eu"):
    """Events whose features are their partition and offset."""
    partitions, offsets, times = np.broadcast_arrays(partitions, offsets, times)
    table = np.column_stack([times, times / 1000, np.ones(len(times)), partitions, offsets])
    table[:, POSITION] = position_of(times, partitions).view(np.float64)
    events = Events([key], np.zeros(len(times), np.int32), table, None)
    origin = Origin.in_topic("events", 0, times, partitions, offsets, None)
    return Decoded(events, [], np.arange(len(times))), origin


def rows_of(blocks):
    """(record time, partition, offset), by position."""
    events = Events.join(blocks)
    events = events.take(np.argsort(events.positions, kind="stable"))
    return list(zip(record_time_at(events.positions), *events.values.T.astype(int), strict=True))


class Job:
    """One lane, with a broker and a wall clock that the test holds."""

    def __init__(self, ends, settings=None):
        self.settings = load(overrides=ROLES | {"order.delay": "2s"} | (settings or {}))
        self.now, self.topic_id, self.answers = (EPOCH + YEAR) / 1000, "first", True
        self.starts, self.ends, self.blank = dict.fromkeys(ends, 0), dict(ends), {}
        self.stored, self.releases, self.timers, self.alerts = {}, [], [], []
        self.restart()

    def restart(self, after=0, **commits):
        self.now += after
        upstream = Upstream("events", True, Commits(900, **commits), self.bounds(), self.starts)
        stored = self.stored.get, list(self.stored)
        self.lane = TopicSequencer(self.settings, upstream, 0, *stored, self.now)
        self.listener = Listener(self.now)

    def bounds(self):
        return Bounds(self.now, self.topic_id, dict(self.starts), dict(self.ends), self.blank)

    def give(self, partitions, offsets, times, rejected=(), key="eu"):
        decoded, origin = batch_of(partitions, offsets, times, key)
        records = [Rejected.of(b"", origin.locate(row), "format", "") for row in rejected]
        delay = self.settings.order.delay
        own, _, *rejects = pack(decoded._replace(rejected=records), origin, 1, delay)
        for data in (own, *rejects):
            self._take(self.lane.on_batch(unpack(data), self.now))
        self.tick(0.01, heard=True)

    def tick(self, seconds=1, heard=False):
        self.now += seconds
        clock = self.listener.observe(self.now, 0, heard)
        self._take(self.lane.on_time(clock, self.bounds() if self.answers else None))

    def wait(self, seconds):
        for _ in range(seconds):
            self.tick()

    def end(self):
        self._take(self.lane.on_end(self.now, self.bounds()))

    @property
    def learned(self):
        return [row for release in self.releases for row in release]

    def _take(self, due):
        blocks = [Events.from_bytes(each.data) for _, each in due if isinstance(each, EventBlock)]
        self.releases += [rows_of(blocks)] if blocks else []
        self.timers += [each.occasion for _, each in due if isinstance(each, Timer)]
        self.alerts += [each.alert for _, each in due if isinstance(each, InputAlert)]
        store(self.lane.take_changes(self.now), self.stored)


def run(times, random, settings=None):
    """Each partition's records, in batches of any size and race, with restarts between."""
    job = Job({n: len(own) for n, own in enumerate(times)}, settings)
    queues = {n: np.arange(len(own)) for n, own in enumerate(times)}
    while queues := {n: queue for n, queue in queues.items() if len(queue)}:
        parts = []
        for n in random.permutation(list(queues))[: random.integers(1, 3)].tolist():
            offsets, queues[n] = np.split(queues[n], [random.choice([1, 2, 40, 300])])
            parts.append((np.full(len(offsets), n), offsets, times[n][offsets]))
        job.give(*map(np.concatenate, zip(*parts, strict=True)))
        job.tick(0.3)
        if random.random() < 0.2:
            job.restart()
    job.wait(random.choice([0, 13]))
    job.end()
    return job


def replayed(times):
    batches = [batch_of(n, np.arange(len(own)), own) for n, own in enumerate(times)]
    return rows_of(list(by_record_clock(batches, 2)))


def clean_times(random, step):
    sizes = (900, 400, 30)
    return [EPOCH + np.sort(random.integers(900 * step, size=size)) for size in sizes]


def places(rows):
    return [row[1:] for row in rows]


def in_order(times):
    return sorted((t, n, at) for n, own in enumerate(times) for at, t in enumerate(own.tolist()))


@pytest.mark.parametrize("step", [5, 1500, 3_600_000])
def test_clean_records_are_learned_by_record_time_across_any_pause(step):
    random = np.random.default_rng(step)
    times = clean_times(random, step)
    times = [own + 3 * DAY * (own > EPOCH + 450 * step) for own in times]
    assert places(run(times, random).learned) == places(replayed(times)) == places(in_order(times))


@pytest.mark.parametrize("seed", range(12))
def test_strays_change_nothing_for_other_records_in_the_job_or_a_replay(seed):
    random = np.random.default_rng(seed)
    step = [5, 400, 60_000][seed % 3]
    times, strays = clean_times(random, step), set()
    clean = in_order(times)
    for n, own in enumerate(times):
        offsets = {0, len(own) - 1} if n == seed % 2 else {int(random.integers(5, len(own) - 5))}
        for at in offsets.union(random.integers(len(own) - 9, size=len(own) // 100).tolist()):
            own[at] += random.choice([YEAR, 70 * YEAR, -YEAR, -EPOCH, 2 * DAY, -2 * DAY])
            strays.add((n, at))

    job = run(times, random, {"model.max_cluster_age": "24h"})
    assert job.learned == replayed(times)
    others = [[row for row in rows if row[1:] not in strays] for rows in (job.learned, clean)]
    assert places(others[0]) == places(others[1])
    assert others[0][: 1 - QUORUM] == others[1][: 1 - QUORUM]  # nothing confirms the very last
    assert len(job.learned) == len(clean)
    assert clean[0][0] - 2001 <= job.learned[0][0] <= job.learned[-1][0] <= clean[-1][0]
    assert "silence" not in job.timers


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("error", "count"), [(10_000, 1), (10_000, 100), (YEAR, 1500)])
def test_a_burst_of_strays_near_or_far_takes_the_time_of_its_neighbours(sign, error, count):
    clean = EPOCH + 10 * np.arange(4000)
    times = clean.copy()
    times[400 : 400 + count] += sign * error
    learned = run([times], np.random.default_rng(0)).learned
    assert places(learned) == [(0, at) for at in range(4000)]
    assert np.abs(np.array(learned)[:, 0] - clean).max() <= 10 * count


def test_a_stray_that_comes_last_is_learned_and_moves_no_clock_even_over_a_restart():
    job = Job({0: 301}, {"model.max_cluster_age": "24h"})
    job.give(0, np.arange(301), np.append(EPOCH + np.arange(300), EPOCH + YEAR))
    job.wait(13)
    assert job.learned[-1] == (EPOCH + 299, 0, 300)
    job.restart()
    job.ends[0] = 400
    job.give(0, np.arange(301, 400), EPOCH + np.arange(301, 400))
    job.wait(13)
    assert job.learned == sorted(job.learned)
    assert (job.learned[-1], "silence" in job.timers) == ((EPOCH + 399, 0, 399), False)


def test_a_stray_record_that_holds_many_events_has_one_vote():
    job = Job({0: 301})
    offsets = np.minimum(np.arange(400), 300)
    job.give(0, offsets, np.where(offsets < 300, EPOCH, EPOCH + YEAR))
    job.end()
    assert job.learned == [(EPOCH, 0, offset) for offset in offsets]


def test_a_clock_that_was_misled_comes_back_and_a_real_pause_still_expires_keys():
    job = Job({0: 0})
    for end, time in [(300, EPOCH), (600, EPOCH + 2 * DAY), (900, EPOCH + 5)]:
        job.ends[0] = end
        job.give(0, np.arange(end - 300, end), time)
        job.wait(4)
        assert job.lane.frontier.clock.time == time

    job = Job({0: 300, 1: 6}, {"model.max_cluster_age": "24h"})
    job.give(0, np.arange(300), EPOCH)
    job.give(1, np.arange(6), EPOCH + 2 * DAY, key="us")
    job.wait(13)
    assert job.timers.count("silence") == 1


def test_on_a_live_topic_a_record_after_a_pause_keeps_its_time_and_waits_for_no_vote():
    job = Job({0: 300})
    job.give(0, np.arange(300), int(job.now * 1000))
    for offset in (300, 301):
        job.wait(4)
        job.ends[0], sent = offset + 1, int(job.now * 1000)
        job.give(0, [offset], sent)
        assert job.lane.frontier.clock.time == sent
    job.tick()
    assert len(job.learned) == 301


def test_a_few_records_do_not_wait_for_a_long_idle_time():
    job = Job({0: 60}, {"order.idle": "1h"})
    job.give(0, np.arange(60), np.repeat([EPOCH, EPOCH + 9000], [50, 10]))
    job.wait(5)
    assert len(job.learned) == 50


def test_a_partition_with_unread_records_is_never_taken_for_idle():
    job = Job({0: 300, 1: 301})
    job.give(0, np.arange(300), EPOCH + 50_000)
    job.give(1, np.arange(300), EPOCH + 9000)
    job.wait(30)
    job.ends[1], job.answers = 300, False
    job.wait(30)
    job.ends[2], job.answers = 1, True
    job.wait(30)
    assert not job.learned
    del job.ends[2]
    job.tick()
    assert len(job.learned) == 600


def test_events_beyond_the_memory_wait_in_state_and_keep_their_order(monkeypatch):
    monkeypatch.setattr(lane, "MEMORY_BYTES", 4000)
    monkeypatch.setattr(lane, "GATHERED_BYTES", 2500)
    times = [EPOCH + 7 * np.arange(6000), EPOCH + 140 * np.arange(300)]
    job = Job({0: 6000, 1: 300})
    for offsets in np.split(np.arange(6000), 20):
        job.give(0, offsets, times[0][offsets])
    for _ in range(2):
        in_memory = sum(len(block.data or b"") for block in job.lane.lane.held.blocks.values())
        assert in_memory <= 4000 < job.lane.lane.held.size / 5
        job.restart()
    job.give(1, np.arange(300), times[1])
    job.wait(8)
    job.end()
    assert job.learned == in_order(times)
    assert max(map(len, job.releases[:-1])) < 2500


def lost(job):
    return [
        tuple(alert.details[name] for name in ("partition", "from", "records"))
        for alert in job.alerts
    ]


def test_records_deleted_unread_are_counted_once_and_other_gaps_are_not():
    job = Job({0: 500, 1: 80})
    job.give(0, [0, 1, 2, 4, 5, 40, 41], EPOCH)  # a marker, and compaction
    job.give(1, np.arange(10), EPOCH)
    job.starts[0], job.answers = 42, True  # all of which were read
    job.tick()
    assert not job.alerts

    job.starts[0], job.answers = 100, False
    job.give(0, [100, 101], EPOCH)
    job.restart()
    job.starts[1], job.answers, job.blank = 80, True, {1: range(10, 80)}
    job.wait(3)
    job.starts[0] = 300
    job.give(0, [102, 103, 310, 311], EPOCH)
    job.restart()
    job.end()
    assert lost(job) == [(0, 42, 58), (1, 10, 70), (0, 104, 196)]
    assert "58 records of events, partition 0" in job.alerts[0].text


def test_a_last_marker_that_is_deleted_later_is_no_loss():
    job = Job({0: 11})
    job.give(0, np.arange(10), EPOCH)
    job.blank = {0: range(10, 11)}
    job.end()
    job.starts[0], job.ends[0], job.blank = 11, 12, {}
    job.restart()
    job.give(0, [11], EPOCH)
    job.end()
    assert (job.alerts, len(job.learned)) == ([], 11)


def test_a_topic_that_was_made_anew_is_refused_while_running_and_at_a_restart():
    job = Job({0: 10})
    job.give(0, np.arange(10), EPOCH)
    job.topic_id, job.ends[0] = "second", 50
    for step in (job.tick, job.restart):
        with pytest.raises(StateError, match=r"made anew.*--output"):
            step()


def test_the_released_place_goes_on_unless_the_topic_has_not_reached_it():
    stored = json.loads((Path(__file__).parents[1] / "released/0.1.0/lane.json").read_text())
    job = Job({0: 15_101, 3: 6})
    job.stored[-2] = base64.b64decode(stored["place"])
    with pytest.raises(StateError, match="made anew"):
        job.restart()
    job.ends[3] = 7
    job.restart()
    job.give(0, [15_100], EPOCH + 9001)
    place = Place.from_bytes(job.stored[-2])
    assert (place.offsets, place.topic_id) == ({0: 15_101, 3: 7}, "first")
    assert [clock.time for clock in place.clock.partitions.values()] == [EPOCH + 9001, EPOCH]
    assert not job.alerts


@pytest.mark.parametrize(
    ("outage", "settled", "told"),
    [("down", 0, True), ("frozen", 0, True), ("stopped", 0, False), ("down", 70, False)],
)
def test_an_outage_names_the_offsets_whose_rejected_records_may_be_lost(outage, settled, told):
    job = Job({0: 300})
    job.give(0, np.arange(300), EPOCH, rejected=[7])
    job.wait(80)
    job.ends[0] = 350
    job.give(0, np.arange(300, 350), EPOCH + 1, rejected=[20])
    job.wait(settled)
    if outage == "frozen":
        job.now += 3600
    else:
        job.restart(3600, certain_until=job.now + 3600 if outage == "stopped" else 0)
    job.wait(3)
    expected = ("output_lost", {"topic": "events", "from": "0:300", "to": "0:350"})
    assert [(alert.type, alert.details) for alert in job.alerts] == [expected] * told


def test_the_offsets_of_lost_assignments_go_back_to_events_that_had_waited():
    job = Job({0: 300, 1: 1}, {"input.id": "id", "output.assignments": True})
    job.give(0, np.arange(300), EPOCH)
    job.wait(200)
    assert not job.learned
    job.give(1, [0], EPOCH)
    job.wait(13)
    job.restart(3600)
    job.tick()
    assert [alert.details["from"] for alert in job.alerts] == ["0:0,1:0"]
