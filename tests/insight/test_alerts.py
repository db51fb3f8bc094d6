import numpy as np
import pytest
from generated import CENTERS, SPREAD, everything, messages, raised, segment_near, visits

from flink_isca.alerts import AlertRecord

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
    start, end = (message for message in sent if isinstance(message, AlertRecord))
    (listed,) = raised(sent)
    assert (start.state, end.state, end.ended) == ("raised", "resolved", "recovered")
    assert start.id == end.id == listed.id
    assert (start.key, start.segment, start.label) == ("shop", listed.segment, listed.label)
    assert end.began == start.began <= start.time < end.time
