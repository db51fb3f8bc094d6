"""A file that runs newest first gives what it gives oldest first."""

import gzip
import os
import time

import numpy as np
import polars as pl
import pytest
from commands import summarize

from flink_isca.errors import InputError
from flink_isca.files import avro, delimited, json_lines, parquet, workbook

START = 1_700_000_000
ROLES = {"key": "k", "time": "at", "features": ["a"]}
WRITERS = {
    "jsonl": pl.DataFrame.write_ndjson,
    "json": pl.DataFrame.write_json,
    "csv": pl.DataFrame.write_csv,
    "csv.gz": lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode())),
    "parquet": pl.DataFrame.write_parquet,
    "avro": lambda frame, path: pl.concat(frame.iter_slices(300)).write_avro(path, name="event"),
    "xlsx": pl.DataFrame.write_excel,
}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(json_lines, "_BLOCK_BYTES", 10_000)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 5000)
    monkeypatch.setattr(avro, "_BATCH_BYTES", 1)
    monkeypatch.setattr(parquet, "_BATCH_BYTES", 1)
    monkeypatch.setattr(workbook, "_BATCH_CELLS", 750)


def events(count=900, strays=0.0, jitter=0, tick=1, seed=0):
    random = np.random.default_rng(seed)
    times = START + (60 * np.arange(count) + random.integers(-jitter, jitter + 1, count))
    wrong = random.random(count) < strays
    wrong[[0, -1]] = strays > 0
    times[wrong] += random.integers(-(10**7), 10**7, wrong.sum())
    keys = random.choice(["eu", "us", "jp"], count)
    return pl.DataFrame({"k": keys, "at": times // tick * tick, "a": random.normal(size=count)})


def rows(reading):
    return list(zip(reading.keys, reading.times, reading.values, strict=True))


def saved(frame, path):
    path.parent.mkdir(exist_ok=True)
    WRITERS[path.name.partition(".")[2]](frame, path)
    return path


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_format_is_read_backwards_with_its_stray_times_in_place(read, tmp_path, suffix):
    frame = events(strays=0.03)
    forwards = read(saved(frame, tmp_path / f"old.{suffix}"), **ROLES)
    assert forwards.times == frame["at"].to_list()
    assert rows(read(saved(frame.reverse(), tmp_path / f"new.{suffix}"), **ROLES)) == rows(forwards)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("habit", [{"jitter": 600}, {"tick": 20_000}, {"count": 5, "strays": 0}])
def test_jitter_equal_times_and_few_rows_do_not_hide_the_order(read, habit, seed):
    frame = events(**{"strays": 0.01, "seed": seed} | habit)
    for written in (frame, frame.reverse()):
        assert read(written.write_csv(), **ROLES).times == frame["at"].to_list()


def test_keys_one_after_another_each_newest_first_give_the_same_summaries(tmp_path):
    options = ["--key", "k", "--time", "at", "--set", "model.max_clusters=8"]
    grouped = events().sort("k", "at", descending=[False, True])
    expected = summarize(saved(events(), tmp_path / "old.csv"), *options)
    assert summarize(saved(grouped, tmp_path / "new.csv"), *options) == expected


@pytest.mark.parametrize("files_fall", [False, True])
@pytest.mark.parametrize("rows_fall", [False, True])
def test_a_folders_files_and_their_rows_may_each_run_either_way(
    read, tmp_path, files_fall, rows_fall
):
    frame = events(strays=0.01)
    for number, part in enumerate(frame.iter_slices(300)):
        name = f"{9 - number if files_fall else number}.{['csv', 'jsonl', 'parquet'][number]}"
        saved(part.reverse() if rows_fall else part, tmp_path / "in" / name)
    (tmp_path / "in" / "99.csv").touch()
    assert read(tmp_path / "in", **ROLES).times == frame["at"].to_list()


def test_files_that_cover_the_same_times_or_a_key_each_keep_the_order_of_their_names(
    read, tmp_path
):
    for folder, parts in {
        "spread": [events()[offset::3] for offset in (2, 1, 0)],
        "keyed": [events()[600 - 300 * n :][:300].with_columns(k=pl.lit(n)) for n in range(3)],
    }.items():
        for number, part in enumerate(parts):
            saved(part, tmp_path / folder / f"{number}.csv")
        assert read(tmp_path / folder, **ROLES).times == pl.concat(parts)["at"].to_list()


def test_pages_whose_names_do_not_follow_their_times_are_refused(read, tmp_path):
    for number, part in enumerate(events().reverse().iter_slices(75), 1):
        saved(part, tmp_path / "in" / f"page{number}.csv")
    with pytest.raises(InputError, match=r"page2\.csv is newer than the one before"):
        read(tmp_path / "in", **ROLES)


def test_a_file_in_no_order_is_never_sorted(read):
    frame = events().sample(fraction=1, shuffle=True, seed=0)
    assert read(frame.write_csv(), **ROLES).times == frame["at"].to_list()


@pytest.mark.parametrize(
    ("order", "cause"),
    [
        ([-(pl.col("at") // 5000), "at"], "parts that run oldest first"),
        ([pl.col("at") // 20_000, -pl.col("at")], "parts that run newest first"),
        (["k", pl.when(k="us").then(-pl.col("at")).otherwise("at")], "'us' runs newest first"),
    ],
)
def test_a_file_that_is_in_order_neither_way_is_refused_with_the_cause(read, order, cause):
    frame = events().sort(order)
    with pytest.raises(InputError, match=rf"events\.csv: .*{cause}.*file\.order=as_written"):
        read(frame.write_csv(), **ROLES)
    assert read(frame.write_csv(), {"order": "as_written"}, **ROLES).times == frame["at"].to_list()


def test_an_order_that_shows_too_late_names_the_setting(read):
    frame = events(3000)
    frame = pl.concat([frame[-200:], frame[:-200].reverse()])
    with pytest.raises(InputError, match=r"file\.order=newest_first"):
        read(frame.write_csv(), **ROLES)
    reading = read(frame.write_csv(), {"order": "newest_first"}, **ROLES)
    assert reading.times == frame["at"].reverse().to_list()


def test_a_record_that_is_rejected_backwards_keeps_its_line_and_its_text(read):
    lines = events().reverse().write_csv().splitlines()
    lines[7], lines[800] = "eu,1", f"eu,{START},many"
    rejected = read("\n".join(lines), **ROLES).rejected
    assert [(r.position["line"], r.record) for r in rejected] == [(801, lines[800]), (8, lines[7])]


def test_what_is_too_far_ahead_depends_on_the_file_and_not_on_the_clock(
    read, tmp_path, monkeypatch
):
    now = time.time()
    path = saved(pl.DataFrame({"at": [now, now + 3 * 86400], "a": 1}), tmp_path / "a.csv")
    os.utime(path, (0, 0))
    for clock in (now, now + 30 * 86400):
        monkeypatch.setattr(time, "time", lambda clock=clock: clock)
        (rejected,) = read(path, time="at").rejected
        assert "input.max_future" in rejected.reason
