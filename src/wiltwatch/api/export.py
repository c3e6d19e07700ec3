"""Write a crew pack, or for a survey of patches, the blocks to fly."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely

from wiltwatch.core.files import require_new_folder, staged_folder
from wiltwatch.core.progress import Progress, silent
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.areas import area_counts
from wiltwatch.field.pack.blocks import Block, rank_blocks, write_blocks
from wiltwatch.field.pack.map_files import write_gpx, write_kmz, write_tree_layer, write_zone_layer
from wiltwatch.field.pack.printouts import SheetWriter
from wiltwatch.field.pack.stops import choose_grid, in_gcj02, plan_walks
from wiltwatch.field.pack.workbook import write_workbook
from wiltwatch.field.pack.zones import check_radius, make_zones
from wiltwatch.geo import gcj02 as shift
from wiltwatch.store.records import OVERVIEW, Trees
from wiltwatch.store.survey import Survey, open_survey
from wiltwatch.store.trees import present

MAX_TREES = 1_000_000
"""A worksheet has 1,048,576 rows."""
MAX_CREWS = 500
MAX_PICTURES = 10_000
BLOCKS, MAX_BLOCKS = 20, 10_000
BLOCK_HECTARES, LEAST_BLOCK_HECTARES = 100.0, 1.0


@dataclass(frozen=True)
class CrewLoad:
    """One crew's share."""

    trees: int
    kilometres: float
    """From tree to tree in straight lines."""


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
    """Of a survey of patches, whose `trees` counts those."""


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
        blocks: How many blocks to write; by default 20.
        block_hectares: The largest block; by default 100.
        progress: Told of each step.
    """
    folder = Path(output)
    asked = {"felling zone": felling_radius, "buffer zone": buffer_radius}
    radii = {kind: radius for kind, radius in asked.items() if radius is not None}
    _check(crews, waypoint_limit, radii)
    require_new_folder(folder)
    progress("Reading the survey", 0, 6)
    with open_survey(survey) as source, source.snapshot():
        suffixes = [".shp"] * shapefile + [".geojson"] * geojson
        if source.of_patches:
            if crews > 1 or radii or gcj02:
                raise WiltwatchError(
                    f"{source.path} lists patches, which are flown, not walked. Leave out --crews, "
                    "--gcj02 and the zones' radii."
                )
            return _export_blocks(source, folder, blocks, block_hectares, grid, suffixes)
        if blocks is not None or block_hectares is not None:
            raise WiltwatchError(f"{source.path} lists trees. Leave out the options for blocks.")
        crs, listed, title = source.settings["crs"], source.trees(), source.name
        chosen = choose_grid(grid, crs, source.coverage())
        trees, notes = _to_visit(source, listed, crews)
        counts, areas = area_counts(source, listed), source.areas()
        # A region that stands for a tree is wholly diseased, which says nothing of its crown.
        measures = {} if source.settings.get("crowns") == "regions" else source.measures(trees.ids)
        best = trees.ids[np.argsort(-trees.scores, kind="stable")[:MAX_PICTURES]]
        pictures = {key: picture.jpeg for key, picture in source.pictures(best.tolist()).items()}
        sheets = SheetWriter(title, chosen, source.picture(OVERVIEW), pictures)
    progress("Planning the walks", 1, 6)
    crews = min(crews, len(trees))
    walks = plan_walks(trees, areas, crs, chosen, crews, measures) if crews else []
    stops = [stop for walk in walks for stop in walk]
    gcj02 = gcj02 and bool(stops)
    if gcj02 and not shift.applies(np.array([[stops[0].lon, stops[0].lat]]))[0]:
        raise WiltwatchError(f"{survey} is not in China, where GCJ-02 is used. Leave out --gcj02.")
    shifted = in_gcj02(stops) if gcj02 else None
    zones = [make_zones(*zone, trees.centres(), crs) for zone in radii.items() if stops]
    with staged_folder(folder) as staged:
        progress("Writing GPX and KMZ", 2, 6)
        write_gpx(staged, "trees", stops, waypoint_limit)
        write_kmz(staged / "trees.kmz", stops, pictures, zones, crs)
        if shifted:
            (apart := staged / "gcj02").mkdir()
            write_gpx(apart, "trees-gcj02", shifted, waypoint_limit)
            write_kmz(apart / "trees-gcj02.kmz", shifted, pictures, zones, crs, shifted=True)
        progress("Writing the sheets", 3, 6)
        for number, walk in enumerate(walks, 1):
            own = staged / f"crew-{number}" if len(walks) > 1 else staged
            if own != staged:
                own.mkdir()
                write_gpx(own, own.name, walk, waypoint_limit)
                if gcj02:
                    write_gpx(own, f"{own.name}-gcj02", in_gcj02(walk), waypoint_limit)
            sheets.write(own, walk)
        progress("Writing the workbook", 4, 6)
        write_workbook(staged / "trees.xlsx", stops, shifted, chosen, counts, zones)
        progress("Writing GIS layers", 5, 6)
        for suffix in suffixes:
            write_tree_layer(staged / f"trees{suffix}", stops, crs, chosen)
            if zones:
                write_zone_layer(staged / f"zones{suffix}", zones, crs, chosen)
        files = _files(staged)
    loads = [CrewLoad(len(w), round(sum(s.metres for s in w) / 1000, 3)) for w in walks]
    hectares = {zone.kind: round(float(zone.hectares.sum()), 4) for zone in zones}
    return PackSummary(folder, len(stops), loads, chosen.name, hectares, files, notes)


def _export_blocks(
    survey: Survey,
    folder: Path,
    count: int | None,
    hectares: float | None,
    grid: str | None,
    suffixes: list[str],
) -> PackSummary:
    count = BLOCKS if count is None else count
    hectares = BLOCK_HECTARES if hectares is None else hectares
    if not 1 <= count <= MAX_BLOCKS:
        raise WiltwatchError(f"--blocks is {count}. Give from 1 to {MAX_BLOCKS:,}.")
    if not LEAST_BLOCK_HECTARES <= hectares <= 1e6:
        raise WiltwatchError(f"--block-hectares is {hectares:g}. Give from 1 to 1,000,000.")
    crs, listed = survey.settings["crs"], survey.trees()
    chosen, patches = choose_grid(grid, crs, survey.coverage()), listed[present(listed)]
    blocks, outlines = rank_blocks(patches, survey.areas(), crs, count, hectares)
    with staged_folder(folder) as staged:
        write_blocks(staged, blocks, outlines, crs, chosen, suffixes)
        files = _files(staged)
    held, whole = (
        sum(b.suspect_hectares for b in blocks),
        shapely.area(patches.outlines).sum() / 1e4,
    )
    note = f"The blocks hold {held:,.1f} of the {whole:,.1f} suspect hectares."
    notes = [note if blocks else "No patch is listed, so there is no block."]
    return PackSummary(folder, len(patches), [], chosen.name, {}, files, notes, blocks)


def _files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.*"))


def _check(crews: int, waypoint_limit: int, radii: dict[str, float]) -> None:
    if not 1 <= crews <= MAX_CREWS:
        raise WiltwatchError(f"There are {crews} crews. Give from 1 to {MAX_CREWS}.")
    if waypoint_limit < 1:
        raise WiltwatchError(f"The waypoint limit is {waypoint_limit}. Give 1 or more.")
    for kind, radius in radii.items():
        check_radius(kind, radius)


def _to_visit(survey: Survey, listed: Trees, crews: int) -> tuple[Trees, list[str]]:
    trees, notes = listed[present(listed)], []
    if not len(trees):
        notes.append("No listed tree still stands, so the lists are empty.")
    if len(trees) > MAX_TREES:
        raise WiltwatchError(
            f"{survey.path} lists more than {MAX_TREES:,} trees. Survey the imagery in parts."
        )
    if len(trees) < len(listed):
        notes.append(f"{len(listed) - len(trees):,} felled, gone or not found trees are left out.")
    if 0 < len(trees) < crews:
        notes.append(f"There are trees for only {len(trees)} of the {crews} crews.")
    if len(trees) > MAX_PICTURES:
        notes.append(f"Only the {MAX_PICTURES:,} trees with the highest scores have a picture.")
    return trees, notes
