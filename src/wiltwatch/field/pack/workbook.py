"""trees.xlsx: the list with columns for the crews to fill in, and the counts."""

import io
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import xlsxwriter

from wiltwatch.core.stages import STAGES
from wiltwatch.field.areas import AreaCount
from wiltwatch.field.pack.sheet_rows import fill_workbook
from wiltwatch.field.pack.stops import PackCrs, Stop, stop_columns
from wiltwatch.field.pack.zones import Zones
from wiltwatch.sheets.vocabulary import CREW_RESULTS, both, say
from wiltwatch.store.records import STATES

_TO_FILL = ("result", "lab", "date", "note")
_EXTRA_ROWS = 200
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

Columns = list[tuple[str, Sequence[object]]]
"""Each heading of a sheet, with the cells below it."""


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
    sheets: dict[str, Columns] = {
        "list": _trees(stops, shifted, grid, pack),
        "extra": [(heading, ()) for heading in ("longitude", "latitude", "class", *_TO_FILL)],
    }
    if counts:
        sheets["areas"] = _areas(counts, outside)
    if zones:
        sheets["zones"] = _zones(zones)
    with xlsxwriter.Workbook(headings := io.BytesIO(), {"in_memory": True}) as book:
        for name, columns in sheets.items():
            rows = _EXTRA_ROWS if name == "extra" else len(columns[0][1])
            _sheet(book, name, [heading for heading, _ in columns], rows)
    fill_workbook(headings, [[cells for _, cells in own] for own in sheets.values()], path)


def _trees(stops: list[Stop], shifted: list[Stop] | None, grid: PackCrs, pack: str) -> Columns:
    table = stop_columns(stops)
    columns: Columns = [
        *((name, table[name]) for name in ("id", "crew", "order")),
        ("class", table["class_name"]),
        ("area", table["area"]),
        *((name, [None] * len(stops)) for name in _TO_FILL),
        ("longitude", table["lon"]),
        ("latitude", table["lat"]),
        *((f"{name}\n{grid.name}", table[name]) for name in ("east", "north")),
        ("score", table["score"]),
        ("crown (m)", table["crown"]),
        ("so far", [", ".join(map(both, states)) for states in table["so_far"]]),
    ]
    if any(table["stage"]):
        columns.append(("stage", list(map(both, table["stage"]))))
    if any(share is not None for share in table["share"]):
        columns.append(("diseased share", table["share"]))
    if any(table["tree_id"]):
        columns.append(("own label", table["tree_id"]))
    if shifted:
        moved = stop_columns(shifted)
        columns += [("longitude\nGCJ-02", moved["lon"]), ("latitude\nGCJ-02", moved["lat"])]
    return [*columns, ("pack", [pack] * len(stops))]


def _areas(counts: Sequence[AreaCount], outside: int) -> Columns:
    def where_searched(figures: Iterable[float | None]) -> list[object]:
        pairs = zip(counts, figures, strict=True)
        return [both(c.why_unsearched) if None in (c.trees, f) else f for c, f in pairs]

    columns: Columns = [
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
    if not outside:
        return columns
    last: list[object] = [both("outside the areas"), *[None] * (len(columns) - 1)]
    last[[heading for heading, _ in columns].index("trees")] = outside
    return [(name, [*cells, cell]) for (name, cells), cell in zip(columns, last, strict=True)]


def _zones(zones: Sequence[Zones]) -> Columns:
    rows: list[tuple[object, ...]] = [
        (both(z.kind), z.radius, both("total"), float(z.hectares.sum()), int(z.trees.sum()))
        for z in zones
    ]
    for zone in zones:
        patches = enumerate(zip(zone.hectares.tolist(), zone.trees.tolist(), strict=True), 1)
        rows += [(both(zone.kind), zone.radius, number, *sizes) for number, sizes in patches]
    header = ("zones", "radius (m)", "patch", "hectares", "trees")
    return list(zip(header, zip(*rows, strict=True), strict=True))


def _sheet(book: Any, name: str, header: Sequence[str], last: int) -> None:
    """Add a sheet for `last` rows. A heading is a word to translate, then perhaps a line more."""
    sheet, width = book.add_worksheet(both(name)), 17 if name == "areas" else 8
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
