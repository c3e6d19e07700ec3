import itertools
import json

import numpy as np
import pytest
import rasterio
import shapely
from datasets.test_cut import save
from rasters import CRS, NORTH, WEST, placed, write
from typer.testing import CliRunner

from wiltwatch.api.dataset import cut_dataset, split_dataset
from wiltwatch.cli.dataset.commands import app
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.datasets.groups import source_images
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.vectors.reproject import reproject_shapes
from wiltwatch.imagery.io.pictures import picture_bands, read_bands

BANDS = ["green", "red", "rededge", "nir"]
ROWS, COLUMNS = np.indices((256, 256))
SCENE = np.dstack([ROWS + 1000, COLUMNS + 1000, ROWS * 0 + 60000, ROWS * COLUMNS]).astype(np.uint16)
"""Each pixel tells where it is."""


def square(left, top, right, bottom):
    return shapely.box(WEST + left, NORTH - bottom, WEST + right, NORTH - top)


def spot(column, row):
    return shapely.Point(WEST + column, NORTH - row)


def window(sample):
    pixels = read_bands(sample.image, BANDS)
    top, left = pixels[0, 0, :2].astype(int) - 1000
    where = np.s_[top : top + sample.height, left : left + sample.width]
    np.testing.assert_array_equal(pixels, SCENE[where], strict=True)
    return where


@pytest.fixture
def scene(tmp_path):
    return write(tmp_path / "july.tif", SCENE, placed(1), names=BANDS)


def test_masks_keep_depth_touching_crowns_and_the_area(scene, tmp_path):
    boxes = [(10, 10, 20, 20), (20, 10, 30, 20), (120, 100, 140, 110), (70, 200, 90, 240)]
    kinds = ["dead", "dead", "dying", "dead"]
    shapes = reproject_shapes(np.array([square(*box) for box in boxes]), CRS, 4326)
    labels = save(tmp_path / "c.gpkg", shapes, "EPSG:4326", **{"class": kinds})
    area = save(tmp_path / "a.gpkg", [square(0, 0, 256, 230)], CRS)
    options = ["--labels", labels, "--area", area, "--masks", "--tile", 64, "--ratio", "1:1"]
    result = CliRunner().invoke(app, list(map(str, ["cut", scene, "-o", tmp_path / "o", *options])))
    assert "green, red, rededge, nir; 1 m a pixel" in result.output
    truth = np.zeros((256, 256), np.uint8)
    for (left, top, right, bottom), kind in zip(boxes, kinds, strict=True):
        truth[top:bottom, left:right] = 1 + (kind == "dying")
    truth[230:] = 255
    dataset = read_dataset(tmp_path / "o")
    assert (dataset.task, dataset.classes, dataset.resolution) == ("segment", ["dead", "dying"], 1)
    assert sorted(len(sample.labels) for sample in dataset.samples) == [0] * 4 + [1, 1, 1, 2]
    for sample in dataset.samples:
        assert (sample.mask() == truth[window(sample)]).all()
    assert set(source_images(dataset.samples)) == {"july"}


@pytest.mark.parametrize(
    ("names", "keep", "suffix", "saved"),
    [
        (BANDS, None, ".tif", BANDS),
        (["blue", "green", "red", "nir"], None, ".jpg", ["red", "green", "blue"]),
        (["blue", "green", "red", "nir"], ["NIR", "red"], ".tif", ["nir", "red"]),
        (["p", "q", "s", "t"], ["all"], ".tif", ["p", "q", "s", "t"]),
    ],
)
def test_boxes_are_rgb_where_they_can_be(scene, tmp_path, names, keep, suffix, saved):
    labels = save(tmp_path / "c.gpkg", [spot(20, 20), spot(200, 200)], CRS)
    options = {"bands": names, "keep": keep, "crown": 9, "tile": 64, "ratio": (1, 1)}
    cut_dataset([scene], labels, tmp_path / "o", **options)
    sample = read_dataset(tmp_path / "o").samples[0]
    assert (sample.image.suffix, picture_bands(sample.image, sample.bands)) == (suffix, saved)


def test_chips_are_pure_placed_named_and_apart(scene, tmp_path):
    (tmp_path / "later").mkdir()
    later = write(tmp_path / "later" / "july.tif", SCENE[:, 64:], placed(1, 64), names=BANDS)
    shapes = [square(0, 0, 256, 128), square(64, 32, 128, 96), square(0, 128, 64, 256)]
    points = [(150, 200), (158, 204), (166, 200), (220, 160), (254, 254), (200, 40)]
    shapes += [spot(*point) for point in points]
    kinds = ["forest", "wilt", "water", *["wilt"] * 6]
    labels = save(tmp_path / "g.gpkg", shapes, CRS, **{"class": kinds})
    report = cut_dataset([scene, later], labels, tmp_path / "o", task="classify", tile=32, block=32)
    assert any("overlapped" in warning for warning in report.warnings)
    split_dataset(tmp_path / "o", tmp_path / "again", ratio=(1, 1))
    for folder in ("o", "again"):
        dataset = read_dataset(tmp_path / folder)
        used = {split: np.zeros((256, 256), bool) for split in dataset.splits}
        found = {name: set() for name in dataset.classes}
        for split, samples in dataset.splits.items():
            for sample in samples:
                rows, columns = where = window(sample)
                used[split][where] = True
                found[sample.image.parent.name].add((columns.start, rows.start))
                with rasterio.open(sample.image) as file:
                    assert file.crs == CRS
                    assert file.transform == placed(1, columns.start, rows.start)
        assert not any((a & b).any() for a, b in itertools.combinations(used.values(), 2))
        assert len(set(source_images(dataset.samples))) == 2
        assert found["water"] == set(itertools.product((0, 32), (128, 160, 192, 224)))
        inner = set(itertools.product((64, 96), (32, 64)))
        assert inner | {(204, 144), (184, 24)} < found["wilt"]
        assert found["wilt"] - inner <= {(x - 16, y - 16) for x, y in points if x < 250}
        assert len(found["forest"]) >= 24
        assert not found["forest"] & (inner | {(192, 32)})


def test_chips_are_200_pixels_by_default(tmp_path):
    scene = write(
        tmp_path / "s.tif",
        np.random.default_rng(0).integers(1, 255, (400, 400, 3), "u1"),
        placed(1),
    )
    shapes = [square(0, 0, 200, 400), square(200, 0, 400, 400)]
    labels = save(tmp_path / "g.gpkg", shapes, CRS, **{"class": ["a", "b"]})
    options = ["--labels", labels, "--chips", "--ratio", "1:1", "--json", "-o", tmp_path / "o"]
    report = json.loads(CliRunner().invoke(app, list(map(str, ["cut", scene, *options]))).output)
    assert report["splits"]["val"]["boxes"] == {"a": 1, "b": 1}
    assert {sample.width for sample in read_dataset(tmp_path / "o").samples} == {200}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"task": "classify", "tile": 512}, "No label .* has a whole chip"),
        ({"task": "classify", "crown": 4}, "do not go with --chips"),
        ({"task": "segment"}, "have no size"),
        ({"keep": ["blue"], "crown": 4}, "needs one band each of blue"),
    ],
)
def test_mistakes_leave_nothing_behind(scene, tmp_path, options, cause):
    labels = save(tmp_path / "c.gpkg", [spot(20, 20)], CRS)
    with pytest.raises(WiltwatchError, match=cause):
        cut_dataset([scene], labels, tmp_path / "o", **options)
    assert not (tmp_path / "o").exists()


@pytest.mark.parametrize("task", ["segment", "classify"])
def test_a_folder_of_band_files_is_one_source(tmp_path, task):
    (folder := tmp_path / "grove").mkdir()
    for place, name in enumerate(["Green", "Red", "RedEdge", "NIR"]):
        write(folder / f"result_{name}.tif", SCENE[..., [place]], placed(1))
    labels = save(tmp_path / "c.gpkg", [square(0, 0, 64, 64), square(128, 128, 192, 192)], CRS)
    cut_dataset([folder], labels, tmp_path / "o", task=task, tile=64, ratio=(1, 1), background=0)
    samples = read_dataset(tmp_path / "o").samples
    assert sorted(window(sample)[0].start for sample in samples) == [0, 128]
    assert source_images(samples) == ["grove"] * 2
