"""Find the edits that a user has made to a survey's CSV files or to its `trees` layer."""

import csv
import io
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from wiltwatch.core.manifest import not_ours
from wiltwatch.core.tables import Table, read_tables
from wiltwatch.errors import WiltwatchError
from wiltwatch.sheets.cells import read_id
from wiltwatch.sheets.results import NO_RESULT, results_in
from wiltwatch.store.earlier_rules import earlier_trees
from wiltwatch.store.geopackage import from_blobs
from wiltwatch.store.layers import attribute_types, geometry_column, quoted
from wiltwatch.store.records import SPREAD_COLUMNS, SPREAD_CSV
from wiltwatch.store.stored_trees import LAYER, StoredTrees
from wiltwatch.store.survey import Survey
from wiltwatch.store.written import recall

DECISIONS = ("class", "review", "field", "lab")
"""The columns in which an edit can be recorded as a decision."""
_ROUNDING = 1e-5
"""A spreadsheet saves fewer decimals of a longitude than it was given."""

Row = dict[str, str]


@dataclass(frozen=True)
class Edits:
    """How a view differs from what wiltwatch wrote in it."""

    cells: dict[int, Row] = field(default_factory=dict)
    """For each tree, the new text of its changed cells."""
    removed: list[int] = field(default_factory=list)
    added: dict[int, Row] = field(default_factory=dict)
    """Rows that are no listed tree's, by their line in the file or their key in the layer."""
    outlines: dict[int, shapely.Geometry] = field(default_factory=dict)
    """The changed outlines, by tree."""
    added_outlines: dict[int, shapely.Geometry] = field(default_factory=dict)
    own: dict[str, dict[int, str]] | None = None
    """The values in the user's own columns of a CSV file, by tree. None if it is unchanged."""
    own_results: dict[int, Row] = field(default_factory=dict)
    """The cells in those columns that hold a result and are new."""
    lines: dict[int, str] = field(default_factory=dict)
    """Where each tree is in a CSV file, such as `row 7`."""
    written: dict[int, tuple[str, ...]] = field(default_factory=dict)
    """The field and laboratory states that were written for each tree in a CSV file."""

    def __bool__(self) -> bool:
        """Whether anything awaits an import. Other text in the user's own columns needs none."""
        return bool(self.cells or self.removed or self.added or self.outlines or self.own_results)

    @property
    def decide(self) -> bool:
        """Whether any edit bears on which trees are to be visited."""
        changed = {name for cells in self.cells.values() for name in cells}
        return bool(self.added or self.own_results or changed & {*DECISIONS, "to_visit"})

    def describe(self) -> str:
        """Name the first edit, and count the others."""
        edits = [
            f"`{name}` of tree {tree} is now {text!r:.40}"
            for tree, cells in (*self.cells.items(), *self.own_results.items())
            for name, text in cells.items()
        ]
        edits += [f"tree {tree} has another outline" for tree in self.outlines]
        edits += [f"tree {tree} was removed" for tree in self.removed]
        edits += [f"row {line} was added" for line in self.added]
        return edits[0] if len(edits) == 1 else f"{edits[0]}, and {len(edits) - 1:,} more"


def table_edits(survey: Survey, file: sqlite3.Connection, path: Path) -> Edits:
    """Compare a CSV file in a survey's folder with the copy of what was written.

    Saving it again with other separators, quotes, row order or encoding is no edit.
    """
    written = recall(file, path.name)
    if not path.is_file() or path.read_bytes() == written:
        return Edits()
    ours = list(SPREAD_COLUMNS)
    if path.name != SPREAD_CSV:
        ours = [*survey.columns(survey.candidates([])), "listed"]
    header, *body = _read_view(path)
    if not {*ours[:2]} <= {*header} or (written is None and survey.settings.measures is not None):
        raise not_ours(path)
    names = [name for name in header if name not in ours]
    edits, rows = Edits(own={name: {} for name in names}), {}
    known = set(survey.candidates().ids.tolist())
    for line, cells in enumerate(body, 2):
        row = dict(zip(header, cells, strict=True))
        if (tree := read_id(row["id"])) in known and tree is not None and tree not in rows:
            rows[tree], edits.lines[tree] = row, f"row {line}"
        elif any(map(str.strip, cells)):
            edits.added[line] = row
    for name, values in (edits.own or {}).items():
        values.update((tree, row[name]) for tree, row in rows.items())
    if written is None:
        edits.cells.update(_never_recorded(survey, rows))
        return edits
    before = {int(r["id"]): r for r in csv.DictReader(io.StringIO(written.decode("utf-8-sig")))}
    edits.written.update((t, (r.get("field", ""), r.get("lab", ""))) for t, r in before.items())
    edits.removed.extend(sorted(before.keys() - rows.keys()))
    # A spreadsheet may turn the user's own labels into dates, which is not the user's edit.
    compared = [name for name in header if name in ours and name not in ("id", "tree_id")]
    edits.cells.update(_never_recorded(survey, {t: rows[t] for t in rows.keys() - before.keys()}))
    for tree in sorted(rows.keys() & before.keys()):
        if changed := _changed(before[tree], rows[tree], compared):
            edits.cells[tree] = changed
        was = dict.fromkeys(names, "") | before[tree]
        for name, text in _changed(was, rows[tree], names).items():
            if "lon" in ours and (results_in(text) or {NO_RESULT}) != {NO_RESULT}:
                edits.own_results.setdefault(tree, {})[name] = text
    return edits


def layer_edits(survey: Survey, file: sqlite3.Connection) -> Edits:
    """Compare the `trees` layer with what the detections and the events give."""
    layer, edits = StoredTrees(survey, file), Edits()
    if not (present := attribute_types(file, LAYER)) or layer.is_untouched():
        return edits
    trees = earlier_trees(survey) if layer.follows_earlier_rules() else survey.trees()
    columns = {name: cells for name, cells in survey.columns(trees).items() if name in present}
    if "id" not in columns:
        raise WiltwatchError(
            f"The layer `trees` of {survey.path} has no `id` column. Rename that layer in your "
            "GIS, and wiltwatch writes its own again."
        )
    names = ", ".join(map(quoted, columns))
    stored = file.execute(f"SELECT rowid, {geometry_column(file, LAYER)}, {names} FROM {LAYER}")
    rows = stored.fetchall()
    expected = zip(trees.outlines, *(cells.tolist() for cells in columns.values()), strict=True)
    missing = dict(zip(trees.ids.tolist(), expected, strict=True))
    for (key, _, *cells), outline in zip(rows, from_blobs(r[1] for r in rows), strict=True):
        if (tree := cells[0]) not in missing:
            edits.added[key], edits.added_outlines[key] = _as_row(columns, cells), outline
            continue
        was, *before = missing.pop(tree)
        if before != cells and (
            changed := _changed(_as_row(columns, before), _as_row(columns, cells), list(columns))
        ):
            edits.cells[tree] = changed
        if outline != was and not shapely.hausdorff_distance(outline, was) < 0.005:
            edits.outlines[tree] = outline
    edits.removed.extend(missing)
    return edits


def _read_view(path: Path) -> Table:
    """Return a CSV file's rows, all of one length, under headings that all differ."""
    with suppress(WiltwatchError):
        for _, table in read_tables(path, lambda top: True if top and "id" in top[0] else None):
            width = max(at + 1 for row in table for at, cell in enumerate(row) if cell)
            rows = [(row + [""] * width)[:width] for row in table]
            rows[0] = [
                name if name and name not in rows[0][:at] else f"{name or 'column'} {at + 1}"
                for at, name in enumerate(rows[0])
            ]
            return rows
    raise not_ours(path)


def _never_recorded(survey: Survey, rows: Mapping[int, Row]) -> dict[int, Row]:
    """Find typed decisions in rows of which there is no copy, and which may be out of date."""
    if not rows:
        return {}
    found = survey.detections()
    recorded = set(zip(found.ids.tolist(), found.classes, strict=True))
    recorded |= {(e.tree, word) for e in survey.events() for word in (e.state, e.class_name)}
    typed = {
        tree: {
            name: text
            for name in DECISIONS
            if (text := row.get(name, "").strip().lstrip("'")) and (tree, text) not in recorded
        }
        for tree, row in rows.items()
    }
    return {tree: cells for tree, cells in typed.items() if cells}


def _as_row(columns: Mapping[str, np.ndarray], cells: list[Any]) -> Row:
    texts = ("" if cell is None or cell != cell else str(cell) for cell in cells)
    return dict(zip(columns, texts, strict=True))


def _changed(before: Row, now: Row, names: list[str]) -> Row:
    return {n: now[n].strip() for n in names if not _same(before.get(n, now[n]), now[n])}


def _same(before: str, now: str) -> bool:
    if before == now or before.strip().lstrip("'") == now.strip().lstrip("'"):
        return True
    with suppress(ValueError):
        return abs(float(before) - float(now.replace(",", "."))) <= _ROUNDING
    return False
