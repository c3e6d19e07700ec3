"""A camera and its pose: from pixels to the ground and back.

Pixels are x then y from the picture's top left corner, so the first pixel's centre is (0.5, 0.5).
A camera's axes are right, down and forward; the world's are grid east, grid north and up.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wiltwatch.imagery.photos.tags import Tags
from wiltwatch.imagery.photos.terrain import Terrain

NO_DISTORTION = (0.0,) * 5
_PER_MILLIMETRE = {2.0: 1 / 25.4, 3.0: 0.1, 4.0: 1.0, 5.0: 1000.0}
"""By EXIF's FocalPlaneResolutionUnit."""
_CAMERA_TO_GIMBAL = np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]])
_NED_TO_WORLD = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])


@dataclass(frozen=True)
class Camera:
    """A lens in pixels, with OpenCV's distortion k1, k2, p1, p2, k3."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = NO_DISTORTION

    @property
    def matrix(self) -> np.ndarray:
        """The camera matrix for OpenCV, which counts from the first pixel's centre."""
        return np.array([[self.fx, 0, self.cx - 0.5], [0, self.fy, self.cy - 0.5], [0, 0, 1]])

    def resized(self, width: int, height: int) -> "Camera":
        """Return the camera of the same picture at another size."""
        x, y = width / self.width, height / self.height
        fx, fy, cx, cy = self.fx * x, self.fy * y, self.cx * x, self.cy * y
        return Camera(width, height, fx, fy, cx, cy, self.distortion)

    def turned(self) -> "Camera":
        """Return the camera of the picture turned a quarter clockwise."""
        k1, k2, p1, p2, k3 = self.distortion
        cx, cy = self.height - self.cy, self.cx
        return Camera(self.height, self.width, self.fy, self.fx, cx, cy, (k1, k2, p2, -p1, k3))

    def undistorted(self) -> "Camera":
        """Return the camera of the picture once straightened with the same matrix."""
        return replace(self, distortion=NO_DISTORTION)

    def outline(self, steps: int = 1) -> np.ndarray:
        """Return points round the frame, clockwise from the top left, `steps` to a side."""
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) * (self.width, self.height)
        sides = np.linspace(corners[:-1], corners[1:], steps, endpoint=False, axis=1)
        return sides.reshape(-1, 2)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Return the (n, 3) directions that (n, 2) pixels look in, one unit forward."""
        points = seen = (np.asarray(pixels, float) - (self.cx, self.cy)) / (self.fx, self.fy)
        if any(self.distortion):
            k1, k2, _, _, k3 = self.distortion
            for _ in range(10):  # Newton's method, with the slope of the radial part
                r2 = (points**2).sum(axis=1, keepdims=True)
                points = points * np.sqrt(np.minimum(1, self._reach / np.maximum(r2, 1e-12)))
                r2 = np.minimum(r2, self._reach)
                gain = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
                slope = 2 * k1 + r2 * (4 * k2 + r2 * 6 * k3)
                miss = self._distort(points) - seen
                along = (miss * points).sum(axis=1, keepdims=True) * slope / (gain + slope * r2)
                points = points - (miss - along * points) / gain
        return np.column_stack([points, np.ones(len(points))])

    def project(self, rays: np.ndarray) -> np.ndarray:
        """Return the (n, 2) pixels of directions; NaN behind the camera or beyond its lens."""
        points = rays[:, :2] / np.where(rays[:, 2:] > 1e-9, rays[:, 2:], np.nan)
        if any(self.distortion):
            points[(points**2).sum(axis=1) > self._reach] = np.nan
            points = self._distort(points)
        return points * (self.fx, self.fy) + (self.cx, self.cy)

    def _distort(self, points: np.ndarray) -> np.ndarray:
        (x, y), (k1, k2, p1, p2, k3) = points.T, self.distortion
        r2 = x * x + y * y
        gain = 1 + r2 * (k1 + r2 * (k2 + r2 * k3)) + 2 * (p1 * y + p2 * x)
        return np.column_stack([x * gain + p2 * r2, y * gain + p1 * r2])

    @cached_property
    def _reach(self) -> float:
        """The squared radius past which the polynomial would fold far ground into the frame."""
        k1, k2, _, _, k3 = self.distortion
        r2 = np.linspace(0, 4, 801) ** 2
        folded = 1 + r2 * (3 * k1 + r2 * (5 * k2 + r2 * 7 * k3)) < 0.1
        return float(r2[folded.argmax() - 1])


@dataclass(frozen=True, eq=False)
class Pose:
    """Where a camera is, and the rotation that takes its axes to the world's."""

    position: np.ndarray
    rotation: np.ndarray

    @classmethod
    def from_gimbal(cls, position: np.ndarray, yaw: float, pitch: float, roll: float) -> "Pose":
        """Take degrees as DJI gives them: yaw clockwise from grid north, pitch -90 for down."""
        angles = np.radians([yaw, pitch, roll])
        (cy, cp, cr), (sy, sp, sr) = np.cos(angles), np.sin(angles)
        gimbal = (
            np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]])
            @ np.array([[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]])
            @ np.array([[1, 0, 0], [0, cr, -sr], [0, sr, cr]])
        )
        return cls(np.asarray(position, float), _NED_TO_WORLD @ gimbal @ _CAMERA_TO_GIMBAL)

    @classmethod
    def from_body(cls, position: np.ndarray, yaw: float, pitch: float, roll: float) -> "Pose":
        """Take degrees as Pix4D gives them: those of an aircraft whose camera looks down."""
        looking_down = cls.from_gimbal(position, 0, -90, 0).rotation
        ahead = cls.from_gimbal(position, 0, 0, 0).rotation
        turned = cls.from_gimbal(position, yaw, pitch, roll)
        return cls(turned.position, turned.rotation @ ahead.T @ looking_down)

    @property
    def tilt(self) -> float:
        """Degrees between the camera's axis and straight down."""
        return float(np.degrees(np.arccos(np.clip(-self.rotation[2, 2], -1, 1))))

    @property
    def heading(self) -> float:
        """Degrees clockwise from grid north that the top of the picture faces."""
        return float(np.degrees(np.arctan2(-self.rotation[0, 1], -self.rotation[1, 1])) % 360)

    def turned(self, degrees: float) -> "Pose":
        """Return the pose of the picture turned clockwise about its axis."""
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        return Pose(self.position, self.rotation @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


def to_ground(
    camera: Camera, pose: Pose, pixels: np.ndarray, ground: Terrain | float = 0.0
) -> np.ndarray:
    """Return the (n, 3) points that pixels see on a terrain or a plane; NaN for the sky."""
    terrain = ground if isinstance(ground, Terrain) else Terrain.level(ground)
    return terrain.hit(pose.position, camera.rays(pixels) @ pose.rotation.T)


def to_pixels(camera: Camera, pose: Pose, points: np.ndarray) -> np.ndarray:
    """Return the pixels of (n, 3) points. They may lie outside the frame, or be NaN."""
    return camera.project((points - pose.position) @ pose.rotation)


def read_camera(tags: Tags) -> Camera | None:
    """Return the best lens that the tags give, for the picture at its stored size."""
    width, height = _sensor_size(tags)
    middle = width / 2, height / 2
    lenses = _recorded_lenses(tags, width, height)
    sane = (c for c in lenses if all(0.1 * width < focal < 100 * width for focal in (c.fx, c.fy)))
    if (camera := next(sane, None)) is None:
        return None
    if (width > height) != (tags.width > tags.height):  # turned by an editor; which way is unknown
        camera = Camera(height, width, camera.fy, camera.fx, *middle[::-1], camera.distortion)
    # A 16:9 picture is the middle of a 4:3 or 3:2 sensor.
    kept = max(1, round(camera.width * tags.height / tags.width))
    if abs(kept / camera.height - 1) > 0.01:
        camera = replace(camera, height=kept, cy=camera.cy - (camera.height - kept) / 2)
    return camera.resized(tags.width, tags.height)


def _recorded_lenses(tags: Tags, width: int, height: int) -> Iterator[Camera]:
    """Yield each lens that the tags describe, the most exact first."""
    middle = width / 2, height / 2
    if len(dewarp := tags.numbers("DewarpData")) == 9 and tags.number("DewarpFlag") != 1:
        fx, fy, x, y = dewarp[:4]
        yield Camera(width, height, fx, fy, middle[0] + x, middle[1] + y, dewarp[4:])
    if design := tags.number("CalibratedFocalLength"):
        yield Camera(width, height, design, design, *middle)
    unit = _PER_MILLIMETRE.get(tags.number("FocalPlaneResolutionUnit") or 2.0, 0)
    per_millimetre = (tags.number("FocalPlaneXResolution") or 0) * unit
    if focal := tags.number("PerspectiveFocalLength"):
        # Pix4D specifies millimetres, but early MicaSense firmware writes pixels.
        if focal < 0.1 * width or tags.text("PerspectiveFocalLengthUnits") == "mm":
            focal *= per_millimetre
        centre = [mm * per_millimetre + 0.5 for mm in tags.numbers("PrincipalPoint")]
        if len(centre) != 2 or not np.allclose(centre, middle, rtol=0.3):
            centre = list(middle)
        bends = tags.numbers("PerspectiveDistortion")
        k1, k2, k3, p1, p2 = bends if len(bends) == 5 else NO_DISTORTION
        yield Camera(width, height, focal, focal, centre[0], centre[1], (k1, k2, p1, p2, k3))
    on_film = (tags.number("FocalLengthIn35mmFilm") or 0) * max(width, height) / 36
    for focal in (on_film, (tags.number("FocalLength") or 0) * per_millimetre):
        yield Camera(width, height, focal, focal, *middle)


def _sensor_size(tags: Tags) -> tuple[int, int]:
    """Return the size that calibration refers to. Editors rewrite EXIF's, but not DJI's centre."""
    x, y = (tags.number(f"CalibratedOpticalCenter{axis}") or 0 for axis in "XY")
    recorded = (tags.number("ExifImageWidth") or 0, tags.number("ExifImageHeight") or 0)
    size = recorded if min(recorded) >= 1 else (tags.width, tags.height)
    if min(x, y) >= 1 and max(abs(2 * x / size[0] - 1), abs(2 * y / size[1] - 1)) > 0.05:
        size = (2 * x, 2 * y)
    return round(size[0]), round(size[1])
