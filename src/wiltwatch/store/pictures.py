"""Copy pictures from one survey to another."""

import json
from collections.abc import Callable, Iterable

import numpy as np

from wiltwatch.store.survey import Survey

_AT_ONCE = 2000


def copy_pictures(
    source: Survey,
    target: Survey,
    keys: Iterable[tuple[int, int]],
    move: Callable[[np.ndarray], np.ndarray] | None = None,
) -> None:
    """Copy each picture that exists from its first key to its second. `move` maps (n, 4) bounds."""
    pairs = sorted(keys, key=lambda pair: pair[1])  # SQLite appends rows faster than it inserts
    with target.transaction() as file:
        for start in range(0, len(pairs), _AT_ONCE):
            old_keys, new_keys = zip(*pairs[start : start + _AT_ONCE], strict=True)
            rows = source.query(
                "SELECT key, jpeg, west, south, east, north FROM json_each(?)"
                " CROSS JOIN pictures ON fid = value",
                json.dumps(old_keys),
            )
            bounds = np.reshape([row[2:] for row in rows], (-1, 4))
            moved = (move(bounds) if move else bounds).tolist()
            file.executemany(
                "INSERT OR REPLACE INTO pictures VALUES (?, ?, ?, ?, ?, ?)",
                [
                    (new_keys[row[0]], *frame, row[1])
                    for row, frame in zip(rows, moved, strict=True)
                ],
            )
