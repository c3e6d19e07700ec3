from collections import Counter

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from rasters import CRS, NORTH, WEST, placed, with_band, write

from wiltwatch import WiltwatchError
from wiltwatch.imagery.mosaic.chunks.decode import Chunks
from wiltwatch.imagery.mosaic.raster import read_header
from wiltwatch.imagery.mosaic.reader import open_mosaic

SIDE = 640
GROUND = cv2.resize(
    np.random.default_rng(0).integers(20, 245, (SIDE // 16, SIDE // 16, 3), np.uint8),
    (SIDE, SIDE),
    interpolation=cv2.INTER_CUBIC,
).clip(1, 254)
HALVED = GROUND.reshape(SIDE // 2, 2, SIDE // 2, 2, 3).mean(axis=(1, 3))
FLOWN = np.ones((SIDE, SIDE), bool)
FLOWN[:, 400:] = False


def whole(*paths, resolution=0.2, **options):
    with open_mosaic(paths, resolution, **options) as mosaic:
        return mosaic.read(0, 0, mosaic.width, mosaic.height)


def cut_out(pixels, fill):
    return np.where(FLOWN[..., None], pixels, np.array(fill, pixels.dtype))


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        pytest.param(GROUND, {}, id="strips"),
        pytest.param(GROUND, {"tiled": True, "compress": "lzw", "bigtiff": "yes"}, id="bigtiff"),
        pytest.param(GROUND, {"interleave": "band", "compress": "deflate"}, id="planar"),
        pytest.param(GROUND, {"blockysize": SIDE, "compress": "lzw"}, id="one strip"),
        pytest.param(GROUND[..., ::-1], {"names": ("Blue", "GREEN", "Red (650 nm)")}, id="bgr"),
        pytest.param(with_band(GROUND, 0), {"names": ("red", "green", "blue", "nir")}, id="nir"),
        pytest.param(GROUND.astype("uint16") * 257, {}, id="16 bits"),
        pytest.param(with_band(GROUND.astype("uint16") * 257, 65535), {}, id="untagged alpha"),
        pytest.param(GROUND.astype("uint16") * 16, {}, id="12 bits"),
        pytest.param(GROUND.astype("uint16") * 100, {}, id="any gain"),
        pytest.param(GROUND.astype("int16"), {}, id="bytes in int16"),
        pytest.param(GROUND.astype("float32") / 255, {}, id="float to 1"),
        pytest.param(GROUND.astype("float64"), {}, id="float to 255"),
    ],
)
def test_every_form_gives_the_same_pixels(tmp_path, pixels, options):
    got, imaged = whole(write(tmp_path / "林地.TIF", pixels, **options))
    assert imaged.all()
    assert np.abs(got - HALVED).max() < 2


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        pytest.param(with_band(GROUND, FLOWN * 255), {"alpha": "yes"}, id="alpha"),
        pytest.param(with_band(GROUND, FLOWN), {"alpha": "yes"}, id="alpha of 1"),
        pytest.param(GROUND, {"mask": FLOWN}, id="mask"),
        pytest.param(cut_out(GROUND, 7), {"nodata": 7}, id="nodata"),
        pytest.param(cut_out(GROUND, 0), {}, id="black collar"),
        pytest.param(cut_out(GROUND, 255), {}, id="white collar"),
        pytest.param(cut_out(GROUND.astype("uint16") * 16, 65535), {"nodata": 65535}, id="deep"),
        pytest.param(cut_out(GROUND.astype("float32"), np.nan), {}, id="nan"),
        pytest.param(cut_out(GROUND.astype("float32"), -3.4e38), {"nodata": -3.4e38}, id="float"),
    ],
)
def test_empty_ground_is_black_and_not_imaged(tmp_path, pixels, options):
    got, imaged = whole(write(tmp_path / "a.tif", pixels, **options))
    assert np.array_equal(imaged, FLOWN[::2, ::2])
    assert np.abs(got - HALVED * imaged[..., None]).max() < 2


def test_a_glint_is_not_nodata(tmp_path):
    pixels = GROUND.copy()
    pixels[100:106, 100:106] = 255
    got, imaged = whole(write(tmp_path / "a.tif", pixels, nodata=255))
    assert imaged.all() and got[51, 51].tolist() == [255] * 3


def test_reflectance_is_brightened_like_a_picture(tmp_path):
    got, _ = whole(write(tmp_path / "a.tif", (0.12 * (GROUND / 255) ** 2.2).astype("float32")))
    assert 90 < np.median(got) < 150


def difference_from_gdal(path):
    with open_mosaic([path], 0.2) as mosaic, rasterio.open(path) as file:
        got, imaged = mosaic.read(0, 0, mosaic.width, mosaic.height)
        grid = {name: getattr(mosaic, name) for name in ("crs", "transform", "width", "height")}
        with WarpedVRT(file, resampling=Resampling.cubic, add_alpha=True, **grid) as warped:
            expected = warped.read().transpose(1, 2, 0)
    assert (imaged != (expected[..., 3] > 0)).mean() < 0.02
    inside = cv2.erode(imaged.view(np.uint8), np.ones((7, 7)), borderValue=0) > 0
    return np.abs(got.astype(float) - expected[..., :3])[inside].mean()


@settings(max_examples=12)
@given(st.floats(0.03, 0.13), st.floats(0, 360), st.floats(0, 9), st.sampled_from([1, -1, 0.7]))
def test_any_grid_lands_where_gdal_puts_it(tmp_path_factory, metres, angle, shift, aspect):
    grid = Affine.translation(WEST + shift, NORTH) @ Affine.rotation(angle)
    grid @= Affine.scale(metres, -metres * aspect)
    path = write(tmp_path_factory.mktemp("grid") / "a.tif", GROUND, grid, tiled=True)
    # Half a pixel of misplacement would make this about 0.8 / metres.
    assert difference_from_gdal(path) < 0.2 / metres


@pytest.mark.parametrize(
    ("crs", "grid", "utm"),
    [
        ("EPSG:4326", Affine(1e-6, 0, 114.1, 0, -1e-6, 50.5), 32650),
        ("EPSG:4326", Affine(1e-6, 0, -71.2, 0, -1e-6, -40.5), 32719),
        ("EPSG:3857", Affine(0.15, 0, 14_321_853, 0, -0.15, 4_533_021), 32652),
        ("EPSG:2263", Affine(0.3, 0, 1_000_000, 0, -0.3, 200_000), 32618),
    ],
    ids=["degrees", "south", "web mercator", "feet"],
)
def test_other_units_become_utm(tmp_path, crs, grid, utm):
    path = write(tmp_path / "a.tif", GROUND, grid, crs)
    with open_mosaic([path], 0.2) as mosaic:
        assert mosaic.crs.to_epsg() == utm
    assert difference_from_gdal(path) < 2


@pytest.mark.parametrize("overlap", [0, 50])
def test_several_files_join_without_a_seam(tmp_path, overlap):
    write(tmp_path / "west.tif", GROUND[:, : 300 + overlap])
    write(tmp_path / "east.tif", GROUND[:, 300:], placed(column=300))
    for resolution in (0.2, 0.23):
        got, imaged = whole(tmp_path, resolution=resolution)
        one = write(tmp_path / ".one.tif", GROUND)
        expected, inside = whole(one, resolution=resolution)
        assert np.array_equal(imaged, inside)
        middle = np.s_[40:-40, 40:-40]
        assert np.abs(got.astype(int) - expected)[middle].max() < 25


@pytest.mark.parametrize("tiled", [True, False])
def test_scheduled_windows_decode_each_chunk_once(tmp_path, monkeypatch, tiled):
    reads, read = Counter(), Chunks.read
    monkeypatch.setattr(Chunks, "read", lambda self, *at: reads.update([at]) or read(self, *at))
    path = write(tmp_path / "a.tif", np.tile(GROUND, (2, 2, 1)), tiled=tiled)
    with open_mosaic([path], 0.2) as mosaic:
        starts = range(-20, 900, 160)
        for window in mosaic.schedule((x, y, 200, 200) for x in starts for y in starts):
            mosaic.read(*window)
        assert not mosaic._sources[0]._slots
    assert len(reads) > 4 and set(reads.values()) == {1}


def test_a_world_file_takes_its_crs_from_an_option_or_a_prj(tmp_path):
    path = tmp_path / "a.png"
    cv2.imwrite(str(path), GROUND[..., ::-1])
    with pytest.raises(WiltwatchError, match=r"no georeference.*predict"):
        whole(path)
    path.with_suffix(".pgw").write_text(f"0.1\n0\n0\n-0.1\n{WEST + 0.05}\n{NORTH - 0.05}\n")
    with pytest.raises(WiltwatchError, match="--crs"):
        whole(path)
    assert np.abs(whole(path, crs=CRS)[0] - HALVED).max() < 1
    path.with_suffix(".prj").write_text(rasterio.CRS.from_string(CRS).to_wkt(version="WKT1_ESRI"))
    assert np.abs(whole(path)[0] - HALVED).max() < 1


@pytest.mark.parametrize(
    ("pixels", "options", "cure"),
    [
        pytest.param(GROUND[..., :1], {}, "--bands", id="grey"),
        pytest.param(GROUND, {"names": ("nir", "red", "green")}, "nir, red, green", id="no blue"),
        pytest.param(with_band(GROUND, GROUND[..., 0]).astype("uint16"), {}, "--bands", id="four"),
        pytest.param(GROUND, {"transform": placed(10)}, "0.4 m or finer", id="coarse"),
        pytest.param(GROUND, {"transform": placed(1e-6)}, "degrees", id="fine"),
        pytest.param(GROUND, {"crs": "EPSG:4326"}, "nowhere on Earth", id="wrong crs"),
    ],
)
def test_hopeless_imagery_gets_a_cure(tmp_path, pixels, options, cure):
    with pytest.raises(WiltwatchError, match=rf"bad\.tif.*{cure}"):
        whole(write(tmp_path / "bad.tif", pixels, **options))


def test_bands_can_be_named(tmp_path):
    path = write(tmp_path / "a.tif", with_band(GROUND[..., ::-1], 0))
    assert np.abs(whole(path, bands=["B", "g", "red", "NIR"])[0] - HALVED).max() < 1


@pytest.mark.parametrize("name", ["", "_alpha", "_mask", "_extmask", "_nodata"])
def test_real_masks_cover_what_gdal_says(shared_data, name):
    path = shared_data / f"geotiff-forms/201404_13SED190110_201404_0x1500m_CL_1{name}.tif"
    with rasterio.open(path) as file:
        square_metres = (
            file.read((1, 2, 3)).any(axis=0) & (file.dataset_mask() > 0)
        ).sum() * 0.15**2
    assert whole(path)[1].sum() * 0.2**2 == pytest.approx(square_metres, rel=0.02)


def test_real_headers_are_understood(shared_data):
    forms = shared_data / "geotiff-forms"
    bgra, planet = (
        read_header(forms / name).reading(None) for name in ("RGBA.uint16.tif", "all-nodata.tif")
    )
    assert (bgra.colours, bgra.alpha, planet.colours, planet.alpha) == (
        (3, 2, 1),
        4,
        (3, 2, 1),
        None,
    )
    assert not whole(forms / "all-nodata.tif", resolution=3)[1].any()
    got, imaged = whole(forms / "rgb16.tif", resolution=10, crs="EPSG:32631")
    assert imaged.sum() > 1000 and got.max() > 200


def test_a_crop_changes_no_pixel(tmp_path):
    cropped = write(tmp_path / "a.tif", GROUND[7:, 13:], placed(column=13, row=7))
    assert np.abs(whole(cropped)[0] - HALVED)[4:, 7:].max() <= 1
