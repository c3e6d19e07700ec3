"""A survey made and read from Python."""

import json
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import rasterio
import shapely
from pyproj import Transformer
from rasters import CRS, NORTH, WEST, write
from toy_models import LEAF, SICK, toy_model

from wiltwatch import WiltwatchError, load_model, open_survey, run_survey

matplotlib.use("agg")
PATCH = (WEST + 3.2, NORTH - 3.2, WEST + 6.4, NORTH)


def made(folder, **card):
    """Return a chip model for 0.1 m pixels, and imagery in which one chip is sick."""
    pixels = np.full((64, 96, 3), LEAF, np.uint8)
    pixels = pixels + np.random.default_rng(0).integers(0, 16, pixels.shape, np.uint8)
    pixels[:32, 32:64] += np.array(SICK, np.uint8) - np.array(LEAF, np.uint8)
    colours, card = {"leaf": LEAF, "<sick>": SICK}, {"chip": 32, "look_alikes": ["leaf"]} | card
    return toy_model(folder / "model", "classify", colours, **card), write(folder / "a.tif", pixels)


@pytest.fixture(scope="module")
def summary(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survey")
    model, path = made(folder)
    with rasterio.open(path) as dataset:
        return run_survey(dataset, folder / "out", model=load_model(model))


def test_trees_carry_their_crs_and_give_geojson_after_the_survey_is_closed(summary):
    with open_survey(summary.folder) as survey:
        trees = survey.trees()
    assert trees.crs.to_epsg() == 4547 and trees[trees.scores > 2].crs == trees.crs
    (feature,) = json.loads(json.dumps(trees.__geo_interface__, allow_nan=False))["features"]
    outline = shapely.geometry.shape(feature["geometry"])
    to_degrees = Transformer.from_crs(CRS, "EPSG:4326", always_xy=True)
    assert outline.bounds == pytest.approx(to_degrees.transform_bounds(*PATCH), abs=1e-7)
    assert feature["properties"]["class"] == "<sick>" and feature["properties"]["hectares"] > 0
    assert trees[:0].__geo_interface__["features"] == []


def test_a_geodataframe_is_in_the_surveys_crs(summary):
    pytest.importorskip("geopandas")
    with open_survey(summary.folder) as survey:
        frame = survey.to_geodataframe()
    assert frame.crs.to_epsg() == 4547 and frame["class"].tolist() == ["<sick>"]
    assert frame.total_bounds == pytest.approx(PATCH, abs=0.01)


def test_without_geopandas_the_cure_is_named(summary, monkeypatch):
    monkeypatch.setitem(sys.modules, "geopandas", None)
    with open_survey(summary.folder) as survey, pytest.raises(WiltwatchError, match="pip install"):
        survey.to_geodataframe()


def test_the_map_and_the_notebook_views_show_the_trees(summary):
    dots = summary.plot().collections[-1].get_offsets()
    assert dots.tolist() == [pytest.approx([WEST + 4.8, NORTH - 1.6], abs=0.01)]
    with open_survey(summary.folder) as survey:
        for page in (survey._repr_html_(), summary._repr_html_()):
            assert "&lt;sick&gt;" in page and "<sick>" not in page


def test_a_data_set_without_a_finished_file_is_refused(tmp_path):
    _, path = made(tmp_path)
    with (
        rasterio.MemoryFile(path.read_bytes()) as memory,
        memory.open() as dataset,
        pytest.raises(WiltwatchError, match="only in memory"),
    ):
        run_survey(dataset, tmp_path / "out")
    with rasterio.open(path, "r+") as dataset, pytest.raises(WiltwatchError, match="for writing"):
        run_survey([dataset], tmp_path / "out")


def test_model_resolution_corrects_a_wrong_card(tmp_path):
    model, path = made(tmp_path, resolution=0.025)
    command = [sys.executable, "-m", "wiltwatch", "survey", path, "--model", model, "-o"]
    subprocess.run([*command, tmp_path / "out", "--model-resolution", "0.1"], check=True)
    with open_survey(tmp_path / "out") as survey:
        assert survey.settings["resolution"] == pytest.approx(0.1)
        assert survey.trees().outlines[0].bounds == pytest.approx(PATCH, abs=0.01)
    old = subprocess.run([*command, tmp_path / "old", "--resolution", "0.1"], capture_output=True)
    assert old.returncode == 2 and not (tmp_path / "old").exists()


def test_the_notebook_runs(tmp_path, monkeypatch):
    path = Path(__file__).parents[2] / "docs" / "tour.ipynb"
    cells = [c for c in json.loads(path.read_text("utf-8"))["cells"] if c["cell_type"] == "code"]
    monkeypatch.chdir(tmp_path)
    names = {}
    for cell in cells:
        assert cell["outputs"] == []
        exec("".join(cell["source"]), names)
    assert len(names["trees"]) == names["summary"].trees > 0 and len(names["found"]) > 0
    assert len(json.loads(Path("trees.geojson").read_text())["features"]) == len(names["trees"])
