"""`wiltwatch flight check`."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from wiltwatch.cli.options import (
    AircraftYaw,
    AreasCrs,
    AreasLayer,
    Height,
    Multispectral,
    Photos,
    Takeoff,
    TerrainFile,
    area_file,
    print_left_out,
    takeoff_point,
)
from wiltwatch.cli.shared import (
    JsonFlag,
    Overwrite,
    pairs,
    print_json,
    print_notes,
    print_table,
    progress_bar,
)
from wiltwatch.core.text import name_some
from wiltwatch.errors import WiltwatchError

if TYPE_CHECKING:
    from wiltwatch.flight.check.rules import Verdict
    from wiltwatch.flight.check.summary import FlightCheck

_GAPS_SHOWN = 10


def check(
    photos: Photos,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE.png", help="Draw the footprints here.")
    ] = None,
    boundary: Annotated[
        Path | None, Option(metavar="FILE", help="The site's polygons, in a GIS file or KML.")
    ] = None,
    areas_layer: AreasLayer = None,
    areas_crs: AreasCrs = None,
    design_height: Annotated[
        float | None, Option(metavar="METRES", help="The planned height above the ground.")
    ] = None,
    rule: Annotated[
        list[str] | None,
        Option(metavar="NAME=LIMIT", help="Another limit for a rule in the table. Repeatable."),
    ] = None,
    multispectral: Multispectral = False,
    terrain: TerrainFile = None,
    takeoff: Takeoff = None,
    height: Height = None,
    aircraft_yaw: AircraftYaw = False,
    overwrite: Overwrite = False,
    json: JsonFlag = False,
) -> None:
    """Check overlap, tilt, height, blur, exposure and cover, and say which strips to fly again.

    Exits with status 1 if a rule fails.

    \b
    Example:
      wiltwatch flight check DCIM -o flight.png
      wiltwatch flight check DCIM --boundary site.kml --design-height 100 --rule side_overlap=60
    """
    from wiltwatch.api.flight.check import check_flight
    from wiltwatch.flight.check.rules import FlightRules

    limits = {name.replace("-", "_"): limit for name, limit in pairs(rule).items()}
    names = [field.name for field in fields(FlightRules)]
    if unknown := sorted(set(limits) - set(names)):
        raise WiltwatchError(f"There is no rule {unknown[0]}. The rules are: {', '.join(names)}.")
    with progress_bar() as progress:
        found = check_flight(
            photos, output, rules=FlightRules(**limits), design_height=design_height,
            boundary=area_file(boundary, None, areas_layer, areas_crs, None), height=height,
            multispectral=multispectral or None, terrain=terrain, takeoff=takeoff_point(takeoff),
            aircraft_yaw=aircraft_yaw, overwrite=overwrite, progress=progress,
        )  # fmt: skip
    if json:
        print_json(asdict(found))
    else:
        _print_check(found)
        print(f"Footprints: {output}" if output else "Add -o FILE.png to draw the footprints.")
    if not found.passed:
        raise Exit(1)


def _print_check(found: "FlightCheck") -> None:
    print(f"{found.photos:,} photos in {len(found.strips):,} strips.")
    print_table(["rule", "result", "worst", "limit", "photos"], map(_row, found.rules))
    print_left_out(found.left_out)
    print_notes(found.notes)
    for gap in found.gaps[:_GAPS_SHOWN]:
        print(f"Gap of {gap.square_metres:,.0f} m² at lon {gap.lon:.6f}, lat {gap.lat:.6f}.")
    for strip in found.strips:
        if strip.faults:
            print(
                f"Fly strip {strip.number} again ({strip.photos[0].name} to "
                f"{strip.photos[-1].name}): {', '.join(strip.faults)}."
            )
    print("The flight passes." if found.passed else "The flight fails.")


def _row(verdict: "Verdict") -> list[str]:
    return [
        verdict.rule,
        {True: "pass", False: "FAIL", None: "not checked"}[verdict.passed],
        "" if verdict.worst is None else f"{verdict.worst:,.1f}".removesuffix(".0") + verdict.unit,
        f"at {'least' if verdict.is_floor else 'most'} {verdict.limit:g}{verdict.unit}",
        name_some([path.name for path in verdict.photos]),
    ]
