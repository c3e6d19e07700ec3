"""`wiltwatch survey`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from wiltwatch.cli.detections import (
    ClassField,
    CocoAnnotations,
    Detections,
    DetectionsCrs,
    DetectionsLayer,
    PointWidth,
    ScoreField,
    detection_file,
)
from wiltwatch.cli.options import (
    AircraftYaw,
    AreaName,
    AreasCrs,
    AreasEncoding,
    AreasLayer,
    Height,
    Takeoff,
    area_file,
    takeoff_point,
)
from wiltwatch.cli.shared import (
    AllGround,
    BandNames,
    JsonFlag,
    ModelOption,
    ModelResolution,
    Threshold,
    names,
    print_json,
    print_notes,
    progress_bar,
)

if TYPE_CHECKING:
    from wiltwatch.api._steps.new_survey import SurveySummary


def survey(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    imagery: Annotated[
        list[str] | None,
        Argument(help="Orthomosaics, scenes or photos, their folders, or URLs of GeoTIFFs."),
    ] = None,
    model: ModelOption = None,
    areas: Annotated[
        Path | None, Option(metavar="FILE", help="Compartments or plots to count the trees by.")
    ] = None,
    area_name: AreaName = None,
    areas_layer: AreasLayer = None,
    areas_crs: AreasCrs = None,
    areas_encoding: AreasEncoding = None,
    threshold: Threshold = None,
    model_resolution: ModelResolution = None,
    all_ground: AllGround = False,
    bands: BandNames = None,
    crs: Annotated[
        str | None, Option("--crs", metavar="CRS", help="For imagery with none, as in EPSG:4547.")
    ] = None,
    target: Annotated[
        list[str] | None,
        Option(metavar="CLASS", help="A class to list, in place of the model's. Repeat for more."),
    ] = None,
    crowns: Annotated[
        Path | None,
        Option(metavar="FILE", help="For a mask model: the trees' outlines or positions."),
    ] = None,
    crown: Annotated[
        str | None,
        Option(metavar="METRES", help="The usual crown's width, or the field that holds each."),
    ] = None,
    crown_id: Annotated[
        str | None, Option(metavar="FIELD", help="The field of --crowns that names each tree.")
    ] = None,
    crowns_layer: Annotated[
        str | None, Option(metavar="NAME", help="The layer of --crowns, if it has several.")
    ] = None,
    crowns_crs: Annotated[
        str | None, Option(metavar="CRS", help="For --crowns with none, as in EPSG:4547.")
    ] = None,
    diseased_share: Annotated[
        float | None,
        Option(metavar="SHARE", help="How much of its crown makes a tree diseased; else 0.1."),
    ] = None,
    regions: Annotated[
        bool, Option("--regions", help="List a mask's diseased regions, without finding crowns.")
    ] = False,
    detections: Detections = None,
    detections_layer: DetectionsLayer = None,
    detections_crs: DetectionsCrs = None,
    class_field: ClassField = None,
    score_field: ScoreField = None,
    point_width: PointWidth = None,
    annotations: CocoAnnotations = None,
    terrain: Annotated[
        Path | None, Option(metavar="FILE", help="Elevations, for photos or a raw satellite scene.")
    ] = None,
    control: Annotated[
        Path | None, Option(metavar="FILE", help="Ground control points, for photos.")
    ] = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Of --crowns or --control, if detected wrongly.")
    ] = None,
    takeoff: Takeoff = None,
    height: Height = None,
    aircraft_yaw: AircraftYaw = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler, whose workers do the work.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a survey that nobody has reviewed.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Find the diseased trees or suspect patches in imagery and put them on a map.

    If it is stopped, the same command goes on from where it was.

    \b
    Example:
      wiltwatch survey forest.tif -o out
      wiltwatch survey forest.tif -o out --model best.onnx --model-resolution 0.19
      wiltwatch survey forest.tif -o out --detections deepforest.csv
      wiltwatch survey terra/map -o out --model orchard --crowns trees.xlsx
      wiltwatch survey scene.tif -o out --model chips --target diseased
      wiltwatch survey province/ -o out --scheduler tcp://10.0.0.5:8786
    """
    from wiltwatch.api.survey import run_survey

    crown_options = (crowns, crown, crown_id, crowns_layer, crowns_crs, diseased_share)
    settings = None
    if regions or any(value is not None for value in crown_options):
        from wiltwatch.field.crown_file import CrownSettings

        settings = CrownSettings(*crown_options, regions, encoding)
    reading = (detections_layer, detections_crs, class_field, score_field, point_width, annotations)
    with progress_bar() as progress:
        summary = run_survey(
            imagery,
            output,
            model=model,
            detections=detection_file(detections, *reading),
            areas=area_file(areas, area_name, areas_layer, areas_crs, areas_encoding),
            threshold=threshold,
            model_resolution=model_resolution,
            all_ground=all_ground,
            bands=names(bands) or None,
            crs=crs,
            targets=target,
            crowns=settings,
            terrain=terrain,
            control=control,
            encoding=encoding,
            takeoff=takeoff_point(takeoff),
            height=height,
            aircraft_yaw=aircraft_yaw,
            scheduler=scheduler,
            overwrite=overwrite,
            progress=progress,
        )
    print_summary(summary, json)


def print_summary(summary: "SurveySummary", json: bool) -> None:
    """Say what a survey found and where it is."""
    if json:
        print_json(asdict(summary))
        return
    print_notes(summary.notes)
    unit = "trees" if summary.suspect_hectares is None else "patches"
    size = "" if unit == "trees" else f", {summary.suspect_hectares:,.1f} ha in all,"
    print(
        f"{summary.trees:,} {unit}{size} on {summary.hectares:,.1f} ha "
        f"(threshold {summary.threshold:g})"
    )
    for name, count in summary.by_class.items():
        print(f"  {name}: {count:,}")
    if summary.by_stage:
        print("  by stage: " + ", ".join(f"{n:,} {stage}" for stage, n in summary.by_stage.items()))
    for caution in summary.cautions:
        print(caution)
    if summary.unjudged_hectares:
        print("The report maps that ground. To search it even so, add --all-ground.")
    files = {"Report": "report.html", f"List of {unit}": "trees.csv", "For a GIS": "survey.gpkg"}
    if summary.verdicts:
        print("All trees: " + ", ".join(f"{n:,} {name}" for name, n in summary.verdicts.items()))
        files["Every tree"] = "verdicts.csv"
    files |= {path.stem.capitalize(): path.name for path in summary.rasters}
    for label, name in files.items():
        print(f"{label + ':':<{len(unit) + 9}} {summary.folder / name}")
