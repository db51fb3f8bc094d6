import itertools
import json
import subprocess
import sys

import msgspec
import numpy as np
import pytest
from generated import (
    FEATURES,
    START,
    events_of,
    messages,
    raised,
    segment_near,
    settings_of,
    visits,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from flink_isca import ISCA
from flink_isca.model.summary import Summary
from flink_isca.order.delivery import Timer
from flink_isca.publish.message_size import largest_summary
from flink_isca.publish.messages import Assignments
from flink_isca.publish.summarizer import Summarizer

STORY = np.vstack([visits(9000), visits(7000, (5, 0, 2, 1))])


@pytest.mark.parametrize("seed", range(3))
def test_messages_are_the_same_whatever_the_batches_and_restores(seed):
    chosen, events = settings_of(), events_of(STORY)
    whole = list(Summarizer("shop", chosen).on_events(events))
    cuts = np.unique([0, *np.random.default_rng(seed).integers(1, len(STORY), 150), len(STORY)])
    state, pieces = Summarizer("shop", chosen).to_bytes(), []
    for start, stop in itertools.pairwise(cuts):
        summarizer = Summarizer.from_bytes("shop", state, chosen)
        pieces += summarizer.on_events(events.cut(slice(start, stop)))
        state = summarizer.to_bytes()
    assert len(raised(whole)) >= 2
    assert [summary.to_json() for summary in pieces] == [summary.to_json() for summary in whole]


def standing(summary):
    """All that a message says of segments and alerts, but for its own number."""
    alerts = [msgspec.structs.replace(alert, seq=0) for alert in summary.alerts]
    return summary.segments, [cluster.health for cluster in summary.clusters], alerts


@pytest.mark.parametrize("seed", range(3))
def test_segments_and_alerts_do_not_depend_on_when_messages_are_sent(seed):
    random = np.random.default_rng(seed)
    rows = STORY if seed else random.lognormal(size=(9000, 3))
    chosen = settings_of(output={"assignments": True}, input={"features": FEATURES, "id": "id"})
    events = events_of(rows, ids=np.arange(len(rows)).astype("S"))
    cuts = np.unique(
        [
            0,
            *np.geomspace(1, len(rows), 40).astype(int),
            *random.integers(1, len(rows), 30),
            len(rows),
        ]
    )

    def run(occasions):
        summarizer, sent = Summarizer("shop", chosen), []
        for start, stop in itertools.pairwise(cuts if occasions else [0, len(rows)]):
            sent += summarizer.on_events(events.cut(slice(start, stop)))
            if occasions:
                sent += summarizer.on_timer(Timer(random.choice(occasions)))
                summarizer = Summarizer.from_bytes("shop", summarizer.to_bytes(), chosen)
        sent += summarizer.on_timer(Timer("end"))
        summaries = [each for each in sent if isinstance(each, Summary)]
        segments = np.concatenate([each.segments for each in sent if isinstance(each, Assignments)])
        alerts = [(each.events, each.text) for each in raised(summaries)]
        return len(summaries), (standing(summaries[-1]), alerts, segments.tolist())

    (few, alone), (many, timed) = run([]), run(["idle", "check", "resumed", "end"])
    assert many > few + 20
    assert timed == alone


def test_an_assignment_has_the_segment_of_its_event():
    chosen = settings_of(output={"assignments": True}, input={"features": FEATURES, "id": "id"})
    rows = visits(3000)
    events = events_of(rows, ids=np.arange(len(rows)).astype("S"))
    summarizer = Summarizer("shop", chosen)
    *_, assigned, last = *summarizer.on_events(events), *summarizer.on_timer(Timer("end"))
    expected = [segment_near(last, row).id for row in rows[100:]]
    assert assigned.segments[100:].tolist() == expected
    assert assigned.segments[:16].tolist() == [-1] * 16


def test_a_short_input_ends_with_the_segments_of_all_its_events():
    rows = np.vstack([visits(70, (1, 1, 0, 0)), visits(30, (0, 0, 1, 0))])
    assert sorted(each.size for each in messages(rows)[-1].segments)[0] == 30


def test_a_new_number_of_segments_shows_at_once():
    summarizer = Summarizer("shop", settings_of())
    list(summarizer.on_events(events_of(visits(5000))))
    five = settings_of(insight={"segments": 5})
    resumed = Summarizer.from_bytes("shop", summarizer.to_bytes(), five)
    (first,) = resumed.on_timer(Timer("resumed"))
    *_, later = *resumed.on_events(events_of(visits(9))), *resumed.on_timer(Timer("idle"))
    assert [each.id for each in first.segments] == [each.id for each in later.segments]
    assert len(first.segments) == 5


def test_the_clusters_are_those_of_a_model_that_nobody_observed():
    model = ISCA().fit(STORY, timestamps=START + np.arange(len(STORY)) / 10)
    published = messages(STORY, insight={"segments": 7})[-1].clusters
    assert [cluster.center for cluster in published] == model.cluster_centers_.tolist()


def test_reading_changes_neither_the_model_nor_the_next_reading():
    model = ISCA().fit(STORY)
    before, first = model.to_bytes(), model.summary()
    assert (model.to_bytes(), model.summary()) == (before, first)


@pytest.mark.parametrize("model", [ISCA(), ISCA(min_cluster_size=9).fit([[1.0]])])
def test_segments_and_alerts_are_there_when_empty(model):
    message = json.loads(model.summary().to_json())
    assert (message["segments"], message["alerts"]) == ([], [])


def test_a_key_of_five_events_keeps_little():
    summarizer = Summarizer("shop", settings_of())
    assert [*summarizer.on_events(events_of(visits(5))), *summarizer.on_timer(Timer("idle"))]
    assert len(msgspec.msgpack.encode(summarizer.state.observer)) < 512


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    rows=arrays(
        float,
        st.tuples(st.integers(1, 300), st.just(3)),
        elements=st.floats(-1e100, 1e100) | st.sampled_from([0, 1, np.nan]),
    ),
    gap=st.sampled_from([0, 1, 1e4, np.nan]),
    scale=st.sampled_from(["std", "none", "cosine"]),
    budget=st.sampled_from([2, 5, 200]),
    segments=st.sampled_from(["auto", 1, 16]),
    anchors=st.sampled_from([[], [{"name": "\0" * 200, "center": [1, 2, 3]}]]),
)
def test_any_events_give_messages_that_read_back_and_fit_the_bound(
    rows, gap, scale, budget, segments, anchors
):
    features = ['"' * 50 + name for name in FEATURES]
    sections = {
        "model": {"scale": scale, "max_clusters": budget, "anchors": anchors},
        "insight": {
            "segments": segments,
            "rules": [{"name": "\1" * 40, "above": {features[0]: 0}}],
        },
        "trigger": {"events_per_cluster": 0},
    }
    settings = settings_of(features, **sections)
    bound = largest_summary(settings, settings.input.clustered, ids=False)
    for summary in messages(rows, gap * np.arange(len(rows)), features=features, **sections):
        assert Summary.from_json(text := summary.to_json()) == summary
        assert len(text.encode()) <= bound
        assert bool(summary.segments) == bool(summary.clusters)
        assert all(cluster.label and cluster.health for cluster in summary.clusters)


def test_a_message_needs_no_analysis_library():
    code = (
        "import sys, flink_isca.publish.summarizer;"
        "print({'scipy.cluster', 'sklearn', 'pandas', 'plotly'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
