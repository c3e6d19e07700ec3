"""Read the cells of a user's workbook or CSV file, and write CSV that spreadsheets open safely."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from wiltwatch.core.encodings import decode_text
from wiltwatch.core.limits import ZIP_DAMAGE, check_archive, check_size
from wiltwatch.errors import WiltwatchError

MAX_MEGABYTES = 200
MAX_ROWS = 1_100_000
MAX_CELLS = 50_000_000
MAX_REPEATED_MEGABYTES = 200
MAX_LINE = 100_000
MAX_LINES = 2 * MAX_ROWS
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TEXTS = (".csv", ".tsv", ".txt")
SEPARATORS = ",;\t|，"
ROWS_ABOVE_HEADER = 30
TOTALS = ("total", "totals", "sum", "合计", "总计", "小计")
_FORMULA = frozenset("=+-@\t\r")
"""The characters with which a formula may start."""
_SMALLER = "Copy only the rows and columns that are needed to a new file."
_LONG_TEXT, _BLOCK = 256, 2**24
_SHARED_TEXT = re.compile(rb"<(?:\w{1,9}:)?si[\s/>]")
_ITS_USE = re.compile(rb"t=.s.[^<]{0,80}<(?:\w{1,9}:)?v>(\d+)")

Table = list[list[str]]


def read_tables(
    path: Path,
    headed: Callable[[Table], object],
    encoding: str | None = None,
    *,
    option: str | None = None,
    separators: str = SEPARATORS,
    growing: bool = False,
) -> Iterator[tuple[str, Table]]:
    """Yield the name and rows of each sheet that has headings. A CSV file is one nameless sheet.

    Args:
        path: A workbook by its suffix, or else text.
        headed: Given a sheet's first rows, returns None if the headings are not among them.
        encoding: The encoding of a text file. By default it is detected.
        option: The command's option that names an encoding, if it has one.
        separators: Those to try. The right one is that under which the headings appear.
        growing: The file is still being written, so its last line may not be whole.
    """
    check_size(path, MAX_MEGABYTES, _SMALLER)
    if path.suffix.lower() in WORKBOOKS:
        sheets = _workbook(path)
        yield from (s for s in sheets if headed(s[1][:ROWS_ABOVE_HEADER]) is not None)
        return
    lines = read_lines(path, encoding, growing, option)
    try:
        for separator in separators:
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            if headed(table := list(islice(reader, ROWS_ABOVE_HEADER))) is not None:
                cells = 0
                for row in reader:
                    table.append(row)
                    _check_extent(path, len(table), cells := cells + len(row))
                _check_quotes(path, table, separator)
                yield "", table
                return
    except csv.Error as error:
        raise WiltwatchError(f"{path} is not CSV ({error}). Save it as xlsx or CSV.") from error


def read_lines(
    path: Path, encoding: str | None = None, growing: bool = False, option: str | None = None
) -> list[str]:
    """Return a text file's lines with their ends, refusing one that is too long."""
    check_size(path, MAX_MEGABYTES, _SMALLER)
    data = path.read_bytes()
    if growing:  # the last line may end in the middle of a character
        end = data.rfind(b"\n") + 1
        data = data[: end + data.startswith(b"\0", end)]  # in UTF-16, a line end has two bytes
    lines = []
    for line in io.StringIO(decode_text(data, path, encoding, option), newline=None):
        if len(line) > MAX_LINE:
            raise WiltwatchError(
                f"{path} has a line of over {MAX_LINE:,} characters. Save it as xlsx or CSV, with "
                "one row on each line."
            )
        lines.append(line)
        if len(lines) > MAX_LINES:
            _check_extent(path, len(lines), 0)
    return lines


def _check_quotes(path: Path, table: Table, separator: str) -> None:
    """Refuse a quotation mark that is never closed, since it would swallow every row below it."""
    swallowed = table[-1][-1].splitlines()[1:] if table[-1] else []
    if any(separator in line for line in swallowed) and table[-1][-1].endswith("\n"):
        raise WiltwatchError(f'{path}: row {len(table)} opens a " and never closes it. Remove it.')


def _workbook(path: Path) -> Iterator[tuple[str, Table]]:
    import python_calamine

    merges = path.suffix.lower() != ".ods"  # the library cannot list those
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_archive(path, archive)
                _check_repeats(path, archive)
        with python_calamine.CalamineWorkbook.from_path(path) as book:
            cells = 0
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
                merged = (merges and sheet.merged_cell_ranges) or []
                height, width = (last + 1 for last in sheet.end or (0, 0))
                cells += height * width + sum(abs(end[0] - start[0]) for start, end in merged)
                _check_extent(path, height, cells)
                table = [list(map(_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
                # Cells merged downwards give one value for several rows.
                for (top, column), (bottom, _) in merged:
                    for row in table[top + 1 : bottom + 1]:
                        row[column : column + 1] = table[top][column : column + 1]
                yield name, table
    except (python_calamine.CalamineError, *ZIP_DAMAGE) as error:
        raise WiltwatchError(
            f"{path} cannot be read ({error}). Save it again as xlsx, without a password."
        ) from error


def _check_repeats(path: Path, archive: zipfile.ZipFile) -> None:
    """Refuse a workbook whose long texts, repeated in many cells, would fill the memory.

    An xlsx file stores a text once, but each cell that shows it is read as a copy.
    """
    parts = {name.lower(): name for name in archive.namelist()}
    shared = parts.get("xl/sharedstrings.xml")
    texts = _SHARED_TEXT.split(archive.read(shared))[1:] if shared else []
    long = {b"%d" % key: len(text) for key, text in enumerate(texts) if len(text) > _LONG_TEXT}
    left = MAX_REPEATED_MEGABYTES * 2**20
    for name in (own for lower, own in parts.items() if long and "worksheets/" in lower):
        with archive.open(name) as sheet:
            while block := sheet.read(_BLOCK):
                if (left := left - sum(long.get(key, 0) for key in _ITS_USE.findall(block))) < 0:
                    raise WiltwatchError(
                        f"{path} repeats long texts to over {MAX_REPEATED_MEGABYTES} MB. {_SMALLER}"
                    )


def _cell(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _check_extent(path: Path, rows: int, cells: int) -> None:
    if rows > MAX_ROWS or cells > MAX_CELLS:
        raise WiltwatchError(
            f"{path} has over {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. {_SMALLER}"
        )


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write UTF-8, with the byte-order mark that Excel needs once the text goes beyond ASCII."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [_as_text(cell) if isinstance(cell, str) and cell[:1] in _FORMULA else cell for cell in row]
        for row in (header, *rows)
    )
    text = buffer.getvalue()
    path.write_text(text, "utf-8" if text.isascii() else "utf-8-sig", "replace", newline="")


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return cell if re.fullmatch(r"[-+]?\d+(\.\d+)?", cell) else f"'{cell}"
