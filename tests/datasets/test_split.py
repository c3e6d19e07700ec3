import json

import numpy as np
import pytest
from datasets.makers import BOX, ROW, contents, make, snapshot, texture, voc
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

from wiltwatch.api.dataset import split_dataset
from wiltwatch.cli.dataset.commands import app
from wiltwatch.datasets import split
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.datasets.groups import group_samples
from wiltwatch.errors import WiltwatchError

SITES = [f"m{site:02}_{tile:04}" for site in range(10) for tile in range(2)]


def labelled(root, stems, name=lambda stem: "枯死"):
    files = {f"{stem}.jpg": None for stem in stems}
    return make(root, files | {f"{stem}.xml": voc((name(stem), BOX)) for stem in stems})


@given(
    st.lists(st.tuples(st.integers(0, 12), st.lists(st.integers(0, 3), max_size=4)), min_size=2),
    st.lists(st.floats(0.01, 10), min_size=2, max_size=5),
    st.integers(),
)
def test_groups_stay_whole_and_no_part_is_empty(pictures, shares, seed):
    groups = [group for group, _ in pictures]
    assume(len(set(groups)) >= len(shares))
    parts = split.share_out([np.array(labels, int) for _, labels in pictures], groups, shares, seed)
    assert set(parts) == set(range(len(shares)))
    assert len(set(zip(groups, parts, strict=True))) == len(set(groups))


@pytest.mark.parametrize("ratio", [(8, 1, 1), (7, 1, 2), (7, 2, 1), (6, 2, 2), (8, 2)])
def test_pictures_and_a_rare_class_follow_the_ratio(ratio):
    parts = split.share_out([np.array([int(i < 10)]) for i in range(100)], range(100), ratio)
    assert np.bincount(parts).tolist() == [part * 10 for part in ratio]
    assert np.bincount(parts[:10]).tolist() == list(ratio)


@pytest.mark.parametrize(
    ("stems", "options", "expected"),
    [
        pytest.param(SITES, {}, [i // 2 for i in range(20)], id="sites"),
        pytest.param(
            [f"plot_{i // 2}_{i}" for i in range(10)], {}, [i // 2 for i in range(10)], id="plots"
        ),
        pytest.param([f"IMG_{i}" for i in range(6)], {}, list(range(6)), id="camera"),
        pytest.param(["a_jpg.rf.0f", "a_jpg.rf.1e", "b_jpg.rf.2d"], {}, [0, 0, 1], id="roboflow"),
        pytest.param(["a_1", "a_2", "b_1"], {"by": "prefix"}, [0, 0, 1], id="prefix"),
        pytest.param(["x/a", "x/b", "y/a"], {"by": "folder"}, [0, 0, 1], id="folder"),
        pytest.param(["1p7", "2p8", "3p7"], {"pattern": r"\dp(\d)"}, [0, 1, 0], id="pattern"),
        pytest.param(SITES, {"by": "picture"}, list(range(20)), id="picture"),
    ],
)
def test_groups(tmp_path, stems, options, expected):
    samples = read_dataset(labelled(tmp_path, stems)).samples
    assert group_samples(samples, **options).numbers == expected


def test_a_prefix_that_names_the_class_is_not_a_site(tmp_path):
    samples = read_dataset(labelled(tmp_path, SITES, lambda stem: stem[:3])).samples
    assert group_samples(samples).rule == "picture"


def test_near_duplicates_stay_together_in_memory(tmp_path):
    labelled(tmp_path, "abcd")
    make(tmp_path, {"a.jpg": texture(50), "d.jpg": texture(50).transpose(Image.ROTATE_180)})
    for seed in range(4):
        dataset = split.split_dataset(read_dataset(tmp_path), (1, 0, 1), seed)
        assert list(dataset.splits) == ["train", "test"]
        assert sorted(map(list, contents(dataset).values()))[0] == ["a.jpg", "d.jpg"]


def test_split_is_repeatable_and_leaves_the_source_alone(tmp_path):
    before = snapshot(labelled(tmp_path / "in", SITES))
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        options = ["-o", str(tmp_path / name), "--ratio", "7:1:2", "--seed", str(seed), "--json"]
        result = CliRunner().invoke(app, ["split", str(tmp_path / "in"), *options])
        assert json.loads(result.stdout)["groups"] == 10
    assert snapshot(tmp_path / "a") == snapshot(tmp_path / "b") != snapshot(tmp_path / "c")
    assert snapshot(tmp_path / "in") == before
    written = contents(read_dataset(tmp_path / "a"))
    assert [len({name[:3] for name in files}) for files in written.values()] == [7, 1, 2]
    pooled = {name: boxes for files in written.values() for name, boxes in files.items()}
    assert pooled == {f"{stem}.jpg": [("枯死", BOX)] for stem in SITES}


def test_pictures_of_one_name_and_the_resolution_survive(tmp_path):
    stems = [f"{folder}/{name}" for folder in "wxyz" for name in ("a", "a-2")]
    files = {f"{stem}.jpg": None for stem in stems} | {f"{stem}.txt": ROW for stem in stems}
    make(tmp_path / "in", files | {"data.yaml": "names: [dead]\nresolution: 0.07"})
    split_dataset(tmp_path / "in", tmp_path / "out", ratio=(3, 1))
    dataset = read_dataset(tmp_path / "out")
    assert len({sample.image.read_bytes() for sample in dataset.samples}) == 8
    assert dataset.resolution == 0.07


@pytest.mark.parametrize(
    ("output", "options", "cause"),
    [
        ("out", {"ratio": (8,)}, "ratio 8 cannot"),
        ("out", {"ratio": (8, -1, 1)}, "ratio 8:-1:1 cannot"),
        ("out", {"group_by": "folder"}, "1 group"),
        ("out", {"pattern": "("}, "not a regular expression"),
        ("out", {"pattern": "site"}, "not in the name"),
        ("in/out", {}, "inside the data set"),
        (".", {}, "already exists"),
    ],
)
def test_mistakes_leave_nothing_behind(tmp_path, output, options, cause):
    labelled(tmp_path / "in", "abc")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(WiltwatchError, match=cause):
        split_dataset(tmp_path / "in", tmp_path / output, **options)
    assert sorted(tmp_path.rglob("*")) == before
