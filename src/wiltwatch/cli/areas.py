"""`wiltwatch areas`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument

from wiltwatch.cli.options import AreaName, AreasCrs, AreasEncoding, AreasLayer, area_file
from wiltwatch.cli.shared import JsonFlag, SurveyFolder, print_json, print_notes, print_table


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
    classes = sorted({name for area in summary.areas for name in area.by_class})
    of_patches = any(area.suspect_hectares is not None for area in summary.areas)
    unit = "patches" if of_patches else "trees"
    measure, several = "suspect hectares" if of_patches else "per imaged ha", len(classes) > 1
    rows = []
    for area in summary.areas:
        figure = area.suspect_hectares if of_patches else area.per_hectare
        rows.append(
            [
                area.name,
                f"{area.hectares:,.2f}",
                f"{area.imaged_share:.0%}",
                "not flown" if area.trees is None else f"{area.trees:,}",
                "" if figure is None else f"{figure:,.2f}",
                *[", ".join(f"{k} {n:,}" for k, n in area.by_class.items())] * several,
            ]
        )
    print_table(["area", "hectares", "imaged", unit, measure, *["by class"] * several], rows)
    if summary.outside:
        print(f"{summary.outside:,} {unit} are in no area.")
