"""A raster read onto any map grid, as floats, whether it lies by a transform or by RPCs."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
from affine import Affine
from rasterio.enums import MaskFlags
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.affine import apply
from wiltwatch.geo.crs import reproject
from wiltwatch.imagery.io.cog.writer import RasterGrid
from wiltwatch.imagery.io.valid import has_data
from wiltwatch.imagery.satellite.rpc import RpcModel

_HALO, _EXACT = 3, 0.02
Guide = Callable[[np.ndarray], np.ndarray]
"""Gives values for the file's pixels from their (rows, columns, 2) positions on the grid."""


class Layer:
    """Reads from any thread. One open file serves all, so that its strips are decoded once."""

    def __init__(
        self, path: Path, file: DatasetReader, bands: Sequence[int], camera: RpcModel | None
    ) -> None:
        """`bands` count from 1. `path` is for messages."""
        self.path, self.file, self.bands, self._camera = path, file, list(bands), camera
        self.nodata = file.nodatavals[bands[0] - 1]
        self.scales = np.array([file.scales[band - 1] for band in bands])
        self.offsets = np.array([file.offsets[band - 1] for band in bands])
        self._masked = MaskFlags.per_dataset in file.mask_flag_enums[bands[0] - 1]
        if file.count == len(bands) and MaskFlags.alpha in file.mask_flag_enums[bands[0] - 1]:
            self._masked = False  # a fourth band that its writer tagged as alpha unasked
        self._own = RasterGrid(file.width, file.height, file.crs, file.transform)
        self._lock = threading.Lock()

    def grid(self) -> RasterGrid:
        """Return its own grid, or a like one on the map."""
        return self._camera.grid() if self._camera else self._own

    def to_pixels(self, grid: RasterGrid, points: np.ndarray) -> np.ndarray:
        """Return where (n, 2) pixel positions of a grid lie in the file."""
        assert grid.crs and grid.transform and self._own.transform
        ground = apply(grid.transform, points)
        if self._camera:
            return self._camera.to_pixels(ground, grid.crs)
        return apply(~self._own.transform, reproject(ground, grid.crs, self._own.crs))

    def read(
        self, grid: RasterGrid, step: int, guide: Guide | None = None
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Return finite (bands, height, width) values and where they are imaged, if anywhere.

        Positions are worked out at every `step` pixels, and interpolated between. If the file must
        be resampled, `guide` adds a last band that goes through the same.
        """
        x, y = (
            (np.arange(-1, side // step + 2) + 0.5) * step for side in (grid.width, grid.height)
        )
        nodes = np.stack(np.meshgrid(x, y), axis=2)
        at = self.to_pixels(grid, nodes.reshape(-1, 2)).reshape(nodes.shape)
        if not np.isfinite(at).all():
            return None
        shift = (at - nodes).mean(axis=(0, 1)).round()
        if np.abs(at - nodes - shift).max() < _EXACT:
            return self._patch(int(shift[0]), int(shift[1]), grid.width, grid.height)
        low = np.maximum(np.floor(at.min(axis=(0, 1))) - _HALO, -_HALO)
        high = np.minimum(at.max(axis=(0, 1)), (self._own.width, self._own.height)) + _HALO + 1
        if (patch := self._patch(*map(int, low), *map(int, high - low))) is None:
            return None
        # OpenCV puts pixel centres, not corners, on whole numbers.
        xs, ys = (
            cv2.resize(plane, None, fx=step, fy=step)[step:, step:][: grid.height, : grid.width]
            for plane in (at - low - 0.5).astype(np.float32).transpose(2, 0, 1).copy()
        )
        values, valid = patch
        if guide:
            extra = guide(_inverse(nodes, step, at - low, valid.shape)) * valid
            values = np.concatenate([values, extra[None]])
        if valid.all():
            imaged = np.ones(xs.shape, bool)
        else:
            imaged = cv2.remap(valid.view(np.uint8), xs, ys, cv2.INTER_NEAREST).view(bool)
            fill_gaps(values, valid)
        out = np.empty((len(values), *xs.shape), np.float32)
        for plane, target in zip(values, out, strict=True):
            cv2.remap(plane, xs, ys, cv2.INTER_CUBIC, target, cv2.BORDER_REPLICATE)
        return (out, imaged) if imaged.any() else None

    def _patch(
        self, left: int, top: int, width: int, height: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Read a window that may reach past the file. Empty ground is 0."""
        rows = max(top, 0), min(top + height, self._own.height)
        columns = max(left, 0), min(left + width, self._own.width)
        if rows[0] >= rows[1] or columns[0] >= columns[1]:
            return None
        try:
            with self._lock:
                stored = self.file.read(self.bands, window=(rows, columns))
                mask = self._masked and self.file.read_masks(self.bands[0], window=(rows, columns))
        except RasterioError as error:
            raise WiltwatchError(
                f"{self.path} is damaged or cut short ({error.__cause__ or error}). Copy it again."
            ) from error
        # Many exports fill with 0 without saying so, but one dark band is not empty ground.
        imaged = has_data(stored, self.nodata or 0, any_band=bool(self.nodata))
        if self._masked:
            imaged &= mask > 0
        if not imaged.all():
            if not imaged.any():
                return None
            stored = np.where(imaged, stored, 0)
        if imaged.shape == (height, width):
            return stored.astype(np.float32, copy=False), imaged
        edges = (
            (rows[0] - top, top + height - rows[1]),
            (columns[0] - left, left + width - columns[1]),
        )
        return np.pad(stored.astype(np.float32), ((0, 0), *edges)), np.pad(imaged, edges)


def part(
    grid: RasterGrid, left: float, top: float, width: int, height: int, size: int = 1
) -> RasterGrid:
    """Return a window of a grid, in pixels that are `size` times as large."""
    assert grid.transform
    return RasterGrid(width, height, grid.crs, grid.transform @ Affine(size, 0, left, 0, size, top))


def fill_gaps(planes: np.ndarray, valid: np.ndarray) -> None:
    """Carry values two pixels into the empty ground, which is 0, so that filters see no cliff."""
    known = valid.astype(np.float32)
    for _ in range(2):
        count = cv2.boxFilter(known, -1, (3, 3), normalize=False)
        rim = np.flatnonzero((count > 0.5) & (known == 0))
        for plane in planes:
            sums = cv2.boxFilter(plane, -1, (3, 3), normalize=False)
            plane.put(rim, sums.take(rim) / count.take(rim))
        known.put(rim, 1)


def _inverse(nodes: np.ndarray, step: int, at: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the grid position of each pixel of a patch, given where the nodes lie in it."""
    known = np.column_stack([at.reshape(-1, 2), np.ones(at.size // 2)])
    matrix = np.linalg.lstsq(known, nodes.reshape(-1, 2))[0]
    bends = (nodes - (known @ matrix).reshape(nodes.shape)).astype(np.float32)
    centres = cv2.merge(np.meshgrid(*(np.arange(n, dtype=np.float32) + 0.5 for n in shape[::-1])))
    found = level = cv2.transform(centres, matrix.T)
    for _ in range(4 if np.abs(bends).max() > _EXACT else 0):  # as where there are hills
        among = found / step + 0.5
        found = level + cv2.remap(bends, among, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    return found
