"""Of many small keys, only a sample is compared in full."""

import polars as pl
import pytest
from commands import invoke, replay

from flink_isca.replay import sample
from flink_isca.replay.result import Comparison

KEYS = 80


@pytest.fixture
def many(live, tmp_path):
    """One key has 1,600 events, and the others 80 each."""
    number = pl.int_range(pl.len())
    key = pl.when(number % 5 == 0).then(-1).otherwise(number // 5 % KEYS).cast(pl.String)
    pl.read_ndjson(live[0]).with_columns(region=key).write_parquet(
        path := tmp_path / "many.parquet"
    )
    return path, *live[1:]


def test_the_sample_gives_the_verdict_and_the_clusters_of_a_full_comparison(many, monkeypatch):
    arguments = *many, "--sweep", "model.max_clusters=4,1", "--outcome", "bought"
    brief = replay(*arguments)
    monkeypatch.setattr(sample, "_MANY_SMALL_KEYS", KEYS)
    full = replay(*arguments)
    for result in (brief, full):
        assert [own.verdict for own in result.candidates] == ["same", "worse"]
        assert {key.verdict for key in result.candidates[0].keys} == {"same"}
        assert all(key.verdict != "same" and key.reason for key in result.candidates[1].keys)
    assert [key.summary for key in brief.live.keys] == [key.summary for key in full.live.keys]
    assert brief.candidates[1].keys[0] == full.candidates[1].keys[0]  # the busy one
    assert sum(key.personas.lost is not None for key in brief.candidates[1].keys) == 1 + 32
    for name in ("count", "moved", "outcome"):
        assert getattr(brief.personas[2], name) == getattr(full.personas[2], name)
    assert brief.personas[2].lost == pytest.approx(full.personas[2].lost, abs=0.03)


def test_compare_samples_the_keys_of_two_outputs_too(many, tmp_path):
    invoke("summarize", *many, "--output", tmp_path / "live")
    invoke("summarize", *many, "--output", tmp_path / "one", "--set", "model.max_clusters=1")
    shown = invoke("compare", tmp_path / "live", tmp_path / "one", "--json").stdout
    (own,) = Comparison.from_json(shown).candidates
    assert own.verdict == "worse"
    assert sum(key.personas.lost is not None for key in own.keys) == 1 + 32
