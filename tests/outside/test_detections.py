"""Another tool's detections become an ordinary survey, and go back out as labels."""

import csv
import json

import geopandas
import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from outside_models import discs
from PIL import Image
from pycocotools.coco import COCO
from rasters import CRS, NORTH, WEST, placed, write
from typer.testing import CliRunner

import wiltwatch
from wiltwatch import DetectionFile, WiltwatchError, open_survey, run_survey
from wiltwatch.cli.main import app
from wiltwatch.field.detections.columns import own_columns
from wiltwatch.geo.vectors.files import Features
from wiltwatch.imagery.io.jpeg import from_jpeg
from wiltwatch.store.records import RESERVED_COLUMNS, Event

SPOTS = np.array([[1020, 300], [100, 120], [1150, 640]])
PIXELS = np.hstack([SPOTS - 20, SPOTS + 20])
BOXES = PIXELS[:, [0, 3, 2, 1]] * ((0.1, -0.1) * 2) + (WEST, NORTH) * 2
CLASSES, SCORES = ["Dead", "枯死", "Dead"], [0.9, 0.5, 0.05]
HEADER = "xmin,ymin,xmax,ymax,label,score,image_path"
ROWS = [
    f"{','.join(map(str, box))},{name},{score},forest.tif"
    for box, name, score in zip(PIXELS, CLASSES, SCORES, strict=True)
]


@pytest.fixture(scope="module")
def forest(tmp_path_factory):
    return write(tmp_path_factory.mktemp("imagery") / "forest.tif", discs(1200, 700, SPOTS, 18))


def layer(**columns):
    columns = columns or {"label": CLASSES, "score": SCORES}
    return geopandas.GeoDataFrame(columns, geometry=shapely.box(*BOXES.T), crs=CRS)


def text(path, lines, encoding="utf-8"):
    path.write_text("\n".join(lines) + "\n", encoding)
    return path


def check(folder, classes=CLASSES, scores=SCORES):
    with open_survey(folder) as survey:
        trees = survey.trees()
        assert survey.events() == [] and trees.needs_review.all()
        found = trees.to_geodataframe().to_crs(CRS)
    assert found.bounds.to_numpy() == pytest.approx(BOXES, abs=0.1)
    assert (trees.classes.tolist(), trees.scores.tolist()) == (classes, scores)
    return found


def rows_of(folder):
    with (folder / "trees.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("name", "crs"),
    [("a.gpkg", CRS), ("a.shp", "EPSG:3857"), ("a.json", "EPSG:4326"), ("a.fgb", "EPSG:32650")],
)
def test_any_gis_format_and_crs(name, crs, forest, tmp_path):
    layer().to_crs(crs).to_file(tmp_path / name, driver="GeoJSON" if "json" in name else None)
    summary = run_survey(forest, tmp_path / "out", detections=tmp_path / name)
    check(tmp_path / "out")
    assert summary.hectares == pytest.approx(0.84, rel=0.01)
    with open_survey(tmp_path / "out") as survey:
        for tree in (1, 2, 3):  # the first lies on the seam between two windows
            picture = survey.picture(tree)
            pixels, (west, _, east, north) = from_jpeg(picture.jpeg), picture.bounds
            red = np.argwhere(pixels[..., 0] > 150).mean(axis=0)[::-1] + 0.5
            place = red * (east - west) / len(pixels) * (1, -1) + (west, north)
            assert place == pytest.approx(BOXES[tree - 1].reshape(2, 2).mean(axis=0), abs=0.2)


def wkt(boxes):
    return [f'"{shape.wkt}"' for shape in shapely.box(*boxes.T)]


TABLES = {
    "plain": [HEADER, *ROWS],
    "with row numbers and pixel shapes": [
        f",{HEADER},geometry",
        *(
            f"{n},{row},{shape}"
            for n, (row, shape) in enumerate(zip(ROWS, wkt(PIXELS), strict=True))
        ),
    ],
    "with shapes on the map": [
        f"{HEADER},geometry",
        *(f"{row},{shape}" for row, shape in zip(ROWS, wkt(BOXES), strict=True)),
    ],
    "corners on the map": [
        HEADER,
        *(
            f"{','.join(map(str, b))},{r.split(',', 4)[4]}"
            for b, r in zip(BOXES, ROWS, strict=True)
        ),
    ],
    "a title, semicolons and decimal commas": [
        "My detections",
        "",
        HEADER.upper().replace(",", ";"),
        *(row.replace(",", ";").replace("0.", "0,") for row in ROWS[::-1]),
        ";;;;;;",
    ],
    "a Windows path and an empty picture": [
        HEADER,
        *(row.replace("forest.tif", r"D:\flights\Forest.TIF") for row in ROWS),
        "0,0,0,0,Dead,0,forest.tif",
    ],
}


@pytest.mark.parametrize("form", TABLES)
def test_deepforest_s_csv(form, forest, tmp_path):
    path = text(tmp_path / "found.csv", TABLES[form])
    arguments = ["survey", forest, "--detections", path, "-o", tmp_path / "out"]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    assert set(check(tmp_path / "out").columns[-2:].str.lower()) == {"image_path", "geometry"}


def test_pixels_are_those_of_each_named_raster(tmp_path):
    turned = placed(0.1, 500) @ Affine.rotation(90)
    rasters = [write(tmp_path / "a.tif", discs(99, 99, [(20, 40)])), tmp_path / "b.tif"]
    write(rasters[1], discs(99, 99, [(20, 40)]), turned)
    rows = [f"10,20,30,60,x,0.{9 - n},{name}" for n, name in enumerate(("a.tif", "b.png", "c.tif"))]
    path = text(tmp_path / "found.csv", [HEADER, *rows])
    summary = run_survey(rasters, tmp_path / "out", detections=path)
    with open_survey(tmp_path / "out") as survey:
        bounds = shapely.bounds(survey.trees().outlines) - (WEST, NORTH) * 2
    assert bounds == pytest.approx(np.array([[1, -6, 3, -2], [44, -3, 48, -1]]))
    assert "pictures were not given: c.tif" in " ".join(summary.notes)


def test_coco_results(forest, tmp_path):
    results = [
        {"image_id": 7, "category_id": n, "bbox": [*box[:2], 40, 40], "score": score, "run": "b"}
        for box, n, score in zip(PIXELS.tolist(), (1, 2, 1), SCORES, strict=True)
    ]
    index = {"images": [{"id": 7, "file_name": "tiles/forest.tif", "width": 1200, "height": 700}]}
    index["categories"] = [{"id": 1, "name": "Dead"}, {"id": 2, "name": "枯死"}]
    files = {"results": results, "index": index, "whole": index | {"annotations": results}}
    for name, value in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(value))
    run_survey(forest, tmp_path / "a", detections=tmp_path / "results.json")
    assert check(tmp_path / "a", ["class 1", "class 2", "class 1"])["run"].tolist() == ["b"] * 3
    named = DetectionFile(tmp_path / "results.json", annotations=tmp_path / "index.json")
    for folder, detections in (("b", named), ("c", tmp_path / "whole.json")):
        run_survey(forest, tmp_path / folder, detections=detections)
        check(tmp_path / folder)


def test_points_get_a_width_and_per_cent_becomes_a_score(tmp_path):
    points = layer(Class=CLASSES, Confidence=[90, 50, 5], width=[4, 4, 4])
    points.geometry = points.centroid
    degrees = points.to_crs(4326)
    rows = (
        f"{p.y},{p.x},{c},{s}" for p, c, s in zip(degrees.geometry, CLASSES, SCORES, strict=True)
    )
    points.to_file(tmp_path / "a.gpkg")
    by_field = DetectionFile(tmp_path / "a.gpkg", point_width="width")
    sheet = text(tmp_path / "b.csv", ["Latitude,Longitude,label,conf", *rows])
    for folder, detections in (("a", by_field), ("b", sheet)):
        run_survey(None, tmp_path / folder, detections=detections)
        check(tmp_path / folder)
    with open_survey(tmp_path / "a") as survey:
        assert survey.trees().crs == CRS


def test_own_columns_are_kept_and_never_taken_for_results(forest, tmp_path):
    odd = 'plot"); DROP TABLE events; --'
    columns = {"id": [7, 8, 9], "label": CLASSES, "score": SCORES, "height m": [20.5, None, 3]}
    columns |= {"review": ["accepted"] * 3, "status": ["found"] * 3, "f": ["007", "=1+1", "9"]}
    layer(**columns, **{odd: [1, None, 3]}).to_file(tmp_path / "a.gpkg")
    out = run_survey(forest, tmp_path / "out", detections=tmp_path / "a.gpkg").folder
    check(out)
    with open_survey(out) as survey:
        survey.record([Event("review", 2, "accepted")])
    wiltwatch.write_report(out)
    expected = {"source_id": "7", "height m": "20.5", "f": "007", odd: "1", "review": ""}
    expected |= {"source_review": "accepted", "source_status": "found", "field": ""}
    first, second, _ = rows_of(out)
    assert first.items() >= expected.items()
    assert (second["f"], second[odd], second["height m"]) == ("'=1+1", "", "")
    stored = geopandas.read_file(out / "survey.gpkg", layer="trees").set_index("id")
    assert (stored.loc[2, "review"], stored.loc[2, "source_id"]) == ("accepted", 8)


@given(st.lists(st.sampled_from(["id", "ID", "source_id", "Lon", "x", "found", " a", "a", ""])))
def test_own_columns_have_names_of_their_own(names):
    fields = {name: np.array(["v"], object) for name in names}
    kept = own_columns(Features("file", np.empty(1), np.ones(1), fields), set())
    folded = {name.casefold() for name in kept}
    assert len(folded) == len(fields) and folded.isdisjoint([*RESERVED_COLUMNS, "x", "found", ""])


def test_a_threshold_and_targets_choose_what_is_listed(forest, tmp_path):
    path = text(tmp_path / "found.csv", TABLES["plain"])
    summary = run_survey(forest, tmp_path / "out", detections=path, threshold=0.2, targets=["dead"])
    with open_survey(tmp_path / "out") as survey:
        assert (summary.by_class, len(survey.candidates())) == ({"Dead": 1}, 3)


def test_with_no_imagery_the_field_work_still_runs(forest, tmp_path):
    layer().to_file(tmp_path / "old.gpkg")
    layer().iloc[:2].translate(0.3, 0).to_file(tmp_path / "new.gpkg")
    for name in ("old", "new"):
        arguments = ["survey", "--detections", tmp_path / f"{name}.gpkg", "-o", tmp_path / name]
        assert "without their imagery" in CliRunner().invoke(app, list(map(str, arguments))).output
    assert "hectares are only estimated" in (tmp_path / "old" / "report.html").read_text("utf-8")
    old, plot = tmp_path / "old", shapely.box(WEST, NORTH - 70, WEST + 50, NORTH)
    geopandas.GeoDataFrame({"name": ["west"]}, geometry=[plot], crs=CRS).to_file(
        tmp_path / "a.gpkg"
    )
    wiltwatch.count_areas(old, tmp_path / "a.gpkg")
    wiltwatch.export_survey(old, tmp_path / "pack")
    assert (tmp_path / "pack" / "trees.gpx").read_text("utf-8").count("<wpt") == 3
    wiltwatch.import_results(old, text(tmp_path / "back.csv", ["id,result", "2,felled"]))
    assert [row["field"] for row in rows_of(old)] == ["", "felled", ""]
    wiltwatch.compare_surveys(old, tmp_path / "new", tmp_path / "changes")
    assert rows_of(tmp_path / "changes")[0]["change"] == "unchanged"
    with open_survey(old) as survey:
        survey.record([Event("review", 1, "accepted")])
    with pytest.raises(WiltwatchError, match=r"has no mosaic.*--imagery"):
        wiltwatch.cut_survey(old, tmp_path / "tiles")


def test_what_is_reviewed_goes_out_as_yolo_or_coco(tmp_path):
    spots = np.mgrid[100:1200:200, 100:700:200].reshape(2, -1).T
    forest = write(tmp_path / "forest.tif", discs(1200, 700, spots, 18))
    rows = [f"{x - 20},{y - 20},{x + 20},{y + 20},Dead,0.5,forest.tif" for x, y in spots]
    out = tmp_path / "out"
    run_survey(forest, out, detections=text(tmp_path / "found.csv", [HEADER, *rows]))
    with open_survey(out) as survey:
        survey.record([Event("review", tree, "accepted") for tree in range(1, 16)])
        survey.record([Event("review", 16, "rejected")])
    for form in ("yolo", "coco"):
        arguments = ["dataset", "cut", out, "-o", tmp_path / form, "--tile", 200, "--format", form]
        assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    labels = [line for f in (tmp_path / "yolo").glob("labels/*/*") for line in f.open()]
    boxes = 0
    for split in ("train", "val", "test"):
        coco = COCO(tmp_path / "coco" / "annotations" / f"instances_{split}.json")
        for annotation in coco.anns.values():
            name = coco.imgs[annotation["image_id"]]["file_name"]
            x, y, width, height = annotation["bbox"]
            picture = Image.open(tmp_path / "coco" / "images" / split / name)
            assert picture.getpixel((x + width / 2, y + height / 2))[0] > 200
            assert (width, coco.cats[annotation["category_id"]]["name"]) == (40, "Dead")
            boxes += 1
    assert boxes == len(labels) == 15
    assert wiltwatch.check_dataset(tmp_path / "coco").classes == ["Dead"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([], "holds no detections"),
        (["1,2,x,4,a,0.5,forest.tif"], "row 2.*not all plain numbers"),
        (['"1,020",2,"1,060",40,a,0.5,forest.tif'], "row 2.*not all plain numbers"),
        (["1,2,30,40,a,high,forest.tif"], "has the score 'high'"),
        (["1,2,30,40,a,0.5,forest.tif"] * 2 + ["1,2,30,40,a,7,forest.tif"], "on one scale"),
        (["0.1,0.2,0.3,0.4,a,0.5,forest.tif"], "fractions of a picture"),
        (["1,2,30,40,a,0.5,tile_3.png"], r"pixels of tile_3\.png, but the imagery is forest\.tif"),
        (["5000,2,5030,40,a,0.5,forest.tif"], "does not fit .* 1,200 x 700 px"),
        (["0,0,1200,700,a,0.5,forest.tif"], "over 100 m wide"),
    ],
)
def test_a_doubtful_table_is_refused(rows, cause, forest, tmp_path):
    with pytest.raises(WiltwatchError, match=rf"found\.csv.*{cause}"):
        run_survey(
            forest, tmp_path / "out", detections=text(tmp_path / "found.csv", [HEADER, *rows])
        )
    assert not (tmp_path / "out").exists()


def test_other_mistakes_are_refused(forest, tmp_path):
    table, out = text(tmp_path / "found.csv", TABLES["plain"]), tmp_path / "out"
    layer().translate(5000, 0).to_file(tmp_path / "far.gpkg")
    corners = [{"image_id": 1, "bbox": box, "score": 0.5} for box in PIXELS.tolist()]
    (tmp_path / "corners.json").write_text(json.dumps(corners))
    for imagery, options, cause in (
        (None, {"detections": table}, "also give the imagery"),
        (forest, {"detections": tmp_path / "far.gpkg"}, "the nearest is 4.9 km away"),
        (forest, {"detections": tmp_path / "corners.json"}, "has boxes as corners"),
        (forest, {"detections": table, "model": "larch"}, "--model is for a survey by a model"),
        (forest, {"detections": table, "targets": ["Alive"]}, "has no class 'Alive'"),
        (None, {}, "Give the imagery"),
    ):
        with pytest.raises(WiltwatchError, match=cause):
            run_survey(imagery, out, **options)
    assert not out.exists()
