import json
from pathlib import Path

import numpy as np
import pytest

from wiltwatch import WiltwatchError
from wiltwatch.datasets.records import Dataset, Sample
from wiltwatch.evaluation.compare.predictions import read_predictions

PICTURES = {"train": ["a.jpg"], "val": ["a.jpg", "0012.jpg", "b.png"], "test": ["b.png"]}
DATA = Dataset(
    Path("data"),
    ["early", "late"],
    {
        split: [Sample(Path(split, n), 100, 100, np.empty((0, 4)), np.empty(0)) for n in names]
        for split, names in PICTURES.items()
    },
)
INDEX = {
    "images": [{"id": 12, "file_name": "a.jpg"}],
    "categories": [{"id": 0, "name": "Late"}, {"id": 7, "name": "early"}],
}
USUAL = {"image_id": "a", "category_id": 0, "bbox": [10, 20, 30, 40], "score": 0.5}


def read(folder, content, index=None):
    for name, value in (("p.json", content), ("index.json", index)):
        (folder / name).write_text(json.dumps(value), "utf-8-sig")
    found = read_predictions(folder / "p.json", DATA, index and folder / "index.json")
    return {path.as_posix(): (d.boxes.tolist(), d.labels.tolist()) for path, d in found.items()}


@pytest.mark.parametrize(
    ("change", "index", "picture", "label"),
    [
        pytest.param({}, None, "val/a.jpg", 0, id="stem, counted from 0"),
        pytest.param({"image_id": "A.JPG", "category_id": 2}, None, "val/a.jpg", 1, id="from 1"),
        pytest.param({"image_id": 12}, None, "val/0012.jpg", 0, id="numeric stem"),
        pytest.param({"image_id": 12}, INDEX, "val/a.jpg", 1, id="ids by annotations"),
        pytest.param({"file_name": "C:\\x\\test\\b.png"}, None, "test/b.png", 0, id="folder"),
        pytest.param({"category_name": "LATE"}, None, "val/a.jpg", 1, id="class name"),
        pytest.param({"category_id": "late"}, None, "val/a.jpg", 1, id="name as id"),
    ],
)
def test_pictures_and_classes_are_matched(tmp_path, change, index, picture, label):
    assert read(tmp_path, [USUAL | change], index) == {picture: ([[10, 20, 40, 60]], [label])}


def test_a_whole_coco_file_is_its_own_index(tmp_path):
    whole = INDEX | {"annotations": [USUAL | {"image_id": 12, "category_id": 7}]}
    assert read(tmp_path, whole) == {"val/a.jpg": ([[10, 20, 40, 60]], [0])}


@pytest.mark.parametrize(
    ("change", "index", "message"),
    [
        ({"category_id": 1}, None, "could count from 0 or from 1"),
        ({"category_id": 3}, None, "do not fit the classes"),
        ({"category_name": "oak"}, None, "has the class 'oak'"),
        ({"image_id": "b"}, None, "could be val.b.png or test.b.png"),
        ({"image_id": 5}, None, "not in data.*--annotations"),
        ({"image_id": None}, None, "no image_id"),
        ({"image_id": 5}, INDEX, "image_id 5, which the annotations do not list"),
        ({"score": 87}, None, r"\$\[0\].score"),
        ({"bbox": [1, 2, -3, 4]}, None, r"\$\[0\].bbox"),
        ({"bbox": [0.1, 0.2, 0.3, 0.4]}, None, "fractions"),
        ({"bbox": [80, 80, 95, 95]}, None, "far outside a.jpg"),
    ],
)
def test_doubtful_files_are_refused(tmp_path, change, index, message):
    with pytest.raises(WiltwatchError, match=f"p.json.*{message}"):
        read(tmp_path, [USUAL | change], index)
