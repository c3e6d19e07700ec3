"""`wiltwatch dataset`."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from wiltwatch.cli.shared import JsonFlag, print_json, progress_bar
from wiltwatch.errors import WiltwatchError

if TYPE_CHECKING:
    from wiltwatch.api.dataset import CutReport, SplitReport
    from wiltwatch.datasets.check import CheckReport
    from wiltwatch.datasets.figures import SplitCounts

app = typer.Typer(help="Check, split and cut training data.", no_args_is_help=True)

Source = Annotated[Path, Argument(help="A data set's folder, data.yaml or COCO JSON file.")]
Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="A new folder to write.")]
Ratio = Annotated[str, Option(metavar="A:B[:C]", help="Parts for train:val:test, or train:val.")]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same split.")]

_LISTED = 10


@app.command()
def check(
    dataset: Source,
    sheet: Annotated[
        Path | None, Option(metavar="FILE", help="Draw a contact sheet in this .jpg or .png.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Find broken labels, blurred pictures and near-duplicates.

    Exits with status 1 if there are problems that would stop training.

    \b
    Example:
      wiltwatch dataset check my-tiles --sheet sheet.jpg
    """
    from wiltwatch.api.dataset import check_dataset

    with progress_bar() as progress:
        report = check_dataset(dataset, sheet=sheet, progress=progress)
    if json:
        print_json(asdict(report))
    else:
        _print_check(report)
        print(f"Contact sheet: {sheet}" if sheet else "Add --sheet sheet.jpg to see the pictures.")
    if report.problems:
        raise typer.Exit(1)


@app.command()
def split(
    dataset: Source,
    output: Output,
    ratio: Ratio = "8:1:1",
    seed: Seed = 0,
    group_by: Annotated[
        Literal["auto", "prefix", "folder", "picture"],
        Option(
            help="What stays in one split, besides near-duplicates. The prefix of m07_0123.jpg "
            "is m07; auto uses prefixes where they look like sites."
        ),
    ] = "auto",
    pattern: Annotated[
        str | None, Option(metavar="REGEX", help="Group by this part of each file name instead.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Copy a data set into new splits that keep sites and copies apart.

    \b
    Example:
      wiltwatch dataset split my-tiles -o my-split --ratio 7:1:2
    """
    from wiltwatch.api.dataset import split_dataset

    with progress_bar() as progress:
        report = split_dataset(
            dataset,
            output,
            ratio=_parts(ratio),
            seed=seed,
            group_by=group_by,
            pattern=pattern,
            progress=progress,
        )
    _print_written(report, f"{report.groups} groups, by {report.grouped_by}", json)


@app.command()
def cut(
    mosaics: Annotated[
        list[Path], Argument(help="A reviewed survey's folder; or with --labels, orthomosaics.")
    ],
    output: Output,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="A point or polygon for each plant, in any CRS.")
    ] = None,
    crown: Annotated[
        str | None,
        Option(metavar="METRES|FIELD", help="For points: the crown diameter, or its field."),
    ] = None,
    class_field: Annotated[
        str | None, Option(metavar="FIELD", help="The field with the class. [default: class]")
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
    tile: Annotated[int, Option(metavar="PIXELS", help="The side of a tile.")] = 640,
    resolution: Annotated[
        float | None, Option(metavar="METRES", help="Metres a pixel. [default: the mosaic's]")
    ] = None,
    bands: Annotated[
        str | None, Option(metavar="NAMES", help="Each band in order, such as blue,green,red,nir.")
    ] = None,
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
    json: JsonFlag = False,
) -> None:
    """Cut a reviewed survey, or an orthomosaic and labels from a GIS, into training tiles.

    \b
    Examples:
      wiltwatch dataset cut out -o my-tiles
      wiltwatch dataset cut forest.tif --labels trees.gpkg --crown 5 -o my-tiles
    """
    from wiltwatch.api.dataset import cut_dataset, cut_survey

    reading: dict[str, Any] = {
        "crown": _number_or_name(crown) if crown else None,
        "class_field": class_field,
        "class_name": class_name,
        "layer": layer,
        "labels_crs": labels_crs,
        "area": area,
        "bands": bands.split(",") if bands else None,
        "crs": crs,
    }
    tiling: dict[str, Any] = {"tile": tile, "resolution": resolution, "background": background}
    tiling |= {"block": block, "ratio": _parts(ratio), "seed": seed}
    with progress_bar() as progress:
        if labels:
            report = cut_dataset(mosaics, labels, output, **reading, **tiling, progress=progress)
        else:
            report = cut_survey(_survey(mosaics, reading), output, **tiling, progress=progress)
    _print_written(report, f"{report.resolution:.3g} m a pixel, {report.block:.0f} m blocks", json)


def _survey(inputs: list[Path], reading: dict[str, Any]) -> Path:
    if len(inputs) > 1 or (inputs[0].is_file() and inputs[0].suffix != ".gpkg"):
        raise WiltwatchError(
            f"Give --labels FILE for {inputs[0]}, or give one reviewed survey's folder instead."
        )
    if given := [name.replace("_", "-") for name, value in reading.items() if value is not None]:
        raise WiltwatchError(f"--{given[0]} goes with --labels. Leave it out for {inputs[0]}.")
    return inputs[0]


def _parts(ratio: str) -> list[float]:
    try:
        return [float(part) for part in re.split("[:：/]", ratio)]
    except ValueError as error:
        raise WiltwatchError(f"--ratio is {ratio!r}. Write it as 8:1:1 or 8:2.") from error


def _number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _print_written(report: "SplitReport | CutReport", detail: str, json: bool) -> None:
    if json:
        print_json(asdict(report))
        return
    _print_counts(report.splits)
    for warning in report.warnings:
        print(f"Warning: {warning}")
    print(f"Wrote {report.folder} ({detail}).")


def _print_check(report: "CheckReport") -> None:
    def short(path: Path) -> Path:
        return path.relative_to(report.root) if report.root in path.parents else path

    _print_counts(report.splits)
    _print_table(
        ["box side, px", "smallest", "median", "largest"],
        [[name, *asdict(sizes).values()] for name, sizes in report.box_sizes.items()],
    )
    duplicates = {
        "across splits": report.duplicates_across_splits,
        "within a split": report.duplicates_within_splits,
    }
    for where, sets in duplicates.items():
        lines = [", ".join(str(short(c.image)) for c in copies[:_LISTED]) for copies in sets]
        _print_list(f"Sets of near-duplicates {where}", lines)
    _print_list("Blurred pictures", [f"{short(p.image)} ({p.blur} px)" for p in report.blurred])
    _print_list("Notes", report.notes)
    _print_list("Problems", report.problems, most=len(report.problems))


def _print_list(title: str, items: Sequence[object], most: int = _LISTED) -> None:
    print(f"{title}: {len(items) or 'none'}")
    for item in items[:most]:
        print(f"  {item}")
    if len(items) > most:
        print(f"  and {len(items) - most} more, which --json lists")


def _print_counts(splits: "dict[str, SplitCounts]") -> None:
    counts = list(splits.values())
    rows: list[list[object]] = [
        ["pictures", *(count.pictures for count in counts)],
        ["  without a box", *(count.background for count in counts)],
        ["boxes", *(sum(count.boxes.values()) for count in counts)],
    ]
    for name in counts[0].boxes if counts else ():
        rows.append([f"  {name}", *(count.boxes[name] for count in counts)])
    _print_table(["", *splits], rows if counts else [])


def _print_table(header: list[str], rows: Sequence[Sequence[object]]) -> None:
    from rich.cells import cell_len  # Chinese characters are two columns wide

    if not rows:
        return
    width = max(cell_len(str(row[0])) for row in (header, *rows))
    for name, *values in (header, *rows):
        print(f"{name}{' ' * (width - cell_len(str(name)))}", *(f"{v:>9}" for v in values))
    print()
