"""Prepare multispectral imagery: stack its bands, work out indices, or make false colour."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import rasterio

from wiltwatch.core.files import as_paths, require_new_file, staged_folder
from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.sources import Imagery, Source, path_of
from wiltwatch.core.text import name_some
from wiltwatch.core.threads import map_threads
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.cog.writer import RasterGrid, write_cog
from wiltwatch.imagery.io.folders import describe_choice
from wiltwatch.imagery.io.opening import RASTER_SUFFIXES
from wiltwatch.imagery.mosaic import calculator
from wiltwatch.imagery.mosaic.chunks.decode import GDAL_CACHE_BYTES, Files
from wiltwatch.imagery.mosaic.discover import gather_one
from wiltwatch.imagery.mosaic.raster import Raster, caveat_notes, find_rasters

COMPOSITES = {
    "infrared": ("nir", "red", "green"),
    "natural": ("red", "green", "blue"),
    "citrus": ("nir", "rededge", "g/r"),  # its paper does not say which colour each band has
    "pine": ("rgri", "nir", "blue"),
}
MAX_INDICES = 64


@dataclass(frozen=True)
class BandFiles:
    """What a `bands` command wrote."""

    paths: list[Path]
    width: int
    height: int
    bands: list[str]
    notes: list[str]
    ranges: list[tuple[float, float]] = field(default_factory=list)
    """For false colour, the values that became darkest and brightest."""


def stack_bands(
    imagery: Imagery,
    output: str | Path,
    *,
    bands: Sequence[str] | None = None,
    terrain: Source | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> BandFiles:
    """Write band files, a product or a raw capture as one GeoTIFF with named bands.

    Args:
        imagery: Files, or their folder. Raw captures become aligned reflectance.
        output: A GeoTIFF, or a new folder for several raw captures.
        bands: A name for each band in the order of the files, where they name none.
        terrain: Heights for a satellite product that is not yet on a map grid.
        overwrite: Replace the GeoTIFF if it exists.
        progress: Told of each step.
    """
    from wiltwatch.imagery.photos.captures.read import is_raw_band

    paths, output = find_rasters(as_paths(imagery)), Path(output)
    if raw := [path for path in paths if is_raw_band(path)]:
        if bands:
            raise WiltwatchError(f"{raw[0]} names its own band. Leave out --bands.")
        return _stack_captures(raw, paths, output, overwrite, progress)
    with _opened(paths, output, bands, terrain, overwrite) as (raster, files, notes):
        names = calculator.write_stack(raster, output, files, progress)
    return BandFiles([output], raster.width, raster.height, names, notes)


def compute_indices(
    imagery: Imagery,
    output: str | Path,
    names: str | Sequence[str] = "ndvi",
    *,
    constants: Mapping[str, float] | None = None,
    full_scale: float | None = None,
    bands: Sequence[str] | None = None,
    terrain: Source | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> BandFiles:
    """Write a GeoTIFF with a band for each index. Other arguments are as for `stack_bands`.

    `constants` replace those of the formulas. `full_scale` is the value that stands for a
    reflectance of 1, which some indices need to know if the imagery holds counts.
    """
    if not 0 < len(names := _split(names)) <= MAX_INDICES:
        raise WiltwatchError(f"Name 1 to {MAX_INDICES} indices, as in --name ndvi,ndre.")
    _check_scale(full_scale)
    with _opened(imagery, Path(output), bands, terrain, overwrite) as (raster, files, notes):
        formulas = calculator.Formulas(raster, names, constants or {}, full_scale, files)
        calculator.write_indices(formulas, Path(output), progress)
    notes += formulas.notes
    return BandFiles([Path(output)], raster.width, raster.height, formulas.names, notes)


def make_composite(
    imagery: Imagery,
    output: str | Path,
    names: str | Sequence[str] = "infrared",
    *,
    ranges: Sequence[tuple[float, float]] | None = None,
    constants: Mapping[str, float] | None = None,
    full_scale: float | None = None,
    bands: Sequence[str] | None = None,
    terrain: Source | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> BandFiles:
    """Write 8-bit false colour from a preset, or from three bands or indices.

    `ranges` gives each its darkest and brightest value, in place of its 2nd and 98th percentile.
    Other arguments are as for `compute_indices`.
    """
    names = _split(names)
    if len(names := COMPOSITES.get(",".join(names).lower(), names)) != 3:
        raise WiltwatchError(
            f"{','.join(names)!r} is not a composite. Choose {', '.join(COMPOSITES)}, or three "
            "bands or indices, as in --name ndvi,nir,green."
        )
    if ranges and (len(ranges) != 3 or not all(-1e30 < a < b < 1e30 for a, b in ranges)):
        raise WiltwatchError("Give three rising ranges, as in --ranges 0:0.6,0:0.2,0:0.2.")
    _check_scale(full_scale)
    with _opened(imagery, Path(output), bands, terrain, overwrite) as (raster, files, notes):
        formulas = calculator.Formulas(raster, names, constants or {}, full_scale, files)
        ranges = list(ranges or calculator.usual_ranges(formulas))
        calculator.write_colours(formulas, ranges, Path(output), progress)
    notes += formulas.notes
    return BandFiles([Path(output)], raster.width, raster.height, formulas.names, notes, ranges)


@contextmanager
def _opened(
    imagery: Imagery,
    output: Path,
    bands: Sequence[str] | None,
    terrain: Source | None,
    overwrite: bool,
) -> Iterator[tuple[Raster, Files, list[str]]]:
    heights = path_of(terrain) if terrain else None
    _check_output(output, overwrite, [heights])
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), closing(Files()) as files:
        raster, unused = gather_one(as_paths(imagery), bands, heights)
        require_new_file(output, overwrite, (part.path for part in raster.parts or [raster]))
        if raster.transform.is_identity and len(raster.parts or [raster]) == len(raster.bands):
            _refuse_raw(raster.path)
        used = [part.path for part in raster.parts or [raster]]
        notes = describe_choice(as_paths(imagery), used, unused)
        yield raster, files, [*notes, *_left_out(unused), *caveat_notes([raster])]


def _stack_captures(
    raw: list[Path], paths: list[Path], output: Path, overwrite: bool, progress: Progress
) -> BandFiles:
    from wiltwatch.imagery.photos.captures.read import group_captures

    captures, notes = group_captures(raw), _left_out(sorted({*paths} - {*raw}))
    if len(captures) == 1 and not output.is_dir() and output.suffix:
        _check_output(output, overwrite, raw)
        written, done = [output], [_write_capture(captures[0], output)]
    elif output.suffix.lower() in RASTER_SUFFIXES:
        raise WiltwatchError(
            f"These are {len(captures):,} captures, and {output} can hold one. Give a new folder "
            "with -o, or use `wiltwatch flight mosaic` to join them."
        )
    else:
        with staged_folder(output) as staged:
            jobs = dict(zip(_capture_names(captures), captures, strict=True))
            done = map_threads(
                lambda name: _write_capture(jobs[name], staged / name),
                [*jobs],
                "Aligning",
                progress,
            )
        written = [output / name for name in jobs]
    notes += [note for one in done for note in one.notes]
    return BandFiles(written, done[0].width, done[0].height, done[0].bands, notes)


def _write_capture(files: list[Path], path: Path) -> BandFiles:
    from wiltwatch.imagery.photos.captures.read import read_capture

    capture = read_capture(files)
    height, width = capture.pixels.shape[:2]
    with write_cog(path, RasterGrid(width, height), capture.bands, "float32", nodata=np.nan) as cog:
        cog.write(0, 0, capture.pixels)
    loose = ", ".join(capture.unaligned)
    note = f"{path.name}: too little detail to match {loose}, so the camera's calibration was used."
    return BandFiles([path], width, height, list(capture.bands), [note] if loose else [])


def _capture_names(captures: list[list[Path]]) -> list[str]:
    """Name each by its first file, less the band. Cameras count from 0 again in each folder."""
    stems = [re.sub(r"(_MS)?_[^_]+$", "", files[0].stem) for files in captures]
    if len({stem.lower() for stem in stems}) < len(stems):
        stems = [f"{number:05d}_{files[0].stem}" for number, files in enumerate(captures, 1)]
    return [f"{stem}.tif" for stem in stems]


def _refuse_raw(path: Path) -> None:
    from wiltwatch.imagery.photos.captures.read import is_raw_band

    if is_raw_band(path):
        raise WiltwatchError(
            f"{path} is a raw band, neither calibrated nor aligned with the others. Run "
            "`wiltwatch bands stack` on its capture first."
        )


def _check_output(output: Path, overwrite: bool, inputs: Sequence[str | Path | None]) -> None:
    if output.suffix.lower() not in (".tif", ".tiff"):
        raise WiltwatchError(f"{output} will be a GeoTIFF. End its name with .tif.")
    require_new_file(output, overwrite, inputs)


def _check_scale(full_scale: float | None) -> None:
    if full_scale is not None and not 0 < full_scale < math.inf:
        raise WiltwatchError(f"--full-scale is {full_scale}. Give a value above 0, such as 10000.")


def _split(names: str | Sequence[str]) -> list[str]:
    texts = [names] if isinstance(names, str) else names
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def _left_out(paths: list[Path]) -> list[str]:
    return [f"Not used: {name_some([path.name for path in paths], 6)}."] if paths else []
