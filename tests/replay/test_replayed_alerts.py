import csv
import io
from datetime import UTC, datetime

import pytest
from commands import invoke, replay, write_lines
from fleet import DAY, FAULT, FLEET_OPTIONS, START, readings

from flink_isca import Consumer


def when(seconds):
    return datetime.fromtimestamp(seconds, UTC)


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    return write_lines(tmp_path_factory.mktemp("fleet") / "hosts.jsonl", readings()), *FLEET_OPTIONS


@pytest.fixture
def incidents(tmp_path):
    """The fault, which is said to start ten minutes early, and one that leaves no trace."""
    rows = [("web-1", FAULT[0] - 600, FAULT[1]), ("db", START + 4 * DAY, START + 4 * DAY + 60)]
    lines = (f"{host},{when(start)},{when(end)}" for host, start, end in rows)
    (path := tmp_path / "incidents.csv").write_text("\n".join(["host,start,end", *lines]))
    return path


def test_a_replay_has_the_alerts_that_summarize_writes(hosts, tmp_path):
    invoke("summarize", *hosts, "--output", tmp_path)
    live = replay(*hosts, "--alerts").live
    assert sorted(map(str, live.alerts)) == sorted(map(str, Consumer(tmp_path).alerts()))
    assert [(alert.key, alert.type) for alert in live.raised] == [
        ("web-2", "silent"),
        ("web-1", "anomaly"),
    ]
    shown = invoke("replay", *hosts, "--alerts").stdout
    assert all(alert.text in shown for alert in live.raised)


def test_a_candidate_that_misses_an_incident_is_worse(hosts, incidents, toml):
    blind = toml('rules = [{field = "cpu", above = 100, exclude = true}]')
    arguments = *hosts, "--incidents", incidents, "--shadow", blind
    result = replay(*arguments)
    live, own = result.live.incidents, result.candidates[0].incidents
    assert (live.incidents, live.caught, live.false, own.caught) == (2, 1, 0, 0)
    assert 600 <= live.delay <= 1500
    assert [incident.key for incident in live.missed] == ["db"]
    assert result.verdict == "worse"
    assert result.reason.startswith("It catches 0 of 2 incidents with 0 false alerts, against 1")
    rows = csv.DictReader(io.StringIO(invoke("replay", *arguments, "--csv").stdout))
    assert [row["caught"] for row in rows] == ["1", "0"]
