from collections import Counter

import numpy as np
import pytest
from PIL import Image
from rasters import placed, write
from typer.testing import CliRunner
from web.surveys import BLUE, CORNER_PLOT, GREEN, HOSTILE, PIXEL, RED, UNSEEN, box, make_survey

from wiltwatch.api.dataset import cut_survey
from wiltwatch.api.review import start_labelling
from wiltwatch.cli.dataset.commands import app
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.pictures import picture_bands, read_bands, read_picture
from wiltwatch.imagery.mosaic.raster import read_header
from wiltwatch.store.records import Event
from wiltwatch.store.survey import open_survey
from wiltwatch.survey.common.imagery_links import imagery_record
from wiltwatch.web.review.decisions import Add, Judge, Name, Search, Threshold, decide

CROWN = (6 / PIXEL) ** 2


def review(folder, *decisions):
    with open_survey(folder) as survey:
        for decision in decisions:
            decide(survey, decision)


def seen_in(dataset):
    """Return crowns' worth of red inside and outside boxes, of blue, and the hectares shown."""
    totals = np.zeros(4)
    for sample in read_dataset(dataset).samples:
        pixels = read_picture(sample.image).astype(int)
        red, blue = (np.abs(pixels - colour).max(axis=2) < 50 for colour in (RED, BLUE))
        boxed = np.zeros_like(red)
        for left, top, right, bottom in sample.boxes.round().astype(int):
            boxed[top:bottom, left:right] = True
        totals += [
            part.sum() for part in (red & boxed, red & ~boxed, blue, pixels.max(axis=2) > 55)
        ]
    return totals / (CROWN, CROWN, CROWN, 10_000 / PIXEL**2)


def test_only_reviewed_ground_is_shown_and_rejections_are_negatives(folder, tmp_path):
    review(folder, Judge(1, "accepted"), Judge(2, "rejected"), Judge(3, "accepted"))
    review(folder, Judge(5, "rejected"), Add(box(*UNSEEN), "red"), Add(box(30, 12), "red"))
    review(folder, Search(CORNER_PLOT))  # tree 4 is never looked at
    options = ["cut", str(folder), "-o", str(tmp_path / "d"), "--tile", "256", "--ratio", "1:1"]
    assert CliRunner().invoke(app, [*options, "--background", "0"]).exit_code == 0
    patch = (6 * 1.4) ** 2 / 10_000
    assert seen_in(tmp_path / "d") == pytest.approx(
        (4, 0, 2, 0.25 + 2 * patch), rel=0.02, abs=0.003
    )
    dataset = read_dataset(tmp_path / "d")
    assert (dataset.classes, dataset.resolution) == (["red", HOSTILE, "green"], PIXEL)


def test_a_tree_that_is_listed_after_its_plot_was_searched_is_blacked_out(folder, tmp_path):
    review(folder, Judge(1, "accepted"), Judge(2, "rejected"), Judge(3, "accepted"))
    review(folder, Add(box(*UNSEEN), "red"), Search(CORNER_PLOT), Threshold(0.1))
    cut_survey(folder, tmp_path / "d", tile=256, ratio=(1, 1))
    assert seen_in(tmp_path / "d")[:3] == pytest.approx((3, 0, 1), abs=0.03)


def test_a_tree_that_a_crew_did_not_find_is_no_label(folder, tmp_path):
    review(folder, *(Judge(tree, "accepted") for tree in (1, 3, 5)))
    with open_survey(folder) as survey:
        survey.record([Event("field", 5, "not found")])
    report = cut_survey(str(folder), str(tmp_path / "d"), tile=256, ratio=(1, 1))
    assert seen_in(tmp_path / "d")[:3] == pytest.approx((2, 0, 0), abs=0.03)
    assert "No plot has been searched" in report.warnings[-1]


def test_mistakes_leave_nothing_behind(folder, tmp_path):
    with pytest.raises(WiltwatchError, match="no accepted tree"):
        cut_survey(folder, tmp_path / "d")
    for arguments, cure in (
        ([folder, "--crown", 5], "goes with"),
        ([tmp_path / "forest.tif"], "Give --labels"),
    ):
        result = CliRunner().invoke(app, ["cut", *map(str, arguments), "-o", str(tmp_path / "d")])
        assert cure in str(result.exception)
    review(folder, Judge(1, "accepted"))
    (tmp_path / "forest.tif").unlink()
    with pytest.raises(WiltwatchError, match="--imagery"):
        cut_survey(folder, tmp_path / "d")
    assert not (tmp_path / "d").exists()


def test_a_renamed_class_is_cut_under_its_new_name(folder, tmp_path):
    review(folder, *(Judge(tree, "accepted") for tree in (1, 4, 5)), Name("枯死", "red"))
    cut_survey(folder, tmp_path / "d")
    dataset = read_dataset(tmp_path / "d")
    assert dataset.classes == ["枯死", HOSTILE, "green"]
    assert {label for sample in dataset.samples for label in sample.labels} == {0}


@pytest.mark.parametrize("healthy", [[], ["green"]])
def test_a_mask_survey_gives_masks(tmp_path, healthy):
    folder = make_survey(tmp_path / "s", model={"card": {"task": "segment", "healthy": healthy}})
    review(folder, Judge(1, "accepted"), Judge(2, "rejected"), Judge(4, "accepted"))
    review(folder, Judge(5, "rejected"), Add(box(*UNSEEN), "red"), Add(box(30, 12), "red"))
    review(folder, Search(CORNER_PLOT))  # tree 3 is never looked at
    cut_survey(folder, tmp_path / "d", tile=256, ratio=(1, 1))
    dataset, found = read_dataset(tmp_path / "d"), Counter()
    for sample in dataset.samples:
        pixels, mask = read_picture(sample.image).astype(int), sample.mask()
        for colour in (RED, BLUE, GREEN):
            found.update((colour, v) for v in mask[(pixels == colour).all(axis=2)].tolist())
    disc = np.pi / 4 * CROWN
    assert (dataset.task, dataset.classes) == ("segment", ["red", HOSTILE, "green"])
    assert found[RED, 1] == pytest.approx(4 * disc, rel=0.03)
    assert found[RED, 0] == pytest.approx(4 * (CROWN - disc), rel=0.1)  # only the boxes' corners
    assert found[BLUE, 3] == pytest.approx(2 * disc * len(healthy), rel=0.03)
    assert found[BLUE, 0] + found[BLUE, 3] == 2 * CROWN
    assert found[GREEN, 0] == pytest.approx((50 / PIXEL) ** 2, rel=0.05)


@pytest.mark.parametrize(
    ("look_alikes", "other"), [(["green"], "green"), (["green", HOSTILE], "not affected")]
)
def test_a_chip_survey_gives_chips(tmp_path, look_alikes, other):
    made = {"model": {"card": {"task": "classify"}}, "unit": "patch", "chip_m": 8}
    folder = make_survey(tmp_path / "s", look_alikes=look_alikes, **made)
    review(folder, Judge(1, "accepted"), Judge(2, "rejected"), Judge(4, "accepted"))
    review(folder, Judge(5, "rejected"), Add(box(*UNSEEN), "red"), Add(box(30, 12), "red"))
    review(folder, Search(CORNER_PLOT))
    cut_survey(folder, tmp_path / "d", ratio=(1, 1))
    dataset, middles = read_dataset(tmp_path / "d"), Counter()
    for sample in dataset.samples:
        pixels = read_picture(sample.image)
        middles[dataset.classes[sample.labels[0]], tuple(pixels[16, 16].tolist())] += 1
        assert pixels.shape == (32, 32, 3)
    assert dataset.task == "classify"
    assert middles == {("red", RED): 4, (other, BLUE): 2, (other, GREEN): 4}


def test_chips_are_cut_as_the_model_was_trained_on_them(tmp_path):
    made = {"model": {"card": {"task": "classify", "scale": 2}}, "unit": "patch", "chip_m": 8}
    review(
        folder := make_survey(tmp_path / "s", **made), Judge(1, "accepted"), Judge(4, "accepted")
    )
    assert cut_survey(folder, tmp_path / "d", ratio=(1, 1)).resolution == PIXEL


def test_a_patch_of_several_chips_gives_each_of_them(tmp_path):
    made = {"model": {"card": {"task": "classify"}}, "unit": "patch", "chip_m": 4}
    folder = make_survey(
        tmp_path / "s", [(21, 21, "red", 0.9, RED), (121, 71, "red", 0.9, RED)], **made
    )
    review(folder, Judge(1, "accepted", box=box(21, 21, 6)), Judge(2, "accepted"))
    cut_survey(folder, tmp_path / "d", resolution=PIXEL / 2, ratio=(1, 1))
    chips = [read_picture(sample.image) for sample in read_dataset(tmp_path / "d").samples]
    red = sum((chip[..., 0] > 130).sum() for chip in chips) * (PIXEL / 2) ** 2
    assert len(chips) == 9 + 1 and red == pytest.approx(6**2 + 4**2, rel=0.03)


def test_finished_plain_pictures_become_a_data_set(tmp_path):
    (pictures := tmp_path / "leaves").mkdir()
    for number in range(4):
        noise = np.random.default_rng(number).integers(0, 255, (30, 40, 3), np.uint8)
        Image.fromarray(noise).resize((400, 300)).save(pictures / f"{number}.png")
    start_labelling(pictures, folder := tmp_path / "labels", ["spot"])
    with pytest.raises(WiltwatchError, match="no finished picture"):
        cut_survey(folder, tmp_path / "d")
    plots = [(0, -1), (1, -1), (0, -2), (1, -2)]
    # A picture is 48 by 36 units, in the middle of a plot of 50.
    boxes = [Add((50 * x + 1, 50 * y + 25, 50 * x + 13, 50 * y + 43), "spot") for x, y in plots]
    review(folder / "labels.gpkg", *boxes, *map(Search, plots[:3]))
    report = cut_survey(folder, tmp_path / "d", ratio=(2, 1))
    samples = read_dataset(tmp_path / "d").samples
    assert sorted(sample.image.name for sample in samples) == ["0.png", "1.png", "2.png"]
    assert [s.boxes.round().tolist() for s in samples] == [[[0, 0, 100, 150]]] * 3
    assert "1 label(s) are in pictures that nobody" in report.warnings[-1]


@pytest.mark.parametrize(
    ("sources", "kept"), [(["nir", "red"], ["nir", "red"]), ([], ["green", "red", "nir"])]
)
def test_other_bands_are_kept_and_not_passed_off_as_rgb(tmp_path, sources, kept):
    values = {"green": 700, "red": 400, "nir": 5000}
    pixels = np.full((800, 800, 3), list(values.values()), np.uint16)
    raster = read_header(write(tmp_path / "ms.tif", pixels, placed(PIXEL), names=list(values)))
    card = {"spectra": {"sources": dict.fromkeys(sources)}}
    imagery = [imagery_record(raster, tmp_path / "out")]
    folder = make_survey(
        tmp_path / "out", imagery=imagery, model={"card": card} if sources else None
    )
    review(folder, *(Judge(tree, "accepted") for tree in (1, 3, 5)))
    assert cut_survey(folder, tmp_path / "d", tile=256, ratio=(1, 1)).bands == kept
    for sample in read_dataset(tmp_path / "d").samples:
        assert picture_bands(sample.image) == kept
        assert read_bands(sample.image, kept).max(axis=(0, 1)).tolist() == [values[n] for n in kept]


def test_a_survey_of_photos_asks_for_a_mosaic(tmp_path):
    review(folder := make_survey(tmp_path / "out", imagery=[]), Judge(1, "accepted"))
    with pytest.raises(WiltwatchError, match="has no mosaic"):
        cut_survey(folder, tmp_path / "d")
