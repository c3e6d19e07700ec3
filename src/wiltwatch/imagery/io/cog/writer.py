"""Cloud-optimised GeoTIFF, written by windows from any thread.

A tile is compressed, and halved for the next overview, by the thread that completes it.
"""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
import rasterio
from affine import Affine
from isal import isal_zlib
from numpy.typing import DTypeLike
from rasterio.crs import CRS
from rasterio.enums import ColorInterp

from wiltwatch.core.files import staged_file
from wiltwatch.core.spool import Span, Spool
from wiltwatch.core.threads import in_threads
from wiltwatch.imagery.io.cog.layout import BLOCK, Level, read_tags, write_layout
from wiltwatch.imagery.io.opening import off_the_map
from wiltwatch.imagery.spectral.names import ALPHA, RGB, known_band

__all__ = ["BLOCK", "Cog", "RasterGrid", "write_cog"]

HELD_BYTES = 64 * 2**20
"""Parts of unfinished tiles beyond this wait on disk."""

Resampling = Literal["average", "nearest", "mode"]


@dataclass(frozen=True)
class RasterGrid:
    """A raster's size and, unless it is a plain picture, its place."""

    width: int
    height: int
    crs: CRS | None = None
    transform: Affine | None = None
    ties: Mapping[str, Any] = field(default_factory=dict)
    """`gcps` or `rpcs` as rasterio takes them, for imagery that is not yet on a map grid."""


@dataclass
class _Tile:
    lock: threading.Lock = field(default_factory=threading.Lock)
    pieces: list[tuple[tuple[slice, slice], list[bytes | Span]]] = field(default_factory=list)
    filled: int = 0
    stored: list[Span] = field(default_factory=list)


class Cog:
    """Takes windows in any order; a later one shows. Ground that is never written is empty."""

    def __init__(
        self,
        spool: Spool,
        grid: RasterGrid,
        empty: list[np.ndarray],
        nodata: float | None,
        resampling: Resampling,
    ) -> None:
        """`empty` is a tile's pixels, and its mask if there is one, before anything is written."""
        self._spool, self._lock, self._held = spool, threading.Lock(), 0
        self._empty, self._nodata, self._resampling = empty, nodata, resampling
        self.differenced = empty[0].dtype.kind != "f" and resampling == "average"
        """Whether a pixel is stored less the one before it, which compresses better."""
        self._sizes = [(grid.width, grid.height)]
        while max(self._sizes[-1]) > BLOCK:
            across, down = (int(n / 2 ** len(self._sizes) + 0.5) for n in self._sizes[0])
            self._sizes.append((max(across, 1), max(down, 1)))
        self._tiles = [
            {at: _Tile() for at in product(range(0, height, BLOCK), range(0, width, BLOCK))}
            for width, height in self._sizes
        ]

    def write(
        self, column: int, row: int, pixels: np.ndarray, imaged: np.ndarray | None = None
    ) -> None:
        """Write (height, width) or (height, width, bands) pixels, empty where not `imaged`."""
        pixels = np.atleast_3d(pixels)
        if pixels.shape[2] != self._empty[0].shape[2]:
            raise ValueError(f"{pixels.shape[2]} bands for a file of {self._empty[0].shape[2]}")
        if imaged is not None and not imaged.all():
            pixels = np.where(imaged[..., None], pixels, self._empty[0][0, 0, 0])
        parts = [pixels.astype(self._empty[0].dtype, copy=False)]
        if len(self._empty) > 1:
            parts.append(np.ones(pixels.shape[:2], bool) if imaged is None else imaged > 0)
        self._put(0, row, column, parts)

    def finish(self) -> list[Level]:
        """Store every tile that is left."""
        blank, levels = self._store(self._empty), []
        for level, tiles in enumerate(self._tiles):
            waiting = [at for at, tile in tiles.items() if tile.pieces]
            list(in_threads(partial(self._close, level), waiting))
            levels.append(Level(*self._sizes[level], [t.stored or blank for t in tiles.values()]))
        return levels

    def _put(self, level: int, row: int, column: int, parts: list[np.ndarray]) -> None:
        width, height = self._sizes[level]
        bottom, right = min(row + len(parts[0]), height), min(column + parts[0].shape[1], width)
        for top, left in product(_starts(row, bottom), _starts(column, right)):
            y0, y1 = max(row, top), min(bottom, top + BLOCK)
            x0, x1 = max(column, left), min(right, left + BLOCK)
            piece = [part[y0 - row : y1 - row, x0 - column : x1 - column] for part in parts]
            tile = self._tiles[level][top, left]
            with tile.lock:
                tile.filled += (y1 - y0) * (x1 - x0)
                if piece[0].shape[:2] == (BLOCK, BLOCK) and not tile.pieces:
                    self._complete(level, (top, left), [np.ascontiguousarray(p) for p in piece])
                    continue
                place = np.s_[y0 - top : y1 - top, x0 - left : x1 - left]
                tile.pieces.append((place, [self._hold(part.tobytes()) for part in piece]))
                if tile.filled >= min(BLOCK, height - top) * min(BLOCK, width - left):
                    self._close(level, (top, left))

    def _close(self, level: int, at: tuple[int, int]) -> None:
        """Join a tile's pieces, over what it held before."""
        tile = self._tiles[level][at]
        parts = self._load(tile.stored) if tile.stored else [part.copy() for part in self._empty]
        for place, pieces in tile.pieces:
            for part, piece in zip(parts, pieces, strict=True):
                data = self._release(piece)
                part[place] = np.frombuffer(data, part.dtype).reshape(part[place].shape)
        tile.pieces.clear()
        self._complete(level, at, parts)

    def _complete(self, level: int, at: tuple[int, int], parts: list[np.ndarray]) -> None:
        self._tiles[level][at].stored = self._store(parts)
        if level + 1 < len(self._sizes):
            width, height = self._sizes[level]
            pixels, *mask = (part[: height - at[0], : width - at[1]] for part in parts)
            halves = halve(pixels, mask[0] if mask else None, self._nodata, self._resampling)
            self._put(level + 1, at[0] // 2, at[1] // 2, [h for h in halves if h is not None])

    def _store(self, parts: list[np.ndarray]) -> list[Span]:
        pixels = parts[0]
        if self.differenced:
            pixels = np.empty_like(pixels)
            pixels[:, 0] = parts[0][:, 0]
            np.subtract(parts[0][:, 1:], parts[0][:, :-1], out=pixels[:, 1:])
        plain = [pixels, *map(np.packbits, parts[1:])]
        return [self._spool.put(isal_zlib.compress(part.data, 1)) for part in plain]

    def _load(self, spans: list[Span]) -> list[np.ndarray]:
        stored = (isal_zlib.decompress(self._spool.get(span)) for span in spans)
        data, *mask = (np.frombuffer(part, np.uint8) for part in stored)
        pixels = data.view(self._empty[0].dtype).reshape(self._empty[0].shape)
        pixels = pixels.cumsum(axis=1, dtype=pixels.dtype) if self.differenced else pixels.copy()
        return [pixels, *(np.unpackbits(bits).view(bool).reshape(BLOCK, BLOCK) for bits in mask)]

    def _hold(self, data: bytes) -> bytes | Span:
        with self._lock:
            if self._held + len(data) <= HELD_BYTES:
                self._held += len(data)
                return data
        return self._spool.put(data)

    def _release(self, piece: bytes | Span) -> bytes:
        if isinstance(piece, tuple):
            return self._spool.get(piece)
        with self._lock:
            self._held -= len(piece)
        return piece


@contextmanager
def write_cog(
    path: Path,
    grid: RasterGrid,
    names: Sequence[str],
    dtype: DTypeLike,
    *,
    nodata: float | None = None,
    masked: bool = False,
    resampling: Resampling = "average",
    colours: Mapping[int, tuple[int, ...]] | None = None,
    scales: Sequence[float] | None = None,
    offsets: Sequence[float] | None = None,
    tags: Mapping[str, str] | None = None,
) -> Iterator[Cog]:
    """Yield a raster to fill, which replaces `path` only if the block succeeds.

    Empty ground holds `nodata`, or if `masked` is marked by a mask. `resampling` makes the
    overviews; `colours` gives the RGB of each value of one 8-bit band.
    """
    empty = [np.full((BLOCK, BLOCK, len(names)), nodata or 0, dtype)]
    if masked:
        empty.append(np.zeros((BLOCK, BLOCK), bool))
    with staged_file(path) as staged, closing(Spool(staged.parent)) as spool:
        cog = Cog(spool, grid, empty, nodata, resampling)
        shown = _shown(names, empty[0].dtype)
        with off_the_map(), rasterio.MemoryFile() as memory:
            with memory.open(
                *("GTiff", 1, 1, len(names), grid.crs, grid.transform, empty[0].dtype, nodata),
                **{"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "sparse_ok": True},
                **{"compress": "deflate", "predictor": 1 + cog.differenced, "endianness": "little"},
                **{"photometric": "minisblack", "interleave": "pixel", **grid.ties},
            ) as file:
                file.descriptions, file.colorinterp = tuple(names), shown
                file.scales, file.offsets = scales or file.scales, offsets or file.offsets
                file.update_tags(**(tags or {}))
                if colours:
                    file.write_colormap(1, colours)
            described = read_tags(memory.read())
        yield cog
        with staged.open("wb") as output:
            write_layout(output, described, cog.finish(), spool.get)
    for stale in (".aux.xml", ".ovr", ".msk"):  # of a file that it replaced; GDAL would trust them
        path.with_name(path.name + stale).unlink(missing_ok=True)


def _shown(names: Sequence[str], dtype: np.dtype) -> list[ColorInterp]:
    """Return how a GIS should show each band."""
    shown = [ColorInterp.alpha if name == ALPHA else ColorInterp.undefined for name in names]
    picture = len(names) == 3 and dtype == np.uint8 and not any(map(known_band, names))
    if picture or tuple(names[:3]) == RGB:
        return [ColorInterp.red, ColorInterp.green, ColorInterp.blue, *shown[3:]]
    return [ColorInterp.gray, *shown[1:]]


def _starts(start: int, end: int) -> range:
    """Return where the tiles begin that a run of pixels touches."""
    start = max(start, 0)
    return range(start // BLOCK * BLOCK, end if end > start else 0, BLOCK)


def halve(
    pixels: np.ndarray, imaged: np.ndarray | None, nodata: float | None, resampling: Resampling
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return (height, width, bands) pixels and their mask at half the size, rounded up."""
    if resampling == "nearest":
        return pixels[::2, ::2], None if imaged is None else imaged[::2, ::2]
    if any(odd := [side % 2 for side in pixels.shape[:2]]):
        pixels = np.pad(pixels, [(0, odd[0]), (0, odd[1]), (0, 0)], "edge")
        imaged = None if imaged is None else np.pad(imaged, [(0, odd[0]), (0, odd[1])], "edge")
    valid = np.True_ if imaged is None else imaged[..., None]
    if nodata is not None:
        valid = valid & (pixels == pixels if np.isnan(nodata) else pixels != nodata)
    small = (_mode if resampling == "mode" else _average)(pixels, valid, nodata or 0)
    return small, None if imaged is None else np.logical_or.reduce(_quarters(imaged))


def _average(pixels: np.ndarray, valid: np.ndarray | np.bool_, empty: float) -> np.ndarray:
    if valid.all() and pixels.dtype in ("uint8", "uint16", "int16", "float32", "float64"):
        return _shrink(pixels)
    exact = np.promote_types(pixels.dtype, np.float32)
    share = _shrink(np.broadcast_to(valid, pixels.shape).astype(exact, order="C"))
    mean = _shrink(np.where(valid, pixels, 0).astype(exact)) / np.maximum(share, 0.25)
    mean = mean if pixels.dtype.kind == "f" else mean.round()
    return np.where(share > 0, mean, empty).astype(pixels.dtype)


def _mode(pixels: np.ndarray, valid: np.ndarray | np.bool_, empty: float) -> np.ndarray:
    corners = _quarters(pixels)
    best, most = np.full_like(corners[0], empty), np.zeros(corners[0].shape, np.uint8)
    for corner, counts in zip(
        corners, _quarters(np.broadcast_to(valid, pixels.shape)), strict=True
    ):
        votes = sum((corner == other).view(np.uint8) for other in corners) * counts
        best, most = np.where(votes > most, corner, best), np.maximum(votes, most)
    return best


def _quarters(pixels: np.ndarray) -> list[np.ndarray]:
    return [pixels[y::2, x::2].copy() for y in (0, 1) for x in (0, 1)]


def _shrink(pixels: np.ndarray) -> np.ndarray:
    size = (pixels.shape[1] // 2, pixels.shape[0] // 2)
    fours = (pixels[..., band : band + 4] for band in range(0, pixels.shape[2], 4))
    return np.dstack([cv2.resize(four, size, interpolation=cv2.INTER_AREA) for four in fours])
