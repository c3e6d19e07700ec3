"""Shapes in another CRS, without loading the library that reads GIS files."""

from typing import Any

import pyproj
import shapely


def reproject_shapes(shapes: Any, source: Any, target: Any) -> Any:
    """Return a copy of one shapely geometry, or of an array of them, in another CRS."""
    transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
    return shapely.transform(shapes, transformer.transform, interleaved=False)
