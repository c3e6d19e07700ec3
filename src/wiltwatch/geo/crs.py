"""Coordinate systems. Points are always x then y (east, north), whatever order a CRS declares."""

import re

import numpy as np
import rasterio
from rasterio import warp
from rasterio.crs import CRS

WGS84 = "EPSG:4326"
EARTH_RADIUS = 6_371_000.0
MAX_SCALE_ERROR = 0.01


def parse_crs(text: str) -> CRS:
    """Read a file's EPSG code, PROJ string or WKT, ESRI's too, or raise `CRSError`.

    `CRS.from_user_input` would also take an address, and fetch it.
    """
    with rasterio.Env():  # or GDAL prints its own complaint
        if code := re.fullmatch(r"(?:EPSG: ?)?(\d{4,6})(?:\.0)?", text.upper()):
            return CRS.from_epsg(int(code[1]))
        return CRS.from_proj4(text) if text.startswith("+proj=") else CRS.from_wkt(text)


def reproject(points: np.ndarray, source: CRS | str, target: CRS | str) -> np.ndarray:
    """Return (n, 2) points in another CRS."""
    if source is target or len(points) == 0 or source == target:
        return points
    return np.column_stack(warp.transform(source, target, points[:, 0], points[:, 1]))


def world_width(crs: CRS) -> float:
    """Return how far x runs once around the Earth, or 0 if it has no jump at 180 degrees."""
    if crs.is_geographic:
        return 2 * np.pi / crs.units_factor[1]
    if crs.to_dict().get("proj") not in ("merc", "webmerc", "eqc", "cea"):
        return 0
    return 360 * float(np.diff(reproject(np.array([[10, 0], [11, 0]]), WGS84, crs)[:, 0])[0])


def unwrap(points: np.ndarray, near_x: float, width: float = 360) -> np.ndarray:
    """Move (n, 2) points by whole turns of the Earth, to the side of 180 degrees of `near_x`."""
    if not width:
        return points
    turns = np.round((points[:, 0] - near_x) / width)
    return points - np.outer(turns, [width, 0])


def metric_crs(crs: CRS, point: np.ndarray) -> CRS:
    """Return `crs` if its units are ground metres around a point, or else the UTM zone there.

    Web Mercator names metres too, but they are stretched away from the equator.
    """
    in_metres = crs.is_projected and crs.linear_units_factor[1] == 1
    step = 1 if in_metres else 0
    degrees = reproject(point + step * np.array([[0, 0], [1, 0], [0, 1]]), crs, WGS84)
    lon, lat = unwrap(degrees, degrees[0, 0]).T
    east = (lon[1:] - lon[0]) * np.cos(np.radians(lat[0]))
    steps = np.radians(np.hypot(east, lat[1:] - lat[0])) * EARTH_RADIUS
    if np.abs(steps - 1).max() < MAX_SCALE_ERROR:
        return crs
    return CRS.from_epsg((32601 if lat[0] >= 0 else 32701) + int((lon[0] + 180) // 6) % 60)
