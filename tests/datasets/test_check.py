import json

import cv2
import numpy as np
import pytest
from datasets.makers import BOX, make, texture, voc
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter
from typer.testing import CliRunner

from wiltwatch.api.dataset import check_dataset
from wiltwatch.cli.dataset.commands import app
from wiltwatch.datasets.duplicates import find_copies, fingerprint, joined, read_grey
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.datasets.quality.check import measure_blur
from wiltwatch.errors import WiltwatchError


def grey(seed):
    return np.array(texture(seed, (96, 64)).convert("L"))


@given(st.integers(0, 3), st.booleans(), st.floats(0.6, 2), st.floats(0.5, 1.2))
def test_a_turned_resized_regraded_copy_is_found(turns, flip, scale, gamma):
    copy = 255 * (np.rot90(grey(3)[:: -1 if flip else 1], turns) / 255) ** gamma
    copy = cv2.resize(copy, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    assert find_copies([fingerprint(one) for one in (*map(grey, range(8)), copy)]) == [(3, 8)]


def test_many_copies_form_one_set_each():
    prints = [fingerprint(grey(seed)) for seed in range(30)] * 20
    assert joined(600, find_copies(prints)) == list(range(30)) * 20


def test_empty_ground_does_not_make_tiles_alike():
    tiles = np.zeros((8, 640, 640), np.uint8)
    for seed in range(6):
        tiles[seed, :160, :100] = np.random.default_rng(seed).integers(90, 160, (160, 100))
    assert find_copies([fingerprint(tile) for tile in tiles]) == []


@pytest.mark.parametrize("sigma", [1.5, 3])
@pytest.mark.parametrize("contrast", [60, 200])
def test_blur_is_the_sigma_of_the_edges(sigma, contrast):
    stripes = np.tile(np.arange(320) // 40 % 2 * contrast + 20, (320, 1)).astype(np.uint8)
    blurred = cv2.GaussianBlur(stripes, (0, 0), sigma)
    assert measure_blur(blurred) == pytest.approx(sigma, rel=0.2)


@pytest.fixture
def flawed(tmp_path):
    size = (320, 320)
    files = {
        "train/a.jpg": texture(1, size),
        "train/a.xml": voc(("dead", BOX), ("dead", [0, 0, 20, 80]), size=size),
        "train/soft.jpg": texture(2, size).filter(ImageFilter.GaussianBlur(4)),
        "val/copy.jpg": texture(1, size).transpose(Image.TRANSPOSE),
        "val/copy.xml": voc(("ill", BOX), ("ill", [5, 5, 5, 9]), size=size),
        "val/short.jpg": texture(3, size),
    }
    short = make(tmp_path / "set", files) / "val" / "short.jpg"
    short.write_bytes(short.read_bytes()[:2000])
    return tmp_path / "set"


def test_check_reports_each_flaw(flawed, tmp_path):
    sheet = tmp_path / "sheet.png"
    result = CliRunner().invoke(app, ["check", str(flawed), "--json", "--sheet", str(sheet)])
    report = json.loads(result.stdout)
    assert result.exit_code == 1
    train = {"pictures": 2, "background": 1, "boxes": {"dead": 2, "ill": 0}}
    assert report["splits"]["train"] == train
    assert report["box_sizes"]["dead"] == {"smallest": 20, "median": 30, "largest": 40}
    assert [(p["file"], p["line"]) for p in report["problems"]] == [
        (str(flawed / "val" / "copy.xml"), 3),
        (str(flawed / "val" / "short.jpg"), None),
    ]
    assert [picture["image"] for picture in report["blurred"]] == [str(flawed / "train/soft.jpg")]
    assert [[c["split"] for c in s] for s in report["duplicates_across_splits"]] == [
        ["train", "val"]
    ]
    with Image.open(sheet) as picture:
        assert picture.getpixel((8 + 7, 36 + 14)) == (255, 225, 25)  # the left side of BOX
    with pytest.raises(WiltwatchError, match="already exists"):
        check_dataset(flawed, sheet=sheet)


def test_check_in_words(flawed):
    text = CliRunner().invoke(app, ["check", str(flawed)]).stdout
    assert "copy.xml, line 3: the box has no width" in text
    assert "val has no box of dead" in text


def test_check_explains_a_data_set_with_nothing_readable(tmp_path):
    make(tmp_path / "set", {"a.jpg": "", "a.xml": voc(("dead", BOX))})
    result = CliRunner().invoke(
        app, ["check", str(tmp_path / "set"), "--sheet", str(tmp_path / "s.jpg")]
    )
    assert (result.exit_code, "cannot be read as a picture" in result.stdout) == (1, True)


def test_the_real_leak_in_the_tomato_set(shared_data):
    samples = read_dataset(shared_data / "tomato-fruit").samples
    samples = [sample for sample in samples if sample.image.stem.startswith("t7")]
    pairs = find_copies([fingerprint(read_grey(sample, 64)) for sample in samples])
    assert [[samples[i].image.stem for i in pair] for pair in pairs] == [["t775", "t779"]]
