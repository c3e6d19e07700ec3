"""Recognise the layout of a detector's outputs, by their shapes and by the model's metadata."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from wiltwatch.inference.outside.inputs import shape_of
from wiltwatch.inference.outside.metadata import Metadata
from wiltwatch.inference.outside.network import Layout

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
"""Those of YOLO's usual heads, which have one or three candidates in each cell."""
_USUAL_LIMITS = (100, 300, None)
"""How many rows a network with suppression built in usually gives."""
_LOGITS = {"pred_boxes": {"logits", "pred_logits"}, "dets": {"labels"}}
"""The names of a DETR's boxes, and of its logits."""


class Recognised(NamedTuple):
    """The fields of `OutsideNetwork` that say how to decode."""

    layout: Layout
    outputs: tuple[int, ...]
    columns: int = 0


@dataclass(frozen=True)
class Output:
    """One output of a network whose input size is fixed."""

    names: set[str]
    shape: tuple[int | None, ...]
    whole_numbers: bool

    def __str__(self) -> str:
        lengths = ", ".join(str(length or "?") for length in self.shape)
        return f"{min(self.names, default='')} ({lengths})".strip()


def outputs_of(network: Any) -> list[Output]:
    """Describe the outputs of an OpenVINO model."""
    return [
        Output(port.get_names(), shape_of(port), not port.element_type.is_real())
        for port in network.outputs
    ]


def recognise(
    outputs: list[Output], said: Metadata, size: tuple[int, int], deformable: bool
) -> Recognised | None:
    """Return the layout, or None if the outputs fit none.

    A DETR's two outputs are given as `query-sigmoid`, since their shapes cannot show a softmax.
    `deformable` says that the network has deformable attention, as RT-DETR does.
    """
    return _queries(outputs) or _lists(outputs) or _table(outputs, said, size, deformable)


def _queries(outputs: list[Output]) -> Recognised | None:
    """Recognise a DETR's boxes and logits."""
    named = {name: n for n, output in enumerate(outputs) for name in output.names}
    for boxes, logit_names in _LOGITS.items():
        for logits in logit_names & named.keys() if boxes in named else ():
            match outputs[named[boxes]].shape, outputs[named[logits]].shape:
                case (_, _, 4), (_, _, int(columns)):
                    return Recognised("query-sigmoid", (named[boxes], named[logits]), columns)
    return None


def _lists(outputs: list[Output]) -> Recognised | None:
    """Recognise boxes, scores and labels, as torchvision's detectors and RT-DETR give them."""
    if len(outputs) != 3:
        return None
    boxes, scores, labels = sorted(
        outputs,
        key=lambda o: (-len(o.shape), o.whole_numbers or bool(o.names & {"labels", "classes"})),
    )
    if len(boxes.shape) not in (2, 3) or boxes.shape[-1] not in (4, None):
        return None
    if not len(scores.shape) == len(labels.shape) == len(boxes.shape) - 1:
        return None
    if scores.whole_numbers or not (labels.whole_numbers or "scores" in scores.names):
        return None
    places = {id(output): number for number, output in enumerate(outputs)}
    return Recognised("final-lists", tuple(places[id(o)] for o in (boxes, scores, labels)))


def _table(
    outputs: list[Output], said: Metadata, size: tuple[int, int], deformable: bool
) -> Recognised | None:
    """Recognise the one table that the YOLO families give."""
    tables = [n for n, output in enumerate(outputs) if len(output.shape) == 3]
    if not tables or (len(tables) > 1 and not said.det_type):
        return None
    place = (tables[0],)
    _, down, across = outputs[tables[0]].shape
    # A segmentation model adds a weight for each plane of its second output.
    masks = next((o.shape[1] or 0 for o in outputs if len(o.shape) == 4 and len(outputs) == 2), 0)
    named = max(said.classes, default=-1) + 1
    cells = {sum(-(-size[0] // s) * -(-size[1] // s) for s in own) for own in _STRIDES}
    final = across == 6 + masks

    if deformable:
        fits = said.task and across in (6, 4 + named)
        return Recognised("query-rows", place, named) if fits else None
    if said.end2end or said.args.nms:
        if final:
            return Recognised("final-rows", place)
        if said.args.nms:
            return None
    stated_rows = said.det_type.lower().startswith(("yolo_v5", "yolo_v6", "yolo_v7"))
    has_rows = stated_rows or said.stride or (down and down / 3 in cells)
    if across and not said.task and has_rows and _fits(across - 5 - masks, named, down, cells):
        return Recognised("yolo-rows", place, across - 5 - masks)
    if down and (named or across in cells) and _fits(down - 4 - masks, named, across, cells):
        return Recognised("yolo-columns", place, down - 4 - masks)
    if final and (said.task or down in _USUAL_LIMITS):
        return Recognised("final-rows", place)
    return None


def _fits(columns: int, named: int, candidates: int | None, cells: set[int]) -> bool:
    """Tell whether so many columns are the class scores: by the names, or else by the rows."""
    if named:
        return columns == named
    return columns > 0 and candidates in cells | {3 * count for count in cells}
