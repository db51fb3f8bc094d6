"""A key's bytes go through Flink's state at every visit, so they must stay few."""

import uuid

import numpy as np
import pytest

from flink_isca.decode.events import Events
from flink_isca.order.delivery import Timer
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
        ({"count": 5}, 2000),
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


def test_a_slow_key_with_set_durations_keeps_little():
    fixed = {"model.half_life": "7h", "model.max_cluster_age": "24h"}
    settings = load(overrides={"input.features": list("abcdefgh")} | fixed)
    assert max(map(len, visits(events_of(30_000, step=1000), 1000, settings)[1])) <= 50_000
