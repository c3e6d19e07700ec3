"""Resize pixels of any number of bands."""

import cv2
import numpy as np


def scaled_size(width: int, height: int, scale: float) -> tuple[int, int]:
    """Return a picture's width and height at a scale, and never less than a pixel."""
    return max(1, round(width * scale)), max(1, round(height * scale))


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize by averaging when shrinking, and by interpolating when enlarging."""
    if pixels.shape[:2] == (height, width):
        return pixels
    method = cv2.INTER_AREA if width < pixels.shape[1] else cv2.INTER_LINEAR
    if pixels.ndim == 3 and pixels.shape[2] > 4:  # OpenCV averages at most four bands at once
        fours = np.split(pixels, range(4, pixels.shape[2], 4), axis=2)
        return np.dstack([resize(four, width, height) for four in fours])
    resized = cv2.resize(pixels, (width, height), interpolation=method)
    return resized.reshape(height, width, *pixels.shape[2:])
