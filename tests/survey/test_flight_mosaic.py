import json

import cv2
import numpy as np
import pytest
import rasterio
import typer
from affine import Affine
from cameras import (
    CRS,
    EAST,
    NORTH,
    lawnmower,
    mavic_tags,
    pose_tags,
    texture,
    view,
    write_band,
    write_photo,
)
from rasterio.vrt import WarpedVRT
from typer.testing import CliRunner

from wiltwatch.api.flight.mosaic import mosaic_flight
from wiltwatch.cli.flight.mosaic import mosaic
from wiltwatch.errors import WiltwatchError
from wiltwatch.flight.quality import sharpness
from wiltwatch.flight.stitch.exposure import Glance, sharpened

CORNER, CELL, SIZE = (-60, 130), 0.25, (400, 300)
GROUND = texture(680, 720)
POSES = lawnmower(2, 4, 25, 50)
INSIDE = np.s_[80:630, 50:630]


def on_ground(path):
    """Return a mosaic on the grid of `GROUND`, where the photos cover it."""
    place = Affine(CELL, 0, EAST + CORNER[0], 0, -CELL, NORTH + CORNER[1])
    grid = {"crs": CRS, "transform": place, "width": 680, "height": 720}
    with rasterio.open(path) as file, WarpedVRT(file, **grid) as warped:
        return warped.read().transpose(1, 2, 0)[INSIDE].astype(np.float32)


def unevenness(pixels, truth):
    """Leave out a steady slope, which no overlap can tell from the shading towards the sun."""
    gains = (cv2.blur(pixels, (41, 41)) / cv2.blur(truth, (41, 41)))[::8, ::8]
    plane = np.column_stack([np.ones(gains.size), *np.indices(gains.shape).reshape(2, -1)])
    return (gains.ravel() - plane @ np.linalg.lstsq(plane, gains.ravel())[0]).std()


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """A flight whose exposure flickers, with one yaw wrong, and a photo cut short."""
    folder = tmp_path_factory.mktemp("flight")
    for number, pose in enumerate([*POSES, POSES[0]]):
        seen = view(GROUND, CORNER, CELL, SIZE, **pose) * (200, 160, 240)[number % 3]
        wrong = {"yaw": pose["yaw"] + 180 * (number == 2)}
        write_photo(folder / f"{number}.jpg", seen.clip(0, 255).astype(np.uint8), **pose | wrong)
    (folder / "8.jpg").write_bytes((folder / "8.jpg").read_bytes()[:5000])
    return folder


def test_the_mosaic_is_the_ground_in_even_light(photos, tmp_path):
    made = mosaic_flight(photos, tmp_path / "even.tif")
    assert (made.photos, made.resolution, made.crs) == (8, 0.25, CRS)
    assert [(item.path.name, item.reason) for item in made.left_out] == [("8.jpg", "unreadable")]
    even = on_ground(made.path)[..., 1].copy()
    assert np.hypot(*cv2.phaseCorrelate(even.copy(), GROUND[INSIDE].copy())[0]) < 0.3
    assert np.corrcoef(even.ravel(), GROUND[INSIDE].ravel())[0, 1] > 0.97
    plain = on_ground(mosaic_flight(photos, tmp_path / "plain.tif", even=False).path)[..., 1]
    assert unevenness(even, GROUND[INSIDE]) < unevenness(plain, GROUND[INSIDE]) / 4
    with rasterio.open(made.path) as file:
        imaged = file.read_masks(1) > 0
    assert imaged.sum() * CELL**2 == pytest.approx(150 * 150, 0.01)
    assert imaged[10:-10, 10:-10].all()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["even.tif", "plain.tif"]


def test_captures_keep_their_ratios(tmp_path):
    for number, pose in enumerate(POSES):
        seen = view(GROUND, CORNER, CELL, SIZE, **pose).clip(0) * (1, 0.8, 1.2)[number % 3]
        for band, share in (("Green", 0.2), ("NIR", 0.8))[: 1 if number == 7 else 2]:
            tags = mavic_tags(band, *SIZE, CaptureUUID=number) | pose_tags(**pose)
            write_band(tmp_path / f"{number}_{band}.tif", 3200 + 32768 * share * seen, tags)
    made = mosaic_flight(tmp_path, tmp_path / "out.tif")
    assert (made.bands, made.left_out[0].reason) == (("green", "nir"), "a band is missing")
    green, nir = on_ground(made.path)[:400].transpose(2, 0, 1).copy()
    assert np.percentile(nir / green, [5, 95]) == pytest.approx(4, 0.01)
    assert np.median(nir / GROUND[INSIDE][:400]) == pytest.approx(0.8, 0.03)
    assert unevenness(nir, GROUND[INSIDE][:400]) < 0.015


def test_only_soft_photos_are_sharpened():
    sharp = np.dstack([(255 * GROUND).astype(np.uint8)] * 3)
    soft, usual = cv2.GaussianBlur(sharp, (0, 0), 0.8), Glance.of(sharp).sharpness
    assert sharpened(sharp, Glance.of(sharp), usual) is sharp
    assert Glance.of(soft).sharpness < 0.8 * usual
    assert sharpness(sharpened(soft, Glance.of(soft), usual)[..., 0]) == pytest.approx(usual, 0.12)


def test_the_command(photos, tmp_path):
    app, path = typer.Typer(), tmp_path / "a.tif"
    app.command()(mosaic)

    def run(*options):
        return CliRunner().invoke(app, [str(photos / "0.jpg"), *map(str, options)])

    made = json.loads(run("-o", path, "--resolution", 1, "--json").output)
    assert (made["width"], made["height"]) == pytest.approx((100, 75), abs=2)
    for options, cause in (
        (["-o", path], "already exists"),
        (["-o", tmp_path / "a.png"], "must end in .tif"),
        (["-o", path, "--overwrite", "--resolution", 0], "--resolution"),
        (["-o", path, "--overwrite", "--multispectral"], "no raw band files"),
    ):
        error = run(*options).exception
        assert isinstance(error, WiltwatchError) and cause in str(error)


def test_the_real_flight_lies_on_its_reference(shared_data, tmp_path):
    made = mosaic_flight(shared_data / "dji-flight/photos", tmp_path / "a.tif", resolution=0.15)
    with rasterio.open(shared_data / "dji-flight/reference_from_pointcloud.tif") as truth:
        grid = {name: getattr(truth, name) for name in ("crs", "transform", "width", "height")}
        theirs, known = truth.read(1), truth.read(4) > 0
    with rasterio.open(made.path) as file, WarpedVRT(file, **grid) as warped:
        ours = warped.read(1)
    places = [(x, y) for x in range(40, 600, 60) for y in range(40, 540, 60)]
    whole = [(x, y) for x, y in places if known[y : y + 80, x : x + 80].all()]
    assert len(whole) >= 3
    for x, y in whole:
        patch, around = theirs[y : y + 80, x : x + 80], ours[y - 40 : y + 120, x - 40 : x + 120]
        _, score, _, at = cv2.minMaxLoc(cv2.matchTemplate(around, patch, cv2.TM_CCOEFF_NORMED))
        assert score > 0.5
        assert 0.15 * np.hypot(at[0] - 40, at[1] - 40) < 2
