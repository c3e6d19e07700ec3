"""`wiltwatch export`."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from wiltwatch.cli.shared import (
    JsonFlag,
    NewFolder,
    SurveyFolder,
    print_json,
    print_notes,
    print_table,
    progress_bar,
)


def export(
    folder: SurveyFolder,
    output: NewFolder,
    crews: Annotated[int, Option(metavar="N", help="Share the trees among this many crews.")] = 1,
    grid: Annotated[
        str | None,
        Option(metavar="CRS", help="cgcs2000, or a code such as EPSG:4548; else the survey's."),
    ] = None,
    waypoint_limit: Annotated[
        int, Option(metavar="N", help="The most waypoints in one GPX file.")
    ] = 1000,
    felling_radius: Annotated[
        float | None, Option(metavar="METRES", help="Add felling zones around the trees.")
    ] = None,
    buffer_radius: Annotated[
        float | None, Option(metavar="METRES", help="Add buffer zones around the trees.")
    ] = None,
    gcj02: Annotated[
        bool, Option("--gcj02", help="Add files in GCJ-02, for Chinese phone maps.")
    ] = False,
    shapefile: Annotated[bool, Option("--shapefile", help="Add Shapefiles.")] = False,
    geojson: Annotated[bool, Option("--geojson", help="Add GeoJSON.")] = False,
    language: Annotated[
        str, Option(metavar="en|zh|both", help="The language of the sheets to print.")
    ] = "both",
    blocks: Annotated[
        int | None, Option(metavar="N", help="For patches: how many blocks to write; else 20.")
    ] = None,
    block_hectares: Annotated[
        float | None, Option(metavar="HA", help="For patches: the largest block; else 100.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Write a crew pack: GPX, KMZ, a workbook and sheets to print.

    Trees that were rejected, felled, not found or are gone are left out. A survey of patches gives
    the blocks to fly next instead, as a KML polygon each.

    \b
    Example:
      wiltwatch export out -o pack --crews 3 --grid cgcs2000 --felling-radius 10
      wiltwatch export screening -o flights --blocks 10
    """
    from wiltwatch.api.export import export_survey

    with progress_bar() as progress:
        summary = export_survey(
            folder,
            output,
            crews=crews,
            grid=grid,
            waypoint_limit=waypoint_limit,
            felling_radius=felling_radius,
            buffer_radius=buffer_radius,
            gcj02=gcj02,
            shapefile=shapefile,
            geojson=geojson,
            language=language,
            blocks=blocks,
            block_hectares=block_hectares,
            progress=progress,
        )
    if json:
        print_json(asdict(summary))
        return
    print_notes(summary.notes)
    if "blocks.csv" in summary.files:
        rows = [
            (b.file, f"{b.hectares:,.1f}", f"{b.suspect_hectares:,.1f}", f"{b.score:.2f}", b.area)
            for b in summary.blocks
        ]
        print_table(("block", "hectares", "suspect", "score", "area"), rows)
        print(f"The blocks, best first: {summary.folder / 'blocks.csv'}")
        return
    print(f"{summary.trees:,} trees to visit, in WGS 84 and {summary.grid}")
    for stage, count in summary.by_stage.items():
        print(f"  {stage}: {count:,}")
    for number, crew in enumerate(summary.crews, 1):
        print(f"  crew {number}: {crew.trees:,} trees, {crew.kilometres:,.1f} km in straight lines")
    for kind, hectares in summary.zone_hectares.items():
        print(f"  {kind}: {hectares:,.2f} ha")
    print(f"{len(summary.files):,} files in {summary.folder}")
    print(f"When the results are in: wiltwatch import {folder} {summary.folder / 'trees.xlsx'}")
