"""`wiltwatch dataset cut`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from wiltwatch.cli.dataset.output import Ratio, Seed, print_written, ratio_parts
from wiltwatch.cli.shared import (
    BandNames,
    JsonFlag,
    NewFolder,
    SceneTerrain,
    names,
    print_notes,
    progress_bar,
)
from wiltwatch.errors import WiltwatchError
from wiltwatch.tasks import CHIPS, MASKS


def cut(
    mosaics: Annotated[
        list[Path], Argument(help="A reviewed survey's folder; or with labels, mosaics or scenes.")
    ],
    output: NewFolder,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="A point or polygon for each plant, in any CRS.")
    ] = None,
    masks: Annotated[bool, Option("--masks", help="Label with masks instead of boxes.")] = False,
    chips: Annotated[
        bool, Option("--chips", help="Cut chips, into a folder for each class.")
    ] = False,
    results: Annotated[
        Path | None,
        Option(metavar="FILE", help="A sheet of trees' PCR results, to make masks from."),
    ] = None,
    ct: Annotated[
        float | None, Option(metavar="CYCLES", help="Ct values up to this are positive.")
    ] = None,
    result_column: Annotated[
        str | None, Option(metavar="HEADING", help="The sheet's column of results.")
    ] = None,
    target: Annotated[
        str | None, Option(metavar="NAME", help="The pathogen, if the sheet has a row a target.")
    ] = None,
    grid: Annotated[
        str | None, Option(metavar="CRS", help="The CRS of the sheet's x and y.")
    ] = None,
    within: Annotated[
        float | None, Option(metavar="METRES", help="From a position to its crown. [default: 2]")
    ] = None,
    encoding: Annotated[
        str | None,
        Option(metavar="NAME", help="Of the sheet or labels, if detected wrongly."),
    ] = None,
    crown: Annotated[
        str | None,
        Option(metavar="METRES|FIELD", help="For points: the crown diameter, or its field."),
    ] = None,
    class_field: Annotated[
        str | None,
        Option(metavar="FIELD", help="The field with the class. [default: class, label...]"),
    ] = None,
    class_name: Annotated[
        str | None, Option(metavar="NAME", help="One class for all. [default: diseased]")
    ] = None,
    layer: Annotated[
        str | None, Option(metavar="NAME", help="The layer, if the labels file has several.")
    ] = None,
    labels_crs: Annotated[
        str | None, Option(metavar="CRS", help="Such as EPSG:32650, if the labels record none.")
    ] = None,
    area: Annotated[
        Path | None, Option(metavar="FILE", help="Polygons around the fully labelled ground.")
    ] = None,
    tile: Annotated[
        int | None,
        Option(metavar="PIXELS", help="A tile's side. [default: 640; masks 512; chips 200]"),
    ] = None,
    resolution: Annotated[
        float | None, Option(metavar="METRES", help="Metres a pixel. [default: the mosaic's]")
    ] = None,
    bands: BandNames = None,
    keep: Annotated[
        str | None,
        Option(metavar="NAMES|all", help="Bands to save. [default: all; for boxes, RGB]"),
    ] = None,
    terrain: SceneTerrain = None,
    crs: Annotated[
        str | None, Option("--crs", metavar="CRS", help="The mosaic's CRS, if it records none.")
    ] = None,
    background: Annotated[
        float, Option(metavar="N", help="Background tiles for each labelled tile, at most.")
    ] = 1.0,
    block: Annotated[
        float | None,
        Option(metavar="METRES", help="The side of a block of ground. [default: 1 to 4 tiles]"),
    ] = None,
    ratio: Ratio = "8:1:1",
    seed: Seed = 0,
    label_format: Annotated[
        str, Option("--format", metavar="yolo|coco", help="How boxes are written.")
    ] = "yolo",
    json: JsonFlag = False,
) -> None:
    """Cut a reviewed survey, or imagery and its labels, into training tiles or chips.

    \b
    Examples:
      wiltwatch dataset cut out -o my-tiles
      wiltwatch dataset cut forest.tif --labels trees.gpkg --crown 5 -o my-tiles
      wiltwatch dataset cut orchard --labels crowns.gpkg --results pcr.xlsx -o my-masks
      wiltwatch dataset cut scene.tif --labels ground.gpkg --chips -o my-chips
    """
    from wiltwatch.api.cut import cut_dataset, cut_survey
    from wiltwatch.field.lab.settings import LabResults

    sheet: dict[str, Any] = {
        "ct": ct,
        "column": result_column,
        "grid": grid,
        "within": within,
        "target": target,
    }
    sheet = {name: value for name, value in sheet.items() if value is not None}
    if sheet and not results:
        option = next(iter(sheet)).replace("column", "result-column")
        raise WiltwatchError(f"--{option} goes with --results. Give both, or neither.")
    if masks and chips:
        raise WiltwatchError("Give --masks or --chips, not both.")
    reading: dict[str, Any] = {
        "crown": _number_or_name(crown) if crown else None,
        "class_field": class_field,
        "class_name": class_name,
        "layer": layer,
        "labels_crs": labels_crs,
        "encoding": None if results else encoding,
        "area": area,
        "bands": names(bands) or None,
        "keep": names(keep) or None,
        "terrain": terrain,
        "crs": crs,
    }
    tiling: dict[str, Any] = {"resolution": resolution, "background": background}
    tiling |= {"block": block, "ratio": ratio_parts(ratio), "seed": seed}
    tiling |= {"label_format": label_format.lower()}
    tiling |= {} if tile is None else {"tile": tile}
    with progress_bar() as progress:
        if labels or results:
            reading["task"] = MASKS.name if masks else CHIPS.name if chips else None
            reading["results"] = (
                LabResults(results, encoding=encoding, **sheet) if results else None
            )
            report = cut_dataset(mosaics, labels, output, **reading, **tiling, progress=progress)
        else:
            reading |= {"masks": masks or None, "chips": chips or None}
            report = cut_survey(_survey(mosaics, reading), output, **tiling, progress=progress)
    if (crowns := report.crowns) and not json:
        verdicts = f"{crowns.diseased} diseased, {crowns.healthy} healthy"
        print(f"Crowns: {verdicts}, {crowns.unlabelled} unlabelled.\n")
    if not json:
        print_notes(report.notes)
    scale = f"{report.resolution:.3g} m a pixel, {report.block:.0f} m blocks"
    about = f"{', '.join(report.bands)}; {scale}" if report.block else "whole pictures"
    print_written(report, about, json)


def _survey(inputs: list[Path], reading: dict[str, Any]) -> Path:
    if len(inputs) > 1 or (inputs[0].is_file() and inputs[0].suffix != ".gpkg"):
        raise WiltwatchError(
            f"Give --labels FILE for {inputs[0]}, or give one reviewed survey's folder instead."
        )
    if given := [name.replace("_", "-") for name, value in reading.items() if value is not None]:
        raise WiltwatchError(f"--{given[0]} goes with --labels. Leave it out for {inputs[0]}.")
    return inputs[0]


def _number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
