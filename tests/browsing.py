"""A real browser, far from UTC, that fails on any error, dialog or request to elsewhere."""

import contextlib
import shutil

import pytest

ZONE = "Pacific/Kiritimati"  # 14 hours ahead


@contextlib.contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--disable-gpu"])


@contextlib.contextmanager
def visit(browser, address, fragment="", **options):
    context, troubles = browser.new_context(timezone_id=ZONE, **options), []
    page = context.new_page()
    page.set_default_timeout(60_000)
    page.on("pageerror", troubles.append)
    page.on("dialog", lambda dialog: troubles.append(dialog) or dialog.dismiss())
    page.on("console", lambda note: note.type == "error" and troubles.append(note.text))
    page.on("request", lambda ask: ask.url.startswith(address) or troubles.append(ask.url))
    page.goto(address + fragment)
    with contextlib.closing(context):
        yield settled(page)
    assert troubles == []


def settled(page):
    """Once the view that the address names has been drawn."""
    page.wait_for_function("() => document.querySelector('#view').dataset.ready === location.hash")
    return page


def click(page, selector, text=None):
    page.locator(f"{selector} >> visible=true").filter(has_text=text).first.click()
    return settled(page)


def texts(page, selector):
    found = page.locator(f"{selector} >> visible=true").all_text_contents()
    return [" ".join(text.split()) for text in found]
