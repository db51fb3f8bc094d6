import re

import numpy as np
import pytest
from click.testing import CliRunner
from generated import messages, visits
from msgspec.structs import replace
from support import Record, send

from flink_isca import ISCA
from flink_isca.analysis.report import history, page, shapes, words
from flink_isca.analysis.report.personas import PersonaView
from flink_isca.cli import main
from flink_isca.model.summary import Alert
from flink_isca.publish.messages import Tombstone


@pytest.fixture(scope="module")
def message():
    return messages(visits(300), model={"max_clusters": 6})[-1]


def keys_of(file):
    return re.findall("<option>(.*)</option>", file.read_text("utf-8"))


@pytest.mark.parametrize("width", [2, 5, 40])
def test_the_overview_says_how_much_of_the_events_variance_it_leaves_out(width):
    rows = np.random.default_rng(0).normal(size=(3000, width))
    rows[:, :2] *= 4
    _, left_out = shapes.overview(PersonaView(ISCA(scale="none").fit(rows).summary()))
    assert left_out == pytest.approx((width - 2) / (width + 30), abs=0.04)


def test_a_long_history_is_thinned_but_keeps_its_ends_and_alerts(message):
    run = [replace(message, seq=seq, events=seq) for seq in range(1, 3001)]
    alert = Alert(type="new_group", text="brief", seq=1002, time=None, events=1002)
    run[1001].alerts = run[1002].alerts = [alert]
    (found,) = history.read(each.to_json().encode() for each in run).values()
    assert history.MOST_POINTS / 2 <= len(found.sketches) <= history.MOST_POINTS
    assert (found.sketches[0].seq, found.sketches[-1].seq) == (1, 3000)
    assert list(found.alerts.values()) == [alert]


def test_of_many_keys_the_busiest_are_shown_and_any_can_be_chosen(report, message):
    run = [replace(message, key=f"k{n}", events=n * 7 % 250) for n in range(250)]
    busiest = [each.key for each in sorted(run, key=lambda each: -each.events)]
    file = report(run)
    assert keys_of(file) == busiest[:100]
    assert "100 of 250 keys" in file.read_text("utf-8")
    assert keys_of(report(run, "--key", busiest[-1])) == [busiest[-1]]


def test_keys_are_left_out_before_the_page_grows_too_large(report, message, monkeypatch):
    run = [replace(message, key=f"k{n}") for n in range(12)]
    monkeypatch.setattr(page, "LARGEST_PAGE", limit := report(run).stat().st_size - 100_000)
    assert 1 < len(keys_of(file := report(run))) < 12
    assert file.stat().st_size < 1.01 * limit


def test_a_forgotten_key_is_not_shown(report, message):
    assert keys_of(report([message, replace(message, key="gone"), Tombstone("gone")])) == ["shop"]


def test_a_topic_is_read_to_its_end(report, message, topic):
    send(address := topic(), [Record(replace(message, key=key).to_json().encode()) for key in "ab"])
    assert keys_of(report(address)) == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "complaint"), [("", "no summaries"), ("a,b\n1,2\n", "Expected a summary message")]
)
def test_input_that_is_no_summary_writes_no_page(tmp_path, content, complaint):
    arguments = ["report", "-", "--output", str(file := tmp_path / "page.html")]
    assert complaint in CliRunner().invoke(main, arguments, input=content).stderr
    assert not file.exists()


def test_figures_in_prose_are_short():
    values = [0, 0.05, 0.00123456, 45.0, 100, 1234.5, -7.126, 3e-9]
    expected = ["0", "0.05", "0.00123", "45", "100", "1,234", "-7.13", "3e-09"]
    assert list(map(words.short, values)) == expected
