import numpy as np
import pytest
import rasterio
import rasterio.shutil
from hypothesis import given, settings
from hypothesis import strategies as st
from rasters import CRS, placed

from wiltwatch.core.threads import in_threads
from wiltwatch.imagery.io.cog import layout
from wiltwatch.imagery.io.cog import writer as cog_module
from wiltwatch.imagery.io.cog.writer import RasterGrid, write_cog

HEIGHT, WIDTH = 600, 1100
GRID = RasterGrid(WIDTH, HEIGHT, rasterio.CRS.from_string(CRS), placed())
NOISE = np.random.default_rng(0).integers(1, 120, (HEIGHT, WIDTH, 5))
FLOWN = np.add.outer(np.arange(HEIGHT), np.arange(WIDTH)) < 1301


def fill(cog, pixels, imaged, across, down):
    corners = [(x, y) for x in range(0, WIDTH, across) for y in range(0, HEIGHT, down)]

    def write(corner):
        part = np.s_[corner[1] : corner[1] + down, corner[0] : corner[0] + across]
        cog.write(*corner, pixels[part], imaged[part])

    list(in_threads(write, corners[::-1]))


@pytest.mark.parametrize(
    ("dtype", "bands", "options", "window"),
    [
        ("uint8", 3, {"masked": True}, (512, 512)),
        ("uint16", 5, {"nodata": 65535}, (WIDTH, 7)),
        ("int16", 2, {"nodata": -9999}, (333, 450)),
        ("int32", 1, {"masked": True}, (1024, 1024)),
        ("float32", 1, {"nodata": np.nan}, (100, 100)),
        ("float32", 2, {"nodata": -10000}, (512, 512)),
    ],
)
@pytest.mark.parametrize("large", [False, True], ids=["classic", "bigtiff, waiting on disk"])
def test_gdal_reads_what_it_would_have_written(
    tmp_path, monkeypatch, dtype, bands, options, window, large
):
    if large:
        monkeypatch.setattr(layout, "CLASSIC_BYTES", 0)
        monkeypatch.setattr(cog_module, "HELD_BYTES", 50_000)
    path, theirs, names = tmp_path / "a.tif", tmp_path / "gdal.tif", ("红", *"wxyz")[:bands]
    pixels = NOISE[..., :bands].astype(dtype)
    with write_cog(path, GRID, names, dtype, scales=[0.5] * bands, **options) as cog:
        fill(cog, pixels, FLOWN, *window)
    assert [child.name for child in tmp_path.iterdir()] == ["a.tif"]
    assert path.read_bytes()[2] == (43 if large else 42)
    with rasterio.open(path) as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (file.crs, file.transform, file.descriptions) == (GRID.crs, placed(), names)
        assert file.scales[-1] == 0.5 and file.overviews(1) == [2, 4]
        assert np.array_equal(file.read_masks(bands) > 0, FLOWN)
        assert np.array_equal(file.read().transpose(1, 2, 0)[FLOWN], pixels[FLOWN])
    settings = {"overviews": "ignore_existing", "resampling": "average", "compress": "none"}
    rasterio.shutil.copy(path, theirs, driver="COG", **settings)
    for level in (0, 1):
        with (
            rasterio.open(path, overview_level=level) as ours,
            rasterio.open(theirs, overview_level=level) as gdal,
        ):
            got, expected = ours.read(masked=True), gdal.read(masked=True)
        assert np.array_equal(got.mask, expected.mask)
        errors = np.abs(got.astype(float) - expected)
        assert errors.mean() < 0.6 if level else errors.max() <= 1  # a half of a half rounds twice


def test_tiles_follow_the_directories_from_coarse_to_fine(tmp_path):
    with write_cog(tmp_path / "a.tif", GRID, ["a"], "uint8") as cog:
        cog.write(0, 0, NOISE[..., 0])
    data = (tmp_path / "a.tif").read_bytes()
    with rasterio.open(tmp_path / "a.tif") as file:
        tiles = [("0_0", 1), ("0_0", 0), ("1_0", 0), ("0_0", None), ("1_0", None), ("0_1", None)]
        starts, sizes = (
            [int(file.get_tag_item(f"BLOCK_{kind}_{at}", "TIFF", 1, level)) for at, level in tiles]
            for kind in ("OFFSET", "SIZE")
        )
        assert int(file.get_tag_item("IFD_OFFSET", "TIFF", 1, 1)) < starts[0]
    assert starts == sorted(starts)
    for start, size in zip(starts, sizes, strict=True):
        assert int.from_bytes(data[start - 4 : start], "little") == size
        assert data[start + size - 4 : start + size] == data[start + size : start + size + 4]


@pytest.mark.parametrize(("resampling", "expected"), [("mode", [2, 1, 9]), ("nearest", [0, 9, 9])])
def test_classes_are_never_averaged(tmp_path, resampling, expected):
    classes = np.tile([[0, 2, 9, 9, 9, 9], [2, 1, 9, 1, 9, 9]], (300, 100))
    path, options = tmp_path / "a.tif", {"colours": {2: (200, 0, 9)}, "resampling": resampling}
    with write_cog(
        path, RasterGrid(600, 600, GRID.crs, placed()), ["a"], "B", nodata=9, **options
    ) as cog:
        cog.write(0, 0, classes)
    with rasterio.open(path, overview_level=0) as file:
        assert np.array_equal(file.read(1), np.tile(expected, (300, 100)))
        assert file.colormap(1)[2] == (200, 0, 9, 255)


@settings(max_examples=15)
@given(st.lists(st.tuples(*[st.integers(-40, 590)] * 2, *[st.integers(1, 700)] * 2), max_size=5))
def test_any_windows_paint_over_each_other(tmp_path_factory, windows):
    path, canvas = tmp_path_factory.mktemp("cog") / "a.tif", np.zeros((1400, 1400), "uint16")
    with write_cog(path, GRID, ["a"], "uint16", masked=True) as cog:
        for value, (x, y, across, down) in enumerate(windows, 1):
            cog.write(x, y, np.full((down, across), 70_000 - 9000 * value))
            canvas[y + 40 :, x + 40 :][:down, :across] = 70_000 - 9000 * value
    expected = canvas[40:, 40:][:HEIGHT, :WIDTH]
    with rasterio.open(path) as file:
        assert np.array_equal(file.read(1), expected)
        assert np.array_equal(file.read_masks(1) > 0, expected > 0)


def test_a_failure_leaves_the_old_file(tmp_path):
    (path := tmp_path / "a.tif").write_text("old")
    with pytest.raises(ValueError, match="5 bands"), write_cog(path, GRID, ["a"], "uint8") as cog:
        cog.write(0, 0, NOISE)
    assert [child.read_text() for child in tmp_path.iterdir()] == ["old"]
