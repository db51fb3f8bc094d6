"""A key's bytes go through Flink's state at every visit, so they must stay few."""

import uuid
from dataclasses import replace

import numpy as np
import pytest

from flink_isca.decode.events import Events
from flink_isca.decode.words import Words, code_of
from flink_isca.errors import StateError
from flink_isca.order.delivery import Timer
from flink_isca.publish.first_events import MOST_EVENTS
from flink_isca.publish.summarizer import Summarizer
from flink_isca.settings import load

SETTINGS = load(overrides={"input.features": list("abcdefgh")})


def events_of(count, step=0.1, missing=0.0, with_ids=False):
    rng = np.random.default_rng(0)
    values = np.where(rng.random((count, 8)) < missing, np.nan, rng.normal(size=(count, 8)))
    times = 1.7e9 + step * np.arange(count)
    table = np.column_stack([np.zeros(count), times, np.ones(count), values])
    ids = [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(count * with_ids)]
    return Events(["eu"], np.zeros(count, np.int32), table, np.array(ids, "S") if ids else None)


def visits(events, length, settings=SETTINGS):
    """The messages, and the state after each visit of so many events and after the end."""
    messages, states = [], [Summarizer("eu", settings).to_bytes()]
    for start in range(0, len(events) + length, length):
        summarizer = Summarizer.from_bytes("eu", states[-1], settings)
        block = events.cut(slice(start, start + length))
        messages += summarizer.on_events(block) if block else summarizer.on_timer(Timer("end"))
        states.append(summarizer.to_bytes())
    return messages, states


@pytest.mark.parametrize(
    ("shape", "most"),
    [
        ({"count": 3}, 600),
        ({"count": 100_000}, 215_000),
        ({"count": 100_000, "missing": 0.1}, 256 * 1024),
        ({"count": 100_000, "with_ids": True}, 256_000),
        ({"count": 100_000, "missing": 0.1, "with_ids": True}, 290_000),
        ({"count": 30_000, "step": 1000}, 215_000),
    ],
    ids=str,
)
def test_a_keys_state_stays_small(shape, most):
    _, states = visits(events_of(**shape), 1000)
    assert max(map(len, states)) <= most


@pytest.mark.parametrize("step", [0.1, 1000])
def test_messages_do_not_depend_on_where_the_state_was_stored(step):
    events = events_of(25_000, step, missing=0.02, with_ids=True)
    assert visits(events, 173)[0] == visits(events, len(events))[0]


@pytest.mark.parametrize(("sensitivity", "most"), [(0, 50_000), (1, 65_000)])
def test_a_slow_key_with_set_durations_keeps_little_beside_its_rhythms(sensitivity, most):
    fixed = {"model.half_life": "7h", "model.max_cluster_age": "24h"}
    fixed["insight.sensitivity"] = sensitivity
    settings = load(overrides={"input.features": list("abcdefgh")} | fixed)
    assert max(map(len, visits(events_of(30_000, step=1000), 1000, settings)[1])) <= most


def varied_events(seed):
    """Some lack ids, times or values, some are far apart, and the last field is a category."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 2 * MOST_EVENTS))
    events = events_of(count, rng.choice([0.1, 1e5]), rng.choice([0, 0.3]), seed % 2 == 0)
    texts = {code_of(text): text for text in ("red", "green", "blue")}
    events.table[:, -1] = rng.choice([np.nan, *texts], count)
    events.table[:, 1] *= np.nan if seed % 3 == 0 else 1
    events.table[:, 2] = rng.choice([0, 1, 2.5], count)
    return replace(events, words=Words((10,), texts))


@pytest.mark.parametrize("seed", range(24))
def test_a_key_that_is_stored_as_its_first_events_goes_on_as_if_it_never_was(seed):
    given = {"input.features": list("abcdefgh"), "input.categories": ["h"]}
    before = load(overrides=given | {"model.max_clusters": 5 if seed % 4 else 200})
    after = load(overrides=given | {"model.max_clusters": 3}) if seed % 5 == 0 else before
    events, rng = varied_events(seed), np.random.default_rng(seed)
    stored, whole = Summarizer("eu", before), Summarizer("eu", before)
    whole.state.first = None
    for start in range(0, len(events), 3):
        block = events.cut(slice(start, start + 3))
        block = replace(block, ids=None) if rng.random() < 0.3 else block
        timer, settings = Timer(rng.choice(["idle", "check"])), after if start > 5 else before
        said = [[*own.on_events(block), *own.on_timer(timer)] for own in (stored, whole)]
        assert said[0] == said[1]
        stored, whole = (
            Summarizer.from_bytes("eu", own.to_bytes(), settings) for own in (stored, whole)
        )
        assert stored.model.to_bytes() == whole.model.to_bytes()


def test_a_tiny_key_refuses_other_features():
    _, states = visits(events_of(3), 3)
    with pytest.raises(StateError, match="means nothing with"):
        Summarizer.from_bytes(
            "eu", states[-1], load(overrides={"input.features": list("abcdefgx")})
        )
