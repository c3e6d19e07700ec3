"""Stacks, indices and false colour, streamed on a raster's own grid."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from wiltwatch.core.progress import Progress
from wiltwatch.core.threads import map_threads
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.cog.writer import Cog, RasterGrid, write_cog
from wiltwatch.imagery.io.opening import open_quietly
from wiltwatch.imagery.io.valid import has_data
from wiltwatch.imagery.mosaic.chunks.decode import Files
from wiltwatch.imagery.mosaic.chunks.multiband import DeepChunks
from wiltwatch.imagery.mosaic.raster import RANGES, Raster
from wiltwatch.imagery.spectral.indices import find_indices
from wiltwatch.imagery.spectral.names import ALPHA, NOT_LIGHT, RGB, band_name, known_band
from wiltwatch.imagery.spectral.white import is_reflectance

_STRETCH = (2, 98)
_SAMPLED_CHUNKS = 24


class Formulas:
    """Bands and indices by name, worked out from one raster."""

    def __init__(
        self,
        raster: Raster,
        names: Sequence[str],
        constants: Mapping[str, object],
        full_scale: float | None,
        files: Files,
    ) -> None:
        """`full_scale` is the value that stands for a reflectance of 1."""
        plain = [_as_band(name, raster) for name in names]
        others = [name for name, band in zip(names, plain, strict=True) if not band]
        self.indices = find_indices(others, constants)
        found = iter(self.indices)
        self._steps = [band or next(found) for band in plain]
        self.names = [step if isinstance(step, str) else step.name for step in self._steps]
        needs = ([step] if isinstance(step, str) else step.bands for step in self._steps)
        self._bands = list(dict.fromkeys(band for bands in needs for band in bands))
        self.chunks = DeepChunks(raster.reading(self._bands), (1, 1), files)
        self.notes: list[str] = []
        self._white = full_scale or self._judge_units()

    def compute(self, planes: np.ndarray) -> list[np.ndarray]:
        """Return a plane for each name, from float planes of the chunks' bands."""
        shares = bands = dict(zip(self._bands, planes, strict=True))
        if self._white != 1 and any(index.degree != 0 for index in self.indices):
            shares = {n: p if n in NOT_LIGHT else p / self._white for n, p in bands.items()}
        return [
            bands[step]
            if isinstance(step, str)
            else step.compute(shares if step.degree != 0 else bands)
            for step in self._steps
        ]

    def _judge_units(self) -> float:
        """Return the value of white, where an index needs it and the file leaves no doubt."""
        raster = self.chunks.raster
        if not (bound := [index for index in self.indices if index.degree != 0]):
            return 1
        if raster.depth == "uint8":
            self.notes.append("255 was taken as a reflectance of 1; --full-scale changes that.")
            return 255
        light = [band not in NOT_LIGHT for band in self._bands]
        values = self.chunks.sample(_SAMPLED_CHUNKS // 3)[:, light]
        if is_reflectance(values):
            return 1
        if strict := next((index for index in bound if index.degree is None), None):
            raise WiltwatchError(
                f"{strict.name} needs reflectance from 0 to 1, but {raster.path} holds values of "
                f"{np.percentile(values, 90):,.0f} and more. Say which value is a reflectance of "
                "1, as in --full-scale 10000, or export it as reflectance."
            )
        names = ", ".join(index.name for index in bound)
        self.notes.append(f"{names}: in the imagery's own counts; --full-scale gives reflectance.")
        return 1


def write_stack(raster: Raster, path: Path, files: Files, progress: Progress) -> list[str]:
    """Copy every band's values unchanged, and return their names."""
    names = [name for name in raster.names if name != ALPHA]
    if "" in names:
        raise WiltwatchError(
            f"{raster.path} does not name its bands. Name them in order, as in --bands red,nir."
        )
    chunks = DeepChunks(raster := raster.reading(names), (1, 1), files)
    band, (grid, tags) = raster.first, _place(raster)
    with write_cog(
        *(path, grid, names, band.dtype),
        nodata=band.nodata,
        masked=band.nodata is None and bool(band.masked or raster.alpha),
        scales=[one.scale for one in raster.chosen],
        offsets=[one.offset for one in raster.chosen],
        tags=tags,
    ) as cog:
        _stream(chunks, cog, chunks.stored, "Stacking", progress)
    return names


def write_indices(formulas: Formulas, path: Path, progress: Progress) -> None:
    """Write floats, with NaN where a band is empty or a formula has no value."""
    chunks, nodata = formulas.chunks, formulas.chunks.raster.first.nodata

    def compute(column: int, row: int) -> tuple[np.ndarray, np.ndarray]:
        planes, imaged = chunks.stored(column, row)
        imaged &= has_data(planes, nodata, any_band=True)
        values = np.stack(formulas.compute(chunks.scaled(planes, "float32")), dtype=np.float32)
        np.copyto(values, np.nan, where=np.isinf(values))
        return values, imaged

    grid = _place(chunks.raster)[0]
    with write_cog(path, grid, formulas.names, "float32", nodata=np.nan) as cog:
        _stream(chunks, cog, compute, "Working out", progress)


def usual_ranges(formulas: Formulas) -> list[tuple[float, float]]:
    """Return the values between which nearly all of each plane's imaged ground lies."""
    ranges = []
    for plane in formulas.compute(formulas.chunks.sample(_SAMPLED_CHUNKS).T.astype(np.float32)):
        finite = plane[np.isfinite(plane)]
        tails = np.percentile(finite, _STRETCH) if finite.size else (0, 0)
        low, high = (float(f"{tail:.5g}") for tail in tails)  # as printed, to be given again
        ranges.append((low, high if high > low else low + 1))
    return ranges


def write_colours(
    formulas: Formulas, ranges: Sequence[tuple[float, float]], path: Path, progress: Progress
) -> None:
    """Write an 8-bit picture. It runs from 1 to 254, since patches of 0 and 255 mean no ground."""

    def compute(column: int, row: int) -> tuple[np.ndarray, np.ndarray]:
        planes, imaged = formulas.chunks.planes(column, row)
        values = formulas.compute(planes.astype(np.float32, copy=False))
        shares = (
            cv2.patchNaNs((plane.clip(low, high) - low) / np.float32(high - low), 0)
            for plane, (low, high) in zip(values, ranges, strict=True)
        )
        return np.stack([cv2.convertScaleAbs(s, alpha=253, beta=1) for s in shares]), imaged

    # Stretched values are no longer the bands, so they must not be found by the bands' names.
    names = [f"{name} as {colour}" for name, colour in zip(formulas.names, RGB, strict=True)]
    tags = {RANGES: ",".join(f"{low:g}:{high:g}" for low, high in ranges)}
    grid = _place(formulas.chunks.raster)[0]
    with write_cog(path, grid, names, "uint8", nodata=0, tags=tags) as cog:
        _stream(formulas.chunks, cog, compute, "Colouring", progress)


def _as_band(name: str, raster: Raster) -> str:
    """Return the band that a name means, or nothing for an index. `NIR-R` is not the band `nir`."""
    if name.strip().lower() in raster.names:
        return band_name(name)
    return known_band(name) if name.strip().replace(" ", "").isalnum() else ""


def _place(raster: Raster) -> tuple[RasterGrid, dict[str, str]]:
    """Return a raster's grid, with whatever georeference it has, and its tags."""
    with open_quietly(raster.source) as file:
        tags, (points, crs), rpcs = file.tags(), file.gcps, file.rpcs
    ties: dict[str, Any] = {"rpcs": rpcs} if rpcs else {}
    size = raster.width, raster.height
    if not raster.transform.is_identity:
        return RasterGrid(*size, raster.crs or None, raster.transform, ties), tags
    return RasterGrid(*size, crs, None, ties | ({"gcps": points} if points else {})), tags


def _stream(
    chunks: DeepChunks,
    cog: Cog,
    compute: Callable[[int, int], tuple[np.ndarray, np.ndarray]],
    label: str,
    progress: Progress,
) -> None:
    def write(at: tuple[int, int]) -> None:
        planes, imaged = compute(*at)
        cog.write(at[0] * chunks.step[0], at[1] * chunks.step[1], planes.transpose(1, 2, 0), imaged)

    map_threads(write, chunks.places(), label, progress)
