"""Rank satellite scenes by cloud, and pan-sharpen them."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import rasterio

from wiltwatch.core.files import as_paths, require_new_file
from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.sources import Imagery, Source, path_of
from wiltwatch.core.threads import map_threads
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.opening import RASTER_SUFFIXES
from wiltwatch.imagery.pansharpen.run import CACHE_BYTES, Sharpened, Sharpening
from wiltwatch.imagery.satellite.clouds import cover, estimate_clouds
from wiltwatch.imagery.satellite.delivery import is_delivered, open_image
from wiltwatch.imagery.satellite.detect import find_products, is_product
from wiltwatch.imagery.satellite.product import ESTIMATED
from wiltwatch.imagery.satellite.sources import open_product
from wiltwatch.imagery.spectral.names import name_bands


@dataclass(frozen=True)
class SceneCover:
    """A scene's cloud. Shares are of its imaged ground, from 0 to 1."""

    path: Path
    sensor: str | None
    date: str | None
    cloud: float
    clear: float
    """What is left once shadows and fringes are out too."""
    method: str


def rank_scenes(
    scenes: Imagery,
    *,
    bands: Sequence[str] | None = None,
    progress: Progress = silent,
) -> list[SceneCover]:
    """Return products, GeoTIFFs or folders of them, clearest first. `bands` serves GeoTIFFs."""
    paths = {path.resolve(): path for given in as_paths(scenes) for path in _scenes_in(given)}
    if not paths:
        raise WiltwatchError("No scene was given. Name a product, a GeoTIFF or a folder of them.")
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
        found = map_threads(lambda path: _cover(path, bands), [*paths.values()], "Clouds", progress)
    return sorted(found, key=lambda scene: (scene.cloud, -scene.clear))


def pansharpen(
    inputs: Imagery,
    output: str | Path,
    *,
    method: Literal["faithful", "plain"] = "faithful",
    terrain: Source | None = None,
    bands: Sequence[str] | None = None,
    register: bool = True,
    keep_clouds: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Sharpened:
    """Write the bands at the panchromatic resolution, from PAN and MS or from one product.

    `terrain` gives heights for images that lie by RPCs. `register` moves the panchromatic image
    to where it matches the bands. A product's clouds become nodata unless `keep_clouds`.
    """
    paths, output = as_paths(inputs), Path(output)
    if method not in ("faithful", "plain"):
        raise WiltwatchError(f"There is no method {method!r}. Choose faithful or plain.")
    heights = path_of(terrain) if terrain else None
    require_new_file(output, overwrite, [*paths, heights])
    return Sharpening(paths, method, heights, bands, register, keep_clouds, progress).write(output)


def _scenes_in(path: Path) -> list[Path]:
    if not path.exists():
        raise WiltwatchError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        return [path]
    found = find_products(path)
    if not is_product(path):  # or its images are the products' own bands
        found += [p for p in sorted(path.glob("[!.]*")) if p.suffix.lower() in RASTER_SUFFIXES]
    if not found:
        raise WiltwatchError(f"{path} holds no product or GeoTIFF. Check the path.")
    return found


def _cover(path: Path, bands: Sequence[str] | None) -> SceneCover:
    if is_delivered(path):
        with closing((scene := open_product(path)).files):
            skies = [camera.clouds() for camera in scene.cameras]
        states = np.concatenate([own.ravel() for own, _ in skies])
        date = scene.date.isoformat() if scene.date else None
        return SceneCover(path, scene.sensor, date, *cover(states), skies[0][1])
    with open_image(path) as file:
        states, tags = estimate_clouds(path, file, name_bands(path, file, bands)), file.tags()
    return SceneCover(path, tags.get("SENSOR"), tags.get("DATE"), *cover(states), ESTIMATED)
