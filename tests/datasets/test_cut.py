import json
import re

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import rasterio.warp
import shapely
from affine import Affine
from datasets.makers import snapshot
from typer.testing import CliRunner

from wiltwatch.api.dataset import cut_dataset
from wiltwatch.cli.dataset.commands import app
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.pictures import read_picture
from wiltwatch.sheets.places import read_places

CRS, WEST, NORTH = "EPSG:4547", 512_000, 3_380_000  # this CRS lists northing first
TREES = [(30, 30), (150, 40), (300, 100), (420, 220), (90, 350), (256, 290), (470, 470), (30, 480)]
"""(column, row) of crowns 20 pixels across; the sixth is on the edge of two 64-pixel tiles."""
NAMES = ["枯死", "dying"] * 4


def places(crs, pixels=TREES):
    columns, rows = np.array(pixels).T
    xy = rasterio.warp.transform(CRS, crs, WEST + columns * 0.1, NORTH - rows * 0.1)
    return np.array(xy).T


def save(path, shapes, crs, layer=None, **fields):
    columns = [np.array(values, object) for values in fields.values()]
    options = {"geometry_type": "Unknown", "crs": crs, "layer": layer}
    pyogrio.raw.write(path, shapely.to_wkb(shapes), columns, list(fields), **options)
    return path


@pytest.fixture(scope="module")
def forest(tmp_path_factory):
    """Red and blue squares on green; the top right tile has no imagery."""
    pixels = np.zeros((4, 512, 512), np.uint8)
    pixels[1], pixels[3] = 120, 255
    pixels[3, :64, 448:] = 0
    for index, (column, row) in enumerate(TREES):
        pixels[index % 2 * 2, row - 10 : row + 10, column - 10 : column + 10] = 250
    path = tmp_path_factory.mktemp("cut") / "森林.tif"
    grid = {"crs": CRS, "transform": Affine(0.1, 0, WEST, 0, -0.1, NORTH), "dtype": "uint8"}
    with rasterio.open(
        path, "w", "GTiff", 512, 512, 4, photometric="RGB", alpha="yes", **grid
    ) as f:
        f.write(pixels)
    return path


@pytest.fixture
def points(tmp_path):
    shapes = shapely.points(places("EPSG:4326"))
    return save(tmp_path / "t.gpkg", shapes, "EPSG:4326", Class=NAMES, width=["2"] * 8)


def assert_boxes_fit_the_crowns(folder, slack=0):
    dataset = read_dataset(folder)
    assert dataset.classes == ["dying", "枯死"]
    for sample in dataset.samples:
        pixels = read_picture(sample.image)
        for label, band in ((0, 2), (1, 0)):
            rows, columns = np.nonzero(pixels[..., band] > 125)
            seen = [[min(columns), min(rows), max(columns) + 1, max(rows) + 1]] if len(rows) else []
            boxes = sample.boxes[sample.labels == label]
            assert boxes == pytest.approx(np.reshape(seen, (-1, 4)), abs=0.1 + slack)
    return dataset


def test_points_become_boxes_on_their_crowns(forest, points, tmp_path):
    options = ["--labels", str(points), "--crown", "2", "--tile", "64", "--json"]
    for name in "ab":
        result = CliRunner().invoke(app, ["cut", str(forest), "-o", str(tmp_path / name), *options])
        assert json.loads(result.stdout)["labels_left_out"] == 0
    dataset = assert_boxes_fit_the_crowns(tmp_path / "a")
    assert sorted(len(sample.boxes) for sample in dataset.samples) == [0] * 9 + [1] * 9
    assert all(any(len(s.boxes) for s in samples) for samples in dataset.splits.values())
    assert (list(dataset.splits), dataset.resolution) == (["train", "val", "test"], 0.1)
    assert snapshot(tmp_path / "a") == snapshot(tmp_path / "b")


@pytest.mark.parametrize(("suffix", "crs"), [(".shp", "EPSG:4547"), (".geojson", "EPSG:3857")])
def test_polygons_in_any_crs(forest, tmp_path, suffix, crs):
    corners = np.array([(-10, -10), (10, -10), (10, 10), (-10, 10)])
    shapes = [shapely.Polygon(places(crs, corners + tree)) for tree in TREES]
    labels = save(tmp_path / f"t{suffix}", shapes, crs, state=NAMES)
    cut_dataset([forest], labels, tmp_path / "out", class_field="STATE", tile=64)
    assert sum(len(s.boxes) for s in assert_boxes_fit_the_crowns(tmp_path / "out").samples) == 9


def test_another_resolution(forest, points, tmp_path):
    cut_dataset([forest], points, tmp_path / "out", crown="width", tile=32, resolution=0.2)
    assert assert_boxes_fit_the_crowns(tmp_path / "out", slack=1).resolution == 0.2


def test_a_block_is_in_one_split_and_empty_ground_in_none(forest, points, tmp_path):
    cut_dataset([forest], points, tmp_path / "out", crown=2, tile=64, block=12.8, background=99)
    tiles = [
        (split, *map(int, re.findall(r"_[rc](\d+)", sample.image.stem)))
        for split, samples in read_dataset(tmp_path / "out").splits.items()
        for sample in samples
    ]
    every = [(row, column) for row in range(8) for column in range(8) if (row, column) != (0, 7)]
    assert sorted(tile[1:] for tile in tiles) == every
    assert len({(split, row // 2, column // 2) for split, row, column in tiles}) == 16


def test_nothing_outside_the_area_is_shown(forest, points, tmp_path):
    area = save(tmp_path / "a.gpkg", [shapely.box(WEST, NORTH - 60, WEST + 17, NORTH)], CRS)
    output = tmp_path / "out"
    report = cut_dataset([forest], points, output, crown=2, tile=64, area=area, background=99)
    assert (report.labels, report.labels_left_out) == (8, 4)
    green = sum((read_picture(s.image)[..., 1] > 60).sum() for s in read_dataset(output).samples)
    assert green == 170 * 512


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"crown": None}, "points, which have no size"),
        ({"crown": 450}, "diameter is 450"),
        ({"class_field": "kind"}, "no field 'kind'. Its fields are: Class, width"),
        ({"labels_crs": CRS}, "None of the labels"),
        ({"labels_crs": "Beijing?"}, "cannot be used"),
        ({"layer": "other"}, "has the layers t"),
        ({"tile": 640}, "1 block"),
        ({"tile": 0}, "--tile is 0"),
    ],
)
def test_mistakes_leave_nothing_behind(forest, points, tmp_path, options, cause):
    with pytest.raises(WiltwatchError, match=cause):
        cut_dataset([forest], points, tmp_path / "out", **{"crown": 2, "tile": 64} | options)
    assert list(tmp_path.iterdir()) == [points]


KML = """<kml xmlns="http://www.opengis.net/kml/2.2"><Document><Placemark><name>枯死</name>
<Point><coordinates>117,0,35</coordinates></Point></Placemark></Document></kml>"""
GPX = '<gpx version="1.1" creator="x"><wpt lat="0" lon="117"><name>枯死</name></wpt></gpx>'


@pytest.mark.parametrize(
    ("name", "text", "crs"),
    [
        ("t.kml", KML, None),
        ("t.gpx", GPX, None),
        ("t.CSV", "\ufeffLatitude;Longitude;Name\r\n  \r\n0;117;枯死\r\n;;\r\n", None),
        ("t.csv", "x,y,name\n500000,0,枯死\n", "EPSG:32650"),
        ("t.csv", "WKT,name\nPOINT (117 0),枯死\n", "EPSG:4326"),
    ],
    ids=["kml", "gpx", "spreadsheet", "x-y", "wkt"],
)
def test_vector_formats(tmp_path, name, text, crs):
    (tmp_path / name).write_bytes(text.encode())
    features = read_places(tmp_path / name, "EPSG:32650", source_crs=crs)
    # Zone 50's central meridian, 117 degrees east, has an easting of 500 km by definition.
    assert shapely.get_coordinates(features.geometries).round(3).tolist() == [[500_000, 0]]
    assert features.texts("name") == ["枯死"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", "x,y\n500000,0\n", "does not say which CRS"),
        ("t.csv", "lon,lat\n30,117\n", "swapped"),
        ("t.csv", "lon,lat\n117,30\n117,?\n", "row 3"),
        ("t.csv", "a,b\n117,30\n", "no coordinate columns"),
        ("t.gpkg", "", "cannot be read"),
        ("t.qgz", "", "not a GIS file"),
    ],
)
def test_unusable_vector_files(tmp_path, name, text, cause):
    (tmp_path / name).write_bytes(text.encode("gbk"))
    with pytest.raises(WiltwatchError, match=cause):
        read_places(tmp_path / name, "EPSG:32650")
