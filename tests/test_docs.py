"""The docs' examples run, their links lead somewhere, and the settings page is the declarations'.

Run this file to write that page anew.
"""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import msgspec
import pytest

from flink_isca.declare import Section, declarations, meaning
from flink_isca.model.summary import Summary
from flink_isca.settings import Settings, load
from flink_isca.stream.rejected import Rejected

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SETTINGS_PAGE = ROOT / "docs" / "settings.md"
INTRODUCTION = """# Settings

Give them in a TOML file with `--config`, or one by one with `--set section.name=value`. A duration
is seconds, text such as `"90s"`, `"7h"` or `"30d"`, or `"off"`. `ISCA` takes the `[model]` ones as
keywords.
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=[page.name for page in found])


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


@pages_with("python")
def test_the_python_examples_run(page, tmp_path):
    program = [sys.executable, "-c", "\n".join(blocks(page, "python"))]
    done = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pages_with("toml")
def test_the_toml_examples_are_valid_settings(page):
    for block in blocks(page, "toml"):
        assert load(overrides=tomllib.loads(block)) != Settings()


def test_the_example_messages_are_real_ones():
    assert Summary.from_json(blocks(ROOT / "docs" / "messages.md", "json")[0]).seq == 42
    assert Rejected.from_json(blocks(ROOT / "docs" / "events.md", "json")[1]).cause == "feature"


@pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings}


if __name__ == "__main__":
    SETTINGS_PAGE.write_text(settings_page())
