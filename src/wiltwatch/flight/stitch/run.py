"""Blend a placed flight's photos into one GeoTIFF."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from wiltwatch.core.files import staged_file
from wiltwatch.core.progress import Progress
from wiltwatch.core.text import name_some
from wiltwatch.errors import WiltwatchError
from wiltwatch.flight.stitch.blend import blend_photos, mosaic_grid
from wiltwatch.flight.stitch.exposure import SOFT, Glance, fit_light, sharpened
from wiltwatch.imagery.io.cog.writer import write_cog
from wiltwatch.imagery.io.pictures import read_picture
from wiltwatch.imagery.photos.captures.read import read_capture
from wiltwatch.imagery.photos.files import LeftOut
from wiltwatch.imagery.photos.flight import Flight
from wiltwatch.imagery.spectral.names import RGB

_LOW = 0.2
"""The share of the usual height below which a photo is of take-off or of a calibration panel."""
_UNMATCHED_PENALTY = 0.5
_ALIGNING_PIXELS = 640
"""Bands are aligned on the picture, so it is read at least this wide."""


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


def without_odd_photos(flight: Flight) -> Flight:
    """Leave out captures that lack a band, and photos taken close to the ground."""
    count = Counter(len(photo.band_files) for photo in flight.photos).most_common(1)[0][0]
    short = (photo.path for photo in flight.photos if len(photo.band_files) < count)
    flight = flight.without(dict.fromkeys(short, "a band is missing"))
    low = _LOW * np.median([photo.height for photo in flight.photos])
    return flight.without({photo.path: "too low" for photo in flight.photos if photo.height < low})


def write_mosaic(
    flight: Flight,
    glances: list[Glance],
    matched: np.ndarray,
    path: Path,
    resolution: float,
    even: bool,
    progress: Progress,
) -> FlightMosaic:
    """Blend placed photos. Those that are soft, or `matched` no other, give way to the rest."""
    grid, first = mosaic_grid(flight, resolution), flight.photos[0]
    bands = read_capture(first.band_files, 0.02).bands if first.band_files else RGB
    sharpness = np.array([glance.sharpness for glance in glances])
    usual_sharpness, unaligned = max(float(np.median(sharpness)), 1e-9), []

    def read(number: int) -> np.ndarray:
        photo = flight.photos[number]
        # Sampling a little coarsely does no harm, and saves resizing the whole photo.
        scale = 1.0 if photo.resolution > 0.7 * resolution else photo.resolution / resolution
        if not photo.band_files:
            picture = read_picture(photo.path, scale)
            return sharpened(picture, glances[number], usual_sharpness) if even else picture
        least_scale = min(1, _ALIGNING_PIXELS / max(photo.camera.width, photo.camera.height))
        capture = read_capture(photo.band_files, max(scale, least_scale))
        if capture.bands != bands:
            raise WiltwatchError(
                f"{photo.path} has other bands than {first.path}. Give one camera's captures."
            )
        if capture.unaligned:
            unaligned.append(photo.path.name)
        return capture.pixels

    penalties, light = np.where(matched, 0, _UNMATCHED_PENALTY), None
    if even:
        light = fit_light(flight.photos, glances)
        penalties += (SOFT - sharpness / usual_sharpness).clip(0)
    dtype, nodata = (np.float32, np.nan) if first.band_files else (np.uint8, None)
    with (
        staged_file(path) as staged,
        TemporaryDirectory(dir=staged.parent) as scratch,
        write_cog(staged, grid, bands, dtype, nodata=nodata, masked=nodata is None) as out,
    ):
        blend_photos(flight.photos, read, light, penalties, grid, out, Path(scratch), progress)
        progress("Compressing", 0, 1)
    notes = []
    if unaligned:
        notes.append(f"Bands aligned by calibration alone: {name_some(sorted(unaligned), 8)}.")
    if flight.kept_apart and not first.band_files:
        notes.append("The raw band files were not used. Add --multispectral for their mosaic.")
    size, crs = (grid.width, grid.height), flight.crs.to_string()
    return FlightMosaic(
        path, len(flight.photos), *size, resolution, crs, bands, flight.left_out, notes
    )
