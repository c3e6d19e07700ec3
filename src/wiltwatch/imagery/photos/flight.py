"""A flight's photos, each placed by its own tags in one CRS of metres."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import numpy as np
import shapely
from rasterio.crs import CRS

from wiltwatch.core.progress import Progress, silent
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.crs import WGS84, metric_crs, reproject
from wiltwatch.imagery.io.pictures import find_pictures
from wiltwatch.imagery.photos.camera import Camera, Pose, read_camera, to_ground, to_pixels
from wiltwatch.imagery.photos.captures.read import group_tags, main_band, raw_band
from wiltwatch.imagery.photos.tags import Tags, read_tags
from wiltwatch.imagery.photos.terrain import Terrain, read_terrain

MAX_RAY_ANGLE = 80.0
"""Degrees from straight down past which a corner of a photo counts as the horizon."""
MIN_HEIGHT = 1.0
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
    def footprint(self) -> shapely.Polygon:
        """The ground that the photo shows, worked out at each call."""
        points = self.to_ground(self.camera.outline(4))[:, :2]
        points = points[np.isfinite(points).all(axis=1)]
        outline = shapely.Polygon(points if len(points) > 2 else None)
        return outline if outline.is_valid else outline.convex_hull


@dataclass(frozen=True)
class LeftOut:
    """A file that cannot be placed, and why, as in `no position`."""

    path: Path
    reason: str


@dataclass(frozen=True, eq=False)
class Flight:
    """Photos in the order taken. Heights are metres above take-off."""

    photos: list[Photo]
    crs: CRS
    terrain: Terrain = field(default_factory=Terrain)
    left_out: list[LeftOut] = field(default_factory=list)
    kept_apart: list[Path] = field(default_factory=list)
    """The band files of a flight read for its RGB photos, or the other way round."""


def read_flight(
    paths: Sequence[Path],
    *,
    multispectral: bool | None = None,
    terrain: Path | None = None,
    takeoff: float | tuple[float, float] | None = None,
    height: float | None = None,
    aircraft_yaw: bool = False,
    output: Path | None = None,
    progress: Progress = silent,
) -> Flight:
    """Place the photos in these files and folders; refuse if none can be placed.

    `multispectral` picks raw captures or RGB photos; by default RGB, if there are any. A `terrain`
    model needs `takeoff`, as an elevation or (lon, lat). `height` is the usual flying height above
    take-off, in place of the recorded one. `aircraft_yaw` distrusts the gimbal's yaw.
    `output` is a file that the caller will write, which must not be one of the inputs.
    """
    if (terrain is None) != (takeoff is None):
        raise WiltwatchError(
            "Heights in photos are measured from take-off, so --terrain and --takeoff go together. "
            "Give the terrain model, and the take-off point as LON,LAT or as its elevation."
        )
    if height is not None and not MIN_HEIGHT <= height < 1e4:
        raise WiltwatchError(f"--height is {height}. Give the flying height in metres.")
    left_out: list[LeftOut] = []
    groups, kept_apart = _read_groups(paths, multispectral, left_out, progress)
    if output and output.exists():
        inputs = [
            *kept_apart,
            *(t.path for group in groups for t in group if t.text("Make") or t.place),
        ]
        if any(
            map(output.samefile, [*inputs, *([terrain] if terrain and terrain.exists() else [])])
        ):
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
    if terrain is not None and takeoff is not None:
        ground = read_terrain(terrain, crs, points, 100 + 2 * np.abs(heights).max(), takeoff)
    photos = []
    for i, (tags, files) in enumerate(usable):
        position = np.array([*points[i], heights[i]])
        photo = _photo(tags, files, position, bearings[i], courses[i], aircraft_yaw)
        photo = replace(photo, terrain=ground)
        rays = photo.rays(photo.camera.outline())
        flattest = (-rays[:, 2] / np.linalg.norm(rays, axis=1)).min()
        if not flattest > np.cos(np.radians(MAX_RAY_ANGLE)):
            left_out.append(LeftOut(tags.path, "looking at the horizon"))
        elif photo.height < MIN_HEIGHT:
            left_out.append(LeftOut(tags.path, "on or below the ground (see --terrain, --height)"))
        else:
            photos.append(photo)
    _require_some(photos, paths, left_out)
    return Flight(photos, crs, ground, sorted(left_out, key=lambda item: item.path), kept_apart)


def _read_groups(
    paths: Sequence[Path], multispectral: bool | None, left_out: list[LeftOut], progress: Progress
) -> tuple[list[list[Tags]], list[Path]]:
    """Return the tags of each photo or capture, and the files of the other kind."""
    if missing := [path for path in paths if not path.exists()]:
        raise WiltwatchError(f"{missing[0]} does not exist. Give a folder of photos.")
    found = (file for path in paths for file in (find_pictures(path) if path.is_dir() else [path]))
    files = list({file.resolve(): file for file in found}.values())
    plain: list[Tags] = []
    bands: list[Tags] = []
    for done, file in enumerate(files, 1):
        try:
            tags = read_tags(file)
        except WiltwatchError:
            left_out.append(LeftOut(file, "unreadable"))
        else:
            (bands if raw_band(tags) else plain).append(tags)
        progress("Reading photos", done, len(files))
    if multispectral and not bands:
        raise WiltwatchError(f"{paths[0]} holds no raw band files. Give the camera's own TIFFs.")
    if multispectral or (multispectral is None and bands and not any(t.place for t in plain)):
        return group_tags(bands), [tags.path for tags in plain]
    return [[tags] for tags in plain], [tags.path for tags in bands]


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
    if not has_height and tags.number("RelativeAltitude") is None:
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
    for name in ("RelativeAltitude", "GPSAltitude"):
        heights = np.array([tags.number(name) for tags in photos], float)
        if np.isfinite(heights).all():
            return heights if usual is None else heights - np.median(heights) + usual
    return np.full(len(photos), usual)


def _photo(
    tags: Tags, files: tuple[Path, ...], at: np.ndarray, north: float, course: float, aircraft: bool
) -> Photo:
    gimbal, body = tags.number("GimbalYawDegree"), tags.number("FlightYawDegree")
    pitch, roll = tags.number("GimbalPitchDegree"), tags.number("GimbalRollDegree") or 0.0
    gap = 0.0 if gimbal is None or body is None else abs((gimbal - body + 90) % 180 - 90)
    if body is not None and (aircraft or gimbal is None):
        # A roll of 180 comes with a gimbal yaw turned to match, which the aircraft's is not.
        yaw, roll = body + north, (roll + 90) % 180 - 90
    else:
        yaw = course if gimbal is None else gimbal + north
    pose = Pose.from_gimbal(at, yaw, -90 if pitch is None else pitch, roll)
    camera = read_camera(tags)
    assert camera is not None
    if files:
        camera = camera.undistorted()
    else:
        for _ in range(_QUARTER_TURNS.get(tags.number("Orientation") or 1, 0)):
            camera, pose = camera.turned(), pose.turned(90)
    has_angles = gimbal is not None and pitch is not None
    return Photo(tags.path, camera, pose, Terrain(), tags.time, files, has_angles, gap)
