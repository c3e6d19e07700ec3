import json
import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer
from rasters import CRS, NORTH, WEST
from typer.testing import CliRunner
from web.surveys import HOSTILE, RED, box, make_survey

from wiltwatch.api.report import write_report
from wiltwatch.cli.main import app
from wiltwatch.store.records import Areas, Event
from wiltwatch.store.survey import open_survey
from wiltwatch.web.report.hot_spots import hot_spots
from wiltwatch.web.report.map import Map
from wiltwatch.web.review.decisions import DrawSample, Judge, Name, decide


class Report(HTMLParser):
    """The English text of each section's table rows, and every tag's attributes."""

    def __init__(self, folder):
        super().__init__()
        self.rows, self.text, self.tags, self._chinese, self._cells = {}, "", [], False, None
        self.feed(write_report(folder).report.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, attributes := dict(attributes)))
        self._chinese = attributes.get("lang") == "zh"
        if tag == "section":
            self._section = self.rows[attributes["id"]] = []
        elif tag == "tr":
            self._section.append(cells := [])
            self._cells = cells
        elif tag in ("td", "th"):
            self._cells.append("")

    def handle_endtag(self, tag):
        self._chinese, self._cells = False, None if tag == "tr" else self._cells

    def handle_data(self, text):
        if not self._chinese:
            self.text += text
            if self._cells:
                self._cells[-1] += text.strip("\n")


def test_the_report_is_one_file_and_names_stay_text(folder):
    report = Report(folder)
    assert list(report.rows) == ["classes", "gallery", "method"]
    assert report.rows["classes"][1:] == [["red", "4", "0"], [HOSTILE, "1", "0"]]
    assert ["Model", HOSTILE] in report.rows["method"]
    assert "松林 & co" in report.text
    assert str(folder.parent) not in report.text
    addresses = [at[key] for _, at in report.tags for key in ("src", "href") if key in at]
    assert [address[:15] for address in addresses] == ["#ground", *["data:image/jpeg"] * 6]


def test_a_renamed_class_has_one_row(folder):
    with open_survey(folder) as survey:
        decide(survey, Name("枯死", "red"))
    assert Report(folder).rows["classes"][1:] == [["枯死", "4", "0"], [HOSTILE, "1", "0"]]


def test_areas_and_field_results(folder):
    squares = [box(50, 50, 50), box(200, 150, 50), box(500, 50, 50)]
    outlines = np.array([shapely.MultiPolygon([shapely.box(*square)]) for square in squares])
    with open_survey(folder) as survey:
        survey.set_areas(Areas(np.array(["007", HOSTILE, "远山"], object), outlines))
        survey.record([Event("field", 1, "found"), Event("field", 2, "not found")])
        survey.record([Event("field", 4, "felled"), Event("lab", 1, "positive")])
    report = Report(folder)
    assert report.rows["areas"][1:] == [
        [HOSTILE, "1", "2.00", "1.00", "50%"],
        ["007", "1", "1.00", "1.00", "100%"],
        ["远山", "not flown", "1.00", "0%"],
    ]
    assert report.rows["field"][1:] == [
        ["total", "2", "1", "67%", "0", "1", "1", "0"],
        ["007", "1", "1", "50%", "0", "0", "1", "0"],
    ]
    text = " ".join(report.text.split())
    assert "3trees to visit" in text and "Trees outside every area: 1." in text
    assert "has 5 rows, since it keeps these too: felled 1 · not found 1" in text


def test_changes_and_spread(tmp_path):
    made = {"old": HOSTILE, "new": "autumn", "shift_m": [2.5, -1], "aligned": True}
    folder = make_survey(tmp_path / "s", changes=made)
    states = {1: "unchanged", 2: "new", 3: "gone", 4: "progressed", 5: "not flown"}
    with open_survey(folder) as survey:
        survey.record([Event("change", tree, state) for tree, state in states.items()])
        survey.record([Event("field", 4, "still standing")])
    report = Report(folder)
    for row in (["new", "1"], ["gone", "1"], ["half lie within", "18 m"], ["SE", "1"]):
        assert row in report.rows["changes"]
    assert "still standing (1): T4" in report.text
    assert f"From {HOSTILE} to autumn." in report.text
    assert sum(tag == "image" for tag, _ in report.tags) == 1


def test_sample_figures_reach_the_report_and_the_command(folder):
    with open_survey(folder) as survey:
        decide(survey, DrawSample(10, 10))
        for tree in range(1, 6):
            decide(survey, Judge(tree, "rejected" if tree == 2 else "accepted"))
    text = Report(folder).text
    assert "80%precision" in text
    assert "corrected count" not in text
    printed = CliRunner().invoke(app, ["report", str(folder), "--json"]).stdout
    assert json.loads(printed)["accuracy"]["precision"]["value"] == 0.8


def test_a_hot_spot_is_placed_on_the_map_and_the_globe(tmp_path):
    rows = [(150 + x, 40 + y, "red", 0.9, RED) for x in (-8, 8) for y in (-8, 8)]
    report = Report(make_survey(tmp_path / "s", [*rows, (20, 180, "red", 0.9, RED)]))
    place = Transformer.from_crs(CRS, 4326, always_xy=True).transform(WEST + 150, NORTH - 40)
    assert report.rows["spots"][1:] == [["1", "4", *(f"{degrees:.5f}" for degrees in place)]]
    circle, image = (dict(report.tags)[name] for name in ("circle", "image"))
    for centre, start, size, share in (("cx", "x", "width", 0.75), ("cy", "y", "height", 0.2)):
        along = (float(circle[centre]) - float(image[start])) / float(image[size])
        assert along == pytest.approx(share, abs=0.002)


@given(st.lists(st.tuples(st.floats(0, 300), st.floats(0, 300)), max_size=60))
def test_hot_spots_hold_the_trees_that_they_claim(points):
    points = np.reshape(points, (-1, 2))
    spots = hot_spots(points, shapely.box(0, 0, 300, 300))
    inside = [np.hypot(*(points - spot.centre).T) <= spot.radius for spot in spots]
    assert [spot.trees for spot in spots] == sorted((one.sum() for one in inside), reverse=True)
    assert np.max(np.sum(inside, axis=0), initial=0) <= 1


def test_the_map_of_100_000_trees_can_be_mailed():
    points = np.random.default_rng(0).uniform(
        (WEST, NORTH - 200), (WEST + 200, NORTH), (100_000, 2)
    )
    dots = Map(shapely.box(*box(100, 100, 100)), points).dots(points)
    assert len(re.findall("h0", dots)) > 50_000
    assert len(dots) < 1_500_000


def test_writing_a_report_loads_no_heavy_library(folder):
    code = "import sys, wiltwatch; wiltwatch.write_report(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, folder], text=True).split()
    assert {"scipy", "matplotlib", "starlette", "torch"}.isdisjoint(loaded)
