"""Plain pictures laid side by side on a board, so that the review page can label them.

The board's units stand in for metres. Each picture fills one plot.
"""

import math
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from rasterio.crs import CRS
from rasterio.errors import RasterioError

from wiltwatch.core.addresses import Address
from wiltwatch.core.files import staged_files
from wiltwatch.core.progress import Progress
from wiltwatch.core.threads import map_threads
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.jpeg import to_jpeg
from wiltwatch.imagery.io.opening import open_quietly, source_of
from wiltwatch.imagery.io.pictures import (
    PICTURE_SUFFIXES,
    find_pictures,
    picture_size,
    read_picture,
)
from wiltwatch.store.create import create_survey
from wiltwatch.store.records import OVERVIEW, Picture, Plants
from wiltwatch.survey.common.imagery_links import first_settings, folder_record
from wiltwatch.survey.common.thumbnails import OVERVIEW_SIDE
from wiltwatch.survey.display.ground import Ground

LABELS_FILE = "labels.gpkg"
"""Not survey.gpkg, so that no command takes the board's units for places on Earth."""
_CELL, _LONGER_SIDE = 50, 48
_MOST_PIXELS = 2400
_ANY_CRS_IN_METRES = 3857


class Board(Ground):
    """The pictures of a labelling, in rows from the top left."""

    def __init__(self, records: list[dict[str, Any]], folder: Path) -> None:
        self.paths = [folder / record["file"] for record in records]
        self.sizes = np.array([(record["width"], record["height"]) for record in records])
        self.resolution = _LONGER_SIDE / min(float(np.median(self.sizes.max(axis=1))), _MOST_PIXELS)
        rows, columns = np.divmod(np.arange(len(records)), math.ceil(math.sqrt(len(records))))
        self.plots = np.column_stack([columns, -1 - rows])
        half = self.sizes / self.sizes.max(axis=1, keepdims=True) * _LONGER_SIDE / 2
        middles = (self.plots + 0.5) * _CELL
        self.bounds = np.hstack([middles - half, middles + half])
        self._index = shapely.STRtree(shapely.box(*self.bounds.T))
        self._decoded, self._lock = lru_cache(24)(self._decode), threading.Lock()

    def draw(self, size: float, left: int, top: int, side: int) -> np.ndarray:
        canvas = np.zeros((side, side, 3), np.uint8)
        square = shapely.box(left * size, -(top + side) * size, (left + side) * size, -top * size)
        for number in self._index.query(square).tolist():
            with self._lock:
                pixels = self._decoded(number, size)
            self.paste(number, pixels, canvas, size, left, top)
        return canvas

    def paste(
        self, number: int, pixels: np.ndarray, canvas: np.ndarray, size: float, left: int, top: int
    ) -> None:
        """Draw one picture at its place on a canvas whose pixels are `size` units wide."""
        west, south, east, north = self.bounds[number] / size
        across, down = (east - west) / pixels.shape[1], (north - south) / pixels.shape[0]
        x, y = west - left + (across - 1) / 2, -north - top + (down - 1) / 2
        place = np.array([[across, 0, x], [0, down, y]])
        shape = canvas.shape[1::-1]
        cv2.warpAffine(pixels, place, shape, canvas, borderMode=cv2.BORDER_TRANSPARENT)

    def to_pixels(self, number: int, boxes: np.ndarray) -> np.ndarray:
        """Return (n, 4) boxes on the board as xmin, ymin, xmax and ymax in one picture."""
        west, south, east, north = self.bounds[number]
        shares = (boxes[:, [0, 3, 2, 1]] - (west, north) * 2) / ((east - west, south - north) * 2)
        return shares.clip(0, 1) * np.tile(self.sizes[number], 2)

    def _decode(self, number: int, size: float) -> np.ndarray:
        scale = _LONGER_SIDE / size / self.sizes[number].max()
        return read_picture(self.paths[number], min(1, scale))


def record_in(folder: str | Path) -> Path:
    """Return the labels.gpkg of a labelling of plain pictures, or else the survey's own folder."""
    labels = Path(folder) / LABELS_FILE
    return labels if labels.is_file() else Path(folder)


def plain_pictures(paths: Sequence[Path]) -> list[Path]:
    """Return the pictures in these files and folders, or none if any of them is on a map."""
    if any(isinstance(path, Address) or not path.exists() for path in paths):
        return []
    files = [file for path in paths for file in (find_pictures(path) if path.is_dir() else [path])]
    if any(file.suffix.lower() not in PICTURE_SUFFIXES or _is_on_a_map(file) for file in files):
        return []
    return list(dict.fromkeys(files))


def _is_on_a_map(path: Path) -> bool:
    with suppress(RasterioError, WiltwatchError), open_quietly(source_of(path)) as file:
        return not file.transform.is_identity or bool(file.gcps[0] or file.rpcs)
    return False


def create_board(
    paths: Sequence[Path], folder: Path, classes: list[str], progress: Progress
) -> None:
    """Write labels.gpkg in `folder`, for these pictures and with no label yet."""
    paths = [path.absolute() for path in paths]
    root = Path(os.path.commonpath([path.parent for path in paths]))
    records = [
        {"file": path.relative_to(root).as_posix(), "bytes": path.stat().st_size}
        | dict(zip(("width", "height"), picture_size(path), strict=True))
        for path in paths
    ]
    board = Board(records, root)
    extent = float(board.plots[:, 0].max() + 1) * _CELL
    size = max(extent / OVERVIEW_SIDE, board.resolution)

    def small(number: int) -> np.ndarray:
        return read_picture(paths[number], min(1, _LONGER_SIDE / size / board.sizes[number].max()))

    side = math.ceil(extent / size)
    canvas = np.zeros((side, side, 3), np.uint8)
    for number, pixels in enumerate(map_threads(small, range(len(paths)), "Reading", progress)):
        board.paste(number, pixels, canvas, size, 0, 0)
    overview = Picture(to_jpeg(canvas), (0, -side * size, side * size, 0))
    settings = first_settings(CRS.from_epsg(_ANY_CRS_IN_METRES)) | {
        "unit": "picture",
        "pictures": records,
        "picture_folder": folder_record(root, folder),
        "resolution": _CELL / 1000,
        "classes": classes,
        "look_alikes": [],
        "threshold": 0.5,
        "model": None,
    }
    none = Plants(*(np.empty(0, kind) for kind in (np.int64, object, object, float)))
    coverage = shapely.MultiPolygon(list(shapely.box(*board.bounds.T)))
    with staged_files(folder) as staged:
        create_survey(staged / LABELS_FILE, none, coverage, {OVERVIEW: overview}, settings)
