"""The released savepoints resume in today's code.

Each is of a job on one partition that had learned 500 events and held 100. They are never written
anew. A start of Flink is dear, so the topic has since gained a partition with a bad day in it.
"""

import subprocess
import sys
from pathlib import Path

import pytest
from kafka import TopicPartition
from support import (
    EVENT_OPTIONS,
    PLAIN,
    Record,
    blob_events,
    clusters_of,
    create_topic,
    flink_isca,
    library_summaries,
    send,
)

from flink_isca import Consumer
from flink_isca.kafka import client
from flink_isca.kafka.topic import Topic

pytestmark = pytest.mark.flink

RELEASED = Path(__file__).parents[1] / "released/0.1.0"
EVENTS, LEARNED, SAVED = blob_events(900, ["eu"]), 500, 600
LATER, DELETED = blob_events(700, ["us"], seed=1), 40
THEN = 1_700_000_000_000
OPTIONS = [*EVENT_OPTIONS, "--set", "model.max_radius=0.5", "--set", "order.idle=1h", "--bounded"]
# With an operator that the savepoint's job did not have, and aligned as a large topic is.
CHANGED = """
from flink_isca.cli import main
from flink_isca.flink import graph
from flink_isca.kafka import survey

survey.SMALL_TOPIC, survey.Survey.span = 0, 1e9
order = graph.order
graph.order = lambda batches, function: order(
    batches.map(lambda batch: batch, batches.get_type()), function
)
main()
"""


@pytest.fixture(scope="module")
def source(broker):
    source = Topic(broker, "saved-events")
    create_topic(source, 2, {"retention_ms": -1})
    # Were the offsets lost, the first of these would be read again and rejected.
    values = [b"read already"] * SAVED + EVENTS[SAVED:]
    send(source, [Record(value, 0, THEN + 9000 * (n >= LEARNED)) for n, value in enumerate(values)])

    later = [Record(event, 1, THEN + 100 * n) for n, event in enumerate(LATER)]
    for n, time_ms in {DELETED: None, 300: None, 400: THEN - 10**10, len(LATER) - 1: None}.items():
        later[n] = later[n]._replace(time_ms=time_ms)
    for n in (100, 101, 500):
        later[n] = later[n]._replace(value=LATER[n] | {"note": "é" * 9000})
    send(source, later)
    with client.admin(source, PLAIN) as admin:
        admin.delete_records({TopicPartition(source.name, 1): DELETED})
    return source


@pytest.fixture(scope="module")
def resumed(source):
    """The output, and what the console said."""
    output = Topic(source.servers, "saved-summaries")
    run = ["run", source, "--output", output, *OPTIONS, "--savepoint", RELEASED / "savepoint"]
    run += ["--set", "model.max_cluster_age=24h"]
    program = [sys.executable, "-c", CHANGED, *map(str, run)]
    done = subprocess.run(program, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    return Consumer(output), done.stderr


def assert_goes_on(consumer):
    summary = consumer.latest()["eu"]
    assert (summary.events, summary.late, list(consumer.rejected())) == (len(EVENTS), 0, [])
    assert min(message.seq for message in consumer.summaries() if message.key == "eu") > 1
    for cluster in summary.clusters:
        feature = "abc"[max(range(3), key=cluster.center.__getitem__)]
        assert cluster.size == sum(event[feature] > 5 for event in EVENTS)


def test_a_savepoint_resumes_with_its_offsets_its_model_and_its_held_events(resumed):
    assert_goes_on(resumed[0])


def test_stray_record_times_and_large_records_change_no_cluster(resumed):
    latest = resumed[0].latest()
    expected = library_summaries(LATER[DELETED:], max_radius=0.5, max_cluster_age="24h")
    assert clusters_of(latest)["us"] == clusters_of(expected)["us"]
    assert [(summary.late, summary.expired_size) for summary in latest.values()] == [(0, 0)] * 2


def test_records_that_were_deleted_unread_give_one_line_and_one_alert(resumed):
    assert resumed[1].count(f"{DELETED} records of saved-events, partition 1") == 1
    (alert,) = (alert for alert in resumed[0].alerts() if not alert.key)
    assert (alert.type, alert.details["partition"], alert.details["records"]) == (
        "input_lost",
        1,
        DELETED,
    )


def test_a_savepoints_shadow_goes_on_with_its_own_clusters(source, tmp_path):
    output, candidate = Topic(source.servers, "shadowed-summaries"), tmp_path / "candidate.toml"
    candidate.write_text("[model]\nmax_radius = 9")
    savepoint = ["--savepoint", RELEASED / "savepoint-with-shadow"]
    flink_isca("run", source, "--output", output, *OPTIONS, *savepoint, "--shadow", candidate)
    assert_goes_on(Consumer(output))
    # A copy of the live model would have kept its three clusters' ids, or spoken of their merges.
    shadow = [s for s in Consumer(output.beside("shadow")).summaries() if s.key == "eu"]
    assert [(cluster.id, cluster.size) for cluster in shadow[-1].clusters] == [(0, len(EVENTS))]
    assert min(summary.seq for summary in shadow) > 1
    assert not [change for s in shadow for change in s.changes if change.type == "merged"]
