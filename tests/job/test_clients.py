"""The Kafka clients of the commands: compression, checksums and servers that are down."""

import contextlib
import json
import socket
import time
from pathlib import Path

import pytest
from commands import invoke, refusal, replay
from support import (
    EVENT_OPTIONS,
    PLAIN,
    Record,
    blob_events,
    clusters_of,
    library_summaries,
    send,
    send_in_every_compression,
)

from flink_isca.java.process import LOOPBACK, free_port
from flink_isca.kafka import client
from flink_isca.kafka.reader import open_topic
from flink_isca.kafka.topic import Topic

EVENTS = blob_events(1000)
SWEEP = [*EVENT_OPTIONS, "--sweep", "model.max_clusters=2"]


@pytest.fixture(scope="module")
def messages():
    summary = library_summaries(EVENTS, max_clusters=4)["eu"]
    return [json.loads(summary.to_json()) | {"key": "eu", "seq": n + 1} for n in range(10)]


def segment_of(topic):
    with client.admin(topic, PLAIN) as admin:
        folder = admin.describe_log_dirs()[0]["log_dirs"][0]["log_dir"]
    return next(Path(folder, f"{topic.name}-0").glob("*.log"))


def test_replay_reads_every_compression(topic):
    send_in_every_compression(source := topic(), [Record(event) for event in EVENTS])
    stored, codecs = segment_of(source).read_bytes(), set()
    while stored:
        codecs.add(stored[22] & 7)
        stored = stored[12 + int.from_bytes(stored[8:12]) :]
    assert codecs == set(range(5))
    finals = {key.key: key.summary for key in replay(source, *SWEEP).live.keys}
    assert clusters_of(finals) == clusters_of(library_summaries(EVENTS))


def test_consume_reads_every_compression(topic, messages):
    send_in_every_compression(output := topic(), [Record(message) for message in messages])
    shown = invoke("consume", output, "--json", "--bounded").stdout.splitlines()
    assert list(map(json.loads, shown)) == messages


@pytest.mark.parametrize("command", ["replay", "consume"])
def test_a_record_that_changed_on_the_brokers_disk_is_not_believed(topic, messages, command):
    values = EVENTS if command == "replay" else messages
    send(source := topic(), [Record(value) for value in values])
    with segment_of(source).open("r+b") as segment:
        segment.seek(segment.read().index(b'"eu"'))
        segment.write(b'"ev"')
    options = SWEEP if command == "replay" else ["--json", "--bounded"]
    assert "failed crc check" in refusal(command, source, *options)


def test_one_server_that_answers_is_enough(topic):
    source = topic()
    with contextlib.ExitStack() as stack:
        mute = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(4)]
        ports = [free_port(), *(server.getsockname()[1] for server in mute)]
        servers = ",".join([*(f"{LOOPBACK}:{port}" for port in ports), source.servers])
        began = time.monotonic()
        for _ in range(5):
            with open_topic(Topic(servers, source.name), PLAIN) as reader:
                assert reader.ends() == {0: 0}
        assert time.monotonic() - began < 20  # it did not wait for the others
