import csv
import io

import numpy as np
import pytest
from commands import invoke, refusal, replay, sets, summarize, write_lines
from support import clusters_of

from flink_isca import ISCA
from flink_isca.decode.decoder import Decoder


def finals(variant):
    return clusters_of({key.key: key.summary for key in variant.keys})


def test_the_live_settings_are_the_same_as_themselves(live, toml):
    result = replay(*live, "--shadow", toml(""), "--fail-on", "different")
    measures = result.candidates[0].measures
    assert (result.verdict, result.findings) == ("same", [])
    assert (measures.agreement, measures.error) == (1, result.live.measures.error)


def test_a_merge_is_worse_and_is_told_in_the_users_units(live, toml):
    command = [*live, "--shadow", toml("model.max_clusters = 3")]
    result = replay(*command, "--fail-on", "worse", exit_code=3)
    assert result.verdict == "worse"
    assert sorted((f.type, f.key) for f in result.findings) == [("merged", "eu"), ("merged", "us")]
    first = result.findings[0]
    assert (len(first.live_ids), len(first.candidate_ids)) == (2, 1)
    assert first.share == pytest.approx(0.7, abs=0.03)
    told = first.text.partition("dwell ")[2].rstrip(".").split(" and ")
    assert sorted(map(float, told)) == pytest.approx([20, 60], abs=0.5)
    assert first.text in invoke("replay", *command).stdout


def test_a_split_is_better_and_the_candidate_overrides_the_command_line(live, toml):
    candidate = toml("model.max_clusters = 4")
    result = replay(*live, *sets(max_clusters=3), "--shadow", candidate, "--fail-on", "worse")
    assert (result.verdict, result.findings[0].type) == ("better", "split")
    assert result.live.changes == {"model.max_clusters": 3}
    assert result.candidates[0].changes == {"model.max_clusters": 4}


@pytest.mark.parametrize(
    ("before", "after", "verdict", "kind"), [(1, 200, "worse", "lost"), (200, 1, "better", "new")]
)
def test_a_rare_group_is_lost_or_found(live, before, after, verdict, kind):
    sweep = f"model.min_cluster_size={after}"
    result = replay(*live, *sets(min_cluster_size=before), "--sweep", sweep)
    assert (result.verdict, {f.type for f in result.findings}) == (verdict, {kind})
    assert result.findings[0].center["dwell"] == pytest.approx(1500, abs=2)
    gain = result.candidates[0].measures.coverage - result.live.measures.coverage
    assert (gain > 0) == (verdict == "better")


def test_findings_come_in_order_of_importance(live, toml):
    result = replay(*live, "--shadow", toml("model = {max_clusters = 3, min_cluster_size = 200}"))
    assert [finding.type for finding in result.findings] == ["lost", "lost", "merged", "merged"]


def test_a_slightly_different_tiling_is_the_same(live):
    result = replay(*live, *sets(max_clusters=100), "--sweep", "model.max_clusters=99")
    assert finals(result.live) != finals(result.candidates[0])
    assert (result.verdict, result.findings) == ("same", [])


def test_a_variant_cannot_lower_its_error_by_choosing_large_units(live):
    result = replay(*live, *sets(max_clusters=20), "--sweep", "model.scale=[1e4,1e4]")
    reported = [variant.keys[0].summary.rmse for variant in (result.live, *result.candidates)]
    assert reported[1] < reported[0]
    assert result.verdict == "worse"


def test_error_is_that_of_events_before_they_are_learned(tmp_path):
    values = np.random.default_rng(0).normal(size=(96, 2)) * [1, 50]
    path = write_lines(tmp_path / "a.jsonl", [{"a": a, "b": b} for a, b in values])
    (key,) = replay(path, "--sweep", "model.max_clusters=2").live.keys
    assert [point.events for point in key.series] == [32, 48, 64, 80, 96]
    for point in key.series:
        model = ISCA().partial_fit(values[: point.events - 16])
        coming = values[point.events - 16 : point.events]
        centers = {cluster.id: cluster.center for cluster in model.summary().clusters}
        gaps = (coming - [centers[number] for number in model.predict(coming)]) / values.std(axis=0)
        assert point.error == pytest.approx(np.sqrt((gaps**2).mean()))


def test_each_variant_ends_with_the_clusters_that_summarize_gives(live, toml):
    rule = '[[rules]]\nfield = "bot"\none_of = [true]\nexclude = true'
    shadows = {
        toml(rule, "no-bots"): ["--set", 'rules=[{field="bot", one_of=[true], exclude=true}]'],
        toml('input.features = ["coin", "dwell"]', "other"): ["--features", "coin,dwell"],
        toml('model.half_life = "10m"', "quick"): sets(half_life="10m"),
    }
    result = replay(*live, *(part for path in shadows for part in ("--shadow", path)))
    assert finals(result.live) == clusters_of(summarize(*live))
    for variant, options in zip(result.candidates, shadows.values(), strict=True):
        assert finals(variant) == clusters_of(summarize(*live, *options))
    assert result.candidates[1].reason.startswith("It loses distinct personas")


def test_candidates_share_one_decode_and_batches_change_nothing(live, monkeypatch):
    command = [*live, "--sweep", "model.max_clusters=3,5", "--outcome", "bought"]
    whole, decoded, decode = replay(*command), [], Decoder.decode
    monkeypatch.setattr("flink_isca.files.json_lines._BLOCK_BYTES", 30_000)
    monkeypatch.setattr("flink_isca.decode.events._EVENTS_PER_KEY", 1)
    monkeypatch.setattr(Decoder, "decode", lambda *a: decoded.append(len(a[1])) or decode(*a))
    assert replay(*command) == whole
    assert len(decoded) > 10
    assert sum(decoded) == whole.events


def test_an_outcome_decides_the_verdict_only_if_the_personas_separate_it(live):
    command = [*live, *sets(max_clusters=60), "--sweep", "model.max_clusters=3", "--outcome"]
    result = replay(*command, "bought")
    explained = result.live.measures.outcome
    assert explained.low < 0.27 < explained.high  # by the groups' rates and shares
    assert result.candidates[0].measures.outcome_change.high < -0.2
    assert result.personas[0].outcome.value == pytest.approx(0.27, abs=0.02)
    assert result.personas[1].outcome_change.high < -0.2
    assert "outcome" in result.reason
    assert "outcome" not in replay(*command, "coin").reason


def test_an_outcome_is_never_a_feature(visits, live):
    options = ["--sweep", "model.max_clusters=3", "--outcome"]
    assert "bought" not in replay(visits, *options, "bought").live.keys[0].summary.features
    assert "also a feature" in refusal("replay", *live, *options, "dwell")
    assert "must be a number" in refusal("replay", *live, *options, "region")


def test_a_sweep_is_a_table_of_setting_against_effect(live, toml):
    command = [*live, *sets(max_clusters=200), "--sweep", "model.max_radius=0.02,0.3"]
    printed = invoke("replay", *command, "--shadow", toml("", "=1+1"), "--csv").stdout
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert [row["model.max_radius"] for row in rows] == ["adaptive", "0.02", "0.3"]
    for column, falls in (("clusters", True), ("state_bytes", True), ("error", False)):
        figures = [float(row[column]) for row in rows]
        assert figures == sorted(set(figures), reverse=falls)
    assert rows[1]["name"].startswith("'=1+1")


def test_a_key_that_gets_worse_keeps_a_candidate_from_being_better(tmp_path):
    random = np.random.default_rng(0)
    drifting = [{"key": "drifting", "at": n, "a": n / 100 + random.random()} for n in range(4000)]
    returning = [{"key": "returning", "at": 10 * n, "a": n // 40 % 2} for n in range(1000)]
    for event in returning:
        event["a"] += random.normal(0, 0.1)
    command = [write_lines(tmp_path / "a.jsonl", drifting + returning), "--key=key", "--time=at"]
    result = replay(*command, *sets(max_clusters=2), "--sweep", "model.max_cluster_age=100")
    assert [key.verdict for key in result.candidates[0].keys] == ["better", "worse"]
    assert result.verdict in ("different", "worse")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('input.key = "bot"', "candidate changes input.key"),
        ("model.max_cluster = 3", "candidate: There is no setting model.max_cluster."),
        ('input.features = ["dwell", "kart"]', "Did you mean 'cart'"),
    ],
)
def test_a_candidate_that_cannot_be_tried_says_why(live, toml, text, message):
    assert message in refusal("replay", *live, "--shadow", toml(text))
