"""North-up pictures of any part of a survey's ground, drawn when they are asked for."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from wiltwatch.imagery.io.jpeg import to_jpeg
from wiltwatch.imagery.mosaic.chunks.decode import Files
from wiltwatch.imagery.mosaic.reader import Mosaic
from wiltwatch.store.records import Picture
from wiltwatch.survey.common.thumbnails import CROWN_PICTURE

MAX_LEVEL = 6
Bounds = tuple[float, float, float, float]
"""West, south, east and north."""


class Ground(ABC):
    """Imagery in levels: level 0 has pixels of `resolution` metres, and each level doubles them.

    Any thread may read it.
    """

    resolution: float

    @abstractmethod
    def draw(self, size: float, left: int, top: int, side: int) -> np.ndarray:
        """Return a square of RGB pixels. `left` and `top` count pixels from the CRS's origin."""

    def square(self, level: int, left: int, top: int, side: int) -> tuple[np.ndarray, Bounds]:
        """Return a square of one level, and the ground that it shows."""
        size = math.ldexp(self.resolution, level)
        bounds = left * size, -(top + side) * size, (left + side) * size, -top * size
        return self.draw(size, left, top, side), bounds

    def around(self, east: float, north: float, metres: float) -> tuple[np.ndarray, Bounds]:
        """Return a square `metres` across around a point, at no more pixels than a crown needs."""
        least, most = CROWN_PICTURE
        level = math.ceil(math.log2(metres / self.resolution / most))
        level = min(max(level, 0), MAX_LEVEL)
        size = math.ldexp(self.resolution, level)
        side = min(max(least, round(metres / size)), 4 * most)
        left, top = round(east / size - side / 2), round(-north / size - side / 2)
        return self.square(level, left, top, side)

    def crown(self, box: Sequence[float], height: float = math.nan) -> Picture:
        """Return a picture of a crown and its surroundings. Only photos use its `height`."""
        west, south, east, north = box
        metres = 2 * max(east - west, north - south)
        pixels, bounds = self.around((west + east) / 2, (south + north) / 2, metres)
        return Picture(to_jpeg(pixels), bounds)


class MosaicGround(Ground):
    """The ground as georeferenced rasters show it."""

    def __init__(self, mosaic: Mosaic, files: Files) -> None:
        self.resolution, self._rasters = mosaic.resolution, mosaic.rasters
        self._levels, self._files = {mosaic.resolution: mosaic}, files
        self._lock = threading.Lock()

    def draw(self, size: float, left: int, top: int, side: int) -> np.ndarray:
        with self._lock:
            if size not in self._levels:
                self._levels[size] = Mosaic(self._rasters, size, self._files)
        mosaic = self._levels[size]
        x, y = left - round(mosaic.transform.c / size), top + round(mosaic.transform.f / size)
        return mosaic.read(x, y, side, side)[0]
