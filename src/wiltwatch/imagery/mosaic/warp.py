"""One raster's part in a mosaic: its chunks, held while windows need them, and their warp."""

import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import cv2
import numpy as np
from affine import Affine
from rasterio.crs import CRS

from wiltwatch.geo.affine import apply
from wiltwatch.geo.boxes import Window, paste
from wiltwatch.geo.crs import reproject, unwrap, world_width
from wiltwatch.imagery.mosaic.chunks.decode import Chunks
from wiltwatch.imagery.mosaic.chunks.multiband import DeepChunks

_HALO = 3
_CUBIC_BELOW = 1.3
"""Cubic interpolation keeps detail at like sizes; linear averages more as pixels grow."""


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    filled: bool = False
    pixels: np.ndarray | None = None


class Source:
    """Draws windows of a grid from one raster, decoding each announced chunk once."""

    def __init__(self, chunks: Chunks, crs: CRS, grid: Affine) -> None:
        self.chunks, self._grid = chunks, grid
        self._crs = chunks.raster.crs if chunks.raster.crs == crs else crs
        outline = apply(~grid, reproject(chunks.raster.outline(), chunks.raster.crs, crs))
        self.bounds = np.concatenate([outline.min(axis=0), outline.max(axis=0)])
        """In pixels of the grid."""
        self._world = world_width(chunks.raster.crs) if self._crs is not chunks.raster.crs else 0
        self._hold_nothing()

    def __getstate__(self) -> tuple[Any, ...]:
        return self.chunks, self._grid, self._crs, self.bounds, self._world

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.chunks, self._grid, self._crs, self.bounds, self._world = state
        self._hold_nothing()

    def _hold_nothing(self) -> None:
        self._readers: Counter[tuple[int, int]] = Counter()
        self._slots: defaultdict[tuple[int, int], _Slot] = defaultdict(_Slot)
        self._lock = threading.Lock()

    def expect(self, window: Window) -> float | None:
        """Keep the chunks of a window from their first use until it has been drawn.

        Returns the row of the file at its centre, or nothing if it misses the file.
        """
        matrix, keys, _ = self._locate(window)
        with self._lock:
            self._readers.update(keys)
        return float(matrix[1] @ (window[2] / 2, window[3] / 2, 1)) if keys else None

    def decode_ahead(self, window: Window) -> None:
        """Decode the chunks of an expected window now, for its drawing later."""
        self._fill(self._locate(window)[1])

    def lost(self, window: Window) -> list[tuple[int, int, float]]:
        """Return the bad blocks that were met in and around a window."""
        keys = self._locate(window)[1] if self.chunks.lost else []
        return [block for key in keys for block in self.chunks.lost.get(key, ())]

    def draw(self, window: Window) -> np.ndarray | None:
        """Return a window in the form of its chunks, or nothing if it holds no imagery."""
        matrix, keys, (left, top, right, bottom) = self._locate(window)
        chunks = [(key, pixels) for key, pixels in self._fill(keys) if pixels is not None]
        self._release(keys)
        if not chunks:
            return None
        like = chunks[0][1]
        shape = (bottom - top, right - left, like.shape[2])
        planar = isinstance(self.chunks, DeepChunks)
        patch = _planes(shape, like.dtype) if planar else np.zeros(shape, np.uint8)
        for key, pixels in chunks:
            x, y = key[0] * self.chunks.step[0] - left, key[1] * self.chunks.step[1] - top
            paste(patch, pixels, x, y)
        if _is_copy(matrix):
            return patch
        # OpenCV puts pixel centres, not corners, on whole numbers.
        matrix[:, 2] += matrix[:, :2].sum(axis=1) / 2 - 0.5 - (left, top)
        cubic = np.linalg.norm(matrix[:, :2], axis=0).max() < _CUBIC_BELOW
        flags = (cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR) | cv2.WARP_INVERSE_MAP
        if not planar:
            return cv2.warpAffine(patch, matrix, window[2:], flags=flags)
        drawn = _planes((window[3], window[2], shape[2]), like.dtype)
        for band in range(shape[2]):
            cv2.warpAffine(patch[..., band], matrix, window[2:], drawn[..., band], flags)
        return drawn

    def _locate(self, window: Window) -> tuple[np.ndarray, list[tuple[int, int]], Window]:
        """Return the affine map from a window to shrunk pixels, its chunks, and its bounds there.

        Over one window, a change of CRS departs from an affine map by millimetres.
        """
        column, row, width, height = window
        corners = np.array([[0, 0], [width, 0], [0, height], [width, height]], float)
        ground = apply(self._grid, corners + np.array([column, row]))
        ground = reproject(ground, self._crs, self.chunks.raster.crs)
        at = apply(~self.chunks.transform, unwrap(ground, self.chunks.transform.c, self._world))
        matrix = np.linalg.lstsq(np.column_stack([corners, np.ones(4)]), at)[0].T.copy()
        if _is_copy(matrix):
            low, high = at.min(axis=0).round(), at.max(axis=0).round()
        else:
            low, high = np.floor(at.min(axis=0)) - _HALO, np.ceil(at.max(axis=0)) + _HALO
        (left, top), (right, bottom) = low.astype(int).tolist(), high.astype(int).tolist()
        columns, rows = (
            range(max(start, 0) // step, (min(end, size) - 1) // step + 1 if start < size else 0)
            for start, end, step, size in zip(
                (left, top), (right, bottom), self.chunks.step, self.chunks.size, strict=True
            )
        )
        return matrix, [(x, y) for y, x in product(rows, columns)], (left, top, right, bottom)

    def _fill(self, keys: list[tuple[int, int]]) -> list[tuple[tuple[int, int], np.ndarray | None]]:
        with self._lock:
            slots = {key: self._slots[key] for key in keys}
        # First pass over chunks that another thread is decoding, so that threads share the work.
        for wait in (False, True):
            for key, slot in slots.items():
                if slot.lock.acquire(blocking=wait):
                    try:
                        if not slot.filled:
                            slot.pixels, slot.filled = self.chunks.read(*key), True
                    finally:
                        slot.lock.release()
        return [(key, slot.pixels) for key, slot in slots.items()]

    def _release(self, keys: list[tuple[int, int]]) -> None:
        with self._lock:
            for key in keys:
                self._readers[key] -= 1
                if self._readers[key] <= 0:
                    del self._readers[key]
                    self._slots.pop(key, None)


def _planes(shape: tuple[int, int, int], dtype: np.dtype) -> np.ndarray:
    """Return (height, width, bands) zeros, stored a band at a time."""
    return np.zeros((shape[2], *shape[:2]), dtype).transpose(1, 2, 0)


def _is_copy(matrix: np.ndarray) -> bool:
    """Tell whether a map only shifts by whole pixels."""
    shift = matrix[:, 2]
    return bool(
        np.abs(matrix[:, :2] - np.eye(2)).max() < 1e-6
        and np.abs(shift - shift.round()).max() < 1e-2
    )
