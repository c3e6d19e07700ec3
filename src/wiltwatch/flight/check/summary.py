"""An inspection as the user sees it: strips and gaps in longitude and latitude, and notes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from wiltwatch.flight.check.rules import Inspection, Verdict
from wiltwatch.geo.crs import WGS84, reproject
from wiltwatch.imagery.photos.files import LeftOut
from wiltwatch.imagery.photos.flight import Flight

MAX_YAW_GAP = 20.0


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


def summarise(flight: Flight, found: Inspection, is_level: bool) -> FlightCheck:
    """Sum an inspection up. `is_level` says that it had no terrain model."""
    inside = shapely.get_coordinates(shapely.point_on_surface(found.gaps))
    places = reproject(inside, flight.crs, WGS84).round(7).tolist()
    return FlightCheck(
        bool(found.strips) and all(verdict.passed is not False for verdict in found.verdicts),
        len(flight.photos),
        found.verdicts,
        _strips(flight, found),
        [FlightGap(round(gap.area, 1), *at) for gap, at in zip(found.gaps, places, strict=True)],
        flight.left_out,
        _notes(flight, found, is_level),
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
            any(photo.blank_gimbal for photo in flight.photos),
            "This camera does not record its gimbal's angles. It is taken to look straight down.",
        ),
        (
            flight.kept_apart and not flight.photos[0].band_files,
            "The raw band files were not checked. Add --multispectral for them.",
        ),
    )
    return [text for applies, text in notes if applies]
