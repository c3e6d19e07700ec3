"""From 16-bit or float values to the 8-bit colours that models know.

The mapping is one of a few fixed ones, and is chosen from the leaves in the picture. So water,
rock or snow beside them does not change it.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from wiltwatch.imagery.spectral.white import linear_white, picture_white, stretched_white

GAMMA = 2.2
_ALWAYS_LINEAR, _NEVER_LINEAR, _LINEAR_CONTRAST = 0.16, 0.33, 2.0
"""Leaves under the first share of white are linear, and those over the second are not. Between
the two, they are linear if the brightest are this many times the median."""
_GLINT = 4
"""Values over this many times the brightest leaves' are glints or faults, and do not set white."""
_CELL, _ROUGH = 32, 0.06
_FEWEST_LEAVES = 200


@dataclass(frozen=True)
class Tone:
    """Which value is white, and whether values still need a picture's gamma."""

    white: float = 255
    linear: bool = False

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        """Choose from (n, 3) values of imaged ground, at best those of `textured_values`."""
        if not values.size or np.median(values[:, 1]) <= 0:
            return cls()
        leaves = leaf_values(values)
        if white := stretched_white(leaves if len(leaves) else values):
            return cls(white)
        median, bright = np.percentile((leaves if len(leaves) else values)[:, 1], [50, 99])
        top = float(np.percentile(values[values <= _GLINT * bright], 99.99))
        white = picture_white(top)
        harsh = median < _NEVER_LINEAR * white and bright > _LINEAR_CONTRAST * median
        if harsh or median < _ALWAYS_LINEAR * white:
            return cls(linear_white(float(bright)), linear=True)
        return cls(picture_white(top, rarer=True))

    def to_bytes(self, pixels: np.ndarray) -> np.ndarray:
        """Convert finite values to 8 bits."""
        if pixels.dtype == np.uint16 and not self.linear:
            return cv2.convertScaleAbs(pixels, alpha=255 / self.white)
        share = np.clip(pixels.astype(np.float32) / self.white, 0, 1)
        return cv2.convertScaleAbs(share ** (1 / GAMMA) if self.linear else share, alpha=255)


def leaf_values(values: np.ndarray) -> np.ndarray:
    """Return those of (n, 3) colours that are green, or none if there are only a few."""
    green = values[values[:, 1] > 1.03 * np.maximum(values[:, 0], values[:, 2])]
    return green if len(green) >= _FEWEST_LEAVES else green[:0]


def textured_values(picture: np.ndarray) -> np.ndarray:
    """Return (n, 3) colours from the parts of a picture that have texture, as trees have.

    Empty ground must be 0. Water and snow are smooth, and are left out.
    """
    height, width = picture.shape[:2]
    green: np.ndarray = np.ascontiguousarray(picture[..., 1], np.float32)
    # Averaging first takes out the sensor's noise, which is as strong on water as on leaves.
    green = cv2.resize(green, _divided(width, height, 4), interpolation=cv2.INTER_AREA)
    cells = _divided(width, height, _CELL)
    with np.errstate(over="ignore", invalid="ignore"):
        mean = cv2.resize(green, cells, interpolation=cv2.INTER_AREA)
        square = cv2.resize(green * green, cells, interpolation=cv2.INTER_AREA)
        rough = square > (1 + _ROUGH**2) * mean * mean
    sparse = picture[::4, ::4, :3]
    chosen = cv2.resize(rough.view(np.uint8), sparse.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    values = sparse[chosen > 0]
    return values[values[:, 1] != 0]


def _divided(width: int, height: int, factor: int) -> tuple[int, int]:
    return max(1, width // factor), max(1, height // factor)
