"""`wiltwatch dataset synthesize`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from wiltwatch.cli.shared import BandNames, JsonFlag, NewFolder, names, print_json, progress_bar


def synthesize(
    dataset: Annotated[Path, Argument(help="Pictures with masks, split into train and val.")],
    output: NewFolder,
    method: Annotated[
        Literal["dcgan", "paste"], Option(help="Generate plants, or reuse the real ones.")
    ] = "dcgan",
    class_name: Annotated[
        str | None, Option("--class", metavar="NAME", help="The class to add; else the rarest.")
    ] = None,
    copies: Annotated[int, Option(metavar="N", help="New tiles for each training tile.")] = 1,
    plants: Annotated[
        int | None, Option(metavar="N", help="Plants to add to each; else as many as tiles have.")
    ] = None,
    steps: Annotated[int, Option(metavar="N", help="Batches that the DCGAN trains on.")] = 4000,
    bands: BandNames = None,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same tiles.")] = 0,
    device: Annotated[
        str | None, Option(metavar="NAME", help="cpu or cuda; by default the faster.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Add generated plants of a rare class to the training tiles.

    \b
    Example:
      wiltwatch dataset synthesize my-masks -o more-masks
    """
    from wiltwatch.api.synthesize import synthesize_dataset

    with progress_bar() as progress:
        report = synthesize_dataset(
            dataset,
            output,
            method=method,
            class_name=class_name,
            copies=copies,
            plants=plants,
            steps=steps,
            bands=names(bands) or None,
            seed=seed,
            device=device,
            progress=progress,
        )
    if json:
        print_json(asdict(report))
        return
    print(
        f"Added {report.plants_added} plants of {report.class_name}, from {report.crops} real "
        f"ones, in {report.tiles_added} new training tiles: {report.folder}"
    )
    print(f"Median size: {report.added_size:g} px added, {report.real_size:g} px real")
    if report.checks:
        print(f"Generated plants: {report.checks}")
    print(f"Samples: {report.sheet}")
