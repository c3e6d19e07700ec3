"""A user's local files never lead to a server, whichever job opens them."""

import numpy as np
import pytest
import rasterio.shutil
from file_server import serve
from rasterio.crs import CRS as System
from rasters import CRS, NORTH, WEST, placed, write
from scene_products import gaofen

from wiltwatch import WiltwatchError, pansharpen, rank_scenes
from wiltwatch.geo.crs import reproject
from wiltwatch.imagery.mosaic.raster import read_header
from wiltwatch.imagery.photos.terrain import read_terrain
from wiltwatch.imagery.satellite.sources import open_product, product_source

ONES = np.ones((32, 32, 1), np.uint16)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serve(tmp_path) as server:
        yield server


@pytest.mark.parametrize("job", ["flight", "product", "scenes", "pansharpen"])
@pytest.mark.parametrize("way", ["source", "service"])
def test_a_local_raster_cannot_lead_to_a_server(server, tmp_path, job, way):
    url, path = f"http://{server.host}/a.tif", tmp_path / "b.tif"
    rasterio.shutil.copy(write(tmp_path / "a.tif", ONES), path, driver="VRT")
    text = path.read_text().replace('"1">a.tif', f'"0">/vsicurl/{url}')
    service = f"<GDAL_WMTS><GetCapabilitiesUrl>{url}</GetCapabilitiesUrl></GDAL_WMTS>"
    path.write_text(text if way == "source" else service)
    jobs = {
        "flight": lambda: read_terrain(
            path, System.from_string(CRS), np.array([[WEST, NORTH]]), 5, 0.0
        ),
        "product": lambda: product_source(gaofen(tmp_path, ONES.repeat(4, 2)), path),
        "scenes": lambda: rank_scenes([path]),
        "pansharpen": lambda: pansharpen([path, path], tmp_path / "out.tif"),
    }
    with pytest.raises(WiltwatchError, match="cannot be read as imagery"):
        jobs[job]()
    assert not server.asked


def test_a_prj_holds_a_system_and_never_its_address(server, tmp_path):
    path, system = write(tmp_path / "a.tif", ONES, placed(0.1), None), System.from_string(CRS)
    point = np.array([[WEST, NORTH]])
    sidecar, esri = path.with_suffix(".prj"), system.to_wkt(version="WKT1_ESRI")
    for text in (esri, system.to_wkt(), CRS, "+proj=tmerc +lon_0=114 +x_0=500000 +ellps=GRS80"):
        sidecar.write_text(text + "\r\n", "utf-8-sig")
        assert reproject(point, read_header(path).crs, system) == pytest.approx(point, abs=0.01)
    (tmp_path / "crs.wkt").write_text(esri)
    for text in (f"http://{server.host}/crs.wkt", str(tmp_path / "crs.wkt")):
        sidecar.write_text(text)
        with pytest.raises(WiltwatchError, match="no coordinate system"):
            read_header(path)
    assert not server.asked
    sidecar.write_text(esri + " " * 2**20)
    with pytest.raises(WiltwatchError, match="over 1 MB"):
        read_header(path)


@pytest.mark.parametrize("start", ["", '{"a": {"gain": ', '{"a": {"other": '])
def test_deeply_nested_gains_are_refused(tmp_path, start):
    folder = gaofen(tmp_path, ONES.repeat(4, 2))
    (tmp_path / "gains.json").write_text(start + "[" * 200_000)
    with pytest.raises(WiltwatchError, match="cannot be read"):
        open_product(folder)
