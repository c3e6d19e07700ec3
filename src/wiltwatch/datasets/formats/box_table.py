"""A CSV file with a row for each box, as DeepForest and Roboflow's TensorFlow export write it."""

import re
from pathlib import Path

from wiltwatch.core.tables import Table, read_tables
from wiltwatch.datasets.classes import DEFAULT_CLASS, choose_class_field
from wiltwatch.datasets.formats.folders import Listing, split_named, split_of
from wiltwatch.datasets.formats.labels import (
    BrokenFile,
    Labelled,
    LabelProblems,
    number,
    read_head,
)
from wiltwatch.datasets.formats.layouts import find_listed
from wiltwatch.datasets.formats.shapes import Shape

_PICTURE = ("image_path", "filename", "file_name", "image", "image_name")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SCORES = {"score", "confidence"}
_MOST_BROKEN_ROWS = 100


def find_box_tables(listing: Listing) -> list[Path]:
    """Return the tables of labels among a folder's CSV files. Those with scores are a model's."""
    words = {
        file: set(re.findall(r"\w+", read_head(file).lower())) for file in listing.files(".csv")
    }
    return [
        file
        for file, own in words.items()
        if own & {*_PICTURE} and (own >= {*_CORNERS} or "geometry" in own) and not own & _SCORES
    ]


def read_box_table(
    file: Path, root: Path, listing: Listing, findings: LabelProblems
) -> list[tuple[Labelled, list[Shape]]]:
    """Return the pictures that a table names, each with its boxes."""
    table = next((rows for _, rows in read_tables(file, _header_row, None)), None)
    if table is None or (start := _header_row(table)) is None:
        raise BrokenFile(file, "needs the columns image_path, xmin, ymin, xmax, ymax and label.")
    header = _headings(table[start])
    rows = [
        (line, dict(zip(header, map(str.strip, row), strict=False)))
        for line, row in enumerate(table[start + 1 :], start + 2)
        if any(map(str.strip, row)) and _headings(row) != header
    ]
    picture_column = next(name for name in _PICTURE if name in header)
    field = _class_field(file, header, [row for _, row in rows])
    split = split_named(file.stem) or split_of(file, root)
    shapes: dict[str, list[Shape]] = {}
    broken = 0
    for line, row in rows:
        try:
            if not row.get(picture_column):
                raise ValueError("it names no picture")
            own = shapes.setdefault(row[picture_column], [])
            if points := _points(row):
                own.append(
                    Shape(row.get(field, "") if field else DEFAULT_CLASS, "rectangle", points)
                )
        except ValueError as error:
            findings.problem(file, f"{error}. Correct or remove this row.", line)
            if (broken := broken + 1) == _MOST_BROKEN_ROWS:
                raise BrokenFile(
                    file, "has too many broken rows; the rest were not read."
                ) from None
    drawings = []
    for name, own in shapes.items():
        if picture := find_listed(name, [file.parent, root], split, file, root, listing, findings):
            drawings.append((Labelled(picture, split or split_of(picture, root), file), own))
    return drawings


def _headings(row: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in row]


def _header_row(table: Table) -> int | None:
    for place, row in enumerate(table):
        names = set(_headings(row))
        if names & {*_PICTURE} and (names >= {*_CORNERS} or "geometry" in names):
            return place
    return None


def _class_field(file: Path, header: list[str], rows: list[dict[str, str]]) -> str | None:
    others = (name for name in header if name not in (*_PICTURE, *_CORNERS, "geometry"))
    columns = {name: [row.get(name, "") for row in rows] for name in others}
    field, candidates = ("label", []) if "label" in columns else choose_class_field(columns)
    if candidates:
        raise BrokenFile(
            file, f"may hold the class in {' or '.join(candidates):.200}. Call that column `label`."
        )
    return field


def _points(row: dict[str, str]) -> list[tuple[float, float]]:
    """Return a box's corners, or none where DeepForest marks a picture as empty."""
    if any(row.get(name) for name in _CORNERS):
        values = [number(_with_point(row.get(name, ""))) for name in _CORNERS]
    else:
        values = [
            number(word) for word in re.findall(r"[-+\d.][-+\d.eE]*", row.get("geometry", ""))
        ]
    if len(values) == 2:
        raise ValueError("a point has no size")
    return list(zip(values[::2], values[1::2], strict=False)) if any(values) else []


def _with_point(cell: str) -> str:
    """Change a decimal comma to a point, unless it could also set thousands apart."""
    return cell if re.fullmatch(r"[1-9]\d?,\d{3}", cell) else cell.replace(",", ".")
