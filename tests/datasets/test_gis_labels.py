"""Labels as a GIS saves them, on ground of any size."""

import numpy as np
import pytest
import shapely
from pyogrio.raw import write as write_layer
from rasters import CRS, NORTH, WEST, write

from wiltwatch import WiltwatchError
from wiltwatch.api.cut import cut_dataset
from wiltwatch.datasets.cut.crowns import to_crowns
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.sheets.places import read_places

CROWNS = [
    shapely.Point(WEST + 5 + 10 * i, NORTH - 5 - 10 * j).buffer(2)
    for j in range(4)
    for i in range(4)
]


def layer(path, shapes=CROWNS, encoding="utf-8", **fields):
    columns = [
        np.array(values, object if isinstance(values[0], str) else None)
        for values in fields.values()
    ]
    options = {"geometry_type": "Polygon", "crs": CRS, "encoding": encoding}
    write_layer(path, shapely.to_wkb(shapes), columns, list(fields), **options)
    return path


def crowns_of(path):
    return to_crowns(read_places(path, CRS), None, None, None)


STATES, IDS = ["Alive", "Dead"] * 8, [f"T{n}" for n in range(16)]


@pytest.mark.parametrize(
    ("fields", "classes"),
    [
        ({"label": STATES}, ["Alive", "Dead"]),
        ({"Class_Name": STATES, "class_id": [0, 1] * 8}, ["Alive", "Dead"]),
        ({"label": IDS, "状态": STATES}, ["Alive", "Dead"]),
        ({"label": ["Tree"] * 16, "status": STATES}, ["Alive", "Dead"]),
        ({"name": IDS, "plot": [1, 2] * 8, "day": ["2026-05-01", "2026-05-02"] * 8}, ["diseased"]),
        ({"vigour": STATES}, None),
        ({"is_dead": [0, 1] * 8}, None),
        ({"病害等级": [0, 1, 2, 3] * 4}, None),
        ({"remark": ["", "healthy"] * 8}, None),
        ({"remark": ["", "by the road"] * 8}, ["diseased"]),
        ({"label": ["Tree"] * 16, "vigour": STATES}, None),
        ({"label": ["pine", "fir"] * 8, "status": STATES}, None),
    ],
    ids=str,
)
def test_the_class_field_is_found_or_asked_for(tmp_path, fields, classes):
    path = layer(tmp_path / "a.gpkg", **fields)
    if classes:
        assert crowns_of(path).classes == classes
    else:
        with pytest.raises(WiltwatchError, match=rf"{[*fields][-1]}.*--class-field"):
            crowns_of(path)


def test_each_part_of_a_feature_is_a_plant_but_a_branch_is_not(tmp_path):
    branch = shapely.Point(WEST + 7.8, NORTH - 5).buffer(0.4)
    pair = shapely.MultiPolygon([*CROWNS[:2], branch])
    crowns = crowns_of(layer(tmp_path / "a.shp", [pair, CROWNS[2]], label=["dead", "red"]))
    widths = np.diff(shapely.bounds(crowns.shapes)[:, ::2]).ravel()
    assert widths == pytest.approx([5.2, 4, 4]) and crowns.labels.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("name", "encoding", "code_page"),
    [
        ("Mühlberg", "cp1252", 0x03),
        ("Mühlberg", "cp1252", 0x57),
        ("Mühlberg", "utf-8", 0),
        ("Лесная", "cp1251", 0xC9),
        ("东山", "utf-8", 0x57),
        ("东山", "gbk", 0x4D),
        ("东山", "gbk", 0),
        ("一号林班", "gbk", 0x57),
    ],
)
def test_a_shapefile_without_a_cpg_file(tmp_path, name, encoding, code_page):
    path = layer(tmp_path / "a.shp", CROWNS[:1], encoding, name=[name])
    path.with_suffix(".cpg").unlink(missing_ok=True)
    table = bytearray(path.with_suffix(".dbf").read_bytes())
    table[29] = code_page
    path.with_suffix(".dbf").write_bytes(table)
    assert read_places(path, CRS).texts("name") == [name]


def plot(path, width=400):
    return write(path, np.random.default_rng(0).integers(9, 250, (400, width, 3), np.uint8))


@pytest.mark.parametrize(("count", "splits"), [(16, 3), (2, 2)])
def test_a_small_plot_gets_a_tile_and_splits_that_fit(tmp_path, count, splits):
    labels = layer(tmp_path / "a.shp", CROWNS[:: 15 // (count - 1)], label=["dead"] * count)
    report = cut_dataset(plot(tmp_path / "a.tif"), labels, tmp_path / "out")
    assert len(report.splits) == splits and report.labels_left_out == 0
    assert all(own.boxes["dead"] for own in report.splits.values())
    assert "tiles are" in report.warnings[0]


def test_ground_between_distant_plots_is_not_taught_as_healthy(tmp_path):
    far = shapely.transform(CROWNS, lambda xy: xy + np.array([280, 0])).tolist()
    labels = layer(tmp_path / "a.shp", CROWNS + far, label=["dead"] * 32)
    cut_dataset(plot(tmp_path / "a.tif", 3200), labels, tmp_path / "out", tile=100, background=9)
    columns = {int(s.image.stem[-4:]) for s in read_dataset(tmp_path / "out").samples}
    assert columns == {*range(4), *range(28, 32)}


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-8-sig"])
def test_a_table_of_points_as_excel_saves_it(tmp_path, encoding):
    (path := tmp_path / "a.csv").write_text("类别,经度,纬度\n枯死,114.1,30.5\n", encoding)
    features = read_places(path, "EPSG:4326")
    assert features.texts("类别") == ["枯死"] and features.geometries[0].coords[0] == (114.1, 30.5)
