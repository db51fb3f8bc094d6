"""Avro, Protobuf and JSON Schema records in one topic, through real Flink and a real broker."""

import json
from types import SimpleNamespace

import pytest
from commands import refusal, replay
from registry import LocalRegistry, descriptors, header, message_classes, record
from support import (
    EVENT_OPTIONS,
    Background,
    Record,
    blob_events,
    clusters_of,
    library_summaries,
    send,
)

from flink_isca import Consumer

pytestmark = pytest.mark.flink

PASSWORD = "a-password-of-the-registry"
BLOB = """syntax = "proto3";
message Other {}
message Blob { string key = 1; double at = 2; double a = 3; double b = 4; double c = 5; }"""
AVRO = record("Blob", key="string", at="double", a="double", b=["null", "double"], c="double")


@pytest.fixture(scope="module")
def run(topic, state_home):
    """Protobuf first comes after the sample, so only a worker asks for it, and finds it down."""
    source, output, events = topic(), topic(0), blob_events(3000)
    with LocalRegistry() as registry, pytest.MonkeyPatch.context() as patch:
        kind = message_classes(descriptors(blob=BLOB))("Blob")
        writers = [registry.avro(AVRO), registry.json({"type": "object", "title": "Blob"})]
        protobuf = registry.protobuf(kind)
        values = [writers[number % 2](event) for number, event in enumerate(events[:1100])]
        writers.append(lambda event: protobuf(kind(**event)))
        values += [writers[number % 3](event) for number, event in enumerate(events[1100:-10])]
        bad = [values[0][:-1], values[1102][:-1], header(77) + b"\2", None]
        values[1500:1500] = bad
        values.append(json.dumps(events[-10:]).encode())
        send(source, [Record(value, key=b"any") for value in values])
        registry.login, registry.down_for = f"me:{PASSWORD}", "schemas/ids/3"
        patch.setenv("REGISTRY_PASSWORD", PASSWORD)
        access = [f"registry={registry.url}", "username=me", "password_env=REGISTRY_PASSWORD"]
        options = [*EVENT_OPTIONS, *(f"--set=input.{setting}" for setting in access)]
        with Background(
            "run", source, "--output", output, *options, "--bounded", "--parallelism", 1
        ) as job:
            job.wait_for(lambda: f"{registry.url} is not answering" in job.output)
            registry.down_for = None
            assert job.process.wait(120) == 0, job.output
            console = job.output
        yield SimpleNamespace(
            source=source,
            events=events,
            options=options,
            console=console,
            consumer=Consumer(output),
            fetches=registry.fetches.copy(),
        )


def test_every_format_gives_the_librarys_clusters(run):
    assert clusters_of(run.consumer.latest()) == clusters_of(library_summaries(run.events))


def test_only_the_damaged_and_unknown_records_are_rejected(run):
    reasons = {one.position["offset"]: one.reason for one in run.consumer.rejected()}
    assert sorted(reasons) == [1500, 1501, 1502, 1503]
    causes = (
        "Avro schema with id 1",
        "Protobuf schema with id 3",
        "no schema id 77",
        "null or empty",
    )
    assert [cause in reasons[1500 + place] for place, cause in enumerate(causes)] == [True] * 4


def test_each_process_fetches_a_schema_once(run):
    assert [run.fetches[f"schemas/ids/{number}"] for number in (1, 2, 3)] == [2, 2, 1]


def test_the_password_is_in_no_log_or_state(run, state_home):
    files = [path for path in state_home.rglob("*") if path.is_file()]
    assert any(path.name == "flink.log" for path in files)
    assert not [path for path in files if PASSWORD.encode() in path.read_bytes()]
    assert PASSWORD not in run.console


def test_a_replay_reads_the_same_events(run):
    assert replay(run.source, *run.options, "--sweep", "model.max_clusters=20").events == 3000


def test_without_the_registry_the_job_says_what_to_set_and_does_not_start(run, topic):
    source = topic()
    send(source, [Record(header(1) + b"\4eu")] * 3)
    assert "set input.registry" in refusal("run", source, "--output", topic(0), *EVENT_OPTIONS)
