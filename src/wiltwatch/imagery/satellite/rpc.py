"""Where the ground lies in an image that has rational polynomial coefficients (RPCs)."""

import threading
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self
from xml.etree.ElementTree import Element, tostring

import numpy as np
from affine import Affine
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.errors import TransformWarning
from rasterio.io import DatasetReader
from rasterio.transform import RPCTransformer

from wiltwatch.core.threads import WARNING_FILTERS
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.affine import apply, around
from wiltwatch.geo.crs import WGS84, metric_crs, reproject
from wiltwatch.imagery.io import vrt
from wiltwatch.imagery.io.cog.writer import RasterGrid
from wiltwatch.imagery.io.opening import open_raster
from wiltwatch.imagery.satellite.delivery import MAX_SIDE

LEVEL_GROUND = (
    "was placed as if the ground were level, which in hills can be tens of metres off. Give a "
    "raster of elevations with --terrain"
)


class RpcModel:
    """Maps between an image's pixels and the ground.

    Heights come from `terrain`. Without it, or in its gaps, the ground is taken to lie at the
    middle of the range of heights that the maker fitted the coefficients to.
    """

    def __init__(self, file: DatasetReader, terrain: Path | None) -> None:
        self.rpcs, self._size = file.rpcs, (file.width, file.height)
        self._terrain, self._lock = terrain and terrain.absolute(), threading.Lock()
        height = self.rpcs.height_off
        self._flat = self._model = RPCTransformer(self.rpcs, RPC_HEIGHT=height)
        if terrain:
            self._check_terrain(terrain)
            options = {"RPC_DEM_MISSING_VALUE": height, "RPC_DEM_APPLY_VDATUM_SHIFT": "FALSE"}
            self._model = RPCTransformer(self.rpcs, RPC_DEM=str(self._terrain), **options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._flat.close()
        self._model.close()

    def to_pixels(self, points: np.ndarray, crs: CRS) -> np.ndarray:
        """Return the (n, 2) columns and rows, from the image's top left corner, of map points."""
        lon, lat = reproject(points, crs, WGS84).T
        with self._lock:
            rows, columns = self._model.rowcol(lon, lat, np.zeros(len(lon)), op=np.positive)
        return np.column_stack([columns, rows])

    def grid(self) -> RasterGrid:
        """Return a north-up grid in the local UTM zone, with pixels as large as the image's."""
        outline = self._outline(self._flat)
        crs = metric_crs(CRS.from_user_input(WGS84), outline[0])
        x, y = reproject(outline, WGS84, crs).T
        area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
        size = float(f"{np.sqrt(area / np.prod(self._size)):.2g}")
        if self._terrain:  # the search for the ground can fail on steep slopes
            raised = self._outline(self._model)
            outline = np.vstack([outline, raised[np.isfinite(raised).all(axis=1)]])
        edge = reproject(outline, WGS84, crs) / max(size, 1e-3)
        low, high = np.floor(edge.min(axis=0)).tolist(), np.ceil(edge.max(axis=0)).tolist()
        width, height = int(high[0] - low[0]), int(high[1] - low[1])
        if not size or max(width, height) > 2 * MAX_SIDE:
            raise self._nowhere()
        return RasterGrid(
            width, height, crs, Affine(size, 0, low[0] * size, 0, -size, high[1] * size)
        )

    def warp(self, file: DatasetReader, grid: RasterGrid) -> Element:
        """Return a virtual raster that shows the image, with all its bands, on a map grid."""
        root, dtype = vrt.new_dataset(grid), vrt.gdal_type(file.dtypes[0])
        root.set("subClass", "VRTWarpedDataset")
        vrt.add_metadata(root, file.tags())
        nodata = file.nodata or 0
        for number, text, scale, offset in zip(
            file.indexes, file.descriptions, file.scales, file.offsets, strict=True
        ):
            kind = {"dataType": dtype, "band": number, "subClass": "VRTWarpedRasterBand"}
            facts = {"Description": text, "Scale": scale, "Offset": offset, "NoDataValue": nodata}
            vrt.add_all(vrt.add(root, "VRTRasterBand", **kind), facts)
        options = vrt.add(root, "GDALWarpOptions")
        vrt.add_all(
            options, {"ResampleAlg": "Cubic", "WorkingDataType": dtype, "SourceDataset": file.name}
        )
        vrt.add(options, "Option", "NO_DATA", name="INIT_DEST")
        vrt.add(options, "Option", "YES", name="UNIFIED_SRC_NODATA")
        vrt.add_all(vrt.add(options, "Transformer"), self._transformer(grid))
        vrt.add_metadata(options.find(".//RPCTransformer"), self.rpcs.to_gdal())
        pairs = vrt.add(options, "BandList")
        for number in file.indexes:
            pair = vrt.add(pairs, "BandMapping", src=number, dst=number)
            vrt.add_all(pair, {"SrcNoDataReal": nodata, "DstNoDataReal": nodata})
        return root

    def _transformer(self, grid: RasterGrid) -> dict[str, Any]:
        """Return the same map as the elements of a warped VRT, all but the coefficients."""
        assert grid.crs and grid.transform
        heights: dict[str, object] = {"HeightOffset": self.rpcs.height_off}
        if self._terrain:
            heights = {"DEMPath": self._terrain, "DEMMissingValue": self.rpcs.height_off}
        reprojection = {"SourceSRS": CRS.from_user_input(WGS84).wkt, "TargetSRS": grid.crs.wkt}
        exact = {
            "SrcRPCTransformer": {"RPCTransformer": {**heights, "DEMApplyVDatumShift": "false"}},
            "DstGeoTransform": ",".join(map(str, grid.transform.to_gdal())),
            "ReprojectTransformer": {"ReprojectionTransformer": reprojection},
        }
        # GDAL checks its straight-line shortcut at mid points only, which hills can slip between.
        error = 0.005 if self._terrain else 0.05
        base = {"GenImgProjTransformer": exact}
        return {"ApproxTransformer": {"MaxError": error, "BaseTransformer": base}}

    def _outline(self, model: RPCTransformer) -> np.ndarray:
        columns, rows = around(*self._size, 17).T
        with WARNING_FILTERS, warnings.catch_warnings():
            warnings.simplefilter("ignore", TransformWarning)
            points = np.column_stack(model.xy(rows, columns, np.zeros(len(rows)), offset="ul"))
        if model is self._flat and not (np.abs(points) <= (360, 85)).all():
            raise self._nowhere()
        return points

    def _check_terrain(self, terrain: Path) -> None:
        cure = "Give a GeoTIFF of heights in metres that covers the scene."
        if not terrain.is_file():
            raise WiltwatchError(f"{terrain} is no file. {cure}")
        outline = self._outline(self._flat)
        with open_raster(terrain) as file:
            try:
                edge = reproject(outline, WGS84, file.crs) if file.crs else None
            except CPLE_BaseError:
                edge = None
            corners = np.sort(np.reshape(file.bounds, (2, 2)), axis=0)
        if edge is None or (edge.max(0) < corners[0]).any() or (edge.min(0) > corners[1]).any():
            raise WiltwatchError(f"{terrain} does not lie under the scene. {cure}")

    def _nowhere(self) -> WiltwatchError:
        return WiltwatchError(
            f"The coefficients at {self.rpcs.long_off:g}, {self.rpcs.lat_off:g} put their image "
            "nowhere on Earth. Copy the image and its RPC file again."
        )


def mapped_source(file: DatasetReader, terrain: Path | None) -> str:
    """Return what GDAL opens as any maker's image with RPCs, on a north-up grid."""
    with RpcModel(file, terrain) as model:
        return tostring(model.warp(file, model.grid()), "unicode")


def common_grid(grids: Sequence[RasterGrid]) -> RasterGrid:
    """Return the first grid, widened by whole pixels until it holds them all."""
    first, edges = grids[0], []
    assert first.crs and first.transform
    for grid in grids:
        assert grid.crs and grid.transform
        ground = apply(grid.transform, around(grid.width, grid.height, 9))
        edges.append(apply(~first.transform, reproject(ground, grid.crs, first.crs)).round(3))
    low, high = np.floor(np.vstack(edges).min(axis=0)), np.ceil(np.vstack(edges).max(axis=0))
    width, height = (high - low).astype(int).tolist()
    return RasterGrid(width, height, first.crs, first.transform @ Affine.translation(*low.tolist()))
