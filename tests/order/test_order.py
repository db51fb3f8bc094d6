"""Ordering, silences and stored state."""

import numpy as np
import pytest
from rig import Rig
from support import assert_each_seq_once, blob_events, clusters_of, library_summaries

from flink_isca.errors import StateError
from flink_isca.order.clock import Listener
from flink_isca.publish.messages import Tombstone
from flink_isca.publish.summarizer import Summarizer

DAY = 86_400_000
DAY_LONG = {"model.max_cluster_age": "24h"}


@pytest.mark.parametrize("seed", range(5))
def test_batches_races_and_restarts_change_no_message(seed):
    random, events = np.random.default_rng(seed), blob_events(6000)
    times, partitions = (
        np.sort(random.integers(2000, size=6000)),
        random.choice(3, 6000, p=[0.8, 0.15, 0.05]),
    )
    settings = {"model.max_clusters": 12, "order.idle": "1d"}
    queues = [np.flatnonzero(partitions == partition) for partition in range(3)]
    rig = Rig(settings)
    while any(map(len, queues)):
        partition = random.choice([number for number in range(3) if len(queues[number])])
        rows, queues[partition] = np.split(queues[partition], [random.integers(1, 400)])
        rig.give([events[row] for row in rows], times[rows], partition)
        rig.tick(min((times[queue[0]] for queue in queues if len(queue)), default=0) - 1)
        if random.random() < 0.3:
            rig.restart(settings)
    rig.end()

    in_order = [events[row] for row in np.lexsort((partitions, times))]
    assert clusters_of(rig.latest()) == clusters_of(library_summaries(in_order, max_clusters=12))
    at_once = Rig(settings)
    at_once.give(in_order, 0)
    at_once.end()
    assert sorted(s.to_json() for s in rig.summaries) == sorted(
        s.to_json() for s in at_once.summaries
    )
    assert_each_seq_once(rig.summaries)
    assert not rig.held


def test_events_wait_for_the_watermark_and_a_straggler_is_learned_and_counted_late():
    rig, events = Rig(), blob_events(4, ["eu"])
    rig.give(events[:3], [10, 20, 30])
    rig.tick(9)
    assert not rig.states
    rig.tick(20)
    rig.give(events[3:], 15, partition=1)
    rig.end()
    assert (rig.latest()["eu"].events, rig.latest()["eu"].late) == (4, 1)


def test_what_is_held_is_published_when_the_input_falls_silent_even_after_a_restart():
    rig = Rig()
    rig.give(blob_events(3, ["eu"]), 10)
    rig.restart()
    rig.tick(silence=3)
    assert not rig.summaries
    rig.tick(silence=7)
    assert [(summary.reason, summary.events) for summary in rig.summaries] == [("idle", 3)]


def test_a_key_that_falls_silent_is_published_while_others_flow():
    rig = Rig()
    rig.give(blob_events(3, ["quiet"]), 0)
    for second in range(7):
        rig.give(blob_events(1, ["busy"]), 1000 * second)
        rig.tick(1000 * second)
    assert (rig.latest()["quiet"].reason, rig.latest()["quiet"].events) == ("idle", 3)
    assert rig.latest()["busy"].reason == "first"


@pytest.mark.parametrize("count", [3, 15, 16, 20, 40, 200, 900])
def test_the_end_gives_the_same_segments_whether_or_not_a_key_fell_silent_first(count):
    hasty, patient = Rig(), Rig()
    for rig in hasty, patient:
        rig.give(blob_events(count, ["eu"]), 0)
    patient.tick(0, silence=7)
    assert patient.summaries[-1].events == count
    for _ in range(20):  # until its message is known to be committed
        patient.tick(0, silence=7, seconds=10)
    patient.restart()
    for rig in hasty, patient:
        rig.end()
    assert patient.summaries[-1].segments == hasty.summaries[-1].segments
    assert patient.summaries[-1].reason == ("end" if count >= 20 else "idle")

    patient.restart()
    assert not patient.lanes[0].on_end(patient.now, None)


def test_thousands_of_silent_keys_do_not_flood_a_busy_topic():
    rig = Rig()
    rig.give([event | {"key": number} for number, event in enumerate(blob_events(2000))], 0)
    for second in range(20):
        rig.tick(second)
    assert 320 <= len(rig.summaries) <= 32 * 20
    rig.tick(silence=7)
    assert len(rig.summaries) == 2000


def test_a_quiet_key_loses_its_clusters_and_keeps_only_its_counters():
    rig = Rig(DAY_LONG)
    rig.give(blob_events(3000, ["eu"]), 0)
    rig.tick(0, silence=7)
    before, full = rig.latest()["eu"], len(rig.states["eu"])
    rig.tick(DAY - 1)
    assert rig.latest()["eu"] is before
    rig.tick(DAY)
    expired = rig.latest()["eu"]
    assert (expired.reason, expired.clusters, expired.expired_size) == ("expired", [], 3000)
    assert len(rig.states["eu"]) < 1500 < full / 20

    rig.give(blob_events(1, ["eu"]), DAY + 1)
    rig.end()
    assert rig.latest()["eu"].seq == expired.seq + 1
    assert rig.latest()["eu"].clusters[0].id > max(cluster.id for cluster in before.clusters)


@pytest.mark.parametrize("gap", [DAY - 1, DAY, 101 * DAY])
def test_a_timer_does_only_what_the_keys_next_record_would(gap):
    events, timed, untimed = blob_events(600, ["eu"]), Rig(DAY_LONG), Rig(DAY_LONG)
    timed.give(events[:300], 0)
    for watermark in (0, gap // 2, gap):
        timed.tick(watermark)
    timed.give(events[300:], gap)
    untimed.give(events, np.repeat([0, gap], 300))
    timed.end(), untimed.end()
    assert clusters_of(timed.latest()) == clusters_of(untimed.latest())
    assert timed.latest()["eu"].late == 0


def test_by_default_a_key_heard_once_a_quarter_keeps_its_clusters_and_their_ids():
    rig, events = Rig(), blob_events(900, ["eu"])
    for quarter in range(3):
        rig.tick(92 * DAY * quarter - 1)
        rig.give(events[300 * quarter :][:300], 92 * DAY * quarter)
        rig.tick(92 * DAY * quarter)
    rig.end()
    assert clusters_of(rig.latest()) == clusters_of(library_summaries(events))


def test_the_end_of_the_input_ages_nothing():
    rig = Rig()
    rig.give(blob_events(5, ["eu"]), 0)
    rig.end()
    assert (rig.latest()["eu"].reason, rig.latest()["eu"].expired_size) == ("end", 0)


def test_a_key_silent_for_100_days_leaves_a_tombstone_and_no_state():
    rig = Rig()
    rig.give(blob_events(5, ["eu"]), 0)
    rig.tick(0)
    rig.tick(99 * DAY)
    assert rig.states
    rig.tick(100 * DAY)
    assert (rig.messages["summaries"][-1], rig.states) == (Tombstone("eu"), {})


@pytest.mark.parametrize(("settled", "down", "again"), [(0, 3600, 1), (0, 60, 0), (90, 3600, 0)])
def test_summaries_that_an_outage_may_have_lost_are_published_again(settled, down, again):
    rig = Rig()
    rig.give(blob_events(5, ["eu"]), 0)
    rig.tick(silence=7)
    rig.tick(seconds=settled)
    rig.restart(after=down)
    rig.tick(silence=7)
    assert [summary.reason for summary in rig.summaries] == ["idle"] + ["resumed"] * again


@pytest.mark.parametrize("outage", ["frozen", "down, and then bounded"])
def test_an_outage_is_noticed_without_a_restore_or_without_a_further_tick(outage):
    rig = Rig()
    rig.give(blob_events(5, ["eu"]), 0)
    rig.tick(silence=7)
    if outage == "frozen":
        rig.tick(seconds=3600)
    else:
        rig.restart(after=3600)
    rig.end()
    assert [summary.reason for summary in rig.summaries] == ["idle", "resumed"]


def test_every_key_is_published_once_more_onto_an_output_that_lost_its_summaries():
    rig = Rig()
    rig.give(blob_events(50), 0)
    rig.end()
    lost_at = rig.now + 1
    for _ in range(2):
        rig.restart(after=2, republish_before=lost_at)
        rig.tick()
    assert [summary.reason for summary in rig.summaries] == ["end"] * 3 + ["resumed"] * 3


def test_a_stall_does_not_count_as_silence():
    listener = Listener(now=0)
    listener.observe(1, watermark=5, heard_records=True)
    assert listener.observe(61, 5, False).silence < 2
    assert [listener.observe(now, 5, False) for now in range(62, 70)][-1].silence > 8
    assert listener.observe(70, 6, False).silence == 0


@pytest.mark.parametrize(
    "change",
    [
        {"model.max_radius": 0.5},
        {"model.half_life": "1m"},
        {"model.max_clusters": 5},
        {"trigger.moved_share": 0.5},
        {"rules": [{"field": "a", "above": 5, "weight": 3}]},
        {"input.id": "at", "output.assignments": True},
    ],
)
def test_state_and_held_events_carry_on_under_changed_settings(change):
    rig, events = Rig(), blob_events(900, ["eu"])
    rig.give(events[:600], np.arange(600))
    rig.tick(300)
    rig.restart(change)
    rig.give(events[600:], 600)
    rig.end()
    summary = rig.latest()["eu"]
    assert sum(cluster.size for cluster in summary.clusters) + summary.hidden_size == 900


@pytest.mark.parametrize("change", [{"input.key": "other"}, {"input.features": "a,c,b"}])
def test_a_change_that_makes_state_meaningless_is_refused(change):
    rig = Rig()
    rig.give(blob_events(5), 0)
    rig.restart()  # before anything was learned
    rig.tick()
    with pytest.raises(StateError, match=f"{next(iter(change))} = .* start afresh"):
        rig.restart(change)


def test_damaged_or_newer_state_is_refused_and_never_read_as_empty():
    rig = Rig()
    rig.give(blob_events(50, ["eu"]), 0)
    rig.end()
    state = rig.states["eu"]
    for at in range(2, len(state), 37):
        for damaged in (state[:at], state[:at] + bytes([state[at] ^ 1]) + state[at + 1 :]):
            with pytest.raises(StateError, match="damaged"):
                Summarizer.from_bytes("eu", damaged, rig.settings)
    with pytest.raises(StateError, match="Upgrade"):
        Summarizer.from_bytes("eu", b"\x03" + state[1:], rig.settings)
