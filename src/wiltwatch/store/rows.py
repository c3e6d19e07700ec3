"""Rows written with plain SQLite, inside the caller's transaction."""

import json
import sqlite3
from collections.abc import Iterable

import shapely

from wiltwatch.store.geopackage import to_blobs
from wiltwatch.store.records import Areas, Event, Picture

_AREAS_TABLE = (
    "CREATE TABLE IF NOT EXISTS areas"
    " (fid INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, geom MULTIPOLYGON, name TEXT)"
)


def insert_events(file: sqlite3.Connection, events: Iterable[Event]) -> None:
    """Append events as they are, unchecked and without touching `trees`."""
    file.executemany(
        "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            (e.batch, e.time, e.kind, e.tree, e.state, e.class_name,
             None if e.outline is None else e.outline.wkt,
             json.dumps(e.details) if e.details else "{}")
            for e in events
        ),
    )  # fmt: skip


def insert_pictures(file: sqlite3.Connection, pictures: Iterable[tuple[int, Picture]]) -> None:
    """Add pictures under their plants' ids."""
    file.executemany(
        "INSERT INTO pictures VALUES (?, ?, ?, ?, ?, ?)",
        ((key, *picture.bounds, picture.jpeg) for key, picture in pictures),
    )


def replace_areas(file: sqlite3.Connection, areas: Areas, srs_id: int) -> None:
    """Fill the `areas` layer, which a survey lacks until it is first given some."""
    file.execute(_AREAS_TABLE)
    file.execute("DELETE FROM areas")
    file.execute(
        "INSERT OR REPLACE INTO gpkg_contents"
        " (table_name, data_type, identifier, min_x, min_y, max_x, max_y, srs_id)"
        " VALUES ('areas', 'features', 'areas', ?, ?, ?, ?, ?)",
        (*shapely.total_bounds(areas.outlines).tolist(), srs_id),
    )
    file.execute(
        "INSERT OR IGNORE INTO gpkg_geometry_columns"
        " VALUES ('areas', 'geom', 'MULTIPOLYGON', ?, 0, 0)",
        (srs_id,),
    )
    file.executemany(
        "INSERT INTO areas (geom, name) VALUES (?, ?)",
        zip(to_blobs(areas.outlines, srs_id), areas.names, strict=True),
    )
