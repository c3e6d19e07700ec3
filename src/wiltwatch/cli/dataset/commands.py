"""`wiltwatch dataset`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from wiltwatch.cli.dataset.cut import cut
from wiltwatch.cli.dataset.output import (
    Ratio,
    Seed,
    Source,
    print_columns,
    print_counts,
    print_written,
    ratio_parts,
)
from wiltwatch.cli.dataset.separability import separability
from wiltwatch.cli.dataset.synthesize import synthesize
from wiltwatch.cli.shared import BandNames, JsonFlag, NewFolder, names, print_json, progress_bar

if TYPE_CHECKING:
    from wiltwatch.datasets.quality.check import CheckReport

app = typer.Typer(help="Check, split, cut and add to training data.", no_args_is_help=True)

_LISTED = 10


@app.command()
def check(
    dataset: Source,
    sheet: Annotated[
        Path | None, Option(metavar="FILE", help="Draw a contact sheet in this .jpg or .png.")
    ] = None,
    bands: BandNames = None,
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
        report = check_dataset(dataset, sheet=sheet, bands=names(bands), progress=progress)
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
    output: NewFolder,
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
            ratio=ratio_parts(ratio),
            seed=seed,
            group_by=group_by,
            pattern=pattern,
            progress=progress,
        )
    print_written(report, f"{report.groups} groups, by {report.grouped_by}", json)


for command in (cut, separability, synthesize):
    app.command()(command)


def _print_check(report: "CheckReport") -> None:
    def short(path: Path) -> Path:
        return path.relative_to(report.root) if report.root in path.parents else path

    print_counts(report.splits, report.task)
    print_columns(
        ["ground", "share"], [[name, f"{share:.2%}"] for name, share in report.cover.items()]
    )
    print_columns(
        ["box side, px", "smallest", "median", "largest"],
        [[name, *asdict(sizes).values()] for name, sizes in report.box_sizes.items()],
    )
    if report.depth:
        print(f"Bands: {', '.join(name or 'unnamed' for name in report.bands)} ({report.depth})")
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
