"""The ground size of a picture's pixels, from its georeference or its camera's tags."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from wiltwatch.errors import WiltwatchError


def pixel_size_of_file(path: Path) -> float | None:
    """Return metres a pixel as a survey would take them, or nothing for a plain picture."""
    if path.suffix.lower() in (".tif", ".tiff"):
        from rasterio.errors import RasterioError

        from wiltwatch.imagery.io.opening import open_quietly, source_of

        with suppress(RasterioError, WiltwatchError), open_quietly(source_of(path)) as file:
            if metres := pixel_size_of_raster(file):
                return metres
    with suppress(OSError, SyntaxError, ValueError), Image.open(path) as picture:
        if not (ExifTags.IFD.GPSInfo in picture.getexif() or "xmp" in picture.info):
            return None  # without loading the GIS libraries
    from wiltwatch.imagery.photos.flight import read_flight

    with suppress(WiltwatchError):  # it has no height, say, or looks at the horizon
        return read_flight([path]).photos[0].resolution
    return None


def pixel_size_of_raster(file: Any) -> float | None:
    """Return the ground metres a pixel in the middle of an open raster, if it is on a map."""
    from wiltwatch.geo.affine import apply
    from wiltwatch.geo.crs import metric_crs, reproject

    crs = file.crs
    if not crs or file.transform.is_identity or not (crs.is_projected or crs.is_geographic):
        return None
    corners = np.array([[0, 0], [1, 0], [0, 1]]) + np.array([file.width, file.height]) / 2
    points = apply(file.transform, corners)
    points = reproject(points, crs, metric_crs(crs, points[:1]))
    return float(np.sqrt(abs(np.linalg.det(points[1:] - points[0]))))
