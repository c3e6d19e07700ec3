"""Cut an orthomosaic and its labelled crowns into tiles, split by blocks of ground."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import rasterio.features
import shapely
from affine import Affine
from PIL import Image

from wiltwatch.datasets.crowns import Crowns
from wiltwatch.datasets.records import Dataset, Sample
from wiltwatch.datasets.split import share_out
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.mosaic import Mosaic
from wiltwatch.progress import Progress
from wiltwatch.threads import WARNING_FILTERS, map_threads

MIN_VISIBLE = 0.2  # of a crown's area, for the tile to get a box
_MIN_IMAGED = 0.5  # of a box or a background tile
_MIN_REVIEWED = 0.1  # of a background tile, where scattered plots were reviewed
_TRIES_FOR_BACKGROUND = 50  # for each tile wanted; the rest of the grid may be empty ground
_ENOUGH_BLOCKS = 20

Place = tuple[int, int]
"""The row and column of a tile or a block."""


@dataclass(frozen=True)
class Tiling:
    """How to cut; `wiltwatch.api.dataset.cut_dataset` describes each setting."""

    tile: int
    block: float | None
    background: float
    shares: dict[str, float]
    seed: int

    def __post_init__(self) -> None:
        if not 32 <= self.tile <= 4096:
            raise WiltwatchError(f"--tile is {self.tile}. Give 32 to 4096 pixels.")
        if self.block is not None and not 0 < self.block < math.inf:
            raise WiltwatchError(f"--block is {self.block:g}. Give metres above 0.")
        if not 0 <= self.background <= 1000:
            raise WiltwatchError(f"--background is {self.background:g}. Give 0 to 1000.")


@dataclass(frozen=True)
class Cut:
    """The tiles, and what became of the labels."""

    dataset: Dataset
    block: float
    """The side of a block, in metres."""
    left_out: int
    """Crowns that are in no tile."""


def cut_tiles(
    mosaic: Mosaic,
    crowns: Crowns,
    area: shapely.Geometry | None,
    tiling: Tiling,
    folder: Path,
    progress: Progress,
    rejected: np.ndarray | None = None,
) -> Cut:
    """Save tiles in `folder` as JPEG. They lie on one grid, so no pixel is in two of them.

    A review gives (n, 2) `rejected` points, whose tiles are all kept as hard negatives.
    """
    cutter = _Cutter(mosaic, crowns, area, tiling, folder, rejected)
    tiles = cutter.save_all(cutter.touching, "Cutting tiles", progress)
    if not tiles:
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
    splits = _split(tiles, cutter.block, tiling, crowns.file)
    return Cut(
        Dataset(folder, crowns.classes, splits, round(mosaic.resolution, 6)),
        cutter.block * tiling.tile * mosaic.resolution,
        len(crowns.shapes) - len(cutter.used),
    )


class _Cutter:
    """The grid of tiles. Shapes are kept in the mosaic's pixels."""

    def __init__(
        self,
        mosaic: Mosaic,
        crowns: Crowns,
        area: shapely.Geometry | None,
        tiling: Tiling,
        folder: Path,
        rejected: np.ndarray | None,
    ) -> None:
        self._mosaic, self._side, self._folder = mosaic, tiling.tile, folder
        self._seed, self._labels = tiling.seed, crowns.labels
        origin = (mosaic.transform.c, mosaic.transform.f)
        step = (mosaic.transform.a, mosaic.transform.e)
        self._shapes = shapely.transform(crowns.shapes, lambda xy: (xy - origin) / step)
        self._area = area and shapely.transform(area, lambda xy: (xy - origin) / step)
        shapely.prepare(self._area)
        self._parts = shapely.STRtree(shapely.get_parts(self._area))
        self._least = _MIN_IMAGED if rejected is None else _MIN_REVIEWED
        places = [] if rejected is None else ((rejected - origin) / step // tiling.tile).tolist()
        self.negatives = {(int(row), int(column)) for column, row in places}
        self.used: set[int] = set()
        self.touching: dict[Place, list[int]] = defaultdict(list)
        for index, bounds in enumerate(shapely.bounds(self._shapes).tolist()):
            rows, columns = self._span(*bounds)
            for place in ((row, column) for row in rows for column in columns):
                self.touching[place].append(index)
        if tiling.block is not None:
            self.block = max(1, round(tiling.block / mosaic.resolution / tiling.tile))
        else:  # the largest blocks that still leave enough to share out
            counts = {n: len({(r // n, c // n) for r, c in self.touching}) for n in (4, 3, 2)}
            self.block = next((n for n, count in counts.items() if count >= _ENOUGH_BLOCKS), 1)

    def _span(self, left: float, top: float, right: float, bottom: float) -> tuple[range, range]:
        """Return the rows and columns of the tiles that a rectangle reaches."""

        def along(start: float, end: float, size: int) -> range:
            start, end = max(start, 0), min(end, size)
            if not start < end:
                return range(0)
            return range(int(start // self._side), math.ceil(end / self._side))

        return along(top, bottom, self._mosaic.height), along(left, right, self._mosaic.width)

    def background_places(self, labelled: Iterable[Place], most: int) -> list[Place]:
        """Return tiles that no crown reaches, in random order, from the labelled ground."""
        if self._area is None:
            (top, left), (bottom, right) = (f([*labelled], axis=0) for f in (np.min, np.max))
            rows, columns = range(top, bottom + 1), range(left, right + 1)
        else:
            rows, columns = self._span(*self._area.bounds)
        count = len(rows) * len(columns)
        random = np.random.default_rng(self._seed % 2**64)
        picks = random.choice(count, min(count, most + len(self.touching)), replace=False)
        places = (
            (rows[pick // len(columns)], columns[pick % len(columns)]) for pick in picks.tolist()
        )
        taken = self.negatives.union(self.touching)
        return [place for place in places if place not in taken]

    def save_all(
        self, places: Iterable[Place], label: str, progress: Progress
    ) -> dict[Place, Sample]:
        """Write the tiles that are worth keeping, in the order that the mosaic reads best."""
        side = self._side
        windows = [(column * side, row * side, side, side) for row, column in places]
        if self._area is not None and windows:
            squares = [shapely.box(x, y, x + side, y + side) for x, y, _, _ in windows]
            windows = list(compress(windows, shapely.intersects(self._area, squares)))
        order = [(y // side, x // side) for x, y, _, _ in self._mosaic.schedule(windows)]
        samples = map_threads(self._save, order, label, progress)
        return {place: sample for place, sample in zip(order, samples, strict=True) if sample}

    def _save(self, place: Place) -> Sample | None:
        """Write one tile, unless it has too little imagery or only slivers of crowns."""
        (row, column), side = place, self._side
        left, top = column * side, row * side
        pixels, imaged = self._read(left, top)
        indices = self.touching.get(place)
        boxes = self._boxes(np.array(indices), left, top, imaged) if indices else {}
        background = not indices and imaged.mean() >= self._least
        if not (boxes or background or (place in self.negatives and imaged.any())):
            return None
        self.used.update(boxes)
        # The name starts with the block, so that `dataset split` keeps blocks whole too.
        block = f"b{row // self.block:03}x{column // self.block:03}"
        path = self._folder / f"{block}_r{row:04}_c{column:04}.jpg"
        Image.fromarray(pixels).save(path, quality=95, subsampling=0)
        corners = np.array([*boxes.values()], np.float32).reshape(-1, 4)
        return Sample(path, side, side, corners, self._labels[[*boxes]])

    def _read(self, left: int, top: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a whole tile, black where it has no imagery or lies outside the area."""
        pixels, imaged = self._mosaic.read(left, top, self._side, self._side)
        if self._area is not None:
            shift = Affine.translation(left, top)
            # A review's area may have many thousands of parts; only those nearby are drawn.
            near = self._parts.query(shapely.box(left, top, left + self._side, top + self._side))
            parts = self._parts.geometries[near]
            with WARNING_FILTERS:
                outside = rasterio.features.geometry_mask(parts, imaged.shape, shift)
            pixels[outside], imaged[outside] = 0, False
        return pixels, imaged

    def _boxes(
        self, indices: np.ndarray, left: int, top: int, imaged: np.ndarray
    ) -> dict[int, np.ndarray]:
        """Return the box around the part of each crown that the tile shows."""
        right = min(left + self._side, self._mosaic.width)
        bottom = min(top + self._side, self._mosaic.height)
        shapes = self._shapes[indices]
        parts = shapely.intersection(shapes, shapely.box(left, top, right, bottom))
        shown = shapely.area(parts) > MIN_VISIBLE * np.minimum(shapely.area(shapes), imaged.size)
        boxes = {}
        for index, bounds in zip(indices[shown], shapely.bounds(parts[shown]), strict=True):
            box = (bounds - (left, top, left, top)).clip(0, self._side)
            under = imaged[int(box[1]) : math.ceil(box[3]), int(box[0]) : math.ceil(box[2])]
            if under.mean() >= _MIN_IMAGED:
                boxes[int(index)] = box
        return boxes


def _split(
    tiles: dict[Place, Sample], block: int, tiling: Tiling, file: Path
) -> dict[str, list[Sample]]:
    blocks: dict[Place, list[Sample]] = defaultdict(list)
    for (row, column), sample in sorted(tiles.items()):
        blocks[row // block, column // block].append(sample)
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
