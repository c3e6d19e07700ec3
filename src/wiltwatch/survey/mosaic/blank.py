"""A survey with no detections, for labelling a mosaic from nothing."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import rasterio.features
import shapely
from affine import Affine

from wiltwatch.core.files import staged_files
from wiltwatch.core.progress import Progress
from wiltwatch.core.threads import in_threads
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.jpeg import to_jpeg
from wiltwatch.imagery.mosaic.reader import MAX_SHRINK, Mosaic, open_mosaic
from wiltwatch.imagery.spectral.names import VIEW
from wiltwatch.store.create import create_survey
from wiltwatch.store.records import OVERVIEW, SURVEY_FILE, Picture, Plants
from wiltwatch.survey.common.folder import check_output
from wiltwatch.survey.common.imagery_links import origin_settings
from wiltwatch.survey.common.thumbnails import OVERVIEW_SIDE

_WINDOW = 256


def create_blank_survey(
    paths: Sequence[Path],
    folder: Path,
    classes: list[str],
    bands: Sequence[str] | None,
    crs: str | None,
    progress: Progress,
) -> None:
    """Write survey.gpkg in `folder`, with the imagery's coverage and overview."""
    check_output(folder, overwrite=False)
    with open_mosaic(paths, None, bands, crs, wanted=VIEW) as mosaic:
        resolution = mosaic.resolution
        shrink = min(math.ceil(max(mosaic.width, mosaic.height) / OVERVIEW_SIDE), MAX_SHRINK // 2)
    with open_mosaic(paths, resolution * shrink, bands, crs, wanted=VIEW) as mosaic:
        overview, coverage = _look_over(mosaic, progress)
    settings = {
        **origin_settings(mosaic, folder, bands, crs),
        "resolution": resolution,
        "classes": classes,
        "look_alikes": [],
        "threshold": 0.5,
        "model": None,
    }
    none = Plants(*(np.empty(0, kind) for kind in (np.int64, object, object, float)))
    with staged_files(folder) as staged:
        create_survey(staged / SURVEY_FILE, none, coverage, {OVERVIEW: overview}, settings)


def _look_over(mosaic: Mosaic, progress: Progress) -> tuple[Picture, shapely.Geometry]:
    width, height = mosaic.width, mosaic.height
    windows = mosaic.schedule(
        (x, y, min(_WINDOW, width - x), min(_WINDOW, height - y))
        for y in range(0, height, _WINDOW)
        for x in range(0, width, _WINDOW)
    )
    pixels, imaged = np.zeros((height, width, 3), np.uint8), np.zeros((height, width), bool)
    for index, read in enumerate(in_threads(lambda window: mosaic.read(*window), windows)):
        x, y, across, down = windows[index]
        pixels[y : y + down, x : x + across], imaged[y : y + down, x : x + across] = read
        progress("Reading the imagery", index + 1, len(windows))
    if not imaged.any():
        raise WiltwatchError(f"{mosaic.rasters[0].path} shows no ground. Export it again.")
    place: Affine = mosaic.transform
    shapes = rasterio.features.shapes(imaged.view(np.uint8), imaged, transform=place)
    coverage = shapely.union_all([shapely.geometry.shape(shape) for shape, _ in shapes])
    bounds = place.c, place.f + height * place.e, place.c + width * place.a, place.f
    return Picture(to_jpeg(pixels), bounds), coverage
