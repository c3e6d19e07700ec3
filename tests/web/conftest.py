import os
import shutil

import pytest
from web.reviewer import Reviewer
from web.surveys import make_survey

from wiltwatch.api.review import serve_review

PATIENCE = int(os.environ.get("WILTWATCH_PATIENCE", 60_000))  # milliseconds


@pytest.fixture
def folder(tmp_path):
    return make_survey(tmp_path / "松林 & co")


@pytest.fixture
def address(folder):
    with serve_review(folder) as address:
        yield address


@pytest.fixture(scope="package")
def browser():
    """Chromium, or Firefox if WILTWATCH_BROWSER is `firefox`."""
    firefox = os.environ.get("WILTWATCH_BROWSER") == "firefox"
    names = ("firefox", "firefox-esr") if firefox else ("chromium", "chromium-browser")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip(f"needs {names[0]} on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE)
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # only root cannot use the sandbox
    with sync_playwright() as playwright:
        if firefox:  # an ordinary Firefox, driven through WebDriver BiDi
            yield playwright.firefox.launch(executable_path=path, channel="moz-firefox")
        else:
            yield playwright.chromium.launch(executable_path=path, chromium_sandbox=not as_root)


@pytest.fixture
def visit(browser):
    """Opens tabs, and fails the test if one throws or asks for anything from elsewhere."""
    contexts, faults = [], []

    def visit(address, size=(1000, 700), script="", **options):
        viewport = dict(zip(("width", "height"), size, strict=True))
        contexts.append(browser.new_context(viewport=viewport, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: faults.append(error))
        own = (address.partition("#")[0], "data:")
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        if script:
            page.add_init_script(script)
        page.goto(address)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def review(visit):
    """Opens a review page, and returns the person at it."""
    return lambda address, **options: Reviewer(visit(address, **options))
