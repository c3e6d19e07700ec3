"""The one table of column headings, and the search for a sheet's header of one or two rows."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from wiltwatch.core.tables import ROWS_ABOVE_HEADER, TOTALS
from wiltwatch.sheets.cells import folded, is_blank, plain

HEADINGS = {
    "id": "id|(tree|plant|crown|arvore|arbol|planta|arbre|pohon)(id|no|number)?"
    "|编号|树木|(植株|果树|树木?|疫木|样木)编?号",
    "name": "name|waypoint|wpt|名称|点名|航点",
    "longitude": "longitude?|lon|long|lng|bujur|经度|东经",
    "latitude": "latitude?|lat|lintang|纬度|北纬",
    "east": "east|easting|x|geox|posx|positionx|横坐标|东坐标",
    "north": "north|northing|y|geoy|posy|positiony|纵坐标|北坐标",
    "date": "date|day|日期",
    "target": "target(name)?|detector(name)?|assay|gene|primers?|靶标|靶基因|(检测|目标)?基因",
}
"""The roles that any sheet may have, each with a pattern for its headings.

Patterns are matched against a heading in lower case, without accents, spaces or punctuation.
"""
DEGREES, GRID = ("longitude", "latitude"), ("east", "north")

_REMARK = re.compile(r"\(.*?\)|\[.*?]|【.*?】")
_ANGLE_PARTS = {
    "°": "度|°|d|deg|degrees?",
    "′": "分|′|'|m|min|minutes?",
    "″": '秒|′′|"|s|sec|seconds?',
}
_NUMBER = re.compile(r"(?:[t#+-]|[东西]经|[南北]纬)?\s*\d")
_UNIT = re.compile(r"[(\[]?(deg|degrees|°|度|m|米|[nsew-]|)[)\]]?")

RoleOf = Callable[[str], str | None]


def role_of(heading: str, own: Mapping[str, str] | None = None) -> str | None:
    """Return the role of a column, or None. A reader's `own` roles come before `HEADINGS`.

    Remarks in brackets are passed over. A heading in both English and Chinese must agree.
    """
    word = re.sub(r"wgs84|[\W_]", "", folded(_REMARK.sub("", plain(heading[:200]))))
    patterns = [*(own or {}).items(), *HEADINGS.items()]

    def match(text: str) -> str | None:
        return next((role for role, words in patterns if re.fullmatch(words, text)), None)

    halves = {re.sub(other, "", word) for other in ("[ -~]", "[^ -~]")} - {""}
    roles = {match(half) for half in halves}
    if word and (whole := match(word)):
        return whole
    return roles.pop() if len(roles) == 1 else None


def remarks_in(heading: str) -> list[str]:
    """Return what a heading says in brackets."""
    return [remark[1:-1] for remark in _REMARK.findall(plain(heading[:200]))]


def has_position(roles: set[str]) -> bool:
    """Tell whether some roles include both coordinates of a point."""
    return roles >= set(DEGREES) or roles >= set(GRID)


@dataclass(frozen=True)
class Heading:
    """One column of a sheet."""

    text: str
    role: str | None
    group: str = ""
    """In a header of two rows, the upper cell if it did not help to give the role."""
    unit: str = ""
    """The sign of degrees, minutes or seconds, where an angle takes three columns."""


@dataclass(frozen=True)
class Header:
    """The headings of a sheet."""

    columns: list[Heading]
    rows: list[list[str]]
    """The header's own cells, which a long sheet may repeat."""
    end: int
    """The index of the first row below it."""

    @property
    def roles(self) -> set[str]:
        """The roles that its columns have."""
        return {column.role for column in self.columns if column.role}

    def body(self, table: list[list[str]]) -> list[tuple[int, list[str]]]:
        """Return the rows below, numbered as a spreadsheet does, less blanks, units and totals."""
        numbered: list[tuple[int, list[str]]] = []
        for number, row in enumerate(table[self.end :], self.end + 1):
            first = next(filter(str.strip, row), None)
            if not first or row in self.rows or plain(first).rstrip(":") in TOTALS:
                continue
            if numbered or not all(_UNIT.fullmatch(plain(cell)) for cell in row):
                numbered.append((number, row))
        return numbered

    def cells(self, row: list[str]) -> list[tuple[str, str]]:
        """Return the role and text of each filled cell whose column has a role."""
        cells: list[tuple[str, str]] = []
        for column, cell in zip(self.columns, row, strict=False):
            if not (column.role and (text := cell.strip())):
                continue
            if column.unit in ("′", "″") and cells and cells[-1][0] == column.role:
                text = cells.pop()[1] + text
            cells.append((column.role, text + column.unit))
        return cells

    def by_role(self, row: list[str]) -> dict[str, str]:
        """Return the first filled cell of each role."""
        return {role: text for role, text in reversed(self.cells(row)) if not is_blank(text)}


def find_header(
    table: Sequence[list[str]], role_of: RoleOf, enough: Callable[[set[str]], object]
) -> Header | None:
    """Return the first row, or pair of rows, near the top whose roles are `enough`."""
    top = table[:ROWS_ABOVE_HEADER]
    singles = [
        Header([Heading(cell, role_of(cell) if cell else None) for cell in row], [row], at + 1)
        for at, row in enumerate(top)
    ]
    for upper, lower in zip(singles, [*singles[1:], None], strict=False):
        if lower and _are_one_header(upper, lower, enough):
            pair = _joined(upper.rows[0], lower.rows[0], role_of, lower.end)
            if enough(pair.roles):
                return pair
            if enough(lower.roles) and not enough(upper.roles):
                return None  # the upper row changes what the lower one says
        if enough(upper.roles):
            return upper
    return None


def _are_one_header(upper: Header, lower: Header, enough: Callable[[set[str]], object]) -> bool:
    """Tell a header's two rows from a title above a header, and from a header above its data."""
    above, below = _padded(upper.rows[0], lower.rows[0])
    if not any(above) or not any(below) or any(_NUMBER.match(plain(cell)) for cell in below):
        return False
    pairs = list(zip(upper.columns, lower.columns, strict=False))
    merged_down = any(a.role and a.role == b.role for a, b in pairs)
    if enough(upper.roles):
        spans = any(b and not a for a, b in zip(above[1:], below[1:], strict=True))
        return merged_down or (spans and not below[0])
    # In a CSV file, a cell that was merged downwards leaves an empty cell below it.
    merged_down = merged_down or any(a.role and not b.text.strip() for a, b in pairs)
    beside = sum(map(bool, above)) > 1 and below[0] in ("", above[0])
    return merged_down or beside or not above[0] or not enough(lower.roles)


def _joined(upper: list[str], lower: list[str], role_of: RoleOf, end: int) -> Header:
    """Read two rows as one. A merged cell of the upper row covers the empty cells to its right."""
    columns, group = [], ""
    for above, below in zip(*_padded(upper, lower), strict=True):
        if not below or above == below:
            group = ""
            columns.append(Heading(above, role_of(above)))
            continue
        group = above or group
        both = f"{group} {below}".strip()
        unit = next(
            (u for u, words in _ANGLE_PARTS.items() if re.fullmatch(words, plain(below))), ""
        )
        if unit and role_of(group) in DEGREES:
            columns.append(Heading(both, role_of(group), unit=unit))
        elif role := role_of(both):
            columns.append(Heading(both, role))
        else:
            columns.append(Heading(both, role_of(below), group))
    # A lone column of degrees may hold whole angles, to which no sign must be added.
    split = {column.role for column in columns if column.unit in ("′", "″")}
    columns = [c if c.role in split else Heading(c.text, c.role, c.group) for c in columns]
    return Header(columns, [upper, lower], end)


def _padded(upper: list[str], lower: list[str]) -> tuple[list[str], list[str]]:
    width = max(len(upper), len(lower))
    above, below = ([c.strip() for c in row] + [""] * (width - len(row)) for row in (upper, lower))
    return above, below
