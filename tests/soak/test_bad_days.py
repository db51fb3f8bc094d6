"""A lost output, a full disk or damaged state ends in the right result, or in one clear line."""

import contextlib
import os
import shutil
import signal
import zipfile

import numpy as np
import pytest
from commands import write_lines
from support import (
    EVENT_OPTIONS,
    PLAIN,
    Background,
    Record,
    assert_each_seq_once,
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
from flink_isca.java.jars import jars
from flink_isca.java.process import LOOPBACK, free_port
from flink_isca.kafka import client
from flink_isca.kafka.broker import local_broker
from flink_isca.kafka.topic import Topic

pytestmark = pytest.mark.flink

EVENTS = blob_events(3000)


@pytest.fixture
def source(topic):
    send(address := topic(), [Record(event) for event in EVENTS])
    return address


def assert_summarised(output):
    assert clusters_of(Consumer(output).latest()) == clusters_of(library_summaries(EVENTS))


def test_an_output_topic_made_anew_is_refused_and_then_given_each_key_again(source, topic):
    run = ["run", source, "--output", output := topic(0), *EVENT_OPTIONS, "--bounded"]
    flink_isca(*run)
    with client.admin(output, PLAIN) as admin:
        admin.delete_topics([output.name])
        wait_for(lambda: output.name not in admin.list_topics())
    message = failure(*run)
    assert "--force" in message
    flink_isca(*run, "--savepoint", message.partition("--savepoint ")[2].split()[0])
    assert_summarised(output)
    assert {summary.reason for summary in Consumer(output).summaries()} == {"resumed"}


def test_an_output_folder_that_has_gone_is_given_each_key_again(source, tmp_path):
    file = write_lines(tmp_path / "events.jsonl", EVENTS)
    for number, place in enumerate([source, file]):
        run = ["run", place, "--output", output := tmp_path / f"out{number}", *EVENT_OPTIONS]
        run += ["--checkpoints", tmp_path / "state", "--bounded"]
        flink_isca(*run)
        shutil.rmtree(output)
        flink_isca(*run)
        assert_summarised(output)


def test_a_bounded_run_that_learns_nothing_fails(topic):
    source, output = topic(), topic(0)
    run = ["run", source, "--output", output, *EVENT_OPTIONS, "--bounded"]
    assert "has no summaries" in failure(*run)
    send(source, [Record(event) for event in EVENTS])
    flink_isca(*run)
    send(source, [Record(b"not JSON")] * 5)
    assert f"No record of {source} was accepted. In topic {source.name}" in failure(*run)
    assert len(list(Consumer(output).rejected())) == 5
    assert_summarised(output)


def test_a_disk_that_fills_up_is_named_and_nothing_is_lost(tmp_path, disk):
    def fill():
        with contextlib.suppress(OSError):
            (place / "filler").write_bytes(bytes(40 << 20))

    place = disk("size=32m")
    with Trial(tmp_path) as trial:
        (tmp_path / "state").symlink_to(place)
        job = Embedded(trial.start(), None)
        trial.burst()
        trial.verify()
        fill()
        trial.burst()
        assert job.job.process.wait(120) == 1
        for last in (job.job.output.splitlines()[-1], failure(*trial.arguments)):
            assert last.startswith(f"Error: Cannot write to {tmp_path}/state/out-")
            assert "No space left on device" in last
        assert "Traceback" not in job.job.output
        (place / "filler").unlink()
        job.start()
        trial.verify()
        assert job.job.stop() == 0


def test_a_file_job_goes_on_after_a_full_disk_a_kill_and_damaged_metadata(tmp_path, disk):
    events = blob_events(60_000, np.arange(3000), step=0.001)
    output = disk("size=256k") / "out"
    run = ["run", write_lines(tmp_path / "in.jsonl", events), "--output", output, *EVENT_OPTIONS]
    run += ["--set", "model.max_clusters=9", "--set", "job.checkpoint_interval=200ms"]
    assert f"Cannot write to {output}" in failure(*run)
    disk("size=500m")
    with Background(*run) as job:
        job.wait_for(lambda: list(output.glob("summaries/*.jsonl")))
        job.stop(signal.SIGKILL)

    stored = {file: file.read_bytes() for file in output.glob(".checkpoints/**/_metadata")}
    for file, data in stored.items():
        file.write_bytes(data[: len(data) // 2])
    message = failure(*run)
    assert any(f"{file} is damaged" in message for file in stored), message
    for file, data in stored.items():
        file.write_bytes(data)

    assert "Resuming" in flink_isca(*run).stderr
    assert sum(summary.events for summary in Consumer(output).latest().values()) == len(events)
    assert_each_seq_once(Consumer(output).summaries())


def test_a_fault_at_each_restart_ends_the_job_with_its_cause(topic, tmp_path):
    connector, codec = jars("connector")
    shutil.copy(connector, tmp_path)
    zipfile.ZipFile(tmp_path / codec.name, "w").close()
    send(source := topic(), [Record(event) for event in EVENTS], compression="zstd")
    run = ["run", source, "--output", topic(0), *EVENT_OPTIONS]
    message = failure(*run, env=os.environ | {"FLINK_ISCA_JARS": str(tmp_path)})
    assert "in the same way: ClassNotFoundException: com.github.luben.zstd" in message


def test_an_embedded_job_runs_at_parallelism_7(source, topic):
    run = ["run", source, "--output", output := topic(0), *EVENT_OPTIONS, "--bounded"]
    assert "Restarting" not in flink_isca(*run, "--parallelism", 7, timeout=480).stderr
    assert_summarised(output)


def test_a_job_starts_with_one_broker_of_three_down(tmp_path):
    ports, controller = [free_port() for _ in range(3)], f"{LOOPBACK}:{free_port()}"
    shared = {"controller.quorum.voters": f"1@{controller}", "broker.session.timeout.ms": "5000"}
    shared |= {f"{log}.replication.factor": "3" for log in ("default", "offsets.topic")}
    shared["transaction.state.log.replication.factor"] = "3"
    with contextlib.ExitStack() as stack:

        def start(node, roles="broker", more=""):
            listeners = f"CLIENT://{LOOPBACK}:{ports[node]}{more}"
            own = {"node.id": str(node), "process.roles": roles, "listeners": listeners}
            broker = local_broker(tmp_path / str(node), ports[node], shared | own)
            stack.callback((process := stack.enter_context(broker).process).kill)
            return process

        start(1, "broker,controller", f",CONTROLLER://{controller}")
        identity = (tmp_path / "1/topics/meta.properties").read_text()
        cluster = next(line for line in identity.splitlines() if line.startswith("cluster.id"))
        for node in (0, 2):
            (topics := tmp_path / f"{node}/topics").mkdir(parents=True)
            (topics / "meta.properties").write_text(f"version=1\nnode.id={node}\n{cluster}\n")
        first, _ = start(0), start(2)
        servers = ",".join(f"{LOOPBACK}:{port}" for port in ports)
        source, output = Topic(servers, "in"), Topic(servers, "out")
        run = ["run", source, "--output", output, *EVENT_OPTIONS, "--bounded"]
        with client.admin(source, PLAIN) as admin:
            wait_for(lambda: len(admin.describe_cluster()["brokers"]) == 3)
        create_topic(source, 1, replicas=3)
        send(source, [Record(event) for event in EVENTS[:1000]])
        flink_isca(*run)
        send(source, [Record(event) for event in EVENTS[1000:]])
        first.kill()
        with client.admin(source, PLAIN) as admin:
            wait_for(lambda: any(each["is_fenced"] for each in admin.describe_cluster()["brokers"]))
        flink_isca(*run)
        assert_summarised(output)
