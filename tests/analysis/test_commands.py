import sys

import polars as pl
import pytest
from commands import invoke, refusal
from generated import FEATURES, messages, visits
from msgspec.structs import replace
from rich.console import Console

from flink_isca.cli.tables import Busiest, overview
from flink_isca.model.summary import Summary


def run(*arguments, stdin=None):
    return invoke(*arguments, stdin=stdin).stdout


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pl.DataFrame(visits(2000), FEATURES)
    table.with_columns(region=pl.Series(["eu", "=us"] * 1000)).write_csv("visits.csv")
    run("summarize", "visits.csv", "--key", "region", "--output", "out")


def test_analyze_shows_error_against_k_and_its_choice(shop):
    lines = run("analyze", "out", "--key", "eu").splitlines()
    assert [line.split()[0] for line in lines if "chosen" in line] == ["3"]


def test_analyze_passes_its_segments_on_to_export(shop):
    cut = run("analyze", "out", "--key", "eu", "--method", "ward", "-k", 7, "--json")
    assert len(Summary.from_json(cut).segments) == 7
    assert len(pl.read_csv(run("export", "-", stdin=cut).encode())) == 7


def test_a_key_with_few_clusters_does_not_stop_the_others():
    lines = [messages(visits(count), key=str(count))[-1].to_json() for count in (1, 500)]
    cut = run("analyze", "-", "-k", 4, "--json", stdin="\n".join(lines)).splitlines()
    assert [len(Summary.from_json(line).segments) for line in cut] == [1, 4]


def test_a_file_of_messages_serves_for_a_folder_and_one_of_events_does_not(shop, tmp_path):
    (tmp_path / "last.jsonl").write_text(run("consume", "out", "--json", "--latest"))
    assert run("consume", "last.jsonl") == run("consume", "out")
    assert run("compare", "out", "last.jsonl").startswith("same")
    assert "got 'dwell,pages" in refusal("consume", "visits.csv")
    assert "a topic or a folder" in refusal("consume", "last.jsonl", "--rejected")


def test_an_export_comes_back_as_settings(shop, tmp_path):
    run("export", "out", "--key", "eu", "--output", "personas.xlsx")
    assert "exists" in refusal("export", "out", "--output", "personas.xlsx")
    (tmp_path / "isca.toml").write_text(
        "[model]\nmax_clusters = 9" + run("anchors", "personas.xlsx")
    )
    summary = Summary.from_json(run("summarize", "visits.csv", "--config", "isca.toml", "--json"))
    names = pl.read_csv(run("export", "out", "--key", "eu").encode())["name"]
    assert sorted(segment.anchor for segment in summary.segments) == sorted(names)


def test_a_training_set_has_the_key_as_its_class(shop):
    table = pl.read_csv(run("export", "out", "--training-set").encode())
    assert table.columns == [*FEATURES, "key", "weight"]
    assert table.group_by("key").sum()["weight"].to_list() == [1000, 1000]


def test_assign_gives_a_row_for_every_record(shop, tmp_path):
    rows = "300,10,140,eu\nmuch,10,140,eu\n40,4,10,=us\n40,4,10,jp\n"
    (tmp_path / "new.csv").write_text(f"dwell,pages,basket,region\n{rows}")
    found = pl.read_csv(run("assign", "out", "new.csv", "--key", "region").encode())
    assert found["row"].to_list() == [1, 2, 3, 4]
    assert (found["distance"] < 0.1).to_list() == [True, None, True, None]
    assert "--key" in refusal("assign", "out", "new.csv")
    timed = run("assign", "out", "new.csv", "--key", "region", "--set", "input.time=at")
    assert pl.read_csv(timed.encode()).equals(found)


def test_a_wrong_key_gets_the_likely_ones(shop):
    assert "['eu'" in refusal("export", "out", "--key", "EU eu")


def test_a_missing_extra_names_its_install_command(shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.spatial.distance", None)
    assert "pip install 'flink-isca[analysis]'" in refusal("analyze", "out", "--method", "ward")


@pytest.mark.parametrize("height", [None, 24, 50])
def test_the_terminal_table_leads_with_personas_and_fits(height):
    summaries = {key: messages(visits(500), key=key)[-1] for key in ("[red]a", "b", "c")}
    console = Console(width=100)
    with console.capture() as shown:
        console.print(overview(summaries, 100, height))
    lines = shown.get().splitlines()
    assert lines[0].startswith("[red]a")
    assert "persona" in lines[1]
    assert "low dwell (" in lines[3]
    assert len(lines) <= (height or 99)


def test_beyond_the_busiest_each_key_gets_a_line():
    last = messages(visits(100))[-1]
    summaries = {f"k{n}": replace(last, key=f"k{n}", events=n) for n in range(30)}
    console = Console(width=100)
    with console.capture() as shown:
        console.print(overview(summaries, 100, None))
    assert shown.get().count("persona") == 20
    assert [line[:2] for line in shown.get().splitlines()[-10:]] == list(summaries)[:10]


def test_keys_beyond_a_thousand_are_only_counted():
    last = messages(visits(5))[-1]
    shown = Busiest(replace(last, key=f"k{n}", events=n) for n in range(1234)).overview(100, None)
    assert str(shown.renderables[-1]) == "Not shown: 234 quieter keys."


def test_analyze_says_the_same_of_each_of_many_keys_as_of_one(tmp_path):
    last = messages(visits(500))[-1]
    lines = [replace(last, key=f"k{n:02}").to_json() for n in range(21)]
    (path := tmp_path / "many.jsonl").write_text("\n".join(lines))
    one = invoke("analyze", path, "--key", "k00").stdout.replace("─", "").split()
    assert "chosen" in one
    assert invoke("analyze", path).stdout.split() == [
        word.replace("k00", f"k{n:02}") for n in range(21) for word in one
    ]
