"""Work out the card of another tool's detector from its files."""

import logging
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from msgspec.structs import replace

from wiltwatch.errors import WiltwatchError
from wiltwatch.inference.outside.files import DETR_CONFIG, DETR_INPUTS, cannot_run, read_network
from wiltwatch.inference.outside.inputs import fill_inputs, fix_size, picture_input, shape_of
from wiltwatch.inference.outside.layouts import outputs_of, recognise
from wiltwatch.inference.outside.metadata import (
    DetrConfig,
    DetrInputs,
    Metadata,
    numbered,
    read_detr_files,
    read_metadata,
)
from wiltwatch.inference.outside.network import OutsideNetwork

DEFAULT_THRESHOLD = 0.25
USUAL_SIDE = 640
MAX_SIDE = 8192
UNNAMED_CLASSES = 100
"""How many classes are allowed for, if a network gives only class numbers and names none."""
_STRIDE = 32
_CROWN_PIXELS = (20, 30, 60)
"""Small, usual and large boxes. The files do not record them."""
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_NOT_STANDARDISED = ("rt_detr", "rt_detr_v2", "d_fine")
_ARCHITECTURES = {"yolo": "YOLO", "final": "detector with suppression", "query": "DETR"}


def describe_model(file: Path) -> dict[str, Any]:
    """Return the fields of a `Card` for an ONNX or OpenVINO detector, or refuse the file."""
    network = read_network(file)
    said, notes = read_metadata(file, network), list[str]()
    _check_task(file, said)
    if (port := picture_input(network)) is None:
        shapes = " and ".join(str(port.partial_shape) for port in network.inputs)
        _refuse(file, f"it takes {shapes:.200}, and not one picture of 3 bands, as floats")
    *batch, _, fixed_height, fixed_width = shape_of(port)
    is_detr = any("pred_boxes" in output.get_names() for output in network.outputs)
    config, inputs = read_detr_files(file) if is_detr else (None, None)
    stated = said.size or (inputs and inputs.sides) or None
    width, height = stated or (USUAL_SIDE, USUAL_SIDE)
    width, height = fixed_width or width, fixed_height or height
    if not 16 <= min(width, height) <= max(width, height) <= MAX_SIDE:
        _refuse(file, f"it takes pictures of {width:,} x {height:,} px")
    if not (stated or fixed_width):
        notes.append(f"{file.name} records no input size, so it is run at {USUAL_SIDE} px.")
    if batch and (batch[0] or 1) > 1:
        notes.append(f"Exported with batch=1, {file.name} would run {batch[0]} times as fast.")
    try:
        fix_size(network, width, height)
    except (RuntimeError, ValueError) as error:
        raise cannot_run(file, error) from error
    outputs = outputs_of(network)
    deformable = any(step.get_type_name() == "GridSample" for step in network.get_ops())
    if not (found := recognise(outputs, said, (width, height), deformable)):
        _refuse(file, _why_unknown(outputs, said))
    outside = OutsideNetwork(
        file=file.name,
        width=width,
        height=height,
        stride=None if fixed_width or fixed_height or deformable else said.stride,
        stretches=deformable or found.layout.startswith("query"),
        licence=said.license.strip()[:500],
        **found._asdict(),
    )
    names = said.classes or numbered(config.id2label if config else None)
    if found.layout == "query-sigmoid":
        outside = _with_detr_settings(outside, config, inputs, is_detr, deformable, notes)
        if is_detr and _has_no_object_class(file, network, outside, names, deformable):
            outside = replace(outside, layout="query-softmax", columns=outside.columns - 1)
    outside = replace(
        outside,
        mean=said.standardization_mean or outside.mean,
        deviation=said.standardization_std or outside.deviation,
        overlap=said.det_iou_thresh or outside.overlap,
    )
    if not names:
        notes.append(f"{file.name} does not name its classes, so they are numbered.")
    for note in notes:
        logging.getLogger("wiltwatch").warning("%s", note)
    count = outside.columns or max(names, default=UNNAMED_CLASSES - 1) + 1
    return {
        "architecture": f"{_ARCHITECTURES[found.layout.partition('-')[0]]}, from another tool",
        "classes": [names.get(number, f"class {number}") for number in range(count)],
        "resolution": said.resolution and said.resolution / 100,
        "scale": 1.0,
        # A model that records its resolution was made to be run in tiles, at that resolution.
        "long_side": None if said.resolution else max(width, height),
        "box_pixels": _CROWN_PIXELS,
        "strides": (_STRIDE,),
        "multiple": _STRIDE,
        "threshold": DEFAULT_THRESHOLD if said.det_conf is None else said.det_conf,
        "notes": " ".join(notes),
        "outside": outside,
    }


def _check_task(file: Path, said: Metadata) -> None:
    """Refuse a model whose metadata says that it gives no upright boxes."""
    if said.task not in ("", "detect", "segment"):
        _refuse(file, f"its task is {said.task!r:.50}")
    if said.model_type.lower() not in ("", "detector"):
        _refuse(file, f"its type is {said.model_type!r:.50}")
    if "obb" in said.det_type.lower():
        _refuse(file, "it gives rotated boxes")


def _why_unknown(outputs: list[Any], said: Metadata) -> str:
    if {name for output in outputs for name in output.names} <= {"scores", "distances"} and (
        "scores" in outputs[0].names
    ):
        return "it seems to be wiltwatch's own, without the card.json of its model folder"
    classes = f" for its {len(said.classes)} named classes" if said.classes else ""
    return f"its outputs, {', '.join(map(str, outputs)):.200}, fit no known layout{classes}"


def _with_detr_settings(
    outside: OutsideNetwork,
    config: DetrConfig | None,
    inputs: DetrInputs | None,
    from_hugging_face: bool,
    deformable: bool,
    notes: list[str],
) -> OutsideNetwork:
    """Set how a DETR's input is standardised: as ImageNet's pictures are, unless a file differs."""
    mean, deviation = _IMAGENET
    if inputs:
        if not inputs.do_normalize:
            return outside
        mean, deviation = inputs.image_mean or mean, inputs.image_std or deviation
    elif config and config.model_type in _NOT_STANDARDISED:
        return outside
    elif from_hugging_face and deformable and not config:
        notes.append(
            f"There is no {DETR_INPUTS} beside {outside.file}, so its input is standardised as "
            "for ImageNet. That is wrong for RT-DETR: copy that file there."
        )
    return replace(outside, mean=mean, deviation=deviation)


def _has_no_object_class(
    file: Path, network: Any, outside: OutsideNetwork, names: dict[int, str], deformable: bool
) -> bool:
    """Tell whether a DETR's last logit means "no object", so that a softmax gives its scores.

    The names show that. Without them, the network is asked about a grey picture: with such a
    class its last logit is high, and without one all its logits are low.
    """
    if names and (spare := outside.columns - max(names) - 1) in (0, 1):
        return spare == 1
    if not names:
        if deformable:
            return False
        logits = _logits_on_grey(file, network, outside)
        if np.mean((logits.argmax(axis=1) == outside.columns - 1) & (logits[:, -1] > 0)) > 0.5:
            return outside.columns > 1
        if np.mean(logits.max(axis=1) < 0) > 0.5:
            return False
    _refuse(file, f"its {outside.columns} logits need a {DETR_CONFIG} beside it that names them")


def _logits_on_grey(file: Path, network: Any, outside: OutsideNetwork) -> np.ndarray:
    from wiltwatch.inference.engines.runtime import openvino

    try:
        request = openvino.Core().compile_model(network, "CPU").create_infer_request()
        fill_inputs(request, outside, np.full((outside.height, outside.width, 3), 128, np.uint8))
        return request.infer()[outside.outputs[1]][0]
    except RuntimeError as error:
        raise cannot_run(file, error) from error


def _refuse(file: Path, reason: str) -> NoReturn:
    raise WiltwatchError(
        f"{file} is not a detector that wiltwatch recognises: {reason}. Give a YOLO, DETR or "
        "RetinaNet detector as its own tool exports it. Or run it in that tool, and give the "
        "result to a survey as --detections."
    )
