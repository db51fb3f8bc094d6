import random
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from flink_isca.alerts import AlertRecord
from flink_isca.analysis.report import history
from flink_isca.analysis.report.store import MOST_ALERTS, Store
from flink_isca.analysis.report.timeline import Timeline
from flink_isca.errors import InputError
from flink_isca.model.summary import Alert
from flink_isca.publish.messages import Tombstone, output_of

NOW = datetime(2020, 6, 1, tzinfo=UTC)


def stored(run, store=None, flushing=lambda: False):
    store = store or Store()
    for each in run:
        store.add(output_of(each), each.to_json().encode())
        if flushing():
            store.flush()
    store.flush()
    return store


def seen(message, key, days_ago, pause=1, **changes):
    """A key that had events every `pause` days."""
    time = NOW - timedelta(days_ago)
    clusters = [
        replace(cluster, last_update=time - timedelta(number * pause))
        for number, cluster in enumerate(message.clusters)
    ]
    return replace(message, key=key, time=time, clusters=clusters, **changes)


def statuses(store):
    return {row.key: row.status for row in store.rows()}


def test_a_key_is_silent_by_its_own_rhythm_against_the_newest_of_any(message):
    run = [seen(message, "now", 0), seen(message, "weekend", 2.5), seen(message, "shut", 4)]
    run += [seen(message, "weekly", 10, pause=7), seen(message, "mid-run", 10, reason="drift")]
    store = stored(run)
    assert [row.key for row in store.rows(status="silent")] == ["shut"]
    assert store.rows()[0].reasons == ["Silent for 4 days, while other keys had events."]
    assert statuses(stored([seen(message, "shut", 0, seq=99)], store))["shut"] == "healthy"


def test_a_key_with_a_clock_in_the_future_silences_no_other(message):
    soon = replace(message, key="fast", time=datetime.now(UTC) + timedelta(9))
    store = stored([*(seen(message, key, 0) for key in "abc"), seen(message, "d", -36_500), soon])
    assert set(statuses(store).values()) == {"healthy"}


def test_the_jobs_silent_alert_counts_though_no_summary_lists_it(message):
    quiet = seen(message, "quiet", 0.01)
    since = quiet.time - timedelta(microseconds=999)
    alert = AlertRecord(id="a", key="quiet", type="silent", time=since, text="No events")
    store = stored([seen(message, "busy", 0, events=9999), quiet, alert])
    assert list(statuses(store).items()) == [("quiet", "silent"), ("busy", "healthy")]
    stored([replace(alert, state="resolved", time=NOW, ended="recovered")], store)
    assert statuses(store)["quiet"] == "healthy"


@pytest.mark.parametrize("seed", range(8))
def test_alerts_are_the_same_whichever_output_is_read_first(story, seed):
    chance = random.Random(seed)
    outputs = {
        name: [each for each in story if output_of(each) == name] for name in map(output_of, story)
    }
    if seed % 2:  # as in a copied folder
        chance.shuffle(outputs["alerts"])
    turns = chance.sample([*map(output_of, story)], len(story))
    mixed = stored([outputs[name].pop(0) for name in turns], flushing=lambda: chance.random() < 0.5)
    plain = stored(story)
    assert {bool(each.end) for each in plain.alerts()} == {True, False}
    assert sorted(mixed.alerts(), key=str) == sorted(plain.alerts(), key=str)
    assert mixed.rows() == plain.rows()


def test_without_the_alerts_output_an_end_is_the_first_message_that_drops_it(story):
    summaries = [each for each in story if output_of(each) == "summaries"]
    exact = {each.id: each for each in stored(story).alerts(is_over=True)}
    found = stored(summaries).alerts(is_over=True)
    assert {each.id for each in found} == exact.keys()
    for each in found:
        assert each.start == exact[each.id].start
        assert each.end.events == min(
            summary.events for summary in summaries if summary.events >= exact[each.id].end.events
        )


def test_a_fresh_start_ends_the_old_alerts_and_history(story, message):
    store = stored([*story, replace(message, key="eu", seq=1)])
    assert (store.alerts(is_over=False), store.history("eu").messages) == ([], 1)


def test_a_loss_is_in_force_for_a_while():
    times = {"old": NOW, "new": datetime.now(UTC)}
    run = [
        AlertRecord(id=id_, type="input_lost", time=time, text="") for id_, time in times.items()
    ]
    assert [(each.id, bool(each.end)) for each in stored(run).alerts()] == [
        ("new", False),
        ("old", True),
    ]


@pytest.mark.parametrize(
    ("changes", "status", "reason"),
    [
        ({"status": "red", "drift": 2.0}, "act", "its typical event has shifted too far"),
        ({"status": "red", "drift": 0, "rule": "a", "fit": 0.5}, "act", "it fits no business rule"),
        ({"status": "yellow", "freshness": 0.2}, "watch", "it has had no events lately"),
        ({"status": "yellow", "needs_review": True}, "watch", "its events are few and scattered"),
    ],
)
def test_a_colour_has_a_reason_though_the_message_gives_none(message, changes, status, reason):
    segment = replace(first := message.segments[0], health=replace(first.health, **changes))
    (row,) = stored([replace(message, segments=[segment])]).rows()
    assert (row.status, row.reasons) == (status, [f'"{segment.name}": {reason}.'])


def test_a_forgotten_key_is_not_shown(message):
    assert stored([message, replace(message, key="gone"), Tombstone("gone")]).keys() == ["shop"]


def test_a_key_that_came_back_keeps_the_alerts_of_its_new_life(message):
    alert = AlertRecord(id="a", key="shop", type="silent", time=message.time, text="No events")
    assert statuses(stored([alert, message, Tombstone("shop"), message])) == {"shop": "silent"}


def test_a_damaged_message_is_refused_and_changes_nothing(message):
    first, store = message.segments[0], stored([message])
    for damage in ({"center": []}, {"health": {"status": "blue"}}):
        with pytest.raises(InputError, match="Expected a summary"):
            stored([replace(message, seq=99, segments=[replace(first, **damage)])], store)
    assert stored([], store).rows()[0].seq == message.seq


def test_a_long_history_is_bounded_and_keeps_its_ends_and_its_latest(message):
    def nth(seq):
        alert = Alert(id=str(seq), type="new_group", text="", seq=seq, time=None, events=seq)
        segments = [replace(message.segments[0], id=seq // 3)]
        return replace(message, seq=seq, events=seq, alerts=[alert], segments=segments)

    _, found, _, alerts, _ = stored(map(nth, range(1, 1501))).detail("shop")
    events = [each.stamp.events for each in found.readings()]
    assert 250 <= len(events) <= 400
    assert (events[0], events[-100:]) == (1, list(range(1401, 1501)))
    assert len(found.lives) == 1 + history.MOST_FORMER
    assert [int(each.id) for each in alerts] == list(range(1500, 1499 - MOST_ALERTS, -1))


def test_each_former_persona_has_its_own_line_and_one_name(message):
    first, second, _ = message.segments
    alert = Alert(id="a", type="share_halved", text='"early" fell', seq=1, time=None, events=1)
    alert = replace(alert, segment=first.id, label="early")
    run = [
        replace(message, seq=seq, events=seq, alerts=[alert], segments=segments)
        for seq, segments in enumerate(
            [
                [replace(first, name="early")],
                [replace(first, name="x")],
                [replace(second, name="x")],
            ]
        )
    ]
    _, found, _, (episode,), _ = stored(run).detail("shop")
    lines = Timeline(found, personas := found.personas(), []).shares()["data"]
    assert [line["name"] for line in lines] == [f"x #{first.id}", "x"]
    assert episode.told(personas) == f'"x #{first.id}" fell'
