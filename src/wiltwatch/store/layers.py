"""Feature layers as GeoPackage 1.2 defines them, written inside the caller's transaction.

GDAL would write them too, but loading its vector drivers costs a small survey a twentieth of its
time, and it cannot share a transaction with the events.
"""

import sqlite3

import numpy as np
import shapely
from rasterio.crs import CRS

from wiltwatch.geo.crs import WGS84
from wiltwatch.store.geopackage import to_blobs
from wiltwatch.store.spatial_index import fill_index

CORE_TABLES = """
PRAGMA application_id = 0x47504B47;
PRAGMA user_version = 10200;
CREATE TABLE gpkg_spatial_ref_sys (
    srs_name TEXT NOT NULL, srs_id INTEGER NOT NULL PRIMARY KEY, organization TEXT NOT NULL,
    organization_coordsys_id INTEGER NOT NULL, definition TEXT NOT NULL, description TEXT
);
INSERT INTO gpkg_spatial_ref_sys VALUES
    ('Undefined Cartesian SRS', -1, 'NONE', -1, 'undefined', NULL),
    ('Undefined geographic SRS', 0, 'NONE', 0, 'undefined', NULL);
CREATE TABLE gpkg_contents (
    table_name TEXT NOT NULL PRIMARY KEY, data_type TEXT NOT NULL, identifier TEXT UNIQUE,
    description TEXT DEFAULT '',
    last_change DATETIME NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ','now')),
    min_x DOUBLE, min_y DOUBLE, max_x DOUBLE, max_y DOUBLE,
    srs_id INTEGER REFERENCES gpkg_spatial_ref_sys (srs_id)
);
CREATE TABLE gpkg_geometry_columns (
    table_name TEXT NOT NULL UNIQUE REFERENCES gpkg_contents (table_name),
    column_name TEXT NOT NULL, geometry_type_name TEXT NOT NULL,
    srs_id INTEGER NOT NULL REFERENCES gpkg_spatial_ref_sys (srs_id),
    z TINYINT NOT NULL, m TINYINT NOT NULL, PRIMARY KEY (table_name, column_name)
);
CREATE TABLE gpkg_extensions (
    table_name TEXT, column_name TEXT, extension_name TEXT NOT NULL, definition TEXT NOT NULL,
    scope TEXT NOT NULL, UNIQUE (table_name, column_name, extension_name)
);
"""
_CUSTOM_SRS_ID = 100_000
_BATCH = 20_000
"""Rows that are turned into Python objects at once."""
SQL_TYPES = {"i": "INTEGER", "f": "REAL", "O": "TEXT"}
_RTREE = ("gpkg_rtree_index", "http://www.geopackage.org/spec120/#extension_rtree", "write-only")


def add_crs(file: sqlite3.Connection, wkt: str) -> int:
    """Record a CRS, beside WGS 84 as the format demands, and return its id."""
    for crs in (CRS.from_string(WGS84), CRS.from_wkt(wkt)):
        code, text = crs.to_epsg(confidence_threshold=100), crs.to_wkt()
        srs_id = code or _CUSTOM_SRS_ID
        row = (text.split('"')[1], srs_id, "EPSG" if code else "NONE", srs_id, text)
        file.execute("INSERT OR IGNORE INTO gpkg_spatial_ref_sys VALUES (?, ?, ?, ?, ?, NULL)", row)
    return srs_id


def write_layer(
    file: sqlite3.Connection,
    name: str,
    srs_id: int,
    outlines: np.ndarray,
    columns: dict[str, np.ndarray],
    kind: str = "POLYGON",
) -> None:
    """Make a layer, or replace all its rows."""
    fields = "".join(f", {quoted(field)} {SQL_TYPES[c.dtype.kind]}" for field, c in columns.items())
    key = "fid INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL"
    file.execute(f"CREATE TABLE IF NOT EXISTS {name} ({key}, geom {kind}{fields})")
    file.execute(f"DELETE FROM {name}")
    extent = shapely.total_bounds(outlines).tolist() if len(outlines) else [None] * 4
    file.execute(
        "INSERT OR REPLACE INTO gpkg_contents"
        " (table_name, data_type, identifier, min_x, min_y, max_x, max_y, srs_id)"
        " VALUES (?, 'features', ?, ?, ?, ?, ?, ?)",
        (name, name, *extent, srs_id),
    )
    file.execute(
        "INSERT OR IGNORE INTO gpkg_geometry_columns VALUES (?, 'geom', ?, ?, 0, 0)",
        (name, kind, srs_id),
    )
    insert_features(file, name, srs_id, outlines, columns)


def insert_features(
    file: sqlite3.Connection,
    name: str,
    srs_id: int,
    outlines: np.ndarray,
    columns: dict[str, np.ndarray],
) -> None:
    """Add rows. The first column is also their key if it is `id`, unless that key is taken.

    A key can be taken in a layer that a GIS has saved, since a GIS may number the rows again.
    """
    key = f"(SELECT ?2 WHERE NOT EXISTS (SELECT 1 FROM {name} WHERE rowid = ?2))"
    values = ", ".join(f"?{number}" for number in range(1, len(columns) + 2))
    names = ", ".join(map(quoted, columns))
    sql = (
        f"INSERT INTO {name} ({geometry_column(file, name)}, {names}, rowid)"
        f" VALUES ({values}, {key if 'id' in columns else 'NULL'})"
    )
    for some in _batches(len(outlines)):
        cells = (column[some].tolist() for column in columns.values())
        file.executemany(sql, zip(to_blobs(outlines[some], srs_id), *cells, strict=True))


def geometry_column(file: sqlite3.Connection, layer: str) -> str:
    """Return the quoted name of a layer's geometry column, which a GIS may have changed."""
    sql = "SELECT column_name FROM gpkg_geometry_columns WHERE table_name = ?"
    return quoted(file.execute(sql, (layer,)).fetchone()[0])


def attribute_types(file: sqlite3.Connection, layer: str) -> dict[str, str]:
    """Return the SQL type of each column but the key and the geometry. A missing layer has none."""
    sql = (
        "SELECT name, type FROM pragma_table_info(?1) WHERE NOT pk AND name NOT IN"
        " (SELECT column_name FROM gpkg_geometry_columns WHERE table_name = ?1)"
    )
    return dict(file.execute(sql, (layer,)))


def quoted(name: str) -> str:
    """Return a column's name as SQL, whatever characters it holds."""
    return '"' + name.replace('"', '""') + '"'


def _batches(count: int) -> list[slice]:
    return [slice(start, start + _BATCH) for start in range(0, count, _BATCH)]


def index_ids(file: sqlite3.Connection, name: str) -> None:
    """Index a layer's `id` column, unless that has been done."""
    if not file.execute("SELECT 1 FROM pragma_index_list(?)", (name,)).fetchone():
        # A layer that a user has renamed keeps the name of its index.
        file.execute(f"DROP INDEX IF EXISTS {name}_by_id")
        file.execute(f"CREATE INDEX {name}_by_id ON {name} (id)")


def index_layer(file: sqlite3.Connection, name: str, ids: np.ndarray, outlines: np.ndarray) -> None:
    """Give a written layer its spatial index, and the six triggers that keep that up to date."""
    index_ids(file, name)
    index = f"rtree_{name}_geom"
    file.execute(f"DROP TABLE IF EXISTS {index}")
    file.execute(f"CREATE VIRTUAL TABLE {index} USING rtree(id, minx, maxx, miny, maxy)")
    fill_index(file, index, ids, shapely.bounds(outlines))
    file.execute(
        "INSERT OR REPLACE INTO gpkg_extensions VALUES (?, 'geom', ?, ?, ?)", (name, *_RTREE)
    )
    some, none = "NOT NULL AND NOT ST_IsEmpty(NEW.geom)", "IS NULL OR ST_IsEmpty(NEW.geom)"
    sides = ", ".join(f"ST_{side}(NEW.geom)" for side in ("MinX", "MaxX", "MinY", "MaxY"))
    put = f"INSERT OR REPLACE INTO {index} VALUES (NEW.fid, {sides});"
    drop, drop_new = (f"DELETE FROM {index} WHERE id = {row}.fid;" for row in ("OLD", "NEW"))
    for suffix, event, condition, action in (
        ("insert", "INSERT", f"NEW.geom {some}", put),
        ("update1", "UPDATE OF geom", f"OLD.fid = NEW.fid AND (NEW.geom {some})", put),
        ("update2", "UPDATE OF geom", f"OLD.fid = NEW.fid AND (NEW.geom {none})", drop),
        ("update3", "UPDATE", f"OLD.fid != NEW.fid AND (NEW.geom {some})", drop + put),
        ("update4", "UPDATE", f"OLD.fid != NEW.fid AND (NEW.geom {none})", drop + drop_new),
        ("delete", "DELETE", "OLD.geom NOT NULL", drop),
    ):
        file.execute(
            f"CREATE TRIGGER {index}_{suffix} AFTER {event} ON {name} WHEN {condition} "
            f"BEGIN {action} END"
        )
