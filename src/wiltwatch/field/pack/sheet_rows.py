"""Put rows into a workbook that has only headings. XlsxWriter writes rows much more slowly."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import IO

from xlsxwriter.utility import xl_col_to_name

from wiltwatch.field.pack.markup import xml_text

_LONGEST_TEXT = 32_767
_ROWS_AT_ONCE = 5000
_COLUMN_STYLE = re.compile(r'<col min="(\d+)" max="(\d+)"[^>]* style="(\d+)"')
_READ_AS_ESCAPE = re.compile("_(?=x[0-9A-Fa-f]{4}_)")
"""A spreadsheet reads `_x0041_` as the letter A, unless its first underscore is escaped."""

Column = Sequence[object]
"""The cells below one heading: numbers, text, or None."""


def fill_workbook(empty: IO[bytes], sheets: Sequence[Sequence[Column]], path: Path) -> None:
    """Copy a workbook to `path`, with cells below each heading. Every column has a format."""
    parts = {f"xl/worksheets/sheet{number}.xml": own for number, own in enumerate(sheets, 1)}
    with (
        zipfile.ZipFile(empty) as source,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target,
    ):
        for name in source.namelist():
            with target.open(name, "w") as part:
                if name in parts:
                    part.writelines(
                        map(str.encode, _filled(source.read(name).decode(), parts[name]))
                    )
                else:
                    part.write(source.read(name))


def _filled(sheet: str, columns: Sequence[Column]) -> Iterator[str]:
    head, end, tail = sheet.partition("</sheetData>")
    styles = [  # a cell that is written does not take its column's format by itself
        style
        for first, last, style in _COLUMN_STYLE.findall(head)
        for _ in range(int(first), int(last) + 1)
    ]
    rows = len(columns[0])
    yield re.sub(r'(<dimension ref="A1:[A-Z]+)1"', rf'\g<1>{rows + 1}"', head)
    for start in range(0, rows, _ROWS_AT_ONCE):
        some = slice(start, start + _ROWS_AT_ONCE)
        lines = [str(row + 2) for row in range(rows)[some]]
        cells = [_cells(at, styles[at], lines, own[some]) for at, own in enumerate(columns)]
        yield "".join(
            f'<row r="{line}">{"".join(row)}</row>'
            for line, row in zip(lines, zip(*cells, strict=True), strict=True)
        )
    yield end + tail


def _cells(column: int, style: str, lines: list[str], cells: Column) -> list[str]:
    before, after = f'<c r="{xl_col_to_name(column)}', f'" s="{style}"'
    return [
        f"{before}{line}{after}{_text(cell) if isinstance(cell, str) else f'><v>{cell}</v>'}</c>"
        if cell not in (None, "")
        else ""
        for line, cell in zip(lines, cells, strict=True)
    ]


@lru_cache(4096)
def _text(text: str) -> str:
    """Inline text is never taken for a formula or a link."""
    safe = _READ_AS_ESCAPE.sub("_x005F_", xml_text(text[:_LONGEST_TEXT]))
    return f' t="inlineStr"><is><t xml:space="preserve">{safe}</t></is>'
