"""Check a flight's photos before leaving the site."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import shapely

from wiltwatch.core.files import as_paths, require_new_file, staged_file
from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.sources import Source
from wiltwatch.core.threads import map_threads
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.area_file import AreaFile, read_areas
from wiltwatch.flight.check.rules import FlightRules, inspect_flight
from wiltwatch.flight.check.summary import FlightCheck, summarise
from wiltwatch.flight.quality import measure_quality
from wiltwatch.imagery.photos.flight import read_flight
from wiltwatch.imagery.photos.placement import Placement

_MAP_SUFFIXES = (".png", ".jpg", ".pdf", ".svg")


def check_flight(
    photos: str | Path | Sequence[str | Path],
    output: str | Path | None = None,
    *,
    rules: FlightRules | None = None,
    boundary: AreaFile | str | Path | None = None,
    design_height: float | None = None,
    multispectral: bool | None = None,
    terrain: Source | None = None,
    takeoff: float | tuple[float, float] | None = None,
    height: float | None = None,
    aircraft_yaw: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> FlightCheck:
    """Judge a flight by its recorded poses and its pictures.

    Args:
        photos: Photos, or folders of them.
        output: A picture to draw the footprints in.
        rules: Limits other than the usual ones.
        boundary: Polygons of the site, which the photos must cover with a margin.
        design_height: The planned metres above the ground.
        multispectral: Check the raw band files; by default only if there are no RGB photos.
        terrain: A raster of elevations. Without it the ground is level with take-off.
        takeoff: The take-off point's elevation in `terrain`, or its (lon, lat).
        height: The flying height above take-off, for cameras that record none.
        aircraft_yaw: Trust the aircraft's yaw over the gimbal's.
        overwrite: Replace `output` if it exists.
    """
    picture = None if output is None else Path(output)
    if picture and picture.suffix.lower() not in _MAP_SUFFIXES:
        raise WiltwatchError(f"{picture} must end in one of {' '.join(_MAP_SUFFIXES)}")
    if picture:
        require_new_file(picture, overwrite)
    if design_height is not None and not 1 <= design_height < 1e4:
        raise WiltwatchError(f"--design-height is {design_height}. Give metres above the ground.")
    placement = Placement(terrain, takeoff, height, aircraft_yaw)
    flight = read_flight(
        as_paths(photos), placement, multispectral=multispectral, output=picture, progress=progress
    )
    site = None
    if boundary is not None:
        flown = shapely.multipolygons([photo.footprint for photo in flight.photos]).convex_hull
        site = shapely.union_all(read_areas(boundary, flight.crs.to_wkt(), flown)[0].outlines)
    qualities = map_threads(measure_quality, flight.photos, "Looking at photos", progress)
    found = inspect_flight(flight, qualities, rules or FlightRules(), site, design_height)
    if picture:
        from wiltwatch.flight.check.plot import draw_flight

        faulty = {path for verdict in found.verdicts for path in verdict.photos}
        with staged_file(picture) as staged:
            draw_flight(staged, flight, found, faulty, site)
    summary = summarise(flight, found, terrain is None)
    return replace(summary, notes=summary.notes + flight.folder_notes(as_paths(photos)))
