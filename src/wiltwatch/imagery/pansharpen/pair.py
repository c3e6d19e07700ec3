"""A panchromatic image and its bands, read together on one grid."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.cog.writer import RasterGrid
from wiltwatch.imagery.pansharpen.resample import Layer, part

MAX_RATIO = 12
GUIDE_HALO = 3
"""How many cells in from the panchromatic image's edge its resampled means can be trusted."""
_STEP = 8
"""Both images are placed at the same points, so many cells apart, so hills bend both alike."""


class Cells(NamedTuple):
    """A window of a pair."""

    bands: np.ndarray
    valid: np.ndarray
    pan: np.ndarray
    imaged: np.ndarray
    """Which pixels of `pan` are real."""
    means: np.ndarray
    """`pan` averaged over the bands' own pixels and resampled with them, so that it has lost and
    aliased the same detail."""


@dataclass(frozen=True)
class PanPair:
    """Two images on one grid: the panchromatic one's, in cells of `ratio` pixels a side."""

    pan: Layer
    bands: Layer
    grid: RasterGrid
    ratio: int
    origin: tuple[int, int]
    """The pixel at which cell 0, 0 starts, so that cells lie as near as can be to the bands'."""
    shift: tuple[float, float] = (0, 0)
    """How far from its stated place the panchromatic image shows the same ground, in pixels."""

    @classmethod
    def align(cls, pan: Layer, bands: Layer) -> Self:
        """Choose the cells from the two georeferences."""
        grid = pan.grid()
        middle = np.array([grid.width, grid.height]) // 2
        at = bands.to_pixels(grid, middle + np.array([[0.0, 0], [1, 0], [0, 1]]))
        steps = (at[1:] - at[0]).T
        exact = 1 / math.sqrt(abs(np.linalg.det(steps)) or math.inf)
        if not 1.2 <= exact <= MAX_RATIO + 0.49:
            raise WiltwatchError(
                f"The pixels of {bands.path} are {exact:.3g} times as wide as those of {pan.path}, "
                f"not 1.2 to {MAX_RATIO}. Give the panchromatic image first, then the bands."
            )
        ratio = max(2, round(exact))
        corner = middle + np.linalg.solve(steps, at[0].round() - at[0])
        x, y = (round(value) % ratio - ratio for value in corner.tolist())
        return cls(pan, bands, grid, ratio, (x, y))

    def read(self, left: int, top: int, width: int, height: int) -> Cells | None:
        """Read a window of cells, unless either image is empty there."""
        r, (x, y) = self.ratio, self.origin
        corner = (self.grid, x + left * r, y + top * r)
        if not (fine := self._read_pan(part(*corner, width * r, height * r))):
            return None
        pan, imaged = fine[0][0], fine[1]
        means, shares = cell_means(pan, r), np.ones((height, width), np.float32)
        if not imaged.all():  # a missing pixel takes its cell's mean, so as to sway nothing
            shares = cell_means(imaged.astype(np.float32), r)
            means = cell_means(pan * imaged, r) / np.maximum(shares, 1e-6)
            pan = np.where(imaged, pan, means.repeat(r, axis=0).repeat(r, axis=1))

        def guide(places: np.ndarray) -> np.ndarray:
            boxes, corners = cv2.blur(pan, (r, r), anchor=(0, 0)), (places - 0.5) * r
            return cv2.remap(boxes, corners, None, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)

        if not (coarse := self.bands.read(part(*corner, width, height, r), _STEP, guide)):
            return None
        bands, count = coarse[0], len(self.bands.bands)
        if len(bands) > count:
            means = np.where(interior(shares > 0, 2 * GUIDE_HALO + 1), bands[count], means)
        return Cells(bands[:count], coarse[1] & (shares > 0), pan, imaged, means)

    def _read_pan(self, window: RasterGrid) -> tuple[np.ndarray, np.ndarray] | None:
        step = _STEP * self.ratio
        moved = self.pan.read(part(window, *self.shift, window.width, window.height), step)
        small = 0 < math.hypot(*self.shift) <= self.ratio
        if small and moved and not moved[1].all() and (stated := self.pan.read(window, step)):
            return np.where(moved[1], moved[0], stated[0]), stated[1]  # so that no rim is lost
        return moved


def interior(valid: np.ndarray, side: int) -> np.ndarray:
    """Return the cells around which a square is all valid."""
    square = np.ones((side, side), np.uint8)
    return cv2.erode(valid.view(np.uint8), square, borderValue=(0,)).view(bool)


def cell_means(plane: np.ndarray, ratio: int) -> np.ndarray:
    """Average over cells."""
    size = (plane.shape[1] // ratio, plane.shape[0] // ratio)
    return cv2.resize(plane, size, interpolation=cv2.INTER_AREA)
