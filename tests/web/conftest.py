import os
import shutil

import pytest
from web.surveys import make_survey

from wiltwatch.api.review import serve_review

PATIENCE = 60_000  # milliseconds


@pytest.fixture
def folder(tmp_path):
    return make_survey(tmp_path / "松林 & co")


@pytest.fixture
def address(folder):
    with serve_review(folder) as address:
        yield address


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE)
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # only root cannot use the sandbox
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, chromium_sandbox=not as_root)


@pytest.fixture
def visit(browser):
    """Opens tabs, and fails the test if one throws or asks for anything from elsewhere."""
    contexts, faults = [], []

    def visit(address, **options):
        contexts.append(browser.new_context(viewport={"width": 1140, "height": 848}, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", faults.append)
        own = (address, "data:")
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        page.goto(address)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []
