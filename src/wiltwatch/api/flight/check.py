"""Check a flight's photos before leaving the site."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from wiltwatch.core.files import as_paths, require_new_file, staged_file
from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.threads import map_threads
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.area_file import AreaFile, read_areas
from wiltwatch.flight.check.rules import FlightRules, Inspection, Verdict, inspect_flight
from wiltwatch.flight.quality import measure_quality
from wiltwatch.geo.crs import WGS84, reproject
from wiltwatch.imagery.photos.flight import Flight, LeftOut, read_flight

MAX_YAW_GAP = 20.0
_MAP_SUFFIXES = (".png", ".jpg", ".pdf", ".svg")


@dataclass(frozen=True)
class FlightStrip:
    """One straight line of photos, numbered from 1 in the order flown."""

    number: int
    photos: list[Path]
    start: tuple[float, float]
    """Longitude and latitude."""
    end: tuple[float, float]
    faults: list[str]
    """The rules that it breaks. With any, fly it again."""


@dataclass(frozen=True)
class FlightGap:
    """Ground that no photo shows, and a point inside it."""

    square_metres: float
    lon: float
    lat: float


@dataclass(frozen=True)
class FlightCheck:
    """What `check_flight` found."""

    passed: bool
    photos: int
    rules: list[Verdict]
    strips: list[FlightStrip]
    gaps: list[FlightGap]
    left_out: list[LeftOut]
    notes: list[str]


def check_flight(
    photos: str | Path | Sequence[str | Path],
    output: str | Path | None = None,
    *,
    rules: FlightRules | None = None,
    boundary: AreaFile | str | Path | None = None,
    design_height: float | None = None,
    multispectral: bool | None = None,
    terrain: str | Path | None = None,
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
    flight = read_flight(
        as_paths(photos), multispectral=multispectral, terrain=Path(terrain) if terrain else None,
        takeoff=takeoff, height=height, aircraft_yaw=aircraft_yaw, output=picture,
        progress=progress,
    )  # fmt: skip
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
    inside = shapely.get_coordinates(shapely.point_on_surface(found.gaps))
    places = reproject(inside, flight.crs, WGS84).round(7).tolist()
    return FlightCheck(
        bool(found.strips) and all(verdict.passed is not False for verdict in found.verdicts),
        len(flight.photos),
        found.verdicts,
        _strips(flight, found),
        [FlightGap(round(gap.area, 1), *at) for gap, at in zip(found.gaps, places, strict=True)],
        flight.left_out,
        _notes(flight, found, terrain is None),
    )


def _strips(flight: Flight, found: Inspection) -> list[FlightStrip]:
    faulty = {verdict.rule: set(verdict.photos) for verdict in found.verdicts}
    strips = []
    for number, strip in enumerate(found.strips, 1):
        paths = [flight.photos[row].path for row in strip.rows]
        ends = np.array([flight.photos[row].pose.position[:2] for row in strip.rows[[0, -1]]])
        start, end = map(tuple, reproject(ends, flight.crs, WGS84).round(7).tolist())
        faults = [rule for rule, broken in faulty.items() if not broken.isdisjoint(paths)]
        strips.append(FlightStrip(number, paths, start, end, faults))
    return strips


def _notes(flight: Flight, found: Inspection, is_level: bool) -> list[str]:
    turning = len(flight.photos) - len({row for strip in found.strips for row in strip.rows})
    askew = sum(photo.yaw_gap > MAX_YAW_GAP for photo in flight.photos)
    notes = (
        (is_level, "The ground is taken to be level with take-off. In hills, give --terrain."),
        (not found.strips, "No three photos lie in a line, so overlaps could not be measured."),
        (
            found.strips and turning,
            f"{turning:,} photos lie between strips, and count only for cover and picture quality.",
        ),
        (
            askew,
            f"The gimbal's and the aircraft's yaw differ by over {MAX_YAW_GAP:.0f}° in {askew:,} "
            "photos. If the footprints look turned, try --aircraft-yaw.",
        ),
        (
            flight.kept_apart and not flight.photos[0].band_files,
            "The raw band files were not checked. Add --multispectral for them.",
        ),
    )
    return [text for applies, text in notes if applies]
