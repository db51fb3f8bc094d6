"""The docs' examples run, their links lead somewhere, and the settings page is the declarations'.

Run this file to write that page anew.
"""

import gzip
import json
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import pytest
from commands import invoke
from generated import visits

from flink_isca.cli import main
from flink_isca.declare import Section, declarations, meaning
from flink_isca.decode.rejected import Rejected
from flink_isca.model.summary import Summary
from flink_isca.settings import Settings, load

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDE, REFERENCE = ROOT / "docs" / "guide", ROOT / "docs" / "reference"
SETTINGS_PAGE = REFERENCE / "settings.md"
NEEDS_JAVA = re.compile(r"flink-isca (run|broker|demo|prepare|serve)\b|kafka://")
INTRODUCTION = """# Settings

Give settings in a TOML file with `--config`, or one by one with `--set section.name=value`. In
Python, `ISCA` takes the `[model]` settings as keywords.

A duration is a number of seconds, text such as `"90s"`, `"7h"` or `"30d"`, or `"off"`.
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def links(page):
    """The file and the heading that each link within the project leads to."""
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def for_each(pages):
    names = [str(page.relative_to(ROOT)) for page in pages]
    return pytest.mark.parametrize("page", pages, ids=names)


def pages_with(*languages):
    return for_each([page for page in PAGES if any(blocks(page, each) for each in languages)])


def write_settings_files(page, folder):
    """A TOML block whose first line is a file's name stands for that file."""
    for block in blocks(page, "toml"):
        if named := re.match(r"# (\w+\.toml)\n", block):
            (folder / named[1]).write_text(block)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """A folder with generated stand-ins for the files that the docs speak of."""
    folder, values, random = tmp_path_factory.mktemp("docs"), visits(480), np.random.default_rng(0)
    at = pl.Series(np.datetime64("2024-01-01", "ms") + np.arange(480) * 3_600_000)
    shop = pl.DataFrame(values, ["dwell_s", "pages", "cart_rate"])
    shop = shop.with_columns(region=pl.lit("eu"), at=at, bought=values[:, 0] > 200)
    kinds = ["Administrative", "Informational", "ProductRelated"]
    shopper = [*kinds, *(f"{kind}_Duration" for kind in kinds)]
    shopper += ["BounceRates", "ExitRates", "PageValues", "SpecialDay"]
    air = ["CO(GT)", "C6H6(GT)", "NOx(GT)", "NO2(GT)", "T", "RH"]
    tables = {
        "visits": shop,
        "sales": pl.DataFrame(values[:, :2], ["sales_value", "retail_disc"]).with_columns(
            household_id=np.arange(480) % 40,
            transaction_timestamp=at,
            department=pl.lit("DELI"),
            product_category=pl.lit("CHEESE"),
            quantity=np.arange(480) % 3 + 1,
            coupon_disc=np.arange(480) % 2,
        ),
        "online_shoppers_intention": pl.DataFrame(np.tile(values, 4)[:, :10], shopper).with_columns(
            Revenue=shop["bought"]
        ),
        "AirQualityUCI": pl.DataFrame(np.tile(values, 2), air).with_columns(
            Date=at.dt.strftime("%d/%m/%Y"), Time=at.dt.strftime("%H.%M.%S")
        ),
        "days": pl.DataFrame(
            values[:, 0].reshape(20, 24), [f"h{hour}" for hour in range(24)]
        ).with_row_index("meter"),
        "readings": pl.DataFrame({"meter": "north", "at": at, "kwh": values[:, 0]}),
        "payments": pl.DataFrame(random.integers(30, size=(60, 2)), ["payer", "payee"]),
    }
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv")
    (folder / "visits.jsonl.gz").write_bytes(gzip.compress(shop.write_ndjson().encode()))
    invoke("summarize", folder / "visits.csv", "--key", "region", "--output", folder / "summary")
    write_settings_files(GUIDE / "shadow.md", folder)
    return folder


def run_line(line):
    """As a shell would, but in this process, which has its imports done. Java's are only parsed."""
    piped = None
    for command in line.split(" | "):
        _, *words = shlex.split(command, comments=True)
        mode, file = words[-2:] if words[-2:-1] in (["<"], [">"], [">>"]) else (None, None)
        words = words[:-2] if mode else words
        if NEEDS_JAVA.search(line):
            main.commands[words[0]].make_context(words[0], words[1:])
            continue
        piped = invoke(*words, stdin=Path(file).read_bytes() if mode == "<" else piped).stdout
        if mode in (">", ">>"):
            with Path(file).open("a" if mode == ">>" else "w") as output:
                output.write(piped)


def settings_page():
    lines = [INTRODUCTION]
    for path, field in declarations(Settings):
        section, _, name = path.partition(".")
        if name:
            lines.append(f"| `{name}` | {shown_default(field)} | {meaning(field)} |")
        elif meaning(field):
            lines.append(f"\n## [{section}]\n\n{meaning(field)}")
        else:
            title = f"[{section}]" if isinstance(field.default, Section) else f"[[{section}]]"
            lines.append(f"\n## {title}\n\n| Name | Default | Meaning |\n|---|---|---|")
    return "\n".join(lines).replace("\n\n\n", "\n\n") + "\n"


def shown_default(field):
    if field.required:
        return "required"
    if field.default in (None, (), msgspec.NODEFAULT):
        return ""
    return f"`{json.dumps(msgspec.to_builtins(field.default, enc_hook=str))}`"


def test_the_settings_page_is_the_declarations_and_explains_each():
    assert SETTINGS_PAGE.read_text() == settings_page()
    assert "|  |\n" not in settings_page()


@pages_with("python", "sh")
def test_the_examples_run(page, samples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(samples, tmp_path / "work"))
    write_settings_files(page, Path())
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        if line.startswith("flink-isca "):
            run_line(line)
    exec("\n".join(blocks(page, "python")), {"__name__": "__main__"})


@pages_with("toml")
def test_the_toml_examples_are_valid_settings(page):
    for block in blocks(page, "toml"):
        assert load(overrides=tomllib.loads(block)) != Settings()


def test_the_example_messages_are_real_ones():
    assert Summary.from_json(blocks(REFERENCE / "messages.md", "json")[0]).seq == 42
    assert Rejected.from_json(blocks(REFERENCE / "events.md", "json")[1]).cause == "feature"


@for_each(PAGES)
def test_each_link_leads_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings}


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    assert {page.resolve() for page in others} <= {target for target, _ in links(readme)}


if __name__ == "__main__":
    SETTINGS_PAGE.write_text(settings_page())
