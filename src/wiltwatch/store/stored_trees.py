"""The `trees` layer in the survey file, which follows the events and which a GIS may have saved."""

import json
import sqlite3
from typing import TYPE_CHECKING

import numpy as np

from wiltwatch.store.earlier_rules import restated_trees
from wiltwatch.store.layers import (
    SQL_TYPES,
    attribute_types,
    geometry_column,
    index_ids,
    index_layer,
    insert_features,
    quoted,
    write_layer,
)
from wiltwatch.store.own_columns import keep_values, kept_values
from wiltwatch.store.records import Trees
from wiltwatch.store.written import TABLE, recall, remember

if TYPE_CHECKING:
    from wiltwatch.store.survey import Survey

LAYER = "trees"
_CHANGES = ("insert", "update", "delete")
_REFUSE = "SELECT RAISE(ABORT, 'detections cannot be changed; edit the layer trees')"
_AMONG = "id IN (SELECT value FROM json_each(?))"


class StoredTrees:
    """Writes the layer inside the caller's transaction. Columns that a user has added are kept."""

    def __init__(self, survey: "Survey", file: sqlite3.Connection) -> None:
        self._survey, self._file = survey, file

    def follows_earlier_rules(self) -> bool:
        """Tell whether wiltwatch 0.2.0 or earlier wrote the layer, and nothing has since."""
        names = attribute_types(self._file, LAYER)
        return bool(names) and "to_visit" not in names and self._survey.settings.measures is None

    def is_untouched(self) -> bool:
        """Tell, without reading it, whether only this class has changed the layer's rows."""
        sql = (
            "SELECT count(*) FROM sqlite_master WHERE name LIKE tbl_name || '_touched_%'"
            " AND tbl_name IN ('trees', 'detections')"
        )
        watched = self._file.execute(sql).fetchone()[0] == 2 * len(_CHANGES)
        return watched and recall(self._file, LAYER) is not None

    def upgrade(self) -> None:
        """Give the layer the present columns and rules, or write it again if it is missing."""
        survey, file = self._survey, self._file
        index_ids(file, "detections")
        if not (names := attribute_types(file, LAYER)):
            trees = survey.trees()
            write_layer(file, LAYER, survey.srs_id(), trees.outlines, survey.columns(trees))
            index_layer(file, LAYER, trees.ids, trees.outlines)
            watch_layer(file)
            return
        index_ids(file, LAYER)
        if names.keys() >= survey.columns(survey.candidates([])).keys():
            return
        restated = list(restated_trees(survey)) if self.follows_earlier_rules() else []
        trees = survey.trees()
        for name, column in survey.columns(trees).items():
            if name not in names:
                kind = SQL_TYPES[column.dtype.kind]
                file.execute(f"ALTER TABLE {LAYER} ADD {quoted(name)} {kind}")
                rows = zip(column.tolist(), trees.ids.tolist(), strict=True)
                file.executemany(f"UPDATE {LAYER} SET {quoted(name)} = ? WHERE id = ?", rows)
        self.refresh(restated)

    def refresh(self, ids: list[int] | None) -> None:
        """Rewrite the rows of these trees, or else of those that a new threshold may change."""
        trees = self._survey.trees(ids)
        if ids is None:
            rows = self._file.execute(f"SELECT id FROM {LAYER} WHERE id NOT NULL")
            moved = np.setxor1d(np.array([key for (key,) in rows], np.int64), trees.ids)
            ids = np.union1d(moved, trees.ids[trees.has_result]).tolist()
            trees = trees[np.isin(trees.ids, ids)]
        self._replace(trees, _AMONG, json.dumps(ids))

    def rewrite(self) -> None:
        """Rewrite every row, which discards whatever edits were made to wiltwatch's columns."""
        self._replace(self._survey.trees(), "TRUE")
        watch_layer(self._file)

    def give_ids(self, ids: dict[int, int]) -> None:
        """Give ids to the features that were drawn in a GIS, by their keys."""
        rows = [(tree, key) for key, tree in ids.items()]
        self._file.executemany(f"UPDATE {LAYER} SET id = ? WHERE rowid = ?", rows)

    def _replace(self, trees: Trees, condition: str, *values: str) -> None:
        file, columns = self._file, self._survey.columns(trees)
        untouched = self.is_untouched()
        own = [name for name in attribute_types(file, LAYER) if name not in columns]
        for name in own:
            sql = f"SELECT ?, id, {quoted(name)} FROM {LAYER} WHERE id NOT NULL AND {condition}"
            keep_values(file, LAYER, file.execute(sql, (name, *values)).fetchall())
        file.execute(f"DELETE FROM {LAYER} WHERE {condition}", values)
        insert_features(file, LAYER, self._survey.srs_id(), trees.outlines, columns)
        kept = kept_values(file, LAYER) if own else {}
        for name in kept.keys() & own:
            rows = [(kept[name].get(tree), tree) for tree in trees.ids.tolist()]
            file.executemany(f"UPDATE {LAYER} SET {quoted(name)} = ? WHERE id = ?", rows)
        if untouched:
            remember(file, LAYER, b"")


def watch_layer(file: sqlite3.Connection) -> None:
    """Mark the layer as wiltwatch's, with triggers that remove the mark when any row changes.

    Other triggers refuse a change to `detections`, other than in a column that a user has added.
    """
    remember(file, LAYER, b"")
    shape = geometry_column(file, "detections")
    edges = [f"ST_{edge}(NEW.{shape})" for edge in ("MinX", "MaxX", "MinY", "MaxY")]
    new = ", ".join(["NEW.id", "NEW.class", "NEW.score", *edges])
    differs = f"WHEN ({new}) IS NOT ({new.replace('NEW.', 'OLD.')})"
    for change in _CHANGES:
        for layer, condition, action in (
            (LAYER, "", f"DELETE FROM {TABLE} WHERE name = '{LAYER}'"),
            ("detections", differs if change == "update" else "", _REFUSE),
        ):
            file.execute(f"DROP TRIGGER IF EXISTS {layer}_touched_{change}")
            file.execute(
                f"CREATE TRIGGER {layer}_touched_{change} AFTER {change} ON {layer} {condition}"
                f" BEGIN {action}; END"
            )
