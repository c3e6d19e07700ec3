"""Find feature points in a photo, and match them to those of another."""

from dataclasses import dataclass

import cv2
import numpy as np

from wiltwatch.imagery.io.resize import resize
from wiltwatch.imagery.photos.camera import Camera

PIXELS = 180_000
"""Photos are matched at this size, at which leaves blur into clumps that look alike from afar."""
MOST_FEATURES = 1200
FEWEST_MATCHES = 12
_RATIO = 0.85
_TURN = np.radians(25)
_MISS = 1.5


@dataclass(frozen=True, eq=False)
class Keypoints:
    """SIFT marks: (n, 2) pixels of the whole photo, (n,) radians and (n, 128) bytes."""

    pixels: np.ndarray
    angles: np.ndarray
    descriptors: np.ndarray


def matching_scale(camera: Camera) -> float:
    """Return the factor from a photo to the picture that is matched."""
    return min(1.0, (PIXELS / (camera.width * camera.height)) ** 0.5)


def find_features(picture: np.ndarray, camera: Camera) -> Keypoints:
    """Take the whole frame, grey or RGB, at any size and depth."""
    width, height = (round(side * matching_scale(camera)) for side in (camera.width, camera.height))
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) if picture.ndim == 3 else picture
    grey = resize(grey, width, height)
    if grey.dtype != np.uint8:
        grey = np.nan_to_num(grey)
        grey = (grey * (255 / max(np.percentile(grey, 99.5), 1e-9))).clip(0, 255).astype(np.uint8)
    sift = cv2.SIFT.create(0, 3, 0.01, 10, 1.6, cv2.CV_8U, True)
    marks, descriptors = sift.detectAndCompute(grey, None)
    if not marks:
        return Keypoints(np.empty((0, 2)), np.empty(0), np.empty((0, 128), np.uint8))
    x, y, angles, sizes, strengths = np.array(
        [(*m.pt, m.angle, m.size, m.response) for m in marks]
    ).T
    # The strongest marks are glints on leaves, which no other photo shows. Large ones last.
    best = np.argsort(-strengths * sizes**3, kind="stable")[:MOST_FEATURES]
    pixels = (np.column_stack([x, y]) + 0.5) * (camera.width / width, camera.height / height)
    return Keypoints(pixels[best], np.radians(angles[best], dtype=np.float32), descriptors[best])


def match_features(a: Keypoints, b: Keypoints, camera_a: Camera, camera_b: Camera) -> np.ndarray:
    """Return (n, 2) indices of marks that look alike and fit one movement of the camera.

    The recorded poses play no part, so a wrong yaw does no harm.
    """
    nothing = np.empty((0, 2), np.int32)
    if min(len(a.pixels), len(b.pixels)) < FEWEST_MATCHES:
        return nothing
    pairs = _alike(a.descriptors, b.descriptors)
    if len(pairs) < FEWEST_MATCHES:
        return nothing
    turns = a.angles[pairs[:, 0]] - b.angles[pairs[:, 1]]
    agree = np.cos(turns - np.radians(np.arange(0, 360, 5))[:, None]) > np.cos(_TURN)
    pairs = pairs[agree[agree.sum(axis=1).argmax()]]
    # SIFT reports a mark once for each of its directions.
    pairs = pairs[np.unique(a.pixels[pairs[:, 0]] @ (1, 1j), return_index=True)[1]]
    if len(pairs) < FEWEST_MATCHES:
        return nothing
    one = camera_a.rays(a.pixels[pairs[:, 0]])[:, :2].copy()
    other = camera_b.rays(b.pixels[pairs[:, 1]])[:, :2].copy()
    miss = _MISS / (camera_a.fx * matching_scale(camera_a))
    # Not a homography: crowns and the ground between them move differently.
    try:
        fits = cv2.findEssentialMat(one, other, np.eye(3), cv2.USAC_FAST, 0.999, miss, 300)[1]
    except cv2.error:  # it asserts where the marks are degenerate
        return nothing
    if fits is None or np.count_nonzero(fits) < max(FEWEST_MATCHES, len(pairs) / 3):
        return nothing
    return pairs[fits.ravel() > 0].astype(np.int32)


def _alike(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Pair marks that are each other's nearest by a margin, by the Hellinger distance."""
    one, other = (np.sqrt(d / d.sum(1, np.float32, keepdims=True).clip(1)) for d in (a, b))
    likeness, rows = one @ other.T, np.arange(len(a))
    nearest = likeness.argmax(axis=1)
    best = likeness[rows, nearest]
    mutual = best >= likeness.max(axis=0)[nearest]
    likeness[rows, nearest] = 0
    clear = 1 - best < _RATIO**2 * (1 - likeness.max(axis=1))
    return np.column_stack([rows, nearest])[mutual & clear]
