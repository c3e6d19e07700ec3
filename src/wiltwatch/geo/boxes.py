"""Boxes as arrays of xmin, ymin, xmax, ymax, and how they overlap."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

Window = tuple[int, int, int, int]
"""Column, row, width and height, in pixels."""


@dataclass(frozen=True, eq=False)
class Detections:
    """Scored boxes: (n, 4) corners, (n,) scores from 0 to 1 and (n,) class indices."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: np.ndarray | slice) -> Self:
        return type(self)(self.boxes[index], self.scores[index], self.labels[index])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Concatenate; no parts give no detections."""
        return cls(
            np.concatenate([np.empty((0, 4), np.float32), *(part.boxes for part in parts)]),
            np.concatenate([np.empty(0, np.float32), *(part.scores for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *(part.labels for part in parts)]),
        )

    def with_boxes(self, boxes: np.ndarray) -> Self:
        """Return the same detections in another frame."""
        return replace(self, boxes=boxes)


def paste(canvas: np.ndarray, pixels: np.ndarray, x: int, y: int) -> None:
    """Copy as much of `pixels` as lands on a canvas, with their corner at a column and row."""
    height, width = canvas.shape[:2]
    part = pixels[max(-y, 0) : max(height - y, 0), max(-x, 0) : max(width - x, 0)]
    canvas[max(y, 0) :, max(x, 0) :][: part.shape[0], : part.shape[1]] = part


def centres(boxes: np.ndarray) -> np.ndarray:
    """Return (n, 2) x and y."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def areas(boxes: np.ndarray) -> np.ndarray:
    """Return width times height."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def shared_area(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the area of the intersections of boxes that broadcast against each other."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the intersection over union of boxes that broadcast against each other."""
    shared = shared_area(a, b)
    return shared / np.maximum(areas(a) + areas(b) - shared, 1e-12)


def share_inside(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return how much of the smaller of two boxes is inside the other. They broadcast."""
    return shared_area(a, b) / np.maximum(np.minimum(areas(a), areas(b)), 1e-12)


def touching_pairs(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return indices i < j of every two boxes that intersect, without trying all pairs.

    Boxes are sorted into rows as tall as the tallest, and by x within a row, so each box's
    possible partners are three runs of that order.
    """
    if len(boxes) < 2:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    left, top, right, bottom = boxes.astype(np.float64).T
    left, right = left - left.min(), right - left.min()
    pitch = right.max() + 1
    keys = np.floor(top / max((bottom - top).max(), 1e-9)) * pitch + left
    order = np.argsort(keys, kind="stable")
    keys, widths = keys[order], (right - left)[order]
    starts = np.concatenate(
        [
            np.searchsorted(keys, keys - pitch, "right"),
            np.arange(1, len(keys) + 1),
            np.searchsorted(keys, keys + pitch, "left"),
        ]
    )
    ends = np.concatenate([np.searchsorted(keys, keys + r * pitch + widths) for r in (-1, 0, 1)])
    counts = np.maximum(ends - starts, 0)
    first = np.repeat(np.tile(order, 3), counts)
    second = order[np.arange(len(first)) + np.repeat(starts - counts.cumsum() + counts, counts)]
    touch = (top[first] < bottom[second]) & (top[second] < bottom[first])
    first, second = first[touch], second[touch]
    return np.minimum(first, second), np.maximum(first, second)


def match(a: np.ndarray, b: np.ndarray, min_iou: float) -> np.ndarray:
    """Pair boxes one to one: each of `a` in turn takes the free box of `b` it overlaps most.

    Returns, for each of `a`, an index into `b` or -1.
    """
    first, second = _pairs_across(a, b)
    overlap = iou(a[first], b[second])
    order = np.lexsort((-overlap, first))
    order = order[overlap[order] >= min_iou]
    return first_come(first[order], second[order], len(a))


def match_centres(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Pair boxes one to one: each of `a` in turn takes the nearest free box that holds its centre.

    Returns, for each of `a`, an index into `b` or -1.
    """
    first, second = _pairs_across(a, b)
    middles = centres(a[first])
    inside: np.ndarray = np.all((middles >= b[second, :2]) & (middles <= b[second, 2:]), axis=1)
    order = np.lexsort((np.linalg.norm(middles - centres(b[second]), axis=1), first))
    order = order[inside[order]]
    return first_come(first[order], second[order], len(a))


def _pairs_across(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of every box of `a` and box of `b` that intersect."""
    first, second = touching_pairs(np.concatenate([a, b]))
    across = (first < len(a)) & (second >= len(a))
    return first[across], second[across] - len(a)


def first_come(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    """Match pairs of indices greedily, in the order given, so that each index is used once.

    Returns, for each of `count` items on the first side, its partner or -1.
    """
    partners, taken = [-1] * count, set()
    for one, other in zip(first.tolist(), second.tolist(), strict=True):
        if partners[one] < 0 and other not in taken:
            partners[one] = other
            taken.add(other)
    return np.array(partners, np.intp)
