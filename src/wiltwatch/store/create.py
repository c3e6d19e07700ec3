"""A new survey file."""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.errors
import pyogrio.raw
import shapely

from wiltwatch.errors import WiltwatchError
from wiltwatch.store.geopackage import connect
from wiltwatch.store.records import FORMAT_VERSION, Event, Picture, Plants
from wiltwatch.store.rows import insert_events, insert_pictures
from wiltwatch.store.trees import apply_events, listed, tree_columns

_TABLES = """
CREATE TABLE settings (fid INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, value TEXT NOT NULL);
CREATE TABLE events (
    fid INTEGER PRIMARY KEY AUTOINCREMENT, batch INTEGER NOT NULL, time TEXT NOT NULL,
    kind TEXT NOT NULL, tree INTEGER, state TEXT NOT NULL, class TEXT NOT NULL, outline TEXT,
    details TEXT NOT NULL
);
CREATE INDEX events_by_tree ON events (tree);
CREATE INDEX events_by_kind ON events (kind);
CREATE INDEX events_by_batch ON events (batch);
CREATE TABLE pictures (
    fid INTEGER PRIMARY KEY, west REAL, south REAL, east REAL, north REAL, jpeg BLOB NOT NULL
);
INSERT INTO gpkg_contents (table_name, data_type, identifier)
VALUES ('settings', 'attributes', 'settings'), ('events', 'attributes', 'events');
CREATE TRIGGER events_are_final BEFORE UPDATE ON events
BEGIN SELECT RAISE(ABORT, 'events cannot be changed; record a new one'); END;
CREATE TRIGGER events_stay BEFORE DELETE ON events
BEGIN SELECT RAISE(ABORT, 'events cannot be deleted; record an undo'); END;
"""


def create_survey(
    path: Path,
    detections: Plants,
    coverage: shapely.Geometry,
    pictures: Mapping[int, Picture],
    settings: Mapping[str, Any],
    events: Sequence[Event] = (),
) -> None:
    """Write a survey. `path` is a staging name: writing is not atomic.

    `settings` holds at least `crs` (as WKT), `classes`, `look_alikes` and `threshold`.
    `events`, which a comparison inherits, are stored as they are.
    """
    crs = settings["crs"]
    trees = listed(apply_events(detections, events), settings["threshold"], settings["look_alikes"])
    found = {"id": detections.ids, "class": detections.classes, "score": detections.scores}
    ground = shapely.get_parts(coverage)
    # `trees` comes first, since that is the layer which tools open unasked.
    _write_layer(path, "trees", crs, trees.outlines, tree_columns(trees, crs))
    _write_layer(path, "detections", crs, detections.outlines, found)
    _write_layer(path, "coverage", crs, ground, {"hectares": shapely.area(ground) / 10_000})
    values = {**settings, "format_version": FORMAT_VERSION}
    with closing(connect(path)) as file:
        file.executescript(f"BEGIN; {_TABLES}")
        file.executemany(
            "INSERT INTO settings (key, value) VALUES (?, ?)",
            [(key, json.dumps(value)) for key, value in values.items()],
        )
        insert_pictures(file, pictures.items())
        insert_events(file, events)
        file.commit()


def _write_layer(
    path: Path, layer: str, crs: str, polygons: np.ndarray, columns: dict[str, np.ndarray]
) -> None:
    if "id" in columns:
        columns = {"fid": columns["id"], **columns}
    try:
        pyogrio.raw.write(
            path,
            shapely.to_wkb(polygons),
            list(columns.values()),
            list(columns),
            layer=layer,
            driver="GPKG",
            geometry_type="Polygon",
            crs=crs,
            dataset_options={"VERSION": "1.2"},  # newer versions make older QGIS warn
        )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise WiltwatchError(
            f"{path.name} could not be written ({error}). Check that the disk has room."
        ) from error
