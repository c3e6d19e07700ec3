"""Pixels as JPEG bytes, and back. They are RGB, or with `bgr` in the order of a video's frames."""

import cv2
import numpy as np

_FULL_COLOUR = (cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)


def to_jpeg(
    pixels: np.ndarray, quality: int = 85, *, bgr: bool = False, full_colour: bool = False
) -> bytes:
    """Encode pixels as JPEG. `full_colour` turns chroma subsampling off."""
    options = [cv2.IMWRITE_JPEG_QUALITY, quality]
    if full_colour:
        options += _FULL_COLOUR
    pixels = pixels if bgr else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", pixels, options)[1].tobytes()


def from_jpeg(data: bytes, *, bgr: bool = False) -> np.ndarray:
    """Decode what `to_jpeg` gave."""
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    assert pixels is not None
    return pixels if bgr else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
