import json
import math
import shutil
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import numpy as np
import pytest
import rasterio
import typer
from affine import Affine
from rasterio.warp import transform
from rasters import write
from scene_products import CENTRE, GAOFEN, HEIGHT, gaofen, gaofen_pixel, landsat, sentinel, texture
from typer.testing import CliRunner

from wiltwatch import WiltwatchError
from wiltwatch.api.scenes import rank_scenes
from wiltwatch.cli.bands.scenes import scenes
from wiltwatch.imagery.satellite import delivery
from wiltwatch.imagery.satellite.clouds import CLEAR, CLOUD, estimate_clouds
from wiltwatch.imagery.satellite.detect import is_product
from wiltwatch.imagery.satellite.gaofen import sunlight
from wiltwatch.imagery.satellite.sources import product_source

FOUR = ("blue", "green", "red", "nir")
FOREST = np.array([330, 260, 170, 480])


def load(path, terrain=None):
    """Return each band's scaled values by name, NaN where empty."""
    with rasterio.open(product_source(path, terrain)) as file:
        values = file.read(masked=True).astype(float).filled(np.nan)
        bands = zip(file.descriptions, values, file.scales, file.offsets, strict=True)
        return {name: plane * scale + offset for name, plane, scale, offset in bands}


@pytest.mark.parametrize(
    ("craft", "level", "form", "red", "swir2", "count"),
    [
        ("LC08", 2, "txt", 0.13, 0.2125, 7),
        ("LC09", 1, "xml", 0.28, 0.4, 7),
        ("LE07", 2, "json", 0.1025, 0.2125, 6),
        ("LT05", 1, "txt", 0.1, 0.26, 6),
    ],
)
def test_landsat_gives_reflectance_without_cloud(tmp_path, craft, level, form, red, swir2, count):
    bands = load(landsat(tmp_path, craft, level, form))
    assert len(bands) == count
    assert (bands["red"][20, 20], bands["swir2"][20, 20]) == pytest.approx((red, swir2))
    seen = np.zeros((40, 50), bool)
    seen[15:, 5:] = True
    assert all((np.isfinite(plane) == seen).all() for plane in bands.values())


@pytest.mark.parametrize(
    ("level", "baseline", "offset", "mask"),
    [
        ("2A", "05.09", -0.1, "SCL"),
        ("2A", "02.14", 0, "SCL"),
        ("1C", "04.00", -0.1, "MSK_CLASSI"),
        ("1C", "03.01", 0, "MSK_CLOUDS"),
    ],
)
def test_sentinel_gives_reflectance_without_cloud(tmp_path, level, baseline, offset, mask):
    bands = load(folder := sentinel(tmp_path, level, baseline))
    expected = {"blue": 0.21, "rededge": 0.24, "nir": 0.27, "nir2": 0.28, "swir2": 0.32}
    assert {name: bands[name][40, 40] - offset for name in expected} == pytest.approx(expected)
    seen = np.zeros((72, 72), bool)
    seen[18:, 12:] = True
    assert all((np.isfinite(plane) == seen).all() for plane in bands.values())
    [scene] = rank_scenes(folder)
    assert (scene.cloud, scene.method, scene.sensor) == (0.25, mask, "Sentinel-2B MSI")


def test_a_clear_old_sentinel_product_has_an_empty_mask(tmp_path):
    folder = sentinel(tmp_path, "1C", "02.06")
    next(folder.rglob("*.gml")).write_text('<eop:Mask xmlns:eop="http://www.opengis.net/eop/2.0"/>')
    assert rank_scenes(folder)[0].clear == 1


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "metadata", "nested", "renamed"])
@pytest.mark.parametrize("maker", [landsat, sentinel, gaofen])
def test_every_form_of_delivery_reads_alike(tmp_path, maker, form):
    parent = tmp_path / "影像 & more"
    folder = maker(parent, FOREST * texture(32, 32, 4)) if maker is gaofen else maker(parent)
    expected, inner = load(folder), folder.name if maker is sentinel else "."
    if form == "metadata":
        path = next(p for p in folder.iterdir() if p.suffix in (".xml", ".txt"))
    elif form == "nested":
        path = shutil.copytree(folder, tmp_path / folder.name / folder.name).parent
    elif form == "renamed":
        path = shutil.copytree(folder, tmp_path / "july")
    else:
        root = parent if maker is sentinel else folder
        path = parent / shutil.make_archive(tmp_path / folder.name, form, root, inner)
    assert is_product(path)
    np.testing.assert_equal(load(path), expected)


def test_other_imagery_is_no_product_and_loads_nothing(tmp_path):
    band = next(landsat(tmp_path).glob("*B4.TIF"))
    others = [tmp_path, band, tmp_path / "photos.zip", tmp_path / f"{GAOFEN}-MSS1_ortho.tif"]
    assert not any(map(is_product, others))
    code = "import sys, wiltwatch.imagery.satellite.detect; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("hills", [False, True])
def test_gaofen_lies_where_its_camera_says(tmp_path, hills):
    rows, columns = np.indices((100, 100)) + 0.5
    ramps = np.dstack([10 + 0 * rows, 100 * columns, 100 * rows, 10 + 0 * rows])
    folder, terrain = gaofen(tmp_path, ramps), None

    def ground(lon):
        return 2000 + 3e5 * (lon - CENTRE[0]) if hills else HEIGHT

    if hills:
        place = Affine(0.0002, 0, CENTRE[0] - 0.005, 0, -0.0002, CENTRE[1] + 0.005)
        heights = np.tile(ground(place.c + (np.arange(50) + 0.5) * place.a), (50, 1))
        terrain = write(tmp_path / "dem.tif", heights[..., None], place, "EPSG:4326")
    with rasterio.open(product_source(folder, terrain)) as file:
        assert (file.crs, file.descriptions, file.res) == ("EPSG:32651", FOUR, (3.4, 3.4))
        assert file.scales == (1,) * 4 and file.tags()["UNITS"] == "counts"
        found, (rows, columns) = file.read() / 100, np.indices(file.shape).reshape(2, -1)
        lon, lat = np.array(transform(file.crs, "EPSG:4326", *file.xy(rows, columns)))
    expected = np.array(gaofen_pixel(lon, lat, ground(lon), 100))
    inside = (np.abs(expected - 50) < 47).all(axis=0)
    assert inside.sum() > 8000
    assert np.abs(found[1:3].reshape(2, -1) - expected)[:, inside].max() < 0.06
    assert not found.reshape(4, -1)[:, (np.abs(expected - 50) > 51).any(axis=0)].any()


def test_terrain_must_lie_under_the_scene(tmp_path):
    folder = gaofen(tmp_path, np.ones((16, 16, 4)))
    with pytest.raises(WiltwatchError, match="does not lie under"):
        product_source(folder, write(tmp_path / "dem.tif", np.ones((9, 9, 1))))


def test_sunlight_matches_a_landsat_scene():
    """USGS gives 57.844 degrees and 0.9849984 AU for path 10, row 65 on this day."""
    light = sunlight(datetime(2022, 1, 29, 15, 28, 34), -80.04, -7.23)
    assert light == pytest.approx(math.sin(math.radians(57.844)) / 0.9849984**2, rel=0.002)
    beijing, utc = (sunlight(datetime(2016, 8, 26, hour), *CENTRE) for hour in (11, 3))
    assert beijing == utc


def test_gaofen_is_calibrated_only_by_the_right_years_gains(tmp_path):
    folder = gaofen(tmp_path, np.ones((32, 32, 4)) * FOREST)
    entry = {"gain": [0.13, 0.15, 0.14, 0.16], "irradiance": [1940, 1850, 1540, 1080]}
    (tmp_path / "gains.json").write_text(json.dumps({"GF2 PMS1 2015": entry}))
    with pytest.raises(WiltwatchError, match="no gains for GF2 PMS1 2016"):
        product_source(folder)
    (tmp_path / "gains.json").write_text(json.dumps({"gf2 pms1 2016": entry}), "utf-8-sig")
    light = math.sin(math.radians(57.2)) / 1.0105**2
    nir = math.pi * 0.16 * 480 / 1080 / light
    assert np.nanmedian(load(folder)["nir"]) == pytest.approx(nir, rel=0.01)


def test_gaofen_clouds_are_estimated_and_left_out(tmp_path):
    pixels = FOREST * texture(100, 100, 4) ** 0.3
    pixels[30:70, 30:70] = 1000
    pixels[5:15, 5:15] = 560, 640, 700, 750  # bare soil
    folder = gaofen(tmp_path / "some", pixels)
    blue = load(folder)["blue"]
    assert np.isnan(blue[len(blue) // 2, len(blue) // 2]) and 540 < np.nanmax(blue) < 650
    overcast = gaofen(tmp_path / "all", np.full((32, 32, 4), 1000))
    assert [scene.cloud for scene in rank_scenes([overcast, folder])] == [0.16, 1]


def test_real_clouds_are_found(shared_data):
    november, july = rank_scenes(sorted(shared_data.glob("landsat/LE07*")))
    assert november.cloud == 0 and "07-20" in july.path.name and 0.015 < july.cloud < 0.05
    with rasterio.open(july.path) as file:
        states, blue = estimate_clouds(july.path, file, file.descriptions), file.read(1)
    assert (states[blue == 255] == CLOUD).mean() > 0.97
    assert (states[165:205, 110:290] == CLEAR).all()  # the forest on the ridge


@pytest.mark.parametrize("unit", [1, 10_000])
def test_snow_soil_and_specks_are_not_cloud(tmp_path, unit):
    pixels = np.ones((60, 60, 1)) * (0.02, 0.04, 0.03, 0.3, 0.15)
    pixels[:6], pixels[10:16] = (0.7, 0.7, 0.7, 0.7, 0.5), (0.9, 0.9, 0.9, 0.8, 0.05)
    pixels[20:26], pixels[40, 40] = (0.2, 0.3, 0.38, 0.42, 0.5), 0.8
    path = write(tmp_path / "a.tif", (pixels * unit).astype("f4"))
    assert rank_scenes(path, bands=[*FOUR, "swir1"])[0].cloud == 0.1


def test_scenes_are_ranked_once_each(tmp_path):
    cloudy, clear = (
        landsat(tmp_path, "LC08", cloudy_rows=20),
        landsat(tmp_path, "LC09", cloudy_rows=2),
    )
    shutil.make_archive(cloudy, "tar", cloudy)
    middling, app = sentinel(tmp_path), typer.Typer()
    app.command()(scenes)
    found = json.loads(CliRunner().invoke(app, [str(tmp_path), "--json"]).output)
    assert [scene["path"] for scene in found] == [str(clear), str(middling), str(cloudy)]
    facts = {"sensor": "Landsat 9 OLI", "date": "2020-07-20", "cloud": 0.05, "clear": 0.825}
    assert facts.items() <= found[0].items()
    assert "QA_PIXEL" in CliRunner().invoke(app, [str(cloudy)]).output


def test_threads_read_alike(tmp_path):
    folder = gaofen(tmp_path, FOREST * texture(64, 64, 4) ** 0.3)
    with ThreadPoolExecutor(4) as pool:
        first, *rest = pool.map(load, [folder] * 8)
    np.testing.assert_equal(rest, [first] * 7)


@pytest.mark.parametrize("trick", ["band", "overviews", "mask", "aux", "entity"])
def test_a_product_cannot_lead_to_other_files(tmp_path, trick):
    folder = landsat(tmp_path, form="xml")
    band, other = (
        next(folder.glob("*B4.TIF")),
        write(tmp_path / "b.tif", np.ones((40, 50, 1), "u2")),
    )
    vrt = (
        '<VRTDataset rasterXSize="50" rasterYSize="40"><VRTRasterBand><SimpleSource>'
        f"<SourceFilename>{other}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"
    )
    aux = f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{other}</MDI></Metadata>'
    name, text = {
        "band": (band, vrt),
        "overviews": (f"{band}.ovr", vrt),
        "mask": (f"{band}.msk", vrt),
        "aux": (f"{band}.aux.xml", f"<PAMDataset>{aux}</PAMDataset>"),
        "entity": (next(folder.glob("*.xml")), f'<!DOCTYPE a [<!ENTITY b SYSTEM "{other}">]><a/>'),
    }[trick]
    (folder / name).write_text(text)
    with pytest.raises(WiltwatchError, match=r"cannot be read|another file|DOCTYPE"):
        product_source(folder)


def test_unpacking_writes_only_plain_members(tmp_path):
    folder = landsat(tmp_path)
    with tarfile.open(path := tmp_path / f"{folder.name}.tar.gz", "w:gz") as tar:
        tar.add(folder, ".")
        tar.add(next(folder.glob("*.txt")), "../outside.txt")
        link = tarfile.TarInfo("link.TIF")
        link.type, link.linkname = tarfile.SYMTYPE, str(folder)
        tar.addfile(link)
    files = delivery.Delivery(path)
    assert {p.name for p in files.scratch.iterdir()} == {p.name for p in folder.iterdir()}
    files.close()
    assert not files.scratch.exists()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("rpb", "no readable .rpb"),
        ("offsets", "bands' offsets"),
        ("cut", "damaged or cut short"),
        ("two", "holds 2"),
        ("members", "holds over"),
    ],
)
def test_broken_products_say_why(tmp_path, monkeypatch, fault, message):
    if fault == "rpb":
        next((path := gaofen(tmp_path, np.ones((9, 9, 4)))).glob("*.rpb")).unlink()
    elif fault == "offsets":
        path = next(sentinel(tmp_path, baseline="03.01").glob("*.xml"))
        path.write_text(path.read_text().replace("03.01", "04.00"))
    elif fault == "two":
        path = landsat(tmp_path)
        shutil.copytree(landsat(tmp_path, "LC09"), path, dirs_exist_ok=True)
        assert len(rank_scenes(path)) == 2
    else:
        path = tmp_path / shutil.make_archive(tmp_path / "a", "gztar", landsat(tmp_path))
        if fault == "cut":
            path.write_bytes(path.read_bytes()[:700])
        else:
            monkeypatch.setattr(delivery, "MAX_MEMBERS", 4)
    with pytest.raises(WiltwatchError, match=message):
        product_source(path)
