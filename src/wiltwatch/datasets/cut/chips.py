"""Cut scenes into chips of one class each, split by blocks of ground."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine

from wiltwatch.core.progress import Progress
from wiltwatch.core.threads import map_threads
from wiltwatch.datasets.cut.crowns import Crowns
from wiltwatch.datasets.cut.grid import CutSettings, Place, block_name, source_names
from wiltwatch.datasets.cut.tiles import Cut, split_blocks
from wiltwatch.datasets.formats.write import write_picture
from wiltwatch.datasets.records import Dataset, Sample
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.vectors.reproject import reproject_shapes
from wiltwatch.imagery.mosaic.chunks.decode import Files
from wiltwatch.imagery.mosaic.reader import Mosaic
from wiltwatch.tasks import CHIPS

POINT_METRES = 0.01
"""A point is read as a disc so wide."""
_MIN_OWN, _MAX_OTHER, _MIN_IMAGED = 0.8, 0.01, 0.9  # shares of a chip


@dataclass(frozen=True, eq=False)
class _Chip:
    sample: Sample
    source: str
    square: shapely.Polygon
    """In the labels' CRS."""


def cut_chips(
    whole: Mosaic,
    crowns: Crowns,
    tiling: CutSettings,
    folder: Path,
    progress: Progress,
) -> Cut:
    """Save GeoTIFF chips in `folder`, from each of a mosaic's rasters by itself."""
    shapes = _without_inner(crowns.shapes, crowns.labels)
    chips: list[_Chip] = []
    for name, raster in zip(source_names(whole), whole.rasters, strict=True):
        with closing(Files()) as files:
            scene = Mosaic([raster], whole.resolution, files, full_depth=True)
            own = (
                shapes if scene.crs == whole.crs else reproject_shapes(shapes, whole.crs, scene.crs)
            )
            plan = _plan(own, crowns.labels, scene, tiling.tile)
            chips += _save(scene, name, plan, whole.crs, tiling, folder, progress)
    if not chips:
        raise WiltwatchError(
            f"No label in {crowns.file} has a whole chip of imagery to itself. Check in a GIS that "
            "they overlay it, give --labels-crs if the file's CRS is wrong, or a smaller --tile."
        )
    squares = np.array([chip.square for chip in chips])
    middles = shapely.get_coordinates(shapely.centroid(squares))
    pixels = ((middles - (whole.transform.c, whole.transform.f)) / whole.resolution * (1, -1))[
        :, ::-1
    ]
    cells = ((middles / whole.resolution * (1, -1))[:, ::-1] // tiling.tile).astype(int)
    cells -= cells.min(axis=0)
    block = tiling.block_tiles(whole.resolution, map(tuple, cells.tolist()))
    homes = [(row, column) for row, column in (cells // block).tolist()]
    kept = _apart(shapely.buffer(squares, -whole.resolution / 4, quad_segs=1), homes, chips)
    blocks: dict[Place, list[Sample]] = defaultdict(list)
    for index, chip in enumerate(chips):
        file, (row, column) = chip.sample.image, pixels[index].round().astype(int).tolist()
        if index not in kept:
            file.unlink()
            continue
        name = f"{chip.source}_{block_name(homes[index])}_r{row:05}_c{column:05}.tif"
        blocks[homes[index]].append(replace(chip.sample, image=file.rename(folder / name)))
    splits = split_blocks(blocks, tiling, crowns.file)
    shown, chip_of = shapely.STRtree(squares[sorted(kept)]).query(shapes, "intersects")
    labels = np.array([chips[index].sample.labels[0] for index in sorted(kept)])
    used = np.unique(shown[labels[chip_of] == crowns.labels[shown]])
    side, areas = tiling.tile * whole.resolution, shapely.area(shapes[used])
    warnings = []
    if small := np.count_nonzero((areas > POINT_METRES**2) & (areas < side**2 / 2)):
        warnings.append(
            f"{small} polygon(s) fill under half of a chip, which is {side:.0f} m across. A "
            "smaller --tile would show less other ground."
        )
    if len(kept) < len(chips):
        warnings.append(
            f"{len(chips) - len(kept)} chip(s) overlapped one in another block, and were left out. "
            "A larger --block loses fewer."
        )
    dataset = Dataset(folder, crowns.classes, splits, round(whole.resolution, 6), task=CHIPS.name)
    return Cut(dataset, block * side, len(shapes) - len(used), warnings)


def _without_inner(shapes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Cut out of each shape the smaller shapes of other classes that overlap it."""
    areas, shapes = shapely.area(shapes), shapes.copy()
    outer, inner = shapely.STRtree(shapes).query(shapes, "intersects")
    beaten = (labels[outer] != labels[inner]) & (areas[outer] >= areas[inner])
    holes = defaultdict(list)
    for index, hole in zip(outer[beaten].tolist(), shapes[inner[beaten]], strict=True):
        holes[index].append(hole)
    for index, own in holes.items():
        shapes[index] = shapes[index].difference(shapely.union_all(own))
    return shapes


def _plan(shapes: np.ndarray, labels: np.ndarray, scene: Mosaic, side: int) -> dict[Place, int]:
    """Return the label of each chip, by the row and column of its corner.

    Polygons are filled from one grid, which starts at the CRS's origin so that all scenes share it.
    A shape that gets no chip from it has one centred on it.
    """
    west, north, size = scene.transform.c, scene.transform.f, scene.resolution
    shapes = shapely.transform(shapes, lambda xy: (xy - (west, north)) / (size, -size))
    seen = shapely.intersects(shapes, frame := shapely.box(0, 0, scene.width, scene.height))
    shapes, labels = shapely.intersection(shapes[seen], frame), labels[seen]
    start = np.array([-round(west / size) % side, round(north / size) % side])
    cells: set[Place] = set()
    for bounds in shapely.bounds(shapes[shapely.area(shapes) > 1]):
        (left, top), (right, bottom) = ((bounds.reshape(2, 2) - start) // side).astype(int).tolist()
        cells.update(product(range(left, right + 1), range(top, bottom + 1)))
    corners = np.array(sorted(cells), int).reshape(-1, 2) * side + start
    squares = shapely.box(*corners.T, *(corners + side).T)
    cover = np.zeros((len(corners), labels.max(initial=0) + 1))
    for label in np.unique(labels):
        parts = shapely.get_parts(shapely.union_all(shapes[labels == label]))
        part, square = shapely.STRtree(squares).query(parts, "intersects")
        shapely.prepare(parts)
        areas, edge = np.ones(len(part)), ~shapely.contains(parts[part], squares[square])
        areas[edge] = (
            shapely.area(shapely.intersection(parts[part[edge]], squares[square[edge]])) / side**2
        )
        np.add.at(cover[:, label], square, areas)
    most = cover.max(axis=1)
    pure = (most >= _MIN_OWN) & (cover.sum(axis=1) - most <= _MAX_OTHER)
    corners, classes = corners[pure], cover.argmax(axis=1)[pure]
    shape, square = shapely.STRtree(squares[pure]).query(shapes, "intersects")
    lone = ~np.isin(np.arange(len(shapes)), shape[labels[shape] == classes[square]])
    marks = shapely.centroid(shapes[lone])
    marks = np.where(
        shapely.intersects(shapes[lone], marks), marks, shapely.point_on_surface(shapes[lone])
    )
    corners = np.vstack([corners, (shapely.get_coordinates(marks) - side / 2).round().astype(int)])
    classes = np.concatenate([classes, labels[lone]])
    square, mark = shapely.STRtree(marks).query(
        shapely.box(*corners.T, *(corners + side).T), "contains"
    )
    clear = ~np.isin(np.arange(len(corners)), square[classes[square] != labels[lone][mark]])
    return dict(
        zip(map(tuple, corners[clear, ::-1].tolist()), classes[clear].tolist(), strict=True)
    )


def _save(
    scene: Mosaic,
    name: str,
    plan: dict[Place, int],
    crs: Any,
    tiling: CutSettings,
    folder: Path,
    progress: Progress,
) -> list[_Chip]:
    side, bands = tiling.tile, tiling.bands or ()

    def save(window: Sequence[int]) -> _Chip | None:
        left, top = window[:2]
        pixels, imaged = scene.read(left, top, side, side)
        if imaged.mean() < _MIN_IMAGED:
            return None
        grid = scene.transform @ Affine.translation(left, top)
        stem = folder / f"{name}_{top}_{left}"
        file = write_picture(stem, pixels, bands, crs=scene.crs, transform=grid)
        box, label = (
            np.array([[0, 0, side, side]], np.float32),
            np.array([plan[top, left]], np.int64),
        )
        square = shapely.box(grid.c, grid.f + side * grid.e, grid.c + side * grid.a, grid.f)
        square = square if scene.crs == crs else reproject_shapes(square, scene.crs, crs)
        return _Chip(Sample(file, side, side, box, label, bands=tiling.own_names), name, square)

    windows = scene.schedule([(left, top, side, side) for top, left in plan])
    return list(filter(None, map_threads(save, windows, f"Cutting {name}", progress)))


def _apart(squares: np.ndarray, homes: list[Place], chips: list[_Chip]) -> set[int]:
    """Return chips of which no two in different blocks overlap. Rare classes go first."""
    rivals = defaultdict(list)
    for one, other in shapely.STRtree(squares).query(squares, "intersects").T.tolist():
        if homes[one] != homes[other]:
            rivals[one].append(other)
    labels = [int(chip.sample.labels[0]) for chip in chips]
    counts, kept = Counter(labels), set[int]()
    for index in sorted(range(len(chips)), key=lambda index: counts[labels[index]]):
        if kept.isdisjoint(rivals[index]):
            kept.add(index)
    return kept
