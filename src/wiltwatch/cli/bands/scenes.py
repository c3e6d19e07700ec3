"""`wiltwatch bands scenes` and `wiltwatch bands pansharpen`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from wiltwatch.cli.shared import (
    BandNames,
    JsonFlag,
    NewGeoTiff,
    Overwrite,
    SceneTerrain,
    names,
    print_json,
    print_table,
    progress_bar,
)


def scenes(
    scenes: Annotated[list[Path], Argument(help="Products, GeoTIFFs, or folders of them.")],
    bands: BandNames = None,
    json: JsonFlag = False,
) -> None:
    """Rank satellite scenes by cloud cover, clearest first.

    \b
    Example:
      wiltwatch bands scenes downloads
    """
    from wiltwatch.api.scenes import rank_scenes
    from wiltwatch.imagery.io.folders import describe_choice

    with progress_bar() as progress:
        found = rank_scenes(scenes, bands=names(bands) or None, progress=progress)
    if json:
        print_json([asdict(scene) for scene in found])
        return
    print_table(
        ("Cloud, %", "Clear, %", "Date", "Sensor", "Cloud mask", "Scene"),
        (
            (
                *(f"{100 * share:.1f}" for share in (scene.cloud, scene.clear)),
                *(scene.date or "-", scene.sensor or "-", scene.method, scene.path),
            )
            for scene in found
        ),
    )
    for note in describe_choice(scenes, [scene.path for scene in found]):
        print(f"Note: {note}")


def pansharpen(
    inputs: Annotated[
        list[Path],
        Argument(metavar="PAN MS", help="The panchromatic image and the bands, or one product."),
    ],
    output: NewGeoTiff,
    method: Annotated[
        Literal["faithful", "plain"],
        Option(help="faithful keeps the measured spectra; plain is NNDiffuse unchanged."),
    ] = "faithful",
    terrain: SceneTerrain = None,
    bands: BandNames = None,
    register: Annotated[
        bool, Option(help="Move the panchromatic image to where it matches the bands.")
    ] = True,
    keep_clouds: Annotated[bool, Option("--keep-clouds", help="Keep a product's clouds.")] = False,
    overwrite: Overwrite = False,
    json: JsonFlag = False,
) -> None:
    """Give multispectral bands the detail of a panchromatic image, by NNDiffuse.

    \b
    Example:
      wiltwatch bands pansharpen pan.tif ms.tif -o sharp.tif
      wiltwatch bands pansharpen GF2_PMS1_*.tar.gz --terrain dem.tif -o sharp.tif
    """
    from wiltwatch.api import scenes as api

    with progress_bar() as progress:
        done = api.pansharpen(
            inputs,
            output,
            method=method,
            terrain=terrain,
            bands=names(bands) or None,
            register=register,
            keep_clouds=keep_clouds,
            overwrite=overwrite,
            progress=progress,
        )
    if json:
        print_json(asdict(done))
        return
    print(f"{len(done.bands)} bands of {done.width:,} x {done.height:,} pixels in {done.path}")
    if any(done.shift):
        x, y = done.shift
        print(f"The panchromatic image lay {x:.2f}, {y:.2f} pixels off the bands, and was moved.")
