from datetime import UTC, datetime, timedelta

import pytest
from commands import refusal

from flink_isca.alerts import AlertRecord
from flink_isca.errors import InputError
from flink_isca.replay.incidents import read_incidents, score
from flink_isca.replay.result import Incident
from flink_isca.settings import load

HOUR = timedelta(hours=1)
NOON = datetime(2026, 5, 28, 12, tzinfo=UTC)
BY_HOST = load(overrides={"input.key": "host"})


def alert(key, hours, type="anomaly", state="raised"):
    return AlertRecord(id="", key=key, type=type, state=state, time=NOON + hours * HOUR, text="")


@pytest.fixture
def read(tmp_path):
    def of(text, settings=BY_HOST):
        (path := tmp_path / "incidents.csv").write_text(text)
        return read_incidents(path, settings)

    return of


def test_an_alert_is_true_only_within_an_incident_of_its_key():
    incidents = [Incident(key, NOON, NOON + 4 * HOUR) for key in "abc"]
    true = [alert("a", 3), alert("a", 1), alert("b", 4)]
    false = [alert("c", -0.1), alert("d", 1)]
    unscored = [
        alert("c", 1, state="resolved"),
        alert("c", 9, "silent"),
        alert("", 9, "input_lost"),
    ]
    found = score(true + false + unscored, incidents)
    assert (found.caught, found.false, found.delay) == (2, 2, 2.5 * 3600)
    assert found.missed == incidents[2:]
    assert score(true + false, [Incident(None, NOON, NOON + HOUR)]).false == 3


@pytest.mark.parametrize(
    "text",
    [
        "host,start,end,note\n7,2026-05-28 12:00,2026-05-28T15:00+02:00,disk",
        "End;Start;Key\n28.05.2026 13:00;28.05.2026 12:00;7",
        "machine,start,end\n7.0,1779969600,1779973200000",
        '{"host": 7, "start": "2026-05-28T12:00:00Z", "end": 1779973200}',
    ],
)
def test_incidents_are_read_however_they_are_written(read, text):
    assert read(text) == [Incident("7", NOON, NOON + HOUR)]


def test_dates_alone_are_whole_days_and_no_key_is_any(read):
    (incident,) = read("host,start,end\n,2026-05-28,2026-05-28")
    assert score([alert("a", 11.9), alert("a", 12)], [incident]).false == 1


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("host,start,end\na,2026-05-28 12:00,soon", "line 2: expected a time .* 'end', got 'soon'"),
        ("host,start,end\na,2026-05-28 12:00,2026-05-27 12:00", "line 2: .* ends before"),
        ("host,start\na,2026-05-28 12:00", "no field 'end'"),
        ("site,rack,start,end\na,b,2026-05-28,2026-05-29", "Name the one"),
        ("host,start,end\na,46170.5,46170.6", "spreadsheet.* Write it as 2026"),
        ("host,start,end\na,01/02/2026,02/02/2026", "day_first"),
    ],
)
def test_a_doubtful_file_is_refused(read, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(text)


def test_events_without_times_cannot_be_scored(visits):
    assert "--time" in refusal("replay", visits, "--incidents", "incidents.csv")
