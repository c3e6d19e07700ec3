import csv
import json
from xml.etree import ElementTree

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasters import CRS, NORTH, WEST, placed, write
from toy_models import LEAF, SICK, WATER, toy_model
from typer.testing import CliRunner

from wiltwatch import WiltwatchError, open_survey, run_survey
from wiltwatch.api.areas import count_areas
from wiltwatch.api.changes import compare_surveys
from wiltwatch.api.export import export_survey
from wiltwatch.cli.main import app
from wiltwatch.field.pack.blocks import rank_blocks
from wiltwatch.store.records import Areas, Event, Plants
from wiltwatch.store.trees import apply_events

COLOURS = {"forest": LEAF, "diseased": SICK, "water": WATER}
LAND = ["..........", ".##.....#.", ".##.......", "......~~..", "###...~~.."]
"""Chips of 20 px and 200 m, so 4 ha each."""


def scene(path, land=LAND, side=20, mask=None):
    cells = np.array([[".#~".index(cell) for cell in row] for row in land])
    pixels = np.array([*COLOURS.values()], np.uint8)[cells].repeat(side, 0).repeat(side, 1)
    return write(path, pixels, placed(200 / side, 3 * side / 20, 0), mask=mask)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder, others = tmp_path_factory.mktemp("chips") / "m", ["forest", "water"]
    return toy_model(folder, "classify", COLOURS, chip=20, resolution=10, look_alikes=others)


@pytest.fixture
def out(model, tmp_path):
    return run_survey(scene(tmp_path / "a.tif"), tmp_path / "out", model=model).folder


def patches(folder, *names):
    with (folder / "trees.csv").open() as file:
        return [tuple(row[name] for name in names) for row in csv.DictReader(file)]


def test_each_chip_has_its_class_and_suspects_join_into_patches(out):
    with rasterio.open(out / "classes.tif") as a, rasterio.open(out / "probability.tif") as b:
        assert ["".join(" .#~"[value] for value in row) for row in a.read(1)] == LAND
        assert a.bounds == pytest.approx((WEST + 30, NORTH - 1000, WEST + 2030, NORTH))
        assert (b.read(1) == 100 * (a.read(1) == 2)).all()
        assert json.loads(a.tags()["classes"])["2"] == "diseased"
    assert patches(out, "id", "hectares") == [("1", "16.0"), ("2", "12.0"), ("3", "4.0")]
    report = (out / "report.html").read_text()
    assert "Largest patches" in report
    assert "<b>32.0</b>" in report
    assert "tree" not in report.partition("<body>")[2].lower()


def test_a_scene_of_many_windows_with_enlarged_chips(tmp_path):
    model = toy_model(tmp_path / "m", "classify", COLOURS, chip=70, scale=3.5, resolution=10)
    path = scene(tmp_path / "a.tif", ["." * 49 + "####" + "." * 5, "~" * 58])
    every = run_survey(path, tmp_path / "every", model=model)
    assert every.by_class == {"forest": 2, "diseased": 1, "water": 1}
    assert "--target" in every.notes[0]
    summary = run_survey(path, tmp_path / "out", model=model, targets=["Diseased"])
    assert (summary.trees, summary.suspect_hectares) == (1, 16)
    with pytest.raises(WiltwatchError, match="It has forest, diseased, water"):
        run_survey(path, tmp_path / "no", model=model, targets=["dead"])


def test_cloud_is_left_out_of_patches_and_coverage(model, tmp_path):
    clear = np.ones((100, 200), bool)
    clear[20:60, 20:28] = clear[20:40, 160:176] = False  # 40% of two chips, and 80% of one
    summary = run_survey(scene(tmp_path / "a.tif", mask=clear), tmp_path / "out", model=model)
    assert patches(summary.folder, "hectares") == [("12.8",), ("12.0",)]
    assert summary.hectares == pytest.approx(200 - 3.2 - 4)


def test_a_scene_with_no_suspects_or_no_whole_chip(model, tmp_path):
    summary = run_survey(scene(tmp_path / "a.tif", [".~"]), tmp_path / "out", model=model)
    assert (summary.trees, summary.suspect_hectares) == (0, 0)
    assert export_survey(summary.folder, tmp_path / "pack", geojson=True).blocks == []
    other = run_survey(scene(tmp_path / "c.tif", [".#"]), tmp_path / "c", model=model).folder
    assert compare_surveys(summary.folder, other, tmp_path / "d").changes.counts["new"] == 1
    assert compare_surveys(other, summary.folder, tmp_path / "e").changes.counts["gone"] == 1
    small = write(tmp_path / "b.tif", np.full((8, 8, 3), LEAF, np.uint8), placed(10))
    with pytest.raises(WiltwatchError, match="half of one chip"):
        run_survey(small, tmp_path / "b", model=model)


def test_areas_share_a_patch_by_its_hectares(out, tmp_path):
    edges = WEST + np.array([30, 330, 1030, 3000, 4000])
    strips = shapely.box(edges[[0, 1, 3]], NORTH - 1000, edges[[1, 2, 4]], NORTH)
    path = tmp_path / "areas.gpkg"
    pyogrio.raw.write(path, shapely.to_wkb(strips), [], [], crs=CRS, geometry_type="Polygon")
    summary = count_areas(out, path)
    assert [(a.trees, a.suspect_hectares) for a in summary.areas] == [
        (2, 10),
        (2, 18),
        (None, None),
    ]
    assert summary.outside == 1
    assert "Suspect ground by area" in (out / "report.html").read_text()


def test_changes_follow_patches_that_grow_join_and_part(model, tmp_path):
    lands = {
        "old": ["##.#..#...", "..........", "#####..#.#", "..........", "#........."],
        "new": ["####..#...", "..........", "##.##..#..", ".......#..", "....#....."],
    }
    for name, land in lands.items():
        run_survey(scene(tmp_path / f"{name}.tif", land), tmp_path / name, model=model)
    result = compare_surveys(tmp_path / "old", tmp_path / "new", tmp_path / "out")
    assert sorted(patches(result.folder, "change", "hectares")) == [
        *[("gone", "")] * 2,
        ("new", "4.0"),
        ("progressed", "16.0"),
        ("progressed", "8.0"),
        ("unchanged", "4.0"),
        *[("unchanged", "8.0")] * 2,
    ]
    assert result.notes == ["1 patches have grown into others, which keep the id."]


def test_export_writes_a_plain_polygon_for_each_block(out, tmp_path):
    with open_survey(out) as survey:
        survey.record([Event("review", 1, "rejected")])
        best = survey.trees().outlines[0]
    options = ["-o", str(tmp_path / "p"), "--block-hectares", "20", "--shapefile", "--json"]
    result = CliRunner().invoke(app, ["export", str(out), *options])
    blocks = json.loads(result.stdout)["blocks"]
    assert [(b["patches"], b["suspect_hectares"]) for b in blocks] == [("2", 12), ("3", 4)]
    root = ElementTree.parse(tmp_path / "p/block-01.kml")
    assert len(root.findall(".//{*}Polygon")) == 1
    way = "Document/Placemark/Polygon/outerBoundaryIs/LinearRing/coordinates"
    text = root.findtext("{*}" + way.replace("/", "/{*}"))
    lon, lat, _ = np.array([corner.split(",") for corner in text.split(" ")], float).T
    move = pyproj.Transformer.from_crs("EPSG:4326", CRS, always_xy=True).transform
    assert shapely.Polygon(np.column_stack(move(lon, lat))).hausdorff_distance(best) < 0.05
    assert pyogrio.read_info(tmp_path / "p/blocks.shp")["features"] == 2
    with pytest.raises(WiltwatchError, match="flown, not walked"):
        export_survey(out, tmp_path / "q", crews=2)


@given(st.sets(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1), st.floats(3, 200))
def test_blocks_are_ranked_fit_their_limit_and_hold_every_patch(cells, hectares):
    corners = np.array(sorted(cells)) * 200 + (WEST, NORTH)
    ground = shapely.union_all(shapely.box(*corners.T, *(corners + 200).T))
    count = len(outlines := shapely.get_parts(ground))
    found = Plants(np.arange(count) + 1, outlines, np.full(count, "a"), np.linspace(0.5, 1, count))
    none = Areas(np.empty(0, object), np.empty(0, object))
    blocks, hulls = rank_blocks(apply_events(found, []), none, CRS, 10_000, hectares)
    assert shapely.area(hulls).max() <= hectares * 10_002
    assert shapely.union_all(shapely.buffer(hulls, 0.02)).covers(ground)
    assert sum(b.suspect_hectares for b in blocks) == pytest.approx(4 * len(cells), rel=0.005)
    assert (np.diff([block.suspect_hectares * block.score for block in blocks]) < 0.1).all()
