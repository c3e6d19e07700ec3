"""Images of any size, as overlapping windows that each answer for their own core."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Self

import cv2
import numpy as np

from wiltwatch.geo.boxes import Detections, Window, areas, centres, paste
from wiltwatch.inference.card import Card
from wiltwatch.inference.decode import suppress

if TYPE_CHECKING:
    from wiltwatch.inference.engine import Engine

WINDOW = 1024
MIN_MARGIN = 48
SHAPE_STEP = 64
"""Masks are worked out at few sizes, since the engine compiles each."""
Size = tuple[int, int]
"""Width and height."""
_SLACK = 4
"""Both windows report a plant this close to their seam, so that neither leaves it to the other."""


@dataclass(frozen=True)
class Tiling:
    """A grid of windows. Each has a core of its own and a margin that overlaps others."""

    core_width: int
    core_height: int
    margin: int

    @classmethod
    def fit(
        cls, card: Card, width: int, height: int, window: int = WINDOW, fixed: Size | None = None
    ) -> Self:
        """Divide an image evenly. Windows start on multiples of the network's coarsest stride.

        They fit in a build's `fixed` size, unless their margins would take over half of it.
        """
        if outside := card.outside:  # it is run at the one size that it was exported for
            margin = outside.margin(card.resolution)
            return cls(outside.width - 2 * margin, outside.height - 2 * margin, margin)
        unit = card.multiple
        margin = round_up(max(MIN_MARGIN, 0.75 * card.box_pixels[2] * card.scale), unit)
        most = [max(window - 2 * margin, 2 * margin)] * 2
        if fixed and min(fixed) >= 4 * margin:
            most = [side // unit * unit - 2 * margin for side in fixed]
        sides = (
            round_up(n / math.ceil(n / core), unit)
            for n, core in zip((width, height), most, strict=True)
        )
        return cls(next(sides), next(sides), margin)

    def windows(self, left: float, top: float, right: float, bottom: float) -> Iterator[Window]:
        """Yield (column, row, width, height) of the windows whose cores meet a rectangle."""
        width, height, margin = self.core_width, self.core_height, self.margin
        rows = range(math.floor(top / height + 1e-6), math.ceil(bottom / height - 1e-6))
        columns = range(math.floor(left / width + 1e-6), math.ceil(right / width - 1e-6))
        for row, column in product(rows, columns):
            x, y = column * width - margin, row * height - margin
            yield x, y, width + 2 * margin, height + 2 * margin

    def core(self, pixels: np.ndarray) -> np.ndarray:
        """Return a window's pixels without the margin."""
        return pixels[self.margin : -self.margin, self.margin : -self.margin]

    def claim(self, found: Detections, window: Window) -> Detections:
        """Keep what is centred in a window's core, in pixels of the whole image."""
        inset, middle = self.margin - _SLACK, centres(found.boxes)
        inside = (middle >= inset) & (middle < np.subtract(window[2:], inset))
        mine = found[inside[:, 0] & inside[:, 1]]
        return mine.with_boxes(mine.boxes + window[:2] * 2)


def round_up(length: float, multiple: int) -> int:
    """Return the least multiple that is no smaller."""
    return math.ceil(length / multiple) * multiple


def detect_picture(
    engine: "Engine", card: Card, pixels: np.ndarray, size: tuple[int, int]
) -> Detections:
    """Find plants in pixels at the network's scale; boxes are for a picture of `size` (x, y)."""
    height, width = pixels.shape[:2]
    outside = card.outside
    if outside and width <= outside.width and height <= outside.height:
        found = engine(pixels)
    elif not outside and max(height, width) <= WINDOW:
        padded = (round_up(width, card.multiple), round_up(height, card.multiple))
        found = engine(_cut(pixels, (0, 0, *padded)))
    else:
        tiling = Tiling.fit(card, width, height)
        windows = tiling.windows(0, 0, width, height)
        found = Detections.join([tiling.claim(engine(_cut(pixels, w)), w) for w in windows])
        found = found[suppress(found, bool(outside))[0]]
    found = found.with_boxes((found.boxes / ((width, height) * 2)).clip(0, 1) * (size * 2))
    found = found[areas(found.boxes) > 0]
    return found[suppress(found, crowns=True)[0]] if card.crowns else found


def segment_picture(
    engine: "Engine", card: Card, pixels: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """Return (classes, height, width) probabilities for a picture of `size` (x, y)."""
    height, width = pixels.shape[:2]
    if max(height, width) <= WINDOW:
        # Mirrored, since black would sway attention, which looks at the whole picture.
        padded = np.pad(
            pixels, ((0, -height % SHAPE_STEP), (0, -width % SHAPE_STEP), (0, 0)), "symmetric"
        )
        scores = engine.scores(padded[None])[0, :, :height, :width]
    else:
        tiling = Tiling.fit(card, width, height)
        scores = np.empty((len(card.classes), height, width), np.float32)
        for window in tiling.windows(0, 0, width, height):
            core = tiling.core(engine.scores(_cut(pixels, window)[None])[0].transpose(1, 2, 0))
            x, y = window[0] + tiling.margin, window[1] + tiling.margin
            part = core[: height - y, : width - x].transpose(2, 0, 1)
            scores[:, y : y + part.shape[1], x : x + part.shape[2]] = part
    return scores if size == (width, height) else np.stack([cv2.resize(p, size) for p in scores])


def _cut(pixels: np.ndarray, window: Window) -> np.ndarray:
    x, y, width, height = window
    cut = np.zeros((height, width, pixels.shape[2]), pixels.dtype)
    paste(cut, pixels, -x, -y)
    return cut
