"""Any number of rasters, read as one north-up image in metres."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio
from affine import Affine
from rasterio.crs import CRS

from wiltwatch.core.text import name_some
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.affine import apply
from wiltwatch.geo.boxes import Window
from wiltwatch.geo.crs import metric_crs, reproject
from wiltwatch.imagery.io.folders import describe_choice
from wiltwatch.imagery.io.valid import find_flat
from wiltwatch.imagery.mosaic.chunks import multiband
from wiltwatch.imagery.mosaic.chunks.decode import GDAL_CACHE_BYTES, Chunks, Files
from wiltwatch.imagery.mosaic.damage import Lost
from wiltwatch.imagery.mosaic.discover import gather
from wiltwatch.imagery.mosaic.raster import Raster, caveat_notes
from wiltwatch.imagery.mosaic.warp import Source
from wiltwatch.imagery.spectral.names import ALPHA, VIEW, view_bands
from wiltwatch.imagery.spectral.tone import Tone

ALIGNMENT = 32
"""The grid starts on a multiple of this many pixels from the CRS's origin, so a network sees the
same ground in the same cells however the imagery was cropped or split."""
MAX_SHRINK = 500
MAX_ENLARGE = 2.0
MAX_SPAN_METRES = 2_000_000
_SAMPLED_CHUNKS = 24


class Mosaic:
    """Reads windows from any thread. Where rasters overlap, the first with imagery shows.

    A copy sent to another process opens only the files that it is asked for.
    """

    terrain: Path | None = None
    """The heights that put a satellite product on the map."""

    def __init__(
        self,
        rasters: list[Raster],
        resolution: float | None,
        files: Files,
        full_depth: bool = False,
        for_model: bool = True,
    ) -> None:
        self.rasters, self._deep, self.files = rasters, full_depth, files
        everywhere = set.intersection(*(set(raster.names) for raster in rasters)) - {"", ALPHA}
        self.bands = tuple(name for name in rasters[0].names if name in everywhere)
        """The names of all the bands on offer, whichever are read."""
        if full_depth:
            _check_depth(rasters)
        self.crs = metric_crs(rasters[0].crs, rasters[0].outline().mean(axis=0))
        _check_extent(rasters, self.crs)
        pixels = [_pixel_metres(raster, self.crs) for raster in rasters]
        self.native_resolution = float(f"{pixels[0].mean():.6g}")
        self.resolution = size = resolution or self.native_resolution
        for raster, pixel in zip(rasters, pixels, strict=True):
            _check_resolution(raster, pixel, size)
        edge = np.vstack([reproject(raster.outline(), raster.crs, self.crs) for raster in rasters])
        edge = (edge / size * (1, -1)).round(3)
        origin = np.floor(edge.min(axis=0) / ALIGNMENT) * ALIGNMENT
        self.transform = Affine(size, 0, origin[0] * size, 0, -size, -origin[1] * size)
        self.width, self.height = np.ceil(edge.max(axis=0) - origin).astype(int).tolist()
        kind = multiband.DeepChunks if full_depth else Chunks
        self._sources = [
            Source(
                kind(raster, self._shrink(raster, pixel), files, for_model),
                self.crs,
                self.transform,
            )
            for raster, pixel in zip(rasters, pixels, strict=True)
        ]
        self.footprints = np.array([source.bounds for source in self._sources])
        """The (left, top, right, bottom) of each raster, in pixels of the grid."""
        self.notes = _notes([source.chunks for source in self._sources])
        """What the user should know about how the files were chosen and read."""

    def __getstate__(self) -> dict[str, Any]:
        self.version()  # settles the tone, which is all that needs the sample
        return {name: value for name, value in vars(self).items() if name != "_sample"}

    def version(self) -> tuple[Any, ...]:
        """Return all that decides a window's pixels, apart from the rasters under it."""
        return self.crs.to_wkt(), self.transform[:6], repr(self._tone) if self._deep else None

    def version_under(self, window: Window) -> list[bytes]:
        """Return what changes if the rasters under a window do, or the way that they are read."""
        return [self._versions[index] for index in self.under(window)]

    def lost(self, window: Window) -> list[Lost]:
        """Return the blocks that could not be decoded when a window was read."""
        under = self.under(window)
        return [(i, *block) for i in under for block in self._sources[i].lost(window)]

    def hectares(self, number: int) -> float:
        """Return the size of one raster, empty ground included."""
        raster = self.rasters[number]
        return float(_pixel_metres(raster, self.crs).prod()) * raster.width * raster.height / 1e4

    def schedule(self, windows: Iterable[Window]) -> list[Window]:
        """Announce windows that will each be read once, so that no block is decoded twice.

        Returns those that touch a raster, in the order that keeps the fewest blocks in memory.
        """
        ranked = []
        for window in windows:
            rows = [(i, self._sources[i].expect(window)) for i in self.under(window)]
            if touched := [(i, round(row)) for i, row in rows if row is not None]:
                ranked.append((touched[0], window))
        return [window for _, window in sorted(ranked)]

    def decode_ahead(self, window: Window) -> None:
        """Do the slow part of reading a scheduled window now."""
        for index in self.under(window):
            self._sources[index].decode_ahead(window)

    def read(self, column: int, row: int, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
        """Return 8-bit RGB or the wanted bands, 0 where empty, and where it is imaged."""
        window = (column, row, width, height)
        canvas, put_under = None, multiband.put_under if self._deep else _put_under
        lossy = False
        for index in self.under(window):
            if (layer := self._sources[index].draw(window)) is None:
                continue
            if canvas is not None and lossy and not self._deep:
                _clear_flat(canvas, layer)
            canvas = layer if canvas is None else put_under(canvas, layer)
            lossy |= self.rasters[index].lossy
        if canvas is None:
            first = self.rasters[0]
            empty = np.zeros(
                (height, width, len(first.colours)), first.depth if self._deep else "B"
            )
            return empty, np.zeros((height, width), bool)
        if self._deep:
            return multiband.finish(canvas)
        return cv2.cvtColor(canvas, cv2.COLOR_RGBA2RGB), cv2.extractChannel(canvas, 3) > 127

    def view(self, pixels: np.ndarray) -> np.ndarray:
        """Return what `read` gave as 8-bit RGB, in one tone for the whole mosaic."""
        if not self._deep:
            return pixels
        shown = cv2.merge([cv2.extractChannel(pixels, place) for place in self._shown])
        return shown if shown.dtype == np.uint8 else self._tone.to_bytes(shown)

    def sample(self) -> np.ndarray:
        """Return (n, bands) values of imaged ground, spread over the imagery, at full depth."""
        return self._sample

    @cached_property
    def _versions(self) -> list[bytes]:
        facts = (
            (r.crs.to_wkt(), r.transform[:6], r.width, r.height, r.overviews, r.bands, r.colours,
             [(part.path.name, part.version) for part in r.parts or [r]])
            for r in self.rasters
        )  # fmt: skip
        return [hashlib.sha256(repr(own).encode()).digest() for own in facts]

    @cached_property
    def _sample(self) -> np.ndarray:
        return _sample([source.chunks for source in self._sources])

    @cached_property
    def _shown(self) -> list[int]:
        return view_bands([band.name for band in self.rasters[0].chosen])

    @cached_property
    def _tone(self) -> Tone:
        return Tone.fit(self._sample[:, self._shown])

    def _shrink(self, raster: Raster, pixel: np.ndarray) -> tuple[float, float]:
        """Return how far a raster may be shrunk before it is warped onto the grid.

        One that is twice as fine and cropped by an odd number of pixels is left whole: the warp
        then averages the very pixels that it would without the crop.
        """
        halves = np.array((~self.transform @ raster.transform)[:6]) * 2
        exact = raster.crs == self.crs and np.allclose(halves, halves.round(), 0, 1e-3)
        if exact and np.allclose(self.resolution / pixel, 2) and (halves[[2, 5]].round() % 2).any():
            return 1, 1
        return tuple(self.resolution / pixel)

    def under(self, window: Window) -> list[int]:
        """Return the numbers of the rasters whose bounds meet a window."""
        column, row, width, height = window
        left, top, right, bottom = self.footprints.T
        near = (left < column + width) & (right > column) & (top < row + height) & (bottom > row)
        return np.flatnonzero(near).tolist()


@contextmanager
def open_mosaic(
    paths: Sequence[Path],
    resolution: float | None = None,
    bands: Sequence[str] | None = None,
    crs: str | None = None,
    *,
    wanted: Sequence[str] | None = None,
    terrain: Path | None = None,
    tolerant: bool = False,
) -> Iterator[Mosaic]:
    """Open rasters, or folders of them, at `resolution` metres a pixel (default: the first's).

    `bands` names every band of the files in order; `crs` serves files that have none. `wanted`
    names bands to read at full depth, or is `VIEW`; without it the mosaic is 8-bit RGB. `terrain`
    gives heights for a satellite product that is not yet on a map grid. If `tolerant`, blocks that
    cannot be decoded are empty ground, and `Mosaic.lost` tells of them.
    """
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), closing(Files(tolerant)) as files:
        rasters, for_model = gather(paths, bands, crs, wanted, terrain), wanted != VIEW
        mosaic = Mosaic(rasters, resolution, files, bool(wanted) and for_model, for_model)
        mosaic.terrain = terrain
        mosaic.notes += describe_choice(paths, [f.path for r in rasters for f in r.parts or [r]])
        yield mosaic


def _pixel_metres(raster: Raster, crs: CRS) -> np.ndarray:
    """Return the ground width and height of a pixel at the raster's centre."""
    steps = np.array([[0, 0], [1, 0], [0, 1]]) + np.array([raster.width, raster.height]) / 2
    ground = reproject(apply(raster.transform, steps), raster.crs, crs)
    return np.linalg.norm(ground[1:] - ground[0], axis=1)


def _check_extent(rasters: list[Raster], crs: CRS) -> None:
    first = reproject(rasters[0].outline().mean(axis=0)[None], rasters[0].crs, crs)
    for raster in rasters:
        if not np.abs(reproject(raster.outline(), raster.crs, crs) - first).max() < MAX_SPAN_METRES:
            raise WiltwatchError(
                f"{raster.path} reaches more than {MAX_SPAN_METRES // 1000:,} km from the centre "
                f"of {rasters[0].path}. Check its coordinate system, or survey it separately."
            )


def _check_resolution(raster: Raster, pixel: np.ndarray, wanted: float) -> None:
    if pixel.max() > MAX_ENLARGE * wanted * 1.001:
        raise WiltwatchError(
            f"{raster.path} has pixels of {pixel.max():.3g} m, too coarse for work at {wanted:.3g} "
            f"m. Use imagery of {MAX_ENLARGE * wanted:.3g} m or finer, or a model trained on "
            "imagery like this."
        )
    if pixel.min() < wanted / MAX_SHRINK:
        raise WiltwatchError(
            f"{raster.path} has pixels of {pixel.min():.3g} m, far too fine for work at "
            f"{wanted:.3g} m. Check that its coordinate system is right: degrees may be marked as "
            "metres."
        )


def _check_depth(rasters: list[Raster]) -> None:
    if other := next((raster for raster in rasters if raster.depth != rasters[0].depth), None):
        raise WiltwatchError(
            f"{rasters[0].path} holds {rasters[0].depth} values but {other.path} holds "
            f"{other.depth}, so their units differ. Export them alike, or use them separately."
        )


def _sample(all_chunks: list[Chunks]) -> np.ndarray:
    asked = all_chunks[:: math.ceil(len(all_chunks) / _SAMPLED_CHUNKS)]
    return np.vstack([chunks.sample(_SAMPLED_CHUNKS // len(asked)) for chunks in asked])


def _notes(all_chunks: list[Chunks]) -> list[str]:
    notes = []
    if stale := [chunks.raster.path.name for chunks in all_chunks if chunks.stale_overviews]:
        notes.append(
            f"The overviews of {name_some(stale)} show another picture, so the full pixels were "
            "read. Delete the .ovr file or build the overviews again, or a GIS will show it too."
        )
    return notes + caveat_notes([chunks.raster for chunks in all_chunks])


def _clear_flat(canvas: np.ndarray, layer: np.ndarray) -> None:
    """Let a layer show through flat patches, since after JPEG a dark fill looks just like water."""
    offered = cv2.extractChannel(layer, 3) == 255
    if (shared := offered & (cv2.extractChannel(canvas, 3) == 255)).any():
        canvas[find_flat(canvas.transpose(2, 0, 1)[:3], shared) & offered] = 0


def _put_under(canvas: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """Fill what the canvas leaves empty. A pixel that two rasters share takes from both."""
    room, offered = 255 - cv2.extractChannel(canvas, 3), cv2.extractChannel(layer, 3)
    cv2.add(canvas, layer, canvas, (offered <= room).view(np.uint8))
    shared = np.nonzero((offered > room) & (room > 0))
    share = room[shared] / offered[shared]
    canvas[shared] = np.minimum(canvas[shared] + (layer[shared] * share[:, None]).round(), 255)
    return canvas
