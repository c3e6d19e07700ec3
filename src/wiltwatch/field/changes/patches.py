"""Patches of two surveys paired by the ground that they share, since they grow, join and part."""

import numpy as np
import shapely

from wiltwatch.field.areas import imaged_area
from wiltwatch.geo.boxes import first_come

GROWTH = 1.25
"""A patch has progressed once it is this many times as large."""
_LEAST_SHARED = 0.1
"""Of the smaller patch. Less is where two scenes' chips do not quite line up."""


def overlap_partners(
    old: np.ndarray, new: np.ndarray, sure: np.ndarray, faint: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pair outlines one to one: listed ones first, and those that share the most.

    Returns each old patch's row among the new or -1, the old patches that are now part of
    another's partner, and the new listed patches that have parted from an old one.
    """
    ours, theirs = shapely.STRtree(new).query(old, "intersects")
    shared = shapely.area(shapely.intersection(old[ours], new[theirs]))
    smaller = np.minimum(shapely.area(old)[ours], shapely.area(new)[theirs])
    order = np.lexsort((-shared, ~sure[theirs]))
    order = order[((shared >= _LEAST_SHARED * smaller) & (sure | faint)[theirs])[order]]
    ours, theirs = ours[order], theirs[order]
    partners = first_come(ours, theirs, len(old))
    joined = np.isin(np.arange(len(old)), ours) & (partners < 0)
    return partners, joined, np.isin(np.arange(len(new)), theirs) & sure


def grew(
    old: np.ndarray, new: np.ndarray, old_ground: shapely.Geometry, new_ground: shapely.Geometry
) -> np.ndarray:
    """Tell which pairs have grown on the ground that both surveys show."""
    return imaged_area(new, old_ground) > GROWTH * imaged_area(old, new_ground)
