"""One raster, decoded in whole blocks and shrunk by whole factors to near a wanted resolution.

Pixels here are 8-bit RGBA, where alpha is the imaged share of a pixel and empty ground is black.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import cv2
import numpy as np
from affine import Affine
from rasterio.errors import RasterioIOError
from rasterio.io import DatasetReader

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.opening import gdal_settings, is_remote, open_quietly, reason
from wiltwatch.imagery.mosaic.damage import Span, is_damage, salvage
from wiltwatch.imagery.mosaic.raster import Raster
from wiltwatch.imagery.spectral.tone import Tone

CHUNK_PIXELS = 512 * 512
MAX_IDLE_FILES = 64
GDAL_CACHE_BYTES = 16 * 2**20
_FACTORS = sorted(odd << shift for odd in (1, 3, 5) for shift in range(9))
"""Shrink factors with a small odd part, so that few blocks make a whole number of pixels."""
COLLAR = np.ones((9, 9), np.uint8)


class Files:
    """Open GDAL data sets, lent to one thread at a time."""

    def __init__(self, tolerant: bool = False) -> None:
        """If `tolerant`, blocks that cannot be decoded are read as empty ground."""
        self.tolerant = tolerant
        self._idle: list[tuple[object, DatasetReader]] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Files, (self.tolerant,)

    @contextmanager
    def borrow(self, raster: Raster, level: int | None) -> Iterator[DatasetReader]:
        """Yield a raster, or one of its overview levels, open for reading."""
        key = (raster, level)
        with self._lock:
            at = next((i for i, (held, _) in enumerate(self._idle) if held == key), None)
            file = None if at is None else self._idle.pop(at)[1]
        try:
            with gdal_settings(raster.source):
                if file is None:
                    file = open_quietly(raster.source_here(), overview_level=level)
                yield file
        except RasterioIOError as error:
            why = reason(raster.source, error)
            if is_remote(raster.source):
                fault = f"could not be fetched ({why}). Check the server, and run this again"
            elif file is None:
                fault = f"cannot be opened ({why}). Every machine that reads it needs it there"
            else:
                fault = f"is damaged or cut short ({why}). Copy or export it again"
            raise WiltwatchError(f"{raster.path} {fault}.") from None
        finally:
            with self._lock:
                if file is not None:
                    self._idle.append((key, file))
                if len(self._idle) > MAX_IDLE_FILES:
                    self._idle.pop(0)[1].close()

    def close(self) -> None:
        """Close all of them."""
        while self._idle:
            self._idle.pop()[1].close()


class Chunks:
    """A shrunk raster, in a grid of chunks that share no block of the file."""

    def __init__(self, raster: Raster, shrink: tuple[float, float], files: Files) -> None:
        """`shrink` is how many of the file's pixels make one wanted pixel, across and down."""
        self.raster, self._files, self.tone = raster, files, Tone()
        usable = [(f, i) for i, f in enumerate(raster.overviews) if f <= 1.02 * min(shrink)]
        self._level = max(usable)[1] if usable else None
        with files.borrow(raster, self._level) as file:
            self._full = (file.width, file.height)
            block = raster.block if self._level is None else file.block_shapes[0][::-1]
        self._block = block
        self.lost: dict[tuple[int, int], list[tuple[int, int, float]]] = {}
        """For each damaged chunk, its bad blocks' rows, columns and shares of the raster."""
        self._bands = [*raster.colours, *([raster.alpha] if raster.alpha else [])]
        self._band, self._scaling = raster.first, raster.scaling
        coarser = (raster.width / self._full[0], raster.height / self._full[1])
        self._factor = kx, ky = [
            max(f for f in _FACTORS if f <= max(1, 1.02 * wanted / done))
            for wanted, done in zip(shrink, coarser, strict=True)
        ]
        self.transform = raster.transform @ Affine.scale(coarser[0] * kx, coarser[1] * ky)
        self.size = (math.ceil(self._full[0] / kx), math.ceil(self._full[1] / ky))
        across, down = math.lcm(block[0], kx), math.lcm(block[1], ky)
        across = min(across * math.ceil(math.isqrt(CHUNK_PIXELS) / across), self.size[0] * kx)
        down *= math.ceil(CHUNK_PIXELS / across / down)
        self.step = (across // kx, down // ky)
        """A chunk's width and height in shrunk pixels."""

    def places(self) -> list[tuple[int, int]]:
        """Return the column and row of every chunk, row by row."""
        columns, rows = (math.ceil(n / step) for n, step in zip(self.size, self.step, strict=True))
        return [(column, row) for row in range(rows) for column in range(columns)]

    def read(self, column: int, row: int) -> np.ndarray | None:
        """Return one chunk, or nothing if it is all empty ground."""
        pixels, imaged = self._decode(column, row)
        if pixels.dtype == np.uint8 and pixels.shape[2] == 4 and imaged is None:
            small = self._shrink(pixels)
            lowest, highest, *_ = cv2.minMaxLoc(cv2.extractChannel(small, 3))
            if lowest == 255:
                return self._without_collar(small)
            if highest == 0 and not pixels[..., 3].any():
                return None
        imaged = self._imaged(pixels, imaged)
        if not imaged.any():
            return None
        colours = self._shrink(cv2.copyTo(self._unscaled(pixels), imaged))
        if colours.dtype != np.uint8:
            colours = self.tone.to_bytes(colours)
        small = colours if colours.shape[2] == 4 else cv2.cvtColor(colours, cv2.COLOR_RGB2RGBA)
        return self._without_collar(cv2.insertChannel(self._shrink(imaged), small, 3))

    def sample(self, chunks: int) -> np.ndarray:
        """Return (n, bands) values, before any tone, from a few imaged chunks spread over it."""
        places = self.places()
        found = (
            self._values(*places[i]) for i in np.random.default_rng(0).permutation(len(places))
        )
        none = np.empty((0, len(self.raster.colours)), self.raster.depth)
        return np.concatenate([none, *islice(filter(len, found), chunks)])

    def _values(self, column: int, row: int) -> np.ndarray:
        pixels, mask = self._decode(column, row)
        imaged = self._imaged(pixels, mask)[::3, ::3] > 0
        values = self._unscaled(pixels)[::3, ::3, :3][imaged]
        grey = len(set(self.raster.colours)) == 1
        return values[values[:, 0] != 0 if grey else np.ptp(values, axis=1) > 0]  # no blank collar

    def _window(self, column: int, row: int) -> Span:
        """Return a chunk's rows and columns in the file."""
        across, down = (
            (at * step * k, min((at + 1) * step * k, full))
            for at, step, k, full in zip(
                (column, row), self.step, self._factor, self._full, strict=True
            )
        )
        return down, across

    def _decode(self, column: int, row: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Return a chunk's RGB or RGBA as stored, and the file's own mask if it has one."""
        (top, bottom), (left, right) = self._window(column, row)
        dtype = (
            self._band.dtype if self._band.dtype in ("uint8", "uint16", "float64") else "float32"
        )
        pixels = np.empty((bottom - top, right - left, len(self._bands)), dtype)
        return pixels, self._fill(column, row, pixels.transpose(2, 0, 1))

    def _fill(self, column: int, row: int, planes: np.ndarray) -> np.ndarray | None:
        """Decode a chunk into (bands, height, width). Return a mask if it has one or is damaged."""
        span, source = self._window(column, row), self.raster.source
        with self._files.borrow(self.raster, self._level) as file:
            try:
                return self._read(file, span, planes)
            except RasterioIOError as error:
                if not (self._files.tolerant and is_damage(source, error)):
                    raise
            mask, lost = salvage(source, span, self._block, partial(self._read, file), planes)
        self.lost[column, row] = [
            (top, left, (bottom - top) * (right - left) / math.prod(self._full))
            for (top, bottom), (left, right) in lost
        ]
        return mask

    def _read(self, file: DatasetReader, span: Span, planes: np.ndarray) -> np.ndarray | None:
        file.read(self._bands, window=span, out=planes)
        return file.read_masks(self._bands[0], window=span) if self._band.masked else None

    def _unscaled(self, pixels: np.ndarray) -> np.ndarray:
        """Apply a scale and offset where a tone could not make up for them."""
        if self._scaling is None or pixels.dtype == np.uint8:
            return pixels
        scales, offsets = self._scaling
        if len(set(scales)) == 1 and not offsets.any():
            return pixels
        with np.errstate(over="ignore"):
            return pixels[..., :3] * scales + offsets

    def _imaged(self, pixels: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """Return 255 where alpha, mask, NaN and nodata all leave a pixel in, and 0 elsewhere."""
        imaged = np.ones(pixels.shape[:2], bool) if mask is None else mask > 0
        red, green, blue = (pixels[..., band] for band in range(3))
        if pixels.shape[2] == 4:
            imaged &= pixels[..., 3] > 0
        if pixels.dtype.kind == "f":
            imaged &= np.isfinite(red) & np.isfinite(green) & np.isfinite(blue)
        if self._band.nodata is not None and pixels.dtype != np.uint8:
            with np.errstate(over="ignore"):
                nodata = self._band.nodata
                imaged &= (red != nodata) | (green != nodata) | (blue != nodata)
        return imaged.view(np.uint8) * np.uint8(255)

    def _without_collar(self, small: np.ndarray) -> np.ndarray | None:
        """Empty the patches of pure black, pure white or 8-bit nodata.

        Many exports fill unflown ground so without saying it. Lone pixels of those colours are
        shadows and glints, and stay.
        """
        nodata = self._band.nodata if self._band.dtype == "uint8" else None
        sparse = (
            small.view(np.uint32)[::4, ::4].copy().view(np.uint8)
        )  # no patch fits between these
        for value in {0, 255, nodata or 0}:
            pure = np.array([value, value, value, 255], float)
            if cv2.countNonZero(cv2.inRange(sparse, pure, pure)):
                blank = cv2.inRange(small, pure, pure)
                collar = cv2.morphologyEx(blank, cv2.MORPH_OPEN, COLLAR)
                if cv2.countNonZero(collar) == collar.size:
                    return None
                cv2.subtract(small, small, small, collar)
        return small

    def _shrink(self, pixels: np.ndarray) -> np.ndarray:
        (kx, ky), (height, width) = self._factor, pixels.shape[:2]
        if kx == ky == 1:
            return pixels
        if height % ky or width % kx:
            pixels = cv2.copyMakeBorder(
                pixels, 0, -height % ky, 0, -width % kx, cv2.BORDER_CONSTANT
            )
        size = (pixels.shape[1] // kx, pixels.shape[0] // ky)
        return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
