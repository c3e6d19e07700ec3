"""Another tool's model in each job that takes a model."""

import hashlib
import pickle
from contextlib import closing

import cv2
import numpy as np
import pytest
import shapely
import simulated_flight as sim
from outside_models import DISC, LICENCE, disc_finder, discs, ultralytics
from PIL import Image
from rasters import NORTH, WEST, placed, write
from scipy.spatial import KDTree
from typer.testing import CliRunner
from video import films

import wiltwatch
from wiltwatch import WiltwatchError, load_model, open_survey, run_survey
from wiltwatch.cli.main import app
from wiltwatch.imagery.mosaic.reader import open_mosaic
from wiltwatch.survey.mosaic.boxes import plan_boxes

SPOTS = films.scatter(40, 40, 600, 400, 53) * 1.0
"""They fall on every part of the windows, seams and corners included."""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return disc_finder(tmp_path_factory.mktemp("weights") / "best.onnx")


@pytest.fixture(scope="module")
def forest(tmp_path_factory):
    """Its pixels are half as wide as those of the model's input."""
    path = tmp_path_factory.mktemp("imagery") / "forest.tif"
    return write(path, discs(1280, 860, 2 * SPOTS, 22), placed(0.1))


def assert_each_once(found, true, within):
    gaps, nearest = KDTree(true).query(found)
    assert sorted(nearest) == list(range(len(true))) and gaps.max() < within


def test_a_survey_lists_each_tree_once_and_records_the_model(model, forest, tmp_path):
    arguments = ["survey", forest, "-o", tmp_path, "--model", model, "--model-resolution", "0.2"]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    with open_survey(tmp_path) as survey:
        trees, record = survey.trees(), survey.settings.model
    assert_each_once(trees.centres(), SPOTS * (0.2, -0.2) + (WEST, NORTH), 0.5)
    assert np.median(trees.crown_widths()) == pytest.approx(DISC * 0.2)
    digest = hashlib.sha256(model.read_bytes()).hexdigest()
    assert (record.name, record.sha256, record.licence) == ("best.onnx", digest, LICENCE)
    assert LICENCE in (tmp_path / "report.html").read_text("utf-8")


def test_a_recorded_resolution_needs_no_option(forest, tmp_path):
    said = {"model_type": '"Detector"', "resolution": "20", "class_names": '{"0": "tree"}'}
    model = disc_finder(tmp_path / "deepness.onnx", said)
    assert run_survey(forest, tmp_path / "out", model=model).by_class == {"tree": len(SPOTS)}
    assert len(wiltwatch.predict_images(forest, model=model)) == len(SPOTS)


def test_an_unknown_resolution_is_asked_for(model, forest, tmp_path):
    asked = r"best\.onnx does not record .* Give --model-resolution .* divide by 128"
    for job in (
        lambda: run_survey(forest, tmp_path / "out", model=model),
        lambda: wiltwatch.predict_images(forest, model=model),
        lambda: load_model(model).predict(np.zeros((99, 99, 3), "B"), resolution=0.1),
    ):
        with pytest.raises(WiltwatchError, match=asked):
            job()
    assert not (tmp_path / "out" / "survey.gpkg").exists()
    rows = wiltwatch.predict_images(forest, model=model, model_resolution=0.2)
    assert_each_once([((r.xmin + r.xmax) / 4, (r.ymin + r.ymax) / 4) for r in rows], SPOTS, 2.5)


def test_evaluate_and_compare_score_it(model, tmp_path):
    for split, number in (("train", 0), ("val", 1), ("val", 2)):
        spots = np.array([[60, 70], [190, 150]]) + 10 * number
        for folder in ("images", "labels"):
            (tmp_path / "data" / folder / split).mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(discs(256, 256, spots, 22))
        picture.save(tmp_path / "data/images" / split / f"{number}.png")
        rows = "".join(f"0 {x} {y} {48 / 256} {48 / 256}\n" for x, y in (spots / 256).tolist())
        (tmp_path / "data/labels" / split / f"{number}.txt").write_text(rows)
    (tmp_path / "data/classes.txt").write_text("dead\n")
    assert wiltwatch.evaluate_model(model, tmp_path / "data").mean.ap50 == pytest.approx(1)
    (row,) = wiltwatch.compare_models(tmp_path / "data", tmp_path / "out", models=[model]).rows
    assert (row.name, row.mean["f1"]) == ("best.onnx", pytest.approx(1))
    assert row.mean["megabytes"] == model.stat().st_size / 1e6


def test_a_watch_counts_each_plant(model, tmp_path):
    spots = films.scatter(300, 90, 900, 260)
    ground = films.ground(1200, 330, spots)
    frames = (films.view(ground, x, 165) for x in range(240, 960, 24))
    film = films.write_video(tmp_path / "film.avi", frames)
    options = {"model": model, "resolution": 0.1, "model_resolution": 0.1}
    assert wiltwatch.watch_video(film, tmp_path / "out", **options).plants == len(spots)


def test_a_flight_s_photos_are_surveyed(model, tmp_path):
    west, north, crs = 608_000, 3_328_000, "EPSG:32650"
    spots = np.array([[520, 560], [640, 610], [590, 700]])
    ground = cv2.cvtColor(films.ground(1200, 1200, spots), cv2.COLOR_BGR2RGB)
    world = sim.World(ground, west, north, 0.1, crs, sim.level)
    shots = sim.strips(np.array([west + 60, north - 60.0]), 3, 2, (12, 16), 50)
    sim.fly(tmp_path / "DCIM", world, sim.Lens(512, 384), shots)
    run_survey(tmp_path / "DCIM", tmp_path / "out", model=model, model_resolution=0.1)
    with open_survey(tmp_path / "out") as survey:
        assert_each_once(survey.trees().centres(), spots * (0.1, -0.1) + (west, north), 1.5)


def test_a_cluster_s_worker_gets_all_that_it_needs(forest, tmp_path):
    pytest.importorskip("distributed")
    from wiltwatch.survey.mosaic.cluster import Job

    disc_finder(tmp_path / "weights" / "last.onnx", ultralytics(["other"]))
    model = load_model(disc_finder(tmp_path / "weights" / "best.onnx"), model_resolution=0.2)
    with open_mosaic([forest], 0.2) as mosaic:
        sent = pickle.dumps(Job(mosaic, model, plan_boxes(mosaic, model, 0.25), 1))
    model.folder.unlink()
    job = pickle.loads(sent)
    mosaic, engine, plan = job.open(str(tmp_path))
    with closing(mosaic.files):
        (box,) = engine(discs(128, 128, [(50, 70)])).boxes
    assert shapely.box(*box).contains(shapely.Point(50, 70)) and plan.card == model.card


def test_it_is_not_converted(model, tmp_path):
    with pytest.raises(WiltwatchError, match="another tool's model"):
        wiltwatch.convert_model(model, tmp_path / "builds")
