"""Classes mapped for scoring, matching by centre, and a survey scored against true trees."""

import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rasterio.crs import CRS
from typer.testing import CliRunner

from wiltwatch import WiltwatchError, evaluate_model, evaluate_survey, open_survey
from wiltwatch.cli.main import app
from wiltwatch.geo.boxes import centres, match_centres
from wiltwatch.imagery.synthetic.forest import draw_forest
from wiltwatch.store.create import create_survey
from wiltwatch.store.records import Event, Plants

WEST, SOUTH, UTM = 608_000, 3_328_000, "EPSG:32650"


@given(st.integers(0, 10**6))
def test_matching_by_centre_agrees_with_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 100, (2, 25, 2))
    found, true = np.concatenate([corners, corners + rng.uniform(3, 40, (2, 25, 2))], axis=2)
    expected = []
    for middle in centres(found):
        holds = (true[:, :2] <= middle).all(axis=1) & (true[:, 2:] >= middle).all(axis=1)
        free = [row for row in np.flatnonzero(holds) if row not in expected]
        apart = np.linalg.norm(centres(true) - middle, axis=1)
        expected.append(min(free, key=apart.__getitem__, default=-1))
    assert match_centres(found, true).tolist() == expected


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    """Three crowns of two classes, in boxes half as wide as they are, and one living tree."""
    root = tmp_path_factory.mktemp("tiles")
    (root / "data.yaml").write_text("val: val\nnames: [Dead, sick, alive]\n")
    (root / "val").mkdir()
    pixels, boxes = draw_forest(400, 3)
    Image.fromarray(pixels).save(root / "val/a.png")
    rows = np.hstack([centres(boxes), (boxes[:, 2:] - boxes[:, :2]) / 2]) / 400
    rows = np.vstack([np.insert(rows, 0, [0, 1, 1], axis=1), [2, 0.95, 0.95, 0.05, 0.05]])
    np.savetxt(root / "val/a.txt", rows, "%g")
    return root


def test_classes_are_mapped_and_tight_boxes_match_by_centre(tiles, tmp_path):
    classes = {"dead": "discoloured", "SICK": "discoloured", "alive": None}
    by_iou = evaluate_model("discoloured", tiles, classes=classes)
    assert (by_iou.mean.boxes, by_iou.mean.recall) == (3, 0)
    assert by_iou.false_alarms_per_hectare is None
    report = evaluate_model(
        "discoloured", tiles, tmp_path / "scores", classes=classes, match="centre", resolution=0.1
    )
    assert (report.mean.recall, report.mean.ap50, report.mean.ap50_95) == (1, 1, None)
    assert report.false_alarms_per_hectare == 0


def test_the_command_merges_the_classes_of_a_model_too(tiles):
    merge = ["--class", "dead，sick,discoloured=tree", "--class", "alive=", "--match", "Center"]
    said = CliRunner().invoke(app, ["evaluate", "discoloured", str(tiles), *merge]).output
    assert "AP by centre" in said and "tree" in said and "100.0" in said
    assert "give the pictures' pixel size" in said


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "--class Dead=discoloured"),
        ({"classes": {"ded": "discoloured"}}, "no class 'ded'"),
        ({"match": "near"}, "iou or centre"),
    ],
)
def test_a_wrong_mapping_names_its_cure(tiles, options, cause):
    with pytest.raises(WiltwatchError, match=cause):
        evaluate_model("discoloured", tiles, **options)


def square(east, north, half=2):
    return shapely.Point(WEST + east, SOUTH + north).buffer(half, cap_style="square")


def layer(path, shapes, **columns):
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(shape),
            "properties": {name: values[row] for name, values in columns.items()},
        }
        for row, shape in enumerate(shapes)
    ]
    crs = {"type": "name", "properties": {"name": UTM}}
    path.write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": features}))
    return path


@pytest.fixture
def survey(tmp_path):
    """One searched hectare: a hit, a false alarm, a hit, and a hit under the threshold."""
    outlines = np.array([square(10, 10), square(90, 90), square(31, 10), square(50, 10)])
    names, scores = np.full(4, "discoloured", object), np.array([0.9, 0.8, 0.7, 0.1])
    settings = {"crs": CRS.from_string(UTM).to_wkt(), "classes": ["discoloured"]}
    settings |= {"look_alikes": [], "threshold": 0.5}
    (tmp_path / "survey").mkdir()
    create_survey(
        tmp_path / "survey/survey.gpkg", Plants(np.arange(1, 5), outlines, names, scores),
        square(50, 50, 50), {}, settings, unjudged=square(150, 50, 50),
    )  # fmt: skip
    return tmp_path / "survey"


TRUE = [square(east, 10) for east in (10, 30, 50, 70, 150, 500)]


@pytest.mark.parametrize("shapes", [TRUE, shapely.centroid(TRUE)])
def test_a_survey_is_scored_on_the_ground_that_it_searched(survey, shapes, tmp_path):
    scores = evaluate_survey(survey, layer(tmp_path / "true.geojson", shapes))
    assert (scores.true, scores.listed, scores.found) == (4, 3, 2)
    assert (scores.not_judged, scores.outside, scores.false_alarms_per_hectare) == (1, 1, 1)
    # Precision is 1 up to a recall of 0.25, and 3/4 up to 0.75.
    assert scores.ap == pytest.approx((26 + 50 * 0.75) / 101)


def test_a_review_changes_the_list_but_not_the_ap_of_the_model(survey, tmp_path):
    truth = layer(tmp_path / "true.geojson", TRUE)
    before = evaluate_survey(survey, truth)
    with open_survey(survey) as opened:
        opened.record([Event("review", 2, "rejected"), Event("review", 4, "accepted")])
    after = evaluate_survey(survey, truth)
    assert (after.precision, after.recall, after.ap) == (1, 0.75, before.ap)


def test_plots_limit_the_scored_ground(survey, tmp_path):
    truth, plots = layer(tmp_path / "a.geojson", TRUE), tmp_path / "plots.geojson"
    layer(plots, [square(20, 20, 20)])
    command = ["evaluate", str(survey), str(truth), "--plots", str(plots), "--json"]
    scores = json.loads(CliRunner().invoke(app, command).output)
    assert (scores["precision"], scores["recall"], scores["outside"]) == (1, 1, 4)
    assert scores["hectares"] == pytest.approx(0.16)


def test_living_trees_in_the_truth_are_never_counted_as_misses(survey, tmp_path):
    truth = layer(tmp_path / "a.geojson", TRUE[:4], status=["Dead", "dead", "Alive", "Alive"])
    with pytest.raises(WiltwatchError, match=r"'Dead', 'Alive'.*--class"):
        evaluate_survey(survey, truth)
    assert evaluate_survey(survey, truth, classes={"dead": "discoloured", "alive": ""}).recall == 1


def test_points_have_no_iou_and_a_reach(survey, tmp_path):
    truth = layer(tmp_path / "a.geojson", shapely.centroid(TRUE))
    assert evaluate_survey(survey, truth, within=0.5).found == 1
    with pytest.raises(WiltwatchError, match="--match centre"):
        evaluate_survey(survey, truth, match="iou")
