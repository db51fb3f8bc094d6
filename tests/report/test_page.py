import re
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from generated import messages, visits
from msgspec.structs import replace
from support import Record, send

from flink_isca import ISCA
from flink_isca.alerts import AlertRecord
from flink_isca.analysis.report import page, shapes, words
from flink_isca.analysis.report.personas import PersonaView
from flink_isca.cli import main


def keys_of(file):
    """Each listed key, and whether it has a view."""
    rows = re.findall('<th scope="row">(<a [^>]*>)?<bdi>(.*?)</bdi>', file.read_text("utf-8"))
    return {key: bool(link) for link, key in rows}


@pytest.mark.parametrize("width", [2, 5, 40])
def test_the_map_says_how_much_of_the_events_variance_it_leaves_out(width):
    rows = np.random.default_rng(0).normal(size=(3000, width))
    rows[:, :2] *= 4
    _, left_out = shapes.overview(PersonaView(ISCA(scale="none").fit(rows).summary()))
    assert left_out == pytest.approx((width - 2) / (width + 30), abs=0.04)


def test_every_key_is_listed_and_the_worst_and_busiest_have_views(report, message, monkeypatch):
    run = [replace(message, key=f"k{n}", events=1000 - n) for n in range(40)]
    run[-1].time -= timedelta(46)
    monkeypatch.setattr(page, "ROOM", 30_000)
    found = keys_of(report(run))
    assert list(found) == ["k39", *(each.key for each in run[:-1])]
    assert [found[key] for key in ("k39", "k0", "k38")] == [True, True, False]
    chosen = keys_of(report(run, "--key", "k38", "--key", "k7"))
    assert [key for key, has_view in chosen.items() if has_view] == ["k7", "k38"]


def test_a_red_persona_makes_its_key_red_for_the_same_reason(report):
    rules = [{"name": "buyers", "above": {"basket": 100}}]
    text = report(messages(visits(600), insight={"rules": rules})).read_text("utf-8")
    assert re.search(
        '<h2>3 personas in <bdi>shop</bdi> <span class="pill act">', text.replace("\n", "")
    )
    assert text.count('"callout act">It meets only 0% of the business rule') == 2
    assert "to act on" not in text


def test_the_limits_are_the_jobs_own_and_not_the_commands(report):
    limits = {"window": "2m", "max_drift": 0.75, "min_freshness": 0.4}
    run = messages(visits(9000), model={"max_clusters": 10}, insight=limits)
    text = " ".join(report(run, "--set", "insight.max_drift=9").read_text("utf-8").split())
    for words_ in ("shifted in 2m", "“act” above 0.75.", "“watch” under 0.4."):
        assert words_ in text


def test_an_alert_about_the_whole_input_shows_on_a_page_of_one_key(report, message):
    alert = AlertRecord(id="a", type="silent", time=message.time, text="The input has stopped")
    assert "<span>The input has stopped</span>" in report([message, alert]).read_text("utf-8")


def test_a_share_says_what_it_counts():
    rows, hours = visits(3000), np.linspace(0, 20 * 3600, 3000)
    rows = rows[rows[:, 0].argsort()]
    timeless, timed = messages(rows, np.full(3000, np.nan))[-1], messages(rows, hours)[-1]
    assert PersonaView(timeless).counted_as == "of all events"
    assert PersonaView(timed).counted_as == "of events, recent ones counting more"
    assert PersonaView(replace(timeless, weighted_by="paid")).counted_as == "of the total paid"


def test_a_topic_is_read_to_its_end(report, message, topic):
    send(address := topic(), [Record(replace(message, key=key).to_json().encode()) for key in "ab"])
    assert list(keys_of(report(address))) == ["a", "b"]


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


def test_a_card_has_a_figure_for_all_that_its_name_says():
    kinds = np.arange(600) % 2
    rows = np.random.default_rng(0).normal(size=(600, 4)) + np.outer(kinds, [20, 20, 20, 0.5])
    table = pl.DataFrame(rows, ["a", "b", "c", "d e"]).with_columns(plan=pl.lit("team"))
    summary = ISCA().fit(table).summary()
    for segment in summary.segments:
        segment.name = f"very high d e, low a, plan is team #{segment.id}"
    for card in PersonaView(summary).personas:
        subjects = sorted(fact.subject.removesuffix(" is about") for fact in card.facts)
        assert subjects == ["a", "b", "c", "d e", "plan is team in"]
