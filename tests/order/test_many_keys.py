"""What a lane stores and hands on when it has many keys."""

import numpy as np
import pytest
from rig import Rig, store
from support import assert_each_seq_once, blob_events, clusters_of

from flink_isca.decode.block_merge import MergedBlocks, bytes_of
from flink_isca.decode.events import Events
from flink_isca.decode.words import Words, code_of
from flink_isca.flink.settings import MAX_PARALLELISM
from flink_isca.flink.shuffle import key_groups, shuffle_keys
from flink_isca.order import key_table, lane
from flink_isca.order.key_table import KeyTable

ROW = np.dtype([("count", "i8"), ("bits", "u1", 3)])


def contents(table):
    rows = zip(table.keys, table.used["count"].tolist(), table.used["bits"].tolist(), strict=True)
    return {key: (count, bits) for key, count, bits in rows if count}


@pytest.mark.parametrize("seed", range(4))
def test_a_table_comes_back_whole_after_any_changes(seed, monkeypatch):
    monkeypatch.setattr(key_table, "_PAGE", 16)
    random, stored, table, expected = np.random.default_rng(seed), {}, KeyTable(ROW), {}
    for turn in range(1, 300):
        keys = list(map(str, np.unique(random.integers(400, size=random.choice([1, 5, 90])))))
        slots = table.slots(keys)
        if random.random() < 0.3:
            table.remove(slots)
            expected = {key: row for key, row in expected.items() if key not in keys}
        else:
            table.rows[slots] = turn, turn % 256
            table.touch(slots)
            expected |= dict.fromkeys(keys, (turn, [turn % 256] * 3))
        store(table.take_changes(), stored)
        if random.random() < 0.2:
            table = KeyTable(ROW, stored.items())
        assert contents(table) == expected
    assert len(stored) < 3 * 400 / 16


def test_saving_a_few_active_keys_costs_the_same_beside_any_number_of_others():
    def written(keys):
        table, stored, size = KeyTable(ROW), {}, 0
        table.touch(slots := table.slots([f"device-{n:06}" for n in range(keys)]))
        store(table.take_changes(), stored)
        for _ in range(300):
            table.touch(slots[:: keys // 20])
            store(changes := table.take_changes(), stored)
            size += sum(len(data or b"") for data in changes.values())
        assert len(stored) <= keys / 512 + 22
        return size

    assert written(200_000) < 1.2 * written(20_000) < 300 * 15_000


@pytest.mark.parametrize("seed", range(4))
def test_blocks_that_are_merged_and_cut_anew_keep_every_bit(seed):
    random, blocks = np.random.default_rng(seed), []
    texts = {code_of(f"word {n}"): f"word {n}" for n in range(9)}
    for rows in random.integers(1, 40, 6).tolist():
        table = random.normal(0, 100, (rows, 7))
        table[:, 0] = random.integers(1 << 60, size=rows).view(np.float64)
        table[:, 3] = table[:, 3].round(2)
        table[:, 4] = table[:, 4].round(random.choice([0, 1, 3, 12]))
        table[:, 5] = random.choice([np.nan, -0.0, 1, np.inf][: random.integers(1, 5)], rows)
        table[:, 6] = random.choice([np.nan, *texts], rows)
        ids = random.integers(10 ** random.integers(1, 9), size=rows).astype("S")
        ids = None if seed == 3 and rows % 2 else ids
        blocks.append(Events(["k"], np.zeros(rows, np.int32), table, ids, words=Words((6,), texts)))
    whole = Events.join(blocks)
    rows = random.permutation(len(whole))[5:]
    ends = np.unique([*random.integers(1, len(rows), 8), len(rows)])
    cut = MergedBlocks([block.to_bytes() for block in blocks]).cut(rows, ends)
    for block, own in zip(cut, np.split(rows, ends[:-1]), strict=True):
        assert block.first == whole.positions[own].min()
        events, expected = Events.from_bytes(bytes_of(block, ["k"])), whole.take(own)
        assert events.table.tobytes() == expected.table.tobytes()
        assert events.ids.tolist() == expected.ids.tolist()
        assert sorted(events.words.texts.values()) == sorted(whole.words.used_in(expected.table))


@pytest.mark.parametrize("restarts", [False, True])
def test_a_crowd_of_keys_is_served_a_ration_at_a_time_and_learns_the_same(restarts, monkeypatch):
    events = [event | {"key": n % 100} for n, event in enumerate(blob_events(400))]
    at_once = Rig()
    at_once.give(events, 0)
    at_once.end()
    monkeypatch.setattr(lane, "RATION", 15)
    rig, served = Rig(), []
    for start in (0, 200):
        rig.give(events[start:][:200], 0)
        for _ in range(3 if start == 0 else 16):
            before = dict(rig.states)
            rig.tick(silence=7)
            served.append(sum(state != before.get(key) for key, state in rig.states.items()))
            if restarts and len(served) % 2:
                rig.restart()
    assert 15 <= max(served) <= 30
    assert clusters_of(rig.latest()) == clusters_of(at_once.latest())
    assert_each_seq_once(rig.summaries)
    assert not rig.held


def test_among_a_crowd_keys_that_came_and_went_are_published_while_the_input_flows(monkeypatch):
    monkeypatch.setattr(lane, "RATION", 50)
    rig = Rig({"trigger.max_prompts": 0.001})
    rig.give([event | {"key": n} for n, event in enumerate(blob_events(200))], 0)
    for _ in range(4):
        rig.tick(6000, seconds=10)
    assert len(rig.summaries) == 200


def test_a_lane_gathers_more_than_its_memory_holds_and_waits_for_room(monkeypatch):
    events = [event | {"key": n % 1000} for n, event in enumerate(blob_events(20_000))]
    at_once = Rig()
    at_once.give(events, 0)
    at_once.end()
    monkeypatch.setattr(lane, "MEMORY_BYTES", 100_000)
    monkeypatch.setattr(lane, "GATHERED_BYTES", 500_000)
    rig = Rig()
    for turn in range(10):
        assert not rig.states
        rig.give(events[2000 * turn :][:2000], turn)
        rig.tick(turn + 1, seconds=0.01, full=turn >= 5)
    assert not rig.states
    rig.tick(seconds=0.01)
    assert len(rig.states) == 1000
    rig.end()
    assert clusters_of(rig.latest()) == clusters_of(at_once.latest())


@pytest.mark.parametrize("lanes", [1, 16, 60, 1024])
def test_subtasks_get_equal_shares_of_the_lanes_at_any_parallelism(lanes):
    keys = shuffle_keys(lanes, spread=True)
    assert len(set(keys)) == lanes + 1
    for subtasks in (2, 3, 4, 5, 8, 12, 16):
        owners = key_groups(np.array(keys[:-1])) * subtasks // MAX_PARALLELISM
        assert np.ptp(np.bincount(owners, minlength=subtasks)) <= 1


def test_the_keys_under_which_lanes_are_stored_never_change():
    assert shuffle_keys(2, spread=False) == [0, 1, 2]
    assert shuffle_keys(2, spread=True) == [2125, 2338, 2129]
    # As Flink's own KeyGroupRangeAssignment gives them.
    assert key_groups(np.array([0, 1, 5, 3000])).tolist() == [689, 444, 705, 299]
