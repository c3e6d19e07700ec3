"""Band files out of their product, further Gaofen layouts, and any image with RPCs."""

import json
import shutil

import numpy as np
import pytest
import rasterio
from rasterio.warp import reproject, transform
from rasters import placed, write
from scene_products import (
    CENTRE,
    GAOFEN,
    HEIGHT,
    UTM,
    gaofen,
    gaofen_pixel,
    landsat,
    on_map,
    sentinel,
    shrink,
    texture,
)

from wiltwatch import WiltwatchError, compute_indices, pansharpen, rank_scenes, stack_bands
from wiltwatch.imagery.mosaic.reader import open_mosaic
from wiltwatch.imagery.spectral.names import VIEW

FOREST = np.array([330, 260, 170, 480])


def ndvi(imagery, folder, **options):
    done = compute_indices(imagery, folder / "ndvi.tif", overwrite=True, **options)
    with rasterio.open(done.paths[0]) as file:
        return file.read(1)


def test_landsat_band_files_take_their_scale_and_clouds_from_beside_them(tmp_path):
    folder = landsat(tmp_path, "LE07")
    files = sorted(folder.glob("*_B[34].TIF"))
    for options in ({}, {"bands": ["red", "nir"]}):
        values = ndvi(files, tmp_path, **options)
        assert np.isnan(values[:15]).all()
        assert values[15:, 5:] == pytest.approx((0.13 - 0.1025) / (0.13 + 0.1025), abs=1e-5)
    with pytest.raises(WiltwatchError, match="on this satellite it is red"):
        ndvi(files, tmp_path, bands=["green", "red"])


def test_only_level_2_does_without_its_metadata(tmp_path):
    for level in (1, 2):
        next(landsat(tmp_path, level=level).glob("*MTL.txt")).unlink()
    values = ndvi(sorted(tmp_path.glob("*L2SP*/*_B[45].TIF")), tmp_path)
    assert values[20, 20] == pytest.approx((0.1575 - 0.13) / (0.1575 + 0.13), abs=1e-5)
    with pytest.raises(WiltwatchError, match=r"lacks .*MTL\.txt"):
        ndvi(sorted(tmp_path.glob("*L1TP*/*_B[45].TIF")), tmp_path)


def test_sentinel_band_files_find_their_product(tmp_path):
    (inner,) = sentinel(tmp_path).glob("GRANULE/*/IMG_DATA/R10m")
    for given in (inner, sorted(inner.glob("*_B0[48]_*"))):
        values = ndvi(given, tmp_path)
        assert np.isnan(values[:18]).all() and values[40, 40] == pytest.approx(0.4 / 3, abs=1e-5)


def earth_search(folder, offset, names=("B04", "B08", "SCL"), **properties):
    folder.mkdir()
    classes = np.full((20, 20, 1), 4, "u1")
    classes[:5] = 9
    write(folder / f"{names[2]}.tif", classes, on_map(20), UTM)
    for name, count in zip(names, (300, 2700), strict=False):
        write(folder / f"{name}.tif", np.full((40, 40, 1), count + offset, "u2"), on_map(10), UTM)
    if properties:
        (folder / "item.json").write_text(json.dumps({"properties": properties}))
    return folder


@pytest.mark.parametrize(
    ("offset", "options"),
    [
        (0, {}),
        (0, {"s2:processing_baseline": "05.09"}),
        (0, {"names": ("red", "nir", "scl")}),
        (1000, {"s2:processing_baseline": "05.09", "earthsearch:boa_offset_applied": False}),
    ],
)
def test_a_folder_of_sentinel_bands(tmp_path, offset, options):
    folder = earth_search(tmp_path / "S2B_51TWF_20230625_0_L2A", offset, **options)
    values = ndvi(folder, tmp_path)
    assert np.isnan(values[:10]).all() and values[10:] == pytest.approx(0.8, abs=1e-5)
    (scene,) = rank_scenes(folder)
    assert (scene.cloud, scene.date) == (0.25, "2023-06-25")


def test_an_offset_that_nothing_settles_is_asked_about(tmp_path):
    with pytest.raises(WiltwatchError, match="offset of 1,000"):
        ndvi(earth_search(tmp_path / "bands", 1000), tmp_path)


def test_blocks_named_like_bands_are_plain_rasters(tmp_path):
    for number in (2, 3):
        pixels = (100 * texture(64, 64, 3)).clip(1, 254).astype("u1")
        write(tmp_path / f"B0{number}.tif", pixels, placed(column=64 * number))
    with open_mosaic([tmp_path]) as mosaic:
        assert len(mosaic.rasters) == 2 and not mosaic.rasters[0].product


def value_at(path, lon, lat):
    with rasterio.open(path) as file:
        x, y = transform("EPSG:4326", file.crs, [lon], [lat])
        return next(file.sample([(x[0], y[0])]))


def test_both_cameras_of_gaofen_1b_belong_to_the_product(tmp_path):
    name, fine = GAOFEN.replace("GF2_PMS1", "GF1B_PMS"), texture(256, 256, 4) * FOREST
    for camera in (1, 2):
        kinds, east = (f"MUX{camera}", f"PAN{camera}"), 0.0036 * (camera - 1)
        pixels = fine / camera
        pan = pixels.mean(axis=2, keepdims=True)
        folder = gaofen(tmp_path, shrink(pixels, 4), pan, name=name, kinds=kinds, east=east)
    stack_bands(folder, tmp_path / "stack.tif")
    pansharpen(folder, tmp_path / "sharp.tif", keep_clouds=True)
    for result in ("stack.tif", "sharp.tif"):
        west, east = (value_at(tmp_path / result, CENTRE[0] + e, CENTRE[1]) for e in (0, 0.0036))
        assert west.all() and east == pytest.approx(west / 2, rel=0.15)


def test_the_wide_camera_of_gaofen_6_has_eight_bands(tmp_path):
    name, pixels = GAOFEN.replace("GF2_PMS1", "GF6_WFV"), texture(64, 64, 8) * [*FOREST, *FOREST]
    for part in (1, 2, 3):
        folder = gaofen(tmp_path, pixels, name=name, kinds=(part, ""), east=0.0036 * (part - 2))
        (folder / f"{name}-{part}.xml").replace(folder / f"{name}.xml")
    done = stack_bands(folder, tmp_path / "stack.tif")
    assert done.bands[3:] == ["nir", "rededge", "rededge2", "coastal", "yellow"]
    assert all(value_at(done.paths[0], CENTRE[0] + e, CENTRE[1]).all() for e in (-0.004, 0, 0.004))


@pytest.mark.parametrize("world_file", [False, True])
def test_any_image_with_rpcs_is_put_on_the_map(tmp_path, world_file):
    if world_file:  # which only counts pixels
        (tmp_path / "scene.tfw").write_text("1\n0\n0\n-1\n0.5\n-0.5\n")
    pixels = texture(200, 200, 3) * 100
    lon, lat = CENTRE[0] + 0.001, CENTRE[1] - 0.0005
    column, row = map(round, gaofen_pixel(lon, lat, HEIGHT, 200))
    pixels[row - 2 : row + 2, column - 2 : column + 2] = 4000
    for end in ("tiff", "rpb"):
        shutil.copy(next(gaofen(tmp_path, pixels).glob(f"*.{end}")), tmp_path / f"scene.{end}")
    with open_mosaic([tmp_path / "scene.tiff"], wanted=["red"]) as mosaic:
        got = mosaic.read(0, 0, mosaic.width, mosaic.height)[0][..., 0]
        y, x = np.argwhere(got > 2000).mean(axis=0) + 0.5
        expected = np.ravel(transform("EPSG:4326", mosaic.crs, [lon], [lat]))
        assert mosaic.transform @ (x, y) == pytest.approx(expected, abs=mosaic.resolution)
        assert "--terrain" in mosaic.notes[0]


def test_a_real_scene_lies_where_gdal_puts_it(shared_data, tmp_path):
    scene, heights = (shared_data / f"real-files/qb2_{name}.tif" for name in ("basic1b", "dem"))
    with open_mosaic([scene], wanted=VIEW, terrain=heights) as mosaic:
        got, imaged = mosaic.read(0, 0, mosaic.width, mosaic.height)
        grid = {"dst_transform": mosaic.transform, "dst_crs": mosaic.crs, "resampling": 2}
    expected = np.zeros(imaged.shape, np.uint8)
    terrain = {"RPC_DEM": str(heights), "RPC_DEM_APPLY_VDATUM_SHIFT": "FALSE"}
    with rasterio.open(scene) as file:
        reproject(file.read(1), expected, rpcs=file.rpcs, src_crs="EPSG:4326", **grid, **terrain)
    assert np.abs(got[..., 0].astype(int) - expected)[imaged].mean() < 1 and imaged.mean() > 0.8


def test_real_landsat_bands_agree_with_their_folder(shared_data, tmp_path):
    (folder,) = shared_data.glob("real-files/LE07*")
    loose = ndvi(sorted(folder.glob("*SR_B[34].TIF")), tmp_path, bands=["red", "nir"])
    assert np.nanmedian(loose) == pytest.approx(0.68, abs=0.01)
    assert np.array_equal(loose, ndvi(folder, tmp_path), equal_nan=True)
