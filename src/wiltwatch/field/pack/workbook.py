"""trees.xlsx: the list with columns for the crews to fill in, and the counts."""

import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import xlsxwriter
import xlsxwriter.exceptions

from wiltwatch.errors import WiltwatchError
from wiltwatch.field.areas import AreaCount
from wiltwatch.field.pack.stops import PackCrs, Stop
from wiltwatch.field.pack.zones import Zones
from wiltwatch.sheets.vocabulary import CREW_RESULTS, both, say
from wiltwatch.store.records import STAGES, STATES

_TO_FILL = ("result", "lab", "date", "note")
_CHOICES = {"result": CREW_RESULTS, "lab": STATES["lab"]}
_CHOOSE = "Choose from the list, and put remarks under note. 请从列表中选择，说明请写在备注栏。"
_FORMATS = {
    "longitude": "0.0000000",
    "latitude": "0.0000000",
    "east": "0.00",
    "north": "0.00",
    "score": "0.00",
    "crown (m)": "0.0",
    "hectares": "0.0000",
    "imaged": "0%",
    "searched": "0%",
    "not judged": "0%",
    "accuracy": "0%",
    "diseased share": "0%",
    "own label": "@",
    "trees per imaged hectare": "0.00",
    "date": "yyyy-mm-dd",
    "area": "@",
}
_WIDTHS = {"class": 20, "result": 18, "lab": 15, "note": 30, "area": 16, "so far": 42}
_WIDTHS |= {"east": 26, "north": 26, "zones": 22, "patch": 12, "pack": 14, "stage": 14}


def write_workbook(
    path: Path,
    stops: list[Stop],
    shifted: list[Stop] | None,
    grid: PackCrs,
    pack: str,
    counts: Sequence[AreaCount],
    outside: int,
    zones: Sequence[Zones],
) -> None:
    """Write the workbook.

    `shifted` are the same stops in GCJ-02, if that was asked for. `pack` is the survey's code,
    which goes in every row so that it survives copying. `outside` counts the trees in no area.
    """
    try:
        with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent}) as book:
            _trees(book, stops, shifted, grid, pack)
            _sheet(book, "extra", ["longitude", "latitude", "class", *_TO_FILL], [], blank=200)
            if counts:
                _areas(book, counts, outside)
            if zones:
                _zones(book, zones)
    except xlsxwriter.exceptions.XlsxFileError as error:
        raise WiltwatchError(
            f"{path.name} could not be written ({error}). Check that the disk has room."
        ) from error


def _trees(
    book: Any, stops: list[Stop], shifted: list[Stop] | None, grid: PackCrs, pack: str
) -> None:
    header = ["id", "crew", "order", "class", "area", *_TO_FILL, "longitude", "latitude"]
    header += [f"east\n{grid.name}", f"north\n{grid.name}", "score", "crown (m)", "so far"]
    rows: Iterable[tuple[object, ...]] = (
        (s.id, s.crew, s.order, s.class_name, s.area, None, None, None, None, s.lon, s.lat,
         s.east, s.north, s.score, s.crown, ", ".join(map(both, s.so_far)))
        for s in stops
    )  # fmt: skip
    if any(stop.stage for stop in stops):
        header += ["stage"]
        rows = ((*row, both(s.stage)) for row, s in zip(rows, stops, strict=True))
    if any(stop.share is not None for stop in stops):
        header += ["diseased share"]
        rows = ((*row, s.share) for row, s in zip(rows, stops, strict=True))
    if any(stop.tree_id for stop in stops):
        header += ["own label"]
        rows = ((*row, s.tree_id) for row, s in zip(rows, stops, strict=True))
    if shifted:
        header += ["longitude\nGCJ-02", "latitude\nGCJ-02"]
        rows = ((*row, s.lon, s.lat) for row, s in zip(rows, shifted, strict=True))
    _sheet(book, "list", [*header, "pack"], ((*row, pack) for row in rows))


def _areas(book: Any, counts: Sequence[AreaCount], outside: int) -> None:
    def where_searched(figures: Iterable[float | None]) -> list[object]:
        pairs = zip(counts, figures, strict=True)
        return [both(c.why_unsearched) if None in (c.trees, f) else f for c, f in pairs]

    columns: list[tuple[str, Sequence[object]]] = [
        ("area", [count.name for count in counts]),
        ("hectares", [count.hectares for count in counts]),
        ("imaged", [count.imaged_share for count in counts]),
    ]
    if any(count.unjudged_share for count in counts):
        columns[-1] = ("searched", columns[-1][1])
        columns.append(("not judged", [count.unjudged_share for count in counts]))
    columns.append(("trees", where_searched(count.trees for count in counts)))
    for name in sorted({name for count in counts for name in count.by_class}):
        columns.append((name, where_searched(count.by_class.get(name, 0) for count in counts)))
    for stage in STAGES if any(count.by_stage for count in counts) else ():
        columns.append((stage, where_searched(count.by_stage.get(stage, 0) for count in counts)))
    columns.append(("trees per imaged hectare", where_searched(c.per_hectare for c in counts)))
    if any(count.earlier_trees for count in counts):
        columns.append(("earlier trees", [count.earlier_trees for count in counts]))
    for name in ("confirmed", "not_found", "extra", "felled", "positive", "negative", "accuracy"):
        columns.append((name.replace("_", " "), [getattr(count.field, name) for count in counts]))
    header = [heading for heading, _ in columns]
    rows = list(zip(*(cells for _, cells in columns), strict=True))
    if outside:
        rows.append((both("outside the areas"), *[None] * (header.index("trees") - 1), outside))
    _sheet(book, "areas", header, rows, width=17)


def _zones(book: Any, zones: Sequence[Zones]) -> None:
    rows: list[tuple[object, ...]] = [
        (both(z.kind), z.radius, both("total"), float(z.hectares.sum()), int(z.trees.sum()))
        for z in zones
    ]
    for zone in zones:
        patches = enumerate(zip(zone.hectares.tolist(), zone.trees.tolist(), strict=True), 1)
        rows += [(both(zone.kind), zone.radius, number, *sizes) for number, sizes in patches]
    _sheet(book, "zones", ["zones", "radius (m)", "patch", "hectares", "trees"], rows)


def _sheet(
    book: Any,
    name: str,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    blank: int = 0,
    width: int = 8,
) -> None:
    """Add a table. A heading is a word to translate, then perhaps a line to keep as it is."""
    sheet, last = book.add_worksheet(both(name)), blank
    look = {"bold": True, "text_wrap": True, "align": "center", "valign": "top", "bottom": 1}
    sheet.set_row(0, 66 if any("\n" in heading for heading in header) else 50)
    for column, heading in enumerate(header):
        word, *more = heading.split("\n")
        lines = [*dict.fromkeys([word, say(word, "zh")]), *more]
        fit = max(width, 14 if word in _FORMATS else 0, min(_columns(say(word, "zh")) + 3, 20))
        style = book.add_format({"num_format": _FORMATS.get(word, "General"), "align": "center"})
        sheet.set_column(column, column, _WIDTHS.get(word, fit), style)
        colour = "#FFF2B3" if word in _TO_FILL else "#E3EBE3"
        sheet.write_string(
            0, column, "\n".join(lines), book.add_format(look | {"bg_color": colour})
        )
    for last, row in enumerate(rows, 1):
        for column, cell in enumerate(row):
            if isinstance(cell, int | float):
                sheet.write_number(last, column, cell)
            elif cell:  # never `write`, which would take text for a formula or a link
                sheet.write_string(last, column, cell)
    for column, heading in enumerate(header):
        if heading in _CHOICES and last:
            choices = [both(state) for state in _CHOICES[heading]]
            # A warning, since `import` also knows other words, such as the Chinese alone.
            rule = {"validate": "list", "source": choices, "error_type": "warning"}
            rule["error_message"] = _CHOOSE
            sheet.data_validation(1, column, last, column, rule)
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, last, len(header) - 1)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    sheet.repeat_rows(0)


def _columns(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)
