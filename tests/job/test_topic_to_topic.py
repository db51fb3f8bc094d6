"""The main job, on a real broker with real Python workers."""

import json
import signal
import time

import numpy as np
import pytest
from support import (
    EVENT_OPTIONS,
    PLAIN,
    Background,
    Record,
    assert_each_seq_once,
    blob_events,
    clusters_of,
    flink_isca,
    library_summaries,
    listening,
    send,
    send_in_every_compression,
)

from flink_isca import Consumer
from flink_isca.kafka import client
from flink_isca.kafka.progress import committed_offsets

pytestmark = pytest.mark.flink


def test_a_backlog_gives_the_librarys_clusters_and_resumes_without_repeats(topic, state_home):
    source, output = topic(3, message_timestamp_after_max_ms=2**62), topic(0)
    events = blob_events(24_000, step=3)
    for number, event in enumerate(events):
        event["id"] = f"e{number}"
    del events[5]["b"]
    # A day of record time, in partitions of very unequal size.
    partitions = np.random.default_rng(1).choice(3, len(events), p=[0.9, 0.09, 0.01]).tolist()
    began = int(time.time() * 1000) - 3600 * len(events)
    records = [Record(e, partitions[n], began + 3600 * n) for n, e in enumerate(events)]
    bad = [
        Record(b'{"key": "eu", "a": 1', 1, began),
        Record(None, 2, began, key=b"null value"),
        Record(events[0] | {"at": "2099-01-01T00:00:00Z"}, 0, began),
    ]
    # This record's own time is in 2099. It is learned, and changes nothing for the others.
    stray = Record(events[0] | {"key": "stray"}, 0, 4_070_908_800_000 - 1)
    send_in_every_compression(source, [*bad, stray, *records[:20_000]])
    run = ["run", source, "--output", output, *EVENT_OPTIONS, "--id", "id", "--bounded"]

    flink_isca(*run, "--parallelism", 2)
    consumer = Consumer(output)
    assert clusters_of(consumer.latest()) == clusters_of(
        library_summaries([stray.value, *events[:20_000]])
    )
    rejected = {(r.position["partition"], r.position["offset"]): r for r in consumer.rejected()}
    assert {place: record.cause for place, record in rejected.items()} == {
        (1, 0): "format",
        (2, 0): "format",
        (0, 0): "time",
    }
    assert rejected[1, 0].record == bad[0].value.decode()

    (state,) = state_home.glob(f"{output.name}-*")
    assert state.stat().st_mode & 0o077 == 0

    # The next run goes on from there, at another parallelism and with a further output.
    send(source, records[20_000:])
    flink_isca(*run, "--set", "output.assignments=true")
    latest = consumer.latest()
    assert clusters_of(latest) == clusters_of(library_summaries([stray.value, *events]))
    assert_each_seq_once(consumer.summaries())
    for summary in latest.values():
        sizes = sum(cluster.size for cluster in summary.clusters)
        assert sizes + summary.hidden_size + summary.expired_size == summary.events
        assert summary.late == 0
    assigned = [json.loads(line) for line in consumer.lines("assignments") if line]
    assert sorted(row["id"] for row in assigned) == sorted(e["id"] for e in events[20_000:])
    assert len(list(consumer.rejected())) == len(bad)

    shown = flink_isca("consume", output, "--json", "--latest", "--bounded").stdout.splitlines()
    assert sorted(shown) == sorted(summary.to_json() for summary in latest.values())

    refused = flink_isca(*run, "--features", "a,b", check=False)
    assert refused.returncode == 1
    assert "built with input.features = ['a', 'b', 'c']" in refused.stderr


def test_a_live_topic_flows_falls_silent_expires_and_is_forgotten(topic, tmp_path):
    source, output = topic(3), topic(1)
    consumer = Consumer(output)
    options = ["--key", "@key", "--time", "at", "--features", "a,b,c"]
    for setting in ("model.max_radius=0.5", "model.max_cluster_age=16s", "order.forget_after=24s"):
        options += ["--set", setting]
    steady = iter(blob_events(100_000, ["busy"], step=0.01))  # event times from 2020

    def flow_until(condition):
        def flow():
            send(source, [Record(next(steady), n % 3, key=b"busy") for n in range(90)])
            return condition()

        return job.wait_for(flow)

    def of(key):
        return [summary for summary in consumer.summaries() if summary.key == key]

    with Background("run", source, "--output", output, *options) as job:
        # While the output is empty, only the broker can tell a job with other state of this one.
        job.wait_for(lambda: "Running" in job.output)
        twin = ["run", source, "--output", output, *options, "--checkpoints", tmp_path / "twin"]
        assert f"Another job is writing to {output.name}" in flink_isca(*twin, check=False).stderr

        framed = b"\x00\x00\x00\x00\x07\x02\x01"  # found at the start, these would be refused
        send(source, [Record(framed, n % 3, key=b"avro") for n in range(150)])
        job.wait_for(lambda: "NEARLY EVERY RECORD IS REJECTED" in job.output)
        assert "The commonest cause (150) is 'format'" in job.output

        flow_until(lambda: len(of("busy")) >= 2)
        assert {"idle", "end"}.isdisjoint(summary.reason for summary in of("busy"))
        assert len(of("busy")[-1].clusters) == 3
        assert listening(job.process) == {"127.0.0.1"}

        second = flink_isca("run", source, "--output", output, *options, check=False)
        assert "Another job is running" in second.stderr

        send(source, [Record(event, key=b"quiet") for event in blob_events(3)])
        job.wait_for(lambda: len(of("quiet")) == 2)
        flushed, expired = of("quiet")
        assert (flushed.reason, flushed.events) == ("idle", 3)
        assert (expired.reason, expired.clusters, expired.expired_size) == ("expired", [], 3)
        job.wait_for(lambda: not consumer.latest())

        with client.admin(source, PLAIN) as admin:
            assert sum(committed_offsets(admin, source, f"flink-isca.{output.name}").values()) > 90
        assert job.stop(signal.SIGINT) == 0
        assert "No savepoint" not in job.output
        assert "Restarting" not in job.output
    assert_each_seq_once(consumer.summaries())
