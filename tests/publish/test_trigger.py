import itertools
import json

import numpy as np
import pytest
from rig import Rig
from support import blob_events

RADIUS = {"model.max_radius": 0.5}


def published(events, overrides=None):
    rig = Rig(overrides)
    rig.give(events, 0)
    rig.end()
    return rig.summaries


def test_a_calm_stream_is_only_refreshed_and_no_sooner_than_both_waits_allow():
    summaries = published(blob_events(20_000, ["eu"], step=0.004), RADIUS)
    settled = [summary for summary in summaries if summary.events > 4000][:-1]
    assert {summary.reason for summary in settled} == {"refresh"}
    for earlier, later in itertools.pairwise(settled):
        assert (later.time - earlier.time).total_seconds() >= 10
        assert later.events - earlier.events >= 1000


def test_a_shift_of_weight_is_published_as_drift_at_most_once_a_second():
    events = blob_events(12_000, ["eu"], step=0.001)
    for event in events[6000:]:
        event |= {"a": 10, "b": 0, "c": 0}
    summaries = published(events, RADIUS | {"model.half_life": "3s"})[:-1]
    assert sum(s.reason == "drift" and s.events > 6000 for s in summaries) >= 3
    assert min(np.diff([summary.time.timestamp() for summary in summaries])) >= 0.999


def test_a_distant_newcomer_does_not_wait_for_its_weight_to_matter():
    events = blob_events(24_000, ["eu"])
    for number, event in enumerate(events[20_100:20_130]):
        event |= {"a": 40 + number / 100, "b": 40, "c": 40}
    summaries = published(events, {"insight.sensitivity": 0})  # or an alert would come first
    news = next(s for s in summaries if any(c.center[0] > 30 for c in s.clusters))
    assert news.reason == "newcomer"
    assert news.events < 20_130 + 512


@pytest.mark.parametrize(("step", "history"), [(0.001, "4h"), (1, "4h"), (60, "off")])
def test_the_output_is_small_beside_the_input_but_for_a_slow_keys_history(step, history):
    events = blob_events(40_000, ["eu"], step=step)
    summaries = published(events, {"trigger.history_interval": history})
    assert sum(len(summary.to_json()) for summary in summaries) < 0.25 * len(json.dumps(events))


@pytest.mark.parametrize(("step", "hours"), [(17, 4), (300, 4), (3600, 48), (86400, 48 * 24)])
def test_a_slow_key_publishes_often_enough_to_draw_its_history(step, hours):
    summaries = published(blob_events(int(12 * hours * 3600 / step), ["eu"], step=step), RADIUS)
    gaps = np.diff([summary.time.timestamp() for summary in summaries]) / 3600
    assert 7 <= len(summaries) <= 20
    assert gaps.max() <= 1.6 * hours


def test_a_long_history_has_its_points_further_apart_but_one_a_week():
    summaries = published(blob_events(70_000, ["eu"], step=300), RADIUS)
    days = np.diff([summary.time.timestamp() for summary in summaries]) / 86400
    assert len(summaries) < 150
    assert days.max() < 7.2


@pytest.mark.parametrize(
    "change",
    [
        {"moved_share": 0.001},
        {"min_interval": "1h"},
        {"refresh_interval": "2h"},
        {"refresh_events": 100},
        {"events_per_cluster": 1000},
    ],
)
def test_each_setting_changes_when_messages_come(change):
    events = blob_events(8000, ["eu"])
    changed = published(events, RADIUS | {"trigger": change})
    assert [s.events for s in changed] != [s.events for s in published(events, RADIUS)]


def test_outliers_are_diverted_to_the_rejected_output_and_counted():
    events = blob_events(500, ["eu"])
    events[400] |= {"a": 1000}
    rig = Rig({"model.outlier_deviations": 6})
    rig.give(events, 0)
    rig.end()
    (diverted,) = rig.messages["rejected"]
    assert (diverted.cause, json.loads(diverted.record)["a"]) == ("outlier", 1000)
    assert (rig.latest()["eu"].events, rig.latest()["eu"].outliers) == (499, 1)


def test_assignments_give_each_events_id_cluster_and_distance():
    events = [event | {"id": f"é{n}"} for n, event in enumerate(blob_events(2000, ["eu"]))]
    rig = Rig(RADIUS | {"input.id": "id", "output.assignments": True})
    rig.give(events, 0)
    rig.end()
    rows = [
        json.loads(line) for a in rig.messages["assignments"] for line in a.to_json().split("\n")
    ]
    assert [row["id"] for row in rows] == [event["id"] for event in events]
    centers = {cluster.id: cluster.center for cluster in rig.latest()["eu"].clusters}
    for row, event in zip(rows[1000:], events[1000:], strict=True):
        gap = (np.array([event[name] for name in "abc"]) - centers[row["cluster"]]) / 4.72
        assert row["distance"] == pytest.approx(np.sqrt(np.mean(gap**2)), abs=0.02)
