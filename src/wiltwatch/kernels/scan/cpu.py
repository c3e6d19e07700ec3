"""The selective scan on the CPU, for NumPy arrays. `networks.scan` describes the arguments."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import NamedTuple

import numpy as np

from wiltwatch.kernels.lanes import LANES
from wiltwatch.kernels.routes import DIRECTIONS, check_shapes, scan_routes
from wiltwatch.kernels.scan import loops


class _Operands(NamedTuple):
    """The arguments as the loops want them: cells flattened, channels padded to whole lanes."""

    signal: np.ndarray
    selection: np.ndarray
    weight: np.ndarray
    bias: np.ndarray
    rates: np.ndarray
    skip: np.ndarray


def scan_forward(
    arrays: Sequence[np.ndarray], threads: int = 1, out: np.ndarray | None = None
) -> np.ndarray:
    """Scan `signal, selection, step_weight, step_bias, rates, skip`, into `out` if it is given."""
    signal, selection, *learned = _prepare(arrays)
    shape, routes = arrays[0].shape, scan_routes(*arrays[0].shape[1:3])
    out = np.empty(shape, np.float32) if out is None else out
    result = _padded(out).reshape(signal.shape)

    def run(image: int, first: int) -> None:
        own = signal[image], selection[image]
        loops.forward(*own, *learned, routes, result[image], first)

    _run_all(run, range(len(signal)), range(0, signal.shape[2], LANES), threads)
    if not np.may_share_memory(result, out):
        out[:] = result[..., : shape[3]].reshape(shape)
    return out


def scan_backward(
    arrays: Sequence[np.ndarray], d_out: np.ndarray, threads: int = 1
) -> list[np.ndarray]:
    """Return the gradient of each of `scan_forward`'s arrays, given that of its result."""
    signal, selection, *learned, skip = _prepare(arrays)
    routes, d_out = scan_routes(*arrays[0].shape[1:3]), _padded(d_out).reshape(signal.shape)
    # Directions add to the same cells, so those that run at once each need their own copy.
    copies = min(DIRECTIONS, -(-threads // max(1, len(signal))))
    d_signal = np.zeros((copies, *signal.shape), np.float32)
    d_selection = np.zeros(selection.shape, np.float32)
    d_learned = [np.zeros((len(signal), *array.shape), np.float32) for array in learned]

    def run(image: int, copy: int) -> None:
        given = signal[image], selection[image], *learned
        wanted = d_signal[copy, image], d_selection[image], *(each[image] for each in d_learned)
        for direction in range(copy, DIRECTIONS, copies):
            loops.backward(*given, routes[direction], d_out[image], *wanted, direction)

    _run_all(run, range(len(signal)), range(copies), threads)
    gradients = [
        sum(d_signal, d_out * skip),
        d_selection.reshape(arrays[1].shape),
        *(each.sum(axis=0) for each in d_learned),
        np.einsum("bcd,bcd->d", d_out, signal),
    ]
    return [
        np.ascontiguousarray(gradient[..., : array.shape[-1]]).reshape(array.shape)
        for gradient, array in zip(gradients, arrays, strict=True)
    ]


def _prepare(arrays: Sequence[np.ndarray]) -> _Operands:
    check_shapes([array.shape for array in arrays])
    signal, selection, *learned = arrays
    batch, height, width, terms = selection.shape
    signal, selection = _padded(signal), np.ascontiguousarray(selection, np.float32)
    return _Operands(
        signal.reshape(batch, height * width, signal.shape[3]),
        selection.reshape(batch, height * width, DIRECTIONS, terms // DIRECTIONS),
        *map(_padded, learned),
    )


def _padded(array: np.ndarray) -> np.ndarray:
    if missing := -array.shape[-1] % LANES:
        array = np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, missing)])
    return np.ascontiguousarray(array, np.float32)


def _run_all(run: Callable[[int, int], None], images: range, parts: range, threads: int) -> None:
    """Call `run` for every part of every image, on this thread and `threads - 1` others.

    Numba's own pool is not used: its portable form aborts when two threads call it at once.
    """
    tasks = list(product(images, parts))
    helpers, waiting = min(threads, len(tasks)) - 1, iter(tasks)

    def drain() -> None:
        for task in waiting:
            run(*task)

    with ThreadPoolExecutor(max(1, helpers)) as pool:
        others = [pool.submit(drain) for _ in range(helpers)]
        drain()
    for other in others:
        other.result()
