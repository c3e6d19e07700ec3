"""Fill an SQLite R*Tree in one pass, as GDAL does. Inserting its rows is much slower.

The three tables behind the index are described at https://www.sqlite.org/rtree.html, and the layout
of a node at the top of SQLite's rtree.c. The boxes are packed by sort-tile-recursive.
"""

import math
import sqlite3
import struct

import numpy as np

_CELL = np.dtype([("key", ">i8"), ("box", ">f4", 4)])
_NODE_HEAD = struct.Struct(">HH")
"""The depth of the tree, which only the root gives, and the number of cells."""
_ROOT = 1


def fill_index(file: sqlite3.Connection, index: str, keys: np.ndarray, bounds: np.ndarray) -> None:
    """Fill an empty index. `bounds` is (n, 4): west, south, east and north."""
    boxes = _outwards(bounds)
    try:
        file.execute(f"DELETE FROM {index}_rowid")
    except sqlite3.OperationalError:  # SQLite in defensive mode keeps those tables to itself
        rows = zip(keys.tolist(), *boxes.T.tolist(), strict=True)
        file.executemany(f"INSERT INTO {index} VALUES (?, ?, ?, ?, ?)", rows)
    else:
        _write_nodes(file, index, keys, boxes)


def _write_nodes(file: sqlite3.Connection, index: str, keys: np.ndarray, boxes: np.ndarray) -> None:
    ((size,),) = file.execute(f"SELECT length(data) FROM {index}_node")
    room, depth, next_node = (size - _NODE_HEAD.size) // _CELL.itemsize, 0, _ROOT + 1
    while len(keys):
        order, count = _tile_order(boxes, room), math.ceil(len(keys) / room)
        cells = np.empty(len(keys), _CELL)
        cells["key"], cells["box"] = keys[order], boxes[order]
        nodes = np.arange(next_node, next_node + count) if count > 1 else np.array([_ROOT])
        starts = np.arange(0, len(keys), room)
        for node, own in zip(nodes.tolist(), np.split(cells, starts[1:]), strict=True):
            data = _NODE_HEAD.pack(depth if node == _ROOT else 0, len(own)) + own.tobytes()
            row = (node, data.ljust(size, b"\0"))
            file.execute(f"INSERT OR REPLACE INTO {index}_node VALUES (?, ?)", row)
        holders = np.column_stack([keys[order], nodes[np.arange(len(keys)) // room]])
        file.executemany(
            f"INSERT INTO {index}_{'parent' if depth else 'rowid'} VALUES (?, ?)",
            holders[np.argsort(holders[:, 0])].tolist(),
        )
        if count == 1:
            return
        lows, highs = (side.reduceat(boxes[order], starts) for side in (np.minimum, np.maximum))
        keys, boxes = nodes, np.where([True, False, True, False], lows, highs)
        depth, next_node = depth + 1, next_node + count


def _outwards(bounds: np.ndarray) -> np.ndarray:
    """Return west, east, south and north as 32-bit floats that enclose the bounds."""
    away = np.array([-np.inf, np.inf, -np.inf, np.inf], np.float32)
    return np.nextafter(bounds[:, [0, 2, 1, 3]].astype(np.float32), away)


def _tile_order(boxes: np.ndarray, room: int) -> np.ndarray:
    """Order boxes in strips from west to east, and each strip from south to north."""
    strip = room * math.ceil(math.sqrt(len(boxes) / room))
    return np.lexsort((boxes[:, 2], np.argsort(np.argsort(boxes[:, 0])) // strip))
