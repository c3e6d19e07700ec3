import base64
import io
import json
import subprocess
import sys

import numpy as np
import pytest
import scipy.ndimage
from datasets.makers import ROW, contents, make, voc
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from wiltwatch.api.dataset import check_dataset, split_dataset
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.datasets.formats.write import write_dataset, write_picture
from wiltwatch.datasets.records import Dataset
from wiltwatch.datasets.regions import find_regions, mask_sample, region_boxes
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.pictures import picture_bands, read_bands

TWO = np.zeros((40, 80), np.uint8)
TWO[8:24, 8:32], TWO[16:32, 48:72] = 1, 2
ONE = TWO.clip(0, 1)
VOID = np.where(np.arange(80) >= 76, 255, TWO).astype(np.uint8)
BOXES = [[8, 8, 32, 24], [48, 16, 72, 32]]
WHITE = Image.fromarray(ONE * 255)


def grey(values):
    return Image.fromarray(values)


def painted(values, colours, mode="P"):
    picture = Image.fromarray(values)
    picture.putpalette(np.array([*colours, *[(224, 224, 192)] * 256][:256], np.uint8).tobytes())
    return picture.convert(mode)


LAYOUTS = {
    "split/images": ("{s}/images/{n}.jpg", "{s}/masks/{n}.png"),
    "images/split": ("images/{s}/{n}.jpg", "masks/{s}/{n}.png"),
    "suffix": ("{s}/{n}.jpg", "{s}/{n}_mask.png"),
    "prefix": ("{s}/RGB_images/RGB_{n}.png", "{s}/Masks/mask_{n}.png"),
    "mmseg": ("img_dir/{s}/x.png", "ann_dir/{s}/x.png"),
    "joined names": ("{s}_images/x.jpg", "{s}_masks/x.tif"),
    "labels": ("{s}/images/{n}.v2.jpg", "{s}/labels/{n}.v2.png"),
    "jpeg": ("{s}/images/{n}.jpg", "{s}/masks/{n}.jpg"),
}


@pytest.mark.parametrize("config", ["", "resolution: 0.5"])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(tmp_path, layout, config):
    files = {"data.yaml": config} if config else {}
    for split, name in (("train", "a"), ("val", "b")):
        files |= dict(zip((p.format(s=split, n=name) for p in layout), (None, WHITE), strict=True))
    dataset = read_dataset(make(tmp_path, files))
    assert (dataset.task, dataset.classes) == ("segment", ["diseased"])
    assert [len(dataset.splits[split]) for split in ("train", "val")] == [1, 1]
    for sample in dataset.samples:
        assert sample.boxes.tolist() == BOXES
        assert (sample.mask() == ONE).all()


VOC = [(0, 0, 0), (128, 0, 0), (0, 128, 0)]
OWN = [(0, 0, 0), (10, 20, 250), (250, 0, 0)]
LIST = {"classes.txt": "background\r\ndead\r\n\r\nsound\r\n"}
NAMED = ["dead", "sound"]
FORMS = {
    "0 and 1": (grey(ONE), {}, ["diseased"], ONE),
    "one bit": (WHITE.convert("1"), {"classes.txt": "dead"}, ["dead"], ONE),
    "white in RGB": (WHITE.convert("RGB"), {"data.yaml": "names: [dead]"}, ["dead"], ONE),
    "white first": (painted(1 - ONE, [(255,) * 3, (0,) * 3]), {}, ["diseased"], ONE),
    "one colour": (painted(ONE, OWN, "RGBA"), {}, ["diseased"], ONE),
    "numbers": (grey(VOID), LIST, NAMED, VOID),
    "16 bits": (grey(VOID.astype(np.uint16)), LIST, NAMED, VOID),
    "no background": (grey(TWO), {"classes.txt": "dead\nsound"}, NAMED, TWO),
    "unnamed": (grey(VOID), {}, ["class 1", "class 2"], VOID),
    "levels": (grey(TWO * 100), {"data.yaml": "names: {100: dead, 200: sound}"}, NAMED, TWO),
    "palette": (painted(VOID, OWN), LIST, NAMED, VOID),
    "VOC's colours": (painted(VOID, VOC, "RGB"), LIST, NAMED, VOID),
    "colours": (painted(TWO, OWN, "RGB"), {}, ["#0a14fa", "#fa0000"], TWO),
    "CVAT": (
        painted(TWO, OWN, "RGB"),
        {"labelmap.txt": "# label:color\nbackground:0,0,0::\ndead:10,20,250::\nsound:250,0,0::"},
        NAMED,
        TWO,
    ),
    "Roboflow": (
        grey(TWO), {"_classes.csv": "Pixel Value, Class\n0, background\n1, dead\n2, sound"},
        NAMED, TWO,
    ),
}  # fmt: skip


@pytest.mark.parametrize(("mask", "extra", "classes", "expected"), FORMS.values(), ids=FORMS)
def test_forms(tmp_path, mask, extra, classes, expected):
    dataset = read_dataset(make(tmp_path, {"images/a.jpg": None, "masks/a.png": mask} | extra))
    assert dataset.classes == classes
    assert (dataset.samples[0].mask() == expected).all()


def test_a_jpeg_mask_saved_again_as_png_is_still_two_regions(tmp_path):
    shifted = np.roll(ONE, 3, (0, 1))
    grey(shifted * 255).save(buffer := io.BytesIO(), "JPEG", quality=60)
    make(tmp_path, {"a.jpg": None, "a_mask.png": Image.open(buffer)})
    assert (read_dataset(tmp_path).samples[0].mask() == shifted).all()


def test_voc_keeps_touching_objects_apart_and_boxes_come_first(tmp_path):
    objects = TWO.copy()
    objects[8:24, 20:32] = 3
    files = {f"ImageSets/Segmentation/{s}.txt": n for s, n in (("train", "a"), ("val", "b"))}
    for name in "ab":
        files[f"JPEGImages/{name}.jpg"] = None
        files[f"SegmentationClass/{name}.png"] = painted(VOID, VOC)
        files[f"SegmentationObject/{name}.png"] = painted(objects, [*VOC, (128, 128, 0)])
    found = contents(read_dataset(make(tmp_path, files | LIST)))
    halves = [("dead", [8, 8, 20, 24]), ("sound", BOXES[1]), ("dead", [20, 8, 32, 24])]
    assert found == {"train": {"a.jpg": halves}, "val": {"b.jpg": halves}}
    assert (
        read_dataset(make(tmp_path, {"Annotations/a.xml": voc(("x", BOXES[0]))})).task == "detect"
    )
    assert read_dataset(make(tmp_path, {"data.yaml": "task: segment"})).task == "segment"


def test_boxed_pictures_may_be_called_mask(tmp_path):
    files = {"a.jpg": None, "a_mask.jpg": None, "a.txt": ROW, "a_mask.txt": ROW, "classes.txt": "x"}
    assert len(read_dataset(make(tmp_path, files)).samples) == 2


PAIR = {"images/a.jpg": None, "images/b.jpg": None, "masks/a.png": grey(ONE)}
MISTAKES = {
    "but its picture is 80 x 40": {"masks/b.png": grey(ONE.T)},
    "cannot be read as a mask": {"masks/b.png": b"no"},
    "matches no picture": {"masks/c.png": grey(ONE)},
    "masks the same picture": {"masks/a.bmp": grey(ONE)},
    "marks ground with 255": {"masks/b.png": WHITE},
    "whether 0 in a mask is 'soil'": {"classes.txt": "soil\ndead"},
    "has the value 3": {"masks/b.png": grey(ONE * 3)} | LIST,
    "is a JPEG": {"masks/b.jpg": grey(ONE)},
    "does not name": {"masks/b.png": None},
    "every mask is empty": {"masks/a.png": grey(ONE * 0)},
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_mistakes(tmp_path, cause):
    with pytest.raises(WiltwatchError, match=cause):
        read_dataset(make(tmp_path, PAIR | MISTAKES[cause]))


def test_a_picture_without_a_mask_is_not_background(tmp_path):
    dataset = read_dataset(make(tmp_path, PAIR))
    assert [sample.image.name for sample in dataset.samples] == ["a.jpg"]
    assert "b.jpg: has no mask" in str(dataset.notes[0])


def labelme(*shapes, width=80):
    keys = ("label", "shape_type", "points", "group_id", "mask")
    shapes = [dict(zip(keys, shape, strict=False)) for shape in shapes]
    return json.dumps({"shapes": shapes, "imageWidth": width, "imageHeight": 40, "imageData": None})


def test_labelme_shapes(tmp_path):
    grey(np.eye(3, dtype=np.uint8)).save(stencil := io.BytesIO(), "PNG")
    text = labelme(
        ("dead", "polygon", [[2, 2], [12, 2], [2, 12]], 7),
        ("sound", "rectangle", [[29, 9], [20, 0]]),
        ("sound", "rectangle", [[30, 0], [39, 9]]),
        ("dead", "circle", [[60, 20], [66, 28]]),
        ("dead", "mask", [[5, 30], [7, 32]], 7, base64.b64encode(stencil.getvalue()).decode()),
        ("_background_", "rectangle", [[22, 2], [23, 3]]),
        ("__ignore__", "rectangle", [[75, 0], [79, 39]]),
    )
    dataset = read_dataset(make(tmp_path, {"a.jpg": None, "a.json": text}))
    assert contents(dataset)["all"]["a.jpg"] == [
        ("dead", [2, 2, 13, 33]),
        ("sound", [20, 0, 30, 10]),
        ("sound", [30, 0, 40, 10]),
        ("dead", [50, 10, 71, 31]),
    ]
    unlabelled, _, *areas = np.bincount(dataset.samples[0].regions().ravel() + 1)
    assert [unlabelled, *areas] == [200, 66 + 3, 96, 100, pytest.approx(np.pi * 10.5**2, 0.02)]


def test_labelme_rectangles_alone_are_boxes(tmp_path):
    make(tmp_path, {"a.jpg": None, "a.json": labelme(("x", "rectangle", [[30, 9], [2, 4]]))})
    dataset = read_dataset(tmp_path)
    assert (dataset.task, dataset.samples[0].boxes.tolist()) == ("detect", [[2, 4, 30, 9]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (labelme(("x", "point", [[1, 1]])), "shape 1, a point"),
        (labelme(("x", "circle", [[1, 1], [2, 2]]), width=160), "160 x 40"),
        (labelme(("x", "circle", [[200, 1], [202, 2]])), "outside"),
        (labelme(("x", "mask", [[1, 1], [2, 2]], None, "AAAA")), "is broken"),
        ('{"shapes": [', "not LabelMe's JSON"),
    ],
)
def test_labelme_mistakes(tmp_path, text, cause):
    with pytest.raises(WiltwatchError, match=cause):
        read_dataset(make(tmp_path, {"a.jpg": None, "a.json": text}))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(arrays(np.uint8, (7, 9), elements=st.sampled_from([0, 1, 2, 255])))
def test_regions_agree_with_scipy(mask):
    regions, labels = find_regions(mask)
    expected = [
        (label, [columns.start, rows.start, columns.stop, rows.stop])
        for label in (0, 1)
        for parts, count in [scipy.ndimage.label(mask == label + 1, np.ones((3, 3)))]
        for rows, columns in (scipy.ndimage.find_objects(parts) if count else [])
    ]
    boxes = region_boxes(regions, len(labels)).tolist()
    assert sorted(zip(labels.tolist(), boxes, strict=True)) == sorted(expected)
    assert ((regions == -1) == (mask == 255)).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_writing_and_splitting_keep_everything(tmp_path, dtype):
    bands, random = ["green", "red", "rededge", "nir"], np.random.default_rng(0)
    regions = np.arange(400, dtype=np.int32).reshape(20, 20).repeat(2, 0).repeat(2, 1) - 1
    labels = np.arange(398) // 7 % 2
    pixels = {f"{n}.tif": (random.random((40, 40, 4)) * 250).astype(dtype) for n in "abcd"}
    files = [write_picture(tmp_path / name[0], values, bands) for name, values in pixels.items()]
    samples = [mask_sample(file, regions, labels) for file in files]
    dataset = Dataset(tmp_path, NAMED, {"all": samples}, 0.05, task="segment")
    write_dataset(dataset, tmp_path / "one")
    split_dataset(tmp_path / "one", tmp_path / "two", ratio=(1, 1))
    again = read_dataset(tmp_path / "two")
    assert (again.classes, again.resolution, len(again.splits["val"])) == (NAMED, 0.05, 2)
    for sample in again.samples:
        assert (sample.regions() == regions).all()
        assert (sample.labels == labels).all()
        assert picture_bands(sample.image) == bands
        np.testing.assert_array_equal(
            read_bands(sample.image, bands), pixels[sample.image.name], strict=True
        )


def test_reading_png_masks_needs_no_gis_library(tmp_path):
    code = (
        "import sys, pathlib; from wiltwatch.datasets.formats.read import read_dataset;"
        "read_dataset(pathlib.Path(sys.argv[1])).samples[0].mask(); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, make(tmp_path, PAIR)], text=True)
    assert not {"rasterio", "shapely", "pyproj"} & set(loaded.split())


def test_real_masks(shared_data):
    folder = shared_data / "dead-tree-masks" / "test"
    dataset = read_dataset(folder)
    assert len(dataset.samples) == 29
    for sample in dataset.samples:
        truth = np.asarray(Image.open(folder / "masks" / f"{sample.image.stem}.png")) > 0
        assert (sample.mask() == truth).all()
        assert len(sample.boxes) == scipy.ndimage.label(truth, np.ones((3, 3)))[1]


def test_check_measures_and_draws_masks(tmp_path):
    black = Image.new("RGB", (80, 40))
    make(tmp_path / "in", {"a.png": black, "a_mask.png": grey(VOID)} | LIST)
    report = check_dataset(tmp_path / "in", sheet=tmp_path / "sheet.png")
    assert report.cover == {"background": 0.71, "dead": 0.12, "sound": 0.12, "unlabelled": 0.05}
    colours = {colour for _, colour in Image.open(tmp_path / "sheet.png").getcolors(10**6)}
    assert {(255, 225, 25), (0, 229, 255), (160, 160, 160)} <= colours
