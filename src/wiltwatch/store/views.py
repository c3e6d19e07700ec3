"""trees.csv and verdicts.csv, the views of a survey for spreadsheets and scripts."""

from pathlib import Path

import numpy as np
from rasterio.crs import CRS

from wiltwatch.core.files import staged_file
from wiltwatch.core.tables import write_csv
from wiltwatch.geo.crs import WGS84
from wiltwatch.store.records import TREES_CSV, VERDICTS_CSV
from wiltwatch.store.survey import Survey
from wiltwatch.store.trees import listed

_GDAL_TYPES = {"lon": "CoordX", "lat": "CoordY", "i": "Integer", "f": "Real", "O": "String"}
_COUNTS = ("views", "photos")
"""Whole numbers that come as floats, since a tree that a person added has none."""


def write_trees_csv(survey: Survey, folder: Path) -> None:
    """Write the current trees; where whole crowns were judged, also every tree with its verdict."""
    if not survey.of_whole_crowns:
        _write_points(folder / TREES_CSV, survey.columns(survey.trees()))
        return
    every = survey.candidates()
    trees = listed(every, survey.threshold(), survey.settings["look_alikes"])
    columns, on_list = survey.columns(every), np.isin(every.ids, trees.ids)
    _write_points(folder / TREES_CSV, {name: cells[on_list] for name, cells in columns.items()})
    first = {name: columns[name] for name in ("id", "tree_id", "verdict") if name in columns}
    columns |= {name: np.where(on_list, columns[name], "") for name in ("class", "change")}
    columns["listed"] = np.where(on_list, "yes", "no").astype(object)
    _write_points(folder / VERDICTS_CSV, first | {"share": columns["share"]} | columns)


def _write_points(path: Path, columns: dict[str, np.ndarray]) -> None:
    """Write a table, with the two side files that let GDAL and QGIS place it."""
    cells, types = [], []
    for name, column in columns.items():
        own = [None if cell != cell else cell for cell in column.tolist()]
        whole = name in _COUNTS
        cells.append([None if cell is None else int(cell) for cell in own] if whole else own)
        types.append(_GDAL_TYPES.get(name) or _GDAL_TYPES["i" if whole else column.dtype.kind])
    path.with_suffix(".csvt").write_text(",".join(types) + "\n")
    path.with_suffix(".prj").write_text(CRS.from_string(WGS84).to_wkt())
    with staged_file(path) as staged:
        write_csv(staged, list(columns), zip(*cells, strict=True))
