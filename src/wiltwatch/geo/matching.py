"""Points paired one to one."""

import numpy as np
from scipy.spatial import KDTree

from wiltwatch.geo.boxes import first_come

_CHOICES = 6


def near_pairs(
    first: np.ndarray, second: np.ndarray, reach: float, most: int = _CHOICES
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows and distances of each of `first` to its `most` nearest within `reach`."""
    index = KDTree(second, balanced_tree=False)
    apart, rows = index.query(first, range(1, most + 1), distance_upper_bound=reach)
    near = np.isfinite(apart)
    return np.nonzero(near)[0], rows[near], apart[near]


def pair_up(first: np.ndarray, second: np.ndarray, reach: float | np.ndarray) -> np.ndarray:
    """Return for each of `first` a row of `second` or -1, taking the closest pairs first.

    `reach` is the longest distance of a pair: one for all, or one for each of `first`.
    """
    limits = np.broadcast_to(reach, len(first))
    ours, theirs, apart = near_pairs(first, second, limits.max(initial=0))
    order = np.argsort(apart, kind="stable")
    order = order[apart[order] <= limits[ours[order]]]
    return first_come(ours[order], theirs[order], len(first))
