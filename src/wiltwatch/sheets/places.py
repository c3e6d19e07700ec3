"""Points from a workbook or CSV file, or else the features of any GIS file."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely

from wiltwatch.core.encodings import read_text
from wiltwatch.core.limits import check_size
from wiltwatch.core.tables import TEXTS, WORKBOOKS, Table, read_tables
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.crs import WGS84, parse_crs
from wiltwatch.geo.vectors.files import Features, read_features, reproject_features
from wiltwatch.sheets.cells import Unreadable, read_position
from wiltwatch.sheets.headings import Header, find_header, has_position, role_of

_OUTLINES = {"outline": "wkt"}


def read_places(
    path: Path,
    crs: Any,
    *,
    layer: str | None = None,
    source_crs: str | None = None,
    encoding: str | None = None,
    limit: int | None = None,
    crs_option: str = "",
) -> Features:
    """Read a sheet with the usual headings for positions, or a file that `read_features` takes."""
    is_sheet = path.suffix.lower() in (*WORKBOOKS, *TEXTS) and path.is_file()
    places, rows, on_grid = _positions(path, encoding) if is_sheet else ([], [], set())
    if not is_sheet or (not places and path.suffix.lower() == ".csv"):
        return read_features(
            path, crs, layer=layer, source_crs=source_crs, encoding=encoding, limit=limit,
            crs_option=crs_option,
        )  # fmt: skip
    if len(on_grid) != 1:
        raise WiltwatchError(
            f"{path} needs `longitude` and `latitude` (经度, 纬度) in every row, or `x` and `y`."
        )
    source = source_crs or (_crs_beside(path) if on_grid.pop() else WGS84)
    if not source:
        raise WiltwatchError(
            f"{path} does not say which CRS its x and y are in. Name it, as in "
            f"{f'{crs_option} EPSG:4547'.strip()}."
        )
    names = dict.fromkeys(name for row in rows for name in row if name)
    fields = {name: np.array([row.get(name, "").strip() for row in rows], object) for name in names}
    points = reproject_features(path, np.asarray(shapely.points(places)), source, crs or source)
    return Features(path, points, np.arange(1, len(rows) + 1), fields, crs=crs or source)


def _header(table: Table) -> Header | None:
    """A table that also has outlines as WKT is left to GDAL."""
    header = find_header(table, lambda text: role_of(text, _OUTLINES), has_position)
    return header if header and "outline" not in header.roles else None


def _positions(
    path: Path, encoding: str | None
) -> tuple[list[tuple[float, float]], list[dict[str, str]], set[bool]]:
    """Return each row's position and its cells by heading, and whether they are on a grid."""
    places, rows, on_grid = [], [], set()
    for sheet, table in read_tables(path, _header, encoding, option="--encoding"):
        header = _header(table)
        assert header
        for line, row in header.body(table):
            try:
                position, grid = read_position(header.by_role(row))
                if position is None:
                    raise Unreadable("it has no position. Give both coordinates")
            except Unreadable as error:
                place = f"{sheet}, row {line}" if sheet else f"row {line}"
                raise WiltwatchError(f"{path}, {place}: {error}.") from error
            places.append(position)
            on_grid.add(grid)
            rows.append({c.text.strip(): t for c, t in zip(header.columns, row, strict=False)})
    return places, rows, on_grid


def _crs_beside(path: Path) -> str | None:
    """Return the CRS in the .prj file that a GIS saves beside a table."""
    if not (prj := path.with_suffix(".prj")).is_file():
        return None
    check_size(prj, 1, "Save the layer again.")
    try:
        return parse_crs(read_text(prj).strip()).to_wkt()
    except ValueError as error:
        raise WiltwatchError(f"{prj} holds no CRS. Save the layer again, or remove it.") from error
