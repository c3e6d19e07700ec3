import shutil

import cv2
import numpy as np
import pytest
import rasterio
from band_flights import (
    COUNTS,
    FLOWN,
    LIGHT,
    NAMES,
    PICTURE,
    PIX4D,
    SIDE,
    TERRA,
    band_files,
    terra,
    whole,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from rasters import placed, with_band, write

from wiltwatch import WiltwatchError, open_survey
from wiltwatch.core.progress import silent
from wiltwatch.imagery.io.band_pictures import open_tiff, read_named
from wiltwatch.imagery.mosaic.reader import open_mosaic
from wiltwatch.imagery.spectral.names import VIEW, band_in_name
from wiltwatch.survey.common.imagery_links import imagery_names, open_imagery, relink
from wiltwatch.survey.mosaic.blank import create_blank_survey


@pytest.mark.parametrize(
    ("pixels", "nodata", "scale"),
    [
        (with_band(PICTURE, 77), 0, 1),
        (COUNTS, 65535, 1),
        (COUNTS, 0, 2e-5),
        (COUNTS.astype("int16"), -9999, 1),
        (LIGHT, -10_000, 1),
        (LIGHT.astype("float64"), np.nan, 1),
    ],
)
def test_a_mosaic_gives_the_values_that_training_reads(tmp_path, pixels, nodata, scale):
    pixels = np.where(FLOWN[..., None], pixels, np.array(nodata, pixels.dtype))
    path = write(tmp_path / "a.tif", pixels, names=NAMES, nodata=nodata, photometric="minisblack")
    if scale != 1:
        with rasterio.open(path, "r+") as file:
            file.scales, file.offsets = [scale] * 4, [-0.01, 0, 0.1, 0.2]
    with open_tiff(path) as file:
        expected = read_named(file, ("nir", "green"), None)
    got, imaged = whole(path, wanted=("nir", "green"))
    assert got.dtype == expected.dtype and np.array_equal(got, expected)
    assert np.array_equal(imaged, FLOWN)


@settings(max_examples=8)
@given(st.floats(0.06, 0.35), st.floats(0, 9), st.sampled_from(["uint16", "float32"]))
def test_any_grid_keeps_values_up_to_the_edge(tmp_path_factory, metres, shift, dtype):
    path = tmp_path_factory.mktemp("deep") / "a.tif"
    pixels = with_band(COUNTS, 9000).astype(dtype)
    write(path, pixels, placed(column=shift), names=(*NAMES, "blue"), mask=FLOWN)
    with (
        open_mosaic([path], metres, wanted=("blue", *NAMES)) as mosaic,
        rasterio.open(path) as file,
    ):
        got, imaged = mosaic.read(0, 0, mosaic.width, mosaic.height)
        grid = {name: getattr(mosaic, name) for name in ("crs", "transform", "width", "height")}
        with WarpedVRT(file, resampling=Resampling.cubic, **grid) as warped:
            nir = warped.read(4).astype(float)
    assert not got[~imaged].any() and (imaged != (nir > 0)).mean() < 0.03
    assert np.abs(got[imaged, 0] / 9000 - 1).max() < 0.01
    assert np.abs(got[..., 4] - nir)[imaged & (nir > 0)].mean() < 0.01 * nir.max()


@pytest.mark.parametrize("overlap", [0, 50])
def test_several_flights_of_band_files_join_without_a_seam(tmp_path, overlap):
    band_files(tmp_path, [f"west_{name}" for name in NAMES], LIGHT[:, : 151 + overlap])
    band_files(tmp_path, [f"east_{n}" for n in NAMES], LIGHT[:, 151:], transform=placed(column=151))
    assert np.array_equal(whole(tmp_path)[0], LIGHT)
    got, imaged = whole(tmp_path, resolution=0.2)
    halved = cv2.resize(LIGHT, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    assert imaged.all() and np.abs(got / halved - 1).max() < 0.03


def test_terras_folder_gives_each_job_what_suits_it(tmp_path):
    files = sorted(terra(tmp_path / "map").iterdir(), reverse=True)
    for given_as in ([tmp_path], [tmp_path / "map"], files):
        got, imaged = whole(*given_as, wanted=("nir", "red"))
        assert np.array_equal(got, LIGHT[..., [3, 1]] * FLOWN[..., None])
        assert np.array_equal(imaged, FLOWN)
    for wanted in (None, VIEW):
        assert np.array_equal(whole(tmp_path, wanted=wanted)[0], PICTURE * FLOWN[..., None])
    with pytest.raises(WiltwatchError, match="imagery with"):
        whole(tmp_path, wanted=("blue", "nir"))  # the picture's blue is in other units


def test_pix4d_and_opendronemap_projects_are_found(tmp_path):
    inner = tmp_path / "pix4d/4_index/reflectance"
    band_files(inner, PIX4D, np.where(FLOWN[..., None], LIGHT, -10_000), nodata=-10_000)
    band_files(inner, [stem.replace("transparent", "noalpha") for stem in PIX4D])
    (inner := tmp_path / "odm/odm_orthophoto").mkdir(parents=True)
    names = ("Green", "Red", "RedEdge", "NIR", None)
    for name, alpha in [("odm_orthophoto", FLOWN * 255), ("odm_orthophoto.original", 255)]:
        write(inner / f"{name}.tif", with_band(LIGHT, alpha), names=names)
    for project in ("pix4d", "odm"):
        assert np.array_equal(whole(tmp_path / project)[0], LIGHT * FLOWN[..., None])


@pytest.mark.parametrize("pixels", [COUNTS, LIGHT])
def test_band_files_may_have_alpha_and_their_own_grids(tmp_path, pixels):
    for place, name in enumerate(NAMES[:3]):
        write(tmp_path / f"a_{name}.tif", with_band(pixels[..., place], FLOWN * 255), alpha="yes")
    coarse = cv2.resize(pixels[:300, :, 3], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    write(tmp_path / "a_nir.tif", coarse[..., None], placed(0.2))
    got, imaged = whole(tmp_path)
    assert np.array_equal(imaged[:300], FLOWN[:300]) and not imaged[300:].any()
    assert np.array_equal(got[imaged, :3], pixels[imaged, :3])
    assert np.abs(got[imaged, 3] / pixels[imaged, 3] - 1).mean() < 0.003


def test_band_files_are_read_from_their_overviews_while_those_are_right(tmp_path):
    for path in band_files(tmp_path, TERRA, tiled=True):
        with rasterio.open(path, "r+") as file:
            file.build_overviews([2, 4], Resampling.average)
    expected = cv2.resize(LIGHT, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    assert np.allclose(whole(tmp_path, resolution=0.4)[0][-80:], expected, atol=1e-5)
    with open_mosaic([tmp_path], 0.4, wanted=NAMES) as mosaic:
        assert mosaic._sources[0].chunks._level == 1
    for path in tmp_path.glob("*.tif"):
        with rasterio.open(path, "r+") as file:
            file.write(file.read() / 2)
    assert np.allclose(whole(tmp_path, resolution=0.4)[0][-80:], expected / 2, atol=1e-5)


@pytest.mark.parametrize(
    ("stem", "band"),
    [
        ("result_RedEdge", "rededge"),
        ("green valley_index_red_edge", "rededge"),
        ("果园-NIR (1)", "nir"),
        ("site_R", "red"),
        ("red_hill_dsm", ""),
        ("plot_b_2024", ""),
        ("plot_a", ""),
        ("redwood", ""),
    ],
)
def test_bands_are_found_in_file_names(stem, band):
    assert band_in_name(stem)[0] == band


def test_the_option_names_band_files_but_cannot_contradict_them(tmp_path):
    plain = band_files(tmp_path / "plain", "4321")
    assert np.array_equal(whole(*plain, bands=NAMES)[0], LIGHT)
    with pytest.raises(WiltwatchError, match="--bands"):
        whole(*plain)
    with pytest.raises(WiltwatchError, match="4 files"):
        whole(*plain, bands=NAMES[:3])
    with pytest.raises(WiltwatchError, match=r"result_NIR\.tif red, but"):
        whole(*sorted(band_files(tmp_path, TERRA)), bands=NAMES)


@pytest.mark.parametrize("options", [{"alpha": "yes"}, {"photometric": "minisblack"}])
def test_alpha_is_never_taken_for_nir(tmp_path, options):
    path = write(tmp_path / "a.tif", with_band(PICTURE, FLOWN * 255), **options)
    with pytest.raises(WiltwatchError, match="blue, alpha"):
        whole(path, wanted=["nir"])
    with pytest.raises(WiltwatchError, match="transparency"):
        whole(path, wanted=["nir"], bands=["red", "green", "blue", "nir"])
    got, imaged = whole(path, wanted=["nir"], bands=["nir", "red", "green"])
    assert np.array_equal(got[..., 0], PICTURE[..., 0] * FLOWN) and np.array_equal(imaged, FLOWN)


@pytest.mark.parametrize(
    ("pixels", "grid", "cure"),
    [(COUNTS, placed(), "units differ"), (LIGHT, placed(column=5000), "same ground")],
)
def test_bands_that_do_not_belong_together_are_refused(tmp_path, pixels, grid, cure):
    band_files(tmp_path, TERRA[:3])
    write(tmp_path / "result_NIR.tif", pixels[..., 3:], grid)
    with pytest.raises(WiltwatchError, match=cure):
        whole(tmp_path)


def test_ground_without_the_wanted_bands_is_not_silently_skipped(tmp_path):
    band_files(tmp_path, TERRA)
    write(tmp_path / "next field.tif", PICTURE, placed(column=SIDE))
    with pytest.raises(WiltwatchError, match="next field"):
        whole(tmp_path)


def test_people_see_false_colour_in_one_tone(tmp_path):
    band_files(tmp_path, TERRA)
    with pytest.raises(WiltwatchError, match="imagery with blue"):
        whole(tmp_path, wanted=None)
    shown = whole(tmp_path, wanted=VIEW)[0]
    red, green, blue = shown.mean(axis=(0, 1))
    assert red > 200 and 60 < green < blue < 200
    with open_mosaic([tmp_path], wanted=NAMES) as mosaic:
        assert set(mosaic.bands) == set(NAMES)
        assert np.allclose(mosaic.sample().mean(axis=0), LIGHT.mean(axis=(0, 1)), rtol=0.02)
        corner = mosaic.view(mosaic.read(0, 0, 20, 20)[0])
    assert np.abs(corner.astype(int) - shown[:20, :20]).max() <= 2
    grey = whole(tmp_path / "result_NIR.tif", wanted=VIEW)[0]
    assert not np.ptp(grey, axis=2).any() and grey.std() > 10


def test_a_survey_of_band_files_is_relinked(tmp_path):
    band_files(tmp_path / "map", TERRA)
    write(tmp_path / "map/dsm.tif", LIGHT[..., :1])
    expected = whole(tmp_path / "map", wanted=VIEW)[0]
    create_blank_survey([tmp_path / "map"], tmp_path / "out", ["tree"], None, None, silent)
    moved = shutil.move(tmp_path / "map", tmp_path / "disk")
    with open_survey(tmp_path / "out") as survey:
        assert sorted(imagery_names(survey)) == sorted(f"{stem}.tif" for stem in TERRA)
        (moved / "result_NIR.tif").rename(tmp_path / "a_nir.tif")
        with pytest.raises(WiltwatchError, match="does not hold result_NIR"):
            relink(survey, [moved])
        relink(survey, [moved, tmp_path / "a_nir.tif"])
        with open_imagery(survey) as mosaic:
            assert np.array_equal(mosaic.read(0, 0, SIDE, SIDE)[0], expected)
