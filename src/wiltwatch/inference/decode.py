"""From a network's guess for every cell to one box for every plant."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from wiltwatch.boxes import Detections, areas, shared_area, touching_pairs

MIN_SCORE = 0.03
"""Cells below this are dropped; everything above is stored, so the threshold can move later."""
SAME_PLANT_IOU = 0.4
SAME_PLANT_INSIDE = 0.8
"""Two boxes are one plant at that IoU, or when this share of one lies in the other."""


@lru_cache(maxsize=16)
def cell_centres(height: int, width: int, strides: Sequence[int]) -> np.ndarray:
    """Return (cells, 2) x and y in pixels, in the order in which networks predict."""
    grids = [(np.mgrid[: height // s, : width // s][::-1] + 0.5) * s for s in strides]
    return np.concatenate([grid.reshape(2, -1).T for grid in grids]).astype(np.float32)


def decode(scores: np.ndarray, distances: np.ndarray, cells: np.ndarray) -> Detections:
    """Turn one image's (cells, classes) scores and (cells, 4) distances into plants, best first.

    A plant has one class, and its box is the mean of the cells that agree on it.
    """
    best = scores.max(axis=1)
    chosen = np.flatnonzero(best >= MIN_SCORE)
    chosen = chosen[np.argsort(-best[chosen], kind="stable")]
    reach, at = distances[chosen], cells[chosen]
    boxes = np.hstack([at - reach[:, :2], at + reach[:, 2:]])
    found = Detections(boxes, best[chosen], scores[chosen].argmax(axis=1))
    return found
