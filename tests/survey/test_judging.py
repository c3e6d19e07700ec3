"""Stages, one box a crown, and the imagery and ground that the bundled model cannot judge."""

import csv

import cv2
import numpy as np
import pytest
import shapely
import simulated_flight as sim
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rasters import placed, write

from wiltwatch import WiltwatchError, load_model, open_survey, predict_images, run_survey
from wiltwatch.geo.boxes import Detections, centres, share_inside
from wiltwatch.imagery.io.pictures import read_picture
from wiltwatch.imagery.synthetic.forest import draw_forest
from wiltwatch.inference.crowns.stages import stage_names, stage_numbers
from wiltwatch.inference.decode import suppress

FOREST, CROWNS = draw_forest(900, 12)
"""Every fourth crown is grey, and the others are red."""
STAGES = ["red", "red", "red", "grey"] * 3


def as_grey(pixels):
    return np.repeat(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None], 3, axis=2)


def as_infrared(pixels):
    """Show near infrared, red and green. Foliage is bright in near infrared."""
    red, green, _ = pixels.astype(float).transpose(2, 0, 1)
    near = (1.2 * green + 2 * (green - red).clip(0)).clip(0, 255)
    return np.dstack([near, 0.7 * red, 0.7 * green]).astype(np.uint8)


def as_autumn(pixels):
    """Give every crown a shade of orange or yellow, in patches."""
    rng, light = np.random.default_rng(0), as_grey(pixels) / 125
    tints = rng.choice(np.float32([(205, 130, 65), (200, 160, 70), (170, 100, 70)]), (20, 20))
    return (light * cv2.resize(tints, pixels.shape[1::-1])).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("colour", "stage"),
    [((200, 110, 90), "red"), ((205, 180, 90), "fading"), ((165, 160, 165), "grey")],
)
@pytest.mark.parametrize("light", [0.5, 1.2])
def test_a_crown_has_the_stage_of_its_own_colour_in_any_light(colour, stage, light):
    pixels = np.full((60, 60, 3), (60, 120, 50), np.uint8)
    cv2.circle(pixels, (30, 30), 14, colour, -1)
    pixels[:, 36:] //= 4  # its shaded side
    lit = (pixels * light).astype(np.uint8)
    assert stage_names(stage_numbers(lit, np.array([[10.0, 10, 50, 50]]))).tolist() == [stage]


def test_a_box_at_or_past_the_edge_has_a_stage():
    pixels = np.full((20, 20, 3), (200, 110, 90), np.uint8)
    boxes = np.array([[-9, -9, 3, 3], [19.7, 19.7, 30, 30], [5, 5, 5.1, 5.1]])
    assert stage_names(stage_numbers(pixels, boxes)).tolist() == ["red"] * 3


@given(st.integers(0, 10**6))
def test_no_crown_is_mostly_inside_another_and_each_dropped_one_is_in_a_better(seed):
    rng = np.random.default_rng(seed)
    corners, sides = rng.uniform(0, 150, (60, 2)), rng.uniform(5, 60, (60, 2))
    found = Detections(np.hstack([corners, corners + sides]), rng.random(60), np.zeros(60, int))
    kept = suppress(found, crowns=True)[0]
    nested = share_inside(found.boxes[:, None], found.boxes[kept]) > 0.5
    assert (nested[kept] == np.eye(len(kept))).all()
    assert (nested & (found.scores[:, None] <= found.scores[kept])).any(axis=1).all()


def test_a_survey_gives_each_tree_its_stage_and_says_that_misses_are_unmeasured(tmp_path):
    summary = run_survey(write(tmp_path / "a.tif", FOREST), tmp_path / "out")
    assert summary.by_stage == {"red": 9, "grey": 3} and summary.unjudged_hectares == 0
    assert "not measured" in summary.cautions[0]
    with (tmp_path / "out/trees.csv").open(encoding="utf-8-sig") as file:
        assert sorted(row["stage"] for row in csv.DictReader(file)) == sorted(STAGES)


def test_an_empty_list_is_not_called_healthy(tmp_path):
    summary = run_survey(write(tmp_path / "a.tif", draw_forest(500, 0)[0]), tmp_path / "out")
    assert summary.trees == 0 and "does not show that the forest is healthy" in summary.cautions[0]


def test_predict_gives_stages(tmp_path):
    found = load_model().predict(FOREST)
    nearest = np.linalg.norm(centres(CROWNS)[:, None] - centres(found.boxes), axis=2).argmin(axis=1)
    assert found.stages[nearest].tolist() == STAGES
    Image.fromarray(FOREST).save(tmp_path / "a.png")
    predict_images(tmp_path / "a.png", tmp_path / "boxes.csv")
    with (tmp_path / "boxes.csv").open(encoding="utf-8-sig") as file:
        assert [row["stage"] for row in csv.DictReader(file)] == found.stages.tolist()


@pytest.mark.parametrize(("change", "cause"), [(as_grey, "is grey"), (as_infrared, "infrared")])
def test_imagery_without_true_colour_is_refused(change, cause, tmp_path):
    path = write(tmp_path / "a.tif", change(FOREST))
    with pytest.raises(WiltwatchError, match=rf"a\.tif .*{cause}"):
        run_survey(path, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(WiltwatchError, match=cause):
        load_model().predict(change(FOREST))
    assert run_survey(path, tmp_path / "out", all_ground=True).hectares == pytest.approx(0.81, 0.02)


@pytest.mark.parametrize("change", [as_autumn, as_grey])
def test_a_stand_that_cannot_be_judged_is_mapped_and_lists_nothing(change, tmp_path):
    pixels = np.tile(FOREST[::2, ::2], (1, 4, 1))
    pixels[:, 1350:] = change(pixels[:, 1350:])
    summary = run_survey(write(tmp_path / "a.tif", pixels, placed(0.2)), tmp_path / "out")
    assert 0.6 < summary.unjudged_hectares < 0.9 and "could not judge" in summary.cautions[-1]
    assert summary.hectares + summary.unjudged_hectares == pytest.approx(3.24, 0.01)
    with open_survey(tmp_path / "out") as survey:
        west, unjudged, trees = survey.imaged().bounds[0], survey.unjudged(), survey.trees()
        assert unjudged.bounds[0] - west > 255
        assert not shapely.intersects_xy(unjudged, survey.detections().centres()).any()
        assert (trees.centres()[:, 0] - west < 265).sum() >= 34
        assert set(survey.picture_ids()) <= {0, *survey.detections().ids.tolist()}


def test_a_large_group_of_red_crowns_is_an_outbreak_and_not_autumn(tmp_path):
    pixels = draw_forest(1200, 0)[0]
    pixels[400:750, 400:750] = as_autumn(pixels[400:750, 400:750])
    summary = run_survey(write(tmp_path / "a.tif", pixels), tmp_path / "out")
    assert summary.unjudged_hectares == 0 and summary.trees > 0


def test_photos_get_stages_and_autumn_ground_is_not_judged(tmp_path):
    pixels = draw_forest(1500, 0, seed=1)[0]
    pixels[300:1200, 300:1200] = FOREST
    shots = sim.strips(np.array([608_075, 3_327_925.0]), 3, 2, (14, 22), 60, heading=0)
    summaries = []
    for name, ground in (("summer", pixels), ("autumn", as_autumn(pixels))):
        world = sim.World(ground, 608_000, 3_328_000, 0.1, "EPSG:32650", sim.rolling)
        sim.fly(tmp_path / name, world, sim.Lens(512, 384), shots)
        summaries.append(run_survey(tmp_path / name, tmp_path / f"{name}-out"))
    summer, autumn = summaries
    assert summer.unjudged_hectares == 0 and sum(summer.by_stage.values()) == summer.trees
    assert summer.by_stage["red"] > summer.by_stage.get("grey", 0) > 0
    assert autumn.unjudged_hectares > 0.9 * summer.hectares and autumn.trees == 0


def test_real_autumn_forest_is_not_judged_and_real_beetle_kill_is(shared_data, caplog):
    model, autumn = load_model(), sorted((shared_data / "other-ground/autumn").iterdir())[9]
    every = predict_images(autumn, resolution=0.2, all_ground=True)
    assert len(predict_images(autumn, resolution=0.2)) < len(every) / 3
    assert f"not judged in {autumn.name}" in caplog.text
    for plot in (shared_data / "open-stands/images/val").iterdir():
        assert model.predict(read_picture(plot)).unjudged_share() == 0


def test_real_colour_infrared_is_refused_and_its_true_colour_is_not(shared_data):
    model, path = load_model(), min((shared_data / "dead-tree-masks/val/images").iterdir())
    with pytest.raises(WiltwatchError, match="infrared"):
        model.predict(path, resolution=0.6, bands=["green", "blue", "other", "red"])
    assert model.predict(path, resolution=0.6).unjudged_share() < 0.5
