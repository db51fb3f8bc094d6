import json
import shutil
import sys

import numpy as np
import polars as pl
import pytest
from support import (
    EVENT_OPTIONS,
    assert_each_seq_once,
    blob_events,
    clusters_of,
    flink_isca,
    library_summaries,
)

from flink_isca import Consumer

pytestmark = pytest.mark.flink


def test_a_worker_that_cannot_start_ends_the_job_with_the_cause(tmp_path):
    (tmp_path / "flink_isca.py").write_text("import a_missing_library")
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{tmp_path}" exec "{sys.executable}" "$@"')
    python.chmod(0o755)
    # More than Flink can send to a worker that does not read.
    names = [f"f{number}" for number in range(30)]
    pl.DataFrame(np.random.default_rng(0).random((100_000, 30)), names).write_parquet(
        source := tmp_path / "events.parquet"
    )
    run = [
        "run",
        source,
        "--output",
        tmp_path / "out",
        "--set",
        f"flink.python.executable={python}",
    ]
    done = flink_isca(*run, check=False, timeout=120, cwd=tmp_path)
    assert done.returncode == 1
    assert (
        "could not start: ModuleNotFoundError: No module named 'a_missing_library'" in done.stderr
    )


def test_a_folder_of_files_needs_no_broker_no_download_and_runs_only_once(tmp_path, monkeypatch):
    monkeypatch.setenv("FLINK_ISCA_JARS", str(tmp_path / "no jars"))
    events, source, output = blob_events(9000), tmp_path / "in put", tmp_path / "out 100% é"
    source.mkdir()
    for part in (2, 0, 1):
        lines = map(json.dumps, events[3000 * part : 3000 * (part + 1)])
        (source / f"{part}.jsonl").write_text("\n".join([*lines, "oops"]))
    run = ["run", source, "--output", output, *EVENT_OPTIONS[:4], "--set", "model.max_radius=0.5"]

    assert "Features: a, b, c" in flink_isca(*run, "--parallelism", 2).stderr
    assert not (tmp_path / "no jars").exists()
    consumer = Consumer(shutil.copytree(output, tmp_path / "copy", copy_function=shutil.copy))
    assert clusters_of(consumer.latest()) == clusters_of(library_summaries(events, max_radius=0.5))
    assert {len(summary.clusters) for summary in consumer.latest().values()} == {3}
    assert_each_seq_once(consumer.summaries())
    places = sorted(tuple(record.position.values()) for record in consumer.rejected())
    assert places == [(f"{part}.jsonl", 3001) for part in range(3)]

    assert "already has the summaries" in flink_isca(*run).stderr
    changed = flink_isca(*run, "--set", "model.max_radius=0.4", check=False)
    assert changed.returncode == 1
    assert "--force" in changed.stderr
    assert list(Consumer(output).summaries()) == list(consumer.summaries())
