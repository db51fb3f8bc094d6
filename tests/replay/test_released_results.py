"""What release 0.1.0 printed and published still opens."""

import json
from pathlib import Path

import polars as pl
import pytest
from commands import invoke, write_lines

from flink_isca.errors import InputError
from flink_isca.replay.result import SCHEMA, Comparison

RELEASED = Path(__file__).parents[1] / "released/0.1.0"
REPLAY, MESSAGES = RELEASED / "replay.json", RELEASED / "summaries.jsonl"
NEWEST = {message["key"]: message for message in map(json.loads, MESSAGES.read_text().splitlines())}


def holds(whole, part):
    if isinstance(part, dict):
        return all(holds(whole[name], part[name]) for name in part.keys() - {"schema"})
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_a_released_replay_keeps_every_value():
    opened = json.loads(Comparison.from_json(REPLAY.read_bytes()).to_json())
    assert holds(opened, json.loads(REPLAY.read_text()))
    assert opened["schema"] == SCHEMA


def test_a_result_of_a_later_release_is_refused():
    with pytest.raises(InputError, match="Upgrade flink-isca"):
        Comparison.from_json(json.dumps({"schema": SCHEMA + 1, "verdict": {"a": "new form"}}))


@pytest.mark.parametrize(
    ("file", "words"),
    [(REPLAY, "Merged 5 clusters into one"), (MESSAGES, "fell from 29.1% to 1.8% of events")],
)
def test_a_page_is_made_of_either(tmp_path, file, words):
    invoke("report", file, "--output", page := tmp_path / "page.html")
    assert words in page.read_text("utf-8")


def test_released_messages_are_exported_whole():
    table = pl.read_csv(invoke("export", MESSAGES).stdout.encode())
    rows = {(row["key"], row["segment"]): row for row in table.iter_rows(named=True)}
    for key, message in NEWEST.items():
        for segment in message["segments"]:
            row = rows.pop((key, segment["id"]))
            assert (row["label"], row["share"]) == (segment["label"], segment["share"])
            assert [row[feature] for feature in message["features"]] == segment["center"]
    assert not rows


def test_released_messages_assign_each_centre_to_its_cluster_and_segment(tmp_path):
    events, expected = [], []
    for key, message in NEWEST.items():
        owners = {member: each["id"] for each in message["segments"] for member in each["members"]}
        for cluster in message["clusters"]:
            center = zip(message["features"], cluster["center"], strict=True)
            events.append({"region": key, **dict(center)})
            expected.append((cluster["id"], owners[cluster["id"]], 0))
    file = write_lines(tmp_path / "events.jsonl", events)
    found = pl.read_csv(invoke("assign", MESSAGES, file, "--key", "region").stdout.encode())
    assert found.select("cluster", "segment", "distance").rows() == expected
