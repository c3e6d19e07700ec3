"""From 16-bit or float values to the 8-bit colours that models know."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

FULL_SCALES = (1, 255, 1023, 4095, 10_000, 16_383, 65_535)
DARKEST_PICTURE, DARKEST_UNKNOWN = 0.16, 0.3
"""A median under this share of white means linear values, such as reflectance. The bar is higher
where the brightest values fit no usual full scale."""
MID_GREY, GAMMA = 0.18, 2.2


@dataclass(frozen=True)
class Tone:
    """Which value is white, and whether values still need a picture's gamma."""

    white: float = 255
    linear: bool = False

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        """Judge from a sample of imaged values. Files do not record how many bits they use."""
        median, top = np.percentile(values, [50, 99.99]) if values.size else (0, 0)
        if median <= 0:
            return cls()
        usual = [full for full in FULL_SCALES if 0.75 * full <= top <= 1.02 * full]
        white, darkest = (usual[0], DARKEST_PICTURE) if usual else (top, DARKEST_UNKNOWN)
        if median < darkest * white:
            return cls(float(median / MID_GREY), linear=True)
        return cls(float(white))

    def to_bytes(self, pixels: np.ndarray) -> np.ndarray:
        """Convert finite values."""
        if pixels.dtype == np.uint16 and not self.linear:
            return cv2.convertScaleAbs(pixels, alpha=255 / self.white)
        share = np.clip(pixels.astype(np.float32) / self.white, 0, 1)
        return cv2.convertScaleAbs(share ** (1 / GAMMA) if self.linear else share, alpha=255)
