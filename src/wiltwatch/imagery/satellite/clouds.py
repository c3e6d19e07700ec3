"""The state of the sky over each pixel: from a maker's mask, or estimated from the bands."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from rasterio.io import DatasetReader

from wiltwatch.imagery.io.overviews import read_shrunk
from wiltwatch.imagery.spectral.names import find_bands
from wiltwatch.imagery.spectral.white import is_reflectance

EMPTY, CLEAR, CLOUD, SHADE = range(4)
"""`SHADE` is a cloud's shadow or fringe: no cloud, but no use either."""
SAMPLE_SIDE = 1536
NEEDED_BANDS = ("blue", "green", "red", "nir")
_DARKEST_BLUE, _LAND_NIR = 0.085, 0.28
"""Usual reflectances above the atmosphere, of the darkest ground and of green land."""
_ROWS = 512


def read_states(file: DatasetReader, table: np.ndarray) -> np.ndarray:
    """Return the state that `table` gives each value of a mask, or of its lowest bits."""
    states = np.empty(file.shape, np.uint8)
    table = np.resize(table, 256).astype(np.uint8)
    for top in range(0, file.height, _ROWS):
        values = file.read(1, window=((top, min(top + _ROWS, file.height)), (0, file.width)))
        states[top : top + _ROWS] = cv2.LUT(values.astype(np.uint8), table)
    return states


def cover(states: np.ndarray) -> tuple[float, float]:
    """Return the shares of the imaged ground that are cloud, and that are clear."""
    clear, cloud, shade = (np.count_nonzero(states == state) for state in (CLEAR, CLOUD, SHADE))
    imaged = clear + cloud + shade
    return (float(cloud / imaged), float(clear / imaged)) if imaged else (1.0, 0.0)


def estimate_clouds(
    path: Path, file: DatasetReader, names: Sequence[str], brightest_tenth: float = math.inf
) -> np.ndarray:
    """Return states on a coarse grid over a raster. Cloud is bright, white and no speck.

    Raw counts are judged against the scene's own darkest ground, so a scene that is all cloud
    needs `brightest_tenth`, the most that a reflectance of 0.1 can be in the blue band.
    """
    wanted = [*NEEDED_BANDS, *(["swir1"] if "swir1" in names else [])]
    places = find_bands(path, names, wanted)
    shrink = math.ceil(max(file.shape) / SAMPLE_SIDE)
    shape = (math.ceil(file.height / shrink), math.ceil(file.width / shrink))
    stored = read_shrunk(file, [place + 1 for place in places], shape)
    values = np.ma.filled(stored.astype(np.float32), 0)
    imaged = np.isfinite(values).all(axis=0) & values.any(axis=0)
    if not imaged.any():
        return np.full(imaged.shape, EMPTY, np.uint8)
    for plane, place in zip(values, places, strict=True):
        plane[:] = np.where(imaged, plane * file.scales[place] + file.offsets[place], 0)
    if not is_reflectance(values[0][imaged]):
        values *= 0.1 / min(_tenth(values[0][imaged], values[3][imaged]), brightest_tenth)
    blue, green, red, nir = values[:4]
    # Brightness; haze, since soil is redder than cloud; and muddy water, which is dark in NIR.
    cloud = imaged & (blue > 0.18) & (blue - red / 2 > 0.08) & (nir > 0.5 * red) & (green > 0.1)
    if len(values) > 4:
        cloud &= values[4] > 0.3 * green  # snow is dark there
    solid = cv2.morphologyEx(cloud.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)) > 0
    wisps = _near(solid, 12) & (blue > 0.135) & (blue - red / 2 > 0.075)
    tests = [~imaged, solid, _near(solid, 2) | _near(wisps, 1)]
    return np.select(tests, [EMPTY, CLOUD, SHADE], CLEAR).astype(np.uint8)


def _near(mask: np.ndarray, reach: int) -> np.ndarray:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1, 2 * reach + 1))
    return cv2.dilate(mask.view(np.uint8), disc).view(bool)


def _tenth(blue: np.ndarray, nir: np.ndarray) -> float:
    """Guess the count of a reflectance of 0.1. NIR serves where the haze has been taken out."""
    dark, middle = np.percentile(blue, [2, 30])
    return 0.1 * max(dark / _DARKEST_BLUE, float(np.median(nir[blue <= middle])) / _LAND_NIR, 1e-6)
