"""Pan-sharpen two images, or each camera of a product, into one GeoTIFF."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np
import rasterio
from rasterio.io import DatasetReader
from rasterio.vrt import WarpedVRT

from wiltwatch.core.progress import Progress
from wiltwatch.core.threads import map_threads
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.boxes import Window
from wiltwatch.imagery.io.cog.writer import BLOCK, RasterGrid, write_cog
from wiltwatch.imagery.io.valid import has_data
from wiltwatch.imagery.pansharpen.pair import PanPair
from wiltwatch.imagery.pansharpen.resample import Layer
from wiltwatch.imagery.satellite.delivery import is_delivered, open_image
from wiltwatch.imagery.satellite.rpc import RpcModel, common_grid
from wiltwatch.imagery.satellite.sources import open_product
from wiltwatch.imagery.spectral.names import ALPHA, name_bands

MAX_BANDS = 32
CACHE_BYTES = 64 * 2**20
_KEPT_TAGS = ("SENSOR", "DATE", "UNITS")


@dataclass(frozen=True)
class Sharpened:
    """What `pansharpen` wrote, and what it learnt of the pair, or of a product's first camera."""

    path: Path
    width: int
    height: int
    bands: list[str]
    ratio: int
    shift: tuple[float, float]
    """How far the panchromatic image lay from the bands, in its pixels, right and down."""
    contributions: list[float]
    """NNDiffuse's T."""


@dataclass(frozen=True)
class Sharpening:
    """The inputs and options of `pansharpen`."""

    paths: list[Path]
    method: Literal["faithful", "plain"]
    terrain: Path | None
    bands: Sequence[str] | None
    register: bool
    keep_clouds: bool
    progress: Progress

    def write(self, output: Path) -> Sharpened:
        """Sharpen every pair of images, and join the results if there are several."""
        with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), ExitStack() as stack:
            pairs = self._find_pairs(stack)
            if len(pairs) == 1:
                return self._sharpen(*pairs[0], output)
            output.parent.mkdir(parents=True, exist_ok=True)
            folder = stack.enter_context(TemporaryDirectory(prefix=".partial-", dir=output.parent))
            parts = [self._sharpen(*pair, Path(folder, f"{n}.tif")) for n, pair in enumerate(pairs)]
            grid = _join([part.path for part in parts], output, self.progress)
        return replace(parts[0], path=output, width=grid.width, height=grid.height)

    def _find_pairs(self, stack: ExitStack) -> list[tuple[str | Path, str | Path]]:
        """Return the panchromatic image and the bands of each camera."""
        paths = self.paths
        if missing := [path for path in paths if not path.exists()]:
            raise WiltwatchError(f"{missing[0]} does not exist. Check the path.")
        if len(paths) not in (1, 2) or is_delivered(paths[0]) != (len(paths) == 1):
            raise WiltwatchError("Give the panchromatic image and then the bands, or one product.")
        if not is_delivered(paths[-1]):
            return [(paths[0], paths[1])]
        scene = open_product(paths[-1], with_pan=len(paths) == 1)
        stack.enter_context(closing(scene.files))
        if len(paths) == 2:
            # Gaofen's panchromatic images end in the number of their camera.
            own = (
                c for c in scene.cameras if Path(c.bands[0].source).stem[-1] == paths[0].stem[-1]
            )
            return [(paths[0], next(own, scene).stacked(self.keep_clouds))]
        pairs: list[tuple[str | Path, str | Path]] = []
        for camera in scene.cameras:
            if not (pan := camera.stacked_pan()):
                raise WiltwatchError(
                    f"{paths[0]} has no panchromatic band. Use a Gaofen PMS product or level 1 of "
                    "Landsat 7, 8 or 9, or give a panchromatic image first."
                )
            pairs.append((pan, camera.stacked(self.keep_clouds)))
        return pairs

    def _sharpen(self, pan_source: str | Path, source: str | Path, output: Path) -> Sharpened:
        from wiltwatch.imagery.pansharpen.sharpener import Sharpener  # loads Numba

        pan_path, path = self.paths[0], self.paths[-1]
        with open_image(pan_source) as pan, open_image(source) as colour, ExitStack() as stack:
            named = enumerate(name_bands(path, colour, self.bands), 1)
            names = {number: name for number, name in named if name != ALPHA}
            if not 0 < len(names) <= MAX_BANDS or "complex" in colour.dtypes[0]:
                raise WiltwatchError(f"{path} must have 1 to {MAX_BANDS} bands of real numbers.")
            if sum(tag.name != ALPHA for tag in pan.colorinterp) != 1:
                raise WiltwatchError(
                    f"{pan_path} has {pan.count} bands. Give the panchromatic image first."
                )
            stack.enter_context(rasterio.Env(GDAL_CACHEMAX=_room_for_strips(pan, colour)))
            models = self._rpc_models(stack, (pan, colour))
            layer = Layer(path, colour, list(names), models[1])
            pair = PanPair.align(Layer(pan_path, pan, [1], models[0]), layer)
            sharpener = Sharpener.learn(pair, self.method, self.register)
            pair, grid = sharpener.pair, pair.grid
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

                map_threads(write, _blocks(grid), "Sharpening", self.progress)
                self.progress("Writing", 0, 1)
        bands, contributions = [*names.values()], sharpener.fit.contributions.tolist()
        return Sharpened(
            output, grid.width, grid.height, bands, pair.ratio, pair.shift, contributions
        )

    def _rpc_models(
        self, stack: ExitStack, files: Sequence[DatasetReader]
    ) -> list[RpcModel | None]:
        """Place an image by its RPCs if it has no other place, or if its partner has none."""
        placed = [bool(file.crs) and not file.transform.is_identity for file in files]
        for path, file, on_map in zip((self.paths[0], self.paths[-1]), files, placed, strict=True):
            if not (on_map or file.rpcs):
                raise WiltwatchError(
                    f"{path} has no georeference, so the two images cannot be aligned. Export it "
                    "as a GeoTIFF, or keep its .rpb file beside it."
                )
        if not all(placed):
            return [
                stack.enter_context(RpcModel(file, self.terrain)) if file.rpcs else None
                for file in files
            ]
        if self.terrain:
            raise WiltwatchError(f"{self.paths[-1]} already lies on a map. Leave out --terrain.")
        return [None, None]


def _join(parts: list[Path], output: Path, progress: Progress) -> RasterGrid:
    """Write rasters that lie side by side as one. Where they overlap, the first shows."""
    with ExitStack() as stack:
        files = [stack.enter_context(open_image(part)) for part in parts]
        grid = common_grid([RasterGrid(f.width, f.height, f.crs, f.transform) for f in files])
        place = {name: getattr(grid, name) for name in ("crs", "transform", "width", "height")}
        layers = [stack.enter_context(WarpedVRT(file, **place)) for file in files]
        first, blocks = files[0], _blocks(grid)
        with write_cog(
            *(output, grid, [text or "" for text in first.descriptions], first.dtypes[0]),
            nodata=first.nodata,
            scales=first.scales,
            offsets=first.offsets,
            tags=first.tags(),
        ) as cog:
            for count, (left, top, width, height) in enumerate(blocks, 1):
                window = (top, top + height), (left, left + width)
                planes = layers[0].read(window=window)
                for layer in layers[1:]:
                    if not (imaged := has_data(planes, first.nodata)).all():
                        planes = np.where(imaged, planes, layer.read(window=window))
                cog.write(left, top, planes.transpose(1, 2, 0))
                progress("Joining the cameras", count, len(blocks))
    return grid


def _blocks(grid: RasterGrid) -> list[Window]:
    return [
        (left, top, min(BLOCK, grid.width - left), min(BLOCK, grid.height - top))
        for top, left in product(range(0, grid.height, BLOCK), range(0, grid.width, BLOCK))
    ]


def _room_for_strips(pan: DatasetReader, colour: DatasetReader) -> int:
    """Return the bytes that hold a row of windows, so that a file in strips is decoded once."""
    share = min(1.6 * BLOCK / pan.height, 1)
    sizes = (f.width * f.height * f.count * np.dtype(f.dtypes[0]).itemsize for f in (pan, colour))
    return int(np.clip(share * sum(sizes), CACHE_BYTES / 2, 3 * CACHE_BYTES))
