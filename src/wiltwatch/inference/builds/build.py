"""A build is a model folder whose network has a fixed input size. Pad or tile images for it."""

from collections.abc import Callable, Mapping
from itertools import pairwise, product
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from wiltwatch.errors import WiltwatchError
from wiltwatch.inference.card import MAX_CARD_BYTES, Card, Model, Pixels
from wiltwatch.inference.tiling import Size, Tiling

BUILD, IR, IR_WEIGHTS = "build.json", "model.xml", "model.bin"

Format = Literal["onnx", "onnx-int8", "openvino"]
Outputs = Mapping[str, np.ndarray]


class Build(msgspec.Struct, frozen=True):
    """A model converted for a device. Its network takes only (1, bands, height, width)."""

    format: Format
    width: Pixels
    height: Pixels

    def write(self, folder: Path) -> None:
        """Mark a model folder as this build."""
        (folder / BUILD).write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")

    def run(self, infer: Callable[[np.ndarray], Outputs], card: Card, batch: np.ndarray) -> Outputs:
        """Return the outputs for a batch of any size, by padding or tiling it to the build's."""
        if batch.shape[:3] == (1, self.height, self.width):
            return infer(batch)
        if card.kind.per_picture:
            each = [infer(chip[None]) for chip in batch]
        else:
            each = [self._stitch(infer, card, image) for image in batch]
        names = card.kind.outputs
        return {name: np.concatenate([outputs[name] for outputs in each]) for name in names}

    def _stitch(
        self, infer: Callable[[np.ndarray], Outputs], card: Card, image: np.ndarray
    ) -> Outputs:
        """Run a large image in windows, and take each cell from the window it lies deepest in."""
        height, width = image.shape[:2]
        detects, strides = card.kind.gives_boxes, card.strides or (1,)
        depths = {"scores": len(card.classes)} | ({"distances": 4} if detects else {})
        grids = {
            name: [np.empty((height // s, width // s, depth), np.float32) for s in strides]
            for name, depth in depths.items()
        }
        rows, columns = _spans(card, height, self.height), _spans(card, width, self.width)
        for (y, top, bottom), (x, left, right) in product(rows, columns):
            outputs = infer(self.pad(card, image[y : y + self.height, x : x + self.width])[None])
            for name, depth in depths.items():
                cells = outputs[name][0] if detects else outputs[name][0].reshape(depth, -1).T
                for grid, s in zip(grids[name], strides, strict=True):
                    level, cells = np.split(cells, [(self.height // s) * (self.width // s)])
                    level = level.reshape(self.height // s, self.width // s, depth)
                    grid[top // s : bottom // s, left // s : right // s] = level[
                        (top - y) // s : (bottom - y) // s, (left - x) // s : (right - x) // s
                    ]
        if not detects:
            return {"scores": np.ascontiguousarray(grids["scores"][0].transpose(2, 0, 1))[None]}
        return {
            name: np.concatenate([grid.reshape(-1, depth) for grid in grids[name]])[None]
            for name, depth in depths.items()
        }

    def pad(self, card: Card, image: np.ndarray) -> np.ndarray:
        """Fill a smaller image out to the build's size.

        Black would sway attention over a whole mask, and a mirror would stretch boxes at the edge.
        """
        missing = (0, self.height - image.shape[0]), (0, self.width - image.shape[1]), (0, 0)
        return np.pad(image, missing, "symmetric" if card.kind.per_pixel else "constant")


def read_build(model: Model) -> Build | None:
    """Return nothing for a model as it was trained, which takes any size."""
    path, card = model.folder / BUILD, model.card
    if not path.is_file():
        return None
    try:
        if path.stat().st_size > MAX_CARD_BYTES:
            raise ValueError(f"it is over {MAX_CARD_BYTES >> 20} MB")
        build = msgspec.json.decode(path.read_text("utf-8-sig"), type=Build)
        if not card.chip and (build.width % card.multiple or build.height % card.multiple):
            raise ValueError(f"its size is no multiple of {card.multiple}")
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise WiltwatchError(
            f"{path} is not valid: {error}. Run `wiltwatch convert` on the model again."
        ) from error
    return build


def fixed_size(model: Model) -> Size | None:
    """Return the one size that a model's network takes, if it is a build."""
    return (build.width, build.height) if (build := read_build(model)) else None


def _spans(card: Card, length: int, window: int) -> list[tuple[int, int, int]]:
    """Return where each window starts along a side, and the stretch that it answers for."""
    if length <= window:
        return [(0, 0, length)]
    unit = card.multiple
    overlap = min(2 * Tiling.fit(card, window, window).margin // unit, window // unit // 2)
    room = -(-(length - window) // unit)
    steps = -(-room // (window // unit - overlap))
    starts = [room * step // steps * unit for step in range(steps + 1)]
    seams = [(a + b + window) // 2 // unit * unit for a, b in pairwise(starts)]
    return [(at, *span) for at, span in zip(starts, pairwise([0, *seams, length]), strict=True)]
