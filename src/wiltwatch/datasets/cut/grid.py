"""The grid of tiles over a mosaic, and the boxes or mask of each."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import cv2
import numpy as np
import rasterio.features
import shapely
from affine import Affine
from PIL import Image

from wiltwatch.core.progress import Progress
from wiltwatch.core.threads import WARNING_FILTERS, map_threads
from wiltwatch.datasets.cut.crowns import UNTESTED, Crowns
from wiltwatch.datasets.formats.write import write_picture
from wiltwatch.datasets.records import Sample
from wiltwatch.datasets.regions import mask_sample
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.mosaic.reader import Mosaic
from wiltwatch.imagery.spectral.names import known_band

LEAST_TILE = 32
MIN_VISIBLE = 0.2  # of a crown's area, for the tile to get a box
_MIN_IMAGED = 0.5  # of a box or a background tile
_MIN_REVIEWED = 0.1  # of a background tile, where scattered plots were reviewed
_ENOUGH_BLOCKS = 20
_PLOT_GAP_METRES, _PLOT_GAP_TILES = 100, 2
"""Labels further apart than both of these are taken to be of separate plots."""

Place = tuple[int, int]
"""The row and column of a tile or a block."""


@dataclass(frozen=True)
class CutSettings:
    """How to cut; `wiltwatch.api.dataset.cut_dataset` describes each setting."""

    tile: int
    block: float | None
    background: float
    shares: dict[str, float]
    seed: int
    bands: tuple[str, ...] | None = None
    """Those that the mosaic reads at full depth; without them it is 8-bit RGB, saved as JPEG."""

    def __post_init__(self) -> None:
        if not LEAST_TILE <= self.tile <= 4096:
            raise WiltwatchError(f"--tile is {self.tile}. Give {LEAST_TILE} to 4096 pixels.")
        if self.block is not None and not 0 < self.block < math.inf:
            raise WiltwatchError(f"--block is {self.block:g}. Give metres above 0.")
        if not 0 <= self.background <= 1000:
            raise WiltwatchError(f"--background is {self.background:g}. Give 0 to 1000.")

    @property
    def own_names(self) -> tuple[str, ...] | None:
        """The bands, if data.yaml must name them because none has a usual name."""
        return None if any(map(known_band, self.bands or ())) else self.bands

    def block_tiles(self, resolution: float, places: Iterable[Place]) -> int:
        """Return a block's side in tiles: as asked, or the largest that leaves enough blocks."""
        if self.block is not None:
            return max(1, round(self.block / resolution / self.tile))
        places = list(places)
        counts = {n: len({(r // n, c // n) for r, c in places}) for n in (4, 3, 2)}
        return next((n for n, count in counts.items() if count >= _ENOUGH_BLOCKS), 1)


class Cutter:
    """The grid of tiles. Shapes are kept in the mosaic's pixels."""

    def __init__(
        self,
        mosaic: Mosaic,
        crowns: Crowns,
        area: shapely.Geometry | None,
        tiling: CutSettings,
        folder: Path,
        rejected: np.ndarray | None,
    ) -> None:
        self._mosaic, self._side, self._folder = mosaic, tiling.tile, folder
        self._tiling, self._labels, self._sources = tiling, crowns.labels, source_names(mosaic)
        origin = (mosaic.transform.c, mosaic.transform.f)
        step = (mosaic.transform.a, mosaic.transform.e)
        self._shapes = shapely.transform(crowns.shapes, lambda xy: (xy - origin) / step)
        self._index = shapely.STRtree(self._shapes)
        self._area = area and shapely.transform(area, lambda xy: (xy - origin) / step)
        shapely.prepare(self._area)
        self._parts = shapely.STRtree(shapely.get_parts(self._area))
        self._least = _MIN_IMAGED if rejected is None else _MIN_REVIEWED
        places = [] if rejected is None else ((rejected - origin) / step // tiling.tile).tolist()
        self.negatives = {(int(row), int(column)) for column, row in places}
        self.used: set[int] = set()
        self.touching: dict[Place, list[int]] = defaultdict(list)
        for index, bounds in enumerate(shapely.bounds(self._shapes).tolist()):
            rows, columns = self._span(*bounds) if crowns.labels[index] != UNTESTED else ((), ())
            for place in ((row, column) for row in rows for column in columns):
                self.touching[place].append(index)
        self.block = tiling.block_tiles(mosaic.resolution, self.touching)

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
            gap = max(_PLOT_GAP_TILES, _PLOT_GAP_METRES / self._mosaic.resolution / self._side)
            plots = _plots(labelled, gap)
        else:
            plots = [self._span(*self._area.bounds)]
        starts = np.cumsum([0, *(len(rows) * len(columns) for rows, columns in plots)])
        random, count = np.random.default_rng(self._tiling.seed % 2**64), int(starts[-1])
        picks = random.choice(count, min(count, most + len(self.touching)), replace=False)
        places: dict[Place, None] = {}
        for pick, plot in zip(picks, np.searchsorted(starts, picks, "right") - 1, strict=True):
            rows, columns = plots[plot]
            row, column = divmod(int(pick - starts[plot]), len(columns))
            places[rows[row], columns[column]] = None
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
        pixels, imaged = self._mosaic.read(left, top, side, side)
        outside = self._outside(left, top)
        pixels[outside], imaged[outside] = 0, False
        indices = self.touching.get(place)
        boxes = self._boxes(np.array(indices), left, top, imaged) if indices else {}
        background = not indices and imaged.mean() >= self._least
        if not (boxes or background or (place in self.negatives and imaged.any())):
            return None
        self.used.update(boxes)
        corners = np.array([*boxes.values()], np.float32).reshape(-1, 4)
        file, labels = self._write(place, pixels), self._labels[[*boxes]]
        return Sample(file, side, side, corners, labels, bands=self._tiling.own_names)

    def _write(self, place: Place, pixels: np.ndarray, prefix: str = "") -> Path:
        row, column = place
        block = block_name((row // self.block, column // self.block))
        name = f"{prefix}{block}_r{row:04}_c{column:04}"
        if self._tiling.bands:
            return write_picture(self._folder / name, pixels, self._tiling.bands)
        Image.fromarray(pixels).save(
            path := self._folder / f"{name}.jpg", quality=95, subsampling=0
        )
        return path

    def _outside(self, left: int, top: int) -> np.ndarray:
        """Return where a tile lies outside the area."""
        side = self._side
        if self._area is None:
            return np.zeros((side, side), bool)
        # A review's area may have many thousands of parts; only those nearby are drawn.
        parts = self._parts.geometries[
            self._parts.query(shapely.box(left, top, left + side, top + side))
        ]
        with WARNING_FILTERS:
            return rasterio.features.geometry_mask(
                parts, (side, side), Affine.translation(left, top)
            )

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


class MaskCutter(Cutter):
    """Gives each tile a mask. Ground without imagery or outside the area is unlabelled."""

    canopy: Callable[[np.ndarray], np.ndarray] | None = None
    """Finds plants in a tile; those without an outline are then unlabelled too."""

    def _save(self, place: Place) -> Sample | None:
        (row, column), side = place, self._side
        left, top = column * side, row * side
        pixels, imaged = self._mosaic.read(left, top, side, side)
        near = self._index.query(shapely.box(left, top, left + side, top + side))
        # Small shapes lie on large ones, and labelled ones on the rest.
        near = near[np.lexsort((-shapely.area(self._shapes[near]), self._labels[near] != UNTESTED))]
        known = near[self._labels[near] != UNTESTED]
        inks = [-1] * (len(near) - len(known)) + list(range(1, len(known) + 1))
        regions = np.zeros((side, side), np.int32)
        if self.canopy:
            regions[
                cv2.dilate(self.canopy(pixels).view(np.uint8), np.ones((5, 5), np.uint8)) > 0
            ] = -1
        if len(near):
            with WARNING_FILTERS:
                shapes = zip(self._shapes[near], inks, strict=True)
                rasterio.features.rasterize(
                    shapes, out=regions, transform=Affine.translation(left, top)
                )
        regions[~imaged | self._outside(left, top)] = -1
        shown = np.unique(regions[regions > 0]) - 1
        background = (regions == 0).mean()
        if not (
            len(shown) or background >= self._least or (place in self.negatives and background)
        ):
            return None
        self.used.update(known[shown].tolist())
        starts, ends = self._mosaic.footprints[:, :2], self._mosaic.footprints[:, 2:]
        cover = (
            np.minimum(ends, (left + side, top + side)) - np.maximum(starts, (left, top))
        ).clip(0)
        file = self._write(place, pixels, f"{self._sources[cover.prod(axis=1).argmax()]}_")
        return mask_sample(file, regions, self._labels[known], self._tiling.own_names)


def _plots(labelled: Iterable[Place], gap: float) -> list[tuple[range, range]]:
    """Return the rows and columns of each group of tiles that are at most `gap` tiles apart.

    The ground between distant plots may hold sick plants that nobody looked for.
    """
    corners, margin = np.array([*labelled]), gap / 2
    squares = shapely.box(*(corners - margin).T, *(corners + 1 + margin).T)
    bounds = shapely.bounds(shapely.get_parts(shapely.union_all(squares)))
    spans = (bounds + margin * np.array([1, 1, -1, -1])).round().astype(int).tolist()
    return [(range(top, bottom), range(left, right)) for top, left, bottom, right in spans]


def block_name(block: Place) -> str:
    """Return the part of a file's name that gives its block, which `dataset split` keeps whole."""
    return f"b{block[0]:03}x{block[1]:03}"


def source_names(mosaic: Mosaic) -> list[str]:
    """Return a different name for each raster: its file's, with its folder's if need be."""
    # Files of single bands go by their folder.
    paths = [r.path.absolute().parent if r.parts else r.path.absolute() for r in mosaic.rasters]
    names = [(path.name if path.is_dir() else path.stem).lstrip(".")[:100] for path in paths]
    for extras in ([path.parent.name[:50] for path in paths], range(1, len(paths) + 1)):
        uses = Counter(name.casefold() for name in names)
        names = [
            f"{n}-{e}" if uses[n.casefold()] > 1 else n for n, e in zip(names, extras, strict=True)
        ]
    return names
