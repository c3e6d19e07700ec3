"""A small multispectral flight, as mapping programs write it."""

import cv2
import numpy as np
from rasters import placed, with_band, write

from wiltwatch.imagery.mosaic.reader import open_mosaic

SIDE, NAMES = 320, ("green", "red", "rededge", "nir")
_NOISE = np.random.default_rng(0).uniform(0.6, 1.4, (20, 20, 4)) * (0.08, 0.05, 0.2, 0.45)
LIGHT = cv2.resize(_NOISE, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC).astype("float32")
COUNTS = (LIGHT * 40_000).astype("uint16")
PICTURE = (LIGHT[..., :3] * 700 + 9).astype("uint8")
FLOWN = np.broadcast_to(np.arange(SIDE) < 201, (SIDE, SIDE))
TERRA = ("result_Green", "result_Red", "result_RedEdge", "result_NIR")
PIX4D = [f"red hill_transparent_reflectance_{b}" for b in ("green", "red", "red edge", "nir")]


def whole(*paths, resolution=None, wanted=NAMES, **options):
    with open_mosaic(paths, resolution, wanted=wanted, **options) as mosaic:
        return mosaic.read(0, 0, mosaic.width, mosaic.height)


def band_files(folder, stems, pixels=LIGHT, **options):
    folder.mkdir(parents=True, exist_ok=True)
    return [write(folder / f"{s}.tif", pixels[..., [i]], **options) for i, s in enumerate(stems)]


def terra(folder):
    band_files(folder, TERRA, np.where(FLOWN[..., None], LIGHT, np.nan), nodata=np.nan)
    write(folder / "result.tif", with_band(PICTURE, FLOWN * 255), alpha="yes")
    write(folder / "dsm.tif", LIGHT[::2, ::2, :1] + 50, placed(0.2))
    write(folder / "NDVI.tif", LIGHT[..., :1])
    write(folder / "NDVI_local.tif", 255 - PICTURE)
    return folder
