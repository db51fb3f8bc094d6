import numpy as np
import pandas as pd
import pytest
from generated import CENTERS, FEATURES, SPREAD, messages, segment_near, settings_of, visits

from flink_isca import ISCA
from flink_isca.errors import SettingsError

BUYERS = {"name": "buyers", "above": {"dwell": 200, "basket": 100}}
BROWSERS = {"name": "browsers", "below": {"dwell": 100, "pages": 8, "basket": 50}}


def test_drift_is_the_last_hours_movement_over_the_radius():
    times = np.arange(50_000) / 2
    rows = visits(50_000)
    is_buyer = rows[:, 0] > 230
    rows[is_buyer] += np.interp(times[is_buyer], (7200, 14_400), (0, 4))[:, None] * SPREAD
    model = {"half_life": "10m", "max_radius": 0.5}
    run = messages(rows, times, model=model, trigger={"refresh_events": 200})
    seconds = np.array([times[summary.events - 1] for summary in run])
    start, hour_ago, moving, settled = (
        run[seconds.searchsorted(at)] for at in (7000, 10_400, 14_000, 24_000)
    )

    now, then = segment_near(moving, CENTERS[1]), segment_near(hour_ago, CENTERS[1])
    moved = np.sqrt(((np.subtract(now.center, then.center) / moving.scale) ** 2).mean())
    assert now.health.drift == pytest.approx(moved / now.radius, rel=0.15)
    reddened = [cluster.id for cluster in moving.clusters if cluster.health.status == "red"]
    assert (now.health.status, reddened) == ("red", now.members)
    assert {s.health.status for s in (*start.segments, *settled.segments)} == {"green"}


def test_merges_and_splits_in_a_calm_stream_are_not_drift():
    run = messages(visits(60_000))
    statuses = [cluster.health.status for summary in run for cluster in summary.clusters]
    assert statuses.count("red") < 0.02 * len(statuses)
    assert run[-1].segments[0].health.drift < 0.1


def test_a_cluster_that_is_not_fresh_enough_is_yellow_and_says_why():
    model = ISCA(max_radius=1, scale="none", half_life="off", max_cluster_age="24h")
    summary = model.fit([[0], [10], [20]], timestamps=[0, 3600, 7200]).summary(min_freshness=0.95)
    healths = [(cluster.health.freshness, cluster.health.status) for cluster in summary.clusters]
    assert healths == [(0.917, "yellow"), (0.958, "green"), (1.0, "green")]
    reason = "it has had no events lately, and is 8% of the way to being dropped"
    assert summary.clusters[0].health.reason == reason


def test_fit_is_the_share_of_the_best_rules_conditions_that_are_met():
    rows = pd.DataFrame(visits(2000), columns=FEATURES)
    summary = ISCA().fit(rows).summary(rules=[BUYERS, BROWSERS])
    healths = [segment_near(summary, center).health for center in CENTERS[:3]]
    assert [(health.rule, health.fit, health.status) for health in healths] == [
        ("browsers", 1.0, "green"),
        ("buyers", 1.0, "green"),
        ("browsers", 0.333, "red"),
    ]
    assert all(cluster.health.rule for cluster in summary.clusters)


def test_a_rule_on_an_unknown_feature_is_refused_with_the_settings():
    with pytest.raises(SettingsError, match=r"'buyers' names \['basket'\]"):
        settings_of(["dwell"], insight={"rules": [BUYERS]})


def test_scattered_noise_needs_review():
    rows = np.vstack([visits(3000), [[900, 90, 900]]])
    clusters = ISCA(max_radius=0.5).fit(rows).summary().clusters
    assert [cluster.center for cluster in clusters if cluster.health.needs_review] == [
        [900, 90, 900]
    ]


def test_heavy_tails_and_repeated_values_are_healthy():
    random = np.random.default_rng(0)
    rows = random.lognormal(0, 1.2, (30_000, 3)).round() * (random.random((30_000, 3)) < 0.6)
    run = messages(rows, np.arange(30_000) * 5.0)
    healths = [cluster.health for summary in run for cluster in summary.clusters]
    assert sum(health.status == "green" for health in healths) > 0.9 * len(healths)
    assert all(bool(health.reason) == (health.status != "green") for health in healths)
    assert max(health.drift or 0 for health in healths) < 1
    assert {segment.health.status for segment in run[-1].segments} == {"green"}


def test_a_surge_is_bursting_until_it_has_passed():
    calm = (60, 35, 5, 0)
    run = messages(
        np.vstack([visits(20_000, calm), visits(4000, (6, 3, 5, 0)), visits(9000, calm)])
    )
    bursts = {
        (summary.events, round(segment.center[0], -1))
        for summary in run
        for segment in summary.segments
        if segment.health.activity == "bursting"
    }
    assert bursts
    assert all(20_000 < events < 28_000 and dwell == 150 for events, dwell in bursts)
