"""Replays, comparisons and exports of entities."""

import polars as pl
import pytest
from commands import invoke, refusal, replay, summarize
from shop import clicks

from flink_isca.replay.result import Comparison


@pytest.fixture(scope="module")
def customers(tmp_path_factory):
    """Of 300 users, the first 100 buy at most clicks. Only they are members."""
    table = clicks([0.8] * 100 + [0.03] * 200, prefix="=")
    table = table.with_columns(member=pl.col("user").str.slice(1).cast(int) < 100)
    table.write_parquet(file := tmp_path_factory.mktemp("entities") / "clicks.parquet")
    return [file, "--entity", "user", "--time", "at", "--features", "bought,dwell"]


@pytest.fixture(scope="module")
def out(customers):
    summarize(*customers, "--output", folder := customers[0].parent / "out")
    return folder


def test_the_entities_that_change_persona_are_counted(customers):
    command = [*customers, "--set", "insight.segments=2", "--sweep", "insight.segments=1,2"]
    result = replay(*command, "--outcome", "member")
    live, merged, same = result.personas
    assert [each.verdict for each in result.candidates] == ["worse", "same"]
    assert (merged.moved_entities, same.moved_entities) == (100, 0)
    assert (live.outcome.value, merged.outcome.value) == pytest.approx((1, 0), abs=0.01)
    assert "33% of the entities" in replay(*command).reason


def test_a_slightly_longer_window_is_the_same(customers):
    result = replay(*customers, "--set", "insight.segments=2", "--sweep", "entity.window=31d")
    assert (result.verdict, result.personas[1].moved_entities) == ("same", 0)


def test_entities_that_a_short_window_forgets_have_changed_persona(customers):
    result = replay(*customers, "--sweep", "entity.window=1h")
    before, after = (own.keys[0].summary.entities for own in (result.live, *result.candidates))
    assert result.verdict != "same"
    assert result.personas[1].moved_entities >= before - after > 150


def test_a_replay_ends_with_the_summary_that_was_published(customers, out):
    result = replay(*customers, "--verify", out)
    assert result.verification.matched > 3
    assert (result.verdict, result.verification.unchecked) == ("same", 0)
    assert result.live.keys[0].summary.clusters == summarize(*customers)["all"].clusters
    other = replay(*customers, "--set", "entity.window=9d", "--verify", out, exit_code=3)
    assert other.verification.difference.cause == "other settings"


def test_compare_counts_entities_too(out):
    result = Comparison.from_json(invoke("compare", out, out, "--json").stdout)
    assert (result.verdict, result.personas[1].moved_entities) == ("same", 0)


def test_a_candidate_cannot_choose_other_entities(customers):
    assert "entity.field" in refusal("replay", *customers, "--sweep", "entity.field=page")


def test_export_has_a_row_for_each_entity_whose_id_stays_text(out, tmp_path):
    entities = pl.read_csv(invoke("export", out, "--entities").stdout.encode())
    segments = pl.read_csv(invoke("export", out).stdout.encode())
    assert sorted(entities["entity"]) == sorted(f"'={number}" for number in range(300))
    assert dict(entities["segment"].value_counts().rows()) == dict(
        segments["segment", "size"].rows()
    )
    written = invoke("export", out, "--entities", "--output", tmp_path / "entities.xlsx")
    assert "Wrote 300 rows" in written.stderr


def test_events_cannot_be_assigned_to_clusters_of_entities(customers, out):
    assert "export --entities" in refusal("assign", out, customers[0])
