"""The review page, driven in Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect
from rasters import NORTH, WEST
from web.surveys import BLUE, HOSTILE, RED, UNSEEN, listed_in_csv, make_survey, stored

from wiltwatch.api.review import serve_review, start_labelling

PLOT_SCALE = 800 / (50 * 1.12)
"""Screen pixels a metre when a plot fills the 800-pixel map."""


def at_tree(page, tree):
    expect(page.locator("#tree-id")).to_have_text(f"#{tree}")
    expect(page.locator("#tree")).to_be_visible()


def after_steps(page, count):
    """Wait until the server has stored this many steps."""
    expect(page.locator("#recent li")).to_have_count(count)
    expect(page.locator("#saved")).to_have_attribute("data-state", "saved")


def colour_at(page):
    page.wait_for_selector("#map[aria-busy=false]")
    read = "map => [...map.getContext('2d').getImageData(400, 400, 1, 1).data]"
    return page.locator("#map").evaluate(read)[:3]


def drag(page, start, end):
    """Drag between two points, in metres east and south of the open plot's corner."""
    for point, then in ((start, page.mouse.down), (end, page.mouse.up)):
        x, y = (400 + (metres - 25) * PLOT_SCALE for metres in point)
        page.mouse.move(x, y + 48, steps=3)
        then()


def open_corner_plot(page):
    at_tree(page, 1)
    page.click("[data-mode=plots]")
    expect(page.locator("#plot")).to_be_visible()
    page.keyboard.press("0")
    page.wait_for_selector("#map[aria-busy=false]")
    page.mouse.click(400 - 55 * PLOT_SCALE / 4, 448 - 55 * PLOT_SCALE / 4)
    expect(page.locator("#search-text")).to_have_text("2 to accept or reject")


def test_keys_judge_the_queue_and_undo(folder, visit):
    with serve_review(folder) as address:
        page = visit(address)
        at_tree(page, 1)
        assert colour_at(page) == pytest.approx(RED, abs=12)
        page.keyboard.press("a")
        at_tree(page, 2)
        assert colour_at(page) == pytest.approx(BLUE, abs=12)
        for key in ("r", "ArrowRight", "2", "r", "z"):  # with no pause for the server
            page.keyboard.press(key)
        expect(page.locator("#history li.undone")).to_have_count(1)
        at_tree(page, 5)
        after_steps(page, 3)
        assert stored(folder, "review, class") == {
            1: ("accepted", "red"),
            3: ("", HOSTILE),
            4: ("accepted", HOSTILE),
            5: ("", "red"),
        }
        page.keyboard.press("a")
        at_tree(page, 3)  # the skipped tree comes again
        expect(page.locator("#tree-class")).to_have_text(HOSTILE)
        assert page.locator("img").count() == 0
        after_steps(page, 4)
    assert listed_in_csv(folder) == {1: "accepted", 3: "", 4: "accepted", 5: "accepted"}


def test_a_plot_is_drawn_in_fixed_and_searched(folder, address, visit):
    page = visit(address)
    open_corner_plot(page)
    drag(page, (23, 23), (25, 27))  # the first tree's south-east corner
    after_steps(page, 1)
    page.keyboard.press("Enter")  # too early: it goes to the tree that waits
    at_tree(page, 2)
    page.keyboard.press("r")
    drag(page, np.add(UNSEEN, 3), np.add(UNSEEN, -3))
    page.keyboard.press("2")  # meant for the tree just drawn, whose id is not yet known
    after_steps(page, 4)
    page.keyboard.press("Enter")
    after_steps(page, 5)
    expect(page.locator("#progress")).to_have_text("1 of 16 plots searched")
    trees = stored(folder, "east, north, crown_m, class")
    assert trees[1][:3] == pytest.approx((WEST + 21, NORTH - 22, 80**0.5), abs=0.15, rel=0)
    assert trees[8][:3] == pytest.approx((WEST + 12, NORTH - 38, 6), abs=0.15, rel=0)
    assert trees[8][3] == HOSTILE


def test_two_tabs_share_decisions_and_each_undoes_its_own(folder, address, visit):
    first, second = visit(address), visit(address)
    at_tree(first, 1)
    at_tree(second, 1)
    first.keyboard.press("r")
    expect(second.locator("#tree-state")).to_have_text("rejected")
    second.locator("#threshold").fill("0.1")
    expect(first.locator("#threshold-text")).to_have_text("0.10 · 5 trees listed")
    first.keyboard.press("z")
    at_tree(first, 1)
    after_steps(first, 1)
    assert stored(folder) == dict.fromkeys(range(1, 7), "")


def test_a_decision_that_is_not_stored_is_taken_back_and_said(folder, visit):
    with serve_review(folder) as address:
        page = visit(address)
        at_tree(page, 1)
    page.keyboard.press("a")
    expect(page.locator("#error")).to_contain_text("Not saved.")
    at_tree(page, 1)
    expect(page.locator("#tree-state")).to_have_text("waiting")


def test_stored_pictures_serve_without_the_imagery_in_chinese(folder, visit):
    (folder.parent / "forest.tif").unlink()
    with serve_review(folder) as address:
        page = visit(address, locale="zh-CN")
        at_tree(page, 1)
        expect(page.locator("#trouble")).to_contain_text("未找到原始影像")
        expect(page.locator("#cure")).to_contain_text("--imagery")
        page.click("[data-do=accept]")
        at_tree(page, 2)
        assert colour_at(page) == pytest.approx(BLUE, abs=25)
        page.click("#language")
        expect(page.locator("#progress")).to_have_text("1 of 5 crowns checked")


def test_a_sample_leads_to_a_corrected_count(tmp_path, visit):
    rows = [(20, 20, "red", 0.9, RED), (35, 30, "red", 0.8, BLUE)]
    with serve_review(make_survey(tmp_path / "s", rows)) as address:
        page = visit(address)
        at_tree(page, 1)
        page.click("[data-mode=sample]")
        page.click("#sample-draw")
        expect(page.locator("#progress")).to_contain_text("0 of 16 plots")
        expect(page.locator("#tree-facts")).not_to_contain_text("score")
        for key in ("a", "r", *["Enter"] * 16):
            page.keyboard.press(key)
        expect(page.locator("#figures dd")).to_have_text(
            ["50% (50%–50%)", "100% (100%–100%)", "1 (1–1)"]
        )


def test_a_mosaic_is_labelled_from_nothing(folder, tmp_path, visit):
    start_labelling(tmp_path / "forest.tif", tmp_path / "new", ["枯死", "grey"])
    with serve_review(tmp_path / "new") as address:
        page = visit(address)
        expect(page.locator("#progress")).to_have_text("0 of 16 plots searched")
        page.once("dialog", lambda dialog: dialog.accept("pale"))
        page.click("text=+ class")
        expect(page.locator("#classes [aria-pressed=true]")).to_contain_text("pale")
        drag(page, (10, 10), (15, 15))
        drag(page, (30, 30), (36, 36))
        page.keyboard.press("z")
        page.keyboard.press("Enter")
        expect(page.locator("#progress")).to_have_text("1 of 16 plots searched")
        after_steps(page, 3)
    assert stored(tmp_path / "new", "class, review") == {1: ("pale", "accepted")}


def test_the_report_switches_language_without_scripts(folder, visit):
    with serve_review(folder):
        pass
    page = visit((folder / "report.html").as_uri(), java_script_enabled=False)
    expect(page.get_by_text("Trees by class")).to_be_visible()
    page.click("label")
    expect(page.get_by_text("分类别统计")).to_be_visible()
    expect(page.get_by_text("Trees by class")).to_be_hidden()
