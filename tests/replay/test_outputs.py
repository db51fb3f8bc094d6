"""Replays checked against, and comparisons between, what was published."""

import pytest
from commands import invoke, refusal, replay, sets, summarize

from flink_isca.replay.result import Comparison


def test_verify_matches_every_message_even_with_diverted_outliers(live, tmp_path):
    options = [*live, *sets(outlier_deviations=3)]
    final = summarize(*options, "--output", tmp_path / "out")
    result = replay(*options, "--verify", tmp_path / "out")
    assert final["eu"].outliers
    assert result.verification.matched == sum(summary.seq for summary in final.values())
    assert (result.verdict, result.verification.unchecked) == ("same", 0)


@pytest.mark.parametrize(
    "other", [sets(half_life="1h"), sets(max_clusters=9), ["--features", "cart,dwell"]]
)
def test_verify_blames_other_settings(live, tmp_path, other):
    summarize(*live, *other, "--output", tmp_path / "out")
    result = replay(*live, "--verify", tmp_path / "out", exit_code=3)
    difference = result.verification.difference
    assert (result.verdict, difference.seq, difference.cause) == ("different", 1, "other settings")


@pytest.mark.parametrize("later", ["job", "replay"])
def test_verify_tells_which_variant_started_later(live, tmp_path, later):
    (rest := tmp_path / "rest.jsonl").write_text(live[0].read_text().split("\n", 500)[-1])
    job, replayed = (rest, live[0]) if later == "job" else (live[0], rest)
    summarize(job, *live[1:], "--output", tmp_path / "out")
    printed = invoke("replay", replayed, *live[1:], "--verify", tmp_path / "out", exit_code=3)
    assert f"Likely cause: a later start. The {later} had" in printed.stdout


@pytest.mark.parametrize(
    ("before", "after", "verdict", "kinds"),
    [
        ({}, {}, "same", set()),
        ({}, {"max_clusters": 3}, "worse", {"merged"}),
        ({"max_clusters": 3}, {}, "better", {"split"}),
        ({}, {"min_cluster_size": 200}, "worse", {"lost"}),
        ({"min_cluster_size": 200}, {}, "better", {"new"}),
    ],
)
def test_compare_finds_from_summaries_alone(live, tmp_path, before, after, verdict, kinds):
    summarize(*live, *sets(**before), "--output", tmp_path)
    summarize(*live, *sets(**after), "--output", tmp_path / "shadow")
    result = Comparison.from_json(invoke("compare", tmp_path, "--json").stdout)
    assert (result.verdict, {finding.type for finding in result.findings}) == (verdict, kinds)
    assert invoke("compare", tmp_path, tmp_path / "shadow").stdout.startswith(verdict)


def test_compare_does_not_rank_errors_in_different_scales(live, tmp_path):
    summarize(*live, "--output", tmp_path)
    summarize(*live, *sets(scale="[1e4,1e4]"), "--output", tmp_path / "shadow")
    assert invoke("compare", tmp_path).stdout.startswith("different. The scales differ")


def test_compare_refuses_an_output_with_no_summaries(live, tmp_path):
    summarize(*live, "--output", tmp_path / "out")
    assert "has no summaries" in refusal("compare", tmp_path / "out", tmp_path)
