"""The selective scan's inner loops. `networks.scan` states the recurrence and names its terms.

A loop takes one image, with its cells flattened, and `LANES` channels at a time. Arrays are
contiguous float32 and are addressed by flat index.
"""

from typing import Any

import numpy as np
from numba import njit

from wiltwatch.kernels.lanes import (
    LANES,
    LOG2_E,
    NO_SUBNORMALS,
    accumulate,
    exp2,
    fill,
    inlined,
    load,
    prefetch,
    repeat,
    softplus,
    store,
    swap_float_mode,
    total,
)

CHUNK = 16
"""Cells that are worked on together. The backward loop holds the states of just so many."""
LINE = 16
"""Floats in a cache line."""
Array = np.ndarray
_compiled: Any = njit(nogil=True, cache=True, error_model="numpy")


@_compiled
def forward(
    signal: Array,
    selection: Array,
    weight: Array,
    bias: Array,
    rates: Array,
    skip: Array,
    routes: Array,
    out: Array,
    first: int,
) -> None:
    """Write the sum of all directions, for the channels from `first` on, into `out`."""
    mode = swap_float_mode(NO_SUBNORMALS)
    (cells, channels), rank, count = signal.shape, weight.shape[1], rates.shape[1]
    raw, steps, state = _scratch(CHUNK), _scratch(CHUNK), _scratch(count)
    for direction in range(len(routes)):
        route, logs = routes[direction], _log2_rates(rates, direction, first)
        state[:] = 0
        for start in range(0, cells, CHUNK):
            size = min(CHUNK, cells - start)
            _raw_steps(selection, weight, bias, route, direction, first, start, size, raw)
            softplus(raw, steps, size)
            for i in range(size):
                ahead, cell = _cell(route, start + i + CHUNK), _cell(route, start + i)
                _fetch_lanes(signal, ahead * channels + first)
                _fetch_lanes(out, ahead * channels + first)
                _fetch_terms(selection, ahead, direction)
                here, write = cell * channels + first, _selected(selection, cell, direction) + rank
                step, value = load(steps, i * LANES), load(signal, here)
                drive = step * value
                result = load(out, here) if direction else load(skip, first) * value
                for n in range(count):
                    kept = exp2(step * load(logs, n * LANES)) * load(state, n * LANES)
                    held = kept + drive * repeat(selection, write + n)
                    store(state, n * LANES, held)
                    result += held * repeat(selection, write + count + n)
                store(out, here, result)
    swap_float_mode(mode)


@_compiled
def backward(
    signal: Array,
    selection: Array,
    weight: Array,
    bias: Array,
    rates: Array,
    route: Array,
    d_out: Array,
    d_signal: Array,
    d_selection: Array,
    d_weight: Array,
    d_bias: Array,
    d_rates: Array,
    direction: int,
) -> None:
    """Add one direction's gradients to the `d_` arrays, which are shaped like their namesakes.

    A first sweep keeps the state at the start of each chunk. The second goes back chunk by chunk
    and works out the states inside again.
    """
    mode = swap_float_mode(NO_SUBNORMALS)
    (cells, channels), rank, count = signal.shape, weight.shape[1], rates.shape[1]
    chunks, span = -(-cells // CHUNK), count * LANES
    raw, steps, decays = _scratch(CHUNK), _scratch(CHUNK), _scratch(CHUNK * count)
    states, d_state = _scratch((CHUNK + 1) * count), _scratch(count)
    starts, flat_selection = _scratch((chunks + 1) * count), d_selection.reshape(-1)
    for first in range(0, channels, LANES):
        logs = _log2_rates(rates, direction, first)
        d_state[:] = 0
        for visit in range(2 * chunks - 1):
            chunk = min(visit, 2 * chunks - 2 - visit)
            start, returning = chunk * CHUNK, visit >= chunks - 1
            size = min(CHUNK, cells - start)
            _raw_steps(selection, weight, bias, route, direction, first, start, size, raw)
            softplus(raw, steps, size)
            _copy(starts, chunk * span, states, 0, count)
            for i in range(size):
                ahead = _cell(route, start + i + (-CHUNK if returning else CHUNK))
                _fetch_lanes(signal, ahead * channels + first)
                _fetch_terms(selection, ahead, direction)
                if returning:
                    _fetch_lanes(d_out, ahead * channels + first)
                    _fetch_lanes(d_signal, ahead * channels + first)
                    _fetch_terms(d_selection, ahead, direction)
                write = _selected(selection, _cell(route, start + i), direction) + rank
                step = load(steps, i * LANES)
                drive = step * load(signal, _cell(route, start + i) * channels + first)
                for n in range(count):
                    at, decay = i * span + n * LANES, exp2(step * load(logs, n * LANES))
                    store(decays, at, decay)
                    held = decay * load(states, at) + drive * repeat(selection, write + n)
                    store(states, at + span, held)
            _copy(states, size * span, starts, (chunk + 1) * span, count)
            for i in range(size - 1 if returning else -1, -1, -1):
                here = _cell(route, start + i) * channels + first
                own = _selected(selection, _cell(route, start + i), direction)
                write, read = own + rank, own + rank + count
                step, value, d_result = (
                    load(steps, i * LANES),
                    load(signal, here),
                    load(d_out, here),
                )
                drive, d_drive, d_step = step * value, fill(0), fill(0)
                for n in range(count):
                    at, rate = i * span + n * LANES, (direction * count + n) * channels + first
                    d_held = load(d_state, n * LANES) + d_result * repeat(selection, read + n)
                    flat_selection[read + n] += total(d_result * load(states, at + span))
                    flat_selection[write + n] += total(d_held * drive)
                    d_drive += d_held * repeat(selection, write + n)
                    d_held *= load(decays, at)
                    store(d_state, n * LANES, d_held)
                    d_exponent = d_held * load(states, at)
                    d_step += d_exponent * load(rates, rate)
                    accumulate(d_rates, rate, d_exponent * step)
                accumulate(d_signal, here, d_drive * step)
                d_raw = (d_step + d_drive * value) * exp2((load(raw, i * LANES) - step) * LOG2_E)
                accumulate(d_bias, direction * channels + first, d_raw)
                for r in range(rank):
                    at = (direction * rank + r) * channels + first
                    accumulate(d_weight, at, d_raw * repeat(selection, own + r))
                    flat_selection[own + r] += total(d_raw * load(weight, at))
    swap_float_mode(mode)


@inlined
def _scratch(rows: int) -> Array:
    """Return zeros for so many rows of lanes, starting on a cache line."""
    room = np.zeros(rows * LANES + LINE, np.float32)
    offset = LINE - np.int64(room.ctypes.data) // 4 % LINE
    return room[offset : offset + rows * LANES]


@inlined
def _log2_rates(rates: Array, direction: int, first: int) -> Array:
    _, count, channels = rates.shape
    logs = _scratch(count)
    for n in range(count):
        store(logs, n * LANES, load(rates, (direction * count + n) * channels + first) * LOG2_E)
    return logs


@inlined
def _selected(selection: Array, cell: int, direction: int) -> int:
    """Return the flat index of a cell's terms in a (cells, directions, terms) array."""
    return (cell * selection.shape[1] + direction) * selection.shape[2]


@inlined
def _raw_steps(
    selection: Array,
    weight: Array,
    bias: Array,
    route: Array,
    direction: int,
    first: int,
    start: int,
    size: int,
    raw: Array,
) -> None:
    """Write a chunk's step sizes, before the softplus, into `raw`."""
    _, rank, channels = weight.shape
    for i in range(size):
        own = _selected(selection, _cell(route, start + i), direction)
        step = load(bias, direction * channels + first)
        for r in range(rank):
            column = load(weight, (direction * rank + r) * channels + first)
            step += column * repeat(selection, own + r)
        store(raw, i * LANES, step)


@inlined
def _cell(route: Array, time: int) -> int:
    """Return the cell that a route visits at a time, or its last cell for a time outside it."""
    return route[min(np.uint64(time), np.uint64(len(route) - 1))]


@inlined
def _copy(source: Array, start: int, target: Array, at: int, rows: int) -> None:
    for n in range(rows):
        store(target, at + n * LANES, load(source, start + n * LANES))


@inlined
def _fetch_lanes(array: Array, index: int) -> None:
    for offset in range(0, LANES, LINE):
        prefetch(array, index + offset)


@inlined
def _fetch_terms(selection: Array, cell: int, direction: int) -> None:
    index, last = _selected(selection, cell, direction), selection.shape[2] - 1
    prefetch(selection, index)
    prefetch(selection, index + last // 2)
    prefetch(selection, index + last)
