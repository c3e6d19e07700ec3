"""Points that tie neighbouring photos together, and what they say of each photo's yaw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree

from wiltwatch.core.progress import Progress
from wiltwatch.core.threads import map_threads
from wiltwatch.flight.align.features import Keypoints, match_features
from wiltwatch.imagery.photos.flight import Photo

_CANDIDATES, _NEAREST, _DIRECTIONS = 48, 3, 8
_CELLS = 7


@dataclass(frozen=True, eq=False)
class Sightings:
    """Where points show in photos: a photo's number, a point's number and (n, 2) pixels."""

    photos: np.ndarray
    points: np.ndarray
    pixels: np.ndarray

    @property
    def count(self) -> int:
        """The number of points."""
        return int(self.points.max(initial=-1)) + 1

    def only(self, rows: np.ndarray) -> Self:
        """Keep some rows, and number the remaining points from 0 in the same order."""
        points = np.unique(self.points[rows], return_inverse=True)[1]
        return type(self)(self.photos[rows], points, self.pixels[rows])

    def rays(self, photos: Sequence[Photo]) -> tuple[np.ndarray, np.ndarray]:
        """Return each sighting's (n, 3) origin and unit direction in the world."""
        rays = np.empty((len(self.photos), 3))
        for photo, rows in zip(photos, rows_by(self.photos, len(photos)), strict=True):
            rays[rows] = photo.rays(self.pixels[rows])
        origins = np.array([photo.pose.position for photo in photos])[self.photos]
        return origins, rays / np.linalg.norm(rays, axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Link:
    """Two photos that match."""

    first: int
    second: int
    pairs: np.ndarray
    """(n, 2) indices of their features."""
    turn: complex
    """From the first's view of level ground to the second's, by their recorded angles."""
    step: complex
    """Where the first sees the ground below the second, east + north j, in flying heights."""


def rows_by(keys: np.ndarray, count: int) -> list[np.ndarray]:
    """Return the rows that hold each key from 0 to `count`."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.searchsorted(keys[order], np.arange(1, count)))


def link_photos(
    photos: Sequence[Photo], features: Sequence[Keypoints], progress: Progress
) -> list[Link]:
    """Match each photo with a few neighbours, so that the work grows as the flight does."""

    def link(pair: tuple[int, int]) -> Link | None:
        a, b = pair
        pairs = match_features(features[a], features[b], photos[a].camera, photos[b].camera)
        if not len(pairs):
            return None
        one, other = (
            _levelled(photos[i], features[i].pixels[own])
            for i, own in zip(pair, pairs.T, strict=True)
        )
        loose = 0.04 * photos[a].camera.width / photos[a].camera.fx
        fit = cv2.estimateAffinePartial2D(one, other, ransacReprojThreshold=loose)[0]
        if fit is None or not 0.4 < abs(turn := complex(*fit[:, 0])) < 2.5:
            return None
        return Link(a, b, pairs, turn / abs(turn), -complex(*fit[:, 2]) / turn)

    return [
        found for found in map_threads(link, _neighbours(photos), "Matching", progress) if found
    ]


def _neighbours(photos: Sequence[Photo]) -> list[tuple[int, int]]:
    """Return the pairs of photos to match: the nearest, and the nearest in each direction."""
    places = np.array([photo.pose.position[:2] for photo in photos])
    pairs = set()
    distances, near = KDTree(places).query(places, range(1, min(_CANDIDATES, len(photos)) + 1))
    for i, photo in enumerate(photos):
        # Generous, since the ground may lie far below take-off.
        reach = 2 * photo.resolution * max(photo.camera.width, photo.camera.height)
        others = near[i][(near[i] != i) & (distances[i] < reach)]
        bearings = np.arctan2(*(places[others] - places[i]).T) - np.radians(photo.pose.heading)
        sectors = np.round(bearings / (2 * np.pi) * _DIRECTIONS) % _DIRECTIONS
        chosen = [*others[:_NEAREST], *others[np.unique(sectors, return_index=True)[1]]]
        pairs |= {(min(i, int(j)), max(i, int(j))) for j in chosen}
    return sorted(pairs)


def _levelled(photo: Photo, pixels: np.ndarray) -> np.ndarray:
    rays = photo.rays(pixels)
    return rays[:, :2] / -rays[:, 2:]


def yaw_errors(photos: Sequence[Photo], links: Sequence[Link]) -> np.ndarray:
    """Return the radians anticlockwise by which to turn each photo, however wrong its record.

    A link fixes the difference of two yaws closely, and each of them roughly: the ground must
    move through the frame against the way that the positions say the aircraft went. As unit
    complex numbers, the turns that best agree with all this solve one linear system.
    """
    places = np.array([complex(*photo.pose.position[:2]) for photo in photos])
    first, second = np.array([(link.first, link.second) for link in links]).T
    turns, steps = np.array([(link.turn, link.step) for link in links]).T
    flown, count = places[second] - places[first], len(photos)
    votes = np.exp(1j * (np.angle(flown) - np.angle(steps)))
    sure = np.minimum(np.abs(flown) / 20, 1) ** 2 * np.minimum(np.abs(steps) / 0.1, 1) ** 2
    ones = sparse.identity(count, complex, "csr")
    rows = sparse.vstack([ones[first] - sparse.diags(turns) @ ones[second], ones[first], ones])
    wanted = np.concatenate([np.zeros(len(links)), votes, np.ones(count)])
    weights = trust = np.concatenate([np.full(len(links), 10.0), sure, np.full(count, 0.02)])
    for _ in range(5):
        weighted = rows.conj().T @ sparse.diags(trust)
        angles = np.angle(spsolve((weighted @ rows).tocsc(), weighted @ wanted))
        trust = weights / (1 + np.abs((rows @ np.exp(1j * angles) - wanted) / 0.3) ** 2)
    return angles


def tie_points(features: Sequence[Keypoints], links: Sequence[Link]) -> Sightings:
    """Chain the matches into points, without those that show twice in one photo."""
    sizes = [len(own.pixels) for own in features]
    starts = np.cumsum([0, *sizes])
    ends = np.concatenate([link.pairs + starts[[link.first, link.second]] for link in links])
    marks, ends = np.unique(ends.ravel(), return_inverse=True)
    graph = sparse.coo_matrix(
        (np.ones(len(ends) // 2, bool), (ends[::2], ends[1::2])), (len(marks), len(marks))
    )
    points = connected_components(graph, directed=False)[1].astype(np.int64)
    photos = np.searchsorted(starts, marks, "right") - 1
    keys, repeats = np.unique(points * len(features) + photos, return_counts=True)
    pixels = np.concatenate([own.pixels for own in features])[marks]
    sound = ~np.isin(points, keys[repeats > 1] // len(features))
    return Sightings(photos, points, pixels).only(sound)


def thinned(seen: Sightings, photos: Sequence[Photo]) -> Sightings:
    """Keep the most often seen point in each part of each photo."""
    sizes = np.array([(photo.camera.width, photo.camera.height) for photo in photos])
    column, row = (seen.pixels / sizes[seen.photos] * _CELLS).astype(int).clip(0, _CELLS - 1).T
    order = np.lexsort((seen.points, -np.bincount(seen.points)[seen.points]))
    cells = ((seen.photos * _CELLS + row) * _CELLS + column)[order]
    chosen = seen.points[order[np.unique(cells, return_index=True)[1]]]
    return seen.only(np.isin(seen.points, chosen))


def triangulate(
    origins: np.ndarray, rays: np.ndarray, points: np.ndarray, weights: np.ndarray | float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return where the rays of each point pass closest, and how far their slopes spread.

    A spread near 0 means that the rays are parallel, and the point's height is unknown.
    """
    slopes = rays[:, :2] / rays[:, 2:]
    feet = origins[:, :2] - slopes * origins[:, 2:]
    weights = np.broadcast_to(weights, len(points))
    total = np.bincount(points, weights)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(points, weights * v) / total for v in values.T])

    slope, foot = mean(slopes), mean(feet)
    slopes, feet = slopes - slope[points], feet - foot[points]
    spread = mean(slopes**2).sum(axis=1)
    heights = -mean(slopes * feet).sum(axis=1) / np.maximum(spread, 1e-12)
    return np.column_stack([foot + slope * heights[:, None], heights]), np.sqrt(spread)
