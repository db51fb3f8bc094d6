"""Categories, arrays and described fields in every command that reads summaries."""

import numpy as np
import polars as pl
import pytest
from commands import invoke, replay, summarize

from flink_isca import ISCA
from flink_isca.analysis import assign, training_set
from flink_isca.replay.result import Comparison

PLANS = np.array(["free", "team", "=pro"])
KINDS = {"plans": "plan,seats", "vectors": "vector"}


@pytest.fixture(scope="module")
def table():
    """Three groups, which the plan tells apart, and so does the vector."""
    random = np.random.default_rng(0)
    groups = random.choice(3, 600, p=[0.5, 0.3, 0.2])
    columns = {
        "plan": PLANS[groups],
        "seats": random.normal(20, 1, 600) + 10 * (groups > 0),
        "vector": random.normal(size=(3, 384))[groups] + random.normal(0, 0.3, (600, 384)),
        "paid": groups > 0,
        "half": np.arange(600) % 2,
    }
    return pl.DataFrame(columns)


@pytest.fixture(scope="module", params=KINDS)
def run(request, table, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    table.write_parquet(file := folder / "events.parquet")
    options = [file, "--features", KINDS[request.param], "--describe", "paid"]
    options += ["--set", "model.max_clusters=12"]
    (summary,) = summarize(*options, "--output", folder / "out").values()
    return options, folder / "out", summary


def test_a_replay_reproduces_the_job_and_sees_a_merge(run):
    options, out, summary = run
    result = replay(*options, "--verify", out, "--sweep", "model.max_clusters=2,13")
    assert result.verification.difference is None
    assert result.live.keys[0].summary.segments == summary.segments
    assert [each.verdict for each in result.candidates] == ["worse", "same"]
    assert result.personas[1].changes[0].type == "merged"
    assert result.live.measures.error < 0.4 < result.candidates[0].measures.error


def test_assign_reads_files_frames_and_dicts_alike(run, table):
    options, out, summary = run
    found = pl.read_csv(invoke("assign", out, options[0]).stdout.encode())
    assert len(set(zip(found["segment"], table["plan"], strict=True))) == 3
    for events in (table.head(50), table.head(50).to_dicts()):
        assert assign(summary, events)["cluster"].to_list() == found["cluster"][:50].to_list()


def test_an_export_is_described_and_comes_back_as_anchors(run, tmp_path):
    options, out, _ = run
    invoke("export", out, "--output", file := tmp_path / "personas.csv")
    exported = pl.read_csv(file)
    assert exported["describe:paid:mean"].to_list() == pytest.approx([0, 1, 1], abs=0.02)
    anchors = invoke("anchors", file).stdout
    assert invoke("anchors", file, *options[1:3]).stdout.count("\n") == anchors.count("\n")
    (config := tmp_path / "anchors.toml").write_text(anchors)
    (summary,) = summarize(*options, "--config", config).values()
    assert {segment.anchor for segment in summary.segments} == set(exported["name"])


def test_the_report_describes_each_persona_and_names_no_item_of_an_array(run, tmp_path):
    invoke("report", run[1], "--output", page := tmp_path / "page.html")
    text = page.read_text("utf-8")
    assert all(segment.describe["paid"].text in text for segment in run[2].segments)
    assert "vector.1" not in text


def test_keys_whose_values_came_in_another_order_still_line_up(table, tmp_path):
    for name, rows in {"live": table, "other": table.sort("plan").head(1).vstack(table)}.items():
        rows.write_parquet(file := tmp_path / f"{name}.parquet")
        summarize(file, "--features", "plan,seats", "--output", tmp_path / name)
    printed = invoke("compare", tmp_path / "live", tmp_path / "other", "--json").stdout
    result = Comparison.from_json(printed)
    first, second = (own.keys[0].summary for own in (result.live, *result.candidates))
    assert first.features != second.features
    assert (result.verdict, result.personas[1].moved) == ("same", 0), result.reason
    points = training_set({0: first, 1: second})
    means = [
        np.average(points.X[points.y == y], 0, points.sample_weight[points.y == y]) for y in (0, 1)
    ]
    assert means[0] == pytest.approx(means[1], abs=0.05)


def test_a_number_in_a_dict_is_spelled_as_the_category_was_learned():
    rows = pl.DataFrame({"store": ["7", "8"] * 20, "spend": [1.0] * 40})
    summary = ISCA().fit(rows.with_columns(pl.col("store").cast(pl.Categorical))).summary()
    found = assign(summary, [{"store": store, "spend": 1} for store in ("7", 7, 7.0, 8)])
    assert found["cluster"].rank("dense").to_list() == [1, 1, 1, 2]
