"""The same ground gives the same pixels and trees, however it is saved and whatever is near it."""

import os
import time

import cv2
import numpy as np
import pyproj
import pytest
import rasterio
from affine import Affine
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from rasterio.enums import Resampling
from rasters import placed, with_band, write
from scipy.spatial import KDTree
from toy_models import toy_model

from wiltwatch import WiltwatchError, open_survey, run_survey
from wiltwatch.imagery.mosaic.raster import read_header
from wiltwatch.imagery.mosaic.reader import open_mosaic
from wiltwatch.imagery.spectral.names import VIEW
from wiltwatch.imagery.synthetic.forest import draw_forest

SIDE, LEAF, SICK = 640, (80, 120, 70), (200, 110, 70)
TREES = np.array([(70 + 125 * i, 60 + 130 * j + 9 * i) for i in range(5) for j in range(4)])


def draw():
    rng = np.random.default_rng(0)
    pixels = np.full((SIDE, SIDE, 3), LEAF, np.float32)
    for x, y in TREES.tolist():
        cv2.circle(pixels, (x, y), 18, SICK, -1)
    light = sum(
        cv2.resize(rng.normal(0, sigma, (SIDE // size,) * 2), (SIDE, SIDE), None, 0, 0, 2)
        for size, sigma in ((10, 0.14), (2, 0.05))
    )
    pixels[::97, ::89] = 250
    return (pixels * np.exp(light)[..., None]).clip(3, 252).astype(np.uint8)


FOREST = draw()
JPEG = {"compress": "jpeg", "photometric": "ycbcr", "tiled": True}


def whole(*paths, resolution=0.1, **options):
    with open_mosaic(paths, resolution, **options) as mosaic:
        return mosaic.read(0, 0, mosaic.width, mosaic.height)


def smooth(colour, noise, rows=SIDE):
    ripples = np.random.default_rng(1).normal(0, noise, (rows, SIDE, 3))
    return (colour + ripples).clip(0, 255).round().astype(np.uint8)


@pytest.mark.parametrize("options", [{}, JPEG | {"jpeg_quality": 70}], ids=["lossless", "jpeg"])
@pytest.mark.parametrize(
    "colour", [(0,) * 3, (255,) * 3, (128,) * 3, (30,) * 3, (255, 0, 255), (200, 220, 240)], ids=str
)
def test_a_flat_fill_is_empty_and_another_file_shows_through(tmp_path, colour, options):
    pixels = FOREST.copy()
    pixels[:, 341:], pixels[100:200, 100:200] = colour, colour
    top = write(tmp_path / "top.tif", pixels, **options)
    assert whole(top)[1].mean() == pytest.approx((341 * SIDE - 100**2) / SIDE**2, abs=0.005)
    got, imaged = whole(top, write(tmp_path / "under.tif", FOREST))
    assert imaged.all()
    assert (np.abs(got.astype(int) - FOREST).max(axis=2) > 40).mean() < 0.004


@pytest.mark.parametrize("options", [{}, JPEG], ids=["lossless", "jpeg"])
@pytest.mark.parametrize(
    ("colour", "noise"), [((10, 20, 25), 0.7), ((60, 90, 100), 0.7), ((4, 5, 6), 1)], ids=str
)
def test_still_water_and_deep_shadow_stay_ground(tmp_path, colour, noise, options):
    path = write(tmp_path / "a.tif", np.vstack([FOREST, smooth(colour, noise)]), **options)
    assert whole(path)[1].all()


@pytest.mark.parametrize("colour", [(10, 10, 10), (20, 40, 90), (60, 90, 60)], ids=str)
def test_another_file_shows_through_a_jpeg_fill_that_could_be_water(tmp_path, colour):
    pixels = FOREST.copy()
    pixels[:, 341:] = colour
    top = write(tmp_path / "top.tif", pixels, **JPEG)
    got, imaged = whole(top, write(tmp_path / "under.tif", FOREST[:320]))
    assert imaged.all()
    assert (np.abs(got[:320].astype(int) - FOREST[:320]).max(axis=2) > 40).mean() < 0.004


def test_a_mask_that_is_left_from_an_older_export_is_passed_over(tmp_path):
    path = write(tmp_path / "a.tif", FOREST)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(path, "r+") as file:
        file.write_mask(np.indices((SIDE, SIDE))[1] < 160)
    assert whole(path)[1].mean() == 0.25
    os.utime(f"{path}.msk", (time.time() - 3600,) * 2)
    assert whole(path)[1].all() and ".msk" in level_read(path)[1][0]


def test_the_drawn_forest_is_ground_all_over(tmp_path):
    assert whole(write(tmp_path / "a.tif", draw_forest(1280, 9)[0]))[1].all()


def test_a_file_of_one_colour_is_empty_but_a_drawing_is_not(tmp_path):
    pixels = np.full((64, 64, 3), LEAF, np.uint8)
    assert not whole(write(tmp_path / "a.tif", pixels))[1].any()
    pixels[:20, :20] = SICK
    assert whole(write(tmp_path / "b.tif", pixels))[1].all()


def test_a_fill_in_deep_bands_is_empty(tmp_path):
    pixels = with_band(FOREST, FOREST[..., 1]).astype("float32") / 1000
    pixels[:, 400:] = -10_000
    path = write(tmp_path / "a.tif", pixels, names=("red", "green", "blue", "nir"))
    assert whole(path, wanted=["red", "green", "nir"])[1].mean() == pytest.approx(400 / SIDE)


DEPTHS = {
    "16 bits": lambda p: (p * 257).astype("uint16"),
    "14 bits": lambda p: (p * 64).astype("uint16"),
    "13 bits": lambda p: (p * 32).astype("uint16"),
    "11 bits": lambda p: (p * 8).astype("uint16"),
    "per cent": lambda p: (p / 2.55).astype("float32"),
    "12 bits": lambda p: (p * 16).astype("uint16"),
    "10 bits": lambda p: (p * 4).astype("uint16"),
    "float": lambda p: (p / 255).astype("float32"),
    "reflectance": lambda p: (0.25 * (p / 255) ** 2.2).astype("float32"),
    "reflectance in counts": lambda p: (2500 * (p / 255) ** 2.2).round().astype("uint16"),
}
NEIGHBOURS = {"lake": ((10, 24, 20), 2), "quarry": ((215, 200, 180), 20), "snow": ((245,) * 3, 3)}


@pytest.mark.parametrize("neighbour", NEIGHBOURS)
@pytest.mark.parametrize("depth", DEPTHS)
def test_the_tone_does_not_depend_on_the_rest_of_the_picture(tmp_path, depth, neighbour):
    scene = np.vstack([FOREST, smooth(*NEIGHBOURS[neighbour], 2 * SIDE)]).astype(float)
    scene += np.random.default_rng(2).uniform(0, 0.9, scene.shape)  # truly deep values
    if "reflectance" in depth and neighbour != "lake":
        scene[SIDE:] *= 1.7  # far brighter than any leaf
    got = whole(
        write(tmp_path / "a.tif", DEPTHS[depth](scene.clip(0, 440 if "refl" in depth else 255)))
    )[0]
    assert np.abs(got[:SIDE].astype(int) - FOREST).mean() < 1.5


def test_glints_do_not_set_the_tone(tmp_path):
    scene = 16 * (FOREST + np.random.default_rng(2).uniform(0, 0.9, FOREST.shape))
    scene[::40, ::40] = 65_535
    got = whole(write(tmp_path / "a.tif", scene.astype("uint16")))[0]
    assert np.abs(got.astype(int) - FOREST).mean() < 1.5


def test_each_file_has_its_own_tone(tmp_path):
    write(tmp_path / "west.tif", FOREST[:, :320].astype("uint16") * 257)
    write(tmp_path / "east.tif", FOREST[:, 320:].astype("uint16") * 16, placed(column=320))
    assert np.abs(whole(tmp_path)[0].astype(int) - FOREST).max() <= 1


def add_overviews(path, resampling=Resampling.average, beside=False):
    with rasterio.Env(TIFF_USE_OVR=beside), rasterio.open(path, "r+") as file:
        file.build_overviews([2, 4], resampling)


def level_read(path, **options):
    with open_mosaic([path], 0.2, **options) as mosaic:
        return mosaic._sources[0].chunks._level, mosaic.notes


@pytest.mark.parametrize("size", [SIDE, 601])
def test_good_overviews_are_used(tmp_path, size):
    pixels = FOREST[:size, :size].copy()
    pixels[:, :301] = 0
    add_overviews(path := write(tmp_path / "a.tif", pixels, tiled=True, nodata=0))
    assert level_read(path) == (0, [])


@pytest.mark.parametrize(
    "old",
    [FOREST[::-1], (FOREST * 0.85).astype("uint8"), np.zeros_like(FOREST), FOREST[..., ::-1]],
    ids=["other ground", "darker", "empty", "other band order"],
)
@pytest.mark.parametrize("wanted", [None, VIEW], ids=["model", "view"])
def test_stale_overviews_are_passed_over(tmp_path, old, wanted):
    add_overviews(path := write(tmp_path / "a.tif", old, tiled=True), beside=True)
    write(tmp_path / "new.tif", FOREST, tiled=True).replace(path)
    expected = cv2.resize(FOREST, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    assert np.array_equal(whole(path, resolution=0.2, wanted=wanted)[0], expected)
    assert "overviews of a.tif show another picture" in level_read(path, wanted=wanted)[1][0]


def test_a_model_is_spared_rough_or_older_overviews(tmp_path):
    noisy = cv2.add(FOREST, smooth(20, 15))
    add_overviews(rough := write(tmp_path / "a.tif", noisy, tiled=True), Resampling.nearest)
    add_overviews(older := write(tmp_path / "b.tif", FOREST, tiled=True), beside=True)
    os.utime(f"{older}.ovr", (time.time() - 3600,) * 2)
    for path in (rough, older):
        assert level_read(path) == (None, [])
        assert level_read(path, wanted=VIEW) == (0, [])


def test_compressed_overviews_serve_a_model_only_from_a_finer_level(tmp_path):
    path = write(tmp_path / "a.tif", FOREST, placed(0.025), **JPEG)
    with rasterio.open(path, "r+") as file:
        file.build_overviews([2, 4, 8], Resampling.average)
    assert level_read(path)[0] != 2 and level_read(path, wanted=VIEW)[0] == 2


@pytest.mark.parametrize("interleave", ["band", "pixel"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_one_strip_is_decoded_once_in_any_order(tmp_path, monkeypatch, interleave, dtype):
    pixels = np.tile(FOREST, (4, 3, 1))
    layout = {"blockysize": len(pixels), "compress": "packbits", "interleave": interleave}
    path = write(tmp_path / "a.tif", pixels.astype(dtype), **layout)
    assert read_header(path).in_order
    with open_mosaic([path], 0.1) as mosaic:
        for top in (1900, 0, 1000):
            assert np.array_equal(mosaic.read(9, top, 300, 200)[0], pixels[top:][:200, 9:309])
        (strips,) = mosaic.files._strips.values()
        assert strips._spool.seek(0, 2) <= pixels.astype(dtype).nbytes
    assert not read_header(write(path, pixels, compress="packbits")).in_order


@pytest.mark.parametrize(
    ("described", "colours"),
    [
        (("B02", "B03", "B04"), (3, 2, 1)),
        (("B2", "B3", "B4", "B8A"), (3, 2, 1)),
        (("490 nm", "560 nm", "665 nm"), (3, 2, 1)),
        (("0.49 Micrometers", "0.56 Micrometers", "0.665 Micrometers"), (3, 2, 1)),
        (("490", "560", "665"), (3, 2, 1)),
        (("蓝光波段", "绿光波段", "红光波段"), (3, 2, 1)),
        (("Blue channel", "Green channel", "Red channel"), (3, 2, 1)),
        (("Layer_1", "Layer_2", "Layer_3"), (1, 2, 3)),
        (("blau", "grün", "rot"), None),
        (("B4", "B3", "B2"), (1, 2, 3)),
        (("Band 1", "Band 2", "Band 3"), (1, 2, 3)),
        (("b1", "b2", "b3"), (1, 2, 3)),
        (("B2", "B3", "B4"), None),
        (("SR_B1", "SR_B2", "SR_B3"), None),
        (("B8", "B4", "B3"), None),
    ],
    ids=str,
)
def test_band_numbers_are_used_or_asked_about(tmp_path, described, colours):
    pixels = with_band(FOREST, FOREST[..., 0])[..., : len(described)]
    raster = read_header(write(tmp_path / "a.tif", pixels, names=described))
    assert raster.alpha is None
    if colours:
        assert raster.reading(None).colours == colours
    else:
        with pytest.raises(WiltwatchError, match=rf"{described[0]}.*--bands"):
            raster.reading(None)


def test_a_folder_says_what_was_taken_and_left(tmp_path):
    write(tmp_path / "small.tif", FOREST)
    (tmp_path / "photos").mkdir()
    for name in ("photos/1.JPG", "photos/2.JPG", "plan.png", "notes.txt"):
        (tmp_path / name).touch()
    with open_mosaic([tmp_path]) as mosaic:
        assert "took small.tif. Left 2 file(s) in photos/, plan.png." in mosaic.notes[0]


FIJI = "EPSG:32760"
ACROSS_180 = pyproj.Transformer.from_crs(4326, FIJI, always_xy=True).transform(180, -16.8)
HOME = Affine(0.1, 0, round(ACROSS_180[0]) - 32, 0, -0.1, round(ACROSS_180[1]))
LAYOUTS = [{}, {"tiled": True}, {"interleave": "band"}, {"blockysize": 9999}, {"bigtiff": "yes"}]


def in_crs(pixels, crs):
    """Warp to a grid that runs on past 180 degrees, as a GIS writes it."""
    if crs == FIJI:
        return pixels, HOME
    lon, lat = pyproj.Transformer.from_crs(FIJI, 4326, always_xy=True).transform(HOME.c, HOME.f)
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)
    size = 9e-7 if crs == "EPSG:4326" else 0.1
    grid = Affine(size, 0, x - 30 * size, 0, -size, y + 30 * size)
    columns, rows = np.meshgrid(*[np.arange(SIDE + 120) + 0.5] * 2)
    ground = pyproj.Transformer.from_crs(crs, FIJI, always_xy=True).transform(
        *grid @ (columns, rows)
    )
    at = [(plane - 0.5).astype("float32") for plane in ~HOME @ ground]
    return cv2.remap(pixels, *at, cv2.INTER_NEAREST), grid


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("same") / "model"
    return toy_model(
        folder, "segment", {"sick": SICK}, [LEAF, (40, 60, 35), (130, 190, 110)], blur=5
    )


@settings(max_examples=20, phases=[Phase.generate])
@given(
    layout=st.sampled_from(LAYOUTS),
    compress=st.sampled_from(["none", "lzw", "deflate", "zstd", "jpeg"]),
    gain=st.sampled_from([1, 1, 4, 16, 257, 1 / 255]),
    border=st.sampled_from([(0, 0, 0), (255, 255, 255), (128, 128, 128), SICK, "alpha", "mask"]),
    overviews=st.sampled_from([None, "fresh", "stale"]),
    names=st.sampled_from(
        [None, ("blue", "green", "red"), ("B02", "B03", "B04"), ("B2", "B3", "B4")]
    ),
    crs=st.sampled_from([FIJI, "EPSG:4326", "EPSG:3857"]),
)
def test_any_form_gives_the_same_trees(
    tmp_path_factory, model, layout, compress, gain, border, overviews, names, crs
):
    folder = tmp_path_factory.mktemp("form")
    pixels, grid = in_crs(FOREST, crs)
    pixels = np.pad(pixels, ((0, 96), (0, 96), (0, 0)))
    flown = pixels.any(axis=2)
    pixels[~flown] = SICK if isinstance(border, str) else border
    pixels = pixels[..., ::-1] if names else pixels
    options = layout | {"compress": "lzw" if compress == "jpeg" and gain != 1 else compress}
    if options["compress"] == "jpeg":
        options |= {"jpeg_quality": 90} | ({"blockysize": 832} if "blockysize" in layout else {})
    if border == "alpha":
        pixels, names = with_band(pixels, flown * 255), names and (*names, "")
        options |= {"alpha": "yes", "photometric": "rgb"}
    if gain != 1:
        pixels = (pixels.astype(float) * gain).astype("uint16" if gain > 1 else "float32")
    pixels, grid = pixels.repeat(2, 0).repeat(2, 1), grid @ Affine.scale(0.5)
    options["mask"] = flown.repeat(2, 0).repeat(2, 1) if border == "mask" else None
    path = folder / "a.tif"
    if overviews == "stale":
        add_overviews(write(path, pixels[::-1], grid, crs), beside=True)
    write(folder / "new.tif", pixels, grid, crs, names, **options).replace(path)
    if overviews == "fresh":
        add_overviews(path)
    if names and names[0] == "B2":
        with pytest.raises(WiltwatchError, match=r"B2, B3, B4.*--bands"):
            run_survey(path, folder / "out", model=model)
        return
    summary = run_survey(path, folder / "out", model=model)
    with open_survey(summary.folder) as survey:
        move = pyproj.Transformer.from_crs(survey.settings["crs"], FIJI, always_xy=True)
        found = np.column_stack(move.transform(*survey.trees().centres().T))
    assert len(found) == len(TREES)
    assert KDTree(found).query(np.column_stack(HOME @ (TREES + 0.5).T))[0].max() < 0.6
    assert summary.hectares == pytest.approx((SIDE / 1000) ** 2, rel=0.02)
