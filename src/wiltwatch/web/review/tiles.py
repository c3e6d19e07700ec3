"""Pictures for the page's map, drawn from the imagery when they are asked for."""

import math
import threading
from functools import lru_cache

import numpy as np

from wiltwatch.imagery.io.jpeg import to_jpeg
from wiltwatch.imagery.mosaic.chunks.decode import Files
from wiltwatch.imagery.mosaic.reader import Mosaic
from wiltwatch.store.records import Picture
from wiltwatch.survey.common.thumbnails import CROWN_PICTURE

TILE = 512
MAX_LEVEL = 6
_CACHED_TILES = 1000


class Tiles:
    """Level 0 has the imagery's own pixels and each level doubles them. Any thread may ask."""

    def __init__(self, mosaic: Mosaic, files: Files) -> None:
        self.resolution = mosaic.resolution
        self._levels, self._files, self._lock = {0: mosaic}, files, threading.Lock()
        self.tile = lru_cache(_CACHED_TILES)(self._tile)

    def crown(self, bounds: np.ndarray) -> Picture:
        """Return a square of ground around a tree that has no stored picture."""
        west, south, east, north = (bounds / self.resolution).tolist()
        side = min(max(CROWN_PICTURE[0], round(2 * max(east - west, north - south))), 2 * TILE)
        return self._read(
            0, round((west + east - side) / 2), round((-north - south - side) / 2), side
        )

    def _tile(self, level: int, column: int, row: int) -> Picture:
        return self._read(level, column * TILE, row * TILE, TILE)

    def _read(self, level: int, left: int, top: int, side: int) -> Picture:
        """`left` and `top` count pixels east and south of the CRS's origin."""
        size = math.ldexp(self.resolution, level)
        with self._lock:
            if level not in self._levels:
                self._levels[level] = Mosaic(self._levels[0].rasters, size, self._files)
        mosaic = self._levels[level]
        x, y = left - round(mosaic.transform.c / size), top + round(mosaic.transform.f / size)
        bounds = left * size, -(top + side) * size, (left + side) * size, -top * size
        return Picture(to_jpeg(mosaic.read(x, y, side, side)[0]), bounds)
