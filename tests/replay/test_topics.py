import time
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest
from commands import invoke, refusal, replay, sets
from support import (
    EVENT_OPTIONS,
    FEATURES,
    PLAIN,
    Record,
    blob_events,
    clusters_of,
    flink_isca,
    library_summaries,
    send,
)

from flink_isca.kafka import client
from flink_isca.replay.result import Comparison

START_MS = (int(time.time()) - 3600) * 1000
OPTIONS = [*EVENT_OPTIONS, *sets(max_clusters=8)]
SWEEP = ["--sweep", "model.max_clusters=2"]


def finals(variant):
    return {key.key: key.summary for key in variant.keys}


def fill(topic, count):
    """Record times that tie and run backwards. Returns the records in the job's order."""
    random = np.random.default_rng(0)
    records = [
        Record(event, int(random.integers(3)), START_MS + number // 4 + int(random.integers(20)))
        for number, event in enumerate(blob_events(count))
    ]
    send(topic, records)
    return sorted(records, key=lambda record: (record.time_ms, record.partition))


def expected(records):
    return clusters_of(library_summaries([record.value for record in records], max_clusters=8))


def test_a_topic_is_replayed_in_the_jobs_order_and_left_as_it_was(topic):
    records = fill(source := topic(3), 3000)
    with client.admin(source, PLAIN) as admin:
        before = sorted(admin.list_topics()), admin.list_groups()
        result = replay(source, *OPTIONS, *SWEEP, "--set", "kafka.group=live")
        assert (sorted(admin.list_topics()), admin.list_groups()) == before
    assert clusters_of(finals(result.live)) == expected(records)

    # With no summaries topic of a job at hand, the two variants' own will do.
    outputs = topic(), topic()
    for output, variant in zip(outputs, (result.live, *result.candidates), strict=True):
        send(output, [Record(s.to_json().encode()) for s in finals(variant).values()])
    compared = Comparison.from_json(invoke("compare", *outputs, "--json").stdout)
    assert compared.verdict == result.verdict == "worse"
    assert compared.findings[0].type == result.findings[0].type == "merged"


def test_from_and_to_take_offsets_or_times(topic):
    records = [Record(event, 0, START_MS + 1000 * n) for n, event in enumerate(blob_events(600))]
    send(source := topic(), records)
    times = [datetime.fromtimestamp(START_MS / 1000 + n, UTC).isoformat() for n in (100, 400)]
    for start, end in (times, (100, "0:400")):
        result = replay(source, *OPTIONS, *SWEEP, "--from", start, "--to", end)
        assert clusters_of(finals(result.live)) == expected(records[100:400])
    assert "Kafka's own timestamps" in refusal(
        "replay", source, *OPTIONS, *SWEEP, "--to=2014-03-01"
    )


def test_verify_blames_late_records(topic):
    events = blob_events(200, keys=["eu"])
    send(source := topic(), [Record(event, 0, START_MS + n) for n, event in enumerate(events)])
    # What a job publishes when the first record reaches it last.
    arrived, output = [*events[1:], events[0]], topic()
    for seq, count in enumerate((100, 200), 1):
        (summary,) = library_summaries(arrived[:count], max_clusters=8).values()
        facts = {"key": "eu", "seq": seq, "late": seq - 1, "features": FEATURES}
        send(output, [Record(msgspec.structs.replace(summary, **facts).to_json().encode())])
    result = replay(source, *OPTIONS, "--verify", output, exit_code=3)
    assert result.verification.difference.cause == "late records"


@pytest.mark.flink
def test_a_replay_gives_every_message_that_the_flink_job_published(topic):
    source, output = topic(3), topic(0)
    fill(source, 12_000)
    # After a silence, every key is forgotten and starts afresh.
    again = [Record(event, 0, START_MS + 600_000) for event in blob_events(1500, seed=1)]
    send(source, again)
    options = [*OPTIONS, "--set", "order.forget_after=5m"]
    flink_isca("run", source, "--output", output, "--bounded", *options)

    whole = replay(source, *options, "--verify", output).verification
    assert (whole.difference, whole.unchecked) == (None, 0)
    assert whole.matched > 12
    part = replay(source, *options, "--verify", output, "--to", 2000).verification
    assert (part.difference, part.matched + part.unchecked) == (None, whole.matched)
    assert 0 < part.matched < whole.matched
