"""The description of another tool's detector: what it takes, and how its outputs are read."""

from typing import Literal

import msgspec

MAX_CLASSES = 25_000

Layout = Literal[
    "yolo-columns",
    "yolo-rows",
    "final-rows",
    "final-lists",
    "query-rows",
    "query-sigmoid",
    "query-softmax",
]
"""The arrangement of a network's outputs. `outputs.py` describes each."""
Colour = tuple[float, float, float]

_MARGIN_METRES = 3.0
"""Windows overlap by twice this, so that one of them shows the whole of a usual crown."""
_MARGIN_STEP = 16


class OutsideNetwork(msgspec.Struct, frozen=True, kw_only=True):
    """What the card of another tool's detector holds beyond the usual fields."""

    file: str
    """The name of its ONNX or XML file."""
    layout: Layout
    outputs: tuple[int, ...]
    """The numbers of the outputs that are read, in the order that the layout expects."""
    columns: int = 0
    """How many class scores each candidate has, in a layout that gives them."""
    width: int
    height: int
    stride: int | None = None
    """If set, a smaller picture is padded to a multiple of this, and not to the full size."""
    stretches: bool = False
    """Whether its tool stretches a whole picture to the input's shape, in place of padding it."""
    mean: Colour = (0.0, 0.0, 0.0)
    deviation: Colour = (1.0, 1.0, 1.0)
    """Red, green and blue are divided by 255, and then standardised by these."""
    overlap: float = 0.7
    """The IoU above which non-maximum suppression drops a box. This is Ultralytics' default."""
    licence: str = ""
    """As the file states it."""

    def fitting_scale(self, width: int, height: int) -> float:
        """Return the factor at which a whole picture just fits the input."""
        return min(self.width / width, self.height / height)

    def margin(self, resolution: float | None) -> int:
        """Return the pixels at each edge of a window whose plants are left to its neighbour."""
        side = min(self.width, self.height)
        wanted = _MARGIN_METRES / resolution if resolution else side / 10
        return min(max(1, round(wanted / _MARGIN_STEP)) * _MARGIN_STEP, side // 16 * 4)

    def ask_for_resolution(self) -> str:
        """Return the message that asks for the model's resolution, and says how to work it out."""
        side = max(self.width, self.height)
        return (
            f"{self.file} does not record the ground size of its pixels. Give --model-resolution "
            "in metres. To work it out, multiply the pixel size of the training pictures by their "
            f"longer side in pixels, and divide by {side}, the model's input size. For pictures of "
            f"1,000 px at 0.05 m, that is {50 / side:.2g}."
        )
