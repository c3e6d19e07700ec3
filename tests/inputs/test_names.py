"""Class and area names stay text in every file that is written."""

import csv
import json
import zipfile
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pytest
import shapely
from rasters import CRS, NORTH, WEST, placed, write
from toy_models import LEAF, SICK, SOIL, toy_model

import wiltwatch
from wiltwatch.geo.vectors.reproject import reproject_shapes

MARKUP = '</script></title>]]><evil onx="1">\' ony=\'2\'" onz="&amp;{{7*7}}{0}'
CLASS, AREAS = f"=1+1{MARKUP}", [f"@SUM(A1){MARKUP}", "{=2+2}", f"-3+3\x0b{MARKUP}"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.text = ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        assert tag != "evil" and not {"onx", "ony", "onz"} & dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


def xml_texts(data):
    for element in ElementTree.fromstring(data).iter():
        assert not element.tag.endswith("evil") and "onx" not in element.attrib
        text = element.text or ""
        yield Page(text).text if element.tag.endswith("}description") else text


def texts(path):
    """Return what a reader would see, failing on anything that would run."""
    match path.suffix:
        case ".html":
            return [Page(path.read_text("utf-8")).text]
        case ".kml" | ".gpx":
            return list(xml_texts(path.read_bytes()))
        case ".kmz":
            with zipfile.ZipFile(path) as archive:
                return list(xml_texts(archive.read("doc.kml")))
        case ".xlsx":
            cells = [c for sheet in openpyxl.load_workbook(path) for row in sheet for c in row]
            assert not [cell.value for cell in cells if cell.data_type == "f"]
            return [str(cell.value) for cell in cells]
        case ".csv":
            with path.open(encoding="utf-8-sig", newline="") as file:
                cells = [cell for row in csv.reader(file) for cell in row]
            assert not [cell for cell in cells if cell.startswith(("=", "@", "-3+"))]
            return cells
    return []


@pytest.mark.parametrize(
    ("task", "metres", "card", "named_in"),
    [
        ("segment", 0.1, {}, {"trees.kmz", "trees.xlsx", "verdicts.csv"}),
        ("classify", 10, {"chip": 20}, {"blocks.csv"}),
    ],
)
def test_names_stay_text(tmp_path, task, metres, card, named_in):
    pixels = np.full((60, 240, 3), SOIL, np.uint8)
    for left in (20, 100, 180):
        pixels[20:40, left : left + 20] = SICK
    write(tmp_path / "a.tif", pixels, placed(metres))
    others = ["+healthy" + MARKUP]
    colours = {CLASS: SICK, others[0]: LEAF if task == "segment" else SOIL}
    background = [SOIL] * (task == "segment")
    model = toy_model(
        tmp_path / "m", task, colours, background, resolution=metres, look_alikes=others,
        healthy=others, **card,
    )  # fmt: skip
    side, features = 80 * metres, []
    for at, name in enumerate(AREAS):
        box = shapely.box(WEST + at * side, NORTH - side, WEST + (at + 1) * side, NORTH)
        shape = reproject_shapes(box, CRS, 4326).__geo_interface__
        features.append({"type": "Feature", "properties": {"name": name}, "geometry": shape})
    areas = tmp_path / "areas.geojson"
    areas.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    out = tmp_path / "written"
    for name in "ab":
        assert (
            wiltwatch.run_survey(tmp_path / "a.tif", out / name, model=model, areas=areas).trees
            == 3
        )
    wiltwatch.export_survey(out / "a", out / "pack")
    wiltwatch.compare_surveys(out / "a", out / "b", out / "changes", shift=(0, 0))
    seen = {path: texts(path) for path in out.rglob("*.*")}
    whole = {path.name for path, own in seen.items() if any(MARKUP in text for text in own)}
    assert whole >= {"report.html", "trees.csv", *named_in}
    assert {".kml", ".kmz"} & {path.suffix for path in seen}
