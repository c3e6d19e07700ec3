"""The options that several commands share for files of areas and for raw photos."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from wiltwatch.errors import WiltwatchError

if TYPE_CHECKING:
    from wiltwatch.field.area_file import AreaFile
    from wiltwatch.imagery.photos.flight import LeftOut

AreaName = Annotated[
    list[str] | None,
    Option(metavar="FIELD", help="The field that names the areas. Repeat it to join several."),
]
AreasLayer = Annotated[
    str | None, Option(metavar="NAME", help="The layer of areas, if the file has several.")
]
AreasCrs = Annotated[
    str | None, Option(metavar="CRS", help="For areas with none, as in EPSG:4547.")
]
AreasEncoding = Annotated[
    str | None,
    Option(metavar="NAME", help="Of a Shapefile's text, if it is detected wrongly."),
]

Photos = Annotated[list[Path], Argument(metavar="PHOTOS...", help="Photos, or folders of them.")]
Multispectral = Annotated[
    bool, Option("--multispectral", help="Use the raw band files, not the RGB photos beside them.")
]
TerrainFile = Annotated[
    Path | None, Option(metavar="FILE", help="A raster of elevations. Needs --takeoff.")
]
Takeoff = Annotated[
    str | None, Option(metavar="LON,LAT", help="The take-off point, or its elevation in metres.")
]
Height = Annotated[
    float | None, Option(metavar="METRES", help="Above take-off, for cameras that record none.")
]
AircraftYaw = Annotated[
    bool, Option("--aircraft-yaw", help="Trust the aircraft's yaw over the gimbal's.")
]

_SHOWN = 10


def area_file(
    path: Path | None,
    names: list[str] | None,
    layer: str | None,
    crs: str | None,
    encoding: str | None,
) -> "AreaFile | None":
    """Gather the options that describe a file of areas."""
    if path is None:
        if names or layer or crs or encoding:
            raise WiltwatchError("The options for areas need a file of areas. Name one.")
        return None
    from wiltwatch.field.area_file import AreaFile

    return AreaFile(path, names or (), layer, crs, encoding)


def takeoff_point(text: str | None) -> float | tuple[float, float] | None:
    """Read `--takeoff` as an elevation, or as longitude and latitude."""
    if text is None:
        return None
    from wiltwatch.imagery.photos.tags import to_numbers

    match to_numbers(text):
        case (elevation,):
            return elevation
        case (lon, lat) if abs(lon) <= 180 and abs(lat) <= 90:
            return lon, lat
    raise WiltwatchError(f"--takeoff is {text}. Give LON,LAT in that order, or an elevation.")


def print_left_out(left_out: "list[LeftOut]") -> None:
    """Print the first few files that were left out, each with its reason."""
    for item in left_out[:_SHOWN]:
        print(f"Left out {item.path}: {item.reason}.")
    if len(left_out) > _SHOWN:
        print(f"{len(left_out) - _SHOWN:,} more were left out; --json lists them all.")
