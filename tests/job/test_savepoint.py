"""A stored savepoint resumes in today's code, with an operator that its own job did not have.

`PYTHONPATH=tests python tests/job/test_savepoint.py` stores a new one.
Once a release has written a format, keep its savepoint instead.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import pytest
from support import (
    EVENT_OPTIONS,
    Background,
    Record,
    blob_events,
    create_topic,
    flink_isca,
    send,
    wait_for,
)

from flink_isca import Consumer
from flink_isca.java.process import free_port
from flink_isca.kafka.broker import local_broker
from flink_isca.kafka.topic import Topic

STORED = Path(__file__).parents[1] / "released/0.1.0/savepoint"
EVENTS, LEARNED, SAVED = blob_events(900, ["eu"]), 500, 600
WITH_ANOTHER_OPERATOR = """
from flink_isca.cli import main
from flink_isca.flink import graph

order = graph.order
graph.order = lambda tables, batches, function: order(
    tables, batches.map(lambda batch: batch, batches.get_type()), function
)
main()
"""


def arguments(servers):
    source, output = Topic(servers, "saved-events"), Topic(servers, "saved-summaries")
    create_topic(source, 1)
    options = [*EVENT_OPTIONS, "--set", "model.max_radius=0.5", "--set", "order.idle=1h"]
    # The events from `LEARNED` on are too recent for the watermark, so the savepoint holds them.
    records = [
        Record(e, 0, 1_700_000_000_000 + 9000 * (n >= LEARNED)) for n, e in enumerate(EVENTS)
    ]
    return source, output, records, ["run", source, "--output", output, *options]


@pytest.mark.flink
def test_a_stored_savepoint_resumes_with_its_offsets_its_model_and_its_held_events(
    broker, tmp_path
):
    source, output, records, run = arguments(broker)
    # Were the offsets lost, these would be read again and rejected.
    send(source, [record._replace(value=b"read already") for record in records[:SAVED]])
    send(source, records[SAVED:])
    stored = (STORED / "_metadata").read_bytes()
    (tmp_path / "_metadata").write_bytes(stored.replace(b"ISCA", b"ISKA"))
    refused = flink_isca(*run, "--savepoint", tmp_path, "--bounded", check=False)
    assert "The stored key state is damaged" in refused.stderr

    run += ["--savepoint", STORED, "--bounded", "--set", "model.half_life=1h"]
    program = [sys.executable, "-c", WITH_ANOTHER_OPERATOR, *map(str, run)]
    done = subprocess.run(program, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr

    consumer = Consumer(output)
    summary = consumer.latest()["eu"]
    assert (summary.events, summary.late, list(consumer.rejected())) == (len(EVENTS), 0, [])
    assert min(message.seq for message in consumer.summaries()) > 1
    for cluster in summary.clusters:
        feature = "abc"[max(range(3), key=cluster.center.__getitem__)]
        assert cluster.size == sum(event[feature] > 5 for event in EVENTS)


def store():
    with (
        tempfile.TemporaryDirectory() as scratch,
        local_broker(Path(scratch), free_port()) as broker,
    ):
        source, output, records, run = arguments(broker.servers)
        send(source, records[:SAVED])
        with Background(*run, "--checkpoints", scratch) as job:
            job.wait_for(lambda: "Running" in job.output and Consumer(output).latest())
            time.sleep(5)  # so that no transaction of this broker is left in it
            name, address = re.search(r"job (\w+) at (\S+)", job.output).groups()
            request = json.dumps({"target-directory": scratch, "formatType": "CANONICAL"})
            urllib.request.urlopen(f"{address}/jobs/{name}/savepoints", request.encode()).close()
            (metadata,) = wait_for(lambda: list(Path(scratch).glob("savepoint-*/_metadata")))
        shutil.rmtree(STORED, ignore_errors=True)
        shutil.copytree(metadata.parent, STORED)


if __name__ == "__main__":
    store()
