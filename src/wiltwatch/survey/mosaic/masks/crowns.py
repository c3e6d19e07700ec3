"""Single crowns from a mask of canopy, and that mask from vegetation. All on plain arrays."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np

_SPECK, _HOLE = 0.04, 0.05
"""Of a square as wide as the usual crown: smaller blobs are dropped, and smaller holes filled."""
_NECK = 0.85
"""Two lobes are two trees if the way between them narrows to this share of the smaller."""
_ALONG = np.linspace(0, 1, 17)[:, None, None]
_LEAST_SEPARATION, _LEAST_GAP = 0.7, 0.1
_SHADE = 0.5
"""Of the sunlit plants' brightness. A shadow has their greenness, since leaves light it."""


class Crown(NamedTuple):
    """The corner of a crown's bounding box, and which of the box's pixels are its own."""

    x: int
    y: int
    own: np.ndarray

    @property
    def box(self) -> tuple[slice, slice]:
        """Its rows and columns."""
        return np.s_[self.y : self.y + self.own.shape[0], self.x : self.x + self.own.shape[1]]


class Vegetation(NamedTuple):
    """The rule that separates plants from ground and shadow in one scene."""

    bands: tuple[str, ...]
    level: float
    """The least greenness."""
    bright: int
    shade: float
    """The place of the band in which leaves are bright, and their least value there."""

    @classmethod
    def fit(cls, values: np.ndarray, bands: Sequence[str]) -> Self | None:
        """Learn from (n, bands) values; nothing if they show no plants on bare ground."""
        green = greenness(values, bands)
        if green is None or (level := vegetation_level(green)) is None:
            return None
        bright = list(bands).index("nir" if "nir" in bands else "green")
        shade = _SHADE * float(np.percentile(values[green > level, bright], 75))
        return cls(tuple(bands), level, bright, shade)

    def mask(self, pixels: np.ndarray) -> np.ndarray:
        """Return where (height, width, bands) pixels show plants."""
        green = greenness(pixels, self.bands)
        assert green is not None
        return (green > self.level) & (pixels[..., self.bright] > self.shade)


def find_crowns(canopy: np.ndarray, crown: float, least: float | None = None) -> np.ndarray:
    """Number the crowns of a boolean mask from 1, splitting those that touch; 0 is no crown.

    `crown` is the usual width in pixels, and `least` the fewest pixels of a crown. Each blob is
    split by its own shape alone, so it gives the same crowns wherever a picture is cut around it.
    """
    labels = np.zeros(canopy.shape, np.int32)
    for number, found in enumerate(each_crown(canopy, crown, least), 1):
        labels[found.box][found.own] = number
    return labels


def each_crown(
    canopy: np.ndarray, crown: float, least: float | None = None, taken: np.ndarray | None = None
) -> Iterator[Crown]:
    """Yield the crowns that `find_crowns` numbers, but none from a blob that meets `taken`."""
    blobs, stats = _blobs(canopy)
    free = np.ones(len(stats) + 1, bool)
    if taken is not None:
        free[blobs.ravel()[np.flatnonzero(taken)]] = False
    least = _SPECK * crown**2 if least is None else least
    for blob, (x, y, width, height, area) in enumerate(stats.tolist(), 1):
        if area < least or not free[blob]:
            continue
        own = blobs[y : y + height, x : x + width] == blob
        parts = _split(own, crown) if max(width, height) > crown else None
        if parts is None:
            yield Crown(x, y, own)
            continue
        order = np.argsort(parts, kind="stable")
        places = np.argwhere(own)[order]
        for part in np.split(places, np.flatnonzero(np.diff(parts[order])) + 1):
            rows, columns = part.T
            top, left = int(rows[0]), int(columns.min())
            piece = np.zeros((rows[-1] - top + 1, columns.max() - left + 1), bool)
            piece[rows - top, columns - left] = True
            yield Crown(x + left, y + top, piece)


def greenness(pixels: np.ndarray, bands: Sequence[str]) -> np.ndarray | None:
    """Return NDVI of (..., bands) values, or else green leaf index; nothing if neither can be."""
    have = set(bands)

    def band(name: str) -> np.ndarray:
        return pixels[..., list(bands).index(name)].astype(np.float32)

    if {"nir", "red"} <= have:
        leaf, rest = band("nir"), band("red")
    elif {"green", "red"} <= have:
        leaf, rest = band("green"), band("red")
        rest = (rest + band("blue")) / 2 if "blue" in have else rest
    else:
        return None
    return (leaf - rest) / np.maximum(leaf + rest, 1e-6)


def vegetation_level(values: np.ndarray) -> float | None:
    """Return the greenness that parts plants from ground (Otsu's), if the two stand well apart."""
    if len(values := values[np.isfinite(values)]) < 2:
        return None
    values = np.sort(values.clip(*np.percentile(values, [1, 99]))).astype(float)
    below = np.arange(1, len(values))
    sums = values.cumsum()[:-1]
    gaps = (values.sum() - sums) / below[::-1] - sums / below
    between = below * below[::-1] * gaps**2 / len(values) ** 2
    at = int(between.argmax())
    if gaps[at] < _LEAST_GAP or between[at] < _LEAST_SEPARATION * values.var():
        return None
    return float(sums[at] / below[at] + gaps[at] / 2)


def tidy(vegetation: np.ndarray, crown: float) -> np.ndarray:
    """Smooth away the shadows and weeds that are much smaller than a crown of so many pixels."""
    side = int(crown / 6) | 1
    return cv2.blur(vegetation.astype(np.uint8) * np.uint8(255), (side, side)) > 127


def _blobs(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the blobs from 1, and give each one's x, y, width, height and area.

    OpenCV's own figures visit every pixel, and take several times as long as these from runs.
    """
    plane = np.ascontiguousarray(mask, bool).view(np.uint8)
    count, blobs = cv2.connectedComponents(plane)
    padded = cv2.copyMakeBorder(plane, 0, 0, 1, 1, cv2.BORDER_CONSTANT).ravel()
    rows, edges = np.divmod(np.flatnonzero(padded[1:] != padded[:-1]), plane.shape[1] + 2)
    rows, starts, ends = rows[::2], edges[::2], edges[1::2]
    owners = blobs[rows, starts].astype(np.intp) - 1
    low, high = np.full((2, count - 1), max(plane.shape)), np.zeros((2, count - 1), int)
    for axis, (first, last) in enumerate(((starts, ends), (rows, rows + 1))):
        np.minimum.at(low[axis], owners, first)
        np.maximum.at(high[axis], owners, last)
    areas = np.bincount(owners, ends - starts).astype(int)
    return blobs, np.column_stack([*low, *(high - low), areas])


def _split(blob: np.ndarray, crown: float) -> np.ndarray | None:
    """Return the crown of each of a blob's pixels; nothing if it is one crown."""
    solid = cv2.copyMakeBorder(blob.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    count, gaps, stats, _ = cv2.connectedComponentsWithStats(1 - solid, connectivity=4)
    if count > 2:  # 1 is the outside
        holes = (stats[:, cv2.CC_STAT_AREA] < _HOLE * crown**2) & (np.arange(count) > 1)
        solid[holes[np.asarray(gaps, np.int32)]] = 1
    depth = cv2.distanceTransform(solid, cv2.DIST_L2, cv2.DIST_MASK_5)
    middles = _middles(depth, crown)
    if len(middles) < 2:
        return None
    # A pixel goes to the nearest of the discs that fit around the middles.
    discs = np.zeros(solid.shape, np.int32)
    for number, (y, x) in enumerate(middles, 1):
        cv2.circle(discs, (x, y), int(0.7 * depth[y, x]), (number,), -1)
    _, nearest = cv2.distanceTransformWithLabels(
        (discs == 0).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5, labelType=cv2.DIST_LABEL_PIXEL
    )
    owners = np.zeros(nearest.max() + 1, np.min_scalar_type(len(middles)))
    owners[nearest[discs > 0]] = discs[discs > 0]
    return owners[nearest[1:-1, 1:-1][blob]]


def _middles(depth: np.ndarray, crown: float) -> list[list[int]]:
    """Return the row and column of each crown's middle, given each pixel's depth in the blob."""
    side = max(3, int(crown / 3) | 1)
    peaks = (depth == cv2.dilate(depth, np.ones((side, side), np.uint8))) & (depth > 0.15 * crown)
    places = np.argwhere(peaks)
    if len(places) < 2:
        return []
    places = places[np.argsort(-depth[peaks], kind="stable")]
    free, middles = np.ones(len(places), bool), []
    heights = depth[places[:, 0], places[:, 1]]
    while free.any():
        best = int(free.argmax())
        middles.append(places[best].tolist())
        steps, radius = places - places[best], heights[best]
        apart = np.hypot(*steps.T)
        free &= apart >= max(0.5 * crown, radius)
        # With no neck between them, only peaks far along a hedge are further trees.
        near = np.flatnonzero(free & (apart < max(1.5 * crown, 3 * radius)))
        ways = (places[best] + _ALONG * steps[near]).round().astype(int)
        free[near] = depth[ways[..., 0], ways[..., 1]].min(axis=0) < _NECK * heights[near]
    return middles
