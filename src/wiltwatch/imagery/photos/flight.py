"""A flight's photos, each placed by its own tags in one CRS of metres."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Self

import numpy as np
import shapely
from rasterio.crs import CRS

from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.sources import path_of
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.crs import WGS84, metric_crs, reproject
from wiltwatch.imagery.io.folders import describe_choice
from wiltwatch.imagery.photos.camera import Camera, Pose, read_camera, to_ground, to_pixels
from wiltwatch.imagery.photos.captures.read import main_band, raw_band
from wiltwatch.imagery.photos.files import LeftOut, choose_photos
from wiltwatch.imagery.photos.makers import Attitude, read_attitude, read_height
from wiltwatch.imagery.photos.placement import MIN_HEIGHT, Placement
from wiltwatch.imagery.photos.tags import Tags
from wiltwatch.imagery.photos.terrain import Terrain, read_terrain

MAX_RAY_ANGLE = 80.0
"""Degrees from straight down past which a corner of a photo counts as the horizon."""
MAX_DISTANCE = 1.0
"""Degrees from the middle of the flight past which a position is false."""
_QUARTER_TURNS = {6.0: 1, 3.0: 2, 8.0: 3}  # by EXIF's Orientation


@dataclass(frozen=True, eq=False)
class Photo:
    """A photo or a multispectral capture. `dataclasses.replace` gives it a better pose.

    The camera describes what `read_picture` returns, or for a capture `read_capture`.
    """

    path: Path
    camera: Camera
    pose: Pose
    terrain: Terrain = field(default_factory=Terrain)
    time: datetime | None = None
    """By the camera's clock, without a zone."""
    band_files: tuple[Path, ...] = ()
    """Every file of a capture; none for an RGB photo."""
    has_angles: bool = True
    """False where no gimbal angles were recorded: the pose is then straight down, and a guess."""
    yaw_gap: float = 0.0
    """Degrees between the gimbal's and the aircraft's yaw, ignoring half turns."""
    blank_gimbal: bool = False
    """Whether the camera has a gimbal that could point anywhere, but records only zeros for it."""

    def to_ground(self, pixels: np.ndarray) -> np.ndarray:
        """Return the (n, 3) ground points of (n, 2) pixels."""
        return to_ground(self.camera, self.pose, pixels, self.terrain)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Return the (n, 3) directions in the world that (n, 2) pixels look in."""
        return self.camera.rays(pixels) @ self.pose.rotation.T

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Return the pixels of (n, 3) points, or of (n, 2) points on the ground."""
        if points.shape[1] == 2:
            points = np.column_stack([points, self.terrain.height_at(points)])
        return to_pixels(self.camera, self.pose, points)

    @property
    def height(self) -> float:
        """Metres above the ground below."""
        return float(self.pose.position[2] - self.terrain.height_at(self.pose.position[None])[0])

    @property
    def resolution(self) -> float:
        """Metres a pixel in the middle of the photo."""
        return self.height / self.camera.fx / float(-self.pose.rotation[2, 2])

    @property
    def sees_horizon(self) -> bool:
        """Whether a corner of the photo looks too flat for its ground to be placed."""
        rays = self.rays(self.camera.outline())
        flattest = (-rays[:, 2] / np.linalg.norm(rays, axis=1)).min()
        return not flattest > np.cos(np.radians(MAX_RAY_ANGLE))

    @property
    def footprint(self) -> shapely.Polygon:
        """The ground that the photo shows, worked out at each call."""
        points = self.to_ground(self.camera.outline(4))[:, :2]
        points = points[np.isfinite(points).all(axis=1)]
        outline = shapely.Polygon(points if len(points) > 2 else None)
        return outline if outline.is_valid else outline.convex_hull


@dataclass(frozen=True, eq=False)
class Flight:
    """Photos in the order taken. Heights are metres above take-off."""

    photos: list[Photo]
    crs: CRS
    terrain: Terrain = field(default_factory=Terrain)
    left_out: list[LeftOut] = field(default_factory=list)
    kept_apart: list[Path] = field(default_factory=list)
    """The band files of a flight read for its RGB photos, or the other way round."""

    @property
    def resolution(self) -> float:
        """The usual metres a pixel."""
        return float(np.median([photo.resolution for photo in self.photos]))

    def folder_notes(self, paths: Sequence[Path]) -> list[str]:
        """Say what was taken from each of the folders that it was read from, and what was left."""
        used = [file for photo in self.photos for file in photo.band_files or [photo.path]]
        return describe_choice(paths, used, [item.path for item in self.left_out])

    def without(self, reasons: Mapping[Path, str]) -> Self:
        """Return the flight with some photos left out, each for its reason."""
        photos = [photo for photo in self.photos if photo.path not in reasons]
        left_out = [*self.left_out, *(LeftOut(*item) for item in sorted(reasons.items()))]
        return replace(self, photos=photos, left_out=left_out)


def read_flight(
    paths: Sequence[Path],
    placement: Placement = Placement(),  # noqa: B008 (it is frozen)
    *,
    multispectral: bool | None = None,
    output: Path | None = None,
    progress: Progress = silent,
) -> Flight:
    """Place the photos in these files and folders; refuse if none can be placed.

    `multispectral` picks raw captures or RGB photos; by default RGB, if there are any. `output`
    is a file that the caller will write, which must not be one of the inputs.
    """
    placement.check()
    terrain, height = path_of(placement.terrain) if placement.terrain else None, placement.height
    groups, kept_apart, left_out = choose_photos(paths, multispectral, progress)
    if output and output.exists():
        inputs = [t.path for group in groups for t in group if t.text("Make") or t.place]
        inputs += [item.path for item in left_out if item.reason != "unreadable"]
        if terrain and terrain.exists():
            inputs.append(terrain)
        if any(map(output.samefile, [*inputs, *kept_apart])):
            raise WiltwatchError(f"{output} is one of the inputs. Choose another name.")
    usable = []
    for group in groups:
        tags = main_band(group)
        if reason := _lacks(tags, height is not None):
            left_out.append(LeftOut(tags.path, reason))
        else:
            usable.append((tags, tuple(band.path for band in group if raw_band(band))))
    _require_some(usable, paths, left_out)
    usable.sort(key=lambda item: (item[0].time or datetime.min, item[0].path))
    places = np.array([tags.place for tags, _ in usable])
    middle = places[np.lexsort(places.T)[len(places) // 2]]
    near = np.abs((places - middle + 180) % 360 - 180).max(axis=1) < MAX_DISTANCE
    left_out += [LeftOut(usable[i][0].path, "far from the others") for i in np.flatnonzero(~near)]
    usable, places = [usable[i] for i in np.flatnonzero(near)], places[near]

    crs = metric_crs(CRS.from_string(WGS84), middle[None])
    points = reproject(places, WGS84, crs)
    bearings = _bearings(points - reproject(places - (0, 1e-4), WGS84, crs))  # of true north
    courses = _courses(points) if len(points) > 1 else bearings
    heights = _heights([tags for tags, _ in usable], height)
    ground = Terrain()
    if terrain is not None and placement.takeoff is not None:
        reach = 100 + 2 * np.abs(heights).max()
        ground = read_terrain(terrain, crs, points, reach, placement.takeoff)
    photos, attitudes = [], _attitudes([tags for tags, _ in usable])
    for i, (tags, files) in enumerate(usable):
        position, attitude = np.array([*points[i], heights[i]]), attitudes[i]
        pose = _pose(position, attitude, bearings[i], courses[i], placement.aircraft_yaw)
        photo = _photo(tags, files, pose, attitude, ground)
        if photo.sees_horizon:
            left_out.append(LeftOut(tags.path, "looking at the horizon"))
        elif photo.height < MIN_HEIGHT:
            left_out.append(LeftOut(tags.path, "on or below the ground (see --terrain, --height)"))
        else:
            photos.append(photo)
    _require_some(photos, paths, left_out)
    return Flight(photos, crs, ground, sorted(left_out, key=lambda item: item.path), kept_apart)


def _require_some(usable: Sequence[object], paths: Sequence[Path], out: list[LeftOut]) -> None:
    if not usable:
        reasons = "; ".join(
            {item.reason: f"{item.path.name}: {item.reason}" for item in out}.values()
        )
        raise WiltwatchError(
            f"No photo in {', '.join(map(str, paths[:3]))} can be placed on the map "
            f"({reasons or 'none found'}). Give the drone's own JPEG or TIFF files, looking down."
        )


def _lacks(tags: Tags, has_height: bool) -> str:
    if tags.place is None:
        return "no position"
    if not has_height and read_height(tags) is None:
        return "no height above take-off (give --height)"
    if tags.number("Orientation") in (2, 4, 5, 7):
        return "mirrored"
    return "" if read_camera(tags) else "no focal length"


def _bearings(steps: np.ndarray) -> np.ndarray:
    return np.degrees(np.arctan2(steps[:, 0], steps[:, 1]))


def _courses(points: np.ndarray) -> np.ndarray:
    """Return the bearing of the step to or from each point, whichever runs more with the strips."""
    steps = _bearings(np.diff(points, axis=0))
    axes = np.exp(2j * np.radians(steps))
    fits, rows = (axes * axes.mean().conjugate()).real, np.arange(len(points))
    before, after = (rows - 1).clip(0), rows.clip(max=len(steps) - 1)
    return np.where(fits[before] > fits[after], steps[before], steps[after])


def _heights(photos: list[Tags], usual: float | None) -> np.ndarray:
    """Return heights above take-off. Given the usual one, the records only vary it."""
    recorded = np.array([read_height(tags) for tags in photos], float)
    if usual is None:
        return recorded
    altitudes = np.array([tags.number("GPSAltitude") for tags in photos], float)
    heights = max(recorded, altitudes, key=lambda values: np.isfinite(values).sum())
    if not np.isfinite(heights).any():
        return np.full(len(photos), usual)
    return np.nan_to_num(heights - np.nanmedian(heights)) + usual


def _attitudes(photos: list[Tags]) -> list[Attitude]:
    """Read each photo's angles, but not from a camera that writes zeros in all its photos."""
    attitudes = [read_attitude(tags) for tags in photos]
    models = [tags.text("Model") for tags in photos]
    recording = {
        model
        for model, attitude in zip(models, attitudes, strict=True)
        if attitude.pitch is not None and not attitude.is_blank
    }
    return [
        replace(attitude, yaw=None, pitch=None)
        if attitude.is_blank and model not in recording
        else attitude
        for model, attitude in zip(models, attitudes, strict=True)
    ]


def _pose(
    position: np.ndarray, attitude: Attitude, north: float, course: float, by_aircraft: bool
) -> Pose:
    """Turn recorded angles to grid north. Without them, look down and face along the track."""
    roll = attitude.roll or 0.0
    if attitude.aircraft_yaw is not None and (by_aircraft or attitude.yaw is None):
        # A roll of 180 comes with a gimbal yaw turned to match, which the aircraft's is not.
        yaw, roll = attitude.aircraft_yaw + north, (roll + 90) % 180 - 90
    else:
        yaw = course if attitude.yaw is None else attitude.yaw + north
    if attitude.level_is_down:
        return Pose.from_body(position, yaw, attitude.pitch or 0.0, roll)
    return Pose.from_gimbal(position, yaw, -90 if attitude.pitch is None else attitude.pitch, roll)


def _photo(
    tags: Tags, files: tuple[Path, ...], pose: Pose, attitude: Attitude, ground: Terrain
) -> Photo:
    camera = read_camera(tags)
    assert camera is not None
    if files:
        camera = camera.undistorted()
    else:
        for _ in range(_QUARTER_TURNS.get(tags.number("Orientation") or 1, 0)):
            camera, pose = camera.turned(), pose.turned(90)
    yaw_gap = 0.0
    if attitude.yaw is not None and attitude.aircraft_yaw is not None:
        yaw_gap = abs((attitude.yaw - attitude.aircraft_yaw + 90) % 180 - 90)
    has_angles = attitude.yaw is not None and attitude.pitch is not None
    blank_gimbal = not (has_angles or attitude.level_is_down) and read_attitude(tags).is_blank
    return Photo(
        tags.path, camera, pose, ground, tags.time, files, has_angles, yaw_gap, blank_gimbal
    )
