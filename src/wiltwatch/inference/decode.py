"""From a network's guess for every cell to one box for every plant."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from wiltwatch.geo.boxes import Detections, iou, share_inside, touching_pairs

MIN_SCORE = 0.01
"""Cells below this are dropped. All other plants are stored, so the threshold can move."""
SAME_PLANT_IOU = 0.5
"""Boxes that overlap by more are one plant."""
SAME_CROWN_INSIDE = 0.5
"""Two boxes on crowns are also one plant if more of the smaller is inside the larger."""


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
    reach, at = distances[chosen], cells[chosen]
    boxes = np.hstack([at - reach[:, :2], at + reach[:, 2:]])
    return merge(Detections(boxes, best[chosen], scores[chosen].argmax(axis=1)))


def merge(found: Detections) -> Detections:
    """Weighted non-maximum suppression: average each plant's boxes by their scores.

    A plant's score is the mean of its best two cells, which depends less than the best alone on
    where the cells happen to fall.
    """
    kept, owner = suppress(found)
    weight = found.scores.astype(np.float64)
    sums = [np.bincount(owner, weight * side, len(kept)) for side in found.boxes.T]
    boxes = (np.array(sums) / np.bincount(owner, weight, len(kept))).T
    weight[kept] = 0
    second = np.zeros(len(kept))
    np.maximum.at(second, owner, weight)
    plants = Detections(boxes, (found.scores[kept] + second) / 2, found.labels[kept])
    return plants[suppress(plants)[0]]  # averaging can draw two boxes together


def suppress(found: Detections, crowns: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Greedy non-maximum suppression across classes. Boxes on `crowns` cannot be nested.

    Returns the indices to keep, best first, and for every box the place of its plant among them.
    """
    order = np.lexsort((*found.boxes.T[:2], -found.scores))
    boxes, count = found.boxes[order], len(order)
    better, worse = touching_pairs(boxes)
    if crowns:
        same = share_inside(boxes[better], boxes[worse]) > SAME_CROWN_INSIDE
    else:
        same = iou(boxes[better], boxes[worse]) > SAME_PLANT_IOU
    better, worse = better[same], worse[same]
    # Only a kept box suppresses another. Repeating that rule settles on the greedy answer.
    kept = np.ones(count, bool)
    while not np.array_equal(kept, left := np.bincount(worse[kept[better]], None, count) == 0):
        kept = left
    leader = np.arange(count)
    np.minimum.at(leader, worse[kept[better]], better[kept[better]])
    owner = np.empty(count, np.intp)
    owner[order] = (kept.cumsum() - 1)[leader]
    return order[kept], owner
