"""Categories through the per-key logic."""

from rig import Rig
from support import blob_events

PLANS = {"input.features": "a,plan", "input.categories": "plan", "model.max_clusters": 6}


def summaries(settings):
    """A new plan comes every 400 events, so the key gains columns between its messages."""
    rig = Rig(PLANS | settings)
    events = enumerate(blob_events(4000, ["eu"]))
    rig.give([event | {"plan": f"plan {number // 400}"} for number, event in events], 0)
    rig.end()
    return rig.summaries


def test_a_key_goes_on_publishing_while_its_category_gains_values():
    first, *_, last = summaries({})
    assert (len(first.features), len(last.features), last.events) == (3, 12, 4000)


def test_a_business_rule_may_name_a_value_that_comes_later():
    rules = [{"name": "newest", "above": {"plan=plan 9": 0.01}}]
    first, *_, last = summaries({"insight.rules": rules})
    assert {cluster.health.fit for cluster in first.clusters} == {0}
    assert 1 in {cluster.health.fit for cluster in last.clusters}
