"""The ground as a flight's raw photos show it, and the way between a photo and the map."""

import math
import threading
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
import shapely

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.band_pictures import to_colours
from wiltwatch.imagery.io.pictures import read_picture
from wiltwatch.imagery.photos.captures.read import read_capture
from wiltwatch.imagery.photos.flight import Photo
from wiltwatch.imagery.spectral.names import view_bands
from wiltwatch.store.records import Picture
from wiltwatch.survey.display.ground import Bounds, Ground
from wiltwatch.survey.photos.merge_views import TALLEST
from wiltwatch.survey.photos.thumbnails import crown_picture, draw_ground, draw_level

_CACHED_PHOTOS = 16
_LONGEST_SIDE = 3000
_COMPARED_PHOTOS = 4
_PATCH_PIXELS = 24
_LEAST_LIKENESS = 0.5
"""Below this correlation between photos, a crown is taken to stand on the terrain."""


class PhotoGround(Ground):
    """Photos are numbered by their place in `photos`. Boxes in a photo are in its full pixels."""

    def __init__(self, photos: list[Photo], working_resolution: float) -> None:
        native = float(np.median([photo.resolution for photo in photos]))
        longest = max(photos[0].camera.width, photos[0].camera.height)
        self.photos = photos
        self.resolution = max(native, working_resolution / 2, native * longest / _LONGEST_SIDE)
        self._scale = native / self.resolution
        footprints = np.array([photo.footprint for photo in photos])
        self._bounds, self._index = shapely.bounds(footprints), shapely.STRtree(footprints)
        self._decoded, self._lock = lru_cache(_CACHED_PHOTOS)(self._decode), threading.Lock()

    def pixels(self, photo: Photo) -> np.ndarray:
        """Return a photo's colours, made no larger than the page needs."""
        with self._lock:  # neighbouring tiles ask for the same photo at once
            return self._decoded(photo)

    def draw(self, size: float, left: int, top: int, side: int) -> np.ndarray:
        corner = (left * size, -top * size)
        spots = corner + np.mgrid[:5, :5].reshape(2, -1).T * (1, -1) * side * size / 4
        chosen = sorted({n for spot in spots for n in self.showing(*spot)[:1]})
        photos = [self.photos[number] for number in chosen]
        return draw_ground(photos, self.pixels, self._bounds[chosen], corner, size, (side, side))

    def crown(self, box: Sequence[float], height: float = math.nan) -> Picture:
        point = self._top(box, height)
        if not (numbers := self.showing(*point)):
            return super().crown(box)
        return self.view(numbers[0], box, point[2])

    def view(self, number: int, box: Sequence[float], height: float) -> Picture:
        """Return a north-up picture of a crown as one photo shows it."""
        photo = self.photos[number]
        return crown_picture(photo, self.pixels(photo), np.array(box), self._top(box, height)[2])

    def views(self, box: Sequence[float], height: float) -> list[int]:
        """Return the photos that show a crown, the most central first."""
        return self.showing(*self._top(box, height))

    def showing(self, east: float, north: float, height: float | None = None) -> list[int]:
        """Return the photos that show a point, by default on the terrain, most central first."""
        point = np.array([[east, north] if height is None else [east, north, height]])
        near = self._index.query(shapely.Point(east, north), "dwithin", TALLEST).tolist()
        away = {}
        for number in near:
            photo = self.photos[number]
            shares = photo.to_pixels(point)[0] / (photo.camera.width, photo.camera.height)
            away[number] = float(np.abs(shares - 0.5).max())
        return sorted((number for number in near if away[number] < 0.5), key=away.__getitem__)

    def reach(self, number: int) -> Bounds:
        """Return the ground on which a tree may stand and still show in a photo."""
        return tuple(self._bounds[number] + (-TALLEST, -TALLEST, TALLEST, TALLEST))

    def to_photo(self, number: int, box: Sequence[float], height: float) -> list[float] | None:
        """Return a crown's left, top, right and bottom in a photo, or None if it is not in it."""
        photo, point = self.photos[number], self._top(box, height)
        reach = np.diag([(box[2] - box[0]) / 2, (box[3] - box[1]) / 2, 0])[:2]
        middle, *ends = photo.to_pixels(np.vstack([point, point + reach]))
        half = np.hypot(*(np.array(ends) - middle))  # of the ellipse that the box holds
        inside = (middle > 0).all() and (middle < (photo.camera.width, photo.camera.height)).all()
        return [*(middle - half).tolist(), *(middle + half).tolist()] if inside else None

    def to_map(self, number: int, box: Sequence[float]) -> tuple[Bounds, float]:
        """Return the ground box of a crown marked in a photo, and its height above take-off.

        A crown stands above the terrain, so its place along the line of sight is the one where
        the neighbouring photos show the same thing.
        """
        photo, corners = self.photos[number], np.reshape(box, (2, 2))
        middle, half = corners.mean(axis=0), np.diff(corners, axis=0)[0] / 2
        pixels, origin = np.vstack([middle, middle + np.diag(half)]), photo.pose.position
        rays, surface = photo.rays(pixels), photo.to_ground(pixels[:1])[0]
        if not np.isfinite(surface).all() or (rays[:, 2] >= 0).any():
            raise WiltwatchError("That part of the photo shows no ground.")
        rays = rays / -rays[:, 2:]
        half_span = np.hypot(rays[1] - rays[0], rays[2] - rays[0])[:2]
        depth = self._depth(number, rays[0], origin[2] - surface[2], half_span.max())
        east, north, height = (origin + rays[0] * depth).tolist()
        across, up = (half_span * depth).tolist()
        return (east - across, north - up, east + across, north + up), height

    def _depth(self, number: int, ray: np.ndarray, surface: float, half_span: float) -> float:
        """Return the metres below the camera at which other photos agree best with this one."""
        photo = self.photos[number]
        near = self.showing(*(photo.pose.position + ray * surface))
        others = [self.photos[other] for other in near if other != number][:_COMPARED_PHOTOS]
        room = min(TALLEST, 0.6 * surface)
        depths = surface + np.linspace(-room, room, 141)
        likeness = np.zeros(len(depths))
        for step, depth in enumerate(depths):
            point, half = photo.pose.position + ray * depth, 1.5 * half_span * depth
            own = self._patch(photo, point, half)
            patches = [self._patch(other, point, half) for other in others]
            seen = [float(own @ patch) for patch in patches if patch.any()]
            likeness[step] = sum(seen) / max(len(seen), min(2, len(others)), 1)
        return float(depths[likeness.argmax()]) if likeness.max() >= _LEAST_LIKENESS else surface

    def _patch(self, photo: Photo, point: np.ndarray, half: float) -> np.ndarray:
        """Return a level square as a vector of length 1, or zeros if the photo lacks its middle."""
        side, corner = 3 * _PATCH_PIXELS, (point[0] - half, point[1] + half)
        pixels = self.pixels(photo)
        drawn, away = draw_level(photo, pixels, corner, 2 * half / side, (side, side), point[2])
        patch = cv2.resize(drawn, (_PATCH_PIXELS,) * 2, interpolation=cv2.INTER_AREA).astype(float)
        patch = (patch - patch.mean(axis=(0, 1))).ravel()
        if away[side // 2, side // 2] >= 1:
            return np.zeros_like(patch)
        return patch / max(float(np.linalg.norm(patch)), 1e-9)

    def _top(self, box: Sequence[float], height: float) -> np.ndarray:
        """Return a crown's middle in three dimensions; on the terrain if its height is NaN."""
        middle = np.reshape(box, (2, 2)).mean(axis=0)
        if math.isnan(height):
            height = self.photos[0].terrain.height_at(middle[None])[0]
        return np.append(middle, height)

    def _decode(self, photo: Photo) -> np.ndarray:
        if not photo.band_files:
            return read_picture(photo.path, self._scale)
        capture = read_capture(photo.band_files, self._scale)
        return to_colours(np.nan_to_num(capture.pixels)[..., view_bands(capture.bands)])
