"""The work on one window: read it, detect, and note the ground that it covered."""

from dataclasses import dataclass

import cv2
import numpy as np
import rasterio.features
import shapely
from affine import Affine

from wiltwatch.boxes import Detections, Window, centres
from wiltwatch.imagery.mosaic import Mosaic
from wiltwatch.inference.engine import Engine
from wiltwatch.inference.tiling import Tiling
from wiltwatch.threads import WARNING_FILTERS

COVERAGE_CELL = 4
"""Coverage is traced on cells of this many pixels."""
CROWN_PICTURE = (64, 256)
"""The least and the most pixels across a crown's picture."""


@dataclass(frozen=True, eq=False)
class WindowResult:
    """What a window's core holds, in pixels of the mosaic."""

    found: Detections
    crowns: list[tuple[bytes, Window] | None]
    """A JPEG of each detection that is worth one, and the square that it shows."""
    covered: list[shapely.Polygon]
    corner: tuple[int, int]
    thumbnail: np.ndarray
    """The core, shrunk for the overview."""


def survey_window(
    mosaic: Mosaic,
    engine: Engine,
    tiling: Tiling,
    window: Window,
    *,
    picture_score: float,
    overview_shrink: int,
) -> WindowResult | None:
    """Return nothing, without running the network, if the window's core is empty ground."""
    pixels, imaged = mosaic.read(*window)
    if not tiling.core(imaged).any():
        return None
    found = tiling.claim(engine(pixels), window)
    x, y = (centres(found.boxes) - window[:2]).astype(int).T
    found = found[imaged[y, x]]
    corner = (window[0] + tiling.margin, window[1] + tiling.margin)
    crowns = [
        _crown_picture(pixels, window, box) if score >= picture_score else None
        for box, score in zip(found.boxes.tolist(), found.scores, strict=True)
    ]
    thumbnail = tiling.core(pixels)
    for _ in range(overview_shrink.bit_length() - 1):  # halving is OpenCV's quickest reduction
        size = (-(-thumbnail.shape[1] // 2), -(-thumbnail.shape[0] // 2))
        thumbnail = cv2.resize(thumbnail, size, interpolation=cv2.INTER_AREA)
    return WindowResult(found, crowns, _trace(tiling.core(imaged), corner), corner, thumbnail)


def to_jpeg(pixels: np.ndarray) -> bytes:
    """Encode RGB pixels."""
    colours = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", colours, (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()


def _crown_picture(pixels: np.ndarray, window: Window, box: list[float]) -> tuple[bytes, Window]:
    left, top, right, bottom = box
    side = max(CROWN_PICTURE[0], int(2 * max(right - left, bottom - top)))
    side = min(side, CROWN_PICTURE[1], *window[2:])
    x = min(max(round((left + right - side) / 2) - window[0], 0), window[2] - side)
    y = min(max(round((top + bottom - side) / 2) - window[1], 0), window[3] - side)
    return to_jpeg(pixels[y : y + side, x : x + side]), (x + window[0], y + window[1], side, side)


def _trace(imaged: np.ndarray, corner: tuple[int, int]) -> list[shapely.Polygon]:
    (x, y), (height, width) = corner, imaged.shape
    cells = imaged[COVERAGE_CELL // 2 :: COVERAGE_CELL, COVERAGE_CELL // 2 :: COVERAGE_CELL]
    if cells.all():
        return [shapely.box(x, y, x + width, y + height)]
    place = Affine(COVERAGE_CELL, 0, x, 0, COVERAGE_CELL, y)
    with WARNING_FILTERS:
        shapes = list(rasterio.features.shapes(cells.astype(np.uint8), cells, transform=place))
    return [shapely.Polygon(s["coordinates"][0], s["coordinates"][1:]) for s, _ in shapes]
