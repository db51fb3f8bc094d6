import json
import os
import pty
import subprocess
import tracemalloc

import numpy as np
import polars as pl
import pytest
from commands import invoke, refusal, sets, summarize, write_lines
from support import (
    COMMAND,
    EVENT_OPTIONS,
    assert_each_seq_once,
    blob_events,
    clusters_of,
    flink_isca,
    library_summaries,
)

from flink_isca import Consumer
from flink_isca.files.reader import FileInput
from flink_isca.offline import summarize_file
from flink_isca.publish.key_operator import MOST_LIVE_KEYS
from flink_isca.settings import load


def gappy_events(count, keys):
    events, random = blob_events(count, [f"k{n}" for n in range(keys)]), np.random.default_rng(1)
    for row in np.flatnonzero(random.random(count) < 0.2):
        events[row][random.choice(["a", "b", "c"])] = None
    return events


def test_ids_and_times_are_not_features_and_the_command_says_so(tmp_path):
    random, count = np.random.default_rng(0), 200
    passed_over = {
        "customerId": random.integers(50, size=count),
        "Order No": random.integers(5000, size=count),
        "ticket": np.cumsum(random.integers(1, 9, count)),
        "seen": 1.7e12 + random.integers(10**8, size=count),
        "opened": 20240100 + random.integers(1, 29, count),
        "price": [f"about {n}" if n % 2 else str(n) for n in range(count)],
    }
    features = {name: random.poisson(9, count) for name in ("paid", "NO2", "views_per_session")}
    pl.DataFrame(passed_over | features).write_csv(path := tmp_path / "orders.csv")
    result = invoke("summarize", path, "--json")
    assert json.loads(result.stdout)["features"] == list(features)
    assert "Features: paid, NO2, views_per_session" in result.stderr
    assert all(f"Not a feature: {name!r}" in result.stderr for name in passed_over)


def test_a_likely_code_for_missing_values_is_pointed_out(tmp_path):
    path = write_lines(tmp_path / "air.jsonl", [{"a": a / 4} for a in [-800, -800, *range(30)]])
    assert "--set file.missing=-200" in invoke("summarize", path).stderr
    assert "file.missing" not in invoke("summarize", path, "--set", "file.missing=-200").stderr


def test_a_misspelt_field_is_refused_with_the_likely_name(tmp_path):
    (path := tmp_path / "a.csv").write_text("dwell,cart\n1,2\n")
    assert "Did you mean 'dwell'" in refusal("summarize", path, "--features", "dwel,cart")


def test_it_says_how_much_has_faded_and_its_advice_keeps_everything(tmp_path):
    events = [{"at": 1.6e9 + 86400 * 2 * (n >= 75), "a": 9.5 * (n >= 75)} for n in range(100)]
    command = [write_lines(tmp_path / "a.jsonl", events), "--time", "at"]
    assert "expired" not in invoke("summarize", *command).stderr
    command += sets(half_life="7h", max_cluster_age="24h")
    note = invoke("summarize", *command).stderr
    assert "75.0% of the events had expired and 75.0% of their weight" in note
    (summary,) = summarize(*command, *note.partition("time, add ")[2].split()).values()
    assert sum(cluster.weight for cluster in summary.clusters) == 100


def test_keys_that_look_alike_are_pointed_out(tmp_path):
    (path := tmp_path / "a.csv").write_text("region,a\neu,1\nEU,2\n")
    assert "'EU' and 'eu' look alike" in invoke("summarize", path, "--key", "region").stderr


def test_the_output_folder_has_every_message_and_is_not_overwritten(tmp_path):
    events, out = blob_events(6000), tmp_path / "out"
    path = write_lines(tmp_path / "a.jsonl", [*events, {"key": "eu"}])
    printed = summarize(path, *EVENT_OPTIONS, *sets(max_clusters=5), "--output", out)
    assert Consumer(out).latest() == printed
    assert_each_seq_once(Consumer(out).summaries())
    assert [record.position["line"] for record in Consumer(out).rejected()] == [6001]
    assert "--force" in refusal("summarize", path, *EVENT_OPTIONS, "--output", out)


def test_the_final_messages_are_the_same_with_and_without_an_output(tmp_path, monkeypatch):
    monkeypatch.setattr("flink_isca.files.json_lines._BLOCK_BYTES", 50_000)
    events = gappy_events(12_000, keys=2)
    command = [write_lines(tmp_path / "a.jsonl", events), *EVENT_OPTIONS, *sets(max_clusters=20)]
    printed, whole = summarize(*command), summarize(*command, "--output", tmp_path / "out")
    assert printed == whole
    assert printed["k0"].seq > 1
    expected = clusters_of(library_summaries(events, max_clusters=20))
    assert clusters_of(printed) == expected


def test_a_terminal_gets_a_progress_bar_and_stdout_only_the_result(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", blob_events(100))
    terminal, stderr = pty.openpty()
    environment = os.environ | {"PATH": "", "JAVA_HOME": "", "TERM": "xterm"}
    command = [*COMMAND, "summarize", path, "--json"]
    printed = subprocess.check_output(command, stderr=stderr, env=environment)
    os.close(stderr)
    with os.fdopen(terminal, "rb", buffering=0) as screen:
        assert b"100%" in screen.read(4096)
    assert json.loads(printed)["events"] == 100


@pytest.mark.flink
def test_it_gives_the_messages_of_the_flink_job_bit_for_bit(tmp_path):
    table = pl.DataFrame(gappy_events(30_000, keys=150)).write_csv(separator=";")
    table = table.replace(".", ",") + "k1;soon;1;2;3\n"
    options = [*EVENT_OPTIONS, *sets(max_clusters=12, half_life="1h")]
    job, local = tmp_path / "job", tmp_path / "local"
    run = flink_isca("run", "-", "--output", job, "--parallelism", 2, *options, input=table)
    printed = summarize("-", "--output", local, *options, stdin=table)

    def messages(folder):
        return sorted(Consumer(folder).summaries(), key=lambda s: (s.key, s.seq))

    assert len(printed) == 150
    assert "of their weight had decayed" in run.stderr
    assert printed == Consumer(job).latest()
    assert messages(local) == messages(job)
    assert list(Consumer(local).rejected()) == list(Consumer(job).rejected()) != []


@pytest.mark.parametrize("options", [[], ["--entity", "who"]], ids=["events", "entities"])
def test_keys_that_wait_as_bytes_give_the_same_messages(tmp_path, monkeypatch, options):
    random = np.random.default_rng(0)
    # The keys of 64 events have a message at their last one, and so none at the end.
    keys = random.permutation(np.repeat(np.arange(12), [3, 64, 40, 700] * 3))
    columns = {"key": keys, "who": random.integers(9, size=len(keys))}
    columns["a"] = 0.5 + 9 * random.integers(2, size=len(keys))
    pl.DataFrame(columns).write_parquet(path := tmp_path / "keys.parquet", row_group_size=500)
    given = [path, "--key", "key", "--features", "a", "--json", *options]
    given += ["--set", "trigger.events_per_cluster=0", "--set", "trigger.refresh_events=16"]
    expected = invoke("summarize", *given).stdout
    monkeypatch.setattr("flink_isca.publish.key_operator.MOST_LIVE_KEYS", 2)
    monkeypatch.setattr("flink_isca.offline.MOST_LIVE_KEYS", 2)
    assert invoke("summarize", *given, "--output", tmp_path / "out").stdout == expected
    newest = Consumer(tmp_path / "out").latest()
    assert expected.splitlines() == [newest[key].to_json() for key in sorted(map(str, range(12)))]
    assert options or len({summary.reason for summary in newest.values()}) > 1


def test_a_key_of_three_events_takes_little_memory(tmp_path):
    def peak(keys):
        values = np.random.default_rng(0).normal(size=3 * keys).round(2)
        frame = pl.DataFrame({"key": np.arange(3 * keys) % keys, "a": values})
        frame.write_parquet(path := tmp_path / "keys.parquet")
        settings = load(overrides={"input.key": "key", "input.features": ["a"]})
        tracemalloc.start()
        try:
            finals = summarize_file(FileInput(path, settings.file, settings.input), settings)
            assert sum(summary.events for summary in finals) == 3 * keys
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)
    assert peak(MOST_LIVE_KEYS + 1100) - peak(MOST_LIVE_KEYS + 100) < 1000 * 1500


def test_without_an_output_a_slow_key_ends_the_same_after_fewer_messages(tmp_path):
    values = np.random.default_rng(0).normal(size=600).tolist()
    events = [{"at": 1.6e9 + 3600 * n, "a": value + 9 * (n % 2)} for n, value in enumerate(values)]
    given = write_lines(tmp_path / "slow.jsonl", events), "--time", "at"
    (quick,), (full,) = (
        summarize(*given, *options).values() for options in ([], ["--output", tmp_path / "out"])
    )
    assert quick.seq < full.seq
    assert (quick.clusters, quick.segments) == (full.clusters, full.segments)
