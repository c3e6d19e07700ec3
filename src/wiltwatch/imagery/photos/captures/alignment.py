"""Lay one band over another by their edges, whichever side of an edge is the brighter."""

from collections.abc import Callable

import cv2
import numpy as np

LEVELS = ((256, 0.15), (640, 0.025), (1280, 0.004))
"""The width that each round works at, and how far it searches as a share of that."""
PATCH = 48
MIN_PATCHES = 10


def edges(pixels: np.ndarray) -> np.ndarray:
    """Return two channels of gradient at twice its angle, so that a reversed edge is the same.

    Leaves are darker than soil in red and brighter in NIR.
    """
    level = cv2.sqrt(cv2.GaussianBlur(pixels, (0, 0), 0.8))
    x, y = cv2.Sobel(level, cv2.CV_32F, 1, 0), cv2.Sobel(level, cv2.CV_32F, 0, 1)
    x, y = cv2.patchNaNs(x, 0), cv2.patchNaNs(y, 0)
    power = x * x + y * y
    power += float(power.mean()) + 1e-20
    return cv2.merge([(x * x - y * y) / power, 2 * x * y / power])


def find_warp(
    targets: list[np.ndarray], draw: Callable[[int, np.ndarray], np.ndarray]
) -> np.ndarray | None:
    """Return the homography from the target to a band, or None if they have too little in common.

    `targets` are the target's edges at each level, and `draw(level, warp)` shows the band through
    a homography. Homographies work on shares of the frame, 0 to 1, so that they fit every level.
    """
    warp, agreed = np.eye(3), False
    for level, (target, (_, reach)) in enumerate(zip(targets, LEVELS, strict=True)):
        size, band = np.array(target.shape[1::-1]), edges(draw(level, warp))
        margin = max(3, round(reach * size.min() if level == 0 else reach * size[0]))
        if size.min() < 2 * margin + (PATCH if level else 8):
            continue
        if level == 0:
            step = np.eye(3)
            step[:2, 2] = _shift(target[margin:-margin, margin:-margin], band) or 0
        elif (fitted := _fit(target, band, margin)) is not None:
            step, agreed = fitted, True
        else:
            continue
        to_pixels = from_shares(*size)
        warp = warp @ np.linalg.inv(to_pixels) @ step @ to_pixels
    return warp if agreed else None


def from_shares(width: int, height: int) -> np.ndarray:
    """Return the matrix from shares of a frame to OpenCV's pixels."""
    return np.array([[width, 0, -0.5], [0, height, -0.5], [0, 0, 1]])


def _fit(target: np.ndarray, band: np.ndarray, margin: int) -> np.ndarray | None:
    """Fit a homography to the shifts of a grid of patches."""
    height, width = target.shape[:2]
    points, shifts = [], []
    for y in np.linspace(margin, height - margin - PATCH, 8).astype(int):
        for x in np.linspace(margin, width - margin - PATCH, 10).astype(int):
            around = band[y - margin : y + PATCH + margin, x - margin : x + PATCH + margin]
            if shift := _shift(target[y : y + PATCH, x : x + PATCH], around):
                points.append((x + (PATCH - 1) / 2, y + (PATCH - 1) / 2))
                shifts.append(shift)
    if len(points) < MIN_PATCHES:
        return None
    warp, fits = cv2.findHomography(np.array(points), np.add(points, shifts), cv2.RANSAC, 1.5)
    if warp is None or fits.sum() < max(MIN_PATCHES, len(points) / 3):
        return None
    # Patches from one part of the frame can send the far corners anywhere.
    corners = np.array([[[0, 0], [width, 0], [width, height], [0, height]]], float)
    moved = np.abs(cv2.perspectiveTransform(corners, warp) - corners).max()
    return warp if moved < 3 * margin else None


def _shift(patch: np.ndarray, around: np.ndarray) -> tuple[float, float] | None:
    """Return how far from the middle of `around` a patch fits, if clearly better than by chance."""
    scores = cv2.matchTemplate(around, patch, cv2.TM_CCOEFF_NORMED)
    _, best, _, (x, y) = cv2.minMaxLoc(scores)
    height, width = scores.shape
    if best < 8 / np.sqrt(patch[..., 0].size) or not (0 < x < width - 1 and 0 < y < height - 1):
        return None
    across, down = _peak(*scores[y, x - 1 : x + 2]), _peak(*scores[y - 1 : y + 2, x])
    return x + across - (width - 1) / 2, y + down - (height - 1) / 2


def _peak(before: float, best: float, after: float) -> float:
    return float((after - before) / (2 * (2 * best - before - after) + 1e-9))
