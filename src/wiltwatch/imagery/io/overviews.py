"""Check a raster's overviews against its pixels, since they may be left from an older picture."""

import math
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from rasterio.errors import RasterioIOError
from rasterio.io import DatasetReader

from wiltwatch.imagery.io.opening import open_quietly
from wiltwatch.imagery.io.valid import has_data

_PATCH = 128
"""The side of a compared patch, in the full image's pixels."""
_FEWEST_PATCHES, _MOST_PATCHES, _PIXELS_A_PATCH = 4, 32, 2**24
_CELL = 8
_DETAIL_ERROR, _CELL_ERROR, _SHADE_ERROR = 0.03, 0.75, 0.03
"""How far pixels and cells may differ, in standard deviations, and the share allowed on top."""


def has_older_overviews(path: Path) -> bool:
    """Tell whether an image was written after the .ovr file beside it."""
    return _is_older(Path(f"{path}.ovr"), path, seconds=2)


def has_older_mask(path: Path) -> bool:
    """Tell whether an image was written after the .msk file beside it, and not in one go."""
    return _is_older(Path(f"{path}.msk"), path, seconds=120)


def _is_older(side: Path, image: Path, seconds: float) -> bool:
    return side.is_file() and side.stat().st_mtime < image.stat().st_mtime - seconds


def shows_same_ground(
    full: DatasetReader, overview: DatasetReader, bands: Sequence[int], detail: int = 0
) -> bool:
    """Compare patches spread over an overview with the average of the pixels under them.

    With `detail`, squares of that many of its pixels across must agree closely. An overview then
    also fails if it was made by picking pixels, or was compressed hard. A person would not notice
    that, but a model finds other trees in it.
    """
    factor = full.width / overview.width
    side = min(max(2, 2 * detail, round(_PATCH / factor)), *overview.shape)
    count = int(np.clip(full.width * full.height / _PIXELS_A_PATCH, _FEWEST_PATCHES, _MOST_PATCHES))
    columns, rows = overview.width // side, overview.height // side
    # This sequence spreads any number of points evenly over a square.
    shares = (0.5 + np.outer(np.arange(4 * count), [0.7548777, 0.5698403])) % 1
    corners = dict.fromkeys((int(x * columns) * side, int(y * rows) * side) for x, y in shares)
    verdicts = (_compare(full, overview, bands, corner, side, detail) for corner in corners)
    return all(islice((same for same in verdicts if same is not None), count))


def read_shrunk(
    file: DatasetReader, bands: Sequence[int], shape: tuple[int, int]
) -> "np.ma.MaskedArray":  # quoted, since NumPy loads that module only on first use
    """Read whole bands at a smaller (height, width), through the overviews only if they agree."""
    options = {"out_shape": (len(bands), *shape), "masked": True}
    if file.overviews(1) and file.driver != "JP2OpenJPEG":
        with open_quietly(file.name, overview_level=0) as overview:
            trusted = shows_same_ground(file, overview, bands)
        if not trusted:
            with open_quietly(file.name, overview_level=-1) as bare:
                return bare.read(bands, **options)
    return file.read(bands, **options)


def _compare(
    full: DatasetReader,
    overview: DatasetReader,
    bands: Sequence[int],
    corner: tuple[int, int],
    side: int,
    detail: int,
) -> bool | None:
    """Tell whether one patch agrees. Return None if it is empty in both, or cannot be read."""
    left, top = corner
    columns, across = _overlaps(left, side, full.width / overview.width, full.width)
    rows, down = _overlaps(top, side, full.height / overview.height, full.height)
    try:
        pixels = full.read(bands, window=(rows, columns))
    except RasterioIOError:
        return None
    try:
        stored = overview.read(bands, window=((top, top + side), (left, left + side)))
    except RasterioIOError:
        return False
    imaged, shown = (has_data(p, full.nodata) & p.any(axis=0) for p in (pixels, stored))
    share = down @ imaged.astype(np.float32) @ across.T
    if not (share > 0.999).any():
        return None if shown.mean() < 0.5 or imaged.any() else False
    # Writers average the pixels along the edge of the imagery each in their own way.
    inside = share > 0.999
    expected = down @ np.where(imaged, pixels, 0).astype(float) @ across.T
    errors = (np.where(shown, stored, 0) - expected) * inside
    spread = float(pixels[:, imaged].std(axis=1, dtype=float).mean())
    floor = _SHADE_ERROR * float(np.abs(expected[:, inside]).mean())
    rounding = 0 if pixels.dtype.kind == "f" else 1
    if detail:
        squares = _cell_means(errors, detail)[:, _cell_means(inside[None], detail)[0] > 0]
        if np.sqrt((squares**2).mean()) > _DETAIL_ERROR * spread + rounding + floor / 10:
            return False
    floor += rounding
    worst = np.abs(_cell_means(errors, _CELL)).max()
    shade = np.abs(errors[:, inside].mean(axis=1)).max()
    chance = 4 * spread / math.sqrt(inside.sum())  # of an overview that picked its pixels
    return bool(worst <= _CELL_ERROR * spread + chance + floor and shade <= chance + floor)


def _cell_means(planes: np.ndarray, cell: int) -> np.ndarray:
    """Average square planes over cells. Those at the far edges count as padded with 0."""
    cell = min(cell, planes.shape[1])
    pad = -planes.shape[1] % cell
    padded = np.pad(planes, ((0, 0), (0, pad), (0, pad)))
    cells = padded.shape[1] // cell
    return padded.reshape(-1, cells, cell, cells, cell).mean(axis=(2, 4))


def _overlaps(
    start: int, count: int, factor: float, length: int
) -> tuple[tuple[int, int], np.ndarray]:
    """Return the full image's span under some overview pixels, and the weights that average it."""
    edges = (start + np.arange(count + 1)) * factor
    first, last = int(edges[0]), min(math.ceil(edges[-1]), length)
    covered = np.clip(edges[:, None] - np.arange(first, last), 0, 1)
    return (first, last), np.diff(covered, axis=0) / factor
