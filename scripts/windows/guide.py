"""Follow the forest guide through the app, in Linux's Chromium, while Wine runs the app."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Locator, Page, expect, sync_playwright
from wine import Wine

from wiltwatch.web.app.home import DEFAULT_FOLDER

PATIENCE_SECONDS = 600


@contextmanager
def start_page(wine: Wine, entry: Path) -> Iterator[Page]:
    """Open a shortcut or program as a click does, and yield the page that it opens. Then quit."""
    address, browser = wine.c / "address.txt", wine.c / "browser.cmd"
    address.unlink(missing_ok=True)
    browser.write_text(f"@echo %1 >{wine.name(address)}", "ascii")
    environment = wine.environment | {"BROWSER": wine.name(browser)}
    wine.run("start", entry, env=environment)
    _wait_until(lambda: address.exists() and address.read_text("ascii").strip())
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0
        )
        page = chromium.new_page(viewport={"width": 1000, "height": 800})
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.goto(address.read_text("ascii").strip())
        yield page
        page.click("#quit")
        expect(page.locator("main")).to_contain_text("has stopped")
    _wait_until(lambda: not any(wine.home.glob(f"{DEFAULT_FOLDER}/.app/app.lock")))
    time.sleep(5)  # for Python to exit


def follow_guide(page: Page, wine: Wine) -> None:
    """Do steps 1 to 4, with the second flight and its survey on another drive."""
    page.click("#practise")
    _done(page, wine, "practice", "25 trees found").get_by_text("Open the survey").click()
    page.click("#review")
    for _ in range(12):
        page.wait_for_selector("body[data-ready=true]", state="attached")
        with page.expect_response(lambda answer: "/decide" in answer.url) as answer:
            page.keyboard.press("a")
        assert answer.value.ok
        page.wait_for_timeout(500)
    page.screenshot(path=wine.prefix.with_name("review.png"))
    page.click("#back")
    expect(page.locator("#summary")).to_contain_text("13 not yet reviewed")
    with page.expect_popup() as report:
        page.click("#report")
    expect(report.value.locator("body")).to_contain_text("Practice")
    report.value.close()

    page.fill("[name=crews]", "2")
    page.fill("[name=felling_radius]", "10")
    page.click("form button.main")
    _done(page, wine, "pack", "trees.xlsx")
    card = shutil.copytree(wine.home / DEFAULT_FOLDER / "practice files", wine.d / "存储卡 1")
    page.click("[data-tab=results]")
    _choose(page, "file", wine.name((card / "crew.csv").rename(card / "结果.csv")))
    page.click("form button.main")
    _done(page, wine, "results", "will change").get_by_text("Record these results").click()
    expect(page.locator("main")).to_contain_text("Recorded.")

    page.click("h1 a")
    page.click("#new")
    _choose(page, "imagery", wine.name((card / "autumn.tif").rename(card / "秋季.tif")))
    page.click("summary")
    _choose(page, "save_in", wine.name(card))
    page.click("form button.main")
    _done(page, wine, "survey", "trees found").get_by_text("Open the survey").click()
    page.click("[data-tab=changes]")
    page.select_option("[name=earlier]", label="Practice")
    page.click("form button.main")
    changes = _done(page, wine, "changes", "Carry on in the new survey")
    expect(changes.locator("tr", has_text="new")).to_contain_text("9")
    expect(changes.locator("tr", has_text="still standing")).to_contain_text("3")


def open_teaching(page: Page) -> Locator:
    """Return the card that offers teaching for the practice survey."""
    page.click("h1 a")
    page.locator("a.survey", has=page.get_by_text("Practice", exact=True)).click()
    page.click("[data-tab=teach]")
    return page.locator("#task")


def _wait_until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        assert time.monotonic() < deadline, "The app did not start, or did not stop"
        time.sleep(0.5)


def _choose(page: Page, field: str, path: str) -> None:
    page.click(f"button[name={field}]")
    expect(page.locator("#places")).to_contain_text("D:")
    page.fill("#path", f'"{path}"')
    with page.expect_response(lambda answer: "/folder" in answer.url):
        page.press("#path", "Enter")
    page.wait_for_timeout(500)
    page.click("dialog button.main")


def _done(page: Page, wine: Wine, kind: str, words: str) -> Locator:
    """Wait for a job to end, check what it says, and leave a picture in the work folder."""
    card = page.locator(f".job[data-kind={kind}]:is([data-state=done], [data-state=refused])").first
    said = card.inner_text()
    page.screenshot(path=wine.prefix.with_name(f"{kind}.png"))
    assert words in said, said
    print(" ".join(said.split())[:100], flush=True)
    return card
