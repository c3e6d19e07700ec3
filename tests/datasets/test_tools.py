"""Labels as other tools write them, and folders that hold more than one data set's files."""

import json

import pytest
from datasets.makers import BOX, ROW, coco, contents, make, texture, voc
from PIL import ExifTags, Image

from wiltwatch import WiltwatchError
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.datasets.groups import group_samples

PICTURES = {"a.jpg": None, "b.jpg": None}
EXPECTED = {"all": {"a.jpg": [("dead", BOX)], "b.jpg": []}}
RECT = {"name": "rect", "x": 10, "y": 10, "width": 20, "height": 20}


def cvat(shapes):
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n<annotations><version>1.1</version>\n'
        f'<image id="0" name="a.jpg" width="80" height="40">{shapes}</image>\n'
        '<image id="1" name="b.jpg" width="80" height="40"><tag label="sunny"/></image>'
        "</annotations>"
    )


def via(*regions):
    listed = [{"shape_attributes": shape, "region_attributes": own} for shape, own in regions]
    return {
        "a.jpg123": {"filename": "a.jpg", "size": 123, "regions": listed},
        "b.jpg456": {"filename": "b.jpg", "size": 456, "regions": []},
    }


VIA_3 = {
    "attribute": {"1": {"aname": "kind", "options": {"0": "dead"}}},
    "file": {"1": {"fid": "1", "fname": "a.jpg"}, "2": {"fid": "2", "fname": "b.jpg"}},
    "view": {"1": {"fid_list": ["1"]}, "2": {"fid_list": ["2"]}},
    "metadata": {"1_x": {"vid": "1", "z": [], "xy": [2, 10, 10, 20, 20], "av": {"1": "0"}}},
}
FILES = {
    "deepforest.csv": "image_path,xmin,ymin,xmax,ymax,label\na.jpg,10,10,30,30,dead\n"
    "b.jpg,0,0,0,0,dead\n",
    "geometry.csv": "label,image_path,geometry\n"
    'dead,/home/x/a.jpg,"POLYGON ((30 10, 30 30, 10 30, 10 10, 30 10))"\n,b.jpg,\n',
    "_annotations.csv": "filename;width;height;class;xmin;ymin;xmax;ymax\n"
    "a.jpg;80;40;dead;30,0;30;10;10\nb.jpg;80;40;;;;;\n",
    "annotations.xml": cvat('<box label="dead" xtl="10" ytl="10" xbr="30" ybr="30"/>'),
    "via_export.json": json.dumps(via((RECT, {"name": "dead"}))),
    "via_project.json": json.dumps(
        {"_via_img_metadata": via((RECT, {"note": "x", "Status": {"dead": True, "ok": False}}))}
    ),
    "via3.json": json.dumps(VIA_3),
}


@pytest.mark.parametrize("name", FILES)
def test_one_file_labels_every_picture(tmp_path, name):
    make(tmp_path, PICTURES | {name: FILES[name], "unseen.jpg": None})
    assert contents(read_dataset(tmp_path / name)) == EXPECTED
    assert contents(dataset := read_dataset(tmp_path)) == EXPECTED
    assert dataset.notes[0].file.name == "unseen.jpg"


def test_tables_named_after_splits_are_splits(tmp_path):
    rows = "image_path,xmin,ymin,xmax,ymax,label\n{}.jpg,10,10,30,30,Tree\n"
    files = {"train.csv": rows.format("a"), "test.csv": rows.format("b")}
    found = "image,class,score,xmin,ymin,xmax,ymax\na.jpg,dead,0.9,1,1,9,9\n"
    dataset = read_dataset(make(tmp_path, PICTURES | files | {"found.csv": found}))
    assert contents(dataset) == {
        s: {f"{n}.jpg": [("Tree", BOX)]} for s, n in zip(("train", "test"), "ab", strict=True)
    }


def labelme(kind, points):
    return json.dumps({"shapes": [{"label": "dead", "shape_type": kind, "points": points}]})


DIAMOND = [[20, 10], [30, 20], [20, 30], [10, 20]]
XS, YS = zip(*DIAMOND, strict=True)
OUTLINES = {
    "oriented": ("a.json", labelme("oriented_rectangle", DIAMOND), 221),
    "rotation": ("a.json", labelme("rotation", DIAMOND), 221),
    "quadrilateral": ("a.json", labelme("quadrilateral", DIAMOND), 221),
    "cvat": ("c.xml", cvat('<polygon label="dead" points="20,10;30,20;20,30;10,20"/>'), 221),
    "ellipse": ("c.xml", cvat('<ellipse label="dead" cx="20" cy="20" rx="10" ry="10"/>'), 340),
    "runs": (
        "c.xml",
        cvat('<mask label="dead" rle="0, 1, 439, 1" left="10" top="10" width="21" height="21"/>'),
        2,
    ),
    "via": (
        "v.json",
        json.dumps(
            via(({"name": "polygon", "all_points_x": XS, "all_points_y": YS}, {"k": "dead"}))
        ),
        221,
    ),
}


@pytest.mark.parametrize("form", OUTLINES)
def test_outlines_become_masks(tmp_path, form):
    name, text, area = OUTLINES[form]
    sample = read_dataset(make(tmp_path, PICTURES | {name: text})).samples[0]
    assert sample.boxes.tolist() == [[10, 10, 31, 31]]
    assert int(sample.mask().sum()) == pytest.approx(area, rel=0.05)


BACKWARDS = {
    "a.xml": voc(("dead", (30, 30, 10, 10))),
    "c.json": coco("a.jpg", bbox=[10, 30, 20, -20]),
    "c.xml": cvat('<box label="dead" xtl="10" ytl="10" xbr="30" ybr="30" rotation="90"/>'),
    "A.xml": "<annotation><object><name>dead</name><robndbox><cx>20</cx><cy>20</cy><w>20</w>"
    "<h>20</h><angle>1.5707963</angle></robndbox></object></annotation>",
    "a.txt": "0 0.25 0.5 0.25 0.5 0.83 7\n",
}


@pytest.mark.parametrize("name", BACKWARDS)
def test_backwards_turned_and_tracked_boxes(tmp_path, name):
    dataset = read_dataset(
        make(tmp_path, PICTURES | {name: BACKWARDS[name], "classes.txt": "dead"})
    )
    assert contents(dataset)["all"]["a.jpg"] == [("dead", BOX)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 0.4 0.5 0.066 0.066 0.83 1", "7 columns"),
        ("0 0.4 0.3 0.5 0.3 0.5 0.4 0.4 0.4 0.83 1", "track number"),
        ("0 0.4 0.5 0.1 0.1 -0.78", "sixth column"),
        ("0 0.4 0.5 0.1 0.1 0.4 0.5 2 0.41 0.52 2", "key points"),
    ],
)
def test_columns_that_could_mean_two_things_are_asked_about(tmp_path, row, cause):
    with pytest.raises(WiltwatchError, match=f"line 1: .*{cause}"):
        read_dataset(make(tmp_path, {"a.jpg": None, "a.txt": row, "classes.txt": "dead"}))


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": ROW, "classes.txt": "枯死木\r\n健康\r\n".encode("gbk")},
        {"a.txt": ROW.encode("utf-16"), "classes.txt": "枯死木".encode("utf-16")},
        {"a.xml": ('<?xml version="1.0" encoding="GBK"?>' + voc(("枯死木", BOX))).encode("gbk")},
    ],
)
def test_chinese_encodings(tmp_path, files):
    dataset = read_dataset(make(tmp_path, {"a.jpg": None} | files))
    assert contents(dataset) == {"all": {"a.jpg": [("枯死木", BOX)]}}


def test_a_data_yaml_may_list_pictures(tmp_path):
    files = {f"images/{n}.jpg": None for n in "abc"} | {f"labels/{n}.txt": ROW for n in "abc"}
    text = "train:\n- images/a.jpg\n- images/b.jpg\nval: [images/c.jpg]\nnames: [dead]"
    splits = contents(read_dataset(make(tmp_path, files | {"data.yaml": text})))
    assert {split: list(own) for split, own in splits.items()} == {
        "train": ["a.jpg", "b.jpg"],
        "val": ["c.jpg"],
    }


def test_a_second_format_and_a_runs_charts_are_named_and_left(tmp_path):
    charts = ("runs/detect/train/train_batch0.jpg", "exp/results.png", "exp/PR_curve.png")
    files = {"a.jpg": None, "a.xml": voc(("old", BOX)), "c.json": coco("a.jpg")}
    dataset = read_dataset(make(tmp_path, files | dict.fromkeys(charts)))
    assert contents(dataset) == {"all": {"a.jpg": [("dead", BOX)]}}
    assert [note.file.name for note in dataset.notes] == ["exp", "a.xml"]
    (tmp_path / "c.json").unlink()
    assert contents(read_dataset(tmp_path)) == {"all": {"a.jpg": [("old", BOX)]}}


def test_a_picture_that_another_format_may_label_is_no_background(tmp_path, caplog):
    table = "image_path,xmin,ymin,xmax,ymax,label\nb.jpg,10,10,30,30,dead\n"
    dataset = read_dataset(make(tmp_path, PICTURES | {"a.xml": voc(("dead", BOX)), "t.csv": table}))
    assert list(contents(dataset)["all"]) == ["a.jpg"] and caplog.text.count("left out") == 2


def test_most_pictures_without_labels_are_not_labelled_yet(tmp_path, caplog):
    files = {f"{n}.jpg": None for n in range(12)} | {"0.xml": voc(("dead", BOX)), "1.xml": voc()}
    dataset = read_dataset(make(tmp_path, files))
    assert list(contents(dataset)["all"]) == ["0.jpg", "1.jpg"]
    assert "10 picture(s)" in caplog.text


def test_photos_taken_one_after_another_stay_together(tmp_path):
    for number in range(30):
        exif = Image.Exif()
        time = f"2026:05:01 10:{number // 3:02}:{2 * (number % 3):02}"
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = time
        texture(number).save(tmp_path / f"DJI_{number:04}.jpg", exif=exif)
        (tmp_path / f"DJI_{number:04}.xml").write_text(voc(("dead", BOX)))
    groups = group_samples(read_dataset(tmp_path).samples)
    assert (groups.rule, groups.numbers) == ("time", [number // 3 for number in range(30)])
