"""Which pixels hold imagery, and which are empty.

A pixel is empty if the file marks it so, or if it is part of a fill: a patch of one flat colour
that an export put where nothing was flown. Planes here are (bands, height, width).
"""

from collections import Counter
from collections.abc import Callable

import cv2
import numpy as np

SMALLEST_BLANK = 9
"""A black or white patch must be this many pixels across. Smaller ones are shadows and glints."""
_SMALLEST_FILL = 33
"""A patch of any other colour must hold a square of this many pixels across."""
_STEP, _FEWEST_CELLS = 4, 16
_JPEG_ERROR, _JPEG_BLOCK, _RINGING = 2, 16, 32
"""How far JPEG moves a flat colour, how far from an edge it disturbs it, and by how much."""
_DEEP_SHADOW, _DARK_WATER = 40, 128

Colour = tuple[float, ...]


def has_data(planes: np.ndarray, nodata: float | None, *, any_band: bool = False) -> np.ndarray:
    """Return where pixels are neither NaN nor nodata.

    Nodata must hold in every band, since one band of a picture may be at its darkest or brightest.
    With `any_band` one is enough, as for bands that were measured apart.
    """
    if planes.dtype.kind == "f":
        imaged = np.logical_and.reduce([np.isfinite(plane) for plane in planes])
    else:
        imaged = np.ones(planes.shape[1:], bool)
    if nodata is not None and not np.isnan(nodata):
        combine = np.logical_or if any_band else np.logical_and
        imaged &= ~combine.reduce([_equals(plane, nodata) for plane in planes])
    return imaged


def find_imaged(
    planes: np.ndarray,
    nodata: float | None,
    shown: np.ndarray | None = None,
    *,
    any_band: bool = False,
    is_photograph: Callable[[], bool] = lambda: False,
    smoothed: bool = False,
    smallest: int = SMALLEST_BLANK,
) -> np.ndarray | None:
    """Return where stored pixels hold imagery, or None if they surely all do.

    Args:
        planes: The values as they are stored.
        nodata: The file's value for empty ground.
        shown: Where the file's alpha and mask leave pixels in, if it has either.
        any_band: As for `has_data`.
        is_photograph: Asked when a flat colour is found. In a colour photograph, a fill may be
            of any colour. In other imagery it has one value in every band.
        smoothed: Lossy compression or averaging may have flattened real ground.
        smallest: The width of the smallest black or white patch that is a fill.
    """
    # Lone pixels of an 8-bit picture often have the nodata value by chance.
    by_patch = planes.dtype == np.uint8 and not any_band
    imaged = shown
    if planes.dtype.kind == "f" or (nodata is not None and not by_patch):
        imaged = has_data(planes, None if by_patch else nodata, any_band=any_band)
        if shown is not None:
            imaged &= shown
    colours = _flat_colours(planes, imaged)
    for colour, cells in colours.items():
        if _is_blank(colour, planes.dtype, nodata):
            fill = _blank_patches(_has_colour(planes, colour), smallest)
        elif (
            cells >= _FEWEST_CELLS
            and _may_be_fill(colour, colours, planes.dtype, smoothed)
            and ((len(colour) > 2 and len(set(colour)) == 1) or is_photograph())
        ):
            fill = _large_patches(_has_colour(planes, colour), smoothed)
        else:
            continue
        if smoothed and planes.dtype == np.uint8:
            fill = _with_ringing(fill, planes, colour)
        imaged = ~fill if imaged is None else imaged & ~fill
    return imaged


def find_flat(planes: np.ndarray, imaged: np.ndarray) -> np.ndarray:
    """Return the large flat patches of a lossy 8-bit picture, be they fills, water or shadow."""
    flat = np.zeros(imaged.shape, bool)
    for colour, cells in _flat_colours(planes, imaged).items():
        if cells >= _FEWEST_CELLS:
            patches = _large_patches(_has_colour(planes, colour), smoothed=True)
            flat |= _with_ringing(patches, planes, colour)
    return flat


def _equals(plane: np.ndarray, value: float) -> np.ndarray:
    """Compare in the plane's own type, which is quicker and is how the value was stored."""
    with np.errstate(over="ignore"):
        return plane == (int(value) if plane.dtype.kind != "f" and value % 1 == 0 else value)


def _flat_colours(planes: np.ndarray, imaged: np.ndarray | None) -> dict[Colour, float]:
    """Return the commonest colours of flat cells on a sparse grid, and about how many have each."""
    sparse = planes[:, ::_STEP, ::_STEP]
    first = np.ascontiguousarray(sparse[0])
    down, across = int(first.shape[0] > 1), int(first.shape[1] > 1)
    height, width = first.shape[0] - down, first.shape[1] - across
    corner = first[:height, :width]
    flat = (corner == first[down:, across:]) & (corner == first[down:, :width])
    flat &= corner == first[:height, across:]
    if imaged is not None:
        flat &= imaged[::_STEP, ::_STEP][:height, :width]
    rows, columns = np.divmod(np.flatnonzero(flat), width)
    every = max(1, len(rows) // 256)
    rows, columns = rows[::every], columns[::every]
    values = sparse[:, rows, columns]
    values = values[:, (values == sparse[:, rows + down, columns + across]).all(axis=0)]
    counts = Counter(map(tuple, values.T.tolist()))
    return {colour: count * every for colour, count in counts.most_common(4)}


def _is_blank(colour: Colour, dtype: np.dtype, nodata: float | None) -> bool:
    """Tell whether a colour is black, white or nodata, as exactly as JPEG keeps those."""
    blanks = [0] if dtype.kind == "f" else [0, np.iinfo(dtype).max]
    error = _JPEG_ERROR if dtype == np.uint8 else 0
    return any(
        all(abs(value - blank) <= error for value in colour)
        for blank in [*blanks, nodata]
        if blank is not None
    )


def _may_be_fill(
    colour: Colour, flat: dict[Colour, float], dtype: np.dtype, smoothed: bool
) -> bool:
    """Tell a fill from still water or deep shadow, which only smoothing makes perfectly flat."""
    if dtype != np.uint8 or len(colour) != 3:
        return True
    # Smoothed water falls into flat bands of nearly the same colour. A fill has only one.
    common = (other for other, cells in flat.items() if cells > flat[colour] / 10)
    if any(0 < np.abs(np.subtract(other, colour)).max() <= 4 for other in common):
        return False
    if not smoothed:
        return True
    (red, green, _), darkest, brightest = colour, min(colour), max(colour)
    if brightest <= _DEEP_SHADOW:  # which the sky makes blue, unless it is all but black
        return darkest == brightest > _DEEP_SHADOW / 2
    grey_or_pure = brightest - darkest <= _JPEG_ERROR or darkest <= _JPEG_ERROR
    return grey_or_pure or brightest >= _DARK_WATER or red > green


def _has_colour(planes: np.ndarray, colour: Colour) -> np.ndarray:
    return np.logical_and.reduce([*map(_equals, planes, colour)])


def _blank_patches(same: np.ndarray, narrowest: int) -> np.ndarray:
    """Return the patches of a mask that are at least so many pixels across."""
    if same.all():
        return same
    return cv2.morphologyEx(same.view(np.uint8), cv2.MORPH_OPEN, _square(narrowest)) > 0


def _large_patches(same: np.ndarray, smoothed: bool) -> np.ndarray:
    """Return the connected patches of a mask that are large, or that run on past its edge."""
    if same.all():
        return same
    count, found = cv2.connectedComponents(same.view(np.uint8), connectivity=4)
    labels = np.asarray(found, np.int32)
    large = np.zeros(count, bool)
    large[labels[cv2.erode(same.view(np.uint8), _square(_SMALLEST_FILL)) > 0]] = True
    if not smoothed or large.any():
        solid = cv2.erode(same.view(np.uint8), _square(SMALLEST_BLANK)) > 0
        for edge in (np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1]):
            large |= np.bincount(labels[edge][solid[edge]], minlength=count) >= SMALLEST_BLANK
    return large[labels]


def _with_ringing(fill: np.ndarray, planes: np.ndarray, colour: Colour) -> np.ndarray:
    """Widen a fill over the speckled strip that JPEG leaves between it and the imagery."""
    if fill.all() or not fill.any():
        return fill
    near = cv2.dilate(fill.view(np.uint8), _square(2 * _JPEG_BLOCK + 1)) > 0
    for plane, value in zip(planes, colour, strict=True):
        near &= (plane >= max(value - _RINGING, 0)) & (plane <= min(value + _RINGING, 255))
    closed = cv2.morphologyEx(near.view(np.uint8), cv2.MORPH_CLOSE, _square(3))
    widened = cv2.morphologyEx(closed, cv2.MORPH_OPEN, _square(SMALLEST_BLANK)) | fill
    if max(colour) - min(colour) > 4 * _RINGING:  # a strong colour also bleeds into the imagery
        widened = cv2.dilate(widened, _square(5))
    return widened > 0


def _square(side: int) -> np.ndarray:
    return np.ones((side | 1, side | 1), np.uint8)  # odd, so that opening shifts nothing
