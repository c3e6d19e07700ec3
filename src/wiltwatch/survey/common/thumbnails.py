"""The sizes of the pictures that a survey stores, and a crown's picture cut from a window."""

from collections.abc import Iterable

import cv2
import numpy as np

from wiltwatch.geo.boxes import Window
from wiltwatch.imagery.io.jpeg import to_jpeg

OVERVIEW_SIDE = 2048
CROWN_PICTURE = (64, 256)
"""The least and the most pixels across a crown's picture."""


def crown_square(window: Window, box: Iterable[float], most: int) -> Window:
    """Return the part of a window that shows a box and its surroundings, up to `most` across."""
    left, top, right, bottom = box
    side = max(CROWN_PICTURE[0], int(2 * max(right - left, bottom - top)))
    side = min(side, most, *window[2:])
    x = min(max(round((left + right - side) / 2) - window[0], 0), window[2] - side)
    y = min(max(round((top + bottom - side) / 2) - window[1], 0), window[3] - side)
    return x + window[0], y + window[1], side, side


def crown_pictures(
    pixels: np.ndarray,
    window: Window,
    boxes: np.ndarray,
    wanted: np.ndarray,
    most: int = CROWN_PICTURE[1],
) -> tuple[np.ndarray, bytes]:
    """Return for each box its JPEG's length and its square, and the `wanted` boxes' JPEGs."""
    squares, jpegs = np.zeros((len(boxes), 5), np.int32), []
    for row in np.flatnonzero(wanted).tolist():
        jpeg, square = crown_picture(pixels, window, boxes[row].tolist(), most)
        squares[row] = len(jpeg), *square
        jpegs.append(jpeg)
    return squares, b"".join(jpegs)


def crown_picture(
    pixels: np.ndarray, window: Window, box: Iterable[float], most: int = CROWN_PICTURE[1]
) -> tuple[bytes, Window]:
    """Return a JPEG of a box's `crown_square`, and that square."""
    x, y, side, _ = square = crown_square(window, box, most)
    part = pixels[y - window[1] :, x - window[0] :][:side, :side]
    if side > CROWN_PICTURE[1]:
        part = cv2.resize(part, (CROWN_PICTURE[1],) * 2, interpolation=cv2.INTER_AREA)
    return to_jpeg(part), square
