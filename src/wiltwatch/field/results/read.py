"""The rows of a returned workbook, CSV or GPX file, as text under known headings."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from xml.etree import ElementTree

from wiltwatch.core.limits import check_size
from wiltwatch.core.tables import MAX_MEGABYTES, TEXTS, WORKBOOKS, Table, read_tables
from wiltwatch.core.xml import XmlError, parse_xml
from wiltwatch.errors import WiltwatchError
from wiltwatch.sheets.cells import folded, is_blank, plain
from wiltwatch.sheets.headings import Header, Heading, find_header, has_position, remarks_in
from wiltwatch.sheets.headings import role_of as shared_role_of
from wiltwatch.sheets.results import WORDS, mentions_result, results_in
from wiltwatch.sheets.vocabulary import WAYPOINT_PREFIX

_TICKS = {
    "found": "(是否)?(found|已?找到)",
    "not found": "notfound|未找到",
    "sampled": "sampled|sampletaken|(是否)?已?(取样|采样|送检)",
    "felled": "felled|cutdown|cut|removed|(是否)?已?(伐除|采伐|砍伐)",
    "still standing": "stillstanding|报伐仍在",
    "positive": "(是否)?(positive|阳性)",
    "negative": "negative|阴性",
    "extra": "extra(tree)?|(是否)?补录",
}
"""Headings that are themselves a result, over a column of ticks."""
_HEADINGS = {
    "field": "field(result|status)?|result核查结果|现场(核查)?(结果)?"
    "|核查(结果|情况)|(调查|处理)结果",
    "lab": "lab(oratory)?(results?)?|test(results?)?|q?pcr(results?)?|检测(结果)?|鉴定结果",
    "result": "results?|status|outcome|finding|state|结果|状态",
    **_TICKS,
    "date": "date|day|visited|visitdate|datevisited|fielddate|time|(核查|调查)?(日期|时间)",
    "lab date": "(lab|test)date|datetested|(检测|鉴定)(日期|时间)",
    "note": "notes?|comments?|remarks?|备注|说明",
    "class": "class|类别|类型",
    "pack": "pack|任务包",
    "review": "review",
    "done": "done|completed?|finished|(是否)?已?完成",
}
_RESULTS = {*WORDS, *_TICKS}
_PLAIN_REMARK = re.compile(
    "y/?n|yes/?no|是/?否|1/0|0/1|tick|打[勾钩]|[√✓](/×)?|date|日期|q?pcr|required"
)
_PLAIN_GROUP = re.compile(
    "(fieldwork|crew|visit|tree|(现场)?(核查|调查|除治|处理)|树木|基本)(情况|信息)?"
)
_WAYPOINT = re.compile(rf"\s*({WAYPOINT_PREFIX}[ _-]?\d+)(?!\d)(.*)", re.IGNORECASE | re.DOTALL)
_TREE_NAME = re.compile(rf"\s*({WAYPOINT_PREFIX}[ _-]?\d+|tree ?\d+|\d+号)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class ResultRow:
    """One row or waypoint."""

    place: str
    """Where to find it in the file, such as `row 7`."""
    cells: list[tuple[str, str]]
    """The role and text of the cells that say which tree, where and when."""
    results: list[tuple[str, str]]
    """The role and text of each cell that may hold a result."""
    extra: bool = False
    """It is on a sheet of extra trees."""
    other_names: list[str] = field(default_factory=list)
    """Cells such as T12 in columns with no known heading."""
    overflow: str = ""
    """A cell with no heading that follows a result, as an unquoted comma leaves."""


@dataclass(frozen=True)
class ResultSheet:
    """What a file of results holds."""

    rows: list[ResultRow]
    unread: list[str] = field(default_factory=list)
    """Headings that mention a result, but whose meaning is not certain."""
    is_view: bool = False
    """It is a survey's trees.csv or a copy, which also lists the results recorded earlier."""


def read_sheet(path: Path, encoding: str | None, results_needed: bool) -> ResultSheet:
    """Read every sheet of a file that has results. `encoding` is that of a CSV file."""
    suffix = path.suffix.lower()
    if not path.is_file() or suffix not in (*WORKBOOKS, *TEXTS, ".gpx"):
        raise WiltwatchError(f"{path} is not a file of results. Give an xlsx, CSV or GPX file.")
    if suffix == ".gpx":
        return ResultSheet(_waypoints(path))
    unread: list[str] = []

    def header_of(table: Table) -> Header | None:
        header = find_header(table, _role_of, lambda roles: _is_enough(roles, results_needed))
        header = header and _without_doubt(header)
        if header and _is_enough(header.roles, results_needed):
            return header
        if header := header or find_header(table, _role_of, _names_trees):
            unread.extend(_unread(header))
        return None

    rows, headers = [], []
    for name, table in read_tables(path, header_of, encoding, option="--encoding"):
        if header := header_of(table):
            rows += _table_rows(name, table, header)
            headers.append(header)
    if not headers:
        doubt = f" The meaning of {unread[0]!r:.60} is not certain." if unread else ""
        raise WiltwatchError(
            f"{path} has no row of headings that names both the trees and their results.{doubt} It "
            "needs `id` (编号) or `longitude` and `latitude` (经度, 纬度), with `result` "
            "(核查结果) or `lab` (检测). If one result holds for every row, give it with --result."
        )
    unread = list(dict.fromkeys(text for header in headers for text in _unread(header)))
    return ResultSheet(rows, unread, all(map(_is_view, headers)))


def is_result_heading(heading: str) -> bool:
    """Tell whether an import would read a column with this heading as what a person found."""
    return _role_of(heading) in {*_RESULTS, "review", "done"}


def _role_of(heading: str) -> str | None:
    """Return what a column holds, unless a remark in brackets changes its meaning."""
    role = shared_role_of(heading, _HEADINGS)
    if role in _RESULTS and not all(_is_plain(text, role) for text in remarks_in(heading)):
        return None
    if role == "date" and any(re.search("plan|due|next|计划|预计", t) for t in remarks_in(heading)):
        return None
    return role


def _is_plain(remark: str, role: str | None) -> bool:
    """Tell whether a remark only translates its heading, or says how to fill in the column."""
    if _PLAIN_REMARK.fullmatch(folded(remark)) or shared_role_of(remark, _HEADINGS) == role:
        return True
    choices = re.split("[/,、]| or ", remark)
    return role in WORDS and len(choices) > 1 and all(map(results_in, choices))


def _without_doubt(header: Header) -> Header:
    """Take the role from result columns under an unknown upper heading, such as `planned`."""
    columns = []
    for column in header.columns:
        role, group = column.role, column.group and _role_of(column.group)
        if role in _RESULTS and column.group and group not in WORDS and group != role:
            role = role if _PLAIN_GROUP.fullmatch(folded(column.group)) else None
        if role == "result" and group in WORDS:
            role = group
        elif role == "result" and "lab" in header.roles:
            role = "field"
        elif role == "id" and column.text != "id" and _is_view(header):
            role = None  # `tree_id` is the user's own label
        columns.append(Heading(column.text, role, column.group, column.unit))
    return replace(header, columns=columns)


def _is_view(header: Header) -> bool:
    return {"id", "crown_m", "review"} <= {column.text for column in header.columns}


def _names_trees(roles: set[str]) -> bool:
    return has_position(roles) or bool(roles & {"id", "name"})


def _is_enough(roles: set[str], results_needed: bool) -> bool:
    return _names_trees(roles) and (bool(roles & _RESULTS) or not results_needed)


def _unread(header: Header) -> list[str]:
    unknown = (column.text for column in header.columns if not column.role)
    return [
        text
        for text in unknown
        if mentions_result(text) or shared_role_of(text, _HEADINGS) in _RESULTS
    ]


def _table_rows(sheet: str, table: Table, header: Header) -> list[ResultRow]:
    extra, columns = results_in(sheet) == {"extra"}, header.columns
    unknown = [] if _is_view(header) else [n for n, c in enumerate(columns) if not c.role]
    after_results = [
        at + 1
        for at, column in enumerate(columns)
        if column.role in _RESULTS and not any(c.text.strip() for c in columns[at + 1 : at + 2])
    ]
    rows = []
    for number, row in header.body(table):
        cells = header.cells(row)
        rows.append(
            ResultRow(
                f"{sheet}, row {number}" if sheet else f"row {number}",
                [cell for cell in cells if cell[0] not in _RESULTS and not is_blank(cell[1])],
                [cell for cell in cells if cell[0] in _RESULTS],
                extra,
                [row[at] for at in unknown if at < len(row) and _TREE_NAME.fullmatch(row[at])],
                " ".join(row[at] for at in after_results if at < len(row)).strip(),
            )
        )
    return rows


def _waypoints(path: Path) -> list[ResultRow]:
    check_size(path, MAX_MEGABYTES, "Export only the waypoints.")
    try:
        points = parse_xml(path.read_bytes()).findall("wpt")
    except XmlError as error:
        raise WiltwatchError(f"{path} {error}. Export it again as GPX.") from error
    if not points:
        raise WiltwatchError(f"{path} has no waypoints. Export those, not the track or the route.")
    return [_waypoint(number, point) for number, point in enumerate(points, 1)]


def _waypoint(number: int, point: ElementTree.Element) -> ResultRow:
    """Read a GPX waypoint as a row of results.

    Only a prefixed name is an id: a receiver calls its own new waypoints 001, 002...
    """
    name, *remarks = (point.findtext(tag, "") for tag in ("name", "cmt", "desc", "type"))
    cells = {
        "longitude": point.get("lon", ""),
        "latitude": point.get("lat", ""),
        "date": point.findtext("time", ""),
    }
    if (source := point.findtext("src", "")).startswith("wiltwatch "):
        cells["pack"] = source.removeprefix("wiltwatch ")
    label = re.sub(r"^[\d\s]+|(?<![\d\s])[\d\s]+$", "", name[:200])
    if match := _WAYPOINT.match(name):
        cells["id"], label = match.groups()
    texts = (re.sub(r"\[[^][]*]", "", text).strip(" \t\n,:;-_") for text in (label, *remarks))
    typed = list(dict.fromkeys(filter(None, texts)))
    results = [text for text in typed if results_in(text, "field") or mentions_result(text)]
    cells["note"] = "; ".join(text for text in typed if text not in results)
    return ResultRow(
        f"waypoint {number} ({name.strip():.30})",
        [(role, text) for role, text in cells.items() if plain(text)],
        [("field", text) for text in results],
    )
