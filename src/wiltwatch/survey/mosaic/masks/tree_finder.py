"""The crowns of one tile of a mask survey, each found whole and by one tile only."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from wiltwatch.geo.boxes import Window
from wiltwatch.survey.mosaic.canvas import EMPTY, Canvas
from wiltwatch.survey.mosaic.masks.crowns import Crown, each_crown, tidy

TILE = 1024
Source = Literal["given", "classes", "vegetation", "regions"]
"""Where a survey's crowns come from."""

_WIDEST = 3.5
"""A crown's most widths, in usual ones. What is larger is closed canopy."""
_LEAST_REACH = 512
_FAINTEST = 5
_SAMPLED_TILES, _MOST_CLOSED, _MOST_COVER = 5, 0.25, 0.8


@dataclass(frozen=True, eq=False)
class TreeFinder:
    """Finds the crowns in the stitched planes of a mask survey. Sizes are in pixels."""

    canvas: Canvas
    source: Source
    is_target: np.ndarray
    """For each byte of the class plane, 1 if it is a listed class."""
    threshold: float
    crown: float
    """The usual width of a crown."""
    region: float
    """The usual width of a diseased region."""
    least: float
    """The smallest diseased region's area."""

    def find(self, tile: Window) -> tuple[Window, np.ndarray, list[Crown]]:
        """Return a window around a tile, its planes, and the crowns centred in the tile.

        The window grows until no such crown is cut. A blob too large for that is cut at the tile.
        """
        reach = max(_LEAST_REACH, math.ceil(_WIDEST * self.crown))
        margin = min(max(32, math.ceil(_WIDEST * self.crown)), reach)
        while True:
            side = tile[2] + 2 * margin
            window = (tile[0] - margin, tile[1] - margin, side, side)
            planes, mine, cut = self.canvas.planes(window), [], False
            for crown in self._crowns(planes):
                (height, width), x, y = crown.own.shape, crown.x - margin, crown.y - margin
                if x >= tile[2] or y >= tile[3] or x + width <= 0 or y + height <= 0:
                    continue
                if max(width, height) >= reach:
                    mine += _within(crown, margin, tile[2])
                    continue
                cut |= min(crown.x, crown.y) == 0 or max(crown.x + width, crown.y + height) == side
                if 0 <= x + width // 2 < tile[2] and 0 <= y + height // 2 < tile[3]:
                    mine.append(crown)
            if not cut or margin == reach:
                return window, planes, mine
            margin = min(3 * margin, reach)

    def canopy(self, planes: np.ndarray) -> np.ndarray:
        """Return where there are crowns, healthy or not."""
        diseased = self.diseased(planes)
        canopy = diseased | (planes[2] == 1)
        if self.source == "vegetation":
            canopy = diseased | tidy(canopy, self.crown)
        return canopy & (planes[0] != EMPTY)

    def diseased(self, planes: np.ndarray) -> np.ndarray:
        """Return the pixels of the listed classes."""
        return cv2.LUT(planes[0], self.is_target).view(bool)

    def stands_apart(self) -> bool:
        """Tell whether the canopy is mostly single crowns, as in an orchard and not in a forest."""
        tiles, imaged, canopy, single = self.canvas.tiles(TILE), 0, 0, 0
        for tile in tiles[:: math.ceil(len(tiles) / _SAMPLED_TILES)]:
            planes = self.canvas.planes(tile)
            plants = self.canopy(planes)
            imaged += int((planes[0] != EMPTY).sum())
            canopy += int(plants.sum())
            crowns = each_crown(plants, self.crown)
            single += sum(int(crown.own.sum()) for crown in crowns if not self._closed(crown))
        return canopy < _MOST_COVER * imaged and single > (1 - _MOST_CLOSED) * canopy

    def _closed(self, crown: Crown) -> bool:
        return max(crown.own.shape) > _WIDEST * self.crown

    def _crowns(self, planes: np.ndarray) -> Iterator[Crown]:
        diseased, taken = self.diseased(planes), np.zeros(planes.shape[1:], bool)
        if self.source != "regions":
            for crown in each_crown(self.canopy(planes), self.crown):
                if not self._closed(crown):
                    taken[crown.box] |= crown.own
                    yield crown
        # Where no crown can be told from the next, a diseased region stands for its tree.
        for crown in each_crown(diseased & ~taken, self.region, self.least):
            taken[crown.box] |= crown.own
            yield crown
        # Fainter regions are stored too, so that the threshold can be lowered later.
        lowest = math.ceil(max(50 * self.threshold, _FAINTEST))  # whole, to compare as bytes
        faint = (planes[1] >= lowest) & (planes[1] != EMPTY)
        yield from each_crown(faint, self.region, self.least, taken)


def _within(crown: Crown, start: int, side: int) -> list[Crown]:
    """Return the separate pieces of a crown that lie in a square."""
    left, top = max(start - crown.x, 0), max(start - crown.y, 0)
    part = crown.own[top : start + side - crown.y, left : start + side - crown.x]
    pieces = each_crown(part, math.inf, 1)
    return [Crown(crown.x + left + x, crown.y + top + y, own) for x, y, own in pieces]
