from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine
from cameras import (
    CRS,
    EAST,
    NORTH,
    degrees,
    lawnmower,
    mavic_tags,
    pose_tags,
    write_band,
    write_photo,
)
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod, Transformer
from scipy.spatial.transform import Rotation

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.pictures import read_picture
from wiltwatch.imagery.photos.camera import Camera, Pose, read_camera, to_ground, to_pixels
from wiltwatch.imagery.photos.flight import read_flight
from wiltwatch.imagery.photos.placement import Placement
from wiltwatch.imagery.photos.tags import Tags, read_tags
from wiltwatch.imagery.photos.terrain import Terrain

PLAIN = Camera(400, 300, 400, 400, 200, 150)
WIDE = Camera(5472, 3648, 3678, 3671, 2746, 1851, (-0.268, 0.114, 0.0009, -0.0004, -0.035))
UP = np.array([0, 0, 100.0])


@pytest.mark.parametrize(
    ("angles", "pixel", "point"),
    [
        pytest.param((0, -90, 0), (400, 50), (50, 25), id="top is north, right is east"),
        pytest.param((90, -90, 0), (400, 50), (25, -50), id="top is east, right is south"),
        pytest.param((0, -90, 180), (400, 50), (-50, -25), id="a roll of 180 turns the top"),
        pytest.param((90, -45, 0), (200, 150), (100, 0), id="tilted forwards"),
        pytest.param((0, -45, 90), (300, 150), (0, 60), id="rolled, right is down"),
    ],
)
def test_worked_examples(angles, pixel, point):
    pose = Pose.from_gimbal(UP, *angles)
    assert to_ground(PLAIN, pose, np.array([pixel]))[0] == pytest.approx((*point, 0), abs=1e-9)


def test_the_sky_and_what_is_behind_have_no_place():
    pose = Pose.from_gimbal(UP, 0, 0, 0)
    assert np.isnan(to_ground(PLAIN, pose, np.array([[200, 10]]))).all()
    assert np.isnan(to_pixels(PLAIN, pose, np.array([[0, -50, 0.0]]))).all()


@given(st.floats(-180, 180), st.floats(-100, -65), st.floats(-20, 20))
def test_both_directions_agree_with_opencv(yaw, pitch, roll):
    pose, pixels = Pose.from_gimbal(UP, yaw, pitch, roll), WIDE.outline(3)
    points = to_ground(WIDE, pose, pixels, 7.0)
    seen = np.isfinite(points[:, 0])
    gimbal = Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True)
    ahead = gimbal.inv().apply((points[seen] - UP)[:, [1, 0, 2]] * (1, 1, -1))[:, [1, 2, 0]]
    still = np.zeros(3)
    theirs = cv2.projectPoints(ahead.copy(), still, still, WIDE.matrix, np.array(WIDE.distortion))
    assert theirs[0][:, 0] + 0.5 == pytest.approx(pixels[seen], abs=1e-3)
    assert to_pixels(WIDE, pose, points[seen]) == pytest.approx(pixels[seen], abs=1e-3)
    assert points[seen, 2] == pytest.approx(7)


def test_far_ground_does_not_fold_into_the_frame():
    assert np.isnan(WIDE.project(np.array([[1.8, 0, 1]]))).all()


def test_a_turned_picture_sees_the_same_ground():
    pose = Pose.from_gimbal(UP, 20, -80, 3)
    turned = to_ground(WIDE.turned(), pose.turned(90), np.array([[3648 - 300, 100]]))
    assert turned == pytest.approx(to_ground(WIDE, pose, np.array([[100, 300]])))


def test_rays_stop_at_the_first_ground():
    slope = Terrain(np.tile(np.arange(200.0) + 0.5, (2, 1)) / 2, (0, 1), 1)
    assert slope.hit(UP, np.array([[0.5, 0, -1]]))[0] == pytest.approx((40, 0, 20), abs=0.01)
    ridge = np.zeros((2, 200))
    ridge[:, 40:50] = 80
    assert Terrain(ridge, (0, 1), 1).hit(UP, np.array([[1, 0, -1]]))[0, 0] == pytest.approx(
        40, 0.02
    )


def test_calibration_follows_a_resized_photo():
    xmp = {
        "DewarpData": "2018-09-04;3678,3671,10,28,-0.2,0.1,0,0,0",
        "CalibratedFocalLength": "3666",
    }
    xmp |= {"CalibratedOpticalCenterX": "2736", "CalibratedOpticalCenterY": "1824"}
    rewritten = {"ExifImageWidth": 2736, "ExifImageHeight": 1824}
    camera = read_camera(Tags(Path(), 2736, 1824, rewritten, xmp))
    assert camera == Camera(2736, 1824, 1839, 1835.5, 1373, 926, (-0.2, 0.1, 0, 0, 0))
    straightened = read_camera(Tags(Path(), 5472, 3078, {}, xmp | {"DewarpFlag": "1"}))
    assert straightened == Camera(5472, 3078, 3666, 3666, 2736, 1539)


def test_real_lenses(shared_data):
    camera = read_camera(read_tags(shared_data / "band-frames/IMG_0001_1.tif"))
    published = [[1449.4, 0, 627.6], [0, 1449.4, 479.9], [0, 0, 1]]  # in MicaSense's own tests
    assert camera.matrix == pytest.approx(np.array(published), abs=0.1)
    full = read_flight([shared_data / "dji-flight/full-size"]).photos[0]
    small = read_flight([shared_data / "dji-flight/photos/DJI_0025.JPG"]).photos[0]
    assert full.footprint.hausdorff_distance(small.footprint) < 0.01


@pytest.mark.parametrize(("lon", "lat"), [(119.9, 60), (-71.9, -45), (179.9999, 10)])
def test_yaw_is_from_true_north(tmp_path, lon, lat):
    write_photo(tmp_path / "a.jpg", yaw=30, GpsLongitude=lon, GpsLatitude=lat)
    flight = read_flight([tmp_path])
    top = flight.photos[0].to_ground(np.array([[80, 0]]))[0]
    there = Transformer.from_crs(flight.crs, 4326, always_xy=True).transform(*top[:2])
    bearing, _, metres = Geod(ellps="WGS84").inv(lon, lat, *there)
    assert (bearing, metres) == pytest.approx((30, 37.5), abs=0.04)


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_the_camera_describes_the_upright_picture(tmp_path, orientation):
    pixels = np.zeros((120, 160), np.uint8)
    pixels[16:24, 136:144] = 255
    path = write_photo(tmp_path / "a.jpg", pixels, orientation)
    spot = np.argwhere(read_picture(path)[..., 0] > 128).mean(axis=0)[::-1] + 0.5
    point = read_flight([path]).photos[0].to_ground(spot[None])[0]
    assert point[:2] - (EAST, NORTH) == pytest.approx((37.5, 25), abs=0.01)


def test_photos_are_left_out_with_the_reason(tmp_path):
    write_photo(tmp_path / "good.jpg")
    write_photo(tmp_path / "horizon.jpg", pitch=-20)
    write_photo(tmp_path / "nofix.jpg", GpsLongitude=0, GpsLatitude=0)
    write_photo(tmp_path / "landed.jpg", height=0)
    write_photo(tmp_path / "stray.jpg", GpsLongitude=10)
    (tmp_path / "empty.jpg").touch()
    flight = read_flight([tmp_path, tmp_path / "good.jpg"])
    assert [photo.path.stem for photo in flight.photos] == ["good"]
    assert {item.path.stem: item.reason[:11] for item in flight.left_out} == {
        "horizon": "looking at ",
        "nofix": "no position",
        "landed": "on or below",
        "stray": "far from th",
        "empty": "unreadable",
    }


def test_a_camera_without_heights_needs_one(tmp_path):
    write_photo(tmp_path / "a.jpg", RelativeAltitude=None)
    with pytest.raises(WiltwatchError, match="--height"):
        read_flight([tmp_path])
    assert read_flight([tmp_path], Placement(height=80)).photos[0].footprint.area == pytest.approx(
        80 * 60
    )


def test_a_camera_without_angles_faces_along_its_strip(tmp_path):
    for number, pose in enumerate(lawnmower(2, 3)):
        write_photo(tmp_path / f"{number}.jpg", **pose | {"yaw": None, "pitch": None})
    photos = read_flight([tmp_path]).photos
    northwards = np.cos(np.radians([photo.pose.heading for photo in photos]))
    assert northwards == pytest.approx([1, 1, 1, -1, -1, -1])
    assert not any(photo.has_angles for photo in photos)


def test_the_aircrafts_yaw_can_overrule_the_gimbals(tmp_path):
    write_photo(tmp_path / "a.jpg", yaw=-170, GimbalRollDegree=180, FlightYawDegree=40)
    photo = read_flight([tmp_path]).photos[0]
    assert (photo.pose.heading, photo.yaw_gap) == pytest.approx((10, 30))
    assert read_flight([tmp_path], Placement(aircraft_yaw=True)).photos[
        0
    ].pose.heading == pytest.approx(40)


def test_photos_and_band_files_are_kept_apart(tmp_path):
    photo = write_photo(tmp_path / "DJI_1_D.JPG")
    bands = [
        write_band(
            tmp_path / f"DJI_1_MS_{b}.TIF", np.ones((6, 8)), mavic_tags(b, 8, 6) | pose_tags()
        )
        for b in ("Green", "NIR")
    ]
    rgb, raw = read_flight([tmp_path]), read_flight([tmp_path], multispectral=True)
    assert ([p.path for p in rgb.photos], rgb.kept_apart) == ([photo], bands)
    assert ([p.band_files for p in raw.photos], raw.kept_apart) == ([tuple(bands)], [photo])


def test_terrain_is_measured_from_take_off(tmp_path):
    """The ground rises 1 in 10 to the east. Take-off is 200 m west of the photo, so 20 m lower."""
    path, model = write_photo(tmp_path / "a.jpg"), tmp_path / "dem.tif"
    heights = np.tile(np.arange(-495, 500, 10, dtype="f4") / 10 + 800, (100, 1))
    place = Affine(10, 0, EAST - 500, 0, -10, NORTH + 500)
    with rasterio.open(model, "w", "GTiff", 100, 100, 1, CRS, place, "float32") as file:
        file.write(heights, 1)
    for takeoff in (780.0, degrees(-200, 0)):
        photo = read_flight([path], Placement(terrain=model, takeoff=takeoff)).photos[0]
        assert photo.height == pytest.approx(80, abs=0.6)
        edge = photo.to_ground(np.array([[160, 60]]))[0, 0] - EAST
        assert edge == pytest.approx(40 / 1.05, abs=0.3)
    with pytest.raises(WiltwatchError, match="go together"):
        read_flight([path], Placement(terrain=model))
    with pytest.raises(WiltwatchError, match="take-off point"):
        read_flight([path], Placement(terrain=model, takeoff=degrees(900, 0)))
    with pytest.raises(WiltwatchError, match="cover the flight"):
        read_flight([write_photo(path, east=700)], Placement(terrain=model, takeoff=780.0))
