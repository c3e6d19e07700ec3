"""Where the sun is, by the low-precision formulas of the almanacs."""

from datetime import datetime

import numpy as np


def sun_direction(utc: datetime, lon: float, lat: float) -> np.ndarray:
    """Return the north, east and down of a unit vector to the sun, good to about 0.02°."""
    days, anomaly = _orbit(utc)
    along = 280.459 + 0.98564736 * days + 1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly)
    along, lean, lat = np.radians([along, 23.439 - 3.6e-7 * days, lat])
    x, y, z = np.cos(along), np.cos(lean) * np.sin(along), np.sin(lean) * np.sin(along)
    sidereal = np.radians(280.46062 + 360.98564737 * days + lon)
    out, east = (
        x * np.cos(sidereal) + y * np.sin(sidereal),
        y * np.cos(sidereal) - x * np.sin(sidereal),
    )
    return np.array(
        [z * np.cos(lat) - out * np.sin(lat), east, -z * np.sin(lat) - out * np.cos(lat)]
    )


def sun_distance(utc: datetime) -> float:
    """Return it in astronomical units."""
    return float(1.00014 - 0.01671 * np.cos(_orbit(utc)[1]))


def _orbit(utc: datetime) -> tuple[float, float]:
    """Return the days since the epoch J2000, and the mean anomaly in radians."""
    days = (utc - datetime(2000, 1, 1, 12)).total_seconds() / 86400
    return days, np.radians(357.529 + 0.98560028 * days)
