"""Blend a flight's photos into a quick mosaic."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from wiltwatch.core.files import as_paths, require_new_file
from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.sources import Source
from wiltwatch.errors import WiltwatchError
from wiltwatch.flight.align.features import matching_scale
from wiltwatch.flight.align.refine import RefinedFlight, refine_flight
from wiltwatch.flight.stitch.exposure import Glance
from wiltwatch.flight.stitch.run import FlightMosaic, without_odd_photos, write_mosaic
from wiltwatch.imagery.io.pictures import read_picture
from wiltwatch.imagery.photos.captures.read import read_main_band
from wiltwatch.imagery.photos.flight import Flight, Photo, read_flight
from wiltwatch.imagery.photos.placement import Placement


def mosaic_flight(
    photos: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    resolution: float | None = None,
    even: bool = True,
    control: str | Path | None = None,
    encoding: str | None = None,
    multispectral: bool | None = None,
    terrain: Source | None = None,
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
        encoding: The encoding of `control`, if it is detected wrongly.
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
    placement = Placement(terrain, takeoff, height, aircraft_yaw)
    flight = read_flight(
        as_paths(photos), placement, multispectral=multispectral, output=path, progress=progress
    )
    flight = without_odd_photos(flight)
    if resolution is not None and not flight.resolution / 4 <= resolution < 1e3:
        raise WiltwatchError(
            f"--resolution is {resolution}, but the photos have {flight.resolution:.3f} m a "
            "pixel. Give metres, about that or more."
        )
    marks = Path(control) if control else None
    refined, glances, notes = _refine(flight, marks, encoding, progress)
    notes += refined.folder_notes(as_paths(photos))
    metres = resolution or float(f"{refined.resolution:.2g}")
    made = write_mosaic(refined, glances, refined.matched, path, metres, even, progress)
    return replace(made, notes=notes + made.notes)


def _refine(
    flight: Flight, control: Path | None, encoding: str | None, progress: Progress
) -> tuple[RefinedFlight, list[Glance], list[str]]:
    """Refine the readable photos, and measure each one's light and sharpness while it is open."""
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

    refined = refine_flight(
        flight, control=control, encoding=encoding, read_grey=look, progress=progress
    )
    if not glances:
        raise errors[min(errors)]
    refined = refined.without({p.path: "unreadable" for p in refined.photos if p.path in errors})
    notes = [*refined.notes, *[str(errors[path]) for path in sorted(errors)[:1]]]
    return refined, [glances[photo.path] for photo in refined.photos], notes
