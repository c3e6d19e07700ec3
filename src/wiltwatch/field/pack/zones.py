"""The ground within a given distance of the trees."""

from dataclasses import dataclass

import numpy as np
import pyproj
import shapely
from scipy.spatial import KDTree

from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.crs import WGS84, reproject
from wiltwatch.store.counts import HECTARE

MAX_RADIUS = 20_000
_SIDES, _CROWD = 32, 30
_SAME_AREA = np.sqrt(2 * np.pi / _SIDES / np.sin(2 * np.pi / _SIDES))
"""Enlarges a polygon drawn inside a circle to the circle's area."""


@dataclass(frozen=True, eq=False)
class Zones:
    """The separate patches of one kind of zone, largest first."""

    kind: str
    radius: float
    outlines: np.ndarray
    """In the survey's CRS."""
    hectares: np.ndarray
    trees: np.ndarray


def check_radius(kind: str, radius: float) -> None:
    """Refuse a radius that is no sensible length."""
    if not 0 < radius <= MAX_RADIUS:
        raise WiltwatchError(
            f"The radius of the {kind} is {radius:g}. Give metres above 0, up to {MAX_RADIUS:,}."
        )


def make_zones(kind: str, radius: float, centres: np.ndarray, crs: str) -> Zones:
    """Dissolve circles of `radius` metres on the ground, which a grid's metres differ from."""
    points, scale = shapely.points(centres), _grid_metres_per_metre(centres, crs)
    circles = shapely.buffer(points, radius * scale * _SAME_AREA, quad_segs=_SIDES // 4)
    # Sorting circles into patches first is much the quicker, until each overlaps many others.
    index = KDTree(centres)
    crowded = index.count_neighbors(index, 2 * radius) > _CROWD * len(centres)
    dissolve = shapely.union_all if crowded else shapely.disjoint_subset_union_all
    patches = shapely.get_parts(dissolve(circles))
    scale = _grid_metres_per_metre(shapely.get_coordinates(shapely.centroid(patches)), crs)
    hectares = shapely.area(patches) / scale**2 / HECTARE
    holder = shapely.STRtree(points).query(patches, "intersects")[0]
    order = np.argsort(-hectares, kind="stable")
    trees = np.bincount(holder, minlength=len(patches))
    return Zones(kind, radius, patches[order], hectares[order], trees[order])


def _grid_metres_per_metre(points: np.ndarray, crs: str) -> np.ndarray:
    step = np.full(2, np.sqrt(0.5))
    start, end = reproject(points, crs, WGS84), reproject(points + step, crs, WGS84)
    return 1 / pyproj.Geod(ellps="WGS84").inv(*start.T, *end.T)[2]
