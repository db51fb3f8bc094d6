from dataclasses import replace

import numpy as np
import pytest

from flink_isca.decode.events import Events, position_of
from flink_isca.decode.words import Words, code_of
from flink_isca.replay.ordering import in_order


def batch(random, first, count, times):
    """Each event's value is its number in the order of reading."""
    positions = position_of(random.integers(times, size=count), random.integers(3, size=count))
    numbers = np.arange(first, first + count)
    table = np.column_stack([positions.view(np.float64), np.ones((count, 2)), numbers])
    return Events(["0", "1", "2"], (numbers % 3).astype(np.int32), table, numbers.astype("S8"))


@pytest.mark.parametrize("times", [1, 5, 10_000])
def test_it_is_a_stable_sort_whatever_the_ties_and_the_disorder(times):
    random = np.random.default_rng(times)
    batches = [batch(random, first, 150, times) for first in range(0, 1500, 150)]
    ordered = Events.join(list(in_order(batches, run_bytes=9000)))
    expected = np.argsort(Events.join(batches).positions, kind="stable")
    assert ordered.values[:, 0].tolist() == expected.tolist()
    assert ordered.ids.astype(int).tolist() == expected.tolist()
    assert [int(ordered.keys[code]) for code in ordered.codes] == (expected % 3).tolist()


@pytest.mark.parametrize("times", [1, 10_000])
def test_it_sorts_a_small_part_of_the_events_at_a_time(times):
    random = np.random.default_rng(0)
    batches = (batch(random, first, 5000, times) for first in range(0, 120_000, 5000))
    sizes = [events.table.nbytes for events in in_order(batches, run_bytes=320_000)]
    assert sum(sizes) == 120_000 * 32
    assert max(sizes) <= 1.5 * 320_000


def test_texts_and_the_layout_come_through():
    texts = {code_of(text): text for text in ("tea", "coffee")}
    events = batch(np.random.default_rng(0), 0, 30, 5)
    events.table[:, 3] = np.resize([*texts, np.nan], 30)
    events = replace(events, layout={"": 4}, words=Words((3,), texts))
    ordered = Events.join(list(in_order([events, events], run_bytes=1)))
    assert (ordered.layout, ordered.words) == (events.layout, events.words)


def test_no_events_give_none():
    assert list(in_order([])) == []
