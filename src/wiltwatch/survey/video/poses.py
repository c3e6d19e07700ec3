"""Place each look (a frame that the model is run on) of an aerial video on the ground."""

from array import array
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from rasterio.crs import CRS

from wiltwatch.geo.crs import WGS84, metric_crs, reproject
from wiltwatch.imagery.photos.camera import Camera, Pose
from wiltwatch.imagery.video.frames import Frame
from wiltwatch.imagery.video.route import Route
from wiltwatch.survey.video.motion import Step, carry

USUAL_FOCAL_LENGTH = 24.0
FLATTEST = 20.0
"""Degrees below the horizon above which nothing is placed."""
LOWEST = 2.0
"""A recorded height under this is that of an aircraft on the ground, or below its take-off."""
_LEAST_TILT = 8.0
_SPANS, _STRIDE = (0.4, 1.2, 3.6), 0.25
"""How much travel a fit may take in, and the travel between two fits, in heights."""
_GNSS_METRES = 2.5


@dataclass(frozen=True)
class Aircraft:
    """Facts about the aircraft that its log lacks, in degrees, metres or millimetres."""

    height: float | None = None
    pitch: float | None = None
    heading: float | None = None
    focal_length: float | None = None

    def reading(self, name: str, route: Route, times: np.ndarray | float) -> np.ndarray:
        """Return what was given, or else what was recorded, or NaN."""
        given = getattr(self, name)
        return route.at(name, times) if given is None else np.full(np.shape(times), float(given))

    def focal_pixels(self, route: Route, times: np.ndarray | float, side: np.ndarray) -> np.ndarray:
        """Return the focal length for frames with this long side."""
        on_film = np.nan_to_num(self.reading("focal_length", route, times), nan=USUAL_FOCAL_LENGTH)
        return on_film * side / 36


@dataclass(frozen=True, eq=False)
class Placing:
    """A row for each look, with NaN for those that could not be placed."""

    level: np.ndarray
    """(n, 3, 3) from pixels to level ground one unit below the camera, which faces north."""
    gain: np.ndarray
    """The height above the plants, turned as the camera is."""
    camera: np.ndarray
    error: np.ndarray
    """Metres by which a point below the camera may be out."""
    notes: list[str] = field(default_factory=list)

    def matrix(self, look: int) -> np.ndarray:
        """Return the homography from a look's pixels to the map."""
        gain, at = self.gain[look], self.camera[look]
        lay = np.array([[gain.real, -gain.imag, at.real], [gain.imag, gain.real, at.imag]])
        return np.vstack([lay, (0, 0, 1)]) @ self.level[look]

    def in_range(self, look: int, pixels: np.ndarray) -> np.ndarray:
        """Tell which of (n, 2) pixels look steeply enough at the ground."""
        east, north, down = self.level[look] @ np.vstack([pixels.T, np.ones(len(pixels))])
        steep = down >= np.hypot(east, north) * np.tan(np.radians(FLATTEST))
        return steep & np.isfinite(self.gain[look] * self.camera[look])


class Looks:
    """The little about each look that is needed to place it on the map."""

    def __init__(self) -> None:
        self._rows = array("d")

    def add(self, frame: Frame, step: Step) -> None:
        """Note the next look."""
        back = np.full(9, np.nan) if step.plane is None else np.linalg.inv(step.plane).ravel()
        self._rows.extend((frame.time, *frame.pixels.shape[1::-1], *back))

    def table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the times, the (n, 2) sizes, and the homographies to the look before."""
        rows = np.array(self._rows).reshape(-1, 12)
        return rows[:, 0], rows[:, 1:3], rows[:, 3:].reshape(-1, 3, 3)


def route_crs(route: Route) -> CRS:
    """Return the UTM zone of a route's middle reading."""
    points = np.column_stack([route.columns["lon"], route.columns["lat"]])
    points = points[np.isfinite(points).all(axis=1)]
    return metric_crs(CRS.from_string(WGS84), points[len(points) // 2])


def route_points(route: Route, times: np.ndarray, crs: CRS) -> np.ndarray:
    """Return the camera's positions as complex numbers, or NaN."""
    degrees = np.column_stack([route.at("lon", times), route.at("lat", times)])
    points, known = np.full(len(times), np.nan, complex), np.isfinite(degrees).all(axis=1)
    points[known] = reproject(degrees[known], WGS84, crs) @ (1, 1j)
    return points


def place_looks(looks: Looks, route: Route, aircraft: Aircraft, crs: CRS) -> Placing:
    """Fit the picture's motion to the route, a stretch at a time."""
    times, sizes, back = looks.table()
    focal, notes = aircraft.focal_pixels(route, times, sizes.max(axis=1)), []
    pitch, height = (aircraft.reading(name, route, times) for name in ("pitch", "height"))
    roll = np.nan_to_num(route.at("roll", times))
    if np.isnan(pitch).all():
        climb = route.at("height", times)
        pitch[:], note = _guess_pitch(_level(sizes, focal, 0 * roll - 90, roll), back, sizes, climb)
        notes.append(note)
    usable = pitch <= -FLATTEST - 5
    level = _level(sizes, focal, np.where(usable, pitch, -90), roll)
    turn, move, _ = _steps(level, back, sizes)
    linked = usable & np.roll(usable, 1) & np.isfinite(turn * move)
    turn, move = np.where(linked, turn, 1), np.where(linked, move, 0)
    recorded, grain = route_points(route, times, crs), _grain(route)
    runs = np.split(np.arange(len(times)), np.flatnonzero(~linked[1:]) + 1)
    fits = [_fit_run(turn[run], move[run], recorded[run], grain) for run in runs]
    gain, smooth = np.concatenate(fits, axis=1)
    # Without enough travel, there is only the compass and the height above take-off.
    yaw = route.at("yaw", times)
    if aircraft.heading is not None:
        yaw[runs[0]] = aircraft.heading - np.degrees(np.angle(np.cumprod(turn[runs[0]])))
    guessed = np.where(height >= LOWEST, height, np.nan) * np.exp(-1j * np.radians(yaw))
    gain = np.where(usable, np.where(np.isnan(gain), guessed * _north(route, crs), gain), np.nan)
    coarse = (grain > 1) & np.isfinite(smooth * recorded)
    error = np.hypot(np.hypot(_GNSS_METRES, grain / np.where(coarse, 6, 2.5)), 0.02 * np.abs(gain))
    return Placing(level, gain, np.where(coarse, smooth, recorded), error, notes)


def _level(sizes: np.ndarray, focal: np.ndarray, pitch: np.ndarray, roll: np.ndarray) -> np.ndarray:
    angles = np.column_stack([pitch, roll]).round(1).tolist()
    rows = zip(sizes.tolist(), focal.tolist(), angles, strict=True)
    return np.array([_one_level(*size, length, *angle) for size, length, angle in rows])


@lru_cache(64)
def _one_level(width: int, height: int, focal: float, pitch: float, roll: float) -> np.ndarray:
    camera = Camera(width, height, focal, focal, width / 2, height / 2)
    origin, right, down = camera.rays(np.array([[0, 0], [1, 0], [0, 1]]))
    rotation = Pose.from_gimbal(np.zeros(3), 0, pitch, roll).rotation
    return np.diag([1, 1, -1]) @ rotation @ np.column_stack([right - origin, down - origin, origin])


def _steps(
    level: np.ndarray, back: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `turn` and `move`, such that z lay at `turn * z + move` in the look before.

    The turn is read along the line of travel: sloping ground shears the picture across that line,
    which would pass for turning. The third result is the same reading across it.
    """
    earlier = np.roll(level, 1, axis=0) @ back @ np.linalg.inv(level)

    def then(z: np.ndarray) -> np.ndarray:
        return carry(earlier, np.column_stack([z.real, z.imag])[:, None])[:, 0] @ (1, 1j)

    middle = carry(level, sizes[:, None] / 2)[:, 0] @ (1, 1j)
    way = 0.1 * np.exp(1j * np.angle(then(middle) - middle))
    with np.errstate(invalid="ignore"):
        along, across = ((then(middle + w) - then(middle - w)) / (2 * w) for w in (way, 1j * way))
    return along, then(middle) - along * middle, across


def _guess_pitch(
    level: np.ndarray, back: np.ndarray, sizes: np.ndarray, height: np.ndarray
) -> tuple[float, str]:
    """Estimate the camera's pitch from how the view spreads sideways in level flight."""
    _, move, across = _steps(level, back, sizes)
    height = np.where(height >= LOWEST, height, np.nan)
    climb = np.nan_to_num(np.log(height / np.roll(height, 1)))
    forward = (np.abs(move.imag) > np.maximum(np.abs(move.real), 0.003)) & (np.abs(climb) < 0.01)
    if forward.sum() < 5:
        return -90, "The camera was taken to look straight down. If it did not, give --pitch."
    spread = (climb - np.log(np.abs(across)))[forward] / move.imag[forward]
    tilt = round(float(np.degrees(np.arctan(np.median(spread)))))
    pitch = tilt - 90 if tilt >= _LEAST_TILT else -90
    return pitch, (
        f"The picture's motion puts the camera's pitch at {pitch} degrees, where -90 is straight "
        "down. If that is wrong, give --pitch."
    )


def _fit_run(turn: np.ndarray, move: np.ndarray, recorded: np.ndarray, grain: float) -> np.ndarray:
    """Return the gains and the smoothed positions of looks that follow from one another."""
    travel, sums = np.cumsum(np.abs(move)), np.zeros((3, len(move)), complex)
    for knot in np.arange(0, travel[-1] + _STRIDE, _STRIDE):
        for span in _SPANS:
            part = slice(*np.searchsorted(travel, (knot - 2.5 * span, knot + 2.5 * span)))
            gain = np.cumprod(turn[part])
            path = np.cumsum(gain / turn[part] * move[part])
            weight = np.exp(-0.5 * ((travel[part] - knot) / span) ** 2) * np.abs(move[part])
            least = max(2, grain) if span == _SPANS[-1] else 4 * max(1, grain)
            if fit := _fit(path, recorded[part], weight, least):
                share = np.maximum(0, 1 - np.abs(travel[part] - knot) / _STRIDE)
                sums[:, part] += share * [fit[0] * gain, fit[0] * path + fit[1], np.ones_like(gain)]
                break
    return sums[:2] * (1 / np.where(sums[2].real > 0, sums[2].real, np.nan))


def _fit(
    path: np.ndarray, recorded: np.ndarray, weight: np.ndarray, least: float
) -> tuple[complex, complex] | None:
    """Lay a path on the recorded one, if that spreads over `least` metres and they agree."""
    known = np.isfinite(recorded) & (weight > 0)
    if known.sum() < 3:
        return None
    path, recorded, weight = path[known], recorded[known], weight[known] / weight[known].sum()
    seen, flown = path - weight @ path, recorded - weight @ recorded
    spread, seen_spread = (np.sqrt(weight @ np.abs(z) ** 2) for z in (flown, seen))
    if spread < least or seen_spread < 0.02:
        return None
    scale = weight @ (seen.conj() * flown) / seen_spread**2
    if np.sqrt(weight @ np.abs(flown - scale * seen) ** 2) > 0.3 * spread:
        return None
    return scale, weight @ (recorded - scale * path)


def _grain(route: Route) -> float:
    """Return the metres to which positions were rounded: 11 for four decimals."""
    lat = route.columns["lat"][np.isfinite(route.columns["lat"])]
    both = np.append(lat, route.columns["lon"][np.isfinite(route.columns["lon"])])
    return next((1.1e5 / 10**n for n in (4, 5) if np.abs(both.round(n) - both).max() < 1e-9), 0.1)


def _north(route: Route, crs: CRS) -> complex:
    """Return the turn from the grid's north to true north."""
    at = [np.nanmedian(route.columns[name]) for name in ("lon", "lat")]
    here, beyond = reproject(np.array([at, np.add(at, (0, 1e-4))]), WGS84, crs) @ (1, 1j)
    return (beyond - here) / abs(beyond - here) / 1j
