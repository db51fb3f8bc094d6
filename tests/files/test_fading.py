"""What `run` reads back from its output, to say how much of a file has faded."""

import logging
import tracemalloc

import numpy as np
from commands import invoke, sets, write_lines
from msgspec.structs import replace

from flink_isca import ISCA, Consumer
from flink_isca.fading import newest_remains, report_fading
from flink_isca.publish.messages import Tombstone
from flink_isca.settings import load


def test_only_the_newest_summary_of_each_remembered_key_counts(tmp_path, caplog, monkeypatch):
    events = [{"at": 1.6e9 + 86400 * 2 * (n >= 75), "a": 9.5 * (n >= 75)} for n in range(100)]
    path, out = write_lines(tmp_path / "a.jsonl", events), tmp_path / "out"
    fades = sets(half_life="7h", max_cluster_age="24h")
    invoke("summarize", path, "--time", "at", "--output", out, *fades)
    (final,) = Consumer(out).latest().values()
    other = ISCA().partial_fit(np.ones((500, 1))).summary()
    lines = [replace(other, key=key).to_json().encode() for key in (final.key, "gone")]
    lines += [*Consumer(out).lines("summaries"), Tombstone("gone").to_json().encode()]
    monkeypatch.setattr(logging.getLogger("flink_isca"), "propagate", True)
    monkeypatch.setattr(logging.getLogger("flink_isca"), "handlers", [])
    with caplog.at_level(logging.INFO, "flink_isca"):
        report_fading(newest_remains(lines), load(overrides={"input.time": "at"}), 100)
    assert "75.0% of the events had expired and 75.0% of their weight" in caplog.text


def test_a_key_of_three_events_takes_a_few_hundred_bytes():
    summary = ISCA().partial_fit(np.random.default_rng(0).normal(size=(3, 8))).summary()
    lines = (replace(summary, key=f"device-{n}").to_json().encode() for n in range(2000))
    tracemalloc.start()
    try:
        assert len(newest_remains(lines)) == 2000
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak / 2000 < 700
