"""Rank satellite scenes by cloud, and pan-sharpen them."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
import rasterio
from rasterio.io import DatasetReader

from wiltwatch.core.files import as_paths, require_new_file
from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.threads import map_threads
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.boxes import Window
from wiltwatch.imagery.io.cog.writer import BLOCK, write_cog
from wiltwatch.imagery.mosaic.raster import RASTER_SUFFIXES
from wiltwatch.imagery.pansharpen.pair import PanPair
from wiltwatch.imagery.pansharpen.resample import Layer
from wiltwatch.imagery.satellite.clouds import cover, estimate_clouds
from wiltwatch.imagery.satellite.delivery import open_image
from wiltwatch.imagery.satellite.detect import ARCHIVE, find_products, is_product, open_product
from wiltwatch.imagery.satellite.product import ESTIMATED
from wiltwatch.imagery.satellite.rpc import RpcModel
from wiltwatch.imagery.spectral.names import ALPHA, name_bands

MAX_BANDS = 32
_CACHE_BYTES = 64 * 2**20
_KEPT_TAGS = ("SENSOR", "DATE", "UNITS")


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


@dataclass(frozen=True)
class Sharpened:
    """What `pansharpen` wrote, and what it learnt of the pair."""

    path: Path
    width: int
    height: int
    bands: list[str]
    ratio: int
    shift: tuple[float, float]
    """How far the panchromatic image lay from the bands, in its pixels, right and down."""
    contributions: list[float]
    """NNDiffuse's T."""


def rank_scenes(
    scenes: str | Path | Sequence[str | Path],
    *,
    bands: Sequence[str] | None = None,
    progress: Progress = silent,
) -> list[SceneCover]:
    """Return products, GeoTIFFs or folders of them, clearest first. `bands` serves GeoTIFFs."""
    paths = {path.resolve(): path for given in as_paths(scenes) for path in _scenes_in(given)}
    if not paths:
        raise WiltwatchError("No scene was given. Name a product, a GeoTIFF or a folder of them.")
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
        found = map_threads(lambda path: _cover(path, bands), [*paths.values()], "Clouds", progress)
    return sorted(found, key=lambda scene: (scene.cloud, -scene.clear))


def pansharpen(
    inputs: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    method: Literal["faithful", "plain"] = "faithful",
    terrain: str | Path | None = None,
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
    from wiltwatch.imagery.pansharpen.sharpener import Sharpener  # loads Numba

    paths, output = as_paths(inputs), Path(output)
    if method not in ("faithful", "plain"):
        raise WiltwatchError(f"There is no method {method!r}. Choose faithful or plain.")
    require_new_file(output, overwrite, [*paths, terrain])
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), ExitStack() as stack:
        pan, colour = _open_pair(stack, paths, keep_clouds)
        named = enumerate(name_bands(paths[-1], colour, bands), 1)
        names = {n: name for n, name in named if name != ALPHA}
        if not 0 < len(names) <= MAX_BANDS or "complex" in colour.dtypes[0]:
            raise WiltwatchError(f"{paths[-1]} must have 1 to {MAX_BANDS} bands of real numbers.")
        if sum(tag.name != ALPHA for tag in pan.colorinterp) != 1:
            raise WiltwatchError(
                f"{paths[0]} has {pan.count} bands. Give the panchromatic image first."
            )
        stack.enter_context(rasterio.Env(GDAL_CACHEMAX=_room_for_strips(pan, colour)))
        cameras = _cameras(stack, paths, (pan, colour), Path(terrain) if terrain else None)
        layer = Layer(paths[-1], colour, list(names), cameras[1])
        pair = PanPair.align(Layer(paths[0], pan, [1], cameras[0]), layer)
        sharpener = Sharpener.learn(pair, method, register)
        pair, grid = sharpener.pair, pair.grid
        windows = [
            (left, top, min(BLOCK, grid.width - left), min(BLOCK, grid.height - top))
            for top, left in product(range(0, grid.height, BLOCK), range(0, grid.width, BLOCK))
        ]
        with write_cog(
            *(output, grid, list(names.values()), sharpener.dtype),
            nodata=sharpener.nodata,
            scales=layer.scales.tolist(),
            offsets=layer.offsets.tolist(),
            tags={key: value for key, value in colour.tags().items() if key in _KEPT_TAGS},
        ) as cog:

            def write(window: Window) -> None:
                if (pixels := sharpener.draw(window)) is not None:
                    cog.write(*window[:2], pixels)

            map_threads(write, windows, "Sharpening", progress)
            progress("Writing", 0, 1)
    contributions = sharpener.fit.contributions.tolist()
    return Sharpened(
        output, grid.width, grid.height, [*names.values()], pair.ratio, pair.shift, contributions
    )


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


def _is_delivered(path: Path) -> bool:
    return path.is_dir() or bool(ARCHIVE.fullmatch(path.name)) or is_product(path)


def _cover(path: Path, bands: Sequence[str] | None) -> SceneCover:
    if _is_delivered(path):
        with closing((scene := open_product(path)).files):
            states, how = scene.clouds()
        return SceneCover(path, scene.sensor, scene.date.isoformat(), *cover(states), how)
    with open_image(path) as file:
        states, tags = estimate_clouds(path, file, name_bands(path, file, bands)), file.tags()
    return SceneCover(path, tags.get("SENSOR"), tags.get("DATE"), *cover(states), ESTIMATED)


def _open_pair(stack: ExitStack, paths: list[Path], keep_clouds: bool) -> list[DatasetReader]:
    if missing := [path for path in paths if not path.exists()]:
        raise WiltwatchError(f"{missing[0]} does not exist. Check the path.")
    if len(paths) not in (1, 2) or _is_delivered(paths[0]) != (len(paths) == 1):
        raise WiltwatchError("Give the panchromatic image and then the bands, or one product.")
    sources: list[str | Path] = [paths[0], paths[-1]]
    if _is_delivered(paths[-1]):
        scene = open_product(paths[-1], with_pan=len(paths) == 1)
        stack.callback(scene.files.close)
        if not (pan := scene.stacked_pan() if len(paths) == 1 else paths[0]):
            raise WiltwatchError(
                f"{paths[0]} has no panchromatic band. Use a Gaofen PMS product or level 1 of "
                "Landsat 7, 8 or 9, or give a panchromatic image first."
            )
        sources = [pan, scene.stacked(keep_clouds)]
    return [stack.enter_context(open_image(source)) for source in sources]


def _room_for_strips(pan: DatasetReader, colour: DatasetReader) -> int:
    """Return the bytes that hold a row of windows, so that a file in strips is decoded once."""
    share = min(1.6 * BLOCK / pan.height, 1)
    sizes = (f.width * f.height * f.count * np.dtype(f.dtypes[0]).itemsize for f in (pan, colour))
    return int(np.clip(share * sum(sizes), _CACHE_BYTES / 2, 3 * _CACHE_BYTES))


def _cameras(
    stack: ExitStack, paths: list[Path], files: Sequence[DatasetReader], terrain: Path | None
) -> list[RpcModel | None]:
    """An image lies by its RPCs if it has no other place, or if its partner has none."""
    placed = [bool(file.crs) and not file.transform.is_identity for file in files]
    for path, file, on_map in zip((paths[0], paths[-1]), files, placed, strict=True):
        if not (on_map or file.rpcs):
            raise WiltwatchError(
                f"{path} has no georeference, so the two images cannot be aligned. Export it as "
                "a GeoTIFF, or keep its .rpb file beside it."
            )
    if terrain and all(placed):
        raise WiltwatchError(f"{paths[-1]} already lies on a map. Leave out --terrain.")
    return [
        stack.enter_context(RpcModel(file, terrain)) if file.rpcs and not all(placed) else None
        for file in files
    ]
