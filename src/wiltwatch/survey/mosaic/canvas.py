"""The windows' cores stitched into one picture, which is kept on disk in compressed blocks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from isal import isal_zlib

from wiltwatch.core.spool import Span, Spool
from wiltwatch.geo.boxes import Window
from wiltwatch.imagery.io.jpeg import from_jpeg, to_jpeg

EMPTY = 255
"""In every plane, where the model judged nothing."""
_BLOCK = 256


class CanvasBlock(NamedTuple):
    """A square of a core, placed from the core's corner."""

    window: Window
    planes: bytes
    jpeg: bytes


def pack(view: np.ndarray, planes: np.ndarray | None = None) -> list[CanvasBlock]:
    """Compress a core's picture and its (planes, height, width) bytes."""
    blocks = []
    for y, x in product(*(range(0, side, _BLOCK) for side in view.shape[:2])):
        part = view[y : y + _BLOCK, x : x + _BLOCK]
        data = b""
        if planes is not None:
            data = isal_zlib.compress(planes[:, y : y + _BLOCK, x : x + _BLOCK].tobytes(), 1)
        blocks.append(CanvasBlock((x, y, part.shape[1], part.shape[0]), data, to_jpeg(part)))
    return blocks


class Canvas:
    """A mosaic-sized store. Takes windows' cores in any order, and reads any window back."""

    def __init__(self, scratch: Spool, planes: int = 0) -> None:
        self._scratch, self._planes = scratch, planes
        self._blocks: dict[tuple[int, int], list[tuple[Window, Span, Span]]] = defaultdict(list)

    def add(self, corner: tuple[int, int], blocks: list[CanvasBlock]) -> None:
        """Store what `pack` gave."""
        for (x, y, width, height), planes, jpeg in blocks:
            window = (x + corner[0], y + corner[1], width, height)
            stored = (window, self._scratch.put(planes), self._scratch.put(jpeg))
            for cell in _cells(window, _BLOCK):
                self._blocks[cell].append(stored)

    def tiles(self, side: int, corner: tuple[int, int] = (0, 0)) -> list[Window]:
        """Return the squares, on a grid through `corner`, that hold any block; row by row."""
        windows = {window for blocks in self._blocks.values() for window, _, _ in blocks}
        moved = ((x - corner[0], y - corner[1], width, height) for x, y, width, height in windows)
        cells = sorted({cell for window in moved for cell in _cells(window, side)})
        return [(x * side + corner[0], y * side + corner[1], side, side) for y, x in cells]

    def planes(self, window: Window) -> np.ndarray:
        """Return (planes, height, width) bytes."""
        planes = np.full((self._planes, window[3], window[2]), EMPTY, np.uint8)
        for shape, stored, _, into, part in self._under(window):
            block = np.frombuffer(isal_zlib.decompress(self._scratch.get(stored)), np.uint8)
            planes[:, *into] = block.reshape(-1, *shape)[:, *part]
        return planes

    def view(self, window: Window, wanted: Iterable[Window] | None = None) -> np.ndarray:
        """Return RGB. If only some parts of the window are `wanted`, the rest may be black."""
        view = np.zeros((window[3], window[2], 3), np.uint8)
        for _, _, stored, into, part in self._under(window, wanted):
            view[into] = from_jpeg(self._scratch.get(stored), bgr=True)[part]
        return cv2.cvtColor(view, cv2.COLOR_BGR2RGB)

    def _under(self, window: Window, wanted: Iterable[Window] | None = None) -> Iterator[tuple]:
        """Yield blocks' shapes and bytes, and the slices of the window and of them that meet."""
        column, row, width, height = window
        near = {
            block
            for part in wanted or [window]
            for cell in _cells(part, _BLOCK)
            for block in self._blocks.get(cell, ())
            if _meet(block[0], part)
        }
        for (x, y, across, down), planes, jpeg in near:
            left, right = max(x, column), min(x + across, column + width)
            top, bottom = max(y, row), min(y + down, row + height)
            if left < right and top < bottom:
                into = np.s_[top - row : bottom - row, left - column : right - column]
                part = np.s_[top - y : bottom - y, left - x : right - x]
                yield (down, across), planes, jpeg, into, part


def _meet(a: Window, b: Window) -> bool:
    return -b[2] < b[0] - a[0] < a[2] and -b[3] < b[1] - a[1] < a[3]


def _cells(window: Window, side: int) -> Iterator[tuple[int, int]]:
    x, y, width, height = window
    rows = range(y // side, (y + height - 1) // side + 1)
    return product(rows, range(x // side, (x + width - 1) // side + 1))
