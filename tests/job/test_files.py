import json
import os
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from commands import write_lines
from support import (
    EVENT_OPTIONS,
    assert_each_seq_once,
    blob_events,
    clusters_of,
    failure,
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
    done = flink_isca(*run, check=False, timeout=120)
    assert done.returncode == 1
    assert (
        "could not start: ModuleNotFoundError: No module named 'a_missing_library'" in done.stderr
    )


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """One run on a folder of files, from a working folder with a script of the user's own."""
    home = tmp_path_factory.mktemp("finished")
    events, source, output = blob_events(9000), home / "in put", home / "out 100% é"
    source.mkdir()
    for part in (2, 0, 1):
        lines = map(json.dumps, events[3000 * part : 3000 * (part + 1)])
        (source / f"{part}.jsonl").write_text("\n".join([*lines, "oops"]))
    (home / "numba.py").write_text("raise SystemExit('not the library')")
    run = ["run", source, "--output", output, *EVENT_OPTIONS[:4], "--set", "model.max_radius=0.5"]
    environment = os.environ | {"FLINK_ISCA_JARS": str(home / "no jars")}
    said = flink_isca(*run, "--parallelism", 2, cwd=home, env=environment).stderr
    return SimpleNamespace(home=home, events=events, output=output, run=run, said=said)


def test_a_folder_of_files_needs_no_broker_and_no_download(finished, tmp_path):
    assert "Features: a, b, c" in finished.said
    assert not (finished.home / "no jars").exists()
    copy = shutil.copytree(finished.output, tmp_path / "copy", copy_function=shutil.copy)
    consumer, expected = Consumer(copy), library_summaries(finished.events, max_radius=0.5)
    assert clusters_of(consumer.latest()) == clusters_of(expected)
    assert {len(summary.clusters) for summary in consumer.latest().values()} == {3}
    assert_each_seq_once(consumer.summaries())
    assert list(Consumer(finished.output).summaries()) == list(consumer.summaries())
    places = sorted(tuple(record.position.values()) for record in consumer.rejected())
    assert places == [(f"{part}.jsonl", 3001) for part in range(3)]


def test_files_run_only_once(finished):
    before = list(Consumer(finished.output).summaries())
    assert "already has the summaries" in flink_isca(*finished.run).stderr
    assert "--force" in failure(*finished.run, "--set", "model.max_radius=0.4")
    assert list(Consumer(finished.output).summaries()) == before


def test_only_the_owner_may_read_state_and_rejected_records(finished):
    for private in (".checkpoints", "rejected"):
        assert (finished.output / private).stat().st_mode & 0o077 == 0
    assert (finished.output / "summaries").stat().st_mode == finished.output.stat().st_mode


def test_a_file_of_which_every_record_is_rejected_fails_and_keeps_them(tmp_path):
    events = [event | {"at": "2099-01-01T00:00:00Z"} for event in blob_events(20)]
    source, output = write_lines(tmp_path / "events.jsonl", events), tmp_path / "out"
    assert "was accepted" in failure("run", source, "--output", output, *EVENT_OPTIONS)
    assert [record.cause for record in Consumer(output).rejected()] == ["time"] * 20
