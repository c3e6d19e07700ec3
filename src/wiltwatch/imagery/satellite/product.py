"""A product's band files as one virtual raster, with its clouds painted out."""

import datetime
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from uuid import uuid4
from xml.etree.ElementTree import Element, ElementTree

import cv2
import numpy as np
import rasterio

from wiltwatch.imagery.io import vrt
from wiltwatch.imagery.io.cog.writer import RasterGrid
from wiltwatch.imagery.io.opening import off_the_map, source_of
from wiltwatch.imagery.satellite.clouds import CLEAR, NEEDED_BANDS, estimate_clouds
from wiltwatch.imagery.satellite.delivery import Delivery, open_image
from wiltwatch.imagery.satellite.detect import CAVEATS
from wiltwatch.imagery.satellite.rpc import LEVEL_GROUND, RpcModel, common_grid

ESTIMATED = "estimated from the bands"
_NO_MASK = "has no cloud mask, and too few bands to estimate one, so its clouds count as ground"


@dataclass(frozen=True)
class ProductBand:
    """Where a band is stored, and what turns its counts into reflectance."""

    name: str
    source: str
    scale: float = 1
    offset: float = 0
    number: int = 1
    code: str = ""
    """The maker's name for it in the name of its file, such as B04."""


@dataclass
class Product:
    """What a maker's reader found. In every product a count of 0 is empty ground."""

    files: Delivery
    sensor: str
    date: datetime.date | None
    units: str
    bands: Sequence[ProductBand]
    pan: ProductBand | None = None
    mask: tuple[str, Callable[[], np.ndarray]] | None = None
    """The name of its own cloud mask, and what reads that as the states of `clouds`."""
    by_rpc: bool = False
    brightest_tenth: float = math.inf
    """For raw counts, the most that a reflectance of 0.1 can be in the blue band."""
    others: list["Product"] = field(default_factory=list)
    """The images of its further cameras, which lie beside this one."""

    @property
    def cameras(self) -> list["Product"]:
        """Each camera's image, as a product of its own."""
        return [self, *self.others]

    def clouds(self) -> tuple[np.ndarray, str]:
        """Return the state of the sky over this image's whole extent, and how it is known."""
        if self.mask:
            return self.mask[1](), self.mask[0]
        with open_image(self.stacked(keep_clouds=True)) as file:
            names = [band.name for band in self.bands]
            return estimate_clouds(self.files.path, file, names, self.brightest_tenth), ESTIMATED

    def stacked(self, keep_clouds: bool = False) -> str:
        """Return the multispectral bands as they lie, on the grid of the finest."""
        return self._stack(self.bands, self.bands, not keep_clouds)

    def stacked_pan(self) -> str | None:
        """Return the panchromatic band as it lies."""
        return self._stack([self.pan], [self.pan], False) if self.pan else None

    def one_band(self, code: str, path: Path) -> str:
        """Return one band file as the whole product would give it."""
        band = next((band for band in self.bands if band.code == code), None)
        if band is None:
            raise self.files.fault(f"has {path.name} out of its place")
        return self._stack([replace(band, source=source_of(path))], self.bands, True)

    def mapped(self, terrain: Path | None) -> str:
        """Return the multispectral bands of every camera on one map grid, without clouds."""
        if not self.by_rpc:
            return self.stacked()
        with ExitStack() as stack:
            files = [stack.enter_context(open_image(one.stacked())) for one in self.cameras]
            models = [stack.enter_context(RpcModel(file, terrain)) for file in files]
            grid = common_grid([model.grid() for model in models])
            parts = [model.warp(file, grid) for model, file in zip(models, files, strict=True)]
        root = parts[0]
        if self.others:
            root, size = self._dataset(grid, self.bands), (grid.width, grid.height)
            for source in map(self._save, reversed(parts)):  # the last one drawn shows
                for number, band in enumerate(root.iter("VRTRasterBand"), 1):
                    drawn = vrt.add_source(
                        band, "ComplexSource", source, number, size, (0, 0, *size)
                    )
                    vrt.add(drawn, "NODATA", 0)
        vrt.add_metadata(root, {"PLACE": None if terrain else LEVEL_GROUND}, domain=CAVEATS)
        return self._save(root)

    @cached_property
    def _clear(self) -> tuple[str, tuple[int, ...]] | None:
        """A file that is 255 where the ground is seen and 0 elsewhere, and its width and height."""
        if not self.mask and not {band.name for band in self.bands} >= {*NEEDED_BANDS}:
            return None
        states, path = self.clouds()[0], self.files.scratch / f"{uuid4().hex}.tif"
        with off_the_map():
            options = {"dtype": "uint8", "tiled": True, "compress": "packbits"}
            file = rasterio.open(path, "w", "GTiff", *states.shape[::-1], 1, **options)
        with file:
            table = np.where(np.arange(256) == CLEAR, 255, 0).astype(np.uint8)
            file.write(cv2.LUT(states, table, dst=states)[None])
        return str(path), states.shape[::-1]

    def _stack(
        self, bands: Sequence[ProductBand], on_grid_of: Sequence[ProductBand], without_clouds: bool
    ) -> str:
        grids = self._grids([*bands, *on_grid_of])
        whole = max(grids.values(), key=lambda grid: grid.width)
        root, onto = self._dataset(whole, bands), (0, 0, whole.width, whole.height)
        if self.by_rpc:
            with open_image(bands[0].source) as file:
                vrt.add_metadata(root, file.rpcs.to_gdal(), domain="RPC")
        clear = self._clear if without_clouds else None
        if without_clouds and not clear:
            vrt.add_metadata(root, {"CLOUDS": _NO_MASK}, domain=CAVEATS)
        for element, band in zip(root.iter("VRTRasterBand"), bands, strict=True):
            size = grids[band].width, grids[band].height
            vrt.add_source(element, "SimpleSource", band.source, band.number, size, onto)
            if clear:  # drawn second, and see-through where it is 255
                drawn = vrt.add_source(element, "ComplexSource", clear[0], 1, clear[1], onto)
                vrt.add(drawn, "NODATA", 255)
        return self._save(root)

    def _grids(self, bands: Sequence[ProductBand]) -> dict[ProductBand, RasterGrid]:
        """Return each band's grid, having checked that all hold counts of the same ground."""
        grids, bounds = {}, []
        for band in dict.fromkeys(bands):
            with open_image(band.source) as file:
                if file.count < band.number or file.dtypes[0] not in ("uint8", "uint16"):
                    raise self.files.fault(f"has no counts for its {band.name} band")
                if not (file.rpcs if self.by_rpc else file.crs):
                    lack = "no readable .rpb file" if self.by_rpc else "no place on the map"
                    raise self.files.fault(f"has {lack} for its {band.name} band")
                place = (None, None) if self.by_rpc else (file.crs, file.transform)
                grids[band] = RasterGrid(file.width, file.height, *place)
                bounds.append([*file.bounds, min(file.res)])
        # Bands that were clipped to one outline may differ by a pixel of the coarsest.
        edges, coarsest = np.array(bounds)[:, :4], max(row[4] for row in bounds)
        if np.ptp(edges, axis=0).max() > coarsest:
            raise self.files.fault("has bands that cover different ground")
        return grids

    def _dataset(self, grid: RasterGrid, bands: Sequence[ProductBand]) -> Element:
        root = vrt.new_dataset(grid)
        vrt.add_metadata(root, {"SENSOR": self.sensor, "DATE": self.date, "UNITS": self.units})
        for number, band in enumerate(bands, 1):
            element = vrt.add(root, "VRTRasterBand", dataType="UInt16", band=number)
            values = {"Description": band.name, "Scale": band.scale, "Offset": band.offset}
            vrt.add_all(element, {**values, "NoDataValue": 0})
        return root

    def _save(self, root: Element) -> str:
        ElementTree(root).write(path := self.files.scratch / f"{uuid4().hex}.vrt", "utf-8")
        return str(path)
