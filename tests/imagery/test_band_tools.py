import json
import shutil

import numpy as np
import pytest
import rasterio
import spyndex
import typer
from band_flights import COUNTS, FLOWN, LIGHT, NAMES, PICTURE, band_files, terra, whole
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.control import GroundControlPoint
from rasters import CRS, placed, with_band, write
from scene_products import landsat, sentinel
from typer.testing import CliRunner

from wiltwatch import WiltwatchError, open_survey
from wiltwatch.api.bands import compute_indices, make_composite, stack_bands
from wiltwatch.cli.bands import tools
from wiltwatch.core.progress import silent
from wiltwatch.imagery.io.opening import open_quietly
from wiltwatch.imagery.spectral.indices import _SYMBOLS, find_index
from wiltwatch.survey.common.imagery_links import open_imagery, relink
from wiltwatch.survey.mosaic.blank import create_blank_survey

GREEN, RED, EDGE, NIR = LIGHT.transpose(2, 0, 1).astype(float)
NDVI = (NIR - RED) / (NIR + RED)
SAVI = 1.5 * (NIR - RED) / (NIR + RED + 0.5)


def read(path):
    with open_quietly(path) as file:
        return file.read()


def run(*words):
    app = typer.Typer()
    for command in (tools.stack, tools.index, tools.composite):
        app.command()(command)
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False).output


def test_every_index_agrees_with_spyndex():
    random = np.random.default_rng(0)
    values = {symbol: random.uniform(0.05, 0.9, 20) for symbol in _SYMBOLS}
    planes = {_SYMBOLS[symbol]: plane for symbol, plane in values.items()}
    constants = {name: random.uniform(0.2, 2) for name in spyndex.constants}
    known = values | constants
    for a, b in ("NN", "NR", "NB", "NL", "GG", "GR", "GB"):
        pair = {"a": known[a], "b": known[b], "sigma": known["sigma"]}
        known[f"k{a}{b}"] = spyndex.computeKernel("RBF", pair)
    for name in spyndex.indices:
        with np.errstate(all="ignore"):
            expected = spyndex.computeIndex(name, dict(known))
        assert np.allclose(find_index(name, constants).compute(planes), expected, equal_nan=True)
    assert len(spyndex.indices) > 200


@pytest.mark.parametrize(
    ("name", "degree"),
    [("ndvi", 0), ("g/r", 0), ("kndvi", 0), ("nir-r", 1), ("savi", None), ("evi", None)],
)
def test_indices_know_whether_units_matter(name, degree):
    assert find_index(name).degree == degree


def test_the_papers_indices_from_terras_folder(tmp_path):
    expected = {
        **{"ndvi": NDVI, "gndvi": (NIR - GREEN) / (NIR + GREEN), "savi": SAVI, "nir-r": NIR - RED},
        **{"g/r": GREEN / RED, "nir/r": NIR / RED, "ndre": (NIR - EDGE) / (NIR + EDGE)},
        **{"kndvi": np.tanh(NDVI**2), "gsavi": 1.5 * (NIR - GREEN) / (NIR + GREEN + 0.5)},
    }
    output, names = tmp_path / "a.tif", ",".join(expected).upper()
    said = run("index", terra(tmp_path / "map"), "--name", names, "-o", output, "--json")
    assert json.loads(said)["bands"] == list(expected) and "dsm.tif" in said
    with rasterio.open(output) as file:
        assert (file.crs, file.transform, file.descriptions) == (CRS, placed(), tuple(expected))
        assert np.isnan(file.nodata)
        wanted = np.where(FLOWN, [*expected.values()], np.nan)
        assert np.allclose(file.read(), wanted, 1e-5, equal_nan=True)


def test_counts_never_pass_for_reflectance(tmp_path):
    path, output = write(tmp_path / "a.tif", COUNTS, names=NAMES), tmp_path / "out.tif"
    floats = write(tmp_path / "b.tif", COUNTS.astype("float32"), names=NAMES)
    for counts in (path, floats):
        with pytest.raises(WiltwatchError, match="--full-scale"):
            compute_indices(counts, output, "ndvi,savi")
    assert "own counts" in compute_indices(path, output, "nir-r").notes[0]
    assert np.array_equal(read(output)[0], COUNTS[..., 3] - COUNTS[..., 1])
    options = ("--full-scale", 40_000, "--constant", "L=25e-2", "--overwrite")
    run("index", path, "--name", "savi", "-o", output, *options)
    assert np.allclose(read(output), 1.25 * (NIR - RED) / (NIR + RED + 0.25), atol=1e-3)
    with rasterio.open(path, "r+") as file:
        file.write(COUNTS.transpose(2, 0, 1) + 4000)
        file.scales, file.offsets = [1 / 40_000] * 4, [-0.1] * 4
    compute_indices(path, output, "savi,ndvi", overwrite=True)
    assert np.allclose(read(output), [SAVI, NDVI], atol=1e-3)


def test_nodata_in_one_band_and_division_by_zero_give_nodata(tmp_path):
    pixels = np.array([[[10, 30], [-9, 30], [0, 30], [30, 10]]], "int16")
    path = write(tmp_path / "a.tif", pixels, names=("red", "nir"), nodata=-9)
    compute_indices(path, tmp_path / "b.tif", "nir/r,ndvi")
    expected = [[[3, np.nan, np.nan, 1 / 3]], [[0.5, np.nan, 1, -0.5]]]
    assert np.allclose(read(tmp_path / "b.tif"), expected, equal_nan=True)


@settings(max_examples=6)
@given(
    st.sampled_from(["uint8", "uint16", "int16", "uint32", "float32", "float64"]),
    st.sampled_from([{}, {"tiled": True}, {"nodata": 7}, {"mask": np.tile(FLOWN, (2, 2))}]),
    st.permutations(range(4)),
)
def test_a_stack_changes_no_value(tmp_path_factory, dtype, options, order):
    folder, pixels = tmp_path_factory.mktemp("stack"), np.tile(LIGHT * 300, (2, 2, 1)).astype(dtype)
    pixels[:40, :40] = 255  # a white roof
    files = band_files(folder, [f"a&b {name}" for name in NAMES], pixels, **options)
    stack_bands([files[place] for place in order], folder / "out.tif")
    with rasterio.open(folder / "out.tif") as file:
        assert file.descriptions == tuple(NAMES[place] for place in order)
        assert (file.dtypes[0], file.crs, file.transform) == (dtype, CRS, placed())
        got = file.read(masked=True)
    for plane, place in zip(got, order, strict=True):
        with rasterio.open(files[place]) as file:
            expected = file.read(1, masked=True)
        assert np.array_equal(plane.filled(3), expected.filled(3))


def test_a_picture_and_a_band_file_stack_and_keep_the_cut_out(tmp_path):
    picture = write(tmp_path / "a.tif", with_band(PICTURE, FLOWN * 255), alpha="yes")
    nir = write(tmp_path / "b.tif", PICTURE[..., :1])
    stack_bands([picture, nir], tmp_path / "c.tif", bands=["red", "green", "blue", "nir"])
    got, imaged = whole(tmp_path / "c.tif", wanted=("nir", "blue"))
    assert np.array_equal(imaged, FLOWN) and np.array_equal(got[FLOWN], PICTURE[FLOWN][:, [0, 2]])


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("points", [None, [GroundControlPoint(n, 9, 5, n) for n in range(3)]])
def test_plain_tiffs_keep_what_georeference_they_have(tmp_path, points):
    ties = {"gcps": points, "crs": CRS} if points else {}
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 320, 320, 4, dtype="float32", **ties
    ) as file:
        file.write(LIGHT.transpose(2, 0, 1))
    compute_indices(tmp_path / "a.tif", tmp_path / "b.tif", bands=NAMES)
    with rasterio.open(tmp_path / "b.tif") as file:
        assert file.transform.is_identity and not file.crs
        assert [point.row for point in file.gcps[0]] == ([0, 1, 2] if points else [])
        assert np.allclose(file.read(1), NDVI, atol=1e-6)


def test_a_composite_is_a_picture_that_can_be_matched_on_other_imagery(tmp_path):
    pixels = np.where(FLOWN[..., None], LIGHT, 0)
    path = write(tmp_path / "a.tif", pixels, names=("green", "red", "blue", "nir"))
    said = run("composite", path, "--name", "pine", "-o", tmp_path / "b.tif")
    got, imaged = whole(tmp_path / "b.tif", wanted=None)
    assert np.array_equal(imaged, FLOWN)
    for colour, plane in enumerate((RED / GREEN, NIR, EDGE)):
        expected = np.interp(plane, np.percentile(plane[FLOWN], (2, 98)), (1, 254))
        assert np.abs(got[..., colour] - expected)[FLOWN].max() < 6
    run("composite", path, "--name", "rgri,nir,b", "-o", tmp_path / "c.tif", said.split()[-1])
    assert np.array_equal(read(tmp_path / "c.tif"), read(tmp_path / "b.tif"))
    with pytest.raises(WiltwatchError, match="imagery with nir"):
        compute_indices(tmp_path / "b.tif", tmp_path / "d.tif")


@pytest.mark.parametrize(
    ("job", "output", "options", "cure"),
    [
        (compute_indices, "b.tif", {"names": "ndvii2x"}, "Try"),
        (compute_indices, "b.tif", {"names": "evi"}, "imagery with blue"),
        (compute_indices, "b.tif", {"names": "ndgi"}, "--constant lambdaN="),
        (compute_indices, "b.tif", {"names": "savi", "constants": {"l": 1}}, "letter case"),
        (compute_indices, "b.tif", {"names": "savi", "constants": {"L": "x"}}, "a number"),
        (compute_indices, "b.tif", {"full_scale": 0}, "above 0"),
        (compute_indices, "b.png", {}, r"\.tif"),
        (compute_indices, "a.tif", {}, "--overwrite"),
        (stack_bands, "a.tif", {"overwrite": True}, "one of the inputs"),
        (make_composite, "b.tif", {"names": "nir,red"}, "three"),
        (make_composite, "b.tif", {"ranges": [(1, 0)] * 3}, "rising"),
    ],
)
def test_mistakes_get_a_cure_and_write_nothing(tmp_path, job, output, options, cure):
    path = write(tmp_path / "a.tif", LIGHT, names=NAMES)
    with pytest.raises(WiltwatchError, match=cure):
        job(path, tmp_path / output, **options)
    assert list(tmp_path.iterdir()) == [path] and len(read(path)) == 4


def test_outputs_beside_the_band_files_do_not_disturb_the_next_job(tmp_path):
    terra(tmp_path)
    stack_bands(tmp_path, tmp_path / "all.tif")
    make_composite(tmp_path, tmp_path / "false.tif", "citrus")
    compute_indices(tmp_path, tmp_path / "vigour_nir-r.tif", "nir-r")
    compute_indices(tmp_path, tmp_path / "vigour.tif")
    assert np.allclose(read(tmp_path / "vigour.tif")[0, FLOWN], NDVI[FLOWN], atol=1e-6)
    assert np.array_equal(whole(tmp_path)[0][FLOWN], LIGHT[FLOWN])
    assert np.array_equal(whole(tmp_path, wanted=None)[0][FLOWN], PICTURE[FLOWN])


@pytest.mark.parametrize("deliver", [landsat, sentinel])
def test_products_are_taken_as_delivered(tmp_path, deliver):
    (downloads := tmp_path / "downloads").mkdir()
    deliver(downloads)
    stack_bands(downloads, tmp_path / "stack.tif")
    compute_indices(downloads, tmp_path / "savi.tif", "savi")
    pixels, imaged = whole(downloads, wanted=("nir", "red"))
    assert np.array_equal(whole(tmp_path / "stack.tif", wanted=("nir", "red"))[0], pixels)
    nir, red = pixels[imaged].T
    savi = read(tmp_path / "savi.tif")
    assert np.isnan(savi).any() and 0 < nir.mean() < 1  # clouds, and reflectance
    assert np.nanmean(savi) == pytest.approx((1.5 * (nir - red) / (nir + red + 0.5)).mean(), 1e-3)
    create_blank_survey([downloads], tmp_path / "out", ["tree"], None, None, silent)
    with open_survey(tmp_path / "out") as survey:
        relink(survey, [shutil.move(downloads, tmp_path / "disk")])
        with open_imagery(survey) as mosaic:
            shown, seen = mosaic.read(0, 0, mosaic.width, mosaic.height)
    assert np.array_equal(seen, imaged) and shown[seen].mean() > 60


def test_a_real_raw_capture_is_stacked_before_anything_else(shared_data, tmp_path):
    raw = sorted((shared_data / "band-frames").glob("IMG_0001_*"))
    with pytest.raises(WiltwatchError, match="bands stack"):
        compute_indices(raw, tmp_path / "a.tif", bands=["blue", "green", "red", "nir", "re"])
    with pytest.raises(WiltwatchError, match="2 captures"):
        stack_bands(shared_data / "band-frames", tmp_path / "a.tif")
    done = stack_bands(shared_data / "band-frames", tmp_path / "all")
    assert [path.name for path in done.paths] == ["DJI.tif", "IMG_0001.tif"]
    compute_indices(done.paths[1], tmp_path / "a.tif")
    assert np.nanpercentile(read(tmp_path / "a.tif"), 90) > 0.7  # an orchard in leaf
