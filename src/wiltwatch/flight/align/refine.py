"""A flight's poses, refined by matching neighbouring photos and by ground control points."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.text import name_some
from wiltwatch.core.threads import map_threads
from wiltwatch.flight.align.bundle import adjust
from wiltwatch.flight.align.control.points import Anchor, anchor, read_control
from wiltwatch.flight.align.features import FEWEST_MATCHES, Keypoints, find_features, matching_scale
from wiltwatch.flight.align.plausible import find_implausible, grazes_surface
from wiltwatch.flight.align.surface import fit_surface
from wiltwatch.flight.align.ties import (
    Sightings,
    link_photos,
    thinned,
    tie_points,
    triangulate,
    yaw_errors,
)
from wiltwatch.imagery.io.pictures import read_picture
from wiltwatch.imagery.photos.camera import Pose
from wiltwatch.imagery.photos.captures.read import read_main_band
from wiltwatch.imagery.photos.flight import Flight, Photo

SATELLITE_ERROR = 2.0
"""Metres that a whole flight is taken to be off without control. Matching cannot show it."""
WRONG_YAW = 30.0
_LOOSE_ANGLE = np.radians(3)
_LEAST_SPREAD = 0.015
_FALSE_MATCH = 3.0
_TRIES = 4


@dataclass(frozen=True, eq=False)
class RefinedFlight(Flight):
    """A flight whose terrain is the surface that its photos show, crowns and all."""

    matched: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    """Whether each photo is tied to others."""
    errors: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The metres by which each photo is likely to misplace a point on that surface."""
    shared_error: float = 0.0
    """The part of those errors that all photos have in common."""
    turned: list[Path] = field(default_factory=list)
    """The photos whose recorded yaw was wrong."""
    control_notes: list[str] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        """What to tell the user."""
        loose = [self.photos[i].path for i in np.flatnonzero(~self.matched)]
        texts = (
            (self.turned, "The recorded yaw was wrong, and has been corrected"),
            (loose, "Placed less exactly, since they match no neighbour"),
        )
        notes = [f"{text}: {name_some([p.name for p in of], 8)}." for of, text in texts if of]
        return notes + self.control_notes

    def without(self, reasons: Mapping[Path, str]) -> Self:
        """Return the flight with some photos left out, each for its reason."""
        kept = np.array([photo.path not in reasons for photo in self.photos])
        flight = super().without(reasons)
        return replace(flight, matched=self.matched[kept], errors=self.errors[kept])


def refine_flight(
    flight: Flight,
    *,
    control: Path | None = None,
    encoding: str | None = None,
    read_grey: Callable[[Photo], np.ndarray] | None = None,
    features: Callable[[Photo], Keypoints] | None = None,
    progress: Progress = silent,
) -> RefinedFlight:
    """Return the same photos with better poses and lenses, over the surface that they show.

    `read_grey` is called once for each photo, on any thread, for its whole frame at any size and
    depth; RGB will do too. Or `features` gives its marks. A photo that matches nothing keeps its
    record, and a larger error. So does one whose matches would give it an impossible pose.
    """
    marks = read_control(control, flight, encoding) if control else None

    def look(photo: Photo) -> Keypoints:
        if read_grey:
            return find_features(read_grey(photo), photo.camera)
        scale = matching_scale(photo.camera)
        if photo.band_files:
            return find_features(read_main_band(photo.band_files, scale), photo.camera)
        return find_features(read_picture(photo.path, scale), photo.camera)

    ties, yaws = _tie(
        flight.photos, map_threads(features or look, flight.photos, "Looking", progress), progress
    )
    recorded = [_moved(photo, yaw) for photo, yaw in zip(flight.photos, yaws, strict=True)]
    refined, notes = _refine(flight, recorded, ties, None, progress), []
    shared = SATELLITE_ERROR
    if marks:
        held = anchor(marks, refined, refined.matched)
        recorded = [_moved(photo, 0, held.shift) for photo in recorded]
        refined = _refine(flight, recorded, ties, held, progress)
        shared, notes = held.error, held.notes
    turned = [
        new.path
        for old, new in zip(flight.photos, refined.photos, strict=True)
        if old.has_angles
        and abs((new.pose.heading - old.pose.heading + 180) % 360 - 180) > WRONG_YAW
    ]
    errors = np.hypot(refined.errors, shared)
    refined = replace(
        refined, errors=errors, shared_error=shared, turned=turned, control_notes=notes
    )
    if refined.matched.mean() < 0.5:
        return refined
    # Only matching shows that such a photo looks down, and not at the horizon.
    loose = (refined.photos[i] for i in np.flatnonzero(~refined.matched))
    reason = "no recorded direction, and no match with a neighbour"
    return refined.without({photo.path: reason for photo in loose if photo.blank_gimbal})


def _tie(
    photos: Sequence[Photo], features: Sequence[Keypoints], progress: Progress
) -> tuple[Sightings, np.ndarray]:
    if not (links := link_photos(photos, features, progress)):
        nothing = np.empty(0, int)
        return Sightings(nothing, nothing, np.empty((0, 2))), np.zeros(len(photos))
    return tie_points(features, links), yaw_errors(photos, links)


def _refine(
    flight: Flight,
    recorded: list[Photo],
    ties: Sightings,
    held: Anchor | None,
    progress: Progress,
) -> RefinedFlight:
    """Adjust the photos, and again without the matches of any that end up where none can be."""
    distrusted = np.zeros(len(recorded), bool)
    for _ in range(_TRIES):
        usable = ties.only(~distrusted[ties.photos])
        refined, implausible = _adjust(flight, recorded, usable, held, progress)
        if not implausible.any():
            return refined
        distrusted |= implausible
    return _adjust(flight, recorded, ties.only(np.zeros(len(ties.photos), bool)), None, progress)[0]


def _adjust(
    flight: Flight,
    recorded: list[Photo],
    ties: Sightings,
    held: Anchor | None,
    progress: Progress,
) -> tuple[RefinedFlight, np.ndarray]:
    """Return the adjusted flight, and which of its photos have an implausible pose."""
    seen, points, _ = _place(thinned(ties, recorded), recorded)
    known = np.full_like(points, np.nan)
    if held:
        marks = held.control.seen
        seen = Sightings(
            np.concatenate([seen.photos, marks.photos]),
            np.concatenate([seen.points, marks.points + len(points)]),
            np.vstack([seen.pixels, marks.pixels]),
        )
        points, known = np.vstack([points, held.guesses]), np.vstack([known, held.control.known])
    photos = adjust(recorded, seen, points, known, progress)[0] if len(points) else recorded

    seen, points, misses = _place(ties, photos)
    good = np.bincount(seen.points, misses > _FALSE_MATCH, len(points)) == 0
    fits = np.bincount(seen.photos, good[seen.points], len(photos))
    matched = fits >= np.maximum(FEWEST_MATCHES / 2, np.bincount(seen.photos, None, len(fits)) / 4)
    trusted = np.bincount(seen.points, ~matched[seen.photos], len(points)) == 0
    surface = fit_surface(points[good & trusted], photos, flight.terrain)
    photos = _fall_back(flight.photos, recorded, photos, matched)
    implausible = find_implausible(recorded, photos, matched)
    photos = [replace(photo, terrain=surface) for photo in photos]
    if not implausible.any():
        implausible = np.array([*map(grazes_surface, recorded, photos)]) & matched
    errors = np.array(
        [
            photo.resolution / matching_scale(photo.camera)
            if tied
            else np.hypot(
                SATELLITE_ERROR, photo.height * _LOOSE_ANGLE * (1 if photo.has_angles else 5)
            )
            for photo, tied in zip(photos, matched, strict=True)
        ]
    )
    left_out, apart = flight.left_out, flight.kept_apart
    return RefinedFlight(photos, flight.crs, surface, left_out, apart, matched, errors), implausible


def _place(seen: Sightings, photos: Sequence[Photo]) -> tuple[Sightings, np.ndarray, np.ndarray]:
    """Keep the points that have a height, with each sighting's miss in matched pixels."""
    if not seen.count:
        return seen, np.empty((0, 3)), np.empty(0)
    origins, rays = seen.rays(photos)
    points, spread = triangulate(origins, rays, seen.points)
    reach = points[seen.points] - origins
    depths = (reach * rays).sum(axis=1)
    kept = (spread > _LEAST_SPREAD) & (np.bincount(seen.points, depths < 1) == 0)
    focal = np.array([photo.camera.fx * matching_scale(photo.camera) for photo in photos])
    misses = np.linalg.norm(np.cross(reach, rays), axis=1) / depths.clip(1) * focal[seen.photos]
    return seen.only(kept[seen.points]), points[kept], misses[kept[seen.points]]


def _fall_back(
    raw: Sequence[Photo], recorded: Sequence[Photo], adjusted: Sequence[Photo], matched: np.ndarray
) -> list[Photo]:
    """Give each unmatched photo its record, with the yaw correction of its matched strip."""
    photos, tied = list(adjusted), np.flatnonzero(matched)
    if not len(tied):
        pairs = zip(raw, recorded, strict=True)
        return [
            replace(new, pose=Pose(new.pose.position, old.pose.rotation)) if old.has_angles else new
            for old, new in pairs
        ]
    headings = np.radians([photo.pose.heading for photo in raw])
    turns = np.exp(1j * (headings - np.radians([photo.pose.heading for photo in adjusted])))
    # Photos of one strip are near in order, and a different heading counts as far.
    keys = np.column_stack([np.arange(len(raw)), 50 * np.cos(headings), 50 * np.sin(headings)])
    gaps, nearest = KDTree(keys[tied]).query(keys)
    for i in np.flatnonzero(~matched).tolist():
        yaw = np.angle(turns[tied[nearest[i]]]) if gaps[i] < 20 else 0.0
        pose = Pose(recorded[i].pose.position, _moved(raw[i], yaw).pose.rotation)
        shared_lens = any(raw[i].camera == raw[j].camera for j in tied[:: len(tied) // 16 + 1])
        photos[i] = replace(adjusted[i] if shared_lens else raw[i], pose=pose)
    return photos


def _moved(photo: Photo, yaw: float, shift: np.ndarray | float = 0.0) -> Photo:
    turn = Rotation.from_rotvec([0, 0, yaw]).as_matrix()
    return replace(photo, pose=Pose(photo.pose.position + shift, turn @ photo.pose.rotation))
