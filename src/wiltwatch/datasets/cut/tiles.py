"""Cut an orthomosaic and its labelled crowns into tiles, split by blocks of ground."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely

from wiltwatch.core.progress import Progress
from wiltwatch.datasets.cut.crowns import Crowns
from wiltwatch.datasets.cut.grid import CutSettings, Cutter, MaskCutter, Place
from wiltwatch.datasets.records import Dataset, Sample
from wiltwatch.datasets.split import share_out
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.mosaic.reader import Mosaic
from wiltwatch.tasks import BOXES, Kind

_TRIES_FOR_BACKGROUND = 50  # for each tile wanted; the rest of the grid may be empty ground


@dataclass(frozen=True)
class Cut:
    """The tiles, and what became of the labels."""

    dataset: Dataset
    block: float
    """The side of a block, in metres."""
    left_out: int
    """Crowns that are in no tile."""
    warnings: list[str] = field(default_factory=list)


def cut_tiles(
    mosaic: Mosaic,
    crowns: Crowns,
    area: shapely.Geometry | None,
    tiling: CutSettings,
    folder: Path,
    progress: Progress,
    rejected: np.ndarray | None = None,
    *,
    kind: Kind = BOXES,
    canopy: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Cut:
    """Save tiles in `folder`. They lie on one grid, so no pixel is in two of them.

    A review gives (n, 2) `rejected` points, whose tiles are all kept as hard negatives.
    For masks, `canopy` finds plants in a tile; those without an outline are left unlabelled.
    """
    cutter_class = MaskCutter if kind.per_pixel else Cutter
    cutter = cutter_class(mosaic, crowns, area, tiling, folder, rejected)
    if isinstance(cutter, MaskCutter):
        cutter.canopy = canopy
    tiles = cutter.save_all(cutter.touching, "Cutting tiles", progress)
    if not cutter.used and not (tiles and cutter.negatives):
        raise WiltwatchError(
            f"None of the labels in {crowns.file} lies on the imagery"
            f"{'' if area is None else ' inside --area'}. Check in a GIS that they overlay it, "
            "and give --labels-crs if the file's CRS is wrong."
        )
    wanted = round(len(tiles) * tiling.background)
    spare = cutter.background_places(tiles, wanted * _TRIES_FOR_BACKGROUND)
    tiles |= cutter.save_all(cutter.negatives.difference(cutter.touching), "Cutting", progress)
    total = len(tiles) + wanted
    while spare and (short := total - len(tiles)):
        places, spare = spare[:short], spare[short:]
        tiles |= cutter.save_all(places, "Cutting background", progress)
    blocks: dict[Place, list[Sample]] = defaultdict(list)
    for (row, column), sample in sorted(tiles.items()):
        blocks[row // cutter.block, column // cutter.block].append(sample)
    splits = split_blocks(blocks, tiling, crowns.file)
    return Cut(
        Dataset(folder, crowns.classes, splits, round(mosaic.resolution, 6), task=kind.name),
        cutter.block * tiling.tile * mosaic.resolution,
        crowns.count - len(cutter.used),
    )


def split_blocks(
    blocks: Mapping[Place, list[Sample]], tiling: CutSettings, file: Path
) -> dict[str, list[Sample]]:
    """Share out whole blocks of ground. `file` is that of the labels."""
    labelled = [samples for samples in blocks.values() if any(len(s.labels) for s in samples)]
    bare = [samples for samples in blocks.values() if not any(len(s.labels) for s in samples)]
    names, shares = list(tiling.shares), list(tiling.shares.values())
    if len(labelled) < len(names):
        raise WiltwatchError(
            f"The labels in {file} lie in {len(labelled)} block(s) of ground, too few for "
            f"{len(names)} splits. Label more ground, or give a smaller --tile or --block."
        )
    splits: dict[str, list[Sample]] = {name: [] for name in names}
    for kind in (labelled, bare):  # apart, so that no split is left with only background
        samples = [sample for members in kind for sample in members]
        groups = [number for number, members in enumerate(kind) for _ in members]
        parts = [0] * len(samples)
        if len(kind) >= len(names):
            parts = share_out([sample.labels for sample in samples], groups, shares, tiling.seed)
        for sample, part in zip(samples, parts, strict=True):
            splits[names[part]].append(sample)
    return splits
