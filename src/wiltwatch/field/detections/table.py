"""Read a table of boxes or shapes, as DeepForest, GeoPandas and `wiltwatch predict` write it."""

from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from wiltwatch.core.tables import Table, read_tables
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.detections.columns import numbers_in
from wiltwatch.field.detections.unplaced import Unplaced
from wiltwatch.geo.vectors.files import Features
from wiltwatch.sheets.headings import DEGREES, GRID, Header, find_header, role_of

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_HEADINGS = {
    "xmin": "xmin|x1|left",
    "ymin": "ymin|y1|top",
    "xmax": "xmax|x2|right",
    "ymax": "ymax|y2|bottom",
    "geometry": "geometry|geom",
    "picture": "image(path|name|file)?|filename",
}


def read_shape_table(path: Path, has_imagery: bool, encoding: str | None) -> Unplaced | None:
    """Return the table's detections, or None for a sheet of positions on a map."""
    tables = [table for _, table in read_tables(path, _header, encoding, option="--encoding")]
    if not tables:
        return None
    if len(tables) > 1:
        raise WiltwatchError(f"{path} has several sheets of detections. Save one as its own file.")
    header = _header(tables[0])
    assert header
    roles = header.roles
    if roles >= set(DEGREES) and not (has_imagery and roles >= set(_CORNERS)):
        return None
    lines, columns = _columns(header, tables[0])
    cells = {
        heading.role: column
        for heading, column in reversed(list(zip(header.columns, columns, strict=True)))
    }
    shapes, on_map = _shapes(path, cells, lines)
    kept = ~shapely.is_missing(shapes)
    if not kept.any():
        raise WiltwatchError(f"{path} holds no detections. Run the tool with a lower threshold.")
    used = {*_CORNERS, "geometry", *GRID}
    fields: dict[str, np.ndarray] = {}
    for heading, column in zip(header.columns, columns, strict=True):
        # Pandas writes its row numbers under an empty heading.
        if heading.role not in used and (name := heading.text.strip()):
            while name in fields:
                name += "_"
            fields[name] = column[kept]
    return Unplaced(
        Features(path, shapes[kept], lines[kept], fields),
        cells.get("picture", np.full(len(lines), "", object))[kept],
        in_pixels="picture" in roles or roles >= set(_CORNERS),
        on_map=None if on_map is None else on_map[kept],
    )


def _header(table: Table) -> Header | None:
    def has_shapes(roles: set[str]) -> bool:
        return roles >= set(_CORNERS) or "geometry" in roles or roles >= {*GRID, "picture"}

    return find_header(table, lambda heading: role_of(heading, _HEADINGS), has_shapes)


def _columns(header: Header, table: Table) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the number of each row below the header, and each heading's column of text."""
    body, width = header.body(table), len(header.columns)
    columns = list(zip_longest(*(row for _, row in body), fillvalue=""))[:width]
    columns += [("",) * len(body)] * (width - len(columns))
    lines = np.array([line for line, _ in body], int)
    return lines, [np.array([cell.strip() for cell in column], object) for column in columns]


def _shapes(
    path: Path, cells: dict[str | None, np.ndarray], lines: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return each row's shape or None, and its `geometry` if that is in other coordinates."""
    written = _geometries(path, cells["geometry"], lines) if "geometry" in cells else None
    if not cells.keys() >= set(_CORNERS):
        if written is not None:
            return written, None
        points = _coordinates(path, [cells[role] for role in GRID], lines)
        return _only(shapely.points(points), ~np.isnan(points[:, 0])), None
    corners = _coordinates(path, [cells[role] for role in _CORNERS], lines)
    # DeepForest marks a picture with nothing in it by a row of zeros, or of empty cells.
    present = np.nan_to_num(corners).any(axis=1)
    boxes = _only(shapely.box(*corners.T), present)
    if written is None or shapely.is_missing(written[present]).any():
        return boxes, None
    if np.allclose(shapely.bounds(written[present]), shapely.bounds(boxes[present]), 0, 1):
        return _only(written, present), None
    return boxes, written


def _coordinates(path: Path, columns: list[np.ndarray], lines: np.ndarray) -> np.ndarray:
    """Return (rows, columns) numbers. A row has all of them, or none."""
    values = np.column_stack([numbers_in(column) for column in columns])
    filled = np.any([column != "" for column in columns], axis=0)
    if (broken := filled & np.isnan(values).any(axis=1)).any():
        row = broken.argmax()
        raise WiltwatchError(
            f"{path}, row {lines[row]}: {', '.join(repr(c[row]) for c in columns):.120} are not "
            "all plain numbers, such as 1020.5. Correct or remove this row."
        )
    return values


def _geometries(path: Path, texts: np.ndarray, lines: np.ndarray) -> np.ndarray:
    shapes = shapely.force_2d(shapely.from_wkt(texts, on_invalid="ignore"))
    broken = (shapely.is_missing(shapes) & (texts != "")) | np.isinf(shapely.bounds(shapes)).any(1)
    if broken.any():
        row = broken.argmax()
        raise WiltwatchError(
            f"{path}, row {lines[row]}: {texts[row]!r:.60} is not a shape in WKT. Correct or "
            "remove this row."
        )
    return _only(shapes, ~shapely.is_empty(shapes))


def _only(shapes: Any, wanted: np.ndarray) -> np.ndarray:
    """Replace the other shapes by None."""
    shapes[~wanted] = None
    return shapes
