"""A product's band files as one virtual raster, with its clouds painted out."""

import datetime
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement

import cv2
import numpy as np
import rasterio
from affine import Affine

from wiltwatch.imagery.io.cog.writer import RasterGrid
from wiltwatch.imagery.io.opening import off_the_map
from wiltwatch.imagery.satellite.clouds import CLEAR, estimate_clouds
from wiltwatch.imagery.satellite.delivery import Delivery, open_image
from wiltwatch.imagery.satellite.rpc import RpcModel

ESTIMATED = "estimated from the bands"


@dataclass(frozen=True)
class ProductBand:
    """Where a band is stored, and what turns its counts into reflectance."""

    name: str
    source: str
    scale: float = 1
    offset: float = 0
    number: int = 1


@dataclass
class Product:
    """What a maker's reader found. In every product a count of 0 is empty ground."""

    files: Delivery
    sensor: str
    date: datetime.date
    units: str
    bands: Sequence[ProductBand]
    pan: ProductBand | None = None
    mask: tuple[str, Callable[[], np.ndarray]] | None = None
    """The name of its own cloud mask, and what reads that as the states of `clouds`."""
    by_rpc: bool = False
    brightest_tenth: float = math.inf
    """For raw counts, the most that a reflectance of 0.1 can be in the blue band."""

    def clouds(self) -> tuple[np.ndarray, str]:
        """Return the state of the sky over the image's whole extent, and how it is known."""
        if self.mask:
            return self.mask[1](), self.mask[0]
        with open_image(self.stacked(keep_clouds=True)) as file:
            names = [band.name for band in self.bands]
            return estimate_clouds(self.files.path, file, names, self.brightest_tenth), ESTIMATED

    def stacked(self, keep_clouds: bool = False) -> str:
        """Return the multispectral bands as they lie, on the grid of the finest."""
        return self._stack(f"bands-{keep_clouds}", self.bands, None if keep_clouds else self._clear)

    def stacked_pan(self) -> str | None:
        """Return the panchromatic band as it lies."""
        return self._stack("pan", [self.pan], None) if self.pan else None

    def mapped(self, terrain: Path | None) -> str:
        """Return the multispectral bands on a map grid, without clouds."""
        if not self.by_rpc:
            return self.stacked()
        with open_image(source := self.stacked()) as file, RpcModel(file, terrain) as camera:
            grid = camera.grid()
        root = self._dataset(grid, self.bands, "VRTWarpedRasterBand")
        root.set("subClass", "VRTWarpedDataset")
        warp = _add(root, "GDALWarpOptions")
        _fill(warp, {"ResampleAlg": "Cubic", "WorkingDataType": "UInt16", "SourceDataset": source})
        _add(warp, "Option", "NO_DATA", name="INIT_DEST")
        _add(warp, "Option", "YES", name="UNIFIED_SRC_NODATA")
        _fill(_add(warp, "Transformer"), camera.as_xml(grid))
        _list_items(warp.find(".//RPCTransformer"), camera.rpcs.to_gdal())
        pairs = _add(warp, "BandList")
        for number in range(1, len(self.bands) + 1):
            pair = _add(pairs, "BandMapping", src=number, dst=number)
            _fill(pair, {"SrcNoDataReal": 0, "DstNoDataReal": 0})
        return self._save("mapped", root)

    @cached_property
    def _clear(self) -> tuple[str, tuple[int, ...]]:
        """A file that is 255 where the ground is seen and 0 elsewhere, and its shape."""
        states, path = self.clouds()[0], self.files.scratch / "clear.tif"
        with off_the_map():
            options = {"dtype": "uint8", "tiled": True, "compress": "packbits"}
            file = rasterio.open(path, "w", "GTiff", *states.shape[::-1], 1, **options)
        with file:
            table = np.where(np.arange(256) == CLEAR, 255, 0).astype(np.uint8)
            file.write(cv2.LUT(states, table, dst=states)[None])
        return str(path), states.shape

    def _stack(
        self, name: str, bands: Sequence[ProductBand], clear: tuple[str, tuple[int, ...]] | None
    ) -> str:
        grids, bounds, rpcs = [], [], None
        for band in bands:
            with open_image(band.source) as file:
                if file.count < band.number or file.dtypes[0] not in ("uint8", "uint16"):
                    raise self.files.fault(f"has no counts for its {band.name} band")
                if not (file.rpcs if self.by_rpc else file.crs):
                    lack = "no readable .rpb file" if self.by_rpc else "no place on the map"
                    raise self.files.fault(f"has {lack} for its {band.name} band")
                place = (None, None) if self.by_rpc else (file.crs, file.transform)
                grids.append(RasterGrid(file.width, file.height, *place))
                bounds.append(file.bounds)
                rpcs = file.rpcs
        if np.ptp(bounds, axis=0).max() > 1:
            raise self.files.fault("has bands that cover different ground")
        whole = max(grids, key=lambda grid: grid.width)
        root = self._dataset(whole, bands, "VRTSourcedRasterBand")
        if self.by_rpc and rpcs:
            _list_items(root, rpcs.to_gdal(), domain="RPC")
        for element, band, grid in zip(root.iter("VRTRasterBand"), bands, grids, strict=True):
            _draw(
                element, "SimpleSource", band.source, band.number, (grid.height, grid.width), whole
            )
            if clear:  # drawn second, and see-through where it is 255
                _add(_draw(element, "ComplexSource", clear[0], 1, clear[1], whole), "NODATA", 255)
        return self._save(name, root)

    def _dataset(self, grid: RasterGrid, bands: Sequence[ProductBand], kind: str) -> Element:
        root = Element("VRTDataset", rasterXSize=str(grid.width), rasterYSize=str(grid.height))
        if grid.crs:
            numbers = ",".join(map(str, (grid.transform or Affine.identity()).to_gdal()))
            _fill(root, {"SRS": grid.crs.to_wkt(), "GeoTransform": numbers})
        _list_items(root, {"SENSOR": self.sensor, "DATE": self.date, "UNITS": self.units})
        for number, band in enumerate(bands, 1):
            element = _add(root, "VRTRasterBand", dataType="UInt16", band=number, subClass=kind)
            values = {"Description": band.name, "Scale": band.scale, "Offset": band.offset}
            _fill(element, {**values, "NoDataValue": 0})
        return root

    def _save(self, name: str, root: Element) -> str:
        ElementTree(root).write(path := self.files.scratch / f"{name}.vrt", "utf-8")
        return str(path)


def _add(parent: Element, tag: str, text: object = None, /, **attributes: object) -> Element:
    element = SubElement(parent, tag, {key: str(value) for key, value in attributes.items()})
    element.text = None if text is None else str(text)
    return element


def _fill(parent: Element, children: Mapping[str, Any]) -> None:
    for tag, value in children.items():
        if isinstance(value, dict):
            _fill(_add(parent, tag), value)
        else:
            _add(parent, tag, value)


def _list_items(parent: Any, items: Mapping[str, object], **attributes: str) -> None:
    metadata = _add(parent, "Metadata", **attributes)
    for key, value in items.items():
        _add(metadata, "MDI", value, key=key)


def _draw(
    band: Element, kind: str, source: str, number: int, shape: Sequence[int], grid: RasterGrid
) -> Element:
    """Stretch a source over the whole grid, by the nearest pixel."""
    element = _add(band, kind)
    _fill(element, {"SourceFilename": source, "SourceBand": number})
    element[0].set("shared", "0")  # or two threads' data sets could share one open file
    _add(element, "SrcRect", xOff=0, yOff=0, xSize=shape[1], ySize=shape[0])
    _add(element, "DstRect", xOff=0, yOff=0, xSize=grid.width, ySize=grid.height)
    return element
