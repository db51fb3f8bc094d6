import shutil

import pytest
from click.testing import CliRunner

from flink_isca.cli import main


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def report(tmp_path):
    """Runs the command on a place, or on a list of messages, and returns the page's path."""

    def build(source, *options):
        if isinstance(source, list):
            (part := tmp_path / "out/summaries/part.jsonl").parent.mkdir(
                parents=True, exist_ok=True
            )
            part.write_text("".join(f"{message.to_json()}\n" for message in source), "utf-8")
            source = tmp_path / "out"
        arguments = ["report", str(source), "--output", str(page := tmp_path / "page.html")]
        result = CliRunner().invoke(main, [*arguments, *options], catch_exceptions=False)
        assert (result.exit_code, result.stdout) == (0, ""), result.stderr
        return page

    return build


@pytest.fixture
def opened(browser):
    """Opens a page with no network, and in the end fails on any error, dialog or request."""
    context, troubles = browser.new_context(offline=True), []

    def open_page(file):
        page = context.new_page()
        page.on("pageerror", troubles.append)
        page.on("dialog", lambda dialog: troubles.append(dialog) or dialog.dismiss())
        page.on("console", lambda note: note.type == "error" and troubles.append(note.text))
        page.on("request", lambda ask: ask.url != file.as_uri() and troubles.append(ask.url))
        page.goto(file.as_uri())
        page.wait_for_selector("#view[data-ready]")
        return page

    yield open_page
    context.close()
    assert troubles == []
