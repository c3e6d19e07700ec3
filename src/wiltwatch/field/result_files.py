"""The rows of a returned workbook, CSV or GPX file, as text under known headings."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

import python_calamine

from wiltwatch.errors import WiltwatchError
from wiltwatch.field.result_words import mentions_result, plain, results_in, role_of
from wiltwatch.field.words import WAYPOINT_PREFIX

MAX_MEGABYTES = 200
MAX_UNPACKED_MEGABYTES = 2000
MAX_ROWS = 1_100_000
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TEXTS = (".csv", ".tsv", ".txt")
_ROWS_ABOVE_HEADER = 30
_NOT_RESULTS = {"id", "waypoint", "longitude", "latitude", "east", "north", "date", "note", "class"}
_TOTALS = ("total", "totals", "sum", "合计", "总计", "小计")
_WAYPOINT = re.compile(rf"\s*({WAYPOINT_PREFIX}[ _-]?\d+)(?!\d)(.*)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Row:
    """One row or waypoint."""

    place: str
    """Where to find it in the file, such as `row 7`."""
    cells: dict[str, str]
    """The cells that say which tree, where and when, by `role_of` their heading."""
    results: list[tuple[str, str]]
    """The role and text of each cell that may hold a result."""
    extra: bool = False
    """It is on a sheet of extra trees."""


def read_rows(path: Path, encoding: str, results_needed: bool) -> list[Row]:
    """Read every sheet that has results. `encoding` is that of a CSV file."""
    suffix = path.suffix.lower()
    if not path.is_file() or suffix not in (*WORKBOOKS, *TEXTS, ".gpx"):
        raise WiltwatchError(f"{path} is not a file of results. Give an xlsx, CSV or GPX file.")
    if path.stat().st_size > MAX_MEGABYTES * 2**20:
        raise WiltwatchError(f"{path} is over {MAX_MEGABYTES} MB. Keep only the rows with results.")
    if suffix == ".gpx":
        return _waypoints(path)
    sheets = _workbook(path) if suffix in WORKBOOKS else _text(path, encoding, results_needed)
    rows: list[Row] = []
    headed = False
    for name, table in sheets:
        if header := _find_header(table[:_ROWS_ABOVE_HEADER], results_needed):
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
) -> Iterator[Row]:
    extra = results_in(sheet)[0] == {"extra"}
    if "id" in roles:  # then `name` is more likely the person's
        roles = [None if role == "waypoint" else role for role in roles]
    for number, cells in enumerate(table[header + 1 :], header + 2):
        first = next(filter(str.strip, cells), None)
        if first is None or cells == table[header] or plain(first).rstrip(":") in _TOTALS:
            continue
        known = [(r, c.strip()) for r, c in zip(roles, cells, strict=False) if r and c.strip()]
        yield Row(
            f"{sheet}, row {number}" if sheet else f"row {number}",
            {role: cell for role, cell in reversed(known) if role in _NOT_RESULTS},
            [(role, cell) for role, cell in known if role not in _NOT_RESULTS],
            extra,
        )


def _text(path: Path, encoding: str, results_needed: bool) -> list[tuple[str, list[list[str]]]]:
    try:
        text = path.read_text(encoding)
    except (UnicodeError, LookupError) as error:
        raise WiltwatchError(
            f"{path} cannot be read as {encoding.removesuffix('-sig')} text. Save it as xlsx or "
            "CSV UTF-8, or name its encoding: Excel in Chinese writes --encoding gbk."
        ) from error
    try:
        for separator in ",;\t|，":  # the right one is that under which the headings appear
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            if _find_header(top := list(islice(reader, _ROWS_ABOVE_HEADER)), results_needed):
                table = [*top, *islice(reader, MAX_ROWS)]
                _check_length(path, len(table))
                _check_quotes(path, table, separator)
                return [("", table)]
    except csv.Error as error:
        raise WiltwatchError(f"{path} is not CSV ({error}). Save it as xlsx or CSV.") from error
    return []


def _check_quotes(path: Path, table: list[list[str]], separator: str) -> None:
    """A quotation mark that is never closed would swallow every row below it."""
    swallowed = table[-1][-1].splitlines()[1:] if table[-1] else []
    if any(separator in line for line in swallowed) and table[-1][-1].endswith("\n"):
        raise WiltwatchError(f'{path}: row {len(table)} opens a " and never closes it. Remove it.')


def _workbook(path: Path) -> Iterator[tuple[str, list[list[str]]]]:
    merges = path.suffix.lower() != ".ods"  # the library cannot list those
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
            if unpacked > MAX_UNPACKED_MEGABYTES * 2**20:
                raise WiltwatchError(f"{path} is too large unpacked. Keep only rows with results.")
        with python_calamine.CalamineWorkbook.from_path(path) as book:
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
                _check_length(path, sheet.total_height)
                table = [list(map(_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
                # Cells merged downwards give one result for several trees.
                for (top, column), (bottom, _) in (merges and sheet.merged_cell_ranges) or []:
                    for row in table[top + 1 : bottom + 1]:
                        row[column : column + 1] = table[top][column : column + 1]
                yield name, table
    except (python_calamine.CalamineError, zipfile.BadZipFile) as error:
        raise WiltwatchError(
            f"{path} cannot be read ({error}). Save it again as xlsx, without a password."
        ) from error


def _cell(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _check_length(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise WiltwatchError(f"{path} has over {MAX_ROWS:,} rows. Keep only those with results.")


def _waypoints(path: Path) -> list[Row]:
    try:
        points = ElementTree.parse(path).findall("{*}wpt")
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise WiltwatchError(f"{path} is not GPX ({error}). Export it again, in UTF-8.") from error
    if not points:
        raise WiltwatchError(f"{path} has no waypoints. Export those, not the track or the route.")
    return [_waypoint(number, point) for number, point in enumerate(points, 1)]


def _waypoint(number: int, point: ElementTree.Element) -> Row:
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
    return Row(f"waypoint {number} ({name.strip():.30})", cells, results)
