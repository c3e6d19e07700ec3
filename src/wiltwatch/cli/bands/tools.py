"""`wiltwatch bands stack`, `index` and `composite`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from wiltwatch.cli.shared import (
    BandNames,
    JsonFlag,
    NewGeoTiff,
    Overwrite,
    SceneTerrain,
    names,
    pairs,
    print_json,
    print_notes,
    progress_bar,
)
from wiltwatch.errors import WiltwatchError

if TYPE_CHECKING:
    from wiltwatch.api.bands import BandFiles

Imagery = Annotated[
    list[Path],
    Argument(
        metavar="FILES...", help="A raster, band files, their folder, or a satellite product."
    ),
]
Constants = Annotated[
    list[str] | None, Option(metavar="NAME=VALUE", help="A constant of a formula, as L=0.25.")
]
FullScale = Annotated[
    float | None, Option(metavar="VALUE", help="The value that is a reflectance of 1, as 10000.")
]


def stack(
    imagery: Imagery,
    output: NewGeoTiff,
    bands: BandNames = None,
    terrain: SceneTerrain = None,
    overwrite: Overwrite = False,
    json: JsonFlag = False,
) -> None:
    """Put bands into one GeoTIFF. Raw captures become aligned reflectance.

    Several raw captures give a folder with a file for each.

    \b
    Example:
      wiltwatch bands stack terra/map -o orchard.tif
      wiltwatch bands stack IMG_0001_*.tif -o capture.tif
    """
    from wiltwatch.api.bands import stack_bands

    with progress_bar() as progress:
        done = stack_bands(
            imagery,
            output,
            bands=names(bands) or None,
            terrain=terrain,
            overwrite=overwrite,
            progress=progress,
        )
    _report(done, json)


def index(
    imagery: Imagery,
    output: NewGeoTiff,
    name: Annotated[
        list[str] | None,
        Option(
            metavar="NAMES",
            help="ndvi (the default), gndvi, ndre, savi, nir-r, g/r, nir/r, rgri, or any of "
            "spyndex's. Several give a band each.",
        ),
    ] = None,
    constant: Constants = None,
    full_scale: FullScale = None,
    bands: BandNames = None,
    terrain: SceneTerrain = None,
    overwrite: Overwrite = False,
    json: JsonFlag = False,
) -> None:
    """Work out vegetation indices.

    \b
    Example:
      wiltwatch bands index orchard.tif --name ndvi -o ndvi.tif
      wiltwatch bands index scene.tif --name savi,evi --full-scale 10000 -o indices.tif
    """
    from wiltwatch.api.bands import compute_indices

    with progress_bar() as progress:
        done = compute_indices(
            imagery,
            output,
            name or "ndvi",
            constants=pairs(constant),
            full_scale=full_scale,
            bands=names(bands) or None,
            terrain=terrain,
            overwrite=overwrite,
            progress=progress,
        )
    _report(done, json)


def composite(
    imagery: Imagery,
    output: NewGeoTiff,
    name: Annotated[
        str,
        Option(
            metavar="NAMES",
            help="Three bands or indices to show as red, green and blue; or infrared "
            "(nir,red,green), natural, citrus (nir,rededge,g/r) or pine (rgri,nir,blue).",
        ),
    ] = "infrared",
    ranges: Annotated[
        str | None,
        Option(
            metavar="LOW:HIGH,...",
            help="The darkest and brightest value of each; else its 2nd and 98th percentile.",
        ),
    ] = None,
    constant: Constants = None,
    full_scale: FullScale = None,
    bands: BandNames = None,
    terrain: SceneTerrain = None,
    overwrite: Overwrite = False,
    json: JsonFlag = False,
) -> None:
    """Make an 8-bit false-colour picture.

    \b
    Example:
      wiltwatch bands composite terra/map --name citrus -o orchard.tif
      wiltwatch bands composite sharp.tif --name rgri,nir,blue -o forest.tif
    """
    from wiltwatch.api.bands import make_composite

    try:
        ends = (text.split(":") for text in names(ranges))
        limits = [(float(low), float(high)) for low, high in ends]
    except ValueError as error:
        raise WiltwatchError(f"--ranges {ranges} must be like 0:0.6,0:0.2,0:0.2.") from error
    with progress_bar() as progress:
        done = make_composite(
            imagery,
            output,
            name,
            ranges=limits,
            constants=pairs(constant),
            full_scale=full_scale,
            bands=names(bands) or None,
            terrain=terrain,
            overwrite=overwrite,
            progress=progress,
        )
    _report(done, json)


def _report(done: "BandFiles", json: bool) -> None:
    if json:
        print_json(asdict(done))
        return
    print_notes(done.notes)
    first, count = done.paths[0], len(done.paths)
    place = first if count == 1 else f"each of {count:,} files in {first.parent}"
    print(f"{', '.join(done.bands)}: {done.width:,} x {done.height:,} pixels in {place}")
    if done.ranges:
        same = ",".join(f"{low:g}:{high:g}" for low, high in done.ranges)
        print(f"To colour other imagery alike, add: --ranges={same}")
