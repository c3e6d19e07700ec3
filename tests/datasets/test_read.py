import subprocess
import sys

import numpy as np
import pytest
from datasets.makers import BOX, ROW, coco, contents, make, voc
from PIL import ExifTags, Image

from wiltwatch.datasets.classes import with_classes
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.pictures import read_picture

DEAD = [("dead", BOX)]
XML = voc(*DEAD)
USUAL = {
    "images/train/a.jpg": None,
    "images/val/b.jpg": None,
    "labels/train/a.txt": ROW,
    "labels/val/b.txt": ROW,
}
YAML = "train: images/train\nval: images/val\nnames: [dead]\n"
ROBOFLOW = [
    {"id": 0, "name": "trees", "supercategory": "none"},
    {"id": 7, "name": "dead", "supercategory": "trees"},
]
LAYOUTS = {
    "data.yaml": USUAL | {"data.yaml": YAML},
    "stale-path": USUAL | {"forest.yml": "path: /home/nobody/forest\n" + YAML},
    "unpacked-in-a-folder": {f"森林/{k}": v for k, v in (USUAL | {"data.yaml": YAML}).items()},
    "windows-paths": USUAL
    | {"data.yaml": "train: D:\\x\\images\\train\nval: [D:\\x\\images\\val]\nnames: {0: dead}"},
    "flat-labels": {
        k.replace("labels/train", "txt").replace("labels/val", "txt"): v for k, v in USUAL.items()
    }
    | {"data.yaml": YAML},
    "with-a-backup": USUAL | {"data.yaml": YAML, "old/a.txt": "0 0.5 0.5 1 1"},
    "no-yaml": USUAL | {"classes.txt": "dead", "preview.png": None},
    "roboflow-yolo": {
        "data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
        "nc: 1\nnames: ['dead']",
        "README.roboflow.txt": "Exported on a Monday",
        "train/images/a.jpg": None,
        "train/labels/a.txt": ROW,
        "valid/images/b.jpg": None,
        "valid/labels/b.txt": ROW,
    },
    "cvat-ultralytics": USUAL
    | {
        "data.yaml": "path: .\nTrain: Train.txt\nValidation: Validation.txt\nnames:\n  0: dead",
        "Train.txt": "data/images/train/a.jpg\r\n\r\n",
        "Validation.txt": "./images/val/b.jpg",
    },
    "cvat-darknet": {
        "obj.names": "dead\n",
        "train.txt": "data/obj_train_data/a.jpg",
        "obj_train_data/a.jpg": None,
        "obj_train_data/a.txt": ROW,
        "obj_valid_data/b.jpg": None,
        "obj_valid_data/b.txt": ROW,
    },
    "voc-devkit": {
        "JPEGImages/a.jpg": None,
        "JPEGImages/b.jpg": None,
        "SegmentationClass/a.png": None,
        "Annotations/a.xml": XML,
        "Annotations/b.xml": voc(*DEAD, size=(0, 0)),
        "ImageSets/Main/train.txt": "a\n",
        "ImageSets/Main/val.txt": "b\n",
        "ImageSets/Main/trainval.txt": "a\nb\n",
        "ImageSets/Main/dead_train.txt": "a  1\n",
    },
    "xml-and-txt-mixed": {
        "训练集/a.jpg": None,
        "训练集/a.XML": XML,
        "验证集/b.jpg": None,
        "验证集/b.txt": ROW,
        "验证集/classes.txt": "dead",
        "__MACOSX/训练集/a.jpg": "not a picture",
    },
    "roboflow-coco": {
        "train/a.jpg": None,
        "train/_annotations.coco.json": coco("a.jpg", ROBOFLOW),
        "valid/b.jpg": None,
        "valid/_annotations.coco.json": coco("b.jpg", ROBOFLOW),
    },
    "cvat-coco": {
        "images/Train/a.jpg": None,
        "images/Validation/b.jpg": None,
        "annotations/instances_Train.json": coco("a.jpg"),
        "annotations/instances_Validation.json": coco(
            "b.jpg", [{"id": 1, "name": "Dead"}], category_id=1
        ),
    },
    "coco-2017": {
        "train2017/a.jpg": None,
        "val2017/b.jpg": None,
        "annotations/instances_train2017.json": coco("a.jpg"),
        "annotations/instances_val2017.json": coco("C:\\old\\b.jpg"),
        "annotations/captions_val2017.json": '{"images": [{"file_name": "b.jpg"}]}',
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_data_set(tmp_path, layout):
    dataset = read_dataset(make(tmp_path, LAYOUTS[layout]))
    assert contents(dataset) == {"train": {"a.jpg": DEAD}, "val": {"b.jpg": DEAD}}
    assert dataset.classes == ["dead"]


def test_a_label_file_can_be_given_instead_of_the_folder(tmp_path):
    make(tmp_path, LAYOUTS["cvat-coco"] | {"x/data.yaml": YAML + "resolution: 0.08\npath: ../y"})
    make(tmp_path / "y", USUAL)
    dataset = read_dataset(tmp_path / "annotations" / "instances_Train.json")
    assert contents(dataset) == {"all": {"a.jpg": DEAD}}
    dataset = read_dataset(tmp_path / "x" / "data.yaml")
    assert (list(dataset.splits), dataset.resolution) == (["train", "val"], 0.08)


def test_each_classes_txt_numbers_its_own_folder(tmp_path):
    files = {"1/classes.txt": "dead\n枯死", "1/a.JPG": None, "1/a.txt": ROW, "1/bare.png": None}
    files |= {"2/classes.txt": "枯死\nDEAD", "2/照片.jpg": None, "2/照片.txt": ROW}
    dataset = read_dataset(make(tmp_path, files))
    assert dataset.classes == ["dead", "枯死"]
    assert contents(dataset) == {
        "all": {"a.JPG": DEAD, "bare.png": [], "照片.jpg": [("枯死", BOX)]}
    }


def test_val_that_repeats_train_is_no_split(tmp_path):
    make(tmp_path, USUAL | {"data.yaml": "train: images\nval: images\nnames: [no]"})
    assert contents(read_dataset(tmp_path)) == {
        "all": {"a.jpg": [("no", BOX)], "b.jpg": [("no", BOX)]}
    }


@pytest.mark.parametrize(
    ("text", "box"),
    [
        pytest.param("\ufeff\r\n0.0\t.25  0.5 2.5e-1 0.5 \r\n\r\n", BOX, id="bom-crlf-tabs"),
        pytest.param(ROW + ROW, BOX, id="repeat"),
        pytest.param("0 0.25 0.5 0.25 0.5 12", BOX, id="track-number"),
        pytest.param("0 0.125 0.5 0.2 0.25 0.375 0.75", BOX, id="polygon"),
        pytest.param("0 0.95 0.5 0.2 0.5", [68, 10, 80, 30], id="over-the-edge"),
    ],
)
def test_harmless_rows(tmp_path, text, box):
    make(tmp_path, {"a.jpg": None, "a.txt": text, "classes.txt": "\ufeffdead\r\n\r\n"})
    assert contents(read_dataset(tmp_path)) == {"all": {"a.jpg": [("dead", box)]}}


@pytest.mark.parametrize(
    ("name", "text", "line", "cause"),
    [
        ("a.txt", ROW + "\n0 0.5 0.5 0.1", 3, "has 4 value"),
        ("a.txt", ROW + "1 0.5 0.5 0.1 0.1", 2, "class 1 is not among"),
        ("a.txt", ROW + "0 0,5 0,5 0,1 0,1", 2, "'0,5' is not a number"),
        ("a.txt", ROW + "0 nan 0.5 0.1 0.1", 2, "'nan' is not a number"),
        ("a.txt", ROW + "0 20 20 10 10", 2, "fractions"),
        ("a.txt", ROW + "0 0.5 0.5 0 0.1", 2, "no width"),
        ("a.xml", voc(*DEAD, ("dead", [30, 10, 30, 30])), 3, "no width"),
        ("a.xml", voc(*DEAD, ("", BOX)), 3, "<name> is missing"),
        ("a.xml", voc(*DEAD, ("dead", [90, 10, 99, 30])), 3, "outside"),
    ],
    ids=lambda value: str(value)[-12:],
)
def test_a_broken_box_is_named_by_line_and_the_rest_kept(tmp_path, name, text, line, cause):
    make(tmp_path, {"a.jpg": None, name: text, "classes.txt": "dead"})
    with pytest.raises(WiltwatchError, match=f"(?s){name}, line {line}: .*{cause}.*dataset check"):
        read_dataset(tmp_path)
    dataset = read_dataset(tmp_path, strict=False)
    assert [(p.file.name, p.line) for p in dataset.problems] == [(name, line)]
    assert contents(dataset) == {"all": {"a.jpg": DEAD}}


NAMED = USUAL | {"data.yaml": YAML}
ONE = {"a.jpg": None}
REFUSED = {
    "has no pictures": {"a.xml": XML},
    "no labels were found for all": ONE | {"labels.csv": "a.jpg,1,2,3,4"},
    "no labels were found for val": {k: v for k, v in NAMED.items() if k != "labels/val/b.txt"},
    "every label file is empty": ONE | {"a.xml": voc()},
    "matches no picture": ONE | {"a.xml": XML, "b.jpg": None, "b.jpg.xml": XML},
    "c.txt: matches no picture": NAMED | {"images/val/c.jpg": None, "runs/c.txt": ROW},
    "JSON for one picture": ONE | {"a.xml": XML, "b.jpg": None, "b.json": "{}"},
    "fits both": ONE | {"a.png": None, "a.xml": XML},
    "no class names": ONE | {"a.txt": ROW},
    "has 101 problem": ONE | {"a.txt": "x\n" * 5000, "classes.txt": "dead"},
    "as utf-8 text": ONE | {"a.xml": voc(("枯死", BOX)).encode("gbk")},
    "over the limit of 1 MB": ONE | {"a.txt": ROW, "classes.txt": "x\n" * 2**20},
    "makes 'dead' class 1": NAMED | {"labels/val/classes.txt": "ok\ndead"},
    "`val: valid/images` leads to no": USUAL
    | {"data.yaml": "train: images/train\nval: valid/images\nnames: [dead]"},
    "`train: t.txt` leads to no": USUAL
    | {"data.yaml": "train: t.txt\nval: images/val\nnames: [dead]", "t.txt": ""},
    "line 2: is not valid YAML": USUAL | {"data.yaml": "names:\n\t0: dead"},
    "no list of classes": USUAL | {"data.yaml": "train: images"},
    "metres a pixel": USUAL | {"data.yaml": YAML + "resolution: 10 cm"},
    "cannot be read as a picture": {"a.jpg": "", "a.xml": XML},
    "not valid XML": ONE | {"a.xml": XML[:-5]},
    "XML entity": ONE | {"a.xml": '<!DOCTYPE a [<!ENTITY b "c">]>' + XML},
    "a size of 160 x 80": ONE | {"a.xml": voc(*DEAD, size=(160, 80))},
    "not valid JSON": ONE | {"c.json": coco("a.jpg")[:-9]},
    "lists b.jpg": ONE | {"c.json": coco("b.jpg")},
    "annotation 9: category_id 8": ONE | {"c.json": coco("a.jpg", category_id=8)},
    "annotation 9: image_id 4": ONE | {"c.json": coco("a.jpg", image_id=4)},
    "annotation 9: bbox": ONE | {"c.json": coco("a.jpg", bbox=[])},
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_cause(tmp_path, cause):
    with pytest.raises(WiltwatchError, match=cause):
        read_dataset(make(tmp_path, REFUSED[cause]))


def test_labels_of_a_deleted_picture_are_harmless(tmp_path):
    dataset = read_dataset(make(tmp_path, ONE | {"a.xml": XML, "gone.xml": XML}))
    assert [note.file.name for note in dataset.notes] == ["gone.xml"]


def test_a_turned_cvat_box_gives_its_bounds(tmp_path):
    text = coco("a.jpg", bbox=[10, 15, 20, 10], attributes={"rotation": 90})
    dataset = read_dataset(make(tmp_path, ONE | {"c.json": text}))
    assert dataset.samples[0].boxes.round(3).tolist() == [[15, 10, 25, 30]]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("frame", ["stored", "upright"])
def test_boxes_land_on_the_object_in_a_sideways_photo(tmp_path, orientation, frame):
    stored = Image.new("RGB", (80, 40))
    stored.paste("white", (8, 8, 32, 16))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored.save(tmp_path / "a.jpg", exif=exif)
    rows, columns = np.nonzero(read_picture(tmp_path / "a.jpg")[..., 0] > 128)
    seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    box, size = ([8, 8, 32, 16], (80, 40)) if frame == "stored" else (seen, (40, 80))
    (sample,) = read_dataset(make(tmp_path, {"a.xml": voc(("dead", box), size=size)})).samples
    assert (sample.width, sample.height, sample.boxes.tolist()) == (40, 80, [seen])


def test_with_classes_matches_names(tmp_path):
    make(tmp_path, ONE | {"a.txt": ROW, "classes.txt": "dead\nunused"})
    dataset = with_classes(read_dataset(tmp_path), ["healthy", "DEAD"])
    assert contents(dataset) == {"all": {"a.jpg": [("DEAD", BOX)]}}
    with pytest.raises(WiltwatchError, match=r"boxes of 'DEAD'.*'healthy'"):
        with_classes(dataset, ["healthy"])


def test_reading_and_splitting_need_no_gis_library_or_torch():
    code = "import sys, wiltwatch.api.dataset; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "rasterio", "pyogrio", "pyproj", "shapely"} & set(loaded)


@pytest.mark.parametrize(
    ("name", "pictures", "boxes"),
    [("discoloured-trees", 992, 3003), ("larch-damage", 279, 18868), ("labelimg-leaves", 36, 36)],
)
def test_real_data_sets(shared_data, name, pictures, boxes):
    samples = read_dataset(shared_data / name).samples
    assert (len(samples), sum(len(sample.boxes) for sample in samples)) == (pictures, boxes)
