from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from flink_isca.decode.events import Events, StoredBlock, position_of
from flink_isca.decode.words import Words, encode_words
from flink_isca.errors import StateError

AWKWARD = [
    np.nan,
    -np.nan,
    0.0,
    -0.0,
    np.inf,
    -np.inf,
    5e-324,
    1e100,
    2.0**52,
    -(2.0**53),
    0.1 + 0.2,
]


def events_of(values, keys=("eu",), codes=0):
    rows = len(values)
    positions = position_of(1_800_000_000_000 + np.arange(rows), np.arange(rows) % 4)
    times = (1_700_000_000_000 + np.arange(rows)) / 1000
    table = np.column_stack([positions.view(float), times, np.ones(rows), values])
    return Events(keys, np.zeros(rows, np.int32) + codes, table, None)


@pytest.mark.parametrize("seed", range(20))
def test_every_bit_of_every_number_comes_back(seed):
    random = np.random.default_rng(seed)
    rows = int(random.choice([1, 7, 9, 500]))
    columns = [random.integers(-(2**63), 2**63, rows).view(float)]
    for _ in range(40):
        column = random.normal(0, 10.0 ** random.integers(-3, 17), rows).round(random.integers(10))
        column[random.integers(rows, size=random.integers(3))] = random.choice(AWKWARD)
        columns.append(column)
    events = events_of(np.column_stack(columns))
    assert Events.from_bytes(events.to_bytes()).table.tobytes() == events.table.tobytes()


def test_short_decimals_take_few_bytes_even_with_gaps():
    values = np.random.default_rng(0).normal(0, 5, (1000, 8)).round(2)
    values[::7, 3] = np.nan
    assert len(events_of(values).to_bytes()) < 25 * len(values)


@pytest.mark.parametrize("used", [1, 2, 255, 256, 257, 700])
def test_only_the_keys_that_have_events_are_written(used):
    keys = [f"k{number}" for number in range(2000)]
    codes = np.random.default_rng(0).permutation(2000)[:used].repeat(2)
    data = events_of(np.zeros(len(codes)), keys, codes).to_bytes()
    back = Events.from_bytes(data)
    assert [back.keys[code] for code in back.codes] == [keys[code] for code in codes]
    assert len(StoredBlock.of(data).keys) == used


def test_a_damaged_block_is_refused():
    data = events_of(np.arange(100.0)).to_bytes()
    with pytest.raises(StateError, match="damaged"):
        Events.from_bytes(data[:-9] + bytes(9))


def test_words_travel_with_their_rows_and_spans_are_joined_by_name():
    codes, texts = encode_words(pa.array(["free", None, "team", "unused"]))
    older = replace(events_of(codes), layout={"": 3, "plan": 1}, words=Words((3,), texts))
    newer = replace(events_of(np.array([7.0])), layout={"": 3, "bought": 1})
    joined = Events.join([newer, Events.from_bytes(older.cut(slice(3)).to_bytes())])
    back = Events.from_bytes(joined.to_bytes())
    assert back.layout == {"": 3, "bought": 1, "plan": 1}
    assert list(map(back.words.texts.get, back.values[:, 1])) == [None, "free", None, "team"]
    np.testing.assert_array_equal(back.values[:, 0], [7, np.nan, np.nan, np.nan])
    assert sorted(back.words.texts.values()) == ["free", "team"]
