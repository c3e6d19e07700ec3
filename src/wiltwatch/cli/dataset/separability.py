"""`wiltwatch dataset separability`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from wiltwatch.cli.shared import BandNames, JsonFlag, names, print_json, print_table, progress_bar

if TYPE_CHECKING:
    from wiltwatch.api.separability import SeparabilityReport

_LISTED = 10


def separability(
    dataset: Annotated[Path, Argument(help="Chips in a folder for each class, or masks.")],
    inputs: Annotated[
        str | None,
        Option(metavar="NAMES", help="Bands and indices for the tables; else all bands."),
    ] = None,
    candidates: Annotated[
        str | None, Option(metavar="NAMES", help="Those to rank; else bands and usual indices.")
    ] = None,
    size: Annotated[int, Option(metavar="N", help="How many make a combination.")] = 3,
    classes: Annotated[str | None, Option(metavar="NAMES", help="Compare only these.")] = None,
    pattern: Annotated[
        str | None, Option(metavar="REGEX", help="The source image's part of each file name.")
    ] = None,
    bands: BandNames = None,
    drop_below: Annotated[
        float | None, Option(metavar="JM", help="Drop training samples less separate than this.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="A new folder for the rest.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Measure how far apart the classes' bands are, and rank combinations of bands.

    \b
    Examples:
      wiltwatch dataset separability my-chips
      wiltwatch dataset separability my-chips --inputs rgri,nir,blue --drop-below 1 -o kept
    """
    from wiltwatch.api.separability import dataset_separability

    with progress_bar() as progress:
        report = dataset_separability(
            dataset,
            inputs=names(inputs),
            candidates=names(candidates),
            size=size,
            classes=names(classes),
            pattern=pattern,
            bands=names(bands),
            drop_below=drop_below,
            output=output,
            progress=progress,
        )
    if json:
        print_json(asdict(report))
    else:
        _print(report)


def _print(report: "SeparabilityReport") -> None:
    print(
        f"Jeffries-Matusita distance (0 alike, 2 apart) in {report.split}, "
        f"over {', '.join(report.inputs)}:"
    )
    cells = {(pair.second, pair.first): f"{pair.distance:.2f}" for pair in report.overall}
    order = list(dict.fromkeys(n for pair in report.overall for n in (pair.first, pair.second)))
    print_table(
        ["", *map(str, range(1, len(order)))],
        [
            [f"{n} {row}", *(cells.get((row, column), "") for column in order[:-1])]
            for n, row in enumerate(order, 1)
        ],
    )
    if report.sources:
        pairs = [
            (pair.distance, source, pair) for source, own in report.sources.items() for pair in own
        ]
        pairs.sort(key=lambda row: row[:2])
        print(f"\nWithin source images, the least separate of {len(pairs)} pairs:")
        rows = [[source, p.first, p.second, f"{p.distance:.2f}"] for _, source, p in pairs]
        print_table(["source", "class", "class", "distance"], rows[: 3 * _LISTED])
    else:
        print("\nThe file names show no source image with two classes; --pattern can find them.")
    best = report.combinations[:_LISTED]
    print(f"\nThe best {len(best)} of {len(report.combinations)} combinations; --json lists all:")
    print_table(
        ["inputs", "mean", "least"],
        [[",".join(c.inputs), f"{c.mean:.3f}", f"{c.least:.3f}"] for c in best],
    )
    if report.folder:
        print(
            f"\nDropped {len(report.dropped)} picture(s) of {report.split}. Wrote {report.folder}."
        )
