"""Write a build's files from a model's ONNX. All but OpenVINO's need the `edge` extra."""

import logging
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from wiltwatch.inference.builds.build import IR, Build
from wiltwatch.inference.card import ONNX, Model
from wiltwatch.inference.engines.ort import CPU, load_onnxruntime
from wiltwatch.inference.engines.runtime import openvino


def write_build(model: Model, build: Build, folder: Path, examples: Iterable[np.ndarray]) -> Model:
    """Make a model folder. Only int8 reads `examples`, inputs no larger than the build's size."""
    folder.mkdir()
    shape = [1, len(model.card.bands), build.height, build.width]
    if build.format == "openvino":
        network = openvino.Core().read_model(model.file(ONNX).read_bytes())
        network.reshape(shape)
        openvino.save_model(network, folder / IR, compress_to_fp16=True)
        shutil.copyfile(model.file(ONNX), folder / ONNX)  # a survey knows a model by this file
    else:
        _write_fixed(model, shape, folder / ONNX)
        if build.format == "onnx-int8":
            _quantise(folder / ONNX, (build.pad(model.card, image) for image in examples))
    model.card.write(folder)
    build.write(folder)
    return Model(folder, model.card)


def _write_fixed(model: Model, shape: list[int], path: Path) -> None:
    """Write the ONNX with a fixed input shape, and its constants folded."""
    import onnx

    network = onnx.load_model_from_string(model.file(ONNX).read_bytes())
    for axis, length in zip(network.graph.input[0].type.tensor_type.shape.dim, shape, strict=True):
        axis.dim_value = length
    del network.graph.value_info[:]
    for output in network.graph.output:
        output.type.tensor_type.ClearField("shape")
    ort = load_onnxruntime()
    options = ort.SessionOptions()
    # Higher levels write operators that only ONNX Runtime has.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(path), 3
    session = ort.InferenceSession(network.SerializeToString(), options, [CPU])
    folded = onnx.load(path)
    results = session.run(None, {"image": np.zeros(shape, np.float32)})
    for output, result in zip(folded.graph.output, results, strict=True):
        output.type.CopyFrom(
            onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, result.shape)
        )
    _save_standard(folded, path)


def _quantise(path: Path, examples: Iterable[np.ndarray]) -> None:
    """Quantise to int8, in a form that every runtime accepts.

    TensorRT takes only symmetric ranges and float biases, and x86 processors without VNNI overflow
    on weights of more than 7 bits.
    """
    import onnx

    load_onnxruntime()
    from onnxruntime import quantization

    feeds = ({"image": image.transpose(2, 0, 1)[None].astype(np.float32)} for image in examples)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> Any:
            return next(feeds, None)

    silenced = logging.root.manager.disable
    logging.disable(logging.WARNING)  # advice on preparing the graph, which is already done
    handlers = logging.root.handlers[:]
    try:
        quantization.quantize_static(
            path,
            path,
            Reader(),
            op_types_to_quantize=["Conv", "Add", "Relu"],
            nodes_to_exclude=_heads(onnx.load(path).graph),
            per_channel=True,
            reduce_range=True,
            extra_options={
                "ActivationSymmetric": True,
                "QuantizeBias": False,
                "OpTypesToExcludeOutputQuantization": ["Conv"],
            },
        )
    finally:
        logging.disable(silenced)
        logging.root.handlers[:] = handlers
    _save_standard(onnx.load(path), path)


def _heads(graph: Any) -> list[str]:
    """Name the nodes that feed no convolution. Scores and boxes need more than 256 levels."""
    needed: set[str] = set()
    heads = []
    for node in reversed(graph.node):
        feeds = not needed.isdisjoint(node.output)
        if feeds or node.op_type == "Conv":
            needed.update(node.input)
        if not feeds:
            heads.append(node.name)
    return heads


def _save_standard(network: Any, path: Path) -> None:
    """Save the ONNX without the unused private operator sets that ONNX Runtime declares."""
    used = {node.domain for node in network.graph.node}
    kept = [opset for opset in network.opset_import if opset.domain in used]
    del network.opset_import[:]
    network.opset_import.extend(kept)
    path.write_bytes(network.SerializeToString())
