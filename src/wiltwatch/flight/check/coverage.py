"""The ground that a flight missed, and how far it reaches past a site's boundary."""

import numpy as np
import shapely

from wiltwatch.flight.check.strips import SEARCH, Frames, Strip

_SLIVER = 1.0  # square metres
_SAMPLES = 400


def find_gaps(
    cover: shapely.Geometry, frames: Frames, pairs: np.ndarray, boundary: shapely.Geometry | None
) -> np.ndarray:
    """Return polygons, largest first, of the site that no photo shows.

    Without a boundary these are holes in the cover, and slots between the (n, 2) `pairs` of photos
    that should overlap.
    """
    if boundary is not None:
        gaps = shapely.get_parts(boundary.difference(cover))
    else:
        filled = shapely.union_all(
            shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(cover)))
        )
        reach = SEARCH * frames.width / 2
        closed = filled.simplify(frames.width / 100).buffer(reach, join_style="mitre")
        closed = closed.buffer(-reach, join_style="mitre")
        flown = closed.intersection(shapely.multipoints(frames.centres).convex_hull)
        slots = shapely.get_parts(flown.difference(filled))
        links = shapely.STRtree(shapely.linestrings(frames.centres[pairs]))
        crossed = np.unique(links.query(slots, "intersects")[0])
        gaps = np.concatenate([shapely.get_parts(filled.difference(cover)), slots[crossed]])
    gaps = gaps[shapely.area(gaps) > _SLIVER]
    return gaps[np.argsort(-shapely.area(gaps))]


def side_margins(
    cover: shapely.Geometry, frames: Frames, strip: Strip, boundary: shapely.Geometry
) -> tuple[np.ndarray, np.ndarray]:
    """Return points on the sides of the boundary, and the cover past each.

    The sides lie to the left and right of `strip`. Cover is a percentage of a photo's width across
    the strip, up to 100.
    """
    width = 2 * float(np.median(frames.reach(strip.rows, strip.across)))
    site = shapely.orient_polygons(boundary.simplify(width / 100))
    rings = shapely.get_rings(shapely.get_parts(site))
    rings = shapely.segmentize(rings, max(site.length / _SAMPLES, width / 20))
    corners, owners = shapely.get_coordinates(rings, return_index=True)
    steps = np.diff(corners, axis=0)
    sides = (steps @ strip.along) / np.hypot(*steps.T).clip(1e-9)
    kept = (owners[1:] == owners[:-1]) & (np.abs(sides) > 0.5)
    points = (corners[:-1] + steps / 2)[kept]
    # A ring keeps its inside on the left, so outwards is to its right.
    ends = points + np.sign(sides[kept])[:, None] * strip.across * width
    rays = shapely.linestrings(np.stack([points, ends], axis=1))
    outside = shapely.difference(rays, cover.simplify(width / 1000))
    reached = np.nan_to_num(shapely.distance(shapely.points(points), outside), nan=width)
    return points, 100 * reached / width
