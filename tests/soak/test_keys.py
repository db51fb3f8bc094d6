"""Silent keys, and a crowd of keys, on real Flink."""

import json
import os
import time

import numpy as np
import pytest
import support
from support import (
    EVENT_OPTIONS,
    Record,
    assert_each_seq_once,
    blob_events,
    clusters_of,
    flink_isca,
    send,
)

from flink_isca import Consumer

pytestmark = pytest.mark.flink


def silences(output):
    return sorted(alert.to_json() for alert in Consumer(output).alerts() if alert.type == "silent")


def test_a_topic_with_a_resume_a_file_and_summarize_tell_of_the_same_silences(topic, tmp_path):
    """One key pauses, then the whole input does, and then another key stops for good."""
    events = [
        event
        for number, event in enumerate(blob_events(30_000, list("abcde"), step=11))
        if not (event["key"] == "a" and 9000 < number < 12_000)
        and not 15_000 < number < 16_000
        and not (event["key"] == "e" and number > 25_000)
    ]
    (file := tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    flink_isca("summarize", file, *EVENT_OPTIONS, "--output", tmp_path / "summarized")
    expected = silences(tmp_path / "summarized")
    told = sorted((alert["key"], alert["state"]) for alert in map(json.loads, expected))
    both = "raised", "resolved"
    assert told == [*((key, state) for key in ("", "a") for state in both), ("e", "raised")]

    flink_isca("run", file, *EVENT_OPTIONS, "--output", tmp_path / "run")
    assert silences(tmp_path / "run") == expected

    source, output, now = topic(3), topic(0), int(time.time() * 1000) - 60_000
    records = [Record(e, ord(e["key"]) % 3, now + n // 100) for n, e in enumerate(events)]
    for own, parallelism in ((records[:11_000], 2), (records[11_000:], 1)):
        send(source, own)
        options = "--output", output, "--bounded", "--parallelism", parallelism
        flink_isca("run", source, *EVENT_OPTIONS, *options)
    assert silences(output) == expected


def test_a_crowd_of_keys_goes_on_from_its_state_after_a_resume(topic, tmp_path):
    keys, source, output = 15_000, topic(1), topic(0)
    events = blob_events(3 * keys, step=0.001)
    for event, key in zip(
        events, np.random.default_rng(0).integers(keys, size=3 * keys).tolist(), strict=True
    ):
        event["key"] = f"k{key}"
    for own in (events[: 2 * keys], events[2 * keys :]):
        send(source, [Record(event) for event in own])
        flink_isca("run", source, *EVENT_OPTIONS, "--output", output, "--bounded")
    (file := tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    flink_isca("summarize", file, *EVENT_OPTIONS, "--output", tmp_path / "summarized")
    expected = Consumer(tmp_path / "summarized").latest()
    assert clusters_of(Consumer(output).latest()) == clusters_of(expected)
    assert_each_seq_once(Consumer(output).summaries())


@pytest.mark.parametrize("python", ["", "FLINK_ISCA_PYTHON_2_3"], ids=["2.2", "2.3"])
def test_the_end_of_the_input_hands_on_more_than_a_bundle_takes(python, topic, monkeypatch):
    """Each key has too few events to be served sooner, and all of them take 120 MB."""
    if python:
        monkeypatch.setattr(support, "COMMAND", [os.environ[python], *support.COMMAND[1:]])
    keys, each, source, output = 2500, 8, topic(1), topic(0)
    features, random = [f"f{n}" for n in range(750)], np.random.default_rng(0)
    earlier = int(time.time() * 1000) - 3_600_000
    for turn in range(each):
        rows = random.normal(size=(keys, len(features))).tolist()
        events = (dict(zip(features, row, strict=True), key=key) for key, row in enumerate(rows))
        send(source, [Record(event, 0, earlier + turn) for event in events])
    options = "--key", "key", "--features", ",".join(features), "--output", output, "--bounded"
    flink_isca("run", source, *options)
    assert [summary.events for summary in Consumer(output).latest().values()] == [each] * keys
