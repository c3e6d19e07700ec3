"""NNDiffuse's inner loops (Sun, Chen and Messinger, 2014).

A cell is one multispectral pixel, and holds ratio x ratio panchromatic ones. Fine images are kept
as phases, (ratio, ratio, rows, columns), where [a, b] is pixel (a, b) of every cell: then `LANES`
neighbouring cells do the same sums at once. Arrays are contiguous float32. Rows run on into each
other, so the outermost cells of a result mean nothing.
"""

from typing import Any

import numpy as np
from numba import njit

from wiltwatch.kernels.lanes import (
    LANES,
    LOG2_E,
    NO_SUBNORMALS,
    accumulate,
    at_least,
    exp2,
    fill,
    inlined,
    load,
    repeat,
    store,
    swap_float_mode,
)

SPREAD = 0.62
"""The spatial smoothness, in cells."""
_FLOOR, _BARRED = 1e-12, 1e30
Array = np.ndarray
_compiled: Any = njit(nogil=True, cache=True, error_model="numpy")


def to_phases(fine: Array, ratio: int) -> Array:
    """Rearrange a (height, width) image."""
    cells = fine.reshape(fine.shape[0] // ratio, ratio, -1, ratio)
    return np.ascontiguousarray(cells.transpose(1, 3, 0, 2), np.float32)


def diffuse(pan: Array, spectra: Array, valid: Array) -> Array:
    """Return each fine pixel's weighted mean of the nine cells around it, as (bands, *phases).

    `spectra` is (bands, rows, columns) and finite. Cells that are not `valid` get no weight.
    """
    ratio, (rows, columns) = len(pan), valid.shape
    if pan.shape != (ratio, ratio, rows, columns) or spectra.shape[1:] != valid.shape:
        raise ValueError(f"{pan.shape} and {spectra.shape} are not the same cells.")
    _require_room(valid.shape)
    away = np.arange(-1, 2) * ratio + (ratio - 1) / 2 - np.arange(ratio)[:, None]
    nearness = (-LOG2_E * (away / (SPREAD * ratio)) ** 2).astype(np.float32)
    out = np.zeros((len(spectra), *pan.shape), np.float32)
    barred = np.where(valid, np.float32(0), np.float32(_BARRED))
    _diffuse(_plain(pan), _plain(spectra), barred, nearness, out)
    return out


def add_detail(phases: Array, pan: Array, gains: Array, missing: Array) -> None:
    """Add to each band its gain times `pan`, and its `missing` cells enlarged by cubics."""
    if phases.shape != (len(gains), *pan.shape) or missing.shape != (len(gains), *pan.shape[2:]):
        raise ValueError(f"{phases.shape}, {pan.shape} and {missing.shape} are not the same cells.")
    _require_room(pan.shape[2:])
    away = np.abs(np.arange(-2, 3) + 0.5 - (np.arange(len(pan))[:, None] + 0.5) / len(pan))
    inner, outer = (1.25 * away - 2.25) * away**2 + 1, -0.75 * (away - 1) * (away - 2) ** 2
    taps = np.select([away < 1, away < 2], [inner, outer])  # Keys's, with a = -0.75
    _add_detail(phases, _plain(pan), _plain(gains), _plain(missing), _plain(taps))


@_compiled
def weave(phases: Array, floors: Array, top: float, whole: bool, out: Array) -> None:
    """Write phases as (height, width, bands), held between each cell's floor and `top`."""
    bands, ratio, _, rows, columns = phases.shape
    line, ceiling, flat = np.empty(columns, out.dtype), np.float32(top), out.reshape(len(out), -1)
    for row in range(rows):
        for a in range(ratio):
            target = flat[row * ratio + a]
            for band in range(bands):
                floor = floors[band, row]
                for b in range(ratio):
                    source = phases[band, a, b, row]
                    for column in range(columns):
                        value = min(max(source[column], floor[column]), ceiling)
                        line[column] = np.rint(value) if whole else value
                    for column in range(columns):
                        target[np.uint64((column * ratio + b) * bands + band)] = line[column]


def _plain(array: Array) -> Array:
    return np.ascontiguousarray(array, np.float32)


def _require_room(shape: tuple[int, ...]) -> None:
    """Check the arrays' sizes. The loops check no bounds, and may skip the last `LANES` cells."""
    if shape[0] < 7 or 2 * shape[1] < LANES:
        raise ValueError(f"{shape} cells are too few.")


@inlined
def _gap(pan: Array, index: int, own: Any) -> Any:
    step = load(pan, index) - own
    return at_least(step, 0.0 - step)


@inlined
def _differences(pan: Array, barred: Array, at: int, a: int, b: int, sums: Array) -> None:
    """Write the nine sums of |difference| for pixel (a, b) of the cells at a flat index."""
    ratio, columns, cells = len(pan), barred.shape[1], barred.size
    own = load(pan, (a * ratio + b) * cells + at)
    for down in range(3):
        cell = at + (down - 1) * columns
        left, middle, right = load(barred, cell - 1), load(barred, cell), load(barred, cell + 1)
        for index in range(cell, cell + pan.size, cells):
            left = left + _gap(pan, index - 1, own)
            middle = middle + _gap(pan, index, own)
            right = right + _gap(pan, index + 1, own)
        # The part of its own cell that lies on the way. Its gap to itself is 0.
        for row in range(0 if down == 0 else a, ratio if down == 2 else a + 1):
            first = row * ratio * cells + at
            middle = middle + _gap(pan, first + b * cells, own)
            for column in range(b + 1):
                left = left + _gap(pan, first + column * cells, own)
            for column in range(b, ratio):
                right = right + _gap(pan, first + column * cells, own)
        store(sums, 3 * down * LANES, left)
        store(sums, (3 * down + 1) * LANES, middle)
        store(sums, (3 * down + 2) * LANES, right)


@_compiled
def _diffuse(pan: Array, spectra: Array, barred: Array, nearness: Array, out: Array) -> None:
    mode = swap_float_mode(NO_SUBNORMALS)
    ratio, columns, cells = len(pan), barred.shape[1], barred.size
    weights = np.empty(9 * LANES, np.float32)
    for start in range(columns + 1, cells - columns - 1, LANES):
        at = min(start, cells - columns - 1 - LANES)
        for a in range(ratio):
            for b in range(ratio):
                phase, most = (a * ratio + b) * cells + at, fill(-_BARRED)
                _differences(pan, barred, at, a, b, weights)
                for j in range(9):
                    most = at_least(most, 0.0 - load(weights, j * LANES))
                rate, total = -LOG2_E / at_least(0.0 - most, _FLOOR), fill(0.0)
                for j in range(9):
                    near = nearness[a, j // 3] + nearness[b, j % 3]
                    weight = exp2(load(weights, j * LANES) * rate + near)
                    store(weights, j * LANES, weight)
                    total = total + weight
                share = 1.0 / total
                for band in range(len(spectra)):
                    mean = fill(0.0)
                    for j in range(9):
                        cell = band * cells + at + (j // 3 - 1) * columns + j % 3 - 1
                        mean = mean + load(weights, j * LANES) * load(spectra, cell)
                    store(out, band * pan.size + phase, mean * share)
    swap_float_mode(mode)


@_compiled
def _add_detail(phases: Array, pan: Array, gains: Array, missing: Array, taps: Array) -> None:
    ratio, columns, cells = len(pan), pan.shape[3], missing[0].size
    between = np.zeros(cells, np.float32)
    for band in range(len(gains)):
        for a in range(ratio):
            for start in range(2 * columns, cells - 2 * columns, LANES):
                at, value = min(start, cells - 2 * columns - LANES), fill(0.0)
                for k in range(5):
                    cell = band * cells + at + (k - 2) * columns
                    value = value + repeat(taps, 5 * a + k) * load(missing, cell)
                store(between, at, value)
            for b in range(ratio):
                phase = (a * ratio + b) * cells
                for at in range(2, cells - 2 - LANES + 1, LANES):
                    value = repeat(gains, band) * load(pan, phase + at)
                    for k in range(5):
                        value = value + repeat(taps, 5 * b + k) * load(between, at + k - 2)
                    accumulate(phases, band * pan.size + phase + at, value)
