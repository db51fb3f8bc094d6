"""Ids and names keep their meaning, and a message tells what became of them."""

import re

import numpy as np
import pytest
from generated import CENTERS, SPREAD, messages, segment_near, settings_of, visits

from flink_isca.errors import SettingsError

OFTEN = {"events_per_cluster": 2}
FORGETFUL = {"half_life": "2m", "max_cluster_age": "10m"}


def told(run):
    return [
        (change.type, change.ids, change.into, change.returned)
        for summary in run[1:]
        for change in summary.segment_changes
    ]


def wandering(seed):
    """Groups that come, go and move."""
    random = np.random.default_rng(seed)
    centers, parts = random.uniform(0, 40, (6, 3)), []
    for _ in range(12):
        centers += random.normal(size=centers.shape) * (random.random((6, 1)) < 0.3) * 5
        shares = random.random(6) * (random.random(6) < 0.6) + [0.1, 0, 0, 0, 0, 0]
        parts.append(random.choice(centers, 3000, p=shares / shares.sum()))
    rows = np.vstack(parts)
    return messages(rows + random.normal(size=rows.shape), model=FORGETFUL, trigger=OFTEN)


@pytest.mark.parametrize("seed", range(3))
def test_every_message_adds_up_and_follows_from_the_last(seed):
    known, ever = set(), set()
    for summary in wandering(seed):
        for change in summary.segment_changes:
            if change.type == "born":
                assert change.ids[0] not in known
                assert change.returned or change.ids[0] not in ever
        ids = {segment.id for segment in summary.segments}
        changes = summary.segment_changes
        came = {
            n for each in changes for n in (each.ids if each.type == "born" else each.into or ())
        }
        went = {n for each in changes if each.type != "born" for n in each.ids}
        assert ids - known <= came
        assert known - ids <= went
        known, ever = ids, ever | ids
        assert sum(each.recent_share for each in summary.segments) == pytest.approx(1, abs=0.002)
        names = {frozenset(re.findall(r"[^\W_]+", each.name)) for each in summary.segments}
        assert len(names) == len(ids)
    assert len(ever) > 6


def test_an_id_ends_when_its_events_have_become_quite_others():
    rows = visits(40_000)
    is_buyer = rows[:, 0] > 230
    rows[is_buyer, 1] += np.interp(np.flatnonzero(is_buyer), (5000, 30_000), (0, 60))
    run = messages(rows, model=FORGETFUL, trigger=OFTEN)
    first = segment_near(next(each for each in run if each.events > 4000), CENTERS[1])
    pages = [each.center[1] for summary in run for each in summary.segments if each.id == first.id]
    assert 10 < max(pages) < 25
    assert segment_near(run[-1], np.array([300, 70, 140])).center[1] == pytest.approx(70, abs=1)
    assert segment_near(run[-1], CENTERS[0]).id == segment_near(run[0], CENTERS[0]).id


def test_a_persona_that_was_away_returns_under_its_id_and_name():
    rows = np.vstack([visits(6000), visits(20_000, (5, 0, 2, 1)), visits(6000, seed=1)])
    run = messages(rows, model=FORGETFUL, trigger=OFTEN)
    before = segment_near(next(each for each in run if each.events > 5000), CENTERS[1])
    after = segment_near(run[-1], CENTERS[1])
    assert (after.id, after.name) == (before.id, before.name)
    own = [change for change in told(run) if before.id in change[1]]
    assert own == [("ended", [before.id], None, False), ("born", [before.id], None, True)]


def test_groups_that_part_are_a_split_and_groups_that_meet_a_merge():
    rows = visits(50_000, (5, 5, 0, 0))
    is_buyer = np.flatnonzero(rows[:, 0] > 230)
    gaps = np.interp(is_buyer, (5000, 15_000, 25_000, 35_000), (0, 8, 8, 0))
    rows[is_buyer] += (gaps * np.random.default_rng(0).choice([-1, 1], len(gaps)))[:, None] * SPREAD
    run = messages(rows, model=FORGETFUL, trigger=OFTEN)
    (split, (whole,), halves, _), (merged, parts, (again,), _) = told(run)
    assert (split, merged, parts, again) == ("split", "merged", halves, whole)
    assert whole not in halves


def test_a_name_does_not_flicker():
    run = messages(np.random.default_rng(0).lognormal(size=(30_000, 3)), trigger=OFTEN)
    names = {(each.id, each.name) for summary in run[len(run) // 4 :] for each in summary.segments}
    assert len(names) == len(dict(names))


def test_a_users_name_wins_and_stays_unique():
    own = {each.id: each.name for each in messages(visits(2000))[-1].segments}
    names = [
        {"segment": 0, "name": own[1]},
        {"segment": 2, "name": "everywhere"},
        {"segment": 2, "name": "here", "key": "shop"},
        {"segment": 1, "name": "elsewhere", "key": "other"},
    ]
    last = messages(visits(2000), insight={"names": names})[-1]
    assert [each.name for each in last.segments] == [own[1], f"{own[1]} #1", "here"]
    with pytest.raises(SettingsError, match="one name for each segment, got two for 0"):
        settings_of(insight={"names": [names[0], names[0]]})


def test_recent_share_is_that_of_the_last_events():
    rows = np.vstack([visits(20_000), visits(3000, (1, 1, 8, 0))])
    last = messages(rows, model={"max_clusters": 50})[-1]
    recent = [segment_near(last, center).recent_share for center in CENTERS[:3]]
    assert recent == pytest.approx([0.1, 0.1, 0.8], abs=0.03)
