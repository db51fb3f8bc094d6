"""Input that is large, compacted, deleted or made anew, and output that an outage costs."""

import json
import signal
import time

import pytest
from kafka import KafkaProducer, TopicPartition
from support import (
    EVENT_OPTIONS,
    PLAIN,
    Record,
    blob_events,
    clusters_of,
    create_topic,
    failure,
    flink_isca,
    library_summaries,
    send,
    wait_for,
)
from trial import Embedded, Trial

from flink_isca import Consumer
from flink_isca.kafka import client
from flink_isca.kafka.end_offsets import open_probe

pytestmark = pytest.mark.flink


def test_a_gigabyte_of_large_records_behind_small_ones_is_learned(topic):
    source, output, events = topic(max_message_bytes=8 << 20), topic(0), blob_events(24_000)
    padded = (event | {"note": "x" * 50_000 * (n >= 2000)} for n, event in enumerate(events))
    send(source, map(Record, padded), compression="lz4")
    done = flink_isca("run", source, "--output", output, *EVENT_OPTIONS, "--bounded")
    assert "Restarting" not in done.stderr
    assert clusters_of(Consumer(output).latest()) == clusters_of(library_summaries(events))


def test_the_probe_reads_past_a_marker_that_compaction_has_emptied(tmp_path):
    with Trial(tmp_path, PLAIN, {"log.cleaner.backoff.ms": "100"}) as trial:
        source = trial.start().source.beside("compacted")
        eager = {"segment_ms": 100, "delete_retention_ms": 1, "min_cleanable_dirty_ratio": 0}
        create_topic(source, 1, eager | {"cleanup_policy": "compact"})
        # The second aborts the first's transaction, with a marker whose batch the broker keeps.
        options = client.client_options(source, PLAIN) | {"transactional_id": "twice"}
        first, second = KafkaProducer(**options), KafkaProducer(**options)
        first.init_transactions()
        first.begin_transaction()
        first.send(source.name, b"old", b"key").get(30)
        second.init_transactions()
        first.close(timeout=1)
        second.close()
        # The record goes in one cleaning, and the marker's contents in a later one.
        for _ in range(12):
            time.sleep(0.5)
            send(source, [Record(b"new", key=b"key")])
        with open_probe(source, PLAIN) as probe:
            assert probe.bounds({0: 1}, {0: 2}, hasty=True).blank == {0: range(1, 2)}
            assert probe.reader.first({0: 0}, probe.reader.ends())[0].value == b"new"


def test_deleted_input_is_told_of_and_a_topic_made_anew_is_refused(tmp_path):
    with Trial(tmp_path) as trial, client.admin(trial.start().source, PLAIN) as admin:
        run = [*trial.arguments, "--bounded"]
        trial.burst(900)
        flink_isca(*run)

        trial.burst(900)
        admin.delete_records({TopicPartition("in", 0): 300, TopicPartition("in", 1): 420})
        admin.delete_records({TopicPartition("in", 2): 600})
        said = flink_isca(*run).stderr
        assert "120 records of in, partition 1" in said
        assert "300 records of in, partition 2" in said
        assert trial.learned() == 1800 - 420

        job = Embedded(trial, None)
        job.settle()
        family = [job.job.process, *job.job.process.children(recursive=True)]
        for process in family:
            process.suspend()
        # The first of these may answer a fetch that was under way.
        for _ in range(2):
            trial.burst(900)
            time.sleep(1)
        admin.delete_records({TopicPartition("in", 0): 1150})
        for process in family:
            process.resume()
        job.job.wait_for(lambda: "partition 0" in job.job.output)

        def lost():
            alerts = (alert for alert in trial.consumer.alerts() if alert.type == "input_lost")
            return [alert.details["records"] for alert in alerts]

        job.job.wait_for(lambda: trial.learned() + sum(lost()) == len(trial.sent))
        assert len(lost()) == 3

        admin.delete_topics(["in"])
        create_topic(trial.source, 3)
        trial.burst(6000)
        assert job.job.process.wait(120) == 1
        assert "made anew" in job.job.output
        # This resumes from a checkpoint of a job that had itself resumed from a savepoint.
        assert "made anew" in failure(*run)
        assert len(list(tmp_path.glob("state/*/stopped/savepoint-*"))) == 1
        flink_isca(*run, "--checkpoints", tmp_path / "afresh", "--force")
        assert trial.learned() == 6000


def test_an_alert_covers_every_rejected_record_and_assignment_that_an_outage_cost(tmp_path):
    prompt = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500"}
    with Trial(tmp_path, PLAIN, prompt, linked=True) as trial:
        trial.arguments += ["--id", "id", "--set", "output.assignments=true"]
        trial.arguments += ["--set", "kafka.transaction_timeout=20s"]
        events = [event | {"id": str(n)} for n, event in enumerate(blob_events(2000))]
        values = [b"bad" if n % 100 == 0 else event for n, event in enumerate(events)]
        now = int(time.time() * 1000)
        send(trial.start().source, [Record(v, 0, now - 9000 + 4 * n) for n, v in enumerate(values)])
        trial.link.loses_commits = True
        job = Embedded(trial, None)
        job.job.wait_for(trial.link.lost.is_set)
        job.job.stop(signal.SIGKILL)
        wait_for(lambda: not trial.transactions("Ongoing"))
        trial.link.loses_commits = False
        assert "Output may be lost" in flink_isca(*trial.arguments, "--bounded").stderr

        consumer = trial.consumer
        arrived = [record.position["offset"] for record in consumer.rejected()]
        arrived += [int(json.loads(line)["id"]) for line in consumer.lines("assignments") if line]
        covered = set()
        for alert in (alert for alert in consumer.alerts() if alert.type == "output_lost"):
            start, end = (alert.details[name].split(",")[0] for name in ("from", "to"))
            covered.update(range(int(start[2:]), int(end[2:])))
        assert len(set(arrived)) == len(arrived) < len(values)
        assert covered.union(arrived) == set(range(len(values)))
