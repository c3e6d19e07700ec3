"""Trees shared among crews, and a short way to walk them. Distances are straight lines."""

from math import dist

import numpy as np
from scipy.spatial import KDTree

_NEIGHBOURS = 8
_LONGEST_REVERSAL = 5000
"""Keeps the time linear in the number of trees."""


def share(points: np.ndarray, groups: int) -> list[np.ndarray]:
    """Split the rows of (n, 2) points into compact groups whose sizes differ by one at most."""

    def cut(rows: np.ndarray, count: int) -> list[np.ndarray]:
        if count == 1:
            return [rows]
        rows, left = rows[np.argsort(_along(points[rows]), kind="stable")], count // 2
        middle = len(rows) // count * left + min(len(rows) % count, left)
        return cut(rows[:middle], left) + cut(rows[middle:], count - left)

    return cut(np.arange(len(points)), groups)


def walking_order(points: np.ndarray) -> np.ndarray:
    """Return the rows in the order of a short open path: nearest neighbour, improved by 2-opt."""
    if len(points) < 3:
        return np.arange(len(points))
    index = KDTree(points)
    near = index.query(points, min(_NEIGHBOURS + 1, len(points)))[1].tolist()
    return _uncross(_nearest_first(index, near, int(_along(points).argmin())), points, near)


def _along(points: np.ndarray) -> np.ndarray:
    """Return each point's position along the direction in which they spread most."""
    centred = points - points.mean(axis=0)
    axis = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    return centred @ (axis if axis[0] >= 0 else -axis)


def _nearest_first(index: KDTree, near: list[list[int]], start: int) -> np.ndarray:
    points, rows = index.data, np.arange(index.n)
    path, left = [start], np.ones(index.n, bool)
    left[start], is_left = False, left.data.__getitem__
    for remaining in range(index.n - 1, 0, -1):
        step = next(filter(is_left, near[path[-1]]), None)
        reach = 4 * _NEIGHBOURS
        while step is None:
            if 2 * remaining < len(rows):  # most of the index is trees already visited
                rows = np.flatnonzero(left)
                index = KDTree(points[rows])
            around = rows[np.atleast_1d(index.query(points[path[-1]], min(reach, len(rows)))[1])]
            step = int(around[left[around].argmax()]) if left[around].any() else None
            reach *= 4
        left[step] = False
        path.append(step)
    return np.array(path)


def _uncross(path: np.ndarray, points: np.ndarray, near: list[list[int]]) -> np.ndarray:
    """Reverse stretches of the path for as long as that shortens it."""
    places, position, last = points.tolist(), np.argsort(path), len(path) - 1
    # These share the arrays' memory, and give single numbers several times as fast.
    tree_at, position_of = path.data, position.data

    def leg(first: int, second: int) -> float:
        """The length between two positions of the path; its ends are free."""
        if first < 0 or second > last:
            return 0
        return dist(places[tree_at[first]], places[tree_at[second]])

    def improve(tree: int) -> list[int]:
        here = position_of[tree]
        for back in (0, 1):
            present = leg(here - back, here - back + 1)
            for other in near[tree]:
                if present and dist(places[tree], places[other]) >= present:
                    break
                there = position_of[other]
                low, high = (
                    (here - back, there - back) if here < there else (there - back, here - back)
                )
                if not 1 < high - low <= _LONGEST_REVERSAL:
                    continue
                before = leg(low, low + 1) + leg(high, high + 1)
                if leg(low, high) + leg(low + 1, high + 1) < before - 1e-6:
                    stretch = path[low + 1 : high + 1][::-1].copy()
                    path[low + 1 : high + 1] = stretch
                    position[stretch] = np.arange(low + 1, high + 1)
                    return [tree_at[at] for at in (max(low, 0), low + 1, high, min(high + 1, last))]
        return []

    pending = path.tolist()
    while pending:
        pending += improve(pending.pop())
    return path
