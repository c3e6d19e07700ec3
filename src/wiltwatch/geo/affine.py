"""Points on an image's edge, and points sent through an affine transform."""

import numpy as np
from affine import Affine


def around(width: int, height: int, count: int) -> np.ndarray:
    """Return (n, 2) pixels along an image's edge, `count` to a side."""
    side = np.linspace(0, 1, count)
    x = np.concatenate([side, np.ones(count), side[::-1], np.zeros(count)]) * width
    y = np.concatenate([np.zeros(count), side, np.ones(count), side[::-1]]) * height
    return np.column_stack([x, y])


def apply(transform: Affine, points: np.ndarray) -> np.ndarray:
    """Send (n, 2) points through an affine transform."""
    a, b, c, d, e, f = transform[:6]
    return points @ np.array([[a, d], [b, e]]) + (c, f)
