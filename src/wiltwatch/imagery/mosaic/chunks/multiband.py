"""Chunks of any bands at their full depth, as the training pictures are read.

Pixels here are (height, width, bands + 1), stored a band at a time. The last band is the imaged
share of a pixel, from 0 to 255, and empty ground is 0.
"""

import cv2
import numpy as np

from wiltwatch.imagery.mosaic.chunks.decode import Chunks

_MOST_MERGED = 128


class DeepChunks(Chunks):
    """A shrunk raster whose values keep their units."""

    def read(self, column: int, row: int) -> np.ndarray | None:
        """Return one chunk, or nothing if it is all empty ground."""
        planes, imaged = self.planes(column, row)
        if not imaged.any():
            return None
        share = self._shrink(imaged.view(np.uint8) * np.uint8(255))
        small = np.empty((len(planes) + 1, *share.shape), planes.dtype)
        for plane, into in zip(planes, small, strict=False):
            into[:] = self._shrink(plane)
        small[-1] = share
        return small.transpose(1, 2, 0)

    def stored(self, column: int, row: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a chunk's (bands, height, width) as stored, and what alpha and mask leave in."""
        (top, bottom), (left, right) = self._window(column, row)
        planes = np.empty((len(self._bands), bottom - top, right - left), self._band.dtype)
        mask = self._fill(column, row, planes)
        imaged = np.ones(planes.shape[1:], bool) if mask is None else mask > 0
        if len(planes) > len(self.raster.colours):
            return planes[:-1], imaged & (planes[-1] > 0)
        return planes, imaged

    def scaled(self, planes: np.ndarray, dtype: str) -> np.ndarray:
        """Apply the bands' scales and offsets to stored planes, which it may overwrite."""
        with np.errstate(over="ignore", invalid="ignore"):
            planes = planes.astype(dtype, copy=False)
            if self._scaling is not None:
                planes *= self._scaling[0, :, None, None]
                planes += self._scaling[1, :, None, None]
        return planes

    def planes(self, column: int, row: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a chunk's (bands, height, width) values unshrunk, and where they are imaged."""
        planes, shown = self.stored(column, row)
        # In one file, a lone band at 0, or at any 8-bit value, is only dark or bright ground.
        any_band = bool(self.raster.parts) or (self._band.nodata != 0 and planes.dtype != np.uint8)
        imaged = self._find_imaged(planes, shown, any_band)
        assert imaged is not None
        planes = self.scaled(planes, self.raster.depth)
        if not imaged.all():
            np.copyto(planes, 0, where=~imaged)
        return planes, imaged

    def _values(self, column: int, row: int) -> np.ndarray:
        planes, imaged = self.planes(column, row)
        return planes[:, ::5, ::5][:, imaged[::5, ::5]].T


def put_under(canvas: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """Fill what the canvas leaves empty. A pixel that two rasters share takes from both."""
    room = 255 - canvas[..., -1].astype(np.float32)
    share = (room / np.maximum(layer[..., -1], 1)).clip(0, 1) * (layer[..., -1] > 0)
    for band in range(canvas.shape[2]):
        canvas[..., band] = _as(canvas[..., band] + layer[..., band] * share, canvas.dtype)
    return canvas


def finish(canvas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a drawn window's values, undimmed by the empty ground beside them, and its mask."""
    *planes, share = canvas.transpose(2, 0, 1)
    if not (imaged := share > 127).all():
        np.copyto(canvas, 0, where=~imaged[..., None])
    pixels = np.atleast_3d(cv2.merge(planes)) if len(planes) <= _MOST_MERGED else np.dstack(planes)
    flat = pixels.reshape(-1, len(planes))
    edge = np.flatnonzero(imaged & (cv2.inRange(share, 254.99, 255.01) == 0))
    flat[edge] = _as(flat[edge] * (255 / share.take(edge))[:, None], pixels.dtype)
    return pixels, imaged


def _as(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return values if dtype.kind == "f" else values.round().clip(0, np.iinfo(dtype).max)
