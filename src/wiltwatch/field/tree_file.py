"""A user's file of single trees: a GIS layer of points or outlines, or a sheet of positions."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from wiltwatch.datasets.cut.crowns import MAX_CROWN_METRES
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.vectors.files import Features
from wiltwatch.sheets.places import read_places

MAX_TREES = 1_000_000


class TreeFile(NamedTuple):
    """A file's features, and one point or valid polygon for each tree."""

    features: Features
    shapes: np.ndarray
    rows: np.ndarray
    """The feature that each shape is from."""


def read_tree_file(
    path: Path,
    crs: str,
    ground: shapely.Geometry,
    *,
    layer: str | None,
    source_crs: str | None,
    encoding: str | None,
    crs_option: str,
) -> TreeFile:
    """Read trees into `crs`. Some must be on `ground`. Messages name `crs_option` as the cure."""
    features = read_places(
        path,
        crs,
        layer=layer,
        source_crs=source_crs,
        encoding=encoding,
        limit=MAX_TREES,
        crs_option=crs_option,
    )
    shapes, rows = tree_shapes(features)
    shapely.prepare(ground)
    if not shapely.intersects(ground, shapes).any():
        raise WiltwatchError(
            f"No tree in {path} is on the imagery: the nearest is "
            f"{shapely.distance(ground, shapes).min() / 1000:,.1f} km away. Check that it is the "
            f"right file and that x and y are not swapped, or name its CRS with {crs_option}."
        )
    return TreeFile(features, shapes, rows)


def tree_shapes(features: Features) -> tuple[np.ndarray, np.ndarray]:
    """Return points and valid polygons, and the row that each is from."""
    shapes = features.geometries.copy()
    closed = (shapely.get_num_points(shapes) > 3) & shapely.is_closed(shapes)
    shapes[closed] = [shapely.Polygon(line.coords) for line in shapes[closed]]
    flat = shapely.get_dimensions(shapes) == 2
    broken = flat & ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    spots = (shapely.get_dimensions(shapes) == 0) & ~shapely.is_empty(shapes)
    bounds = shapely.bounds(shapes)
    wide = flat & ((bounds[:, 2:] - bounds[:, :2]).max(axis=1) > MAX_CROWN_METRES)
    for bad, fault in (
        (~spots & ~(shapely.area(shapes) > 0), "is neither a point nor a polygon"),
        (wide, f"is over {MAX_CROWN_METRES} m wide"),
    ):
        if bad.any():
            raise WiltwatchError(
                f"{features.file}: feature {features.ids[bad.argmax()]} {fault}. Give each tree "
                "one position or outline; compartments go with --areas."
            )
    points, owners = shapely.get_parts(shapes[spots], return_index=True)
    rows = np.concatenate([np.flatnonzero(flat), np.flatnonzero(spots)[owners]])
    return np.concatenate([shapes[flat], points]), rows
