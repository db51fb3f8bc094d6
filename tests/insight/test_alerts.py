import numpy as np
import pytest
from generated import (
    CENTERS,
    SPREAD,
    events_of,
    everything,
    messages,
    raised,
    records,
    segment_near,
    settings_of,
    visits,
)
from rig import Rig

from flink_isca.order.delivery import Timer
from flink_isca.publish.summarizer import Summarizer

ANCHORED = {"anchors": [{"name": "hunters", "center": CENTERS[2].tolist()}]}


def changing(shares, seed=0, **sections):
    return messages(
        np.vstack([visits(20_000, seed=seed), visits(12_000, shares, seed)]), **sections
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("model", [{}, ANCHORED, {"preset": "ecommerce"}, {"max_clusters": 4}])
def test_a_calm_stream_raises_nothing_by_day_or_by_night(seed, model):
    gaps = np.where(np.arange(30_000) < 20_000, 0.1, 3.0)
    assert raised(messages(visits(30_000, seed=seed), gaps.cumsum(), model=model)) == []


@pytest.mark.parametrize("seed", range(4))
def test_a_halved_share_is_raised_once_and_stays_listed(seed):
    run = changing((61, 15, 24, 0), seed)
    (alert,) = raised(run)
    assert (alert.type, alert.segment) == ("share_halved", segment_near(run[-1], CENTERS[1]).id)
    assert 20_000 < alert.events < 23_500
    assert alert in run[alert.seq].alerts


def test_a_mild_fall_raises_nothing():
    assert raised(changing((54, 25, 21, 0))) == []


def test_events_that_come_in_runs_raise_nothing():
    random = np.random.default_rng(0)
    kinds = np.repeat(random.choice(3, 4000, p=[0.6, 0.35, 0.05]), 25)
    rows = CENTERS[kinds] + SPREAD * random.normal(size=(len(kinds), 3))
    assert [alert for alert in raised(messages(rows)) if alert.events > 30_000] == []


def test_an_alert_ends_when_the_share_comes_back():
    run = messages(np.vstack([visits(20_000), visits(5000, (5, 0, 2, 0)), visits(6000)]))
    assert [alert.type for alert in raised(run)] == ["share_halved"]
    assert run[-1].alerts == []


@pytest.mark.parametrize("seed", range(4))
def test_a_new_group_is_raised_once_with_its_cluster(seed):
    run = changing((50, 30, 20, 3), seed)
    (alert,) = raised(run)
    assert alert.type == "new_group"
    assert 20_000 < alert.events < 21_500
    cluster = next(each for each in run[alert.seq - 1].clusters if each.id == alert.cluster)
    assert cluster.center == pytest.approx(CENTERS[3], abs=20)


def test_a_wide_new_group_is_one_alert_and_a_second_group_another():
    rows = np.vstack([visits(20_000), visits(20_000, (5, 3, 2, 1))])
    rows[rows[:, 2] > 250, 1] *= np.random.default_rng(0).normal(1, 0.2, (rows[:, 2] > 250).sum())
    rows[32_000::20] = [900, 4, 10]
    assert [alert.events // 10_000 for alert in raised(messages(rows))] == [2, 3]


def test_a_group_is_new_for_one_window():
    run = changing((50, 30, 20, 3), insight={"window": "5m"})
    assert raised(run)
    assert run[-1].alerts == []


def test_an_anchor_that_gets_no_more_events_is_quiet():
    alerts = raised(changing((5, 3, 0, 0), model=ANCHORED))
    (alert,) = (alert for alert in alerts if alert.type == "anchor_quiet")
    assert "hunters" in alert.text
    assert 20_000 < alert.events < 26_000


def test_an_anchor_that_never_had_events_raises_nothing():
    assert raised(messages(visits(20_000, (5, 3, 0, 0)), model=ANCHORED)) == []


def test_alerts_need_no_event_times():
    run = changing((5, 0, 2, 1), times=np.full(32_000, np.nan))
    assert {alert.type for alert in raised(run)} == {"share_halved", "new_group"}


def test_an_alert_is_told_once_when_raised_and_once_when_resolved():
    sent = everything(np.vstack([visits(20_000), visits(5000, (5, 0, 2, 0)), visits(6000)]))
    start, end = records(sent)
    (listed,) = raised(sent)
    assert (start.state, end.state, end.ended) == ("raised", "resolved", "recovered")
    assert start.id == end.id == listed.id
    assert (start.key, start.segment, start.label) == ("shop", listed.segment, listed.label)
    assert end.began == start.began <= start.time < end.time


def test_a_persona_that_surges_is_one_alert_that_names_it():
    run = messages(np.vstack([visits(20_000, (60, 35, 5, 0)), visits(4000, (15, 10, 75, 0))]))
    (alert,) = raised(run)
    segment = segment_near(run[-1], CENTERS[2])
    assert (alert.type, alert.segment, alert.label) == ("share_surged", segment.id, segment.name)
    assert alert.text.startswith(f'"{segment.name}" rose to ')
    assert " events on shop; usually " in alert.text
    assert alert.details["usual"] == pytest.approx(0.05, abs=0.01)


def test_each_flood_is_raised_though_events_always_come_in_runs():
    random = np.random.default_rng(0)
    kinds = np.repeat(random.choice(3, 400, p=[0.5, 0.4, 0.1]), 150)
    starts = [15_000, 30_000, 45_000]
    for start in starts:
        kinds[start : start + 4000] = 2
    rows = CENTERS[kinds] + SPREAD * random.normal(size=(len(kinds), 3))
    alerts = raised(messages(rows, np.full(len(rows), np.nan)))
    assert [alert.type for alert in alerts] == ["share_surged"] * 3
    assert all(0 < alert.events - at <= 1600 for alert, at in zip(alerts, starts, strict=True))


def test_a_large_new_group_is_not_also_a_fall_of_the_others():
    assert len(raised(changing((5, 3, 2, 15)))) == 1


def test_scattered_unusual_events_are_one_anomaly_that_names_a_feature():
    rows = visits(16_000)
    rows[12_000:14_000:20, 1] = np.random.default_rng(0).uniform(100, 5000, 100)
    (alert,) = raised(messages(rows, model={"newcomer_size": 1000}))
    assert (alert.type, alert.details["feature"]) == ("anomaly", "pages")
    assert alert.text.endswith(f'The nearest persona is "{alert.label}"')
    assert 12_000 < alert.events <= 13_400


def test_heavy_tails_raise_nothing():
    assert raised(messages(np.random.default_rng(0).lognormal(0, 2, (40_000, 3)))) == []


def test_more_segments_are_no_change_of_share():
    summarizer = Summarizer("shop", settings_of())
    sent = list(summarizer.on_events(events_of(visits(12_000))))
    seven = settings_of(insight={"segments": 7})
    summarizer = Summarizer.from_bytes("shop", summarizer.to_bytes(), seven)
    sent += summarizer.on_events(events_of(visits(9000), 1200 + np.arange(9000) / 10))
    assert records(sent) == []


def test_sensitivity_decides_how_large_a_fall_must_be():
    def count(shares, sensitivity):
        return len(raised(changing(shares, insight={"sensitivity": sensitivity})))

    mild, half = (57, 20, 23, 0), (61, 15, 24, 0)
    assert [count(mild, 1), count(mild, 2), count(half, 0.5), count((5, 0, 2, 0), 0)] == [
        0,
        1,
        0,
        0,
    ]


@pytest.mark.parametrize(
    ("overrides", "ended"),
    [
        ({"model": {"max_cluster_age": "1d"}}, "expired"),
        ({"order": {"forget_after": "1d"}}, "forgotten"),
    ],
)
def test_a_long_silence_resolves_the_alerts_in_force(overrides, ended):
    summarizer = Summarizer("shop", settings_of(**overrides))
    rows = np.vstack([visits(9000), visits(2000, (5, 0, 2, 0))])
    (start,) = records(summarizer.on_events(events_of(rows)))
    (end,) = records(summarizer.on_timer(Timer("silence", 2 * 86_400_000)))
    assert (end.id, end.ended) == (start.id, ended)


def test_a_new_value_of_a_category_is_named_whatever_the_batches():
    plans = np.random.default_rng(0).choice(["free", "team"], 9000).tolist()
    plans[8000:8400:10] = ["trial"] * 40
    events = [{"key": "eu", "at": 1.6e9 + 10 * at, "plan": plan} for at, plan in enumerate(plans)]

    def alerts(length):
        given = {"input.features": "plan", "input.categories": "plan", "model.newcomer_size": 1000}
        rig = Rig(given)
        for start in range(0, len(events), length):
            rig.give(events[start : start + length], start)
            rig.tick(start + 1, silence=7)
        rig.end()
        return rig.messages["alerts"]

    start, _ = whole = alerts(len(events))
    assert "plan is trial" in start.text
    assert alerts(333) == whole


def test_two_personas_that_vanish_together_are_one_alert():
    rows = np.vstack([visits(12_000, (4, 3, 1, 2)), visits(4000, (4, 0, 0, 2))])
    assert [alert.type for alert in raised(messages(rows))] == ["share_halved"]


def test_a_fault_names_the_persona_that_it_is_nearest_to():
    rows = visits(5000)
    rows[4000:4010] = CENTERS[2] + [0, 200, 0]
    run = messages(rows)
    (alert,) = raised(run)
    assert alert.label.startswith("high pages")
    assert alert.text.startswith("pages is 230 on shop; usually ")
