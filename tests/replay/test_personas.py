"""The verdict rests on the personas, in `replay` and in `compare`."""

import csv
import io

import numpy as np
import polars as pl
import pytest
from commands import invoke, replay, summarize

from flink_isca.replay.result import Comparison, Estimate, Measures, Personas
from flink_isca.replay.rules import VerdictRules

CENTERS = np.array([[0, 0, 0], [10, 0, 0], [0, 30, 0], [0, 30, 20]])
SHARES = [0.4, 0.3, 0.2, 0.1]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("personas")
    groups = random.choice(4, 6000, p=SHARES)
    noise = random.normal(size=(6000, 3))
    bought = random.random(6000) < np.take([0.05, 0.6, 0.2, 0.2], groups)
    for name, rows in {"groups": CENTERS[groups] + noise, "mass": noise}.items():
        table = pl.DataFrame(rows, ["a", "b", "c"]).with_columns(bought=bought)
        table.write_parquet(folder / f"{name}.parquet")
    return folder


@pytest.fixture(params=["replay", "compare"])
def judged(request, files, tmp_path):
    def judge(name, change, *live):
        options = [files / f"{name}.parquet", "--set", 'input.features=["a","b","c"]']
        options += [part for setting in live for part in ("--set", setting)]
        if request.param == "replay":
            return replay(*options, "--sweep", change)
        summarize(*options, "--output", tmp_path)
        summarize(*options, "--set", change, "--output", tmp_path / "shadow")
        return Comparison.from_json(invoke("compare", tmp_path, "--json").stdout)

    return judge


@pytest.mark.parametrize("count", [40, 199, 600])
def test_the_number_of_clusters_alone_changes_no_verdict(judged, count):
    result = judged("groups", f"model.max_clusters={count}")
    personas = result.personas[1]
    assert (result.verdict, personas.count, personas.changes) == ("same", 4, [])
    assert personas.moved < 0.001


def test_merged_personas_are_worse_though_the_clusters_are_the_same(judged):
    result = judged("groups", "insight.segments=3")
    live, own = result.personas
    (change,) = own.changes
    assert (result.verdict, result.findings) == ("worse", [])
    assert (change.type, change.distinct) == ("merged", True)
    assert (len(change.live_ids), len(change.candidate_ids)) == (2, 1)
    shares = {each.id: each.share for each in result.live.keys[0].summary.segments}
    smaller = min(shares[number] for number in change.live_ids)
    assert (own.moved, own.lost) == pytest.approx((smaller, smaller), abs=0.002)
    assert own.moved_events == pytest.approx(6000 * smaller, abs=12)
    assert own.sharpness < live.sharpness


def test_personas_that_were_one_and_stand_apart_are_better(judged):
    result = judged("groups", "insight.segments=4", "insight.segments=3")
    assert (result.verdict, [each.type for each in result.personas[1].changes]) == (
        "better",
        ["split"],
    )


def test_more_cuts_of_the_same_groups_are_not_better(judged):
    result = judged("groups", "insight.segments=9")
    assert result.verdict == "different"
    assert {(each.type, each.distinct) for each in result.personas[1].changes} == {("split", False)}


def test_dropping_the_feature_that_tells_two_personas_apart_is_worse(judged):
    result = judged("groups", 'input.features=["a","b"]')
    assert (result.verdict, result.personas[1].changes[0].type) == ("worse", "merged")
    assert result.personas[1].lost == pytest.approx(0.1, abs=0.02)


def test_a_persona_with_no_clusters_left_vanishes(judged):
    result = judged("groups", "model.min_cluster_size=900", "model.max_clusters=4")
    (change,) = result.personas[1].changes
    assert (result.verdict, change.type, change.candidate_ids) == ("worse", "vanished", []), (
        result.reason
    )
    assert change.share == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("count", [190, 199, 210])
def test_other_cuts_of_one_mass_are_the_same(judged, count):
    result = judged("mass", f"model.max_clusters={count}")
    assert result.verdict == "same"
    assert not any(change.distinct for change in result.personas[1].changes)


def test_the_outcome_is_that_of_the_personas_and_is_shown_everywhere(files):
    command = [files / "groups.parquet", "--outcome", "bought", "--sweep", "insight.segments=1"]
    result = replay(*command)
    assert result.candidates[0].measures.outcome_change.value == 0  # the clusters are the same
    assert (result.verdict, result.personas[1].outcome.value) == ("worse", pytest.approx(0))
    live, own = csv.DictReader(io.StringIO(invoke("replay", *command, "--csv").stdout))
    assert (live["personas"], own["personas"]) == ("4", "1")
    assert float(live["persona_outcome"]) == pytest.approx(0.27, abs=0.03)
    assert float(own["moved"]) == pytest.approx(0.6, abs=0.02)
    assert result.personas[1].changes[0].text in invoke("replay", *command).stdout


def test_a_verdict_asks_for_an_outcome_only_if_it_has_none(files):
    options = [files / "mass.parquet", "--features=a,b,c", "--sweep", "model.scale=cosine"]
    assert replay(*options).reason.endswith("--outcome can decide.")
    reason = replay(*options, "--outcome=bought").reason
    assert reason.endswith("do not rank. The outcome shows no clear difference.")


@pytest.mark.parametrize("incomparable", ["", "The features differ."])
def test_a_change_of_the_outcome_that_may_be_luck_is_still_told(incomparable):
    def around(value):
        return Estimate(value=value, low=value - 0.04, high=value + 0.04)

    personas = (
        Personas(variant="live", count=3, outcome=around(0.6)),
        Personas(variant="other", count=3, outcome=around(0.4), outcome_change=around(-0.2)),
    )
    measures = Measures(clusters=200)
    rules = VerdictRules((measures, measures), personas, 0, incomparable, [], False)
    verdict, reason = rules.judge(is_firm=lambda *_: False)
    assert verdict == ("different" if incomparable else "same")
    assert "40.0% of its variance, against 60.0%. That may be luck" in reason


@pytest.mark.parametrize("seed", range(6))
def test_odd_keys_are_the_same_as_themselves_and_every_figure_is_finite(tmp_path, seed):
    """Keys of one event or a few, constant or absent features, and a fault code."""
    random = np.random.default_rng(seed)
    keys = np.repeat(np.arange(7), [1, 2, 5, 17, 40, 90, 300])
    rows = random.lognormal(size=(len(keys), 2)).round(seed % 3)
    rows[keys == 3], rows[keys == 4, 1], rows[-9, 0] = 7, np.nan, 2.0**63
    table = pl.DataFrame(rows, ["a", "b"]).with_columns(
        key=keys, won=random.random(len(keys)) < 0.3
    )
    table.write_parquet(file := tmp_path / "odd.parquet")
    scale = ["auto", "cosine", "none"][seed // 2]
    options = ["--key=key", "--features=a,b", "--outcome=won", "--set", f"model.scale={scale}"]
    sweeps = ["--sweep", "model.min_cluster_size=1,50", "--sweep", "model.max_clusters=200,1"]
    result = replay(file, *options, *sweeps)
    assert (result.candidates[0].verdict, result.personas[1].moved) == ("same", 0)
    for personas in result.personas[1:]:
        assert 0 <= personas.moved <= 1
        assert 0 <= personas.sharpness <= 1
    (tmp_path / "replay.json").write_text(result.to_json())
    invoke("report", tmp_path / "replay.json", "--output", tmp_path / "page.html")
