"""`wiltwatch flight mosaic`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from wiltwatch.cli.options import (
    AircraftYaw,
    Height,
    Multispectral,
    Photos,
    Takeoff,
    TerrainFile,
    print_left_out,
    takeoff_point,
)
from wiltwatch.cli.shared import JsonFlag, Overwrite, print_json, print_notes, progress_bar


def mosaic(
    photos: Photos,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.tif", help="The mosaic.")],
    resolution: Annotated[
        float | None, Option(metavar="METRES", help="A pixel's size; else the photos' own.")
    ] = None,
    even: Annotated[bool, Option(help="Even out light and sharpness.")] = True,
    control: Annotated[
        Path | None, Option(metavar="FILE", help="Ground control points, as for `survey`.")
    ] = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Of --control, if it is detected wrongly.")
    ] = None,
    multispectral: Multispectral = False,
    terrain: TerrainFile = None,
    takeoff: Takeoff = None,
    height: Height = None,
    aircraft_yaw: AircraftYaw = False,
    overwrite: Overwrite = False,
    json: JsonFlag = False,
) -> None:
    """Blend photos or raw multispectral captures into a georeferenced GeoTIFF.

    It is a quick map, not photogrammetry: tall trees lean, and may be cut at a seam.

    \b
    Example:
      wiltwatch flight mosaic DCIM -o site.tif --resolution 0.1
    """
    from wiltwatch.api.flight.mosaic import mosaic_flight

    with progress_bar() as progress:
        made = mosaic_flight(
            photos, output, resolution=resolution, even=even, control=control, height=height,
            encoding=encoding,
            multispectral=multispectral or None, terrain=terrain, takeoff=takeoff_point(takeoff),
            aircraft_yaw=aircraft_yaw, overwrite=overwrite, progress=progress,
        )  # fmt: skip
    if json:
        print_json(asdict(made))
        return
    print_left_out(made.left_out)
    print_notes(made.notes)
    print(
        f"Wrote {made.path} from {made.photos:,} photos: {made.width:,} by {made.height:,} pixels "
        f"of {made.resolution:g} m in {made.crs} ({', '.join(made.bands)})."
    )
