"""Small rasters for tests."""

import numpy as np
import rasterio
from affine import Affine

CRS = "EPSG:4547"  # northing first
WEST, NORTH = 512_000.0, 3_380_000.0


def placed(metres=0.1, column=0, row=0):
    return Affine(metres, 0, WEST, 0, -metres, NORTH) @ Affine.translation(column, row)


def write(path, pixels, transform=None, crs=CRS, names=None, mask=None, driver="GTiff", **options):
    """Write (height, width, bands) pixels."""
    height, width, count = pixels.shape
    with rasterio.open(
        path, "w", driver, width, height, count, crs, transform or placed(), pixels.dtype, **options
    ) as file:
        file.write(pixels.transpose(2, 0, 1))
        if names:
            file.descriptions = names
        if mask is not None:
            file.write_mask(mask)
    return path


def with_band(pixels, band):
    return np.dstack([pixels, np.broadcast_to(band, pixels.shape[:2]).astype(pixels.dtype)])
