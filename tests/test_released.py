"""What release 0.1.0 stored opens whole, and goes on as it did there.

The files in `released` were written by that release, and are never written anew.
"""

import base64
import json
from pathlib import Path

import numpy as np
import pytest
from rig import Rig

from flink_isca import Consumer

RELEASED = Path(__file__).with_name("released") / "0.1.0"
THEN = {"model.half_life": "7h", "model.max_cluster_age": "24h", "model.scale": "std"}


@pytest.fixture
def lane():
    """A rig with one stored key, its shadow and 100 waiting events, and what the release made."""
    stored, rig = json.loads((RELEASED / "lane.json").read_text()), Rig()
    rig.now, rig.stored[0][-1] = stored["now"], base64.b64decode(stored["key_list"])
    rig.states["eu"] = base64.b64decode(stored["key_state"])
    rig.stored[0].update((int(n), base64.b64decode(data)) for n, data in stored["held"].items())
    return rig, stored


def resumed(rig, stored, settings):
    rig.restart({"model.max_clusters": 12, "input.id": "id"} | settings, {"model.max_clusters": 6})
    rig.give(stored["more"], 9500)
    rig.end()
    return rig.latest()["eu"]


def test_a_key_its_shadow_and_its_waiting_events_go_on_to_the_same_clusters(lane):
    rig, stored = lane
    resumed(rig, stored, THEN)
    for output, expected in stored["after"].items():
        summary = rig.latest(output)["eu"]
        assert (summary.events, summary.late) == (expected["events"], 0)
        assert summary.seq >= expected["seq"]
        ids, sizes, centers = zip(*expected["clusters"], strict=True)
        assert [(c.id, c.size) for c in summary.clusters] == list(zip(ids, sizes, strict=True))
        np.testing.assert_allclose([c.center for c in summary.clusters], centers, atol=1e-9)


def test_a_key_keeps_its_segments_and_its_alert_under_todays_defaults(lane):
    rig, stored = lane
    summary, last = resumed(rig, stored, {}), stored["last"]
    assert summary.events == stored["after"]["summaries"]["events"]
    assert {segment.id: np.argmax(segment.center) for segment in summary.segments} == {
        segment["id"]: np.argmax(segment["center"]) for segment in last["segments"]
    }
    assert [(alert.type, alert.seq, alert.text) for alert in summary.alerts] == [
        (alert["type"], alert["seq"], alert["text"]) for alert in last["alerts"]
    ]
    records = [each for each in rig.messages["alerts"] if each.type != "silent"]
    assert [(each.id, each.state) for each in records] == [(summary.alerts[0].id, "raised")]


def test_every_field_of_a_released_message_is_read():
    def holds(read, written):
        if isinstance(written, dict):
            return all(holds(read[name], value) for name, value in written.items())
        if isinstance(written, list):
            return len(read) == len(written) and all(map(holds, read, written))
        return read == written

    file = RELEASED / "summaries.jsonl"
    read = [json.loads(summary.to_json()) for summary in Consumer(file).summaries()]
    assert holds(read, list(map(json.loads, file.read_text().splitlines())))
    assert {key: s.schema for key, s in Consumer(file).latest().items()} == dict.fromkeys(
        ["eu", "us", "alerted"], 1
    )
