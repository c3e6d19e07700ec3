"""The straight strips of a flight, found from where its photos were taken, and their overlaps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from wiltwatch.imagery.photos.flight import Photo

MIN_PHOTOS = 3
MAX_BEND, MAX_SKEW = 30.0, 20.0
"""Degrees by which a step may leave its strip, and a strip another that it runs beside."""
SEARCH = 3.0
"""Photo widths within which two strips are neighbours, and not separate sites."""


@dataclass(frozen=True, eq=False)
class Frames:
    """Each photo on the ground. Nothing here changes if a photo is turned half round."""

    cameras: np.ndarray
    centres: np.ndarray
    axes: np.ndarray
    """(n, 2, 2) vectors from the centre to the right edge and to the bottom edge."""

    @classmethod
    def of(cls, photos: Sequence[Photo]) -> "Frames":
        """Measure photos between the middles of their edges."""
        sides = np.array([p.to_ground(p.camera.outline(2)[1::2])[:, :2] for p in photos])
        axes = np.stack([sides[:, 1] - sides[:, 3], sides[:, 2] - sides[:, 0]], axis=1) / 2
        return cls(np.array([p.pose.position[:2] for p in photos]), sides.mean(axis=1), axes)

    @property
    def width(self) -> float:
        """The usual long side of a photo in metres."""
        return 2 * float(np.median(np.linalg.norm(self.axes, axis=2).max(axis=1)))

    def reach(self, rows: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """Return the metres from these photos' centres to their edges, in one direction."""
        return 1 / np.abs(direction @ np.linalg.inv(self.axes[rows])).max(axis=-1)

    def overlap(self, rows: np.ndarray, others: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """Return the percentage that pairs of photos share in one direction; below 0 for a gap."""
        apart = np.abs((self.centres[rows] - self.centres[others]) @ direction)
        return 100 - 100 * apart / (self.reach(rows, direction) + self.reach(others, direction))


@dataclass(frozen=True, eq=False)
class Strip:
    """Photos along one line."""

    rows: np.ndarray
    along: np.ndarray
    length: float

    @classmethod
    def of(cls, points: np.ndarray, first: int, last: int) -> "Strip":
        """Take the photos from `first` to `last`, both included."""
        chord = points[last] - points[first]
        length = float(np.hypot(*chord))
        return cls(np.arange(first, last + 1), chord / max(length, 1e-9), length)

    @property
    def across(self) -> np.ndarray:
        """The unit vector to the right."""
        return np.array([self.along[1], -self.along[0]])


def find_strips(frames: Frames) -> list[Strip]:
    """Return the strips in the order flown. Photos taken while turning belong to none."""
    points, width = frames.cameras, frames.width
    runs: list[Strip] = []
    for run in _straight_runs(points, 0.02 * width):
        for back in range(min(len(runs), 3), 0, -1):
            if _resumes(runs[-back], run, points, 0.15 * width):
                runs[-back:] = [Strip.of(points, runs[-back].rows[0], run.rows[-1])]
                break
        else:
            runs.append(run)
    runs = [run for run in runs if len(run.rows) >= MIN_PHOTOS]
    if not runs:
        return []
    main = max(runs, key=lambda run: run.length).along
    # The hop from one strip to the next is shorter than a photo is wide.
    return [run for run in runs if _beside(run.along, main) or run.length > width]


def _beside(along: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.abs(along @ other) > np.cos(np.radians(MAX_SKEW))


def _straight_runs(points: np.ndarray, hover: float) -> list[Strip]:
    """Split the track where it turns. A corner ends one run and starts the next."""
    runs, first, moved = [], 0, 0
    for row in range(1, len(points)):
        step, chord = points[row] - points[moved], points[moved] - points[first]
        if np.hypot(*step) < hover:
            continue
        if step @ chord < np.cos(np.radians(MAX_BEND)) * np.hypot(*step) * np.hypot(*chord):
            runs.append(Strip.of(points, first, row - 1))
            first = row - 1
        moved = row
    runs.append(Strip.of(points, first, len(points) - 1))
    return [run for run in runs if run.length >= hover]


def _resumes(before: Strip, after: Strip, points: np.ndarray, tolerance: float) -> bool:
    """Tell whether two runs are one strip, which a gust broke."""
    step = points[after.rows[0]] - points[before.rows[-1]]
    return bool(
        after.rows[0] - before.rows[-1] <= MIN_PHOTOS
        and before.along @ after.along > np.cos(np.radians(MAX_SKEW))
        and step @ before.along >= 0
        and abs(step @ before.across) < tolerance
    )


def side_pairs(frames: Frames, strips: Sequence[Strip]) -> list[np.ndarray]:
    """Return for each strip (n, 2) rows: its photos, and their nearest on either side."""
    owners, alongs = np.full(len(frames.centres), -1), np.zeros_like(frames.centres)
    for number, strip in enumerate(strips):
        owners[strip.rows], alongs[strip.rows] = number, strip.along
    tree, radius, found = KDTree(frames.centres), SEARCH * frames.width, []
    for number, strip in enumerate(strips):
        pairs = []
        for row, reach in zip(strip.rows, frames.reach(strip.rows, strip.along), strict=True):
            near = np.array(tree.query_ball_point(frames.centres[row], radius))
            offsets = frames.centres[near] - frames.centres[row]
            abreast = (owners[near] != number) & _beside(alongs[near], strip.along)
            abreast &= np.abs(offsets @ strip.along) < reach
            for side in (offsets @ strip.across, -offsets @ strip.across):
                if (chosen := abreast & (side > 0)).any():
                    pairs.append((row, near[chosen][side[chosen].argmin()]))
        found.append(np.array(pairs, int).reshape(-1, 2))
    return found
