"""Turn ground positions into the SVG paths and labels of the report's maps."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import shapely

from wiltwatch.geo.drawing import LabelPlacer, svg_path
from wiltwatch.web.report.hot_spots import round_down

FONT = 64
"""The labels' largest size in map units, which is 11 pixels on a phone."""
_UNITS = 2000
"""The map's width in SVG units, to which positions are rounded."""
_SHAPES = (0.45, 1.3)
"""The least and the most height of a map, as a share of its width."""
_MOST_LABELS, _LONGEST_LABEL = 30, 16
_MOST_LINES = 3000


class MapLabel(NamedTuple):
    """Text and the place of its middle."""

    text: str
    x: int
    y: int
    kind: str


class Map:
    """A north-up frame around the imaged ground and any trees beyond it."""

    def __init__(self, ground: shapely.Geometry, centres: np.ndarray) -> None:
        corners = np.vstack([np.reshape(ground.bounds, (2, 2)), centres])
        middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
        width, height = 1.06 * np.ptp(corners, axis=0)
        size = np.array([max(width, height / _SHAPES[1]), max(height, width * _SHAPES[0])])
        self.frame = shapely.box(*(middle - size / 2), *(middle + size / 2))
        self._corner, self._unit = middle + size * (-0.5, 0.5), size[0] / _UNITS
        self.width, self.height, self.font = _UNITS, round(size[1] / self._unit), FONT
        self.bar_metres = round_down(size[0] / 4)
        self.bar = self.length(self.bar_metres)
        self.bar_box = max(self.bar, 340) + 40

    def place(self, points: np.ndarray) -> np.ndarray:
        """Return points on the ground as whole x and y on the map."""
        return ((np.asarray(points) - self._corner) * (1, -1) / self._unit).round().astype(int)

    def length(self, metres: float) -> int:
        """Return a length on the ground in the map's units."""
        return round(metres / self._unit)

    def rectangle(self, bounds: tuple[float, ...]) -> dict[str, int]:
        """Return the x, y, width and height of ground bounds."""
        (x, bottom), (right, y) = self.place(np.reshape(bounds, (2, 2))).tolist()
        return {"x": x, "y": y, "width": right - x, "height": bottom - y}

    def path(self, shapes: shapely.Geometry | np.ndarray) -> str:
        """Return the outlines of polygons."""
        return svg_path(shapely.transform(shapes, lambda points: self.place(points).astype(float)))

    def dot_size(self, crowd: int, most: int = 26) -> int:
        """Return a width of dots that suits their number."""
        return int(np.clip(_UNITS / 5 / math.sqrt(max(crowd, 1)), 4, most))

    def dots(self, points: np.ndarray) -> str:
        """Return a path of points. In a crowd, those that would hide each other are drawn once."""
        step = self.dot_size(len(points)) // 2 * 2 if len(points) > 5000 else 1
        cells = np.unique(self.place(points) // step @ (1, 1j)) * step
        return "".join(f"M{cell.real:.0f} {cell.imag:.0f}h0" for cell in cells.tolist())

    def lines(self, steps: np.ndarray) -> str:
        """Return a path of the longest of (n, 2, 2) straight lines."""
        longest = np.argsort(-np.linalg.norm(steps[:, 1] - steps[:, 0], axis=1))[:_MOST_LINES]
        ends = self.place(steps[longest]).reshape(-1, 4).tolist()
        return "".join("M{} {} {} {}".format(*end) for end in ends)

    def labels(self, wanted: Iterable[tuple[str, Iterable[float], str]]) -> list[MapLabel]:
        """Place texts, each with its ground point and kind. The later ones may find no room."""
        placer, placed = LabelPlacer(self.width, self.height, FONT), []
        placer.reserve(0, self.height - 130, self.bar_box + 10, self.height)
        for text, point, kind in wanted:
            short = text if len(text) <= _LONGEST_LABEL else f"{text[:5]}…{text[-9:]}"
            if place := placer.place(short, *self.place(np.array(point)).tolist()):
                placed.append(MapLabel(short, *place, kind))
            if len(placed) == _MOST_LABELS:
                break
        return placed
