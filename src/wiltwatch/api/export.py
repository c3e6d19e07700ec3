"""Write a crew pack, or for a survey of patches, the blocks to fly."""

from dataclasses import dataclass, field
from pathlib import Path

from wiltwatch.core.files import require_new_folder, staged_folder
from wiltwatch.core.progress import Progress, silent
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.pack.blocks import Block, export_blocks
from wiltwatch.field.pack.stops import choose_grid
from wiltwatch.field.pack.write import STEPS, PackOptions, pack_notes, write_pack
from wiltwatch.store.survey import open_survey
from wiltwatch.store.views import refuse_edits


@dataclass(frozen=True)
class CrewLoad:
    """One crew's share."""

    trees: int
    kilometres: float
    """The length of the walk, from tree to tree in straight lines."""


@dataclass(frozen=True)
class PackSummary:
    """What `export_survey` wrote."""

    folder: Path
    trees: int
    crews: list[CrewLoad]
    grid: str
    zone_hectares: dict[str, float]
    files: list[str]
    notes: list[str]
    blocks: list[Block] = field(default_factory=list)
    """The blocks to fly, for a survey of patches. `trees` then counts the patches."""
    by_stage: dict[str, int] = field(default_factory=dict)
    """The trees whose stage is known, from first stage to last."""


def export_survey(
    survey: str | Path,
    output: str | Path,
    *,
    crews: int = 1,
    grid: str | None = None,
    waypoint_limit: int = 1000,
    felling_radius: float | None = None,
    buffer_radius: float | None = None,
    gcj02: bool = False,
    shapefile: bool = False,
    geojson: bool = False,
    language: str = "both",
    blocks: int | None = None,
    block_hectares: float | None = None,
    progress: Progress = silent,
) -> PackSummary:
    """Write the trees that still stand as GPX, KMZ, a workbook and sheets to print.

    A survey of patches gives the blocks to fly next instead, as KML polygons and a table.

    Args:
        survey: A survey's folder.
        output: A new or empty folder.
        crews: How many crews share the trees.
        grid: `cgcs2000` or a projected CRS, to print beside WGS 84; by default the survey's.
        waypoint_limit: The most waypoints in one GPX file.
        felling_radius: Metres around each tree that make up the felling zone.
        buffer_radius: Metres around each tree that make up the buffer zone.
        gcj02: Add files and columns for Chinese phone maps.
        shapefile: Add Shapefiles, in the grid.
        geojson: Add GeoJSON.
        language: The language of the sheets to print: `en`, `zh` or `both`.
        blocks: How many blocks to write; by default 20.
        block_hectares: The largest block; by default 100.
        progress: Told of each step.
    """
    folder = Path(output)
    asked = {"felling zone": felling_radius, "buffer zone": buffer_radius}
    radii = {kind: radius for kind, radius in asked.items() if radius is not None}
    layers = [suffix for suffix, on in ((".shp", shapefile), (".geojson", geojson)) if on]
    options = PackOptions(crews, waypoint_limit, radii, gcj02, layers, language)
    require_new_folder(folder)
    progress("Reading the survey", 0, STEPS)
    with open_survey(survey) as source, staged_folder(folder) as staged:
        notes = refuse_edits(source, reading=True)
        chosen = choose_grid(grid, source.settings.crs, source.imaged())
        if source.of_patches:
            if crews > 1 or radii or gcj02:
                raise WiltwatchError(
                    f"{source.path} lists patches, which are flown, not walked. Leave out --crews, "
                    "--gcj02 and the zones' radii."
                )
            best, note = export_blocks(source, staged, blocks, block_hectares, chosen, layers)
            count, files = source.counts().to_visit, _files(staged)
            return PackSummary(folder, count, [], chosen.name, {}, files, [*notes, note], best)
        if blocks is not None or block_hectares is not None:
            raise WiltwatchError(f"{source.path} lists trees. Leave out the options for blocks.")
        walks, zones = write_pack(source, staged, chosen, options, progress)
        counts, files = source.counts(), _files(staged)
        notes += pack_notes(source, counts, crews)
    loads = [CrewLoad(len(w), round(sum(s.metres for s in w) / 1000, 3)) for w in walks]
    hectares = {zone.kind: round(float(zone.hectares.sum()), 4) for zone in zones}
    return PackSummary(
        folder,
        sum(map(len, walks)),
        loads,
        chosen.name,
        hectares,
        files,
        notes,
        by_stage=counts.by_stage,
    )


def _files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.*"))
