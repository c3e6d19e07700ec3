"""`wiltwatch predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wiltwatch.cli.shared import (
    AllGround,
    BandNames,
    JsonFlag,
    ModelOption,
    ModelResolution,
    Overwrite,
    PictureResolution,
    Threshold,
    names,
    print_json,
    print_notes,
    progress_bar,
)


def predict(
    images: Annotated[list[Path], Argument(help="Pictures, or folders of them.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The CSV to write.")],
    model: ModelOption = None,
    threshold: Threshold = None,
    resolution: PictureResolution = None,
    model_resolution: ModelResolution = None,
    all_ground: AllGround = False,
    bands: BandNames = None,
    draw: Annotated[
        Path | None, Option(metavar="DIR", help="A new folder for the pictures with their boxes.")
    ] = None,
    overwrite: Overwrite = False,
    json: JsonFlag = False,
) -> None:
    """Find plants in plain pictures, as boxes in pixels.

    Without --resolution, the scale comes from each picture's georeference or camera tags.

    \b
    Example:
      wiltwatch predict photos -o boxes.csv --draw marked
    """
    from wiltwatch.api.predict import list_pictures, predict_images
    from wiltwatch.imagery.io.folders import describe_choice

    notes = describe_choice(images, list_pictures(images))
    with progress_bar() as progress:
        rows = predict_images(
            images,
            output,
            model=model,
            threshold=threshold,
            resolution=resolution,
            model_resolution=model_resolution,
            all_ground=all_ground,
            bands=names(bands) or None,
            draw=draw,
            overwrite=overwrite,
            progress=progress,
        )
    if json:
        print_json({"file": output, "boxes": len(rows), "notes": notes})
    else:
        print_notes(notes)
        print(f"{len(rows):,} boxes in {output}")
        if draw:
            print(f"Pictures with their boxes: {draw}")
