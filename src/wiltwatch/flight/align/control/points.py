"""Ground control points: surveyed places that a person has marked in photos."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import numpy as np
from rasterio._err import CPLE_BaseError

from wiltwatch.errors import WiltwatchError
from wiltwatch.flight.align.control.read import Mark, read_marks
from wiltwatch.flight.align.ties import Sightings, rows_by, triangulate
from wiltwatch.geo.crs import reproject
from wiltwatch.imagery.photos.flight import Flight

MAX_SHIFT = 30.0
"""Metres from where the photos put it, past which a control point is wrong."""
MAX_DISAGREEMENT = 8.0
_MAX_MISS = 0.02
"""Radians by which one mark may miss the others of its point."""
_PARALLEL = 0.02


@dataclass(frozen=True, eq=False)
class Control:
    """Control points, and their marks in a flight's photos."""

    path: Path
    names: list[str]
    known: np.ndarray
    """(n, 3) east and north in the flight's CRS, and a height or NaN."""
    seen: Sightings
    unused: int
    """How many marks name a photo that is not in the flight."""


@dataclass(frozen=True, eq=False)
class Anchor:
    """Control set against a flight."""

    control: Control
    """Its heights are now above take-off, whatever their datum was."""
    shift: np.ndarray
    """What moves the whole flight onto the control."""
    guesses: np.ndarray
    """Where the photos, so moved, put each point."""
    error: float
    notes: list[str]


def read_control(path: Path, flight: Flight, encoding: str | None = None) -> Control:
    """Read marks, and check them against the photos before any slow work."""
    numbers = defaultdict(set)
    for number, photo in enumerate(flight.photos):
        for file in (photo.path, *photo.band_files):
            for key in (file.stem, file.name, f"{file.parent.name}/{file.name}"):
                numbers[key.lower()].add(number)
    marks, points = read_marks(path, encoding), defaultdict(list)
    for mark in marks:
        parts = PureWindowsPath(mark.photo.lower()).parts
        found = numbers.get("/".join(parts[-2:])) or numbers.get("".join(parts[-1:]), set())
        if len(found) > 1:
            raise WiltwatchError(
                f"{mark.source}: {len(found)} photos are called {mark.photo}. Put its folder in "
                f"front, as in 100MEDIA/{mark.photo}."
            )
        for number in found:
            points[_checked_place(mark, flight, number)].append((number, mark))
    if not points:
        raise WiltwatchError(
            f"{path} marks no photo of this flight: it names {marks[0].photo or 'none'}, and the "
            f"first photo is {flight.photos[0].path.name}. Give the file for these photos."
        )
    rows = [(n, i, mark.pixel) for i, own in enumerate(points.values()) for n, mark in own]
    firsts = [own[0][1] for own in points.values()]
    known = np.column_stack([list(points), [mark.elevation for mark in firsts]])
    seen = Sightings(*map(np.array, zip(*rows, strict=True)))
    return Control(path, [mark.name for mark in firsts], known, seen, len(marks) - len(rows))


def _checked_place(mark: Mark, flight: Flight, number: int) -> tuple[float, float]:
    photo, (x, y) = flight.photos[number], mark.pixel
    width, height = photo.camera.width, photo.camera.height
    if not (0 <= x <= width and 0 <= y <= height):
        raise WiltwatchError(
            f"{mark.source}: pixel {x:g}, {y:g} is outside {photo.path.name}, which is {width} by "
            f"{height}. Mark the points in these very photos, not in larger copies."
        )
    try:
        place = reproject(np.array([mark.place]), mark.crs, flight.crs)[0]
    except CPLE_BaseError:
        place = np.full(2, np.inf)
    if not np.hypot(*(place - photo.pose.position[:2])) < 10 * photo.height + 100:
        raise WiltwatchError(
            f"{mark.source}: the point is nowhere near {photo.path.name}. Check the coordinate "
            "system, and that east or longitude comes before north or latitude."
        )
    return place[0], place[1]


def anchor(control: Control, flight: Flight, matched: np.ndarray) -> Anchor:
    """Find the control points in a refined flight, and refuse those that cannot be right."""
    seen, photos = control.seen, flight.photos
    origins, rays = seen.rays(photos)
    points, spread = triangulate(
        origins, rays, seen.points, np.where(matched[seen.photos], 1, 0.01)
    )
    # Without two matched photos, a point is where its marks meet the surface.
    flat = (spread < _PARALLEL) | (np.bincount(seen.points, matched[seen.photos]) < 2)
    for point, rows in enumerate(rows_by(seen.points, seen.count)):
        if flat[point]:
            hits = [photos[seen.photos[row]].to_ground(seen.pixels[[row]])[0] for row in rows]
            points[point] = np.mean(hits, axis=0)
    reach = points[seen.points] - origins
    misses = np.linalg.norm(np.cross(reach, rays), axis=1) / np.linalg.norm(reach, axis=1)
    misses *= matched[seen.photos] & ~flat[seen.points]
    if misses.max() > _MAX_MISS:
        row = misses.argmax()
        raise WiltwatchError(
            f"{control.path}: the marks of point {control.names[seen.points[row]]} do not show "
            f"one place. Check them, first in {photos[seen.photos[row]].path.name}."
        )
    gaps = control.known - points
    gaps[flat, 2] = np.nan
    shift = np.median(gaps[:, :2], axis=0)
    datum = np.nanmedian(gaps[:, 2]) if np.isfinite(gaps[:, 2]).any() else np.nan
    apart = np.sqrt(np.nansum((gaps - (*shift, datum)) ** 2, axis=1))
    if not np.hypot(*shift) < MAX_SHIFT:
        raise WiltwatchError(
            f"{control.path}: the points lie {np.hypot(*shift):.0f} m from where the photos put "
            "them. Check the coordinate system, and that the marks were made in these very photos."
        )
    if apart.max() > MAX_DISAGREEMENT:
        raise WiltwatchError(
            f"{control.path}: point {control.names[apart.argmax()]} disagrees with the rest by "
            f"{apart.max():.0f} m. Check its coordinates, elevation and marks, or remove it."
        )
    known = control.known - (0, 0, datum)
    known[flat, 2] = np.nan
    scatter = float(np.sqrt(np.mean(np.sum((gaps[:, :2] - shift) ** 2, axis=1))))
    notes = [f"Ground control ({len(known)} in use) moved the flight by {np.hypot(*shift):.1f} m."]
    if control.unused:
        notes.append(f"Control marks in photos that are not in this flight: {control.unused}.")
    error, move = max(scatter, 0.2 if len(known) > 2 else 1.0), np.append(shift, 0)
    return Anchor(replace(control, known=known), move, points + move, error, notes)
