"""CSV files that spreadsheets open safely."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write UTF-8, with the byte-order mark that Excel needs once the text goes beyond ASCII."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows([_as_text(cell) for cell in row] for row in (header, *rows))
    text = buffer.getvalue()
    path.write_text(text, "utf-8" if text.isascii() else "utf-8-sig", "replace", newline="")


def _as_text(cell: object) -> object:
    """Keep a spreadsheet from running a name as a formula."""
    if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{cell}"
    return cell
