import numpy as np
import polars as pl
from click.testing import CliRunner
from generated import CENTERS, FEATURES, messages, visits

from flink_isca.cli import main

MARKUP = "<img src=x onerror=alert(1)></script></template><a href='//x'>&amp;%{y}{{7*7}}"


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


def test_the_page_opens_with_personas_and_health_and_draws_every_chart(report, opened):
    eu = messages(np.vstack([visits(12_000), visits(5000, (5, 1, 2, 0))]), key="eu")
    page = opened(report(eu + messages(visits(900, (1, 1, 0, 0)), key="us")))
    assert texts(page, "h2")[:2] == ["3 personas in eu", "Health"]
    assert "dwell is about 300" in " ".join(texts(page, ".persona"))
    assert sorted(texts(page, ".persona .pill")) == ["halved", "healthy", "healthy"]
    assert texts(page, "figcaption h3") == [
        *("Parallel coordinates", "Overview", "Dendrogram", "Shares", "Feature deviations"),
        *("Cluster count", "Radius histogram"),
    ]
    assert page.locator(".chart:has(.trace)").count() == page.locator(".chart").count() == 3 + 7
    marks = page.locator("figure:has-text('Shares') .chart").evaluate("chart => chart.data.at(-1)")
    assert marks["hovertext"] == [alert.text for alert in eu[-1].alerts]

    page.select_option("#key", "us")
    page.wait_for_selector("#view[data-ready='1']")
    assert texts(page, "h2")[0] == "2 personas in us"


def test_keys_names_and_ids_stay_text(report, opened):
    features = [MARKUP, "<b>b</b>", "1e5"]
    run = messages(
        np.vstack([visits(9000), visits(3000, (5, 0, 2, 0))]),
        key=MARKUP,
        features=features,
        ids=np.full(12_000, MARKUP.encode()),
        model={"anchors": [{"name": MARKUP, "center": CENTERS[1].tolist()}]},
        insight={"rules": [{"name": "<i>rule</i>", "above": {"1e5": 0}}]},
    )
    page = opened(report(run, "--title", MARKUP))
    for selector in ("h1", "option", ".persona h3", ".persona .foot", ".alert", ".legendtext"):
        assert any(MARKUP in text for text in texts(page, selector)), selector
    assert "<b>b</b>" in texts(page, ".angularaxistick")
    assert page.locator("img, a, td i").count() == 0


def test_a_replay_has_its_findings_first_and_then_both_variants(report, opened, tmp_path):
    table = pl.DataFrame(visits(4000), FEATURES).with_columns(shop=pl.lit(MARKUP))
    table.write_csv(events := tmp_path / "visits.csv")
    arguments = [
        "replay",
        str(events),
        "--key",
        "shop",
        "--sweep",
        "model.max_clusters=2",
        "--json",
    ]
    (file := tmp_path / "replay.json").write_text(CliRunner().invoke(main, arguments).stdout)
    page = opened(report(file))
    assert texts(page, "h2") == [
        *("Verdict", "Personas", "Findings", "Measures"),
        f"Side by side in {MARKUP}",
    ]
    assert texts(page, ".verdict")[0].startswith("Worse.")
    assert "merged" in texts(page, ".finding .pill")
    live, candidate = page.locator(".variant").all()
    assert (live.locator(".persona").count(), candidate.locator(".persona").count()) == (3, 2)
    assert live.bounding_box()["y"] == candidate.bounding_box()["y"]


def test_odd_summaries_draw_too_and_fit_a_phone(report, opened):
    wide = [f"f{number}" for number in range(300)]
    odd = [
        *messages(visits(1), key="one event"),
        *messages(visits(50), key="hidden", model={"min_cluster_size": 99}),
        *messages(visits(500)[:, :1], np.full(500, np.nan), key="one feature", features=["x"]),
        *messages(np.ones((500, 3)), key="constant", model={"scale": "none"}),
        *messages(
            np.random.default_rng(0).normal(size=(99, 300)),
            key="cosine",
            features=wide,
            model={"scale": "cosine"},
        ),
    ]
    page = opened(report(odd))
    page.set_viewport_size({"width": 390, "height": 800})
    for place in reversed(range(5)):
        page.select_option("#key", index=place)
        page.wait_for_selector(f"#view[data-ready='{place}']")
        assert "nan" not in page.inner_text("main").lower()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
