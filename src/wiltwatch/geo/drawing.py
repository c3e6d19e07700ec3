"""What the printed maps share: outlines as SVG, and labels of which none covers another."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import shapely

_SIDES = ((0, 0), (0, -1), (0, 1), (1, 0), (-1, 0), (1, -1), (-1, -1), (1, 1), (-1, 1))


def svg_path(shapes: shapely.Geometry | np.ndarray) -> str:
    """Return polygons, which are in the map's units already, as the `d` of an SVG path."""
    simple = shapely.simplify(shapes, 1, preserve_topology=False)
    rings = shapely.get_rings(shapely.get_parts(simple))
    points = (shapely.get_coordinates(ring).round().astype(int).ravel().tolist() for ring in rings)
    return "".join(f"M{' '.join(map(str, ring))}Z" for ring in points)


class LabelPlacer:
    """Hands out free room on a map, in the order asked. Positions are x right and y down."""

    def __init__(self, width: float, height: float, font_size: float) -> None:
        self._width, self._height, self._font_size = width, height, font_size
        self._taken: list[Sequence[float]] = []

    def reserve(self, left: float, top: float, right: float, bottom: float) -> None:
        """Keep labels off a rectangle."""
        self._taken.append((left, top, right, bottom))

    def place(self, text: str, x: float, y: float, gap: float = 0) -> tuple[int, int] | None:
        """Return the middle of a label near a point, or None if there is no room for it.

        With a `gap`, the label lies that far beside the point. Without, it may lie on it.
        """
        half_width, half_height = self._text_width(text) / 2, 0.7 * self._font_size
        for across, down in _SIDES[1:] if gap else _SIDES:
            left = x + across * (half_width + gap) - half_width
            top = y + down * (half_height + gap) - half_height
            if not gap:  # a label on the map's edge slides inwards
                left = min(max(left, 0), self._width - 2 * half_width)
                top = min(max(top, 0), self._height - 2 * half_height)
            box = (left, top, left + 2 * half_width, top + 2 * half_height)
            if self._is_free(*box):
                self.reserve(*box)
                return round(left + half_width), round(top + half_height)
        return None

    def _text_width(self, text: str) -> float:
        """Return a width that bold text in the usual sans-serif fonts does not pass."""
        wide = sum(unicodedata.east_asian_width(c) in "WF" or c in "MWmw@%" for c in text)
        return self._font_size * (1.1 * wide + 0.72 * (len(text) - wide) + 0.3)

    def _is_free(self, left: float, top: float, right: float, bottom: float) -> bool:
        if left < 0 or top < 0 or right > self._width or bottom > self._height:
            return False
        for west, north, east, south in self._taken:
            if left < east and right > west and top < south and bottom > north:
                return False
        return True
