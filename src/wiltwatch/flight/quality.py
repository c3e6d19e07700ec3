"""How sharp and how well exposed a photo is."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.resize import resize, scaled_size
from wiltwatch.imagery.photos.captures.read import raw_band, read_counts
from wiltwatch.imagery.photos.flight import Photo
from wiltwatch.imagery.photos.tags import read_tags

WIDTH = 1000
"""Photos are judged at no more than this many pixels along their long side."""
_STEP, _TILES = 4, 8
_WHITE = 250


@dataclass(frozen=True)
class Quality:
    """A photo's figures in percent; of a capture, those of its worst band."""

    sharpness: float
    washed_out: float
    """The share of pixels that are white."""
    brightness: float
    """The level, as a share of white, that the brightest twentieth of the pixels reach."""


def measure_quality(photo: Photo) -> Quality | None:
    """Return None if the pixels cannot be read."""
    try:
        greys = [_shrunk(grey) for grey in _greys(photo)]
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError, WiltwatchError):
        return None
    counts = np.cumsum([np.bincount(g[::2, ::2].ravel(), minlength=256) for g in greys], axis=1)
    below = counts / counts[:, -1:]
    return Quality(
        min(map(sharpness, greys)),
        100 * float(1 - below[:, _WHITE - 1].min()),
        100 * float((below < 0.95).sum(axis=1).min() / 255),
    )


def sharpness(grey: np.ndarray) -> float:
    """Return fine detail as a percentage of coarser detail, in the worst of four directions.

    A ratio depends little on contrast. Only the busier half of the picture counts, so that water
    does not pass for blur, and one direction is enough to fail, as in blur from motion.
    """
    height, width = grey.shape[0] - _STEP, grey.shape[1] - 2 * _STEP
    if min(height, width) < _TILES:
        return 100.0
    height, width = height - height % _TILES, width - width % _TILES
    pixels, ratios = grey.astype(np.float32), []

    def energy(down: int, right: int) -> np.ndarray:
        moved = pixels[down : down + height, _STEP + right : _STEP + right + width]
        change = moved - pixels[:height, _STEP : _STEP + width]
        return resize(cv2.multiply(change, change), _TILES, _TILES)

    for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
        fine, coarse = energy(down, right), energy(_STEP * down, _STEP * right)
        busy = coarse >= np.median(coarse)
        ratios.append(fine[busy].sum() / max(coarse[busy].sum(), 1e-6))
    return 100 * float(min(ratios))


def _greys(photo: Photo) -> list[np.ndarray]:
    if not photo.band_files:
        with Image.open(photo.path) as picture:
            scale = min(1, WIDTH / max(picture.size))
            picture.draft("L", (int(picture.width * scale) or 1, int(picture.height * scale) or 1))
            return [np.asarray(picture.convert("L"))]
    greys = []
    for tags in map(read_tags, photo.band_files):
        if raw_band(tags) != "thermal":
            black = min(tags.number("BlackLevel", "BlackCurrent") or 0, 2**15)
            light = (_shrunk(read_counts(tags.path)).astype(np.float32) - black) / (65535 - black)
            greys.append((255 * light.clip(0, 1) ** (1 / 2.2)).astype(np.uint8))
    return greys


def _shrunk(grey: np.ndarray) -> np.ndarray:
    scale = min(1, WIDTH / max(grey.shape))
    return resize(grey, *scaled_size(grey.shape[1], grey.shape[0], scale))
