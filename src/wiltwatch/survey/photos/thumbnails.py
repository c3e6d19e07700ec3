"""North-up pictures of crowns and of the whole flight, drawn from small copies of the photos."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from wiltwatch.imagery.io.jpeg import to_jpeg
from wiltwatch.imagery.io.resize import resize
from wiltwatch.imagery.photos.flight import Photo
from wiltwatch.store.records import Picture
from wiltwatch.survey.common.thumbnails import CROWN_PICTURE, OVERVIEW_SIDE

_STEP = 8
"""Pixels between the points that are projected; those between are interpolated."""


def crown_picture(photo: Photo, pixels: np.ndarray, box: np.ndarray, height: float) -> Picture:
    """Draw the level square around a crown, at its own height, so that it lies under its box."""
    size = (
        (photo.pose.position[2] - height) / photo.camera.fx * photo.camera.width / pixels.shape[1]
    )
    reach = max(*(box[2:] - box[:2]), size * CROWN_PICTURE[0] / 2)
    side = min(math.ceil(2 * reach / size / _STEP) * _STEP, CROWN_PICTURE[1])
    (west, south), (east, north) = (box[:2] + box[2:]) / 2 + [[-reach], [reach]]
    drawn, _ = draw_level(photo, pixels, (west, north), 2 * reach / side, (side, side), height)
    return Picture(to_jpeg(drawn), (west, south, east, north))


def overview(
    photos: Sequence[Photo],
    read: Callable[[Photo], np.ndarray],
    footprints: np.ndarray,
    finest: float,
) -> Picture:
    """Draw the whole flight. `footprints` has the bounds of each photo's ground."""
    (west, south), (east, north) = footprints[:, :2].min(axis=0), footprints[:, 2:].max(axis=0)
    size = max(finest, max(east - west, north - south) / OVERVIEW_SIDE)
    width, height = math.ceil((east - west) / size), math.ceil((north - south) / size)
    canvas = draw_ground(photos, read, footprints, (west, north), size, (width, height))
    return Picture(to_jpeg(canvas), (west, north - height * size, west + width * size, north))


def draw_ground(
    photos: Sequence[Photo],
    read: Callable[[Photo], np.ndarray],
    footprints: np.ndarray,
    corner: tuple[float, float],
    size: float,
    shape: tuple[int, int],
) -> np.ndarray:
    """Draw ground from its north-west `corner`, taking each pixel from the most central photo."""
    (west, north), (width, height) = corner, shape
    canvas, nearest = np.zeros((height, width, 3), np.uint8), np.ones((height, width), np.float32)
    windows = ((footprints[:, [0, 3, 2, 1]] - (west, north) * 2) / ((size, -size) * 2)).astype(int)
    for photo, (left, top, right, bottom) in zip(photos, windows.clip(0), strict=True):
        part = np.s_[top : bottom + 1, left : right + 1]
        if not nearest[part].size:
            continue
        pixels = read(photo)
        shrink = min(1, photo.resolution * photo.camera.width / pixels.shape[1] / size)
        pixels = resize(pixels, *(math.ceil(side * shrink) for side in pixels.shape[1::-1]))
        start = (west + left * size, north - top * size)
        drawn, away = draw_level(photo, pixels, start, size, nearest[part].shape[::-1], None)
        np.copyto(canvas[part], drawn, where=(away < nearest[part])[..., None])
        np.fmin(nearest[part], away, out=nearest[part])
    return canvas


def draw_level(
    photo: Photo,
    pixels: np.ndarray,
    corner: tuple[float, float],
    size: float,
    shape: tuple[int, ...],
    height: float | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw a north-up piece of one photo, as if it lay at `height`, or else on the terrain.

    Also return how far out in the photo each pixel lies: 0 in the middle and 1 at the edge.
    """
    columns, rows = (-(-side // _STEP) + 2 for side in shape)
    down, across = (np.mgrid[:rows, :columns].reshape(2, -1) - 0.5) * _STEP * size
    levels = [] if height is None else [np.full(len(down), height)]
    places = photo.to_pixels(np.column_stack([corner[0] + across, corner[1] - down, *levels]))
    shares = (places / (photo.camera.width, photo.camera.height)).astype(np.float32)
    shares = np.nan_to_num(shares, nan=-1).clip(-2, 3).reshape(rows, columns, 2)
    shares = cv2.resize(shares, None, fx=_STEP, fy=_STEP)[_STEP:, _STEP:][: shape[1], : shape[0]]
    x, y = shares[..., 0], shares[..., 1]
    drawn = cv2.remap(
        pixels, x * pixels.shape[1] - 0.5, y * pixels.shape[0] - 0.5, cv2.INTER_LINEAR
    )
    return drawn, np.maximum(np.abs(x - 0.5), np.abs(y - 0.5)) * 2.01
