"""The forest job, as a person does it on the start page."""

import csv

import numpy as np
import pytest
from rasters import CRS, placed, write
from web.app.person import ask, card, choose, ended

from wiltwatch import open_survey, serve_app, write_report
from wiltwatch.api.app import serve
from wiltwatch.imagery.synthetic.forest import draw_forest

HOSTILE = "松林 &amp; {count} 'a' --crs b"


@pytest.fixture(scope="module")
def expect(browser):
    from playwright.sync_api import expect

    return expect


def press(page, text):
    page.get_by_role("button", name=text, exact=True).click()


def test_from_the_practice_forest_to_a_comparison(app, home, visit, expect):
    page = visit(app)
    page.click("#welcome #practise")
    card(page, "practice", "running")
    page.close()
    assert ended(app)["state"] == "done"
    page = visit(app)
    press(page, "Open the survey")
    with open_survey(home / "Practice") as survey:
        count = survey.counts().to_visit
        assert survey.areas().names.tolist() == ["West", "East"]
    expect(page.locator("#summary")).to_contain_text(f"{count} trees to visit")

    page.fill("[name=crews]", "2")
    press(page, "Make the crew pack")
    expect(card(page, "pack").locator("tr")).to_have_count(3)
    assert (home / "Practice/crew pack/trees.xlsx").is_file()

    page.click("text=All surveys")
    press(page, "New survey")
    page.click("button[name=imagery]")
    page.click("#places >> text=practice files")
    page.dblclick("text=autumn.tif")
    press(page, "Start the survey")
    card(page, "survey").get_by_text("Open the survey").click()
    press(page, "Compare")
    page.select_option("[name=earlier]", label="Practice")
    page.click("form button.main")
    changes = card(page, "changes")
    with open_survey(home / "Practice - autumn") as survey:
        new = (survey.trees().change == "new").sum()
    expect(changes.locator("tr", has_text="new")).to_have_text(f"new{new}")


def test_a_refused_survey_shows_its_cure_and_names_stay_text(app, home, tmp_path, visit, expect):
    pixels = np.ascontiguousarray(draw_forest(384, 2)[0])
    mosaic = write(tmp_path / f"{HOSTILE}.tif", pixels, placed(0.1), crs=None)
    page = visit(app, locale="zh-CN")
    press(page, "新建调查")
    choose(page, "imagery", mosaic)
    press(page, "开始调查")
    refused = card(page, "survey", "refused")
    expect(refused.get_by_role("alert")).to_contain_text(f"{mosaic} 有坐标，但没有坐标系。")
    refused.locator(".cure").get_by_label("坐标系").fill(CRS)
    press(page, "重试")
    expect(page.locator(".survey h4")).to_have_text(HOSTILE)
    assert [path.name for path in home.glob("[!.]*")] == [HOSTILE]
    press(page, "退出")
    expect(page.locator("main")).to_contain_text("已退出")


def test_results_are_previewed_and_refused_rows_stand_beside_their_cure(
    app, survey, tmp_path, visit, expect
):
    sheet = tmp_path / "结果.csv"
    sheet.write_text("id,result\n3,felled\n99,felled\n1,<b>x</b>\n")
    page = visit(app)
    page.click(".survey")
    press(page, "Results back")
    choose(page, "file", sheet)
    press(page, "Preview")
    rows = card(page, "results", "refused").locator("tr")
    expect(rows.nth(1)).to_have_text("row 3the survey has no tree 99. Correct the id.")
    expect(rows.nth(2)).to_contain_text("'<b>x</b>' is not a result")
    sheet.write_text("id,result\n3,felled\n")
    press(page, "Try again")
    expect(card(page, "results")).to_contain_text("1 tree will change")
    expect(card(page, "results").locator("td").nth(1)).to_contain_text("<img src=x")
    assert ask(app, "surveys")[1]["surveys"][0]["felled"] == 0
    press(page, "Record these results")
    expect(page.locator("#summary")).to_contain_text("4 trees to visit")
    press(page, "Take them back")
    expect(page.locator("#summary")).to_contain_text("5 trees to visit")


def test_moved_imagery_is_found_again_and_the_review_leads_back(
    home, survey, tmp_path, visit, expect, monkeypatch
):
    moved = (home / "forest.tif").rename(tmp_path / "forest.tif")
    monkeypatch.setattr(serve, "_teaching_needs", lambda: "extra")
    with serve_app(home) as app:
        page = visit(app)
        page.click(".survey")
        press(page, "Teach it this forest")
        expect(page.locator("#task")).to_contain_text("add its “train” extra")
        assert ask(app, page.get_attribute("#report", "href"))[0] == 200
        press(page, "Review")
        expect(page.get_by_role("alert")).to_contain_text("has been moved")
        press(page, "Find the imagery")
        page.wait_for_selector("#places button")
        page.fill("#path", str(moved))
        page.press("#path", "Enter")
        page.click("#choose")
        card(page, "relink")
        press(page, "Review")
        expect(page.locator("#total")).to_have_text("5 trees to visit")
        page.click("#back")
        expect(page.locator("h2")).to_have_text(survey.name)
    expect(page.locator("#lost")).to_be_visible()


def test_edits_in_a_spreadsheet_are_taken_with_one_button(app, survey, visit, expect):
    write_report(survey)
    with (survey / "trees.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    rows[1][rows[0].index("review")] = "rejected"
    with (survey / "trees.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(rows)
    page = visit(app)
    page.click(".survey")
    press(page, "Review")
    expect(page.get_by_role("alert")).to_contain_text("press “Take the edits”")
    press(page, "Take the edits")
    press(page, "Record these results")
    expect(page.locator("#summary")).to_contain_text("4 trees to visit")
