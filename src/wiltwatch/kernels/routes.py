"""The layout of a selective scan: its arguments' shapes and its routes through a map."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

DIRECTIONS = 4


@lru_cache(maxsize=32)
def scan_routes(height: int, width: int) -> np.ndarray:
    """Return (4, cells) flat indices: by rows, by columns, and each of those backward."""
    cells = np.arange(height * width, dtype=np.int32).reshape(height, width)
    rows, columns = cells.ravel(), cells.T.ravel()
    return np.stack([rows, columns, rows[::-1], columns[::-1]])


def check_shapes(shapes: Sequence[Sequence[int]]) -> None:
    """Refuse arguments that do not fit each other, since the kernels check no bounds."""
    found = [tuple(shape) for shape in shapes]
    if [len(shape) for shape in found] == [4, 4, 3, 2, 3, 1]:
        (*cells, channels), rank, states = found[0], found[2][1], found[4][1]
        if states and found[1:] == [
            (*cells, DIRECTIONS * (rank + 2 * states)),
            (DIRECTIONS, rank, channels),
            (DIRECTIONS, channels),
            (DIRECTIONS, states, channels),
            (channels,),
        ]:
            return
    raise ValueError(f"The shapes {found} do not make a selective scan.")
