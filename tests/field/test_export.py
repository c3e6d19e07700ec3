import itertools
import json
import math
import re
import zipfile
from xml.etree import ElementTree

import gpxpy
import numpy as np
import openpyxl
import pyogrio.raw
import pyproj
import pytest
import shapefile
import shapely
from field.surveys import ROW, ground, lonlat, make_survey, record, to_crs
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import distance_matrix

from wiltwatch import WiltwatchError, export_survey, open_survey
from wiltwatch.core.tables import read_tables
from wiltwatch.field.pack.zones import make_zones
from wiltwatch.geo.gcj02 import from_gcj02, to_gcj02
from wiltwatch.geo.routes import share, walking_order
from wiltwatch.store.records import Areas

ODD = '=A1 <b>&"]]>\x07松'
SENT = [1, 5, 6, 7, 8, 9, 10]
GEOD = pyproj.Geod(ellps="WGS84")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = make_survey(tmp_path_factory.mktemp("x") / "survey", ROW, [ODD] + ["dead"] * 9)
    record(folder, "review", {2: "rejected"})
    record(folder, "field", {3: "felled", 4: "not found", 5: "still standing"})
    outlines = [shapely.MultiPolygon([ground(x, 0, x + 100, 200)]) for x in (0, 200, 900)]
    with open_survey(folder) as survey:
        survey.set_areas(Areas(np.array([ODD, "007", "far"], object), np.array(outlines)))
    return folder


@pytest.fixture(scope="module")
def pack(folder):
    everything = {"gcj02": True, "shapefile": True, "geojson": True, "felling_radius": 25}
    return export_survey(folder, folder.parent / "pack", grid="CGCS2000", **everything).folder


def waypoints(path):
    points = gpxpy.parse(path.read_text("utf-8")).waypoints
    return {point.name: (point.longitude, point.latitude) for point in points}


def test_gpx_has_the_standing_trees_in_walking_order(pack):
    points = waypoints(pack / "trees.gpx")
    assert list(points) == [f"T{tree}" for tree in SENT]
    assert np.allclose(list(points.values()), lonlat(*ROW)[np.subtract(SENT, 1)], 0, 1e-7)


def test_kmz_links_each_tree_to_its_own_picture_and_keeps_text_as_text(pack):
    with zipfile.ZipFile(pack / "trees.kmz") as archive:
        assert archive.namelist()[0] == "doc.kml"
        marks = ElementTree.fromstring(archive.read("doc.kml")).findall(".//{*}Placemark")
        texts = [mark.findtext("{*}description") for mark in marks[:7]]
        for tree, text in zip(SENT, texts, strict=True):
            assert archive.read(re.search('src="(.*?)"', text)[1]).endswith(b"\xd9%d" % tree)
    assert "<b>" not in texts[0] and "&lt;b&gt;&amp;" in texts[0]
    points = shapely.from_wkb(pyogrio.raw.read(pack / "trees.kmz", layer=0)[2])
    assert np.allclose(shapely.get_coordinates(points)[0], lonlat(ROW[0]), 0, 1e-7)


def test_text_and_formats_survive_in_the_workbook(tmp_path):
    names = ["=1+1", ' <a & "b"> ', "_x0041_\x07"]
    folder = make_survey(tmp_path / "survey", [(50, 50), (90, 50), (130, 50)], classes=names)
    path = export_survey(folder, tmp_path / "pack").folder / "trees.xlsx"
    _, rows = next(read_tables(path, lambda top: True))
    assert [row[3] for row in rows[1:]] == ["=1+1", ' <a & "b"> ', "_x0041_"]
    page = path.with_name("sheets.html").read_text("utf-8")
    assert "&lt;a &amp;" in page and "<jpeg>" not in page and page.count("base64,/9j/") == 4
    assert f"lat {lonlat((50, 50))[0][1]:.6f}<" in page
    sheet = openpyxl.load_workbook(path).worksheets[0]
    assert (sheet["D2"].data_type, sheet["J4"].number_format) == ("s", "0.0000000")
    assert b'<dimension ref="A1:Q4"' in zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")


def test_workbook(pack):
    book = openpyxl.load_workbook(pack / "trees.xlsx")
    trees, _, areas, zones = (list(sheet.values) for sheet in book)
    assert [row[0] for row in trees[1:]] == SENT
    assert book.worksheets[0]["D2"].data_type == "s" and trees[1][3].startswith("=A1 <b>")
    assert trees[2][4] == "007"
    assert trees[1][9:11] == pytest.approx(lonlat(ROW[0])[0], abs=1e-7)
    assert "CGCS2000 / 3-degree Gauss-Kruger CM 117E" in trees[0][11]
    assert trees[1][11:13] == pytest.approx(to_crs("EPSG:4548", ROW[0])[0], abs=0.01)
    assert [row[3] for row in areas[1:]] == [1, 3, "not flown 未航拍", 3]  # the last are in no area
    assert [row[4] for row in zones[1:]] == [7, 6, 1]


def test_gis_layers(pack):
    with shapefile.Reader(pack / "trees.shp") as file:
        assert [row["id"] for row in file.records()] == SENT
        assert file.shape(0).points[0] == pytest.approx(to_crs("EPSG:4548", ROW[0])[0], abs=0.01)
        assert file.record(0)["class"] == ODD
    patches = json.loads((pack / "zones.geojson").read_text("utf-8"))["features"]
    lens = 2 * 25**2 * math.acos(20 / 25) - 20 * 30
    wanted = [6 * math.pi * 25**2 - 5 * lens, math.pi * 25**2]
    drawn = [
        GEOD.geometry_area_perimeter(shapely.geometry.shape(p["geometry"]))[0] for p in patches
    ]
    assert drawn == pytest.approx(wanted, rel=2e-3)
    assert [p["properties"]["hectares"] * 1e4 for p in patches] == pytest.approx(wanted, rel=2e-3)


def test_sheets_are_bilingual_and_escaped(pack):
    page = (pack / "sheets.html").read_text("utf-8")
    assert re.findall(r"<b>T(\d+)</b>", page) == list(map(str, SENT))
    assert page.count("☐ not found 未找到") == page.count("<image ") - 1 == 7
    assert "=A1 &lt;b&gt;" in page and "=A1 <b>" not in page and "http" not in page


def test_gcj02_files_are_apart_from_the_true_ones(pack):
    true, shifted = (
        waypoints(pack / name)["T1"] for name in ("trees.gpx", "gcj02/trees-gcj02.gpx")
    )
    assert 300 < GEOD.inv(*true, *shifted)[2] < 700


def test_gcj02_against_the_eviltransform_package():
    true = np.array([[121.5272106, 31.1774276], [116.404, 39.915], [2.35, 48.85]])
    shifted = [[121.53154193, 31.17530395], [116.4102446, 39.91640431], [2.35, 48.85]]
    assert np.allclose(to_gcj02(true), shifted, 0, 2e-7)
    assert np.allclose(from_gcj02(to_gcj02(true)), true, 0, 1e-9)


def test_crews_and_waypoint_limit(folder, tmp_path):
    summary = export_survey(folder, tmp_path, crews=2, waypoint_limit=3)
    assert [crew.trees for crew in summary.crews] == [4, 3]
    for pattern, sizes in (("trees*.gpx", [1, 3, 3]), ("crew-*/*.gpx", [1, 3, 3])):
        files = [waypoints(path) for path in tmp_path.glob(pattern)]
        assert sorted(map(len, files)) == sizes
        assert sorted(int(name[1:]) for file in files for name in file) == SENT
    assert "crew-2/sheets.html" in summary.files


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crews": 0}, "crews"),
        ({"waypoint_limit": 0}, "waypoint limit"),
        ({"buffer_radius": math.nan}, "radius"),
        ({"grid": "EPSG:4490"}, "not a grid"),
        ({"grid": "EPSG:27700"}, "not meant for this site"),
        ({"grid": "mine"}, "not known"),
    ],
)
def test_mistakes_write_nothing(folder, tmp_path, options, message):
    with pytest.raises(WiltwatchError, match=message):
        export_survey(folder, tmp_path / "pack", **options)
    assert not list(tmp_path.iterdir())


def test_a_pack_that_crews_may_have_filled_in_is_never_replaced(folder, pack):
    with pytest.raises(WiltwatchError, match="already exists"):
        export_survey(folder, pack)


def test_a_survey_with_no_trees_gives_an_empty_pack(tmp_path):
    extras = {"buffer_radius": 5, "shapefile": True, "gcj02": True}
    summary = export_survey(make_survey(tmp_path / "s", []), tmp_path / "p", **extras)
    assert (summary.trees, waypoints(tmp_path / "p" / "trees.gpx")) == (0, {})
    assert openpyxl.load_workbook(tmp_path / "p" / "trees.xlsx").worksheets[0].max_row == 1


def test_zones_are_in_ground_metres_where_the_grid_is_stretched():
    centre = np.array([[1_300_000.0, 3_300_000.0]])  # 800 km from the central meridian
    (patch,) = make_zones("buffer zone", 100, centre, "EPSG:32650").outlines
    move = pyproj.Transformer.from_crs("EPSG:32650", "EPSG:4326", always_xy=True).transform
    area = GEOD.geometry_area_perimeter(shapely.transform(patch, move, interleaved=False))[0]
    assert abs(area) == pytest.approx(math.pi * 100**2, rel=1e-4)


def test_a_crowd_of_trees_makes_one_round_zone():
    centres = np.random.default_rng(0).uniform(0, 0.01, (50, 2)) + np.array([500_000, 3_300_000])
    zones = make_zones("buffer zone", 100, centres, "EPSG:32650")
    assert (zones.trees.tolist(), zones.hectares[0]) == ([50], pytest.approx(math.pi, rel=1e-3))


POINTS = st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)), min_size=1, max_size=60)


@given(POINTS, st.integers(1, 9))
def test_every_tree_is_visited_once_and_shares_are_even(points, crews):
    points, crews = np.array(points, float), min(crews, len(points))
    walks = [rows[walking_order(points[rows])] for rows in share(points, crews)]
    assert sorted(itertools.chain(*walks)) == list(range(len(points)))
    assert len(walks) == crews and np.ptp([len(walk) for walk in walks]) <= 1


def test_the_walk_is_near_the_spanning_tree_which_no_walk_can_beat():
    points = np.random.default_rng(0).uniform(0, 1000, (800, 2))
    length = np.hypot(*np.diff(points[walking_order(points)], axis=0).T).sum()
    assert length < 1.22 * minimum_spanning_tree(distance_matrix(points, points)).sum()
