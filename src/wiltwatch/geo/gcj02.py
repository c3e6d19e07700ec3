"""GCJ-02, the deliberately shifted coordinates of Chinese web and phone maps.

It has no official definition. This is the formula that open converters share.
"""

import numpy as np

_KRASOVSKY_RADIUS, _ECCENTRICITY_SQUARED = 6_378_245.0, 0.006693421622965943
_BOX = np.array([[72.004, 0.8293], [137.8347, 55.8271]])
# Each wave's height in thirds of a metre, and its half period in degrees.
_RIPPLE = ((40, 1 / 6), (40, 1 / 2))
_EAST_WAVES = ((40, 1), (80, 3), (300, 12), (600, 30))
_NORTH_WAVES = ((40, 1), (80, 3), (320, 12), (640, 30))


def applies(lonlat: np.ndarray) -> np.ndarray:
    """Mark the points in the box around China; the others are never shifted."""
    return ((lonlat >= _BOX[0]) & (lonlat <= _BOX[1])).all(axis=1)


def to_gcj02(lonlat: np.ndarray) -> np.ndarray:
    """Shift (n, 2) WGS 84 longitudes and latitudes."""
    x, y = (lonlat - (105, 35)).T
    common = 0.1 * x * y + _waves(x, _RIPPLE)
    root = np.sqrt(np.abs(x))
    east = 300 + x + 2 * y + 0.1 * (x**2 + root) + common + _waves(x, _EAST_WAVES)
    north = -100 + 2 * x + 3 * y + 0.2 * (y**2 + root) + common + _waves(y, _NORTH_WAVES)
    latitude = np.radians(lonlat[:, 1])
    squash = 1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
    parallel = _KRASOVSKY_RADIUS * np.cos(latitude) / np.sqrt(squash)
    meridian = _KRASOVSKY_RADIUS * (1 - _ECCENTRICITY_SQUARED) / squash**1.5
    shift = np.degrees(np.column_stack([east / parallel, north / meridian]))
    return np.where(applies(lonlat)[:, None], lonlat + shift, lonlat)


def from_gcj02(lonlat: np.ndarray) -> np.ndarray:
    """Undo `to_gcj02`. The shift varies slowly, so each round gains two digits."""
    guess = lonlat
    for _ in range(4):
        guess = guess - (to_gcj02(guess) - lonlat)
    return guess


def _waves(degrees: np.ndarray, waves: tuple[tuple[float, float], ...]) -> np.ndarray:
    return np.sum([height / 3 * np.sin(np.pi * degrees / half) for height, half in waves], axis=0)
