import json
from itertools import product

import cv2
import numpy as np
import pytest
import rasterio
import typer
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.enums import Resampling
from rasterio.warp import reproject, transform
from rasters import CRS, placed, write
from scene_products import CENTRE, HEIGHT, gaofen, gaofen_pixel, landsat, shrink, texture
from typer.testing import CliRunner

from wiltwatch import WiltwatchError
from wiltwatch.api.scenes import pansharpen
from wiltwatch.cli.bands import scenes as cli
from wiltwatch.kernels.nndiffuse import add_detail, diffuse, to_phases

FOUR = ("blue", "green", "red", "nir")
MIX = np.array([0.1, 0.3, 0.4, 0.2])


def by_the_equations(pan, bands, ratio, valid):
    """Return each pixel's weighted mean spectrum. `bands` is (rows, columns, bands)."""
    out, r = np.zeros((*pan.shape, bands.shape[2])), ratio
    for y, x in np.ndindex(pan.shape):
        row, column, gaps = y // r, x // r, np.abs(pan - pan[y, x])
        sums, distances, spectra = [], [], []
        for i, j in product(range(row - 1, row + 2), range(column - 1, column + 2)):
            if not (0 <= i < len(valid) and 0 <= j < valid.shape[1] and valid[i, j]):
                continue
            total = gaps[i * r : i * r + r, j * r : j * r + r].sum()
            if (i, j) != (row, column):
                ys = sorted((y, [row * r, y, row * r + r - 1][i - row + 1]))
                xs = sorted((x, [column * r, x, column * r + r - 1][j - column + 1]))
                total += gaps[ys[0] : ys[1] + 1, xs[0] : xs[1] + 1].sum()
            sums.append(total)
            distances.append(np.hypot((i + 0.5) * r - y - 0.5, (j + 0.5) * r - x - 0.5))
            spectra.append(bands[i, j])
        if sums:
            weights = np.exp(-np.array(sums) / max(min(sums), 1e-12))
            weights *= np.exp(-np.square(distances) / (0.62 * r) ** 2)
            out[y, x] = weights @ spectra / weights.sum()
    return out


def read(path):
    with rasterio.open(path) as file:
        return file.read(masked=True).transpose(1, 2, 0)


def pair(folder, true, ratio=4, dtype="f4", pan=None, **options):
    pan = (true @ MIX)[..., None] if pan is None else pan
    return [
        write(folder / "pan.tif", pan.astype(dtype), placed(1), **options),
        write(folder / "ms.tif", shrink(true, ratio).astype(dtype), placed(ratio), **options),
    ]


def error(found, true):
    return np.sqrt(np.mean((found - true) ** 2)) / true.mean()


@pytest.mark.parametrize("ratio", [2, 3, 4])
def test_plain_follows_the_equations(tmp_path, ratio):
    true = texture(7 * ratio, 9 * ratio, 4)
    pan = true @ MIX * texture(7 * ratio, 9 * ratio, 1, seed=1)[..., 0] ** 0.2
    pan[: 3 * ratio, : 3 * ratio] = 1  # level ground, where the least difference is 0
    paths = pair(tmp_path, true, ratio, pan=pan[..., None])
    done = pansharpen(paths, tmp_path / "out.tif", method="plain")
    bands = shrink(true, ratio)
    t = np.linalg.lstsq(bands.reshape(-1, 4), shrink(pan[..., None], ratio).ravel())[0]
    means = by_the_equations(pan, bands, ratio, np.ones((7, 9), bool))
    np.testing.assert_allclose(done.contributions, t, atol=1e-4)
    np.testing.assert_allclose(read(done.path), means * (pan / (means @ t))[..., None], rtol=1e-4)
    np.testing.assert_allclose(read(done.path).data @ done.contributions, pan, rtol=1e-5)


@given(st.integers(0, 2**32), st.integers(7, 9), st.integers(16, 21), st.sampled_from([1e-3, 6e4]))
def test_diffusion_leaves_out_empty_cells(seed, rows, columns, size):
    rng = np.random.default_rng(seed)
    pan, bands = size * rng.random((2 * rows, 2 * columns)), rng.random((rows, columns, 2))
    valid = rng.random((rows, columns)) > 0.3
    found = diffuse(to_phases(pan, 2), bands.transpose(2, 0, 1), valid)
    found = found.transpose(3, 1, 4, 2, 0).reshape(*pan.shape, 2)[-8:, -8:]
    expected = by_the_equations(pan[-8:, -8:], bands[-4:, -4:], 2, valid[-4:, -4:])
    kept = np.pad(valid[-3:-1, -3:-1], 1).repeat(2, 0).repeat(2, 1)
    np.testing.assert_allclose(found[kept], expected[kept], atol=2e-4)


@pytest.mark.parametrize("ratio", [2, 5])
def test_cubics_agree_with_opencv(ratio):
    cells = texture(12, 19, 1)[..., 0]
    phases = np.zeros((1, ratio, ratio, 12, 19), "f4")
    add_detail(phases, np.ones_like(phases[0]), np.array([3.0]), cells[None])
    large = cv2.resize(cells, None, fx=ratio, fy=ratio, interpolation=cv2.INTER_CUBIC)
    expected = 3 + to_phases(large, ratio)
    np.testing.assert_allclose(phases[0, ..., 2:-2, 2:-2], expected[..., 2:-2, 2:-2], atol=1e-5)


@pytest.mark.parametrize("method", ["plain", "faithful"])
def test_windows_leave_no_seams(tmp_path, monkeypatch, method):
    paths = pair(tmp_path, texture(90, 120, 4), 3)
    whole = read(pansharpen(paths, tmp_path / "a.tif", method=method).path)
    monkeypatch.setattr("wiltwatch.imagery.pansharpen.run.BLOCK", 29)
    np.testing.assert_allclose(
        read(pansharpen(paths, tmp_path / "b.tif", method=method).path), whole, rtol=1e-5
    )


@pytest.mark.parametrize("case", ["offset", "ratio", "crs", "misplaced"])
def test_grids_are_aligned(tmp_path, case):
    true = texture(200, 200, 4)
    paths = pair(tmp_path, true)
    aligned = error(read(pansharpen(paths, tmp_path / "a.tif").path), true)
    assert aligned < 0.4 * error(cv2.resize(shrink(true, 4), (200, 200)), true)
    place, crs = (
        {"offset": placed(1, 1.4, 2.7) @ Affine.scale(4), "ratio": placed(3.6)}.get(case),
        CRS,
    )
    if case == "crs":
        (x,), (y,) = transform(CRS, crs := "EPSG:32650", *zip(placed() @ (0, 0), strict=True))
        place = Affine(4, 0, x, 0, -4, y)
    if place:
        fine = np.zeros((4, 49 * 8, 49 * 8), "f4")
        grids = {"dst_transform": place @ Affine.scale(1 / 8), "dst_crs": crs}
        grids |= {"src_transform": placed(1), "src_crs": CRS, "dst_nodata": np.nan}
        reproject(true.transpose(2, 0, 1), fine, resampling=Resampling.cubic, **grids)
        write(paths[1], shrink(fine.transpose(1, 2, 0), 8), place, crs)
    else:
        write(paths[0], np.roll(true @ MIX, (-3, 9), (0, 1))[..., None], placed(1))
    done = pansharpen(paths, tmp_path / "b.tif")
    assert done.shift == pytest.approx((0, 0) if place else (9, -3), abs=0.1)
    inner = np.s_[20:-30, 20:-30]
    assert not read(done.path).mask[inner].any()
    assert error(read(done.path)[inner], true[inner]) < 1.35 * aligned


def test_an_unrelated_or_level_pan_is_not_moved(tmp_path):
    true = texture(160, 160, 4)
    for pan in (texture(160, 160, 1, seed=5), np.ones((160, 160, 1))):
        done = pansharpen(pair(tmp_path, true, pan=pan), tmp_path / "a.tif", overwrite=True)
        assert done.shift == (0, 0)
        assert error(shrink(read(done.path), 4), shrink(true, 4)) < 0.02


@pytest.mark.parametrize(
    ("dtype", "nodata"), [("u2", 0), ("u1", 255), ("i2", -9999), ("f4", -3.4e38), ("f4", np.nan)]
)
def test_nodata_names_and_scale_are_kept(tmp_path, dtype, nodata):
    true = 90 * texture(80, 80, 4)
    paths, empty = (
        pair(tmp_path, true.round(), dtype=dtype, nodata=nodata),
        np.zeros((80, 80), bool),
    )
    empty[8:20, 8:24] = empty[41:47, 50:53] = True
    with rasterio.open(paths[0], "r+") as pan, rasterio.open(paths[1], "r+") as file:
        pan.write(np.full((1, 6, 3), nodata, dtype), window=((41, 47), (50, 53)))
        file.write(np.full((4, 3, 4), nodata, dtype), window=((2, 5), (2, 6)))
        file.descriptions, file.scales, file.offsets = FOUR, [0.002] * 4, [-0.01] * 4
    with rasterio.open(pansharpen(paths, tmp_path / "out.tif").path) as file:
        assert (file.descriptions, file.scales[3], file.offsets[3]) == (FOUR, 0.002, -0.01)
        assert (file.dtypes[0], file.transform) == (np.dtype(dtype).name, placed(1))
    found = read(tmp_path / "out.tif")
    assert (found.mask == empty[..., None]).all()
    assert np.abs(found.data[~empty] / true[~empty] - 1).max() < 0.2


@pytest.mark.parametrize("hills", [False, True])
def test_a_gaofen_product_is_sharpened_on_the_map(tmp_path, hills):
    def ground(lon, lat):
        return HEIGHT + hills * 600 * np.sin(1500 * (lon - CENTRE[0])) * np.cos(900 * lat)

    place, terrain = Affine(5e-5, 0, CENTRE[0] - 0.004, 0, -5e-5, CENTRE[1] + 0.004), None
    if hills:
        heights = ground(*place @ tuple(np.indices((160, 160))[::-1] + 0.5))
        terrain = write(tmp_path / "dem.tif", heights[..., None], place, "EPSG:4326")
    true = np.array([330, 260, 170, 480]) * texture(320, 320, 4) ** 0.5
    folder = gaofen(tmp_path, shrink(true, 4), (true @ MIX)[..., None], pan_error=5)
    done = pansharpen(folder, tmp_path / "out.tif", terrain=terrain)
    assert (done.bands, done.ratio) == (list(FOUR), 4)
    assert np.hypot(*done.shift) == pytest.approx(5, abs=0.2)
    with rasterio.open(done.path) as file:
        assert file.tags()["DATE"] == "2016-08-26"
        points = file.xy(*np.indices(file.shape).reshape(2, -1))
        lon, lat = np.reshape(transform(file.crs, "EPSG:4326", *points), (2, *file.shape))
    x, y = np.array(gaofen_pixel(lon, lat, ground(lon, lat), 320), "f4") - 0.5
    inside, found = (abs(x - 160) < 150) & (abs(y - 160) < 150), read(done.path)
    assert not found.mask[inside].any() and found.mask[0, 0].all()
    assert error(found[inside], cv2.remap(true.astype("f4"), x, y, cv2.INTER_CUBIC)[inside]) < 0.015
    images = sorted(folder.glob("*.tiff"), reverse=True)
    again = pansharpen(images, tmp_path / "two.tif", terrain=terrain)
    np.testing.assert_array_equal(read(again.path), found)


def test_a_landsat_product_keeps_its_clouds_out(tmp_path):
    folder, app = landsat(tmp_path, level=1), typer.Typer()
    app.command()(cli.pansharpen)
    result = CliRunner().invoke(app, [str(folder), "-o", str(tmp_path / "a.tif"), "--json"])
    assert json.loads(result.output)["width"] == 99
    red = read(tmp_path / "a.tif")[..., 3]
    assert red.mask[:29].all() and not red.mask[30:, 10:].any() and (red == 12_000).all()
    assert (
        not read(pansharpen(folder, tmp_path / "b.tif", keep_clouds=True).path).mask[:, 10:].any()
    )


def test_mistakes_are_named(tmp_path):
    pan, bands = pair(tmp_path, texture(40, 40, 4))
    far = write(tmp_path / "far.tif", np.ones((10, 10, 4)), placed(4, 500))
    bare = write(tmp_path / "bare.tif", np.ones((10, 10, 4)), crs=None)
    for inputs, output, message in [
        ([bands, pan], "a.tif", "panchromatic image first"),
        ([pan, pan], "a.tif", "1 times as wide"),
        ([pan, far], "a.tif", "share no clear ground"),
        ([pan, bare], "a.tif", "no georeference"),
        ([pan], "a.tif", "or one product"),
        ([landsat(tmp_path)], "a.tif", "no panchromatic band"),
        ([pan, bands], "far.tif", "already exists"),
        ([pan, bands], "ms.tif", "one of the inputs"),
    ]:
        with pytest.raises(WiltwatchError, match=message):
            pansharpen(inputs, tmp_path / output)
    assert not (tmp_path / "a.tif").exists()


def test_the_real_pair_beats_bicubic_and_brovey(tmp_path, shared_data):
    with (
        rasterio.open(shared_data / "landsat/ms_example.tif") as file,
        rasterio.open(shared_data / "landsat/pan_example.tif") as source,
    ):
        true, pan = file.read().transpose(1, 2, 0).astype(float), np.zeros(file.shape)
        place = {"dst_transform": file.transform, "dst_crs": file.crs}
        reproject(rasterio.band(source, 1), pan, resampling=Resampling.average, **place)

    def scores(found):
        ergas = 50 * np.sqrt(np.mean(((found - true) ** 2).mean((0, 1)) / true.mean((0, 1)) ** 2))
        lengths = np.linalg.norm(found, axis=2) * np.linalg.norm(true, axis=2)
        return np.array([ergas, np.arccos(((found * true).sum(2) / lengths).clip(max=1)).mean()])

    paths = pair(tmp_path, true, 2, pan=pan[..., None])
    ours = scores(read(pansharpen(paths, tmp_path / "out.tif").path).data.astype(float))
    bicubic = cv2.resize(shrink(true, 2), None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    assert (ours < scores(bicubic)).all()
    assert (ours < scores(bicubic * (pan / bicubic.mean(2))[..., None])).all()
