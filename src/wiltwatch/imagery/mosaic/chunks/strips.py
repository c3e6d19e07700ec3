"""Rasters that cannot be read in small parts: TIFFs of one strip, PNGs and JPEGs.

GDAL decodes these from their first row whenever a reader steps back or changes band. So they are
decoded once, in order, into a temporary file from which any rows can be read.
"""

import threading
from collections.abc import Callable, Sequence
from tempfile import TemporaryFile

import numpy as np
from rasterio.errors import RasterioIOError
from rasterio.io import DatasetReader

from wiltwatch.imagery.mosaic.damage import Span

ROWS = 16
"""The height of a block, as readers of the temporary file see it."""
_ROWS_AT_ONCE = 256


class DecodedStrips:
    """Some bands of a raster, decoded as far down as they have been asked for."""

    def __init__(
        self, open_file: Callable[[], DatasetReader], bands: Sequence[int], masked: bool
    ) -> None:
        first = open_file()
        self._bands, self._width, self._height = list(bands), first.width, first.height
        self._dtype = np.dtype(first.dtypes[bands[0] - 1])
        self._step = max(first.block_shapes[0][0], _ROWS_AT_ONCE)
        if first.tags(ns="IMAGE_STRUCTURE").get("INTERLEAVE") == "PIXEL":
            self._readers = [(first, self._bands)]
        else:  # each band needs a decoder of its own
            self._readers = [(first, [bands[0]]), *((open_file(), [band]) for band in bands[1:])]
        self._mask = open_file() if masked else None
        self._spool = TemporaryFile(prefix="wiltwatch-")  # noqa: SIM115
        self._decoded, self._lock = 0, threading.Lock()
        self._failure: RasterioIOError | None = None

    def read(self, span: Span, planes: np.ndarray) -> np.ndarray | None:
        """Fill (bands, height, width) planes, and return the file's mask there if it has one."""
        (top, bottom), (left, right) = span
        rows = self._empty(bottom - top)
        with self._lock:
            while self._decoded < bottom:
                self._decode_next()
            self._spool.seek(top * rows[0].nbytes)
            self._spool.readinto(rows.data)
        stored = rows[..., left:right].transpose(1, 0, 2)
        with np.errstate(over="ignore"):
            planes[:] = stored[: len(self._bands)]
        return stored[-1].astype(np.uint8) if self._mask is not None else None

    def close(self) -> None:
        """Close the raster and remove the temporary file."""
        for file, _ in self._readers:
            file.close()
        if self._mask is not None:
            self._mask.close()
        self._spool.close()

    def _empty(self, height: int) -> np.ndarray:
        count = len(self._bands) + (self._mask is not None)
        return np.empty((height, count, self._width), self._dtype)

    def _decode_next(self) -> None:
        if self._failure:  # nothing can be decoded past a damaged row
            raise self._failure
        bottom = min(self._decoded + self._step, self._height)
        window, rows = (
            ((self._decoded, bottom), (0, self._width)),
            self._empty(bottom - self._decoded),
        )
        planes, done = rows.transpose(1, 0, 2), 0
        try:
            for file, bands in self._readers:
                file.read(bands, window=window, out=planes[done : done + len(bands)])
                done += len(bands)
            if self._mask is not None:
                planes[-1] = self._mask.read_masks(self._bands[0], window=window) > 0
        except RasterioIOError as error:
            self._failure = error
            raise
        self._spool.seek(self._decoded * rows[0].nbytes)
        self._spool.write(rows.data)
        self._decoded = bottom
