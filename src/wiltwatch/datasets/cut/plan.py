"""Choose the bands and the tile size of a cut, and tell the user what became of the labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from wiltwatch.datasets.cut.crowns import UNTESTED, Crowns
from wiltwatch.datasets.cut.grid import CutSettings
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.affine import apply
from wiltwatch.imagery.mosaic.reader import Mosaic
from wiltwatch.imagery.spectral.names import RGB, band_name
from wiltwatch.tasks import Kind

_SMALLER_TILES = (512, 416, 320, 256, 192, 160, 128, 96, 64)
_CROWNS_A_TILE = 2
"""A tile is at least this many of the usual crown across."""


def kept_bands(view: Mosaic, kind: Kind, keep: Sequence[str] | None) -> tuple[str, ...] | None:
    """Return the bands to save at full depth, or None for the 8-bit RGB that boxes usually get."""
    if keep and list(keep) != ["all"]:
        return tuple(dict.fromkeys(map(band_name, keep)))
    if not view.bands:
        raise WiltwatchError(
            f"{view.rasters[0].path} does not name its bands, or has none in common with the other "
            "imagery. Name them in order, as in --bands blue,green,red,nir."
        )
    return None if kind.gives_boxes and not keep and set(RGB) <= set(view.bands) else view.bands


def fit_to_ground(
    settings: CutSettings, mosaic: Mosaic, crowns: Crowns
) -> tuple[CutSettings, list[str]]:
    """Shrink the tile, or else drop the test split, until every split can have labelled ground.

    Also return what to tell the user about that.
    """
    shapes = crowns.shapes[(crowns.labels != UNTESTED) & ~shapely.is_empty(crowns.shapes)]
    centres = apply(~mosaic.transform, shapely.get_coordinates(shapely.centroid(shapes)))
    rasters = shapely.STRtree(shapely.box(*mosaic.footprints.T))
    centres = centres[np.unique(rasters.query(shapely.points(centres))[0])]
    if not len(centres):
        return settings, []

    def count_blocks(tile: int) -> int:
        places = {(row, column) for column, row in (centres // tile).astype(int).tolist()}
        side = replace(settings, tile=tile).block_tiles(mosaic.resolution, places)
        return len({(row // side, column // side) for row, column in places})

    splits = len(settings.shares)
    if count_blocks(settings.tile) >= splits:
        return settings, []
    crown = float(np.median(np.sqrt(shapely.area(shapes)))) / mosaic.resolution
    smaller = (tile for tile in _SMALLER_TILES if _CROWNS_A_TILE * crown <= tile < settings.tile)
    counts = {tile: count_blocks(tile) for tile in (settings.tile, *smaller)}
    for needed in (2 * splits, splits, 2):
        if tile := next((tile for tile, count in counts.items() if count >= needed), None):
            break
    else:
        return settings, []
    warnings = []
    if tile != settings.tile:
        warnings.append(
            f"The labelled ground is small, so the tiles are {tile} pixels across, not "
            f"{settings.tile}. Scores from so little ground say little about other sites."
        )
    if needed < splits:
        warnings.append("There is too little labelled ground for a test split, so there is none.")
    names = list(settings.shares)[:needed]
    total = sum(settings.shares[name] for name in names)
    shares = {name: settings.shares[name] / total for name in names}
    return replace(settings, tile=tile, shares=shares), warnings


def label_warnings(crowns: Crowns, left_out: int, kind: Kind, has_area: bool) -> list[str]:
    """Say how many labels are in no tile, and why they may not be."""
    warnings = []
    if left_out:
        places = "off the imagery"
        if has_area:
            places += " or outside --area"
        elif kind.per_picture:
            places += " or have no chip to themselves"
        warnings.append(f"{left_out} of {crowns.count} labels lie {places}, and were left out.")
    if crowns.shapeless:
        warnings.append(f"{crowns.shapeless} feature(s) of {crowns.file} have no shape; left out.")
    return warnings
