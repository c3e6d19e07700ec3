"""One raster, decoded in whole blocks and shrunk by whole factors to near a wanted resolution.

Pixels here are 8-bit RGBA, where alpha is the imaged share of a pixel and empty ground is black.
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import islice
from typing import Any

import cv2
import numpy as np
from affine import Affine
from rasterio.errors import RasterioIOError
from rasterio.io import DatasetReader

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.opening import gdal_settings, is_remote, open_quietly, reason
from wiltwatch.imagery.io.overviews import has_older_overviews, shows_same_ground
from wiltwatch.imagery.io.valid import SMALLEST_BLANK, find_imaged
from wiltwatch.imagery.mosaic.chunks import strips
from wiltwatch.imagery.mosaic.damage import Span, is_damage, salvage
from wiltwatch.imagery.mosaic.raster import Raster
from wiltwatch.imagery.spectral.names import RGB
from wiltwatch.imagery.spectral.tone import Tone, leaf_values, textured_values

CHUNK_PIXELS = 512 * 512
MAX_IDLE_FILES = 64
GDAL_CACHE_BYTES = 16 * 2**20
_FACTORS = sorted(odd << shift for odd in (1, 3, 5) for shift in range(9))
"""Shrink factors with a small odd part, so that few blocks make a whole number of pixels."""
_TONE_PIXELS, _TONE_SEARCH_PIXELS = 12 * CHUNK_PIXELS, 256 * CHUNK_PIXELS
"""A tone is chosen from this much leafy ground, which is looked for in at most that much."""
_DRAWING_CHUNKS, _DRAWING_COLOURS = 64, 16
_tone_lock = threading.Lock()

Reader = Callable[[Span, np.ndarray], np.ndarray | None]
"""Fills (bands, height, width) planes from a span, and returns the file's mask if it has one."""


class Files:
    """Open GDAL data sets, lent to one thread at a time."""

    def __init__(self, tolerant: bool = False) -> None:
        """If `tolerant`, blocks that cannot be decoded are read as empty ground."""
        self.tolerant = tolerant
        self._idle: list[tuple[object, DatasetReader]] = []
        self._strips: dict[object, strips.DecodedStrips] = {}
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

    def decoded(self, raster: Raster, bands: Sequence[int]) -> strips.DecodedStrips:
        """Return the one decoded copy of a raster that can only be read in order."""
        with self._lock:
            if (key := (raster, *bands)) not in self._strips:
                open_file = partial(open_quietly, raster.source_here())
                self._strips[key] = strips.DecodedStrips(open_file, bands, raster.first.masked)
            return self._strips[key]

    def close(self) -> None:
        """Close all of them."""
        while self._strips:
            self._strips.popitem()[1].close()
        while self._idle:
            self._idle.pop()[1].close()


class Chunks:
    """A shrunk raster, in a grid of chunks that share no block of the file."""

    def __init__(
        self, raster: Raster, shrink: tuple[float, float], files: Files, for_model: bool = True
    ) -> None:
        """`shrink` is how many of the file's pixels make one wanted pixel, across and down.

        Unless it is `for_model`, an overview need only look right to a person.
        """
        self.raster, self._files = raster, files
        self._tone: Tone | None = None
        self.stale_overviews = False
        """Whether overviews were passed over because they show another picture."""
        self._level = self._choose_overview(min(shrink), for_model)
        with files.borrow(raster, self._level) as file:
            self._full = (file.width, file.height)
            block = raster.block if self._level is None else file.block_shapes[0][::-1]
        self._in_order = raster.in_order and self._level is None
        self._block = block = (raster.width, strips.ROWS) if self._in_order else block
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
        if imaged is not None and not imaged.any():
            return None
        colours = self._shrink(self._masked(pixels, imaged))
        if colours.dtype != np.uint8:
            colours = self.tone.to_bytes(colours)
        small = colours if colours.shape[2] == 4 else cv2.cvtColor(colours, cv2.COLOR_RGB2RGBA)
        if imaged is None:
            share = np.full(pixels.shape[:2], 255, np.uint8)
        else:
            share = imaged.view(np.uint8) * np.uint8(255)
        return cv2.insertChannel(self._shrink(share), small, 3)

    @property
    def tone(self) -> Tone:
        """The mapping of this raster's values to 8 bits, whatever the resolution it is read at."""
        with _tone_lock:
            if self._tone is None:
                self._tone = Chunks(self.raster, (1, 1), self._files)._fit_tone()
            return self._tone

    def sample(self, chunks: int) -> np.ndarray:
        """Return (n, bands) values, before any tone, from a few imaged chunks spread over it."""
        found = (self._values(*place) for place in self._shuffled_places())
        none = np.empty((0, len(self.raster.colours)), self.raster.depth)
        return np.concatenate([none, *islice(filter(len, found), chunks)])

    def _choose_overview(self, shrink: float, for_model: bool) -> int | None:
        """Return the coarsest overview that is fine enough and agrees with the pixels."""
        raster = self.raster
        usable = [(f, level) for level, f in enumerate(raster.overviews) if f <= 1.02 * shrink]
        if not usable:
            return None
        with self._files.borrow(raster, None) as full:
            if full.driver == "JP2OpenJPEG":  # its overviews are part of the pixels themselves
                return max(usable)[1]
            if raster.in_order and for_model:  # checking would cost as much as reading it all
                return None
            for factor, level in sorted(usable, reverse=True):
                with self._files.borrow(raster, level) as overview:
                    agrees = partial(shows_same_ground, full, overview, raster.colours)
                    if agrees(round(shrink / factor) if for_model else 0):
                        files = (part.path for part in raster.parts or [raster])
                        return None if for_model and any(map(has_older_overviews, files)) else level
                    if not for_model or not agrees():
                        self.stale_overviews = True
                        break
        return None

    def _shuffled_places(self) -> list[tuple[int, int]]:
        places = self.places()
        return [places[i] for i in np.random.default_rng(0).permutation(len(places))]

    def _fit_tone(self) -> Tone:
        """Look through the raster for leaves, or for any ground if it shows none."""
        leafy: list[np.ndarray] = []
        others: list[np.ndarray] = []
        leafy_pixels = searched = 0
        for place in self._shuffled_places():
            pixels, imaged = self._decode(*place)
            if imaged is not None and not imaged.any():
                continue
            picture = self._masked(pixels, imaged)
            values, size = textured_values(picture), pixels.shape[0] * pixels.shape[1]
            if len(leaf_values(values)) or (len(values) and not self._is_picture):
                leafy.append(values)
                leafy_pixels += size
            else:
                sparse = picture[::8, ::8, :3]
                others.append(values[::4] if len(values) else sparse[sparse[..., 1] != 0])
            searched += size
            if leafy_pixels >= _TONE_PIXELS or searched >= _TONE_SEARCH_PIXELS:
                break
        return Tone.fit(np.concatenate(leafy or others)) if leafy or others else Tone()

    def _values(self, column: int, row: int) -> np.ndarray:
        pixels, imaged = self._decode(column, row)
        values = self._masked(pixels, None)[::3, ::3, :3]
        return values.reshape(-1, 3) if imaged is None else values[imaged[::3, ::3]]

    def _window(self, column: int, row: int) -> Span:
        """Return a chunk's rows and columns in the file."""
        across, down = (
            (at * step * k, min((at + 1) * step * k, full))
            for at, step, k, full in zip(
                (column, row), self.step, self._factor, self._full, strict=True
            )
        )
        return down, across

    def _stored_pixels(self, column: int, row: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Return a chunk's RGB or RGBA as stored, and the file's own mask if it has one."""
        (top, bottom), (left, right) = self._window(column, row)
        dtype = (
            self._band.dtype if self._band.dtype in ("uint8", "uint16", "float64") else "float32"
        )
        pixels = np.empty((bottom - top, right - left, len(self._bands)), dtype)
        return pixels, self._fill(column, row, pixels.transpose(2, 0, 1))

    def _decode(self, column: int, row: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Return a chunk's RGB or RGBA as stored, and where it is imaged unless all of it is."""
        pixels, mask = self._stored_pixels(column, row)
        shown = None if mask is None else mask > 0
        if self.raster.alpha:
            opaque = cv2.extractChannel(pixels, 3) > 0
            shown = opaque if shown is None else shown & opaque
        imaged = self._find_imaged(pixels.transpose(2, 0, 1)[:3], shown, any_band=False)
        return pixels, None if imaged is None or imaged.all() else imaged

    def _find_imaged(
        self, planes: np.ndarray, shown: np.ndarray | None, any_band: bool
    ) -> np.ndarray | None:
        return find_imaged(
            planes,
            self._band.nodata,
            shown,
            any_band=any_band,
            is_photograph=lambda: self._is_photograph,
            smoothed=self.raster.lossy or self._level is not None,
            smallest=SMALLEST_BLANK * min(*self._factor, 4),
        )

    @property
    def _is_picture(self) -> bool:
        return {band.name for band in self.raster.chosen} == {*RGB}

    @cached_property
    def _is_photograph(self) -> bool:
        """Whether it is in colour, and is not a drawing in which every colour is flat."""
        if not self._is_picture or self.raster.product or self.raster.parts:
            return False
        colours: set[tuple[float, ...]] = set()
        for place in self._shuffled_places()[:_DRAWING_CHUNKS]:
            sparse = self._stored_pixels(*place)[0][::8, ::8, :3]
            colours.update(map(tuple, sparse.reshape(-1, 3).tolist()))
            if len(colours) > _DRAWING_COLOURS:
                return True
        return len(colours) == 1

    def _fill(self, column: int, row: int, planes: np.ndarray) -> np.ndarray | None:
        """Decode a chunk into (bands, height, width). Return a mask if it has one or is damaged."""
        span, source = self._window(column, row), self.raster.source
        with self._files.borrow(self.raster, self._level) as file:
            read: Reader = partial(self._read, file)
            if self._in_order:
                read = self._files.decoded(self.raster, self._bands).read
            try:
                return read(span, planes)
            except RasterioIOError as error:
                if not (self._files.tolerant and is_damage(source, error)):
                    raise
            mask, lost = salvage(source, span, self._block, read, planes)
        self.lost[column, row] = [
            (top, left, (bottom - top) * (right - left) / math.prod(self._full))
            for (top, bottom), (left, right) in lost
        ]
        return mask

    def _read(self, file: DatasetReader, span: Span, planes: np.ndarray) -> np.ndarray | None:
        file.read(self._bands, window=span, out=planes)
        return file.read_masks(self._bands[0], window=span) if self._band.masked else None

    def _masked(self, pixels: np.ndarray, imaged: np.ndarray | None) -> np.ndarray:
        """Apply the scale and offset of deep values, and make empty ground black."""
        if self._scaling is not None and pixels.dtype != np.uint8:
            scales, offsets = self._scaling
            with np.errstate(over="ignore"):
                pixels = pixels[..., :3] * scales + offsets
        return pixels if imaged is None else cv2.copyTo(pixels, imaged.view(np.uint8))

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
