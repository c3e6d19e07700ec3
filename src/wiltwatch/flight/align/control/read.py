"""Marks of ground control points, from OpenDroneMap's gcp_list.txt or from a sheet."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rasterio.crs import CRS
from rasterio.errors import CRSError

from wiltwatch.core.tables import WORKBOOKS, Table, read_lines, read_tables
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.crs import WGS84, parse_crs
from wiltwatch.sheets.cells import Unreadable, plain, read_coordinate
from wiltwatch.sheets.headings import DEGREES, GRID, Header, find_header, role_of

MAX_MEGABYTES = 5
MAX_ROWS = 20_000
_HEADINGS = {
    "elevation": "elevation|height|altitude|z|geoz|高程",
    "column": "column|pixelx|imx|列",
    "row": "row|pixely|imy|行",
    "photo": "photo|image|imagename|照片",
    "name": "label|point|gcp|gcpname",
    "crs": "crs|epsg|坐标系",
}
_LIST_LINE = re.compile(
    r"(?P<east>\S+)\s+(?P<north>\S+)\s+(?P<elevation>\S+)\s+(?P<column>\S+)\s+(?P<row>\S+)\s+"
    r"(?P<photo>\S.{0,255}?\.(?:jpe?g|tiff?|png)|\S+)(?:\s+(?P<name>\S+).*)?",
    re.IGNORECASE,
)
_FORMS = (
    "Give OpenDroneMap's gcp_list.txt, or a sheet with the headings photo, column, row, and "
    "either lon and lat or east, north and crs."
)


@dataclass(frozen=True)
class Mark:
    """One control point in one photo."""

    source: str
    """The file and line, for messages."""
    name: str
    crs: CRS
    place: tuple[float, float]
    elevation: float
    """NaN where there is none."""
    photo: str
    pixel: tuple[float, float]


def read_marks(path: Path, encoding: str | None = None) -> list[Mark]:
    """Read a file of at least one mark."""
    if not path.is_file() or path.stat().st_size > MAX_MEGABYTES * 2**20:
        raise WiltwatchError(f"{path} is not a file of under {MAX_MEGABYTES} MB. {_FORMS}")
    tables = read_tables(path, _header, encoding, option="--encoding")
    rows = [row for _, table in tables for row in _sheet(path, table)]
    if not rows and path.suffix.lower() not in WORKBOOKS:
        rows = _list(path, encoding)
    if not 0 < len(rows) <= MAX_ROWS:
        raise WiltwatchError(f"{path} must mark from 1 to {MAX_ROWS:,} points in photos. {_FORMS}")
    systems: dict[str, CRS] = {}
    marks, system = [], ""
    for number, cells in rows:
        source, degrees = f"{path}, line {number}", cells.keys() >= set(DEGREES)
        system = WGS84 if degrees else cells.get("crs") or system
        if system not in systems:
            systems[system] = _crs(system, path)
        axes = DEGREES if degrees else GRID
        angles = systems[system].is_geographic
        x, y = (_number(cells, key, source, angles) for key in axes)
        column, row = (_number(cells, key, source) for key in ("column", "row"))
        unknown = cells.get("elevation", "").lower() in ("", "nan", "na", "n/a", "-")
        z = math.nan if unknown else _number(cells, "elevation", source)
        name = cells.get("name") or f"on line {number}"
        marks.append(Mark(source, name, systems[system], (x, y), z, cells["photo"], (column, row)))
    return marks


def _list(path: Path, encoding: str | None) -> list[tuple[int, dict[str, str]]]:
    rows = []
    numbered = enumerate(map(str.strip, read_lines(path, encoding)), 1)
    lines = [(number, line) for number, line in numbered if line and not line.startswith("#")]
    if lines and role_of(re.split("[,;\t]", lines[0][1])[0], _HEADINGS):
        raise WiltwatchError(f"{path} lacks a heading, or has no rows below them. {_FORMS}")
    if lines:
        _crs(lines[0][1], path)
    for number, line in lines[1:]:
        if not (match := _LIST_LINE.fullmatch(line)):
            raise WiltwatchError(
                f"{path}, line {number} is not `geo_x geo_y geo_z im_x im_y image_name`. {_FORMS}"
            )
        rows.append((number, {**match.groupdict(""), "crs": lines[0][1]}))
    return rows


def _header(table: Table) -> Header | None:
    return find_header(
        table, lambda text: role_of(text, _HEADINGS), {"photo", "column", "row"}.issubset
    )


def _sheet(path: Path, table: Table) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the cells, by role, of the rows below the headings."""
    if (header := _header(table)) is None:
        return
    for role in (*DEGREES, *GRID):
        names = [c.text for c in header.columns if c.role == role and c.unit in ("", "°")]
        if len(names) > 1:
            raise WiltwatchError(f"{path} has both `{names[0]}` and `{names[1]}`. Keep only one.")
    for number, row in header.body(table):
        cells = header.by_role(row)
        # Rows of units and remarks name no photo, or nothing else.
        if "photo" in cells and sum(bool(cell.strip()) for cell in row) > 1:
            yield number, cells


def _number(cells: dict[str, str], role: str, source: str, angle: bool = False) -> float:
    """Read a plain number. An `angle` may also have minutes, seconds and a hemisphere."""
    text = plain(cells.get(role, ""))
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
        raise WiltwatchError(f"{source}: {text} can be read two ways. Write it without a comma.")
    with suppress(ValueError):
        if math.isfinite(value := float(text.replace(",", "."))):
            return value
    if not angle:
        raise WiltwatchError(f"{source}: the {role} is `{text:.40}`. Give a plain number.")
    try:
        return read_coordinate(text, role)
    except Unreadable as error:
        raise WiltwatchError(f"{source}: {error}.") from error


def _crs(text: str, path: Path) -> CRS:
    if zone := re.fullmatch(r"WGS\s?84 +UTM +([1-9]|[0-5]\d|60) ?([NS])", text.upper()):
        text = str((32600 if zone[2] == "N" else 32700) + int(zone[1]))
    with suppress(CRSError):
        return parse_crs(text)
    raise WiltwatchError(
        f"{path} names no coordinate system: found `{text:.60}`, and not an EPSG code, a PROJ "
        f"string or the like of `WGS84 UTM 16N`. {_FORMS}"
    )
