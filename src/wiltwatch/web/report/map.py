"""The report's map, as SVG over the stored overview, and the hot spots that it marks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from markupsafe import Markup

from wiltwatch.store.records import OVERVIEW
from wiltwatch.store.survey import Survey
from wiltwatch.web.report.markup import jpeg_address, tag

HOT_SPOTS = 6
_LEAST_RADIUS_METRES = 25
_LEAST_TREES = 3
_STARTS = 40
_UNITS = 2000
"""The map's longer side in SVG units, to which positions are rounded."""
_MOST_NAMES = 60
_MOST_LINES = 3000


@dataclass(frozen=True)
class HotSpot:
    """A circle with many trees in it."""

    centre: tuple[float, float]
    radius: float
    trees: int


def hot_spots(centres: np.ndarray, ground: shapely.Geometry) -> list[HotSpot]:
    """Return the fullest circles that do not overlap, in order, sized to suit the ground."""
    if not len(centres):
        return []
    radius = max(_LEAST_RADIUS_METRES, _round_down(math.sqrt(ground.area) / 15))
    places = centres @ (1, 1j)
    _, cell, counts = np.unique(
        np.floor(centres / radius) @ (1, 1j), return_inverse=True, return_counts=True
    )
    circles = []
    for start in np.argsort(-counts, kind="stable")[:_STARTS]:
        middle = places[cell == start].mean()
        near = places[abs(places - middle) <= 3 * radius]
        for _ in range(2):  # drift off the grid, towards the thick of the trees
            middle = near[abs(near - middle) <= radius].mean()
        circles.append((int((abs(near - middle) <= radius).sum()), complex(middle)))
    spots: list[HotSpot] = []
    for trees, middle in sorted(circles, key=lambda circle: -circle[0]):
        apart = all(abs(middle - complex(*spot.centre)) >= 2 * radius for spot in spots)
        if apart and trees >= _LEAST_TREES:
            spots.append(HotSpot((middle.real, middle.imag), radius, trees))
    return spots[:HOT_SPOTS]


class Map:
    """Draws north up, over the imaged ground and any trees beyond it."""

    def __init__(self, survey: Survey, ground: shapely.Geometry, centres: np.ndarray) -> None:
        self._survey, self._ground = survey, ground
        corners = np.vstack([np.reshape(ground.bounds, (2, 2)), centres])
        pad = 0.03 * np.ptp(corners, axis=0).max()
        self._low, self._high = corners.min(axis=0) - pad, corners.max(axis=0) + pad
        self._unit = (self._high - self._low).max() / _UNITS
        self._width, self._height = ((self._high - self._low) / self._unit).round().astype(int)

    def draw(self, *layers: Markup) -> Markup:
        """Return a map, which refers to `base` for its imagery."""
        base, box = tag("use", href="#ground"), f"0 0 {self._width} {self._height}"
        return tag("svg", base, *layers, self._scale_bar(), viewBox=box, class_="map")

    def dots(self, groups: Mapping[str, np.ndarray], most: int = 18) -> Markup:
        """Draw points by colour. Those that would hide each other are drawn once."""
        crowd = max(1, sum(map(len, groups.values())))
        size = int(np.clip(_UNITS / 5 / math.sqrt(crowd), 4, most))
        step, paths = size // 2 * 2 if crowd > 5000 else 1, []
        for colour, points in groups.items():
            cells = np.unique(self._place(points) // step @ (1, 1j)) * step
            path = "".join(f"M{cell.real:.0f} {cell.imag:.0f}h0" for cell in cells.tolist())
            if size > 6:
                paths.append(tag("path", d=path, stroke="#111", stroke_width=size + 6))
            paths.append(tag("path", d=path, stroke=colour, stroke_width=size))
        return tag("g", *paths, class_="dots")

    def patches(self, groups: Mapping[str, np.ndarray]) -> Markup:
        """Draw polygons by colour."""
        paths = (tag("path", d=self._path(shapes), color=c) for c, shapes in groups.items())
        return tag("g", *paths, class_="patches")

    def numbers(self, points: np.ndarray) -> Markup:
        """Number some places from 1."""
        places = enumerate(self._place(points).tolist(), 1)
        return tag("g", *(tag("text", n, x=x, y=y + 18) for n, (x, y) in places), class_="spots")

    def lines(self, steps: np.ndarray) -> Markup:
        """Draw the longest of (n, 2, 2) straight lines."""
        longest = np.argsort(-np.linalg.norm(steps[:, 1] - steps[:, 0], axis=1))[:_MOST_LINES]
        ends = self._place(steps[longest]).reshape(-1, 4).tolist()
        return tag("path", d="".join("M{} {} {} {}".format(*end) for end in ends), class_="steps")

    def circles(self, spots: Sequence[HotSpot]) -> Markup:
        """Draw numbered hot spots."""
        parts = []
        for rank, spot in enumerate(spots, 1):
            (x, y), radius = self._place(np.array(spot.centre)), round(spot.radius / self._unit)
            parts += [
                tag("circle", cx=x, cy=y, r=radius),
                tag("text", rank, x=x, y=y - radius + 18),
            ]
        return tag("g", *parts, class_="spots")

    def areas(self) -> Markup:
        """Draw the areas' borders, and their names if they are few."""
        areas = self._survey.areas()
        shown = shapely.clip_by_rect(areas.outlines, *(self._low - 1), *(self._high + 1))
        seen = ~shapely.is_empty(shown)
        parts = [tag("path", d=self._path(shown[seen]))]
        if seen.sum() <= _MOST_NAMES:
            middles = self._place(shapely.get_coordinates(shapely.point_on_surface(shown[seen])))
            for name, (x, y) in zip(areas.names[seen], middles, strict=True):
                parts.append(tag("text", name, x=x, y=y))
        return tag("g", *parts, class_="areas")

    def base(self) -> Markup:
        """Return the imagery, which a page holds once however many maps it has."""
        outline = tag("path", d=self._path(np.array([self._ground])), clip_rule="evenodd")
        parts = [tag("rect", width=self._width, height=self._height, fill="#4a6350")]
        if overview := self._survey.picture(OVERVIEW):
            (x, bottom), (right, y) = self._place(np.reshape(overview.bounds, (2, 2)))
            address = jpeg_address(overview.jpeg)
            place = {"x": x, "y": y, "width": right - x, "height": bottom - y}
            parts.append(tag("image", href=address, preserveAspectRatio="none", **place))
        clipped = tag("g", *parts, id="ground", clip_path="url(#flown)")
        return tag("svg", tag("clipPath", outline, id="flown"), clipped, width=0, height=0)

    def _scale_bar(self) -> Markup:
        metres = _round_down(self._width * self._unit / 5)
        length, y = round(metres / self._unit), self._height - 24
        bar = tag("rect", x=10, y=y - 60, width=length + 28, height=74, rx=10)
        bar += tag("path", d=f"M24 {y - 14}v14h{length}v-14")
        return tag(
            "g", bar, tag("text", f"{metres:,g} m", x=24 + length // 2, y=y - 18), class_="bar"
        )

    def _place(self, points: np.ndarray) -> np.ndarray:
        corner = (self._low[0], self._high[1])
        return ((points - corner) * (1, -1) / self._unit).round().astype(int)

    def _path(self, shapes: np.ndarray) -> str:
        simple = shapely.simplify(shapes, self._unit, preserve_topology=False)
        rings = shapely.get_rings(shapely.get_parts(simple))
        points = (self._place(shapely.get_coordinates(ring)).ravel().tolist() for ring in rings)
        return "".join(f"M{' '.join(map(str, ring))}Z" for ring in points)


def _round_down(length: float) -> float:
    """Return 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(length))
    return power * max(digit for digit in (1, 2, 5) if digit * power <= length * 1.0001)
