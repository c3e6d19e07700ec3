import numpy as np
import pytest
from rasters import placed, write
from typer.testing import CliRunner
from web.surveys import BLUE, CORNER_PLOT, HOSTILE, PIXEL, RED, UNSEEN, box, make_survey

from wiltwatch.api.dataset import cut_survey
from wiltwatch.cli.dataset.commands import app
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.pictures import picture_bands, read_bands, read_picture
from wiltwatch.imagery.mosaic.raster import read_header
from wiltwatch.store.records import Event
from wiltwatch.store.survey import open_survey
from wiltwatch.survey.common.imagery_links import imagery_record
from wiltwatch.web.review.decisions import Add, Judge, Search, Threshold, decide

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


@pytest.mark.parametrize(("task", "cure"), [("segment", "--masks"), ("classify", "--chips")])
def test_a_mask_or_chip_survey_is_not_cut_into_boxes(tmp_path, task, cure):
    folder = make_survey(tmp_path / "out", model={"card": {"task": task}})
    review(folder, *(Judge(tree, "accepted") for tree in (1, 3, 5)))
    with pytest.raises(WiltwatchError, match=cure):
        cut_survey(folder, tmp_path / "d", tile=256, ratio=(1, 1))
    assert not (tmp_path / "d").exists()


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
    with pytest.raises(WiltwatchError, match="Give it a mosaic"):
        cut_survey(folder, tmp_path / "d")
