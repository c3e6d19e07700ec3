"""A tree can be found and followed."""

import re

import numpy as np
import pytest
import shapely
from playwright.sync_api import expect
from pyproj import Transformer
from rasters import CRS, NORTH, WEST
from web.surveys import BLUE, CANDIDATES, GREEN, RED, box, events, make_survey, stored

from wiltwatch.api.changes import compare_surveys
from wiltwatch.api.review import serve_review
from wiltwatch.store.records import Areas, Event
from wiltwatch.store.survey import open_survey


def test_a_card_tells_all_that_is_known(tmp_path, review):
    folder = make_survey(tmp_path / "s", stages=["grey"] * 7)
    with open_survey(folder) as survey:
        said = {"file": "crew.csv", "date": "2026-03-02", "note": "by the track"}
        survey.record([Event("field", 4, "felled", details=said), Event("field", 2, "not found")])
        survey.record([Event("lab", 4, "positive", details={"date": "2026-03-09"})])
    with serve_review(folder) as address:
        person = review(address)
        assert person.text("#total") == "3 trees to visit"
        person.find("T99")
        assert person.text("#message") == "There is no tree T99."
        for typed, tree, state in (
            ("２", "T2", "not found"),
            ("#6", "T6", "low score"),
            (" t4", "T4", "felled"),
        ):
            person.find(typed)
            assert (person.tree, person.text("#tree-state")) == (tree, state)
        assert not person.has("#message")
        lon, lat = Transformer.from_crs(CRS, 4326, always_xy=True).transform(WEST + 70, NORTH - 130)
        expect(person.page.locator("#tree-place")).to_have_text(
            f"latitude {lat:.6f}, longitude {lon:.6f}"
        )
        assert "grey" in person.text("#tree-facts") and "6.0 m across" in person.text("#tree-facts")
        history = person.text("#history")
        assert re.fullmatch(
            "2026-03-09 Laboratory: positive 2026-03-02 Crew: felled.*by the track.?", history
        )
        person.click("[data-mode=crowns]")
        person.press("a", "a", "a")
        assert person.has("#finished")  # trees with a result need no verdict


def test_the_threshold_can_be_moved_by_keys_and_put_back(folder, address, review):
    person = review(address)
    person.page.focus("#threshold")
    person.press("ArrowLeft", "ArrowLeft")
    assert person.text("#threshold-text").startswith("0.38")
    person.page.fill("#threshold", "0.1")
    person.rest()
    person.click("[data-choice='newly listed']")
    assert (person.tree, person.text("#tree-state")) == ("T6", "newly listed")
    person.click("[data-choice=waiting]", "#first-threshold")
    assert sorted(stored(folder)) == [1, 2, 3, 4, 5]
    person.page.fill("#threshold", "1")
    person.rest()
    assert person.has("#finished")
    person.press("z")
    assert person.tree == "T1"


def test_both_seasons_are_shown_after_changes(tmp_path, review):
    for season in ("spring", "autumn"):
        (tmp_path / season).mkdir()
    before = [(*row[:4], BLUE) for row in CANDIDATES[1:]]
    before.append((100, 100, "red", 0.9, RED))  # which the new flight lacks
    old, new = make_survey(tmp_path / "spring/old", before), make_survey(tmp_path / "autumn/new")
    compare_surveys(old, new, tmp_path / "both", shift=(0, 0))
    middles = """all => all.map((c) =>
      [...c.getContext("2d").getImageData(c.width / 2, c.height / 2, 1, 1).data].slice(0, 3))"""
    with serve_review(tmp_path / "both") as address:
        person = review(address)
        person.click("[data-choice=new]", "#layer-earlier")
        assert person.page.locator("#seasons figcaption").all_inner_texts() == ["old", "new"]
        then, now = person.page.locator("#seasons canvas").evaluate_all(middles)
        assert (then, now) == (pytest.approx(GREEN, abs=30), pytest.approx(RED, abs=30))
        under = person.page.locator("#map .earlier canvas").evaluate_all(middles)[-1]
        assert (under, person.colour()) == (
            pytest.approx(GREEN, abs=30),
            pytest.approx(RED, abs=30),
        )
        person.press("d")
        written = len(events(tmp_path / "both"))
        person.drag((5, 35), (10, 40))  # left of the line, where the earlier flight shows
        assert len(events(tmp_path / "both")) == written
        person.click("[data-mode=misses]", "[data-choice=gone]")
        gone = int(person.tree[1:])
        person.press("a")
        assert stored(tmp_path / "both", "change, to_visit")[gone] == ("missed", "yes")


def test_layers_can_be_switched(tmp_path, review):
    folder = make_survey(tmp_path / "s", unjudged=box(175, 25, 25))
    with open_survey(folder) as survey:
        outlines = np.array([shapely.MultiPolygon([shapely.box(*box(60, 100, 40))])])
        survey.set_areas(Areas(np.array(["北山"], object), outlines))
        survey.record([Event("lab", 4, "positive")])
    notes = """window.written = new Set();
      const { fillText } = CanvasRenderingContext2D.prototype;
      CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
        written.add(text);
        fillText.call(this, text, ...rest);
      };"""
    with serve_review(folder) as address:
        person = review(address, script=notes)
        assert "red" in person.page.evaluate("[...written]")  # a box shows its class
        person.press("0")
        assert {"北山", "positive"} <= set(person.page.evaluate("[...written]"))
        canvases = person.page.locator("#map canvas")
        pixels = "all => all.map((canvas) => canvas.toDataURL()).join()"
        views = {canvases.evaluate_all(pixels)}
        for layer in ("areas", "coverage", "results", "boxes"):
            person.click(f"#layer-{layer}")
            views.add(canvases.evaluate_all(pixels))
        assert len(views) == 5


def test_stored_pictures_serve_without_the_imagery_wholly_in_chinese(tmp_path, review):
    rows = [(*row[:2], "discoloured", *row[3:]) for row in CANDIDATES[:5]]
    folder = make_survey(tmp_path / "松林", rows, classes=["discoloured"])
    (tmp_path / "forest.tif").unlink()
    with serve_review(folder) as address:
        person = review(address)
        person.click("#language", "#accept")
        assert "--imagery" in person.page.text_content("#trouble")
        for mode in ("grid", "misses", "sample", "plots", "crowns"):
            person.click(f"[data-mode={mode}]")
            words = set(re.findall("[A-Za-z]{3,}", person.text("body")))
            assert words <= {"English", "Enter", "Shift"}
        person.click("#language")
        assert person.text("#progress") == "1 of 5 crowns checked"
