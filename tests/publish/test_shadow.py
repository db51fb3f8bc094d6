import logging

import numpy as np
import pytest
from rig import Rig
from support import assert_each_seq_once, blob_events, clusters_of

from flink_isca.errors import SettingsError
from flink_isca.publish.summarizer import Summarizer

EVENTS = [event | {"d": number % 7} for number, event in enumerate(blob_events(3000, ["eu"]))]
LIVE = {"model.max_clusters": 10, "rules": [{"field": "d", "one_of": [0], "exclude": True}]}
CANDIDATES = [
    {},
    {"model.max_radius": 0.5},
    {"input.features": "d,b"},
    {
        "rules": [
            {"field": "d", "one_of": [1], "exclude": True},
            {"field": "a", "above": 5, "weight": 2},
        ]
    },
]


def run(*shadows, settings=LIVE):
    """Restarts with each shadow in turn, while some events are still held."""
    rig = Rig(settings)
    for shadow, rows in zip(shadows, np.array_split(np.arange(3000), len(shadows)), strict=True):
        rig.restart(settings, shadow)
        rig.give([EVENTS[row] for row in rows], rows)
        rig.tick(rows[-100])
    rig.end()
    return rig


@pytest.mark.parametrize("candidate", CANDIDATES)
def test_a_shadow_gives_what_its_settings_give_alone(candidate):
    alone = run(None, settings=LIVE | candidate)
    assert clusters_of(run(candidate).latest("shadow")) == clusters_of(alone.latest())


@pytest.mark.parametrize("candidate", CANDIDATES)
def test_a_shadow_that_comes_and_goes_changes_no_live_message(candidate):
    shadowed = run(None, candidate, None, candidate)
    assert shadowed.summaries == run(None, None, None, None).summaries
    assert_each_seq_once(shadowed.messages["shadow"])


def test_a_shadow_starts_from_a_copy_of_the_live_model_where_it_can():
    rig = run(None, {})
    assert clusters_of(rig.latest("shadow")) == clusters_of(rig.latest())
    assert not any(summary.warming_up for summary in rig.messages["shadow"])


def test_a_shadow_on_other_features_says_that_it_is_warming_up():
    first, *_, last = run(None, {"input.features": "d,b"}).messages["shadow"]
    assert (first.warming_up, last.warming_up) == (True, False)


def test_a_removed_shadow_leaves_no_state():
    assert len(run({}, None).states["eu"]) < len(run(None, None).states["eu"]) + 20


def test_a_shadow_cannot_have_another_key():
    with pytest.raises(SettingsError, match=r"input\.key"):
        Rig(shadow={"input.key": "d"})


def test_events_that_waited_over_a_change_of_shadow_do_not_give_it_the_old_ones_features():
    rig = run({"input.features": "d"}, {"input.features": "b"})
    centers = np.array([cluster.center[0] for cluster in rig.latest("shadow")["eu"].clusters])
    assert np.minimum(abs(centers), abs(centers - 10)).max() < 1.5


def test_a_shadow_that_fails_does_not_stop_the_live_job(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("flink_isca"), "propagate", True)
    learn = Summarizer.on_events

    def faulty(summarizer, events):
        assert summarizer.settings.model.max_clusters != 3
        return learn(summarizer, events)

    monkeypatch.setattr(Summarizer, "on_events", faulty)
    assert run({"model.max_clusters": 3}).summaries == run(None).summaries
    assert "The shadow of the key 'eu' failed" in caplog.text


def test_a_shadow_goes_on_when_a_setting_that_it_shares_changes():
    rig = run({"model.max_clusters": 3})
    before = rig.latest("shadow")["eu"]
    rig.restart(LIVE | {"trigger.refresh_events": 999}, {"model.max_clusters": 3})
    rig.give([EVENTS[1]], 4000)
    rig.end()
    after = rig.latest("shadow")["eu"]
    assert [c.id for c in after.clusters] == [c.id for c in before.clusters]
