"""`wiltwatch areas`."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from wiltwatch.cli.options import AreaName, AreasCrs, AreasEncoding, AreasLayer, area_file
from wiltwatch.cli.shared import JsonFlag, SurveyFolder, print_json, print_notes, print_table

if TYPE_CHECKING:
    from wiltwatch.field.areas import AreaCount


def areas(
    folder: SurveyFolder,
    file: Annotated[
        Path | None,
        Argument(help="Shapefile, GeoPackage, file geodatabase, GeoJSON or KML of polygons."),
    ] = None,
    area_name: AreaName = None,
    areas_layer: AreasLayer = None,
    areas_crs: AreasCrs = None,
    areas_encoding: AreasEncoding = None,
    json: JsonFlag = False,
) -> None:
    """Count a survey's trees by compartment or plot.

    The areas in FILE replace the survey's own. Without it, the present counts are printed.

    \b
    Example:
      wiltwatch areas out compartments.shp --area-name LIN_BAN --area-name XIAO_BAN
    """
    from wiltwatch.api.areas import count_areas

    summary = count_areas(
        folder, area_file(file, area_name, areas_layer, areas_crs, areas_encoding)
    )
    if json:
        figures = asdict(summary)
        for area in figures["areas"]:
            del area["outline"]
        print_json(figures)
        return
    print_notes(summary.notes)
    print_table(*_table(summary.areas))
    if summary.outside:
        print(f"In no area: {summary.outside:,}")


def _table(areas: "list[AreaCount]") -> tuple[list[str], Iterable[Sequence[str]]]:
    """Return the headings and rows. A column that would say nothing is left out."""
    of_patches = any(area.suspect_hectares is not None for area in areas)
    figures = [area.suspect_hectares if of_patches else area.per_hectare for area in areas]
    columns = {
        "area": [area.name for area in areas],
        "hectares": [f"{area.hectares:,.2f}" for area in areas],
        "imaged": [f"{area.imaged_share:.0%}" for area in areas],
    }
    if any(area.unjudged_share for area in areas):
        columns["searched"] = columns.pop("imaged")
        columns["not judged"] = [f"{area.unjudged_share:.0%}" for area in areas]
    columns["patches" if of_patches else "trees"] = [
        area.why_unsearched if area.trees is None else f"{area.trees:,}" for area in areas
    ]
    columns["suspect hectares" if of_patches else "per imaged ha"] = [
        "" if figure is None else f"{figure:,.2f}" for figure in figures
    ]
    if any(area.earlier_trees for area in areas):
        columns["from an earlier flight"] = [f"{area.earlier_trees:,}" for area in areas]
    if len({name for area in areas for name in area.by_class}) > 1:
        columns["by class"] = [_in_words(area.by_class) for area in areas]
    if any(area.by_stage for area in areas):
        columns["by stage"] = [_in_words(area.by_stage) for area in areas]
    return list(columns), zip(*columns.values(), strict=True)


def _in_words(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())
