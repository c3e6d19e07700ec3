"""Each layout of output gives the boxes that were put in it, and any other is refused."""

import json
import pickle

import numpy as np
import onnx
import pytest
from outside_models import LICENCE, constant, disc_finder, discs, ultralytics

from wiltwatch import WiltwatchError, load_model
from wiltwatch.inference.engines.runtime import openvino

CORNERS = np.array([[10, 20, 40, 60], [70, 80, 120, 100]], float)
CENTRED = np.array([[25, 40, 30, 40], [95, 90, 50, 20]], float)
SCORES = np.array([[0.1, 0.9], [0.6, 0.2]])
NAMES = ("red", "枯死")
CELLS = 16**2 + 8**2 + 4**2
GREY = np.full((128, 128, 3), 51, np.uint8)
FINAL = np.column_stack([CORNERS, [0.9, 0.6], [1, 0]])
LOGITS = np.log(SCORES / (1 - SCORES))
SOFTMAX = np.log([[0.05, 0.9, 0.05], [0.6, 0.1, 0.3]])
YOLO5 = {"stride": "32", "names": str(dict(enumerate(NAMES)))}
PLANES = np.zeros((1, 3, 32, 32))


def rows(*columns, count=CELLS, fill=0.0):
    table = np.column_stack(columns)
    return np.vstack([table, np.full((count - len(table), table.shape[1]), fill)])[None]


def columns(*parts, **options):
    return rows(*parts, **options).transpose(0, 2, 1)


def deepness(det_type, **others):
    values = {"model_type": "Detector", "det_type": det_type, "resolution": 10}
    values |= {"class_names": dict(enumerate(NAMES)), **others}
    return {key: json.dumps(value) for key, value in values.items()}


WEIGHTS = np.full((2, 3), -7.0)
LAYOUTS = {
    "v8": ({"output0": columns(CENTRED, SCORES)}, ultralytics(NAMES)),
    "v8 masks": (
        {"output0": columns(CENTRED, SCORES, WEIGHTS), "output1": PLANES},
        ultralytics(NAMES, task="segment"),
    ),
    "v5": ({"output0": rows(CENTRED, [0.9, 0.75], [[0, 1], [0.8, 0]], count=3 * CELLS)}, YOLO5),
    "v5 masks": (
        {"output0": rows(CENTRED, [1, 1], SCORES, WEIGHTS, count=3 * CELLS), "output1": PLANES},
        YOLO5,
    ),
    "nms": ({"output0": rows(FINAL, count=300)}, ultralytics(NAMES, args={"nms": True})),
    "nms masks": (
        {"output0": rows(FINAL, WEIGHTS, count=300), "output1": PLANES},
        ultralytics(NAMES, task="segment", args={"nms": True}),
    ),
    "end to end": ({"output0": rows(FINAL, count=300)}, ultralytics(NAMES, end2end=True)),
    "v10": ({"output0": rows(FINAL, count=300)}, ultralytics(NAMES)),
    "Deepness v6": ({"out": rows(CENTRED, [1, 1], SCORES)}, deepness("YOLO_v6")),
    "Deepness v7": (
        {"out": rows(CENTRED, [1, 1], SCORES, count=3 * CELLS)},
        deepness("YOLO_v5_or_v7_default"),
    ),
    "Deepness v9": (
        {"out": columns(CENTRED, SCORES), "other": columns(CENTRED, SCORES) * 0},
        deepness("YOLO_v9"),
    ),
    "RetinaNet": ({"a": CORNERS, "b": [1, 0], "c": [0.9, 0.6]}, deepness("retinanet")),
    "RT-DETR": ({"labels": [[1, 0]], "boxes": [CORNERS], "scores": [[0.9, 0.6]]}, YOLO5),
    "RF-DETR": ({"dets": [CENTRED / 128], "labels": [LOGITS]}, YOLO5),
    "sigmoid": ({"logits": [LOGITS], "pred_boxes": [CENTRED / 128]}, YOLO5),
    "softmax": ({"logits": [SOFTMAX], "pred_boxes": [CENTRED / 128]}, YOLO5),
}


def check(model, names=NAMES):
    found = load_model(model).predict(GREY)
    assert found.boxes == pytest.approx(CORNERS, abs=1e-3)
    assert found.scores == pytest.approx([0.9, 0.6], abs=1e-3)
    assert found.classes.tolist() == [names[1], names[0]]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_its_boxes(layout, tmp_path):
    check(constant(tmp_path / "best.onnx", *LAYOUTS[layout]))


@pytest.mark.parametrize("layout", ["v8", "v8 masks", "v5", "nms", "RetinaNet", "RF-DETR"])
def test_without_metadata_the_shapes_decide(layout, tmp_path, caplog):
    check(constant(tmp_path / "best.onnx", LAYOUTS[layout][0]), ("class 0", "class 1"))
    assert "does not name its classes" in caplog.text


@pytest.mark.parametrize(("logits", "idle"), [(LOGITS, [-9, -9]), (SOFTMAX, [-9, -9, 9])])
def test_a_bare_detr_shows_on_a_grey_picture_whether_it_has_a_softmax(logits, idle, tmp_path):
    outputs = {"logits": [[*logits, *[idle] * 8]], "pred_boxes": rows(CENTRED / 128, count=10)}
    check(constant(tmp_path / "model.onnx", outputs), ("class 0", "class 1"))


def test_six_columns_of_one_class_are_told_apart(tmp_path):
    """YOLOv5's rows and suppressed rows then have the same length."""
    raw = {"output0": rows(CENTRED, [0.9, 0.6], [1, 1], count=3 * CELLS)}
    final = {"output0": rows(CORNERS, [0.9, 0.6], [0, 0], count=300)}
    check(constant(tmp_path / "a.onnx", raw, {"stride": "32", "names": "['x']"}), "xx")
    check(constant(tmp_path / "b.onnx", final, ultralytics("x")), "xx")


@pytest.mark.parametrize("shape", [("n", 3, "h", "w"), (2, 3, 128, 128), (3, 128, 128)])
def test_inputs_may_be_dynamic_batched_or_one_picture(shape, tmp_path):
    check(constant(tmp_path / "best.onnx", *LAYOUTS["v8"], shape=shape))


def test_further_inputs_of_a_detr_are_filled(tmp_path):
    inputs = {"orig_target_sizes": ("n", 2), "pixel_mask": ("n", 64, 64)}
    check(constant(tmp_path / "best.onnx", *LAYOUTS["RT-DETR"], inputs=inputs))


@pytest.mark.parametrize(
    ("beside", "red"),
    [
        ({}, (0.2 - 0.485) / 0.229),
        ({"preprocessor_config": {"do_normalize": False}}, 0.2),
        ({"preprocessor_config": {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}}, -0.6),
        ({"config": {"model_type": "rt_detr"}}, 0.2),
    ],
)
def test_hugging_face_s_files_give_the_names_and_the_standardisation(beside, red, tmp_path):
    beside = beside | {"config": beside.get("config", {}) | {"id2label": {"0": "a", "1": "b"}}}
    for name, values in beside.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(values))
    outputs = {"logits": [[[-9.0, 0.0]]], "pred_boxes": [CENTRED[:1] / 128]}
    constant(tmp_path / "model.onnx", outputs, add_red={"logits": 1})
    found = load_model(tmp_path).predict(GREY, threshold=0.1)
    assert found.classes.tolist() == ["b"]
    assert found.scores[0] == pytest.approx(1 / (1 + np.exp(-red)), abs=1e-4)


def test_deepness_gives_the_resolution_threshold_and_overlap(tmp_path):
    twins = np.array([[25, 40, 30, 40], [33, 40, 30, 40]])  # their IoU is 0.58
    outputs = {"out": columns(twins, [[0.9, 0], [0.8, 0]])}
    said = deepness("YOLO_Ultralytics", det_conf=0.3, det_iou_thresh=0.4)
    model = load_model(constant(tmp_path / "a.onnx", outputs, said))
    assert (model.card.resolution, model.card.threshold, len(model.predict(GREY))) == (0.1, 0.3, 1)
    assert len(load_model(constant(tmp_path / "b.onnx", outputs, YOLO5)).predict(GREY)) == 2


@pytest.mark.parametrize("size", [(256, 128), (100, 300), (128, 128)])
def test_a_picture_of_any_shape_is_fitted_and_its_boxes_come_back(size, tmp_path):
    scale, spot = max(size) / 128, np.multiply(size, (0.4, 0.6))
    picture = discs(*size, [spot], round(11 * scale))
    (box,) = load_model(disc_finder(tmp_path / "best.onnx")).predict(picture).boxes
    assert box == pytest.approx([*spot - 12 * scale, *spot + 12 * scale], abs=2.1 * scale)


def test_an_openvino_folder_gives_the_same(tmp_path):
    file = constant(tmp_path / "best.onnx", LAYOUTS["v8"][0])
    folder = tmp_path / "best_openvino_model"
    openvino.save_model(openvino.Core().read_model(file), folder / "best.xml", False)
    text = f"task: detect\nlicense: {LICENCE}\nimgsz:\n- 128\n- 128\nnames:\n  0: no\n  1: 枯死\n"
    (folder / "metadata.yaml").write_text(text.replace("no\n", "'no'\n"), "utf-8")
    for path in (folder, folder / "best.xml", folder / "best.bin"):
        check(path, ("no", "枯死"))
    assert load_model(folder).card.outside.licence == LICENCE
    (folder / "best.bin").unlink()
    with pytest.raises(WiltwatchError, match=r"needs best\.bin beside it"):
        load_model(folder / "best.xml")


@pytest.mark.parametrize(
    ("outputs", "metadata", "cause"),
    [
        ({"output0": np.zeros((1, 1000))}, {}, r"output0 \(1, 1000\), fit no known layout"),
        ({"output0": np.zeros((1, 7, 99))}, {}, "fit no known layout"),
        ({"output0": rows(CENTRED, [1, 1], SCORES)}, {}, "fit no known layout"),  # as YOLOX has
        ({"output0": columns(CENTRED, SCORES, WEIGHTS)}, YOLO5, "for its 2 named classes"),
        (LAYOUTS["v8"][0], ultralytics(NAMES, task="obb"), "its task is 'obb'"),
        (LAYOUTS["v8"][0], deepness("", model_type="Regressor"), "its type is 'Regressor'"),
        (LAYOUTS["v8"][0], deepness("YOLO_Ultralytics_obb"), "rotated boxes"),
        (LAYOUTS["v8"][0], deepness("", resolution="fine"), r"\$\.resolution"),
        (LAYOUTS["v8"][0], {"names": "__import__('os')"}, r"\$\.names"),
        ({"output0": columns(CENTRED, LOGITS)}, YOLO5, "scores do not lie between 0 and 1"),
        ({"output0": columns(CENTRED, SCORES * np.nan)}, YOLO5, "scores do not lie"),
        ({"output0": columns(CENTRED / 128, SCORES)}, YOLO5, "not in pixels"),
        ({"output0": rows(CORNERS, SCORES + 0.05, count=300)}, {}, "not whole numbers"),
        ({"output0": rows(FINAL, count=300)}, ultralytics("x"), "class 1, for which it has no"),
        ({"logits": [LOGITS], "pred_boxes": [CENTRED]}, YOLO5, "not fractions"),
        ({"scores": np.zeros((1, 9, 1)), "distances": np.zeros((1, 9, 4))}, {}, "card.json"),
    ],
)
def test_an_unknown_output_is_refused(outputs, metadata, cause, tmp_path):
    with pytest.raises(WiltwatchError, match=rf"best\.onnx.*{cause}"):
        load_model(constant(tmp_path / "best.onnx", outputs, metadata)).predict(GREY)


def test_unusable_files_are_refused_with_their_cure(tmp_path):
    whole = disc_finder(tmp_path / "whole.onnx")
    (tmp_path / "cut.onnx").write_bytes(whole.read_bytes()[:2000])
    (tmp_path / "empty.onnx").touch()
    constant(tmp_path / "four.onnx", *LAYOUTS["v8"], shape=(1, 4, 128, 128))
    onnx.save(onnx.load(whole), tmp_path / "parts.onnx", save_as_external_data=True, location="w")
    causes = {"cut": "Copy the file again", "empty": "Copy the file again", "four": "3 bands"}
    causes |= {"parts": "Save it as one file", "missing": "does not exist"}
    for name, cause in causes.items():
        with pytest.raises(WiltwatchError, match=rf"{name}\.onnx.*{cause}"):
            load_model(tmp_path / f"{name}.onnx")
    with pytest.raises(WiltwatchError, match="holds several models"):
        load_model(tmp_path)


def test_a_checkpoint_is_never_unpickled(tmp_path):
    class Marks:
        def __reduce__(self):
            return open, (str(tmp_path / "opened"), "w")

    for name in ("best.pt", "renamed.onnx"):
        (tmp_path / name).write_bytes(pickle.dumps(Marks()))
    with pytest.raises(WiltwatchError, match=r'yolo export model=".*best\.pt" format=onnx$'):
        load_model(tmp_path / "best.pt")
    with pytest.raises(WiltwatchError, match="export the model to ONNX again"):
        load_model(tmp_path / "renamed.onnx")
    assert not (tmp_path / "opened").exists()
