"""Which checkpoint a run resumes. One JVM serves all, and no job starts."""

import os
import re
from pathlib import Path

import pytest

from flink_isca.errors import StateError
from flink_isca.flink.checkpoints import Metadata, StateFolder
from flink_isca.flink.gateway import own_gateway
from flink_isca.java.process import ProcessLog

pytestmark = pytest.mark.flink

STORED = (Path(__file__).parents[1] / "released/0.1.0/savepoint/_metadata").read_bytes()
JOB, OTHER = "a" * 32, "b" * 32


@pytest.fixture(scope="module", autouse=True)
def _java():
    with own_gateway(ProcessLog(), {}):
        yield


def store(folder, number, written=1000):
    folder.mkdir(parents=True)
    (folder / "_metadata").write_bytes(STORED[:8] + number.to_bytes(8) + STORED[16:])
    os.utime(folder / "_metadata", (written, written))
    return f"file:{folder}"


def test_the_highest_number_is_resumed_whenever_its_file_was_written(tmp_path):
    state = StateFolder(tmp_path)
    assert state.newest() is None
    store(tmp_path / JOB / "chk-9", 9, written=3000)  # it completed just as its job stopped
    stop = store(tmp_path / "stopped" / "savepoint-aaaaaa-0a1b", 10, written=2000)
    assert state.newest().path == stop
    of_the_next_run = store(tmp_path / OTHER / "chk-11", 11, written=1000)
    (tmp_path / OTHER / "chk-12").mkdir()  # it never completed
    assert state.newest().path == of_the_next_run


def test_after_a_rollback_its_own_checkpoints_count(tmp_path):
    store(tmp_path / JOB / "chk-900", 900)
    rolled_back = store(tmp_path / "rollback-1" / OTHER / "chk-5", 5)
    assert StateFolder(tmp_path).newest().path == rolled_back


def test_only_the_savepoints_of_earlier_stops_are_dropped(tmp_path):
    checkpoint = store(tmp_path / JOB / "chk-9", 9)
    store(earlier := tmp_path / "stopped" / "savepoint-aaaaaa-0a1b", 10)
    last = store(tmp_path / "stopped" / "savepoint-bbbbbb-2c3d", 20)
    state = StateFolder(tmp_path)
    state.drop_stops_but(last)
    assert state.paths() == {checkpoint, last}
    assert not earlier.exists()


@pytest.mark.parametrize(
    "kept", [slice(0), slice(12), slice(40), slice(-50), slice(4, None)], ids=str
)
def test_damaged_metadata_is_named_and_no_older_checkpoint_is_taken(tmp_path, kept):
    store(tmp_path / JOB / "chk-9", 9)
    stop = store(folder := tmp_path / "stopped" / "savepoint-aaaaaa-0a1b", 10)
    (folder / "_metadata").write_bytes((folder / "_metadata").read_bytes()[kept])
    assert StateFolder(tmp_path).newest().path == stop
    with pytest.raises(StateError, match=re.escape(f"{folder}/_metadata is damaged")) as caught:
        Metadata(stop)
    assert "\n" not in str(caught.value)
