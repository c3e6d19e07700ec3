"""Suspect patches gathered into blocks that a drone can fly, ranked, and written for a planner."""

import math
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import numpy as np
import shapely

from wiltwatch.core.tables import write_csv
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.areas import area_names
from wiltwatch.field.pack.map_files import kml_outline, write_layer
from wiltwatch.field.pack.markup import render
from wiltwatch.field.pack.stops import PackCrs
from wiltwatch.geo.crs import WGS84, reproject
from wiltwatch.store.counts import HECTARE
from wiltwatch.store.records import Areas, Trees
from wiltwatch.store.survey import Survey

BLOCKS, MAX_BLOCKS = 20, 10_000
BLOCK_HECTARES, LEAST_BLOCK_HECTARES = 100.0, 1.0
_GAP = 0.25
"""Of the largest block's side: patches farther apart than this are flown separately."""


@dataclass(frozen=True)
class Block:
    """One flight's ground."""

    rank: int
    file: str
    hectares: float
    suspect_hectares: float
    score: float
    """The mean over its suspect ground. Blocks rank by this times `suspect_hectares`."""
    lon: float
    lat: float
    area: str
    patches: str
    """Their ids, with spaces between."""


def export_blocks(
    survey: Survey,
    folder: Path,
    count: int | None,
    hectares: float | None,
    grid: PackCrs,
    layers: list[str],
) -> tuple[list[Block], str]:
    """Write the best blocks into a staged folder. Returns them, and a note on what they hold."""
    count = BLOCKS if count is None else count
    hectares = BLOCK_HECTARES if hectares is None else hectares
    if not 1 <= count <= MAX_BLOCKS:
        raise WiltwatchError(f"--blocks is {count}. Give from 1 to {MAX_BLOCKS:,}.")
    if not LEAST_BLOCK_HECTARES <= hectares <= 1e6:
        raise WiltwatchError(f"--block-hectares is {hectares:g}. Give from 1 to 1,000,000.")
    listed, crs = survey.trees(), survey.settings.crs
    patches = listed[listed.to_visit]
    blocks, outlines = rank_blocks(patches, survey.areas(), crs, count, hectares)
    write_blocks(folder, blocks, outlines, crs, grid, layers)
    if not blocks:
        return blocks, "No patch is listed, so there is no block."
    held = sum(block.suspect_hectares for block in blocks)
    whole = shapely.area(patches.outlines).sum() / HECTARE
    return blocks, f"The blocks hold {held:,.1f} of the {whole:,.1f} suspect hectares."


def rank_blocks(
    patches: Trees, areas: Areas, crs: str, count: int, hectares: float
) -> tuple[list[Block], np.ndarray]:
    """Return the best blocks and their convex outlines, each of at most `hectares`."""
    limit = hectares * HECTARE * 1.0001
    pieces, rows = _pieces(patches.outlines, limit)
    # What a person has vouched for is as sure as can be.
    sure = np.isnan(patches.scores) | (patches.review == "accepted") | patches.confirmed
    sizes = shapely.area(pieces)
    weights = sizes * np.where(sure, 1, patches.scores)[rows]
    groups = sorted(_gather(pieces, weights, limit), key=lambda group: -weights[group[1]].sum())
    outlines = shapely.simplify(np.array([hull for hull, _ in groups[:count]], object), 0.01)
    middles = shapely.get_coordinates(shapely.centroid(outlines))
    places, names = reproject(middles, crs, WGS84).round(6).tolist(), area_names(areas, middles)
    digits = max(2, len(str(len(outlines))))
    blocks = [
        Block(
            at + 1,
            f"block-{at + 1:0{digits}}.kml",
            round(outlines[at].area / HECTARE, 2),
            round(float(sizes[own].sum()) / HECTARE, 2),
            round(float(weights[own].sum() / sizes[own].sum()), 3),
            places[at][0],
            places[at][1],
            names[at],
            " ".join(map(str, np.unique(patches.ids[rows[own]]))),
        )
        for at, (_, own) in enumerate(groups[:count])
    ]
    return blocks, outlines


def write_blocks(
    folder: Path,
    blocks: list[Block],
    outlines: np.ndarray,
    crs: str,
    grid: PackCrs,
    layers: list[str],
) -> None:
    """Write a KML file a block, one of them all, the table, and `layers` by their suffixes."""
    names = [field.name for field in fields(Block)]
    write_csv(folder / "blocks.csv", names, map(astuple, blocks))
    drawn = [
        (Path(b.file).stem, kml_outline(o, crs)) for b, o in zip(blocks, outlines, strict=True)
    ]
    for name, ring in drawn:
        (folder / f"{name}.kml").write_bytes(render("blocks.kml", name=name, blocks=[(name, ring)]))
    (folder / "all-blocks.kml").write_bytes(render("blocks.kml", name="all-blocks", blocks=drawn))
    columns = {  # a Shapefile's names have ten letters
        name.replace("_hectares", "_ha"): np.array([getattr(block, name) for block in blocks], kind)
        for name, kind in zip(names, ("i4", "O", *["f8"] * 5, "O"), strict=False)
    }
    for suffix in layers if blocks else []:
        write_layer(folder / f"blocks{suffix}", outlines, columns, crs, grid)


def _pieces(outlines: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray]:
    """Halve the patches that are too large for a block; return the pieces and their rows."""
    pieces, rows = [], []
    pending = list(enumerate(outlines))
    while pending:
        row, piece = pending.pop()
        if piece.convex_hull.area <= limit:
            pieces.append(piece)
            rows.append(row)
            continue
        west, south, east, north = piece.bounds
        wide = east - west >= north - south
        across = math.ceil(max(east - west, north - south) / math.sqrt(limit))
        share = across // 2 / across  # a whole number of blocks on each side
        x, y = west + share * (east - west), south + share * (north - south)
        halves = [(west, south, x, north), (x, south, east, north)]
        halves = halves if wide else [(west, south, east, y), (west, y, east, north)]
        parts = shapely.get_parts(shapely.intersection(piece, shapely.box(*np.transpose(halves))))
        pending += [(row, part) for part in parts if part.area > 0]
    return np.array(pieces, object), np.array(rows, int)


def _gather(
    pieces: np.ndarray, weights: np.ndarray, limit: float
) -> list[tuple[shapely.Polygon, list[int]]]:
    """Let the weightiest free piece take in its nearest neighbours while their hull fits."""
    hulls, gap = shapely.convex_hull(pieces), _GAP * math.sqrt(limit)
    index, free, groups = shapely.STRtree(hulls), np.ones(len(pieces), bool), []
    for seed in np.argsort(-weights, kind="stable").tolist():
        if not free[seed]:
            continue
        near = index.query(hulls[seed], "dwithin", math.sqrt(limit))
        near = near[free[near] & (near != seed)]
        hull, own = hulls[seed], [seed]
        for other in near[np.argsort(shapely.distance(hull, hulls[near]), kind="stable")].tolist():
            if hull.dwithin(hulls[other], gap):
                wider = shapely.geometrycollections([hull, hulls[other]]).convex_hull
                if wider.area <= limit:
                    hull = wider
                    own.append(other)
        free[own] = False
        groups.append((hull, own))
    return groups
