"""The report and the crews' sheets can be read: on a phone, on paper, and in Chinese."""

import io
import re
from itertools import combinations

import numpy as np
import pytest
import shapely
from PIL import Image
from web.surveys import CANDIDATES, RED, UNSEEN, box, make_survey

from wiltwatch import export_survey, load_model, write_report
from wiltwatch.store.records import Areas, Event
from wiltwatch.store.survey import open_survey
from wiltwatch.web.review.decisions import Add, DrawSample, Judge, Threshold, decide

_EDGES = """all => all.map((one) => {
  const { left, top, right, bottom } = one.getBoundingClientRect();
  return [left, top, right, bottom];
})"""
CROWD = [(150 + 7 * (n % 6), 150 + 7 * (n // 6), "discoloured", 0.9, RED) for n in range(30)]
LONE = [(*row[:2], "discoloured", *row[3:]) for row in CANDIDATES[:4]]
FOREST = {"classes": ["discoloured"], "look_alikes": [], "model": None}


def edges(page, selector):
    return np.reshape(page.locator(selector).evaluate_all(_EDGES), (-1, 4))


def overprinted(page, selector):
    """Return how many pairs of labels overlap, leaving out the space above and below a line."""
    frames = "all => all.map((text) => text.getBBox()).map((b) => [b.x, b.y, b.width, b.height])"
    found = np.array(page.locator(selector).evaluate_all(frames))
    found[:, 2:] += found[:, :2]
    found[:, [1, 3]] += np.outer(found[:, 3] - found[:, 1], (0.2, -0.2))
    return sum(a.intersects(b) for a, b in combinations(shapely.box(*found.T), 2))


def with_areas(folder, across, down, name):
    width, height = 200 / across, 200 / down
    west, _, _, north = box(100, 100, 100)
    corners = [(west + x * width, north - y * height) for y in range(down) for x in range(across)]
    outlines = [
        shapely.MultiPolygon([shapely.box(x, y - height, x + width, y)]) for x, y in corners
    ]
    with open_survey(folder) as survey:
        names = np.array([name.format(number) for number in range(len(corners))], object)
        survey.set_areas(Areas(names, np.array(outlines)))
    return folder


@pytest.mark.parametrize(("across", "down", "worst"), [(4, 4, 15), (50, 40, None)])
def test_the_report_reads_on_a_phone_and_opens_with_one_page(tmp_path, visit, across, down, worst):
    folder = make_survey(tmp_path / "s", CROWD + LONE, **FOREST)
    with_areas(folder, across, down, "Upper Mühlberg compartment {:04}")
    page = visit(write_report(folder, flown="2026-09-14").report.as_uri(), size=(390, 800))
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert "Flown on 2026-09-14" in page.inner_text("header")
    for table in ("#worst", "#areas > table"):
        names, bars = edges(page, f"{table} tbody th"), edges(page, f"{table} .meter")
        assert (names[:, 3] - names[:, 1]).max() < 70 and bars[:, 2].max() <= 390
        counts = list(map(int, page.locator(f"{table} .meter").all_inner_texts()))
        assert counts == sorted(counts, reverse=True) and counts[0]
        assert worst is None or page.inner_text(f"{table} tbody th").endswith(f"{worst:04}")
    labels = edges(page, "#front .map > text")
    assert len(labels) >= 4 and (labels[:, 3] - labels[:, 1]).min() >= 10
    assert overprinted(page, "#front .map > text") == 0
    if page.context.browser.browser_type.name == "chromium":  # only it prints to a file
        page.add_style_tag(content="#front ~ * { display: none } #front { break-after: auto }")
        assert len(re.findall(rb"/Type /Page\b", page.pdf(prefer_css_page_size=True))) == 1


def test_the_chinese_report_is_wholly_chinese(tmp_path, visit):
    model = {"name": "松", "card": {"notes": load_model("discoloured").card.notes}}
    made = {"old": "春", "new": "秋", "shift_m": [2.5, -1], "aligned": True}
    extras = {"model": model, "changes": made, "stages": ["red", "grey"] * 17}
    folder = make_survey(
        tmp_path / "松林", CROWD + LONE, unjudged=box(175, 25, 25), **FOREST | extras
    )
    with open_survey(with_areas(folder, 5, 2, "{}林班")) as survey:
        survey.record([Event("field", 1, "felled"), Event("field", 2, "still standing")])
        survey.record([Event("change", 3, "unchanged"), Event("change", 4, "gone")])
        for tree in decide(survey, DrawSample(10, 10))[0].details["trees"]:
            decide(survey, Judge(tree, "accepted"))
    page = visit(write_report(folder).report.as_uri())
    page.click("label")
    words = set(re.findall("[A-Za-z]{3,}", page.inner_text("main")))
    assert words <= {"English", "WGS", "CGCS", "forest", "tif", "wiltwatch"}
    assert not page.locator("#method details").count()  # where untranslated notes would be folded


@pytest.mark.parametrize("language", ["en", "zh", "both"])
def test_each_tree_on_a_sheet_has_its_crown_marked_and_its_error(tmp_path, visit, language):
    faint = [(30, 12, "discoloured", 0.2, RED)]
    folder = make_survey(tmp_path / "2026", CROWD + faint, **FOREST)
    with open_survey(folder) as survey:
        with survey.transaction() as file:  # as in a survey, only listed trees have a picture
            file.execute("DELETE FROM pictures WHERE fid = 31")
        decide(survey, Threshold(0.1))
        decide(survey, Add(box(*UNSEEN), "discoloured"))
    export_survey(folder, tmp_path / "pack", language=language)
    page = visit((tmp_path / "pack/sheets.html").as_uri())
    text = page.inner_text("body")
    assert len(re.findall(r"± 5 (m|米)\*", text)) == 32
    assert bool(re.search("[一-鿿]", text)) == (language != "en")
    assert bool(re.search("[a-z]{3,}", text)) == (language != "zh")
    assert "2026" in page.inner_text(".stops thead")  # which is printed again on every page
    assert page.locator(".route text").count() > 10 and overprinted(page, ".route text") == 0
    for tree in ("T8", "T31", "T32") if language == "en" else ():
        crown = page.locator(f".stops tr:has(b:text-is('{tree}')) svg")
        corners = crown.locator("path").last.evaluate("(path) => path.getBBox().width")
        picture = Image.open(io.BytesIO(crown.screenshot())).convert("RGB").resize((100, 100))
        inside, outside = (picture.getpixel((50 + corners / 2 + gap, 50)) for gap in (-5, 3))
        assert inside[0] > 170 > outside[0]  # the red square ends where the corners do
