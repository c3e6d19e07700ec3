import json
import math

import numpy as np
import pytest
import scipy.stats
from datasets.makers import snapshot
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from wiltwatch.api.separability import dataset_separability
from wiltwatch.cli.dataset.commands import app
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.datasets.formats.write import write_dataset, write_picture
from wiltwatch.datasets.quality.separability import Moments, independent, jeffries_matusita
from wiltwatch.datasets.records import Dataset
from wiltwatch.datasets.regions import mask_sample
from wiltwatch.errors import WiltwatchError

BANDS = ["green", "red", "nir"]


def distance(one, other):
    every = np.arange(one.shape[1])[None]
    return jeffries_matusita(Moments.of(one), Moments.of(other), every)[0]


def test_worked_example():
    # Means 0 and 3, variances 1 and 4: B = 9 / (8 * 2.5) + ln(2.5 / 2) / 2 = 0.561572.
    one, other = np.array([[-1.0], [0], [1]]), np.array([[1.0], [3], [5]])
    assert distance(one, other) == pytest.approx(0.859376, abs=1e-6)


def test_it_is_the_integral_that_defines_it():
    random = np.random.default_rng(0)
    one, other = (random.normal(size=(50, 2)) @ random.normal(size=(2, 2)) + n for n in (0, 1))
    grid = np.stack(np.mgrid[-15:15:0.05, -15:15:0.05], axis=2)
    p, q = (scipy.stats.multivariate_normal(v.mean(0), np.cov(v.T)).pdf(grid) for v in (one, other))
    assert distance(one, other) == pytest.approx(((p**0.5 - q**0.5) ** 2).sum() * 0.05**2, 1e-4)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.floats(1e-4, 1e4), st.integers(1, 59))
def test_units_redundant_inputs_and_pooling_change_nothing(seed, gain, at):
    one, other = np.random.default_rng(seed).normal([[[0]], [[1]]], size=(2, 60, 2))
    wider = [np.c_[v * gain, v[:, 0] - v[:, 1], np.full(60, 0.1)] for v in (one, other)]
    assert distance(*wider) == pytest.approx(distance(other, one), abs=1e-4)
    parts = Moments.of(one[:at]) + Moments.of(one[at:])
    np.testing.assert_allclose(parts.scatter / 59, np.cov(one.T))


def test_inputs_that_follow_from_each_other_are_not_combined():
    inputs = ["ndvi", "nir/r", "gndvi", "rgri", "red"]
    assert independent(BANDS, inputs[:3], 2).tolist() == [[0, 2], [1, 2]]
    assert independent(BANDS, inputs[1:], 9).tolist() == [[0, 1, 3], [0, 2, 3], [1, 2, 3]]


@pytest.fixture(scope="module")
def chips(tmp_path_factory):
    """Wilt is darker in NIR by two deviations, but not in the hazy scene."""
    root, random = tmp_path_factory.mktemp("chips"), np.random.default_rng(0)
    for split, row in (("train", 0), ("train", 1), ("test", 2)):
        for scene, gap in (("clear_day", 400), ("hazy", 0)):
            for name, nir in (("forest", 4000), ("wilt", 4000 - gap)):
                pixels = random.normal([900, 600, nir], [30, 30, 200], (48, 48, 3))
                pixels[:4] = 0
                (folder := root / split / name).mkdir(parents=True, exist_ok=True)
                stem = f"{scene}_b00{row}x000_r{row}_c{len(name)}"
                write_picture(folder / stem, pixels.astype(np.uint16), BANDS)
    return root


def test_sources_ranking_and_dropping(chips, tmp_path):
    before = snapshot(chips)
    options = ["--drop-below", "0.5", "-o", str(tmp_path / "o"), "--size", "1", "--json"]
    report = json.loads(CliRunner().invoke(app, ["separability", str(chips), *options]).output)
    clear, hazy = (report["sources"][name][0]["distance"] for name in ("clear_day", "hazy"))
    assert clear == pytest.approx(2 * (1 - math.exp(-4 / 8)), abs=0.05)
    assert hazy < 0.01 < report["overall"][0]["distance"] < clear
    order = [combination["inputs"][0] for combination in report["combinations"]]
    assert order.index("nir") < order.index("ndvi") < order.index("red")
    kept = read_dataset(tmp_path / "o").splits
    assert [sample.image.name[:5] for sample in kept["train"]] == ["clear"] * 4
    assert (len(kept["test"]), snapshot(chips)) == (4, before)
    text = CliRunner().invoke(app, ["separability", str(chips)]).output
    assert f"{clear:.2f}" in text


def test_a_chip_without_a_source_is_dropped_if_it_looks_like_another_class(tmp_path):
    random = np.random.default_rng(0)
    for name, levels in (("a", [50] * 4), ("b", [*[200] * 30, 50])):
        (tmp_path / "in" / name).mkdir(parents=True)
        for number, level in enumerate(levels):
            pixels = random.normal(level, 5, (16, 16, 3)).astype(np.uint8)
            write_picture(
                tmp_path / "in" / name / f"{name}_{number}", pixels, ["red", "green", "blue"]
            )
    report = dataset_separability(tmp_path / "in", drop_below=0.5, output=tmp_path / "o")
    assert [path.name for path in report.dropped] == ["b_30.png"]


def test_masks_count_background_but_not_unlabelled_ground(tmp_path):
    pixels = np.random.default_rng(0).uniform(0.1, 0.5, (30, 30, 3)).astype(np.float32)
    pixels[:10, :, 2] += 0.2
    pixels[20:] = 0.9
    regions = np.repeat([1, 0, -1], 300).reshape(30, 30)
    sample = mask_sample(write_picture(tmp_path / "a", pixels, BANDS), regions, [0])
    write_dataset(Dataset(tmp_path, ["dead"], {"all": [sample]}, task="segment"), tmp_path / "d")
    [pair] = dataset_separability(tmp_path / "d", inputs=["NDVI", "green"]).overall
    green, red, nir = pixels.reshape(-1, 3).T.astype(float)
    values = np.c_[(nir - red) / (nir + red), green]
    assert (pair.first, pair.second) == ("background", "dead")
    assert pair.distance == pytest.approx(distance(values[:300], values[300:600]), abs=1e-4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"drop_below": 1.9}, "No sample of forest, wilt would be left"),
        ({}, "together with -o"),
        ({"drop_below": 1, "inputs": ["ndre"]}, "rededge"),
        ({"drop_below": 1, "classes": ["Wilt", "sea"]}, "no class 'sea'"),
        ({"drop_below": 1, "classes": ["Wilt"]}, "under two classes"),
    ],
)
def test_mistakes(chips, tmp_path, options, cause):
    with pytest.raises(WiltwatchError, match=cause):
        dataset_separability(chips, output=tmp_path / "o", **options)
    assert not (tmp_path / "o").exists()
