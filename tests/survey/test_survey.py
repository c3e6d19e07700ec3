import csv
import json
import shutil

import cv2
import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from rasters import CRS, NORTH, WEST, placed, with_band, write
from scipy.spatial.distance import cdist
from toy_models import toy_model

from wiltwatch import WiltwatchError, open_survey, predict_images, run_survey
from wiltwatch.core.spool import Spool
from wiltwatch.geo.boxes import Detections, centres, match
from wiltwatch.imagery.io.pictures import read_picture
from wiltwatch.imagery.mosaic.reader import open_mosaic
from wiltwatch.imagery.synthetic.forest import draw_forest
from wiltwatch.inference.builds.build import Build
from wiltwatch.inference.card import load_model
from wiltwatch.inference.tiling import Tiling
from wiltwatch.store.records import OVERVIEW, Event
from wiltwatch.survey.mosaic import run as orthomosaic
from wiltwatch.survey.mosaic.boxes import BoxPlan

PIXELS, BOXES = draw_forest(896, 12)
TRUE_PLACES = centres(BOXES) * (0.1, -0.1) + (WEST, NORTH)


def detect(mosaic, folder, tiling):
    model = load_model().on_all_ground()
    plan = BoxPlan(model.card, 0.5, tiling or Tiling.fit(model.card, mosaic.width, mosaic.height))
    return orthomosaic.run_plan(mosaic, model, plan, Spool(folder))


@pytest.fixture
def forest(tmp_path):
    return write(tmp_path / "forest.tif", PIXELS)


def assert_true_trees(folder):
    with (folder / "trees.csv").open() as file:
        rows = list(csv.DictReader(file))
    to_grid = pyproj.Transformer.from_crs("EPSG:4326", CRS, always_xy=True)
    places = [to_grid.transform(float(row["lon"]), float(row["lat"])) for row in rows]
    assert len(places) == len(TRUE_PLACES)
    assert cdist(TRUE_PLACES, places).min(axis=1).max() < 1


def test_the_bundled_model_finds_each_tree_in_its_place(forest, tmp_path):
    summary = run_survey(str(forest), str(tmp_path / "结果"))
    assert_true_trees(summary.folder)
    assert (summary.by_class, summary.hectares) == ({"discoloured": 12}, pytest.approx(0.802816))
    meta, _, outlines, _ = pyogrio.raw.read(summary.folder / "survey.gpkg", layer="trees")
    assert meta["crs"] == CRS
    assert shapely.contains_xy(shapely.union_all(shapely.from_wkb(outlines)), TRUE_PLACES).all()
    meta, _, points, _ = pyogrio.raw.read(summary.folder / "trees.csv")
    assert meta["crs"] == "EPSG:4326"
    assert shapely.from_wkb(points[0]).coords[0] == pytest.approx((114.125, 30.54), abs=0.002)


@pytest.mark.parametrize("metres", [0.04, 0.06, 0.13])
def test_other_resolutions_give_the_same_trees(tmp_path, metres):
    side = round(896 * 0.1 / metres)
    pixels = cv2.resize(PIXELS, (side, side), interpolation=cv2.INTER_CUBIC)
    run_survey(write(tmp_path / "a.tif", pixels, placed(89.6 / side)), tmp_path / "out")
    assert_true_trees(tmp_path / "out")


def test_overlapping_files_count_each_tree_once(tmp_path):
    through_a_tree = int(centres(BOXES)[:, 0].clip(300, 600)[0])
    west = write(tmp_path / "w.tif", PIXELS[:, :through_a_tree])
    east = write(tmp_path / "e.tif", PIXELS[:, through_a_tree:], placed(column=through_a_tree))
    north = write(tmp_path / "n.tif", PIXELS[:400])
    assert run_survey([west, east, north], tmp_path / "out").hectares == pytest.approx(0.802816)
    assert_true_trees(tmp_path / "out")


class BlobEngine:
    """Reports each patch of one red value, as far as the window shows it."""

    name, calls = "blobs", 0

    def __call__(self, pixels):
        self.calls += 1
        boxes = [
            (x, y, x + width, y + height)
            for value in (200, 220)
            for x, y, width, height, _ in cv2.connectedComponentsWithStats(
                (pixels[..., 0] == value).view(np.uint8), connectivity=4
            )[2][1:]
        ]
        count = len(boxes)
        return Detections(
            np.reshape(boxes, (-1, 4)) * 1.0, np.full(count, 0.9), np.zeros(count, int)
        )


@pytest.mark.parametrize("core", [80, 112, 1024])
def test_thousands_of_touching_trees_are_each_counted_once(tmp_path, monkeypatch, core):
    monkeypatch.setattr(orthomosaic, "open_engine", lambda *_: BlobEngine())
    board = np.indices((50, 50)).sum(axis=0) % 2 * 20 + 200
    pixels = np.dstack([board.repeat(14, 0).repeat(14, 1).astype(np.uint8)] * 3)
    pixels[..., 1] = np.random.default_rng(0).integers(100, 200, (700, 700))  # not a flat fill
    with open_mosaic([write(tmp_path / "a.tif", pixels, placed(0.2))], 0.2) as mosaic:
        found = detect(mosaic, tmp_path, Tiling(core, core, 48))
    assert len(found.detections) == 2500
    assert shapely.area(found.detections.outlines) == pytest.approx(2.8**2)


def test_empty_ground_is_skipped_and_left_out_of_coverage(tmp_path, monkeypatch):
    engine = BlobEngine()
    monkeypatch.setattr(orthomosaic, "open_engine", lambda *_: engine)
    flown = np.zeros((896, 896), bool)
    flown[:256, :320] = True
    path = write(tmp_path / "a.tif", with_band(PIXELS, flown * 255), alpha="yes")
    with open_mosaic([path], 0.2) as mosaic:
        found = detect(mosaic, tmp_path, Tiling(128, 128, 48))
    assert engine.calls == 1 + 2  # the first call only compiles
    assert found.coverage.bounds == pytest.approx((WEST, NORTH - 25.6, WEST + 32, NORTH))


def test_a_healthy_forest_gives_an_empty_list(tmp_path):
    summary = run_survey(write(tmp_path / "a.tif", draw_forest(320, 0)[0]), tmp_path / "out")
    assert summary.trees == 0
    assert (tmp_path / "out/trees.csv").read_text().startswith("id,class,score,lon,lat")


def test_pictures_show_their_trees(forest, tmp_path):
    run_survey(forest, tmp_path / "out")
    with open_survey(tmp_path / "out") as survey:
        for tree, (east, north) in zip(survey.trees().ids, survey.trees().centres(), strict=True):
            for picture in (survey.picture(int(tree)), survey.picture(OVERVIEW)):
                bgr = cv2.imdecode(np.frombuffer(picture.jpeg, np.uint8), cv2.IMREAD_COLOR)
                x, y = int((east - picture.bounds[0]) / 0.2), int((picture.bounds[3] - north) / 0.2)
                _, green, red = bgr[y - 2 : y + 3, x - 2 : x + 3].mean(axis=(0, 1))
                assert red > 0.95 * green


def test_a_survey_is_replaced_only_when_asked_and_never_once_reviewed(forest, tmp_path):
    out = tmp_path / "out"
    run_survey(forest, out)
    with pytest.raises(WiltwatchError, match="--overwrite"):
        run_survey(forest, out)
    assert run_survey(forest, out, threshold=1, overwrite=True).trees == 0
    with open_survey(out) as survey:
        survey.record([Event("review", 1, "accepted")])
    with pytest.raises(WiltwatchError, match="holds reviews"):
        run_survey(forest, out, overwrite=True)


def test_damaged_or_blank_imagery_is_no_healthy_forest(tmp_path):
    cut = write(tmp_path / "cut.tif", PIXELS, tiled=True, compress="lzw")
    cut.write_bytes(cut.read_bytes()[:700_000])
    with pytest.raises(WiltwatchError, match=r"cut\.tif is damaged"):
        run_survey(cut, tmp_path / "out")
    with pytest.raises(WiltwatchError, match="no ground"):
        run_survey(write(tmp_path / "blank.tif", 0 * PIXELS, nodata=0), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def edited_model(tmp_path, **changes):
    folder = shutil.copytree(load_model().folder, tmp_path / "model")
    card = json.loads((folder / "card.json").read_text("utf-8"))
    (folder / "card.json").write_text(json.dumps(card | changes))
    return folder


def test_a_model_without_a_resolution_goes_by_its_crown_sizes(tmp_path):
    fine = write(tmp_path / "a.tif", PIXELS.repeat(2, 0).repeat(2, 1), placed(0.05))
    summary = run_survey(fine, tmp_path / "out", model=edited_model(tmp_path, resolution=None))
    assert_true_trees(summary.folder)
    assert "--model-resolution" in summary.notes[0]


def test_look_alikes_are_stored_but_not_listed(forest, tmp_path):
    model = edited_model(tmp_path, look_alikes=["discoloured"])
    assert run_survey(forest, tmp_path / "out", model=model).trees == 0
    with open_survey(tmp_path / "out") as survey:
        assert len(survey.detections()) >= 12


@pytest.mark.parametrize(
    ("changes", "cure"),
    [
        ({"format_version": 3}, "Upgrade"),
        ({"scale": -1}, "scale"),
        ({"classes": ["a", "b"]}, "do not fit"),
        ({"bands": ["nir", "red", "green"]}, "bands"),
    ],
)
def test_a_wrong_card_is_refused(forest, tmp_path, changes, cure):
    with pytest.raises(WiltwatchError, match=cure):
        run_survey(forest, tmp_path / "out", model=edited_model(tmp_path, **changes))


@pytest.mark.parametrize("tiles", [1, 3], ids=["one window", "several windows"])
def test_predict_gives_boxes_in_the_pictures_own_pixels(tmp_path, tiles):
    cv2.imwrite(str(tmp_path / "a.png"), np.tile(PIXELS, (1, tiles, 1))[..., ::-1])
    rows = predict_images(tmp_path, tmp_path / "boxes.csv")
    true = np.vstack([BOXES + np.array([896 * i, 0] * 2) for i in range(tiles)])
    assert sorted(match(np.array([row[3:] for row in rows]), true, 0.4)) == list(range(len(true)))
    lines = (tmp_path / "boxes.csv").read_text().splitlines()
    assert (lines[0], len(lines)) == ("image,class,score,xmin,ymin,xmax,ymax,stage", len(true) + 1)
    with pytest.raises(WiltwatchError, match="--overwrite"):
        predict_images(tmp_path, tmp_path / "boxes.csv")


def test_real_trees_do_not_depend_on_the_seams(shared_data, tmp_path):
    tiles = sorted((shared_data / "discoloured-trees/images/val").glob("m26*"))
    rows = [np.hstack([read_picture(path) for path in tiles[i : i + 6]]) for i in range(0, 36, 6)]
    model, path, lists = load_model(), write(tmp_path / "a.tif", np.vstack(rows)), []
    for tiling in (None, Tiling(304, 432, 48)):
        with open_mosaic([path], 0.2) as mosaic:
            found = detect(mosaic, tmp_path, tiling).detections
        lists.append(shapely.bounds(found.outlines[found.scores >= model.card.threshold]))
    assert len(lists[0]) > 150
    assert (match(*lists, 0.5) >= 0).sum() > 0.97 * max(map(len, lists))


def test_a_crs_without_a_code_reaches_gdal_unchanged(tmp_path):
    local = "+proj=tmerc +lon_0=113.25 +x_0=500000 +ellps=GRS80 +units=m"
    run_survey(write(tmp_path / "a.tif", PIXELS, crs=local), tmp_path / "out")
    path = tmp_path / "out/survey.gpkg"
    assert pyproj.CRS(pyogrio.read_info(path, layer="trees")["crs"]).equals(local)
    near_one = (*(TRUE_PLACES[0] - 1), *(TRUE_PLACES[0] + 1))
    assert len(pyogrio.raw.read(path, layer="trees", bbox=near_one)[2]) == 1


@pytest.mark.parametrize("task", ["detect", "segment"])
def test_a_build_is_surveyed_in_windows_that_it_takes_whole(tmp_path, monkeypatch, task):
    model = load_model().folder
    if task == "segment":
        model = toy_model(tmp_path / "toy", task, {"sick": (206, 146, 122)}, [(90, 125, 85)])
    built = shutil.copytree(model, tmp_path / "build")
    Build("onnx", 384, 256).write(built)
    path, sizes, run = write(tmp_path / "a.tif", PIXELS), set(), Build.run
    monkeypatch.setattr(Build, "run", lambda *a: sizes.add(a[3].shape[1:3]) or run(*a))
    places = []
    for name, folder in (("plain", model), ("built", built)):
        run_survey(path, tmp_path / name, model=folder)
        with open_survey(tmp_path / name) as survey:
            places.append(survey.trees().centres())
    ((height, width),) = sizes
    assert 128 < height <= 256 and 192 < width <= 384
    assert len(places[0]) == len(places[1]) > 5
    assert cdist(*places).min(axis=1).max() < 0.5
