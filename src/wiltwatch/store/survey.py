"""An open survey: its layers, and the events that change its trees."""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np
import shapely

from wiltwatch.errors import WiltwatchError
from wiltwatch.store.counts import TreeCounts, count_trees
from wiltwatch.store.geopackage import connect, from_blobs
from wiltwatch.store.layers import attribute_types, geometry_column, quoted, write_layer
from wiltwatch.store.records import (
    FORMAT_VERSION,
    INHERITED,
    OVERVIEW,
    STATES,
    SURVEY_FILE,
    Areas,
    Event,
    Picture,
    Plants,
    Trees,
)
from wiltwatch.store.rows import PICTURES_TABLE, insert_events, insert_pictures
from wiltwatch.store.settings import SurveySettings
from wiltwatch.store.stored_trees import StoredTrees
from wiltwatch.store.tree_layer import TreeLayer
from wiltwatch.store.trees import apply_events, measures_for, standing, tree_columns, with_stages
from wiltwatch.store.written import recall, remember

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from matplotlib.axes import Axes

_AMONG = "IN (SELECT value FROM json_each(?))"
_TABLES = ("settings", "events", "pictures", "written", "own_values")
_FIRST_MEASURES = (
    "share", "verdict", "tree_id", "hectares", "views", "photos", "best_photo", "seconds", "error_m"
)  # fmt: skip
"""The further columns of surveys that do not name theirs in the `measures` setting."""


class Survey:
    """An open survey file. Any thread may use it. Methods that take `ids` read only those rows."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path, self._file, self._lock = path, connection, threading.RLock()
        self._known: tuple[object, Trees] | None = None
        rows = self.query("SELECT key, value FROM settings")
        try:
            stored = {key: json.loads(value) for key, value in rows}
            if stored.get("format_version") != FORMAT_VERSION:
                raise WiltwatchError(
                    f"{path} has format {stored.get('format_version')}, which this wiltwatch does "
                    "not know. Upgrade wiltwatch."
                )
            self.settings = SurveySettings.of(stored)
        except (ValueError, msgspec.ValidationError) as error:
            raise self._unusable(error) from error
        # A GIS that copies the whole file takes only its layers. All else works without pictures.
        if not self.query("SELECT 1 FROM sqlite_master WHERE name = 'pictures'"):
            self.query(f"CREATE TEMP TABLE {PICTURES_TABLE}")

    def close(self) -> None:
        """Close the file."""
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def name(self) -> str:
        """The name of the survey's folder."""
        return self.path.resolve().parent.name

    @property
    def of_patches(self) -> bool:
        """Whether its rows are patches of suspect ground, as a chip model gives, and not trees."""
        return self.settings.unit == "patch"

    @property
    def of_whole_crowns(self) -> bool:
        """Whether a mask model gave every tree a verdict, the healthy ones too."""
        return self.settings.crowns not in (None, "regions")

    def identity(self) -> str:
        """Return a code that tells this survey from others. Renaming or copying keeps it."""
        first = self.query("SELECT id, round(score, 3) FROM detections ORDER BY id LIMIT 1000")
        bounds = self.detections([key for key, _ in first]).centres().round(1).tolist()
        facts = [self.settings.created, self.settings.get("changes"), first, sorted(bounds)]
        return "W" + hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:9].upper()

    def query(self, sql: str, *values: object) -> list[Any]:
        """Run one statement and return its rows."""
        with self._lock:
            try:
                return self._file.execute(sql, values).fetchall()
            except sqlite3.DatabaseError as error:
                raise self._unusable(error) from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Make changes that are stored together, or not at all. Transactions may nest."""
        with self._lock:
            if self._file.in_transaction:
                yield self._file
                return
            self.query("BEGIN IMMEDIATE")
            try:
                yield self._file
                self._file.commit()
            except sqlite3.DatabaseError as error:
                raise self._unusable(error) from error
            finally:
                if self._file.in_transaction:
                    self._known = None
                    self._file.rollback()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Keep every other program from writing, as while the file is being replaced."""
        with self._lock:
            self.query("PRAGMA journal_mode = DELETE")  # a GIS's log must not outlive the file
            self.query("BEGIN IMMEDIATE")
            try:
                yield
            finally:
                self._file.rollback()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Read one consistent state, while other programs' changes wait. For reading only."""
        with self._lock:
            self.query("SAVEPOINT reading")
            try:
                yield
            finally:
                self.query("RELEASE reading")

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Yield the connection in a snapshot, for the other modules of the store."""
        with self.snapshot():
            try:
                yield self._file
            except sqlite3.DatabaseError as error:
                raise self._unusable(error) from error

    def in_force(self, kind: str) -> list[Event]:
        """Return the events of one kind that have not been undone, without reading the others."""
        return standing(self._events("kind IN (?, 'undo')", kind))

    def threshold(self) -> float:
        """Return the score threshold now in force."""
        moves = self.in_force("threshold")
        return moves[-1].details["value"] if moves else self.settings.threshold

    def detections(self, ids: Sequence[int] | None = None) -> Plants:
        """Return the model's candidates, as it gave them."""
        shape = self._geometry("detections")
        rows = self._detection_rows(f"id, {shape}, class, score", ids)
        table = np.array(rows, object).reshape(-1, 4).T
        return Plants(
            table[0].astype(np.int64), from_blobs(table[1]), table[2], table[3].astype(float)
        )

    def measures(self, ids: np.ndarray) -> dict[str, np.ndarray]:
        """Return the columns that only some kinds of survey have, such as `share` or `views`."""
        kinds = self._measure_types()
        if not kinds:
            return {}
        rows = self._detection_rows(f"id, {', '.join(map(quoted, kinds))}", ids.tolist())
        owners, *table = np.array(rows, object).reshape(-1, len(kinds) + 1).T
        measures = {
            name: values if kind.startswith("TEXT") else values.astype(float)
            for (name, kind), values in zip(kinds.items(), table, strict=True)
        }
        return measures_for(ids, owners.astype(np.int64), measures)

    def columns(self, trees: Trees) -> dict[str, np.ndarray]:
        """Return the attributes of the `trees` layer and of trees.csv."""
        return tree_columns(trees, self.settings.crs) | with_stages(self.measures(trees.ids), trees)

    def events(self) -> list[Event]:
        """Return the whole history, oldest first; `trees.standing` leaves out what was undone."""
        return self._events("TRUE")

    def events_of(
        self, *, tree: int | None = None, kind: str | None = None, batch: int | None = None
    ) -> list[Event]:
        """Return the events with this tree, kind and batch, oldest first, undone ones too."""
        given = {"tree": tree, "kind": kind, "batch": batch}
        wanted = {name: value for name, value in given.items() if value is not None}
        condition = " AND ".join(f"{name} = ?" for name in wanted)
        return self._events(condition or "TRUE", *wanted.values())

    def results(self) -> list[Event]:
        """Return the field and laboratory events that have not been undone, oldest first."""
        return standing(self._events("kind IN ('field', 'lab', 'undo')"))

    def first_events(self, batches: int) -> list[Event]:
        """Return the first event of each of the latest batches, oldest first."""
        latest = "SELECT min(fid) FROM events GROUP BY batch ORDER BY batch DESC LIMIT ?"
        return self._events(f"fid IN ({latest})", batches)

    def last_batch(self) -> int:
        """Return the number of the latest batch of events, or 0 if there is none."""
        return self.query("SELECT ifnull(max(batch), 0) FROM events")[0][0]

    def changed_since(self, batch: int) -> list[int] | None:
        """Return the trees that later batches may have changed, or None if that is any tree."""
        return self._touched(self._events("batch > ?", batch))

    def has_decisions(self) -> bool:
        """Tell whether anything has been recorded that a new survey could not give again."""
        repeatable = "'threshold', 'imagery', 'photos', 'flown'"
        return bool(self.query(f"SELECT 1 FROM events WHERE kind NOT IN ({repeatable}) LIMIT 1"))

    def candidates(self, ids: Sequence[int] | None = None) -> Trees:
        """Return every detection and added tree with its states, listed or not."""
        if ids is not None:
            return self._apply(self._events_about(ids), ids)
        with self._lock:
            version = self.query("PRAGMA data_version"), self.query("SELECT max(fid) FROM events")
            if self._known is None or self._known[0] != version:
                self._known = version, self._apply(self.events(), None)
            return self._known[1][np.arange(len(self._known[1]))]  # a copy, which may be changed

    def trees(self, ids: Sequence[int] | None = None) -> TreeLayer:
        """Return the trees that are listed now, with their CRS."""
        known = self.candidates(ids)
        trees = known[known.is_listed]
        return TreeLayer.of(trees, self.settings.crs, with_stages(self.measures(trees.ids), trees))

    def counts(self, trees: Trees | None = None) -> TreeCounts:
        """Return the totals of the survey. `trees` saves reading `trees()` again."""
        trees = self.trees() if trees is None else trees
        return count_trees(trees, self.coverage(), self.unjudged())

    def class_counts(self) -> dict[str, int]:
        """Return how many listed trees each class has."""
        return dict(self.query("SELECT class, count(*) FROM trees GROUP BY 1 ORDER BY min(id)"))

    def suspect_hectares(self) -> float:
        """Return the area of the listed patches, in a survey of patches."""
        return self.query("SELECT round(total(hectares), 4) FROM trees")[0][0]

    def verdict_counts(self) -> dict[str, int]:
        """Return how many crowns have each verdict, in a survey of whole crowns."""
        return dict(self.query("SELECT verdict, count(*) FROM detections GROUP BY 1 ORDER BY 1"))

    def healthy_centres(self) -> np.ndarray:
        """Return (n, 2) east and north of the crowns that were judged healthy and are unlisted."""
        rows = self.query(
            "SELECT id FROM detections WHERE verdict = 'healthy' EXCEPT SELECT id FROM trees"
        )
        return self.detections([key for (key,) in rows]).centres()

    def ids_near(self, bounds: Sequence[float]) -> list[int]:
        """Return the detections and listed trees whose boxes meet west, south, east, north."""
        ids: set[int] = set()
        for layer in ("detections", "trees"):
            index = f'"rtree_{layer}_{self._geometry(layer)[1:]}'
            rows = self.query(
                f"SELECT id FROM {layer} WHERE id NOT NULL AND rowid IN (SELECT id FROM {index}"
                " WHERE maxx >= ? AND maxy >= ? AND minx <= ? AND miny <= ?)",
                *bounds,
            )
            ids.update(key for (key,) in rows)
        return sorted(ids)

    def to_geodataframe(self) -> "GeoDataFrame":
        """Return the listed trees in the survey's CRS. Needs GeoPandas."""
        return self.trees().to_geodataframe()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the listed trees over the imagery, on these Matplotlib axes or on new ones."""
        from wiltwatch.store.plot import plot_survey

        return plot_survey(self.trees(), self.coverage(), self.picture(OVERVIEW), ax)

    def _repr_html_(self) -> str:
        return self.trees()._repr_html_()

    def coverage(self) -> shapely.Geometry:
        """Return the ground that was imaged and searched."""
        return self._ground("coverage")

    def unjudged(self) -> shapely.Geometry:
        """Return the ground that was imaged but that the model cannot judge. It may be empty."""
        return self._ground("unjudged") if self._has("unjudged") else shapely.MultiPolygon()

    def imaged(self) -> shapely.Geometry:
        """Return all the ground that the imagery shows, whether or not it was searched."""
        coverage, unjudged = self.coverage(), self.unjudged()
        return coverage if unjudged.is_empty else shapely.union(coverage, unjudged)

    def areas(self) -> Areas:
        """Return the areas that were last applied, if any."""
        rows = []
        if self._has("areas"):
            rows = self.query(f"SELECT name, {self._geometry('areas')} FROM areas ORDER BY rowid")
        names, blobs = np.array(rows, object).reshape(-1, 2).T
        return Areas(names, from_blobs(blobs))

    def set_areas(self, areas: Areas) -> None:
        """Replace the areas."""
        with self.transaction() as file:
            if attribute_types(file, "areas").keys() - {"name"} or self.has_edited_areas():
                raise WiltwatchError(
                    f"New areas would erase your edits to the layer `areas` of {self.path}. Rename "
                    "that layer in your GIS to keep it."
                )
            names = {"name": np.asarray(areas.names, object)}
            write_layer(file, "areas", self.srs_id(), areas.outlines, names, "MULTIPOLYGON")
            remember(file, "areas", self._areas_digest())

    def has_edited_areas(self) -> bool:
        """Tell whether a GIS has changed the areas since they were set."""
        with self.reading() as file:
            return self._has("areas") and recall(file, "areas") not in (None, self._areas_digest())

    def _areas_digest(self) -> bytes:
        areas = self.areas()
        corners = shapely.get_coordinates(areas.outlines)
        return hashlib.sha256(repr(areas.names.tolist()).encode() + corners.tobytes()).digest()

    def picture(self, key: int) -> Picture | None:
        """Return a plant's picture, or the overview."""
        return self.pictures([key]).get(key)

    def pictures(self, keys: Sequence[int]) -> dict[int, Picture]:
        """Return the pictures of those plants that have one."""
        sql = f"SELECT fid, jpeg, west, south, east, north FROM pictures WHERE fid {_AMONG}"
        return {row[0]: Picture(row[1], row[2:]) for row in self.query(sql, _js(keys))}

    def picture_ids(self) -> list[int]:
        """Return the key of every stored picture."""
        return [key for (key,) in self.query("SELECT fid FROM pictures")]

    def add_pictures(self, pictures: Iterable[tuple[int, Picture]]) -> None:
        """Store pictures under their plants' ids, in place of any earlier ones."""
        with self.transaction() as file:
            insert_pictures(file, pictures)

    def last_id(self) -> int:
        """Return the highest id ever given, here or in the surveys that this one follows."""
        return self.query(
            "SELECT max(ifnull((SELECT max(id) FROM detections), 0),"
            " ifnull((SELECT max(tree) FROM events), 0), ?)",
            self.settings.last_id,
        )[0][0]

    def record(self, events: Sequence[Event]) -> list[Event]:
        """Append one batch of events and bring `trees` up to date. Returns them as stored."""
        with self.transaction() as file:
            layer, batch = StoredTrees(self, file), self.last_batch() + 1
            layer.upgrade()
            stored = _stamped(self._with_ids(events), batch)
            insert_events(file, stored)
            layer.refresh(self._touched(stored))
        return stored

    def preview(self, ids: Sequence[int], events: Sequence[Event]) -> Trees:
        """Return some trees as they would be if events about them were recorded."""
        return self._apply(self._events_about(ids) + _stamped(events, self.last_batch() + 1), ids)

    def restore_layer(self) -> None:
        """Bring a `trees` layer that holds no edits into the form that wiltwatch now writes."""
        with self.transaction() as file:
            layer = StoredTrees(self, file)
            layer.upgrade()
            if not layer.is_untouched():
                layer.rewrite()

    def record_layer_edits(self, events: Sequence[Event], drawn: dict[int, int]) -> None:
        """Record the events that edits to `trees` amount to. `drawn` numbers its new rows."""
        with self.transaction() as file:
            layer = StoredTrees(self, file)
            layer.give_ids(drawn)
            self.record(events)
            layer.rewrite()

    def own_layers(self) -> list[str]:
        """Return the layers, and the columns of layers, that a user has added to the file."""
        with self.reading() as file:
            ours = {
                "trees": list(self.columns(self.candidates([]))),
                "detections": ["id", "class", "score", *self._measure_types()],
                "coverage": ["hectares"],
                "unjudged": ["hectares"],
                "areas": ["name"],
            }
            names = [name for (name,) in file.execute("SELECT table_name FROM gpkg_contents")]
            return [name for name in names if name not in (*ours, *_TABLES)] + [
                f"{layer}.{column}"
                for layer, columns in ours.items()
                for column in attribute_types(file, layer)
                if column not in columns
            ]

    def _events_about(self, ids: Sequence[int]) -> list[Event]:
        return self._events(f"kind = 'undo' OR tree {_AMONG}", _js(ids))

    def _with_ids(self, events: Sequence[Event]) -> Iterator[Event]:
        """Check events, and number the trees that they add."""
        last = self.last_id()
        named = [event.tree for event in events if event.tree is not None]
        known = set(self.candidates(named).ids.tolist())
        for event in events:
            if event.kind == "undo" and event.details["batch"] == INHERITED:
                raise WiltwatchError("What came from the two compared surveys cannot be undone.")
            if event.kind in STATES:
                if event.state not in ("", *STATES[event.kind]):
                    raise WiltwatchError(f"{event.state!r} is not a {event.kind} state.")
                if event.tree in (None, last + 1) and event.outline and event.class_name:
                    last += 1
                    known.add(last)
                    event = replace(event, tree=last)
                elif event.tree not in known:
                    raise WiltwatchError(f"{self.path} has no tree {event.tree}.")
            yield event

    def _touched(self, events: Sequence[Event]) -> list[int] | None:
        """Return the trees that events may change, or nothing if that is any of them."""
        ids = []
        pending = list(events)
        while pending:
            event = pending.pop()
            if event.kind == "threshold":
                return None
            if event.kind == "undo" and event.details["batch"] < event.batch:
                pending += self._events("batch = ?", event.details["batch"])
            elif event.kind in STATES and event.tree is not None:
                ids.append(event.tree)
        return ids

    def _apply(self, events: list[Event], ids: Sequence[int] | None) -> Trees:
        found, stages = self.detections(ids), None
        if "stage" in (self.settings.measures or ()):
            stages = self.measures(found.ids)["stage"]
        look_alikes = self.settings.look_alikes
        trees = apply_events(found, standing(events), self.threshold(), look_alikes, stages)
        if self.settings.changes:  # a tree that a person adds after a comparison is new too
            trees.change[trees.change == ""] = "new"
        return trees

    def _detection_rows(self, columns: str, ids: Sequence[int] | None) -> list[Any]:
        """Read columns of the detections with these ids, or of all.

        Rows are found by `id`, since a GIS that saves a layer may give them other keys.
        """
        sql = f"SELECT {columns} FROM detections"
        return self.query(sql) if ids is None else self.query(f"{sql} WHERE id {_AMONG}", _js(ids))

    def _measure_types(self) -> dict[str, str]:
        """Return the further columns of `detections`, without any that a user has added."""
        names = _FIRST_MEASURES if self.settings.measures is None else self.settings.measures
        rows = self.query("SELECT name, type FROM pragma_table_info('detections')")
        return {name: kind for name, kind in rows if name in names}

    def _has(self, layer: str) -> bool:
        return bool(self.query("SELECT 1 FROM gpkg_geometry_columns WHERE table_name = ?", layer))

    def _geometry(self, layer: str) -> str:
        if not self._has(layer):
            raise WiltwatchError(
                f"{self.path} has no layer `{layer}`. If it was renamed in a GIS, give it back "
                "that name."
            )
        with self._lock:
            return geometry_column(self._file, layer)

    def _ground(self, layer: str) -> shapely.Geometry:
        rows = self.query(f"SELECT {self._geometry(layer)} FROM {layer}")
        return shapely.MultiPolygon(list(shapely.get_parts(from_blobs(b for (b,) in rows))))

    def srs_id(self) -> int:
        """Return the GeoPackage's number for the survey's CRS."""
        sql = "SELECT srs_id FROM gpkg_contents WHERE table_name = 'detections'"
        return self.query(sql)[0][0]

    def _events(self, condition: str, *values: object) -> list[Event]:
        rows = self.query(
            "SELECT kind, tree, state, class, outline, details, batch, time FROM events "
            f"WHERE {condition} ORDER BY fid",
            *values,
        )
        outlines = shapely.from_wkt(np.array([row[4] for row in rows], object))
        return [
            Event(kind, tree, state, name, outline, {} if text == "{}" else json.loads(text), *rest)
            for (kind, tree, state, name, _, text, *rest), outline in zip(
                rows, outlines, strict=True
            )
        ]

    def _unusable(self, error: Exception) -> WiltwatchError:
        if getattr(error, "sqlite_errorname", "") == "SQLITE_READONLY_DBMOVED":
            return WiltwatchError(
                f"{self.path} has been moved or replaced since it was opened, so this was not "
                "recorded. Open it again."
            )
        return WiltwatchError(
            f"{self.path} cannot be used ({error}). It must be a survey that wiltwatch wrote, on "
            "a disk with room, and not in the middle of an edit in a GIS."
        )


def open_survey(folder: str | Path) -> Survey:
    """Open a survey's folder, or its survey.gpkg. Use it in a `with` block, or call `close`."""
    path = Path(folder) if Path(folder).is_file() else Path(folder) / SURVEY_FILE
    if not path.is_file():
        raise WiltwatchError(f"{path} does not exist. Give a folder that `wiltwatch survey` wrote.")
    connection = connect(path)
    try:
        return Survey(path, connection)
    except BaseException:
        connection.close()
        raise


def _stamped(events: Iterable[Event], batch: int) -> list[Event]:
    time = datetime.now(UTC).isoformat(timespec="seconds")
    return [replace(event, batch=batch, time=time) for event in events]


def _js(ids: Sequence[int]) -> str:
    return json.dumps([int(one) for one in ids])
