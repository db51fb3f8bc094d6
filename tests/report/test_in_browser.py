import re
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from browsing import click, settled, texts
from commands import invoke
from generated import CENTERS, FEATURES, everything, messages, segment_near, visits
from msgspec.structs import replace

from flink_isca.alerts import AlertRecord

MARKUP = "<img src=x onerror=alert(1)></script></template><a href='//x'>&amp;%{y}{{7*7}}"
RELEASED = Path(__file__).parents[1] / "released/0.1.0"
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
SHARES = "figure:has-text('Shares') .chart"

# The least ratio of any text to what is behind it, as WCAG defines that.
CONTRAST = """() => {
  const parts = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const linear = (part) => (part <= 10 ? part / 3294 : ((part / 255 + 0.055) / 1.055) ** 2.4);
  const light = (colour) => {
    const [red, green, blue] = parts(colour).map(linear);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const ground = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return parts(colour)[3] === 0 ? ground(node.parentElement) : colour;
  };
  const hasText = (node) => [...node.childNodes].some((own) => own.nodeValue?.trim());
  const nodes = [...document.body.querySelectorAll("*")];
  return Math.min(...nodes.filter((node) => node.checkVisibility() && hasText(node)).map((node) => {
    const style = getComputedStyle(node);
    const ink = node instanceof SVGElement ? style.fill : style.color;
    const ratio = light(ink) / light(ground(node));
    return Math.max(ratio, 1 / ratio);
  }));
}"""
# What reaches past the page's edge, and the texts of a chart that lie on one another.
MISFITS = """() => {
  const edge = document.documentElement.clientWidth + 1;
  const box = (node) => node.getBoundingClientRect();
  const parts = [...document.querySelectorAll("th, td, .card, .main-svg, .chart text")];
  const found = parts.filter((node) => box(node).right > edge || box(node).left < -1);
  for (const chart of document.querySelectorAll(".chart")) {
    const words = [...chart.querySelectorAll("text")];
    const overlap = (one, other) =>
      Math.min(one.right, other.right) - Math.max(one.left, other.left) > 2 &&
      Math.min(one.bottom, other.bottom) - Math.max(one.top, other.top) > 4;
    const covers = (one, at) => words.slice(0, at).some((other) => overlap(box(one), box(other)));
    found.push(...words.filter(covers));
  }
  return found.map((node) => node.textContent);
}"""


def clock(time):
    return f"{time:%Y-%m-%d %H:%M} UTC"


def on_paper(page):
    page.set_viewport_size({"width": 642, "height": 970})  # A4, less margins of 2 cm
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    return page


def records_about(story, center):
    segment = segment_near(story[-1], center)
    records = (each for each in story if isinstance(each, AlertRecord))
    falls = [each for each in records if (each.segment, each.type) == (segment.id, "share_halved")]
    return segment, falls


def test_a_key_leads_to_its_personas_and_alerts_in_one_zone(either, opened, story):
    buyers, (raised, resolved) = records_about(story, CENTERS[1])
    hunters, (standing,) = records_about(story, CENTERS[2])
    page = opened(either(story), "#key=eu")
    assert texts(page, "h2")[0] == "3 personas in eu alert"
    assert sorted(texts(page, ".persona .pill")) == ["alert", "healthy", "healthy"]
    card = texts(page, f".persona[data-persona='{hunters.id}']")[0]
    assert f"{hunters.share:.0%} of all events" in card
    assert f"{hunters.recent_share:.1%} of the latest events alone" in card
    assert page.locator(".chart:visible:not(:has(.trace))").count() == 0
    assert "time in UTC" in texts(page, f"{SHARES} .xtitle")
    assert "Still in force" in texts(page, f"[data-alert='{standing.id}']")[0]

    click(page, f"[data-alert='{raised.id}'] a")
    (row,) = texts(page, "#alerts tbody tr")
    for words in (buyers.name, clock(raised.time), clock(resolved.time), "back to usual"):
        assert words in row
    (span,) = page.locator(SHARES).evaluate("chart => chart.layout.shapes")
    assert [f"{span[end][:16]} UTC" for end in ("x0", "x1")] == [
        clock(raised.time),
        clock(resolved.time),
    ]

    page.go_back()
    (
        mark := settled(page).locator(f"{SHARES} .subplot.xy2 .point").first
    ).scroll_into_view_if_needed()
    mark.hover(force=True)
    page.wait_for_selector(".hovertext")
    mark.click(force=True)
    page.wait_for_url("**#key=eu&alert=*")

    page.go_back()
    click(settled(page), ".persona h3 a", hunters.name)
    assert texts(page, "#focus") == texts(page, ".persona h3") == [hunters.name]
    page.locator(SHARES).evaluate(
        "chart => Plotly.Fx.hover(chart, [{curveNumber: 0, pointNumber: chart.data[0].x.length-1}])"
    )
    (hint,) = page.locator(".hovertext").all_text_contents()
    assert hint == f"{hunters.name}{100 * hunters.recent_share:g}% at {clock(story[-1].time)}"


def test_all_keys_are_listed_and_links_back_and_the_keyboard_work(either, opened, story, message):
    now = story[-1].time
    run = [replace(message, key=f"k{n}", time=now, events=1000 + n) for n in range(510)]
    page = opened(either([*run, replace(message, key="shut", time=now - timedelta(46)), *story]))
    assert texts(page, "#keys tbody th")[:3] == ["eu", "shut", "k509"]
    assert texts(page, ".chips a") == ["all 512", "alert 1", "silent 1", "healthy 510"]
    assert texts(click(page, "[rel=next]"), "#keys tbody th")[-1] == "k0"
    assert texts(click(page, ".chips a", "silent"), "#keys tbody th") == ["shut"]

    click(page, "#keys a")
    assert texts(page, ".callout")[0].startswith("Silent for 46 days")
    assert set(texts(page, ".pill")) == {"silent"}
    page.reload()
    assert texts(settled(page), "h2")[0].endswith("in shut silent")
    page.go_back()
    assert texts(settled(page), "#keys tbody th") == ["shut"]

    click(page, ".chips a", "all").keyboard.type("/K50")
    assert texts(settled(page), "#keys tbody th")[:2] == ["k50", "k509"]
    page.keyboard.press("Enter")
    page.wait_for_url("**#key=k50")
    assert " in k50 " in texts(settled(page), "h2")[0]
    page.go_back()
    assert settled(page).input_value("#search") == "K50"


def test_keys_names_and_ids_stay_text(either, opened, message):
    run = everything(
        np.vstack([visits(9000), visits(3000, (5, 0, 2, 0))]),
        key=MARKUP,
        features=[MARKUP, "<b>b</b>", "var(--ink)"],
        ids=np.full(12_000, MARKUP.encode()),
        model={"anchors": [{"name": MARKUP, "center": CENTERS[1].tolist()}], "max_clusters": 20},
        insight={"rules": [{"name": "<u>rule</u>", "above": {"<b>b</b>": 0}}]},
    )
    odd = [
        "..",
        "a/b?c#d&key=e",
        "100% +",
        "javascript:alert(1)",
        "two\nlines",
        "__proto__",
        "日本",
    ]
    page = opened(either([*run, *(replace(message, key=key) for key in odd)]))
    for place in range(1, 1 + len(odd)):
        key = (link := page.locator("#keys tbody a").nth(place)).text_content()
        link.click()
        assert settled(page).text_content("h2 bdi") == key
        odd.remove(key)
        page.go_back()
        settled(page)
    click(page, "#keys a", "onerror")
    for selector in ("h2", ".persona h3", ".persona .foot", ".callout", ".legend"):
        assert any(MARKUP in text for text in texts(page, selector)), selector
    assert {"<b>b</b>", "var(--ink)"} < set(texts(page, ".angularaxistick"))
    assert page.locator("img, u, main a[href]:not([href^='#']), svg a").count() == 0


def test_what_the_first_release_wrote_opens(either, opened):
    page = click(opened(either(RELEASED / "summaries.jsonl")), "#keys a", "alerted")
    name = page.locator(".persona:has(.pill.alert) h3").text_content()
    assert texts(page, "#alerts a") == [f'"{name}" fell from 29.1% to 1.8% of events', name]
    page.go_back()
    assert (
        "does not give the job's limits"
        in texts(click(settled(page), "#keys a", "eu"), "#limits")[0]
    )


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_reads_on_a_phone_and_on_paper(report, opened, story, message, scheme):
    names = [f"A_rather_long_name_{number}" for number in range(10)]
    rows = np.tile(visits(900), 4)[:, :10] * 1234.5
    wide = messages(rows, key="wide", features=names, model={"max_clusters": 10})
    wide.append(replace(wide[-1], seq=99, time=story[-1].time))
    shut = replace(message, key="shut", time=message.time - timedelta(9))
    page = opened(report([*story, *wide, shut]), color_scheme=scheme, **PHONE)
    for fragment in ("show=alerts", "show=keys", "key=wide" if scheme == "dark" else "key=eu"):
        page.evaluate("fragment => location.hash = fragment", fragment)
        assert settled(page).evaluate(MISFITS) == []
        assert page.evaluate(CONTRAST) >= 4.5
    ground = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (int(re.findall(r"\d+", ground)[0]) < 128) == (scheme == "dark")

    (chart := page.locator(SHARES)).scroll_into_view_if_needed()
    state = "chart => [scrollY, chart.layout.xaxis.range]"
    (top, span), box = chart.evaluate(state), chart.bounding_box()
    touches = page.context.new_cdp_session(page)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 6, "touchEnd"]):
        points = [{"x": 200 + 5 * step, "y": box["y"] + 250 - 25 * step}] * (kind != "touchEnd")
        touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for_function("top => scrollY > top + 50", arg=top)
    assert chart.evaluate(state)[1] == span

    assert on_paper(page).evaluate(MISFITS) == []
    assert page.evaluate("getComputedStyle(document.body).color") == "rgb(29, 35, 48)"


def test_a_chart_fits_its_data_or_is_left_out(report, opened):
    wide, rows = [f"f{number}" for number in range(300)], visits(500)
    vectors = np.random.default_rng(0).normal(size=(99, 300))
    odd = {
        "one event": messages(rows[:1]),
        "hidden": messages(rows[:50], model={"min_cluster_size": 99}),
        "constant": messages(np.ones((500, 3)), model={"scale": "none"})[-1:],
        "one feature": messages(rows[:, :1], np.full(500, np.nan), features=["x"])[-1:],
        "two features": messages(rows[:, ::2], features=["x", "y"])[-1:],
        "cosine": messages(vectors, features=wide, model={"scale": "cosine"})[-1:],
    }
    page = opened(report([replace(each, key=key) for key, run in odd.items() for each in run]))
    charts, kinds = {}, "all => all.flatMap((chart) => chart.data.map((trace) => trace.type))"
    for key in odd:
        charts[key] = texts(click(page, "#keys a", key), "figcaption h3")
        assert "nan" not in page.inner_text("main").lower()
        if key == "two features":
            assert set(page.locator(".radars .chart").evaluate_all(kinds)) == {"bar"}
            assert {"x", "y"} < set(texts(page, ".annotation"))
        click(page, "nav a")
    assert charts["one event"] == charts["hidden"] == charts["constant"] == []
    assert charts["one feature"] == ["Dendrogram", "Radius histogram"]
    assert charts["two features"][:2] == charts["cosine"][:2] == ["Parallel coordinates", "Map"]


def test_a_replay_has_the_best_first_and_each_keys_verdict(report, opened, tmp_path):
    table = pl.DataFrame(visits(4000), FEATURES)
    table.with_columns(shop=np.resize([MARKUP, "b"], 4000)).write_csv(events := tmp_path / "a.csv")
    sweep = ["--set", "model.max_clusters=20", "--sweep", "model.max_clusters=2,21"]
    result = invoke("replay", events, "--key", "shop", *sweep, "--json")
    (file := tmp_path / "replay.json").write_text(result.stdout)
    page = opened(report(file), **PHONE)
    best, worst = texts(page, ".verdict")
    assert re.match(r"(Same|Better): .*21\. \w+.* error [-+]\d", best)
    assert re.match(r"Worse: .*2\. \w+.* personas 6 → 4", worst)
    assert sorted(texts(page, ".verdicts tbody th")) == [MARKUP, "b"]
    assert texts(page, ".verdicts .pill")[1::2] == ["worse", "worse"]
    assert page.evaluate(MISFITS) == on_paper(page).evaluate(MISFITS) == []
    sides = click(page, ".verdicts a", "onerror").locator(".variant").all()
    assert [side.locator(".persona").count() for side in sides] == [3, 3, 3, 2]
