import json
import re

import numpy as np
import pytest
from datasets.makers import ROW, contents, make
from PIL import Image
from typer.testing import CliRunner

from wiltwatch.api.dataset import check_dataset, split_dataset
from wiltwatch.cli.dataset.commands import app
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.datasets.formats.write import write_dataset, write_picture
from wiltwatch.datasets.groups import group_samples
from wiltwatch.datasets.records import Dataset
from wiltwatch.errors import WiltwatchError

WHOLE = [0, 0, 80, 40]


@pytest.mark.parametrize(
    "layout", ["{s}/{c}/1.jpg", "{c}/{s}/1.jpg", "set/images/{s}/{c}/site/1.jpg"]
)
def test_layouts(tmp_path, layout):
    files = {layout.format(s=s, c=c): None for s in ("train", "val") for c in ("dead", "water")}
    dataset = read_dataset(make(tmp_path, files | {"README.txt": "Chips"}))
    assert (dataset.task, dataset.classes) == ("classify", ["dead", "water"])
    for split in ("train", "val"):
        found = [(s.labels.tolist(), s.boxes.tolist()) for s in dataset.splits[split]]
        assert found == [([0], [WHOLE]), ([1], [WHOLE])]


def test_a_loose_picture_is_left_out_and_bands_are_named(tmp_path):
    make(tmp_path, {"a/1.jpg": None, "b/2.jpg": None, "x.jpg": None, "data.yaml": "bands: NIR,r,g"})
    dataset = read_dataset(tmp_path)
    assert contents(dataset) == {"all": {"1.jpg": [("a", WHOLE)], "2.jpg": [("b", WHOLE)]}}
    assert dataset.samples[0].bands == ("nir", "red", "green")
    assert read_dataset(tmp_path, bands=["B", "G", "R"]).samples[1].bands == (
        "blue",
        "green",
        "red",
    )


@pytest.mark.parametrize("extra", [{"labels/other.txt": ROW}, {"data.yaml": "names: [dead]"}])
def test_sites_whose_boxes_are_missing_are_not_classes(tmp_path, extra):
    with pytest.raises(WiltwatchError, match="no labels were found"):
        read_dataset(make(tmp_path, {"north/1.jpg": None, "south/2.jpg": None} | extra))


def test_any_class_name_can_be_written(tmp_path):
    names = ["../up", "a/b", "test", "NUL", "50%", "枯死.", "images"]
    source = read_dataset(make(tmp_path / "a", {f"c{n}/x.jpg": None for n in range(len(names))}))
    write_dataset(Dataset(tmp_path, names, source.splits, 2, task="classify"), tmp_path / "b")
    again = read_dataset(tmp_path / "b")
    assert (again.classes, again.resolution) == (names, 2)
    assert sorted(sample.labels[0] for sample in again.samples) == list(range(len(names)))
    assert len(list((tmp_path / "b" / "all").iterdir())) == len(names)


@pytest.mark.parametrize("by", ["auto", "prefix"])
def test_neither_a_class_name_nor_flat_water_makes_a_group(tmp_path, by):
    files = {f"{c}/{c}_{n}.png": None for c in "ABCDE" for n in range(4)}
    files |= {f"Sea/Sea_{n}.png": Image.new("RGB", (64, 64), (20, 40, 80 + n)) for n in range(4)}
    make(tmp_path / "in", files)
    report = split_dataset(tmp_path / "in", tmp_path / "out", ratio=(1, 1), group_by=by)
    assert report.groups == 24
    assert set(report.splits["val"].boxes.values()) == {2}
    assert len(list((tmp_path / "out" / "val" / "Sea").iterdir())) == 2


def test_check_finds_other_bands_and_depths(tmp_path):
    bands, random = ["green", "red", "nir"], np.random.default_rng(0)
    forms = [(bands, np.uint16)] * 3 + [(bands, np.float32), (["green", "red", "blue"], np.uint16)]
    for number, (own, dtype) in enumerate(forms):
        (folder := tmp_path / "in" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        write_picture(folder / str(number), (random.random((32, 32, 3)) * 999).astype(dtype), own)
    result = CliRunner().invoke(app, ["check", str(tmp_path / "in"), "--json"])
    report = json.loads(result.output)
    assert (result.exit_code, report["bands"], report["depth"]) == (1, bands, "uint16")
    assert sorted(re.split(", but", problem["message"])[0] for problem in report["problems"]) == [
        "has green, red, blue as uint16",
        "has green, red, nir as float32",
    ]
    assert len(check_dataset(tmp_path / "in", bands=bands).problems) == 1


def test_real_chips_of_water_stay_apart(shared_data):
    dataset = read_dataset(shared_data / "eurosat-rgb" / "train")
    water = [sample for sample in dataset.samples if sample.image.parent.name == "SeaLake"]
    assert np.bincount(group_samples(water).numbers).max() <= 3
