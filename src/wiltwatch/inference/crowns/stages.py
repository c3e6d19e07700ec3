"""A crown's stage, from its colour."""

import cv2
import numpy as np

from wiltwatch.core.stages import STAGES

FADING, RED, GREY = map(STAGES.index, ("fading", "red", "grey"))
MIN_COLOUR = 0.14
"""A crown with less red or yellow in it is grey."""
_SIDE, _RIM, _SAMPLES = 12, 2, 24


def stage_numbers(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return for each box on 8-bit RGB pixels an index into `STAGES`.

    A fading crown is more yellow than red, and a grey crown is neither.
    """
    red, green, blue = crown_colours(pixels, boxes).T
    light = (red + green + blue) / 3 + 1
    redness, yellowness = (red - green) / light, (green - blue) / light
    coloured = redness + 0.3 * np.maximum(yellowness, 0) >= MIN_COLOUR
    return np.select([~coloured, yellowness > redness], [GREY, FADING], RED).astype(np.uint8)


def stage_names(numbers: np.ndarray) -> np.ndarray:
    """Return the names of what `stage_numbers` gave."""
    return np.array(STAGES, object)[numbers]


def crown_colours(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return the (n, 3) mean colour of the lit, least green part of each box's middle.

    The rest of a box may be shadow, or the green of other trees.
    """
    last = np.array(pixels.shape[1::-1]) - 1
    starts = boxes[:, :2].clip(0, last).astype(int)
    ends = np.maximum(np.ceil(boxes[:, 2:]).astype(int), starts + 1)
    middles = np.empty((len(boxes), (_SIDE - 2 * _RIM) ** 2, 3), np.float32)
    for middle, (left, top), (right, bottom) in zip(middles, starts, ends, strict=True):
        crown = pixels[top:bottom, left:right]
        small = cv2.resize(crown, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        middle[:] = small[_RIM:-_RIM, _RIM:-_RIM].reshape(-1, 3)
    merit = middles[..., 0] - middles[..., 1] + 0.15 * middles.mean(axis=2)
    best = np.argsort(merit, axis=1, kind="stable")[:, -_SAMPLES:]
    return np.take_along_axis(middles, best[..., None], axis=1).mean(axis=1)
