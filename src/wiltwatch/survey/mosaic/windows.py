"""The work on one window: read it, run the network, and note the ground that it covered."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
import rasterio.features
import shapely
from affine import Affine

from wiltwatch.core.progress import Progress
from wiltwatch.core.spool import Spool
from wiltwatch.core.threads import WARNING_FILTERS
from wiltwatch.geo.affine import apply
from wiltwatch.geo.boxes import Window
from wiltwatch.imagery.mosaic.damage import Lost
from wiltwatch.imagery.mosaic.reader import Mosaic
from wiltwatch.inference.card import Card
from wiltwatch.inference.engine import Engine
from wiltwatch.inference.tiling import Tiling
from wiltwatch.store.records import Picture, Plants
from wiltwatch.survey.common.resume import encode
from wiltwatch.survey.common.thumbnails import OVERVIEW_SIDE

COVERAGE_CELL = 4
"""Coverage is traced on cells of this many pixels."""


@dataclass(frozen=True, eq=False)
class Seen:
    """A window's imagery."""

    window: Window
    pixels: np.ndarray
    """The model's source bands."""
    view: np.ndarray
    """8-bit RGB, for people."""
    imaged: np.ndarray


@dataclass(frozen=True, eq=False)
class WindowResult:
    """What a window's core holds, as plain data in pixels of the mosaic."""

    found: Any
    """What the plan's `look` gave."""
    covered: list[shapely.Polygon]
    corner: tuple[int, int]
    thumbnail: np.ndarray
    """The core, shrunk for the overview."""


class Done(NamedTuple):
    """A finished window, as a worker sends it and the resume log keeps it."""

    window: Window
    record: bytes
    """The engine's name, and then the `WindowResult`'s fields if there is one."""
    lost: list[Lost]


@dataclass(frozen=True, eq=False)
class Joined:
    """The part of `Findings` that depends on the kind of model."""

    detections: Plants
    pictures: Mapping[int, Picture]
    measures: dict[str, np.ndarray] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    doubtful: shapely.Geometry = field(default_factory=shapely.Polygon)
    """The ground that the model cannot judge, in patches of any size."""


@dataclass(frozen=True, eq=False)
class WindowPlan(ABC):
    """How one kind of model goes over a mosaic. It is plain data, which any process can use."""

    card: Card
    threshold: float
    tiling: Tiling
    origin: tuple[int, int] = field(default=(0, 0), kw_only=True)
    """A corner of a core."""

    def version(self) -> list[object]:
        """Return all that a window's result depends on. Joining is never resumed."""
        own = (getattr(self, one.name) for one in fields(self) if not one.metadata.get("join"))
        return [type(self).__name__, *own]

    def windows(self, mosaic: Mosaic) -> set[Window]:
        """Return the windows whose cores meet a raster."""
        return {
            (x + self.origin[0], y + self.origin[1], width, height)
            for box in mosaic.footprints - self.origin * 2
            for x, y, width, height in self.tiling.windows(*box)
        }

    def core(self, pixels: np.ndarray) -> np.ndarray:
        """Return a window's pixels without the margin, if it has one."""
        return self.tiling.core(pixels) if self.tiling.margin else pixels

    def searched(self, imaged: np.ndarray) -> np.ndarray:
        """Return the ground of a window's core that the model judges."""
        return self.core(imaged)

    @abstractmethod
    def look(self, engine: Engine, seen: Seen) -> Any:
        """Run the network on a window, and return sequences of numeric arrays and bytes."""

    @abstractmethod
    def join(
        self, mosaic: Mosaic, results: Iterable[WindowResult], scratch: Spool, progress: Progress
    ) -> Joined:
        """Make one list from every window's result, taken once each in any order."""


def survey_window(
    mosaic: Mosaic, engine: Engine, plan: WindowPlan, window: Window, *, overview_shrink: int
) -> WindowResult | None:
    """Return nothing, without running the network, if the window's core is empty ground."""
    pixels, imaged = mosaic.read(*window)
    if not (searched := plan.searched(imaged)).any():
        return None
    view = mosaic.view(pixels)
    found = plan.look(engine, Seen(window, pixels, view, imaged))
    corner = (window[0] + plan.tiling.margin, window[1] + plan.tiling.margin)
    thumbnail = plan.core(view)
    for _ in range(overview_shrink.bit_length() - 1):  # halving is OpenCV's quickest reduction
        size = (-(-thumbnail.shape[1] // 2), -(-thumbnail.shape[0] // 2))
        thumbnail = cv2.resize(thumbnail, size, interpolation=cv2.INTER_AREA)
    return WindowResult(found, _trace(searched, corner), corner, thumbnail)


def do_window(mosaic: Mosaic, engine: Engine, plan: WindowPlan, window: Window) -> Done:
    """Run `survey_window`, and pack what it gives."""
    result = survey_window(mosaic, engine, plan, window, overview_shrink=overview_shrink(mosaic))
    parts = vars(result).values() if result else ()
    return Done(window, encode([engine.name, *parts]), mosaic.lost(window))


def overview_shrink(mosaic: Mosaic) -> int:
    """Return how many of the mosaic's pixels make one of the overview's: a power of two."""
    return 2 ** max(0, math.ceil(math.log2(max(mosaic.width, mosaic.height) / OVERVIEW_SIDE)))


def ground_bounds(mosaic: Mosaic, window: Window) -> tuple[float, float, float, float]:
    """Return west, south, east and north."""
    size, west, north = mosaic.resolution, mosaic.transform.c, mosaic.transform.f
    x, y, width, height = window
    return west + x * size, north - (y + height) * size, west + (x + width) * size, north - y * size


def on_ground(mosaic: Mosaic, geometry: Any) -> Any:
    """Move one shape, or an array of them, from the mosaic's pixels to its CRS."""
    return shapely.transform(geometry, partial(apply, mosaic.transform))


def footprint(mosaic: Mosaic) -> shapely.Geometry:
    """Return the ground within the rasters' bounds, empty pixels included."""
    corners = apply(mosaic.transform, mosaic.footprints.reshape(-1, 2)).reshape(-1, 4)
    return shapely.union_all(shapely.box(*corners.T))


def regions(values: np.ndarray, place: Affine) -> Iterator[tuple[shapely.Polygon, int]]:
    """Yield each connected run of a byte other than 0, and that byte."""
    with WARNING_FILTERS:
        shapes = list(rasterio.features.shapes(values, values > 0, transform=place))
    for shape, value in shapes:
        yield shapely.Polygon(shape["coordinates"][0], shape["coordinates"][1:]), int(value)


def _trace(imaged: np.ndarray, corner: tuple[int, int]) -> list[shapely.Polygon]:
    (x, y), (height, width) = corner, imaged.shape
    cells = imaged[COVERAGE_CELL // 2 :: COVERAGE_CELL, COVERAGE_CELL // 2 :: COVERAGE_CELL]
    if cells.all():
        return [shapely.box(x, y, x + width, y + height)]
    place = Affine(COVERAGE_CELL, 0, x, 0, COVERAGE_CELL, y)
    return [polygon for polygon, _ in regions(cells.astype(np.uint8), place)]
