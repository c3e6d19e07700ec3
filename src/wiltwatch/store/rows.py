"""Rows written with plain SQLite, inside the caller's transaction."""

import json
import sqlite3
from collections.abc import Iterable, Sequence

import numpy as np
import shapely

from wiltwatch.store.records import Event, Picture

PICTURES_TABLE = """pictures (
    fid INTEGER PRIMARY KEY, west REAL, south REAL, east REAL, north REAL, jpeg BLOB NOT NULL
)"""


def insert_events(file: sqlite3.Connection, events: Sequence[Event]) -> None:
    """Append events as they are, unchecked and without touching `trees`."""
    outlines = shapely.to_wkt(np.array([e.outline for e in events], object), rounding_precision=-1)
    file.executemany(
        "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            (e.batch, e.time, e.kind, e.tree, e.state, e.class_name, outline,
             json.dumps(e.details) if e.details else "{}")
            for e, outline in zip(events, outlines, strict=True)
        ),
    )  # fmt: skip


def insert_pictures(file: sqlite3.Connection, pictures: Iterable[tuple[int, Picture]]) -> None:
    """Store pictures under their plants' ids, in place of any earlier ones."""
    file.executemany(
        "INSERT OR REPLACE INTO pictures VALUES (?, ?, ?, ?, ?, ?)",
        ((key, *picture.bounds, picture.jpeg) for key, picture in pictures),
    )
