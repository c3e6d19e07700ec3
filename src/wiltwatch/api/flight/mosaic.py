"""Blend a flight's photos into a quick mosaic."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from wiltwatch.core.files import as_paths, require_new_file, staged_file
from wiltwatch.core.progress import Progress, silent
from wiltwatch.errors import WiltwatchError
from wiltwatch.flight.align.features import matching_scale
from wiltwatch.flight.align.refine import name_some, refine_flight
from wiltwatch.flight.stitch.blend import blend_photos, mosaic_grid
from wiltwatch.flight.stitch.exposure import SOFT, Glance, fit_light, sharpened
from wiltwatch.imagery.io.cog.writer import write_cog
from wiltwatch.imagery.io.pictures import read_picture
from wiltwatch.imagery.photos.captures.read import read_capture, read_main_band
from wiltwatch.imagery.photos.flight import Flight, LeftOut, Photo, read_flight
from wiltwatch.imagery.spectral.names import RGB

_LOW = 0.2
"""The share of the usual height below which a photo is of take-off or of a calibration panel."""
_UNMATCHED = 0.5


@dataclass(frozen=True)
class FlightMosaic:
    """What `mosaic_flight` wrote."""

    path: Path
    photos: int
    width: int
    height: int
    resolution: float
    crs: str
    bands: tuple[str, ...]
    left_out: list[LeftOut]
    notes: list[str]


def mosaic_flight(
    photos: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    resolution: float | None = None,
    even: bool = True,
    control: str | Path | None = None,
    multispectral: bool | None = None,
    terrain: str | Path | None = None,
    takeoff: float | tuple[float, float] | None = None,
    height: float | None = None,
    aircraft_yaw: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> FlightMosaic:
    """Write a cloud-optimised GeoTIFF of RGB photos, or of raw captures as reflectance.

    Args:
        photos: Photos, or folders of them.
        output: The GeoTIFF to write.
        resolution: Metres a pixel; by default the photos' own.
        even: Even out light and sharpness. The ratios between bands of reflectance never change.
        control: A file of ground control points, as for `survey`.
        multispectral: Use the raw band files; by default only if there are no RGB photos.
        terrain: A raster of elevations. Without it, heights come from matching the photos.
        takeoff: The take-off point's elevation in `terrain`, or its (lon, lat).
        height: The flying height above take-off, for cameras that record none.
        aircraft_yaw: Start from the aircraft's yaw, not the gimbal's.
        overwrite: Replace `output` if it exists.
    """
    path = Path(output)
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise WiltwatchError(f"{path} must end in .tif, since a mosaic is a GeoTIFF.")
    require_new_file(path, overwrite)
    flight = read_flight(
        as_paths(photos), multispectral=multispectral, terrain=Path(terrain) if terrain else None,
        takeoff=takeoff, height=height, aircraft_yaw=aircraft_yaw, output=path, progress=progress,
    )  # fmt: skip
    flight = _alike(flight)
    if resolution is not None and not _resolution(flight) / 4 <= resolution < 1e3:
        raise WiltwatchError(
            f"--resolution is {resolution}, but the photos have {_resolution(flight):.3f} m a "
            "pixel. Give metres, about that or more."
        )
    with staged_file(path) as staged, TemporaryDirectory(dir=staged.parent) as scratch:
        flight, glances, loose, notes = _refine(
            flight, Path(control) if control else None, progress
        )
        metres = resolution or float(f"{_resolution(flight):.2g}")
        grid, first = mosaic_grid(flight, metres), flight.photos[0]
        bands = read_capture(first.band_files, 0.02).bands if first.band_files else RGB
        sharp = np.array([glance.sharpness for glance in glances])
        usual, unaligned = max(float(np.median(sharp)), 1e-9), []

        def read(number: int) -> np.ndarray:
            photo = flight.photos[number]
            # Sampling a little coarsely does no harm, and saves resizing the whole photo.
            scale = 1.0 if photo.resolution > 0.7 * metres else photo.resolution / metres
            if not photo.band_files:
                picture = read_picture(photo.path, scale)
                return sharpened(picture, glances[number], usual) if even else picture
            # Bands are matched on the picture, so it must not be too small.
            capture = read_capture(photo.band_files, max(scale, matching_scale(photo.camera)))
            if capture.bands != bands:
                raise WiltwatchError(
                    f"{photo.path} has other bands than {first.path}. Give one camera's captures."
                )
            unaligned.extend([photo.path] * bool(capture.unaligned))
            return capture.pixels

        light = fit_light(flight.photos, glances) if even else None
        handicaps = _UNMATCHED * loose + even * (SOFT - sharp / usual).clip(0)
        dtype, nodata = (np.float32, np.nan) if first.band_files else (np.uint8, None)
        with write_cog(staged, grid, bands, dtype, nodata=nodata, masked=nodata is None) as out:
            blend_photos(flight.photos, read, light, handicaps, grid, out, Path(scratch), progress)
            progress("Compressing", 0, 1)
    if unaligned:
        notes.append(f"Bands aligned by calibration alone: {name_some(sorted(unaligned))}.")
    if flight.kept_apart and not first.band_files:
        notes.append("The raw band files were not used. Add --multispectral for their mosaic.")
    return FlightMosaic(
        path, len(flight.photos), grid.width, grid.height, metres, flight.crs.to_string(), bands,
        flight.left_out, notes,
    )  # fmt: skip


def _resolution(flight: Flight) -> float:
    return float(np.median([photo.resolution for photo in flight.photos]))


def _without(flight: Flight, reasons: dict[Path, str]) -> Flight:
    photos = [photo for photo in flight.photos if photo.path not in reasons]
    left_out = [*flight.left_out, *(LeftOut(*item) for item in sorted(reasons.items()))]
    return replace(flight, photos=photos, left_out=left_out)


def _alike(flight: Flight) -> Flight:
    """Leave out captures that lack a band, and photos taken close to the ground."""
    count = Counter(len(photo.band_files) for photo in flight.photos).most_common(1)[0][0]
    short = {p.path: "a band is missing" for p in flight.photos if len(p.band_files) < count}
    flight = _without(flight, short)
    low = _LOW * np.median([photo.height for photo in flight.photos])
    return _without(flight, {p.path: "too low" for p in flight.photos if p.height < low})


def _refine(
    flight: Flight, control: Path | None, progress: Progress
) -> tuple[Flight, list[Glance], np.ndarray, list[str]]:
    """Return the readable photos refined, a glance at each, which matched nothing, and notes."""
    glances: dict[Path, Glance] = {}
    errors: dict[Path, WiltwatchError] = {}

    def look(photo: Photo) -> np.ndarray:
        scale, files = matching_scale(photo.camera), photo.band_files
        try:
            picture = read_main_band(files, scale) if files else read_picture(photo.path, scale)
        except WiltwatchError as error:
            errors[photo.path] = error
            return np.zeros((8, 8), np.uint8)
        glances[photo.path] = Glance.of(picture)
        return picture

    refined = refine_flight(flight, control=control, read_grey=look, progress=progress)
    if not glances:
        raise errors[min(errors)]
    loose = ~refined.matched[[photo.path in glances for photo in refined.photos]]
    flight = _without(refined, dict.fromkeys(errors, "unreadable"))
    notes = [*refined.notes, *[str(errors[path]) for path in sorted(errors)[:1]]]
    return flight, [glances[photo.path] for photo in flight.photos], loose, notes
