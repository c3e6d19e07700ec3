"""A new survey file."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from wiltwatch.errors import WiltwatchError
from wiltwatch.store.layers import CORE_TABLES, add_crs, index_layer, write_layer
from wiltwatch.store.records import FORMAT_VERSION, Event, Picture, Plants
from wiltwatch.store.rows import PICTURES_TABLE, insert_events, insert_pictures
from wiltwatch.store.settings import SurveySettings
from wiltwatch.store.stored_trees import watch_layer
from wiltwatch.store.trees import apply_events, measures_for, tree_columns, with_stages

_MANY, _LARGE_PAGE = 2000, 32_768
"""Large pages read and write pictures much faster, but would swell a small survey."""
_TABLES = f"""
CREATE TABLE settings (fid INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, value TEXT NOT NULL);
CREATE TABLE events (
    fid INTEGER PRIMARY KEY AUTOINCREMENT, batch INTEGER NOT NULL, time TEXT NOT NULL,
    kind TEXT NOT NULL, tree INTEGER, state TEXT NOT NULL, class TEXT NOT NULL, outline TEXT,
    details TEXT NOT NULL
);
CREATE INDEX events_by_tree ON events (tree);
CREATE INDEX events_by_kind ON events (kind);
CREATE INDEX events_by_batch ON events (batch);
CREATE TABLE {PICTURES_TABLE};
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
    settings: Mapping[str, Any] | SurveySettings,
    events: Sequence[Event] = (),
    measures: Mapping[str, np.ndarray] | None = None,
    unjudged: shapely.Geometry | None = None,
) -> None:
    """Write a survey. `path` is a staging name: writing is not atomic.

    `settings` holds at least `crs` (as WKT), `classes`, `look_alikes` and `threshold`.
    `events`, which a comparison inherits, are stored as they are. `measures` are further
    columns of numbers or text, with a row for each detection. `unjudged` is ground that was
    imaged but that the model cannot judge; it is not part of `coverage`.
    """
    measures = dict(measures or {})
    values = {**settings, "measures": list(measures), "format_version": FORMAT_VERSION}
    crs = values["crs"]
    known = apply_events(
        detections, events, values["threshold"], values["look_alikes"], measures.get("stage")
    )
    trees = known[known.is_listed]
    found = {"id": detections.ids, "class": detections.classes, "score": detections.scores}
    measured = with_stages(measures_for(trees.ids, detections.ids, measures), trees)
    grounds = {"coverage": _polygons(coverage)}
    if unjudged is not None and not unjudged.is_empty:
        grounds["unjudged"] = _polygons(unjudged)
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as file:
            if len(detections) > _MANY:
                file.execute(f"PRAGMA page_size = {_LARGE_PAGE}")
            file.executescript(f"BEGIN; {CORE_TABLES} {_TABLES}")
            srs_id = add_crs(file, crs)
            # `trees` comes first, since that is the layer which tools open unasked.
            for name, plants, columns in (
                ("trees", trees, tree_columns(trees, crs) | measured),
                ("detections", detections, found | measures),
            ):
                write_layer(file, name, srs_id, plants.outlines, columns)
                index_layer(file, name, plants.ids, plants.outlines)
            for name, parts in grounds.items():
                write_layer(file, name, srs_id, parts, {"hectares": shapely.area(parts) / 1e4})
            file.executemany(
                "INSERT INTO gpkg_contents (table_name, data_type, identifier) VALUES (?, ?, ?)",
                [(name, "attributes", name) for name in ("settings", "events")],
            )
            file.executemany(
                "INSERT INTO settings (key, value) VALUES (?, ?)",
                [(key, json.dumps(value)) for key, value in values.items()],
            )
            watch_layer(file)
            insert_pictures(file, pictures.items())
            insert_events(file, events)
            file.commit()
    except sqlite3.OperationalError as error:
        raise WiltwatchError(
            f"{path.name} could not be written ({error}). Check that the disk has room."
        ) from error


def _polygons(ground: shapely.Geometry) -> np.ndarray:
    """Return the polygons of a geometry. An overlay can leave lines and empty parts among them."""
    parts = shapely.get_parts(shapely.get_parts(ground))
    return parts[shapely.area(parts) > 0]
