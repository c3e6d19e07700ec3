"""The rows of a returned workbook, CSV or GPX file, as text under known headings."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from wiltwatch.core.limits import check_size, check_xml
from wiltwatch.core.tables import (
    MAX_MEGABYTES,
    ROWS_ABOVE_HEADER,
    TEXTS,
    TOTALS,
    WORKBOOKS,
    read_tables,
)
from wiltwatch.errors import WiltwatchError
from wiltwatch.sheets.cells import mentions_result, plain, results_in, role_of
from wiltwatch.sheets.vocabulary import WAYPOINT_PREFIX

_NOT_RESULTS = {"id", "waypoint", "longitude", "latitude", "east", "north", "date", "note", "class"}
_WAYPOINT = re.compile(rf"\s*({WAYPOINT_PREFIX}[ _-]?\d+)(?!\d)(.*)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class ResultRow:
    """One row or waypoint."""

    place: str
    """Where to find it in the file, such as `row 7`."""
    cells: dict[str, str]
    """The cells that say which tree, where and when, by `role_of` their heading."""
    results: list[tuple[str, str]]
    """The role and text of each cell that may hold a result."""
    extra: bool = False
    """It is on a sheet of extra trees."""


def read_rows(path: Path, encoding: str, results_needed: bool) -> list[ResultRow]:
    """Read every sheet that has results. `encoding` is that of a CSV file."""
    suffix = path.suffix.lower()
    if not path.is_file() or suffix not in (*WORKBOOKS, *TEXTS, ".gpx"):
        raise WiltwatchError(f"{path} is not a file of results. Give an xlsx, CSV or GPX file.")
    if suffix == ".gpx":
        return _waypoints(path)
    rows: list[ResultRow] = []
    headed = False
    for name, table in read_tables(path, lambda top: _find_header(top, results_needed), encoding):
        if header := _find_header(table[:ROWS_ABOVE_HEADER], results_needed):
            rows += _table_rows(name, table, *header)
            headed = True
    if not headed:
        raise WiltwatchError(
            f"{path} has no row of headings that names both the trees and their results. It needs "
            "`id` (编号) or `longitude` and `latitude` (经度, 纬度), with `result` (核查结果) or "
            "`lab` (检测). If one result holds for every row, give it with --result."
        )
    return rows


def _find_header(
    top: Iterable[Sequence[str]], results_needed: bool
) -> tuple[int, list[str | None]] | None:
    for number, cells in enumerate(top):
        roles = [role_of(cell) if cell else None for cell in cells]
        named = {role for role in roles if role}
        placed = {"longitude", "latitude"} <= named or {"east", "north"} <= named
        if (placed or named & {"id", "waypoint"}) and (named - _NOT_RESULTS or not results_needed):
            return number, roles
    return None


def _table_rows(
    sheet: str, table: list[list[str]], header: int, roles: list[str | None]
) -> Iterator[ResultRow]:
    extra = results_in(sheet)[0] == {"extra"}
    if "id" in roles:  # then `name` is more likely the person's
        roles = [None if role == "waypoint" else role for role in roles]
    for number, cells in enumerate(table[header + 1 :], header + 2):
        first = next(filter(str.strip, cells), None)
        if first is None or cells == table[header] or plain(first).rstrip(":") in TOTALS:
            continue
        known = [(r, c.strip()) for r, c in zip(roles, cells, strict=False) if r and c.strip()]
        yield ResultRow(
            f"{sheet}, row {number}" if sheet else f"row {number}",
            {role: cell for role, cell in reversed(known) if role in _NOT_RESULTS},
            [(role, cell) for role, cell in known if role not in _NOT_RESULTS],
            extra,
        )


def _waypoints(path: Path) -> list[ResultRow]:
    check_size(path, MAX_MEGABYTES, "Export only the waypoints.")
    with path.open("rb") as file:
        check_xml(path, file)
    try:
        points = ElementTree.parse(path).findall("{*}wpt")
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise WiltwatchError(f"{path} is not GPX ({error}). Export it again, in UTF-8.") from error
    if not points:
        raise WiltwatchError(f"{path} has no waypoints. Export those, not the track or the route.")
    return [_waypoint(number, point) for number, point in enumerate(points, 1)]


def _waypoint(number: int, point: ElementTree.Element) -> ResultRow:
    """Only a prefixed name is an id: a receiver calls its own new waypoints 001, 002..."""
    name, *remarks = (point.findtext(f"{{*}}{tag}", "") for tag in ("name", "cmt", "desc", "type"))
    cells = {
        "longitude": point.get("lon", ""),
        "latitude": point.get("lat", ""),
        "date": point.findtext("{*}time", ""),
    }
    label = re.sub(r"^[\d\s]+|(?<![\d\s])[\d\s]+$", "", name[:200])
    if match := _WAYPOINT.match(name):
        cells["id"], label = match.groups()
    typed = [re.sub(r"\[[^][]*]", "", text).strip() for text in (label, *remarks)]
    cells["note"] = "; ".join(dict.fromkeys(filter(None, typed)))
    stated = results_in(cells["note"])[0] or mentions_result(cells["note"])
    results = [("result", cells.pop("note"))] if stated else []
    return ResultRow(f"waypoint {number} ({name.strip():.30})", cells, results)
