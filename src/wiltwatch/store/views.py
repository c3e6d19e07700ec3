"""The CSV files in a survey's folder. Writing one again never loses what a user typed in it."""

import re
import sqlite3
from contextlib import suppress
from pathlib import Path

import numpy as np
from rasterio.crs import CRS

from wiltwatch.core.files import staged_file
from wiltwatch.core.tables import write_csv
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.crs import WGS84
from wiltwatch.store.earlier_rules import restated_trees
from wiltwatch.store.edits import Edits, layer_edits, table_edits
from wiltwatch.store.own_columns import forget_columns, keep_values, kept_values
from wiltwatch.store.records import SPREAD_CSV, TREES_CSV, VERDICTS_CSV
from wiltwatch.store.stored_trees import StoredTrees
from wiltwatch.store.survey import Survey
from wiltwatch.store.written import recall, remember

_AXES = {"lon": "CoordX", "lat": "CoordY"}
_GDAL_TYPES = {"i": "Integer", "f": "Real", "O": "String"}
_TYPE_LIST = re.compile(rb"Integer(,(CoordX|CoordY|Integer|Real|String))+\r?\n")
_COUNTS = ("views", "photos")
"""Whole numbers that come as floats, since a tree that a person added has none."""


def table_paths(survey: Survey) -> list[Path]:
    """Return the CSV files that follow a survey's events."""
    names = [TREES_CSV]
    if survey.of_whole_crowns:
        names.append(VERDICTS_CSV)
    if survey.settings.changes:
        names.append(SPREAD_CSV)
    return [survey.path.parent / name for name in names]


def refuse_edits(survey: Survey, *, reading: bool = False, taken: Path | None = None) -> list[str]:
    """Stop if a user has edited the survey's CSV files or its layer. Returns notes for the user.

    Args:
        survey: An open survey, which is not changed.
        reading: The command only reads, so edits to a CSV file matter only if they are decisions.
        taken: The file whose edits the command is about to record.
    """
    with survey.reading() as file:
        if taken != survey.path and (edits := layer_edits(survey, file)):
            raise WiltwatchError(
                f"The layer `trees` of {survey.path} has been edited: {edits.describe()}.\n"
                f"To record the edits as decisions, run: {_import_command(survey, survey.path)}\n"
                "To set them aside, rename that layer in your GIS; wiltwatch then writes it again."
            )
        for path in table_paths(survey):
            try:
                edits = table_edits(survey, file, path)
            except WiltwatchError:
                if reading:
                    continue
                raise
            if path != taken and (edits.decide if reading else edits):
                raise _edited(survey, path, edits)
        if not StoredTrees(survey, file).follows_earlier_rules():
            return []
        restated = restated_trees(survey)
    lines = [f"An earlier wiltwatch wrote {survey.name}. These trees now have another state:"]
    lines += [f"T{tree}: {was} -> {now}" for tree, (was, now) in restated.items()]
    return ["\n  ".join(lines)] if restated else []


def own_values(survey: Survey, name: str) -> dict[str, dict[int, str]]:
    """Return what a user has typed in columns of their own in a CSV file, by column and tree."""
    with survey.reading() as file:
        columns, typed = kept_values(file, name), None
        with suppress(WiltwatchError):  # a file that is not the survey's has no columns to keep
            typed = table_edits(survey, file, survey.path.parent / name).own
    if typed is None:
        return columns
    return {heading: columns.get(heading, {}) | values for heading, values in typed.items()}


def write_trees_csv(survey: Survey, folder: Path, taken: Path | None = None) -> None:
    """Write the current trees; where whole crowns were judged, also every tree with its verdict."""
    if not survey.of_whole_crowns:
        write_table(survey, folder / TREES_CSV, survey.columns(survey.trees()), taken)
        return
    every = survey.candidates()
    columns, on_list = survey.columns(every), every.is_listed
    trees = {name: cells[on_list] for name, cells in columns.items()}
    write_table(survey, folder / TREES_CSV, trees, taken)
    first = {name: columns[name] for name in ("id", "tree_id", "verdict") if name in columns}
    columns |= {name: np.where(on_list, columns[name], "") for name in ("class", "change")}
    columns["listed"] = np.where(on_list, "yes", "no").astype(object)
    write_table(survey, folder / VERDICTS_CSV, first | {"share": columns["share"]} | columns, taken)


def write_table(
    survey: Survey, path: Path, columns: dict[str, np.ndarray], taken: Path | None = None
) -> None:
    """Write one of `table_paths`, or its staged copy, with the user's own columns last.

    `taken` is a file whose edits have been recorded, so that it may be replaced.
    """
    present = survey.path.parent / path.name
    with survey.transaction() as file:
        if (edits := table_edits(survey, file, present)) and present != taken:
            raise _edited(survey, present, edits)
        if edits.own is not None:
            forget_columns(file, path.name, kept_values(file, path.name).keys() - edits.own.keys())
            for name, values in edits.own.items():
                # Tree 0 keeps the heading of a column that is still empty.
                keep_values(file, path.name, ((name, *v) for v in ({0: ""} | values).items()))
        ids = columns["id"].tolist()
        columns = columns | {
            name: np.array([values.get(tree, "") for tree in ids], object)
            for name, values in kept_values(file, path.name).items()
            if name not in columns
        }
        whole = {*_COUNTS, *survey.settings.whole_numbers}
        with staged_file(path) as staged:
            cells = (_cells(column, name in whole) for name, column in columns.items())
            write_csv(staged, list(columns), zip(*cells, strict=True))
            remember(file, path.name, staged.read_bytes())
        if "lon" in columns:
            _write_side_files(file, path, present, columns, whole)


def _cells(column: np.ndarray, whole: bool) -> list[object]:
    if column.dtype.kind != "f":
        return column.tolist()
    cells = np.nan_to_num(column).astype(int if whole else float).astype(object)
    cells[np.isnan(column)] = None
    return cells.tolist()


def _write_side_files(
    file: sqlite3.Connection,
    path: Path,
    present: Path,
    columns: dict[str, np.ndarray],
    whole: set[str],
) -> None:
    """Write the two files that let GDAL and QGIS place a table, unless a user's are there."""
    types = [
        _AXES.get(name) or _GDAL_TYPES["i" if name in whole else column.dtype.kind]
        for name, column in columns.items()
    ]
    if is_own_type_list(file, present.with_suffix(".csvt")):
        path.with_suffix(".csvt").write_bytes(contents := f"{','.join(types)}\n".encode())
        remember(file, path.with_suffix(".csvt").name, contents)
    # A Shapefile of the same name takes its coordinate system from the same .prj file.
    if not (present.with_suffix(".prj").exists() or present.with_suffix(".shp").exists()):
        path.with_suffix(".prj").write_text(CRS.from_string(WGS84).to_wkt())


def is_own_type_list(file: sqlite3.Connection, path: Path) -> bool:
    """Tell whether a .csvt file is missing, or is as wiltwatch wrote it."""
    if not path.exists():
        return True
    contents, written = path.read_bytes(), recall(file, path.name)
    return bool(_TYPE_LIST.fullmatch(contents)) if written is None else contents == written


def _edited(survey: Survey, path: Path, edits: Edits) -> WiltwatchError:
    cure = "Rename the file to keep it; wiltwatch then writes it again."
    if edits.decide:
        cure = (
            f"To record the edits, run: {_import_command(survey, path)}\nTo set them aside, rename "
            "the file; wiltwatch then writes it again."
        )
    return WiltwatchError(f"{path} has been edited: {edits.describe()}. {cure}")


def _import_command(survey: Survey, path: Path) -> str:
    return f'wiltwatch import "{survey.path.parent}" "{path}"'
