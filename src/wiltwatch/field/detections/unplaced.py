"""Place detections whose file has no coordinate system. They are usually in a raster's pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PureWindowsPath

import numpy as np
import shapely

from wiltwatch.core.text import name_some
from wiltwatch.datasets.formats.coco_results import picture_key
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.affine import apply
from wiltwatch.geo.crs import WGS84
from wiltwatch.geo.vectors.files import Features, reproject_features
from wiltwatch.imagery.mosaic.raster import Raster

_MOST_OUTSIDE = 0.05
"""If more of a picture's detections lie outside it, they are not in its pixels."""
_WIDEST_DEGREES = 0.002


@dataclass(frozen=True, eq=False)
class Unplaced:
    """Detections as a table or a COCO file gives them."""

    features: Features
    pictures: np.ndarray
    """The name of each one's picture, or empty text."""
    in_pixels: bool
    """Whether the file's format is one that has pixels. Some such files hold map coordinates."""
    on_map: np.ndarray | None = None
    """Other shapes for the same detections, if the file also has some in other coordinates."""
    sizes: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The width and height of the pictures, where the file states them."""


def place(
    found: Unplaced, rasters: Sequence[Raster], crs: str | None
) -> tuple[Features, list[str]]:
    """Return the detections in a CRS, and notes on that. `crs` is the one that the user named."""
    features, path = found.features, found.features.file
    for_map = features.geometries if found.on_map is None else found.on_map
    if crs or _in_degrees(for_map):
        shapes = reproject_features(path, for_map, crs or WGS84, crs or WGS84)
        return Features(path, shapes, features.ids, features.fields, crs=crs or WGS84), []
    if not rasters:
        raise WiltwatchError(
            f"{path} has no coordinate system. If it is in pixels, also give the imagery that it "
            "was made from. If it is on a map, name its CRS, as in --detections-crs EPSG:32650."
        )
    bounds = shapely.bounds(features.geometries)
    if bounds.min() >= 0 and bounds.max() <= 1:
        raise WiltwatchError(f"{path} has boxes in fractions of a picture. Give them in pixels.")
    owners = _owners(found, rasters) if found.in_pixels else np.full(len(bounds), -1)
    misfit = _misfit(found, rasters, owners)
    if (owners >= 0).any() and not misfit:
        return _from_pixels(found, rasters, owners)
    own = rasters[0].crs.to_wkt()
    if any(_lies_on(raster, for_map) for raster in rasters if raster.crs == rasters[0].crs):
        note = f"{path.name} names no coordinate system, and fits that of the imagery."
        return Features(path, for_map, features.ids, features.fields, crs=own), [note]
    raise WiltwatchError(misfit or _unmatched(found, rasters))


def _in_degrees(shapes: np.ndarray) -> bool:
    """Tell longitude and latitude from pixels: whole crowns, or a whole site, are under 1 wide."""
    bounds = shapely.bounds(shapes)
    if (np.abs(bounds) > (180, 90, 180, 90)).any() or (bounds % 1 == 0).all():
        return False
    widths = bounds[:, 2] - bounds[:, 0]
    if widths.any():
        return bool(widths.max() < _WIDEST_DEGREES)
    return len(bounds) > 1 and bool(np.ptp(bounds, axis=0).max() < 1) and np.abs(bounds).max() > 1


def _owners(found: Unplaced, rasters: Sequence[Raster]) -> np.ndarray:
    """Return the number of each detection's raster, or -1. They are matched by file name."""
    names, rows = np.unique(found.pictures, return_inverse=True)
    if len(names) == len(rasters) == 1 and (not names[0] or names[0].isdecimal()):
        return np.zeros(len(rows), int)  # the file gives no name, or only an id
    numbers: dict[str, list[int]] = {}
    for number, raster in enumerate(rasters):
        numbers.setdefault(picture_key(raster.path.stem), []).append(number)
    owners = []
    for name in names.tolist():
        written = PureWindowsPath(name)  # it takes both kinds of slash
        same = (
            numbers.get(picture_key(written.stem)) or numbers.get(picture_key(written.name)) or [-1]
        )
        exact = [n for n in same if n >= 0 and _ends_with(rasters[n].path, written)]
        if len(same := exact or same) > 1:
            raise WiltwatchError(
                f"{found.features.file} names the picture {name}, which could be "
                f"{rasters[same[0]].path} or {rasters[same[1]].path}. Survey them separately."
            )
        owners.append(same[0])
    return np.array(owners)[rows]


def _ends_with(path: Path, written: PureWindowsPath) -> bool:
    parts = written.parts[-2:]
    return tuple(path.parts[-len(parts) :]) == parts


def _misfit(found: Unplaced, rasters: Sequence[Raster], owners: np.ndarray) -> str:
    """Return why the detections cannot be in the pixels of their rasters, or empty text."""
    path, bounds = found.features.file, shapely.bounds(found.features.geometries)
    centres = (bounds[:, :2] + bounds[:, 2:]) / 2
    for raster, rows in _by_raster(rasters, owners):
        size = raster.width, raster.height
        if raster.product:
            return (
                f"{path} is in pixels, but {raster.path} is a satellite product, which has several "
                "grids. Give the GeoTIFF that the detections were made from."
            )
        outside = ((centres[rows] < 0) | (centres[rows] > size)).any(axis=1).mean()
        if outside > _MOST_OUTSIDE or found.sizes.get(found.pictures[rows[0]], size) != size:
            return (
                f"{path} does not fit {raster.path}, which is {size[0]:,} x {size[1]:,} px. Give "
                "the very raster that the detections were made from. If they are on a map, name "
                "their CRS, as in --detections-crs EPSG:32650."
            )
    return ""


def _by_raster(rasters: Sequence[Raster], owners: np.ndarray) -> list[tuple[Raster, np.ndarray]]:
    order = np.argsort(owners, kind="stable")
    numbers, starts = np.unique(owners[order], return_index=True)
    groups = zip(numbers.tolist(), np.split(order, starts[1:]), strict=True)
    return [(rasters[number], rows) for number, rows in groups if number >= 0]


def _from_pixels(
    found: Unplaced, rasters: Sequence[Raster], owners: np.ndarray
) -> tuple[Features, list[str]]:
    features, crs = found.features, rasters[0].crs
    shapes = features.geometries.copy()
    for raster, rows in _by_raster(rasters, owners):
        shapes[rows] = shapely.transform(shapes[rows], partial(apply, raster.transform))
        if raster.crs != crs:
            source, target = raster.crs.to_wkt(), crs.to_wkt()
            shapes[rows] = reproject_features(features.file, shapes[rows], source, target)
    kept, notes = owners >= 0, []
    if not kept.all():
        others = name_some(np.unique(found.pictures[~kept]).tolist())
        notes.append(
            f"{np.count_nonzero(~kept):,} detections are left out, because their pictures were not "
            f"given: {others}."
        )
    fields = {name: column[kept] for name, column in features.fields.items()}
    return Features(
        features.file, shapes[kept], features.ids[kept], fields, crs=crs.to_wkt()
    ), notes


def _lies_on(raster: Raster, shapes: np.ndarray) -> bool:
    ground = shapely.Polygon(raster.outline()).envelope
    return bool(shapely.intersects(ground, shapes).any())


def _unmatched(found: Unplaced, rasters: Sequence[Raster]) -> str:
    path, names = found.features.file, np.unique(found.pictures).tolist()
    if not found.in_pixels:
        return f"{path} has no coordinate system. Name it, as in --detections-crs EPSG:32650."
    if not any(names):
        return (
            f"{path} does not say which of the {len(rasters):,} rasters each detection is on. Add "
            "a column `image_path` with the file's name, or give only the one raster."
        )
    cure = "Give those rasters under those names."
    if all(name.isdecimal() for name in names):
        cure = "Give the COCO file that names these ids as --annotations."
    given = name_some([raster.path.name for raster in rasters])
    return f"{path} is in the pixels of {name_some(names)}, but the imagery is {given}. {cure}"
