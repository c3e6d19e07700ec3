"""From a raw band's counts to reflectance, by DJI's and MicaSense's published models."""

from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.polynomial.polynomial import polyval

from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.sun import sun_direction
from wiltwatch.imagery.photos.tags import Tags

FULL_SCALE = 65536
SKY_SHARE = 1 / 6
"""Scattered over direct light, which MicaSense assumes for its first light sensor."""
_DIFFUSER = (1.000277, 1.6, 1.38)  # that sensor's refractive indices, from the air inwards


def reflectance(tags: Tags, counts: np.ndarray) -> np.ndarray:
    """Return float32 reflectance for a band's counts, which may have been shrunk.

    DJI's is relative: it lacks one factor, the same for all bands.
    """
    height, width = counts.shape
    black = tags.numbers("BlackLevel", "BlackCurrent")
    if not black:
        raise _lacking(tags, "BlackLevel")
    signal = np.maximum(counts.astype(np.float32) - float(np.mean(black)), 0)
    if "SensorGain" in tags.xmp:
        seconds = _positive(tags, "ExposureTime") / (1e6 if "ExposureTime" in tags.xmp else 1)
        gain = _positive(tags, "SensorGainAdjustment") / _positive(tags, "SensorGain") / seconds
        signal *= gain / FULL_SCALE / _light(tags, tags.number("Irradiance", "SunSensor"))
        if tags.number("VignettingFlag") != 1:
            signal *= _vignetting(tags, width, height)
        return signal
    if len(calibration := tags.numbers("RadiometricCalibration")) != 3:
        raise _lacking(tags, "SensorGain or RadiometricCalibration")
    a1, a2, a3 = calibration
    seconds = _positive(tags, "ExposureTime")
    if abs(seconds - 1 / 6329) < 1e-6:  # early firmware records its shortest exposure wrongly
        seconds = 0.000274
    rows = _centres(tags.height, height)[:, None]
    radiance = a1 / (_positive(tags, "ISOSpeed") / 100 * FULL_SCALE)
    signal *= np.pi * radiance / _light(tags, _irradiance(tags))
    return signal / (seconds + a2 * rows - a3 * seconds * rows) / _vignetting(tags, width, height)


def _lacking(tags: Tags, name: str) -> WiltwatchError:
    return WiltwatchError(
        f"{tags.path} has no usable {name} tag, which reflectance needs. Give unedited files from "
        "a Mavic 3M, a P4 Multispectral or a MicaSense camera (firmware 2.1 or later)."
    )


def _positive(tags: Tags, name: str) -> float:
    if (value := tags.number(name) or 0) <= 0:
        raise _lacking(tags, name)
    return value


def _light(tags: Tags, reading: float | None) -> float:
    if not reading or reading <= 0:
        raise WiltwatchError(
            f"{tags.path} has no reading from a sunlight sensor, so its bands cannot be compared. "
            "Calibrate it against a panel in the maker's software, and give the result."
        )
    return reading


def _centres(full: int, size: int) -> np.ndarray:
    """Return where the pixels of a shrunk band lie in the whole one."""
    return ((np.arange(size) + 0.5) * full / size - 0.5).astype(np.float32)


def _vignetting(tags: Tags, width: int, height: int) -> np.ndarray:
    """Return the lens's polynomial. DJI's is the cure, and MicaSense's the fall-off."""
    terms = tags.numbers("VignettingData", "VignettingPolynomial")
    centre = tags.numbers("CalibratedOpticalCenterX") + tags.numbers("CalibratedOpticalCenterY")
    centre = centre or tags.numbers("VignettingCenter")
    if 0 < len(terms) <= 12 and len(centre) == 2:
        return _radial(terms, centre, (tags.width, tags.height), (width, height))
    terms, powers = (tags.numbers(f"VignettingPolynomial2D{end}") for end in ("", "Name"))
    if not 0 < len(terms) <= 100 or len(powers) != 2 * len(terms):
        raise _lacking(tags, "VignettingData or VignettingPolynomial")
    across = (_centres(tags.width, width) / tags.width).clip(0)[:, None] ** powers[::2]
    down = (_centres(tags.height, height) / tags.height).clip(0)[:, None] ** powers[1::2]
    return ((down * terms) @ across.T).astype(np.float32)


@lru_cache(maxsize=6)
def _radial(
    terms: tuple[float, ...],
    centre: tuple[float, ...],
    full: tuple[int, int],
    size: tuple[int, int],
) -> np.ndarray:
    x, y = (_centres(full[axis], size[axis]) - centre[axis] for axis in (0, 1))
    return polyval(np.hypot(x, y[:, None]), np.array([1, *terms], np.float32))


def _irradiance(tags: Tags) -> float | None:
    """Return the light on level ground in W/m²/nm, from either of MicaSense's sensors."""
    place, time = tags.place, tags.time
    sun = sun_direction(time, *place) if place and time else None  # these cameras keep UTC
    direct, sky = tags.number("DirectIrradiance"), tags.number("ScatteredIrradiance")
    level = tags.number("HorizontalIrradiance")
    unit = tags.number("IrradianceScaleToSIUnits") or (1 if level is None else 0.01)
    if sun is not None and direct and sky:  # some firmware adds these two up wrongly
        return unit * (direct * max(-sun[2], 0) + sky)
    if level or not (reading := tags.number("SpectralIrradiance", "Irradiance")):
        return level and unit * level
    if sun is None:  # the sensor's tilt is then unknown, but it scales all bands alike
        return unit * reading / transmission(0)
    yaw, pitch, roll = (tags.number(f"DLS:{name}", name) or 0 for name in ("Yaw", "Pitch", "Roll"))
    forward, right = -np.sin(pitch) * np.cos(roll), np.sin(roll)
    north, east = (
        forward * np.cos(yaw) - right * np.sin(yaw),
        forward * np.sin(yaw) + right * np.cos(yaw),
    )
    facing = max(float(sun @ (north, east, -np.cos(pitch) * np.cos(roll))), 0.1)
    direct = unit * reading / transmission(np.arccos(facing)) / (facing + SKY_SHARE)
    return direct * (max(-sun[2], 0) + SKY_SHARE)


def transmission(angle: float) -> float:
    """Return the share of light, arriving at an angle in radians, that passes the diffuser."""
    passed = 1.0
    for outer, inner in pairwise(_DIFFUSER):
        near, far = (np.sqrt(1 - (np.sin(angle) / index) ** 2) for index in (outer, inner))
        across = (outer * near - inner * far) / (outer * near + inner * far)
        along = (outer * far - inner * near) / (outer * far + inner * near)
        passed *= 1 - (across**2 + along**2) / 2
    return float(passed)
