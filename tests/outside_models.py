"""Small ONNX files in the layouts that other tools export."""

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

LICENCE = "AGPL-3.0 License (https://example.org/licence)"
DISC = 24


def ultralytics(names=("dead",), size=(128, 128), **others):
    """Return the metadata of an export. `size` is its height and width."""
    usual = {"task": "detect", "stride": 32, "imgsz": list(size), "license": LICENCE}
    usual |= {"names": dict(enumerate(names)), "args": {"nms": False}, "end2end": False}
    return {key: str(value) for key, value in (usual | others).items()}


def save(path, nodes, inputs, outputs, constants, metadata):
    """`inputs` maps each name to a shape, and `outputs` each name to a NumPy type."""
    kind = {"orig_target_sizes": TensorProto.INT64, "pixel_mask": TensorProto.INT64}
    graph = helper.make_graph(
        nodes,
        "toy",
        [helper.make_tensor_value_info(n, kind.get(n, 1), shape) for n, shape in inputs.items()],
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
            for name, dtype in outputs.items()
        ],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    network = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(network, metadata or {})
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(network, path)
    return path


def constant(path, outputs, metadata=None, shape=(1, 3, 128, 128), inputs=(), add_red=None):
    """Save a network that always gives these outputs.

    `add_red` maps an output's name to weights, by which the input's mean red is added to it.
    """
    node = helper.make_node
    nodes = [
        node("Gather", ["images", "zero"], ["plane"], axis=len(shape) - 3),
        node("ReduceMean", ["plane"], ["red"], keepdims=0),
    ]
    constants, types = {"zero": np.int64(0)}, {}
    for name, values in outputs.items():
        values = np.asarray(values)
        values = values if values.dtype.kind == "i" else values.astype(np.float32)
        constants[f"{name}.values"], types[name] = values, values.dtype
        constants[f"{name}.weights"] = np.float32((add_red or {}).get(name, 0))
        to = helper.np_dtype_to_tensor_dtype(values.dtype)
        nodes += [
            node("Mul", ["red", f"{name}.weights"], [f"{name}.extra"]),
            node("Cast", [f"{name}.extra"], [f"{name}.cast"], to=to),
            node("Add", [f"{name}.values", f"{name}.cast"], [name]),
        ]
    return save(path, nodes, {"images": shape, **dict(inputs)}, types, constants, metadata)


def disc_finder(path, metadata=None, side=128):
    """Save a detector in YOLOv8's layout that puts a box of `DISC` pixels on each red disc."""
    y, x = (np.mgrid[: side // 2, : side // 2].reshape(2, -1) + 0.5) * 2
    boxes = np.stack([x, y, 0 * x + DISC, 0 * x + DISC])[None].astype(np.float32)
    disc = cv2.circle(np.zeros((DISC, DISC), np.float32), (DISC // 2, DISC // 2), 11, 1, -1)
    redness = np.stack([disc, -disc, 0 * disc])[None] / disc.sum()
    node = helper.make_node
    nodes = [
        node("Conv", ["images", "redness"], ["red"], strides=[2, 2], pads=[DISC // 2 - 1] * 4),
        node("MaxPool", ["red"], ["most"], kernel_shape=[9, 9], pads=[4] * 4),
        node("Equal", ["red", "most"], ["is_peak"]),
        node("Where", ["is_peak", "red", "low"], ["peaks"]),
        node("Clip", ["peaks", "low", "high"], ["scores"]),
        node("Reshape", ["scores", "row"], ["flat"]),
        node("Concat", ["boxes", "flat"], ["output0"], axis=1),
    ]
    constants = {"redness": redness, "boxes": boxes, "row": np.array([1, 1, -1])}
    constants |= {"low": np.float32(0), "high": np.float32(1)}
    inputs, outputs = {"images": (1, 3, side, side)}, {"output0": np.dtype("f")}
    return save(path, nodes, inputs, outputs, constants, metadata or ultralytics(size=(side, side)))


def discs(width, height, spots, radius=11):
    """Return a green RGB picture with a red disc at each (x, y)."""
    pixels = np.full((height, width, 3), (60, 110, 60), np.uint8)
    for spot in np.round(spots).astype(int).tolist():
        cv2.circle(pixels, spot, radius, (220, 50, 40), -1)
    return pixels
